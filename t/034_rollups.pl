# Rollups follow their source under random writes, merges, retention and kills, and survive a dump and a promotion.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node link_edge talk_to sql eventually becomes set_conf log_count);
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node(
	'edge',
	allows_streaming => 1,
	conf => "ced.maintenance_delay = 10ms\nmax_prepared_transactions = 1");

talk_to($edge);

sub hourly_of
{
	my ($table) = @_;
	return "SELECT date_trunc('hour', time) AS time, tag, count(*) AS n, sum(v), ced.increase(v, time)
		FROM $table WHERE v <> 3 GROUP BY 1, 2";
}

sub differences
{
	my ($ours, $plain) = @_;
	return "SELECT count(*) FROM ((($ours) EXCEPT ALL ($plain)) UNION ALL (($plain) EXCEPT ALL ($ours))) AS q";
}

my $daily = q{SELECT ced.time_bucket('1 day', time, 'Europe/Vienna') AS time, sum(n) AS n FROM %s GROUP BY 1};
my $wrong = 'SELECT ('
  . differences('TABLE hourly', hourly_of('r_heap')) . ') + ('
  . differences('TABLE daily', sprintf $daily, '(' . hourly_of('r_heap') . ') AS h') . ')';

link_edge($edge);
sql(qq{CREATE TABLE r_heap (time timestamptz, tag int, v int);
	   CREATE FOREIGN TABLE r (time timestamptz, tag int, v int) SERVER plant OPTIONS (series_columns 'tag');
	   SELECT ced.create_rollup('hourly', \$\$${\hourly_of('r')}\$\$);
	   SELECT ced.create_rollup('daily', \$\$${\sprintf $daily, 'hourly'}\$\$)});

sub begin_on_both
{
	my ($statement) = @_;
	return join ';', 'BEGIN', $statement, $statement =~ s/\br\b/r_heap/r;
}

sub random_change
{
	my $start = "timestamptz '2025-10-20Z' + interval '" . int(rand 20_000) . " min'";
	my ($step, $count, $tag) = (1 + int 10**rand 4, 1 + int 10**rand 4, int rand 5);
	my $range = "time BETWEEN $start AND $start + interval '$count min'";

	return begin_on_both(
		(   ("INSERT INTO r SELECT $start + i * interval '$step s', i % 5, i * $step % 97 FROM generate_series(1, $count) AS i")
			x 3,
			"DELETE FROM r WHERE $range AND tag <> $tag",
			"DELETE FROM r WHERE $range",
			"UPDATE r SET v = v + 1, time = time - interval '$step min' WHERE $range AND tag = $tag")[ rand 6 ]);
}

