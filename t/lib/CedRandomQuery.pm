# One random query on a CedRandomTable, with its parameters and settings.
#
# Every query has one right answer: an order is total, or the select list hides
# its ties.  Only the outputs marked "inexact" may differ, by rounding.
package CedRandomQuery;

use strict;
use warnings;

use CedRandom qw(pick chance between some weighted quote);

my @COMPARISONS = qw(= <> < <= > >=);
my @UNITS = qw(microseconds milliseconds second minute hour hour day day week month quarter year decade century millennium);

# With "infallible", no predicate can overflow; with "inline", there are no parameters.
sub new
{
	my ($class, $table, %options) = @_;
	return bless { table => $table, types => [], arguments => [], inline => chance(0.6), %options }, $class;
}

sub _columns
{
	my ($self, $classes) = @_;
	return grep { $_->{class} =~ /^(?:$classes)$/x } $self->{table}->columns;
}

# A constant as clients send it: inline, as a parameter, or from a subquery.
sub _constant
{
	my ($self, $value, $type) = @_;

	return "($value)::$type" if $self->{inline} || chance(0.3);
	return "(SELECT ($value)::$type)" if chance(0.15);
	push @{ $self->{types} }, $type;
	push @{ $self->{arguments} }, "($value)::$type";
	return '$' . @{ $self->{types} };
}

# A value, and a type for it, near those in the column.
sub _value_near
{
	my ($self, $column, $own_type) = @_;
	my $table = $self->{table};
	my $type = $table->type_of($column) =~ s/^varchar.*/varchar/r;
	my $class = $column->{class};
	my $row = between(-10, $table->{rows});

	return (quote(pick(@{ $column->{edges} })), $type) if $class =~ /other|boolean/ || chance(0.15);
	return (quote('d' . between(0, 7)), $type) if $class eq 'text';
	if ($class eq 'time')
	{
		my $clock = $table->clock_at($row);

		$type = pick($type, qw(timestamptz timestamp date)) unless $own_type;
		return ($type eq 'timestamptz' ? "$clock AT TIME ZONE 'UTC'" : $clock, $type);
	}
	return (1_700_000_000 + $row, $own_type ? $type : pick(qw(integer bigint numeric))) if $column == $table->{time};
	return (between(-3, 12), $type) if $own_type;
	return (pick(qw(2.5 -0.5 3.0 1e30 -1e30), q{'NaN'}), pick(qw(numeric float8 real))) if chance(0.15);
	return (pick(between(-3, 12), between(-100, 100)), pick(qw(smallint integer bigint numeric))) if $class eq 'integer';
	return (pick(between(-200, 200) / 4, between(0, 999) / 10), pick(qw(float8 real numeric integer)));
}

sub literal
{
	my ($self, $column, $own_type) = @_;
	return $self->_constant($self->_value_near($column, $own_type));
}

sub time_range
{
	my ($self) = @_;
	my $time = $self->{table}{time};
	my @bounds = map { $self->literal($time) } 1, 2;

	return "t.$time->{name} >= least($bounds[0], $bounds[1]) AND t.$time->{name} < greatest($bounds[0], $bounds[1])";
}

# An expression over numbers.  A "tame" one has no values so large that a sum would lose the others.
sub _arithmetic
{
	my ($self, $depth, $tame) = @_;
	my $column = pick((grep { !($tame && $_->{wild}) } $self->_columns('integer|float')),
		{ name => 'id', class => 'integer' });
	my $name = "t.$column->{name}";
	my $is_integer = $column->{class} eq 'integer';
	my $number = sub { $self->_constant(pick(2, 3, -1, 10), pick(qw(smallint integer bigint), $is_integer ? () : 'float8')) };

	return $name if $depth == 0;
	return weighted(
		3 => sub { "($name " . pick(qw(+ - * /)) . ' ' . $number->() . ')' },
		3 => sub { "($name " . pick(qw(+ - + - * /)) . ' ' . $self->_arithmetic($depth - 1, $tame) . ')' },
		1 => sub { pick('abs', '-') . '(' . $self->_arithmetic($depth - 1, $tame) . ')' },
		1 => sub { "${name}::" . pick($is_integer ? qw(smallint integer bigint real float8) : 'float8') },
		$is_integer => sub { "($name % " . $number->() . ')' });
}

