# A rollup from any dump goes on with its history, or its restore fails.
use strict;
use warnings;

use CedDump qw(outcome quietly fresh);
use CedTest qw(new_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('edge', conf => 'ced.maintenance_delay = -1');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $server = 'CREATE EXTENSION ced_fdw; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw; CREATE SCHEMA site;';
local $ENV{PGPORT} = $node->port;

# "hourly" has a key; "daily", which follows it, has none, since it groups by a float.
# January 1 is frozen with a part of its rows left.  The 4th is deleted and the 3rd changed, but not yet counted.
$node->safe_psql('postgres', 'CREATE ROLE keeper');
fresh(
	$node, 'origin', $server . q{
	GRANT USAGE ON FOREIGN SERVER plant TO keeper; ALTER SCHEMA site OWNER TO keeper;
	CREATE FOREIGN TABLE site.raw (time timestamptz, v integer) SERVER plant;
	GRANT SELECT, TRIGGER ON site.raw TO keeper;
	INSERT INTO site.raw SELECT timestamptz '2025-01-01 01:00+09' + d * interval '1 day', v
		FROM generate_series(0, 3) AS d, generate_series(1, 2) AS v;
	SET timezone = 'Asia/Tokyo'; SET ROLE keeper;
	SELECT ced.create_rollup('site.hourly', $$SELECT date_trunc('hour', time) AS time, sum(v) FROM site.raw GROUP BY 1$$);
	SELECT ced.create_rollup('site.daily', $$SELECT time::date, sign(sum::float8), sum(sum) FROM site.hourly GROUP BY 1, 2$$);
	INSERT INTO site.daily VALUES ('2019-01-01', 1, 99);
	SELECT ced.freeze('site.hourly', NULL, '2025-01-02'), ced.freeze('site.daily', NULL, '2025-01-01');
	RESET ROLE;
	DELETE FROM site.raw WHERE time < '2025-01-02' AND v = 1 OR time > '2025-01-04';
	INSERT INTO site.raw VALUES ('2025-01-03 01:00', 10)});

my $refresh = "SELECT ced.refresh('site.daily') \\gset\n";
my $go_on = q{INSERT INTO site.raw VALUES ('2019-01-01 01:00+09', 5), ('2025-01-01 01:00+09', 100), ('2025-01-05 01:00+09', 7);};
my $days = $refresh . q{SELECT string_agg(time || ' ' || sum, ', ' ORDER BY time) FROM site.daily};
my $history = '2019-01-01 99, 2025-01-01 3, 2025-01-02 3, 2025-01-03 13, 2025-01-05 7';

sub dump_with
{
	my ($file, @options) = @_;
	return quietly(qw(pg_dump --no-sync -Fc -f), "$folder/$file", @options, 'origin');
}

sub restore
{
	my ($file, @options) = @_;
	return ('pg_restore', '-d', 'copy', @options, "$folder/$file");
}

sub goes_on
{
	my ($name, $expected) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->safe_psql('copy', $go_on . $days), $expected // $history, $name);
}

dump_with('whole');
fresh($node, 'copy', 'GRANT CREATE ON DATABASE copy TO keeper');
quietly(restore('whole', '-j2'));
goes_on('a whole dump');
quietly(restore('whole', qw(-c -1 --use-set-session-authorization)));
goes_on('over itself');
is($node->safe_psql('copy', q{SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname ~ '^(hourly|daily)'}), 'keeper', 'with its owner');

for my $options ([qw(-t site.raw -t site.hourly -t site.daily)], [qw(-n site --inserts)])
{
	dump_with('part', @$options);
	fresh($node, 'copy', $server . ($options->[0] eq '-n' ? 'DROP SCHEMA site' : 'GRANT USAGE ON SCHEMA site TO keeper'));
	quietly(restore('part'));
	goes_on("pg_dump @$options");
}

$node->safe_psql('copy', q{SELECT ced.attach_rollup('site.daily', 'site.daily_query');
	SELECT ced.attach_rollup('site.hourly', 'site.hourly_query', '2025-01-02Z')});
is($node->safe_psql('copy', q{INSERT INTO site.raw VALUES ('2025-01-02 01:00+09', 100), ('2025-01-03 01:00+09', 100);} . $days),
	$history =~ s/ 13/ 113/r, 'attaching it again only freezes more');

# The rows in each order, and refreshes in between
for my $order ([qw(raw hourly daily)], [qw(daily raw hourly)], [qw(hourly daily raw)])
{
	fresh($node, 'copy');
	quietly(restore('whole', '-s'));
	for my $table (@$order)
	{
		quietly(restore('whole', '-a', '-t', $table));
		$node->safe_psql('copy', $refresh);
	}
	goes_on("rows in the order @$order");
}

fresh($node, 'copy');
quietly(restore('whole', '-s'));
goes_on('without its rows, a rollup has no frozen windows', '2019-01-01 5, 2025-01-01 100, 2025-01-05 7');

dump_with('part', '--exclude-table-data=site.raw');
fresh($node, 'copy');
quietly(restore('part'));
goes_on("without its source's rows, it keeps the windows that it had counted", '2019-01-01 99, 2025-01-01 3, 2025-01-02 3, 2025-01-05 7');

# Into rollups that no restore has created
$node->safe_psql('copy', "TRUNCATE site.raw, site.hourly, site.daily; SELECT ced.refresh('site.daily', NULL, NULL, true), ced.refresh('site.hourly', NULL, NULL, true)");
like(outcome(restore('whole', qw(-a -t hourly))), qr/^fails.*cannot restore the rows of rollup "hourly" without its definition/s,
	'rows alone are refused');
quietly(restore('whole', '-a', '--disable-triggers'));
goes_on('but not those of a whole dump');

# The schema from one dump, and the rows from a later one, in which they come before ced.dump_state
$node->safe_psql('origin', 'ALTER SCHEMA site RENAME TO app');
dump_with('part', '-s');
$node->safe_psql('origin', q{SELECT ced.freeze('app.hourly', '2025-01-01Z', '2025-01-02Z')});
dump_with('later', '-a');
$node->safe_psql('origin', 'ALTER SCHEMA app RENAME TO site');
fresh($node, 'copy');
quietly(restore($_)) for qw(part later);
$node->safe_psql('copy', q{ALTER SCHEMA app RENAME TO site; INSERT INTO site.raw VALUES ('2025-01-02 01:00+09', 100)});
goes_on('windows that were frozen between two dumps stay so');

fresh($node, 'copy', $server);
like(outcome(restore('whole', qw(-t hourly))), qr/^fails.*"site.raw" does not exist/s, 'a rollup without its source is refused');
is($node->safe_psql('copy', q{SELECT to_regclass('site.hourly') IS NULL}), 't', 'and leaves no table that would stand still');

# The source depends on its rollup.
fresh(
	$node, 'loop', $server . q{
	CREATE FOREIGN TABLE raw (time date, v bigint) SERVER plant;
	SELECT ced.create_rollup('counts', 'SELECT time, count(*) FROM raw GROUP BY 1');
	CREATE FUNCTION most() RETURNS bigint RETURN (SELECT max(count) FROM counts);
	ALTER TABLE raw ALTER v SET DEFAULT most()});
quietly(qw(pg_dump --no-sync -Fc -f), "$folder/loop", 'loop');
fresh($node, 'copy');
quietly(restore('loop'));
is($node->safe_psql('copy', q{INSERT INTO raw VALUES ('2025-01-01'); SELECT ced.refresh('counts')}), 1, 'a loop of dependencies');

# Inherited columns come first in a restore.
fresh(
	$node, 'heirs', $server . q{
	CREATE TABLE audited (seen timestamptz);
	CREATE FOREIGN TABLE raw (day date, time timestamptz, seen timestamptz, v integer) SERVER plant;
	SELECT ced.create_rollup('ends', $$SELECT date_trunc('day', time) AS time, min(v), max(v) FROM raw GROUP BY 1$$);
	CREATE TABLE swapped (time timestamptz, max integer, min integer);
	ALTER TABLE raw INHERIT audited; ALTER TABLE ends INHERIT swapped;
	INSERT INTO raw (time) VALUES ('2025-01-01')});
quietly(qw(pg_dump --no-sync -Fc -f), "$folder/heirs", 'heirs');
fresh($node, 'copy');
like(outcome(restore('heirs')), qr/^fails.*columns of rollup "ends" are not in the order/s, 'a rollup would fill the wrong ones');
is($node->safe_psql('copy', 'SELECT count(*) FROM raw; SELECT ftoptions FROM pg_foreign_table'),
	qq|1\n{"time_column=\\"time\\""}|, 'a table keeps its time column');

my $holder = $node->background_psql('origin');
$holder->query_safe('BEGIN; TRUNCATE site.raw');
dump_with('part', qw(-t site.daily));
$holder->quit;

done_testing();
