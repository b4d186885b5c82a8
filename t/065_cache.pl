# The cloud's cache: three edges in isolation, eviction, damage, and the limits of a request.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node link_edge eventually set_conf log_count load_readings %SCANS);
use CedWire qw(encode decode seal unseal);
use PostgreSQL::Test::Utils;
use Test::More;

use constant { OK => 0, MISS => 1, REFUSED => 2, DAMAGED => 3, LEVEL => 3 };
use constant { PROBE => 3, LEASE => 4, DOWNLOAD => 7, DEPOSIT => 8, SURVEY => 9 };

my $cloud = new_node('cloud');
my $admin = CedSession->new($cloud);
my (%edge, %node);

for my $n (1 .. 3)
{
	my $node = $node{$n} = new_node("edge$n", conf => 'ced.maintenance_delay = -1');

	$admin->run("CREATE ROLE edge$n LOGIN; SELECT ced.allow_edge('edge$n')");
	link_edge($node, $cloud->port, "edge$n");
	load_readings($node, rows => 9000 + $n, batches => 2);
	$edge{$n} = CedSession->new($node);
	$edge{$n}->run(
		sprintf q{ALTER FOREIGN TABLE readings OPTIONS (ADD path 'root.%s.edge%d'); SET ced.placement = cloud;
				  SELECT ced.sync('readings')}, $n < 3 ? 'ln' : 'lnx', $n
	);
}

