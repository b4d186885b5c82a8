"""What happens in a gateway's lifetime.  An event returns False where it does not apply.

Times lie within the last 40 days, and never within an hour of turning a whole number of days old.  So retention
and keep_local do not come upon further rows while a lifetime runs.
"""
from harness import LINKS, ask
from lifetime import KEEP_LOCAL, TABLES, UNCOUNTED, Wrong, expect
from machine import tool

EVENTS = []
DAYS = 40

LATEST = ("SELECT DISTINCT ON (dev) id, time, dev, v FROM {} ORDER BY dev, time DESC",
          "SELECT dev, max(time), ced.last(v, time) FROM {} GROUP BY dev",
          "SELECT DISTINCT dev FROM {}",
          "SELECT d, r.id FROM generate_series(0, 9) AS d, "
          "LATERAL (SELECT id FROM {} WHERE dev = d ORDER BY time DESC LIMIT 1) AS r")


def event(weight, archived=False):
    def register(function):
        EVENTS.append((function, weight, archived))
        return function
    return register


def load(life, oldest, days, count, devices):
    """Rows from so many days ago.  Their id is in their time, so no two have the same key."""
    first, life.next_id = life.next_id, life.next_id + count
    insert = (f"INSERT INTO {{}} SELECT {life.ago(oldest)} + (hashint4(i) & 1023) % {days} * interval '1 day' "
              f"+ (2 + i % 3 * 10) * interval '1 hour' + i * interval '7 ms', {devices}, hashint4(i + 1) % 100, i, "
              f"md5(i::text) FROM generate_series({first}, {life.next_id - 1}) AS i")

    # Only a key can make new rows wait for cold ones.
    needs_cloud = life.duplicates != "keep" and (oldest > KEEP_LOCAL or life.any_may_be_cold)
    if (life.over_link if needs_cloud else life.run)(insert.format("t")) is not None:
        life.cloud.run(insert.format("twin"))


@event(4)
def ingest(life):
    load(life, 2, 2, life.random.choice((1, 20, 300)), "i % 3")


@event(4)
def backfill(life):
    """A file for each device, some of which have long been silent."""
    oldest = life.random.randrange(10, DAYS)
    for device in life.random.sample((0, 1, 2, 7, 8, "NULL"), 2):
        load(life, oldest, 4, life.random.choice((5, 1100, 2500)), device)
        if life.random.random() < 0.4:
            life.settle()


def some_rows(life):
    oldest = life.random.randrange(2, DAYS)
    return life.random.choice((f"id % 11 = {oldest % 11}",
                               f"time BETWEEN {life.ago(oldest)} AND {life.ago(oldest - 6)}",
                               f"dev = {oldest % 3} AND time > {life.ago(oldest)}"))


@event(4)
def correct(life):
    """Of the rows that the table still has.  A DELETE cannot take back what a rollup has folded, so it spares the rows
    that may be such copies, and those whose hours may be gone."""
    change = life.random.choice(("UPDATE {} SET v = v + 7", "UPDATE {} SET v = -v", "DELETE FROM {}"))
    rows = some_rows(life)
    if change.startswith("DELETE"):
        rows += f" AND NOT {UNCOUNTED.format('hourly')} @> time"
        if life.may_lose["hourly"] is not None:
            rows += f" AND time > {life.ago(life.may_lose['hourly'])}"
    if ids := life.over_link(f"{change.format('t')} WHERE {rows} RETURNING id"):
        life.cloud.run(f"{change.format('twin')} WHERE id = ANY ('{{{','.join(ids)}}}')")
        life.counts["corrections after rows were dropped"] += life.may_lose["t"] is not None


@event(3)
def set_retention(life):
    table = life.random.choice(("t", "t", "hourly"))
    days = life.random.choice((None, 12, 20, 30))
    life.set_option(table, "retention", days and f"{days} days")
    if days:
        life.allow_loss(table, days)


@event(1.5)
def set_cap(life):
    """On an archived table it loses nothing."""
    life.set_option("t", "max_size", life.random.choice((None, "64kB", "64kB")))
    if life.archived:
        life.any_may_be_cold = True
    else:
        life.allow_loss("t", 0)


@event(1)
def compact(life):
    life.run(f"SELECT ced.compact('{life.random.choice(TABLES)}')")


@event(3)
def compare(life):
    if life.random.random() < 0.7:
        life.settle()
    life.check()


@event(3, archived=True)
def set_link(life):
    life.set_link(life.random.choice(LINKS))


def send_all_away(life):
    """Returns once the rows are on the tiers where they will stay.  Fewer than a page may stay on the edge."""
    life.settle()
    life.await_state("NOT EXISTS (SELECT FROM ced.segments WHERE relation = 't'::regclass AND CASE WHEN cold "
                     f"THEN max_time::timestamptz > {life.ago(KEEP_LOCAL)} "
                     f"ELSE rows >= 1024 AND max_time::timestamptz < {life.ago(KEEP_LOCAL)} END)",
                     "SELECT ced.sync('t')")
    life.sync()


