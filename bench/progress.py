"""Part of make bench: what steady writes cost an archive's link and history, and how it catches up after an outage."""
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psycopg2
from archive import COLUMNS, SCALE, Meter, create, link, state, traffic
from harness import Cluster, Session, hardware, markdown, say

QUICK = "fsync = off\n"

# The default delays, 125 times as short
HASTY = QUICK + "ced.archive_delay = 40ms\nced.maintenance_delay = 16ms"
COMMITS_PER_SENDING = 5

SPARE = 1.2
CONNECTION_BYTES = 100_000
OUTAGE_SECONDS = 40
MINUTES = (1, 2, 4, 6, 8, 10)

GATEWAYS = 50


def prepare(db: Session, rate: int, commits: int) -> None:
    """Table "source" has the rows of each commit."""
    db.run(f"""CREATE TEMP TABLE source AS
                   SELECT (extract(epoch FROM time - '2026-01-01') / 10)::int AS commit, device, m1, m2, m3, m4, m5
                   FROM fleet_readings({rate}, {commits});
               CREATE INDEX ON source (commit); ANALYZE source""")


def insert(table: str, commits: str, start: str = "2026-01-01", step: float = 1) -> str:
    return f"""INSERT INTO {table} SELECT timestamptz '{start}' + commit * interval '{step} s',
                   device, m1, m2, m3, m4, m5 FROM source WHERE commit {commits};"""


def archive(cloud: Session, table: str, column: str) -> int:
    return int(cloud.value(f"SELECT coalesce(max({column}), 0) FROM ced.archives WHERE path = 'root.{table}'"))


def settle(db: Session) -> None:
    time.sleep(1)
    while db.rows("TABLE ced.activity"):
        time.sleep(0.1)


def steady(edge_port: int, cloud_port: int, rate: int) -> list[object]:
    """The writer waits for the archiver after each five commits, so a slow machine does not save sendings."""
    db, cloud, name, meter = Session(edge_port), Session(cloud_port), f"steady_{rate}", Meter(cloud_port)
    commits = int(min(110_000, 22_000_000 / rate) * SCALE)
    link(db, name, meter.server_address[1])
    create(db, name, name)
    prepare(db, rate, commits)
    for first in range(0, commits, COMMITS_PER_SENDING):
        end = min(first + COMMITS_PER_SENDING, commits)
        db.run("".join(f"BEGIN; {insert(name, f'= {commit}')} COMMIT;" for commit in range(first, end)))
        while archive(cloud, name, "rows") < end * rate:
            time.sleep(0.015)
    settle(db)
    sendings = cloud.value(f"SELECT sequence FROM ced.archive WHERE path = 'root.{name}'")
    return [*traffic(db, f"{rate:,} rows a second", name, meter), commits / sendings]


def history(edge_port: int, cloud_port: int, rate: int) -> list[object]:
    """Two tables get the same rows, and retention removes three quarters from one."""
    db, cloud, name, whole = Session(edge_port), Session(cloud_port), f"expiring_{rate}", f"whole_{rate}"
    commits, step = int(min(40_000, 10_000_000 / rate) * SCALE), 0.02
    link(db, name, cloud_port)
    create(db, name, name)
    create(db, whole, name)
    db.run(f"ALTER FOREIGN TABLE {name} OPTIONS (retention '{commits * step / 4} s')")
    prepare(db, rate, commits)
    start, began = db.value("SELECT now()::text"), time.monotonic()
    for commit in range(commits):
        db.run("".join(insert(table, f"= {commit}", start, step) for table in (name, whole)))
        time.sleep(max(began + commit * step - time.monotonic(), 0))
    db.run(f"SELECT ced.sync('{name}'), ced.sync('{whole}')")
    live, taken, alone = archive(cloud, name, "rows"), *(archive(cloud, t, "charged_bytes") for t in (name, whole))
    db.run(f"ALTER FOREIGN TABLE {name} OPTIONS (DROP retention)")
    db.run(f"SELECT ced.undelete('{name}', '-infinity')")
    back = state(db, name, "rows") - live
    return [f"{rate:,}", f"{live:,}", f"{commits * rate - live:,}", f"{back:,}", taken / alone]


