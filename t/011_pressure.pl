# With default settings, real CPU load moves a running scan, and its end brings the scan back.
use strict;
use warnings;

use CedProxy;
use CedSession;
use CedTest qw(edge_and_cloud talk_to sql eventually set_conf load_readings);
use List::Util qw(sum);
use POSIX ();
use PostgreSQL::Test::Utils;
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => 'max_parallel_workers_per_gather = 0');
my ($core) = (run_command([ 'taskset', '-pc', $$ ]))[0] =~ /(\d+)$/;

# Much arithmetic, so that a small table makes a long scan.
my $filter = join(' + ', map { "temp * $_" } 1 .. 50) . ' > 0 AND rpm % 400 = 1';
my $totals = "SELECT count(*), sum(rpm) FROM readings WHERE $filter";
my @hogs;

# Whatever else runs on this machine must not count as new pressure.
my $bear_load = 'SET LOCAL ced.cpu_threshold = 100; SET LOCAL ced.disk_threshold = 100';

talk_to($edge);

sub start_hog
{
	my $pid = fork // die "fork: $!";
	return $pid if $pid;

	# The kernel shares a core out by session.
	POSIX::setsid();
	exec 'taskset', '-c', $core, $^X, '-e', 'alarm 300; 1 while 1' or POSIX::_exit(1);
}

sub start_hogs { @hogs = map { start_hog() } 1 .. 4; return }

sub stop_hogs
{
	kill 'KILL', @hogs;
	waitpid $_, 0 for splice @hogs;
	return;
}

END { local $? = $?; stop_hogs() }

load_readings($edge, rows => 100_000, batches => 2);
sql(q{INSERT INTO readings SELECT time + n * interval '10 days', device, temp, rpm
	  FROM readings_heap, generate_series(1, 19) AS n;
	  SELECT ced.compact('readings'), ced.sync('readings')});
my $expected = sql("SELECT 20 * count(*), 20 * sum(rpm) FROM readings_heap WHERE $filter");

# Fetches until the scan is on the given tier, or has ended.
sql(q{CREATE FUNCTION fetch_until(wanted text, OUT tier text, OUT rows bigint, OUT total bigint) LANGUAGE plpgsql AS $$
	DECLARE
		c refcursor := 'c';
		rpm integer;
	BEGIN
		rows := 0;
		total := 0;
		LOOP
			FETCH c INTO rpm;
			EXIT WHEN NOT FOUND;
			rows := rows + 1;
			total := total + rpm;
			SELECT a.tier INTO tier FROM ced.activity AS a WHERE pid = pg_backend_pid();
			EXIT WHEN tier = wanted;
		END LOOP;
	END $$});

is( sql('SELECT cpu_signal FROM ced.pressure'),
	-e '/proc/self/schedstat' && slurp_file('/proc/self/schedstat') !~ /^0 / ? 'schedstat' : 'rusage',
	"the view names the best signal that the kernel has");
system_or_bail('taskset', '-pc', $core, (split /\n/, slurp_file($edge->data_dir . '/postmaster.pid'))[0]);
my $proxy = CedProxy->new($cloud->port);
my $user = CedSession->new($edge);

# Leaves the session with a connection, so that no scan can be over before the cloud has answered.
sub link_to
{
	my ($port) = @_;

	return $user->run(
		qq{ALTER SERVER plant OPTIONS (SET port '$port', SET application_name 'link to $port at @{[ rand ]}');
		   SET ced.placement = cloud;
		   SELECT count(*) FROM readings WHERE time = '2025-01-01';
		   RESET ced.placement});
}

sub fetch_until { return [ split /\|/, $user->run("SELECT * FROM fetch_until('$_[0]')") ] }

sql(q{ALTER SERVER plant OPTIONS (ADD sslmode 'disable', ADD application_name 'link')});
link_to($cloud->port);
start_hogs();
$user->run("SELECT ced.reset_totals(); BEGIN; DECLARE c CURSOR FOR SELECT rpm FROM readings WHERE $filter");
my @steps = fetch_until('cloud');
is($steps[0][0], 'cloud', 'under load the scan moves by itself');
stop_hogs();
eventually(sub { $user->run('SELECT short_of FROM ced.pressure') }, '', 'the pressure ends with the load');
$user->run($bear_load);
push @steps, fetch_until('edge'), fetch_until('end');
$user->run('COMMIT');
is($steps[1][0], 'edge', 'and the scan returns');
is(sql('SELECT edge_chunks > 0, cloud_chunks > 0, migrations >= 2, fallbacks FROM ced.totals'),
	't|t|t|0', 'both tiers did part of it');
is(sum(map { $_->[1] } @steps) . '|' . sum(map { $_->[2] } @steps), $expected, 'it gave the same rows as the heap');

# A scan that chose the cloud for itself must not wait out ced.cloud_timeout, which is a minute here.
# No lease is answered, and the cursor waits until the first has met the fault.
for my $case ([ cut => 1 ], [ stall => 0 ])
{
	my ($fault, $fallbacks) = @$case;

	$proxy->faults;
	link_to($proxy->port);
	$proxy->faults({ on => 'lease', do => $fault, at => 0.5 });
	start_hogs();
	$user->run("SELECT ced.reset_totals(); BEGIN; DECLARE c CURSOR FOR SELECT rpm FROM readings WHERE $filter");
	@steps = fetch_until('cloud');
	eventually(sub { $proxy->count('faults') > 0 }, 1, "a lease meets a $fault");
	stop_hogs();
	$user->run($bear_load);
	push @steps, fetch_until('end');
	$user->run('COMMIT');
	is(sql('SELECT cloud_chunks, fallbacks FROM ced.totals'), "0|$fallbacks", 'the edge does it itself');
	is(sum(map { $_->[1] } @steps) . '|' . sum(map { $_->[2] } @steps), $expected, "and has the heap's answer");
}

# A session's thresholds steer its own scans, and nobody else's.
link_to($cloud->port);
start_hogs();
like(
	$user->run("SET ced.cpu_threshold = 100; SET ced.disk_threshold = 100; EXPLAIN ANALYZE $totals AND time < '2025-02-20'"),
	qr/Migrations: 0/,
	'a session may put up with the load');
is($user->run('SELECT short_of FROM ced.pressure'), 'cpu', 'which still is pressure for all');
set_conf($edge, "ced.${_}_threshold", 100) for qw(cpu disk);
eventually(sub { $user->run('SELECT short_of FROM ced.pressure') }, '', "the server's thresholds decide that");
like(
	$user->run("SET ced.cpu_threshold = 1; SET ced.calm_time = '1d'; EXPLAIN ANALYZE $totals"),
	qr/to the cloud: CPU pressure/,
	'a session may be touchier than the server');
is($user->run('SELECT short_of FROM ced.pressure'), '', 'without raising the pressure for all');

done_testing();