@event(3, archived=True)
def outage(life):
    if "max_size" in life.options["t"]:
        return False
    send_all_away(life)
    life.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    expected = [life.run(query.format("(SELECT * FROM t OFFSET 0) AS whole")) for query in LATEST]
    life.counts["latest values beside cold rows"] += life.gateway.holds("bool_or(cold_rows > 0) FROM ced.tables")
    life.set_link("down")
    for query, rows in zip(LATEST, expected):
        expect(life.run(query.format("t")), rows, query)
    life.run("COMMIT")
    return True


@event(3, archived=True)
def mistake(life):
    """It reaches the archive and perhaps the rollups, and new rows come, before anybody notices."""
    life.settle()
    before = life.check()
    since = life.cloud.run("SELECT clock_timestamp()")[0]
    kind = life.random.choice(("DELETE", "TRUNCATE", "retention"))
    if kind == "retention":
        right = life.options["t"].get("retention")
        life.set_option("t", "retention", "6 m")
        life.settle()
        life.set_option("t", "retention", right)
    else:
        life.run("TRUNCATE t" if kind == "TRUNCATE" else f"DELETE FROM t WHERE {some_rows(life)}")
    removed = len(before) - int(life.run("SELECT count(*) FROM t")[0])
    if life.random.random() < 0.5:
        life.run("SELECT ced.refresh('daily')")
    life.sync()
    ingest(life)

    # Retention may still have been at work on the last two days, and takes what comes back again.
    is_still = "retention" not in life.options["t"]
    if removed and is_still:
        expect(life.archive_of(since), before, "the archive's past")
    life.set_link(life.random.choice(LINKS))
    undelete = f"SELECT ced.undelete('t', '{since}')"
    counts = life.insist(undelete) + life.insist(undelete)
    if is_still and counts != (str(removed), "0"):
        raise Wrong(f"ced.undelete returns {counts} after {removed} rows were removed")
    life.counts[f"mistakes with {kind}"] += removed > 0
    life.check()


def definitions(life):
    return life.run("SELECT ftrelid::regclass, unnest(ftoptions) FROM pg_foreign_table UNION ALL "
                    "SELECT conrelid::regclass, pg_get_constraintdef(oid) FROM pg_constraint "
                    "WHERE connamespace = 'public'::regnamespace UNION ALL "
                    "SELECT relation, pg_get_viewdef(definition) FROM ced.rollups")


def rebuild_bare(life, before):
    life.create_server()
    life.set_link(life.random.choice(LINKS))
    if len(life.insist("SELECT * FROM ced.rebuild('plant')")) != len(TABLES):
        raise Wrong("ced.rebuild does not return a row for each table")
    expect(definitions(life), before, "the rebuilt gateway")


def retire(life):
    """Nothing is on its way to the archive, and nothing will be."""
    load(life, 2, 2, 1, 0)
    life.settle()
    life.check()
    before = definitions(life)
    life.sync()
    life.any_may_be_cold = life.archived
    return before


@event(2, archived=True)
def rebuild(life):
    before = retire(life)
    life.scrap()
    rebuild_bare(life, before)
    life.check()


def take_copy(life):
    life.set_link("up")
    options = {table: dict(options) for table, options in life.options.items()}
    if life.random.random() < 0.25:
        life.log.append("-- a base backup")
        return ask(f"backup {life.gateway.pg.port.decode()}"), None, options
    life.log.append("-- a dump")
    return None, tool("pg_dump", "--no-sync", life.gateway.conninfo), options


@event(1.5, archived=True)
def back_up(life):
    life.copy = take_copy(life)


@event(2)
def restore(life):
    """From an older copy, the gateway catches up with its archive, or refuses to and is rebuilt."""
    before = retire(life)
    is_old = life.copy is not None
    (base_backup, dump, options), life.copy = life.copy or take_copy(life), None
    if base_backup:
        life.restore_base_backup(base_backup)
    else:
        life.scrap()
        life.log.append("-- the dump is restored")
        tool("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", life.gateway.conninfo, data=dump)
    life.counts[f"restores of {'a base backup' if base_backup else 'a dump'}"] += 1
    recovery = life.random.choice(("SELECT ced.rebuild('plant')",
                                   "; ".join(f"SELECT ced.recover('{t}')" for t in TABLES)))
    has_old_retention = any(options[t].get("retention") not in (None, life.options[t].get("retention")) for t in TABLES)
    if life.archived and life.attempt(recovery, ("23000",) * is_old + ("42P16",) * has_old_retention) is None:
        life.scrap()
        rebuild_bare(life, before)
    else:
        life.options = options
        life.counts["recoveries of an older copy"] += is_old
    life.check()


def live(life, repeats, without):
    """Every event comes once, and so many come again."""
    menu = [(function, weight) for function, weight, archived in EVENTS
            if (life.archived or not archived) and function.__name__ not in without]
    events = [function for function, _ in menu] + life.random.choices(*zip(*menu), k=repeats)
    life.random.shuffle(events)
    backfill(life)
    for function in events:
        life.log.append(f"-- {function.__name__}")
        life.counts[f"event {function.__name__}"] += function(life) is not False
    life.settle()
    life.check()
