"""What sessions do.

To add an operation, write a function that returns a Step, or None where it does not apply, and register it with
@operation.  History.allows() drops the steps whose outcome is open.  The test fails if an operation never runs.
"""
import itertools
from dataclasses import replace

from connection import Outcome
from harness import LINKS
from history import Reach, Step
from machine import YEAR
from table import DEVICES, ROLES, UPKEEP, UPSERT, WAKE_WORKER, Row, time_of, values

OPERATIONS = []
CLIENTS = ("owner", "editor")
WRITERS = (*CLIENTS, "collector")

ORDER = "ORDER BY dev, time, id, v"
LEVELS = {"READ COMMITTED": (), "REPEATABLE READ": ("snapshot",), "SERIALIZABLE": ("snapshot", "serializable")}


def operation(weight, roles=CLIENTS):
    def register(function):
        OPERATIONS.append((function, weight, roles))
        return function
    return register


class Author:
    """Makes up a history, step by step.  Each history has only some of the operations, so rare ones meet."""

    def __init__(self, random, history, without):
        self.random, self.history, self.table = random, history, history.table
        self.rows = list(self.table.rows)  # all that were ever sent
        self.serial = itertools.count(100)
        self.levels = random.choices(list(LEVELS), (5, 4, 1), k=3)
        self.menu = [(function, weight, roles) for function, weight, roles in OPERATIONS
                     if (random.random() < 0.5 or function in (aggregate, latest, append, compact, trickle, cool,
                                                               set_link))
                     and function.__name__ not in without]

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def new_row(self):
        """It differs from all others, but its key may be taken."""
        self.rows.append(Row(self.random.randrange(self.table.seconds + 1), self.pick(*DEVICES),
                             self.random.randrange(13), next(self.serial)))
        return self.rows[-1]

    def new_rows(self):
        return [self.new_row() for _ in range(self.pick(1, 1, 1, 2, 3))]

    def row_with_new_key(self, dev):
        serial = next(self.serial)
        return Row(serial, dev, self.random.randrange(12), serial)

    def old_row(self):
        """One that a waiting statement has yet to insert does not count as old."""
        waiting = self.history.waiter.sql + self.history.waiter.data if self.history.waiter else ""
        rows = self.rows[:3] if self.chance(0.4) else self.rows
        return self.random.choice([row for row in rows if row in self.table.rows
                                   or str(row) not in waiting and row.line() not in waiting])

    def one_row(self):
        row = self.old_row()
        key = f"dev {'IS NULL' if row.dev is None else f'= {row.dev}'} AND time = '{time_of(row.second)}'"
        return key if self.table.keyed else self.pick(f"id = {row.id}", f"{key} AND id = {row.id}")

    def some_rows(self):
        return self.pick(f"dev = {self.pick(0, 1, 2)}", f"time = '{time_of(self.old_row().second)}'",
                         f"v % 3 = {self.pick(0, 1, 2)}", f"v < {self.pick(3, 6)}",
                         f"dev = {self.pick(0, 2)} AND md5(v::text) < '8'")

    def target(self):
        if self.chance(0.6):
            return self.one_row() + self.pick("", "", " AND v % 2 = 0"), Reach.ROW
        return self.some_rows(), Reach.ROWS

    def returning(self):
        return " RETURNING *" if self.role != "collector" and self.chance(0.5) else ""

    def unused_time(self):
        return f"time + interval '{self.random.randrange(10 ** 9, 10 ** 11)} us'"

    def _control(self, own):
        """A step that begins or ends something, or None."""
        if own is None:
            level = self.pick(*self.levels)
            return Step(f"BEGIN ISOLATION LEVEL {level}", traits=("begins", *LEVELS[level]),
                        name=level) if self.chance(0.7) else None
        name = f"'{self.session} of $database'"
        if "prepared" in own.traits:
            verb = self.pick("COMMIT", "COMMIT", "ROLLBACK") + " PREPARED"
            return Step(f"{verb} {name}", traits=("inside", "resolves"), name=verb)
        if own.savepoints and self.chance(0.8 if own.failed else 0.15):
            if own.failed or self.chance(0.7):
                return Step("ROLLBACK TO s", traits=("inside",), name="ROLLBACK TO")
            return Step("RELEASE s", traits=("inside", "releases"), name="RELEASE")
        if own.failed or own.steps > 1 and self.chance(0.4 if self.history.waiter else 0.22):
            if not own.failed and self.chance(0.05):
                return Step(f"PREPARE TRANSACTION {name}", traits=("inside", "prepared"), name="PREPARE TRANSACTION")
            verb = self.pick("COMMIT", "COMMIT", "COMMIT", "ROLLBACK")
            return Step(verb, traits=("inside",), name=verb)
        return Step("SAVEPOINT s", traits=("inside", "saves"), name="SAVEPOINT") if self.chance(0.1) else None

    def _operate(self):
        menu = [entry for entry in self.menu if ("upkeep" if self.session == UPKEEP else self.role) in entry[2]]
        if not menu:
            return None
        return self._perform(self.random.choices(menu, [weight for _, weight, _ in menu])[0][0])

    def _perform(self, function):
        step = function(self)
        return step and replace(step, name=function.__name__)

    def _next_step(self):
        if self.session == UPKEEP:
            return self._operate()

        # Left to chance, few changes would meet rows that have just been merged or gone cold.
        moved = self.history.all_cold or self.own and self.own.merged and not self.own.failed
        if moved and self.role in CLIENTS and self.chance(0.6):
            return self._perform(self.pick(update, update, delete))
        return self._control(self.own) or self._operate()

    def steps(self):
        if self.table.archived:
            yield replace(self._perform(cool), session=UPKEEP)
            yield replace(self._perform(set_link), session=UPKEEP)
        while True:
            upkeep = 10 if self.history.has_idle_snapshot else 1
            self.session = self.random.choices(range(len(ROLES)), (10, 10, 10, 3, upkeep))[0]
            self.role = ROLES[self.session]
            self.own = self.history.transactions.get(self.session)
            if step := self._next_step():
                yield replace(step, session=self.session)


