# Several processes work on one scan: parallel workers on the edge, and further connections on the cloud.
use strict;
use warnings;

use CedSession;
use CedTest qw(edge_and_cloud talk_to sql eventually becomes log_count load_readings same_as_heap);
use PostgreSQL::Test::Utils;
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => "ced.maintenance_delay = -1\nmax_parallel_workers_per_gather = 0");

$cloud->append_conf('postgresql.conf', 'max_connections = 40');
$cloud->restart;

talk_to($edge);

load_readings($edge, rows => 100_000, batches => 1);
sql('ANALYZE readings');
is(sql('SELECT count(*) FROM ced.segments'), 1, 'there is one segment');

# Whoever gets the first row waits until another process has read the last.
my $log = $edge->logfile;
sql(qq{CREATE FUNCTION meet(at timestamptz) RETURNS boolean PARALLEL SAFE LANGUAGE plpgsql AS \$\$
	BEGIN
		IF at = timestamptz '2025-01-01' + interval '99999 s' THEN
			RAISE LOG 'reached the %', 'end';
		END IF;
		WHILE at = '2025-01-01' AND position('reached the ' || 'end' IN pg_read_file('$log')) = 0 LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN true;
	END \$\$});
my $parallel = qq{SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
				  SET min_parallel_table_scan_size = 0; SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s'};
is( sql("$parallel; SELECT count(*), sum(temp * rpm) FROM readings WHERE meet(time)"),
	sql('SELECT count(*), sum(temp * rpm) FROM readings_heap'),
	'the processes of a parallel scan share a segment');

my $terms = join ' + ', map { "floor(temp / $_ / 3)" } 1 .. 60;
my $groups = "SELECT device, date_trunc('hour', time), rpm, count(*), sum($terms) FROM readings GROUP BY 1, 2, 3";
like(sql("$parallel; EXPLAIN $groups"), qr/Parallel Foreign Scan.*Pushed Groups/s, 'groups are computed in parallel');
same_as_heap($edge, $groups, "$parallel; SET work_mem = $_", "and add up, with work_mem $_") for 64, 65_536;

sql(q{INSERT INTO readings SELECT time + n * interval '10 days', device, temp, rpm
	  FROM readings_heap, generate_series(1, 4) AS n;
	  SELECT ced.sync('readings')});
my $totals = "SELECT count(*), sum($terms) FROM readings WHERE $terms > 0";
my $expected = sql("SELECT 5 * count(*), 5 * sum($terms) FROM readings_heap WHERE $terms > 0");
my $explain = "SET ced.placement = cloud; EXPLAIN ANALYZE $totals";
my $sessions = q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'edge1'};

SKIP:
{
	skip 'the cloud has one processor', 11 if (run_command(['nproc']))[0] < 2;
	my $user = CedSession->new($edge);

	$cloud->safe_psql('postgres', 'ALTER ROLE edge1 SET max_parallel_workers_per_gather = 1');
	like($user->run($explain), qr/Edge Chunks: 0.*Fallbacks: 0.*Cloud Connections: 2/s,
		'a long scan takes as many connections as the cloud offers');
	is($user->run($totals), $expected, 'and has the same answer');
	becomes($cloud, $sessions, 1, 'it leaves only the first open');

	$cloud->safe_psql('postgres', 'ALTER ROLE edge1 CONNECTION LIMIT 3');
	like($user->run($explain), qr/Edge Chunks: 0.*Cloud Bytes: \d+\s+Reasons/s, 'a role near its limit gets one');

	$cloud->safe_psql('postgres', 'ALTER ROLE edge1 CONNECTION LIMIT -1 NOLOGIN');
	like($user->run($explain), qr/Edge Chunks: 0.*Fallbacks: 0\s+Cloud Bytes: \d+\s+Reasons/s,
		'a further connection is not missed');
	eventually(sub { log_count($cloud, qr/is not permitted to log in/) > 0 }, 1, 'when it is refused');
	is(log_count($edge, qr/013_cores\.pl LOG: .* is unavailable/), 0, 'nor held against the link');

	# The cloud ends the second connection of a cursor that has both at work.
	my $rows = "SELECT time FROM readings WHERE $terms + rpm * 1000 < 5000";
	my $count = sql("SELECT count(*) FROM ($rows) AS q");

	$cloud->safe_psql('postgres', 'ALTER ROLE edge1 LOGIN');
	becomes($cloud, $sessions, 1, 'the refused one is gone');
	$user->run("BEGIN; SELECT ced.reset_totals(); DECLARE c CURSOR FOR $rows");
	my $moved = $user->run(sprintf 'MOVE %d IN c; SELECT :ROW_COUNT', $count / 2);
	becomes($cloud, $sessions, 2, 'a cursor holds two connections');
	$cloud->safe_psql(
		'postgres', q{SELECT pg_terminate_backend(pid, 60000) FROM
					  (SELECT pid FROM pg_stat_activity WHERE usename = 'edge1' ORDER BY backend_start DESC LIMIT 1) AS q});
	is($user->run("MOVE ALL IN c; SELECT $moved + :ROW_COUNT; COMMIT; SELECT edge_chunks, fallbacks FROM ced.totals"),
		"$count\n0|0", 'and stays on the cloud when it loses the second');
	$user->quit;

	$cloud->safe_psql('postgres', 'ALTER ROLE edge1 SET max_parallel_workers_per_gather = 0');
	like(sql($explain), qr/Edge Chunks: 0.*Cloud Bytes: \d+\s+Reasons/s, 'a cloud may offer just one');
}

done_testing();
