# Scans that promise an order give the heap's rows in the heap's order, on either tier.
#
# CED_QUERIES sets the number of random queries, and CED_SEED their seed.
use strict;
use warnings;

use CedRandom qw(pick);
use CedTest qw(edge_and_cloud);
use List::Util qw(shuffle);
use Test::More;

my $wanted = $ENV{CED_QUERIES} // ($ENV{CED_LONG} ? 5000 : 160);

my ($edge, $cloud) = edge_and_cloud(conf => "ced.maintenance_delay = -1\nautovacuum = off");

sub in_ours
{
	my ($statements) = @_;
	return $edge->safe_psql('postgres', "SET search_path = ours, public; $statements");
}

# Two overlapping files and some small segments: late rows, ties, NULL series, infinite times, and
# deletions.  One device has a third of the rows, and one instant more than fit into work_mem.
in_ours(q{
	CREATE TYPE state AS ENUM ('run', 'idle', 'fault');
	CREATE SCHEMA ours;
	CREATE SCHEMA heap;
	ALTER TYPE state SET SCHEMA public});
my $columns = 'time timestamptz NOT NULL, site text, unit integer, state state, value float8, note text';
in_ours(qq{
	CREATE TABLE heap.t ($columns);
	CREATE FOREIGN TABLE t ($columns) SERVER plant OPTIONS (series_columns 'site, unit', chunk_rows '2048', sync 'off');
	CREATE PROCEDURE add(first integer, count integer, step interval) LANGUAGE sql AS \$\$
		WITH new AS (
			INSERT INTO heap.t
			SELECT timestamptz '2024-11-02 12:00Z' + (i - first) / 7 * step - i % 11 / 10 * interval '3 h',
				   CASE WHEN i % 3 = 0 THEN 'b' ELSE (ARRAY['Z', 'a', 'é', '', 'aa', NULL, 'b'])[1 + i % 7] END,
				   CASE WHEN i % 3 = 0 THEN 0 ELSE nullif(i * 13 % 17 - 8, 5) END,
				   (enum_range(NULL::state))[i % 4], nullif(i * 7919 % 400, 0) / 4.0, CASE WHEN i % 5 > 0 THEN md5(i::text) END
			FROM generate_series(first, first + count - 1) AS i RETURNING *)
		INSERT INTO ours.t TABLE new \$\$;
	CALL add(0, 8300, '1 min');
	ALTER FOREIGN TABLE t OPTIONS (SET series_columns 'unit, state, site');
	CALL add(9000, 8300, '90 s');
	CALL add(20000, 2500, '0 s');
	CALL add(30000, 300, '1 day');
	CALL add(40000, 1, '0 s');
	SELECT FROM ced.sync('t')});
in_ours(qq{
	SET search_path = $_;
	INSERT INTO t VALUES ('-infinity', 'b', 0), ('infinity', NULL, NULL), ('epoch', 'old', 9), ('infinity', 'b', 0);
	DELETE FROM t WHERE value BETWEEN 10 AND 15 OR unit = 3 OR time BETWEEN '2024-11-02 20:00Z' AND '2024-11-02 21:00Z';
	ALTER TABLE t ADD late text DEFAULT 'fill';
	ANALYZE t}) for qw(ours heap);

# The verdict has the order that the scan promised, whether core sorted all the same, and the tiers used.
in_ours(q{
	CREATE FUNCTION compare(query text, whole_rows boolean) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		digest text := format($d$SELECT concat_ws(' ', count(*), md5(string_agg(key::text, ';')), sum(hashtext(%s::text))) FROM (%s) AS q$d$,
							  CASE WHEN whole_rows THEN 'q' ELSE 'key' END, query);
		ours text;
		heap text;
		plan text;
	BEGIN
		SET LOCAL search_path = heap, public;
		EXECUTE digest INTO heap;
		SET LOCAL search_path = ours, public;
		SET LOCAL enable_sort = off;
		EXECUTE digest INTO ours;
		IF ours <> heap THEN
			RETURN format('DIFFERENT %s, %s: %s; work_mem %s', ours, heap, query, current_setting('work_mem'));
		END IF;
		EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT YAML) ' || query INTO plan;
		RETURN concat_ws(' ', 'queries', CASE WHEN heap !~ '^0' THEN 'rows' END,
						 CASE WHEN plan ~ 'Pushed Order' AND plan !~ 'Type: "Sort"' THEN 'ordered' END,
						 CASE WHEN plan ~ 'Cloud Chunks: [1-9]' THEN 'cloud' END,
						 CASE WHEN plan ~ 'Migrations: ([2-9]|\d\d)' THEN 'round_trips' END,
						 CASE WHEN plan ~ 'Fallbacks: [1-9]' THEN 'fallbacks' END,
						 CASE WHEN plan ~ 'Incremental Sort' THEN 'incremental' END,
						 CASE WHEN plan ~ 'Pushed Limit' THEN 'limits' END,
						 CASE WHEN plan ~ 'Pushed Limit: "(highest|lowest)' THEN 'tops' END,
						 CASE WHEN plan ~ 'Pushed Groups' AND plan ~ 'Pushed Order' THEN 'groups' END);
	END $$});

