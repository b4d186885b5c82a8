"""Part of make bench: fleet tables, cold rows, and the bytes that a bulk load takes on the link."""
import math
import os
import socket
import socketserver
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from select import select

import loads
from harness import Cluster, Session, hardware, interleave, markdown, say

SCALE = float(os.environ.get("SCALE", "0.1"))
ROUNDS = int(os.environ.get("ROUNDS", "5"))
SHARES = (0.1, 1)
CORES = sorted(os.sched_getaffinity(0))
PATHS = 200
ROUND_TRIP = 0.05
COLUMNS = "time timestamptz NOT NULL, device text, m1 float8, m2 float8, m3 float8, m4 float8, m5 float8"
FLEET_QUERIES = {
    "Average by path": "SELECT path, avg(m1) FROM {t} GROUP BY 1",
    "Hourly maximum": "SELECT date_trunc('hour', time), max(m1), avg(m2) FROM {t} GROUP BY 1",
    "Count with a filter": "SELECT count(*) FROM {t} WHERE m1 > m2",
}
COLD_QUERIES = {
    "Average by device": "SELECT device, avg(m1), max(m2) FROM {t} GROUP BY 1",
    "Hourly maximum": FLEET_QUERIES["Hourly maximum"],
    "Count with a filter": FLEET_QUERIES["Count with a filter"],
}
LAG_SECONDS = 12


class Meter(socketserver.ThreadingTCPServer):
    """A loopback port that leads to another, and counts the bytes of both directions."""
    daemon_threads = True

    def __init__(self, target: int, rate: float = math.inf, lasts: float = math.inf) -> None:
        """Both directions share "rate" bytes a second, and a connection is cut after "lasts" bytes."""
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.target, self.rate, self.lasts = target, rate, lasts
        self.is_down = False
        self.free_at = 0.0
        self.sent: list[int] = []
        self.answered: list[int] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with socket.create_connection(("127.0.0.1", self.target)) as far, suppress(ConnectionError):
            other = {far: request, request: far}
            left = self.lasts
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while left > 0 and not self.is_down:
                end = select(list(other), [], [])[0][0]
                if not (data := end.recv(int(min(1 << 20, self.rate / 20, left)))):
                    break
                left -= len(data)
                (self.sent if end is request else self.answered).append(len(data))

                # A late wake-up must not make the link slower than it is said to be.
                self.free_at = max(self.free_at, time.monotonic() - 0.02) + len(data) / self.rate
                time.sleep(max(self.free_at - time.monotonic(), 0))
                other[end].sendall(data)


def link(db: Session, server: str, port: int) -> None:
    db.run(f"""CREATE SERVER {server} FOREIGN DATA WRAPPER ced_fdw
                   OPTIONS (host '127.0.0.1', port '{port}', dbname 'postgres');
               CREATE USER MAPPING FOR PUBLIC SERVER {server} OPTIONS (user 'postgres')""")


def create(db: Session, table: str, server: str = "plant", path: str | None = None) -> None:
    db.run(f"""CREATE FOREIGN TABLE {table} ({COLUMNS}) SERVER {server}
               OPTIONS (series_columns 'device', path 'root.{path or table}', sync 'archive')""")


def generate(db: Session, table: str, devices: int, readings: int) -> None:
    """In the past, so that they can go cold."""
    db.run(f"""CREATE FOREIGN TABLE {table} ({COLUMNS}) SERVER plant OPTIONS (series_columns 'device', sync 'off');
               INSERT INTO {table} SELECT time - interval '10 years', device, m1, m2, m3, m4, m5
               FROM fleet_readings({devices}, {readings})""")


def create_fleet(cloud: Session, name: str) -> None:
    cloud.run(f"""CREATE FOREIGN TABLE {name} (path text, {COLUMNS}) SERVER here
                  OPTIONS (paths 'root.{name}.*', path_column 'path')""")


def check_answers(db: Session, sql: str, table: str, other: str) -> None:
    ours, theirs = (sorted(db.rows(sql.format(t=name))) for name in (table, other))
    if not all(a == b or (isinstance(a, float) and math.isclose(a, b, rel_tol=1e-9))
               for x, y in zip(ours, theirs, strict=True) for a, b in zip(x, y)):
        sys.exit(f"{table} and {other} differ in {sql}")


