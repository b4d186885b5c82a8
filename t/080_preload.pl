# Without the entry in shared_preload_libraries, the error says what to add, and no data is harmed.
use strict;
use warnings;

use CedTest qw(new_node link_edge load_readings same_as_heap);
use Test::More;

my $edge = new_node('edge');

link_edge($edge);
load_readings($edge, batches => 1);
$edge->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$edge->restart;

for my $case (
	[ 'template1', 'CREATE EXTENSION ced_fdw' ], [ 'postgres', 'SELECT count(*) FROM readings' ],
	[ 'postgres', 'TRUNCATE readings' ], [ 'postgres', q{SELECT ced.compact('readings')} ])
{
	my (undef, undef, $errors) = $edge->psql(@$case);

	like($errors, qr/HINT: +Add shared_preload_libraries = 'ced_fdw' to postgresql\.conf/, "$case->[1] says what is missing");
}

$edge->append_conf('postgresql.conf', q{shared_preload_libraries = 'ced_fdw'});
$edge->restart;
same_as_heap($edge, 'TABLE readings', '', 'the rows are there when it is back');

done_testing();
