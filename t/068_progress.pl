# Archives get on over slow, flaky and silent links, and send each row once.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest);
use CedProxy;
use CedSession;
use CedTest qw(talk_to sql error_of eventually becomes wait_for set_conf log_count);
use CedWire qw(changed crc decode encode mutated seal unseal);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my $proxy = CedProxy->new($cloud->port);
my $edge = gateway('edge', $proxy->port, '', conf => "ced.archive_delay = -1\nced.maintenance_delay = -1");
my $admin = CedSession->new($cloud);
my $user = CedSession->new($edge);
my $sync = q{SELECT ced.sync('readings')};

talk_to($edge);

sub state_of { my ($columns) = @_; return "SELECT $columns FROM ced.tables WHERE relation = 'readings'::regclass" }

sub is_archived
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(digest($cloud, 'fleet'), digest($edge, 'readings'), $name);
}

sub bytes_to_sync
{
	$proxy->faults;
	$user->run($sync);
	return $proxy->count('deposit_bytes');
}

# A request that carries all of a message, with the flag of that number
sub deposit
{
	my ($path, $message, @fields) = @_;
	my $ref = [ 1 => \('m' x 16), 2 => length $message, 3 => { fixed => pack 'V', crc($message) } ];
	my $request = encode(1 => [ 4 => 1 ], 2 => [ 4 => \$path, 5 => 1 ], 8 => [ 1 => $ref, 3 => \$message, @fields ]);

	return sprintf q{SELECT encode(ced.serve('\x%s'), 'hex');}, unpack 'H*', seal($request);
}

# Merges
$user->run(q{ALTER FOREIGN TABLE readings ADD price numeric(8, 2), ADD extra jsonb});
$user->run(sprintf q{INSERT INTO readings SELECT *, nullif(hashint4(row_number() OVER ()::int) %% 500, 0) / 8.0,
						 CASE WHEN random() < 0.1 THEN '[1]'::jsonb END FROM (%s) AS r}, days_of_rows(100 - $_, 1, 1500))
  for 1 .. 20;
$user->run('DELETE FROM readings WHERE v > 24000');
my $first = bytes_to_sync();
set_conf($edge, 'ced.maintenance_delay', 10);
becomes($edge, state_of('segments'), 1, 'segments that the archive has are merged');

my ($note) = grep { m{/[0-9a-f]{32}$} } glob $edge->data_dir . '/ced_fdw_links/*/outbox/*/*';
my $merge = substr slurp_file($note), 0, -4;
my $token = { fixed => pack 'q<', sql('SELECT token FROM ced.shipment') };
my $replay = sub {
	my %reply = decode(unseal(pack 'H*', $admin->run('BEGIN;' . deposit('root.plant.gw1.readings', $_[0], 7 => $token, 15 => 1) . 'ROLLBACK')));
	return $reply{2} ? ${ $reply{3} } : 'taken';
};
is($replay->($merge), 'taken', 'the cloud repeats that merge');
like($replay->(changed($merge, sub { $_[0] + 1 }, 4)), qr/gives other bytes/, 'but keeps no result that differs');
like($replay->($merge . encode(2 => 99)), qr/layout is impossible/, 'and refuses an impossible layout');
like($replay->($merge . encode(1 => [ 1 => \('x' x 16) ])), qr/lacks one of its sources/, 'or an unknown source');
srand 1;
cmp_ok(scalar(grep { $replay->(mutated($merge)) ne 'taken' } 1 .. 40), '>', 30, 'and altered merges');

cmp_ok(bytes_to_sync(), '<', $first / 20, 'the merge sends no row again');
is($admin->run('SELECT segments FROM ced.archives'), 1, 'and yet the archive has its result');
$user->run('DELETE FROM readings WHERE tag < 2');
becomes($edge, state_of('deleted_rows'), 0, 'deleted rows are purged');
cmp_ok(bytes_to_sync(), '<', $first / 20, 'which sends none either');
is_archived('the archive has the same rows');

# The cloud loses a source, and the edge does not know.
$user->run('DELETE FROM readings WHERE tag = 2');
becomes($edge, state_of('deleted_rows'), 0, 'another purge');
$admin->run(q{SELECT ced.drop_archive('root.plant.gw1.readings')});
$user->run($sync);
is(log_count($edge, qr/sending a merged segment .* lacks one of its sources/, 0), 1, 'cannot be repeated');
is_archived('so its result is sent');
set_conf($edge, 'ced.maintenance_delay', -1);

