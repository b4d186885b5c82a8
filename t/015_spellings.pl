# A number in an unusual spelling means on the cloud what it means on the edge.
use strict;
use warnings;

use CedTest qw(edge_and_cloud scan_report);
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => 'ced.maintenance_delay = -1');

$edge->safe_psql(
	'postgres', q{
	CREATE TABLE heap AS
	SELECT timestamptz '2025-01-01' + i * interval '1 s' AS time, (ARRAY['-7', '+8', '009'])[i % 3 + 1] AS plain,
		   (ARRAY['1', ' 2 '])[i % 2 + 1] AS spaced, (ARRAY['1', '0x10', '1_000'])[i % 3 + 1] AS modern,
		   (ARRAY['1', '2147483648'])[i % 2 + 1] AS large, (ARRAY['1', '1e999'])[i % 2 + 1] AS endless,
		   (ARRAY['.5', '1e2', '-3.'])[i % 3 + 1] AS fraction
	FROM generate_series(1, 20000) AS i;
	CREATE FOREIGN TABLE texts (time timestamptz NOT NULL, plain text, spaced text, modern text, large text, endless text, fraction text)
		SERVER plant OPTIONS (chunk_rows '1024', series_columns '', sync 'off');
	INSERT INTO texts TABLE heap;
	SELECT ced.sync('texts')});

my $settings = 'SET ced.placement = cloud; SET ced.transmission = results';

for my $cast (qw(plain::int spaced::int fraction::float8 large::bigint))
{
	cmp_ok(scan_report($edge, "SELECT sum($cast) FROM texts", $settings)->{'Cloud Chunks'}, '>', 0, "$cast runs on the cloud");
}
for my $cast (qw(plain::int spaced::int fraction::float8 large::bigint large::int modern::int endless::float8 fraction::int))
{
	is_deeply(
		[ $edge->psql('postgres', "$settings; SELECT sum($cast) FROM texts") ],
		[ $edge->psql('postgres', "SELECT sum($cast) FROM heap") ], "$cast is as on a heap");
}

done_testing();
