# One random query on a CedRandomTable, with its parameters and settings.
#
# Every query has one right answer: an order is total, or the select list hides its ties.
# A shape of query returns its "outputs", the "rest" of its SQL, and perhaps "distinct".
package CedRandomQuery;

use strict;
use warnings;

use CedRandom qw(pick chance between some weighted quote);
use CedRandomAggregate qw(aggregate keys_by_window one_of_equals);
use CedRandomExpression qw(condition);
use CedRandomJoin qw(from_clause join_condition small_side);
use CedRandomOrder qw(sorted_rows sorted_groups distinct_rows window_functions merge_join some_columns);
use CedRandomScope;
use CedRandomStack qw(stack);
use Exporter 'import';

our @EXPORT_OK = qw(comparison);

sub _group_by
{
	my ($scope, $count) = @_;
	my $keys = join ', ', 1 .. $count;

	return '' if $count == 0;
	return " GROUP BY $keys" if chance(0.92);

	# PostgreSQL computes keys that a set leaves out, or not, as the plan has it.
	$scope->tag('grouping_sets');
	return ' GROUP BY ' . pick("ROLLUP ($keys)", "CUBE ($keys)", "GROUPING SETS (($keys), ($count), ())");
}

sub _grouped
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.4, 0.45);
	my @keys = keys_by_window($scope, 0.45);
	my $having = pick('count(*) > ' . between(0, 20), 'max(t.id) % 2 = 0');

	@keys = reverse @keys if chance(0.5);
	return (
		outputs => [ @keys, some(@keys == 0 || chance(0.95), pick(1, 2, 3), sub { aggregate($scope) }) ],
		rest => $from . _group_by($scope, scalar @keys) . (chance(0.12) ? " HAVING $having" : ''));
}

sub _rows
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.3, 0.9);

	return (outputs => [ some_columns($scope) ], rest => $from);
}

# A few rows of the heap look up rows of the table.
sub _look_up
{
	my ($scope) = @_;
	my ($side, @columns) = small_side($scope, 'p');
	my $time = $scope->{table}{time}{name};
	my $match = join '', map { " AND t.$_->{name} = p.$_->{name}" } grep { chance(0.8) } $scope->series_columns;
	my $filter = sub { $match . (chance(0.3) ? ' AND ' . condition($scope, 1) : '') };
	my @ids = ({ sql => 'p.id' }, { sql => 't.id' });
	my ($towards, $direction) = @{ pick([ '<=', 'DESC' ], [ '<', 'DESC' ], [ '>=', 'ASC' ]) };

	$scope->tag('look_up');
	$scope->{joined} = 1;
	$scope->{settings} = [ enable_hashjoin => 'off', enable_mergejoin => 'off' ] if chance(0.5);
	return weighted(
		3 => sub {
			(   outputs => \@ids,
				rest => "FROM $side LEFT JOIN LATERAL (SELECT t.id FROM \@t AS t WHERE " . pick('true', ("t.$time $towards p.$time") x 2) . $filter->()
				  . " ORDER BY t.$time $direction, t.id LIMIT " . pick(1, 1, 3) . ') AS t ON true');
		},
		2 => sub {
			(   outputs => [ $ids[0], { sql => "(SELECT t.$time FROM \@t AS t WHERE t.$time $towards p.$time" . $filter->() . " ORDER BY 1 $direction LIMIT 1)" } ],
				rest => "FROM $side");
		},
		2 => sub { (outputs => \@ids, rest => "FROM $side " . pick('JOIN', 'LEFT JOIN') . " \@t AS t ON t.$time = p.$time" . $filter->()) },
		2 => sub {
			(   outputs => [ map { { sql => $_ } } 'count(*)', 'sum(p.id)' ],
				rest => "FROM $side WHERE " . pick('', 'NOT ') . 'EXISTS (SELECT FROM @t AS t WHERE ' . join_condition($scope, 0, @columns) . ')');
		},
		2 => sub {
			my $aggregate = aggregate($scope);

			(   outputs => [ $ids[0], { %$aggregate, sql => "(SELECT $aggregate->{sql} FROM \@t AS t WHERE " . join_condition($scope, 0, @columns) . ')' } ],
				rest => "FROM $side");
		});
}

# The groups of a subquery, joined to a small table by their key.
sub _joined_groups
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.1, 0.4);
	my $key = pick($scope->series_columns) // $scope->time_column;
	my $aggregate = aggregate($scope);
	my ($side) = small_side($scope, 'p');

	return (
		outputs => [ { sql => 'p.id' }, { %$aggregate, sql => 'g.value' } ],
		rest => "FROM $side " . pick('JOIN', 'LEFT JOIN') . " (SELECT $key->{sql} AS key, $aggregate->{sql} AS value $from GROUP BY 1) AS g ON g.key = p.$key->{name}");
}

