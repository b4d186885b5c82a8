# The latest value of each series, and the list of series, are known while cold rows are out of reach.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud);
use CedProxy;
use CedSession;
use CedTest qw(new_node link_edge talk_to sql on_both wait_for becomes set_conf digest_query $START);
use Test::More;

my $cloud = archiving_cloud();
my $proxy = CedProxy->new($cloud->port, 1);
my $edge = new_node('edge', conf => "ced.archive_delay = 10ms\nced.maintenance_delay = 10ms");
my $columns = 'time timestamptz NOT NULL, site text, tag int, v float8, note text';
my $options = q{series_columns 'site, tag', path 'root.plant.gw1.latest', sync 'archive', keep_local '3 days'};
my $day = "date_trunc('hour', $START) - interval '1 day' *";

link_edge($edge, $proxy->port);
talk_to($edge);
sql(qq{
	ALTER SERVER plant OPTIONS (sslmode 'disable', gssencmode 'disable');
	CREATE TABLE all_readings (v float8, tag int, site text, time timestamptz NOT NULL);
	CREATE FOREIGN TABLE readings ($columns) SERVER plant OPTIONS ($options, chunk_rows '2048');
	ALTER FOREIGN TABLE readings INHERIT all_readings;
	CREATE TABLE readings_heap ($columns);
	CREATE INDEX ON readings_heap (tag, time);
	CREATE VIEW all_readings_heap AS SELECT v, tag, site, time FROM readings_heap;
	CREATE FOREIGN TABLE bell (time timestamptz NOT NULL) SERVER plant OPTIONS (retention '1 day', sync 'off');
	CREATE TABLE tags AS SELECT tag, 'kind ' || tag % 3 AS kind FROM generate_series(0, 12) AS tag});
my $session = CedSession->new($edge);

my @answered = (
	'SELECT DISTINCT ON (site, tag) * FROM readings ORDER BY site, tag, time DESC, v',
	'SELECT DISTINCT ON (tag) * FROM all_readings ORDER BY tag DESC, time DESC, v DESC, site',
	"SELECT DISTINCT ON (site) site, time FROM readings WHERE time > $day 45 AND tag > 5 ORDER BY site, time DESC",
	'SELECT site, tag, max(time), ced.last(v, time) FROM readings GROUP BY 1, 2',
	'SELECT tag, ced.last(note, time), ced.last(v, time) FILTER (WHERE site IS NULL) FROM readings GROUP BY 1',
	"SELECT tag FROM readings GROUP BY 1 HAVING max(time) < $day 3",
	'SELECT kind, max(time), ced.last(v, time) FROM tags LEFT JOIN readings USING (tag) GROUP BY 1',
	'SELECT max(time) FROM readings WHERE tag = 9',
	'SELECT ced.last(v, time) FROM readings WHERE tag = 8',
	'SELECT * FROM readings WHERE tag = 9 AND time <= now() ORDER BY time DESC, v LIMIT 1',
	'SELECT * FROM readings WHERE tag = 9 ORDER BY time DESC FETCH FIRST ROW WITH TIES',
	'SELECT * FROM tags AS t LEFT JOIN LATERAL (SELECT time FROM readings WHERE tag = t.tag ORDER BY time DESC LIMIT 1) AS r ON true',
	'SELECT tag, (SELECT max(time) FROM all_readings WHERE tag = t.tag) FROM tags AS t',
	'SELECT DISTINCT tag FROM readings',
	'SELECT site FROM all_readings GROUP BY 1 ORDER BY 1',
	"SELECT DISTINCT upper(site) || tag AS __text, tag AS __value FROM readings WHERE site ~ 'h\$' AND time BETWEEN $day 45 AND now() ORDER BY 1",
	'SELECT count(DISTINCT tag), array_agg(DISTINCT site), min(site) FROM readings',
	'SELECT * FROM tags WHERE tag IN (SELECT tag FROM readings)',
	'SELECT * FROM tags AS t WHERE NOT EXISTS (SELECT FROM readings WHERE tag = t.tag)',);

