# The way from the real release 0.1 to this version, and both mixed pairs of edge and cloud.
use strict;
use warnings;

use CedLinkTest qw(eventually log_count);
use CedProxy;
use CedTest qw(new_node link_edge load_readings scan_report same_as_heap);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => "release 0.1 is built from the repository's history, which is not here" if !$ENV{CED_0_1_POSTGRES};

my @old = (install_path => $ENV{CED_0_1_POSTGRES});
my %clouds = (old => new_node('old_cloud', @old), new => new_node('new_cloud'));
my $edge = new_node('edge', @old, allows_streaming => 1, conf => 'ced.maintenance_delay = -1');
my $version = $clouds{new}->safe_psql('postgres', q{SELECT extversion FROM pg_extension WHERE extname = 'ced_fdw'});
my @tables = qw(readings readings_parts);
my @views = qw(segments tables links pressure activity totals registry);

# What release 0.1 moves to a cloud
my %movable = (
	'all columns' => q{SELECT * FROM readings WHERE rpm < 300 AND device LIKE '%-1'},
	'one series' => q{SELECT time, temp FROM readings WHERE device = 'press-2' AND temp > 50},
	windows => q{SELECT device, date_bin('1 min', time, '2000-01-01'), count(temp), sum(rpm), avg(temp), max(temp),
				 round(variance(temp)::numeric, 3), ced.last(temp, time) FROM readings WHERE rpm <> 7 GROUP BY 1, 2},
	'local hours' =>
	  q{SELECT date_trunc('hour', time, 'Asia/Kolkata'), min(temp) FROM readings WHERE rpm <> 7 GROUP BY 1},
	'a count of numerics' => 'SELECT device, count(price) FROM readings WHERE rpm <> 7 GROUP BY 1',
	'numerics that are not NULL' => 'SELECT time, price, tax FROM readings WHERE price IS NOT NULL AND rpm < 300',
	'a join' => q{SELECT line, count(*), avg(rpm) FROM readings JOIN (VALUES ('press-1', 'A'), ('press-2', 'A'), ('press-3', 'B'))
				  AS lines (device, line) USING (device) WHERE rpm <> 7 GROUP BY 1},
	'a limit' => 'SELECT time, price FROM readings WHERE rpm < 300 ORDER BY time DESC LIMIT 2000');

# What computes with numerics, some of which are NaN
my @numerics = (
	'SELECT time, price FROM readings WHERE price BETWEEN 20.005 AND 30 OR price > 1e9',
	'SELECT rpm / 100, sum(price), avg(price), min(price), max(price), sum(tax) FROM readings GROUP BY 1',
	'SELECT price, count(*) FROM readings WHERE rpm < 50 GROUP BY 1');

# What an engine of level 1 cannot run
my @level_2 = (
	'SELECT rpm FROM readings ORDER BY rpm DESC LIMIT 5',
	'SELECT extract(minute FROM time), sum(CASE WHEN temp > 50 THEN rpm END) FROM readings GROUP BY 1');

# What needs the SQL objects of this version
my @features = map { "BEGIN; CREATE FOREIGN TABLE later $_; ROLLBACK" }
  q{(time timestamptz) SERVER plant OPTIONS (max_size '1GB')},
  q{(time bigint) SERVER plant OPTIONS (time_column 'time', time_unit 's')},
  q{(time timestamptz) SERVER plant OPTIONS (sync 'archive')};

sub sql { return $edge->safe_psql('postgres', shift) }

# Runs statements on a table and on its heap twin.
sub on_both
{
	my ($sql) = @_;

	return sql("$sql;" . $sql =~ s/\b(readings(?:_parts)?)\b/$1_heap/gr);
}

