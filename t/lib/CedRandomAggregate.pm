# Random aggregates and group keys, as outputs of a query.
#
# An output is "inexact" if it may differ by rounding.
package CedRandomAggregate;

use strict;
use warnings;

use CedRandom qw(pick chance some weighted);
use CedRandomExpression qw(expression number condition);
use CedRandomScope qw(is_number);
use CedRandomTime qw(window time_function);
use Exporter 'import';

our @EXPORT_OK = qw(aggregate key keys_by_window one_of_equals);

my @SPREADS = qw(stddev stddev_pop variance var_pop);

# Which of several equal values, such as 0 and -0, stands for them depends on the order of the rows.
sub one_of_equals
{
	my ($term, $sql) = @_;
	return { sql => $sql // $term->{sql}, canonical => $term->{class} eq 'float' ? '%s + 0::smallint' : $term->{canonical} };
}

sub _total
{
	my ($scope, $filter) = @_;
	my $x = number($scope, pick(0, 0, 0, 1, 2));
	my $function = pick(qw(sum sum sum avg avg avg), @SPREADS, pick(@SPREADS));
	my $distinct = chance(0.08) && !$x->{canonical} ? 'DISTINCT ' : '';

	return { sql => "$function($distinct$x->{sql})$filter" } if $x->{class} ne 'float';
	return _total($scope, $filter) if $x->{wild};

	# A heap sums reals as reals, which is exact only for a few thousand quarters.
	my $cast = $x->{type} eq 'real' && $x->{sql} =~ /^t\.\w+$/ && !$scope->{joined} ? '' : '::float8';
	return { sql => "$function($distinct$x->{sql}$cast)$filter", inexact => 1 };
}

sub _percentile
{
	my ($scope, $x, $filter) = @_;
	my $fraction = $scope->constant(pick(0, 0.5, 0.5, 0.95, 1, 0.333, 'NULL'), 'float8');
	my $within = "WITHIN GROUP (ORDER BY $x->{sql}" . pick('', '', ' DESC') . ")$filter";

	return weighted(
		3 => sub { one_of_equals($x, "percentile_disc($fraction) $within") },
		1 => sub { one_of_equals($x, "mode() $within") },
		6 * (is_number($x) && !$x->{wild}) => sub { { sql => "percentile_cont($fraction) $within", inexact => 1 } },
		2 * ($x->{class} eq 'integer') => sub { { sql => pick(qw(percentile_cont percentile_disc)) . "(ARRAY[0.9, NULL, 0.1]) $within" } });
}

sub aggregate
{
	my ($scope) = @_;
	my $x = expression($scope, pick(0, 0, 0, 0, 1, 2));
	my $filter = chance(0.2) ? ' FILTER (WHERE ' . condition($scope, 1) . ')' : '';
	my ($sql, $class, $time) = ($x->{sql}, $x->{class}, $scope->time_column->{sql});

	return weighted(
		4 => sub { { sql => "count(*)$filter" } },
		2 => sub { { sql => "count($sql)$filter" } },
		2 => sub { { sql => "count(DISTINCT $sql)$filter" } },
		12 => sub { _total($scope, $filter) },
		7 * ($class !~ /boolean|json|other/) => sub { one_of_equals($x, pick(qw(min max)) . "($sql)$filter") },
		8 * ($class eq 'boolean') => sub { { sql => pick(qw(bool_and bool_or every)) . "($sql)$filter" } },
		6 => sub { one_of_equals($x, pick(qw(ced.first ced.last)) . "($sql, $time)$filter") },
		2 * ($x->{type} !~ /\[/) => sub { _percentile($scope, $x, $filter) },
		1 * chance(0.5) => sub { { sql => pick('bit_xor(t.id % 8)', q{md5(string_agg((t.id % 3)::text, '' ORDER BY t.id % 3))}) } });
}

sub key
{
	my ($scope) = @_;
	my @series = $scope->series_columns;
	my $time = $scope->time_column;

	return one_of_equals(
		weighted(
			8 * !!@series => sub { pick(@series) },
			4 => sub { $scope->column(sub { $_[0]{sql} ne 't.id' }) },
			8 * !!$scope->{joined} => sub { $scope->column(sub { $_[0]{sql} !~ /^t\./ }) // $time },
			2 * ($time->{class} eq 'time') => sub { time_function($scope, $time) },
			4 => sub { expression($scope, pick(1, 1, 2)) }));
}

# The keys of a report: most have a window of time.
sub keys_by_window
{
	my ($scope, $probability) = @_;
	my $time = chance(0.85) ? $scope->time_column : $scope->column(sub { $_[0]{class} eq 'time' }) // $scope->time_column;

	if ($time->{class} eq 'time' && chance(0.15))
	{
		my $shifted = time_function($scope, $time);

		$time = $shifted if $shifted->{class} eq 'time';
	}
	return ((chance($probability) ? one_of_equals(window($scope, $time)) : ()), some(0, pick(1, 1, 2), sub { key($scope) }));
}

1;
