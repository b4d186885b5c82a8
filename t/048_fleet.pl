# Fleet tables, who may use an archive, and what a cloud does with bad uploads.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud days_of_rows $COLUMNS);
use CedLinkTest qw(error_of digest_query);
use CedTest qw(new_node link_edge scan_report same_as_heap);
use CedWire qw(crc encode decode seal unseal);
use Test::More;

my $cloud = archiving_cloud();
my $edge = new_node('edge', conf => 'ced.archive_delay = -1');

sub sql { return $cloud->safe_psql('postgres', shift) }

sub archive
{
	my ($name, $path, $columns, $rows) = @_;
	return qq{CREATE FOREIGN TABLE $name ($columns) SERVER plant OPTIONS (path '$path', sync 'archive', chunk_rows '1024');
		INSERT INTO $name $rows; SELECT ced.sync('$name');};
}

# Three gateways, whose columns differ in order and in number
my $rows = days_of_rows(3, 3, 20_000);
link_edge($edge, $cloud->port);
$edge->safe_psql('postgres',
		archive('a', 'root.plant.a.readings', $COLUMNS, $rows)
	  . archive('b', 'root.plant.b.readings', 'x int, note varchar(9), time timestamptz, tag int, v float8', "(time, tag, v, note) $rows WHERE i % 2 = 0")
	  . archive('c', 'root.plant.c.readings', 'time timestamptz, tag int', "SELECT t, tag FROM ($rows) AS q (t, tag)")
	  . archive('d', 'root.plant.d.deeper.readings', 'time timestamptz, v text', q{VALUES (now(), 'x')})
	  . q{ALTER FOREIGN TABLE c ADD note text DEFAULT 'filled'; SELECT ced.sync('c')});
$edge->stop;
sql(qq{ALTER FOREIGN TABLE fleet RENAME TO readings;
	   CREATE TABLE readings_heap (path text, $COLUMNS);
	   INSERT INTO readings_heap SELECT 'root.plant.a.readings', * FROM ($rows) AS q;
	   INSERT INTO readings_heap SELECT 'root.plant.b.readings', * FROM ($rows WHERE i % 2 = 0) AS q;
	   INSERT INTO readings_heap SELECT 'root.plant.c.readings', t, tag, NULL, 'filled' FROM ($rows) AS q (t, tag);
	   CREATE TABLE sites AS SELECT DISTINCT path, split_part(path, '.', 3) AS site FROM readings_heap;
	   ANALYZE readings, readings_heap, sites});

my $by_path = q{SELECT path, note, date_trunc('day', time), sum(v), count(*) FROM readings GROUP BY 1, 2, 3};
my $parallel = 'SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0; SET parallel_tuple_cost = 0';
for my $query (
	'TABLE readings',
	$by_path,
	'SELECT site, max(v), count(note) FROM readings JOIN sites USING (path) GROUP BY 1',
	q{SELECT path, tag, ced.increase(v, time) FROM readings WHERE path ~ '[ab]\.r' GROUP BY 1, 2},
	q{SELECT count(*) FROM readings WHERE note = 'filled' OR path LIKE '%.b.%'},
	'SELECT DISTINCT ON (path, tag) * FROM readings ORDER BY path, tag, time DESC',
	'SELECT * FROM readings ORDER BY time DESC, path LIMIT 10',
	'SELECT site, (SELECT max(time) FROM readings AS r WHERE r.path = s.path) FROM sites AS s')
{
	same_as_heap($cloud, $query, $_, "$query; $_") for '', $parallel;
}
like(sql("$parallel; EXPLAIN $by_path"), qr/Gather.*Pushed Groups: path/s, 'a fleet scan aggregates, in parallel');
my $one = scan_report($cloud, q{SELECT sum(v) FROM readings WHERE path = 'root.plant.b.readings'});
is("$one->{'Edge Chunks'} $one->{'Skipped Chunks'}", '10 40', 'a condition on the path skips the others');

sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET paths 'root.plant.*')});
like(error_of($cloud, 'SELECT sum(v) FROM readings'), qr/42804: column "v" has type text in archive "root.plant.d.deeper.readings"/,
	'a type that disagrees names its gateway');
is(sql(q{SELECT count(*), (SELECT count(v) FROM readings WHERE path NOT LIKE '%deeper%') FROM readings}),
	'50001|30000', 'but only where it is read');
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET paths 'root.plant.*.readings')});
like(error_of($cloud, $_), qr/42809: fleet table "readings" is read-only/, "refused: $_")
  for 'DELETE FROM readings', 'TRUNCATE readings', 'INSERT INTO readings (time) VALUES (now())';
like(error_of($cloud, "ALTER FOREIGN TABLE readings OPTIONS ($_)"), qr/22023/, "refused: $_")
  for q{SET paths 'root.gw*'}, q{retention '1 day'};

# Several clouds behind one table
sql(qq{CREATE EXTENSION postgres_fdw;
	   CREATE SERVER node FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '${\$cloud->port}', dbname 'postgres', async_capable 'on');
	   CREATE USER MAPPING FOR CURRENT_USER SERVER node;
	   CREATE TABLE world (path text, $COLUMNS) PARTITION BY LIST (path);
	   CREATE FOREIGN TABLE near (path text, $COLUMNS) SERVER here OPTIONS (paths 'root.plant.a.*', path_column 'path');
	   CREATE FOREIGN TABLE far (path text, $COLUMNS) SERVER here OPTIONS (paths 'root.plant.b.*', path_column 'path');
	   CREATE FOREIGN TABLE world_1 PARTITION OF world FOR VALUES IN ('root.plant.a.readings') SERVER node OPTIONS (table_name 'near');
	   CREATE FOREIGN TABLE world_2 PARTITION OF world FOR VALUES IN ('root.plant.b.readings') SERVER node OPTIONS (table_name 'far')});
my $windowed = q{SELECT path, date_bin('1 hour', time, '2000-01-01Z'), avg(v) FROM world GROUP BY 1, 2};
is(scalar(() = sql("SET enable_partitionwise_aggregate = on; EXPLAIN (VERBOSE) $windowed") =~ /Remote SQL: .*avg.*GROUP BY/g),
	2, 'postgres_fdw has each node compute its windows');
is( sql('SET enable_partitionwise_aggregate = on;' . digest_query($windowed)),
	sql(digest_query($windowed =~ s/world/readings_heap WHERE v IS NOT NULL/r)),
	'with the right answer');

# Rights and quotas
sql(q{CREATE ROLE edge2 LOGIN; GRANT USAGE ON FOREIGN SERVER here TO edge2; GRANT CREATE ON SCHEMA public TO edge2;
	  SELECT ced.allow_edge('edge2'), ced.allow_archive('edge2', 'root.other.*', '60kB')});
$edge->start;
$edge->safe_psql('postgres', q{ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS (SET user 'edge2')});
like(error_of($edge, "SELECT ced.$_('a')"), qr/42501: .*ced.allow_archive/, "ced.$_ needs the path") for 'sync', 'recover';
$edge->safe_psql('postgres', archive('e', 'root.other.e', $COLUMNS, days_of_rows(1, 1, 100)));
like(error_of($edge, 'INSERT INTO e ' . days_of_rows(1, 1, 100_000) . q{; SELECT ced.sync('e')}), qr/53400: .*at least \d+ kB, and their quota is 60 kB.*ced.allow_archive/s, 'a quota holds');
is( sql(q{SET ROLE edge2; CREATE FOREIGN TABLE mine (path text, time timestamptz) SERVER here OPTIONS (paths '*', path_column 'path');
		  SELECT path, count(*) FROM mine GROUP BY 1 UNION ALL SELECT path, rows FROM ced.archives}),
	"root.other.e|100\nroot.other.e|100",
	'a role sees only its own archives');
