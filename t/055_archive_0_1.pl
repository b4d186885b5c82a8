# A cloud of release 0.1 keeps no archives, and the edge says so.
use strict;
use warnings;

use CedArchiveTest qw(gateway days_of_rows);
use CedLinkTest qw(becomes error_of);
use CedTest qw(new_node);
use Test::More;

plan skip_all => "release 0.1 is built from the repository's history, which is not here" if !$ENV{CED_0_1_POSTGRES};

my $cloud = new_node('cloud', install_path => $ENV{CED_0_1_POSTGRES});
$cloud->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
my $edge = gateway('edge', $cloud->port, q{, keep_local '1 day'}, conf => "ced.archive_delay = 10ms\nced.maintenance_delay = 10ms");
my $refusal = qr/0A000: .*ced_fdw 0.1, which keeps no archives.*Upgrade the cloud/s;

like(error_of($edge, "SELECT ced.$_('readings')"), $refusal, "ced.$_ is refused") for qw(sync recover);
for my $count (10, 20_000)
{
	$edge->safe_psql('postgres', 'INSERT INTO readings ' . days_of_rows(30, 1, $count));
	like(error_of($edge, q{SELECT ced.sync('readings')}), $refusal, "and so are $count rows");
}
becomes($edge, q{SELECT reason ~ 'keeps no archives' FROM ced.jobs WHERE job = 'archive'}, 't', 'ced.jobs says why');
is( $edge->safe_psql('postgres', 'SELECT archived_until, cold_rows, (SELECT count(*) FROM readings WHERE v <> 0.1) FROM ced.tables'),
	'|0|20010', 'the rows stay on the edge');

done_testing();
