"""DuckDB on one thread, as a contender."""
import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import say, seconds


class DuckDB:
    def __init__(self, program: str) -> None:
        self.process = subprocess.Popen([program, "-bail", "-csv", "-noheader", f"{tempfile.mkdtemp(dir='.')}/db"],
                                        text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.rows("SET threads = 1")

    def rows(self, sql: str, mode: str = "csv") -> list[list[str]]:
        assert self.process.stdin and self.process.stdout
        print(f".mode {mode}\n{sql};\n.print END", file=self.process.stdin, flush=True)
        lines = []
        while (line := self.process.stdout.readline()) != "END\n":
            if not line:
                sys.exit("DuckDB failed")
            lines.append(line)
        return list(csv.reader(lines))

    def run(self, sql: str) -> float:
        return seconds(lambda: self.rows(sql, "trash"))

    def load(self, table: str, columns: str, file: Path) -> None:
        self.run(f"CREATE TABLE {table} ({columns.replace('timestamptz', 'timestamp')}); "
                 f"COPY {table} FROM '{file}' (HEADER false); CHECKPOINT")


def find_duckdb() -> DuckDB | None:
    if program := shutil.which(os.environ.get("DUCKDB", "duckdb")):
        return DuckDB(program)
    say("Leaving DuckDB out: install conda-forge's duckdb-cli, and put it in PATH or in DUCKDB")
    return None
