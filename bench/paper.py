"""make bench-paper: ced.placement = auto against edge, under real load, with a core for each tier."""
import math
import os
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import charts
import loads
from harness import Cluster, Session, free_port, hardware, markdown, say
from queries import QUERIES

ROWS = int(200_000_000 * float(os.environ.get("SCALE", "1")))
ROUNDS = max(int(os.environ.get("ROUNDS", "4")), 2)  # a margin needs two
CELL_SECONDS, WANTED_MARGIN = float(os.environ.get("CELL_SECONDS", "30")), 0.03
EDGE_CORE, CLOUD_CORE = sorted(os.sched_getaffinity(0))[0], sorted(os.sched_getaffinity(0))[-1]
SQL = {query.name: query.sql.format(a="dev") for query in QUERIES[:6]}
SQL["Q3"] += f" WHERE time < timestamptz '2026-01-01' + interval '{ROWS // 40} ms'"
SHORT_QUERY = SQL["Q2"] + f" AND time < timestamptz '2026-01-01' + interval '{ROWS // 20} ms'"
LONG_QUERY = "SELECT t1, avg(t3 * t4), stddev(t3) FROM dev GROUP BY 1"

Times = dict[str, float]  # milliseconds by placement, and the "margin" of auto / edge
Cases = dict[str, Times]
Samples = list[tuple[float, float, bool]]  # seconds, share done, on the cloud
Schedule = Callable[[float, float], bool]  # of the seconds and the share done


def timed(db: Session, sql: str) -> float:
    """Rows stop at the executor, so that no client competes for the cores."""
    return 1000 * db.run(f"EXPLAIN (ANALYZE, TIMING OFF) {sql}")


def steady(db: Session, sql: str) -> float:
    """The mean over a tenth of a second, because one short query gets a time slice or does not."""
    times = [timed(db, sql)]
    while sum(times) < 100:
        times.append(timed(db, sql))
    return statistics.mean(times)


def margin(edge: Sequence[float], auto: Sequence[float]) -> float:
    """Two standard errors of the ratio of the means, from pairs that ran side by side."""
    ratio = sum(auto) / sum(edge)
    spread = statistics.stdev(a - ratio * e for e, a in zip(edge, auto))
    return 2 * spread / math.sqrt(len(edge)) / statistics.mean(edge)


def compare(actions: Mapping[str, Callable[[], float]]) -> Times:
    """Takes turns until the ratio is known well or the time is up, because a shared machine's speed drifts."""
    results: dict[str, list[float]] = {placement: [] for placement in actions}
    order = list(actions)
    actions["auto"]()
    deadline = time.monotonic() + CELL_SECONDS
    while len(results["auto"]) < ROUNDS or (time.monotonic() < deadline and
                                            margin(results["edge"], results["auto"]) > WANTED_MARGIN):
        for placement in order:
            results[placement].append(actions[placement]())
        order.reverse()
    return {p: statistics.mean(times) for p, times in results.items()} | {
        "margin": margin(results["edge"], results["auto"])}