# A commit with many deletions, over connections that last for a piece or two
$user->run('INSERT INTO readings ' . days_of_rows(60, 10, 500_000) . "; $sync");
$user->run('DELETE FROM readings WHERE v < 0');
$proxy->cut_all({ do => 'stall', on => 'deposit', side => 'request', nth => 3 });
my $attempts = 1;
while ($attempts < 30 && error_of($edge, qq{SET ced.cloud_timeout = '400ms'; $sync}) ne '')
{
	$user->run('INSERT INTO readings ' . days_of_rows(50, 1, 1)) if $attempts++ == 1;
}
cmp_ok($attempts, '>', 1, 'a large commit outlasts its connection');
is_archived('and arrives, although rows are added meanwhile');

$user->run('INSERT INTO readings ' . days_of_rows(49, 1, 5));
$proxy->cut_all({ do => 'cut', on => 'deposit', side => 'reply' });
like($user->sql($sync), qr/ERROR/, 'the reply to a commit is lost');
$proxy->faults;
$user->run($sync);
is(join(' ', map { $proxy->count($_) } qw(survey deposit)), '2 0', 'the edge finds that out without listing the archive');

# The quota
$user->run("TRUNCATE readings; $sync");
$admin->run(q{SELECT ced.drop_archive('root.plant.gw1.readings'), ced.allow_archive('edge1', 'root.plant.*', '300kB')});
$user->run('INSERT INTO readings ' . days_of_rows(40 - 2 * $_, 1, 40_000)) for 1 .. 4;
like(error_of($edge, $sync), qr/53400/, 'a backlog outgrows the quota');
$user->run(q{CREATE FOREIGN TABLE other (time timestamptz, tag int, v float8, note text) SERVER plant OPTIONS (sync 'archive', path 'root.plant.other')});
is(error_of($edge, 'INSERT INTO other ' . days_of_rows(1, 1, 40_000) . q{; SELECT ced.sync('other')}), '', 'its uploads do not keep another table out');
$user->run('DROP FOREIGN TABLE other');
$admin->run(q{SELECT ced.drop_archive('root.plant.other')});
$user->run(q{DELETE FROM readings WHERE time < (SELECT max(time) FROM readings) - interval '3.5 days'});
is(error_of($edge, $sync), '', 'the uploads of rows that are deleted then do not hold it');
is_archived('and the rest arrives');
$admin->run(q{SELECT ced.allow_archive('edge1', 'root.plant.*')});

# A backlog of over half a minute.  The update's new rows are in its last file.
set_conf($edge, 'ced.sync_bandwidth', '20kB');
my $before = $admin->run('SELECT count(*) FROM fleet');
$user->run('INSERT INTO readings ' . days_of_rows(30 - $_, 1, 10_000)) for 1 .. 25;
$user->run(
	q{WITH old AS (DELETE FROM readings WHERE tag = 1 AND time < (SELECT min(time) FROM readings) + interval '1 day' RETURNING *)
	  INSERT INTO readings SELECT time, tag, v, 'changed' FROM old UNION ALL SELECT now(), 9, 0, 'last'});
my $changed = $user->run(q{SELECT count(*) FROM readings WHERE note = 'changed'});
$user->run(q{DELETE FROM readings WHERE note = 'last'});
set_conf($edge, 'ced.archive_delay', 10);
eventually(sub { $admin->run("SELECT count(*) > $before FROM fleet") }, 't', 'a slow link brings a part of a backlog');
my ($latest, $rows, $versions) = split /\|/,
  $admin->run(q{SELECT max(time), count(*), count(*) FILTER (WHERE note = 'changed') FROM fleet});
is($user->run("SELECT count(*) FILTER (WHERE time <= '$latest'), bool_or(time > '$latest') FROM readings"),
	"$rows|t", 'which is the oldest, with no row missing or there twice');
is("$versions " . ($changed > 0), '0 1', 'since changed rows stay as they were until their new versions are there');
becomes($edge, q{SELECT state, reason ~ 'backlog.* kB' FROM ced.jobs}, 'working|t', 'ced.jobs says what is left');
my $newest = q{SELECT segment FROM ced.segments WHERE relation = 'readings'::regclass ORDER BY max_time DESC LIMIT 5};
my $unsent = $user->run($newest);
$user->run(q{SELECT ced.compact('readings')});
is($user->run($newest), $unsent, 'ced.compact leaves that as it is');
set_conf($edge, 'ced.sync_bandwidth', 0);
becomes($edge, 'SELECT count(*) FROM ced.jobs', 0, 'until nothing is');
is_archived('and all has arrived');

