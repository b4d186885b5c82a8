# The views answer an operator's questions, and show each role only what it may see.
use strict;
use warnings;

use CedTest qw(edge_and_cloud talk_to sql becomes load_readings scan_report);
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => 'ced.maintenance_delay = -1');

talk_to($edge);

# A session that has begun a statement and need not have finished it.
sub begin_statement
{
	my ($node, $statement) = @_;
	my $session = $node->background_psql('postgres');

	$session->query_until(qr/begun/, "\\echo begun\n$statement;\n");
	return $session;
}

sub hold_lock
{
	my ($node, $lock) = @_;
	my $session = $node->background_psql('postgres');

	$session->query_safe("BEGIN; LOCK $lock");
	return $session;
}

sub wait_event
{
	my ($name) = @_;
	return sql('SHOW server_version_num') >= 170_000 ? $name : 'Extension';
}

is( sql(q{
	SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
	WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'ced_fdw') AND deptype = 'e'
	  AND classid <> 'pg_type'::regclass
	  AND (classid, objid) NOT IN (SELECT classoid, objoid FROM pg_description)}),
	'', 'every object has a description');
is(sql(q{SELECT bool_and(short_desc ~ '^[A-Z].{20,}\.$') FROM pg_settings WHERE name LIKE 'ced.%'}),
	't', 'and every setting');

# Tables and segments
load_readings($edge);
sql(q{CREATE FOREIGN TABLE empty (time timestamptz) SERVER plant;
	  INSERT INTO readings VALUES ('2025-06-01', 'press-9', 1, 1);
	  DELETE FROM readings WHERE time < '2025-01-01 00:01:40';
	  CREATE FOREIGN DATA WRAPPER other;
	  CREATE SERVER elsewhere FOREIGN DATA WRAPPER other;
	  CREATE FOREIGN TABLE not_ours (time timestamptz) SERVER elsewhere});
is( sql('SELECT relation, rows, deleted_rows, segments, files, cached_percent FROM ced.tables ORDER BY rows'),
	"empty|0|0|0|0|\nreadings|29901|100|4|3|0",
	'ced.tables counts the rows and segments of our tables only');
is(sql('SELECT compression FROM ced.tables WHERE rows > 0'), '', 'compression is not guessed');
sql('ANALYZE readings');
is(sql('SELECT compression = round(30001 * 28.0 / bytes, 1) FROM ced.tables WHERE rows > 0'),
	't', 'but follows from the measured width of a row');
is(sql('SELECT count(*) FROM ced.segments WHERE bytes = (pg_stat_file(file)).size'),
	3, 'ced.segments names the files, with their sizes');
is( sql('SELECT rows, min_time, max_time FROM ced.segments WHERE file IS NULL'),
	'1|2025-06-01 00:00:00+00|2025-06-01 00:00:00+00',
	'and the times of an inline segment');

sql(q{SELECT ced.sync('readings')});
is( sql('SELECT cached_bytes, cached_percent BETWEEN 90 AND 99 FROM ced.tables WHERE rows > 0'),
	$cloud->safe_psql('postgres', 'SELECT bytes, true FROM ced.registry'),
	'the cached share agrees with the cloud, and leaves out the inline segment');
is(sql('SELECT server, healthy, backlog_bytes, last_upload IS NOT NULL, last_error FROM ced.links'),
	'plant|t|0|t|', 'ced.links shows a working link');

# Totals
my $query = q{SELECT sum(temp) FROM readings WHERE rpm < 500 AND time >= '2025-01-01 03:00'};
my $reset = sql('SELECT ced.reset_totals() \gset' . "\nSELECT since FROM ced.totals");
my $report = scan_report($edge, $query, 'SET ced.debug_switch_every = 2');
cmp_ok($report->{$_}, '>', 0, "the scan has $_") for 'Cloud Chunks', 'Skipped Chunks', 'Migrations';
is( sql('TABLE ced.totals'),
	join('|', 1, @$report{ 'Edge Chunks', 'Cloud Chunks', 'Skipped Chunks', 'Migrations', 'Fallbacks', 'Cloud Bytes' },
		$reset),
	'ced.totals agrees with EXPLAIN');