class Lab:
    def __init__(self) -> None:
        self.edge = Cluster("edge", EDGE_CORE, "work_mem = 64MB\nwal_level = minimal\nmax_wal_senders = 0")
        self.cloud = Cluster("cloud", CLOUD_CORE)
        self.facts: list[str] = []
        db = self.edge.session
        db.run(f"""CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
                       OPTIONS (host '127.0.0.1', port '{self.cloud.port}', dbname 'postgres');
                   CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'postgres');
                   CREATE FOREIGN TABLE dev (time timestamptz NOT NULL, t1 text, t3 float8, t4 int4)
                       SERVER plant OPTIONS (sync 'off')""")
        say(f"Loading {ROWS:,} rows")
        step = ROWS // 20
        db.run(f"SELECT setseed(0.42); INSERT INTO dev SELECT time, t1, t3, t4 FROM device_readings({step})")
        for copy in range(1, 20):
            db.run(f"INSERT INTO dev SELECT time + interval '{copy * step} ms', t1, t3, t4 FROM dev "
                   f"WHERE time < timestamptz '2026-01-01' + interval '{step} ms'")
        db.run("SELECT ced.compact('dev'); ANALYZE dev")
        db.run("SELECT ced.sync('dev')")
        os.sync()

    def session(self, placement: str) -> Session:
        """A session that has its connection to the cloud already, as a pooled one would."""
        db = Session(self.edge.port, "SET ced.placement = cloud; SET ced.cloud_timeout = '200ms'")
        db.run("SELECT * FROM dev WHERE time = '2026-01-01'")
        db.run(f"SET ced.placement = {placement}; RESET ced.cloud_timeout")
        return db

    def point_to(self, port: int) -> None:
        self.edge.session.run(f"ALTER SERVER plant OPTIONS (SET port '{port}')")

    def queries(self, label: str = "", placements: Sequence[str] = ("edge", "auto")) -> Cases:
        sessions = {placement: self.session(placement) for placement in placements}
        return {f"{name}{label}": compare({p: partial(steady, db, sql) for p, db in sessions.items()})
                for name, sql in SQL.items()}

    def calm(self) -> Cases:
        cases = self.queries(placements=("edge", "cloud", "auto"))
        switching = self.session("auto")
        switching.run("SET ced.debug_switch_every = 16")
        moves = switching.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {SQL['Q2']}")[0]["Plan"]["Migrations"]
        staying = self.session("edge")
        extra = statistics.median(timed(switching, SQL["Q2"]) - timed(staying, SQL["Q2"]) for _ in range(9))
        self.facts.append(f"Each of {moves} forced moves of Q2 added {extra / moves:.2f} ms.")
        return cases

    def cpu(self) -> Cases:
        with loads.hogs(EDGE_CORE):
            return self.queries() | {"Q2 on a twentieth, repeated": compare(
                {p: partial(steady, self.session(p), SHORT_QUERY) for p in ("edge", "auto")})}

    def cold(self, placement: str, sql: str, megabytes: int) -> float:
        db = self.session(placement)
        loads.wait_for_calm(self.edge)
        with loads.throttled(self.edge, db.value("SELECT pg_backend_pid()"), megabytes):
            loads.forget_files(self.edge)
            return timed(db, sql)

    def disk(self) -> Cases:
        if not loads.can_throttle():
            say("Skipped: throttling a disk needs root")
            return {}
        return {f"{name}, {rate} MB/s": compare({p: partial(self.cold, p, sql, rate) for p in ("edge", "auto")})
                for rate in (100, 30) for name, sql in SQL.items()}

    def links(self) -> Cases:
        cases: Cases = {}
        with loads.hogs(EDGE_CORE):
            for megabits, delay in ((50, 0), (50, 20), (500, 0), (500, 20)):
                with loads.poor_link(CLOUD_CORE, self.cloud.port, megabits, delay / 1000) as port:
                    self.point_to(port)
                    cases |= self.queries(f", {megabits} Mbit/s, {delay} ms")
        self.point_to(self.cloud.port)
        return cases

    def dead(self) -> Cases:
        with loads.hogs(EDGE_CORE), loads.poor_link(CLOUD_CORE, self.cloud.port, 500, 600) as silent:
            self.point_to(free_port())
            cases = self.queries(", refused")
            self.point_to(silent)
            cases |= self.queries(", silent")
        self.point_to(self.cloud.port)
        return cases

    def crowd(self, clients: int) -> Times:
        """The time for each finished Q1 while this many clients send it."""
        def run(sessions: list[Session]) -> float:
            start = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(lambda db: [timed(db, SQL["Q1"]) for _ in range(2)], sessions))
            return (time.perf_counter() - start) * 1000 / (2 * clients)

        return compare({p: partial(run, [self.session(p) for _ in range(clients)]) for p in ("edge", "auto")})

    def concurrency(self) -> Cases:
        return {f"{clients} at once": self.crowd(clients) for clients in range(1, 7)}

    def hits(self) -> Cases:
        files = sorted(path for path in self.cloud.folder.glob("ced_fdw_cache/*/*/*/*") if path.name != "path")
        cases = {}
        for percent in (100, 50, 33, 17, 0):
            for path in files[len(files) * percent // 100:]:
                path.unlink(missing_ok=True)
            cases[f"{percent}% cached"] = self.crowd(6)
        self.edge.session.run("SELECT ced.sync('dev')")
        return dict(reversed(cases.items()))

    def watch(self, placement: str, run_hogs: Callable[[bool], None], loaded: Schedule) -> Samples:
        """Follows the long query, with the hogs running while it is "loaded"."""
        query = threading.Thread(target=timed, args=(self.session(placement), LONG_QUERY))
        samples: Samples = []
        loads.wait_for_calm(self.edge)
        start = time.perf_counter()
        query.start()
        while query.is_alive():
            run_hogs(loaded(time.perf_counter() - start, samples[-1][1] if samples else 0))
            for share, tier in self.edge.session.rows("SELECT done::float8 / greatest(total, 1), tier "
                                                      "FROM ced.activity WHERE job = 'scan'"):
                samples.append((time.perf_counter() - start, share, tier == "cloud"))
            query.join(0.01)
        run_hogs(False)
        return samples + [(time.perf_counter() - start, 1.0, False)]

    def onset(self, out: Path) -> Cases:
        length = min(timed(self.session("edge"), LONG_QUERY) for _ in range(2)) / 1000
        reactions = []

        def loaded_from(share: float, placement: str) -> float:
            run = self.watch(placement, run_hogs, lambda now, done: done >= share)
            if placement == "auto":
                start = next(s[0] for s in run if s[1] >= share)
                reactions.append(next((s[0] for s in run if s[2]), float("inf")) - start)
            return 1000 * run[-1][0]

        with loads.hogs(EDGE_CORE, running=False) as run_hogs:
            cases = {f"load from {share:.0%}": compare({p: partial(loaded_from, share, p) for p in ("edge", "auto")})
                     for share in (0.1, 0.5, 0.85)}
            load = (length * 0.2, length * 0.65)
            charts.timeline(out / "timeline.svg", load,
                            {p: self.watch(p, run_hogs, lambda now, done: load[0] <= now < load[1])
                             for p in ("edge", "auto")})
            tiers = [sample[2] for sample in self.watch("auto", run_hogs, lambda now, done: now % 0.3 < 0.15)[:-1]]
        self.facts += [
            f"Scans moved {1000 * min(reactions):.0f} to {1000 * max(reactions):.0f} ms after the load began.",
            f"Moves while the load came and went every 150 ms: {sum(a != b for a, b in zip(tiers, tiers[1:]))}."]
        return cases


def tabulate(title: str, cases: Cases) -> str:
    def change(times: Times) -> str:
        return f"{times['auto'] / times['edge'] - 1:+.0%} ± {100 * times['margin']:.0f}"

    placements = [key for key in next(iter(cases.values())) if key != "margin"]
    return markdown([f"{title}, ms", *placements, "Change with auto"],
                    [[name, *(times[p] for p in placements), change(times)] for name, times in cases.items()])


def report(out: Path, results: dict[str, Cases], facts: Sequence[str]) -> None:
    (out / "paper.md").write_text("\n".join([f"{ROWS:,} rows; {hardware()}\n",
                                             *(tabulate(*result) for result in results.items()), *facts, ""]))
    charts.panels(out / "paper.svg", results)


def main(out: Path) -> None:
    if EDGE_CORE == CLOUD_CORE:
        sys.exit("These experiments need two cores.")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(1))  # so that the load is removed
    lab = Lab()
    experiments: dict[str, tuple[str, Callable[[], Cases]]] = {
        "calm": ("A calm machine", lab.calm),
        "cpu": ("Four CPU hogs", lab.cpu),
        "concurrency": ("Concurrent Q1", lab.concurrency),
        "hits": ("Six concurrent Q1", lab.hits),
        "onset": ("Hogs that start in mid-query", partial(lab.onset, out)),
        "links": ("Four CPU hogs and a poor link", lab.links),
        "dead": ("Four CPU hogs and a dead cloud", lab.dead),
        "disk": ("Cold reads, throttled", lab.disk),
    }
    results = {}
    for name in os.environ.get("EXPERIMENTS", " ".join(experiments)).split():
        title, run = experiments[name]
        say(title)
        loads.wait_for_calm(lab.edge)
        if cases := run():
            results[title] = cases
            print(tabulate(title, cases), flush=True)
            report(out, results, lab.facts)  # each time, so that an interrupted run keeps what it has
    print(*lab.facts, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
