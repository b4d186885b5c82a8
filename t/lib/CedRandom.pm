# Random choices.  They all come from rand(), so srand() replays them.
package CedRandom;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT_OK = qw(pick chance between some weighted quote);

sub pick
{
	my (@items) = @_;
	return $items[ rand @items ];
}

sub chance
{
	my ($probability) = @_;
	return rand() < $probability ? 1 : 0;
}

sub between
{
	my ($low, $high) = @_;
	return $low + int rand($high - $low + 1);
}

# The results of calling $make between $low and $high times.
sub some
{
	my ($low, $high, $make) = @_;
	return map { $make->() } 1 .. between($low, $high);
}

# Takes pairs of a weight and a function, and calls one of the functions.
sub weighted
{
	my (@pairs) = @_;
	my @functions;

	while (my ($weight, $function) = splice @pairs, 0, 2)
	{
		push @functions, ($function) x $weight;
	}
	return pick(@functions)->();
}

sub quote
{
	my ($text) = @_;
	return q{'} . ($text =~ s/'/''/gr) . q{'};
}

1;