sub has_all_rows
{
	my ($node, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	same_as_heap($node, "TABLE $_", 'SET ced.placement = edge', "$name: $_") for @tables;
	return is($node->safe_psql('postgres', 'SELECT count(*) FROM ced.tables AS t, ced.verify(t.relation)'),
		0, "$name: nothing is damaged");
}

sub use_cloud
{
	my ($cloud) = @_;

	return sql(sprintf q{ALTER SERVER plant OPTIONS (SET port '%d'); SELECT ced.sync('readings')}, $cloud->port);
}

sub moves_all
{
	my ($pair) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $session = CedLinkTest->session($edge);

	for my $name (sort keys %movable)
	{
		my @results;

		for my $mode (qw(pages results))
		{
			$session->run("SET ced.placement = cloud; SET ced.transmission = $mode");
			my $result = $session->compare($movable{$name});

			push @results, [ @$result{qw(same edge fallbacks)}, $result->{cloud} > 0 ];
		}
		is_deeply(\@results, [ ([ 1, 0, 0, 1 ]) x 2 ], "$pair: $name")
		  or diag(scan_report($edge, $movable{$name}, 'SET ced.placement = cloud')->{Reasons});
	}
	return $session->quit;
}

sub restores
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $node = $clouds{new};

	$edge->command_ok([ 'pg_dump', '-Fc', '-f', $file, 'postgres' ], "$name is made");
	$node->safe_psql('postgres', 'DROP DATABASE IF EXISTS restored; CREATE DATABASE restored');
	$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $file ], "$name restores");
	for my $table (@tables)
	{
		my $query = "SELECT count(*), sum(hashtext(t::text)) FROM %s AS t";

		is($node->safe_psql('restored', sprintf $query, $table), sql(sprintf $query, "${table}_heap"), "with $table");
	}
	return;
}

# Release 0.1 writes, and a standby that already has the new library follows.
$_->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')}) for values %clouds;
$edge->backup('empty');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($edge, 'empty', has_streaming => 1);
$standby->start;

link_edge($edge, $clouds{new}->port);
load_readings($edge, rows => 5000, batches => 2);
sql(q{CREATE TABLE readings_parts_heap (time timestamptz NOT NULL, n int);
	  CREATE TABLE readings_parts (LIKE readings_parts_heap) PARTITION BY LIST (n);
	  CREATE FOREIGN TABLE part_1 PARTITION OF readings_parts FOR VALUES IN (1) SERVER plant OPTIONS (sync 'off');
	  CREATE FOREIGN TABLE part_2 PARTITION OF readings_parts DEFAULT SERVER plant OPTIONS (sync 'off');
	  CREATE VIEW my_tables AS TABLE ced.tables;
	  CREATE VIEW my_links AS TABLE ced.links;
	  CREATE VIEW my_segments AS TABLE ced.segments});
on_both(
	q{ALTER TABLE readings ADD gone int, ADD price numeric(10, 2), ADD ratio numeric, ADD labels jsonb;
	  UPDATE readings SET price = CASE rpm WHEN 3 THEN 'NaN' WHEN 4 THEN NULL ELSE rpm / 7.0 - 9 END,
		  ratio = rpm / 7.0, labels = jsonb_build_object(device, rpm % 3);
	  ALTER TABLE readings DROP gone, ADD tax numeric(4, 1) DEFAULT 19.5;
	  DELETE FROM readings WHERE temp < 5;
	  INSERT INTO readings_parts SELECT time, rpm % 3 FROM readings;
	  INSERT INTO readings_parts VALUES ('2030-01-01', 1), ('2030-01-02', 2)});
is(sql(q{SELECT extversion FROM pg_extension WHERE extname = 'ced_fdw'}), '0.1', 'the edge starts with release 0.1');
is(sql(q{SELECT bool_or(file IS NULL), bool_or(file IS NOT NULL), bool_or(deleted_rows > 0) FROM ced.segments}),
	't|t|t', 'and has small segments, files and deletions');
$edge->wait_for_catchup($standby);
has_all_rows($standby, "the new library replays 0.1's WAL");
restores("0.1's dump");

use_cloud($clouds{new});
moves_all('a 0.1 edge and a new cloud');
use_cloud($clouds{old});

