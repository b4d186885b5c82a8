"""Part of make bench: the trend aggregates beside window functions, and what a rollup costs."""
import math
import os
import sys
from functools import partial
from itertools import count, product
from pathlib import Path

from harness import Cluster, Session, hardware, interleave, markdown, say

SCALE = float(os.environ.get("SCALE", "0.1"))
SHARES = (0.1, 1)
TAGS = 100
COLUMNS = "(time timestamptz NOT NULL, tag integer NOT NULL, value float8)"
ROW = f"timestamptz '2026-01-01' + n / {TAGS} * interval '30 s', n % {TAGS}, (n / {TAGS} * 7 + n % 5) % 1000"

# The rows of each load.  No merge runs, so the segments stay as they are written.
LAYOUTS = {
    "in order": ["true"],
    "1% late": ["hashint4(n) % 100 <> 0", "hashint4(n) % 100 = 0"],
    "4 overlapping segments": [f"hashint4(n) & 3 = {load}" for load in range(4)],
}
GROUPS = {"tag": "tag", "tag and day": "tag, time::date"}

# Each aggregate; what its other form takes from a neighbouring row; and how that form adds up.
TRENDS = {
    "increase": ("ced.increase(value, time)", "lag(value) OVER w",
                 "coalesce(sum(CASE WHEN value >= other THEN value - other WHEN value < other THEN value END), 0)"),
    "time_weighted_avg": ("ced.time_weighted_avg(value, time)", "date_part('epoch', lead(time) OVER w - time)",
                          "sum(value * other) / sum(other)"),
    "duration": ("date_part('epoch', ced.duration(value > 500, time))", "lead(time) OVER w - time",
                 "coalesce(date_part('epoch', sum(other) FILTER (WHERE value > 500)), 0)"),
}
HOURLY = "SELECT date_trunc('hour', time) AS time, tag, count(value), avg(value), max(value) FROM {table} GROUP BY 1, 2"


def create(db: Session, table: str) -> None:
    db.run(f"CREATE FOREIGN TABLE {table} {COLUMNS} SERVER plant OPTIONS (series_columns 'tag')")


def insert(table: str, first: int, rows: int, condition: str = "true") -> str:
    return f"INSERT INTO {table} SELECT {ROW} FROM generate_series({first}, {first + rows - 1}) AS n WHERE {condition}"


def trends(db: Session, rows: int, layout: str) -> list[list[object]]:
    say(f"trends of {rows:,} rows, {layout}")
    create(db, "t")
    for condition in LAYOUTS[layout]:
        db.run(insert("t", 0, rows, condition))
    db.run("ANALYZE t")
    lines: list[list[object]] = []
    for (group, keys), (name, (aggregate, other, total)) in product(GROUPS.items(), TRENDS.items()):
        ours = f"SELECT {keys}, {aggregate} FROM t GROUP BY {keys}"
        slow = db.cpu_seconds(f"""SELECT {keys}, {total} FROM (SELECT *, {other} AS other FROM t
                                  WINDOW w AS (PARTITION BY {keys} ORDER BY time)) AS q GROUP BY {keys}""")
        expected = sorted(db.cursor.fetchall())
        if not all(a[:-1] == b[:-1] and math.isclose(a[-1], b[-1])
                   for a, b in zip(expected, sorted(db.rows(ours)), strict=True)):
            sys.exit(f"the two forms of {name} differ")
        fast = interleave({name: partial(db.cpu_seconds, ours)}, 5)[name]
        lines.append([f"{rows:,} rows, {layout}", name, group, fast * 1000, slow * 1000, slow / fast])
    db.run("DROP FOREIGN TABLE t")
    return lines


def write(db: Session, size: int, statements: int, durable: str) -> list[float]:
    """Commits to each table in turn.  Returns the median seconds of each, and then its mean processor time."""
    settings = f"SET synchronous_commit = {durable}"
    sessions = {table: Session(db.connection.info.port, settings) for table in ("plain", "followed")}
    first = db.value("SELECT count(*) FROM followed")
    starts = {table: count(first, size) for table in sessions}

    def commit(table: str) -> float:
        return sessions[table].run(insert(table, next(starts[table]), size))

    def used() -> list[float]:
        return [int(Path(f"/proc/{session.connection.get_backend_pid()}/schedstat").read_text().split()[0]) / 1e9
                for session in sessions.values()]

    actions = {table: partial(commit, table) for table in sessions}
    interleave(actions, 3)
    before = used()
    times = interleave(actions, statements)
    spent = [(end - start) / (statements + 1) for start, end in zip(before, used())]
    for session in sessions.values():
        session.close()
    return [*times.values(), *spent]


def rollup(db: Session, rows: int) -> tuple[list[list[object]], list[object]]:
    say(f"a rollup of {rows:,} rows")
    for table in "plain", "followed":
        create(db, table)
        db.run(insert(table, 0, rows))
    whole = db.cpu_seconds(f"SELECT ced.create_rollup('hourly', $${HOURLY.format(table='followed')}$$)")

    def refresh() -> float:
        db.run(insert("followed", 0, TAGS))
        return db.cpu_seconds("SELECT ced.refresh('hourly')")

    late = interleave({"refresh": refresh}, 9)["refresh"]
    lines: list[list[object]] = []
    for size, statements, durable in (1, 500, "on"), (1, 2000, "off"), (100, 1000, "off"), (10_000, 40, "off"):
        plain, followed, plain_cpu, followed_cpu = write(db, size, statements, durable)
        lines.append([f"{rows:,} rows", f"{size:,}", durable, size / plain, f"{followed / plain - 1:.0%}",
                      f"{followed_cpu / plain_cpu - 1:.0%}"])
    db.run("SELECT ced.refresh('hourly')")
    if sorted(db.rows("TABLE hourly")) != sorted(db.rows("TABLE hourly_query")):
        sys.exit("the rollup differs from its query")
    db.run("DROP FOREIGN TABLE hourly, followed, plain")
    return lines, [f"{rows:,} rows", whole * 1000, late * 1000]


def main(out: Path) -> None:
    settings = "ced.maintenance_delay = -1\nshared_buffers = 256MB\ncheckpoint_timeout = 1d"
    db = Cluster("keeping", settings=settings).session
    db.run("CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw")
    sizes = [int(10_000_000 * SCALE * share) for share in SHARES]
    speeds = [line for rows in sizes for layout in LAYOUTS for line in trends(db, rows, layout)]
    rollups = [rollup(db, rows) for rows in sizes]
    report = "\n".join([
        f"SCALE={SCALE:g}; {hardware()}\n",
        markdown(["Table", "Aggregate", "By", "Processor ms", "With a window function", "Times as fast"], speeds),
        markdown(["Table", "Rows a commit", "synchronous_commit", "Rows a second", "A rollup slows it by",
                  "And adds processor time"],
                 [line for lines, _ in rollups for line in lines]),
        markdown(["Table", "Processor ms to create a rollup", f"To refresh it after {TAGS} late rows"],
                 [line for _, line in rollups])])
    (out / "keeping.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
