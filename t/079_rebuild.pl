# Paths are fixed and can be renamed, and one call makes a bare gateway or a promoted standby whole.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud days_of_rows digest $COLUMNS);
use CedTest qw(new_node link_edge talk_to sql error_of becomes);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my $rebuild = q{SET client_min_messages = warning;
	SELECT string_agg(relation || ' ' || rows || CASE WHEN created THEN ' new' ELSE '' END, ', ' ORDER BY relation::text COLLATE "C") FROM ced.rebuild('plant')};

sub bare_gateway
{
	my ($name) = @_;
	my $node = new_node($name, allows_streaming => 1, conf => "cluster_name = '15/main'\nced.archive_delay = -1\nced.maintenance_delay = 10ms");

	link_edge($node, $cloud->port);
	$node->safe_psql('postgres', q{
		ALTER SERVER plant OPTIONS (path 'root.plant.gw1', sync 'archive');
		ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS (password_required 'false');
		CREATE ROLE alice; GRANT USAGE ON FOREIGN SERVER plant TO alice; CREATE SCHEMA AUTHORIZATION alice});
	return $node;
}

sub options_of { return sql("SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = '$_[0]'::regclass") }
sub paths { return $cloud->safe_psql('postgres', q{SELECT string_agg(path, ' ') FROM ced.archives WHERE path ~ 'readings'}) }
sub sync_all { return sql(q{SELECT FROM (SELECT ced.sync(ftrelid) FROM pg_foreign_table WHERE 'sync=archive' = ANY (ftoptions) OFFSET 0) s}) }

my $old = bare_gateway('old');
talk_to($old);

# Defaults
sql(qq{CREATE FOREIGN TABLE readings ($COLUMNS) SERVER plant OPTIONS (series_columns 'tag', duplicates 'ignore', keep_local '10 days');
	CREATE FOREIGN TABLE alice.readings (time date) SERVER plant OPTIONS (sync 'off');
	CREATE SERVER lone FOREIGN DATA WRAPPER ced_fdw;
	CREATE FOREIGN TABLE plain (time date) SERVER lone OPTIONS (sync 'archive'); ALTER FOREIGN TABLE plain RENAME TO renamed});
like(options_of('readings'), qr/path=root.plant.gw1.readings,sync=archive/, 'a table gets the defaults of its server');
is(options_of('alice.readings'), '{sync=off,path=root.plant.gw1.alice.readings}', 'but not the path of its namesake');
is(options_of('renamed'), sql(q{SELECT '{sync=archive,path=root.' || system_identifier || '.postgres.public.plain}' FROM pg_control_system()}),
	'without them, the path is this cluster\'s alone, and stays');
like(error_of($old, "ALTER SERVER plant OPTIONS (SET $_)"), qr/22023/, "$_ is refused") for q{path 'root.*'}, q{path 'root.'}, q{sync 'yes'};
like(error_of($old, q{DROP FOREIGN TABLE renamed, alice.readings; SELECT ced.rebuild('lone')}), qr/55000: .*no option "path"/, 'a rebuild needs a path');

# A rename
sql('INSERT INTO readings ' . days_of_rows(30, 5, 10_000) . q{; SELECT ced.sync('readings')});
becomes($old, 'SELECT cold_rows FROM ced.tables', 10_000, 'rows are cold');
my $rows = digest($old, 'readings');
$old->backup('base');
sql(q{BEGIN; ALTER FOREIGN TABLE readings OPTIONS (SET path 'root.plant.gw9.readings'); SET client_min_messages = error; SELECT ced.sync('readings'); ROLLBACK});
is(paths(), 'root.plant.gw1.readings', 'a new path can be rolled back');
like(error_of($old, q{ALTER FOREIGN TABLE readings OPTIONS (SET path 'root.other.readings'); SELECT ced.sync('readings')}),
	qr/42501: .*cannot move/, 'it needs a grant');
is(digest($old, 'readings'), $rows, 'and cold rows are read meanwhile');
is(sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET path 'root.plant.gw2.readings'); SELECT ced.sync('readings'); SELECT cold_rows FROM ced.tables}),
	"0\n10000", 'a rename moves no rows');
is(paths() . digest($cloud, 'fleet'), "root.plant.gw2.readings$rows", 'and the fleet has each once');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($old, 'base', has_streaming => 1);
$old->stop;
$standby->start;
is(digest($standby, 'readings'), $rows, 'a standby that knows only the old path reads them too');
$old->start;
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET path 'root.plant.gw1.readings')});

