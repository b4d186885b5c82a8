# Random expressions and conditions, each of which can contain the other.
package CedRandomExpression;

use strict;
use warnings;

use CedRandom qw(pick chance between some weighted quote);
use CedRandomFunction qw(apply_function common_term);
use CedRandomScope qw(is_number kin);
use CedRandomTime qw(time_function);
use Exporter 'import';

our @EXPORT_OK = qw(expression number condition filter time_range);

my @COMPARISONS = qw(= <> < <= > >=);
my %RANGES = (timestamptz => 'tstzrange', timestamp => 'tsrange', date => 'daterange', integer => 'int4range', bigint => 'int8range');

sub _peer
{
	my ($scope, $x, $same_type) = @_;
	return $scope->column(sub { kin($_[0]) eq kin($x) && (!$same_type || is_number($x) || $_[0]{type} eq $x->{type}) }) // $x;
}

sub _choice
{
	my ($scope, $x, $depth) = @_;
	my ($literal, $peer) = (sub { $scope->literal($x, 'own type') }, _peer($scope, $x, 'same type'));
	my $y = chance(0.5) ? $peer : { %$x, sql => $literal->() };
	my $when = sub { 'WHEN ' . condition($scope, $depth) };
	my $sql = weighted(
		3 => sub { 'CASE ' . $when->() . " THEN $x->{sql} " . pick('', "ELSE $y->{sql}", $when->() . " THEN $y->{sql} ELSE $x->{sql}") . ' END' },
		1 => sub { "CASE $x->{sql} WHEN " . $literal->() . " THEN $y->{sql} ELSE $x->{sql} END" },
		2 => sub { "coalesce($x->{sql}, $y->{sql})" },
		2 => sub { pick(qw(greatest least)) . "($x->{sql}, $y->{sql}" . pick('', '', ', NULL') . ')' },
		1 => sub { "coalesce(nullif($x->{sql}, " . $literal->() . "), $y->{sql})" });

	return { %$x, sql => "nullif($x->{sql}, " . $literal->() . ')', $x->{type} eq 'varchar(12)' ? (type => 'text') : () } if chance(0.1) && $x->{class} ne 'integer';
	return common_term("($sql)", $x, $sql =~ /\Q$y->{sql}\E/ && $sql !~ /THEN \Q$x->{sql}\E  END\z/ ? $y : ());
}

# A value that only says whether conditions hold.
sub _verdict
{
	my ($scope, $depth) = @_;
	my $condition = condition($scope, $depth);

	return pick(
		{ sql => "($condition)", class => 'boolean', type => 'boolean', edges => [qw(t f)] },
		{ sql => "(CASE WHEN $condition THEN 1 ELSE 0 END)", class => 'integer', type => 'integer' },
		{ sql => "(CASE WHEN $condition THEN 1.5 ELSE 0 END)", class => 'decimal', type => 'numeric', canonical => 'trim_scale(%s)' },
		{ sql => "(CASE WHEN $condition THEN 'd1' ELSE 'low' END)", class => 'text', type => 'text' });
}

sub expression
{
	my ($scope, $depth, $column) = @_;

	return $column // $scope->column if $depth <= 0;

	my $x = expression($scope, $depth - between(1, 2), $column);

	return weighted(
		7 => sub { apply_function($scope, $x, sub { number($scope, $depth - 1) }) },
		2 => sub { _choice($scope, $x, $depth - 1) },
		!$column + 0 => sub { _verdict($scope, $depth - 1) });
}

sub number
{
	my ($scope, $depth) = @_;
	my $x = expression($scope, $depth);

	return is_number($x) ? $x : number($scope, $depth);
}

sub time_range
{
	my ($scope) = @_;
	my $time = $scope->time_column;
	my $bounds = join ', ', map { $scope->literal($time) } 1, 2;

	return "$time->{sql} >= least($bounds) AND $time->{sql} < greatest($bounds)";
}

