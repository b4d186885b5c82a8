# Random queries give the heap's answers with a cloud of release 0.1.  See 020_differential.pl.
use strict;
use warnings;

use CedDifferential qw(differential covers);
use CedTest qw(new_node link_edge);
use Test::More;

plan skip_all => "release 0.1 is built from the repository's history, which is not here" if !$ENV{CED_0_1_POSTGRES};

my $cloud = new_node('cloud', install_path => $ENV{CED_0_1_POSTGRES});
my $edge = new_node('edge', conf => "ced.maintenance_delay = -1\nautovacuum = off");

$cloud->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
link_edge($edge, $cloud->port);
covers(
	differential($edge, queries => ($ENV{CED_QUERIES} // 1500) / 3, seed => 1_000_000),
	cloud => 15, collapsed => 5, orders => 3);

done_testing();
