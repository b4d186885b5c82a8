"""Part of make bench: the memory of one session over a million queries, while the table changes under it."""
import os
import random
import re
import sys
from pathlib import Path

from harness import Cluster, Session, hardware, markdown, say

QUERIES = int(os.environ.get("QUERIES", "1000000"))
SAMPLES = 10
ROWS = 20_000
TAGS = 20
WRITE_EVERY = 2000  # queries
SENT_TOGETHER = 20
WRITE_ROWS = 400

# Each query with its weight.  {n} is a stored row, and {at} its time.
MIX = {
    "EXECUTE reading({tag}, {at})": 7000,
    "EXECUTE latest({tag})": 2000,
    "SELECT note, value FROM readings WHERE tag = {tag} AND time = {at}": 800,
    "SELECT date_trunc('minute', time), avg(value) FROM readings WHERE tag = {tag} AND time > {at} GROUP BY 1": 100,
    "SET LOCAL ced.placement = cloud; SELECT tag, max(value) FROM readings WHERE time > {at} GROUP BY 1": 80,
    "SET LOCAL ced.placement = cloud; SET LOCAL ced.debug_switch_every = 1;"
    "SELECT time, note FROM readings WHERE value > {n} % 1000 ORDER BY time DESC LIMIT 200": 17,
    "SELECT count(DISTINCT note) FROM readings WHERE time > {at}": 2,
    "SELECT max(a.note || b.note) FROM readings a JOIN readings b USING (time) WHERE a.value < {n} % 1000": 1,
}
PREPARE = """PREPARE reading AS SELECT value FROM readings WHERE tag = $1 AND time = $2;
             PREPARE latest AS SELECT time, value FROM readings WHERE tag = $1 ORDER BY time DESC LIMIT 1;
             SET plan_cache_mode = force_generic_plan"""


def time_of(row: object) -> str:
    return f"timestamptz '2026-01-01' + {row} * interval '1 s'"


def transaction(end: int) -> str:
    sql, = random.choices(list(MIX), list(MIX.values()))
    row = random.randrange(end - ROWS, end)
    return f"BEGIN; {sql.format(n=row, tag=row % TAGS, at=time_of(row))}; COMMIT;"


def write(db: Session, first: int, end: int) -> None:
    """Adds rows and drops as many of the oldest, so that every segment is replaced in time."""
    db.run(f"""INSERT INTO readings SELECT {time_of('n')}, n % {TAGS}, n * 31 % 10000 / 10.0, md5(n::text)
               FROM generate_series({first}, {end - 1}) AS n;
               DELETE FROM readings WHERE time < {time_of(end - ROWS)}""")
    db.run("SELECT ced.compact('readings')")
    db.run("SELECT ced.sync('readings')")


def private_kilobytes(pid: int) -> int:
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def main(out: Path) -> None:
    edge = Cluster("memory", settings="synchronous_commit = off")
    cloud = Cluster("memory_cloud")
    writer, reader = edge.session, Session(edge.port)
    writer.run(f"""CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
                       OPTIONS (host '127.0.0.1', port '{cloud.port}', dbname 'postgres');
                   CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'postgres', password_required 'false');
                   CREATE FOREIGN TABLE readings (time timestamptz NOT NULL, tag integer, value float8, note text)
                       SERVER plant OPTIONS (series_columns 'tag', sync 'all', chunk_rows '1024')""")
    end = ROWS
    write(writer, 0, end)
    writer.run("ANALYZE readings")
    reader.run(PREPARE)
    random.seed(1)
    lines = []
    for sample in range(1, SAMPLES + 1):
        sizes = []
        for _ in range(QUERIES // SAMPLES // WRITE_EVERY):
            for _ in range(WRITE_EVERY // SENT_TOGETHER):
                reader.run("".join(transaction(end) for _ in range(SENT_TOGETHER)))
            sizes.append(private_kilobytes(reader.connection.get_backend_pid()))
            write(writer, end, end + WRITE_ROWS)
            end += WRITE_ROWS
        lines.append([f"{sample * QUERIES // SAMPLES:,}", min(sizes), max(sizes),
                      reader.value("SELECT sum(used_bytes)::int / 1024 FROM pg_backend_memory_contexts"),
                      writer.value("SELECT migrations FROM ced.totals")])
        say(" ".join(map(str, lines[-1])))
    if lines[-1][-1] == 0:
        sys.exit("no scan has moved to the cloud")
    report = f"{hardware()}\n\n" + markdown(
        ["Queries", "Private kB, least", "Most", "kB in use in memory contexts", "Moves of scans"], lines)
    (out / "memory.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
