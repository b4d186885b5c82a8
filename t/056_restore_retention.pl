# Retention waits for a restore that brings a source's rows one by one, so that no window freezes half counted.
use strict;
use warnings;

use CedTest qw(new_node becomes);
use Test::More;

my $node = new_node('edge', conf => 'ced.maintenance_delay = 50ms');
my $row = q{INSERT INTO public.raw VALUES ('2020-01-01')};

$node->safe_psql(
	'postgres', q{
	CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw;
	CREATE FOREIGN TABLE raw (time timestamptz) SERVER plant OPTIONS (retention '1 day');
	CREATE FOREIGN TABLE witness (time timestamptz) SERVER plant OPTIONS (retention '1 day');
	SELECT ced.create_rollup('hourly', $$SELECT date_trunc('hour', time) AS time, count(*) FROM raw GROUP BY 1$$)});

# Returns once the worker has been through all tables.
sub await_retention
{
	for (1 .. 2)
	{
		$node->safe_psql('postgres', q{INSERT INTO witness VALUES ('2020-01-01')});
		becomes($node, 'SELECT count(*) FROM witness', 0, 'retention runs');
	}
	return;
}

my $restore = $node->background_psql('postgres');
$restore->query_safe("SET check_function_bodies = off; SET row_security = off; $row");
$node->safe_psql('postgres', q{SELECT ced.refresh('hourly')});
await_retention();
is($node->safe_psql('postgres', 'SELECT count(*) FROM raw'), 1, 'but spares the table that is being restored');
$restore->query_safe($row);
$restore->quit;
$node->safe_psql('postgres', q{SELECT ced.refresh('hourly')});
await_retention();
becomes($node, 'SELECT count(*) FROM raw', 0, 'until the restore has ended');
is($node->safe_psql('postgres', 'SELECT count FROM hourly'), 2, 'so the window has all rows');

done_testing();
