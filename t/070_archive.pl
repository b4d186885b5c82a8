# The archive follows its table, and cold rows stay part of the table.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedSession;
use CedTest qw(talk_to sql on_both error_of eventually becomes scan_report same_as_heap $START);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud(allows_streaming => 1);
my $edge = gateway(
	'edge', $cloud->port, q{, duplicates 'replace'},
	allows_streaming => 1,
	conf => "ced.maintenance_delay = 10ms\nced.archive_delay = 10ms");

talk_to($edge);

sub archive_follows
{
	my ($name, $columns) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return eventually(sub { digest($cloud, 'fleet', $columns) }, digest($edge, 'readings_heap', $columns), $name);
}

sub table_state { return "SELECT $_[0] FROM ced.tables WHERE relation = 'readings'::regclass" }

sql("CREATE TABLE readings_heap ($COLUMNS)");
on_both($edge, 'INSERT INTO readings ' . days_of_rows(60, 60, 150_000));
on_both($edge, qq{INSERT INTO readings VALUES (date_trunc('day', $START) + interval '1 us', 9, 1, 'single')});
archive_follows('large and small writes reach the archive');
on_both($edge, q{DELETE FROM readings WHERE v < -24000; UPDATE readings SET note = 'high' WHERE v > 24900});
archive_follows('as do deletions and updates');
becomes($edge, table_state('archived_until = now(), pending_bytes'), 't|0', 'ced.tables says so');

my $open = CedSession->new($edge);
$open->run(q{BEGIN; DELETE FROM readings WHERE tag = 1; SELECT ced.sync('readings')});
is(digest($cloud, 'fleet'), digest($edge, 'readings_heap'), 'ced.sync sends nothing that is not committed');
$open->run('ROLLBACK');

# An outage, with changes of columns
$cloud->stop;
on_both($edge, q{ALTER FOREIGN TABLE readings ADD unit text DEFAULT 'bar', ADD gone int});
on_both($edge, qq{INSERT INTO readings VALUES (date_trunc('day', $START) + interval '2 us', 9, 1, 'n', 'psi', 1)});
on_both($edge, q{ALTER FOREIGN TABLE readings DROP gone; ALTER FOREIGN TABLE readings RENAME note TO remark});
is(sql(table_state('archived_until < now(), pending_rows > 0')), 't|t', 'a backlog shows');
like(error_of($edge, q{SELECT ced.sync('readings')}), qr/08006: could not archive/, 'and ced.sync fails');
$cloud->start;
$cloud->safe_psql('postgres', 'ALTER FOREIGN TABLE fleet ADD unit text, ADD remark text');
archive_follows('it drains with added, dropped and renamed columns', 'time, tag, v, remark, unit');
on_both($edge, q{ALTER FOREIGN TABLE readings RENAME remark TO note});

# Cold rows
sql(q{ALTER FOREIGN TABLE readings OPTIONS (keep_local '10 days')});
becomes($edge, table_state('cold_rows > 0.75 * rows, cold_rows < 0.85 * rows'), 't|t', 'old rows leave the disk');
eventually(sub { scalar(() = glob $edge->data_dir . '/ced_fdw/*/*') }, sql(table_state('files')), 'with their files');

my $hourly = q{SELECT date_trunc('hour', time), tag, sum(v), max(unit), ced.increase(v, time) FROM readings GROUP BY 1, 2};
my $summary = q{SELECT tag, sum(v), count(*) FROM readings WHERE v <> 1 GROUP BY 1};
same_as_heap($edge, $_, '', "a query covers cold rows: $_")
  for $summary, $hourly, 'TABLE readings', 'SELECT * FROM readings ORDER BY time LIMIT 3',
  'SELECT * FROM readings ORDER BY tag, time LIMIT 3000';
same_as_heap($edge, $summary, "SET $_", "with $_")
  for 'ced.placement = edge', 'ced.placement = cloud', 'ced.transmission = pages', 'ced.debug_switch_every = 3',
  'parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0';
my $report = scan_report($edge, $summary);
ok($report->{'Cloud Chunks'} > 3 * $report->{'Edge Chunks'} && $report->{'Edge Chunks'} > 0, 'each tier scans what it has');

my $old = sql('SELECT time, tag FROM readings ORDER BY time LIMIT 1') =~ s/(.*)\|/'$1', /r;
sql(qq{INSERT INTO readings VALUES ($old, 7); UPDATE readings_heap SET v = 7, note = NULL WHERE (time, tag) = ($old)});
on_both($edge, q{UPDATE readings SET v = 0 WHERE v BETWEEN 100 AND 110; DELETE FROM readings WHERE v BETWEEN 200 AND 300});
is(digest($edge, 'readings'), digest($edge, 'readings_heap'), 'keys, UPDATE and DELETE cover cold rows');
archive_follows('and reach the archive');
is( sql(q{SELECT ced.create_rollup('daily', 'SELECT time::date, count(*) FROM readings GROUP BY 1') \gset
		  SELECT sum(count) = (SELECT count(*) FROM readings_heap), (SELECT count(*) FROM ced.verify('readings')) FROM daily}),
	't|0',
	'so do a rollup and ced.verify');