# Each of these would be wrong if it took the latest rows for all.
my @refused = (
	'SELECT DISTINCT ON (tag) tag, time FROM readings ORDER BY tag, time',
	'SELECT DISTINCT ON (tag) tag, time FROM readings WHERE v < 1000 ORDER BY tag, time DESC',
	"SELECT DISTINCT ON (tag) tag, time FROM readings WHERE time < $day 25 ORDER BY tag, time DESC",
	"SELECT tag, max(time) FROM readings WHERE time < $day 25 OR time > now() GROUP BY 1",
	"SELECT tag, max(time) FROM readings WHERE extract(hour FROM time - ($day 0) + interval '99 days') = 3 GROUP BY 1",
	"SELECT tag, max(time) FILTER (WHERE v < 1000) FROM readings GROUP BY 1",
	'SELECT tag, max(time), count(*) FROM readings GROUP BY 1',
	'SELECT tag, min(time) FROM all_readings GROUP BY 1',
	'SELECT sum(tag) FROM readings',
	'SELECT DISTINCT tag, note FROM readings',
	'SELECT DISTINCT tag, count(*) OVER (PARTITION BY tag) FROM readings',
	'SELECT kind, max(time) FROM tags AS t JOIN readings AS r ON r.tag = t.tag AND r.v < t.tag * 100 GROUP BY 1',
	'SELECT time FROM readings WHERE tag = 9 ORDER BY time DESC LIMIT 1 OFFSET 5',
	'SELECT v FROM readings WHERE tag = 9 ORDER BY v DESC LIMIT 1',
	"SELECT n, (SELECT max(time) FROM readings WHERE tag = 1 AND time < $day n) FROM generate_series(0, 40, 5) AS n",);

sub wrong
{
	my (@queries) = @_;
	return [ grep { $session->sql(digest_query($_)) ne $session->sql(digest_query(s/\b(\w*readings)\b/$1_heap/gr)) } @queries ];
}

sub error_code
{
	my ($query) = @_;
	return $session->sql("SELECT pg_temp.code_of(\$q\$$query\$q\$)");
}

sub in_outage
{
	my ($checks) = @_;

	$proxy->cut_all({ do => 'refuse' });
	$checks->();
	$proxy->faults;
	return wait_for($edge, q{SELECT count(*) = 1 FROM ced.ping('plant')});
}

