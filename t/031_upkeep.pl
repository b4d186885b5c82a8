# Background work survives its users' settings and locks, keeps to its memory, and shows its troubles.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node link_edge talk_to sql eventually becomes set_conf log_count);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge', conf => "ced.maintenance_delay = 10ms\nautovacuum = off");
my $version = $edge->safe_psql('postgres', 'SHOW server_version_num');

talk_to($edge);

my $trickle = join '', map { "INSERT INTO r VALUES (now(), $_, 0);" } 10 .. 200;
my $merged = q{SELECT segments < 100 FROM ced.tables WHERE relation = 'r'::regclass};

link_edge($edge);
sql(q{CREATE FOREIGN TABLE r (time timestamptz NOT NULL, device int, n int) SERVER plant OPTIONS (retention '1 day');
	  INSERT INTO r SELECT '2100-01-01', i, 0 FROM generate_series(0, 2) AS i});

my $holder = CedSession->new($edge);
$holder->run('BEGIN; ANALYZE r');
sql($trickle);
becomes($edge, q{SELECT state, attempts > 1 FROM ced.jobs WHERE relation = 'r'::regclass AND job = 'merge'},
	'put off|t', 'a merge that is put off shows in ced.jobs');
$holder->run('COMMIT');
becomes($edge, $merged, 't', 'it runs when the lock is free');
becomes($edge, 'SELECT count(*) FROM ced.jobs', 0, 'and then leaves the view');

# Three writers keep the lock taken, or asked for, at all times.
my $script = $edge->basedir . '/update.sql';
append_to_file($script,
	"BEGIN;\nUPDATE r SET n = n + 1 WHERE time = '2100-01-01' AND device = :client_id;\nSELECT pg_sleep(0.1);\nCOMMIT;\n");
my $writers = IPC::Run::start([ qw(pgbench -n -c 3 -T 600 -f), $script, $edge->connstr('postgres') ], '>&', \my $output);
becomes($edge, 'SELECT min(n) > 0 FROM r WHERE device IN (1, 2)', 't', 'the writers are at work');
sql("INSERT INTO r VALUES (now() - interval '1 week', 5, 0); $trickle");
becomes($edge, 'SELECT count(*) FROM r WHERE device = 5', 0, 'retention gets its turn among them');
becomes($edge, $merged, 't', 'and so does a merge');
$writers->kill_kill;

# A backfill beside current data, and a wrong clock, as release 0.1 would have merged them
sql(q{CREATE FOREIGN TABLE mixed (time timestamptz NOT NULL) SERVER plant;
	  INSERT INTO mixed SELECT CASE i WHEN 0 THEN '2106-01-01' ELSE to_timestamp(i + i % 2 * 1e9) END
	  FROM generate_series(0, 200000) AS i});
becomes($edge, q{SELECT string_agg(left(min_time, 4) || ' ' || rows, ', ' ORDER BY min_time) FROM ced.segments WHERE relation = 'mixed'::regclass},
	'1970 100000, 2001 100000, 2106 1', 'a segment is split at the gaps in its times');

# Each of these would end a worker's every transaction.
my @hostile = ('statement_timeout = 1', 'default_transaction_read_only = on', $version >= 170000 ? 'transaction_timeout = 1' : ());
my $log_start = -s $edge->logfile;
$holder->run(join ';', map { "ALTER DATABASE postgres SET $_" } @hostile);
$holder->run($trickle);
eventually(sub { $holder->run($merged) }, 't', "a database's timeouts do not reach the workers");
$holder->run('ALTER DATABASE postgres RESET ALL');
is(log_count($edge, qr/timeout|read-only/, $log_start), 0, 'which met none');

# 100 MB of values that do not compress
set_conf($edge, 'ced.maintenance_delay', -1);
sql(q{CREATE FOREIGN TABLE blobs (time timestamptz NOT NULL, blob text) SERVER plant;
	  INSERT INTO blobs SELECT to_timestamp(i), repeat(md5(i::text), 1024) FROM generate_series(1, 3000) AS i});
SKIP:
{
	skip 'a sanitizer keeps freed memory', 2 if $ENV{ASAN_OPTIONS};
	my $peak = q{SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')::int / 1024};

	for my $statement ('ANALYZE blobs', 'INSERT INTO blobs TABLE blobs')
	{
		my ($before, $after) = split /\n/, sql("SET maintenance_work_mem = '4MB'; $peak; $statement; $peak");

		cmp_ok($after - $before, '<', 90, "$statement holds less than its input");
	}
}

SKIP:
{
	skip 'virtual columns need PostgreSQL 18', 1 if $version < 180000;
	like(
		(   $edge->psql(
				'postgres', 'CREATE FOREIGN TABLE v (n bigint, time timestamptz GENERATED ALWAYS AS (to_timestamp(n)) VIRTUAL) SERVER plant')
		)[2],
		qr/ERROR: .*(?:virtual|time column)/,
		'a virtual time column is refused');
}

done_testing();
