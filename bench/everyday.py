"""Part of make bench: SQL as people write it, beside an indexed heap; and how much of it the cloud takes."""
import os
import re
import statistics
import sys
from functools import partial
from pathlib import Path

import loads
from harness import HERE, Cluster, Session, check_answer, hardware, interleave, markdown, say

SCALE = float(os.environ.get("SCALE", "0.1"))
ROUNDS = int(os.environ.get("ROUNDS", "5"))
SIZES = {"small": int(300_000 * SCALE), "large": int(3_000_000 * SCALE)}
SERIES = {"points": "probe", "fleet": "device"}
QUERIES = re.findall(r"^-- (\w+: .*?)\n(.*?);", (HERE / "everyday.sql").read_text(), re.MULTILINE | re.DOTALL)
MOVED = [(name, sql) for name, sql in QUERIES if re.search("through a join|limit|CASE|numeric", name)]
CORES = sorted(os.sched_getaffinity(0))


def copy_table(db: Session, schema: str, table: str, source: str) -> None:
    columns = db.value(f"""SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
                           FROM pg_attribute WHERE attrelid = '{source}'::regclass AND attnum > 0""")
    db.run(f"""CREATE SCHEMA IF NOT EXISTS {schema};
               CREATE FOREIGN TABLE {schema}.{table} ({columns}) SERVER plant
                   OPTIONS (series_columns '{SERIES[table]}', sync 'off');
               INSERT INTO {schema}.{table} TABLE {source}""")


def load(db: Session) -> None:
    db.run("CREATE TYPE mode AS ENUM ('running', 'waiting', 'stopped')")
    for size, rows in SIZES.items():
        say(f"Loading two tables of {rows:,} rows")
        db.run((HERE / "everyday_data.sql").read_text().format(t=f"heap_{size}", rows=rows))
        for table in SERIES:
            copy_table(db, f"ced_{size}", table, f"heap_{size}.{table}")
    copy_table(db, "moved", "points", "ced_large.points")
    for copy in range(1, 5):
        db.run(f"""INSERT INTO moved.points SELECT time + interval '{copy * SIZES['large'] // 10} s', probe, level,
                       cost, mode, recipe, extra FROM ced_large.points""")
    for (table,) in db.rows("SELECT relation::text FROM ced.tables"):
        db.run(f"SELECT ced.compact('{table}'); ANALYZE {table}")
    db.run("SELECT ced.sync('moved.points')")
    db.run("VACUUM ANALYZE")


def planning_ms(db: Session, sql: str) -> float:
    return float(min(db.value(f"EXPLAIN (SUMMARY, FORMAT JSON) {sql}")[0]["Planning Time"] for _ in range(5)))


def beside_heap(db: Session) -> str:
    lines: list[list[object]] = []
    gains: dict[str, list[tuple[float, float]]] = {}
    for name, sql in QUERIES:
        say(name)
        check_answer(name, db.rows(sql.format(t="ced_large")), db.rows(sql.format(t="heap_large")))
        schemas = [f"{kind}_{size}" for size in SIZES for kind in ("heap", "ced")]
        t = interleave({schema: partial(db.second_run, sql.format(t=schema)) for schema in schemas}, ROUNDS)
        gain = (t["heap_large"] / t["ced_large"], t["heap_small"] / t["ced_small"])
        gains.setdefault(name.split(":")[0], []).append(gain)
        lines.append([name, 1000 * t["ced_large"], 1000 * t["heap_large"], *gain,
                      planning_ms(db, sql.format(t="ced_large"))])
    lines += [[f"{workload}: geometric mean", "", "", *map(statistics.geometric_mean, zip(*pairs)), ""]
              for workload, pairs in gains.items()]
    return markdown(["Query, ms", "ced_fdw", "Heap", "Times the heap's speed", "At a tenth of the rows", "Planning"],
                    lines)


def first_query(edge: Cluster, placement: str, sql: str) -> float:
    db = Session(edge.port, f"SET ced.placement = {placement}")
    taken = db.run(sql)
    db.close()
    return taken


def on_cloud(edge: Cluster) -> str:
    sessions = {place: Session(edge.port, f"SET ced.placement = {place}") for place in ("edge", "cloud", "auto")}
    lines = []
    for name, template in MOVED:
        say(f"Moving {name}")
        sql = template.format(t="moved")
        cpu = interleave({place: partial(sessions[place].cpu_seconds, sql) for place in ("edge", "cloud")}, ROUNDS)
        with loads.hogs(CORES[0]):
            kept = interleave({p: partial(sessions[p].mean_seconds, sql) for p in ("edge", "auto")}, ROUNDS)
            first = interleave({p: partial(first_query, edge, p, sql) for p in ("edge", "auto")}, ROUNDS)
        lines.append([name, 1000 * cpu["edge"], f"{cpu['cloud'] / cpu['edge']:.0%}",
                      *(f"{times['auto'] / times['edge'] - 1:+.0%}" for times in (kept, first))])
    return markdown([f"{5 * SIZES['large']:,} rows", "Processor ms on the edge", "Left to it by the cloud",
                     "Time with auto, under four hogs", "As a session's first query"], lines)


def main(out: Path) -> None:
    edge = Cluster("everyday", CORES[0], "shared_buffers = 1GB\nwork_mem = 64MB\nrandom_page_cost = 1.1")
    cloud = Cluster("everyday_cloud", CORES[-1])
    edge.session.run(f"""CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
                             OPTIONS (host '127.0.0.1', port '{cloud.port}', dbname 'postgres');
                         CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'postgres')""")
    load(edge.session)
    report = "\n".join([f"SCALE={SCALE:g}, medians of {ROUNDS}; {hardware()}\n", beside_heap(edge.session),
                        on_cloud(edge) if len(CORES) > 1 else ""])
    (out / "everyday.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
