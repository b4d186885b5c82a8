# Runs rounds of random statements, and counts the paths that they took.
package CedDifferential;

use strict;
use warnings;

use CedRandomRound qw(round);
use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(differential covers);

# What a plan shows of each path
my %paths = (
	filters => qr/Pushed Filter/,
	aggregates => qr/Aggregates On/,
	aggregate_filters => qr/Pushed Aggregates: [^\t]*FILTER/,
	first_last => qr/Pushed Aggregates: [^\t]*(?:first|last)\(/,
	variances => qr/Pushed Aggregates: [^\t]*(?:var|stddev)/,
	date_bin => qr/Pushed Groups: [^\t]*date_bin/,
	date_trunc => qr/Pushed Groups: [^\t]*date_trunc/,
	cases => qr/Pushed \w+: [^\t]*CASE/,
	json => qr/Pushed \w+: [^\t]*(?:->>|\@>)/,
	parameters => qr/Pushed \w+: [^\t]*\$\d/,
	limits => qr/Pushed Limit/,
	limits_by_series => qr/Pushed Limit: [^\t]* of each/,
	orders => qr/Pushed Order/,
	(map { (lc tr/ /_/r => qr/Operators: [^\t]*$_/) } 'Append', 'Group', 'Hash Join', 'Merge Join', 'Nested Loop', 'Sort', 'Window'),
	collapsed => qr/Collapsed By/,
	collapsed_in_joins => qr/(?:Join|Nested Loop).*Collapsed By/,
	sieves => qr/Sieved By/,
	not_pushed => qr/Not Pushed/,
	parallel => qr/Parallel Foreign Scan/);

# Runs rounds until it has made "queries" of them.  Returns the counts, and tests that none differed.
sub differential
{
	my ($edge, %args) = @_;
	my %count = (queries => 0);
	my ($seed, $failures) = ($args{seed}, 0);

	$edge->safe_psql('postgres', slurp_file('t/lib/differential.sql'));
	while ($count{queries} < $args{queries} && $failures < 10)
	{
		my ($status, $output, $errors) =
		  $edge->psql('postgres', join('', map { "$_;\n" } round($seed, 20)), extra_params => ['--echo-errors']);
		my @differences = $output =~ /^DIFFERENCE .*/mg;

		for my $line (grep { /^(?:queries|changes|undecided)/ } split /\n/, $output)
		{
			my ($words, $plan) = split /\t/, $line, 2;

			$count{$_}++ for split(' ', $words), grep { ($plan // '') =~ $paths{$_} } keys %paths;
		}
		if ($status != 0 || $errors ne '' || @differences)
		{
			$failures++;
			diag(join "\n", "CED_SEED=$seed fails:", @differences, $errors);
		}
		note("seed $seed: $count{queries} queries so far");
		$seed++;
	}
	diag(sprintf 'seeds %d to %d: %s', $args{seed}, $seed - 1, join ', ', map { "$count{$_} $_" } sort keys %count);
	is($failures, 0, 'no round differs from the heap');
	cmp_ok($count{undecided} // 0, '<', $count{queries} / 50, 'few queries had no one right answer');
	return \%count;
}

# Takes the least share of the queries, in percent, that must have taken each path.
sub covers
{
	my ($count, %shares) = @_;

	cmp_ok($count->{$_} // 0, '>=', $count->{queries} * $shares{$_} / 100, "the run covers $_") for sort keys %shares;
	return;
}

1;
