# Whatever happens to the link, a scan gives the heap's answer and an upload can be resumed.
use strict;
use warnings;

use CedProxy;
use CedSession;
use CedTest qw(new_node eventually becomes wait_for set_conf log_count load_readings digest_query scan_report %SCANS);
use Test::More;

my $cloud = new_node('cloud');
my $edge = new_node('edge', conf => "ced.maintenance_delay = -1\nmax_parallel_workers_per_gather = 0");
my $proxy = CedProxy->new($cloud->port);
my $admin = CedSession->new($cloud);
my $user = CedSession->new($edge);
my $chunks = 18;
my $links = 0;

$admin->run(q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1'); CREATE DATABASE bare});
$user->run(
	sprintf q{CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '127.0.0.1', port '%d',
				  dbname 'postgres', sslmode 'disable', gssencmode 'disable', application_name 'link');
			  CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'edge1')}, $proxy->port
);
load_readings($edge, rows => 9000, batches => 2);
$user->run('ANALYZE readings');
$user->run(q{SELECT ced.sync('readings'); SET ced.placement = cloud});

# Other options make another link, which has no history and no connection.
sub fresh_link
{
	my (@faults) = @_;

	$proxy->faults(@faults);
	$user->run(sprintf q{RESET ced.cloud_timeout; ALTER SERVER plant OPTIONS (SET application_name 'link %d')},
		++$links);
	return;
}

sub last_error { return $user->run('SELECT last_error FROM ced.links') }

# On a busy machine a short timeout may pass before the fault is reached; then it is tried with a longer one.
sub under_fault
{
	my ($fault, $action) = @_;
	my $result;

	for (my $timeout = $fault->{do} eq 'stall' ? 40 : 60_000; $timeout <= 60_000; $timeout *= 4)
	{
		fresh_link($fault);
		$user->run("SET ced.cloud_timeout = $timeout");
		$result = $action->();
		return $result if $proxy->count('faults') > 0;
		fail('a scan that times out before the fault gives the right rows') if ref $result && !$result->{same};
	}
	die "the fault was never reached\n";
}

