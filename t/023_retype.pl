# A change of type reaches the cloud's cache, the archive, cold rows, dumps and a rebuilt gateway.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedTest qw(talk_to sql error_of becomes scan_report same_as_heap $START);
use PostgreSQL::Test::Utils;
use Test::More;

my @quick = (conf => "ced.maintenance_delay = 10ms\nced.archive_delay = 10ms");
my $cloud = archiving_cloud();
my $edge = gateway('edge', $cloud->port, q{, duplicates 'error'}, @quick);
my $summary = 'SELECT tag, sum(v), max(r), count(*) FILTER (WHERE r = 0.1::real) FROM %s WHERE v <> 1 AND r > 0.1 GROUP BY 1';

talk_to($edge);

# "@t" stands for the archived table, the cached one, and their twins.
sub on_all
{
	my ($statement) = @_;
	return sql(join ';', map { $statement =~ s/\@t/$_/gr } qw(readings readings_heap readings_cached readings_cached_heap));
}

sub settle
{
	sql(q{SELECT ced.sync('readings'), ced.sync('readings_cached')});
	return becomes($edge, q{SELECT cold_rows > rows / 2 FROM ced.tables WHERE relation = 'readings'::regclass},
		't', 'most rows are cold');
}

sub agrees
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	settle();
	for my $query (map { (sprintf($summary, $_), "TABLE $_") } qw(readings readings_cached))
	{
		my $report = scan_report($edge, $query, 'SET ced.placement = cloud');

		ok($report->{'Cloud Chunks'} > 0 && $report->{Fallbacks} == 0, "$name: the cloud runs $query")
		  or diag($report->{Reasons});
		same_as_heap($edge, $query, 'SET ced.placement = cloud', "$name: and gives the heap's answer");
	}
	return;
}

sql(qq{
	CREATE FOREIGN TABLE readings_cached ($COLUMNS) SERVER plant OPTIONS (series_columns 'tag', sync 'all');
	CREATE TABLE readings_heap ($COLUMNS);
	CREATE TABLE readings_cached_heap ($COLUMNS);
	CREATE TYPE mood AS ENUM ('up', 'down')});
on_all(q{ALTER TABLE @t ADD r real, ADD m mood});
on_all('INSERT INTO @t SELECT *, v / 250 + 0.1, (enum_range(NULL::mood))[tag] FROM ('
	  . days_of_rows($_, 10, 12_000)
	  . ') AS d (time, tag, v, note)')
  for 40, 30, 9;
on_all('DELETE FROM @t WHERE v < -24000');
sql(q{ALTER FOREIGN TABLE readings OPTIONS (keep_local '15 days')});
settle();

# Without the cloud
$cloud->stop;
like(error_of($edge, 'ALTER TABLE readings ALTER tag TYPE text'), qr/57P03/, 'a rewrite needs the cold rows');
on_all('ALTER TABLE @t ALTER tag TYPE bigint, ALTER r TYPE float8');
on_all(qq{INSERT INTO \@t VALUES (date_trunc('day', $START) + interval '9 days', 5000000000, 2, 'wide', 0.3)});
$cloud->start;
agrees('widened');
like(error_of($edge, q{INSERT INTO readings SELECT * FROM readings_heap ORDER BY time LIMIT 1}),
	qr/23505/, 'the key finds a narrow row');
$cloud->safe_psql('postgres', 'ALTER TABLE fleet ALTER tag TYPE bigint, ADD r float8');
is(digest($cloud, 'fleet', 'time, tag, r'), digest($edge, 'readings_heap', 'time, tag, r'), 'the fleet table reads both widths');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$edge->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'a dump is made');
$cloud->safe_psql('postgres', 'CREATE DATABASE restored');
$cloud->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $dump ], 'and restored');
is($cloud->safe_psql('restored', 'SELECT count(*) FROM (TABLE readings_heap EXCEPT ALL TABLE readings) AS lost'),
	0, 'with the values of both widths');

on_all(q{ALTER TABLE @t ALTER v TYPE numeric(9, 1) USING v * 2, ALTER note TYPE integer USING length(note)});
agrees('rewritten');
sql(q{ALTER TYPE mood RENAME VALUE 'up' TO 'high'});
agrees('relabelled');
$cloud->safe_psql('postgres', 'ALTER TABLE fleet ALTER v TYPE numeric(9, 1), ALTER note TYPE integer');
is(digest($cloud, 'fleet'), digest($edge, 'readings_heap'), 'the archive has the rewritten rows, and no others');