# The library is replaced after a crash.
my %columns = map { $_ => sql("SELECT array_agg(attname ORDER BY attnum) FROM pg_attribute
							   WHERE attrelid = 'ced.$_'::regclass") } @views;
$edge->stop('immediate');
delete $edge->{_install_path};
my $log_start = -s $edge->logfile;
$edge->start;
has_all_rows($edge, "the new library on 0.1's objects");
moves_all("a new edge and a 0.1 cloud, with 0.1's segments");
same_as_heap($edge, $_, 'SET ced.placement = cloud', 'and what computes with their numerics is right') for @numerics;

my $others = 'device, temp, rpm, price, ratio, labels';
on_both("INSERT INTO readings SELECT time + interval '1 day', $others, rpm / 10.0 FROM readings");
use_cloud($clouds{old});
moves_all('a new edge and a 0.1 cloud, with segments of both');
same_as_heap($edge, $_, 'SET ced.placement = cloud', 'and what computes with their numerics is right') for @numerics;

on_both(
	qq{INSERT INTO readings SELECT time + interval '2 days', $others FROM readings WHERE rpm = 11;
	   UPDATE readings SET price = price + 1 WHERE rpm = 12;
	   DELETE FROM readings WHERE rpm = 13;
	   TRUNCATE readings_parts;
	   INSERT INTO readings_parts SELECT time, rpm % 3 FROM readings WHERE rpm < 100;
	   ALTER TABLE readings ADD note text DEFAULT 'none';
	   ANALYZE readings});
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'all', ADD retention '100 years');
	  CREATE FOREIGN TABLE passing (time timestamptz) SERVER plant;
	  INSERT INTO passing VALUES (now());
	  DROP FOREIGN TABLE passing;
	  SELECT ced.compact('readings')});
CedLinkTest::set_conf($edge, 'ced.maintenance_delay', '10ms');
on_both(q{INSERT INTO readings_parts VALUES ('2031-01-01', 1)}) for 1 .. 2;
eventually(sub { sql(q{SELECT cached_percent FROM ced.tables WHERE relation = 'readings'::regclass}) },
	100, 'the background uploads to a 0.1 cloud');
has_all_rows($edge, "after writes to 0.1's objects");
is(sql(join ';', map { "SELECT count(q) >= 0 FROM ced.$_ AS q" } @views), join("\n", ('t') x @views), 'the views work');
restores("the new library's dump of 0.1's objects");
is(log_count($edge, qr/ERROR: |WARNING: /, $log_start), 0, 'nothing has failed, in the background either');

for my $feature (@features)
{
	like(
		($edge->psql('postgres', $feature))[2],
		qr/ALTER EXTENSION ced_fdw UPDATE/,
		"a new feature says to update: $feature");
}

is( sql(q{CREATE FOREIGN TABLE keyed (time timestamptz, n int) SERVER plant OPTIONS (duplicates 'replace');
		  INSERT INTO keyed VALUES ('2025-01-01', 1); INSERT INTO keyed VALUES ('2025-01-01', 2);
		  SELECT n FROM keyed; DROP FOREIGN TABLE keyed}),
	2, "keys work on 0.1's objects");

# The update must not let default privileges open the new objects.
sql(q{ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC; ALTER EXTENSION ced_fdw UPDATE});
is_deeply(
	[ split /\n/, sql(slurp_file('t/lib/extension.sql')) ],
	[ split /\n/, $clouds{new}->safe_psql('postgres', slurp_file('t/lib/extension.sql')) ],
	'the updated extension equals a fresh one');
is(sql(q{SELECT rows FROM my_tables WHERE relation = 'readings'::regclass}),
	sql('SELECT count(*) FROM readings_heap'), "a user's view on ced.tables survives");
is(sql('SELECT server, EXISTS (TABLE my_segments) FROM my_links'), 'plant|t', 'as do others');
for my $view (@views)
{
	is( sql(qq{SELECT (array_agg(attname ORDER BY attnum))[:cardinality('$columns{$view}'::name[])]
			   FROM pg_attribute WHERE attrelid = 'ced.$view'::regclass}),
		$columns{$view},
		"ced.$view starts with the columns that it had");
}
has_all_rows($edge, 'after the update');
is(($edge->psql('postgres', $_))[2], '', "the feature works now: $_") for @features;
$edge->wait_for_catchup($standby);
has_all_rows($standby, 'on the standby too');

# An updated edge keeps from a 0.1 cloud what that cannot do.
use_cloud($clouds{old});
is(sql('SELECT cloud_version FROM ced.links'), '0.1', "ced.links shows the cloud's version");
moves_all('an updated edge and a 0.1 cloud');
same_as_heap($edge, $_, 'SET ced.placement = cloud', 'and what computes with numerics is right') for @numerics;