def fleet(edge: Session, cloud: Session, rows: int) -> list[list[object]]:
    say(f"{PATHS} archives of {rows:,} rows")
    name = f"fleet_{rows}"
    generate(edge, "source", 10, rows // 10)
    for number in range(PATHS):
        create(edge, "gateway", path=f"{name}.gw{number}")
        edge.run("INSERT INTO gateway TABLE source")
        edge.run("SELECT ced.sync('gateway'); DROP FOREIGN TABLE gateway")
    edge.run("DROP FOREIGN TABLE source")
    create_fleet(cloud, name)
    cloud.run(f"""CREATE FOREIGN TABLE one (path text, {COLUMNS}) SERVER here OPTIONS (series_columns 'path, device');
                  INSERT INTO one TABLE {name}; SELECT ced.compact('one'); ANALYZE one, {name}""")
    lines: list[list[object]] = []
    for label, sql in FLEET_QUERIES.items():
        check_answers(cloud, sql, name, "one")
        t = interleave({table: partial(cloud.cpu_seconds, sql.format(t=table)) for table in (name, "one")}, ROUNDS)
        lines.append([f"{PATHS * rows:,} rows", label, 1000 * t[name], 1000 * t["one"], t[name] / t["one"]])
    cloud.run("DROP FOREIGN TABLE one")
    return lines


def planning(edge: Session, cloud: Session, segments: int) -> list[object]:
    say(f"{segments:,} archived segments")
    name = f"many_{segments}"
    for number in range(PATHS):
        create(edge, "gateway", path=f"{name}.gw{number}")
        edge.run(f"""DO $$ BEGIN FOR n IN 1 .. {segments // PATHS} LOOP
                         INSERT INTO gateway VALUES (timestamptz '2020-01-01' + n * interval '1 day', 'dev', n);
                         COMMIT; END LOOP; END $$""")
        edge.run("SELECT ced.sync('gateway'); DROP FOREIGN TABLE gateway")
    create_fleet(cloud, name)
    whole = FLEET_QUERIES["Average by path"].format(t=name)
    day = f"SELECT path, avg(m1) FROM {name} WHERE time >= '2020-01-02' AND time < '2020-01-03' GROUP BY 1"

    def plan() -> float:
        return float(cloud.value(f"EXPLAIN (SUMMARY, FORMAT JSON) {whole}")[0]["Planning Time"]) / 1000

    t = interleave({"plan": plan, "day": partial(cloud.cpu_seconds, day), "whole": partial(cloud.cpu_seconds, whole)},
                   ROUNDS)
    held = cloud.value(f"SELECT sum(segments) FROM ced.archives WHERE starts_with(path, 'root.{name}.')")
    return [f"{held:,}", *(1000 * taken for taken in t.values())]


def state(db: Session, table: str, column: str) -> int:
    return int(db.value(f"SELECT {column} FROM ced.tables WHERE relation = '{table}'::regclass"))


def traffic(db: Session, label: str, table: str, meter: Meter) -> list[object]:
    db.run(f"SELECT ced.sync('{table}')")
    rows, stored, sent = state(db, table, "rows"), state(db, table, "bytes"), sum(meter.sent)
    return [label, f"{rows:,}", stored / rows, sent / stored, (sent + sum(meter.answered)) / stored]


def cpu_seconds_with_cloud(db: Session, cloud: Session, sql: str) -> float:
    """Of the edge's backend and of those that serve it, so without the waits for round trips."""
    def used() -> dict[int, int]:
        nanoseconds = {}
        for pid, in cloud.rows("SELECT pid FROM pg_stat_activity WHERE query = 'SELECT ced.serve($1)'"):
            with suppress(FileNotFoundError, ProcessLookupError):  # it served a worker, which has left
                nanoseconds[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
        return nanoseconds

    db.run(sql)
    before = used()
    return db.cpu_seconds(sql) + sum(after - before.get(pid, 0) for pid, after in used().items()) / 1e9


def cold(db: Session, cloud: Session, cloud_port: int, copies: int) -> tuple[list[object], list[list[object]]]:
    """Loads copies of table "readings" in bulk, and then queries them from afar."""
    say(f"{copies * state(db, 'readings', 'rows'):,} cold rows")
    name, meter = f"cold_{copies}", Meter(cloud_port)
    link(db, name, meter.server_address[1])
    create(db, name, name)
    span = db.value("SELECT (max(time) - min(time) + interval '10 s')::text FROM readings")
    for copy in range(copies):
        db.run(f"INSERT INTO {name} SELECT time + {copy} * interval '{span}', device, m1, m2, m3, m4, m5 FROM readings")
    bulk = traffic(db, "In bulk", name, meter)
    db.run(f"""CREATE FOREIGN TABLE warm ({COLUMNS}) SERVER plant OPTIONS (series_columns 'device', sync 'off');
               INSERT INTO warm TABLE {name}; ANALYZE warm, {name};
               ALTER FOREIGN TABLE {name} OPTIONS (keep_local '1 day')""")
    while state(db, name, "rows - cold_rows") > 0:
        time.sleep(0.1)
    lines: list[list[object]] = []
    with loads.poor_link(CORES[0], cloud_port, 10_000, ROUND_TRIP) as far_port:
        for label, sql in COLD_QUERIES.items():
            db.run(f"ALTER SERVER {name} OPTIONS (SET port '{cloud_port}')")
            check_answers(db, sql, name, "warm")
            t = interleave({table: partial(cpu_seconds_with_cloud, db, cloud, sql.format(t=table))
                            for table in (name, "warm")}, ROUNDS)
            near = interleave({name: partial(db.run, sql.format(t=name))}, ROUNDS)[name]
            db.run(f"ALTER SERVER {name} OPTIONS (SET port '{far_port}')")
            far = interleave({name: partial(db.run, sql.format(t=name))}, ROUNDS)[name]
            lines.append([f"{bulk[1]} rows", label, 1000 * t[name], 1000 * t["warm"], t[name] / t["warm"],
                          (far - near) / ROUND_TRIP])
    db.run(f"DROP FOREIGN TABLE warm, {name}")
    return bulk, lines


def lag(db: Session, cloud: Session) -> float:
    """The longest that a committed row is missing from the cloud, with the default delay."""
    default = db.value("SELECT boot_val FROM pg_settings WHERE name = 'ced.archive_delay'")
    db.run(f"ALTER SYSTEM SET ced.archive_delay = {default}")
    db.run("SELECT pg_reload_conf()")
    create(db, "lagging")
    written: list[float] = []
    worst = 0.0
    for _ in range(10 * LAG_SECONDS):
        db.run("INSERT INTO lagging VALUES (now())")
        written.append(time.monotonic())
        archived = cloud.value("SELECT coalesce(max(rows), 0) FROM ced.archives WHERE path = 'root.lagging'")
        worst = max([worst, *(time.monotonic() - then for then in written[archived:])])
        time.sleep(0.1)
    return worst


def main(out: Path) -> None:
    quick = "fsync = off\nshared_buffers = 256MB\nwork_mem = 64MB\n"
    edge = Cluster("archive", CORES[0], quick + "ced.archive_delay = -1\nced.maintenance_delay = -1")
    cloud = Cluster("archive_cloud", CORES[-1], quick + "ced.maintenance_delay = -1")
    db = edge.session
    link(db, "plant", cloud.port)
    cloud.session.run("CREATE SERVER here FOREIGN DATA WRAPPER ced_fdw")
    fleets = [line for share in SHARES for line in fleet(db, cloud.session, int(500_000 * SCALE * share))]
    plans = [planning(db, cloud.session, int(1_000_000 * SCALE * share)) for share in SHARES]

    db.run("VACUUM")
    db.run("ALTER SYSTEM SET ced.maintenance_delay = 10")
    db.run("SELECT pg_reload_conf()")
    generate(db, "readings", 100, int(100_000 * SCALE))
    colds = [cold(db, cloud.session, cloud.port, copies) for copies in (1, 10)]
    report = "\n".join([
        f"SCALE={SCALE:g}, medians of {ROUNDS}; {hardware()}\n",
        markdown([f"{PATHS} paths", "Query", "Processor ms", "In one table", "Ratio"], fleets),
        markdown(["Archived segments", "Planning, ms", "Processor ms for a day", "For all"], plans),
        markdown(["Table", "Query", "Cold, processor ms", "Local", "Ratio", "Round trips"],
                 [line for _, lines in colds for line in lines]),
        markdown(["Writes", "Rows", "Stored bytes a row", "Sent, times those", "With the replies"],
                 [bulk for bulk, _ in colds]),
        f"With the default delay, the archive is at most {lag(db, cloud.session):.1f} s behind.\n"])
    (out / "archive.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
