"""make bench: ced_fdw beside an indexed heap table and DuckDB, on one core, in one run."""
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import charts
from duck import DuckDB, find_duckdb
from harness import Cluster, Session, check_answer, hardware, interleave, markdown, say
from queries import COLUMNS, QUERIES, Query

SCALE = float(os.environ.get("SCALE", "0.1"))
ROUNDS = int(os.environ.get("ROUNDS", "5"))
ROWS = {"a": int(20_000_000 * SCALE), "b": int(10_000 * SCALE) * 1000}
SOURCES = {"a": f"device_readings({ROWS['a']})", "b": f"fleet_readings(1000, {ROWS['b'] // 1000})"}
INDEXES = {"a": ["time"], "b": ["time", "device, time DESC"]}
STEPS = {"a": "1 s", "b": "10 s"}  # 1,000 rows each


def on(sql: str, kind: str) -> str:
    return sql.format(a=f"{kind}_a", b=f"{kind}_b")


def create(db: Session, name: str) -> None:
    series = "OPTIONS (series_columns 'device')" if name[-1] == "b" else ""
    db.run(f"CREATE FOREIGN TABLE {name} ({COLUMNS[name[-1]]}) SERVER plant {series}")


def load(db: Session, duck: DuckDB | None, data: str) -> list[object]:
    """Loads one data set into every table, and returns its line of the table of sizes."""
    file = Path(f"{data}.csv").resolve()
    say(f"Generating {ROWS[data]:,} rows of data set {data.upper()}")
    db.run(f"SELECT setseed(0.42); COPY (SELECT * FROM {SOURCES[data]}) TO '{file}' CSV")
    db.run(f"CREATE TABLE heap_{data} ({COLUMNS[data]})")
    for kind in ("ced", "live", "tenth"):
        create(db, f"{kind}_{data}")
    say("Loading it")
    rate = {kind: ROWS[data] / 1000 / db.run(f"COPY {kind}_{data} FROM '{file}' CSV") for kind in ("heap", "ced")}
    for columns in INDEXES[data]:
        db.run(f"CREATE INDEX ON heap_{data} ({columns})")
    if duck:
        duck.load(f"duck_{data}", COLUMNS[data], file)
    file.unlink()

    say("Streaming it in batches of 1,000 rows")
    db.run(f"INSERT INTO tenth_{data} SELECT * FROM ced_{data} "
           f"WHERE time <= (SELECT min(time) + (max(time) - min(time)) / 10 FROM ced_{data})")
    db.run(f"CALL stream('heap_{data}', 'live_{data}', '{STEPS[data]}')")
    return [data.upper(), f"{ROWS[data]:,}", rate["ced"], rate["heap"],
            db.value(f"SELECT pg_total_relation_size('heap_{data}')") / ROWS[data]]


def let_maintenance_finish(db: Session) -> None:
    """Waits until no segment has come or gone for a while."""
    before = None
    while (now := db.rows("SELECT segment FROM ced.segments ORDER BY 1")) != before or db.rows("TABLE ced.activity"):
        before = now
        time.sleep(6)


def prepare(db: Session, duck: DuckDB | None) -> str:
    db.run("CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw; SET work_mem = '1GB'; SET synchronous_commit = off")
    lines = [load(db, duck, data) for data in "ab"]
    create(db, "wide_b")
    db.run(f"INSERT INTO wide_b SELECT * FROM fleet_readings(100000, {max(ROWS['b'] // 100_000, 1)})")
    if duck:
        file = Path("wide.csv").resolve()
        db.run(f"COPY (SELECT * FROM wide_b ORDER BY time) TO '{file}' CSV")
        duck.load("wide_b", COLUMNS["b"], file)
        file.unlink()

    # Without these the planner sorts the heap's rows to group them.
    for width in (1, 300):
        db.run(f"CREATE STATISTICS s{width} ON (date_bin('{width} s', time, '2026-01-01')) FROM heap_a")
    say("Waiting for background compaction")
    db.run("VACUUM ANALYZE heap_a, heap_b")
    let_maintenance_finish(db)
    db.run("VACUUM ced.segment")
    db.run("CHECKPOINT")
    for line, data in zip(lines, "ab"):
        line += [db.value(f"SELECT bytes::float8 / rows FROM ced.tables WHERE relation = '{kind}_{data}'::regclass")
                 for kind in ("ced", "live")]
    return markdown(["Data set", "Rows", "COPY, k rows/s", "COPY to bare heap", "Bytes a row: heap", "ced_fdw",
                     "ced_fdw, streamed"], lines)


def check_answers(db: Session, duck: DuckDB | None, query: Query) -> None:
    def answer(engine: Session | DuckDB, sql: str, kind: str) -> Sequence[Sequence[Any]]:
        return engine.rows(f"SELECT {query.compare} FROM ({on(sql, kind)}) AS q")

    expected = answer(db, query.heap or query.sql, "heap")
    for kind in ("ced", "live"):
        check_answer(f"{query.name} on {kind}", answer(db, query.sql, kind), expected)
    if duck:
        check_answer(f"{query.name} on DuckDB", answer(duck, query.duckdb or query.sql, "duck"), expected)


