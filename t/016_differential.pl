# Random tables, changes and queries give the heap's answers, on either tier.
#
# CED_QUERIES sets the length of the run.  Each round has a seed of its own, and
# CED_SEED sets the first; "random" picks one.
use strict;
use warnings;

use CedDifferential qw(differential covers);
use CedTest qw(edge_and_cloud);
use Test::More;

my $wanted = $ENV{CED_QUERIES} // 1500;
my $first_seed = $ENV{CED_SEED} // 1;
$first_seed = time if $first_seed eq 'random';

# Background work would keep a seed from giving the same segments again.
my ($edge, $cloud) = edge_and_cloud(conf => "ced.maintenance_delay = -1\nautovacuum = off");

covers(
	differential($edge, queries => $wanted, seed => $first_seed),
	rows => 70, filters => 35, aggregates => 4, cloud => 25, round_trips => 5, skipping => 10, parameters => 3,
	date_bin => 0.3, date_trunc => 0.5, aggregate_filters => 1, first_last => 1, variances => 0.2, cases => 2, json => 0.1,
	limits => 3, limits_by_series => 1, orders => 3, look_up => 3, collapsed => 5, collapsed_in_joins => 3,
	stacks => 10, append => 3, group => 10, hash_join => 1, merge_join => 1, nested_loop => 1, sort => 10, window => 3,
	not_pushed => 5, sieves => 0.1, parallel => 0.3, changes => 3, errors => 0.3);

done_testing();
