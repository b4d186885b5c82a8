# Just enough protobuf, and the envelope, to write requests and to alter replies.
package CedWire;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT_OK = qw(changed crc encode decode mutated seal unseal);

my @crc_table;
for my $byte (0 .. 255)
{
	my $crc = $byte;

	$crc = $crc >> 1 ^ ($crc & 1 ? 0x82f63b78 : 0) for 1 .. 8;
	push @crc_table, $crc;
}

sub varint
{
	my ($number) = @_;

	return $number < 128 ? chr $number : chr($number & 127 | 128) . varint($number >> 7);
}

# Takes pairs of a field number and a value: a whole number, a reference to bytes,
# a reference to further pairs, or { fixed => 4 or 8 bytes }.
sub encode
{
	my (@fields) = @_;
	my $out = '';

	while (my ($field, $value) = splice @fields, 0, 2)
	{
		$value = \encode(@$value) if ref $value eq 'ARRAY';
		if (ref $value eq 'HASH')
		{
			$out .= varint($field << 3 | (length $value->{fixed} == 8 ? 1 : 5)) . $value->{fixed};
		}
		else
		{
			$out .=
			  ref $value
			  ? varint($field << 3 | 2) . varint(length $$value) . $$value
			  : varint($field << 3) . varint($value);
		}
	}
	return $out;
}

# The reverse, one level deep.
sub decode
{
	my ($bytes) = @_;
	my @fields;
	my $take = sub { substr $bytes, 0, $_[0], '' };
	my $number = sub {
		my ($value, $shift, $byte) = (0, 0, 128);

		for (; $byte & 128; $shift += 7)
		{
			$byte = ord $take->(1);
			$value |= ($byte & 127) << $shift;
		}
		return $value;
	};

	while (length $bytes)
	{
		my $tag = $number->();
		my $type = $tag & 7;

		push @fields, $tag >> 3,
		  $type == 0 ? $number->()
		  : $type == 2 ? \(my $copy = $take->($number->()))
		  :              { fixed => $take->($type == 1 ? 8 : 4) };
	}
	return @fields;
}

# Applies a function to the field at the end of a path of field numbers.
sub changed
{
	my ($message, $function, $number, @path) = @_;
	my @fields = decode($message);

	for my $i (grep { $_ % 2 == 1 && $fields[ $_ - 1 ] == $number } 0 .. $#fields)
	{
		$fields[$i] = @path ? \changed(${ $fields[$i] }, $function, @path) : $function->($fields[$i]);
	}
	return encode(@fields);
}

# Changes a byte or two.
sub mutated
{
	my ($bytes) = @_;

	vec($bytes, rand length $bytes, 8) = rand() < 0.5 ? rand 256 : rand 8 for 0 .. rand 2;
	return $bytes;
}

sub crc
{
	my ($bytes) = @_;
	my $crc = 0xffffffff;

	$crc = $crc >> 8 ^ $crc_table[ ($crc ^ $_) & 255 ] for unpack 'C*', $bytes;
	return $crc ^ 0xffffffff;
}

sub seal
{
	my ($message, $version) = @_;
	return pack('VV', $version // 1, crc($message)) . $message;
}

sub unseal
{
	my ($sealed) = @_;

	return substr $sealed, 8;
}

1;
