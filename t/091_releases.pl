# What the real releases 0.1 and 0.2 stored still opens, and no mix of versions gives a wrong answer.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedProxy;
use CedSession;
use CedTest qw(new_node upgrade_node link_edge talk_to sql on_both error_of eventually becomes log_count load_readings digest_query scan_report same_as_heap $START);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => "the releases are built from the repository's history, which is not here"
  if !$ENV{CED_0_1_POSTGRES} || !$ENV{CED_0_2_POSTGRES};

my %release = ('0.1' => [ install_path => $ENV{CED_0_1_POSTGRES} ], '0.2' => [ install_path => $ENV{CED_0_2_POSTGRES} ]);
my $quiet = "ced.maintenance_delay = -1\nautovacuum = off";
my $read_version = q{SELECT extversion FROM pg_extension WHERE extname = 'ced_fdw'};
my $to_cloud = 'SET ced.placement = cloud';
my $fresh = new_node('fresh', conf => $quiet);
my $version = $fresh->safe_psql('postgres', $read_version);
my $objects = slurp_file('t/lib/extension.sql');
my @fresh_objects = split /\n/, $fresh->safe_psql('postgres', $objects);
my %clouds = ('0.1' => new_node('cloud_1', @{ $release{'0.1'} }), '0.2' => archiving_cloud(@{ $release{'0.2'} }));

$_->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')}) for $fresh, $clouds{'0.1'};

# Passes if the queries give the heap's rows, and the cloud scans all of their chunks or none.
sub scans_on
{
	my ($tier, $node, $name, @queries) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $session = CedSession->new($node);

	$session->run($to_cloud);
	my @results = map { $session->compare($_) } @queries;
	$session->quit;
	return is_deeply([ map { [ !!$_->{same}, $_->{edge} > 0, $_->{cloud} > 0 ] } @results ],
		[ ([ 1, $tier eq 'edge', $tier eq 'cloud' ]) x @queries ], "$name: the $tier scans");
}

sub is_whole
{
	my ($node, $name, @tables) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	same_as_heap($node, "TABLE $_", 'SET ced.placement = edge', "$name: $_") for @tables;
	return is($node->safe_psql('postgres', 'SELECT count(*) FROM ced.tables AS t, ced.verify(t.relation)'),
		0, "$name: nothing is damaged");
}

sub dump_restores
{
	my ($node, $database, @tables) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], "$database: the release dumps");
	$fresh->safe_psql('postgres', "CREATE DATABASE $database");
	$fresh->command_ok([ 'pg_restore', '--exit-on-error', '-d', $database, $dump ], 'the dump restores');
	is($fresh->safe_psql($database, digest_query("TABLE $_")), $node->safe_psql('postgres', digest_query("TABLE ${_}_heap")), "with $_")
	  for @tables;
	return;
}

