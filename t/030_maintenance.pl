# Background maintenance keeps tables in shape by itself, and stays out of the way.
use strict;
use warnings;

use CedTest qw(new_node link_edge preload talk_to sql on_both eventually becomes wait_for same_as_heap);
use List::Util qw(sum0);
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge', conf => "ced.maintenance_delay = 10ms\nlog_min_messages = debug1\nautovacuum = off\nmax_prepared_transactions = 1");
my $resting = PostgreSQL::Test::Utils::tempdir;
my $columns = '(time timestamptz, device integer, n integer)';
my $series = q{SERVER plant OPTIONS (series_columns 'device')};

talk_to($edge);

sub fill
{
	my ($table, $first, $count) = @_;
	return "INSERT INTO $table SELECT to_timestamp(i), i % 7, i FROM generate_series($first, $first + $count - 1) AS i";
}

sub files_are_freed
{
	my ($statement, $table, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $file = sql(fill($table, 0, 9000) . "; SELECT file FROM ced.segments WHERE relation = '$table'::regclass", $database);

	ok(-f $edge->data_dir . "/$file", "$table has a file");
	sql($statement);
	return becomes($edge, "SELECT pg_stat_file('$file', true) IS NULL", 't', "which $statement frees");
}

# A worker takes tables in the order of their creation, so it has been to all others when it
# has analyzed a new one.
sub wait_for_visit
{
	sql("CREATE FOREIGN TABLE newest $columns $series;" . fill('newest', 0, 100));
	wait_for($edge, q{SELECT reltuples = 100 FROM pg_class WHERE relname = 'newest'});
	sql('DROP FOREIGN TABLE newest');
	return;
}

sub pgbench_script
{
	my ($name, $text) = @_;
	my $path = $edge->basedir . "/$name.sql";

	append_to_file($path, $text);
	return ('-f', $path);
}

link_edge($edge);
sql("CREATE TABLE readings_heap $columns; CREATE FOREIGN TABLE readings $columns $series");

# Single rows, out of order
on_both($edge, join ';', map { 'INSERT INTO readings VALUES (to_timestamp(' . $_ * 7919 % 1000 . "), $_ % 7, $_)" } 1 .. 3000);
becomes($edge, 'SELECT segments < 48 FROM ced.tables', 't', 'small segments are merged');
my $writes = 1 + sum0(slurp_file($edge->logfile) =~ /ced_fdw merged (\d+) rows of table "readings"/g) / 3000;
ok($writes > 1.9 && $writes <= 4, sprintf 'which wrote each row %.2f times', $writes);
same_as_heap($edge, 'TABLE readings', '', 'and kept every one');

on_both($edge, join ';', map { fill('readings', $_, 4000) } 1 .. 20);
becomes($edge, 'SELECT files = 1 AND segments < 10 FROM ced.tables', 't', 'overlapping batches become a file');

on_both($edge, join ';', map { "DELETE FROM readings WHERE time = to_timestamp(100 + $_)" } 1 .. 40);
becomes($edge, 'SELECT max(n) <= 16 FROM (SELECT count(*) AS n FROM ced.deletion GROUP BY segment) AS q', 't', 'small deletions are combined');
cmp_ok(sql('SELECT deleted_rows FROM ced.tables'), '>', 0, 'without a rewrite');
on_both($edge, 'DELETE FROM readings WHERE device < 4');
becomes($edge, 'SELECT deleted_rows = 0 AND NOT EXISTS (TABLE ced.deletion) FROM ced.tables', 't', 'a large one is purged');
same_as_heap($edge, 'TABLE readings', '', 'and the other rows stay');

my $statistics = q{FROM pg_stats WHERE tablename = 'readings' AND attname = 'device'};
becomes($edge, "SELECT n_distinct = 3 $statistics", 't', 'statistics follow a change of size');
sql('BEGIN; DELETE FROM readings; ' . fill('readings', 100_000, sql('SELECT count(*) FROM readings')) . '; COMMIT');
becomes($edge, "SELECT n_distinct = 7 $statistics", 't', 'and newer rows that replace as many old ones');

# Needless writes wear out flash.
sql("CREATE FOREIGN TABLE widened $columns $series;" . fill('widened', 0, 45_000));
wait_for_visit();
sql(    'ALTER TABLE widened ' . join(', ', map { "ADD c$_ integer" } 1 .. 200) . ';'
	  . join(';', map { fill('widened', $_, 1) } 1 .. 3));
wait_for_visit();
is(sql(q{SELECT count(*) FROM ced.list_segments('widened')}), 4, 'a segment from before new columns starts no early merges');

sql("DROP FOREIGN TABLE widened; CREATE FOREIGN TABLE locked $columns $series;
	 INSERT INTO locked VALUES (to_timestamp(5), -1, 0)");
sql(q{BEGIN; SELECT FROM locked FOR UPDATE; PREPARE TRANSACTION 'writer'});
my $aborted = q{SELECT count(*) FROM generate_series(3, pg_current_xact_id()::text::bigint) AS x
				WHERE pg_xact_status(x::text::xid8) = 'aborted'};
my $aborted_before = sql($aborted);
sql(join ';', map { fill('locked', $_, 1000) } 1 .. 16);
becomes($edge, q{SELECT array_agg(rows ORDER BY rows) = '{1,16000}' FROM ced.list_segments('locked')}, 't',
	'a merge passes by a locked row, without waiting for it');
is(sql($aborted), $aborted_before, 'and nothing is written and thrown away');
{
	local $ENV{LD_PRELOAD} = preload('note_rest');
	local $ENV{NOTE_REST} = $resting;

	$edge->restart;
}
is(sql('SELECT count(*) FROM (SELECT FROM locked FOR UPDATE SKIP LOCKED) AS q'),
	16_000, 'a prepared transaction keeps its lock through a restart');
sql(q{COMMIT PREPARED 'writer'});
sql('DROP FOREIGN TABLE locked');

# Retention.  A timestamp may be of any zone, and so stays for 12 hours longer.
for my $type (qw(timestamptz timestamp))
{
	sql(qq{
		CREATE FOREIGN TABLE recent (time $type, age integer) SERVER plant;
		INSERT INTO recent SELECT now() - interval '1 year', 365 FROM generate_series(1, 9000);
		INSERT INTO recent SELECT now() - age * interval '1 day', age FROM generate_series(0, 99) AS age;
		ALTER FOREIGN TABLE recent OPTIONS (retention '29 days 6 hours')});
	becomes($edge, 'SELECT count(*) = 30 AND max(age) = 29 FROM recent', 't', "retention drops exactly the old rows, by $type");
	sql('DROP FOREIGN TABLE recent');
}
sql(q{CREATE FOREIGN TABLE recent (time timestamptz) SERVER plant OPTIONS (retention '2 s');
	  INSERT INTO recent VALUES (now()), ('infinity')});

# Merges under concurrent writers and readers.  A reader that finds a wrong sum divides by zero.
sql("CREATE FOREIGN TABLE accounts $columns $series;
	 INSERT INTO accounts SELECT now(), generate_series(-20, 20), 0");
$edge->command_like(
	[   'pgbench', '-n', '-c', 4, '-t', 300,
		pgbench_script('insert', 'INSERT INTO accounts VALUES (now(), 0, 0)'),
		pgbench_script(
			'transfer', q{\set a random(1, 10)
			BEGIN;
			UPDATE accounts SET n = n + 1 WHERE device = :a;
			UPDATE accounts SET n = n - 1 WHERE device = 21 - :a;
			COMMIT;}),
		pgbench_script(
			'alone', q{BEGIN ISOLATION LEVEL REPEATABLE READ;
			UPDATE accounts SET n = n + 1 WHERE device = -1 - :client_id;
			\sleep 5 ms
			UPDATE accounts SET n = n - 1 WHERE device = -11 - :client_id;
			COMMIT;}),
		pgbench_script(
			'read', q{BEGIN ISOLATION LEVEL REPEATABLE READ;
			SELECT count(*) AS earlier FROM accounts \gset
			SELECT 1 / (sum(n) = 0 AND count(*) FILTER (WHERE device > 0) = 20 AND count(*) = :earlier)::int FROM accounts;
			COMMIT;}),
		'postgres'
	],
	qr{actually processed: 1200/1200},
	'no statement fails or sees a wrong sum during merges');
becomes($edge, q{SELECT segments < 48 FROM ced.tables WHERE relation = 'accounts'::regclass}, 't', 'which were not starved');
becomes($edge, q{SELECT min(time) = 'infinity' FROM recent}, 't', 'rows also expire when nothing writes to their table');
sql('DROP FOREIGN TABLE recent');

sql("CREATE FOREIGN TABLE t $columns $series; CREATE SCHEMA s; CREATE FOREIGN TABLE s.t $columns $series");
files_are_freed('TRUNCATE t', 't');
files_are_freed('DROP FOREIGN TABLE t', 't');
files_are_freed('DROP SCHEMA s CASCADE', 's.t');

# In another database.  The statistics' expression holds the worker for as long as it lives.
sub hold_worker_in
{
	my ($database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql("CREATE DATABASE $database");
	sql(qq{
		CREATE EXTENSION ced_fdw;
		CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw;
		CREATE FOREIGN TABLE t $columns $series;
		CREATE FOREIGN TABLE slow $columns $series;
		CREATE FUNCTION stall(n integer) RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT n FROM pg_sleep(1e6)';
		CREATE STATISTICS stalling ON stall(n) FROM slow;} . fill('slow', 0, 100), $database);
	return becomes(
		$edge, "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = '$database' AND wait_event = 'PgSleep'", 't',
		"a worker is busy in database $database");
}

hold_worker_in('dropped');
files_are_freed('DROP DATABASE dropped', 't', 'dropped');

eventually(
	sub {
		my @processes = split /
/, sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'ced_fdw%'});
		return join ', ', map { -e "$resting/$_" ? 'at rest' : 'awake' } @processes;
	},
	'at rest',
	'without work only the launcher is left, and it sleeps for many minutes');
unlike(slurp_file($edge->logfile), qr/ERROR: |WARNING: |by signal/, 'maintenance logged no trouble');

hold_worker_in('stopped');
ok($edge->stop('fast', fail_ok => 1), 'a busy worker does not hold up a shutdown');

done_testing();
