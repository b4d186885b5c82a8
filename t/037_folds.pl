# A rollup counts each row once, though retention and the cap drop it; or keeps it and says so.
use strict;
use warnings;

use CedDump qw(quietly);
use CedTest qw(new_node link_edge talk_to sql becomes wait_for error_of set_conf);
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge', conf => 'ced.maintenance_delay = 10ms');
my $day = q{timestamptz '2024-01-01Z'};
my $uncounted = q{SELECT uncounted, last_error FROM ced.rollups WHERE relation = 'r'::regclass};
my $query;

talk_to($edge);
link_edge($edge);

# Table "raw" with rollup "r", and "twin", which drops nothing.  The last columns have names that a refresh uses.
sub start_with
{
	my ($options, $select) = @_;

	$query = $select;
	return sql(qq{SET client_min_messages = warning; DROP FOREIGN TABLE IF EXISTS r, raw CASCADE; DROP TABLE IF EXISTS twin;
		CREATE TABLE twin (time timestamptz NOT NULL, tag int, v int, note text, p int, w int);
		CREATE FOREIGN TABLE raw (time timestamptz NOT NULL, tag int, v int, note text, p int, w int) SERVER plant
			OPTIONS (series_columns 'tag', $options);
		SELECT ced.create_rollup('r', \$\$$select\$\$)});
}

sub on_both
{
	my ($statement) = @_;
	return sql("BEGIN; $statement; " . $statement =~ s/\braw\b/twin/gr . '; COMMIT');
}

sub minutes
{
	my ($tag, $series) = @_;
	return "INSERT INTO raw SELECT $day + i * interval '1 min', $tag, nullif(i * 37 % 101, 5), i FROM generate_series($series) AS i";
}

sub drops_all { return wait_for($edge, 'SELECT count(*) = 0 FROM raw') }

sub is_right
{
	my ($name, $database) = @_;
	my $truth = $query =~ s/\braw\b/twin/r;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(
		sql(qq{SET client_min_messages = error; SELECT ced.refresh('r') \\gset
			   SELECT count(*), (SELECT count(*) > 0 FROM r) FROM ((TABLE r EXCEPT ALL $truth) UNION ALL ($truth EXCEPT ALL TABLE r)) AS q},
			$database),
		'0|t', $name);
}

start_with(
	q{retention '6 weeks'}, q{
	SELECT date_trunc('hour', time) AS time, tag, count(*) AS n, count(v), sum(v), min(v), max(note COLLATE "C"), avg(v),
		   avg(v::real) AS real, avg(v * interval '1 min') AS span, sum(v) FILTER (WHERE v > 50) AS high, max(v) - min(v) AS range,
		   round(stddev(v::float8)::numeric, 6) AS spread, round(var_pop(v), 6) AS variance, bool_or(v = 7),
		   ced.first(v, time), ced.last(note, time)
	FROM raw WHERE v IS DISTINCT FROM 9 GROUP BY 1, 2, v % 2 HAVING count(*) > 20});
for my $file ([ 1, '0, 299, 2' ], [ 'NULL', '0, 299' ], [ 1, '1, 299, 2' ], [ 1, '0, 99' ])
{
	on_both(minutes(@$file));
	drops_all();
}
is_right('a backfill in four transactions, with all aggregates that fold');
is(sql(q{SELECT frozen, folded, uncounted FROM ced.rollups}),
	'{}|{["2024-01-01 00:00:00+00","2024-01-01 04:59:00+00"]}|{}', 'ced.rollups shows what is folded');

# A window of 30 days that began 40 days ago
my $origin = sql(q{SELECT date_trunc('day', now()) - interval '40 days'});
my $long = "SELECT date_bin('30 days', time, '$origin') AS time, sum(v), avg(v), max(v) %s FROM raw GROUP BY 1";
start_with(q{retention '30 days', duplicates 'replace'}, sprintf $long, '');
my $file = "INSERT INTO raw SELECT timestamptz '$origin' + i * interval '1 day', 1, i FROM generate_series(0, 29) AS i";
on_both($file);
wait_for($edge, 'SELECT count(*) < 30 FROM raw');
on_both('UPDATE raw SET v = 1 WHERE v = 29; DELETE FROM raw WHERE v = 28');
is_right('corrections reach a window that has lost rows');