sub _list_test
{
	my ($scope, $x) = @_;
	my $type = $x->{type};

	return "$x->{sql} " . pick('IN', 'NOT IN') . ' (' . join(', ', some(1, 4, sub { $scope->literal($x) }), ('NULL') x chance(0.1)) . ')'
	  if chance(0.5) || $type =~ /\[/;

	my @items = some(0, 4, sub { chance(0.1) ? 'NULL' : sprintf '(%s)::%s', $scope->value_near($x, 'own type') });
	return "$x->{sql} " . pick('= ANY', '= ANY', '<> ALL', '> ANY') . ' ('
	  . ($scope->constant('ARRAY[' . join(', ', @items) . "]::$type\[]", "$type\[]") . "::$type\[]") . ')';
}

sub _range_test
{
	my ($scope, $x) = @_;
	my $type = $RANGES{ $x->{type} };
	my $bounds = join ', ', map { sprintf '(%s)::%s', $scope->value_near({ %$x, edges => undef }, 'own type') } 1, 2;
	my $range = sprintf '%s(%s, %s, %s)', $type, (map { chance(0.1) ? 'NULL' : "$_($bounds)" } qw(least greatest)), quote(pick('[)', '[)', '[]', '(]', '()'));

	$range = $scope->constant(chance(0.05) ? q{'empty'} : $range, $type);
	return pick("$x->{sql}::$x->{type} <\@ $range", "$range \@> $x->{sql}::$x->{type}");
}

sub _row_test
{
	my ($scope) = @_;
	my @row = ($scope->time_column, $scope->series_columns, $scope->column);

	@row = (@row[ 1 .. $#row - 1 ], $row[0], $row[-1]) if chance(0.4);
	return sprintf '(%s) %s (%s)', join(', ', map { $_->{sql} } @row), pick(@COMPARISONS), join ', ', map { $scope->literal($_) } @row;
}

sub _text_test
{
	my ($scope, $x) = @_;

	return "$x->{sql} " . weighted(
		3 => sub {
			pick('LIKE ', 'LIKE ', 'NOT LIKE ', 'ILIKE ', 'NOT ILIKE ')
			  . $scope->text('d%', 'D%', '%1', 'd_', '_', '__', '%', '', 'a\\_b', 'a\\%', '%\\\\%', 'd%1%2', '_t_', "\xc3\x89%");
		},
		2 => sub { pick('~ ', '~* ', '!~ ', '^@ ') . $scope->text('^d[1-3]', 'd', '[A-Z]', '1$', '^$', '\\w\\d') });
}

sub _json_test
{
	my ($scope, $x) = @_;
	my $pattern = pick('{"k": 1}', '{"k": 2.5}', '{"k": 100}', '{"k": 1.0, "s": "d1"}', '{"k": null}', '{"o": {"k": 1}}', '{"o": {}}',
		'{"a": [2]}', '{"a": 2}', '{"s": true}', '[[2]]', '[{"k": 1}, 1]', @{ $x->{edges} });

	return "$x->{sql} ? " . $scope->text(qw(k s o)) if chance(0.15);
	return "$x->{sql} " . pick('@> ', '@> ', '@> ', '<@ ') . $scope->constant(quote($pattern), 'jsonb');
}

sub _test
{
	my ($scope, $depth) = @_;
	my $time = $scope->column(sub { $_[0]{class} eq 'time' });
	my $x = $time && chance(0.15) ? time_function($scope, $time) : expression($scope, chance(0.3) ? $depth + 1 : 0);
	my ($sql, $class, $operator) = ($x->{sql}, $x->{class}, pick(@COMPARISONS));

	$scope->{has_computed_test} = 1 if $sql =~ /\(|::/;
	return weighted(
		6 => sub { "$sql $operator " . $scope->literal($x) },
		1 => sub { $scope->literal($x) . " $operator $sql" },
		1 => sub { "$sql BETWEEN SYMMETRIC " . $scope->literal($x) . ' AND ' . $scope->literal($x) },
		2 => sub { _list_test($scope, $x) },
		1 => sub { "$sql IS " . pick('NULL', 'NOT NULL', 'NOT NULL') },
		1 * chance(0.2) => sub { "$sql $operator " . $scope->constant('NULL', $x->{type}) },
		1 => sub { "$sql IS " . pick('', 'NOT ') . 'DISTINCT FROM ' . pick($scope->literal($x), _peer($scope, $x)->{sql}) },
		2 => sub { "$sql $operator " . _peer($scope, $x)->{sql} },
		1 * !!($RANGES{ $x->{type} } && ($class eq 'time' || !$x->{wild})) => sub { _range_test($scope, $x) },
		2 * !$scope->{without_t} => sub { time_range($scope) },
		1 * !$scope->{without_t} => sub { _row_test($scope) },
		4 * ($class eq 'boolean') => sub { $sql },
		8 * ($class eq 'text') => sub { _text_test($scope, $x) },
		20 * ($class eq 'json') => sub { _json_test($scope, $x) });
}

sub condition
{
	my ($scope, $depth) = @_;
	my $inner = sub { condition($scope, $depth - 1) };

	return _test($scope, 0) if $depth <= 0;
	return weighted(
		7 => sub { _test($scope, 1) },
		2 => sub { '(' . join(' AND ', some(2, 3, $inner)) . ')' },
		3 => sub { '(' . join(' OR ', some(2, 3, $inner)) . ')' },
		1 => sub { '(' . $scope->constant(pick(qw(true false NULL)), 'boolean') . pick(' AND ', ' OR ') . $inner->() . ')' },
		1 => sub { 'NOT (' . $inner->() . ')' },
		1 => sub { '(' . $inner->() . ') IS ' . pick('TRUE', 'FALSE', 'NOT TRUE', 'NOT FALSE', 'UNKNOWN') });
}

# A condition for WHERE.  Where it can fail, the plan decides which rows it is tested on.
sub filter
{
	my ($scope, $depth) = @_;
	my $divisor = $scope->column(sub { $_[0]{class} eq 'integer' && !$_[0]{wild} });

	local $scope->{infallible} = $scope->{infallible} || $scope->{joined} || chance(0.8);
	local $scope->{has_computed_test} = 0;
	return "$divisor->{sql} <> 0 AND 100 / $divisor->{sql} > 1" if chance(0.02) && !$scope->{joined} && $divisor;

	my $condition = condition($scope, $depth);

	$scope->tag('fallible_filter') if $scope->{has_computed_test} && !$scope->{infallible};
	return $condition;
}

1;
