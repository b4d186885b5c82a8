# The manual's figures that add up are those of a plant that is simulated second by second, across both changes of the clocks.
use strict;
use warnings;

use CedTest qw(edge_and_cloud talk_to sql scan_report same_as_heap);
use List::Util qw(max);
use POSIX qw(strftime tzset);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::Local qw(timegm);

my ($edge, $cloud) = edge_and_cloud(conf => 'ced.maintenance_delay = -1');
my ($section) = slurp_file('docs/queries.md') =~ /^## Figures that add up(.*?)^## /ms;
my @blocks = $section =~ /^```sql\n(.*?)^```$/msg;
my @queries = grep { !/CREATE/ } @blocks;
my ($MACHINE, $IDLER, $METER) = (1, 2, 3);

local $ENV{TZ} = 'Europe/Berlin';
tzset();
talk_to($edge);
srand 1;

sub utc { return strftime('%Y-%m-%d %H:%M:%S+00', gmtime shift) }

# Logs on change, from a day before "start" until after "stop".  Returns the rows, and for each figure its
# sums by tag and window.  Windows start when the C library's clock shows their hour.
sub simulate
{
	my ($start, $stop) = @_;
	my (@rows, %sums, %value, %due, $shift, $hour, $day);
	my ($register, $unread) = (1_000_000, 0);

	for my $now ($start - 86_400 .. $stop + 3600)
	{
		my $counts = $now >= $start && $now < $stop;

		if ($now % 3600 == 0)
		{
			my $clock = (localtime $now)[2];

			$hour = utc($now);
			$shift = $hour if $clock % 8 == 6;
			$day = $hour if $clock == 0;
		}
		for my $tag ($MACHINE, $IDLER)
		{
			if ($now >= ($due{$tag} // 0))
			{
				$value{$tag} = $value{$tag} && rand() < 0.7 ? 0 : 1 + int rand 90;
				$due{$tag} = $now + 1 + int rand($tag == $IDLER ? 90_000 : rand() < 0.9 ? 600 : 20_000);

				# Some changes fall on the border of a window.
				$due{$tag} += 3600 - $due{$tag} % 3600 if rand() < 0.1;
				push @rows, [ $now, $tag, $value{$tag} ];
			}
			next if !$counts;
			$sums{shift}{"$tag|$shift"}[0] += $value{$tag} > 0;
			$sums{shift}{"$tag|$shift"}[1]++;
			$sums{hour}{"$tag|$hour"}[0] += $value{$tag} / 3600;
		}

		# The meter counts what the machine takes, is replaced once, and jitters while it stands.
		$register += $value{$MACHINE} / 64;
		$unread += $value{$MACHINE} / 64;
		next if $now % 300 != 0;
		push @rows, [ $now, $METER, $register ];
		push @rows, [ $now + 1, $METER, $unread == 0 ? $register - 0.1 : '\N' ] if rand() < 0.3;
		$sums{day}{"$METER|$day"}[0] += $unread if $counts;
		$unread = 0;
		$register = 0 if $now == $start + 30_000;
	}
	$_->[1] = $_->[0] / $_->[1] for values %{ $sums{shift} };
	return (\@rows, \%sums);
}

# Whether a query has just the simulation's windows, and its figures
sub agrees
{
	my ($query, $truth, $name) = @_;
	my %tags = map { /^(\d+)/ => 1 } keys %$truth;
	my (%got, @errors);

	for my $row (grep { $tags{ $_->[0] } } map { [ split /\|/ ] } split /\n/, sql($query))
	{
		my ($tag, $window, @figures) = @$row;
		$got{"$tag|$window"} = [ map { /^(\d+):(\d+):(\d+)$/ ? $1 * 3600 + $2 * 60 + $3 : $_ } @figures ];
	}
	is_deeply([ sort keys %got ], [ sort keys %$truth ], "$name: the windows");
	for my $key (keys %got)
	{
		push @errors, map { abs($got{$key}[$_] - $truth->{$key}[$_]) } 0 .. $#{ $truth->{$key} };
	}
	return cmp_ok(max(@errors), '<', 1e-6, "$name: the figures");
}

is(scalar @queries, 6, 'the manual has three figures, from raw rows and from a rollup');
sql(q{CREATE FOREIGN TABLE samples (time timestamptz NOT NULL, tag integer, value float8) SERVER plant OPTIONS (series_columns 'tag');
	  CREATE SCHEMA heap; CREATE TABLE heap.samples (LIKE samples);} . join '', grep { /CREATE/ } @blocks);

for my $season ([ spring => timegm(0, 0, 5, 29, 2, 2025), 47 ], [ autumn => timegm(0, 0, 4, 25, 9, 2025), 49 ])
{
	my ($name, $start, $hours) = @$season;
	my ($from, $to) = (utc($start), utc($start + $hours * 3600));
	my ($rows, $sums) = simulate($start, $start + $hours * 3600);
	my $lines = join '', map { utc($_->[0]) . "\t$_->[1]\t$_->[2]\n" } @$rows;

	sql("TRUNCATE samples, heap.samples; COPY heap.samples FROM STDIN;\n$lines\\.\n"
		  . q{INSERT INTO samples TABLE heap.samples; SELECT ced.refresh('by_hour')});
	for my $printed (@queries)
	{
		my $query = $printed =~ s/2025-01-01 05:00Z/$from/gr =~ s/2025-01-03 05:00Z/$to/gr;
		my ($window) = $query =~ /^SELECT tag, .*?\b(shift|hour|day), sum/;
		my $is_raw = $query =~ /held/;

		agrees($query, $sums->{$window}, "$name, by $window, from " . ($is_raw ? 'raw rows' : 'the rollup'));
		agrees("SET search_path = heap, public; $query", $sums->{$window}, "$name, by $window, on a heap") if $is_raw;
	}
}

# Windows with an origin in the scan, on each tier, and as those of a rollup
sql(q{CREATE FOREIGN TABLE readings (time timestamptz NOT NULL, n integer) SERVER plant OPTIONS (chunk_rows '1024');
	  CREATE TABLE readings_heap AS
	  SELECT timestamptz '2025-01-01Z' + n * interval '37 min' AS time, n FROM generate_series(1, 14000) AS n;
	  INSERT INTO readings TABLE readings_heap; SELECT ced.sync('readings')});
my @windows = map { "ced.time_bucket('$_->[0]', time, '$_->[1]', '$_->[2]')" } (
	[ '8 hours', 'Europe/Berlin', '2025-01-01 06:00' ],
	[ '1 day', 'Europe/Berlin', '2031-01-01 02:30' ],
	[ '1 week', 'UTC', '1999-01-03 22:00' ],
	[ '1 month', 'America/New_York', '2025-01-31 06:00' ]);
my @grouped = map { "SELECT $_ AS start, count(*), sum(n) FROM readings GROUP BY 1" } @windows;

for my $i (0 .. $#windows)
{
	my $query = $grouped[$i];

	like(sql("EXPLAIN $query"), qr/Pushed Groups: ced.time_bucket/, "$windows[$i] is in the scan");
	same_as_heap($edge, $query, "SET ced.placement = $_; SET ced.transmission = results", "and right on the $_") for qw(edge cloud);
	cmp_ok(scan_report($edge, $query, 'SET ced.placement = cloud')->{'Cloud Chunks'}, '>', 10, 'which does the work');
	same_as_heap($edge, "SELECT * FROM readings WHERE $windows[$i] BETWEEN '2025-03-29Z' AND '2025-10-26 01:00Z'", '', 'also in a condition');
	sql("SELECT ced.create_rollup('rollup_$i', \$\$$query\$\$)");
}
sql(qq{INSERT INTO $_ SELECT t, 1 FROM unnest('{2025-03-30 01:00Z, 2025-10-26 00:45Z, 2025-10-26 01:15Z, 2025-02-28 11:00Z}'::timestamptz[]) AS t})
  for qw(readings readings_heap);
for my $i (0 .. $#windows)
{
	cmp_ok(sql("SELECT ced.refresh('rollup_$i')"), '<=', 6, "a rollup by $windows[$i] computes few windows for late rows");
	is(sql("TABLE rollup_$i ORDER BY 1"), sql($grouped[$i] =~ s/readings/readings_heap/r . ' ORDER BY 1'), 'and counts them');
}

done_testing();
