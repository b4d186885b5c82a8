# pg_dump and pg_dumpall carry every row once, or say that they do not.
use strict;
use warnings;

use CedTest qw(new_node link_edge);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('edge', conf => 'ced.maintenance_delay = -1');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $odd = q{"Odd ""schema"".ü"."it's a	table"};
my @tables = ('readings', $odd, 'ONLY early', 'late', 'ONLY parent', 'child');
my $warning = qr/holds the rows of all ced_fdw tables or of none/;
local $ENV{PGPORT} = $node->port;
local $ENV{PGCLIENTENCODING} = 'UTF8';

sub sql { return $node->safe_psql('postgres', shift) }

# Returns whether the command succeeded, and its messages.
sub run
{
	my (@command) = @_;
	my $succeeded = IPC::Run::run(\@command, '>', \my $out, '2>', \my $err);

	note "@command\n$err";
	return ($succeeded ? 'succeeds' : 'fails', $err);
}

sub quietly
{
	my (@command) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join('', run(@command)), 'succeeds', "@command" =~ s/\Q$folder\E\///gr);
}

sub dump_to
{
	my ($file, @options) = @_;
	return ('pg_dump', '--no-sync', '-f', "$folder/$file", '-d', 'postgres', @options);
}

sub replay
{
	my ($file, @options) = @_;
	return ('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$folder/$file", '-d', 'copy', @options);
}

sub digest
{
	my ($database, @chosen) = @_;
	return $node->safe_psql($database,
		join '', map { "SELECT count(*), sum(hashtext(t::text)) FROM (TABLE $_) AS t;" } @chosen);
}

sub fresh_copy
{
	my ($setup) = @_;

	sql('DROP DATABASE IF EXISTS copy; CREATE DATABASE copy STRATEGY file_copy');
	$node->safe_psql('copy', $setup) if $setup;
	return;
}

link_edge($node);
sql(<<"SQL");
CREATE TYPE mood AS ENUM ('calm', 'müde');
CREATE TYPE place AS (name text, mood mood);
CREATE FOREIGN TABLE readings (secret text, time timestamptz NOT NULL, device text, temp float8, moods mood[],
		place place, doc jsonb, price numeric(8, 2), twice float8 GENERATED ALWAYS AS (temp * 2) STORED)
	SERVER plant OPTIONS (series_columns 'device', chunk_rows '1024');
CREATE TABLE readings_heap (LIKE readings INCLUDING GENERATED);
CREATE SCHEMA "Odd ""schema"".ü";
CREATE FOREIGN TABLE $odd (time timestamp, "a,""b" text, "NULL" bytea) SERVER plant;
INSERT INTO $odd VALUES ('infinity', E'tab\\t\\\\.\\n', '\\x00ff'), ('2025-01-01', NULL, '');
CREATE TABLE parted (time timestamptz NOT NULL, n integer) PARTITION BY RANGE (n);
CREATE FOREIGN TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (50) SERVER plant;
CREATE FOREIGN TABLE late PARTITION OF parted DEFAULT SERVER plant;
INSERT INTO parted SELECT '2025-01-01', generate_series(1, 80);
ALTER TABLE late ADD CHECK (n > 70) NOT VALID;
CREATE FOREIGN TABLE parent (time timestamptz) SERVER plant;
CREATE FOREIGN TABLE child (n integer) INHERITS (parent) SERVER plant;
INSERT INTO parent VALUES ('2025-01-01');
INSERT INTO child VALUES ('2025-01-02', 2);
CREATE FOREIGN TABLE empty (time timestamptz) SERVER plant;
CREATE MATERIALIZED VIEW summary AS SELECT count(*) FROM parted;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER refuse BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION refuse();
SQL
sql(<<"SQL") for qw(readings readings_heap);
INSERT INTO $_ SELECT 'hush', timestamptz '2025-01-01' + i * interval '1 s', 'press-' || i % 3, nullif(i % 400, 0) / 4.0,
	'{calm,müde}', ('Köln', 'müde')::place, jsonb_build_object('é', i % 5), i % 7 FROM generate_series(1, 8500) AS i;
INSERT INTO $_ (time, device, temp) VALUES ('2025-02-01', 'gone', 1), ('2025-02-01', 'kept', 'NaN');
ALTER TABLE $_ DROP secret, ADD unit text DEFAULT '°C', ADD rpm integer DEFAULT 7, ADD note text;
ALTER TABLE $_ RENAME temp TO heat;
INSERT INTO $_ (time, device, unit, rpm, note) VALUES ('2025-03-01', 'new', NULL, 8, 'n');
DELETE FROM $_ WHERE device = 'gone' OR heat < 10;
UPDATE $_ SET rpm = 9 WHERE heat > 90;
SQL
my $all = digest('postgres', @tables);
my $readings = digest('postgres', 'readings_heap');
is(digest('postgres', 'readings'), $readings, 'the table equals its heap twin');
is(sql(q{SELECT count(*) FROM ced.export() WHERE position('hush' IN data) + position('gone' IN data) > 0}),
	0, 'a dump reveals neither dropped columns nor deleted rows');
is(sql(q{SELECT count(*) FROM ced.export() WHERE position('kept' IN data) > 0}), 1, 'as it would a live value');

# Whole dumps
for my $options ([], [qw(--inserts --on-conflict-do-nothing)], [qw(--load-via-partition-root --quote-all-identifiers)])
{
	fresh_copy();
	quietly(dump_to('plain', @$options));
	quietly(replay('plain'));
	is(digest('copy', @tables), $all, "a plain dump (@$options) restores every row");
}
quietly(dump_to('custom', '-Fc'));
quietly('pg_restore', qw(--clean --if-exists -1 -d copy), "$folder/custom");
is(digest('copy', @tables), $all, 'a custom dump replaces them');

fresh_copy();
quietly(dump_to('directory', qw(-Fd -j3)));
quietly('pg_restore', qw(-j3 -d copy), "$folder/directory");
is(digest('copy', @tables), $all, 'a parallel dump and restore');
is($node->safe_psql('copy', 'TABLE summary'), 80, 'fill a materialized view after the tables');

fresh_copy();
quietly(dump_to('schema', '-s'));
quietly(replay('schema'));
is($node->safe_psql('copy', 'SELECT count(*) FROM ced.segments'), 0, 'a schema-only dump has no rows');
quietly(dump_to('data', qw(-a --disable-triggers)));
quietly(replay('data'));
is(digest('copy', @tables), $all, 'a data-only dump adds them, with disabled triggers and a NOT VALID constraint');

# Restores into tables that differ
for my $case (
	[ 'late ADD CHECK (n < 60)', qr/violates check constraint/ ],
	[ 'readings ALTER heat SET NOT NULL', qr/violates not-null constraint/ ],
	[ 'readings DROP note', qr/column "note" of relation "readings" does not exist/ ],
	[ 'readings ALTER rpm TYPE text', qr/column "rpm" of relation "readings" has another type/ ],
	[ 'readings ADD extra integer DEFAULT 1', qr/"extra" of relation "readings" has a default/ ],
	[ 'readings RENAME TO r; CREATE TABLE readings ()', qr/"readings" is not a ced_fdw table/ ])
{
	my $change = "TRUNCATE readings, late; ALTER TABLE $case->[0]";

	like(join('', run('psql', '-Xq1', '-v', 'ON_ERROR_STOP=1', '-c', $change, '-f', "$folder/data", 'copy')),
		qr/^fails.*$case->[1]/s, "a restore fails after ALTER TABLE $case->[0]");
}
like(
	( $node->psql('postgres', q{INSERT INTO ced.dump (relation, encoding, columns, data)
		SELECT relation, encoding, columns, set_byte(data, 9, get_byte(data, 9) # 1) FROM ced.export()}))[2],
	qr/a dumped segment of table "readings" is damaged/,
	'a damaged dump is refused');

like(
	($node->psql('postgres', 'BEGIN; ALTER TABLE ced.dump DISABLE TRIGGER import; INSERT INTO ced.dump SELECT * FROM ced.export()'))[2],
	qr/violates check constraint/,
	'rows cannot be left in ced.dump');

# Outside a transaction block, a table fails alone, as a heap table would.
fresh_copy();
run(replay('schema'));
$node->safe_psql('copy', 'ALTER TABLE early ADD CHECK (n < 40); ALTER TABLE readings DROP note');
like(
	join('', run('pg_restore', qw(-a -d copy), "$folder/custom")),
	qr/^fails.*"note" of relation.*These have not:\npublic.readings: .*\npublic.early: new row/s,
	'a restore names each table that fails');
is(digest('copy', @tables[ 1, 3 .. 5 ]), digest('postgres', @tables[ 1, 3 .. 5 ]), 'and keeps the rows of the others');
is($node->safe_psql('copy', 'SELECT count(*) FROM early'), 0, 'but none of its own');
my ($good_row) = slurp_file("$folder/data") =~ /^(public\.parent\t.*\n)/m;
is( ( $node->psql(
			'copy', "COPY ced.dump FROM STDIN;\n${good_row}half a row\n\\.\nSELECT count(*) FROM ONLY parent",
			on_error_stop => 0))[1],
	1,
	'a broken stream restores nothing, and leaves the session usable');

SKIP:
{
	skip 'NOT NULL cannot be NOT VALID before PostgreSQL 18', 2 if $node->pg_version < 18;
	fresh_copy();
	run(replay('schema'));
	$node->safe_psql('copy', 'ALTER TABLE readings ADD NOT NULL note NOT VALID');
	quietly(replay('data'));
	is(digest('copy', 'readings'), $readings, 'rows may break a NOT NULL constraint that is NOT VALID');
}

# Chosen tables and schemas.  pg_dump and pg_restore show a server's warnings only with -v.
my $types = q{CREATE EXTENSION ced_fdw; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw;
			  CREATE TYPE mood AS ENUM ('calm', 'müde'); CREATE TYPE place AS (name text, mood mood)};
for my $options (
	[qw(-t readings)], [qw(-t *)], [qw(-n public)], [qw(-N ced)], [qw(-T ced.dump)], [qw(-e plpgsql)],
	[qw(-T readings)], [qw(--exclude-table-data=readings)])
{
	like(join('', run(dump_to('part', '-v', @$options))), qr/^succeeds.*$warning/s, "pg_dump @$options warns");
}
unlike(join('', run(dump_to('part', '-v'))), $warning, 'a whole dump does not');
for my $options ([], [qw(-T parent)], [qw(-a -T parent --inserts)], [qw(-t readings -t ced.dump)])
{
	my @command = dump_to('part', '--include-foreign-data=plant', @$options);

	like(join('', run(@command)), qr/^fails.*would hold the rows .* twice/s,
		"--include-foreign-data @$options is refused");
}
like(join('', run(dump_to('part', qw(--include-foreign-data=plant -t parent -t child)))),
	qr/^fails.*children of "parent" twice/s, 'and so it is for a parent');

for my $case (
	[ [qw(-t readings --include-foreign-data=plant)], 'readings' ],
	[ [qw(-n "Odd"* -n ced --include-foreign-data=plant)], $odd ],
	[ [qw(-t readings -t ced.dump)], 'readings' ])
{
	my ($options, $table) = @$case;

	fresh_copy($types);
	run(dump_to('part', @$options));
	is((run(replay('part')))[0] . digest('copy', $table), 'succeeds' . digest('postgres', $table),
		"pg_dump @$options restores its rows once");
}

fresh_copy($types);
quietly('pg_restore', qw(-t readings -d copy), "$folder/custom");
like(join('', run('pg_restore', qw(-v -n ced -t dump -d copy), "$folder/custom")),
	qr/^succeeds.*skipping rows of public.early/s, 'a restore names the tables that it skips');
is(digest('copy', 'readings'), $readings, 'so one table can be taken from a whole dump');

# Changes after pg_dump's snapshot
sub dump_despite
{
	my ($change) = @_;
	my $holder = $node->background_psql('postgres');

	sql(q{CREATE FOREIGN TABLE moving (time timestamptz, n integer) SERVER plant;
		  INSERT INTO moving VALUES ('2025-01-01', 1)});
	my $snapshot = $holder->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');
	sql($change);
	my $outcome = join '', run(dump_to('part', "--snapshot=$snapshot", qw(-t moving -t ced.dump)));
	$holder->quit;
	sql('SET client_min_messages = error; DROP FOREIGN TABLE IF EXISTS moving, moved');
	return $outcome;
}
like(dump_despite($_), qr/^fails.*table "moving" was altered or dropped during the dump/s, "$_ fails a running dump")
  for 'DROP FOREIGN TABLE moving', 'ALTER TABLE moving DROP n';
like(
	dump_despite(
		q{ALTER TABLE moving ADD m integer DEFAULT 2; ALTER TABLE moving RENAME n TO k; TRUNCATE moving;
		  INSERT INTO moving VALUES ('2026-01-01', 5); ALTER TABLE moving RENAME TO moved}),
	qr/^succeeds/,
	'other changes do not');
fresh_copy($types);
run(replay('part'));
is($node->safe_psql('copy', 'TABLE moving'), '2025-01-01 00:00:00+00|1', 'and the dump has the table as it was');

# More rows than one segment holds
sql('DROP DATABASE copy; CREATE DATABASE wide');
$node->safe_psql(
	'wide', qq{$types;
	CREATE FOREIGN TABLE wide (time bigint, n integer) SERVER plant OPTIONS (time_column 'time');
	INSERT INTO wide SELECT i, i % 9 FROM generate_series(1, 9000) AS i;
	INSERT INTO wide SELECT i, i % 7 FROM generate_series(9001, 24000) AS i;
	DELETE FROM wide WHERE n = 3;
	ALTER TABLE wide @{[ join ',', map { "ADD c$_ integer DEFAULT $_" } 1 .. 500 ]}});
is($node->safe_psql('wide', 'SELECT count(*) FROM ced.export()'), 2, 'a large table is dumped in pieces');
fresh_copy();
quietly(dump_to('plain', '-d', 'wide'));
quietly(replay('plain'));
my $sums = 'SELECT count(*), sum(time * n), sum(c500) FROM wide';
is($node->safe_psql('copy', $sums), $node->safe_psql('wide', $sums), 'which add up');
sql('DROP DATABASE wide');

# Another encoding, and an owner who is no superuser
sql(q{CREATE ROLE keeper LOGIN; CREATE ROLE stranger LOGIN;
	  CREATE DATABASE latin OWNER keeper ENCODING LATIN1 LOCALE 'C' TEMPLATE template0});
$node->safe_psql(
	'latin', q{
	CREATE EXTENSION ced_fdw;
	GRANT USAGE ON FOREIGN DATA WRAPPER ced_fdw TO keeper;
	SET ROLE keeper;
	CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw;
	CREATE TYPE mood AS ENUM ('müde');
	CREATE FOREIGN TABLE "Größe" (time timestamptz, "né" text, v varchar(3), tags text[], doc jsonb, mood mood)
		SERVER plant;
	INSERT INTO "Größe" VALUES ('2025-01-01', 'Köln', 'äöü', '{é}', '{"ß": "°"}', 'müde')});
my $row = '2025-01-01 00:00:00+00|Köln|äöü|{é}|{"ß": "°"}|müde';
{
	delete local $ENV{PGCLIENTENCODING};
	quietly(dump_to('latin', qw(-d latin -U keeper --no-comments --no-acl --exclude-table-data=ced.edge)));
}
fresh_copy(q{CREATE EXTENSION ced_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER ced_fdw TO keeper;
			 ALTER DATABASE copy OWNER TO keeper});
quietly(replay('latin', qw(-U keeper)));
is($node->safe_psql('copy', 'TABLE "Größe"'), $row, 'an owner moves a table from LATIN1 to UTF8');
like(join('', run(dump_to('part', qw(-d copy -U stranger)))),
	qr/^fails.*permission denied for foreign table Größe/s, 'another role cannot dump it');
like(
	( $node->psql('copy', q{CREATE TEMP TABLE saved AS SELECT * FROM ced.export(); GRANT SELECT ON saved TO stranger;
							SET ROLE stranger; INSERT INTO ced.dump TABLE saved}))[2],
	qr/must be owner/,
	'or restore into it');

# The whole cluster
my $other = new_node('other');
sql('DROP DATABASE copy');
quietly('pg_dumpall', '--no-sync', '-f', "$folder/all");
my (undef, $messages) = run('psql', '-Xq', '-p', $other->port, '-f', "$folder/all", 'postgres');
is($messages =~ s/^.*already exists.*\n//gmr, '', 'pg_dumpall restores');
$node = $other;
is(digest('postgres', @tables) . $other->safe_psql('latin', 'TABLE "Größe"'), $all . $row, 'every database');

done_testing();
