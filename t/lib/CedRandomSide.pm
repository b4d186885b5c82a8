# A small ordinary table for joins, made from a few rows of the random table.
#
# It has that table's columns, some with a wider type, and a span of time from "starts" to "ends".
package CedRandomSide;

use strict;
use warnings;

use CedRandom qw(pick chance between);

sub _widened
{
	my ($column) = @_;
	my %wider = (
		integer => pick({ type => 'bigint' }, { type => 'bigint' }, { type => 'numeric', class => 'decimal' }),
		float => { type => 'float8' },
		text => { type => 'varchar' });

	return { %$column, %{ chance(0.15) && $wider{ $column->{class} } || {} } };
}

sub new
{
	my ($class, $table, $name, $most_rows) = @_;
	my $time = $table->{time};
	my $length = between(1, 900);
	my $self = bless {
		name => $name,
		columns => [ $table->{id}, $time, map { _widened($_) } @{ $table->{series} }, @{ $table->{others} } ],
		key => chance(0.5) ? join(', ', map { $_->{name} } @{ $table->{series} }) : '',
		sample => sprintf('WHERE id %% 97 = %d ORDER BY hashint4(id) LIMIT %d', between(0, 96), chance(0.06) ? 0 : between(1, $most_rows)),
		time => $time->{name}
	}, $class;

	# Spans follow each other, or have one length and may overlap.
	$self->{ends} = pick("lead($time->{name}) OVER (ORDER BY $time->{name}, id)",
		$time->{type} eq 'bigint' ? "greatest($time->{name}, least($time->{name}, 1e18::bigint) + $length)" : "$time->{name} + $length * interval '$table->{step}'");
	return $self;
}

sub query_on
{
	my ($self, $source) = @_;
	my $columns = join ', ', map { "$_->{name}::$_->{type}" } @{ $self->{columns} };

	return "(SELECT $columns, $self->{time} AS starts, $self->{ends} AS ends FROM (SELECT * FROM $source $self->{sample}) AS sample)";
}

sub create
{
	my ($self) = @_;
	my ($name, $key) = @$self{qw(name key)};

	return (
		"CREATE TABLE $name AS SELECT " . ($key ? "DISTINCT ON ($key) " : '') . '* FROM ' . $self->query_on('heap.t') . ' AS q',
		($key ? "CREATE UNIQUE INDEX ON $name ($key)" : ()),
		(chance(0.3) ? "INSERT INTO $name (id) VALUES (1)" : ()),
		(chance(0.8) ? "ANALYZE $name" : ()),
		(chance(0.2) ? ("ALTER TABLE $name ENABLE ROW LEVEL SECURITY", "CREATE POLICY some_rows ON $name USING (id % 4 <> 0)") : ()));
}

1;
