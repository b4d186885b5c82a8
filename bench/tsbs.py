"""Part of make bench: the 15 cpu-only query types of the Time Series Benchmark Suite, beside a heap and DuckDB."""
import os
import re
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from duck import DuckDB, find_duckdb
from harness import Cluster, Session, check_answer, hardware, interleave, markdown, say

SCALE = float(os.environ.get("SCALE", "0.1"))
ROUNDS = int(os.environ.get("ROUNDS", "5"))
HOSTS = {"small": max(int(40 * SCALE), 8), "large": max(int(400 * SCALE), 80)}  # each reports every 10 s for a day
METRICS = [f"usage_{kind}" for kind in "user system idle nice iowait irq softirq steal guest guest_nice".split()]
COLUMNS = {"tags": "id integer, hostname text",
           "cpu": "time timestamptz NOT NULL, tags_id integer, " + ", ".join(f"{name} float8" for name in METRICS)}


def window(seconds: int) -> str:
    return f"date_bin('{seconds} s', time, '2026-01-01')"


def during(hours: int) -> str:
    return f"time >= '2026-01-01 03:21:40' AND time < '2026-01-01 {3 + hours:02}:21:40'"


def of_hosts(count: int) -> str:
    names = ", ".join(f"'host_{1 + i}'" for i in range(count))
    return f"tags_id IN (SELECT id FROM tags WHERE hostname IN ({names}))"


def each(aggregate: str, metrics: int) -> str:
    return ", ".join(f"{aggregate}({name}) AS {name}" for name in METRICS[:metrics])


def maxima(seconds: int, metrics: int, hosts: int, hours: int) -> str:
    return (f"SELECT {window(seconds)}, {each('max', metrics)} FROM cpu WHERE {of_hosts(hosts)} AND {during(hours)} "
            "GROUP BY 1 ORDER BY 1")


def means(metrics: int) -> str:
    return (f"SELECT hostname, hourly.* FROM tags JOIN (SELECT {window(3600)} AS since, tags_id, "
            f"{each('avg', metrics)} FROM cpu WHERE {during(12)} GROUP BY 1, 2) AS hourly ON tags_id = id "
            "ORDER BY since, hostname")


QUERIES = {
    **{f"single-groupby-{metrics}-{hosts}-{hours}": maxima(60, metrics, hosts, hours)
       for metrics in (1, 5) for hosts, hours in ((1, 1), (1, 12), (8, 1))},
    **{f"cpu-max-all-{hosts}": maxima(3600, 10, hosts, 8) for hosts in (1, 8)},
    **{f"double-groupby-{name}": means(metrics) for name, metrics in (("1", 1), ("5", 5), ("all", 10))},
    "high-cpu-all": f"SELECT * FROM cpu WHERE usage_user > 90 AND {during(12)}",
    "high-cpu-1": f"SELECT * FROM cpu WHERE usage_user > 90 AND {during(12)} AND {of_hosts(1)}",
    "lastpoint": "SELECT hostname, newest.* FROM tags, LATERAL (SELECT * FROM cpu WHERE tags_id = id "
                 "ORDER BY time DESC LIMIT 1) AS newest ORDER BY hostname",
    "groupby-orderby-limit": f"SELECT {window(60)}, max(usage_user) FROM cpu WHERE time < '2026-01-01 15:21:40' "
                             "GROUP BY 1 ORDER BY 1 DESC LIMIT 5",
}


def for_duckdb(name: str) -> str:
    """Its fastest spelling."""
    if name == "lastpoint":
        return ("SELECT hostname, cpu.* FROM tags JOIN cpu ON tags_id = id "
                "WHERE (tags_id, time) IN (SELECT tags_id, max(time) FROM cpu GROUP BY 1) ORDER BY hostname")
    return re.sub(r"date_bin\('(\d+) s', time, '2026-01-01'\)",
                  r"make_timestamp(epoch_us(time) // \g<1>000000 * \g<1>000000)", QUERIES[name])


