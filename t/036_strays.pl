# Rows with stray times harm no others, whatever the type of the time column and the zone of the server.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud);
use CedClock qw(days to_year);
use CedTest qw(new_node link_edge talk_to sql error_of becomes);
use Test::More;

my $cloud = archiving_cloud();
my $edge = new_node('edge', conf => "ced.maintenance_delay = 10ms\nced.archive_delay = 10ms\ntimezone = 'Asia/Tokyo'");
my $clock = CedClock->new($edge);

talk_to($edge);

link_edge($edge, $cloud->port);

for my $type (qw(timestamp date))
{
	sql(qq{CREATE FOREIGN TABLE r (time $type, zone text) SERVER plant OPTIONS (retention '1 hour');
		   INSERT INTO r SELECT now() AT TIME ZONE zone, zone FROM unnest('{UTC,Etc/GMT+12,Etc/GMT-14}'::text[]) AS zone
		   UNION ALL SELECT (now() - interval '38 hours') AT TIME ZONE 'UTC', NULL});
	becomes($edge, 'SELECT count(*) - count(zone) FROM r', 0, "retention drops an old $type");
	is(sql('SELECT count(*) FROM r; DROP FOREIGN TABLE r'), 3, 'and keeps a current one of any zone');
}

my %times = (
	timestamptz => 't',
	timestamp => q{t AT TIME ZONE 'UTC'},
	date => 't',
	bigint => 'extract(epoch FROM t) * 1000',
	integer => 'extract(epoch FROM t) - 1e9');
my $is_capped = q{SELECT bytes <= max_size AND capped_rows + cold_rows > 0 FROM ced.tables};

# So many rows of about 7 bytes, up to an instant.  The current ones have a number.
sub rows
{
	my ($type, $count, $step, $end, $number) = @_;
	return qq{INSERT INTO r SELECT $times{$type}, $number, random() FROM generate_series(1, $count) AS i,
		LATERAL (SELECT to_timestamp($^T) + interval '$end' - ($count - i) * interval '$step' AS t) AS q;};
}

sub create
{
	my ($type, $options) = @_;
	return "CREATE FOREIGN TABLE r (time $type, i int, v float8) SERVER plant OPTIONS (time_column 'time', max_size '256kB' $options);";
}

for my $type (sort keys %times)
{
	my @floods = ([ '10 min', '5 years', 'ahead' ], [ '0', '5 years', 'stuck' ], [ '10 min', '-20 years', 'behind' ]);

	for my $flood ($type =~ /timestamptz|bigint/ ? @floods : $floods[0])
	{
		my ($step, $end, $name) = @$flood;

		sql(create($type, '') . rows($type, 5000, '10 min', '0', 'i') . rows($type, 50_000, $step, $end, 'NULL'));
		becomes($edge, $is_capped, 't', "$type: the cap cuts a flood from a clock that is $name");
		is(sql('SELECT count(i) FROM r; DROP FOREIGN TABLE r'), 5000, 'and no current row');
	}
	sql(create($type, '') . rows($type, 10, '1 s', '5 years', 'NULL') . rows($type, 60_000, '1 min', '0', 'i'));
	becomes($edge, $is_capped, 't', "$type: the cap cuts a table with a few stray rows");
	is(sql('SELECT max(i), count(i) = max(i) - min(i) + 1, count(i) > 20000 FROM r; DROP FOREIGN TABLE r'),
		'60000|t|t', 'at its oldest');
}

# One device in ten is a year ahead, and has kept all its rows so far.
sql(create('timestamptz', '') . rows('timestamptz', 36_000, '1 min', '0', 'i') . rows('timestamptz', 15_000, '9 min', '1 year', 'NULL'));
becomes($edge, $is_capped, 't', 'the cap cuts a table with a device that is ahead');
is(sql('SELECT count(*) - count(i) BETWEEN count(*) * 0.05 AND count(*) * 0.15 FROM r; DROP FOREIGN TABLE r'), 't',
	'which keeps its share');

# No cloud has confirmed the time in which these rows lie.
$clock->jump(days(365));
sql(    create('timestamptz', q{, sync 'off'})
	  . q{SELECT ced.create_rollup('daily', $$SELECT date_trunc('day', time) AS time, count(i) FROM r GROUP BY 1$$);}
	  . rows('timestamptz', 60_000, '1 min', '365 days', 'i')
	  . q{SELECT ced.refresh('daily')});