sub upgrades
{
	my ($node, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	upgrade_node($node);
	return is_deeply([ split /\n/, $node->safe_psql('postgres', $objects) ],
		\@fresh_objects, "$name: the first session finds the objects of a fresh installation");
}

# An edge of release 0.1, followed by a standby that already has the new library
my $first = new_node('first', @{ $release{'0.1'} }, allows_streaming => 1, conf => $quiet);
my @views = qw(segments tables links pressure activity totals registry);
my @queries = (
	q{SELECT * FROM readings WHERE rpm < 300 AND device LIKE '%-1'},
	q{SELECT device, date_bin('1 min', time, '2000-01-01'), count(temp), sum(rpm), max(temp), ced.last(temp, time)
	  FROM readings WHERE rpm <> 7 GROUP BY 1, 2},
	'SELECT time, price FROM readings WHERE price BETWEEN 20.005 AND 30 OR price > 1e9',
	'SELECT rpm / 100, sum(price), min(price), max(price), sum(tax) FROM readings GROUP BY 1',
	'SELECT extract(minute FROM time), sum(CASE WHEN temp > 50 THEN rpm END) FROM readings GROUP BY 1');

talk_to($first);

sub use_cloud { return sql(sprintf q{ALTER SERVER plant OPTIONS (SET port '%d')}, shift->port) }

sub columns_of_views
{
	return map { sql("SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'ced.$_'::regclass") } @views;
}

$first->backup('empty');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($first, 'empty', has_streaming => 1);
$standby->start;

link_edge($first, $fresh->port);
load_readings($first, rows => 5000, batches => 2);
sql(q{CREATE TABLE readings_parts_heap (time timestamptz NOT NULL, n int);
	  CREATE TABLE readings_parts (LIKE readings_parts_heap) PARTITION BY LIST (n);
	  CREATE FOREIGN TABLE part_1 PARTITION OF readings_parts FOR VALUES IN (1) SERVER plant OPTIONS (sync 'off');
	  CREATE FOREIGN TABLE part_2 PARTITION OF readings_parts DEFAULT SERVER plant OPTIONS (sync 'off');
	  CREATE VIEW my_tables AS TABLE ced.tables;
	  CREATE VIEW my_links AS TABLE ced.links;
	  CREATE VIEW my_segments AS TABLE ced.segments;
	  ALTER SERVER plant OPTIONS (ADD sslmode 'disable', ADD gssencmode 'disable')});
on_both(
	$first, q{ALTER TABLE readings ADD gone int, ADD price numeric(10, 2), ADD ratio numeric, ADD labels jsonb;
	  UPDATE readings SET price = CASE rpm WHEN 3 THEN 'NaN' WHEN 4 THEN NULL ELSE rpm / 7.0 - 9 END,
		  ratio = rpm / 7.0, labels = jsonb_build_object(device, rpm % 3);
	  ALTER TABLE readings DROP gone, ADD tax numeric(4, 1) DEFAULT 19.5;
	  DELETE FROM readings WHERE temp < 5;
	  INSERT INTO readings_parts SELECT time, rpm % 3 FROM readings;
	  INSERT INTO readings_parts VALUES ('2030-01-01', 1), ('2030-01-02', 2)});
is(sql("$read_version; SELECT bool_or(file IS NULL), bool_or(file IS NOT NULL), bool_or(deleted_rows > 0) FROM ced.segments"),
	"0.1\nt|t|t", 'release 0.1 has stored small segments, files and deletions');
$first->wait_for_catchup($standby);
like(error_of($standby, 'TABLE readings'), qr/57P03: .* has version 0\.1.*Give the primary/s, 'the standby waits for its primary');

dump_restores($first, 'from_0_1', qw(readings readings_parts));

like(error_of($first, q{SELECT ced.sync('readings')}), qr/does not know this kind of request/, "a new cloud refuses a 0.1 edge's uploads");
scans_on('edge', $first, 'a 0.1 edge with a new cloud', @queries[ 0, 1 ]);
use_cloud($clouds{'0.1'});
sql(q{SELECT ced.sync('readings'); ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC});

my @old_columns = columns_of_views();
upgrades($first, 'from 0.1');
is_whole($first, 'after a crash of 0.1', qw(readings readings_parts));
$first->wait_for_catchup($standby);
is_whole($standby, "from 0.1's WAL", qw(readings readings_parts));
$standby->stop;
is(sql(q{SELECT rows, server, EXISTS (TABLE my_segments) FROM my_tables JOIN my_links USING (server)
		 WHERE relation = 'readings'::regclass}),
	sql('SELECT count(*) FROM readings_heap') . '|plant|t', "users' views on ours survive");
my @new_columns = columns_of_views();
like($new_columns[$_], qr/^\Q$old_columns[$_]\E\b/, "ced.$views[$_] starts with the columns that it had") for keys @views;

# That edge is now ahead of two clouds.
on_both($first, q{INSERT INTO readings SELECT time + interval '1 day', device, temp, rpm, price, ratio, labels FROM readings});
sql(q{CREATE FOREIGN TABLE kept (time timestamptz) SERVER plant OPTIONS (sync 'archive', path 'root.plant.first.kept');
	  INSERT INTO kept VALUES (now())});
my $proxy;
for my $old (sort keys %clouds)
{
	my $refusal = qr/the cloud has ced_fdw \Q$old\E, and must be upgraded/;

	use_cloud($proxy = CedProxy->new($clouds{$old}->port));
	scans_on('edge', $first, "a $old cloud", @queries);
	like(scan_report($first, $queries[0], $to_cloud)->{Reasons}, $refusal, 'EXPLAIN says why');
	like(sql('SELECT healthy, cloud_version, last_error FROM ced.links'), qr/^f\|\Q$old\E\|$refusal/, 'so does ced.links');
	like(error_of($first, "SELECT $_"), $refusal, "and $_") for q{ced.ping('plant')}, q{ced.sync('readings')}, q{ced.sync('kept')};
	is($proxy->count('lease'), 0, 'it is sent no scan');
}
is($clouds{'0.2'}->safe_psql('postgres', 'SELECT count(*) FROM ced.archives'), 0, 'and starts no archive');

# Behind a pooler, a new cloud may answer the probe and an old one get the lease.
use_cloud($proxy = CedProxy->new($clouds{'0.1'}->port));
$proxy->faults({ on => 'probe', do => 'append', fields => [ 14 => 1000 ] });
scans_on('edge', $first, 'a lease that reaches a 0.1 cloud', $queries[-1]);
cmp_ok($proxy->count('lease'), '>', 0, 'was sent');
$proxy->faults;

upgrades($clouds{'0.1'}, 'a cloud from 0.1');
sql(q{SELECT ced.sync('readings')});
is(sql('SELECT healthy, cloud_version FROM ced.links'), "t|$version", "the edge notices the cloud's new version");
scans_on('cloud', $first, 'segments of 0.1 beside new ones', @queries);

# What a still newer edge might send
for my $case (
	[ 'an unknown field', 'does not know a part of the Request', do => 'append', fields => [ 99 => 1 ] ],
	[ 'an unknown lease mode', 'does not know a part of the Lease', do => 'append', fields => [ 4 => [ 1 => 7 ] ] ],
	[ 'an unknown field deep in a spec', 'does not know a part of the Limit', do => 'rewrite', with => 'spec' ],
	[ 'a higher level', 'too old for the request', do => 'append', fields => [ 15 => 1000 ] ])
{
	my ($name, $reason, %fault) = @$case;

	$proxy->faults({ on => 'lease', side => 'request', %fault });
	my $report = scan_report($first, $queries[1], $to_cloud);

	like("$report->{'Cloud Chunks'} $report->{Reasons}", qr/^0 .*$reason/, "a cloud refuses $name");
}
on_both($first, 'UPDATE readings SET price = price + 1 WHERE rpm = 12; DELETE FROM readings WHERE rpm = 13');
sql(q{SELECT ced.compact('readings')});
is_whole($first, 'changed and merged', 'readings');
$_->stop for $first, $clouds{'0.1'};

# A dump of release 0.2, and pg_upgrade straight from that release
my $before = new_node('before', @{ $release{'0.2'} }, conf => $quiet);
my $after = PostgreSQL::Test::Cluster->new('after');

link_edge($before);
load_readings($before, batches => 1);
dump_restores($before, 'from_0_2', 'readings');
$_->stop for $before, $fresh;
$after->init(extra => [ '--encoding=UTF8', '--locale=C.UTF-8' ]);
$after->append_conf('postgresql.conf', "shared_preload_libraries = 'ced_fdw'");
ok( IPC::Run::run(
		[   'pg_upgrade', '--no-sync', '-b', $before->config_data('--bindir'), '-d', $before->data_dir, '-D', $after->data_dir,
			'-p', $before->port, '-P', $after->port, '-s', $after->basedir, '-O', '-c ced.upgrade_from=' . $before->data_dir
		],
		init => sub { chdir $after->basedir; delete $ENV{PGHOST} }),
	'pg_upgrade copies the objects of 0.2');
$after->start;
is($after->safe_psql('postgres', $read_version), $version, 'the first start updates them');
is_whole($after, 'after pg_upgrade', 'readings');
$after->stop;

# An edge of release 0.2 with a key, a rollup, an archive and cold rows.  Its cloud is upgraded first.
my $cloud = $clouds{'0.2'};
my $second = gateway('second', $cloud->port, q{, duplicates 'ignore', keep_local '10 days'},
	@{ $release{'0.2'} }, conf => "ced.maintenance_delay = 10ms\nced.archive_delay = 10ms");
my $daily = q{SELECT date_bin('1 day', time, '2000-01-01') AS day, tag, count(*) AS n, sum(v) AS total FROM readings GROUP BY 1, 2};
my $cold = q{SELECT cold_rows FROM ced.tables WHERE relation = 'readings'::regclass};
my @cold_queries = ('SELECT * FROM readings WHERE v < 100', $daily, 'SELECT tag, sum(CASE WHEN v > 0 THEN v END) FROM readings GROUP BY 1');

sub archives
{
	my ($name, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	on_both($second, $sql);
	$second->safe_psql('postgres', q{SELECT ced.sync('readings')});
	return is(digest($cloud, 'fleet'), digest($second, 'readings_heap'), "$name: the archive has every row");
}

sub add_days { return 'INSERT INTO readings ' . days_of_rows(shift, 3, 10_000) }

$second->safe_psql('postgres', "CREATE TABLE readings_heap ($COLUMNS); SELECT ced.create_rollup('daily', \$\$$daily\$\$)");
$second->safe_psql('postgres', q{
	CREATE FOREIGN TABLE brief (time timestamptz) SERVER plant OPTIONS (retention '1 day', sync 'off');
	SELECT ced.create_rollup('counts', 'SELECT time::date, count(*) FROM brief GROUP BY 1');
	INSERT INTO brief VALUES ('2020-01-01 10:00Z'), ('2020-01-01 11:00Z'); SELECT ced.refresh('counts')});
archives('0.2 on both tiers', add_days(30));
becomes($second, $cold, 10_000, 'old rows go cold');
becomes($second, 'SELECT count(*) FROM brief', 0, 'and others expire');
upgrades($cloud, 'a cloud from 0.2');
is(digest($cloud, 'fleet'), digest($second, 'readings_heap'), 'it has kept the archive');

archives('a 0.2 edge with a new cloud', add_days(20));
becomes($second, $cold, 20_000, 'more rows go cold');
scans_on('edge', $second, 'cold rows of a 0.2 edge', @cold_queries);
like(scan_report($second, $cold_queries[0], $to_cloud)->{Reasons}, qr/too new for the request/, 'because its leases are refused');
my $before_deletion = $cloud->safe_psql('postgres', 'SELECT now()');
my $deleted = $second->safe_psql('postgres', 'SELECT count(*) FROM readings_heap WHERE tag = 1 AND v > 0');
archives('its changes to cold rows', 'DELETE FROM readings WHERE tag = 1 AND v > 0; ' . add_days(5));
on_both($second, qq{INSERT INTO readings VALUES (date_trunc('hour', $START), 7, 1, 'unsent')});

my $log_start = -s $second->logfile;
upgrades($second, 'from 0.2');
is_whole($second, 'after a crash of 0.2', 'readings');
cmp_ok($second->safe_psql('postgres', $cold), '>', 0, 'some rows are still cold');
same_as_heap($second, $_, $to_cloud, 'a scan of cold rows') for @cold_queries;
cmp_ok(scan_report($second, $cold_queries[0], $to_cloud)->{'Cloud Chunks'}, '>', 0, 'moves again');
my $latest = 'SELECT tag, max(time), ced.last(v, time) FROM readings GROUP BY 1';
eventually(sub { scan_report($second, $latest)->{'Cloud Chunks'} }, 0, 'latest values come to need none of them');
same_as_heap($second, $latest, '', 'and are right');
$second->safe_psql('postgres', 'INSERT INTO readings SELECT time, tag, -1, note FROM readings_heap WHERE v < -24000');
same_as_heap($second, 'TABLE readings', '', 'the key still holds');
archives('both upgraded', 'UPDATE readings SET v = v + 1 WHERE tag = 2');
is($second->safe_psql('postgres', "BEGIN; SELECT ced.undelete('readings', '$before_deletion'); ROLLBACK"),
	$deleted, 'the cloud has kept what the 0.2 edge deleted');
$second->safe_psql('postgres', q{SELECT ced.refresh('daily')});
is(digest($second, 'daily', '*'), $second->safe_psql('postgres', digest_query($daily =~ s/readings/readings_heap/r)),
	'the rollup has followed throughout');
is(log_count($second, qr/ERROR: |WARNING: /, $log_start), 0, 'nothing has failed, in the background either');

$second->safe_psql('postgres', q{INSERT INTO brief VALUES ('2020-01-01 12:00Z'), ('2020-01-02 12:00Z')});
becomes($second, q{SELECT (SELECT array_agg(count ORDER BY time) FROM counts), (SELECT array_agg(time::date) FROM brief), last_error
	FROM ced.rollups WHERE relation = 'counts'::regclass},
	'{2,1}|{2020-01-01}|window 2020-01-01: it is frozen, and has new rows', 'a window that 0.2 has frozen keeps its figure, and a late row');

done_testing();
