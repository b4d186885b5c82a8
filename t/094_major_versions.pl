# An edge and a cloud of different major versions work together, both ways round.
use strict;
use warnings;

use CedTest qw(new_node link_edge load_readings scan_report same_as_heap);
use Test::More;

plan skip_all => 'set CED_OTHER_PG_CONFIG to the pg_config of another major version' if !$ENV{CED_OTHER_POSTGRES};

my @nodes = (new_node('this'), new_node('other', install_path => $ENV{CED_OTHER_POSTGRES}));
my @majors = map { $_->safe_psql('postgres', q{SELECT current_setting('server_version_num')::int / 10000}) } @nodes;
my %queries = (
	rows => q{SELECT * FROM readings WHERE rpm < 300 AND device LIKE '%-1'},
	windows => q{SELECT device, date_bin('1 min', time, '2000-01-01'), count(temp), sum(rpm), avg(temp), max(temp),
				 ced.last(temp, time) FROM readings WHERE rpm <> 7 GROUP BY 1, 2},
	'local hours' => q{SELECT date_trunc('hour', time, 'Asia/Kolkata'), min(temp) FROM readings WHERE rpm <> 7 GROUP BY 1},
	'other types' => 'SELECT time, price, labels FROM readings WHERE rpm < 300');

isnt($majors[0], $majors[1], 'the major versions differ');
for my $i (0, 1)
{
	my ($edge, $cloud) = @nodes[ $i, 1 - $i ];
	my $pair = "edge $majors[$i], cloud $majors[1 - $i]";

	$cloud->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
	link_edge($edge, $cloud->port);
	load_readings($edge);
	$edge->safe_psql(
		'postgres', qq{
		ALTER TABLE $_ ADD price numeric, ADD labels jsonb;
		UPDATE $_ SET price = rpm / 7.0, labels = jsonb_build_object(device, rpm) WHERE rpm < 100})
	  for qw(readings readings_heap);
	$edge->safe_psql('postgres', q{SELECT ced.compact('readings'), ced.sync('readings')});

	for my $name (sort keys %queries)
	{
		for my $mode (qw(pages results))
		{
			my $settings = "SET ced.transmission = $mode; SET ced.debug_switch_every = 2";
			my $report = scan_report($edge, $queries{$name}, $settings);

			ok($report->{'Cloud Chunks'} > 0 && $report->{Fallbacks} == 0, "$pair: $name move as $mode")
			  or diag($report->{Reasons});
			same_as_heap($edge, $queries{$name}, $settings, "$pair: $name as $mode");
		}
	}
}

done_testing();
