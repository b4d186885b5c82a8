# The statements of one round of the differential test: a new table, then queries and changes in turn.
package CedRandomRound;

use strict;
use warnings;

use CedRandom qw(between chance);
use CedRandomChange qw(change);
use CedRandomQuery qw(comparison);
use CedRandomTable;
use Exporter 'import';

our @EXPORT_OK = qw(round);

# The same seed gives the same round.
sub round
{
	my ($seed, $queries_in_step) = @_;

	srand $seed;
	my $table = CedRandomTable->new;
	my @script = (
		'SET client_min_messages = warning', "SET timezone = '$table->{zone}'",
		'DROP SCHEMA IF EXISTS ours, heap, small CASCADE', (map { "CREATE SCHEMA $_" } qw(ours heap small)),
		'SELECT setseed(' . rand() . ')', $table->create, $table->insert(between(2100, 2600)));

	# Only a large batch makes a second file; a small one stays in the manifest, and on the edge.
	push @script, q{SELECT ced.compact('ours.t')}, $table->insert(chance(0.05) ? 8300 : between(1, 600)), 'ANALYZE heap.t';
	push @script, 'ANALYZE ours.t' if chance(0.6);
	for my $step (1 .. 5)
	{
		push @script, q{SELECT FROM ced.sync('ours.t')} if $step == 1 || chance(0.7);
		push @script, $table->create_surroundings, (map { comparison($table) } 1 .. $queries_in_step), $table->drop_surroundings;
		push @script, change($table) for 1 .. 2;
	}
	return @script;
}

1;
