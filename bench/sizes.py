"""make bench PARTS=sizes FILES='/a.csv /b.csv:station': the room that files take, beside Parquet."""
import os
import statistics
import sys
from pathlib import Path

from duck import DuckDB, find_duckdb
from harness import Cluster, Session, markdown


def sizes(db: Session, duck: DuckDB, argument: str) -> tuple[list[str], list[float]]:
    """DuckDB finds the columns' types.  The first timestamp is the time, and a series column may follow a colon."""
    file, _, series = argument.partition(":")
    quoted = file.replace("'", "''")
    duck.run(f"""CREATE OR REPLACE TABLE readings AS FROM read_csv('{quoted}', nullstr = ['', 'NA'], sample_size = -1);
                 COPY readings TO 'readings.parquet' (COMPRESSION zstd, PARQUET_VERSION v2);
                 COPY readings TO 'readings.csv' (HEADER false)""")
    names, types = zip(*duck.rows("SELECT column_name, replace(column_type, 'DOUBLE', 'float8') "
                                  "FROM (DESCRIBE readings)"))
    series_option = f", series_columns 'c{names.index(series)}'" if series else ""
    time = next(i for i, name in enumerate(types) if name.startswith("TIMESTAMP"))
    columns = ", ".join(f"c{i} {name}" for i, name in enumerate(types))
    parquet = Path("readings.parquet").stat().st_size

    def share(then: str = "") -> float:
        db.run(f"""DROP FOREIGN TABLE IF EXISTS readings;
                   CREATE FOREIGN TABLE readings ({columns}) SERVER plant
                       OPTIONS (time_column 'c{time}'{series_option});
                   COPY readings FROM '{Path('readings.csv').resolve()}' CSV; {then}""")
        return int(db.value("SELECT bytes FROM ced.tables")) / parquet

    shares = [share(), share("SELECT ced.compact('readings')")]
    return [Path(argument).name, f"{db.value('SELECT count(*) FROM readings'):,}", f"{parquet:,}"], shares


def main(out: Path) -> None:
    duck = find_duckdb()
    files = os.environ.get("FILES", "").split()
    if not duck or not files:
        sys.exit("This part needs DuckDB, and the absolute names of CSV files in FILES.")
    db = Cluster("sizes").session
    db.run("CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw")
    results = [sizes(db, duck, file) for file in files]
    means = map(statistics.geometric_mean, zip(*(shares for _, shares in results)))
    lines: list[list[object]] = [[*facts, *shares] for facts, shares in results]
    report = markdown(["File", "Rows", "Parquet, bytes", "Times that, as loaded", "Compacted"],
                      [*lines, ["geometric mean", "", "", *means]])
    (out / "sizes.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
