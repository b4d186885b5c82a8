# Random tables, changes and queries give the heap's answers, on either tier.
#
# CED_QUERIES sets the length of the run.  Each round has a seed of its own, and
# CED_SEED sets the first; "random" picks one.
use strict;
use warnings;

use CedRandom qw(between chance);
use CedRandomQuery;
use CedRandomTable;
use CedTest qw(edge_and_cloud);
use PostgreSQL::Test::Utils;
use Test::More;

my $wanted = $ENV{CED_QUERIES} // 1500;
my $first_seed = $ENV{CED_SEED} // 1;
$first_seed = time if $first_seed eq 'random';

# Background work would keep a seed from giving the same segments again.
my ($edge, $cloud) = edge_and_cloud(conf => "ced.maintenance_delay = -1\nautovacuum = off");
$edge->safe_psql('postgres', slurp_file('t/lib/differential.sql'));

sub round_script
{
	my ($seed) = @_;

	srand $seed;
	my $table = CedRandomTable->new;
	my @script = (
		'SET client_min_messages = warning', "SET timezone = '$table->{zone}'",
		'DROP SCHEMA IF EXISTS ours, heap CASCADE', 'CREATE SCHEMA ours', 'CREATE SCHEMA heap',
		'SELECT setseed(' . rand() . ')', $table->create, $table->insert(between(2100, 3200)));

	# Only a large batch makes a second file; a small one stays in the manifest, and on the edge.
	push @script, q{SELECT ced.compact('ours.t')}, $table->insert(chance(0.1) ? 8300 : between(1, 800));
	for my $step (1 .. 10)
	{
		push @script, q{SELECT FROM ced.sync('ours.t')} if $step == 1 || chance(0.7);
		push @script, map { CedRandomQuery->new($table)->comparison } 1 .. 10;
		push @script, $table->change;
	}
	return join '', map { "$_;\n" } @script;
}

my %count = (queries => 0);
my $seed = $first_seed;
my $failures = 0;

while ($count{queries} < $wanted && $failures < 10)
{
	my ($status, $output, $errors) =
	  $edge->psql('postgres', round_script($seed), extra_params => ['--echo-errors']);
	my @differences = $output =~ /^DIFFERENCE .*/mg;

	$count{$_}++ for map { split ' ' } grep { !/^DIFFERENCE/ } split /\n/, $output;
	if ($status != 0 || $errors ne '' || @differences)
	{
		$failures++;
		diag(join "\n", "CED_SEED=$seed fails:", @differences, $errors);
	}
	note("seed $seed: $count{queries} queries so far");
	$seed++;
}
diag(sprintf 'seeds %d to %d: %s', $first_seed, $seed - 1, join ', ', map { "$count{$_} $_" } sort keys %count);
is($failures, 0, 'no round differs from the heap');

# The least share of the queries, in percent, that must have taken each path.
my %shares = (
	rows => 70, filters => 35, aggregates => 20, cloud => 25, round_trips => 5, skipping => 10, parameters => 5,
	date_bin => 2, date_trunc => 3, epoch_buckets => 1, aggregate_filters => 3, first_last => 3, variances => 0.3,
	limits => 4, limits_by_series => 3, look_ups => 3, parallel => 0.5, changes => 3, errors => 0.3);
cmp_ok($count{$_} // 0, '>=', $count{queries} * $shares{$_} / 100, "the run covers $_") for sort keys %shares;
cmp_ok($count{undecided} // 0, '<', $count{queries} / 50, 'few queries had no one right answer');

done_testing();
