"""Part of make bench: COPY beside its parser and DuckDB; dumps and steady writes beside a heap."""
import os
import resource
import sys
import threading
import time
from functools import partial
from pathlib import Path

import queries
from duck import DuckDB, find_duckdb
from harness import Cluster, Session, hardware, interleave, markdown, say

SCALE = float(os.environ.get("SCALE", "0.1"))
ROUNDS = int(os.environ.get("ROUNDS", "5"))
SHARES = (0.1, 1)
COLUMNS = "(time timestamptz NOT NULL, device text NOT NULL, m1 float8, m2 float8, m3 float8)"
DEVICES = 1000
DASHBOARD = """SELECT date_trunc('minute', time), avg(m1) FROM {table}
               WHERE device = 'dev_7' AND time > (SELECT max(time) - interval '1 h' FROM {table} WHERE device = 'dev_7')
               GROUP BY 1"""
WRITES = """DO $$ BEGIN FOR i IN 0 .. {statements} - 1 LOOP
    INSERT INTO {table}
    SELECT timestamptz '2026-01-01' + n * interval '10 ms', 'dev_' || n % {devices}, n % 977 / 10::float8,
           n % 31, (n / {devices} + n % 7) / 4::float8
    FROM generate_series(i * {size}, (i + 1) * {size} - 1) AS n {clause};
    COMMIT; END LOOP; END $$"""


def copy(db: Session, file: Path, rows: int, parse_only: bool) -> float:
    """The processor time of a COPY, with its commit."""
    db.run("TRUNCATE loaded")
    used = db.cpu_seconds(f"COPY loaded FROM '{file}' (FORMAT {file.suffix[1:]}) {'WHERE false' * parse_only}")
    if db.value("SELECT count(*) FROM loaded") != (0 if parse_only else rows):
        sys.exit("COPY has loaded the wrong number of rows")
    return used


def copy_to_duckdb(duck: DuckDB, file: Path, columns: str) -> float:
    """The same for DuckDB, which compresses at a checkpoint."""
    def used() -> float:
        time.sleep(0.005)
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{duck.process.pid}/task").glob("*/schedstat")) / 1e9

    duck.run(f"CREATE OR REPLACE TABLE loaded ({columns.replace('timestamptz', 'timestamp')}); CHECKPOINT")
    before = used()
    duck.run(f"COPY loaded FROM '{file}' (HEADER false); CHECKPOINT")
    return used() - before


def load(db: Session, duck: DuckDB | None, data: str, rows: int) -> list[object]:
    say(f"COPY of {rows:,} rows of data set {data.upper()}")
    source, options = ((f"device_readings({rows})", "") if data == "a" else
                       (f"fleet_readings({DEVICES}, {rows // DEVICES})", "OPTIONS (series_columns 'device')"))
    files = {kind: Path(f"loaded.{kind}").resolve() for kind in ("csv", "binary")}
    db.run(f"CREATE FOREIGN TABLE loaded ({queries.COLUMNS[data]}) SERVER plant {options}")
    for kind, file in files.items():
        db.run(f"SELECT setseed(0.42); COPY (SELECT * FROM {source}) TO '{file}' (FORMAT {kind})")
    actions = {kind + " parser" * parse_only: partial(copy, db, file, rows, parse_only)
               for kind, file in files.items() for parse_only in (True, False)}
    if duck:
        actions["duck"] = partial(copy_to_duckdb, duck, files["csv"], queries.COLUMNS[data])
    used = interleave(actions, ROUNDS)
    size = db.value("SELECT bytes::float8 / rows FROM ced.tables WHERE relation = 'loaded'::regclass")
    db.run("DROP FOREIGN TABLE loaded")
    for file in files.values():
        file.unlink()
    return [f"{data.upper()}, {rows:,} rows", rows / 1000 / used["csv"], used["csv"] / used["csv parser"],
            rows / 1000 / used["binary"], used["binary"] / used["binary parser"],
            *(used[kind] / used["duck"] if duck else "" for kind in files), size]


def loads(db: Session) -> str:
    duck = find_duckdb()
    return markdown(["Processor time of COPY", "CSV, k rows/s", "Times its parser's", "Binary, k rows/s",
                     "Times its parser's", "CSV, times DuckDB's", "Binary, times DuckDB's for CSV", "Bytes a row"],
                    [load(db, duck, data, max(round(5000 * SCALE * share), 1) * DEVICES)
                     for data in "ab" for share in SHARES])


def tool_seconds(cluster: Cluster, tool: str, *options: object) -> float:
    """The processor time of a client, and of the server's processes that end while it runs."""
    postmaster = (cluster.folder / "postmaster.pid").read_text().split()[0]

    def used() -> float:
        time.sleep(0.2)  # until the postmaster has reaped them
        ticks = Path(f"/proc/{postmaster}/stat").read_text().rpartition(")")[2].split()[13:15]
        clients = resource.getrusage(resource.RUSAGE_CHILDREN)
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + clients.ru_utime + clients.ru_stime

    before = used()
    cluster.tool(tool, "-h", "127.0.0.1", "-p", cluster.port, "-U", "postgres", "-d", "postgres", *options)
    return used() - before


