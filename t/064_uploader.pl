# The uploader keeps the cloud supplied, and clears it of what the edge no longer has.
use strict;
use warnings;

use CedProxy;
use CedSession;
use CedTest qw(new_node eventually set_conf log_count);
use File::Path qw(remove_tree);
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

my $cloud = new_node('cloud');
my $edge = new_node('edge', conf => 'ced.maintenance_delay = -1');
my $proxy = CedProxy->new($cloud->port);
my $admin = CedSession->new($cloud);
my $user = CedSession->new($edge);

$admin->run(q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
$user->run(
	sprintf q{CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
				  OPTIONS (host '127.0.0.1', port '%d', dbname 'postgres', sslmode 'disable', gssencmode 'disable');
			  CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'edge1')}, $proxy->port
);

sub create
{
	my ($table, $sync) = @_;

	return $user->run(
		"CREATE FOREIGN TABLE $table (time timestamptz, noise float8) SERVER plant OPTIONS (sync '$sync', path 'root.$table')"
	);
}

# A file of about 7 bytes a row, which ends so many days ago
sub add_file
{
	my ($table, $days, $rows) = @_;

	return $user->run(
		sprintf
		  q{INSERT INTO %s SELECT now() - interval '%d days' - i * interval '1 s', random() FROM generate_series(1, %d) AS i},
		$table, $days, $rows // 9000);
}

sub files
{
	my ($table, $condition) = @_;

	return $user->run(
		sprintf
		  q{SELECT segment FROM ced.segments WHERE relation = '%s'::regclass AND file IS NOT NULL AND %s ORDER BY 1},
		$table,
		$condition // 'true'
	);
}

sub cached
{
	my ($table) = @_;

	return $admin->run("SELECT segment FROM ced.cached_segments() WHERE path = 'root.$table' AND complete ORDER BY 1");
}

sub mirrored
{
	my ($table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return eventually(sub { cached($table) }, files($table) || 'some files', $name);
}

sub restart_edge
{
	$edge->restart;
	$user = CedSession->new($edge);
	return;
}

create($_, $_) for qw(off hot);
create('everything', 'all');
for my $days (10, 0)
{
	add_file($_, $days) for qw(off hot everything);
}
mirrored('everything', q{sync 'all' uploads every file});

my $recent = q{SELECT sum(noise * noise) FROM %s WHERE time > now() - interval '1 day'};
$user->run(sprintf $recent, $_) for qw(hot hot off off off off);
add_file('everything', 5);
mirrored('everything', 'and each new one');
is(cached('hot') . cached('off'), '', q{but nothing below the threshold, or with sync 'off'});
$user->run(sprintf $recent, 'hot');
eventually(sub { cached('hot') }, files('hot', 'scans = 3') || 'a file', 'the third scan makes just that file hot');
$user->run(q{SELECT ced.compact('hot')});
mirrored('hot', "a merged file inherits its sources' heat, and takes their place");
$user->run(q{ALTER FOREIGN TABLE off OPTIONS (SET sync 'all')});
mirrored('off', 'changing the option takes effect');
$user->run(q{ALTER FOREIGN TABLE off OPTIONS (SET sync 'off')});

$user->run(q{DELETE FROM everything WHERE time < now() - interval '9 days'});
is(scalar(split /\n/, files('everything')), 2, 'DELETE removes a whole file');
mirrored('everything', 'which leaves the cloud');

# The rolled back upload is garbage only once its transaction has ended.
my $other = CedSession->new($edge);
$user->run('BEGIN');
create('uncommitted', 'off');
add_file($_, 3) for qw(uncommitted off);
$user->run(q{SELECT ced.sync('uncommitted'), ced.sync('off')});
$other->run(q{INSERT INTO everything SELECT now() + i * interval '1 s', 0 FROM generate_series(1, 9000) AS i});
mirrored('everything', 'the uploader works during an open transaction');
is(cached('uncommitted') . cached('off'), files('uncommitted') . files('off'), 'and spares what that has uploaded');
$user->run('ROLLBACK');
eventually(sub { cached('uncommitted') }, '', 'until it is rolled back');
mirrored('off', 'for old tables too');

remove_tree($cloud->data_dir . '/ced_fdw_cache');
$user->run('SET ced.placement = cloud; SELECT sum(noise * noise) FROM everything; RESET ced.placement');
mirrored('everything', 'a lost cache is filled again');
mirrored('hot', 'for all tables');

# Resuming: the link stalls after a few pieces and is cut; then the edge restarts.
create('bulk', 'all');
$proxy->cut_all({ on => 'deposit', nth => 5, do => 'stall', at => 0.5 });
my $offset = -s $edge->logfile;
add_file('bulk', 0, 200_000);
my $size = $user->run(q{SELECT bytes FROM ced.tables WHERE relation = 'bulk'::regclass});
eventually(sub { $proxy->count('faults') > 0 }, 1, 'an upload is held up');
$proxy->cut_all({ do => 'refuse' });
eventually(
	sub {
		$user->run(
			'SELECT healthy, backlog_segments, backlog_bytes, last_error IS NOT NULL, last_upload IS NOT NULL FROM ced.links'
		);
	},
	"f|1|$size|t|t",
	'ced.links shows the backlog and the error'
);
my ($partial) = glob $cloud->data_dir . '/ced_fdw_cache/*/*/*/*.' . $size;
my $received = -s $partial;
cmp_ok($received, '>', 100_000, 'the cloud keeps the pieces that arrived');
$edge->stop('immediate');
$proxy->faults;
$edge->start;
$user = CedSession->new($edge);
mirrored('bulk', 'the upload is finished after a crash of the edge');
cmp_ok($proxy->count('deposit_bytes'), '<', $size - $received + 10_000, 'without sending them again');
eventually(sub { $user->run('SELECT healthy, backlog_segments FROM ced.links') }, 't|0', 'and the backlog is gone');

# Pacing is a claim about time.  Only lower bounds are tested, which hold on any machine, by a clock that nobody sets.
sub seconds { return clock_gettime(CLOCK_MONOTONIC) }

set_conf($edge, 'ced.sync_bandwidth', '40kB');
create('small', 'all');
my $start = seconds();
$proxy->faults;
$user->run('BEGIN');
$user->run(
	"INSERT INTO small SELECT now() + ($_ * 9000 + i) * interval '1 s', CASE WHEN i < 400 THEN random() ELSE 0 END FROM generate_series(1, 9000) AS i"
)for 1 .. 20;
$user->run('COMMIT');
mirrored('small', 'twenty files of one piece each');
cmp_ok($proxy->count('deposit_bytes') * 0.8 / (seconds() - $start),
	'<', 40 * 1024, 'arrive no faster than ced.sync_bandwidth allows');
set_conf($edge, 'ced.sync_bandwidth', 0);

# The proxy needs 0.2 s or more for the pieces before the last, and the uploader rests ten times as long.
$user->run('SET ced.placement = cloud; BEGIN; DECLARE c CURSOR FOR TABLE everything; MOVE 1 IN c');
$proxy->faults({ on => 'deposit', side => 'request', do => 'drip', bytes => 48 });
$other = CedSession->new($edge);
$start = seconds();
$other->run(q{INSERT INTO small SELECT now() - i * interval '1 s', random() FROM generate_series(1, 9000) AS i});
mirrored('small', 'while a scan is on the cloud, uploads go on');
cmp_ok(seconds() - $start, '>=', 2, 'but yield the link');
$user->run('COMMIT; RESET ced.placement');

# The waits are 1, 2, 4 ... seconds, whether the cloud is away or only its uploads fail.
for my $fault ({ on => 'startup', do => 'cut', at => 0 }, { on => 'deposit', do => 'cut', at => 0 })
{
	$offset = -s $edge->logfile;
	$proxy->cut_all($fault);
	$start = seconds();
	add_file('everything', 1);

	# An attempt on a connection that has worked is repeated once on a new one.
	eventually(sub { $proxy->count('faults') >= ($fault->{on} eq 'deposit' ? 5 : 3) },
		1, "the uploader retries a failing $fault->{on}");
	cmp_ok(seconds() - $start, '>=', 3, 'less and less often');
	cmp_ok(log_count($edge, qr/is unavailable|could not upload/, $offset), '<=', 1, 'and does not fill the log');
	$proxy->faults;
	$user->run(q{SELECT ced.sync('everything')});
}

# Every write to this device fails for lack of space.
$proxy->cut_all({ do => 'refuse' });
add_file('bulk', 1);
my ($id, $bytes) = split /\|/, $user->run(
	q{SELECT replace(segment::text, '-', ''), bytes FROM ced.segments
											WHERE relation = 'bulk'::regclass ORDER BY bytes LIMIT 1}
);
my $full = $partial =~ s{[^/]+$}{$id.$bytes}r;
symlink '/dev/full', $full or die "symlink: $!\n";
$proxy->faults;
like($user->sql(q{SELECT ced.sync('bulk')}), qr/could not upload .*No space left/, "the cloud's disk is full");
is($user->run(q{SELECT healthy, last_error ~ 'No space' FROM ced.links}),
	't|t', 'which is shown, and leaves the link to scans');
unlink $full;
mirrored('bulk', 'uploads go on when there is room');

# After a restart nothing is hot, and no query has used the link.
$user->run('DROP FOREIGN TABLE everything, small, bulk');
eventually(sub { cached('everything') . cached('small') . cached('bulk') }, '', 'dropped tables leave the cloud');
is($user->run(q{SELECT ced.sync('off')}), 2, 'two files are uploaded by hand');
restart_edge();
$user->run(q{ALTER FOREIGN TABLE off OPTIONS (ADD retention '5 days')});
set_conf($edge, 'ced.maintenance_delay', 100);
eventually(sub { $user->run(q{SELECT count(*) FROM off}) }, 9000, 'a file expires after a restart');
mirrored('off', 'and leaves the cloud');

$proxy->cut_all({ do => 'refuse' });
$user->run('DROP FOREIGN TABLE off, hot');
$edge->stop;
$proxy->faults;
$edge->start;
eventually(sub { $admin->run('SELECT count(*) FROM ced.registry') },
	0, 'so do the last tables, dropped while the cloud was away');

done_testing();
