# An edge cluster: a standby that answers and takes over, and several edges behind one table.
use strict;
use warnings;

use CedFiles qw(segment_files no_litter);
use CedTest qw(new_node link_edge edge_and_cloud talk_to sql wait_until becomes wait_for set_conf load_readings scan_report same_as_heap);
use PostgreSQL::Test::Cluster;
use Test::More;

my ($edge, $cloud) = edge_and_cloud(allows_streaming => 1, conf => "ced.maintenance_delay = -1\nautovacuum = off");
my $standby = PostgreSQL::Test::Cluster->new('standby');
my $moving = 'SET ced.debug_switch_every = 2';
my @queries = (
	'SELECT time, device, temp FROM readings WHERE rpm < 300',
	q{SELECT device, date_bin('1 min', time, '2000-01-01'), sum(rpm), max(temp) FROM readings GROUP BY 1, 2});

talk_to($edge);

sub replicate
{
	my ($statement) = @_;

	sql($statement);
	$edge->wait_for_catchup($standby);
	return;
}

sub scans_move
{
	my ($node, $name) = @_;

	for my $query (@queries)
	{
		my $report = scan_report($node, $query, $moving);

		ok($report->{'Cloud Chunks'} > 0 && $report->{'Migrations'} > 1 && $report->{Fallbacks} == 0,
			"$name moves a scan");
		same_as_heap($node, $query, $moving, "$name gives the heap's answer");
	}
	return;
}

# Returns once the standby has replayed a sweep.
sub sweep_aborted_file
{
	my $count = segment_files($edge);

	sql('BEGIN; INSERT INTO readings TABLE readings_heap; ROLLBACK');
	wait_until(sub { segment_files($edge) == $count });
	$edge->wait_for_catchup($standby);
	return;
}

$edge->backup('empty');
$standby->init_from_backup($edge, 'empty', has_streaming => 1);
$standby->append_conf('postgresql.conf', "max_standby_streaming_delay = 0\nwal_receiver_status_interval = 1");
$standby->start;

load_readings($edge);
replicate(
	join '', q{SELECT ced.sync('readings');},
	map { "INSERT INTO $_ VALUES ('2025-06-01', 'late', 1, 1); DELETE FROM $_ WHERE temp = 5;" }
	  qw(readings readings_heap));
is_deeply([ segment_files($standby) ], [ segment_files($edge) ], 'the standby gets the files through WAL');
scans_move($standby, 'the standby');
is($standby->safe_psql('postgres', q{SELECT count(*) FROM ced.verify('readings')}), 0, 'and can verify them');
like(($standby->psql('postgres', $_))[2], qr/in a read-only transaction/, "it refuses $_")
  for 'DELETE FROM readings', q{SELECT ced.compact('readings')},
  'SELECT ced.drop_segment(relation, segment) FROM ced.segments',
  'SELECT ced.restore_segment(relation, segment) FROM ced.segments';

# Conflicts with the sweep
my $total = 'SELECT count(*), sum(rpm) FROM readings';
my $reader = $standby->background_psql('postgres', on_error_stop => 0);
my $expected = $reader->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $total");
my $readers = q{SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'};
sweep_aborted_file();
is($standby->safe_psql('postgres', $readers), 1, 'the sweep of a file that nobody saw cancels no query');

sql(q{SELECT ced.compact('readings')});
no_litter($edge, 'the primary sweeps the merged files');
$edge->wait_for_catchup($standby);
becomes($standby, $readers, 0, 'which ends a standby transaction that could see them');
ok($standby->log_contains(qr/conflict with recovery/), 'as a conflict with recovery');
$reader->{run}->kill_kill;
no_litter($standby, 'the standby removes them too');

set_conf($standby, 'hot_standby_feedback', 'on');
$reader = $standby->background_psql('postgres');
my $xmin = $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_snapshot_xmin(pg_current_snapshot())');
wait_for($edge, "SELECT age(backend_xmin) >= age('$xmin'::xid) FROM pg_stat_replication");
sql(q{DELETE FROM readings WHERE rpm = 1; DELETE FROM readings_heap WHERE rpm = 1; SELECT ced.compact('readings')});
sweep_aborted_file();
is($reader->query_safe($total), $expected, 'with hot_standby_feedback its files stay');
$reader->quit;
no_litter($standby, 'until it ends');

# Promotion, with a transaction that never finished.
sql(q{SELECT ced.sync('readings')});
my $writer = $edge->background_psql('postgres');
$writer->query_safe('BEGIN; INSERT INTO readings TABLE readings_heap');
replicate('CREATE TABLE flush ()');
is(scalar segment_files($standby), 2, 'the standby has the file of an open transaction');
$edge->stop('immediate');
$writer->{run}->kill_kill;
$standby->promote;
no_litter($standby, 'and sweeps it after promotion');
scans_move($standby, 'the promoted node');

$edge = $standby;
talk_to($edge);
set_conf($edge, 'ced.maintenance_delay', 0);
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'all');}
	  . join '', map { "INSERT INTO $_ SELECT time + interval '1 day', device, temp, rpm FROM $_;" } qw(readings readings_heap));
