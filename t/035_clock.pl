# No jump of a clock drops, freezes or evicts a row early, and none stops retention for good.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud);
use CedClock qw(days to_year);
use CedSession;
use CedTest qw(new_node link_edge talk_to sql error_of becomes);
use Test::More;

my $conf = "ced.maintenance_delay = 10ms\nced.archive_delay = 10ms";
my $edge = new_node('edge', conf => $conf, allows_streaming => 1);
my $clock = CedClock->new($edge);

talk_to($edge);

# Row n is n days and a half old by the true time.
sub create
{
	my ($table, $options) = @_;
	return qq{CREATE FOREIGN TABLE $table (time timestamptz NOT NULL, n int) SERVER plant OPTIONS ($options);
		INSERT INTO $table SELECT to_timestamp($^T) - (n + 0.5) * interval '24 hours', n FROM generate_series(0, 29) AS n;};
}

# Ends once retention has run, which the loss of an ancient row proves.
my $await_retention = q{SET statement_timeout = '3min'; INSERT INTO r VALUES ('1900-01-01Z', NULL);
	DO 'BEGIN WHILE (SELECT count(*) > count(n) FROM r) LOOP PERFORM pg_sleep(0.005); END LOOP; END';};

# The first run may have read the clock before it was changed.
sub keeps
{
	my ($expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(sql($await_retention x 2 . 'SELECT count(*) FILTER (WHERE n >= 0), count(*) FILTER (WHERE n < 0) FROM r'),
		$expected, $name);
}

my $retention = q{retention '720 hours'};
my $waits = q{SELECT count(*) FROM ced.jobs WHERE job = 'clock' AND state = 'put off'};
my $stamped = 'INSERT INTO r VALUES (now(), -1)';

link_edge($edge);
sql(create('r', $retention));
keeps('30|0', 'all rows are within their retention');
$edge->backup('early');

for my $jump (to_year(2106), days(2), -days(400), to_year(1970))
{
	for my $how ('jump', abs $jump > days(400) ? 'boot' : ())
	{
		$clock->$how($jump);
		keeps('30|0', "a $how by $jump s costs no row");
		$clock->$how(-$jump);
	}
}
keeps('30|0', 'nor does the way back');
becomes($edge, $waits, 0, 'after which nothing waits');

$clock->boot(to_year(1970));
sql($await_retention);
becomes($edge, $waits, 0, 'an unset clock is no trouble while no row is due');
$clock->pass(days(2));
keeps('30|0', 'it drops nothing');
becomes($edge, q{SELECT reason ~ 'clock is set' FROM ced.jobs}, 't', 'and ced.jobs says so');
$clock->jump(days(2) - $clock->ahead);
keeps('28|0', 'its uptime counts once it is set');

# A clock is ahead for so long that its own rows expire.  The true ones of their window come later.
sql(q{CREATE FOREIGN TABLE brief (time timestamptz, n int) SERVER plant OPTIONS (retention '1 hour', duplicates 'error');
	  SELECT ced.create_rollup('sums', $$SELECT date_trunc('minute', time) AS time, sum(n) FROM brief GROUP BY 1$$);
	  SELECT ced.create_rollup('lists', $$SELECT date_trunc('minute', time) AS time, array_agg(n) FROM brief GROUP BY 1$$)});
$clock->jump(days(10));
my $early = sql("$await_retention; $await_retention; INSERT INTO brief VALUES (now(), 1) RETURNING time");
sql(q{SELECT ced.refresh('sums'), ced.refresh('lists')});
$clock->pass(days(0.1));
becomes($edge, q{SELECT count(*) FROM ced.rollups WHERE folded <> '{}'}, 2, 'a window loses its rows under a clock that is ahead');
$clock->jump(-days(10));
keeps('28|0', 'the clock is corrected');
sql(qq{INSERT INTO brief VALUES ('$early', 100); SELECT ced.refresh('sums'), ced.refresh('lists')});
is(sql('SELECT sum, array_agg FROM sums, lists; DROP FOREIGN TABLE sums, lists, brief'), '101|{100}', 'and the window counts its true rows');

# A year without power, or a clock that is a year ahead: the same rows may go.
$clock->boot(days(365));
sql($stamped);
keeps('28|1', 'a year later, no row has gone');
becomes($edge, q{SELECT abs(substring(reason FROM 'until (.*?),')::date - current_date - 28) <= 1 FROM ced.jobs WHERE job = 'clock'},
	't', 'ced.jobs says until when they stay');
$clock->pass(days(10));
keeps('18|1', 'they go as the machine runs');
sql($stamped);
$clock->pass(days(21));
keeps('0|1', 'and so do new ones, on time');
becomes($edge, $waits, 0, 'the gateway has caught up');

# More nights without power than are remembered one by one
my $session = CedSession->new($edge);
for (1 .. 70)
{
	$clock->jump(days(0.75));
	$session->run("$stamped; $await_retention");
	$clock->pass(days(0.25));
}
$session->quit;
keeps('0|70', 'nights do not count');
$clock->pass(days(31));
keeps('0|0', 'and do not keep a row for long');

sql(q{INSERT INTO r VALUES (now() - interval '200 days', -1); CREATE ROLE someone});
keeps('0|1', 'a row from the skipped time stays');
like(error_of($edge, 'SET ROLE someone; SELECT ced.trust_clock()'), qr/42501/, 'not everyone may vouch for the clock');
sql('SELECT ced.trust_clock()');
keeps('0|0', 'a superuser may');

# The window of the true present must stay open, although a wrong clock has left it behind.
sql(q{CREATE FOREIGN TABLE brief (time timestamptz) SERVER plant OPTIONS (retention '1 hour');
	  SELECT ced.create_rollup('wide', $$SELECT date_bin('1000 days', time, '2000-01-01Z') AS time, count(*) FROM brief GROUP BY 1$$)});
$clock->jump(days(1000) - sql(q{SELECT extract(epoch FROM now() - '2000-01-01Z')::bigint}) % days(1000) + days(1));
sql(q{SELECT ced.trust_clock(); INSERT INTO brief VALUES (now() - interval '2 hours'); SELECT ced.refresh('wide')});
$clock->jump(days(3000));
sql(q{INSERT INTO brief VALUES ('1900-01-01Z')});
becomes($edge, 'SELECT count(*) FROM brief', 0, 'retention runs after a jump');
sql(q{INSERT INTO brief VALUES (now() - interval '3000 days'); SELECT ced.refresh('wide')});
is(sql(q{SELECT count FROM wide WHERE time > '2000-01-01Z'}), 2, 'and the window goes on counting');
$edge->stop;

for my $standby (0, 1)
{
	my $source = $edge;

	$edge = PostgreSQL::Test::Cluster->new("copy$standby");
	talk_to($edge);
	$edge->init_from_backup($source, 'early');
	$edge->set_standby_mode if $standby;
	$clock = CedClock->new($edge, days(40));
	$edge->start;
	$edge->promote if $standby;
	keeps('30|0', ($standby ? 'a promoted standby' : 'a restored backup') . ' does not believe a clock that is ahead');
	$clock->pass(days(5));
	keeps('25|0', 'and goes on');
	$edge->stop;
	$edge = $source;
	talk_to($edge);
}

# As after an upgrade, no clock is stored.
$edge = new_node('upgraded', conf => 'ced.maintenance_delay = -1');
talk_to($edge);
link_edge($edge);
sql(create('r', $retention));
is(sql('SELECT count(*) FROM ced.clock'), 0, 'a database has rows and no stored clock');
$edge->stop;
$edge->append_conf('postgresql.conf', $conf);
$clock = CedClock->new($edge, days(40));
$edge->start;
keeps('30|0', 'it goes by the time of its last run');

# The control file has the wrong time too.
for my $year (1970, 2106)
{
	$clock->boot(to_year($year) - $clock->ahead);
	sql('DROP EXTENSION ced_fdw CASCADE');
	$edge->restart;
	sql('CREATE EXTENSION ced_fdw');
	link_edge($edge);
	sql(create('r', $retention) . q{INSERT INTO r VALUES ('1900-01-01Z', NULL)});
	becomes($edge, $waits, 1, "a first start in $year waits");
	$clock->jump(-$clock->ahead);
	keeps('30|0', 'and has all rows when the clock is corrected');
	$clock->jump(days(40));
	keeps('30|0', 'also after another jump');
}
$edge->stop;

my $cloud = archiving_cloud();
my $cloud_clock = CedClock->new($cloud);
my $cold = q{SELECT cold_rows FROM ced.tables WHERE relation = 'kept'::regclass};

$edge = new_node('linked', conf => $conf);
talk_to($edge);
$clock = CedClock->new($edge);
link_edge($edge, $cloud->port);
sql(    create('r', "$retention, sync 'off'")
	  . create('kept', q{keep_local '720 hours', sync 'archive', path 'root.plant.gw.kept'})
	  . q{SELECT ced.sync('kept')});

for my $case ([ $clock, 'edge' ], [ $cloud_clock, 'cloud' ])
{
	my ($wrong, $name) = @$case;

	$wrong->jump(days(365));
	sql(q{SELECT ced.ping('plant')});
	keeps('30|0', "a jump of the $name alone drops no row");
	is(sql($cold), 0, 'and makes none cold');
	$wrong->jump(-days(365));
}

# The edge stays two hours ahead until the true time is one that it has left behind.
sql(q{CREATE FOREIGN TABLE brief (time timestamptz) SERVER plant OPTIONS (retention '1 hour', sync 'off');
	  SELECT ced.ping('plant')});
$clock->jump(7200);
sql($await_retention x 2);
$_->pass(9000) for $cloud_clock, $clock;
sql(q{SELECT ced.ping('plant'); INSERT INTO brief VALUES (now() - interval '2 hours');} . $await_retention x 2);
is(sql('SELECT count(*) FROM brief; DROP FOREIGN TABLE brief'), 1, 'a row that is new by the cloud stays');

$cloud_clock->jump(days(10));
$clock->boot(days(365) - 7200);
keeps('20|0', 'of two clocks that have jumped, the earlier counts');
$cloud_clock->jump(days(355));
sql(q{SELECT ced.ping('plant')});
keeps('0|0', 'a gateway that was off catches up when its cloud agrees');
sql(q{INSERT INTO kept VALUES (now(), -1)});
becomes($edge, $cold, 30, 'also with keep_local');
becomes($edge, $waits, 0, 'and nothing waits');

$clock->jump(to_year(1970) - $clock->ahead);
keeps('0|0', 'the clock goes back to 1970');
sql(q{ALTER FOREIGN TABLE kept OPTIONS (SET keep_local '721 hours')});
is(sql($cold), 30, 'which does not fetch the archive');

# A cold segment that has left an archive stays on the cloud for a while.
my $commit = q{INSERT INTO kept VALUES (now(), -1); SELECT ced.sync('kept')};
my $loose = q{SELECT count(*) > 0 FROM ced.archived WHERE expires > '2024-01-01' AND rows = 30};

$clock->jump($cloud_clock->ahead - $clock->ahead);
sql(q{DELETE FROM kept WHERE n >= 0; SELECT ced.sync('kept')});
$cloud_clock->jump(days(400));
sql($commit);
is($cloud->safe_psql('postgres', $loose), 't', 'a jump of the cloud does not end that');

# History ages by the cloud's steady clock, which its earlier jumps have left a year behind.
$cloud_clock->pass(days(365 + 40));
sql($commit);
is($cloud->safe_psql('postgres', $loose), 'f', 'its uptime does');

done_testing();
