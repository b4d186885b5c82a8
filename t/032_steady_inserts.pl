# Under a steady stream of single-row inserts, the manifest and a dashboard's cost level off.
#
# The short form counts rows and work.  CED_LONG adds ten real minutes with the default settings.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql wait_for set_conf scan_report);
use IPC::Run;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;

my $minutes = 10;
my $edge = new_node('edge');
my $script = $edge->basedir . '/insert.sql';
my $dashboard = q{
	SELECT floor(extract(epoch from time)/5)*5, device, avg(temp) FROM readings
	WHERE time > now() - interval '1 min' GROUP BY 1, 2 ORDER BY 1};

talk_to($edge);

# In milliseconds on the processor, which other work on the machine does not add to.
sub dashboard_time
{
	my $clock = q{SELECT 'clock ' || pg_read_file('/proc/self/schedstat') FROM pg_sleep(0.001);};
	my ($before, $after) = sql("$dashboard; $clock" . "$dashboard;" x 10 . $clock) =~ /^clock (\d+)/mg;

	return ($after - $before) / 10 / 1e6;
}

sub median
{
	my (@values) = @_;
	return (sort { $a <=> $b } @values)[ @values / 2 ];
}

link_edge($edge);

# Each round stands for a minute: its rows arrive, are merged, and autovacuum comes once.
sql(q{CREATE FOREIGN TABLE counted (time timestamptz, device text, temp float8) SERVER plant OPTIONS (series_columns 'device');
	  ALTER TABLE ced.segment SET (autovacuum_enabled = off)});
my $per_round = 500;
my (@bytes, @chunks);

for my $round (0 .. $minutes - 1)
{
	my $first = $round * $per_round;

	set_conf($edge, 'ced.maintenance_delay', -1);
	sql(qq{DO \$\$ BEGIN FOR i IN $first .. $first + $per_round - 1 LOOP
		   INSERT INTO counted VALUES (to_timestamp(i), 'd' || i % 20, i % 1000 / 10.0); COMMIT; END LOOP; END \$\$});
	set_conf($edge, 'ced.maintenance_delay', 0);
	wait_for($edge, 'SELECT count(*) < 48 FROM ced.segment');
	wait_for($edge, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type LIKE 'ced_fdw%' AND datname IS NOT NULL});
	push @bytes, sql(q{SELECT pg_total_relation_size('ced.segment'); VACUUM (TRUNCATE off) ced.segment});
	push @chunks,
	  scan_report($edge, "SELECT device, avg(temp) FROM counted WHERE time >= to_timestamp($first) GROUP BY 1")->{'Edge Chunks'};
}
note("manifest: @bytes; chunks: @chunks");
cmp_ok(max(@bytes[ 7 .. 9 ]), '<', 1.25 * max(@bytes[ 1 .. 4 ]), 'the manifest stops growing with the rounds');
cmp_ok(max(@chunks[ 7 .. 9 ]), '<', 1.5 * max(@chunks[ 1 .. 4 ]), 'and so does the work of a query for the latest');
is(sql('SELECT count(DISTINCT time), count(*) FROM counted'), join('|', ($minutes * $per_round) x 2), 'each row is there once');

if (!$ENV{CED_LONG})
{
	done_testing();
	exit;
}

$edge->stop;
$edge = new_node('defaults');
talk_to($edge);
link_edge($edge);
sql(q{CREATE FOREIGN TABLE readings (time timestamptz, device text, temp float8)
	  SERVER plant OPTIONS (series_columns 'device')});
append_to_file($script, q{INSERT INTO readings VALUES (now(), 'd' || floor(random() * 20), round(random() * 1000) / 10)});

my ($report, $errors) = ('', '');
my $clients = IPC::Run::start(
	[ 'pgbench', '-n', '-c', 4, '-R', 300, '-T', $minutes * 60, '-f', $script, $edge->connstr('postgres') ],
	'>', \$report, '2>', \$errors);
my $start = time;
my @samples;

while (time - $start < $minutes * 60)
{
	my %sample = (minute => int((time - $start) / 60) + 1, time => dashboard_time());

	@sample{qw(segments bytes)} = split /\|/, sql(q{SELECT count(*), pg_total_relation_size('ced.segment') FROM ced.segment});
	push @samples, \%sample;
	sleep 3;
}
ok($clients->finish, 'no insert failed') or diag($errors);

sub during
{
	my ($field, $first, $end) = @_;
	return map { $_->{$field} } grep { $_->{minute} >= $first && $_->{minute} <= ($end // $first) } @samples;
}

diag(sprintf 'minute %2d: up to %4d segments, manifest of %5d kB, dashboard in %.2f ms',
	$_, max(during('segments', $_)), max(during('bytes', $_)) / 1024, median(during('time', $_)))
  for 1 .. $minutes;
cmp_ok(max(during('bytes', 8, 10)), '<', 1.25 * max(during('bytes', 2, 5)), 'the manifest has stopped growing');
cmp_ok(median(during('time', 8, 10)), '<', 1.5 * median(during('time', 3, 5)), 'and so has the time of the query');

my ($inserted) = $report =~ /actually processed: (\d+)/;
is(sql('SELECT count(*) FROM readings'), $inserted, "all $inserted rows are there");

done_testing();