def peak_memory(port: int, sql: str) -> float:
    """The peak resident megabytes of a new backend that runs the query."""
    db = Session(port, sql)
    status = db.value("SELECT pg_read_file('/proc/self/status')")
    db.close()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(cluster: Cluster, duck: DuckDB | None, query: Query) -> dict[str, float]:
    """Milliseconds by contender.  Q3's rows stop at the executor."""
    explain = "EXPLAIN (ANALYZE, TIMING OFF) " if query.name == "Q3" else ""
    db = Session(cluster.port)
    portable = Session(cluster.port, "SET ced.enable_simd = off")
    actions: dict[str, Callable[[], float]] = {
        kind: partial(db.run, explain + on(query.sql, kind)) for kind in ("ced", "live", "tenth")}
    actions["portable"] = partial(portable.run, explain + on(query.sql, "ced"))
    if "{b}" in query.sql:
        actions["wide"] = partial(db.run, on(query.sql, "wide"))
        if duck:
            actions["wide duck"] = partial(duck.run, on(query.duckdb or query.sql, "wide"))
    if duck and not explain:
        actions["duck"] = partial(duck.run, on(query.duckdb or query.sql, "duck"))
    actions["heap"] = partial(cluster.session.run, explain + on(query.heap or query.sql, "heap"))

    # Each contender runs twice in a row, so that none starts with the caches that the heap has left.
    def second_run(action: Callable[[], float]) -> float:
        first = action()
        return 1000 * (first if first > 0.5 else action())

    times = interleave({kind: partial(second_run, action) for kind, action in actions.items()}, ROUNDS)
    return times | {"memory": peak_memory(cluster.port, explain + on(query.sql, "ced"))}


def commit_rates(cluster: Cluster) -> str:
    say("Single-row commits")
    create(cluster.session, "single_b")
    cluster.session.run(f"CREATE TABLE indexed_b ({COLUMNS['b']}); CREATE INDEX ON indexed_b (time);"
                        "CREATE INDEX ON indexed_b (device, time DESC)")

    def rate(table: str) -> float:
        Path("insert.sql").write_text(
            f"INSERT INTO {table} VALUES (now(), 'dev_' || pick(1000), pick(9999) / 100.0, 2.5, 3.25, 4, 5)")
        output = cluster.tool("pgbench", "-n", "-h", "127.0.0.1", "-p", cluster.port, "-U", "postgres", "-T", 2,
                              "-M", "prepared", "-f", "insert.sql", "postgres")
        return float(output.split("tps = ")[1].split()[0])

    rates = interleave({table: partial(rate, table) for table in ("single_b", "indexed_b")}, ROUNDS)
    return markdown(["Single-row commits a second", "ced_fdw", "Indexed heap", "Ratio"],
                    [["one client", rates["single_b"], rates["indexed_b"], rates["single_b"] / rates["indexed_b"]]])


def tabulate(results: dict[Query, dict[str, float]]) -> list[str]:
    def ratio(times: dict[str, float], slow: str, fast: str) -> float | str:
        return times[slow] / times[fast] if slow in times and fast in times else ""

    return [
        markdown(["Query, ms", "ced_fdw", "Heap", "DuckDB", "Times the heap's speed", "Times DuckDB's"],
                 [[f"{q.name} {q.about}", t["ced"], t["heap"], t.get("duck", ""), ratio(t, "heap", "ced"),
                   ratio(t, "duck", "ced")] for q, t in results.items()]),
        markdown(["Query, ms", "Streamed", "Portable path", "A tenth of the rows", "100,000 devices",
                  "There, times DuckDB's speed", "Peak MB"],
                 [[q.name, t["live"], t["portable"], t["tenth"], t.get("wide", ""), ratio(t, "wide duck", "wide"),
                   t["memory"]] for q, t in results.items()])]


def main(out: Path) -> None:
    duck = find_duckdb()
    cluster = Cluster("edge", settings="shared_buffers = 512MB\nmaintenance_work_mem = 1GB")
    sizes = prepare(cluster.session, duck)
    results = {}
    for query in QUERIES:
        say(f"{query.name}: {query.about}")
        check_answers(cluster.session, duck, query)
        results[query] = measure(cluster, duck, query)

    versions = f"PostgreSQL {cluster.session.value('SHOW server_version').split()[0]}"
    versions += f", DuckDB {duck.rows('SELECT version()')[0][0]}" if duck else ""
    report = "\n".join([f"SCALE={SCALE:g}, medians of {ROUNDS}; {hardware()}; {versions}\n", *tabulate(results),
                        sizes, commit_rates(cluster)])
    (out / "speed.md").write_text(report)
    charts.speed(out / "speed.svg", {query.name: times for query, times in results.items()})
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
