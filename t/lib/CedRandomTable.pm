# A random table, and random SQL that fills and changes it.
#
# The table exists twice, as ours.t and as heap.t; in statements, "@" stands for
# either schema.  Column "id" is unique, so that an order can be made total.
package CedRandomTable;

use strict;
use warnings;

use CedRandom qw(pick chance between some weighted quote);
use CedRandomQuery;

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

my @WORDS = ('', 'a', 'A', 'ab', 'a_b', 'a%', 'a\\b', q{it's}, 'b ', "\xc3\xa9t\xc3\xa9", "\xe6\xb8\xa9\xe5\xba\xa6");

# "values" are expressions of the row number i, one of which a batch uses; "edges" are rare
# values.  The sum of a "wild" column depends too much on the order of its terms to be compared.
my @SMALL = ('i % 7', 'i / 300', '3', 'floor(random() * 200) - 100', 'i % 1000 * 3');
my @QUARTERS = ('floor(random() * 400) / 4 - 50', 'i / 200 % 50', '2.5');
my @NOT_FINITE = qw(NaN Infinity -Infinity -0 0);
my @TYPES = (
	{ type => 'smallint', class => 'integer', values => \@SMALL, edges => [ -32_768, 32_767, 0, -1 ], wild => 1 },
	{ type => 'integer', class => 'integer', values => \@SMALL, edges => [ 0, -1 ] },
	{ type => 'percent', class => 'integer', values => \@SMALL, edges => [ 0, 100 ] },
	{ type => 'bigint', class => 'integer', values => [ @SMALL, 'i' ], edges => [ 0, -1 ] },
	{
		type => 'integer', class => 'integer', wild => 1,
		values => [ @SMALL, 'random() * 4e9 - 2e9' ],
		edges => [qw(-2147483648 2147483647 -1 16777217)]
	},
	{
		type => 'bigint', class => 'integer', wild => 1,
		values => [ @SMALL, 'random() * 18e18 - 9e18', '9223372036854775807 - i' ],
		edges => [qw(-9223372036854775808 9223372036854775807 -1 9007199254740993)]
	},
	{ type => 'real', class => 'float', values => \@QUARTERS, edges => \@NOT_FINITE },
	{
		type => 'float8', class => 'float', edges => \@NOT_FINITE,
		values => [ @QUARTERS, 'round(random() * 1e4) / 100', 'i / 10.0', 'random()' ]
	},
	{ type => 'float8', class => 'float', values => [ @QUARTERS, q{'-0'} ], edges => [qw(-0 0)] },
	{
		type => 'real', class => 'float', wild => 1,
		values => [ 'round(random() * 1e3) / 10', 'random()' ],
		edges => [ @NOT_FINITE, qw(3.4e38 -3.4e38 1e-45 0.1) ]
	},
	{
		type => 'float8', class => 'float', wild => 1,
		values => [ '(random() - 0.5) * 10 ^ (i % 40 - 20)', 'round(random() * 1e3) / 10' ],
		edges => [ @NOT_FINITE, qw(1.7976931348623157e308 -1e308 5e-324 0.1 9007199254740992) ]
	},
	{ type => 'boolean', class => 'boolean', values => [ 'random() < 0.5', 'i / 700 % 2 = 0' ], edges => [qw(t f)] },
	(   map { { type => $_, class => 'text', edges => \@WORDS, values => [ q{'d' || i % 7}, q{'d' || i / 500}, q{'d' || i} ] } }
		  'text', 'varchar(12)', 'text COLLATE "C"'),
	(   map { { type => $_, class => 'time', edges => [qw(infinity -infinity epoch)], values => [ 'TIME', q{TIME + i % 9 * interval '11 h'} ] } }
		  qw(timestamptz timestamp date)),
	{ type => 'char(4)', class => 'other', values => [q{'d' || i % 3}], edges => [ 'b', 'b ', 'd1' ] },
	{ type => 'numeric(9, 2)', class => 'other', values => \@QUARTERS, edges => [qw(NaN 0 2.5)] },
	{ type => 'uuid', class => 'other', values => ['md5((i % 5)::text)'], edges => [ '0' x 32, 'f' x 32 ] },
	{ type => 'bytea', class => 'other', values => ['int4send(i % 4)'], edges => [ '', '\\x00', '\\x00000001' ] },
	{ type => 'mood', class => 'other', values => [q{(enum_range(NULL::mood))[i % 3 + 1]}], edges => [qw(up down)] },
	{ type => 'jsonb', class => 'other', values => [q{jsonb_build_object('k', i % 4)}], edges => [ 'null', '[]' ] },
	{ type => 'integer[]', class => 'other', values => ['ARRAY[i % 3, NULL]'], edges => [ '{}', '{1,NULL}' ] });
my @DEVICE_TYPES = grep { $_->{type} =~ /^(?:text|varchar|integer$|smallint|uuid|mood|boolean)/x } @TYPES;

sub new
{
	my ($class) = @_;
	my ($origin, $zone) = @{ pick(@ORIGINS) };
	my $self = bless {
		origin => $origin, zone => $zone, rows => 0, names => 0,
		step => pick('1 ms', '1 s', '3 s', '7.3 s', '1 min', '10 min', '1 day'),
		partitioned => chance(0.12),
		has_infinite_times => chance(0.2)
	}, $class;
	my $time_type = pick(('timestamptz') x 5, ('timestamp') x 2, 'bigint');

	$self->{time} =
	  $time_type eq 'bigint'
	  ? { name => 'ts', type => 'bigint', class => 'integer', wild => 1, edges => [qw(0 -9223372036854775808 9223372036854775807)] }
	  : { name => 'ts', type => $time_type, class => 'time', edges => [qw(infinity -infinity)] };
	$self->{series} = [ some(chance(0.85), 2, sub { $self->_new_column(@DEVICE_TYPES) }) ];
	$_->{values} = [ $_->{values}[0] ] for @{ $self->{series} };
	$self->{others} = [ some(3, 6, sub { $self->_new_column(chance(0.5) ? @TYPES[ 0 .. 10 ] : @TYPES) }) ];
	return $self;
}

sub _new_column
{
	my ($self, @types) = @_;
	return { %{ pick(@types) }, name => 'c' . ++$self->{names}, nulls => pick(0, 0, 0.01, 0.3) };
}

sub columns
{
	my ($self) = @_;
	return ($self->{time}, @{ $self->{series} }, @{ $self->{others} });
}

sub type_of
{
	my ($self, $column) = @_;
	return $column->{type} =~ s/ COLLATE.*//r;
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
	my $columns = join ', ', 'id integer', map { "$_->{name} $_->{type}" } $self->columns;
	my $series = join ', ', map { $_->{name} } @{ $self->{series} };
	my $server = sprintf q{SERVER plant OPTIONS (time_column 'ts', sync 'off', chunk_rows '%d'%s)},
	  pick(1024, 1024, 1024, 2048, 65_536), $series ne '' ? ", series_columns '$series'" : '';

	return ("CREATE TABLE heap.t ($columns)", "CREATE FOREIGN TABLE ours.t ($columns) $server")
	  unless $self->{partitioned};
	return (
		"CREATE TABLE heap.t ($columns)",
		"CREATE TABLE ours.t ($columns) PARTITION BY RANGE (id)",
		"CREATE FOREIGN TABLE ours.t1 PARTITION OF ours.t FOR VALUES FROM (0) TO (2000) $server",
		'CREATE TABLE ours.t2 PARTITION OF ours.t FOR VALUES FROM (2000) TO (2100)',
		"CREATE FOREIGN TABLE ours.t3 PARTITION OF ours.t DEFAULT $server");
}

sub _value
{
	my ($self, $column, $number) = @_;
	my $type = $self->type_of($column);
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

sub _on_both
{
	my ($statement) = @_;
	return 'SELECT change(' . quote($statement) . ')';
}

sub _update
{
	my ($self, $query) = @_;
	my $column = pick($self->columns);
	my $value = pick(($column == $self->{time} ? () : 'NULL'), $query->literal($column, 'own type'));
	my $change = "UPDATE \@t AS t SET $column->{name} = $value";
	my $where = $query->predicate(1);

	return _on_both(
		pick("$change WHERE id % 3 = 0 AND $where",
			"$change FROM generate_series(1, 300) AS g WHERE id = g / 2 * 13 AND $where")
		  . pick('', ' RETURNING t.*'));
}

sub _delete
{
	my ($self, $query) = @_;
	my $where = $query->predicate(1);

	return _on_both(
		'DELETE FROM @t AS t '
		  . pick(
			'WHERE ' . $query->time_range,
			"WHERE $where AND id < " . between(0, $self->{rows} / 2),
			"WHERE $where AND id % 5 = 1",
			"USING generate_series(1, 300) AS g WHERE id = g / 2 * 11 AND $where")
		  . pick('', '', ' RETURNING t.*'));
}

sub _alter
{
	my ($self, $query) = @_;
	my $others = $self->{others};

	return _on_both(
		'ALTER TABLE @t ' . weighted(
			3 => sub {
				my $column = $self->_new_column(@TYPES);

				push @$others, $column;
				return "ADD $column->{name} $column->{type}"
				  . (chance(0.7) ? ' DEFAULT ' . quote(pick(@{ $column->{edges} })) : '');
			},
			1 * (@$others > 2) => sub { 'DROP ' . splice(@$others, rand @$others, 1)->{name} },
			1 => sub {
				my $column = pick($self->columns);

				return "RENAME $column->{name} TO " . ($column->{name} = 'c' . ++$self->{names});
			}));
}

sub _write
{
	my ($self, $query) = @_;

	return weighted(
		2 => sub { $self->insert(pick(1, 5, 60, 1024, 1300)) },
		2 => sub { $self->_update($query) },
		3 => sub { $self->_delete($query) });
}

# The statements of one random change.
sub change
{
	my ($self) = @_;
	my $query = CedRandomQuery->new($self, infallible => 1, inline => 1);

	return weighted(
		12 => sub { $self->_write($query) },
		5 => sub { $self->_alter($query) },
		2 => sub { q{SELECT ced.compact('ours.t')} },
		2 => sub { 'ANALYZE ours.t' },
		3 => sub {
			(   'BEGIN', $self->_write($query), 'SAVEPOINT s',
				pick($self->_write($query), _on_both('TRUNCATE @t'), q{SELECT ced.compact('ours.t')}),
				'ROLLBACK TO s', $self->_write($query), pick('COMMIT', 'COMMIT', 'ROLLBACK'));
		},
		1 => sub {
			$self->{rows} = 0;
			(_on_both('TRUNCATE @t'), $self->insert(2100));
		});
}

1;