sql('SELECT ced.reset_totals()');
is(sql("SELECT scans, cloud_bytes, since > '$reset' FROM ced.totals"), '0|0|t', 'and can be reset');
is(sql('SELECT count(*), bool_and(cpu_percent BETWEEN 0 AND 100) FROM ced.pressure'), '1|t', 'ced.pressure has one row');

# Running scans
sql('CREATE ROLE guest; CREATE ROLE monitor IN ROLE pg_read_all_stats; GRANT SELECT ON readings TO monitor');
for my $tier (qw(edge cloud))
{
	my $session = $edge->background_psql('postgres');
	my $progress = 'SELECT done FROM ced.activity';

	$session->query_safe("SET ced.placement = $tier; BEGIN; DECLARE c CURSOR FOR TABLE readings; MOVE 5000 IN c");
	is( sql('SELECT relation, job, tier, total, unit, percent = 100 * done / 31 FROM ced.activity'),
		"readings|scan|$tier|31|chunks|t",
		"ced.activity shows a scan on the $tier");
	if ($tier eq 'edge')
	{
		my $before = sql($progress);

		$session->query_safe('MOVE 10240 IN c');
		cmp_ok(sql($progress) - $before, '>=', 10, 'with its progress');
		is(sql("SET ROLE guest; $progress"), '', 'not to a stranger');
		isnt(sql("SET ROLE monitor; $progress"), '', 'but to a monitoring role');
	}
	$session->query_safe('ROLLBACK');
	is(sql($progress), '', 'until its transaction ends');
	$session->quit;
}
is(sql("SET ROLE guest; TABLE ced.$_"), '', "ced.$_ is empty for a stranger") for qw(tables segments links);
is(sql('SET ROLE monitor; SELECT healthy FROM ced.links'), 't', 'a monitoring role sees the link');
like(($edge->psql('postgres', 'SET ROLE monitor; SELECT ced.reset_totals()'))[2],
	qr/permission denied/, 'but may not reset the totals');

# Waits.  The cloud cannot answer while its list of edges is locked.
my $blocker = hold_lock($cloud, 'ced.edge');
my $waiter = begin_statement($edge, "SET ced.placement = cloud; $query");
becomes(
	$edge, "SELECT wait_event = '${\ wait_event('CedCloud')}' FROM pg_stat_activity JOIN ced.activity USING (pid)", 't',
	'pg_stat_activity shows a wait for the cloud');
$_->quit for $blocker, $waiter;

$blocker = hold_lock($edge, 'ced.segment IN SHARE MODE');
$waiter = begin_statement($edge, q{SELECT ced.compact('readings')});
becomes($edge, q{SELECT (job, done, total, unit) = ('merge', 29901, 29901, 'rows') FROM ced.activity}, 't',
	'a merge shows its progress');
$_->quit for $blocker, $waiter;

sql(q{ALTER SYSTEM SET ced.sync_bandwidth = '1kB'});
$edge->restart;
sql(q{ALTER FOREIGN TABLE readings OPTIONS (SET sync 'all')});
becomes(
	$edge, qq{SELECT job = 'upload' AND percent BETWEEN 1 AND 99 AND wait_event = '${\ wait_event('CedUploadPause')}'
	   FROM pg_stat_activity JOIN ced.activity USING (pid) WHERE unit = 'bytes'}, 't',
	'a slow upload shows its progress, and why it waits');
sql('ALTER SYSTEM RESET ced.sync_bandwidth; SELECT pg_reload_conf()');
$edge->restart;
becomes($edge, 'SELECT cached_percent = 100 AND pending_bytes = 0 FROM ced.tables WHERE rows > 0', 't',
	'afterwards the whole table is cached');

$cloud->stop;
scan_report($edge, $query, 'SET ced.placement = cloud');
is(sql(q{SELECT fallbacks, healthy, last_error <> '' FROM ced.totals, ced.links}), '1|f|t', 'a failed cloud shows');

done_testing();
