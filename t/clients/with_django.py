"""Follows the manual's recipe for Django, and compares the table with one that stayed a heap."""
import io
import sys
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from django.db import IntegrityError, connections, migrations, models, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Avg, Count, F, Max, OuterRef, Subquery
from django.db.models.functions import TruncHour

from checks import check, check_same, recipe

START = datetime(2025, 1, 1, tzinfo=timezone.utc)


class Router:
    """Database "heap" skips the migrations that belong to no model."""

    def allow_migrate(self, db, app_label, model_name=None, **hints):
        return model_name is not None or db != "heap"


def rows_of(db, query):
    with connections[db].cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall()


def use_models(db):
    from plant.models import Machine, Reading

    readings = Reading.objects.using(db)
    presses = [Machine.objects.using(db).create(name=f"press-{i}") for i in range(3)]
    made = readings.bulk_create(Reading(time=START + timedelta(minutes=i), machine=presses[i % 3], temp=i % 40 / 4)
                                for i in range(300))
    yield "bulk_create", [reading.pk for reading in made]

    one = readings.create(time=START - timedelta(days=1), machine=presses[0], temp=1)
    one.temp = 2
    one.save()
    yield "create and save", readings.values().get(pk=one.pk)
    try:
        with transaction.atomic(db):
            readings.create(time=START, machine=presses[0], temp=0)
    except IntegrityError as error:
        yield "a duplicate", error.__cause__.pgcode
    readings.bulk_create([Reading(time=START, machine=press, temp=-1) for press in presses], ignore_conflicts=True)
    yield "ignore_conflicts", readings.filter(temp=-1).count()
    later = START + timedelta(days=9)
    yield "get_or_create", [readings.get_or_create(time=later, machine=presses[1], temp=3)[1] for _ in range(2)]
    yield "update_or_create", readings.update_or_create(time=START, machine=presses[0], defaults={"temp": 7})[1]
    yield "update", readings.filter(machine__name="press-1", temp__lt=3).update(temp=F("temp") + 0.5)
    for reading in made[:20]:
        reading.temp = reading.pk
    readings.bulk_update(made[:20], ["temp"])
    yield "bulk_update", list(readings.filter(pk__in=[1, 20, 21]).order_by("pk").values())
    hours = readings.values("machine__name", hour=TruncHour("time")).annotate(Avg("temp"), n=Count("*"))
    yield "windows", list(hours.order_by("hour", "machine__name"))
    yield "latest", readings.filter(machine=presses[2]).latest("time").temp
    newest = Reading.objects.filter(machine=OuterRef("pk")).order_by("-time").values("temp")[:1]
    machines = Machine.objects.using(db).annotate(temp=Subquery(newest), top=Max("reading__temp"))
    yield "a subquery", list(machines.order_by("pk").values())
    yield "iterator", list(readings.order_by("pk").values_list().iterator(chunk_size=70))
    yield "delete", (one.delete(), readings.filter(time__gt=START + timedelta(hours=4)).delete(), presses[2].delete())
    for command in ("dumpdata", "sqlflush"):
        output = io.StringIO()
        call_command(command, database=db, stdout=output)
        yield command, sorted(output.getvalue().replace("}}, ", "}}\n").strip("[]").split())


CHANGES = [
    migrations.AddField("reading", "rpm", models.SmallIntegerField(default=5)),
    migrations.AddField("reading", "note", models.CharField(max_length=8, null=True)),
    migrations.AddField("reading", "cycles", models.PositiveIntegerField(default=0)),
    migrations.AlterField("reading", "rpm", models.BigIntegerField(default=5)),
    migrations.AlterField("reading", "note", models.CharField(max_length=4, default="12")),
    migrations.AlterField("reading", "note", models.IntegerField()),
    migrations.AlterField("reading", "temp", models.DecimalField(max_digits=6, decimal_places=1, null=True)),
    migrations.AlterField("reading", "id", models.AutoField(primary_key=True)),
    migrations.AddConstraint("reading", models.CheckConstraint(check=models.Q(temp__lt=1000), name="sane")),
    migrations.RemoveConstraint("reading", "sane"),
    migrations.RenameField("reading", "time", "taken"),
    migrations.RenameField("reading", "machine", "source"),
    migrations.RemoveField("reading", "cycles"),
    migrations.RenameModel("reading", "sample"),
]


def migrate(db):
    state = MigrationLoader(connections[db]).project_state()
    for change in CHANGES + [migrations.DeleteModel("sample")]:
        migration = migrations.Migration("next", "plant")
        migration.operations = [change]
        with connections[db].schema_editor() as editor:
            state = migration.apply(state, editor)
        tables = {"plant_reading", "plant_sample"} & set(connections[db].introspection.table_names())
        yield change.describe(), [rows_of(db, f"SELECT t::text FROM {name} AS t ORDER BY id") for name in tables]


with tempfile.TemporaryDirectory() as project:
    sys.path.insert(0, project)
    app = Path(project, "plant")
    app.mkdir()
    (app / "__init__.py").touch()
    (app / "models.py").write_text(recipe("plant/models.py"))
    settings.configure(
        INSTALLED_APPS=["plant"], USE_TZ=True, TIME_ZONE="UTC", DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        DATABASE_ROUTERS=[Router()],
        DATABASES={db: {"ENGINE": "django.db.backends.postgresql", "NAME": name}
                   for db, name in (("default", "ours"), ("heap", "heap"))})
    django.setup()
    call_command("makemigrations", "plant", verbosity=0)
    (app / "migrations/0002_ced.py").write_text(recipe("plant/migrations/0002_ced.py"))
    for db in ("heap", "default"):
        for target in ("0002", "zero", "0002"):
            call_command("migrate", "plant", target, database=db, verbosity=0)
    check(rows_of("default", "SELECT unnest(ftoptions) FROM pg_foreign_table ORDER BY 1")
          == [("duplicates=error",), ("series_columns=machine_id",), ('time_column="time"',)],
          "Django: the migration makes a table with a key")
    check(rows_of("heap", "TABLE pg_foreign_table") == [], "Django: and its twin stays a heap")
    check_same("Django", *([*use_models(db), *migrate(db)] for db in ("heap", "default")))
