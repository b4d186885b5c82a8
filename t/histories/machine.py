"""What happens to the gateway from outside: its clock is set, its link fails, and a table is dumped and restored."""
import struct
import subprocess
import time

from connection import Connection

YEAR = 365.25 * 86400


def tool(*command, data=None):
    done = subprocess.run(command, input=data, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stderr.decode()}")
    return done.stdout


class Machine:
    def __init__(self, conninfo, clock_file, setup, link):
        self.conninfo, self.clock_file, self.link = conninfo, clock_file, link
        self.year = None  # that the clock shows, if it is wrong
        Connection(conninfo).run("CREATE DATABASE restored")
        self.restored = Connection(conninfo + " dbname=restored")
        self.restored.run(f"CREATE EXTENSION ced_fdw; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw; {setup}")

    def set_clock(self, year):
        """The file is that of lib/CedClock.pm."""
        self.year = year
        with open(self.clock_file, "r+b") as file:
            file.write(struct.pack("q", 0 if year is None else int((year - 1970) * YEAR + 86400 - time.time())))

    def dump_and_restore(self, options):
        """The rows of table "t" in another database, and the number of ced_fdw tables there."""
        dump = tool("pg_dump", "--no-sync", "-t", "t", "-t", "t[12]", *options, self.conninfo)
        restore = ("pg_restore", "-e") if "-Fc" in options else ("psql", "-Xq", "-v", "ON_ERROR_STOP=1")
        tool(*restore, "-d", self.conninfo + " dbname=restored", data=dump)
        found = self.restored.run("SELECT * FROM t"), int(self.restored.run("SELECT count(*) FROM ced.tables")[0])
        self.restored.run("TRUNCATE t; DROP TABLE t")
        return found