sub _list_test
{
	my ($self, $column) = @_;
	my $name = "t.$column->{name}";
	my $type = $self->{table}->type_of($column);

	return "$name " . pick('IN', 'NOT IN') . ' (' . join(', ', some(1, 4, sub { $self->literal($column) }), ('NULL') x chance(0.1)) . ')'
	  if chance(0.5) || $type =~ /\[/;

	my @items = some(0, 4, sub { chance(0.1) ? 'NULL' : sprintf '(%s)::%s', $self->_value_near($column, 'own type') });
	return "$name " . pick('= ANY', '= ANY', '<> ALL', '> ANY') . ' ('
	  . ($self->_constant('ARRAY[' . join(', ', @items) . "]::$type\[]", "$type\[]") . "::$type\[]") . ')';
}

sub _test
{
	my ($self) = @_;
	my $column = pick($self->{table}->columns);
	my ($name, $class, $operator) = ("t.$column->{name}", $column->{class}, pick(@COMPARISONS));
	my $is_number = $class =~ /integer|float/ ? 1 : 0;

	return weighted(
		5 => sub { "$name $operator " . $self->literal($column) },
		1 => sub { $self->literal($column) . " $operator $name" },
		1 => sub { "$name BETWEEN SYMMETRIC " . $self->literal($column) . ' AND ' . $self->literal($column) },
		2 => sub { $self->time_range },
		2 => sub { $self->_list_test($column) },
		1 => sub { "$name IS " . pick('NULL', 'NOT NULL', 'NOT NULL') },
		1 * chance(0.2) => sub { "$name $operator " . $self->_constant('NULL', $self->{table}->type_of($column)) },
		1 * chance(0.3) => sub { "$name IS DISTINCT FROM " . $self->literal($column) },
		2 * ($class ne 'other') => sub { "$name $operator t." . pick($self->_columns($is_number ? 'integer|float' : $class))->{name} },
		4 * ($class eq 'boolean') => sub { $name },
		5 * ($class eq 'text') => sub {
			"$name " . pick('LIKE', 'LIKE', 'NOT LIKE', 'ILIKE') . ' '
			  . $self->_constant(quote(pick('d%', '%1', 'd_', '_', '__', '%', '', 'a\\_b', 'a\\%', '%\\\\%', 'd%1%2', '_t_')), 'text');
		},
		2 * !$self->{infallible} * $is_number => sub {
			$self->{filter_can_fail} = 1;
			$self->_arithmetic(1) . " $operator " . $self->literal($column);
		});
}

sub predicate
{
	my ($self, $depth) = @_;

	return $self->_test if $depth == 0;
	return weighted(
		5 => sub { $self->_test },
		2 => sub { '(' . join(' AND ', some(2, 3, sub { $self->predicate($depth - 1) })) . ')' },
		3 => sub { '(' . join(' OR ', some(2, 3, sub { $self->predicate($depth - 1) })) . ')' },
		1 => sub { '(' . $self->_constant(pick(qw(true false NULL)), 'boolean') . pick(' AND ', ' OR ') . $self->predicate($depth - 1) . ')' },
		1 => sub { 'NOT (' . $self->predicate($depth - 1) . ')' },
		1 => sub { '(' . $self->predicate($depth - 1) . ') IS ' . pick('TRUE', 'FALSE', 'NOT TRUE', 'NOT FALSE', 'UNKNOWN') });
}

sub _where
{
	my ($self, $probability) = @_;
	return chance($probability) ? 'WHERE ' . $self->predicate(2) : '';
}

sub _zone
{
	my ($self) = @_;
	return pick(($self->{table}{zone}) x 4, 'UTC', 'Asia/Kathmandu', 'America/Havana', 'EST', '<+0330>-03:30');
}

sub _window
{
	my ($self) = @_;
	my $table = $self->{table};
	my $column = chance(0.85) ? $table->{time} : pick($table->{time}, $self->_columns('time'));
	my ($name, $type) = ("t.$column->{name}", $column->{type});
	my $width = pick(qw(0.2 1 10 300 3600 86400 2.592e+06));
	my $unit = sub { $self->_constant(quote(pick(@UNITS)), pick(qw(text varchar))) };

	return pick("floor(($name)/300)*300", "$name / 1000", "$name / 60 * 60") if $type eq 'bigint';
	return $name if $type eq 'date';
	return weighted(
		3 => sub {
			sprintf 'date_bin(%s, %s, %s)',
			  $self->_constant(quote(pick('7 ms', '10 s', '5 min', '1 h', '90 min', '1 day', '1 week 1 us')), 'interval'),
			  $name, $self->_constant(quote(pick('2000-01-01', '1970-01-01 00:00:00.5', '2300-05-05 01:02:03')), $type);
		},
		3 => sub { 'date_trunc(' . $unit->() . ", $name)" },
		2 * ($type eq 'timestamptz') => sub { 'date_trunc(' . $unit->() . ", $name, " . $self->_constant(quote($self->_zone), 'text') . ')' },
		2 => sub { "floor(extract(epoch from $name)/$width)" . pick('', "*$width", "*$width") },
		1 => sub { "${name}::date" });
}

# Which of 0 and -0 stands for both depends on the order of the rows, also in a heap.
sub _either_zero
{
	my ($sql, $is_number) = @_;
	return { sql => $sql, either_zero => $is_number };
}

sub _aggregate
{
	my ($self) = @_;
	my $table = $self->{table};
	my $column = pick($table->columns);
	my $integer = pick($self->_columns('integer'), { name => 'id' })->{name};
	my $filter = chance(0.2) ? ' FILTER (WHERE ' . $self->predicate(1) . ')' : '';
	my ($name, $class) = ("t.$column->{name}", $column->{class});
	my $is_tame_float = $class eq 'float' && !$column->{wild};

	return weighted(
		2 => sub { { sql => "count(*)$filter" } },
		1 => sub { { sql => "count($name)$filter" } },
		2 => sub { { sql => pick(qw(sum avg)) . "(t.$integer)$filter" } },
		4 * ($class =~ /integer|float|time/) => sub { _either_zero(pick(qw(min max)) . "($name)$filter", $class eq 'float') },
		3 * ($class eq 'boolean') => sub { { sql => pick(qw(bool_and bool_or every)) . "($name)$filter" } },
		1 => sub { _either_zero(pick(qw(min max)) . '(' . $self->_arithmetic(2) . ")$filter", 1) },
		2 => sub { { sql => pick(qw(sum avg)) . '(' . $self->_arithmetic(2, 'tame') . "::float8)$filter", inexact => 1 } },
		8 * $is_tame_float => sub {
			{ sql => pick(qw(sum sum avg avg stddev stddev_pop variance var_pop)) . "($name)$filter", inexact => 1 }
		},
		($class =~ /text|other/ ? chance(0.2) : 3) => sub { { sql => pick(qw(ced.first ced.last)) . "($name, t.$table->{time}{name})$filter" } });
}

sub _key
{
	my ($self) = @_;
	my $column = pick(((@{ $self->{table}{series} }) x 5), $self->{table}->columns);

	return chance(0.1) ? { sql => 't.id % 5' } : _either_zero("t.$column->{name}", $column->{class} eq 'float');
}

sub _grouped
{
	my ($self) = @_;
	my @keys = ((chance(0.6) ? { sql => $self->_window } : ()), some(0, pick(1, 1, 2), sub { $self->_key }));

	@keys = reverse @keys if chance(0.5);
	return (
		[ @keys, some(@keys == 0 || chance(0.95), 3, sub { $self->_aggregate }) ],
		join ' ', 'FROM @t AS t', $self->_where(0.5),
		(@keys ? 'GROUP BY ' . join(', ', 1 .. @keys) : ()),
		(chance(0.15) ? 'HAVING ' . pick('count(*) > ' . between(0, 20), 'max(t.id) % 2 = 0') : ()));
}

sub _some_columns
{
	my ($self) = @_;
	return ({ sql => 't.id' }, some(0, 2, sub { { sql => 't.' . pick($self->{table}->columns)->{name} } }));
}

sub _rows
{
	my ($self) = @_;
	return ([ $self->_some_columns ], 'FROM @t AS t ' . $self->_where(1));
}

sub _time_order
{
	my ($self) = @_;
	return "t.$self->{table}{time}{name} " . pick('DESC', 'DESC', 'ASC', 'DESC NULLS LAST');
}

sub _limited
{
	my ($self) = @_;
	my $head = 'FROM @t AS t ' . $self->_where(0.5) . ' ORDER BY ' . $self->_time_order;
	my $count = $self->_constant(pick(0, 1, 1, 3, 10, 100, 1500), pick(qw(integer bigint)));
	my $offset = chance(0.2) ? 'OFFSET ' . $self->_constant(pick(0, 2, 1100, 'NULL'), 'integer') : '';

	return weighted(
		1 => sub { ([ { sql => "t.$self->{table}{time}{name}" } ], "$head LIMIT $count $offset") },
		1 => sub { ([ $self->_some_columns ], "$head, t.id LIMIT $count $offset") },
		1 => sub { ([ $self->_some_columns ], "$head FETCH FIRST ($count) ROWS WITH TIES") });
}

sub _distinct
{
	my ($self) = @_;
	my @keys = some(1, 2, sub { $self->_key });
	my $keys = join ', ', map { $_->{sql} } @keys;
	my $from = 'FROM @t AS t ' . $self->_where(0.4);
	my $order = "ORDER BY $keys, " . $self->_time_order;

	return weighted(
		1 => sub { (\@keys, $from, 'DISTINCT') },
		2 => sub { ([ @keys, { sql => "t.$self->{table}{time}{name}" } ], "$from $order", "DISTINCT ON ($keys)") },
		2 => sub { ([ $self->_some_columns ], "$from $order, t.id", "DISTINCT ON ($keys)") });
}

# A few rows of the heap look up rows of the table, by time and series.
sub _look_up
{
	my ($self) = @_;
	local $self->{infallible} = 1;
	my $table = $self->{table};
	my $time = $table->{time}{name};
	my $probes = sprintf '(SELECT * FROM heap.t WHERE id %% %d = %d ORDER BY id LIMIT 6) AS p', between(300, 500), between(0, 99);
	my $match = join '', map { " AND t.$_->{name} = p.$_->{name}" } grep { chance(0.8) } @{ $table->{series} };
	my $filter = chance(0.3) ? ' AND ' . $self->predicate(1) : '';
	my @ids = ({ sql => 'p.id' }, { sql => 't.id' });

	return weighted(
		2 => sub {
			(   \@ids, "FROM $probes LEFT JOIN LATERAL (SELECT t.id FROM \@t AS t WHERE t.$time <= p.$time$match$filter "
				  . "ORDER BY t.$time DESC, t.id LIMIT 1) AS t ON true");
		},
		2 => sub { (\@ids, "FROM $probes " . pick('JOIN', 'LEFT JOIN') . " \@t AS t ON t.$time = p.$time$match$filter") },
		1 => sub { ([ $ids[0] ], "FROM $probes WHERE " . pick('', 'NOT ') . "EXISTS (SELECT FROM \@t AS t WHERE t.$time > p.$time$match$filter)") },
		1 => sub {
			my $aggregate = $self->_aggregate;

			([ $ids[0], { %$aggregate, sql => "(SELECT $aggregate->{sql} FROM \@t AS t WHERE t.$time < p.$time$match$filter)" } ], "FROM $probes");
		});
}

# A join may never read one of its sides, so whether a condition there fails depends on the plan.
sub _self_join
{
	my ($self) = @_;
	local $self->{infallible} = 1;
	my @sides = map { '(SELECT t.id FROM @t AS t ' . $self->_where(1) . ')' } 1, 2;

	$self->{joins_many_rows} = 1;
	return ([ { sql => 'count(*)' }, { sql => 'sum(b.id)' } ], "FROM $sides[0] AS a " . pick('JOIN', 'FULL JOIN') . " $sides[1] AS b USING (id)");
}

# The settings for the ced_fdw table alone, as names and values in turn.
sub _settings
{
	my ($self) = @_;

	return (
		@{ pick([ 'ced.placement', 'edge' ], [ 'ced.placement', 'cloud' ], [ 'ced.debug_switch_every', pick(1, 1, 2, 3) ]) },
		'ced.transmission' => pick(qw(auto pages results)),
		'ced.enable_simd' => pick(qw(on on off)),
		'enable_partitionwise_aggregate' => pick(qw(on on off)),
		(chance(0.15) ? (work_mem => '64kB') : ()),
		(chance(0.5) && !$self->{joins_many_rows} ? (enable_hashjoin => 'off', enable_mergejoin => 'off') : ()),
		(chance(0.04) ? map { $_ => 0 } qw(parallel_setup_cost parallel_tuple_cost min_parallel_table_scan_size) : ()));
}

# A call of compare(); see differential.sql.
sub comparison
{
	my ($self) = @_;
	my ($outputs, $rest, $distinct) = weighted(
		9 => sub { $self->_grouped }, 4 => sub { $self->_rows }, 2 => sub { $self->_limited },
		2 => sub { $self->_distinct }, 2 => sub { $self->_look_up }, 1 => sub { $self->_self_join });
	my (@list, @exact, @inexact);

	for my $output (@$outputs)
	{
		my $name = 'o' . @list;

		push @list, "$output->{sql} AS $name";
		push @{ $output->{inexact} ? \@inexact : \@exact }, $output->{either_zero} ? "$name + 0::smallint" : $name;
	}
	my $query = sprintf 'SELECT ROW(%s)::text AS exact, ARRAY[%s]::float8[] AS inexact FROM (SELECT %s %s %s) AS q',
	  join(', ', @exact), join(', ', 0, @inexact), $distinct // '', join(', ', @list), $rest;

	return sprintf 'SELECT compare(%s, %s, %s, %s, ARRAY[%s], %s)', quote($query),
	  (map { quote(@$_ ? '(' . join(', ', @$_) . ')' : '') } $self->{types}, $self->{arguments}),
	  quote($self->_zone), join(', ', map { quote($_) } $self->_settings), $self->{filter_can_fail} ? 'true' : 'false';
}

1;