def reach_of(rows):
    return Reach.ROW if len(rows) == 1 else Reach.ROWS


def plain_insert(a, rows, returning=""):
    """An INSERT of rows that differ from all stored ones.  Its twin spells out the option "duplicates"."""
    twin = ""
    if a.table.duplicates == "replace":
        rows[:] = {row[:2]: row for row in rows}.values()
        if a.table.may_replace(a.role):
            twin = f"INSERT INTO t VALUES {values(rows)} {UPSERT} v = excluded.v, id = excluded.id{returning}"
    elif a.table.duplicates == "ignore":
        twin = f"INSERT INTO t VALUES {values(rows)} ON CONFLICT DO NOTHING{returning}"
    return Step(f"INSERT INTO t VALUES {values(rows)}{returning}", reach_of(rows) if a.table.keyed else Reach.NOTHING,
                twin, traits=("adds",))


@operation(4)
def select(a):
    return Step(f"SELECT * FROM t WHERE {a.target()[0]}" + a.pick("", "", f" {ORDER} LIMIT 3"))


@operation(3)
def aggregate(a):
    return Step(a.pick("SELECT count(*) FROM t", "SELECT dev, count(*), sum(v), max(time) FROM t GROUP BY dev",
                       f"SELECT count(*), min(v), sum(id) FROM t WHERE {a.some_rows()}",
                       "SELECT alarm, sum(v) FROM t JOIN alarms ON alarm = dev GROUP BY 1",
                       "SELECT alarm, (SELECT max(v) FROM t WHERE dev = alarm AND md5(v::text) < 'c') FROM alarms"))


@operation(3)
def latest(a):
    return Step(a.pick("SELECT DISTINCT ON (dev) * FROM t ORDER BY dev, time DESC, id, v", "SELECT DISTINCT dev FROM t",
                       "SELECT dev, max(time) FROM t GROUP BY dev",
                       "SELECT alarm, (SELECT id FROM t WHERE dev = alarm ORDER BY time DESC, id LIMIT 1) FROM alarms"))


@operation(4, WRITERS)
def insert(a):
    return plain_insert(a, a.new_rows(), a.returning())


@operation(3, WRITERS)
def append(a):
    return Step(f"INSERT INTO t VALUES {a.row_with_new_key(a.pick(*DEVICES))}", traits=("adds",))


@operation(2, WRITERS)
def stray(a):
    """A batch in which one device's clock is wrong.  Later steps aim at its row too."""
    row = a.row_with_new_key(a.pick(*DEVICES))
    years = a.pick(86, 5000, *[] if a.table.retention else [-50])
    a.rows.append(row._replace(second=row.second + int(years * YEAR)))
    return Step(f"INSERT INTO t VALUES {a.rows[-1]}, {a.row_with_new_key(0)}",
                Reach.ROW if a.table.keyed else Reach.NOTHING, traits=("adds",))