becomes($edge, 'SELECT files = 2 AND cached_bytes = bytes FROM ced.tables', 't',
	'it takes writes and uploads them');

# Two edges behind one table, as in docs/cluster.md.  The second also holds the table.
my $north = $edge;
my $south = new_node('south', conf => 'ced.maintenance_delay = -1');
my $columns = 'time timestamptz NOT NULL, site text NOT NULL, device text, temp float8';
$cloud->safe_psql('postgres', q{CREATE ROLE edge2 LOGIN; SELECT ced.allow_edge('edge2')});
link_edge($south, $cloud->port, 'edge2');
$north->safe_psql('postgres',
	"CREATE FOREIGN TABLE north ($columns) SERVER plant OPTIONS (series_columns 'device', chunk_rows '1024', sync 'off')");
$south->safe_psql(
	'postgres', qq{
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER north FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '@{[ $north->port ]}',
		dbname 'postgres', async_capable 'true', fetch_size '10000', batch_size '10000',
		options '-c ced.debug_switch_every=2');
	CREATE USER MAPPING FOR CURRENT_USER SERVER north;
	CREATE TABLE readings ($columns) PARTITION BY LIST (site);
	CREATE FOREIGN TABLE north PARTITION OF readings FOR VALUES IN ('north') SERVER north;
	CREATE FOREIGN TABLE south PARTITION OF readings FOR VALUES IN ('south') SERVER plant
		OPTIONS (series_columns 'device', chunk_rows '1024', sync 'off');
	CREATE TABLE readings_heap AS
		SELECT timestamptz '2025-01-01' + i * interval '1 s' AS time, site, 'press-' || i % 5 AS device,
			   i % 400 / 4::float8 AS temp
		FROM generate_series(1, 10000) AS i, unnest('{north,south}'::text[]) AS site;
	INSERT INTO readings TABLE readings_heap});
is($_->[0]->safe_psql('postgres', "SELECT ced.compact('$_->[1]') \\gset\nSELECT count(*), ced.sync('$_->[1]') FROM $_->[1]"),
	'10000|1', "rows are routed to the $_->[1] edge")
  for [ $north, 'north' ], [ $south, 'south' ];

my $settings = "$moving; SET enable_partitionwise_aggregate = on";
my $by_site = 'SELECT site, device, count(*), max(temp) FROM readings GROUP BY 1, 2';
for my $query ('SELECT * FROM readings WHERE temp < 30', $by_site, 'SELECT avg(temp) FROM readings WHERE temp <> 7')
{
	$_->safe_psql('postgres', 'SELECT ced.reset_totals()') for $north, $south;
	same_as_heap($south, $query, $settings, "both edges answer $query");
	is($_->safe_psql('postgres', 'SELECT cloud_chunks > 0 AND migrations > 1 AND fallbacks = 0 FROM ced.totals'),
		't', 'and the scan on ' . $_->name . ' moved')
	  for $north, $south;
}
like(
	$south->safe_psql('postgres', "$settings; EXPLAIN VERBOSE $by_site"),
	qr/Remote SQL: SELECT .*count\(\*\).* GROUP BY/,
	'grouping by site aggregates on the edge that has the rows');
$south->safe_psql('postgres', "UPDATE $_ SET temp = -1 WHERE temp = 3; DELETE FROM $_ WHERE temp > 90")
  for qw(readings readings_heap);
same_as_heap($south, 'TABLE readings', $settings, 'UPDATE and DELETE reach both');

# postgres_fdw finds the rows for a statement that it cannot send whole by their ctid.
my $digest = 'SELECT count(*), sum(hash_record(n)) FROM north AS n';
$expected = $north->safe_psql('postgres', $digest);
for my $statement ('DELETE FROM north WHERE temp = 4 AND random() < 2', 'UPDATE north SET temp = random() WHERE temp = 4')
{
	like(($south->psql('postgres', $statement))[2], qr/ERROR:.*ctid/, "$statement is refused");
}
is($north->safe_psql('postgres', $digest), $expected, 'and changes nothing');

$north->stop;
same_as_heap($south, q{SELECT * FROM readings WHERE site = 'south'}, $settings, 'a query for one site needs no other');

done_testing();