like(error_of($cloud, "SET ROLE edge2; SELECT ced.$_"), qr/42501/, "and may not run $_")
  for q{drop_archive('root.other.e')}, q{allow_archive('edge2', '*')}, 'export_archives()';

# A commit of one small segment, made by hand
my $short = pack('H*', $edge->safe_psql('postgres',
	qq{CREATE FOREIGN TABLE f (time timestamptz, tag int, note text, j jsonb) SERVER plant;
	   INSERT INTO f VALUES ('2025-01-01', 1, 'text', '{"a": 1}'), ('infinity', NULL, 'more', '[]');
	   SELECT encode(data, 'hex') FROM ced.segment WHERE relid = 'f'::regclass}));

sub fixed { return { fixed => pack $_[0], $_[1] } }
sub framed { return pack 'V/a*', encode(@_) }

sub commit_of
{
	my ($segment) = @_;
	my $number = 0;
	my @columns = map { (1 => [ 1 => ++$number, 2 => \$_->[0], 3 => $_->[1], 5 => 1 ]) } [ time => 1184 ], [ tag => 23 ], [ note => 25 ], [ j => 3802 ];

	return framed(1 => [ 3 => 1, 4 => fixed('Q', 1) ], 3 => [ @columns, 2 => 1, 4 => \'UTF8' ], 4 => 1, 5 => 2)
	  . framed(2 => \('i' x 16), 3 => length $segment, 4 => fixed('V', crc($segment)), 5 => 2, 6 => 1024,
		7 => \pack('v*', 1 .. 4), 9 => \$segment);
}

sub mutated
{
	my ($bytes) = @_;

	vec($bytes, rand length $bytes, 8) = rand() < 0.5 ? rand 256 : rand 8 for 0 .. rand 2;
	return $bytes;
}

my $session = CedLinkTest->session($cloud);
$session->run(q{CREATE FOREIGN TABLE victim (time timestamptz) SERVER here OPTIONS (paths 'root.other.x')});

# Returns whether the cloud took it.  Whatever it takes must then be readable, under its own columns.
sub deposit
{
	my ($commit) = @_;
	my $request = encode(1 => [ 4 => 1 ], 2 => [ 4 => \'root.other.x', 5 => 1 ],
		8 => [ 1 => [ 1 => \('c' x 16), 2 => length $commit, 3 => fixed('V', crc($commit)) ], 3 => \$commit, 8 => 1 ]);
	my %reply = decode(unseal(pack 'H*', $session->run(
		sprintf q{BEGIN; SET LOCAL ROLE edge2; SELECT encode(ced.serve('\x%s'), 'hex'); RESET ROLE}, unpack 'H*', seal($request))));
	my $read = $session->sql(q{SELECT format('CREATE FOREIGN TABLE x (%s) SERVER here OPTIONS (paths %L)', columns, path), 'TABLE x'
		FROM ced.archives WHERE path = 'root.other.x' \gexec} . "\nROLLBACK");

	die "a fleet query has failed: $read\n" if $read =~ /ERROR/ && $read !~ /time column|zero-length|does not exist|syntax error/;
	return !$reply{2};
}

srand($ENV{CED_SEED} // 17);
ok(deposit(commit_of($short)), 'a sound commit is taken');
ok(!deposit(commit_of($short =~ s/\{"a/["a/r)), 'one with a malformed value is not');
ok(!deposit(commit_of($short =~ s/text/te\xfft/r)), 'nor one with invalid text');
my $rounds = $ENV{CED_LONG} ? 100_000 : 1500;
my $taken = grep { deposit($_ % 2 ? mutated(commit_of($short)) : commit_of(mutated($short))) } 1 .. $rounds;
ok($taken > 0 && $taken < $rounds / 2, "of $rounds random changes, the $taken that are taken do no harm");
$session->quit;

done_testing();