sub _self_join
{
	my ($scope) = @_;
	my @sides = map { '(SELECT t.id FROM @t AS t WHERE ' . condition($scope, 2) . ')' } 1, 2;

	return (
		outputs => [ { sql => 'count(*)' }, { sql => 'sum(b.id)' } ],
		rest => "FROM $sides[0] AS a " . pick('JOIN', 'FULL JOIN') . " $sides[1] AS b USING (id)");
}

# Wraps a query so that it yields one row: an array of its exact outputs, and one of its inexact ones.
sub _as_answer
{
	my ($scope, %query) = @_;
	my (@list, @exact, @inexact, @places);

	for my $output (@{ $query{outputs} })
	{
		my $value = sprintf $output->{canonical} // '%s', 'o' . @list;

		push @list, "$output->{sql} AS o" . @list;
		push @{ $output->{inexact} ? \@inexact : \@exact }, $value;
		push @places, $value if $output->{in_order};
	}
	my $rows = sprintf '(SELECT %s %s %s) AS q', $query{distinct} // '', join(', ', @list), $query{rest};

	$rows = "generate_series(1, 3) AS r (n), LATERAL (SELECT * FROM $rows OFFSET r.n * 0) AS q" if $scope->{rescanned};
	$rows = sprintf '(SELECT ROW(%s)::text AS place, ROW(%s)::text AS exact, ARRAY[%s]::float8[] AS inexact FROM %s OFFSET 0) AS q',
	  join(', ', @places), join(', ', ('r.n') x $scope->{rescanned}, @exact), join(', ', 0, @inexact), $rows;
	return "SELECT array_agg(place) || sum(hashtext(exact))::text AS exact, array_agg(inexact) AS inexact FROM $rows" if @places;
	return "SELECT array_agg(exact) AS exact, array_agg(inexact) AS inexact FROM (SELECT exact, inexact FROM $rows ORDER BY exact COLLATE \"C\", inexact) AS q";
}

# The settings for both tables, as names and values in turn.
sub _common_settings
{
	my ($scope) = @_;

	return (
		timezone => $scope->zone,
		plan_cache_mode => pick(qw(force_generic_plan force_generic_plan force_custom_plan)),
		(chance($scope->{table}{partitioned} ? 0.5 : 0.1) && $scope->tag('as_reader') ? (role => 'reader') : ()));
}

# The settings for the ced_fdw table alone.
sub _own_settings
{
	my ($scope) = @_;

	return (
		@{ pick([ 'ced.placement', 'edge' ], [ 'ced.placement', 'cloud' ], [ 'ced.debug_switch_every', pick(1, 1, 2, 3) ]) },
		'ced.transmission' => pick(qw(auto pages results)),
		'ced.enable_simd' => pick(qw(on on off)),
		(map { chance(0.02) ? ("ced.enable_$_" => 'off') : () }
			qw(limit_pushdown sieve ordered_scan lookup join_pushdown aggregate_pushdown window_pushdown vectorize)),
		(chance(0.8) ? ('ced.vectorize_above_rows' => 0) : ()),
		(chance(0.3) ? (enable_partitionwise_aggregate => 'on') : ()),
		(chance(0.15) ? (work_mem => '64kB') : ()),
		(chance(0.3) ? (enable_sort => 'off') : ()),
		(chance(0.05) ? (enable_hashagg => 'off') : ()),
		@{ $scope->{settings} // [] },
		(chance(0.03) ? map { $_ => 0 } qw(parallel_setup_cost parallel_tuple_cost min_parallel_table_scan_size) : ()));
}

sub _text_array
{
	my (@items) = @_;
	return 'ARRAY[' . join(', ', map { quote($_) } @items) . ']::text[]';
}

# A call of compare(); see differential.sql.
sub comparison
{
	my ($table) = @_;
	my $shape = pick(
		(\&_grouped) x 20, (\&_rows) x 6, (\&sorted_rows) x 6, (\&distinct_rows) x 3, (\&_look_up) x 3, (\&sorted_groups) x 2,
		(\&window_functions) x 2, \&merge_join, \&_joined_groups, \&_self_join, (\&stack) x ($ENV{CED_STACKS} // 9));

	# In the other shapes the plan decides which rows are computed, and so whether an error occurs.
	my $reads_all = $shape == \&_grouped || $shape == \&_rows;
	my $scope = CedRandomScope->new($table, infallible => !$reads_all || chance(0.3), rescanned => chance($reads_all || $shape == \&sorted_rows ? 0.08 : 0));
	my $query = _as_answer($scope, $shape->($scope));
	my @settings = map { _text_array(@$_) } [ _common_settings($scope) ], [ _own_settings($scope) ];

	$scope->tag($_) for grep { $scope->{$_} || $table->{$_} } qw(rescanned partitioned);
	return sprintf 'SELECT compare(%s, %s, %s, %s, %s, %s)', quote($query),
	  (map { quote(@$_ ? '(' . join(', ', @$_) . ')' : '') } $scope->{types}, $scope->{arguments}),
	  @settings, _text_array(sort keys %{ $scope->{tags} });
}

1;
