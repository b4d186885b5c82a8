# Random FROM and WHERE clauses: the table as "t", perhaps behind a view, and joined to small tables.
package CedRandomJoin;

use strict;
use warnings;

use CedRandom qw(pick chance between weighted);
use CedRandomExpression qw(expression condition filter);
use CedRandomScope qw(kin);
use CedRandomTime qw(window);
use Exporter 'import';

our @EXPORT_OK = qw(from_clause join_condition small_side);

# Adds a computed column to the scope, as a view of windows would.
sub _with_computed_column
{
	my ($scope) = @_;
	my $term = chance(0.6) ? window($scope, $scope->time_column) : expression($scope, 1);

	push @{ $scope->{terms} }, ({ %$term, sql => 't.computed' }) x 3;
	return "(SELECT *, $term->{sql} AS computed FROM \@t AS t)";
}

sub _source
{
	my ($scope) = @_;
	my $filtered = sub { 'SELECT * FROM @t AS t WHERE ' . condition($scope, 1) };
	local $scope->{infallible} = 1;

	return '@t' if chance(0.75);
	$scope->tag('behind_view');
	return weighted(
		2 => sub { pick('@plain', '@barrier') },
		1 => sub { '(' . $filtered->() . ')' },
		3 => sub { _with_computed_column($scope) },
		1 => sub { '(' . $filtered->() . ' UNION ALL SELECT * FROM ' . pick('@t', 'heap.t') . ' WHERE id % 50 = 1)' },
		2 => sub { '(WITH w AS ' . pick('', '', 'MATERIALIZED ') . '(' . $filtered->() . ') TABLE w)' });
}

# A relation of a few rows, and its columns under the alias.
sub small_side
{
	my ($scope, $alias) = @_;
	my $side = pick(@{ $scope->{table}{sides} });
	my $sql = $side->{name};

	if (chance(0.08))
	{
		$scope->tag('self_join');
		$sql = $side->query_on('@t');
	}
	return ("$sql AS $alias", $scope->columns_of($alias, @{ $side->{columns} }));
}

sub _same_column
{
	my ($term, @terms) = @_;
	return (grep { $_->{name} eq $term->{name} } @terms)[0];
}

sub _equal_keys
{
	my ($scope, @side) = @_;
	my @series = $scope->series_columns;
	my @keys = @series && chance(0.8) ? (chance(0.5) ? @series : pick(@series)) : $scope->column(sub { $_[0]{sql} =~ /\.[ic][d\d]/ });

	return map { [ $_->{sql}, _same_column($_, @side)->{sql} ] } @keys;
}

sub _time_span
{
	my ($scope, $alias) = @_;
	my $time = $scope->time_column;
	my $range = { timestamptz => 'tstzrange', timestamp => 'tsrange' }->{ $time->{type} };

	$scope->tag('time_spans');
	return pick(
		("$time->{sql} >= $alias.starts AND $time->{sql} < $alias.ends") x 3,
		"$time->{sql} BETWEEN $alias.starts AND $alias.ends", "$alias.starts < $time->{sql} AND $alias.ends >= $time->{sql}",
		$range ? "$time->{sql} <\@ $range($alias.starts, $alias.ends)" : ());
}

sub _equal_windows
{
	my ($scope, $alias) = @_;
	my $sql = window($scope, $scope->time_column)->{sql};

	return "$sql = " . $sql =~ s/\bt\./$alias./gr;
}

sub _further_condition
{
	my ($scope, @side) = @_;
	my $x = $scope->column;
	my $limit = pick(grep { kin($_) eq kin($x) } @side);

	return "$x->{sql} " . pick(qw(> > <= <>)) . " $limit->{sql}" if $limit && chance(0.4);

	local $scope->{without_t} = chance(0.6);
	local $scope->{terms} = [ @side, $scope->{without_t} ? () : @{ $scope->{terms} } ];
	return condition($scope, 1);
}

# Matches rows of the scope with those of a small side.  A full join needs an equality.
sub join_condition
{
	my ($scope, $needs_equality, @side) = @_;
	my ($alias) = $side[0]{sql} =~ /^(\w+)/;
	my $keys = sub { join ' AND ', map { "$_->[0] $_[0] $_->[1]" } _equal_keys($scope, @side) };
	local $scope->{infallible} = 1;

	return weighted(
		10 => sub { $keys->('=') },
		1 => sub { "t.id % 7 = $alias.id % 9" },
		1 => sub { _equal_windows($scope, $alias) },
		2 => sub { $keys->('=') . ' AND ' . _time_span($scope, $alias) },
		3 * !$needs_equality => sub { _time_span($scope, $alias) },
		1 * !$needs_equality => sub { $keys->('IS NOT DISTINCT FROM') })
	  . (chance(0.4) ? ' AND ' . _further_condition($scope, @side) : '');
}

sub _semi_join
{
	my ($scope, $alias) = @_;
	my ($side, @columns) = small_side($scope, $alias);
	my @keys = _equal_keys($scope, @columns);
	my ($ours, $theirs) = map { my $n = $_; join ', ', map { $_->[$n] } @keys } 0, 1;
	local $scope->{infallible} = 1;
	my $where = sub {
		local $scope->{without_t} = 1;
		local $scope->{terms} = \@columns;
		chance(0.6) ? ' WHERE ' . condition($scope, 1) : '';
	};

	$scope->tag('semi_join');
	return weighted(
		5 => sub { pick('', '', 'NOT ') . "EXISTS (SELECT FROM $side WHERE " . join_condition($scope, 0, @columns) . ')' },
		5 => sub { "($ours) " . pick('IN', 'IN', 'IN', 'NOT IN') . " (SELECT $theirs FROM $side" . $where->() . ')' },
		1 => sub { "(($ours) IN (SELECT $theirs FROM $side" . $where->() . ') OR ' . condition($scope, 0) . ')' });
}

sub _join
{
	my ($scope, $from, $alias) = @_;
	my ($side, @columns) = small_side($scope, $alias);
	my $kind = pick(qw(INNER INNER INNER INNER LEFT LEFT RIGHT FULL));
	my $on = join_condition($scope, $kind eq 'FULL', @columns);

	push @{ $scope->{terms} }, @columns;
	$scope->tag(lc "${kind}_join");
	return "($from $kind JOIN LATERAL (SELECT * FROM $side WHERE $on) AS $alias ON true)" if $kind =~ /INNER|LEFT/ && $side !~ /\@/ && chance(0.1);
	return "($side $kind JOIN $from ON $on)" if chance(0.3);
	return "($from $kind JOIN $side ON $on)";
}

# Takes the probabilities of joins and of a condition.  Leaves the columns of all tables in the scope.
sub from_clause
{
	my ($scope, $joins, $filtered) = @_;
	my @aliases = chance($joins) ? qw(a b c)[ 0 .. pick(0, 0, 0, 0, 1, 1, 2) ] : ();
	my $from = _source($scope) . ' AS t';
	my @conditions;

	$scope->{joined} = @aliases || $from ne '@t AS t';
	$scope->tag('several_joins') if @aliases > 1;
	for my $alias (@aliases)
	{
		if ($alias eq 'c' || chance(0.25)) { push @conditions, _semi_join($scope, $alias) }
		else                               { $from = _join($scope, $from, $alias) }
	}
	push @conditions, filter($scope, @aliases ? 1 : 2) if chance($filtered);
	push @conditions, pick('t', $from =~ /AS a\b/ ? 'a' : ()) . '.id % 3 <> r.n' if $scope->{rescanned} && chance(0.7);
	return "FROM $from" . (@conditions ? ' WHERE ' . join ' AND ', @conditions : '');
}

1;
