# Rows go cold only while the cloud has them, and waiting for the cloud holds up no INSERT.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest);
use CedProxy;
use CedSession;
use CedTest qw(talk_to sql error_of eventually becomes set_conf);
use Test::More;

my $cloud = archiving_cloud();
my $proxy = CedProxy->new($cloud->port, 1);
my $edge = gateway('edge', $proxy->port, q{, duplicates 'ignore'},
	conf => "ced.archive_delay = -1\nced.maintenance_delay = 10ms\nced.cloud_timeout = 10min");
my $sync = q{SELECT ced.sync('readings')};
my $cold = 'SELECT cold_rows > 0 FROM ced.tables';
my $drop = q{SELECT ced.drop_archive('root.plant.gw1.readings')};

talk_to($edge);

sub options { return sql("ALTER FOREIGN TABLE readings OPTIONS ($_[0])") }

sub stays_on_disk
{
	my ($option, $value, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	options("$option '$value'");
	becomes($edge, q{SELECT reason ~ 'not confirmed' FROM ced.jobs WHERE job = 'archive'}, 't', "$option asks the cloud $when");
	is(sql($cold), 'f', 'and keeps the rows');
	return options("DROP $option");
}

sql('INSERT INTO readings ' . days_of_rows(30, 10, 60_000) . "; $sync");
my $rows = digest($edge, 'readings');

$cloud->safe_psql('postgres', $drop);
stays_on_disk(keep_local => '1 day', 'after ced.drop_archive');
sql($sync);
options(q{SET sync 'off'});
$cloud->safe_psql('postgres', $drop);
options(q{SET sync 'archive'});
stays_on_disk(max_size => '64kB', 'after a time without an archive');
sql($sync);
$proxy->cut_all({ do => 'refuse' });
stays_on_disk(keep_local => '1 day', 'while it is down');
$proxy->faults;

set_conf($edge, 'ced.archive_delay', '10ms');
becomes($edge, 'SELECT count(*) FROM ced.jobs', 0, 'the archiver finds it again');
$cloud->safe_psql('postgres', $drop);
eventually(sub { digest($cloud, 'fleet') }, $rows, 'an idle table notices that its archive is gone');

$proxy->faults({ do => 'stall', on => 'deposit', at => 0 });
sql(q{INSERT INTO readings VALUES (now(), 3, 0, 'sent')});
eventually(sub { $proxy->count('faults') > 0 }, 1, 'the archiver waits for the cloud');
is(error_of($edge, q{SET lock_timeout = '20s'; INSERT INTO readings VALUES (now(), 3, 0, 'next'); ALTER FOREIGN TABLE readings ADD x int}),
	'', 'an INSERT does not, nor does a change of columns');
$proxy->faults;
eventually(sub { digest($cloud, 'fleet') }, digest($edge, 'readings'), 'and the archive then has both rows');

options(q{max_size '64kB'});
becomes($edge, $cold, 't', 'confirmed rows go cold');

my $other = CedSession->new($edge);
for my $statement ('UPDATE readings SET v = v + 1 WHERE tag = 1', 'DELETE FROM readings WHERE tag = 2')
{
	$proxy->faults({ do => 'stall', on => 'download', at => 0 });
	$other->start("$statement AND note <> 'new';");
	eventually(sub { $proxy->count('faults') > 0 }, 1, "$statement waits for the cloud");
	is(error_of($edge, q{SET lock_timeout = '20s'; INSERT INTO readings VALUES (now(), 1, 0, 'new')}), '', 'a keyed INSERT does not');
	$proxy->faults;
	$other->finish;
}

$rows = sql('SELECT count(*), sum(v) FROM readings');
$other->run('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql("DELETE FROM readings; $sync");
is($other->sql('SELECT count(*), sum(v) FROM readings'), $rows, 'an older snapshot still reads what the cap had sent away');
$cloud->safe_psql('postgres', $drop);
like($other->sql('SELECT sum(v) FROM readings WHERE tag = 1'), qr/is missing from archive.*ced.drop_segment/s, 'a lost segment is no outage');
$other->quit;

# These keys are more than the statement can keep in memory.
sql(q{
	CREATE FOREIGN TABLE wide (time timestamptz NOT NULL, tag int, v float8) SERVER plant
		OPTIONS (series_columns 'tag', duplicates 'replace', path 'root.plant.gw1.wide', sync 'archive', keep_local '1 day');
	INSERT INTO wide SELECT timestamptz '2020-01-01' + i / 100 * interval '1 min', i % 100, random() FROM generate_series(0, 499999) AS i});
becomes($edge, q{SELECT cold_rows FROM ced.tables WHERE relation = 'wide'::regclass}, 500_000, 'a larger table goes cold');
set_conf($edge, 'ced.maintenance_delay', -1);
$proxy->faults;
sql(q{SET maintenance_work_mem = '4MB';
	INSERT INTO wide SELECT timestamptz '2020-01-01' + (hashint4(i) & 4095) * interval '1 min', i % 100, 0 FROM generate_series(1, 2000) AS i});
cmp_ok($proxy->count('reply_total'), '<', sql(q{SELECT 1.2 * cold_bytes FROM ced.tables WHERE relation = 'wide'::regclass}),
	'corrections in no order download it once');

done_testing();
