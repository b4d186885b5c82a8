# A random table, and random SQL that creates and fills it.
#
# The table exists twice, as ours.t and as heap.t; in statements, "@" stands for
# either schema.  Column "id" is unique, so that an order can be made total.
package CedRandomTable;

use strict;
use warnings;

use CedRandom qw(pick chance between some quote);
use CedRandomSide;
use CedRandomTypes qw(any_type device_type);

# A time to start from, and a zone whose clocks or calendar jump soon after.
my @ORIGINS = (
	[ '2024-03-10 05:00', 'America/New_York' ], [ '2024-11-03 03:00', 'America/New_York' ],
	[ '2024-03-31 00:00', 'Europe/Berlin' ], [ '2024-10-26 23:30', 'Europe/Berlin' ],
	[ '2024-04-06 14:00', 'Australia/Lord_Howe' ], [ '2024-10-05 14:30', 'Australia/Lord_Howe' ],
	[ '2018-11-03 23:00', 'America/Sao_Paulo' ], [ '2024-11-02 23:30', 'America/Havana' ],
	[ '2011-12-29 22:00', 'Pacific/Apia' ], [ '1883-11-18 11:00', 'America/New_York' ],
	[ '1985-12-31 17:00', 'Asia/Kathmandu' ], [ '2006-10-28 23:30', 'America/St_Johns' ],
	[ '1969-12-31 23:00', 'UTC' ], [ '1999-12-31 23:00', 'Asia/Kolkata' ],
	[ '0001-12-31 23:00 BC', 'Europe/Berlin' ], [ '2200-03-30 00:00', 'Europe/Berlin' ]);

sub new
{
	my ($class) = @_;
	my ($origin, $zone) = @{ pick(@ORIGINS) };
	my $self = bless {
		origin => $origin, zone => $zone, rows => 0, names => 0,
		step => pick('1 ms', '1 s', '3 s', '7.3 s', '1 min', '10 min', '1 day'),
		partitioned => chance(0.2),
		id => { name => 'id', type => 'integer', class => 'integer', counts_from => 0 },
		has_infinite_times => chance(0.2)
	}, $class;
	my $time_type = pick(('timestamptz') x 5, ('timestamp') x 2, 'bigint');

	$self->{time} =
	  $time_type eq 'bigint'
	  ? { name => 'ts', type => 'bigint', class => 'integer', wild => 1, counts_from => 1_700_000_000,
		edges => [qw(0 -9223372036854775808 9223372036854775807)] }
	  : { name => 'ts', type => $time_type, class => 'time', edges => [qw(infinity -infinity)] };
	$self->{series} = [ some(chance(0.85), 2, sub { $self->new_column(device_type) }) ];
	$self->{others} = [ some(4, 7, sub { $self->new_column(any_type) }) ];
	return $self;
}

sub new_column
{
	my ($self, $type) = @_;
	return { %$type, name => 'c' . ++$self->{names}, nulls => pick(0, 0, 0.01, 0.3) };
}

sub columns
{
	my ($self) = @_;
	return ($self->{time}, @{ $self->{series} }, @{ $self->{others} });
}

sub definition
{
	my ($self, $column) = @_;
	return "$column->{name} $column->{type}" . ($column->{collation} ? " COLLATE $column->{collation}" : '');
}

# The time of the row with this number, as a timestamp without a zone.
sub clock_at
{
	my ($self, $number) = @_;
	return "(timestamp '$self->{origin}' + ($number) * interval '$self->{step}')";
}

sub create
{
	my ($self) = @_;
	my $columns = join ', ', map { $self->definition($_) } $self->{id}, $self->columns;
	my $series = join ', ', map { $_->{name} } @{ $self->{series} };
	my $policy = pick('id % 7 <> 0', 'id > 500', q{md5(id::text) < 'c'});
	my $server = sprintf q{SERVER plant OPTIONS (time_column 'ts', sync 'off', chunk_rows '%d'%s)},
	  pick(1024, 1024, 1024, 2048, 65_536), $series ne '' ? ", series_columns '$series'" : '';

	return ("CREATE TABLE heap.t ($columns)", "CREATE FOREIGN TABLE ours.t ($columns) $server")
	  unless $self->{partitioned};
	return (
		"CREATE TABLE heap.t ($columns)",
		"CREATE TABLE ours.t ($columns) PARTITION BY RANGE (id)",
		"CREATE FOREIGN TABLE ours.t1 PARTITION OF ours.t FOR VALUES FROM (0) TO (2000) $server",
		'CREATE TABLE ours.t2 PARTITION OF ours.t FOR VALUES FROM (2000) TO (2100)',
		"CREATE FOREIGN TABLE ours.t3 PARTITION OF ours.t DEFAULT $server",
		map { ("ALTER TABLE $_.t ENABLE ROW LEVEL SECURITY", "CREATE POLICY some_rows ON $_.t USING ($policy)") } qw(ours heap));
}

# Creates what queries use beside the table: small tables to join, and views.
sub create_surroundings
{
	my ($self) = @_;

	$self->{sides} = [ CedRandomSide->new($self, 'small.a', 10), CedRandomSide->new($self, 'small.b', 5) ];
	return (
		(map { $_->create } @{ $self->{sides} }),
		map {
			(   "CREATE VIEW $_.plain WITH (security_invoker) AS TABLE $_.t",
				"CREATE VIEW $_.barrier WITH (security_barrier) AS SELECT * FROM $_.t WHERE id % 11 <> 3")
		} qw(ours heap));
}

sub drop_surroundings
{
	return ('DROP VIEW ours.plain, ours.barrier, heap.plain, heap.barrier', 'DROP TABLE small.a, small.b');
}

sub _value
{
	my ($self, $column, $number) = @_;
	my $type = $column->{type};
	my $is_time = $column == $self->{time};
	my $clock = $self->clock_at($number);
	my $usual = $is_time ? ($type eq 'bigint' ? "1700000000 + $number" : 'TIME') : pick(@{ $column->{values} });
	my $edges = join ', ', map { quote($_) } @{ $column->{edges} };
	my $count = @{ $column->{edges} };
	my $nulls = $is_time ? 0 : chance(0.05) || $column->{nulls};
	my $rare = $is_time && !$self->{has_infinite_times} ? 0 : pick(0, 0.001, 0.02);

	$usual =~ s/TIME/$type eq 'timestamptz' ? "($clock AT TIME ZONE 'UTC')" : $clock/e;
	return "CASE WHEN random() < $nulls THEN NULL WHEN random() < $rare "
	  . "THEN (ARRAY[$edges])[1 + floor(random() * $count)]::$type ELSE ($usual)::$type END";
}

# Rows arrive in order, several at each time, late, or shuffled.
sub insert
{
	my ($self, $count) = @_;
	my $first = $self->{rows};
	my $end = $self->{rows} += $count;
	my $number = pick('i', 'i', 'i / 7 * 7', "i - $first", "floor(random() * $end)", 'i + random()');
	my $values = join ', ', map { $self->_value($_, $number) . " AS $_->{name}" } $self->columns;
	my $names = join ', ', 'id', map { $_->{name} } $self->columns;

	return "WITH new AS (INSERT INTO heap.t ($names) SELECT i, $values FROM generate_series($first, $end - 1) AS i "
	  . "RETURNING $names) INSERT INTO ours.t ($names) TABLE new";
}

1;
