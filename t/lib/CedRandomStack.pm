# Random stacks of windows, groups, joins and sorts, each on the rows of the one below.
#
# Every layer has the same columns: a unique "id", a series "s", the time "ts", a float "f", an
# integer "n" and a text "w".  Floats are small quarters or not finite, so their sums are exact.
# Equal values of "s" may look different, so it only ever serves as a key.
package CedRandomStack;

use strict;
use warnings;

use CedRandom qw(pick chance between some weighted);
use CedRandomExpression qw(condition);
use Exporter 'import';

our @EXPORT_OK = qw(stack);

my @COLUMNS = qw(id s ts f n w);

sub _list
{
	my (%changed) = @_;
	return join ', ', map { ($changed{$_} // "a.$_") . " AS $_" } @COLUMNS;
}

sub _table
{
	my ($scope) = @_;
	my $rare = pick('', '', q{WHEN t.id % 211 = 0 THEN 'NaN' WHEN t.id % 223 = 0 THEN '-Infinity'});
	my $list = _list(
		id => 't.id', s => $scope->{stack_series}, ts => $scope->time_column->{sql},
		f => "CASE WHEN t.id % 13 = 0 THEN NULL $rare ELSE (t.id * 37 % " . pick(5, 401) . ')::float8 / 4 END',
		n => pick('nullif(t.id % 7, 3)', 't.id / 300', 'nullif(t.id * 31 % 97, 0)'),
		w => pick(q{CASE WHEN t.id % 11 > 0 THEN 'w' || t.id % 4 END}, q{'w' || t.id / 700}, q{to_char(t.id % 500, '999')}));

	return "SELECT $list FROM \@t AS t" . (chance(0.3) ? ' WHERE ' . condition($scope, 1) : '');
}

# Puts a result back into the range of its column.
sub _into
{
	my ($column, $sql) = @_;

	return (w => "left(($sql)::text, 40)") if $column eq 'w';
	return (n => "(($sql) % 1000)::int") if $column eq 'n';
	return (f => "CASE WHEN abs($sql) < 1e5 THEN ($sql)::float8 + 0 WHEN ($sql)::text ~ '[NI]' THEN ($sql)::float8 END");
}

sub _filter
{
	return pick('a.f > 20', 'a.n % 2 = 0', q{a.w ILIKE 'W%1%'}, 'a.f < a.n OR a.w IS NULL', 'a.n <> 0 AND 100 / a.n > 2', 'a.id % 50 = 0', 'a.id < 0');
}

sub _direction
{
	return pick('', '', '', ' DESC', ' DESC NULLS LAST', ' NULLS FIRST');
}

sub _keys
{
	return pick([], ['a.s'], ['a.s'], ['a.s'], [ 'a.s', 'a.n' ], ['a.n'], ['a.w'], [ 'a.f > 30', 'a.s' ], ['a.id / 9']);
}

# The column that it yields, and the call.  "suffix" takes what follows its FILTER.
sub _aggregate
{
	my ($suffix) = @_;
	my $end = (chance(0.2) ? ' FILTER (WHERE ' . _filter() . ')' : '') . $suffix;
	my $x = pick(qw(a.f a.f a.n));

	return @{
		pick(
			[ n => "count(*)$end" ], [ n => 'count(a.' . pick(qw(f w)) . ")$end" ], [ n => "sum(a.n)$end" ], [ f => "sum(a.f)$end" ],
			[ f => pick(qw(min max)) . "($x)$end" ], [ f => "floor(avg($x)$end * 4)::float8 / 4" ], [ n => "sum(a.n::bigint)$end" ],
			[ f => "floor(var_samp(a.f)$end / 7 + 0.123456789)" ], [ n => "(bool_or(a.f > 50)$end)::int" ], [ w => "max(a.w)$end" ],
			[ f => "sum(a.n / 4.0)$end" ], [ f => "floor(regr_slope(a.f, a.id)$end * 100 + 0.123456789)" ])
	};
}

sub _collection
{
	my $order = pick('a.f', 'a.n') . pick('', ' DESC');
	my $fraction = pick(0, 0.25, 0.5, 0.75, 1);
	my $filter = chance(0.2) ? ' FILTER (WHERE ' . _filter() . ')' : '';

	return @{
		pick(
			[ f => "floor(percentile_cont($fraction) WITHIN GROUP (ORDER BY $order)$filter * 4) / 4" ],
			[ f => "percentile_disc($fraction) WITHIN GROUP (ORDER BY $order)$filter" ],
			[ w => 'percentile_' . pick(qw(cont disc)) . "(ARRAY[0.75, $fraction]) WITHIN GROUP (ORDER BY $order)$filter" ],
			[ w => pick('mode()', "percentile_disc($fraction)") . ' WITHIN GROUP (ORDER BY ' . pick($order, 'a.w') . ")$filter" ],
			[ n => 'count(DISTINCT a.' . pick(qw(f n w s ts)) . ")$filter" ], [ n => "sum(DISTINCT a.n)$filter" ],
			[ n => "rank(3) WITHIN GROUP (ORDER BY a.n)$filter" ],
			[ w => "md5((array_agg(a.f ORDER BY a.ts DESC, a.id)$filter)::text)" ], [ w => "string_agg(DISTINCT a.w, ',' ORDER BY a.w DESC)$filter" ])
	};
}

sub _frame
{
	my ($mode, $near, $far) = @_;

	return " $mode " . pick(
		"$near PRECEDING", 'UNBOUNDED PRECEDING', 'CURRENT ROW', "BETWEEN $far PRECEDING AND $near PRECEDING",
		"BETWEEN $near PRECEDING AND $far FOLLOWING", "BETWEEN $near FOLLOWING AND $far FOLLOWING",
		"BETWEEN $near PRECEDING AND $far PRECEDING", "BETWEEN $near FOLLOWING AND UNBOUNDED FOLLOWING",
		'BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING', "BETWEEN UNBOUNDED PRECEDING AND $near FOLLOWING");
}

sub _window_call
{
	my ($scope) = @_;
	my $keys = join ', ', @{ _keys() };
	my $key = pick(qw(a.ts a.ts a.ts a.f a.n a.w));
	my $order = ($keys ? "PARTITION BY $keys " : '') . "ORDER BY $key" . _direction();
	my $is_clock = $key eq 'a.ts' && $scope->time_column->{class} eq 'time';
	my @distances = $is_clock ? (pick(q{'0 s'}, q{'90 s'}, q{'1 h'}), pick(q{'2 h'}, q{'1 day'})) : (pick(0, 1, 5), 30);
	my $range = $key eq 'a.w' || chance(0.4) ? '' : _frame('RANGE', @distances);
	my $rows = _frame('ROWS', pick(0, 1, 3), pick(4, 40));
	my $x = pick(qw(f n w));

	return weighted(
		3 => sub { _aggregate(" OVER ($order$range)") },
		3 => sub { _aggregate(" OVER ($order, a.id$rows)") },
		1 => sub { _aggregate(' OVER (' . ($keys ? "PARTITION BY $keys" : '') . ')') },
		1 => sub { (n => pick(qw(rank dense_rank)) . "() OVER ($order)") },
		1 => sub { (w => pick(qw(percent_rank cume_dist)) . "() OVER ($order)") },
		2 => sub { (n => pick('row_number()', 'ntile(' . pick(1, 7, 5000) . ')') . " OVER ($order, a.id)") },
		3 => sub { ($x => pick(qw(lag lead)) . "(a.$x" . pick('', ', 0', ', 3', ", 1500, a.$x") . ") OVER ($order, a.id)") },
		2 => sub { ($x => pick("first_value(a.$x)", "last_value(a.$x)", "nth_value(a.$x, 2)") . " OVER ($order, a.id$rows)") });
}

sub _window
{
	my ($scope, $below) = @_;
	return 'SELECT ' . _list(some(1, 2, sub { _into(_window_call($scope)) })) . " FROM ($below) AS a";
}

sub _top
{
	my ($scope, $below) = @_;
	my $keys = join ', ', @{ _keys() };
	my $order = pick(qw(a.f a.ts a.w)) . _direction() . ', a.id';
	my $over = 'OVER (' . ($keys ? "PARTITION BY $keys " : '') . "ORDER BY $order)";

	return weighted(
		2 => sub { 'SELECT ' . _list() . " FROM (SELECT *, row_number() $over AS place FROM ($below) AS a) AS a WHERE place <= " . pick(1, 3, 200) },
		!!$keys => sub { "SELECT DISTINCT ON ($keys) " . _list() . " FROM ($below) AS a ORDER BY $keys, $order" },
		1 => sub { 'SELECT ' . _list() . " FROM ($below) AS a ORDER BY $order LIMIT " . pick(1, 20, 1100) });
}

sub _group
{
	my ($scope, $below) = @_;
	my $keys = join ', ', 'a.s', @{ _keys() }, ('a.ts') x chance(0.2);
	my %list = (id => 'min(a.id)', ts => 'max(a.ts)', f => 'min(a.f)', n => 'max(a.n)', w => q{'w' || count(*)});

	return 'SELECT ' . _list(%list, some(1, 3, sub { _into(chance(0.3) ? _collection() : _aggregate('')) }))
	  . " FROM ($below) AS a GROUP BY $keys" . (chance(0.1) ? ' HAVING count(*) > 1' : '');
}

# Rows that were doubled are grouped again, so that "id" stays unique.
sub _join
{
	my ($scope, $below) = @_;
	my $other = chance(0.5) ? _table($scope) : _table($scope) =~ s/\@t/heap.t/r;
	my ($share, $on) = @{
		pick(
			[ 1, 'b.id = a.id + 3' ], [ 1, 'b.s = a.s AND b.ts = a.ts' ], [ 3, 'b.ts = a.ts' ], [ 97, 'b.s = a.s' ], [ 97, 'b.w = a.w' ],
			[ 97, 'b.f = a.f AND b.n = a.n' ], [ 601, 'b.n < a.n' ], [ 301, 'b.s = a.s AND a.ts >= b.ts' ])
	};

	$other = "(SELECT * FROM ($other) AS b WHERE b.id % $share = 0) AS b";
	$on .= ' AND a.f > b.f' if chance(0.2);
	return 'SELECT ' . _list() . " FROM ($below) AS a WHERE " . pick('', 'NOT ') . "EXISTS (SELECT FROM $other WHERE $on)" if chance(0.2);

	my $type = pick(qw(INNER INNER LEFT LEFT), ('FULL') x ($on !~ /^b\.n </));
	my $list = _list(id => 'coalesce(a.id, -1)', _into(n => 'count(*) + coalesce(sum(b.id), 0)'), f => 'max(b.f)', w => 'min(b.w)');

	return "SELECT $list FROM ($below) AS a $type JOIN $other ON $on GROUP BY a.id, a.s, a.ts";
}

sub _union
{
	my ($scope, $below) = @_;
	my $odd = 'SELECT ' . _list(id => 'a.id * 2 + 1', n => 'a.n + 1') . ' FROM c AS a WHERE ' . _filter();
	my $even = 'SELECT ' . _list(id => 'a.id * 2') . ' FROM c AS a';

	return 'WITH c AS ' . pick('', 'NOT MATERIALIZED ') . "($below) $odd UNION ALL $even";
}

sub _project
{
	my ($scope, $below) = @_;
	my @change = @{
		pick(
			[ f => 'CASE WHEN a.f > 0 THEN floor(ln(a.f) * 8) END' ], [ w => q{CASE a.n WHEN 1 THEN 'one' WHEN 2 THEN upper(a.w) END} ],
			[ w => q{coalesce(split_part(a.w, 'w', 2), a.n::text, 'none')} ], [ n => 'length(a.w) + (a.w IN (a.n::text, $$w1$$))::int' ],
			[ n => 'CASE WHEN a.n > 0 THEN gcd(1000 / a.n, a.id::int) END' ], [ w => q{concat(a.w, a.f, ARRAY[a.n])} ],
			[ n => '(SELECT sum(g) FROM generate_series(1, a.n % 5) AS g)' ], [ n => '(a.n NOT IN (SELECT g * 2 FROM generate_series(1, 9) AS g))::int' ])
	};

	return 'SELECT ' . _list(_into(@change)) . " FROM ($below) AS a" . (chance(0.5) ? ' WHERE ' . _filter() : '');
}

sub stack
{
	my ($scope) = @_;

	$scope->{stack_series} = (pick($scope->series_columns) // { sql => 't.id % 3' })->{sql};

	my $query = _table($scope);

	$query = pick((\&_window) x 4, (\&_group) x 3, (\&_join) x 3, \&_top, \&_union, \&_project)->($scope, $query) for 1 .. pick(1, 1, 2, 2, 3);
	$scope->tag('stacks');
	$scope->{settings} = [ map { chance(0.3) ? ("enable_$_" => 'off') : () } qw(hashjoin mergejoin hashagg) ];
	return (outputs => [ map { { sql => "a.$_" } } grep { $_ ne 's' } @COLUMNS ], rest => "FROM ($query) AS a");
}

1;