sub describe
{
	my ($fault) = @_;

	return join ' ', map { $fault->{$_} // () } qw(do with on nth side at);
}

# Each of these exchanges before its first byte, in its middle, and before its last byte
sub breaks_of
{
	my (@exchanges) = @_;
	my @faults;

	for my $action (qw(cut stall))
	{
		for my $exchange (@exchanges)
		{
			push @faults, map { +{ %$exchange, do => $action, side => $_->[0], at => $_->[1] } }[ request => 0 ],
			  [ request => 0.5 ], [ reply => 0 ], [ reply => 0.5 ], [ reply => -1 ];
		}
	}
	return @faults;
}

sub survives
{
	my ($fault, $query, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $result = under_fault($fault, sub { $user->compare($query) });

	# A connection that is cut between two leases is made anew, with no need to fall back.
	my $mended = $fault->{do} eq 'cut' && $result->{cloud} >= $chunks / 2;

	# The uploader makes connections too, but sends no probe or lease.
	my $timeouts = $fault->{do} eq 'stall' && $fault->{on} ne 'startup' ? $proxy->count('faults') : 1;

	return is_deeply(
		[ $result->{same}, $result->{fallbacks} || $mended, $result->{edge} + $result->{cloud}, $timeouts ],
		[ 1, 1, $chunks, 1 ],
		"$name: " . describe($fault)
	);
}

like(
	$user->run('EXPLAIN ' . digest_query($SCANS{aggregation})),
	qr/Pushed Aggregates/,
	'the aggregation is pushed down'
);
for my $scan (sort keys %SCANS)
{
	for my $mode (qw(pages results))
	{
		my $content = $mode eq 'pages' ? 'pages' : $scan eq 'series' ? 'rows' : 'groups';

		$user->run("SET ced.transmission = $mode; SET ced.debug_switch_every = 1");

		# Before the first lease, the mode plays no part.
		my @steps = ({ on => $mode eq 'pages' ? 'startup' : 'probe' }, map { +{ on => 'lease', nth => $_ } } 1, 3);
		survives($_, $SCANS{$scan}, "$scan scan, $mode") for breaks_of(@steps);
		for my $with ('position', $content)
		{
			survives({ on => 'lease', nth => 2, do => 'rewrite', with => $with }, $SCANS{$scan}, "$scan scan, $mode");
			like(last_error(), qr/^the cloud's reply/, 'which the edge rejects despite its checksum');
		}

		# Here several leases are under way at once.
		$user->run('RESET ced.debug_switch_every');
		survives($_, $SCANS{$scan}, "$scan scan, $mode, all on the cloud")
		  for grep { $_->{at} == 0.5 } breaks_of({ on => 'lease', nth => 2 });
		my $result = under_fault({ do => 'drip', bytes => 200 }, sub { $user->compare($SCANS{$scan}) });
		is_deeply(
			[ @$result{qw(same cloud fallbacks)} ],
			[ 1, $chunks, 0 ],
			"$scan scan, $mode: a slow link is no failure"
		);
	}
}

# Every byte of PostgreSQL's framing and of the envelope; some flips leave the reply intact.
my @wrong;
my $totals = 'SELECT count(*), sum(rpm) FROM readings WHERE rpm > 5';
my $heap_totals = $user->run($totals =~ s/readings/readings_heap/r);
$user->run('SET ced.transmission = results');
for my $action (qw(cut flip))
{
	for my $at (0 .. 64, -20 .. -1)
	{
		fresh_link({ on => 'probe', do => $action, at => $at });
		$user->run('SET ced.cloud_timeout = 50') if $action eq 'flip';
		push @wrong, "$action $at" if $user->run($totals) ne $heap_totals;
	}
}
is("@wrong", '', 'a reply may be cut or flipped at any byte');

# Uploads
$user->run(
	q{SELECT setseed(0); CREATE TABLE readings_bulk_heap AS
		  SELECT timestamptz '2025-01-01' + i * interval '1 s' AS time, random() AS noise FROM generate_series(1, 12000) AS i;
	  CREATE FOREIGN TABLE readings_bulk (time timestamptz, noise float8) SERVER plant OPTIONS (sync 'off')}
);

# A second survey is sent only if the cloud has files of the table.  The uploader may clear the others away, but not this one.
fresh_link();
$user->run("INSERT INTO $_ SELECT timestamptz '2024-01-01' + i * interval '1 s', 0 FROM generate_series(1, 9000) AS i")
  for qw(readings_bulk readings_bulk_heap);
$user->run(q{SELECT ced.sync('readings_bulk')});
for my $fault (
	breaks_of(
		{ on => 'survey', nth => 1 },
		{ on => 'survey', nth => 2 },
		{ on => 'deposit', nth => 1 },
		{ on => 'deposit', nth => 2 }
	),
	{ on => 'deposit', nth => 2, do => 'flip', side => 'request', at => 0.5 },
	{ on => 'deposit', do => 'rewrite', with => 'received' }
  )
{
	$user->run(q{DELETE FROM readings_bulk WHERE time > '2025-01-01';
				 INSERT INTO readings_bulk SELECT * FROM readings_bulk_heap WHERE time > '2025-01-01'});
	my $output = under_fault($fault, sub { $user->sql(q{SELECT ced.sync('readings_bulk')}) });

	fresh_link();
	$user->run(q{SELECT ced.sync('readings_bulk')});
	my $result = $user->compare('TABLE readings_bulk');
	is_deeply(
		[
			$output =~ /ERROR: +could not upload/ || ($fault->{do} ne 'stall' && $output eq '1'),
			@$result{qw(same edge fallbacks)}
		],
		[ 1, 1, 0, 0 ],
		'an upload reconnects, or fails and can be repeated: ' . describe($fault)
	);
}
$user->run('DROP FOREIGN TABLE readings_bulk');

# The uploader may still try the old link.  Once that is down, it adds nothing to the log.
sub retire_link
{
	$proxy->cut_all({ do => 'refuse' });
	$user->run($SCANS{aggregation}) for 1, 2;
	return -s $edge->logfile;
}

# Each kind of failure is named in EXPLAIN, in the view and once in the log.
sub fails_with
{
	my ($name, $cause, $offset) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @results = map { $user->compare($SCANS{$_}) } (sort keys %SCANS) x 2;

	is(scalar(grep { $_->{same} && $_->{cloud} == 0 && $_->{fallbacks} == 1 } @results), 4, "$name: the edge answers");
	like($user->run("EXPLAIN ANALYZE $SCANS{series}"), qr/fallback: .*$cause/, "$name: EXPLAIN says why");
	like(last_error(), $cause, "$name: so does ced.links");
	is(log_count($edge, qr/server "plant" is unavailable: .*$cause/, $offset), 1, "$name: and the log, once");
	return;
}

for my $case (
	[ 'refused', qr/Connection refused/, { do => 'refuse' } ],
	[ 'cloud of another version', qr/reply has protocol version 2/, { do => 'version', on => 'lease' } ],
	[
		'edge of another version',
		qr/request has protocol version 2/,
		map { +{ do => 'version', on => $_, side => 'request' } } qw(probe survey)
	],
	[ 'damaged reply', qr/reply is damaged/, { do => 'flip', on => 'lease', at => 0.5 } ],
	[ 'damaged request', qr/request is damaged/, { do => 'flip', on => 'lease', side => 'request', at => 0.5 } ],
	[ 'reply about other segments', qr/other segments/, { do => 'rewrite', on => 'probe', with => 'held' } ],
	map { [ "reply with another $_", qr/another request/, { do => 'rewrite', on => 'lease', with => $_ } ] }
	qw(query source sequence)
  )
{
	my ($name, $cause, @faults) = @$case;
	my $offset = retire_link();

	fresh_link(@faults);
	fails_with($name, $cause, $offset);
}

for my $case (
	[
		'no extension', qr/schema "ced" does not exist/,
		$user, map { "ALTER SERVER plant OPTIONS (SET dbname '$_')" } qw(bare postgres)
	],
	[ 'not admitted', qr/has not been admitted/, $admin, map { "SELECT ced.${_}_edge('edge1')" } qw(revoke allow) ],
	[ 'no connection left', qr/too many connections/, $admin, map { "ALTER ROLE edge1 CONNECTION LIMIT $_" } 0, -1 ]
  )
{
	my ($name, $cause, $session, $break, $mend) = @$case;

	$session->run($break);
	my $offset = retire_link();
	fresh_link();
	fails_with($name, $cause, $offset);
	$session->run($mend);
}

fresh_link({ on => 'lease', do => 'flood' });
ok($user->compare($SCANS{series})->{same}, 'a reply without end');
like(last_error(), qr/reply is too large/, 'is given up');
cmp_ok($proxy->count('reply_total'), '<', 2**29, 'long before its gigabyte has arrived');

# A session with less patience than the server gives up for itself alone.
fresh_link({ on => 'lease', do => 'stall', at => 0 });
$user->run("SET ced.cloud_timeout = 1; $SCANS{aggregation}");
like(
	$user->run("EXPLAIN ANALYZE $SCANS{series}"),
	qr/known to be unavailable/,
	'an impatient session remembers a silence');
is($user->run('SELECT last_error IS NULL FROM ced.links'), 't', 'which is not held against the link');
$proxy->faults;
is(scan_report($edge, $SCANS{series}, 'SET ced.placement = cloud')->{'Cloud Chunks'},
	$chunks, 'and keeps no other session from the cloud');

# Silence costs one timeout.  Were any later query to wait, it would do so for a day.
my $offset = -s $edge->logfile;
fresh_link({ do => 'stall', at => 0 });
set_conf($edge, 'ced.cloud_timeout', 100);
my $result = $user->compare('SELECT a.time FROM readings a JOIN readings b USING (time)');
is_deeply([ @$result{qw(same cloud)} ], [ 1, 0 ], 'a silent cloud is given up');
$user->run(q{SET ced.cloud_timeout = '1d'});
fails_with('silent', qr/silent for ced.cloud_timeout/, $offset);
like(
	scan_report($edge, $SCANS{series}, q{SET ced.placement = cloud; SET ced.cloud_timeout = '1d'})->{Reasons},
	qr/known to be unavailable/,
	'other sessions skip it too'
);
is($user->run('SELECT healthy FROM ced.links'), 'f', 'it is shown as unhealthy');
set_conf($edge, 'ced.cloud_timeout', '60s');
$proxy->faults;
eventually(sub { $user->run('SELECT healthy FROM ced.links') }, 't',
	'until the uploader finds it well, without any query');
is($user->compare($SCANS{series})->{cloud}, $chunks, 'and then it is used again');
is(log_count($edge, qr/server "plant" answers again/, $offset), 1, 'which is logged once');

fresh_link();
$user->run("SET ced.debug_switch_every = 1; BEGIN; DECLARE c CURSOR FOR TABLE readings; MOVE 1500 IN c");
$proxy->faults({ do => 'stall', at => 0 });
set_conf($edge, 'ced.cloud_timeout', 100);
$user->run("SET ced.cloud_timeout = 100; $SCANS{aggregation}; SET ced.cloud_timeout = '1d'");
set_conf($edge, 'ced.cloud_timeout', '60s');
is($user->run("MOVE ALL IN c;\n\\echo :ROW_COUNT\nCOMMIT; RESET ced.debug_switch_every"),
	16_500, 'a scan that was already using the cloud does not wait again');

# Cancelling, with the same day to wait
for my $step (qw(startup probe lease))
{
	fresh_link({ on => $step, do => 'stall', at => 0.5 });
	$user->run(q{SET ced.cloud_timeout = '1d'});
	like(
		$user->sql("SET statement_timeout = 100; $SCANS{aggregation}"),
		qr/statement timeout/,
		"statement_timeout ends a stalled $step"
	);
	$user->sql('RESET statement_timeout') for 1, 2;
	$user->start($SCANS{aggregation});
	wait_for($edge, sprintf q{SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %d},
		$user->pid);
	$edge->safe_psql('postgres', sprintf 'SELECT pg_cancel_backend(%d)', $user->pid);
	like($user->finish, qr/user request/, 'and so does a cancel');
	$proxy->faults;
	becomes($edge, 'SELECT healthy IS NOT FALSE FROM ced.links', 't', 'the link is not given up');
	is(join(' ', @{ $user->compare($SCANS{series}) }{qw(same cloud)}), "1 $chunks", 'the session goes on');
}

# From here on there is no proxy to soak up what the edge does not read.
$user->run(
	sprintf q{ALTER SERVER plant OPTIONS (SET port '%d'); RESET ced.cloud_timeout; SET ced.transmission = pages;
			  CREATE FOREIGN TABLE wide (time bigint, a float8, b float8, c float8) SERVER plant
				  OPTIONS (time_column 'time', sync 'off', chunk_rows '8192');
			  INSERT INTO wide SELECT i, random(), random(), random() FROM generate_series(1, 500000) AS i;
			  SELECT ced.sync('wide')}, $cloud->port
);
my $cursor = 'DECLARE c CURSOR FOR TABLE wide; MOVE 20000 IN c';
my %endings = (
	'LIMIT' => 'SELECT count(q) FROM (SELECT * FROM wide WHERE a + random() >= 0 LIMIT 20000) AS q',
	'an error' => 'SELECT count(wide) FROM wide WHERE 1 / (time::numeric - 20000) <> 0',
	'a closed cursor' => "BEGIN; $cursor; CLOSE c; COMMIT",
	'a rollback' => "BEGIN; $cursor; ROLLBACK",
	'a savepoint' => "BEGIN; SAVEPOINT s; $cursor; ROLLBACK TO s; COMMIT",
	'a rescan' =>
	  'SELECT count(q) FROM generate_series(1, 3) AS i, LATERAL (SELECT * FROM wide WHERE a + random() >= -i LIMIT 20000) AS q',
	'a cursor closed behind another' =>
	  "BEGIN; DECLARE d CURSOR FOR $SCANS{series}; MOVE 1 IN d; $cursor; CLOSE c; MOVE ALL IN d; COMMIT"
);
my $leases = q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'edge1' AND state <> 'idle'};
for my $ending (sort keys %endings)
{
	$user->sql($endings{$ending});
	eventually(sub { $admin->run($leases) }, 0, "$ending leaves no work on the cloud");
	is_deeply(
		[ @{ $user->compare($SCANS{aggregation}) }{qw(same cloud fallbacks)} ],
		[ 1, $chunks, 0 ],
		'and no reply to misread'
	);
}

$user->run("BEGIN; $cursor");
is_deeply(
	[ @{ $user->compare($SCANS{series}) }{qw(same cloud)} ],
	[ 1, $chunks ],
	"an open cursor's replies hold up no other scan"
);
is($user->run("MOVE ALL IN c;\n\\echo :ROW_COUNT\nCOMMIT"), 480_000, 'and are kept for it');

like(
	$user->sql('SET ced.transmission = results; SELECT sum(1000 / (rpm - 5)) FROM readings'),
	qr/division by zero/,
	"the query's own error comes from the edge"
);
is($user->run('SELECT healthy FROM ced.links'), 't', 'and is not held against the link');

$cloud->restart;
is_deeply(
	[ @{ $user->compare($SCANS{series}) }{qw(same cloud fallbacks)} ],
	[ 1, $chunks, 0 ],
	'a restart between two queries costs nothing'
);

$user->run('BEGIN; SET LOCAL ced.transmission = results; DECLARE c CURSOR FOR SELECT time FROM wide WHERE time % 4000 = 0; MOVE 60 IN c; ROLLBACK');
eventually(sub { $cloud->safe_psql('postgres', $leases) }, 0, 'the cloud sends small replies that nobody wants');
$cloud->restart;
is_deeply([ @{ $user->compare($SCANS{series}) }{qw(same cloud fallbacks)} ], [ 1, $chunks, 0 ], 'nor does one after those');

done_testing();
