# Random functions of a time: windows, fields, casts and shifts.  None can fail.
package CedRandomTime;

use strict;
use warnings;

use CedRandom qw(pick chance weighted quote);
use Exporter 'import';

our @EXPORT_OK = qw(window time_function);

my @UNITS = qw(microseconds milliseconds second minute hour hour day day week month quarter year decade century millennium);
my @DATE_FIELDS = qw(dow isodow day doy week month quarter year epoch isoyear);

# The term for a format with one %s.  Its likely values are those of the argument, put through the format.
sub _call
{
	my ($scope, $time, $format, $type) = @_;
	my %classes = (numeric => 'decimal', float8 => 'float', time => 'ordered', text => 'text');

	return {
		sql => sprintf($format, $time->{sql}), type => $type, class => $classes{$type} // 'time', wild => 1,
		($type eq 'numeric' ? (canonical => 'trim_scale(%s)') x ($format =~ /floor/ ? 0 : $time->{type} eq 'date') : ()),
		sample => sub {
			my $constant = $format =~ s/\$(\d+)/$scope->{arguments}[$1 - 1]/gr =~ s/\(SELECT /(/gr;

			sprintf $constant, sprintf '((%s)::%s)', $scope->value_near($time, 'own type');
		}
	};
}

# The start or the number of the window that a time is in.
sub window
{
	my ($scope, $time) = @_;
	my $type = $time->{type};
	my $width = pick(qw(0.001 0.2 0.5 1 10 300 3600 86400 2.592e+06));
	my $unit = sub { $scope->constant(quote(pick(@UNITS)), pick(qw(text varchar))) };
	my $span = sub { $scope->constant(quote(pick(@_, '10 s', '5 min', '1 h', '90 min', '1 day')), 'interval') };

	return { %$time, sql => sprintf(pick('(floor((%s)/300)*300)::numeric', '(%s / 1000)', '(%s / 60 * 60)'), $time->{sql}) }
	  if $type eq 'bigint';
	return $time if $type eq 'date';
	return _call(
		$scope, $time,
		weighted(
			3 => sub {
				my $origin = $scope->constant(quote(pick('2000-01-01', '1970-01-01 00:00:00.5', '2300-05-05 01:02:03')), $type);

				('date_bin(' . $span->('7 ms', '1 week 1 us') . ", %s, $origin)", $type);
			},
			3 => sub { ('date_trunc(' . $unit->() . ', %s)', $type) },
			2 * ($type eq 'timestamptz') => sub { ('date_trunc(' . $unit->() . ', %s, ' . $scope->text($scope->zone) . ')', $type) },
			2 => sub { ("(floor(extract(epoch from %s)/$width)" . pick('', "*$width", "*$width") . ')', 'numeric') },
			1 => sub { ('%s::date', 'date') }));
}

sub time_function
{
	my ($scope, $time) = @_;
	my $type = $time->{type};
	my $field = pick(@DATE_FIELDS, $type eq 'date' ? () : qw(hour hour hour minute second));
	my $shift = pick(' + ', ' - ') . 'interval ' . quote(pick('6 h', '90 min', '1 us', '1 day', '1 month'));
	my $has_clock = $type ne 'date';

	return window($scope, $time) if $has_clock && chance(0.3);
	return _call(
		$scope, $time,
		weighted(
			4 => sub { ("extract($field from %s)", 'numeric') },
			2 => sub { ("date_part('$field', %s)", 'float8') },
			2 => sub { ("(%s$shift)", $has_clock ? $type : 'timestamp') },
			1 => sub { my $to = pick(qw(timestamp timestamptz)); ("%s::$to", $to) },
			2 * $has_clock => sub { ('%s::date', 'date') },
			1 * $has_clock => sub { ('%s::time', 'time') },
			4 * $has_clock => sub {
				(   '(%s AT TIME ZONE ' . $scope->text($scope->zone, $scope->zone, 'MSK') . ')',
					$type eq 'timestamp' ? 'timestamptz' : 'timestamp');
			},
			chance(0.3) => sub { (q{to_char(%s, 'Dy HH24')}, 'text') }));
}

1;
