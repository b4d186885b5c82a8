# Both scans move between real clusters, and give the heap's answer wherever they move.
use strict;
use warnings;

use CedTest qw(edge_and_cloud talk_to sql load_readings scan_report same_as_heap);
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => 'ced.maintenance_delay = -1');
my %queries = (
	series => 'SELECT time, device, temp FROM readings WHERE rpm < 300',
	aggregation => q{SELECT device, date_bin('1 min', time, '2000-01-01'), count(temp), sum(rpm), avg(temp),
					 min(temp), max(temp) FROM readings WHERE rpm <> 7 GROUP BY 1, 2});

talk_to($edge);

load_readings($edge);
like(sql("EXPLAIN $queries{aggregation}"), qr/Pushed Aggregates/, 'the scan aggregates');
my $report = scan_report($edge, $queries{series}, 'SET ced.placement = cloud');
is_deeply([ @$report{ 'Edge Chunks', 'Cloud Chunks', 'Fallbacks' } ],
	[ 30, 0, 0 ], 'an empty cache leaves the scan on the edge');
is(sql(q{SELECT ced.sync('readings')}), 3, 'ced.sync uploads each file');
is(sql(q{SELECT ced.sync('readings')}), 0, 'and none twice');

for my $scan (sort keys %queries)
{
	for my $mode (qw(pages results))
	{
		my $query = $queries{$scan};
		my $settings = "SET ced.transmission = $mode; SET ced.placement = cloud";

		$report = scan_report($edge, $query, $settings);
		is_deeply([ @$report{ 'Edge Chunks', 'Cloud Chunks', 'Fallbacks' } ],
			[ 0, 30, 0 ], "$scan scan, $mode: all on the cloud");
		same_as_heap($edge, $query, $settings, "$scan scan, $mode: answer from the cloud");

		for my $every (1, 4)
		{
			$settings = "SET ced.transmission = $mode; SET ced.debug_switch_every = $every";
			$report = scan_report($edge, $query, $settings);
			is_deeply(
				[ @$report{ 'Edge Chunks', 'Cloud Chunks', 'Migrations', 'Fallbacks' } ],
				$every == 1 ? [ 15, 15, 29, 0 ] : [ 16, 14, 7, 0 ],
				"$scan scan, $mode: moves after every $every chunks");
			same_as_heap($edge, $query, $settings, "$scan scan, $mode: answer when moving every $every");
		}
	}
}

my %bytes = map {
	$_ => scan_report($edge, $queries{aggregation} =~ s/1 min/1 day/r,
		"SET ced.placement = cloud; SET ced.transmission = $_")->{'Cloud Bytes'}
} qw(pages results);
cmp_ok($bytes{results} * 10, '<', $bytes{pages}, 'aggregating on the cloud sends far less than its pages');

my $join = 'SELECT a.time, a.temp, b.rpm FROM readings a JOIN readings b USING (time) WHERE a.rpm < 500';
my $interleaved = 'SET ced.debug_switch_every = 1; SET enable_nestloop = off';
cmp_ok(scan_report($edge, $join, $interleaved)->{'Cloud Chunks'}, '==', 30, 'two scans share one link');
same_as_heap($edge, $join, $interleaved, 'and keep their replies apart');

my $parallel = q{SET ced.debug_switch_every = 2; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
				 SET min_parallel_table_scan_size = 0};
for my $scan (sort keys %queries)
{
	like(sql("$parallel; EXPLAIN $queries{$scan}"), qr/Parallel Foreign Scan/, "$scan scan can be parallel");
	$report = scan_report($edge, $queries{$scan}, $parallel);
	ok($report->{'Cloud Chunks'} > 0 && $report->{'Edge Chunks'} + $report->{'Cloud Chunks'} == 30,
		"parallel $scan scan does each chunk once, on both tiers");
	same_as_heap($edge, $queries{$scan}, $parallel, "parallel $scan scan");
}

# The cloud has neither the new rows nor the deletions.
sql(qq{INSERT INTO $_ SELECT time + interval '0.5 s', device, temp, rpm FROM $_ WHERE rpm < 100;
	   DELETE FROM $_ WHERE temp < 10}) for qw(readings readings_heap);
for my $scan (sort keys %queries)
{
	$report = scan_report($edge, $queries{$scan}, 'SET ced.placement = cloud');
	is_deeply([ @$report{ 'Edge Chunks', 'Cloud Chunks' } ], [ 3, 30 ], "$scan scan splits a partial hit");
	same_as_heap($edge, $queries{$scan}, 'SET ced.placement = cloud', "$scan scan with a partial hit");
}

# The palette of a column of floats comes with its pages.
sql(q{CREATE FOREIGN TABLE winds (time timestamptz, speed float8) SERVER plant;
	  INSERT INTO winds SELECT time, rpm % 40 * 1.1507794480235425 FROM readings_heap;
	  SELECT ced.sync('winds')});
my $file = $edge->data_dir . '/' . sql(q{SELECT file FROM ced.segments WHERE relation = 'winds'::regclass});
rename $file, "$file.away" or die "could not rename $file: $!";
is( sql('SET ced.placement = cloud; SET ced.transmission = pages; SELECT count(*) FROM winds WHERE speed > 3'),
	sql('SELECT count(*) FROM readings_heap WHERE rpm % 40 > 2'),
	'a reply of pages needs nothing from the file on the edge');
rename "$file.away", $file or die "could not rename $file: $!";

my $stop = sprintf q{\! pg_ctl stop -s -m immediate -D '%s'}, $cloud->data_dir;
my @rows = split /\n/, sql(qq{
	SELECT ced.reset_totals() \\gset
	SET ced.debug_switch_every = 2;
	BEGIN;
	DECLARE c CURSOR FOR SELECT * FROM readings;
	FETCH 5000 FROM c;
	$stop
	FETCH ALL FROM c;
	COMMIT});
$cloud->_update_pid(0);
is(sql('SELECT cloud_chunks > 0, fallbacks FROM ced.totals'), 't|1', 'the cloud stopped in the middle of a cursor');
is_deeply([ sort @rows ], [ sort split /\n/, sql('TABLE readings_heap') ], 'which still returned each row once');

done_testing();