# The archiver sends the rows of short series, and the cloud makes the segment: first within a commit, then beforehand.
my $short_series = sub {
	my ($ago, $tags) = @_;
	my $stored = $user->run(state_of('bytes'));

	$proxy->faults;
	$user->run(
		qq{INSERT INTO readings SELECT now() - interval '$ago days' + i * interval '1 s', tag, nullif(hashint4(tag) % 9000 + i, 7) / 100.0,
			   'pump ' || tag, CASE WHEN tag % 9 > 0 THEN tag + i / 4.0 END, CASE i WHEN 2 THEN '[1]'::jsonb END
		   FROM generate_series(1, 5) AS i, generate_series(1, $tags) AS tag});
	wait_for($edge, state_of('pending_rows'), 0);
	return $proxy->count('deposit_bytes') / ($user->run(state_of('bytes')) - $stored);
};
cmp_ok($short_series->(4, 300), '<', 0.4, 'a small segment travels in a fraction of its size');
cmp_ok($short_series->(3, 3000), '<', 0.4, 'so does a large one');
is(digest($cloud, 'fleet'), digest($edge, 'readings'), 'and both arrive');

# At five bytes a millisecond at most, even the smallest piece outlasts the timeout.
set_conf($edge, 'ced.cloud_timeout', '400ms');
$proxy->faults({ do => 'drip', on => 'deposit', side => 'request', bytes => 1 });
$user->run('INSERT INTO readings SELECT now(), i, random() FROM generate_series(1, 600) AS i');
becomes($edge, state_of('pending_rows'), 0, 'the archiver has patience with a thin link');

# The cloud says that it has made other bytes.
$proxy->faults({ do => 'append', on => 'deposit', fields => [ 2 => 1, 11 => 32 + (2 << 24) ] });
$user->run('INSERT INTO readings ' . days_of_rows(2, 1, 100));
$edge->wait_for_log(qr/sending segments of table "readings" to its archive as they are/);
$proxy->faults;
wait_for($edge, state_of('pending_rows'), 0);
cmp_ok($short_series->(1, 3000), '>', 0.4, 'segments then travel as they are');
is_archived('and arrive too');
set_conf($edge, 'ced.cloud_timeout', '2s');

# A first commit whose link stalls keeps its transaction open.
$admin->run('BEGIN');
$admin->run(sprintf q{SELECT ced.serve('\x%s')}, unpack 'H*',
	seal(encode(1 => [ 4 => 1 ], 2 => [ 4 => \'root.plant.stalled', 5 => 1 ], 8 => [ 1 => [ 1 => \('s' x 16), 2 => 5000 ] ])));
is($admin->run(q{SELECT count(*) FROM ced.archive WHERE path = 'root.plant.stalled'}), 1, 'one archive is being created');
$user->run(sprintf q{CREATE SERVER direct FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '%s', port '%d', dbname 'postgres');
	CREATE USER MAPPING FOR PUBLIC SERVER direct OPTIONS (user 'edge1');
	CREATE FOREIGN TABLE near (time timestamptz) SERVER direct OPTIONS (sync 'archive', path 'root.plant.near');
	INSERT INTO near VALUES (now())}, $cloud->host, $cloud->port);
is(error_of($edge, q{SELECT ced.sync('near')}), '', 'another does not wait for it');
is($admin->run('COMMIT; SELECT count(DISTINCT id) FROM ced.archive'), 3, 'and each has its own id');

# A silent cloud.  Once that is known, it is given all the time in the world.
set_conf($edge, 'ced.cloud_timeout', '500ms');
$proxy->cut_all({ do => 'stall', at => 0 });
$user->run(join '', 'BEGIN;', (map { qq{CREATE FOREIGN TABLE far$_ (time timestamptz) SERVER plant OPTIONS (sync 'archive', path 'root.plant.far$_');
	INSERT INTO far$_ VALUES (now());} } 1 .. 20), 'COMMIT');
becomes($edge, q{SELECT count(*) FROM ced.jobs WHERE relation::text ~ 'far' AND reason ~ 'silent'}, 20, 'twenty tables wait for a silent cloud');
cmp_ok($proxy->count('faults'), '<', 10, 'which has not been tried for each of them');
set_conf($edge, 'ced.cloud_timeout', '1h');
$user->run('INSERT INTO near VALUES (now())');
eventually(sub { $admin->run(q{SELECT rows FROM ced.archives WHERE path = 'root.plant.near'}) }, 2, 'and holds up no other');
$proxy->cut_all;
eventually(sub { $admin->run(q{SELECT sum(rows) FROM ced.archives WHERE path ~ 'far'}) }, 20, 'when it answers, they go on');

done_testing();