def load(db: Session, duck: DuckDB | None, size: str) -> None:
    """Each metric is a whole percentage that walks at random, and turns back at 0 and at 100."""
    say(f"Loading {HOSTS[size]} hosts")
    steps = ", ".join(f"CASE n WHEN 0 THEN pick(200) ELSE random() * 3.4 - 1.7 END AS {name}" for name in METRICS)
    walks = ", ".join(f"abs(floor(sum({name}) OVER w + 2000)::integer % 200 - 100)" for name in METRICS)
    db.run(f"""CREATE SCHEMA heap_{size}; CREATE SCHEMA ced_{size}; SET search_path = heap_{size}, public;
        CREATE TABLE tags AS SELECT id, 'host_' || id AS hostname FROM generate_series(1, {HOSTS[size]}) AS id;
        ALTER TABLE tags ADD PRIMARY KEY (id), ADD UNIQUE (hostname);
        CREATE TABLE cpu ({COLUMNS['cpu']});
        SELECT setseed(0.42);
        INSERT INTO cpu SELECT timestamptz '2026-01-01' + n * interval '10 s', id, {walks}
        FROM (SELECT id, n, {steps} FROM tags, generate_series(0, 8639) AS n) AS steps
        WINDOW w AS (PARTITION BY id ORDER BY n) ORDER BY 1, 2;
        CREATE INDEX ON cpu (tags_id, time DESC); CREATE INDEX ON cpu (time DESC);
        CREATE FOREIGN TABLE ced_{size}.cpu ({COLUMNS['cpu']}) SERVER plant OPTIONS (series_columns 'tags_id');
        INSERT INTO ced_{size}.cpu TABLE cpu""")
    db.run(f"SELECT ced.compact('ced_{size}.cpu'); ANALYZE ced_{size}.cpu")
    db.run("VACUUM ANALYZE")
    if duck:
        duck.run(f"CREATE SCHEMA {size}")
        file = Path("table.csv").resolve()
        for table, columns in COLUMNS.items():
            db.run(f"COPY (SELECT * FROM {table} ORDER BY 1, 2) TO '{file}' CSV")
            duck.load(f"{size}.{table}", columns, file)
        file.unlink()


def measure(cluster: Cluster, duck: DuckDB | None, size: str) -> dict[str, dict[str, float]]:
    """Seconds, by query and contender."""
    def second_run(duck: DuckDB, sql: str) -> float:
        """With the rows as text, as PostgreSQL's clients get them."""
        return [duck.run(f"COPY ({sql}) TO 'answer.csv' (USE_TMP_FILE false)") for _ in range(2)][-1]

    ced, heap = (Session(cluster.port, f"SET search_path = {kind}_{size}, heap_{size}") for kind in ("ced", "heap"))
    results = {}
    for name, sql in QUERIES.items():
        expected = heap.rows(sql)
        check_answer(name, ced.rows(sql), expected)
        actions: dict[str, Callable[[], float]] = {"ced": partial(ced.second_run, sql),
                                                   "heap": partial(heap.second_run, sql)}
        if duck:
            duck.run(f"USE {size}")
            check_answer(f"{name} on DuckDB", duck.rows(for_duckdb(name)), expected)
            actions["duck"] = partial(second_run, duck, for_duckdb(name))
        results[name] = interleave(actions, ROUNDS)
    return results


def main(out: Path) -> None:
    duck = find_duckdb()
    cluster = Cluster("tsbs", settings="shared_buffers = 1GB\nwork_mem = 64MB\nrandom_page_cost = 1.1")
    cluster.session.run("CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw")
    for size in HOSTS:
        load(cluster.session, duck, size)
    small, large = (measure(cluster, duck, size) for size in HOSTS)

    peers = {"heap": "the heap's"} | ({"duck": "DuckDB's"} if duck else {})
    gains = {name: [run[name][peer] / run[name]["ced"] for run in (large, small) for peer in peers] for name in QUERIES}
    lines: list[list[object]] = [[name, 1000 * large[name]["ced"], *gains[name]] for name in QUERIES]
    lines.append(["geometric mean", "", *map(statistics.geometric_mean, zip(*gains.values()))])
    report = f"{HOSTS['large']} hosts, medians of {ROUNDS}; {hardware()}\n\n" + markdown(
        ["Query", "ced_fdw, ms", *(f"Times {peer} speed" for peer in peers.values()),
         *(f"With {HOSTS['small']} hosts: {peer}" for peer in peers.values())], lines)
    (out / "tsbs.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
