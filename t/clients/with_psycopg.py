"""Sends what psycopg 3, SQLAlchemy, Grafana and Telegraf send.  Prints a line for each check."""
import re
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import psycopg
from psycopg.types.json import Jsonb

from checks import check

START = datetime(2025, 1, 1, 1, tzinfo=timezone.utc)
END = START + timedelta(hours=5)
GRAFANA_RANGE = "\"time\" BETWEEN '2025-01-01T01:00:00.123Z' AND '2025-01-01T06:00:00Z'"

connection = psycopg.connect(sys.argv[1], autocommit=True)
plans = []
connection.add_notice_handler(lambda notice: plans.append(notice.message_primary))


def check_query(name, query, parameters=None, pushed="Pushed Aggregates", table="readings"):
    """The plan must have the "pushed" field, leave no condition to PostgreSQL, and use the cloud."""
    expected = connection.execute(query.format(table + "_heap"), parameters).fetchall()
    for mode in ("force_custom_plan", "force_generic_plan"):
        connection.execute(f"SET plan_cache_mode = {mode}")
        rows = connection.execute(query.format(table), parameters, prepare=True, binary="generic" in mode).fetchall()
        plan = plans[-1]
        check(rows == expected and len(rows) > 0, f"{name}, {mode}: same answer", (rows[:3], expected[:3]))
        check(pushed in plan and not re.search(r"^\s*Filter:|Cloud Chunks: 0", plan, re.MULTILINE),
              f"{name}, {mode}: pushed down", plan)


def test_parameters():
    total = "SELECT count(*), sum(temp) FROM {} WHERE "
    check_query("aware datetimes", total + "time >= %s AND time < %s", [START, END])
    check_query("naive datetime", total + "time >= %s", [START.replace(tzinfo=None)])
    check_query("date", total + "time >= %s AND rpm > 3", [date(2025, 1, 1)])
    check_query("small integers", total + "rpm > %s AND temp < %s", [5, 50])
    check_query("float and decimal", total + "temp > %s AND temp < %s", [2.5, Decimal("70.25")])
    check_query("string", total + "device = %s", ["press-1"])
    check_query("lists", total + "device = ANY(%s) AND rpm = ANY(%s)", [["press-1", "press-3"], [31, 93, 186]])
    check_query("window", "SELECT date_bin(%s, time, %s), max(temp) FROM {} GROUP BY 1 ORDER BY 1",
                [timedelta(minutes=7), START])
    check_query("SQLAlchemy's IN and date_trunc",
                "SELECT date_trunc(%s::VARCHAR, time), avg(temp) FROM {} WHERE device IN (%s::VARCHAR, %s::VARCHAR)"
                " GROUP BY 1 ORDER BY 1", ["hour", "press-1", "press-2"])
    check_query("SQLAlchemy's LIMIT",
                "SELECT time, temp FROM {} WHERE device = %s::VARCHAR ORDER BY time DESC LIMIT %s::INTEGER",
                ["press-1", 10], pushed="Pushed Filter")
    check_query("psycopg2's inlined values",
                total + "time > '2025-01-01T01:00:00'::timestamp AND time < '2025-01-02'::date"
                " AND device = ANY(ARRAY['press-1','press-2'])")


def test_cursor():
    answers = []
    for table in ("readings", "readings_heap"):
        with connection.transaction(), connection.cursor("walk") as cursor:
            cursor.itersize = 700
            cursor.execute(f"SELECT * FROM {table} WHERE rpm < %s", [300])
            answers.append(sorted(cursor))
    check(answers[0] == answers[1] and len(answers[0]) == 9000, "a server-side cursor returns each row once")


