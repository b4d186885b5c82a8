# Random queries that depend on an order: limits, sorted rows, DISTINCT ON, window functions and merge joins.
#
# Each function returns the parts of a query, as CedRandomQuery takes them.  A limit leaves
# open which rows are computed, so none of these queries can fail.
package CedRandomOrder;

use strict;
use warnings;

use CedRandom qw(pick chance between some weighted);
use CedRandomAggregate qw(aggregate key keys_by_window one_of_equals);
use CedRandomExpression qw(expression condition);
use CedRandomJoin qw(from_clause);
use Exporter 'import';

our @EXPORT_OK = qw(sorted_rows sorted_groups distinct_rows window_functions merge_join some_columns);

sub some_columns
{
	my ($scope) = @_;
	return ({ sql => 't.id' }, some(0, 2, sub { { sql => expression($scope, pick(0, 0, 0, 1, 2))->{sql} } }));
}

sub _direction
{
	return pick('', '', '', ' DESC', ' DESC', ' DESC', ' DESC NULLS LAST', ' NULLS FIRST');
}

# The columns that make any order of the joined rows total.
sub _ids
{
	my ($scope) = @_;
	return join ', ', grep { /^\w\.id$/ } map { $_->{sql} } @{ $scope->{terms} };
}

sub _limit
{
	my ($scope) = @_;
	return $scope->constant(pick(0, 1, 1, 3, 10, 100, 1500), pick(qw(integer bigint)));
}

sub _offset
{
	my ($scope) = @_;
	return chance(0.2) ? ' OFFSET ' . $scope->constant(pick(0, 2, 1100, 'NULL'), 'integer') : '';
}

sub sorted_rows
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.25, 0.5);
	my ($time, @series) = ($scope->time_column, $scope->series_columns);
	my @keys = weighted(
		5 => sub { $time }, 3 => sub { (@series, $time) }, 1 => sub { ($time, @series) },
		3 => sub { (expression($scope, pick(0, 0, 0, 1)), ($time) x chance(0.5)) });
	my $direction = _direction;
	my $order = "$from ORDER BY " . join ', ', map { $_->{sql} . (chance(0.8) ? $direction : _direction) } @keys;
	my @places = map { +{ %{ one_of_equals($_) }, in_order => 1 } } @keys;

	$scope->tag('by_value') if $keys[0]{sql} ne $time->{sql} && !grep { $_->{sql} eq $keys[0]{sql} } @series;
	return weighted(
		3 => sub { (outputs => [ @places, some_columns($scope) ], rest => $order) },
		2 => sub { (outputs => \@places, rest => "$order LIMIT " . _limit($scope) . _offset($scope)) },
		3 => sub { (outputs => [ @places, some_columns($scope) ], rest => "$order, " . _ids($scope) . ' LIMIT ' . _limit($scope) . _offset($scope)) },
		1 => sub { (outputs => [ @places, some_columns($scope) ], rest => "$order FETCH FIRST (" . _limit($scope) . ') ROWS WITH TIES') });
}

sub sorted_groups
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.15, 0.4);
	my @keys = map { +{ %$_, in_order => 1 } } keys_by_window($scope, 1);

	return (
		outputs => [ @keys, some(1, 2, sub { aggregate($scope) }) ],
		rest => "$from GROUP BY " . join(', ', 1 .. @keys) . ' ORDER BY ' . join(', ', map { $_ . _direction } 1 .. @keys)
		  . (chance(0.7) ? ' LIMIT ' . _limit($scope) . _offset($scope) : ''));
}

sub distinct_rows
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.3, 0.4);
	my @series = map { one_of_equals($_) } $scope->series_columns;
	my @keys = @series && chance(0.5) ? @series : some(1, 2, sub { key($scope) });
	my $keys = join ', ', map { $_->{sql} } @keys;
	my $time = $scope->time_column->{sql};
	my $order = "$from ORDER BY $keys, $time" . _direction;

	return weighted(
		1 => sub { (outputs => \@keys, rest => $from, distinct => 'DISTINCT') },
		2 => sub { (outputs => [ @keys, { sql => $time } ], rest => $order, distinct => "DISTINCT ON ($keys)") },
		2 => sub { (outputs => [ some_columns($scope) ], rest => "$order, " . _ids($scope), distinct => "DISTINCT ON ($keys)") });
}

# Rows of the same time are alike to the first kind of function; the second kind needs a total order.
sub window_functions
{
	my ($scope) = @_;
	my $from = from_clause($scope, 0.15, 0.5);
	my $series = join ', ', map { $_->{sql} } grep { chance(0.85) } $scope->series_columns;
	my $window = ($series ? "PARTITION BY $series " : '') . 'ORDER BY ' . $scope->time_column->{sql} . _direction;
	my $x = $scope->column->{sql};

	return (outputs => [ { sql => 't.id' }, { sql => pick('rank()', 'dense_rank()', 'sum(t.id)', "count($x)") . " OVER ($window)" } ], rest => $from)
	  if chance(0.4);
	my $call = sub { pick('row_number()', map { ("$_($x)", "$_($x, " . between(0, 5) . ')', "$_($x, 2, $x)") } qw(lag lead)) };
	return (
		outputs => [ { sql => 't.id' }, some(1, 3, sub { { sql => $call->() . " OVER ($window, " . _ids($scope) . pick('', '', '', ', 1 + t.id') . ')' } }) ],
		rest => $from);
}

sub merge_join
{
	my ($scope) = @_;
	my $on = join ' AND ', map { "$_ = " . s/^t/u/r } map { $_->{sql} } (grep { chance(0.7) } $scope->series_columns), $scope->time_column;
	my $other = sprintf '(SELECT * FROM %s AS t WHERE id %% 5 = 0 AND %s) AS u', pick('@t', 'heap.t'), chance(0.5) ? condition($scope, 1) : 'true';

	$scope->{settings} = [ enable_hashjoin => 'off', enable_nestloop => 'off' ];
	return (
		outputs => [ map { { sql => $_ } } 'count(*)', 'sum(t.id)', 'sum(u.id)', 'sum(t.id # u.id)' ],
		rest => 'FROM @t AS t ' . pick(qw(INNER INNER LEFT RIGHT FULL)) . " JOIN $other ON $on");
}

1;
