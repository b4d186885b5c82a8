"""The table of a history, "t", and its heap twin."""
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Optional

# The role of each session.  The last session does the upkeep.
ROLES = ("owner", "owner", "editor", "collector", "owner")
UPKEEP = len(ROLES) - 1

COLUMNS = "time timestamp NOT NULL, dev int, v int, id int"
DEVICES = (0, 1, 2, None)

FUNCTIONS = """
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'trigger % % % %', TG_WHEN, TG_OP, OLD, NEW;
    IF TG_OP = 'UPDATE' AND NEW.v % 5 = 0 THEN NEW.v := NEW.v + 2; END IF;
    RETURN CASE WHEN coalesce(NEW.v, OLD.v) % 13 <> 12 THEN coalesce(NEW, OLD) END;
END$$;
CREATE TABLE copies (time timestamp, dev int, v int, id int);
CREATE TABLE alarms AS SELECT unnest(ARRAY[0, 0, 0, 1, 2, 2]) AS alarm;
ANALYZE alarms;
GRANT ALL ON copies, alarms TO PUBLIC"""

# What the option "duplicates" does where ON CONFLICT cannot say it.  Returns the row if it counts as inserted.
# A failed INSERT gives up its lock on the table, so the function takes that itself.
TWIN_FUNCTIONS = """
CREATE FUNCTION is_stored(r copies) RETURNS bool LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN EXISTS (SELECT FROM t WHERE t::text = r::text);
END$$;
CREATE FUNCTION resend(r copies, may_replace bool, has_triggers bool) RETURNS SETOF copies LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO t VALUES (r.*);
    IF FOUND THEN RETURN NEXT r; END IF;
EXCEPTION WHEN unique_violation THEN
    LOCK ONLY t IN ROW EXCLUSIVE MODE;
    IF is_stored(r) THEN
        IF has_triggers THEN RAISE NOTICE 'trigger AFTER INSERT % %', NULL, r; END IF;
    ELSIF may_replace THEN
        INSERT INTO t VALUES (r.*) ON CONFLICT (dev, time) DO UPDATE SET v = r.v, id = r.id;
    ELSE
        RAISE;
    END IF;
    RETURN NEXT r;
END$$"""

# Any write makes the maintenance worker visit all tables.
BELL = "CREATE FOREIGN TABLE bell (time timestamptz NOT NULL) SERVER plant"
WAKE_WORKER = "INSERT INTO bell VALUES (now()); TRUNCATE bell"

UPSERT = "ON CONFLICT (dev, time) DO UPDATE SET"


def time_of(second):
    return str(datetime(2020, 1, 1) + timedelta(seconds=second))


class Row(NamedTuple):
    second: int
    dev: Optional[int]
    v: int
    id: int

    def __str__(self):
        return f"('{time_of(self.second)}', {'NULL' if self.dev is None else self.dev}, {self.v}, {self.id})"

    def line(self):
        return f"{time_of(self.second)},{'' if self.dev is None else self.dev},{self.v},{self.id}\n"


def values(rows):
    return ", ".join(map(str, rows))


@dataclass
class Table:
    layout: str  # plain, partitioned, or mixed with a heap partition
    duplicates: str
    triggers: bool
    row_security: bool
    archived: bool
    retention: bool  # so long that only a wrong clock would drop a row of 2020
    generic_plans: bool
    seconds: int  # the sessions compete for so many times of each device
    rows: list

    @classmethod
    def draw(cls, random):
        layout = random.choice(("plain", "plain", "plain", "partitioned", "partitioned", "mixed"))
        seconds = random.choice((1, 2, 3, 8))
        keys = [(second, dev) for second in range(seconds) for dev in DEVICES]
        return cls(layout, random.choice(("keep", "error", "ignore", "replace")[:2 if layout == "mixed" else 4]),
                   triggers=random.random() < 0.35, row_security=layout != "plain" and random.random() < 0.4,
                   archived=random.random() < 0.2, retention=random.random() < 0.5,
                   generic_plans=random.random() < 0.5, seconds=seconds,
                   rows=[Row(*key, random.randrange(12), id) for id, key in enumerate(keys)
                         if id == 0 or random.random() < 0.8])

    @property
    def keyed(self):
        return self.duplicates != "keep"

    @property
    def takes_upserts(self):
        return self.keyed and self.layout != "mixed"

    def hides_rows(self, role):
        return self.row_security and role != "owner"

    def may_replace(self, role):
        return role != "collector" and not self.hides_rows(role) and not self.triggers

    def _store(self, name, definition, is_heap, path):
        if is_heap:
            return [f"CREATE TABLE {name} {definition}",
                    *[f"CREATE UNIQUE INDEX ON {name} (dev, time) NULLS NOT DISTINCT"] * self.keyed]
        archive = f", sync 'archive', keep_local '1 day', path '{path}.{name}'" if self.archived else ""
        retention = ", retention '60 years', max_size '1GB'" if self.retention else ""
        return [f"CREATE FOREIGN TABLE {name} {definition} SERVER plant "
                f"OPTIONS (series_columns 'dev', duplicates '{self.duplicates}'{archive}{retention})"]

    def create(self, is_heap, path, backwards=False):
        if self.layout == "plain":
            sql = self._store("t", f"({COLUMNS})", is_heap, path)
        else:
            sql = [f"CREATE TABLE t ({COLUMNS}) PARTITION BY LIST (dev)",
                   *self._store("t1", "PARTITION OF t FOR VALUES IN (2)", is_heap or self.layout == "mixed", path),
                   *self._store("t2", "PARTITION OF t DEFAULT", is_heap, path)]
            if is_heap and self.takes_upserts:
                sql.append("CREATE UNIQUE INDEX ON t (dev, time) NULLS NOT DISTINCT")
        sql += [f"INSERT INTO t VALUES {values(self.rows[::-1 if backwards else 1])}",
                "GRANT SELECT, INSERT, UPDATE, DELETE ON t TO editor", "GRANT INSERT ON t TO collector"]
        if self.row_security:
            sql += ["ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY p ON t USING (dev IS DISTINCT FROM 1)"]
        if self.triggers:
            sql += [f"CREATE TRIGGER note_{when} {when} INSERT OR UPDATE OR DELETE ON t "
                    "FOR EACH ROW EXECUTE FUNCTION note()" for when in ("BEFORE", "AFTER")]
        return sql

    def prepare(self, role):
        """What a session runs first."""
        return [f"SET ROLE {'NONE' if role == 'owner' else role}",
                f"SET plan_cache_mode = {'force_generic_plan' if self.generic_plans else 'auto'}",
                "PREPARE total AS SELECT count(*), sum(v) FROM t WHERE dev = $1",
                "PREPARE raise AS UPDATE t SET v = v + 1 WHERE dev = $1 AND time >= $2",
                *[f"PREPARE put AS INSERT INTO t VALUES ($1, $2, $3, $4) {UPSERT} v = excluded.v"] * self.takes_upserts]
