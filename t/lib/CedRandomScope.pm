# What a random statement can refer to: columns, constants and parameters.
#
# Columns and expressions are "terms": hashes with the "sql", the fields of a type in
# CedRandomTypes, and perhaps a function "sample" that gives SQL for a likely value.
package CedRandomScope;

use strict;
use warnings;

use CedRandom qw(pick chance between quote);
use Exporter 'import';

our @EXPORT_OK = qw(is_number kin);

# With "infallible", no expression can raise an error; with "inline", there are no parameters.
sub new
{
	my ($class, $table, %options) = @_;
	my $self = bless { table => $table, types => [], arguments => [], inline => chance(0.6), %options }, $class;

	$self->{terms} = [ $self->columns_of('t') ];
	return $self;
}

sub is_number
{
	my ($term) = @_;
	return $term->{class} =~ /integer|float|decimal/ ? 1 : 0;
}

# Terms of the same kin can be compared.
sub kin
{
	my ($term) = @_;

	return 'number' if is_number($term);
	return $term->{class} . ($term->{collation} // '') if $term->{class} =~ /text|time/;
	return "type $term->{type}";
}

# Notes what the statement exercises, for the test's counts.
sub tag
{
	my ($self, $tag) = @_;
	return $self->{tags}{$tag} = 1;
}

sub term
{
	my ($self, $column, $alias) = @_;
	return { %$column, sql => ($alias // 't') . ".$column->{name}" };
}

sub columns_of
{
	my ($self, $alias, @columns) = @_;
	return map { $self->term($_, $alias) } @columns ? @columns : ($self->{table}{id}, $self->{table}->columns);
}

sub time_column
{
	my ($self) = @_;
	return $self->term($self->{table}{time});
}

sub series_columns
{
	my ($self) = @_;
	return map { $self->term($_) } @{ $self->{table}{series} };
}

# A column that passes the test, if there is one.
sub column
{
	my ($self, $test) = @_;
	return scalar pick(grep { !$test || $test->($_) } @{ $self->{terms} });
}

# A constant as clients send it: inline, as a parameter, or from a subquery.
sub constant
{
	my ($self, $value, $type) = @_;

	return "($value)::$type" if $self->{inline} || chance(0.3);
	return "(SELECT ($value)::$type)" if chance(0.15);
	push @{ $self->{types} }, $type;
	push @{ $self->{arguments} }, "($value)::$type";
	return '$' . @{ $self->{types} };
}

sub text
{
	my ($self, @choices) = @_;
	return $self->constant(quote(pick(@choices)), 'text');
}

sub _number_near
{
	my ($self, $term, $type) = @_;
	my $first = $term->{counts_from};

	return ($first + between(-10, $self->{table}{rows}), $type // pick(qw(integer bigint numeric))) if defined $first;
	return (between(-3, 12), $type) if $type;
	return (pick(qw(2.5 -0.5 3.0 2.505 1e30 -1e30), q{'NaN'}, q{'Infinity'}), pick(qw(numeric float8 real))) if chance(0.15);
	return (pick(between(-3, 12), between(-100, 100)), pick(qw(smallint integer bigint numeric))) if $term->{class} eq 'integer';
	return (pick(between(-200, 200) / 4, between(0, 999) / 10), pick(qw(float8 real numeric numeric integer)));
}

# A value near those of the term, and a type for it.
sub value_near
{
	my ($self, $term, $own_type) = @_;
	my $type = $term->{type} =~ s/^(varchar|numeric).*/$1/r;

	return ($term->{sample}->(), $type) if $term->{sample} && (chance(0.8) || !is_number($term) && $term->{class} ne 'time');
	return (quote(pick(@{ $term->{edges} })), $type) if $term->{edges} && ($term->{class} =~ /other|ordered|boolean|json/ || chance(0.15));
	return $self->_number_near($term, $own_type ? $type : undef) if is_number($term);
	return (quote('d' . between(0, 7)), $type) if $term->{class} eq 'text';

	my $clock = $self->{table}->clock_at(between(-10, $self->{table}{rows}));

	$type = pick($type, qw(timestamptz timestamp date)) unless $own_type;
	return ($type eq 'timestamptz' ? "$clock AT TIME ZONE 'UTC'" : $clock, $type);
}

# In a statement that is run again for each row of "r", some constants change with that row.
sub literal
{
	my ($self, $term, $own_type) = @_;

	return $self->constant($self->value_near($term, $own_type)) unless $self->{rescanned} && chance(0.5);
	return '(CASE r.n ' . join(' ', map { sprintf "WHEN $_ THEN (%s)::%s", $self->value_near($term, 'own type') } 1, 3) . ' END)';
}

sub zone
{
	my ($self) = @_;
	return pick(($self->{table}{zone}) x 5, 'UTC', 'Asia/Kathmandu', 'America/Havana', 'EST', '<+0330>-03:30');
}

1;
