# What a cloud does with cut and bad uploads, and both sides with altered messages about archives.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest);
use CedProxy;
use CedSession;
use CedTest qw(error_of);
use CedWire qw(changed crc encode decode mutated seal unseal);
use PostgreSQL::Test::Utils;
use Test::More;

my $seed = $ENV{CED_SEED} // 17;
my $rounds = $ENV{CED_LONG} ? 100_000 : 400;
my $cloud = archiving_cloud();
my $proxy = CedProxy->new($cloud->port, $seed);
my $edge = gateway('edge', $proxy->port, '', conf => "ced.archive_delay = -1\nced.maintenance_delay = -1");
my $sync = q{SELECT ced.sync('readings')};

# No connection lasts for a whole segment.
$edge->safe_psql('postgres', 'INSERT INTO readings ' . days_of_rows(1, 1, 60_000));
$proxy->faults({ do => 'cut', on => 'deposit', side => 'request', nth => 4 });
for my $attempt (1 .. 50)
{
	$edge->safe_psql('postgres', "ALTER FOREIGN TABLE readings ADD c$attempt int");
	last if error_of($edge, $sync) eq '';
}
ok($proxy->count('faults') > 0, 'an upload is cut');
is(digest($cloud, 'fleet'), digest($edge, 'readings'), 'and resumes, although columns are added meanwhile');
$proxy->faults;

# A commit of one segment, made by hand: by default the short form of these rows
my $short = pack('H*', $edge->safe_psql('postgres',
	qq{CREATE FOREIGN TABLE f (time timestamptz, tag int, note text, j jsonb) SERVER plant;
	   INSERT INTO f VALUES ('2025-01-01', 1, 'text', '{"a": 1}'), ('infinity', NULL, 'more', '[]');
	   SELECT encode(data, 'hex') FROM ced.segment WHERE relid = 'f'::regclass}));

sub fixed { my ($format, $number) = @_; return { fixed => pack $format, $number } }
sub framed { my @fields = @_; return pack 'V/a*', encode(@fields) }