sub tiers
{
	my ($session, $query) = @_;
	my $result = $session->compare($query // $SCANS{series});

	return $result->{same} ? "edge $result->{edge}, cloud $result->{cloud}" : 'a wrong answer';
}

is(tiers($edge{$_}), 'edge 0, cloud 18', "edge $_ gets its own rows from the shared cloud") for 1 .. 3;
is(
	$admin->run(q{SELECT path, role, segments FROM ced.paths('root.ln.*') ORDER BY 1}),
	"root.ln.edge1|edge1|2\nroot.ln.edge2|edge2|2",
	'ced.paths finds the edges under a prefix'
);
is(
	$admin->run(q{SELECT cluster FROM ced.paths('root.lnx.edge3')}),
	$edge{3}->run('SELECT system_identifier FROM pg_control_system()'),
	'and one path, with its cluster'
);

# Requests by hand, which name edge 1's table and one of its segments
my ($file) = glob sprintf '%s/ced_fdw_cache/*/%d/*/[0-9a-f]*', $cloud->data_dir,
  $admin->run(q{SELECT 'edge1'::regrole::oid});
my ($cluster, $database, $relation, $name) = $file =~ m{(\d+)_(\d+)_(\d+)/(\w+)$};
my $content = slurp_file($file);
my $id = pack 'H*', $name;
my @table = (1 => { fixed => pack 'Q<', $cluster }, 2 => $database, 3 => $relation);
my @segment = (1 => \$id, 2 => length $content, 3 => { fixed => substr $content, -4 });
my @time_column = (1 => [ 1 => 1184 ]);
my @stretch = (1 => \@segment, 2 => 0, 4 => [], 5 => 1024);

sub serve
{
	my ($role, $expression) = @_;

	return $admin->sql("SET ROLE $role; SELECT encode(ced.serve($expression), 'hex'); RESET ROLE");
}

sub literal { my ($bytes) = @_; return sprintf q{'\x%s'}, unpack 'H*', $bytes }

# Returns the reply's fields by name.
sub ask
{
	my ($role, @body) = @_;
	my $output = serve($role, literal(seal(encode(1 => [], 2 => \@table, 15 => LEVEL, @body))));

	die "$output\n" if $output =~ /ERROR/;
	my %fields = decode(unseal(pack 'H*', $output));
	my %lease = decode(${ $fields{5} // \'' });
	my %first = decode(${ $lease{1} // \'' });

	return {
		status => $fields{2} // OK,
		detail => ${ $fields{3} // \'' },
		held => ${ $fields{4} // \'' },
		data => ${ $fields{7} // \'' },
		rows => ${ $lease{2} // \'' },
		missing => $first{1} // 0,
		survey => ${ $fields{10} // \'' }
	};
}

sub lease { my (@spec) = @_; return (LEASE, [ 4 => [ @time_column, @spec ], 3 => \@stretch ]) }

sub forget
{
	my ($gone) = @_;

	return (SURVEY, [ 5 => [ 1 => $relation, 2 => \'root.ln.edge1', 3 => \pack('V/a*', encode(1 => 1, 2 => \$gone)) ] ]);
}

is(ask('edge1', PROBE, [ 1 => \$id ])->{held}, "\1", 'a role can probe its own segment');
isnt(ask('edge1', lease(2 => 0))->{rows}, '', 'scan it');
ok(ask('edge1', DOWNLOAD, [ 1 => \@segment ])->{data} eq $content, 'and download it');
is(ask('edge2', PROBE, [ 1 => \$id ])->{held}, "\0", 'another role cannot probe it');
is_deeply([ @{ ask('edge2', lease(2 => 0)) }{qw(missing rows)} ], [ 1, '' ], 'scan it');
is(ask('edge2', DOWNLOAD, [ 1 => \@segment ])->{status}, MISS, 'or download it');
is(ask('edge2', DEPOSIT, [ 1 => \@segment, 3 => \('x' x length $content) ])->{status}, DAMAGED, 'garbage is no segment');
my $forged = slurp_file($node{2}->data_dir . '/' . $edge{2}->run('SELECT min(file) FROM ced.segments'));
is(
	ask('edge2', DEPOSIT,
		[ 1 => [ 1 => \$id, 2 => length $forged, 3 => { fixed => substr $forged, -4 } ], 3 => \$forged ])->{status},
	OK,
	'another role may use the same id for itself'
);
is(ask('edge2', forget($id))->{status}, OK, 'and have it forgotten');
ok(slurp_file($file) eq $content, 'which neither replaces nor drops the original');
is($admin->run('SET ROLE edge2; SELECT path FROM ced.registry; RESET ROLE'),
	'root.ln.edge2', 'a role sees only its own paths');
is($admin->run('SELECT count(*) FROM ced.paths($$root.ln.edge1$$)'), 1, "and cannot rename another's");
like(ask('edge1', SURVEY, [ 1 => 1 ])->{survey}, qr/\Q$id\E/, "a survey lists a role's own segments");
is(ask('edge2', SURVEY, [ 1 => 1 ])->{survey}, '', 'and no others');
is(ask('edge1', forget('x' x 16))->{status}, OK, 'a cache forgets only what it is told to');
is(tiers($edge{1}), 'edge 0, cloud 18', 'so edge 1 has lost nothing');

$admin->run('CREATE ROLE stranger');
like(serve('stranger', q{''}), qr/has not been admitted/, 'a role must be admitted');
like($admin->sql("SET ROLE edge2; $_; RESET ROLE"), qr/permission denied/, "an edge may not: $_")
  for q{SELECT ced.allow_edge('stranger')}, q{SELECT ced.revoke_edge('edge1')}, 'UPDATE ced.edge SET quota = 0';

# Limits
sub nested
{
	my ($depth) = @_;

	return (
		3 => [ 2 => 1184 ],
		4 => [ 1 => 3, 2 => 0 ],
		(map { (4 => [ 1 => 2, 2 => $_ - 1 ]) } 1 .. $depth), 5 => $depth
	);
}

sub listing
{
	my ($items) = @_; return (3 => [ 2 => 1184 ], 4 => [ 1 => 4, 2 => 0, 3 => \("\0" x (16 * $items)) ], 5 => 0);
}

is(ask('edge1', lease(nested(60)))->{status}, OK, 'a deep predicate is run');
is(ask('edge1', lease(listing(1000)))->{status}, OK, 'and a long list');
for my $case (
	[ qr/nested too deeply/, lease(nested(129)) ],
	[ qr/too many columns, expressions or list items/, lease(listing(100_001)) ],
	[ qr/malformed or too large/, LEASE, [ 4 => \@time_column, (3 => \@stretch) x 65 ] ],
	[ qr/does not fit its segment/, LEASE, [ 4 => \@time_column, 3 => [ @stretch, 5 => 1024 * 1024 ] ] ],
	[ qr/too many segments/, PROBE, [ 1 => \("\0" x (16 * 65_537)) ] ],
	[ qr/too many tables/, SURVEY, [ (5 => []) x 65_537 ] ],
	[ qr/impossible id or size/, DEPOSIT, [ 1 => [ @segment, 2 => 2**31 ] ] ],
	[ qr/impossible id or size/, DOWNLOAD, [ 1 => [ @segment, 1 => \'../../../..' ] ] ],
	[ qr/impossible size/, DEPOSIT, [ 1 => [ 1 => \('u' x 16), 2 => 2**21 ], 3 => \'x', 4 => 2**21 ] ],
	[qr/does not know this kind/],
	map { [ qr/does not know this kind/, $_, [] ] } 5, 6
  )
{
	my ($cause, @body) = @$case;
	my $reply = ask('edge1', @body);

	like("$reply->{status} $reply->{detail}", qr/^2 .*$cause/, "refused: $reply->{detail}");
}
like(
	serve('edge1', q{repeat('x', 16 * 1024 * 1024 + 1)::bytea}),
	qr/larger than 16777216 bytes/,
	'so is a large request'
);
like(
	serve('edge1', literal(seal(encode(1 => [], 2 => [], LEASE, \("\x1a\0" x 400_000))))),
	qr/too many parts/,
	'and a small one that would take much memory'
);
like(serve('edge1', literal($_)), qr/request (is damaged|has no call id)/, 'and a broken one')
  for '', seal('') . 'x', seal('');

# The edge does what is past a limit itself, and the link stays in use.
sub with_list
{
	my ($items) = @_;

	return sprintf q{SELECT time FROM readings WHERE rpm = ANY ('{%s}')}, join ',', map { 2 * $_ } 1 .. $items;
}

is(tiers($edge{1}, with_list(100_000)), 'edge 0, cloud 18', 'a real query with the longest list');
is(tiers($edge{1}, with_list(100_001)), 'edge 18, cloud 0', 'and with one past the limit');
$edge{1}->run(
	q{CREATE FOREIGN TABLE readings_many (time bigint, v float8) SERVER plant OPTIONS (time_column 'time', sync 'off');
	  CREATE TABLE readings_many_heap AS SELECT i AS time, mod(i, 7)::float8 AS v FROM generate_series(1::bigint, 65000) AS i;
	  INSERT INTO readings_many TABLE readings_many_heap; SELECT ced.sync('readings_many'); SET ced.transmission = results}
);
my $many = sprintf 'SELECT time, %s FROM readings_many GROUP BY 1', join ' + ', map { "sum(v + $_)" } 1 .. 40;
is(tiers($edge{1}, $many), 'edge 1, cloud 0', 'too many groups for one lease');
like($edge{1}->run("EXPLAIN ANALYZE $many"), qr/too many rows or groups/, 'as EXPLAIN says');
is(tiers($edge{1}), 'edge 0, cloud 18', 'the next query is on the cloud again');
$edge{1}->run('DROP FOREIGN TABLE readings_many; RESET ced.transmission');

# Damage, in the footer and in the middle of a scan
for my $damage ([ 'a flipped byte', sub { vec($_[0], length($_[0]) / 3, 8) ^= 0xff } ],
	[ 'a short file', sub { chop $_[0] } ])
{
	for my $mode (qw(pages results))
	{
		my $offset = -s $cloud->logfile;
		my $bytes = $content;

		$damage->[1]->($bytes);
		unlink $file;
		append_to_file($file, $bytes);
		$edge{1}->run("SET ced.transmission = $mode");
		like(tiers($edge{1}, 'TABLE readings'), qr/^edge [1-9], cloud (9|1\d)$/, "$damage->[0], $mode: becomes a miss");
		is(log_count($cloud, qr/dropping file/, $offset), 1, 'the cloud drops the file');
		is($edge{1}->run(q{SELECT ced.sync('readings')}), 1, 'and takes it again');
	}
}
$cloud->stop('immediate');
$cloud->start;
$admin = CedSession->new($cloud);
is(tiers($edge{$_}), 'edge 0, cloud 18', "edge $_ finds its segments after a crash of the cloud") for 1 .. 3;

# Tables on different cloud nodes: edge 3 serves as the second.
$edge{3}->run(q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
$edge{1}->run(
	sprintf
	  q{CREATE SERVER second FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '127.0.0.1', port '%d', dbname 'postgres');
			  CREATE USER MAPPING FOR PUBLIC SERVER second OPTIONS (user 'edge1');
			  CREATE FOREIGN TABLE readings_far (time timestamptz, rpm int) SERVER second OPTIONS (sync 'all', path 'root.far');
			  CREATE TABLE readings_far_heap AS SELECT time, rpm FROM readings_heap;
			  INSERT INTO readings_far TABLE readings_far_heap}, $node{3}->port
);
eventually(sub { $edge{3}->run('SELECT path, segments FROM ced.registry') },
	'root.far|1', 'a table goes to its own node');
is(
	tiers($edge{1}, 'SELECT * FROM readings JOIN readings_far USING (time, rpm)'),
	'edge 0, cloud 19',
	'one query uses both nodes'
);

# Eviction, with tables of one file of about 70 kB each
for my $n (1 .. 3)
{
	$edge{$n}->run(q{DROP FOREIGN TABLE readings});
	$edge{$n}->run(
		"CREATE FOREIGN TABLE $_ (time bigint, v float8) SERVER plant OPTIONS (time_column 'time', sync 'off', path '$_$n');
		 SELECT setseed(0); INSERT INTO $_ SELECT i, random() FROM generate_series(1, 9000) AS i"
	) for qw(a b c d e f);
}
my $kilobytes = 1 + int $edge{1}->run(q{SELECT bytes FROM ced.tables WHERE relation = 'a'::regclass}) / 1024;

sub holdings { return $admin->run(q{SELECT string_agg(path, ' ' ORDER BY path) FROM ced.registry}) }
sub room_for { my ($files) = @_; return set_conf($cloud, 'ced.cache_size', $files * $kilobytes . 'kB') }

sub upload
{
	my ($n, @tables) = @_; return join '', map { $edge{$n}->sql("SELECT ced.sync('$_')") } @tables;
}

# Uses that are closer together than this count as one.
sub pause { return $admin->run('SELECT pg_sleep(0.1)') }

eventually(\&holdings, '', 'the cache is empty again');
room_for(3);
for my $table (qw(a b c))
{
	upload(1, $table);
	pause();
}
$edge{1}->run('SELECT sum(v * v) FROM a');
upload(1, 'd');
is(holdings(), 'a1 c1 d1', 'the least recently used file makes room');
room_for(2);
eventually(\&holdings, 'a1 d1', 'a smaller ced.cache_size takes effect on reload');

$edge{1}->run('BEGIN; DECLARE c CURSOR FOR TABLE a; MOVE 1 IN c');
room_for(0);
eventually(\&holdings, '', 'everything can be evicted');
is($edge{1}->run("MOVE ALL IN c;\n\\echo :ROW_COUNT\nCOMMIT"), 8999, 'under a running scan');
like(upload(1, 'a'), qr/WARNING: .*cache is full/, 'a full cache refuses an upload');

# A hot set of six files, scanned round and round, in a cache for three
room_for(3);
$edge{1}->run("SELECT sum(v * v) FROM $_; ALTER FOREIGN TABLE $_ OPTIONS (SET sync 'all')") for qw(a b c d e f);
eventually(sub { $edge{1}->run(q{SELECT backlog_segments FROM ced.links WHERE server = 'plant'}) },
	3, 'half of a hot set fits');
my $upload_time = q{SELECT last_upload FROM ced.links WHERE server = 'plant'};
my $settled = holdings() . $edge{1}->run($upload_time);
for my $round (1, 2)
{
	my $now = $edge{1}->run('SELECT now()');

	$edge{1}->run("SELECT sum(v * v) FROM $_") for qw(a b c d e f);
	$edge{1}->run(q{ALTER FOREIGN TABLE a OPTIONS (SET sync 'all')});
	eventually(
		sub {
			$edge{1}->run(
				"SELECT last_error_time > '$now' AND last_error ~ 'cache is full' FROM ced.links WHERE server = 'plant'"
			);
		},
		't',
		'the uploader offers the other half in vain'
	);
}
is(holdings() . $edge{1}->run($upload_time), $settled, 'so nothing is uploaded round and round');
$edge{1}->run("ALTER FOREIGN TABLE $_ OPTIONS (SET sync 'off')") for qw(a b c d e f);

# Shares and quotas
sub files_by_role
{
	return $admin->run(
		q{SELECT string_agg(role || ':' || n, ' ' ORDER BY role) FROM (SELECT role, count(*) AS n FROM ced.registry GROUP BY 1) AS r}
	);
}

room_for(6);
upload(1, qw(a b c d e f));
upload($_, qw(a b)) for 2, 3;
is(files_by_role(), 'edge1:2 edge2:2 edge3:2', 'newcomers get their share of a full cache');
upload(1, qw(a b c d e f));
is(files_by_role(), 'edge1:2 edge2:2 edge3:2', 'and a busy edge cannot take it away');
$admin->run(q{SELECT ced.revoke_edge('edge3')});
upload(2, qw(c d));
is(files_by_role(), 'edge1:2 edge2:4', 'a revoked role loses its share') or diag holdings();
room_for(20);
$admin->run(sprintf q{SELECT ced.allow_edge('edge3', '%d kB')}, 2 * $kilobytes);
upload(3, qw(a b c d e f));
is(files_by_role(), 'edge1:2 edge2:4 edge3:2', 'a quota holds although there is room');
$edge{3}->run('INSERT INTO a SELECT i, random() FROM generate_series(1, 30000) AS i');
like(upload(3, 'a'), qr/WARNING: .*quota/, 'and says so');

done_testing();
