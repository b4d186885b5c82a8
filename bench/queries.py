"""The benchmark's tables and queries.  In a query, {a} and {b} stand for the two data sets."""
from dataclasses import dataclass

COLUMNS = {
    "a": "time timestamptz NOT NULL, t1 text, t2 boolean, t3 float8, t4 int4, t5 int8, t6 float4, t7 text, "
         "t8 boolean, t9 float8",
    "b": "time timestamptz NOT NULL, device text NOT NULL, m1 float8, m2 float8, m3 float8, m4 float8, m5 float8",
}


@dataclass(frozen=True)
class Query:
    name: str
    about: str
    sql: str
    duckdb: str | None = None  # a faster spelling, where there is one
    heap: str | None = None
    compare: str = "*"  # the columns on which the answers must agree


def windows(name: str, about: str, seconds: int, template: str) -> Query:
    """DuckDB is fastest with integer arithmetic for a window."""
    width = seconds * 1_000_000
    return Query(name, about, template.replace("WINDOW", f"date_bin('{seconds} s', time, '2026-01-01')"),
                 duckdb=template.replace("WINDOW", f"epoch_us(time) // {width} * {seconds}"))


# Hops from one device to the next in the index.
LOOSE_INDEX_SCAN = """
    WITH RECURSIVE newest AS (
        (SELECT * FROM {b} ORDER BY device, time DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM newest,
            LATERAL (SELECT * FROM {b} WHERE device > newest.device ORDER BY device, time DESC LIMIT 1) AS next)
    SELECT * FROM newest"""

QUERIES = [
    Query("Q1", "text filter", "SELECT t1 FROM {a} WHERE t1 = 'v999'"),
    Query("Q2", "float filter", "SELECT t3 FROM {a} WHERE t3 = 14.92253"),
    Query("Q3", "all rows to the executor", "SELECT t1, t3 FROM {a}", compare="count(*), count(t1), max(t3)"),
    windows("Q4", "count per 5 min", 300, "SELECT WINDOW AS w, count(t1) FROM {a} GROUP BY 1 ORDER BY 1"),
    windows("Q5", "max per 5 min", 300, "SELECT WINDOW AS w, max(t3) FROM {a} GROUP BY 1 ORDER BY 1"),
    windows("Q6", "filtered average per second", 1,
            "SELECT WINDOW AS w, avg(t3) FROM {a} WHERE t4 < 500 GROUP BY 1 ORDER BY 1"),
    Query("Q7", "LIKE", "SELECT count(*) FROM {a} WHERE t1 LIKE '%99%'"),
    windows("F1", "one device, one hour", 60,
            "SELECT WINDOW AS w, max(m1) FROM {b} WHERE device = 'dev_0500' "
            "AND time >= '2026-01-01 01:00:00' AND time < '2026-01-01 02:00:00' GROUP BY 1 ORDER BY 1"),
    windows("F2", "average per device and hour", 3600, "SELECT device, WINDOW AS w, avg(m1) FROM {b} GROUP BY 1, 2"),
    Query("F3", "last row per device", "SELECT DISTINCT ON (device) * FROM {b} ORDER BY device, time DESC",
          duckdb="SELECT * FROM {b} WHERE (device, time) IN (SELECT device, max(time) FROM {b} GROUP BY 1)",
          heap=LOOSE_INDEX_SCAN),
    Query("F4", "newest ten rows", "SELECT * FROM {b} ORDER BY time DESC LIMIT 10", compare="time"),
    Query("F5", "threshold count", "SELECT count(*) FROM {b} WHERE m1 > 127"),
]
