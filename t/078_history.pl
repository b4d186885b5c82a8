# An archive keeps what is removed from it: ced.undelete, as_of, and what ends a history.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedClock;
use CedSession;
use CedTest qw(talk_to sql on_both error_of becomes wait_for same_as_heap);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud(conf => 'ced.maintenance_delay = 100ms');
my $edge = gateway('edge', $cloud->port, '', allows_streaming => 1, conf => "ced.archive_delay = -1\nced.maintenance_delay = 50ms");
my $PATH = 'root.plant.gw1.readings';

sub on_cloud { my ($sql) = @_; return $cloud->safe_psql('postgres', $sql) }
sub now { return sql('SELECT now()') }
sub undelete { my ($table, $since) = @_; return sql("SET client_min_messages = error; SELECT ced.undelete('$table', '$since')") }
sub look_at { my ($time) = @_; on_cloud("ALTER FOREIGN TABLE past OPTIONS (SET as_of '$time')"); return digest($cloud, 'past') }

sub archive
{
	my ($columns, $name) = @_;
	return on_cloud("SELECT $columns FROM ced.archives WHERE path = 'root.plant.gw1.@{[ $name // 'readings' ]}'");
}

sub create
{
	my ($name, $options, $columns) = @_;
	return "CREATE FOREIGN TABLE $name (@{[ $columns // $COLUMNS ]}) SERVER plant
			OPTIONS (series_columns 'tag', path 'root.plant.gw1.$name', sync 'archive' @{[ $options // '' ]});";
}

talk_to($edge);
on_cloud("CREATE FOREIGN TABLE past ($COLUMNS) SERVER here OPTIONS (paths '$PATH', as_of 'now')");
like(on_cloud(q{SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'past'::regclass}),
	qr/as_of=\d{4}-\d\d-\d\dT[\d:.]+\+00:00/, 'as_of is fixed as an instant');

# Each step is one commit, or several.  A look at the time before a step shows the table just before the next removal.
my @steps = (
	[ 0, 'INSERT INTO readings ' . days_of_rows(100, 50, 20000) ],
	[ 0, 'INSERT INTO readings ' . days_of_rows(50, 10, 500) . ' UNION ALL ' . days_of_rows(50, 10, 500) ],
	[ 1, q{DELETE FROM readings WHERE tag = 1 AND note = 'n1'} ],
	[ 0, 'INSERT INTO readings ' . days_of_rows(90, 1, 77) ],
	[ 0, q{SELECT ced.compact('readings')} ],
	[ 1, q{UPDATE readings SET v = -v - 1, note = NULL WHERE tag = 2} ],
	[ 1, q{DELETE FROM readings WHERE tag = 3; SELECT ced.compact('readings')} ],
	[ 0, 'INSERT INTO readings ' . days_of_rows(30, 1, 300) ],
	[ 1, 'TRUNCATE readings' ],
	[ 0, 'INSERT INTO readings ' . days_of_rows(20, 1, 300) ]);
my (@times, @expected, @waiting);
sql('CREATE TABLE readings_heap (LIKE readings)');
for my $step (@steps)
{
	my ($removes, $statement) = @$step;

	push @times, now();
	push @waiting, $#times;
	@expected[ splice @waiting ] = (digest($edge, 'readings')) x @steps if $removes;
	sql("$statement; SELECT ced.sync('readings')");
	sql($statement =~ s/SELECT ced.compact.*//r =~ s/readings/readings_heap/r) unless $statement =~ /DELETE|TRUNCATE/;
}
@expected[@waiting] = (digest($edge, 'readings')) x @waiting;
is(look_at($times[$_]), $expected[$_], "as_of shows the table from before step $_") for 0 .. $#steps;
look_at($times[2]);
is(on_cloud('SELECT count(*) FROM past'), 21000, 'the oldest state has its rows, also equal ones');
is(archive('rows, history, history_bytes > 0'), '300|30 days|t', 'ced.archives shows the history');
is(look_at(archive('history_since')), $expected[0], '... and how far it reaches');

{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/cloud.sql';
	my $totals = 'SELECT rows, charged_bytes, history, history_bytes, history_since FROM ced.archives';

	on_cloud(q{SELECT ced.allow_archive('edge1', 'root.plant.*', history => '1 year 2 days 00:00:03')});
	look_at($times[6]);
	$cloud->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'the cloud is dumped');
	on_cloud('CREATE DATABASE copy');
	$cloud->safe_psql('copy', slurp_file($dump));
	is($cloud->safe_psql('copy', $totals), on_cloud($totals), 'a dump has the history');
	is($cloud->safe_psql('copy', CedTest::digest_query('SELECT time, tag, v, note FROM past')), $expected[6], '... with its rows');
	on_cloud('DROP DATABASE copy');
}

# The heap has had no deletions, and its UPDATE found the same rows.
is(sql("BEGIN; SELECT ced.undelete('readings', '$times[0]'), ced.undelete('readings', '$times[0]'); ROLLBACK"),
	'21377|0', 'a second call in a transaction adds nothing');
is(undelete('readings', $times[0]), 21377, 'undelete returns how many rows are back');
same_as_heap($edge, 'SELECT * FROM readings', '', 'deleted rows are back, and updated ones stay as they are');
is(undelete('readings', $times[0]), 0, 'a second call adds nothing');
sql(q{DELETE FROM readings WHERE tag = 1});
on_both($edge, 'UPDATE readings SET v = 7 WHERE tag = 3');
is(undelete('readings', '-infinity'), sql('SELECT count(*) FROM readings_heap WHERE tag = 1'), 'a deletion need not have been sent');
same_as_heap($edge, 'SELECT * FROM readings', '', 'rows that were deleted twice are back once');
is(undelete('readings', 'infinity'), 0, 'nothing was removed after the end of time');

{
	my $t = q{timestamptz '2020-01-01Z'};
	my $rows = q{SELECT string_agg(concat_ws(':', tag, w, twice, unit), ' ' ORDER BY tag) FROM keyed};

	sql(q{CREATE DOMAIN amount AS numeric(6, 2);} . create('keyed', q{, duplicates 'replace'}, 'time timestamptz, junk int, tag int, v amount,
			twice int GENERATED ALWAYS AS (tag * 2) STORED')
		  . "INSERT INTO keyed SELECT $t, 0, i, i FROM generate_series(1, 4) AS i; SELECT ced.sync('keyed');
			 DELETE FROM keyed; SELECT ced.sync('keyed');
			 INSERT INTO keyed VALUES ($t, 0, 1, 10), ($t, 0, 2, 20); SELECT ced.sync('keyed'); DELETE FROM keyed WHERE tag = 2;
			 SELECT ced.sync('keyed'); ALTER TABLE keyed RENAME v TO w;
			 ALTER TABLE keyed RENAME tag TO x; ALTER TABLE keyed RENAME junk TO tag; ALTER TABLE keyed RENAME x TO junk;
			 SELECT ced.sync('keyed');
			 ALTER TABLE keyed DROP tag, ADD unit text DEFAULT 'm', ADD CONSTRAINT rule CHECK (w <> 3); SELECT ced.sync('keyed');
			 ALTER TABLE keyed RENAME junk TO tag");
	like(error_of($edge, q{SELECT ced.undelete('keyed', '-infinity')}), qr/23514.*"rule"/, 'a row must keep to a new constraint');
	sql(q{ALTER TABLE keyed DROP CONSTRAINT rule; CREATE ROLE guest; GRANT ALL ON keyed TO guest;
		  CREATE FUNCTION change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.w = 0; RETURN NEW; END';
		  CREATE TRIGGER change BEFORE INSERT ON keyed FOR EACH ROW EXECUTE FUNCTION change()});
	like(error_of($edge, q{SELECT ced.undelete('keyed', '-infinity')}), qr/55000.*trigger "change"/, 'no trigger may change it');
	like(error_of($edge, q{BEGIN; DROP TRIGGER change ON keyed; SELECT ced.undelete('keyed', '-infinity')}), qr/25001/, 'DDL must be committed');
	sql('DROP TRIGGER change ON keyed');
	like(error_of($edge, q{SET ROLE guest; SELECT ced.undelete('keyed', '-infinity')}), qr/42501/, 'only the owner may undelete');
	is(undelete('keyed', '-infinity'), 3, 'with a key, each row is back once');
	is(sql($rows), '1:10.00:2:m 2:20.00:4:m 3:3.00:6:m 4:4.00:8:m', '... the later one wins, and the columns are those of today');

	sql(q{CREATE ROLE mallory; GRANT USAGE ON FOREIGN SERVER plant TO mallory; GRANT CREATE ON SCHEMA public TO mallory;
		  ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS (password_required 'false');
		  TRUNCATE keyed; SELECT ced.sync('keyed'); DROP FOREIGN TABLE keyed});
	like(error_of($edge, 'SET ROLE mallory;' . create('keyed') . q{SELECT ced.undelete('keyed', '-infinity')}),
		qr/42501.*belongs to role/, "another role's table does not get the history");
	sql('DROP FOREIGN TABLE keyed;' . create('keyed', q{, duplicates 'replace'},
		q{unit text, w amount, tag int, twice int GENERATED ALWAYS AS (tag * 2) STORED, time timestamptz}) . q{SELECT ced.recover('keyed')});
	undelete('keyed', '-infinity');
	is(sql($rows), '1:10.00:2:m 2:20.00:4:m 3:3.00:6:m 4:4.00:8:m', 'a table that has recovered the archive does, in any order of columns');
}

{
	my $since = now();

	sql("CREATE TABLE parts ($COLUMNS) PARTITION BY LIST (tag);" . create('even') . create('odd') . q{
		ALTER TABLE parts ATTACH PARTITION even FOR VALUES IN (0, 2, 4); ALTER TABLE parts ATTACH PARTITION odd DEFAULT;
		INSERT INTO parts } . days_of_rows(300, 200, 1000) . q{; SELECT ced.sync('parts');
		ALTER FOREIGN TABLE even OPTIONS (retention '6 m'); DELETE FROM odd});
	wait_for($edge, 'SELECT count(*) FROM parts', 0);
	like(error_of($edge, "SELECT ced.undelete('parts', '$since')"), qr/WARNING.* 600 rows of table "even" were left out/,
		'rows stay away while retention would remove them again');
	sql(q{ALTER FOREIGN TABLE even OPTIONS (SET retention '6 years')});
	is(undelete('parts', $since) . ' ' . sql('SELECT count(*) FROM parts'), '600 1000', '... and are back once it is right');

	sql('INSERT INTO parts ' . days_of_rows(5, 1, 10) . '; CREATE SCHEMA old; ALTER TABLE odd SET SCHEMA old');
	like(error_of($edge, 'DROP SCHEMA old CASCADE'), qr/55000.*cannot drop table "odd"/, 'a cascade does not drop unarchived rows');
	like(error_of($edge, "BEGIN; $_"), qr/55000.*cannot drop table.*archive may lack/, "nor does $_")
	  for 'DROP EXTENSION ced_fdw CASCADE', q{SELECT ced.compact('parts'); DROP SERVER plant CASCADE};

	my ($writer, $dropper) = map { CedSession->new($edge) } 1, 2;

	sql(q{SELECT ced.compact('parts')});
	$writer->run('BEGIN; INSERT INTO parts ' . days_of_rows(1, 0, 5));
	$dropper->start('DROP TABLE parts');
	wait_for($edge, q{SELECT count(*) FROM pg_locks WHERE relation = 'parts'::regclass AND NOT granted AND pid = } . $dropper->pid, 1);
	$writer->run('COMMIT');
	is($dropper->finish . (archive('rows', 'even') + archive('rows', 'odd')), 1015, 'DROP TABLE sends them first, and those that come while it waits');
	$_->quit for $writer, $dropper;
}

# A dropped column lies in segments that stay, and in ones that a merge replaces.
{
	my $look = sub {
		my ($time) = @_;
		on_cloud("ALTER FOREIGN TABLE slim OPTIONS (SET as_of '$time')");
		return digest($cloud, 'slim');
	};

	on_cloud("CREATE FOREIGN TABLE slim ($COLUMNS) SERVER here OPTIONS (paths 'root.plant.gw1.slim', as_of 'now')");
	sql(create('slim') . 'INSERT INTO slim ' . days_of_rows(9, 1, 3000) . q{; SELECT ced.sync('slim')});
	my ($first, $rows) = (now(), digest($edge, 'slim'));
	sql(q{ALTER TABLE slim DROP v; SELECT ced.sync('slim'); ALTER TABLE slim ADD v float8; INSERT INTO slim VALUES (now(), 1, 'new', 5); SELECT ced.sync('slim')});
	is($look->($first), $rows, 'as_of shows a dropped column, and not its namesake');
	my ($then, $later_rows) = (now(), digest($edge, 'slim'));
	sql(q{ALTER TABLE slim DROP v, DROP note; SELECT ced.compact('slim'); SELECT ced.sync('slim'); DELETE FROM slim WHERE tag = 2});
	is(undelete('slim', $first), 600, 'a merge that leaves it out deletes no row');
	is($look->($first) . $look->($then), "$rows$later_rows", '... and takes nothing from the past');
	on_cloud(q{SELECT ced.purge_history('root.plant.gw1.slim')});
	like(($cloud->psql('postgres', 'SELECT count(v) FROM slim'))[2], qr/reaches back only to/, 'a purge ends that');
	on_cloud('DROP FOREIGN TABLE slim');
}

# Rows that retention has taken by mistake have frozen their windows, which must not count them again.
{
	my $since = now();

	sql(create('raw') . 'INSERT INTO raw ' . days_of_rows(30, 10, 1000) . q{;
		SELECT ced.create_rollup('daily', $$SELECT ced.time_bucket('1 day', time) AS day, count(*) AS n FROM raw GROUP BY 1$$);
		SELECT ced.refresh('daily'), ced.sync('raw'); DELETE FROM raw WHERE tag = 0; SELECT ced.refresh('daily')});
	is(undelete('raw', $since) . sql(q{SELECT FROM ced.refresh('daily'); SELECT ' ' || sum(n) FROM daily}), '200 1000', 'a rollup counts rows that are back');
	sql(q{ALTER FOREIGN TABLE raw OPTIONS (retention '6 m')});
	wait_for($edge, 'SELECT count(*) FROM raw', 0);
	sql('ALTER FOREIGN TABLE raw OPTIONS (DROP retention)');
	is(undelete('raw', $since) . sql(q{SELECT FROM ced.refresh('daily'); SELECT ' ' || sum(n) FROM daily}), '1000 1000', '... and none twice');
}

# A backup knows cold segments by their ids.
{
	my $backup = PostgreSQL::Test::Cluster->new('backup');

	sql(join '', map { create($_, q{, keep_local '1 day'}) . "INSERT INTO $_ " . days_of_rows(30, 1, 2000) . "; INSERT INTO $_ " . days_of_rows(29, 1, 2000) . "; SELECT ced.sync('$_');" } qw(emptied merged));
	wait_for($edge, 'SELECT sum(cold_rows) FROM ced.tables', 8000);
	my $rows = digest($edge, 'merged');
	$edge->backup('base');
	sql(q{TRUNCATE emptied; ALTER FOREIGN TABLE merged OPTIONS (DROP keep_local); SELECT ced.compact('merged'); VACUUM ced.segment;
		  SELECT ced.sync('emptied'), ced.sync('merged')});
	is(archive('segments', 'emptied') . archive('segments', 'merged'), '01', 'cold segments have been removed, or fetched and merged');
	$backup->init_from_backup($edge, 'base');
	$backup->start;
	is(digest($backup, $_), $rows, "a backup reads the cold rows of a table that was $_") for qw(emptied merged);
	$backup->stop;
}

# A gateway's every commit removes rows, and rows are merged again and again.
{
	my $steps = $ENV{CED_LONG} ? 600 : 60;
	my $script = create('steady') . create('whole');

	for my $step (0 .. $steps - 1)
	{
		$script .= "INSERT INTO $_ SELECT timestamptz '2020-01-01Z' + i / 20 * interval '1 s', i % 20, hashint4(i) % 100000 / 4.0, 'n'
					FROM generate_series($step * 1000, $step * 1000 + 999) AS i;" for qw(steady whole);
		$script .= "DELETE FROM steady WHERE time < timestamptz '2020-01-01Z' + ($step - $steps / 4) * interval '47 s';";
		$script .= "SELECT ced.compact('steady'), ced.compact('whole');" if $step % 4 == 3;
		$script .= "SELECT ced.sync('steady'), ced.sync('whole');";
	}
	sql($script);
	my ($steady, $whole) = map { archive('charged_bytes', $_) } qw(steady whole);
	note "with history $steady bytes, without deletions $whole";
	cmp_ok(archive('rows', 'steady'), '<', $steps * 1000 / 3, 'most rows have been removed');
	cmp_ok($steady, '<=', 1.2 * $whole, 'live and removed rows take at most 1.2 times their own room');
	is(archive('history_bytes, history_since', 'whole'), '0|', 'merges alone leave no history');
	undelete('steady', '-infinity');
	is(digest($edge, 'steady'), digest($edge, 'whole'), 'all of them were kept');
}

{
	on_cloud(q{SELECT ced.drop_archive(path) FROM ced.archives WHERE path NOT LIKE '%readings'});
	like(($cloud->psql('postgres', "SET ROLE edge1; SELECT ced.purge_history('$PATH')"))[2], qr/permission denied/, 'an edge cannot purge');
	cmp_ok(on_cloud("SELECT ced.purge_history('$PATH', '$times[6]')"), '>', 0, 'a purge frees room');
	is(look_at($times[6]), $expected[6], '... and leaves what is later');
	on_cloud("ALTER FOREIGN TABLE past OPTIONS (SET as_of '$times[5]')");
	like(($cloud->psql('postgres', 'SELECT count(*) FROM past'))[2], qr/reaches back only to/, 'as_of does not answer from a part');
	on_cloud("SELECT ced.purge_history('$PATH')");
	is(archive('history_bytes, history_since'), '0|', 'a whole purge leaves nothing');

	sql(q{TRUNCATE readings; SELECT ced.sync('readings')});
	on_cloud(q{SELECT ced.allow_archive('edge1', 'root.plant.*', '200kB')});
	is(archive('history'), '1 year 2 days 00:00:03', 'a new quota leaves the length of the history');
	my $since;
	for my $round (1 .. 6)
	{
		$since = now();
		sql('TRUNCATE readings; INSERT INTO readings ' . days_of_rows(100 * $round, 10, 10000) . q{; SELECT ced.sync('readings')});
	}
	is(archive('rows, history_bytes > 0, charged_bytes <= 200 * 1024'), '10000|t|t', 'the oldest history gives way to new rows');
	like(error_of($edge, q{BEGIN; SELECT ced.undelete('readings', '-infinity')}), qr/WARNING.*reaches back only to/, 'undelete says so');
	is(sql("BEGIN; SELECT ced.undelete('readings', '$since')"), 10000, 'the latest is still there');
}

for my $bad ('30', '-1 day', 'long')
{
	like(($cloud->psql('postgres', "SELECT ced.allow_archive('edge1', 'root.plant.*', NULL, '$bad')"))[2], qr/invalid/, "history '$bad' is refused");
}

{
	my $visit = sub { sql('INSERT INTO readings ' . days_of_rows(1, 1, 1) . q{; SELECT ced.sync('readings')}) };

	on_cloud(q{SELECT ced.allow_archive('edge1', 'root.plant.*', NULL, '30 days')});
	$cloud->stop;
	my $clock = CedClock->new($cloud);
	$cloud->start;
	$visit->();    # stores the new uptime, which would otherwise explain the jump
	$clock->jump(CedClock::days(400));
	$visit->();
	is(archive('history_bytes > 0'), 't', 'a jump of the clock ends no history');
	$clock->jump(-CedClock::days(400));
	$clock->pass(CedClock::days(29));
	$visit->();
	is(archive('history_bytes > 0'), 't', 'it lasts for 29 days');
	on_cloud(q{SELECT ced.allow_archive('edge1', 'root.plant.*', NULL, 'forever')});
	$clock->pass(CedClock::days(2));
	$visit->();
	is(archive('history, history_bytes > 0'), '|t', '... or for ever');
	on_cloud(q{SELECT ced.allow_archive('edge1', 'root.plant.*', NULL, '30 days')});
	becomes($cloud, 'SELECT history_bytes FROM ced.archives', 0, 'after 31 days it ends, also without a commit');
}

sql('INSERT INTO readings ' . days_of_rows(2, 1, 10));
$cloud->stop;
like(error_of($edge, 'DROP FOREIGN TABLE readings'), qr/could not archive.*TRUNCATE public.readings/s, 'DROP fails during an outage');
is(error_of($edge, 'BEGIN; TRUNCATE readings; DROP FOREIGN TABLE readings; COMMIT'), '', '... unless the rows are given up');

done_testing();
