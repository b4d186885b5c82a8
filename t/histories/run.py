"""Runs histories, shrinks those that differ, and prints a line for each check.  See ../025_histories.pl."""
import argparse
import itertools
import sys
from collections import Counter
from dataclasses import replace
from random import Random

from connection import Connection, Side
from events import EVENTS as LIFE_EVENTS, live
from harness import Link, ask
from history import Difference, History
from lifetime import Gateway, Lifetime, Wrong
from machine import Machine
from operations import LEVELS, OPERATIONS, Author
import rollup_events  # noqa: F401, which adds its own
from table import BELL, FUNCTIONS, ROLES, TWIN_FUNCTIONS, Table

HISTORY_TRANSACTIONS = 40
MAX_REPLAYS = 200

# A run of this many transactions must have seen all of the following.
FULL_RUN = 2000
EVENTS = ["statements that waited", "waits that were cancelled", "waits that ended in success",
          "waits that ended in an error", "trigger calls",
          *(f"ERROR {sqlstate}" for sqlstate in ("23505", "40001", "42501", "55P03", "57P03")),
          *(f"operation {name}" for name in (*LEVELS, "ROLLBACK TO", "COMMIT PREPARED")),
          *(f"operation {function.__name__}" for function, _, _ in OPERATIONS),
          *(f"layout {layout}" for layout in ("plain", "partitioned", "mixed")),
          *(f"duplicates {mode}" for mode in ("keep", "error", "ignore", "replace")), "row security",
          "changes of cold rows", "changes of cold rows over a bad link",
          "changes under a wrong clock", "clock jumps under retention",
          "changes after a snapshot and ced.compact",
          "changes after a snapshot and a background merge"]

REPEATED_EVENTS = 4
FULL_LIFETIMES = 5
LIFE_CHECKS = [*(f"event {function.__name__}" for function, _, _ in LIFE_EVENTS), "latest values beside cold rows",
               "comparisons of t after it dropped rows", "comparisons of hourly after it dropped rows",
               "corrections after rows were dropped", "dropped rows that came again"]


def play(history, steps):
    """Runs those of the steps that are allowed.  Returns the Difference, if there is one."""
    try:
        with history:
            for step in steps:
                if history.counts["transactions"] >= HISTORY_TRANSACTIONS:
                    break
                if history.allows(step):
                    history.run(step)
            history.finish()
    except Difference as difference:
        return difference
    except (OSError, RuntimeError):
        print(history)
        raise
    return None


def shrink(history, difference):
    """Leaves out sessions, ever smaller runs of steps, and rows, while the same kind of difference remains."""
    replays = itertools.count()

    def attempt(steps, **changes):
        nonlocal history
        if len(steps) == len(history.steps) and not changes or next(replays) >= MAX_REPLAYS:
            return
        shorter = History(*history.sides, history.machine, replace(history.table, **changes))
        if (found := play(shorter, steps)) and found.kind == difference.kind:
            history = shorter

    for session in range(len(ROLES)):
        attempt([step for step in history.steps if step.session != session])
    for size in (64, 32, 16, 8, 4, 2, 1, 1):
        for start in reversed(range(0, len(history.steps), size)):
            attempt(history.steps[:start] + history.steps[start + size:])
    if history.table.archived and not any("cools" in step.traits for step in history.steps):
        attempt(history.steps, archived=False)
    for row in history.table.rows:
        if rows := [other for other in history.table.rows if other != row]:
            attempt(history.steps, rows=rows)
    return history


def connect(conninfo, heap_only):
    Connection(conninfo).run("CREATE ROLE editor; CREATE ROLE collector")
    Connection(conninfo).run("CREATE DATABASE twin")
    sides = Side(conninfo + " dbname=twin", len(ROLES), True), Side(conninfo, len(ROLES), heap_only)
    for side in sides:
        side.watcher.run(f"{FUNCTIONS}; {TWIN_FUNCTIONS if side.is_heap else BELL}")
    return sides


def check(passed, name):
    print("ok" if passed else "not ok", name, flush=True)


def report(counts, required):
    for event in required:
        check(counts[event] > 0, f"{event}: {counts[event]}")
    print("Counts:", ", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))


def run_histories(options, link):
    sides = connect(options.conninfo, bool(options.heap_only))
    machine = Machine(options.conninfo, options.clock, FUNCTIONS, link)
    counts, kinds = Counter(), set()

    for seed in itertools.count(options.seed):
        random = Random(seed)
        table = Table.draw(random)
        history = History(*sides, machine, table)
        try:
            difference = play(history, Author(random, history, options.without.split()).steps())
            if difference and difference.kind not in kinds:
                kinds.add(difference.kind)
                check(False, "seed {}: {}: {} on the heap, {} on ours".format(seed, *difference.kind))
                print(f"CED_SEED={seed} CED_TRANSACTIONS=1 repeats this history, which shrinks to:\n"
                      f"{shrink(history, difference)}\n", flush=True)
        except (OSError, RuntimeError) as error:
            raise SystemExit(f"seed {seed}: {error!r}")
        counts.update(history.counts)
        counts.update({"histories": 1, "histories that differ": int(bool(difference)), f"layout {table.layout}": 1,
                       f"duplicates {table.duplicates}": 1, "row security": int(table.row_security)})
        if counts["transactions"] >= options.transactions or options.transactions == 1 \
                or len(kinds) >= options.differences:
            break

    check(not kinds, f"{counts['transactions']} transactions of seeds {options.seed} to {seed} agree with the heap")
    report(counts, EVENTS if counts["transactions"] >= FULL_RUN and not options.without else ())


def run_lifetimes(options, link):
    gateways = [Gateway(ask("gateway")) for _ in range(2)]
    cloud = Connection(options.cloud)
    counts, failures = Counter(), 0
    for seed in range(options.seed, options.seed + options.lifetimes):
        life = Lifetime(Random(seed), gateways, cloud, link, options.port)
        try:
            with life:
                live(life, REPEATED_EVENTS, options.without.split())
            check(True, f"the lifetime of seed {seed} agrees with its twin")
        except (Wrong, OSError, RuntimeError) as error:
            check(False, f"the lifetime of seed {seed}: {error}")
            print(f"CED_SEED={seed} CED_LIFETIMES=1 repeats it:", *life.log, sep="\n", flush=True)
            failures += 1
            if failures >= options.differences or not isinstance(error, Wrong):
                return
        counts.update(life.counts)
    report(counts, LIFE_CHECKS if options.lifetimes >= FULL_LIFETIMES and not options.without else ())


def main():
    sys.stderr = sys.stdout
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conninfo")
    for name in ("seed", "transactions", "lifetimes", "differences", "heap-only", "port"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("without", "clock", "cloud"):
        parser.add_argument(f"--{name}", required=True)
    options = parser.parse_args()
    link = Link()
    if options.transactions:
        run_histories(options, link)
    if options.lifetimes:
        run_lifetimes(options, link)


if __name__ == "__main__":
    main()
