# One edge, table or disk does not hold up the others.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node link_edge talk_to sql eventually set_conf load_readings scan_report);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = new_node('cloud', allows_streaming => 1);
my $edge = new_node('edge', conf => 'ced.maintenance_delay = -1');

talk_to($edge);

sub cached { return $cloud->safe_psql('postgres', 'SELECT count(*) FROM ced.cached_segments() WHERE complete') }

$cloud->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; CREATE ROLE edge2 LOGIN; SELECT ced.allow_edge('edge1'), ced.allow_edge('edge2')});
link_edge($edge, $cloud->port);
load_readings($edge, batches => 2);
sql(q{ALTER FOREIGN TABLE readings OPTIONS (ADD path '} . 'root.long' x 100 . q{'); SELECT ced.sync('readings')});

$cloud->command_ok([ 'pg_basebackup', '-Ft', '-cfast', '--no-sync', '-D', $cloud->backup_dir . '/tar' ],
	'a cloud with a cache can be backed up');

# An edge that stalls has sent its request, and not yet ended its transaction.
my $stalled = CedSession->new($cloud);
my $log_start = -s $cloud->logfile;
set_conf($cloud, 'log_statement', 'all');
sql(q{CREATE FOREIGN TABLE other (time timestamptz) SERVER plant OPTIONS (sync 'off');
	  INSERT INTO other SELECT time FROM readings; SELECT ced.sync('other')});
my @requests = slurp_file($cloud->logfile, $log_start) =~ /\$1 = '(\\x\w+)'/g;
set_conf($cloud, 'log_statement', 'none');
$stalled->run(join ';', 'BEGIN', 'SET ROLE edge2', map { "SELECT FROM ced.serve('$_')" } @requests);
is(cached(), 4, 'a second edge has uploaded, and stalls');
is(sql(q{INSERT INTO other TABLE other; SELECT ced.sync('other')}), 1, 'the first can still upload');
$stalled->quit;

# No disk has this much to spare.
set_conf($cloud, 'ced.cache_keep_free', '2000GB');
eventually(\&cached, 0, 'the cache shrinks to leave room on its disk');
like(($edge->psql('postgres', q{SELECT ced.sync('readings')}))[2], qr/disk|fit/, 'and takes no more');
is(scan_report($edge, 'TABLE readings', 'SET ced.placement = cloud')->{'Edge Chunks'}, 20, 'the edge does the work');
sql(q{ALTER FOREIGN TABLE other OPTIONS (SET sync 'all')});
eventually(sub { sql('SELECT relation, job, reason FROM ced.jobs') }, 'other|upload|the cloud has no room', 'ced.jobs shows it');
set_conf($cloud, 'ced.cache_keep_free', -1);
sql('TRUNCATE other');
eventually(sub { sql('SELECT count(*) FROM ced.jobs') }, 0, 'until nothing is left to upload');

# The first table's backlog would take the link for minutes.
set_conf($edge, 'ced.sync_bandwidth', '50kB');
for my $table ([ first => 1_000_000 ], [ second => 9000 ])
{
	sql(qq{CREATE FOREIGN TABLE $table->[0] (time timestamptz, n bigint) SERVER plant OPTIONS (sync 'all');
		   INSERT INTO $table->[0] SELECT now(), CASE WHEN $table->[1] > 9000 THEN hashint8extended(i, 0) END
		   FROM generate_series(1, $table->[1]) AS i});
}
eventually(sub { sql(q{SELECT string_agg(relation::text, ' ') FROM ced.tables WHERE pending_segments > 0}) },
	'first', "a later table does not wait for an earlier one's backlog");

done_testing();
