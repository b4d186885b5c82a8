# Under a steady stream of single-row inserts, the manifest and a dashboard's time level off.
#
# Runs only if CED_LONG is set, and then for ten minutes.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql);
use IPC::Run;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'set CED_LONG=1 to run this' unless $ENV{CED_LONG};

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