# Segments of format 2, written while the cloud was a new one, are rewritten for an old one.
use_cloud($clouds{new});
my $bytes = q{SELECT bytes FROM ced.tables WHERE relation = 'readings'::regclass};
my $tight = sql("SELECT FROM ced.compact('readings'); $bytes");
use_cloud($clouds{old});
cmp_ok(sql($bytes), '>', $tight, 'ced.sync gives up tight packing for a 0.1 cloud');
moves_all('a 0.1 cloud, after format 2');

use_cloud($clouds{new});
sql(sprintf q{SELECT ced.compact('readings'); ALTER SERVER plant OPTIONS (SET port '%d')}, $clouds{old}->port);
eventually(sub { sql("SELECT ($bytes) > $tight, cached_percent FROM ced.tables WHERE relation = 'readings'::regclass") },
	't|100', 'so does the background');

my $widened = 'SELECT device, sum(rpm) FROM readings WHERE rpm <> 7 GROUP BY 1';
on_both('ALTER TABLE readings ALTER rpm TYPE bigint');
my $narrow = scan_report($edge, $widened, 'SET ced.placement = cloud');
ok($narrow->{Fallbacks} == 0 && $narrow->{Reasons} =~ /narrower types/, 'a widened column stays off a 0.1 cloud');
same_as_heap($edge, $widened, 'SET ced.placement = cloud', 'and the edge answers');

my $proxy = CedProxy->new($clouds{old}->port);
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'off'); ALTER SERVER plant OPTIONS (ADD sslmode 'disable')});
use_cloud($proxy);
for my $pooled (0, 1)
{
	# Behind a pooler, a cloud of level 2 may answer the probe and one of level 1 get the lease.
	my @faults = $pooled ? { on => 'probe', do => 'append', fields => [ 14 => 2 ] } : ();

	for my $query (@level_2)
	{
		$proxy->faults(@faults);
		my $report = scan_report($edge, $query, 'SET ced.placement = cloud');

		is_deeply(
			[ @$report{ 'Cloud Chunks', 'Fallbacks' }, $proxy->count('lease') > 0 ],
			[ 0, 0, !!$pooled ],
			$pooled ? 'a 0.1 cloud refuses a later spec' : 'a later spec is not sent to a 0.1 cloud');
		like($report->{Reasons}, qr/stayed: the cloud has ced_fdw 0\.1, which is too old/, 'EXPLAIN says why');
		same_as_heap($edge, $query, 'SET ced.placement = cloud', "the edge answers $query");
	}
}

# Now the cloud gets the new library, and keeps its cache.
$clouds{old}->stop;
delete $clouds{old}{_install_path};
$clouds{old}->start;
$proxy->faults;
sql(q{SELECT ced.sync('readings')});
is(sql('SELECT cloud_version FROM ced.links'), $version, "the edge notices the cloud's new version");
moves_all("a new cloud on 0.1's objects and cache");
for my $query (@level_2, @numerics)
{
	my $report = scan_report($edge, $query, 'SET ced.placement = cloud');

	is_deeply([ @$report{ 'Edge Chunks', 'Fallbacks' } ], [ 0, 0 ], "it gets $query");
	same_as_heap($edge, $query, 'SET ced.placement = cloud', 'and answers it');
}

# A new cloud refuses what a still newer edge might send.
for my $case (
	[ 'an unknown field', [ 99 => 1 ], qr/does not know a part of the Request/ ],
	[ 'an unknown lease mode', [ 4 => [ 1 => 7 ] ], qr/does not know a part of the Lease/ ],
	[ 'a higher level', [ 15 => 1000 ], qr/too old for the request/ ])
{
	my ($name, $fields, $reason) = @$case;

	$proxy->faults({ on => 'lease', side => 'request', do => 'append', fields => $fields });
	my $report = scan_report($edge, $movable{windows}, 'SET ced.placement = cloud');

	like("$report->{'Cloud Chunks'} $report->{Reasons}", qr/^0 .*$reason/, "a new cloud refuses $name");
}
$proxy->faults({ on => 'lease', side => 'request', do => 'rewrite', with => 'spec' });
like(
	scan_report($edge, $movable{windows}, 'SET ced.placement = cloud')->{Reasons},
	qr/does not know a part of the Limit/,
	'and an unknown field deep in a spec');

done_testing();