srand($ENV{CED_SEED} // 16);
for my $round (1 .. 4)
{
	sql(join ';', map { random_change() . (rand() < 0.1 ? ';ROLLBACK' : ';COMMIT') } 1 .. 40);
	if ($round % 2 == 0)
	{
		$edge->stop('immediate');
		$edge->start;
	}
	becomes($edge, $wrong, 0, "round $round: both rollups follow by themselves");
}
cmp_ok(sql('SELECT count(*) FROM hourly'), '>', 500, 'and have many windows');

my $slow = CedSession->new($edge);
$slow->run(begin_on_both(q{INSERT INTO r VALUES ('2025-08-01Z', 1, 1)}));
sql(begin_on_both(q{INSERT INTO r VALUES ('2025-08-01Z', 1, 2)}) . ';COMMIT');
becomes($edge, $wrong, 0, 'a refresh passes a running transaction');
$slow->run(q{PREPARE TRANSACTION 'late'});
sql(q{SELECT ced.refresh('daily')});
sql(q{COMMIT PREPARED 'late'});
becomes($edge, $wrong, 0, 'whose row is counted when it commits');

# Retention gets to the middle of a window, while the rollup is behind.  ced.increase does not fold.
my $cutoff = '2025-10-25 13:30Z';
sql(begin_on_both("INSERT INTO r VALUES ('2025-10-25 13:10Z', 1, 1), ('2025-10-25 13:50Z', 1, 2)") . ";COMMIT; SELECT ced.refresh('daily')");
$slow->run(q{BEGIN; SELECT ced.refresh('hourly')});
sql(begin_on_both(q{INSERT INTO r VALUES ('2025-07-01Z', 1, 1)}) . ';COMMIT');
sql(sprintf q{ALTER FOREIGN TABLE r OPTIONS (retention '%s')}, sql("SELECT now() - '$cutoff'"));
sql(q{CREATE FOREIGN TABLE bell (time timestamptz) SERVER plant OPTIONS (retention '1 day'); INSERT INTO bell VALUES ('2020-01-01Z')});
becomes($edge, 'SELECT count(*) FROM bell', 0, 'retention runs while a rollup is being refreshed');
is(sql('DROP FOREIGN TABLE bell; SELECT min(time) FROM r'), '2025-07-01 00:00:00+00', 'and spares the row that it has yet to count');
$slow->run('COMMIT');
$slow->quit;
becomes($edge, $wrong, 0, 'which then counts it, and keeps the expired windows');
sql(q{ALTER FOREIGN TABLE r OPTIONS (chunk_rows '2048')});
becomes($edge, q{SELECT min(time) >= '2025-10-25 13:00Z', min(time) <= '2025-10-25 13:10Z' FROM r},
	't|t', 'then it expires, and the last window stays whole');
is( sql(q{SELECT expired_rows + rows = (SELECT count(*) FROM r_heap), capped_rows, dropped_until::timestamptz < min(time)
		  FROM ced.tables, r WHERE relation = 'r'::regclass GROUP BY expired_rows, rows, capped_rows, dropped_until}),
	't|0|t',
	'ced.tables says what has expired');
ok(log_count($edge, qr/dropped \d+ rows of table "r", up to 2025.* for option "retention"/), 'as does the log');

my $stragglers = begin_on_both(q{INSERT INTO r VALUES ('2025-10-25 13:20Z', 1, 1), ('2025-10-25 13:55Z', 1, 1)})
  . q{; INSERT INTO r VALUES ('2025-08-01 00:10Z', 1, 1); COMMIT;};
my $backfill = begin_on_both(q{INSERT INTO r VALUES ('2024-01-01Z', 1, 1)}) . ';COMMIT;';
sql("$stragglers $backfill SELECT ced.refresh('daily')");
is(sql($wrong), 0, 'a straggler shrinks no window, and counts in one that is whole or never had rows');

# A dump keeps what is frozen, and what is yet to be counted.
set_conf($edge, 'ced.maintenance_delay', -1);
sql(begin_on_both(q{DELETE FROM r WHERE time > '2025-11-01Z'}) . ';COMMIT');
my $old = CedSession->new($edge);
sql(q{SELECT ced.create_rollup('yearly', $$SELECT date_trunc('year', time), count(*) FROM r GROUP BY 1$$)});
for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	my $row = begin_on_both(q{INSERT INTO r VALUES ('2030-01-01Z', 1, 1)}) . ';COMMIT;';

	$old->run("BEGIN ISOLATION LEVEL $level; SELECT 1");
	sql("$row SELECT ced.refresh('yearly'); $row");
	like($old->sql(q{SELECT ced.refresh('yearly')}), qr/could not serialize/, "$level: a refresh cannot follow one that it does not see");
	$old->run("ROLLBACK; BEGIN ISOLATION LEVEL $level; SELECT 1");
	sql($row);
	$old->run(q{SELECT ced.refresh('yearly')});
	is($old->sql(q{SELECT count = (SELECT count(*) FROM r WHERE time >= '2030-01-01Z') FROM yearly WHERE date_trunc = '2030-01-01Z'}),
		't', 'and otherwise counts what its snapshot shows');
	$old->run('COMMIT');
}
$old->quit;
sql('DROP FOREIGN TABLE yearly');
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
sql('CREATE DATABASE restored');
$edge->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$edge->command_ok([ 'pg_restore', '-j2', '-d', 'restored', $dump ], 'restore');
is($edge->safe_psql('restored', "$stragglers SELECT ced.refresh('daily') \\gset\n$wrong"), 0, 'restored rollups go on');

$edge->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($edge, 'base', has_streaming => 1);
$standby->append_conf('postgresql.auto.conf', 'ced.maintenance_delay = 10ms');
$standby->start;
isnt($standby->safe_psql('postgres', $wrong), 0, 'a standby has the rollups as they are');
$standby->promote;
eventually(sub { $standby->safe_psql('postgres', $wrong) }, 0, 'and refreshes them once promoted');
$standby->stop;

set_conf($edge, 'ced.maintenance_delay', 10);
sql(q{SELECT ced.create_rollup('ratio', 'SELECT time::date, sum(1 / (v + 1)) FROM r GROUP BY 1');
	  INSERT INTO r VALUES (now(), 1, -1)});
my $state = q{SELECT lag > '0', last_error FROM ced.rollups WHERE relation = 'ratio'::regclass};
becomes($edge, $state, 't|window ' . sql('SELECT time::date FROM r WHERE v = -1') . ': division by zero', 'ced.rollups shows an error');
sql('DELETE FROM r WHERE v = -1');
becomes($edge, $state, 'f|', 'until its cause is gone');

# The manual's examples.  What a rollup's own retention drops stays counted in the one above it.
sql('DROP FOREIGN TABLE ratio, daily, hourly');
sql(join '', slurp_file('docs/keeping.md') =~ /^```sql\n(.*?)^```$/msg);
sql(q{INSERT INTO signals VALUES ('2019-06-01 10:30Z', 1, 1); SELECT ced.refresh('hourly')});
is(sql('SELECT count FROM hourly'), 3600, 'a straggler leaves imported history alone');
sql(q{SELECT ced.create_rollup('daily', 'SELECT time::date, sum(count) FROM hourly GROUP BY 1');
	  ALTER FOREIGN TABLE hourly OPTIONS (SET retention '1 year')});
becomes($edge, 'SELECT count(*) FROM hourly', 0, 'a rollup expires');
is( sql(q{INSERT INTO hourly VALUES ('2019-06-01 11:00Z', 1, 1, 1, 1); SELECT ced.refresh('daily'); SELECT sum FROM daily}),
	"1\n3601", 'and the one above it adds to its window');

done_testing();
