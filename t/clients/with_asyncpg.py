"""Runs asyncpg's ways of reading and writing on a heap table and on a ced_fdw table."""
import asyncio
import io
from datetime import datetime, timedelta, timezone

import asyncpg

from checks import check, check_same

START = datetime(2025, 1, 1, tzinfo=timezone.utc)
ROWS = [(START + timedelta(seconds=i), f"press-{i % 3}", i / 4, [i, None]) for i in range(2000)]


async def operations(connection):
    yield "copy_records_to_table", await connection.copy_records_to_table("samples", records=ROWS[:1900])
    await connection.executemany("INSERT INTO samples VALUES ($1, $2, $3, $4)", ROWS[1900:])
    total = await connection.prepare("SELECT count(*), sum(temp) FROM samples WHERE time >= $1 AND device = ANY ($2)")
    yield "executemany and prepare", [await total.fetch(row[0], [row[1]]) for row in ROWS[::250]]
    async with connection.transaction():
        yield "cursor", [row async for row in connection.cursor("SELECT * FROM samples ORDER BY time", prefetch=300)]
    for kind in ("csv", "binary"):
        output = io.BytesIO()
        await connection.copy_from_table("samples", output=output, format=kind)
        await connection.execute("TRUNCATE samples")
        tag = await connection.copy_to_table("samples", source=io.BytesIO(output.getvalue()), format=kind)
        yield f"COPY out and in, as {kind}", (tag, await connection.fetch("TABLE samples ORDER BY time"))
    await connection.execute("ALTER TABLE samples ALTER temp TYPE numeric")
    yield "a cached statement after a change of type", await connection.fetch("TABLE samples ORDER BY time")


async def run(database):
    connection = await asyncpg.connect(database=database)
    await connection.execute("CREATE TABLE samples (time timestamptz, device text, temp float8, counts int[])")
    if database == "ours":
        await connection.execute("SELECT ced.convert($1::text::regclass, $2)", "samples", "plant")
    foreign = await connection.fetch("TABLE pg_foreign_table")
    check(len(foreign) == (database == "ours"), f"asyncpg: the table's kind in {database}")
    results = [result async for result in operations(connection)]
    await connection.execute("DROP TABLE samples")
    await connection.close()
    return results


check_same("asyncpg", asyncio.run(run("heap")), asyncio.run(run("ours")))