# All that a description holds
sql(q{
	CREATE SCHEMA "Line 2";
	CREATE FOREIGN TABLE "Line 2"."odd.name" (
		id bigserial, n int GENERATED ALWAYS AS IDENTITY, t bigint NOT NULL, "Tag" varchar(8) COLLATE "C" DEFAULT 'it''s',
		v numeric(6, 2) CONSTRAINT sane CHECK (v > -1 AND "Tag"::text = ANY (ARRAY['a', 'it''s'])), seen timestamptz DEFAULT now(),
		twice numeric GENERATED ALWAYS AS (v * 2) STORED)
	SERVER plant OPTIONS (time_column 't', time_unit 'ms', series_columns '"Tag"', duplicates 'replace', retention '100 years');
	INSERT INTO "Line 2"."odd.name" (t, v) VALUES (1, 1), (2, 50);
	ALTER FOREIGN TABLE "Line 2"."odd.name" ADD CONSTRAINT small CHECK (v < 10) NOT VALID, ADD later int DEFAULT 7;
	CREATE TABLE events (time timestamptz NOT NULL, site text, v int CHECK (v > 0)) PARTITION BY LIST (lower(site));
	CREATE TABLE events_a PARTITION OF events FOR VALUES IN ('a', NULL) PARTITION BY RANGE (time);
	CREATE FOREIGN TABLE events_a1 PARTITION OF events_a FOR VALUES FROM (MINVALUE) TO ('2025-01-01Z') SERVER plant;
	CREATE FOREIGN TABLE events_rest PARTITION OF events DEFAULT SERVER plant;
	INSERT INTO events VALUES ('2024-01-01Z', 'A', 1), ('2024-01-01Z', 'b', 2);
	SET ROLE alice; CREATE FOREIGN TABLE alice.own (time date) SERVER plant; INSERT INTO alice.own VALUES ('2025-01-01')});

# Rollups: of an archived table, of that rollup, and of a table that is not archived
sql(q{
	CREATE FOREIGN TABLE raw (time timestamptz, v int) SERVER plant;
	CREATE FOREIGN TABLE local (time timestamptz, v int) SERVER plant OPTIONS (sync 'off');
	INSERT INTO raw SELECT date_trunc('day', now()) - i * interval '10 min', 1 FROM generate_series(1, 144 * 20) AS i;
	INSERT INTO local TABLE raw;
	SELECT ced.create_rollup('hourly', $$SELECT date_trunc('hour', time) AS time, count(*) AS n FROM raw GROUP BY 1$$);
	SELECT ced.create_rollup('daily', $$SELECT ced.time_bucket('1 day', time) AS time, sum(n) AS n FROM hourly GROUP BY 1$$);
	SELECT ced.create_rollup('kept', $$SELECT date_trunc('day', time) AS time, count(*) FILTER (WHERE v > 0) AS n FROM local GROUP BY 1$$);
	ALTER FOREIGN TABLE raw OPTIONS (retention '10 days')});
becomes($old, 'SELECT count(*) < 144 * 15 FROM raw', 't', 'retention has dropped raw rows');
sql(q{ALTER FOREIGN TABLE raw OPTIONS (DROP retention)});
my $raw = sql('SELECT count(*) FROM raw');
sync_all();

# A planned promotion.  The record of the last shipment is lost, and later changes were not shipped.
sql(q{INSERT INTO events VALUES ('2024-01-02Z', 'a', 3); BEGIN; SELECT ced.sync('events_a1'); ROLLBACK;
	UPDATE events SET v = 4 WHERE v = 3; DELETE FROM readings WHERE tag = 1; INSERT INTO readings VALUES (now(), 1)});
$rows = digest($old, 'readings');
$old->wait_for_catchup($standby);
$old->stop;
$standby->promote;
talk_to($standby);
my $counts = join ', ', map { "$_ new" } '"Line 2"."odd.name" 2', 'alice.own 1', 'daily 20', 'events_a1 2', 'events_rest 1', 'hourly 480',
  'kept 20', "raw $raw", 'readings 8001';