my $next = gateway('next', $cloud->port, '', @quick);
$next->safe_psql(
	'postgres', q{
	CREATE TYPE mood AS ENUM ('high', 'down');
	ALTER TABLE readings ALTER tag TYPE bigint, ALTER v TYPE numeric(9, 1), ALTER note TYPE integer, ADD r float8, ADD m mood;
	SELECT ced.recover('readings')});
is(digest($next, 'readings', '*'), digest($edge, 'readings_heap', '*'), 'and so has a rebuilt gateway');

# A fleet table's own type
$cloud->safe_psql('postgres', 'ALTER TABLE fleet ALTER note TYPE bigint');
is(digest($cloud, 'fleet'), digest($edge, 'readings_heap'), 'a fleet table may be wider than an archive');
like(error_of($cloud, 'ALTER TABLE fleet ALTER note TYPE bigint USING note + 1'), qr/42809/, 'but has no rows for USING');
$cloud->safe_psql('postgres', 'ALTER TABLE fleet ALTER note TYPE smallint');
like(error_of($cloud, 'SELECT max(note) FROM fleet'), qr/42804/, 'and may not be narrower');

# A converted table with a key and a rollup, whose time then changes its type
sql(q{
	CREATE TABLE log (clock integer, tag integer, v float8, PRIMARY KEY (tag, clock));
	INSERT INTO log SELECT extract(epoch FROM time), tag, v FROM (} . days_of_rows(40, 39, 12_000) . q{) AS d (time, tag, v);
	CREATE TABLE log_heap AS TABLE log;
	SELECT ced.convert('log', 'plant', 'time_column', 'clock', 'time_unit', 's', 'sync', 'archive', 'path', 'root.plant.gw1.log');
	SELECT ced.create_rollup('log_daily', 'SELECT clock / 86400 * 86400 AS clock, sum(v) FROM log GROUP BY 1');
	ALTER TABLE log OPTIONS (keep_local '1 hour')});
$cloud->safe_psql('postgres',
	q{CREATE FOREIGN TABLE logs (clock bigint, tag bigint, v float8) SERVER here OPTIONS (paths 'root.plant.*.log', time_column 'clock')});

sub log_agrees
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql(q{SELECT ced.sync('log')});
	becomes($edge, q{SELECT cold_rows = rows FROM ced.tables WHERE relation = 'log'::regclass}, 't', "$name: the rows go cold");
	is(digest($edge, 'log', '*'), digest($edge, 'log_heap', '*'), "$name: and are the heap's");
	is(digest($cloud, 'logs', '*'), digest($edge, 'log_heap', '*'), "$name: in the fleet table too");
	like(error_of($edge, 'INSERT INTO log TABLE log_heap LIMIT 1'), qr/23505/, "$name: the key holds");
	return;
}

log_agrees('converted');
sql("ALTER TABLE $_ ALTER tag TYPE bigint USING tag + 1; UPDATE $_ SET v = 0 WHERE tag = 1") for qw(log log_heap);
sql(q{SELECT ced.refresh('log_daily')});
is( digest($edge, 'log_daily', '*'),
	digest($edge, '(SELECT clock / 86400 * 86400, sum(v) FROM log_heap GROUP BY 1) AS q', '*'),
	'a rollup follows its source past a rewrite');
sql('DROP TABLE log_daily; ALTER TABLE log ALTER clock TYPE bigint; ALTER TABLE log_heap ALTER clock TYPE bigint');
log_agrees('a wider time');

my $dropped = q{SELECT expired_rows > 0, dropped_until IS NOT NULL FROM ced.tables WHERE relation = 'log'::regclass};
my $to_timestamp = 'ALTER clock TYPE timestamptz USING to_timestamp(clock)';
sql(q{
	INSERT INTO log VALUES (0, 0, 0);
	ALTER TABLE log OPTIONS (retention '1 year')});
becomes($edge, $dropped, 't|t', 'retention drops a row');
sql("ALTER TABLE log OPTIONS (DROP time_unit), $to_timestamp; ALTER TABLE log_heap $to_timestamp");
is(sql($dropped), 't|f', 'whose time is not read as another type');
$cloud->safe_psql('postgres', 'ALTER TABLE logs ALTER clock TYPE timestamptz');
log_agrees('another kind of time');

done_testing();
