"""A gateway's whole life, one event at a time: table "t", a rollup of it, and a rollup of that.

Their twin is a heap table on the cloud that gets the same writes, never drops a row, and never sees a mistake.
A row may leave "t" only for retention or the cap, and the rollups must stay those of the twin,
except for rows that are still there and that ced.rollups lists as uncounted.
"""
import itertools
from collections import Counter

from connection import TIMEOUT, Connection
from harness import ask

ROW = "id, time, dev, v"
ROLLUPS = {
    "hourly": "SELECT date_trunc('hour', time) AS time, dev, count(*) AS n, sum(v) AS total, min(v) AS low, "
              "max(id) AS high FROM {} GROUP BY 1, 2",
    "daily": "SELECT date_trunc('day', time) AS time, dev, sum(n) AS n, sum(total) AS total, min(low) AS low, "
             "max(high) AS high FROM {} GROUP BY 1, 2"}
UNITS = {"hourly": "hour", "daily": "day"}
UNCOUNTED = "(SELECT coalesce(uncounted, '{{}}')::tstzmultirange FROM ced.rollups WHERE relation = '{}'::regclass)"
# Retention cuts a cold segment at most twice an hour, and meanwhile spares the times that it spans.
MAY_WAIT = ("EXISTS (SELECT FROM ced.segments WHERE relation = '{}'::regclass AND cold AND deleted_rows > 0 "
            "AND time BETWEEN min_time::timestamptz AND max_time::timestamptz)")
TABLES = ("t", *ROLLUPS)
COLUMNS = "time timestamptz NOT NULL, dev int, v int, id int, noise text"
SCRAP = f"TRUNCATE {', '.join(TABLES)}; DROP SERVER plant CASCADE"  # even with rows that are not archived
KEEP_LOCAL = 5  # days
PATHS = itertools.count()


class Wrong(Exception):
    """The product has broken a promise."""


def expect(got, expected, what):
    got, expected = Counter(got), Counter(expected)
    if got != expected:
        raise Wrong(f"{what} has {list(got - expected)[:5]} in place of {list(expected - got)[:5]}")


class Gateway(Connection):
    def __init__(self, conninfo):
        super().__init__(conninfo)
        self.conninfo = conninfo