is(sql($rebuild), $counts =~ s/ new//gr, 'one call has a promoted standby write all its archives');
sync_all();
is(digest($standby, 'readings') . digest($cloud, 'fleet'), $rows x 2, 'and no row is lost');

sub schema_of
{
	my ($node) = @_;
	my ($text) = run_command([ 'pg_dump', '-s', '-d', $node->connstr('postgres') ]);

	# The order of options and statements does not matter, nor does the state of rollups.
	return join "\n", sort grep { !/^(--|\\|$)|SERVER lone|^ced_(?!server|query|rollup|zone)/ } map { s/^WITH \(|[,;)]+$//gr } split /\n|, /, $text;
}
my $schema = schema_of($standby);
$standby->stop;

my $new = bare_gateway('new');
talk_to($new);
is($new->safe_psql('postgres', "SET ROLE alice; $rebuild" =~ s/warning/error/r), 'own 1 new', 'a role rebuilds only its own tables');
is(sql("DROP FOREIGN TABLE alice.own; $rebuild"), $counts, 'a superuser rebuilds all');
is(schema_of($new), $schema, 'with their owners, options, constraints and partitions');
is(digest($new, 'readings'), $rows, 'and their rows');
is(sql(q{INSERT INTO "Line 2"."odd.name" (t, v) VALUES (3, 3); SELECT array_agg((id, n, twice, later) ORDER BY t) FROM "Line 2"."odd.name"}),
	'{"(1,1,2.00,7)","(2,2,100.00,7)","(3,3,6.00,7)"}', 'sequences go on');
is(sql($rebuild), $counts =~ s/ new//gr =~ s/name" 2/name" 3/r, 'a second call changes nothing');
is(sql(q{SELECT FROM ced.refresh('hourly', NULL, NULL); SELECT FROM ced.refresh('daily', NULL, NULL); SELECT FROM ced.refresh('kept', NULL, NULL);
	INSERT INTO raw VALUES (now(), 1); SELECT FROM ced.refresh('hourly'); SELECT FROM ced.refresh('daily');
	SELECT (SELECT sum(n) FROM hourly), (SELECT sum(n) FROM daily), (SELECT sum(n) FROM kept)}),
	'2881|2881|2880', 'rollups follow their sources, and keep the history that those lack');
like(error_of($new, q{BEGIN; DROP FOREIGN TABLE kept;
		SELECT ced.create_rollup('kept', $$SELECT date_trunc('week', time) AS time, count(*) AS n FROM local GROUP BY 1$$); SELECT ced.recover('kept')}),
	qr/42P16: .*another query/, 'a rollup with another query is refused');

# What the cloud says must give nobody a right.
sql(q{CREATE TABLE secret (time date) PARTITION BY RANGE (time); SET ROLE alice;
	CREATE FUNCTION alice.f(int) RETURNS int IMMUTABLE RETURN 1; CREATE DOMAIN alice.d AS int});
for my $case (
	[ q{v text DEFAULT pg_read_file('PG_VERSION')}, 'calls function pg_read_file' ],
	[ q{v text DEFAULT current_setting('data_directory')}, 'calls function current_setting' ],
	[ q{v int CHECK (alice.f(v) > 0)}, 'calls function alice.f' ],
	[ q{v alice.d}, q{another role's type} ])
{
	my ($column, $reason) = @$case;
	my $create = "CREATE FOREIGN TABLE sly (time date, $column) SERVER plant;";

	sql(qq{$create INSERT INTO sly VALUES ('2025-01-01'); SELECT ced.sync('sly'); DROP FOREIGN TABLE sly});
	like(error_of($new, $rebuild), qr/42501: .*$reason.*create the table yourself/s, "$column is not taken from the cloud");
	like(sql("$create $rebuild; DROP FOREIGN TABLE sly"), qr/sly 1/, 'but the user can declare it');
	$cloud->safe_psql('postgres', q{SELECT ced.drop_archive('root.plant.gw1.sly')});
}
sql(q{CREATE FOREIGN TABLE sly PARTITION OF secret DEFAULT SERVER plant; INSERT INTO sly VALUES ('2025-01-01'); SELECT ced.sync('sly');
	DROP FOREIGN TABLE sly; CREATE TABLE hidden PARTITION OF secret FOR VALUES FROM ('2030-01-01') TO (MAXVALUE)});
like(error_of($new, $rebuild), qr/42501: .*"public.secret" as a parent/, 'nor does the cloud choose a parent with other rows');

done_testing();
