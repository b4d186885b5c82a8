# The trend aggregates give the answers of window functions on a heap, on the cloud and across moves.
use strict;
use warnings;

use CedTest qw(edge_and_cloud talk_to sql load_readings digest_query scan_report);
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => 'ced.maintenance_delay = -1');

talk_to($edge);

sub check
{
	my ($rows, $read_again) = @_;

	for my $keys ('device', q{device, date_trunc('hour', time)})
	{
		my $query = "SELECT $keys, ced.increase(temp, time), ced.time_weighted_avg(rpm, time), ced.duration(rpm > 500, time)
			FROM readings WHERE temp > 1 GROUP BY $keys";
		my $expected = sql(
			digest_query(
				"SELECT $keys, sum(CASE WHEN temp >= before THEN temp - before WHEN temp < before THEN temp END),
						sum(rpm * date_part('epoch', held)) / date_part('epoch', sum(held)),
						make_interval(secs => date_part('epoch', sum(held) FILTER (WHERE rpm > 500)))
				 FROM (SELECT *, lag(temp) OVER w AS before, lead(time) OVER w - time AS held FROM readings_heap
					   WHERE temp > 1 WINDOW w AS (PARTITION BY $keys ORDER BY time)) AS q GROUP BY $keys"));

		for my $mode (qw(pages results))
		{
			for my $where ('ced.placement = cloud', 'ced.debug_switch_every = 1', 'ced.debug_switch_every = 4')
			{
				my $settings = "SET ced.transmission = $mode; SET $where";
				my $report = scan_report($edge, $query, $settings);
				my $name = "$rows, by $keys, $mode, $where";

				ok( $report->{'Cloud Chunks'} >= 14
					  && $report->{Fallbacks} == 0
					  && ($where =~ /cloud/ || $report->{Migrations} > 1)
					  && ($report->{Reasons} =~ /read again/ xor !$read_again),
					"$name: runs there") or diag explain $report;
				is(sql("$settings;" . digest_query($query)), $expected, "$name: answer");
			}
		}
		like(sql("EXPLAIN $query"), qr/Pushed Aggregates: ced.increase.*time_weighted_avg.*duration/, 'all three are in the scan');
	}
	return;
}

load_readings($edge);
sql(q{SELECT ced.sync('readings')});
check('in order', 0);

# A segment that overlaps all others, and deletions that the cloud does not have.
sql(qq{INSERT INTO $_ SELECT time + interval '0.5 s', device, temp / 2, 999 - rpm FROM $_ WHERE rpm < 400;
	   DELETE FROM $_ WHERE rpm % 50 = 7}) for qw(readings readings_heap);
is(sql(q{SELECT ced.sync('readings')}), 1, 'the cloud has the late rows');
check('with late rows', 1);

done_testing();