def dump_and_restore(cluster: Cluster, data: str, keyed: bool, rows: int) -> list[object]:
    """The heap has an index only where the ced_fdw table has a key."""
    name = f"{data.upper()}, {rows:,} rows" + ", with a key" * keyed
    say(f"Dump and restore of {name}")
    db, columns, tables = cluster.session, queries.COLUMNS[data], ("dumped", "dumped_heap")
    source = f"device_readings({rows})" if data == "a" else f"fleet_readings({DEVICES}, {rows // DEVICES})"
    options = f"OPTIONS (series_columns 'device', duplicates '{'error' if keyed else 'keep'}')" * (data == "b")
    db.run(f"""CREATE TABLE dumped_heap ({columns}{', UNIQUE (device, time)' * keyed});
               CREATE FOREIGN TABLE dumped ({columns}) SERVER plant {options};
               SELECT setseed(0.42); INSERT INTO dumped_heap SELECT * FROM {source};
               INSERT INTO dumped TABLE dumped_heap""")
    db.run("VACUUM FREEZE dumped_heap")
    files = {table: cluster.folder / f"{table}.dump" for table in tables}
    dumps = interleave({table: partial(tool_seconds, cluster, "pg_dump", "-Fc", "-Z0", "--no-sync", "-t", table,
                                       "-f", files[table]) for table in tables}, ROUNDS)
    restores = interleave({table: partial(tool_seconds, cluster, "pg_restore", "--clean", files[table])
                           for table in tables}, ROUNDS)
    if any(db.value(f"SELECT count(*) FROM {table}") != rows for table in tables):
        sys.exit("a restore has brought back the wrong number of rows")
    db.run("DROP TABLE dumped, dumped_heap")
    for file in files.values():
        file.unlink()
    return [name, *(figure for used in (dumps, restores)
                    for figure in (used["dumped"], used["dumped"] / used["dumped_heap"]))]


def backups(cluster: Cluster) -> str:
    rows = max(round(10_000 * SCALE), 1) * DEVICES
    return markdown(["Processor time of client and server", "pg_dump, s", "Times a heap's", "pg_restore, s",
                     "Times a heap's"],
                    [dump_and_restore(cluster, data, keyed, rows)
                     for data, keyed in (("a", False), ("b", False), ("b", True))])


def create(db: Session, table: str, keyed: bool) -> None:
    if table.startswith("heap"):
        db.run(f"CREATE TABLE {table} {COLUMNS}; CREATE {'UNIQUE' * keyed} INDEX ON {table} (device, time)")
    else:
        db.run(f"""CREATE FOREIGN TABLE {table} {COLUMNS} SERVER plant
                   OPTIONS (series_columns 'device', duplicates '{'ignore' if keyed else 'keep'}')""")


def settle(db: Session) -> None:
    """Waits for the merges, and for the vacuum that they call for."""
    while True:
        before = db.rows("SELECT segment FROM ced.segments ORDER BY 1")
        time.sleep(1)
        if before == db.rows("SELECT segment FROM ced.segments ORDER BY 1") and not db.rows("TABLE ced.activity"):
            db.run("VACUUM ced.segment")
            return


def write(cluster: Cluster, table: str, sql: str, rows: int) -> tuple[float, float, float]:
    """Rows a second, the writer's processor time, and bytes of WAL for each row."""
    db, reader, done = cluster.session, Session(cluster.port), threading.Event()

    def read() -> None:
        while not done.wait(0.1):
            reader.run(DASHBOARD.format(table=table))

    dashboard = threading.Thread(target=read)
    dashboard.start()
    wal = db.value("SELECT pg_current_wal_insert_lsn()")
    start = time.perf_counter()
    cpu = db.cpu_seconds(sql)
    rate = rows / (time.perf_counter() - start)
    done.set()
    dashboard.join()
    reader.close()
    settle(db)
    return rate, cpu, float(db.value(f"SELECT pg_current_wal_insert_lsn() - '{wal}'")) / rows


def compare(cluster: Cluster, size: int, rows: int, keyed: bool) -> list[list[object]]:
    tables = [f"{kind}_{size}_{rows}_{keyed}".lower() for kind in ("ced", "heap")]
    name = f"{rows:,} rows, {'one' if size == 1 else f'{size:,}'} at a time"
    lines: list[list[object]] = []
    for table in tables:
        create(cluster.session, table, keyed)
    for label in [", with a key", ", replayed"] if keyed else [""]:
        say(name + label)
        ours, heap = (write(cluster, table, WRITES.format(table=table, statements=rows // size, size=size,
                                                          devices=DEVICES, clause="ON CONFLICT DO NOTHING" * keyed),
                            rows) for table in tables)
        lines.append([name + label, ours[0], heap[0], ours[1] / heap[1], ours[2], heap[2]])
    for table in tables:
        if cluster.session.value(f"SELECT count(*) FROM {table}") != rows:
            sys.exit(f"{table} has the wrong number of rows")
    return lines


def main(out: Path) -> None:
    cluster = Cluster("ingest", settings="synchronous_commit = off\nced.maintenance_delay = 500ms\n"
                                         "shared_buffers = 1GB\ncheckpoint_timeout = 1d")
    cluster.session.run("CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw")
    copies = loads(cluster.session)
    dumps = backups(cluster)
    lines = [line for size, rows in ((1, 50_000), (DEVICES, 2_000_000)) for share in SHARES for keyed in (False, True)
             for line in compare(cluster, size, int(rows * SCALE * share), keyed)]
    report = f"SCALE={SCALE:g}; {hardware()}\n\n{copies}\n{dumps}\n" + markdown(
        ["Writes", "Rows a second", "Heap", "Share of the heap's processor time", "WAL bytes a row", "Heap"], lines)
    (out / "ingest.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
