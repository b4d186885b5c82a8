"""make bench PARTS=cores: what a second core gives a scan, on the edge and on the cloud."""
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import Cluster, Session, hardware, interleave, markdown, say
from queries import COLUMNS

SCALE = float(os.environ.get("SCALE", "0.1"))
ROUNDS = int(os.environ.get("ROUNDS", "5"))
READINGS = max(int(2000 * SCALE), 1)  # of each of 1,000 devices, in the data that is repeated
COPIES = {"small": 20, "large": 200}
QUERIES = {
    "one group": "SELECT avg(m1 * m2), stddev(m3), max(m4 - m5) FROM {} WHERE m1 + m2 > 20",
    "1,000 groups": "SELECT device, avg(m1 * m2), stddev(m3), max(m4 - m5) FROM {} GROUP BY 1",
    "per device and hour": "SELECT device, date_trunc('hour', time), avg(m1 * m2), stddev(m3), max(m4 - m5) "
                           "FROM {} GROUP BY 1, 2",
    "rows, for PostgreSQL to filter": "SELECT time FROM {} WHERE m1 < m2 - 80 AND cbrt(m3) + sin(m4) > 5.5",
}


def load(db: Session, table: str, copies: int) -> None:
    db.run(f"CREATE FOREIGN TABLE {table} ({COLUMNS['b']}) SERVER plant OPTIONS (series_columns 'device', sync 'off')")
    db.run(f"INSERT INTO {table} SELECT time + n * interval '{10 * READINGS} s', device, m1, m2, m3, m4, m5 "
           f"FROM generate_series(0, {copies - 1}) AS n, LATERAL (SELECT * FROM seed OFFSET n - n) AS copy")
    db.run(f"ANALYZE {table}; SELECT ced.sync('{table}')")


def speed_ups(edge: Cluster, cloud: Cluster, sql: str) -> list[object]:
    def session(placement: str, workers: int, cloud_workers: int = 0) -> Session:
        cloud.session.run(f"ALTER ROLE postgres SET max_parallel_workers_per_gather = {cloud_workers}")
        db = Session(edge.port, f"SET ced.placement = {placement}; SET max_parallel_workers_per_gather = {workers}")
        db.run(sql)  # connects while the cloud has that setting
        return db

    sessions = {"edge": session("edge", 0), "workers": session("auto", 2),
                "cloud": session("cloud", 0), "lanes": session("cloud", 0, 1)}
    actions: dict[str, Callable[[], float]] = {
        name: partial(db.run, f"EXPLAIN (ANALYZE, TIMING OFF) {sql}") for name, db in sessions.items()}
    times = interleave(actions, ROUNDS)
    moves = edge.session.value("SELECT migrations FROM ced.totals")
    for _ in range(ROUNDS):
        actions["workers"]()
    moves = edge.session.value("SELECT migrations FROM ced.totals") - moves
    for db in sessions.values():
        db.close()
    return [1000 * times["edge"], times["edge"] / times["workers"], moves, 1000 * times["cloud"],
            times["cloud"] / times["lanes"]]


def main(out: Path) -> None:
    edge, cloud = Cluster("cores_edge", settings="work_mem = 64MB"), Cluster("cores_cloud")
    edge.session.run(f"""CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
                             OPTIONS (host '127.0.0.1', port '{cloud.port}', dbname 'postgres');
                         CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'postgres');
                         SELECT setseed(0.42); CREATE TABLE seed AS SELECT * FROM fleet_readings(1000, {READINGS})""")
    lines = []
    for table, copies in COPIES.items():
        rows = f"{1000 * READINGS * copies:,}"
        say(f"Loading {rows} rows")
        load(edge.session, table, copies)
        os.sync()
        lines += [[name, rows, *speed_ups(edge, cloud, sql.format(table))] for name, sql in QUERIES.items()]
    report = f"SCALE={SCALE:g}, medians of {ROUNDS}; {hardware()}\n\n" + markdown(
        ["Scan", "Rows", "Edge, ms", "Speed-up with 2 workers", "Their moves to the cloud", "Cloud, ms",
         "Speed-up with 2 connections"], lines)
    (out / "cores.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