class Lifetime:
    def __init__(self, random, gateways, cloud, link, port):
        self.random, self.gateways, self.cloud, self.link, self.port = random, gateways, cloud, link, port
        self.path = f"root.plant.life{next(PATHS)}"
        self.archived = random.random() < 0.7
        self.duplicates = random.choice(("keep", "error", "replace"))
        self.options = {table: {} for table in TABLES}
        self.may_lose = {table: None for table in TABLES}  # rows older than so many days
        self.any_may_be_cold = False  # and not only old rows
        self.next_id = 0
        self.copy = None  # a dump or a base backup, for a later restore
        self.log, self.counts = [], Counter()

    @property
    def gateway(self):
        return self.gateways[0]

    def __enter__(self):
        self.start = self.cloud.run("SELECT date_trunc('second', now())")[0]
        self.cloud.run(f"CREATE TABLE twin ({COLUMNS})")
        self.create_server()
        keep_local = f", keep_local '{KEEP_LOCAL} days'" * self.archived
        self.run(f"CREATE FOREIGN TABLE t ({COLUMNS}, CHECK (id >= 0)) SERVER plant "
                 f"OPTIONS (series_columns 'dev', duplicates '{self.duplicates}'{keep_local})")
        for (name, query), source in zip(ROLLUPS.items(), TABLES):
            self.run(f"SELECT ced.create_rollup('{name}', $${query.format(source)}$$)")
        return self

    def __exit__(self, kind, error, traceback):
        self.link.set("up")
        if kind in (None, Wrong):
            self.gateway.run("ROLLBACK")
            self.gateway.run(SCRAP if self.gateway.holds("to_regclass('t') IS NOT NULL")
                             else "DROP SERVER IF EXISTS plant CASCADE")
            self.cloud.run("DROP TABLE twin")

    def create_server(self):
        self.run(f"CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '127.0.0.1', port '{self.port}', "
                 f"dbname 'postgres', sslmode 'disable', gssencmode 'disable', path '{self.path}', "
                 f"sync '{'archive' if self.archived else 'off'}'); "
                 "CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'edge1')")

    def scrap(self):
        """The gateway is gone, and the next one is bare."""
        self.run(SCRAP)
        self.gateways.reverse()
        self.log.append("-- on another gateway")

    def ago(self, days):
        return f"(timestamptz '{self.start}' - interval '{days} days')"

    def attempt(self, sql, allowed=()):
        """The rows of a statement, or None if it fails in an allowed way."""
        self.log.append(f"{sql};")
        self.gateway.send(sql)
        if not self.gateway.finishes(TIMEOUT):
            raise TimeoutError(sql)
        outcome = self.gateway.outcome
        if not outcome.failed:
            return outcome.rows
        self.log.append(f"     {outcome}")
        if not outcome.status.removeprefix("ERROR ").startswith(allowed):
            raise Wrong(f"{sql[:60]} fails with {outcome}")
        self.counts[outcome.status] += 1
        return None

    def run(self, sql):
        return self.attempt(sql)

    def over_link(self, sql):
        """For a statement that may need the cloud.  If it fails for that, it must have done nothing."""
        return self.attempt(sql, ("57P03", "08") if self.link.may_fail else ())

    def insist(self, sql):
        """The same, and if it fails the link is mended."""
        if (rows := self.over_link(sql)) is None:
            self.set_link("up")
            rows = self.run(sql)
        return rows

    def set_link(self, state):
        if state != self.link.state:
            self.log.append(f"-- the link is {state}")
        self.link.set(state)

    def set_option(self, table, name, value):
        had = self.options[table].pop(name, None)
        if value is not None:
            self.options[table][name] = value
            self.run(f"ALTER FOREIGN TABLE {table} OPTIONS ({'SET' if had else 'ADD'} {name} '{value}')")
        elif had:
            self.run(f"ALTER FOREIGN TABLE {table} OPTIONS (DROP {name})")

    def allow_loss(self, table, days):
        self.may_lose[table] = days if self.may_lose[table] is None else min(days, self.may_lose[table])

    def sync(self):
        for table in TABLES * self.archived:
            self.insist(f"SELECT ced.sync('{table}')")

    def await_state(self, condition, reminder):
        self.log.append(f"     until {condition}")
        try:
            self.gateway.await_state(condition, reminder)
        except TimeoutError:
            raise Wrong(f"it never comes true that {condition}: {self.gateway.run('TABLE ced.jobs')}") from None

    def settle(self):
        """Lets the gateway catch up with all that it has to count, drop and send."""
        self.set_link("up")
        self.run("SELECT ced.refresh('daily')")
        for table, rollup in zip(TABLES, ROLLUPS):
            if age := self.options[table].get("retention"):
                self.await_state(f"NOT EXISTS (SELECT FROM {table} WHERE time < now() - interval '{age}' "
                                 f"- interval '2 days' AND NOT {UNCOUNTED.format(rollup)} @> time "
                                 f"AND NOT {MAY_WAIT.format(table)})",
                                 "SELECT ced.refresh('daily')")
        self.sync()

    def twin_of(self, table):
        source = "twin" if table == "hourly" else f"({self.twin_of('hourly')}) AS hourly"
        return ROLLUPS[table].format(source)

    def compare(self, table, columns, twin, where="true"):
        """Ours must have nothing but the twin's rows, and all of those that may not have been dropped."""
        got = self.insist(f"SELECT {columns} FROM {table} WHERE {where}")
        kept = "true" if self.may_lose[table] is None else f"time >= now() - interval '{self.may_lose[table]} days'"
        twins = f"SELECT {columns} FROM ({twin}) AS twin WHERE {where} AND"
        old = Counter(self.cloud.run(f"{twins} NOT {kept}"))
        expect((Counter(got) - old).elements(), self.cloud.run(f"{twins} {kept}"), table)
        self.counts[f"comparisons of {table} after it dropped rows"] += bool(old - Counter(got))
        return got

    def check_uncounted(self, table, is_in_doubt):
        """A window may lack rows if ced.rollups says so, but no more than are still below it."""
        unit = UNITS[table]
        below = "SELECT time, dev, 1 AS n FROM t" + " UNION ALL SELECT time, dev, n FROM hourly" * (table == "daily")

        def counts(run, rows):
            found = run(f"SELECT date_trunc('{unit}', time), dev, sum(n) FROM ({rows}) AS r "
                        f"WHERE {is_in_doubt} GROUP BY 1, 2")
            return Counter({key: int(n) for key, n in (row.rsplit(", ", 1) for row in found)})

        ours, left = counts(self.insist, f"TABLE {table}"), counts(self.insist, below)
        twin = counts(self.cloud.run, self.twin_of(table))
        if ours - twin:
            raise Wrong(f"{table} counts too many rows: {ours - twin}")
        if self.may_lose[table] is None and twin - ours - left:
            raise Wrong(f"{table} will never count these rows: {twin - ours - left}")
        self.counts["windows with uncounted rows"] += len(twin - ours)

    def check(self):
        rows = self.compare("t", ROW, "TABLE twin")
        self.insist("SELECT ced.refresh('daily')")
        uncounted = "tstzmultirange()"
        for table, unit in UNITS.items():
            uncounted += f" + '{self.run('SELECT ' + UNCOUNTED.format(table))[0]}'"
            is_in_doubt = (f"({uncounted}) && tstzrange(date_trunc('{unit}', time), "
                           f"date_trunc('{unit}', time) + interval '1 {unit}')")
            self.compare(table, "*", self.twin_of(table), f"NOT {is_in_doubt}")
            self.check_uncounted(table, is_in_doubt)
        return rows

    def archive_of(self, as_of=None):
        """What the cloud has of "t"."""
        option = f", as_of '{as_of}'" if as_of else ""
        self.log.append(f"-- the archive{option}")
        self.cloud.run(f"CREATE FOREIGN TABLE archive ({COLUMNS}) SERVER here OPTIONS (paths '{self.path}.t'{option})")
        try:
            return self.cloud.run(f"SELECT {ROW} FROM archive")
        finally:
            self.cloud.run("DROP FOREIGN TABLE archive")

    def restore_base_backup(self, name):
        self.log.append("-- on a gateway from the base backup")
        self.gateways[0] = Gateway(ask(f"restore {name} {self.gateway.pg.port.decode()}"))
