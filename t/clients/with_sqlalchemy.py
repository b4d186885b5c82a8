"""Follows the manual's recipe for Alembic, and compares the table with one that stayed a heap."""
from datetime import datetime, timedelta, timezone

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata, produce_migrations, render_python_code
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

from checks import check, check_same, recipe

START = datetime(2025, 1, 1, tzinfo=timezone.utc)


def definitions(title, **names):
    exec(recipe(title), names)
    return names


def use_orm(connection, Reading):
    session = orm.Session(connection)
    session.add_all(Reading(time=START + timedelta(minutes=i), device=f"press-{i % 3}", temp=i % 40 / 4, rpm=i)
                    for i in range(200))
    session.get(Reading, {"device": "press-1", "time": START + timedelta(minutes=1)}).temp = 99
    session.delete(session.get(Reading, {"device": "press-0", "time": START}))
    for _ in range(2):
        session.merge(Reading(time=START, device="oven", temp=200))
    yield "add, get, delete and merge", session.query(Reading).count()
    try:
        with session.begin_nested():
            session.execute(sa.insert(Reading).values(time=START, device="oven"))
    except sa.exc.IntegrityError as error:
        yield "a duplicate", error.orig.pgcode
    rows = [{"time": START, "device": name, "temp": 1} for name in ("oven", "kiln")]
    insert = postgresql.insert(Reading).values(rows)
    upsert = insert.on_conflict_do_update(index_elements=["device", "time"],
                                          set_={"temp": Reading.temp + insert.excluded.temp})
    yield "an upsert", session.execute(upsert.returning(Reading.temp)).all()
    yield "update", session.query(Reading).filter(Reading.rpm > 150).update({"temp": Reading.temp * 2})
    hour = sa.func.date_trunc("hour", Reading.time)
    yield "windows", session.query(hour, sa.func.avg(Reading.temp)).group_by(hour).order_by(hour).all()
    yield "with_for_update", session.query(Reading.temp).filter_by(device="oven").with_for_update().all()
    yield "yield_per", list(session.query(Reading.temp).order_by(Reading.time, Reading.device).yield_per(30))
    session.commit()
    reflected = sa.Table("readings", sa.MetaData(), autoload_with=connection)
    yield "reflection", [(column.name, str(column.type), column.nullable) for column in reflected.c]


def autogenerate(context, metadata):
    """Returns the body of the next revision, having run it."""
    body = render_python_code(produce_migrations(context, metadata).upgrade_ops)
    revision = {"op": Operations(context), "sa": sa, "postgresql": postgresql}
    exec(f"def upgrade():\n    {body}", revision)
    revision["upgrade"]()
    return body


def run(database):
    with sa.create_engine(f"postgresql:///{database}").begin() as connection:
        def contents():
            return connection.execute(sa.text("SELECT t::text FROM readings AS t ORDER BY 1")).all()

        model = definitions("models.py")
        metadata = model["Base"].metadata
        table = model["Reading"].__table__
        definitions("env.py", connection=connection)
        context = MigrationContext.configure(connection, opts={"compare_type": True, "compare_server_default": True})
        op = Operations(context)
        autogenerate(context, metadata)
        if database == "ours":
            definitions("In the revision", op=op)
        foreign = connection.execute(sa.text("TABLE pg_foreign_table")).all()
        check(len(foreign) == (database == "ours"), f"Alembic: the table's kind in {database}")
        check(compare_metadata(context, metadata) == [], f"Alembic: nothing is left to generate in {database}")
        yield from use_orm(connection, model["Reading"])

        table.comment = "from the presses"
        table.c.rpm.type = sa.BigInteger()
        table.c.temp.type = sa.Numeric(6, 1)
        table.c.temp.nullable = False
        table.append_column(sa.Column("state", sa.Text, server_default="on", comment="of the motor"))
        yield "autogenerate", (sorted(autogenerate(context, metadata).splitlines()), contents())
        check(compare_metadata(context, metadata) == [], f"Alembic: the revision is complete in {database}")

        state = postgresql.ENUM("on", "off", name="state")
        state.create(connection)
        op.alter_column("readings", "state", server_default=None)
        op.alter_column("readings", "state", type_=state, postgresql_using="state::state")
        op.execute("ALTER TYPE state RENAME VALUE 'on' TO 'running'")
        yield "postgresql_using, and an enum's label", contents()
        op.alter_column("readings", "device", new_column_name="machine")
        op.create_check_constraint("sane", "readings", "temp < 1000")
        op.drop_column("readings", "rpm")
        op.drop_table_comment("readings")
        yield "other operations", contents()
        yield "drop_table", (autogenerate(context, sa.MetaData()), sa.inspect(connection).has_table("readings"))


check_same("SQLAlchemy", list(run("heap")), list(run("ours")))
