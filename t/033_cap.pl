# max_size drops the oldest rows of a table or a server, whatever wrong clocks have written.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node link_edge talk_to sql becomes log_count);
use Test::More;

my $edge = new_node('edge', conf => 'ced.maintenance_delay = 10ms');

talk_to($edge);

# Rows of about 7 bytes, one a second, numbered from "first".
sub rows
{
	my ($table, $origin, $first, $count) = @_;
	return "INSERT INTO $table SELECT $origin + i * interval '1 s', i % 50, i, random()
		FROM generate_series($first, $first + $count - 1) AS i;";
}

sub create
{
	my ($table, $options) = @_;
	return "CREATE FOREIGN TABLE $table (time timestamptz, tag int, i int, v float8) SERVER plant
		OPTIONS (series_columns 'tag'$options);";
}

sub near_cap
{
	my ($tables, $cap) = @_;
	return "SELECT sum(bytes) BETWEEN 0.75 * $cap AND $cap FROM ced.tables WHERE relation::text ~ '^($tables)\$'";
}

my $past = q{timestamptz '2025-01-01Z'};
my $whole = 'SELECT count(*) = max(i) - min(i) + 1, max(i)';

link_edge($edge);
sql(create('r', q{, max_size '1MB'}) . q{INSERT INTO r VALUES ('2099-01-01Z', 0, NULL, 0)});
for my $round (0 .. 2)
{
	sql(join '', map { rows('r', $past, ($round * 30 + $_) * 5000, 5000) } 0 .. 29);
	becomes($edge, near_cap('r', 2**20), 't', "round $round: the table is near its cap");
	is(sql("$whole FROM r WHERE i IS NOT NULL"), 't|' . (($round + 1) * 150_000 - 1), 'with its newest rows and no hole');
}
is(sql(q{SELECT max_size, rows + capped_rows, expired_rows FROM ced.tables}), '1048576|450001|0', 'ced.tables counts');
ok(log_count($edge, qr/dropped \d+ rows of table "r", up to 2025.* for option "max_size"/), 'and the log says so');

# A device that is years ahead fills the table.  The same rows are there after the clock has been set back.
sql(rows('r', q{timestamptz '2090-01-01Z'}, 0, 300_000) . rows('r', q{now() - interval '1 hour'}, 0, 3000));
becomes($edge, near_cap('r', 2**20), 't', 'rows from the future count');
is(sql("$whole FROM r WHERE time BETWEEN now() - interval '1 day' AND now()"), 't|2999', 'but the present stays');
sql('DROP FOREIGN TABLE r');

# Floods from other wrong clocks, one of them beside a single row that is less wrong.
for my $ahead ('10 min', '1 day', '1 year')
{
	sql(    create('r', q{, max_size '1MB'})
		  . q{SELECT ced.create_rollup('m', $$SELECT date_trunc('minute', time) AS time, count(*), max(tag) FROM r GROUP BY 1$$);
			  INSERT INTO r VALUES (now() + interval '2 hours', 0, 0, 0);}
		  . rows('r', q{now() - interval '1 hour'}, 0, 3000)
		  . qq{INSERT INTO r SELECT now() + interval '$ahead' + i * interval '5 ms', i % 50, NULL, random() FROM generate_series(1, 200000) AS i;
			   SELECT ced.refresh('m'); ALTER FOREIGN TABLE r OPTIONS (SET max_size '1000kB')});
	becomes($edge, near_cap('r', 1024_000), 't', "a flood that is $ahead ahead is cut");
	is(sql("$whole FROM r WHERE time < now()"), 't|2999', 'and the present stays');
	is( sql(q{INSERT INTO r SELECT min(time), 99, 0, 0 FROM m WHERE time > now() AND count > 1;
			  SELECT ced.refresh('m') > 0; SELECT max(max) FROM m}),
		"t\n99",
		'a true row in a window that it has lost reaches the rollup');
	sql('DROP FOREIGN TABLE m, r');
}

