# With default settings, real CPU load moves a running scan, and its end brings the scan back.
use strict;
use warnings;

use CedProxy;
use CedTest qw(edge_and_cloud load_readings);
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;

my ($edge, $cloud) = edge_and_cloud();
my ($core) = (run_command([ 'taskset', '-pc', $$ ]))[0] =~ /(\d+)$/;

# Much arithmetic, so that a small table makes a long scan.
my $filter = join(' + ', map { "temp * $_" } 1 .. 50) . ' > 0 AND rpm % 400 = 1';
my @hogs;

sub sql { return $edge->safe_psql('postgres', shift) }

sub start_hog
{
	my $pid = fork // die "fork: $!";
	return $pid if $pid;

	# The kernel shares a core out by session.
	POSIX::setsid();
	exec 'taskset', '-c', $core, $^X, '-e', 'alarm 300; 1 while 1' or POSIX::_exit(1);
}

END { kill 'KILL', @hogs }

load_readings($edge, rows => 100_000, batches => 2);
sql(q{INSERT INTO readings SELECT time + n * interval '10 days', device, temp, rpm
	  FROM readings_heap, generate_series(1, 19) AS n;
	  SELECT ced.compact('readings'), ced.sync('readings');
	  CREATE TABLE fetched (step text, tier text, rows bigint, total bigint)});

# Fetches until the scan is on the given tier, or has ended.
sql(q{CREATE PROCEDURE fetch_until(wanted text) LANGUAGE plpgsql AS $$
	DECLARE
		c refcursor := 'c';
		rpm integer;
		rows bigint := 0;
		total bigint := 0;
		tier text;
	BEGIN
		LOOP
			FETCH c INTO rpm;
			EXIT WHEN NOT FOUND;
			rows := rows + 1;
			total := total + rpm;
			SELECT a.tier INTO tier FROM ced.activity AS a WHERE pid = pg_backend_pid();
			EXIT WHEN tier = wanted;
		END LOOP;
		INSERT INTO fetched VALUES (wanted, tier, rows, total);
	END $$});

is(sql('SELECT cpu_signal IN (\'schedstat\', \'rusage\') FROM ced.pressure'), 't', 'the view names its signal');
system_or_bail('taskset', '-pc', $core, (split /\n/, slurp_file($edge->data_dir . '/postmaster.pid'))[0]);
@hogs = map { start_hog() } 1 .. 4;

sql(qq{
	SET max_parallel_workers_per_gather = 0;

	-- A kept connection, so that the scan cannot be over before the cloud has answered
	SET ced.placement = cloud;
	SELECT count(*) FROM readings WHERE time = '2025-01-01';
	RESET ced.placement;

	SELECT ced.reset_totals();
	BEGIN;
	DECLARE c CURSOR FOR SELECT rpm FROM readings WHERE $filter;
	CALL fetch_until('cloud');
	\\! kill -KILL @hogs
	DO \$\$ BEGIN WHILE short_of IS NOT NULL FROM ced.pressure LOOP PERFORM pg_sleep(0.05); END LOOP; END \$\$;
	CALL fetch_until('edge');
	CALL fetch_until('end');
	COMMIT});
waitpid $_, 0 for splice @hogs;

is(sql(q{SELECT tier FROM fetched WHERE step = 'cloud'}), 'cloud', 'under load the scan moves by itself');
is(sql(q{SELECT tier FROM fetched WHERE step = 'edge'}), 'edge', 'and it returns when the load has ended');
is(sql('SELECT edge_chunks > 0, cloud_chunks > 0, migrations >= 2, fallbacks FROM ced.totals'),
	't|t|t|0', 'both tiers did part of it');
is( sql('SELECT sum(rows), sum(total) FROM fetched'),
	sql("SELECT 20 * count(*), 20 * sum(rpm) FROM readings_heap WHERE $filter"),
	'it gave the same rows as the heap');

# A scan that chose the cloud for itself must not wait out ced.cloud_timeout, which is a minute here.
my $proxy = CedProxy->new($cloud->port);
my $expected = sql("SELECT 20 * count(*), 20 * sum(rpm) FROM readings_heap WHERE $filter");
@hogs = map { start_hog() } 1 .. 4;
sql(sprintf q{ALTER SERVER plant OPTIONS (SET port '%d', ADD sslmode 'disable', ADD application_name 'link')},
	$proxy->port);
for my $case ([ cut => 'fallback' ], [ stall => 'took back a lease' ])
{
	my ($fault, $reason) = @$case;
	my $expected_plan = qr/to the cloud: CPU pressure.*$reason/;
	my $plan = '';

	# On a crowded machine the edge may finish first.  Each new name makes a link without a history.
	for (my $attempt = 1; $attempt <= 10 && $plan !~ $expected_plan; $attempt++)
	{
		$proxy->faults({ on => 'lease', nth => 2, do => $fault, at => 0.5 });
		$plan = sql(qq{
			ALTER SERVER plant OPTIONS (SET application_name '$fault $attempt');
			DROP TABLE IF EXISTS answer;
			SET max_parallel_workers_per_gather = 0;
			EXPLAIN ANALYZE CREATE TABLE answer AS SELECT count(*), sum(rpm) FROM readings WHERE $filter});
	}
	like($plan, $expected_plan, "after a $fault, the edge does the lease itself");
	is(sql('TABLE answer'), $expected, "and has the heap's answer after the $fault");
}

done_testing();