def test_grafana():
    for width in ("0.2", "300", "2.592e+06"):
        check_query(f"Grafana's bucket of {width} s",
                    f'SELECT floor(extract(epoch from "time")/{width})*{width} AS "time", device AS metric, avg(temp)'
                    f" FROM {{}} WHERE {GRAFANA_RANGE} AND device IN ('press-1','press-4') GROUP BY 1, 2 ORDER BY 1, 2")
    check_query("Grafana's raw points", f'SELECT "time", temp FROM {{}} WHERE {GRAFANA_RANGE} ORDER BY 1',
                pushed="Pushed Filter")
    check_query("latest values", "SELECT device, ced.last(temp, time) FROM {} GROUP BY 1 ORDER BY 1")
    connection.execute("""
        CREATE TABLE epochs_heap AS SELECT extract(epoch FROM time)::bigint AS at, temp FROM readings_heap;
        CREATE FOREIGN TABLE epochs (at bigint, temp float8) SERVER plant OPTIONS (time_column 'at');
        INSERT INTO epochs TABLE epochs_heap;
        SELECT ced.compact('epochs'), ced.sync('epochs')""")
    check_query("Grafana's bucket on an epoch column",
                'SELECT floor((at)/300)*300 AS "time", max(temp) FROM {} WHERE at >= 1735693200 AND at <= 1735711200'
                " GROUP BY 1 ORDER BY 1", table="epochs")


def telegraf_copy(table, columns, rows):
    """Each measurement of a batch gets a savepoint, which is never released."""
    connection.execute(f"SAVEPOINT sp_{table}")
    names = ", ".join(f'"{name}"' for name in columns)
    with connection.cursor().copy(f'copy "public"."{table}" ( {names} ) from stdin binary') as copy:
        copy.set_types(list(columns.values()))
        for row in rows:
            copy.write_row(row)


def test_telegraf():
    columns = {"time": "timestamp", "host": "text", "idle": "float8", "ticks": "numeric", "labels": "jsonb"}
    rows = [(datetime(2025, 1, 1) + timedelta(seconds=i), f"gate-{i % 3}", i / 4, Decimal(2**63 + i), Jsonb({"n": i}))
            for i in range(1000)]
    definition = ",".join(f'"{name}" {kind}' for name, kind in columns.items())
    connection.execute(f'CREATE TABLE cpu_heap ({definition})')
    connection.execute(f'CREATE FOREIGN TABLE cpu ({definition}) SERVER plant OPTIONS (series_columns \'"host"\')')
    for table in ("cpu", "cpu_heap"):
        connection.execute("BEGIN")
        telegraf_copy(table, columns, rows[:600])
        connection.execute(f'ALTER TABLE "public"."{table}" ADD COLUMN IF NOT EXISTS "zone" text,'
                           ' ADD COLUMN IF NOT EXISTS "idle" double precision')
        connection.execute(f'COMMENT ON COLUMN "public"."{table}"."zone" IS \'tag\'')
        try:
            telegraf_copy(table, {**columns, "zone": "text"}, [rows[0] + ("x",), rows[1] + ("\0",)])
        except psycopg.DataError:
            connection.execute(f"ROLLBACK TO SAVEPOINT sp_{table}")
        telegraf_copy(table, {"zone": "text", **columns}, [("north",) + row for row in rows[600:]])
        connection.execute("COMMIT")

    for name, query, count in (
        ("rows", "SELECT * FROM {} ORDER BY time", 1000),
        ("columns", "SELECT column_name, data_type, col_description('{0}'::regclass, ordinal_position)"
         " FROM information_schema.columns WHERE table_name = '{0}' ORDER BY 1", 6),
    ):
        ours, heaps = (connection.execute(query.format(table)).fetchall() for table in ("cpu", "cpu_heap"))
        check(ours == heaps and len(ours) == count, f"Telegraf's batches leave the heap's {name}")
    connection.execute("SELECT ced.compact('cpu'), ced.sync('cpu')")
    check_query("Grafana on Telegraf's table",
                'SELECT floor(extract(epoch from "time")/60)*60, host, avg(idle) FROM {}'
                " WHERE \"time\" BETWEEN '2025-01-01T00:01:00Z' AND '2025-01-01T00:09:00Z' GROUP BY 1, 2 ORDER BY 1, 2",
                table="cpu")


connection.execute("SET auto_explain.log_min_duration = 0; SET ced.placement = cloud")
test_parameters()
test_cursor()
test_grafana()
test_telegraf()
