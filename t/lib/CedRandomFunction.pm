# Random functions and operators on numbers, texts and jsonb.
package CedRandomFunction;

use strict;
use warnings;

use CedRandom qw(pick chance between weighted quote);
use CedRandomScope qw(is_number);
use CedRandomTime qw(time_function);
use Exporter 'import';

our @EXPORT_OK = qw(apply_function common_term);

my %WIDEST = (integer => 'bigint', decimal => 'numeric', float => 'float8');

sub _number
{
	my ($sql, $class, @arguments) = @_;
	my $has_mixed_scales = $class eq 'decimal' && grep { $_->{canonical} } @arguments;

	return {
		sql => $sql, class => $class, type => $WIDEST{$class}, wild => scalar(grep { $_->{wild} } @arguments),
		($has_mixed_scales ? (canonical => 'trim_scale(%s)') : ())
	};
}

sub _common_class
{
	my (@terms) = @_;
	my %present = map { $_->{class} => 1 } @terms;

	return (grep { $present{$_} } qw(float decimal integer))[0];
}

# The term for SQL that yields one of these terms.
sub common_term
{
	my ($sql, @terms) = @_;

	return { %{ $terms[0] }, sql => $sql } unless is_number($terms[0]);
	return _number($sql, _common_class(@terms), @terms, { canonical => 1 });
}

sub _arithmetic
{
	my ($scope, $x, $operand) = @_;
	my $type = pick(qw(smallint integer bigint numeric numeric float8));
	my $y =
	    chance(0.5) ? $operand->()
	  : _number($scope->constant(pick(2, 3, -1, 10, $type =~ /int/ ? () : qw(0.5 1.80)), $type),
		$type eq 'numeric' ? 'decimal' : $type eq 'float8' ? 'float' : 'integer');
	my $class = _common_class($x, $y);
	my $operator = pick(qw(+ - + - * * /), $class eq 'float' ? () : '%');
	my $divisor = chance(0.5) ? "nullif($y->{sql}, 0)" : $y->{sql};

	if ($scope->{infallible} && ($class ne 'decimal' || $operator =~ m{[/%]}))
	{
		return $x if $class ne 'decimal' && ($x->{wild} || $y->{wild});
		$operator = pick(qw(+ -));
	}
	return _number("($x->{sql} $operator $divisor)", $class, $x, $y, { wild => $class ne 'integer', canonical => 1 })
	  if $operator =~ m{[/%]};
	return _number("($x->{sql} $operator $y->{sql})", $class, $x, $y, { wild => scalar($operator eq '*' && $x->{sql} =~ /\*/) });
}

sub _cast
{
	my ($scope, $x) = @_;
	my %classes = (
		float8 => 'float', numeric => 'decimal',
		$scope->{infallible} ? () : (real => 'float', 'numeric(12, 2)' => 'decimal', map { $_ => 'integer' } qw(smallint integer bigint)));
	my $type = pick(sort keys %classes);

	# A numeric as large as the largest float may round to beyond it.
	return $x if $x->{wild} && $scope->{infallible} && $x->{class} ne 'integer';
	return _number("$x->{sql}::$type", $classes{$type}, $x, { canonical => $x->{class} eq 'float' });
}

sub _as_text
{
	my ($scope, $x) = @_;
	my $sample = sub { sprintf '(%s)::%s::text', $scope->value_near($x, 'own type') };

	return { sql => "($x->{sql}::text COLLATE \"default\")", class => 'text', type => 'text', sample => $sample } if !$x->{collation};
	return $x;
}

sub _of_number
{
	my ($scope, $x, $operand) = @_;
	my ($sql, $class) = @$x{qw(sql class)};
	my $fallible = $scope->{infallible} ? 0 : 1;

	return weighted(
		8 => sub { _arithmetic($scope, $x, $operand) },
		3 => sub { _cast($scope, $x) },
		2 * ($fallible || !$x->{wild}) => sub { _number('(' . pick('abs', '-') . "($sql))", $class, $x) },
		3 => sub { _number(pick(qw(floor ceil round round trunc sign)) . "($sql)", $class eq 'integer' ? 'float' : $class, $x) },
		1 => sub { _number(pick(qw(round trunc)) . "(${sql}::numeric, " . between(-1, 3) . ')', 'decimal', $x) },
		$fallible => sub { _number(pick("sqrt($sql)", "sqrt(abs($sql))", "ln(abs($sql) + 1)"), $class eq 'integer' ? 'float' : $class, $x, { canonical => 1 }) },
		2 * $fallible => sub {
			my @bounds = map { $scope->constant($_, $class eq 'decimal' ? 'numeric' : 'float8') } @{ pick([ 0, 100 ], [ 50, -50 ], [ 0.1, 0.7 ]) };

			_number(sprintf('width_bucket(%s, %s, %s, %d)', $sql, @bounds, pick(1, 3, 20)), 'integer');
		},
		1 => sub { _as_text($scope, $x) });
}

sub _of_text
{
	my ($scope, $x) = @_;
	my $format = pick('lower(%s)', 'upper(%s)', 'left(%s, 1)', 'substr(%s, 2)', q{(%s || '!')}, 'btrim(%s)', q{split_part(%s, 'd', 2)},
		q{substring(%s from '[0-3]+')}, q{concat(%s, 'x')});
	my $sample = sub { sprintf $format, sprintf '(%s)::%s', $scope->value_near($x) };

	return weighted(
		5 => sub { +{ %$x, sql => sprintf($format, $x->{sql}), type => 'text', sample => $sample } },
		2 => sub { _number("length($x->{sql})", 'integer') },
		!$scope->{infallible} + 0 => sub { _number("substr($x->{sql}, 2)::bigint", 'integer') });
}

sub _of_json
{
	my ($scope, $x) = @_;
	my $member = sub { $scope->text(qw(k k k s s o a missing), '') };
	my $text = sub { +{ sql => $_[0], class => 'text', type => 'text', sample => sub { quote(pick(qw(0 1 2 d1 true 2.50))) } } };
	my $type = pick(qw(integer bigint float8 numeric));

	return weighted(
		5 => sub { $text->("($x->{sql} ->> " . $member->() . ')') },
		2 => sub { +{ %$x, sql => "($x->{sql} -> " . $member->() . ')' } },
		1 => sub { $text->(pick("($x->{sql} #>> '{o,k}')", "($x->{sql} ->> 0)", "jsonb_typeof($x->{sql})")) },
		3 * !$scope->{infallible} => sub {
			_number("($x->{sql} " . pick('->>', '->>', '->') . " 'k')::$type",
				$type eq 'float8' ? 'float' : $type eq 'numeric' ? 'decimal' : 'integer', { canonical => 1 });
		});
}

# Some function of the term.  "operand" makes another number, for an operator that needs two.
sub apply_function
{
	my ($scope, $x, $operand) = @_;

	return _of_number($scope, $x, $operand) if is_number($x);
	return time_function($scope, $x) if $x->{class} eq 'time';
	return _of_text($scope, $x) if $x->{class} eq 'text';
	return _of_json($scope, $x) if $x->{class} eq 'json';
	return _number("$x->{sql}::integer", 'integer') if $x->{class} eq 'boolean';
	return _as_text($scope, $x);
}

1;