my @filters = (
	('true') x 4, 'value > 95', q{site = 'b' AND unit = 0}, q{site IN ('a', 'é')}, 'unit IS NULL', 'unit < -6',
	q{time BETWEEN '2024-11-02 12:00Z' AND '2024-11-02 19:59Z'}, q{time > '2024-11-03 06:00Z' AND state = 'idle'},
	q{md5(note) < '1'}, q{time < '2000-01-01' OR value = 1}, 'value > 1000');
my @tiers = (
	('ced.placement = edge') x 2, 'ced.placement = auto', 'ced.placement = cloud', ('ced.debug_switch_every = 1') x 2,
	'ced.debug_switch_every = 1; SET ced.transmission = pages');

sub directed
{
	my (@keys) = @_;
	return join ', ', map { $_ . pick('', ' DESC') . pick('', '', ' NULLS FIRST', ' NULLS LAST') } @keys;
}

# Each of these returns a query with a column "key", and whether ties leave it only one right set of rows.
sub rows_query
{
	my @series = (shuffle qw(site unit state))[ 0 .. pick(-1, -1, 0, 0, 1, 2) ];
	my @keys = (@series, @series && rand() < 0.2 ? () : 'time', rand() < 0.2 ? 'value' : ());
	my $count = pick(1, 7, 300, 3000);
	my $limit = pick('', '', "LIMIT $count", "LIMIT $count OFFSET 40", "FETCH FIRST $count ROWS WITH TIES");

	local $" = ', ';
	return ("SELECT (@keys) AS key, " . pick('*', 'value') . ' FROM t WHERE ' . pick(@filters) . ' ORDER BY ' . directed(@keys) . " $limit",
		$limit !~ /LIMIT/);
}

sub lookup_query
{
	my ($compare, $direction) = @{ pick([ '<=', 'DESC' ], [ '>', 'ASC' ]) };

	return (
		"SELECT (n, time) AS key FROM generate_series(0, 11) AS n, LATERAL (SELECT time FROM t WHERE unit = nullif(n % 5, 4)
		 AND time $compare timestamptz '2024-11-02 08:00Z' + n * 7 % 12 * interval '3 h' AND (" . pick(@filters) . ")
		 ORDER BY time $direction LIMIT " . pick(1, 20) . ') AS l', 1);
}

sub top_query
{
	my $key = pick('value', 'value', 'unit', 'value * unit', '(value - 50) * 0', '-abs(unit)', 'value::real');
	my @keys = ($key, rand() < 0.5 ? ('time', 'note') : ());
	my $count = pick(1, 7, 300);
	my $limit = pick("LIMIT $count", "LIMIT $count OFFSET 40", "FETCH FIRST $count ROWS WITH TIES");

	# Adding 0 turns -0, which ties with it, into 0.
	return ("SELECT (@{[ join ', ', \"$key + 0\", @keys[ 1 .. $#keys ] ]}) AS key, note FROM t WHERE " . pick(@filters) . ' ORDER BY ' . directed(@keys) . " $limit",
		$limit !~ /LIMIT/);
}

# The data spans the end of summer time in both zones.  Havana's clocks go back to midnight.
sub groups_query
{
	my $zone = pick('UTC', 'America/New_York', 'America/Havana');
	my $window = pick(
		q{date_bin('10 min', time, '2000-01-01 00:03Z')},
		(map { "date_trunc('$_', time, '$zone')" } qw(minute hour day month)),
		'time::date', 'floor(extract(epoch FROM time) / 300) * 300');
	my @keys = ($window, rand() < 0.3 ? 'site' : ());

	$window = $keys[0] = 'extract(hour FROM time)' if rand() < 0.05;
	local $" = ', ';
	return ("SELECT (@keys, count(*), max(value)) AS key FROM t WHERE " . pick(@filters) . " GROUP BY @keys "
		  . pick('', '', 'HAVING min(value) > 3') . ' ORDER BY ' . directed(@keys) . ' LIMIT ' . pick(1, 5, 5, 100, 'ALL'), 1);
}

# Not sooner: looking for a free port draws random numbers too.
srand($ENV{CED_SEED} // 1);
my $script = '';
for (1 .. $wanted)
{
	my ($query, $whole_rows) = pick((\&rows_query) x 6, \&lookup_query, (\&top_query, \&groups_query) x 2)->();

	$script .= sprintf "BEGIN; SET work_mem = '%s'; SET %s; SELECT compare(\$q\$%s\$q\$, %s); ROLLBACK;\n",
	  pick('64kB', '300kB', '4MB'), pick(@tiers), $query =~ s/\s+/ /gr, $whole_rows ? 'true' : 'false';
}
my @verdicts = split /\n/, in_ours($script);
my %count;

is(join("\n", grep { /^DIFFERENT/ } @verdicts), '', 'no query differs from the heap');
$count{$_}++ for map { split ' ' } grep { !/^DIFFERENT/ } @verdicts;
note(join ', ', map { "$count{$_} $_" } sort keys %count);

# The least share of the queries, in percent, that must have taken each path.
my %shares = (rows => 70, ordered => 60, cloud => 30, round_trips => 10, incremental => 5, limits => 10, tops => 4, groups => 4);
cmp_ok($count{$_} // 0, '>=', $wanted * $shares{$_} / 100, "the run covers $_") for sort keys %shares;
is($count{fallbacks}, undef, 'the cloud ran every slice that it was given');

done_testing();