# One row of 1970 shares a segment with a month that has ended, and a few rows of the next.
sql(    create('r', '')
	  . q{SELECT ced.create_rollup('monthly', $$SELECT date_trunc('month', time) AS time, count(*) FROM r GROUP BY 1$$);
		  INSERT INTO r SELECT CASE i WHEN 0 THEN 'epoch' ELSE timestamptz '2025-01-25Z' + i * interval '1 s' END, i % 50, i, random()
		  FROM generate_series(0, 99999) AS i;}
	  . rows('r', q{timestamptz '2025-01-25Z'}, 100_000, 200_000)
	  . q{INSERT INTO r VALUES ('2025-02-01 00:01Z', 0, NULL, 0);
		  SELECT ced.refresh('monthly'); ALTER FOREIGN TABLE r OPTIONS (max_size '1MB')});
becomes($edge, near_cap('r', 2**20), 't', 'the cap cuts into a window as soon as it has ended');
is( sql(q{INSERT INTO r VALUES ('2000-01-01Z', 0, NULL, 0), ('2025-01-02Z', 0, NULL, 0); SELECT ced.refresh('monthly') \gset
		  SELECT array_agg(count ORDER BY time) FROM monthly}),
	'{1,1,300000,1}',
	'which still counts a late row, as do the years since 1970');
sql('DROP FOREIGN TABLE monthly, r');

# The tables of a server share a cap by age.  Its rollups lose nothing.
sql(    create('early', '')
	  . q{CREATE FOREIGN TABLE late (time bigint, tag int, i int, v float8) SERVER plant OPTIONS (time_column 'time', time_unit 'ms');
		  SELECT ced.create_rollup('hourly', $$SELECT date_trunc('hour', time), count(*) FROM early GROUP BY 1$$);}
	  . rows('early', $past, 0, 200_000)
	  . q{INSERT INTO late SELECT extract(epoch FROM time) * 1000, tag, i, v FROM early WHERE i >= 100000;
		  SELECT ced.refresh('hourly');
		  ALTER SERVER plant OPTIONS (max_size '1MB')});
becomes($edge, near_cap('early|late|hourly', 2**20), 't', 'a server is near its cap');
is(sql("$whole, min(i) = (SELECT min(i) FROM late) FROM early"), 't|199999|t', 'its tables start at the same time');
is(sql(q{SELECT ced.refresh('hourly'); SELECT sum(count) FROM hourly}), "0\n200000", 'its rollup is whole');

my $blocker = CedSession->new($edge);
$blocker->run(q{BEGIN; SELECT ced.refresh('hourly')});
sql(rows('early', $past, -300_000, 200_000));
becomes($edge, q{SELECT reason ~ 'over its cap' FROM ced.jobs WHERE job = 'max_size'}, 't', 'the cap waits for a rollup, and says so');
$blocker->run('COMMIT');
$blocker->quit;
sql(q{SELECT ced.refresh('hourly'); ALTER SERVER plant OPTIONS (SET max_size '1000kB')});
becomes($edge, near_cap('early|late|hourly', 1024_000), 't', 'and then holds again');
is(sql('SELECT sum(count) FROM hourly'), 400_000, 'with every row counted');

sql(q{INSERT INTO hourly SELECT timestamptz '2020-01-01Z' - i * interval '1 hour', random() * 1e15 FROM generate_series(1, 200000) AS i});
becomes($edge, q{SELECT relation FROM ced.jobs WHERE reason ~ '^rollups take over'}, 'hourly', 'a rollup that fills the cap is reported');
becomes($edge, near_cap('early|late', 256_000), 't', 'and leaves the raw rows a quarter of it');

sql(q{ALTER SERVER plant OPTIONS (DROP max_size)});
for my $case ([ 'bigint', q{, time_unit 'ns'}, 1e9 ], [ 'integer', q{, time_unit 'seconds'}, 1 ], [ 'date', '' ])
{
	my ($type, $unit, $ticks) = @$case;
	my $time = $ticks ? "extract(epoch FROM t) * $ticks" : 't';

	sql(qq{CREATE FOREIGN TABLE "$type" (time $type, age int) SERVER plant OPTIONS (time_column 'time', retention '4 days 12 hours'$unit);
		   INSERT INTO "$type" SELECT $time, age FROM generate_series(0, 9, 3) AS age, LATERAL (SELECT now() - age * interval '1 day' AS t) AS q});
	becomes($edge, qq{SELECT array_agg(age ORDER BY age) FROM "$type"}, '{0,3}', "retention works on a time of type $type");
}

done_testing();
