"""Runs steps on both sides in lock step, and knows which steps have only one right outcome."""
import itertools
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Callable, Optional

from connection import WAITS, Outcome
from table import ROLES, UPKEEP, WAKE_WORKER

CONTENTS = "SELECT 't', * FROM t UNION ALL SELECT 'copies', * FROM copies"
OUT_OF_REACH = "ERROR 57P03"
FAIL = "DO 'BEGIN RAISE SQLSTATE ''57P03''; END'"
ARCHIVES = itertools.count()


class Reach(IntEnum):
    """What a step may change or lock that another session could want too."""
    NOTHING = 0  # queries, transaction control, and rows with keys of their own
    ROW = 1
    ROWS = 2
    TABLE = 3


@dataclass
class Step:
    """A statement of one session.  Its traits also become those of the transaction:

    begins, inside      it runs only outside a transaction block, or only inside
    snapshot            REPEATABLE READ, or with "serializable" SERIALIZABLE
    saves, releases     a savepoint
    prepared, resolves  the two phases of a commit
    adds, changes       it may insert rows, or update or delete stored ones
    collides            it changes a key to one that may be taken
    resends             it may send a stored row again, under "replace"
    nests               its twin writes in a subtransaction
    shares, cursor      FOR SHARE; DECLARE
    truncates           TRUNCATE
    breaks_link         it may not while a statement waits
    needs_link          it runs only while the link works
    upkeep              it must not wait for a TRUNCATE
    compacts, cools     ced.compact; ced.sync, after which the rows go cold
    """
    sql: str
    reach: Reach = Reach.NOTHING
    twin: str = ""  # for a heap table, if that differs
    data: str = ""  # for COPY
    traits: tuple = ()
    awaits: str = ""  # a condition that background work then makes true, unless rows are locked
    then: Optional[Callable] = None  # takes the history and the outcome, and may return another one for our side
    name: str = ""
    session: int = 0


@dataclass
class Transaction:
    """What is known of a session's transaction.  It errs on the side of caution, ignoring savepoints."""
    reach: Reach = Reach.NOTHING
    traits: set = field(default_factory=set)
    steps: int = 0
    savepoints: int = 0
    failed: bool = False
    has_snapshot: bool = False
    stale: bool = False  # others may have committed changes that its snapshot lacks
    merged: str = ""  # how the table was last merged since its snapshot


class Difference(Exception):
    def __init__(self, step, twin, ours):
        self.step, self.twin, self.ours = step, twin, ours
        self.kind = (step.name, *("done" if outcome.status.endswith("rows") else outcome.status
                                  for outcome in (twin, ours)))


class Diverged(Exception):
    """Both outcomes are right, but the sides cannot be compared any further."""