$edge->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($edge, 'base', has_streaming => 1);
$standby->start;
is(digest($standby, 'readings'), digest($edge, 'readings_heap'), 'a standby reads them');
$standby->stop;

# The cloud goes through a dump, and a standby of it is promoted.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$cloud->safe_psql('postgres', 'CREATE DATABASE restored');
$cloud->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump the cloud');
$cloud->command_ok([ 'pg_restore', '-d', 'restored', $dump ], 'restore it');
$cloud->backup('base');
on_both($edge, qq{INSERT INTO readings VALUES (date_trunc('day', $START) + interval '3 us', 9, 1, 'after the dump')});
sql(q{SELECT ced.sync('readings')});
my $second = PostgreSQL::Test::Cluster->new('second');
$second->init_from_backup($cloud, 'base', has_streaming => 1);
$second->start;
$cloud->wait_for_catchup($second);
is(digest($second, 'fleet'), digest($edge, 'readings_heap'), 'a standby of the cloud has the archive');
$second->stop;

sql(q{ALTER SERVER plant OPTIONS (SET dbname 'restored'); SELECT ced.sync('readings')});
is(digest($edge, 'readings'), digest($edge, 'readings_heap'), 'a restored cloud serves the cold rows');
is($cloud->safe_psql('restored', 'SELECT count(*) FROM fleet'), sql('SELECT count(*) FROM readings_heap'), 'and catches up');
sql(q{ALTER SERVER plant OPTIONS (SET dbname 'postgres'); SELECT ced.sync('readings')});
$cloud->safe_psql('postgres', 'DROP DATABASE restored (FORCE)');

# Without the cloud
$cloud->stop;
like(error_of($edge, $summary), qr/57P03: could not read cold rows/, 'a query that needs cold rows fails');
same_as_heap($edge, $_, '', "a recent one does not: $_")
  for qq{SELECT count(*) FROM readings WHERE time > date_trunc('day', $START) - interval '5 days'},
  'SELECT time FROM readings ORDER BY time DESC LIMIT 2000';
on_both($edge, qq{INSERT INTO readings VALUES (date_trunc('day', $START) + interval '4 us', 9, 1, 'offline'); ANALYZE readings});
like(error_of($edge, q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'off')}), qr/57P03/, 'the table cannot leave its archive');

# A cap drops nothing that is not archived.
sql(q{ALTER FOREIGN TABLE readings OPTIONS (max_size '100kB')});
on_both($edge, 'INSERT INTO readings ' . days_of_rows(-1, 1, 100_000));
becomes($edge, q{SELECT reason ~ 'not archived' FROM ced.jobs WHERE job = 'max_size'}, 't', 'a table stays over its cap, and says so');
$cloud->start;
becomes($edge, table_state('bytes <= max_size, capped_rows'), 't|0', 'until its rows are archived');
is(digest($edge, 'readings'), digest($edge, 'readings_heap'), 'all of which it still has');

sql(q{ALTER FOREIGN TABLE readings OPTIONS (DROP max_size, SET keep_local '100 days')});
is(sql(table_state('cold_rows')), 0, 'raising keep_local brings rows back');
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET keep_local '1 day')});
becomes($edge, table_state('cold_rows > 100000'), 't', 'lowering it sends them off again');

$open->run('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $count = sql('SELECT count(*) FROM readings_heap');
on_both($edge, qq{DELETE FROM readings WHERE time < date_trunc('day', $START) - interval '8 days'});
archive_follows('cold segments leave the archive');
is($open->sql('SELECT count(*) FROM readings; COMMIT'), $count, 'but an older snapshot still reads them');
$open->quit;

sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'off')});
$cloud->stop;
is(digest($edge, 'readings'), digest($edge, 'readings_heap'), 'leaving the archive brings all rows back');
$cloud->start;
like(error_of($edge, q{ALTER FOREIGN TABLE readings OPTIONS (keep_local '1 day')}), qr/22023/, 'keep_local needs an archive');
like(error_of($edge, q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'archive', retention '9 years')}),
	qr/WARNING.*from the archive too/, 'retention on an archived table gets a warning');
on_both($edge, 'TRUNCATE readings');
archive_follows('TRUNCATE reaches the archive');
on_both($edge, 'INSERT INTO readings ' . days_of_rows(1, 1, 10));
sql(q{SELECT ced.sync('readings'); DROP FOREIGN TABLE readings CASCADE});
is($cloud->safe_psql('postgres', 'SELECT path, role, rows FROM ced.archives'), 'root.plant.gw1.readings|edge1|10', 'DROP does not');
$cloud->safe_psql('postgres', q{SELECT ced.drop_archive('root.plant.gw1.readings')});
eventually(sub { scalar(() = glob $cloud->data_dir . '/ced_fdw/5/*') }, 0, 'ced.drop_archive frees its files');

done_testing();
