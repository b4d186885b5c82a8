"""Events of a lifetime that try to make a rollup count a row twice, lose one, or hold one for no reason."""
from events import DAYS, event, some_rows
from lifetime import ROLLUPS, ROW, UNCOUNTED, Wrong

# After these a row may have been counted before, or its window may have lost its fold.
REASONS_TO_HOLD = ("event load_again", "event interleave", "event mistake", "event rebuild", "event restore")


def insert(table, rows):
    """Rows as a connection prints them."""
    values = ", ".join("({}, '{}', {}, {})".format(*row.split(", ")) for row in rows)
    return f"INSERT INTO {table} ({ROW}) VALUES {values}"


def drop_old_rows(life):
    if "retention" not in life.options["t"]:
        life.set_option("t", "retention", "12 days")
        life.allow_loss("t", 12)
    life.settle()


@event(2)
def load_again(life):
    """A file comes a second time, whether or not its rows have been dropped.  Under a key, the twin stays as it is."""
    if life.duplicates == "keep":
        return False
    drop_old_rows(life)
    rows = life.cloud.run(f"SELECT {ROW} FROM twin ORDER BY hashint4(id + {life.next_id}), id LIMIT 20")
    if not rows:
        return False
    again = life.insist(f"{insert('t', rows)} ON CONFLICT DO NOTHING RETURNING id")
    life.counts["dropped rows that came again"] += len(again)
    life.check()

    # They would stay for ever, and deleting them must change no figure.
    if again:
        life.insist(f"DELETE FROM t WHERE id IN ({', '.join(again)})")
    return True


@event(2)
def interleave(life):
    """Late rows between those of their own device."""
    first, life.next_id = life.next_id, life.next_id + 10
    rows = life.cloud.run(f"SELECT {first} - 1 + row_number() OVER (ORDER BY id), "
                          f"time + interval '{1 + first % 6000} us', dev, v "
                          f"FROM twin WHERE {some_rows(life)} ORDER BY id LIMIT 10")
    if not rows:
        return False
    life.insist(insert("t", rows))
    life.cloud.run(insert("twin", rows))
    return True


@event(2)
def recompute(life):
    """That changes no figure, whatever the windows have lost."""
    since = life.random.choice(("NULL", life.ago(life.random.randrange(DAYS))))
    life.insist(f"SELECT ced.refresh('{life.random.choice(list(ROLLUPS))}', {since}, NULL)")
    life.check()


@event(3)
def count_all(life):
    """Without a reason to hold rows, backfills and corrections all arrive."""
    can_repeat = life.archived or life.duplicates != "keep"
    if can_repeat and any(life.counts[reason] for reason in REASONS_TO_HOLD):
        return False
    drop_old_rows(life)
    if (held := life.run(f"SELECT {UNCOUNTED.format('hourly')}")[0]) != "{}":
        raise Wrong(f"hourly holds rows at {held}: {life.run('SELECT last_error FROM ced.rollups')}")
    life.check()
    return True