class History:
    def __init__(self, twin, ours, machine, table):
        self.machine = machine
        self.sides = self.twin, self.ours = twin, ours
        self.table = table
        self.transactions = {}  # by session
        self.waiter = None
        self.all_cold = False
        self.serializables_met = False
        self.steps = []
        self.log = []
        self.counts = Counter()

    def __enter__(self):
        path = f"root.plant.history{next(ARCHIVES)}"
        for side in self.sides:
            side.watcher.run(";".join(self.table.create(side.is_heap, path, backwards=side is self.twin)))
            for role, session in zip(ROLES[:UPKEEP], side.sessions):
                session.run(";".join(["DEALLOCATE ALL", *self.table.prepare(role)]))
        return self

    def __exit__(self, kind, error, traceback):
        self.machine.set_clock(None)
        self.machine.link.set("up")
        if not isinstance(error, OSError):
            for side in self.sides:
                side.roll_back()
                side.watcher.run(f"DROP {'' if side.is_heap or self.table.layout != 'plain' else 'FOREIGN'} TABLE t;"
                                 "DELETE FROM copies")
        return kind is Diverged

    def others(self, session):
        return [transaction for number, transaction in self.transactions.items() if number != session]

    @property
    def has_idle_snapshot(self):
        """Whether a merge could now come between a snapshot and a first write."""
        transactions = self.transactions.values()
        return any(t.has_snapshot and not t.merged for t in transactions) and not any(t.reach for t in transactions)

    def is_waiting(self, session):
        return self.waiter is not None and self.waiter.session == session

    def allows(self, step):
        """Whether the step has only one right outcome now.  The head of 025_histories.pl gives the reasons."""
        own = self.transactions.get(step.session)
        others = self.others(step.session)
        holders = [other for other in others if other.reach]
        traits = set(step.traits)

        if self.is_waiting(step.session) or ("begins" in traits and own) or ("inside" in traits and not own):
            return False
        own = own or Transaction()
        if ("prepared" in own.traits) != ("resolves" in traits):
            return False
        if step.reach and (self.waiter and (self.waiter.reach > Reach.ROW or "shares" in traits)
                           or any(other.reach == Reach.TABLE and "compacts" in other.traits for other in others)):
            return False
        if "nests" in traits and own.savepoints or "cools" in traits and self.machine.year is not None:
            return False
        if "needs_link" in traits and self.machine.link.may_fail or "breaks_link" in traits and self.waiter:
            return False
        if "snapshot" in own.traits:
            if step.reach == Reach.ROWS and len(holders) + own.stale > 1:
                return False
            if "collides" in traits and own.stale and own.reach or "resends" in traits and (own.stale or holders):
                return False
        if "compacts" in traits and step.reach and (holders or "cursor" in own.traits):
            return False
        if "truncates" in traits and (self.waiter or any("snapshot" in other.traits for other in others)):
            return False
        return not (traits & {"snapshot", "upkeep"} and any("truncates" in other.traits for other in others))

    def run(self, step):
        self.steps.append(step)
        others = self.others(step.session)
        own = self.transactions.setdefault(step.session, Transaction())
        own.reach = max(own.reach, step.reach)
        own.traits.update(step.traits)
        own.steps += 1
        self.serializables_met |= "serializable" in step.traits and any("serializable" in o.traits for o in others)
        self.log.append(f"{step.session}: {step.sql};" + (f"\n{step.data}\\." if step.data else ""))
        self.ours.sessions[step.session].send(self.ours.is_heap and step.twin or step.sql, step.data)
        is_cut_off = self.machine.link.may_fail and self.ours.outcome(step.session).status == OUT_OF_REACH
        self.twin.sessions[step.session].send(FAIL if is_cut_off else step.twin or step.sql, step.data)

        if "compacts" in step.traits and any(other.reach for other in others):
            self._try_compaction(step)
        elif self._compare(step, "outcome") is WAITS:
            self.counts["statements that waited"] += 1
            if self.waiter or any("truncates" in other.traits for other in others):
                self.counts["waits that were cancelled"] += 1
                self._compare(step, "cancel")
            else:
                self.waiter = step
                return
        if self.waiter and (outcome := self._compare(self.waiter, "outcome", again=True)) is not WAITS:
            self.counts[f"waits that ended in {'an error' if outcome.failed else 'success'}"] += 1
            self.waiter = None

    def _try_compaction(self, step):
        """Beside writers it may wait, which the twin cannot show."""
        self.twin.outcome(step.session)
        if self.ours.outcome(step.session) is WAITS:
            self.log.append("     waits, and is cancelled")
            self.ours.cancel(step.session)
            del self.transactions[step.session]
        else:
            self._compare(step, "outcome")

    def _compare(self, step, method, again=False):
        twin, ours = (getattr(side, method)(step.session) for side in self.sides)
        prefix = "     " + (f"session {step.session} goes on: " if again else "cancelled: " * (method == "cancel"))
        if not twin.agrees(ours):
            if self.serializables_met and "read/write dependencies" in twin.message + ours.message:
                self.counts[f"histories that SERIALIZABLE ended on {'the heap' if twin.failed else 'ours'}"] += 1
                raise Diverged
            if again and ours.status == OUT_OF_REACH and self.machine.link.may_fail:
                raise Diverged
            self.log += [f"{prefix}HEAP {twin}", f"{prefix}OURS {ours}"]
            raise Difference(step, twin, ours)
        if not (again and twin is WAITS):
            self.log.append(f"{prefix}{twin.status}")
        if twin is not WAITS:
            self._note(step, twin)
        return twin

    def _note(self, step, outcome):
        own = self.transactions[step.session]
        own.failed = outcome.failed
        self.counts[f"operation {step.name}"] += 1
        if outcome.failed:
            self.counts[outcome.status] += 1
        else:
            self._count(step, own, outcome)
            own.savepoints += ("saves" in step.traits) - ("releases" in step.traits)
        own.has_snapshot |= "snapshot" in own.traits and "inside" not in step.traits and "begins" not in step.traits

        if not self.twin.sessions[step.session].in_transaction and outcome.status != "PREPARE TRANSACTION":
            del self.transactions[step.session]
            self.counts["transactions"] += step.session != UPKEEP
            if own.reach and not outcome.failed and not outcome.status.startswith("ROLLBACK"):
                for other in self.transactions.values():
                    other.stale = True
        if not outcome.failed and step.then and (ours := step.then(self, outcome)) and not outcome.agrees(ours):
            self.log += [f"     HEAP {outcome}", f"     OURS {ours}"]
            raise Difference(step, outcome, ours)
        if not outcome.failed:
            self._follow_upkeep(step)

    def _follow_upkeep(self, step):
        if step.awaits:
            if any(transaction.reach for transaction in self.transactions.values()):
                return

            # A merge may have replaced what ced.sync had archived.
            reminder = f"{step.sql}; {WAKE_WORKER}" if "cools" in step.traits else WAKE_WORKER
            if not self.ours.is_heap:
                self.ours.watcher.await_state(step.awaits, reminder)
            self.log.append(f"     until {step.awaits}")
        if "cools" in step.traits:
            is_cold = self.ours.is_heap or self.ours.watcher.holds("bool_and(cold OR rows = 0) FROM ced.segments")
            is_growing = any("adds" in transaction.traits for transaction in self.transactions.values())
            self.all_cold = self.table.layout != "mixed" and is_cold and not is_growing
        elif step.awaits or "compacts" in step.traits:
            for other in self.others(step.session):
                if other.has_snapshot and not other.merged:
                    other.merged = "a background merge" if step.awaits else "ced.compact"

    def _count(self, step, own, outcome):
        self.counts["trigger calls"] += len(outcome.triggers)
        if outcome.status == "0 rows":
            return
        if "changes" in step.traits:
            self.counts["changes of cold rows over a bad link"] += self.all_cold and self.machine.link.state != "up"
            self.counts["changes under a wrong clock"] += self.machine.year is not None
            self.counts["changes of cold rows"] += self.all_cold
            if own.merged:
                self.counts[f"changes after a snapshot and {own.merged}"] += 1
                own.merged = ""
        if step.reach or "adds" in step.traits:
            self.all_cold = False

    def finish(self):
        """Rolls back what is still open, and compares what remains."""
        self.machine.link.set("up")
        for side in self.sides:
            side.roll_back()
        self.log.append(f"In the end: {CONTENTS};")
        twin, ours = (Counter(side.watcher.run(CONTENTS)) for side in self.sides)
        if twin != ours:
            twin, ours = (Outcome("also has", tuple(rows.elements())) for rows in (twin - ours, ours - twin))
            self.log += [f"     HEAP {twin}", f"     OURS {ours}"]
            raise Difference(Step(CONTENTS, name="contents"), twin, ours)

    def __str__(self):
        used = sorted({step.session for step in self.steps})
        prepared = [sql for sql in self.table.prepare("owner")[1:] if any("EXECUTE" in s.sql for s in self.steps)]
        return "\n".join([*(f"{sql};" for sql in self.table.create(self.ours.is_heap, "root.plant.history")),
                          *(f"Each session: {sql};" for sql in prepared),
                          *(f"{number}: SET ROLE {ROLES[number]};" for number in used if ROLES[number] != "owner"),
                          *self.log])