@operation(2, WRITERS)
def copy(a):
    if a.table.hides_rows(a.role):
        return None
    rows = a.new_rows()
    if a.table.keyed and a.table.layout != "plain":
        # COPY gathers each partition's rows, and so meets them in no fixed order.
        rows = [row for row in rows if (row.dev == 2) == (rows[0].dev == 2)]
    step = plain_insert(a, rows)
    return replace(step, sql="COPY t FROM STDIN (FORMAT csv)", data="".join(row.line() for row in rows))


@operation(2, WRITERS)
def resend(a):
    if not a.table.keyed:
        return None
    row = a.old_row()
    if a.table.duplicates != "replace":
        return plain_insert(a, [row])
    if a.table.hides_rows(a.role):
        # Whether a hidden row is equal must not show, so even that one is a duplicate.
        return Step(f"INSERT INTO t VALUES {row}", Reach.ROWS, traits=("adds",))
    return Step(f"INSERT INTO t VALUES {row}", Reach.ROWS, traits=("adds", "resends", "nests"),
                twin=f"SELECT FROM resend({row}, {a.table.may_replace(a.role)}, {a.table.triggers})")


@operation(2, WRITERS)
def insert_or_nothing(a):
    rows = a.new_rows()
    return Step(f"INSERT INTO t VALUES {values(rows)} ON CONFLICT DO NOTHING{a.returning()}",
                reach_of(rows) if a.table.keyed else Reach.NOTHING, traits=("adds",))


@operation(6)
def upsert(a):
    if not a.table.takes_upserts:
        return None
    rows = a.new_rows() if a.chance(0.5) else [a.old_row()]
    action = a.pick("v = excluded.v", "v = t.v + 1", "v = t.v", "v = 0 WHERE false",
                    "v = excluded.v WHERE excluded.v > t.v")
    return Step(f"INSERT INTO t VALUES {values(rows)} {UPSERT} {action}{a.returning()}", reach_of(rows),
                traits=("adds",))


@operation(8)
def update(a):
    where, reach = a.target()
    return Step(f"UPDATE t SET v = {a.pick('v + 1', 'v + 1', 'v', 'v / 2')} WHERE {where}{a.returning()}", reach,
                traits=("changes",))


@operation(3)
def delete(a):
    where, reach = a.target()
    return Step(f"DELETE FROM t WHERE {where}{a.returning()}", reach, traits=("changes",))


@operation(2)
def change_with_join(a):
    where, reach = a.target()
    change = a.pick("UPDATE t SET v = v + 1 FROM", "UPDATE t SET v = v + 1 FROM", "DELETE FROM t USING")
    return Step(f"{change} alarms WHERE alarm = dev AND {where}{a.returning().replace('*', 't.*')}", reach,
                traits=("changes",))


@operation(2)
def change_key(a):
    if a.table.duplicates in ("ignore", "replace") or a.chance(0.3):
        where, reach = a.target()
        return Step(f"UPDATE t SET time = {a.unused_time()} WHERE {where}{a.returning()}", reach, traits=("changes",))
    change = f"time = '{time_of(a.random.randrange(a.table.seconds + 1))}'"
    if a.table.layout == "plain" and a.chance(0.5):
        change = f"dev = {a.pick(0, 1, 'NULL')}"
    return Step(f"UPDATE t SET {change} WHERE {a.one_row()}{a.returning()}", Reach.ROW, traits=("changes", "collides"))


@operation(2)
def move(a):
    where, reach = a.target()
    deletion = f"DELETE FROM t WHERE {where} RETURNING *"
    return Step(a.pick(f"WITH c AS (INSERT INTO copies SELECT * FROM t WHERE {where}) {deletion}",
                       f"WITH d AS ({deletion}) INSERT INTO copies TABLE d",
                       f"WITH d AS ({deletion}) INSERT INTO t SELECT {a.unused_time()}, dev, v, id FROM d"),
                reach, traits=("changes",))