becomes($edge, "$is_capped WHERE relation = 'r'::regclass", 't', 'the cap cuts rows of the time that the clock has skipped');
sql(rows('timestamptz', 1, '0', '325 days', 'NULL') . q{SELECT ced.refresh('daily')});
is(sql('SELECT sum(count) FROM daily; DROP FOREIGN TABLE daily, r'), 60_000, 'which stay counted');
$clock->jump(-days(365));

# The machine's own clock is wrong, and so are the rows that it stamps.
for my $jump (to_year(1970), -days(10), to_year(2106))
{
	$clock->jump($jump);
	sql(create('timestamptz', '') . rows('timestamptz', 60_000, '30 s', '0', 'i') . 'INSERT INTO r VALUES (now(), NULL, 0)');
	becomes($edge, $is_capped, 't', "the cap holds after a jump by $jump s");
	is(sql('SELECT max(i), count(i) = max(i) - min(i) + 1, count(*) - count(i) FROM r; DROP FOREIGN TABLE r'),
		'60000|t|1', 'and keeps the newest rows by either clock');
	$clock->jump(-$jump);
}

# One device in a hundred has lost its clock, and writes with the others or alone.
for my $others (99, 0)
{
	sql(qq{CREATE FOREIGN TABLE r (time timestamptz, tag int) SERVER plant
		   OPTIONS (sync 'archive', path 'root.plant.late$others', keep_local '30 days')});
	for my $batch (1 .. 24)
	{
		sql(qq{INSERT INTO r SELECT CASE tag WHEN 0 THEN to_timestamp($batch) ELSE now() END, tag FROM generate_series(0, $others) AS tag;
			   SELECT ced.sync('r')});
	}
	sql(q{INSERT INTO r SELECT to_timestamp(1e9 + i), 1 FROM generate_series(1, 2000) AS i});
	becomes($edge, 'SELECT cold_rows >= 2000 FROM ced.tables', 't', 'a backfill goes cold');
	becomes($edge, 'SELECT count(*) FILTER (WHERE cold) <= 9 FROM ced.segments', 't', 'stray rows do not, batch by batch');
	is(sql('SELECT count(*) FROM r; DROP FOREIGN TABLE r'), 2000 + 24 * ($others + 1), 'and no row is lost');
}

# Its rows fill more than a page in each batch.  The backfill shows that keep_local has run.
sql(q{CREATE FOREIGN TABLE r (time timestamptz, tag int) SERVER plant OPTIONS (sync 'archive', path 'root.plant.many', keep_local '30 days')});
for my $batch (1 .. 14)
{
	sql(qq{INSERT INTO r SELECT CASE WHEN tag < 1100 THEN to_timestamp($batch) ELSE now() END, tag FROM generate_series(0, 1199) AS tag;
		   SELECT ced.sync('r')});
}
sql(q{INSERT INTO r SELECT to_timestamp(1e9 + i), 1 FROM generate_series(1, 70000) AS i});
becomes($edge, 'SELECT cold_rows >= 70000 FROM ced.tables', 't', 'a large backfill goes cold');
cmp_ok(sql('SELECT count(*) FILTER (WHERE cold AND rows = 1100) FROM ced.segments; DROP FOREIGN TABLE r'),
	'<=', 8, 'many stray rows do not, batch by batch');

# The oldest segments reach into next year.
for my $type (qw(timestamptz bigint))
{
	sql(create($type, qq{, duplicates 'ignore', sync 'archive', path 'root.plant.$type'}));
	for my $day (-6 .. -1)
	{
		sql(rows($type, 10_000, '8 s', "$day days", 'i') =~ s/;$//r
			  . " UNION ALL SELECT $times{$type}, NULL, 0 FROM (SELECT now() + interval '1 year' AS t) AS q WHERE $day < -4");
	}
	becomes($edge, $is_capped, 't', "$type: the cap makes rows cold");
	$cloud->stop;
	is(error_of($edge, rows($type, 1, '0', '0', 'i')), '', 'and a current row needs no cloud');
	$cloud->start;
	sql('DROP FOREIGN TABLE r');
}

done_testing();