sub known
{
	my ($when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 3;

	return in_outage(
		sub {
			is(error_code('SELECT sum(v) FROM readings'), '57P03', "rows are out of reach $when");
			is_deeply(wrong(@answered), [], 'and the latest ones are known');
		});
}

# Tag 9 falls silent 40 days ago, with a tie, and tag 8 after 30; a site may be NULL.
sub load
{
	my ($ago, $tags) = @_;
	return on_both(
		$edge, qq{INSERT INTO readings SELECT $day $ago + i / 20 * interval '22 min', (ARRAY['north', 'south'])[i % 3], i % $tags,
				  nullif(hashint4(i + $ago) % 100000, 0) / 4.0, 'n' || i % 7 FROM generate_series(0, 8999) AS i});
}

sub settle
{
	sql(q{SELECT ced.sync('readings')});
	return wait_for($edge, "SELECT bool_and(cold) FROM ced.segments WHERE max_time::timestamptz < $day 4");
}

sub copied { return sql('SELECT coalesce(sum(rows), 0) FROM ced.latest') }

$session->run(q{CREATE FUNCTION pg_temp.code_of(query text) RETURNS text LANGUAGE plpgsql AS
	'BEGIN EXECUTE query; RETURN NULL; EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE; END'});
sql(q{ALTER FOREIGN TABLE readings OPTIONS (DROP keep_local)});
load(@$_) for [ 57, 10 ], [ 47, 10 ], [ 37, 9 ], [ 27, 8 ], [ 17, 8 ], [ 2, 4 ];
on_both($edge, 'DELETE FROM readings WHERE time > now()');
sql(q{ALTER FOREIGN TABLE readings OPTIONS (keep_local '3 days')});
settle();
known('at first');
is(copied(), sql(qq{SELECT count(*) FROM (SELECT rank() OVER (PARTITION BY site, tag ORDER BY time DESC)
					FROM readings_heap WHERE time < $day 3) AS r WHERE rank = 1}), 'only the latest cold rows have a copy');
is_deeply(wrong(@refused), [], 'other queries read the cold rows');
in_outage(
	sub {
		is_deeply([ grep { error_code($_) ne '57P03' } @refused ], [], 'and fail without them');
		on_both($edge, "DELETE FROM readings WHERE time > $day 3 AND tag < 2; ALTER FOREIGN TABLE readings ADD x int DEFAULT 7");
		$session->run('SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0');
		is_deeply(wrong(@answered), [], 'the rows on the edge may change meanwhile');
		$session->run('RESET ALL');
	});

# With no worker to repair them, excerpts must not show what is gone.
set_conf($edge, 'ced.maintenance_delay', -1);
on_both($edge, "DELETE FROM readings WHERE tag = 7 OR tag = 8 AND time > $day 38; UPDATE readings SET v = 1 WHERE tag = 6 AND time > $day 11");
is_deeply(wrong(@answered), [], 'deleted rows are not the latest');
in_outage(sub { is(error_code($answered[0]), '57P03', 'and those before them are not guessed') });
set_conf($edge, 'ced.maintenance_delay', '10ms');
settle();
known('after deletions');

sql(q{ALTER FOREIGN TABLE readings OPTIONS (retention '42 days')});
wait_for($edge, "SELECT min(time) > $day 43 FROM readings");
settle();
$proxy->faults;
for (1 .. 2)
{
	sql("INSERT INTO bell VALUES (now() - interval '2 days')");
	wait_for($edge, 'SELECT count(*) = 0 FROM bell');
}
is($proxy->count('download'), 0, 'retention does not read a cold segment again after each write');
sql(q{ALTER FOREIGN TABLE readings OPTIONS (DROP retention); DELETE FROM readings_heap WHERE time < (SELECT min(time) FROM readings)});
settle();
known('after retention');

# Release 0.2 made no excerpts.
sql('DELETE FROM ced.latest');
on_both($edge, "INSERT INTO readings VALUES ($day 0, 'north', 0, 0)");
becomes($edge, 'SELECT count(*) = (SELECT count(*) FROM ced.segments WHERE cold) FROM ced.latest WHERE state = 0',
	't', 'missing excerpts are made in the background');
known('without having left in this release');

settle();
sql('DROP FOREIGN TABLE readings');
is(sql('SELECT count(*) FROM ced.latest'), 0, 'excerpts go with their table');
set_conf($edge, 'ced.archive_delay', -1);
sql(qq{CREATE FOREIGN TABLE readings ($columns, x int DEFAULT 7) SERVER plant OPTIONS ($options);
	   SELECT ced.recover('readings');
	   DROP TABLE all_readings; DROP VIEW all_readings_heap;
	   CREATE VIEW all_readings AS TABLE readings; CREATE VIEW all_readings_heap AS TABLE readings_heap});
known('just after a recovery');
set_conf($edge, 'ced.archive_delay', '10ms');

sql(qq{
	CREATE FOREIGN TABLE events (time timestamptz NOT NULL, id text) SERVER plant
		OPTIONS (series_columns 'id', path 'root.plant.gw1.events', sync 'archive', max_size '128kB');
	INSERT INTO events SELECT $day 9 + i * interval '1 s', md5(i::text) FROM generate_series(1, 20000) AS i});
wait_for($edge, q{SELECT cold_rows > 10000 FROM ced.tables WHERE relation = 'events'::regclass});
cmp_ok(sql(q{SELECT sum(length(data) + length(origins)) FROM ced.latest WHERE relid = 'events'::regclass}),
	'<=', 65536, 'excerpts do not outgrow the cap');
is(sql('SELECT count(DISTINCT id) FROM events'), 20000, 'and the cloud answers in their place');
$session->quit;

done_testing();