sql($file =~ s/29\)/5)/r);
on_both("INSERT INTO raw VALUES (timestamptz '$origin' + interval '1 hour', 2, 500), (timestamptz '$origin' + interval '25.5 days', 1, 7)");
is_right('a file that is loaded twice counts once, and other rows of its window count too');
like(sql($uncounted), qr/^\{\["\Q$origin\E",.*\|window \Q$origin\E: new rows cannot be added/, 'ced.rollups names its rows');
is(sql("SELECT count(*) FROM raw WHERE tag = 1 AND v <= 5 AND time < now() - interval '30 days'"), 6, 'which stay');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
sql('CREATE DATABASE copy');
quietly(qw(pg_dump --no-sync -Fc -p), $edge->port, '-f', $dump, 'postgres');
quietly(qw(pg_restore -j2 -d copy -p), $edge->port, $dump);
sql('UPDATE raw SET v = 2 WHERE v = 27; UPDATE twin SET v = 2 WHERE v = 27', 'copy');
is_right('a dump has the folds', 'copy');
is(sql($uncounted, 'copy'), sql($uncounted), 'and the same uncounted rows');

sql("DELETE FROM raw WHERE tag = 1 AND time < now() - interval '30 days'");
becomes($edge, $uncounted, '{}|', 'deleting them ends the report');
is_right('and changes no figure');

on_both(q{INSERT INTO raw VALUES (now(), 1, 3)});
sql('CREATE OR REPLACE VIEW r_query AS ' . sprintf $long, ', min(v)');
on_both('UPDATE raw SET v = 2 WHERE v = 27');
is(sql(q{SELECT ced.refresh('r') > -1; SELECT max, min FROM r ORDER BY time}), "t\n500|\n3|3",
	'a new aggregate has a value where the source has all rows');
is(sql('SELECT sum(sum) FROM r'), sql('SELECT sum(v) FROM twin'), 'and the others go on');
sql('CREATE OR REPLACE VIEW r_query AS ' . sprintf($long, ', min(v)') =~ s/sum\(v\)/sum(2 * v)/r);
is(sql(q{SELECT frozen <> '{}', folded FROM ced.rollups}), 't|{}', 'a changed one freezes the windows that have lost rows');

# Rows go on both sides of one that another rollup holds.
start_with(q{retention '6 weeks', duplicates 'error'}, q{SELECT date_trunc('hour', time) AS time, count(*), sum(v) FROM raw GROUP BY 1});
sql(q{SELECT ced.create_rollup('picky', $$SELECT date_trunc('minute', time) AS time, sum(note::int) FROM raw GROUP BY 1$$)});
on_both(minutes(1, '0, 50') . "; UPDATE raw SET note = 'offline' WHERE note = '30'");
wait_for($edge, 'SELECT count(*) = 1 FROM raw');
on_both(minutes(1, '51, 51') . "; UPDATE raw SET v = 1000 WHERE note = 'offline'");
is_right('a row that stays between dropped ones is counted, and can be corrected');
sql(q{DROP FOREIGN TABLE picky; ALTER FOREIGN TABLE raw OPTIONS (SET duplicates 'keep')});
drops_all();
sql(minutes(1, '30, 30'));
is_right('and only once, although the key has gone');

start_with(q{retention '6 weeks', duplicates 'ignore'}, q{SELECT date_trunc('hour', time) AS time, count(*) FROM raw GROUP BY 1});
for my $tag (1, 2)
{
	on_both("INSERT INTO raw VALUES ('-infinity', $tag), ($day, $tag)");
	drops_all();
}
is_right('an infinite time is folded like any other');
sql("ALTER FOREIGN TABLE raw OPTIONS (SET series_columns 'tag, v'); INSERT INTO raw VALUES ($day, 1)");
is_right('a row is not counted twice under another key');

# A median needs all its rows.
my $median = q{SELECT date_trunc('hour', time) AS time, tag, percentile_disc(0.5) WITHIN GROUP (ORDER BY v) FROM raw GROUP BY 1, 2};
start_with(q{retention '6 weeks'}, $median);
for my $tag (1, 'NULL', 2)
{
	on_both(minutes($tag, '0, 179'));
	drops_all();
}
is_right('an aggregate that does not fold takes a file for each sensor');
sql(minutes('NULL', '70, 70'));
on_both(minutes(3, '0, 179'));
becomes($edge, 'SELECT count(*), min(time) = max(time) FROM raw WHERE time >= ' . "$day + interval '2 hours' OR tag IS NULL",
	'1|t', 'but a straggler of a known sensor stays');
is_right('and shrinks nothing');
like(sql($uncounted), qr/^\{\["2024-01-01 01:10:00\+00","2024-01-01 01:10:00\+00"\]\}\|window 2024-01-01 01:00:00/, 'it is named');
my $yearly = q{SELECT date_trunc('year', time) AS time, count(*)%s FROM raw GROUP BY 1};
sql(sprintf "SELECT ced.create_rollup('y', \$\$$yearly\$\$)", '');
like(error_of($edge, $_), qr/0A000: the windows of rollup "\w" are much longer than the retention/, 'such a rollup may not suspend the retention')
  for "SELECT ced.create_rollup('z', \$\$" . $median =~ s/hour/year/r . '$$)',
  sprintf("CREATE OR REPLACE VIEW y_query AS $yearly", ', ced.increase(v, time)'),
  q{ALTER FOREIGN TABLE raw OPTIONS (SET retention '10 min')};
sql('DROP FOREIGN TABLE y');

# The cap cuts into the window of the present.
start_with(q{max_size '64kB'}, q{SELECT date_bin('30000 days', time, '2000-01-01Z') AS time, count(*), avg(v) FROM raw GROUP BY 1});
for my $hours (2, 1)
{
	on_both("INSERT INTO raw SELECT now() - interval '$hours hours' + i * interval '50 ms', 1, hashint4(i) FROM generate_series(1, 40000) AS i");
	becomes($edge, q{SELECT bytes <= max_size FROM ced.tables WHERE relation = 'raw'::regclass}, 't', 'the cap holds under a long window');
}
is_right('which counts every row');

# Errors
start_with(q{retention '6 weeks'}, q{SELECT date_trunc('hour', time) AS time, count(*), sum(note::int) FROM raw GROUP BY 1});
on_both(minutes(1, '0, 599') . "; UPDATE raw SET note = 'offline' WHERE note IN ('130', '470')");
becomes($edge, 'SELECT (SELECT count(*) FROM raw), count(*) FROM r', '120|8', 'a bad value holds up only its window');
like(sql($uncounted), qr/\|window 2024-01-01 02:00:00\+00: invalid input syntax .*"offline"$/, 'which is named with its error');
like(error_of($edge, q{SELECT ced.refresh('r')}), qr/WARNING: .*has not counted some rows of window/, 'also by ced.refresh');
on_both(q{UPDATE raw SET note = NULL WHERE note = 'offline'});
drops_all();
is_right('it is counted once it is mended');

start_with(q{max_size '64kB'}, q{SELECT date_trunc('hour', time) AS time, count(*), sum(note::int) FROM raw GROUP BY 1});
my $noise = "INSERT INTO raw SELECT $day + i * interval '%s', 1, hashint4(i), CASE i WHEN 1 THEN 'offline' END FROM generate_series(1, 40000) AS i";
my $capped = q{SELECT bytes <= max_size, (SELECT reason ~ 'over its cap' FROM ced.jobs WHERE job = 'max_size')
	FROM ced.tables WHERE relation = 'raw'::regclass};
on_both(sprintf $noise, '10 s');
becomes($edge, $capped, 't|', 'the cap takes other rows in place of those that are held');
on_both(sprintf $noise, '50 ms');
becomes($edge, $capped, 'f|t', 'and says so if that is not enough');
on_both(q{DELETE FROM raw WHERE note = 'offline'});
becomes($edge, $capped, 't|', 'until the value is gone');
is_right('no row has been lost');

# More folds than are kept
start_with(q{retention '6 weeks'}, q{SELECT date_trunc('hour', time) AS time, tag, count(*), max(repeat(note, 20000)) FROM raw GROUP BY 1, 2});
on_both(minutes(1, '6000, 12000, 60'));
drops_all();
cmp_ok(sql('SELECT count(*) FROM ced.fold'), '<', 60, 'the folds keep to their budget');
on_both(minutes(2, '6000, 6000') . ';' . minutes(1, '11941, 11941'));
drops_all();
sql(minutes(1, '6061, 6061'));
is_right('beyond it a window still gains groups');
like(sql($uncounted), qr/^\{\["2024-01-05 05:01:00\+00","2024-01-05 05:01:00\+00"\]\}/, 'and keeps the rows that it cannot add');

# A rollup of a rollup that expires
start_with(q{retention '6 weeks'}, q{SELECT date_trunc('hour', time) AS time, tag, count(*) AS n FROM raw GROUP BY 1, 2});
sql(q{SELECT ced.create_rollup('daily', 'SELECT time::date, sum(n) FROM r GROUP BY 1'); ALTER FOREIGN TABLE r OPTIONS (retention '1 year')});
for my $file ([ 1, '0, 119' ], [ 2, '0, 119' ], [ 1, '120, 179' ])
{
	sql(minutes(@$file));
	wait_for($edge, 'SELECT NOT EXISTS (TABLE raw) AND NOT EXISTS (TABLE r)');
}
is(sql('SELECT sum FROM daily'), 300, 'a backfill passes through two rollups');
sql(minutes(1, '10, 10'));
becomes($edge, q{SELECT (SELECT sum FROM daily), (SELECT n FROM r), uncounted <> '{}' FROM ced.rollups WHERE relation = 'daily'::regclass},
	'300|61|t', 'an hour that is written again is not counted twice');

# After one new row, a refresh reads about one window of a year, whatever the form of the window.
set_conf($edge, 'ced.maintenance_delay', -1);
my @forms = (
	q{date_trunc('hour', time)}, q{ced.time_bucket('8 hours', time, 'Europe/Berlin', '2025-01-01 06:00')}, 'time::date',
	q{date_trunc('day', time AT TIME ZONE 'Europe/Berlin')},
	q{date_trunc('day', time AT TIME ZONE 'Europe/Berlin') AT TIME ZONE 'Europe/Berlin'},
	q{date_trunc('day', time) + interval '1 day'}, q{date_trunc('month', time) + interval '1 month'},
	'to_timestamp(floor(extract(epoch FROM time) / 86400) * 86400)', '(floor(extract(epoch FROM time) / 86400) * 86400)::bigint',
	'tick - tick % 86400');
sql(q{CREATE FOREIGN TABLE by_time (time timestamptz, tick bigint) SERVER plant OPTIONS (chunk_rows '1024');
	  CREATE FOREIGN TABLE by_tick (time timestamptz, tick bigint) SERVER plant OPTIONS (chunk_rows '1024', time_column 'tick');
	  INSERT INTO by_time SELECT to_timestamp(t), t FROM generate_series(1700000000, 1731000000, 600) AS t;
	  INSERT INTO by_tick TABLE by_time});
for my $form (@forms)
{
	my $source = $form =~ /tick/ ? 'by_tick' : 'by_time';
	my $chunks = sql(qq{BEGIN; SELECT ced.create_rollup('form', \$\$SELECT $form AS t, count(*) FROM $source GROUP BY 1\$\$) \\gset
		INSERT INTO $source VALUES (to_timestamp(1720000001), 1720000001);
		SELECT edge_chunks AS before FROM ced.totals \\gset
		SELECT ced.refresh('form') \\gset
		SELECT edge_chunks - :before FROM ced.totals; ROLLBACK});

	ok($chunks > 0 && $chunks < 12, "$form reads few of 51 chunks") or diag($chunks);
}

done_testing();