sub commit_of
{
	my ($segment, $rows, @types) = @_;
	my $number = 0;
	my $checksum = $rows ? substr $segment, -4 : pack 'V', crc($segment);
	my @columns = map { (1 => [ 1 => ++$number, 2 => \($number == 1 ? 'time' : "c$number"), 3 => $_, 5 => 1 ]) } 1184, @types ? @types : (23, 25, 3802);

	return framed(1 => [ 3 => 1, 4 => fixed('Q', 1) ], 3 => [ @columns, 2 => 1, 4 => \'UTF8' ], 4 => 1, 5 => $rows // 2)
	  . framed(2 => \('i' x 16), 3 => length $segment, 4 => { fixed => $checksum }, 5 => $rows // 2, 6 => 1024,
		7 => \pack('v*', 1 .. $number), 9 => \$segment);
}

my $session = CedSession->new($cloud);

sub request { my @body = @_; return encode(1 => [ 4 => 1 ], 2 => [ 4 => \'root.plant.x', 5 => 1 ], @body) }
sub serve { return sprintf q{SELECT encode(ced.serve('\x%s'), 'hex');}, unpack 'H*', seal(shift) }

sub whole
{
	my ($commit) = @_;
	return request(8 => [ 1 => [ 1 => \('c' x 16), 2 => length $commit, 3 => fixed('V', crc($commit)) ], 3 => \$commit, 8 => 1 ]);
}

# Returns whether the cloud took it.  Whatever it takes must then be readable, under its own columns.
sub takes
{
	my ($request, $first) = @_;
	my $replies = $session->sql('BEGIN; SET LOCAL ROLE edge1;' . join('', map { serve($_) } $first // (), $request) . 'RESET ROLE');

	if ($replies =~ /ERROR/)
	{
		die "a request has failed: $replies\n" if $replies !~ /the edge's request is malformed/;
		$session->run('ROLLBACK');
		return 0;
	}

	my %reply = decode(unseal(pack 'H*', $replies =~ s/.*\n//sr));
	my $read = $session->sql(q{SELECT format('CREATE FOREIGN TABLE x (%s) SERVER here OPTIONS (paths %L)', columns, path), 'TABLE x'
		FROM ced.archives WHERE path = 'root.plant.x' \gexec} . "\nROLLBACK");

	die "a fleet query has failed: $read\n" if $read =~ /ERROR/ && $read !~ /time column|zero-length|does not exist|syntax error/;
	return !$reply{2};
}

srand $seed;
ok(takes(whole(commit_of($short))), 'a sound commit is taken');
ok(!takes(whole(commit_of($short =~ s/\{"a/["a/r))), 'one with a malformed value is not');
ok(!takes(whole(commit_of($short =~ s/text/te\xfft/r))), 'nor one with invalid text');
my $taken = grep { takes(whole($_ % 2 ? mutated(commit_of($short)) : commit_of(mutated($short)))) } 1 .. $rounds;
ok($taken > 0 && $taken < $rounds / 2, "of $rounds random changes, the $taken that are taken do no harm");

# Segments whose checksums all hold, but whose footers would make a scan skip rows that it wants
my $file = slurp_file($edge->data_dir . '/' . $edge->safe_psql('postgres',
	q{CREATE FOREIGN TABLE g (time timestamptz, tag int, other int, serial text) SERVER plant OPTIONS (series_columns 'tag', chunk_rows '1024');
	  INSERT INTO g SELECT to_timestamp(i), i % 5, i % 7, md5(i::text) FROM generate_series(1, 20000) AS i;
	  SELECT file FROM ced.segments WHERE relation = 'g'::regclass}));
my $footer_length = unpack 'V', substr $file, -8;
my $blocks = substr $file, 0, -8 - $footer_length;
my $footer = substr $file, length $blocks, $footer_length;

sub verdict
{
	my ($body, $tail) = @_;
	my $commit = commit_of($body . $tail . pack('VV', length $tail, crc($tail)), 20_000, 23, 23, 25);

	return pack 'H*', $session->sql('BEGIN; SET LOCAL ROLE edge1;' . serve(whole($commit)) . 'ROLLBACK');
}

# Another copy of the time's chunk statistics, in which the first chunk ends where it begins
my %time = decode(${ (decode($footer))[5] });
my %place = decode(${ $time{2} });
my $statistics = substr $blocks, $place{1}, $place{2};
substr $statistics, 8, 8, substr $statistics, 0, 8;
my $forged = encode(1 => length $blocks, 2 => $place{2}, 3 => fixed('V', crc($statistics)));
my $met = 0;

my %reply = decode(unseal(verdict($blocks, $footer)));
ok(!$reply{2}, 'a sound segment with indexes is taken');
like(verdict($blocks . $statistics, changed($footer, sub { $met++ ? $_[0] : \$forged }, 3, 2)), qr/statistics of a column are not/, 'one with false statistics is not');
like(verdict($blocks, changed($footer, sub { \"\2" }, 4)), qr/series index is not that of the rows/, 'nor one with the series index of another column');
like(verdict($blocks, changed($footer, sub { $_[0] + 1 }, 7, 4)), qr/locator does not lead/, 'nor one with a false locator');

# The other requests, each to an archive that has that commit.  Only their bodies change.
my $segment = [ 1 => \('i' x 16), 2 => length $short, 3 => fixed('V', crc($short)) ];
my $token = fixed('Q', 1);
my @bodies = (
	[ probe => 3, 1 => \('i' x 32) ],
	[ download => 7, 1 => $segment, 2 => 1, 3 => 10 ],
	[ segment => 8, 1 => [ 1 => \('j' x 16), @$segment[ 2 .. 5 ] ], 3 => \$short, 7 => $token ],
	[ piece => 8, 1 => [ 1 => \('j' x 16), 2 => 5000 ], 3 => \pack('H*', '60000303200061'), 4 => 1024, 7 => $token ],
	[ list => 9, 1 => 1, 2 => \('a' x 16) ],
	[ takeover => 9, 1 => 1, 3 => [ 2 => $token, 3 => 2, 4 => fixed('Q', 2) ], 4 => $token ]);
$session->run(q{CREATE ROLE edge2; SELECT ced.allow_edge('edge2'), ced.allow_archive('edge2', 'root.plant.xy')});
for my $body (@bodies)
{
	my ($name, $field, @fields) = @$body;
	my $first = whole(commit_of($short));

	ok(takes(request($field => \@fields), $first), "a sound request is served: $name");
	like(pack('H*', $session->sql('BEGIN;' . serve($first) . 'SET LOCAL ROLE edge2;' . serve(request($field => \@fields)) . 'ROLLBACK') =~ s/.*\n//sr),
		qr/has not been given this path/, 'but not to another role');
	$taken = grep { takes(request($field => \mutated(encode(@fields))), $first) } 1 .. $rounds / 10;
	cmp_ok($taken, '<', $rounds / 10, 'and altered ones are refused, or do no harm');
}
$session->quit;

# A new table recovers from altered lists of segments, and reads what it has got.
$edge->safe_psql('postgres', "DELETE FROM readings WHERE tag = 1; INSERT INTO readings VALUES (now()); $sync");
my $rows = digest($edge, 'readings');
$edge->safe_psql('postgres', q{
	SELECT format('CREATE FOREIGN TABLE new (%s) SERVER plant OPTIONS (path %L, sync %L)',
				  string_agg(attname || ' ' || atttypid::regtype, ', '), 'root.plant.gw1.readings', 'archive')
	FROM pg_attribute WHERE attrelid = 'readings'::regclass AND attnum > 0 \gexec});
$proxy->faults({ do => 'rewrite', with => 'survey', on => 'survey', chance => 0.5 });
$session = CedSession->new($edge);
$session->run('SET client_min_messages = warning');
my @errors = grep { /ERROR/ } map { $session->sql(q{BEGIN; SELECT ced.recover('new'); SELECT max(v), max(note) FROM new; ROLLBACK}) } 1 .. $rounds / 10;
ok(@errors > 0 && @errors < $rounds / 10, 'some altered replies fail a recovery');
$session->quit;
$proxy->faults;
$edge->safe_psql('postgres', q{SELECT ced.recover('new')});
is(digest($edge, 'new'), $rows, 'and none harms the archive');

done_testing();