@operation(5)
def lock(a):
    where, reach = a.target()
    strength = a.pick("UPDATE", "UPDATE", "NO KEY UPDATE", "SHARE", "SHARE")
    return Step(f"SELECT * FROM t WHERE {where}{a.pick('', f' {ORDER} LIMIT 2')} FOR {strength}"
                + a.pick("", "", " NOWAIT", " SKIP LOCKED"), reach, traits=("shares",) * (strength == "SHARE"))


@operation(4)
def cursor(a):
    if a.own and "cursor" in a.own.traits:
        return Step(f"FETCH {a.pick(1, 1, 2, 'ALL')} c", Reach.ROWS, traits=("inside",))
    return Step(f"DECLARE c CURSOR FOR SELECT * FROM t WHERE {a.pick('true', a.some_rows())} {ORDER}"
                + a.pick("", " FOR UPDATE", " FOR UPDATE", " FOR UPDATE SKIP LOCKED"), Reach.ROWS,
                traits=("inside", "cursor"))


@operation(3)
def execute(a):
    if a.table.takes_upserts and a.chance(0.4):
        return Step(f"EXECUTE put{a.new_row()}", Reach.ROW, traits=("adds",))
    if a.chance(0.5):
        return Step(f"EXECUTE total({a.pick(0, 1, 2)})")
    return Step(f"EXECUTE raise({a.pick(0, 1, 2)}, '{time_of(a.old_row().second)}')", Reach.ROWS, traits=("changes",))


@operation(1, ("collector",))
def overstep(a):
    return Step(a.pick("SELECT count(*) FROM t", "UPDATE t SET v = 0", "DELETE FROM t"))


@operation(1, ("owner",))
def truncate(a):
    return Step("TRUNCATE t", Reach.TABLE, traits=("truncates",))


@operation(2, ("owner",))
def compact_in_transaction(a):
    return Step("SELECT FROM ced.compact('t')", Reach.TABLE, twin="SELECT", traits=("inside", "compacts"))


@operation(6, ("upkeep",))
def compact(a):
    return Step("SELECT FROM ced.compact('t')", twin="SELECT", traits=("upkeep", "compacts"))


@operation(1.5, ("upkeep",))
def trickle(a):
    """Enough small writes for a background merge."""
    return Step("; ".join(f"INSERT INTO t VALUES {a.row_with_new_key(0)}" for _ in range(16)),
                traits=("upkeep", "adds"),
                awaits="(SELECT count(*) < 16 FROM ced.segments WHERE rows = 1 AND NOT cold GROUP BY relation "
                       "ORDER BY 1 LIMIT 1) IS NOT false")


@operation(6, ("upkeep",))
def cool(a):
    """After eight small segments, further ones stay to be merged.  So do those with a stray time."""
    if not a.table.archived:
        return None
    return Step("SELECT FROM ced.sync('t')", twin="SELECT", traits=("upkeep", "cools", "needs_link"),
                awaits="NOT EXISTS (SELECT FROM ced.segments GROUP BY relation HAVING count(*) FILTER (WHERE cold) < 8 "
                       "AND bool_or(rows > 0 AND NOT cold AND min_time >= '2020' AND max_time < '2021'))")


@operation(2, ("upkeep",))
def set_clock(a):
    year = a.pick(2106, 2106, 1970, None)

    def jump(history, outcome):
        history.machine.set_clock(year)
        history.counts["clock jumps under retention"] += history.table.retention and year is not None
        if not history.ours.is_heap:
            history.ours.watcher.run(WAKE_WORKER)

    return Step(f"SELECT /* the clock is set to {year or 'the true time'} */", then=jump)


@operation(8, ("upkeep",))
def set_link(a):
    state = a.pick("up", *LINKS)
    if not a.table.archived:
        return None
    return Step(f"SELECT /* the link is {state} */", traits=("breaks_link",),
                then=lambda history, outcome: history.machine.link.set(state))


@operation(0.5, ("upkeep",))
def dump(a):
    options = a.pick((), ("-Fc",), ("--inserts",), ("-Fc", "--load-via-partition-root"))
    tables = {"plain": 1, "mixed": 1, "partitioned": 2}[a.table.layout]

    def restore(history, outcome):
        rows, restored = history.machine.dump_and_restore(options)
        is_whole = history.ours.is_heap or restored == tables
        return Outcome(f"{len(rows)} rows" if is_whole else f"{restored} ced_fdw tables", rows)

    return Step(f"SELECT * FROM t /* and from a restore of pg_dump {' '.join(options)} */",
                traits=("upkeep", "needs_link"), then=restore)
