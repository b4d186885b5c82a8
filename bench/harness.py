"""Throwaway clusters and timing, for all benchmarks.  scripts/lib.sh stops the clusters."""
import math
import os
import platform
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import psycopg2

HERE = Path(__file__).parent
Key = TypeVar("Key")


def say(text: str) -> None:
    print(f"[{time.strftime('%H:%M:%S')}] {text}", file=sys.stderr, flush=True)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def interleave(actions: Mapping[Key, Callable[[], float]], rounds: int) -> dict[Key, float]:
    """Runs the actions in turn, once to warm up and then for some rounds; returns their median results."""
    results: dict[Key, list[float]] = {key: [] for key in actions}
    for _ in range(rounds + 1):
        for key, action in actions.items():
            results[key].append(action())
    return {key: statistics.median(values[1:]) for key, values in results.items()}


def check_answer(name: str, rows: Sequence[Sequence[Any]], expected: Sequence[Sequence[Any]]) -> None:
    """Ends the benchmark unless the rows are the heap's, in any order.  DuckDB's values are all text."""
    def comparable(value: Any) -> tuple[str, float]:
        if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d ", value):
            value = datetime.fromisoformat(value + "+00:00")
        try:
            return "", value.timestamp() if isinstance(value, datetime) else float(value)
        except (TypeError, ValueError):
            return str(value), 0

    ours, heap = (sorted([comparable(value) for value in row] for row in answer) for answer in (rows, expected))
    if len(ours) != len(heap) or not all(a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-10, abs_tol=1e-9)
                                         for x, y in zip(ours, heap) for a, b in zip(x, y)):
        sys.exit(f"{name}: the answer differs from the heap's")


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
        return str(value)

    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, Linux {platform.release()}"


class Session:
    def __init__(self, port: int, settings: str = "") -> None:
        self.connection = psycopg2.connect(host="127.0.0.1", port=port, user="postgres", dbname="postgres")
        self.connection.autocommit = True
        self.cursor = self.connection.cursor()
        if settings:
            self.run(settings)

    def run(self, sql: str) -> float:
        """Returns the seconds until the client holds the whole result."""
        return seconds(lambda: self.cursor.execute(sql))

    def second_run(self, sql: str) -> float:
        """So that a short query does not start with the caches that another has left."""
        first = self.run(sql)
        return first if first > 0.5 else self.run(sql)

    def mean_seconds(self, sql: str) -> float:
        """Over half a second, because under load one short query gets a time slice or does not."""
        times = [self.run(sql)]
        while sum(times) < 0.5:
            times.append(self.run(sql))
        return statistics.mean(times)

    def cpu_seconds(self, sql: str) -> float:
        """Of the backend alone."""
        def used() -> float:
            time.sleep(0.005)  # the kernel counts when the process sleeps
            return int(Path(f"/proc/{self.connection.get_backend_pid()}/schedstat").read_text().split()[0]) / 1e9

        before = used()
        self.run(sql)
        return used() - before

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        self.cursor.execute(sql)
        return list(self.cursor.fetchall())

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def close(self) -> None:
        self.connection.close()


class Cluster:
    """A running cluster in the current folder, on one core if that is given."""

    def __init__(self, name: str, core: int | None = None, settings: str = "") -> None:
        self.folder = Path(name).resolve()
        self.port = free_port()
        self.pin = [] if core is None else ["taskset", "-c", str(core)]
        self.tool("initdb", "-D", self.folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N")
        with open(self.folder / "postgresql.conf", "a") as conf:
            conf.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
                       f"shared_preload_libraries = 'ced_fdw'\ntimezone = 'UTC'\njit = off\nmax_wal_size = 8GB\n"
                       f"max_parallel_workers_per_gather = 0\n{settings}\n")
        self.tool("pg_ctl", "start", "-w", "-D", self.folder, "-l", f"{self.folder}.log")
        self.session = Session(self.port, "CREATE EXTENSION ced_fdw")
        self.session.run((HERE / "datasets.sql").read_text())

    def tool(self, *command: object) -> str:
        user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []
        return subprocess.run([*self.pin, *user, *map(str, command)], check=True, capture_output=True,
                              text=True).stdout