def growth(db: Session, name: str, seconds: int) -> float:
    """In bytes a second, once the rows are merged."""
    db.run(f"CREATE FOREIGN TABLE {name} ({COLUMNS}) SERVER plant OPTIONS (series_columns 'device', sync 'off')")
    db.run(insert(name, ">= 0"))
    db.run(f"SELECT ced.compact('{name}')")
    return state(db, name, "bytes") / seconds


def catch_up(cloud_port: int, rate: int) -> list[object]:
    """In real time, and with the default settings."""
    name, seconds = f"behind_{rate}", OUTAGE_SECONDS + 60 * MINUTES[-1]
    db, cloud = Cluster(name, None, QUICK).session, Session(cloud_port)
    link(db, "plant", cloud_port)
    prepare(db, rate, seconds)
    meter = Meter(cloud_port, SPARE * growth(db, "merged", seconds), CONNECTION_BYTES)
    link(db, name, meter.server_address[1])
    create(db, name, name)
    behind, began = [], time.monotonic()
    for second in range(seconds):
        meter.is_down = second < OUTAGE_SECONDS
        db.run(insert(name, f"= {second}"))
        time.sleep(max(began + second + 1 - time.monotonic(), 0))
        behind.append(second + 1 - archive(cloud, name, "rows") // rate)
    worst = [max(behind[:OUTAGE_SECONDS + 60 * minute][-60:]) for minute in MINUTES]
    return [f"{rate:,}", meter.rate / 1000, *worst]


def first_sync(edge_port: int, cloud_port: int, start: threading.Barrier, number: int) -> bool:
    db, name = Session(edge_port), f"gateway_{number}"
    link(db, name, cloud_port)
    create(db, name, name)
    db.run(f"INSERT INTO {name} SELECT * FROM fleet_readings(10, 1000)")
    start.wait()
    try:
        db.run(f"SELECT ced.sync('{name}')")
    except psycopg2.Error as error:
        say(str(error))
        return False
    finally:
        db.close()
    return True


def main(out: Path) -> None:
    cloud = Cluster("progress_cloud", None, "")
    crowd = Cluster("progress_crowd", None, QUICK + "ced.archive_delay = -1")
    edge = Cluster("progress", None, HASTY)
    with ThreadPoolExecutor(GATEWAYS) as pool:
        say(f"{GATEWAYS} gateways at once")
        start = threading.Barrier(GATEWAYS)
        synced = sum(pool.map(partial(first_sync, crowd.port, cloud.port, start), range(GATEWAYS)))
        cloud.session.run("ALTER SYSTEM SET fsync = off")
        cloud.session.run("SELECT pg_reload_conf()")
        say("Steady writes")
        steadies = list(pool.map(partial(steady, edge.port, cloud.port), (10, 100, 1000)))
        say("History")
        histories = [history(edge.port, cloud.port, rate) for rate in (10, 100, 1000)]
        say("Catching up")
        lags = list(pool.map(partial(catch_up, cloud.port), (100, 1000, 10_000)))
    report = "\n".join([
        f"SCALE={SCALE:g}; {hardware()}\n",
        markdown(["Writes", "Rows", "Stored bytes a row", "Sent, times those", "With the replies", "Commits in each"],
                 steadies),
        markdown(["Rows a commit", "Live", "Removed", "Brought back", "Room, times that without retention"], histories),
        markdown(["Rows a second", "Link, kB/s", "Most seconds behind in minute 1", *map(str, MINUTES[1:])], lags),
        f"{synced} of {GATEWAYS} first syncs at the same moment succeeded.\n"])
    (out / "progress.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
