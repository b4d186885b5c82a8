# Fleet tables, and who may use an archive.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud days_of_rows $COLUMNS);
use CedTest qw(new_node link_edge talk_to sql error_of digest_query scan_report same_as_heap);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my $edge = new_node('edge', conf => 'ced.archive_delay = -1');

talk_to($cloud);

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

# Several clouds behind one table, by the manual's recipe.  Each database is a node.
my ($recipe) = slurp_file('docs/archive.md') =~ /^(CREATE TABLE world .*?)^```/ms;
my $sample = 'time timestamptz, tag integer, value float8';
$edge->start;
$edge->safe_psql('postgres', 'CREATE EXTENSION postgres_fdw');
for my $node (qw(east west))
{
	my $address = "OPTIONS (host '127.0.0.1', port '${\$cloud->port}', dbname '$node')";

	sql("CREATE DATABASE $node");
	$cloud->safe_psql($node, qq{CREATE EXTENSION ced_fdw; CREATE SERVER here FOREIGN DATA WRAPPER ced_fdw;
		CREATE FOREIGN TABLE fleet (path text, $sample) SERVER here OPTIONS (paths 'root.*', path_column 'path')});
	$edge->safe_psql('postgres', qq{
		CREATE SERVER $node FOREIGN DATA WRAPPER postgres_fdw $address; CREATE USER MAPPING FOR PUBLIC SERVER $node;
		CREATE SERVER to_$node FOREIGN DATA WRAPPER ced_fdw $address;
		CREATE USER MAPPING FOR PUBLIC SERVER to_$node OPTIONS (user '${\sql('SELECT current_user')}');}
		  . archive($node, "root.$node.gw1", $sample, "SELECT t, tag, v FROM ($rows) AS q (t, tag, v)") =~ s/plant/to_$node/r);
}
my ($setup, $windowed) = $recipe =~ /(.*;)\s*(SELECT .*);/s;
my ($partitionwise) = $setup =~ /(SET .*)/;
my $both = q{(SELECT 'root.east.gw1' AS path, * FROM east UNION ALL SELECT 'root.west.gw1', * FROM west) AS q};
is(scalar(() = $edge->safe_psql('postgres', "$setup EXPLAIN (VERBOSE) $windowed") =~ /Remote SQL: .*avg.*GROUP BY/g),
	2, 'postgres_fdw has each node compute its windows');
is( $edge->safe_psql('postgres', $partitionwise . digest_query($windowed)),
	$edge->safe_psql('postgres', digest_query($windowed =~ s/world/$both/r)),
	'with the right answer');

# Rights and quotas
sql(q{CREATE ROLE edge2 LOGIN; GRANT USAGE ON FOREIGN SERVER here TO edge2; GRANT CREATE ON SCHEMA public TO edge2;
	  SELECT ced.allow_edge('edge2'), ced.allow_archive('edge2', 'root.other.*', '60kB')});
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

sql(q{SELECT ced.allow_archive('edge2', 'root.other.*', '1MB')});
$edge->safe_psql('postgres', 'TRUNCATE e; INSERT INTO e ' . days_of_rows(2, 1, 9000) . '; INSERT INTO e ' . days_of_rows(1, 1, 9000) . q{; SELECT ced.sync('e')});
sql(q{SELECT ced.allow_archive('edge2', 'root.other.*', (charged_bytes + 1000)::text) FROM ced.archives WHERE path = 'root.other.e'});
is($edge->safe_psql('postgres', q{SELECT FROM ced.compact('e'); SELECT ced.sync('e')}), 1, 'a merge needs no room in the quota');

# Removed rows stay for a while, unless their room is needed.
my $charge = q{SELECT charged_bytes FROM ced.archives WHERE path = 'root.other.e'};
my $refill = 'INSERT INTO e ' . days_of_rows(9, 1, 50_000) . q{; SELECT ced.sync('e')};

sql(q{SELECT ced.allow_archive('edge2', 'root.other.*', '1MB')});
$edge->safe_psql('postgres', qq{TRUNCATE e; SELECT ced.sync('e'); ALTER FOREIGN TABLE e OPTIONS (ADD keep_local '1 day'); $refill});
sql(q{SELECT ced.purge_history('root.other.e')});
my $full = sql($charge);
sql(qq{SELECT ced.allow_archive('edge2', 'root.other.*', ($full * 3 / 2)::text)});
$edge->safe_psql('postgres', q{TRUNCATE e; SELECT ced.sync('e')});
cmp_ok(sql($charge), '>=', $full, 'segments that are kept for a while are charged');
is($edge->safe_psql('postgres', $refill), 1, 'an upload of several pieces takes their room');
is(sql($charge), $full, 'and they are charged no more');

done_testing();
