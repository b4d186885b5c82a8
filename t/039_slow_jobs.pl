# Jobs that never end hold up no others, and take a bounded number of processes.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql becomes wait_for set_conf log_count);
use Test::More;

my $edge = new_node('edge', conf => "ced.maintenance_delay = 50ms\nmax_worker_processes = 10");
my $sleepers = q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'ced_fdw%' AND wait_event = 'PgSleep'};

talk_to($edge);
link_edge($edge);

# A table, and a rollup of it that sleeps for as many seconds as its rows say
sub table_and_rollup
{
	my ($name) = @_;
	return qq{
		CREATE FOREIGN TABLE $name (time timestamptz NOT NULL, seconds float8) SERVER plant;
		SELECT ced.create_rollup('${name}_daily',
			\$\$SELECT date_trunc('day', time) AS day, count(*) AS n, nap(max(seconds)) FROM $name GROUP BY 1\$\$);};
}

sub add_row { return "INSERT INTO $_[0] VALUES ('2025-01-01 12:00Z', $_[1]);" }

my $nap = q{CREATE FUNCTION nap(seconds float8) RETURNS float8 IMMUTABLE LANGUAGE plpgsql AS $$
			BEGIN PERFORM pg_sleep(seconds); RETURN 0; EXCEPTION WHEN query_canceled THEN RETURN public.nap(seconds); END $$;};

sql('CREATE DATABASE line');
sql("CREATE EXTENSION ced_fdw; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw; $nap" . table_and_rollup('quick'), 'line');
sql($nap . join '', map { table_and_rollup($_) } qw(first second third medium quick));

# More endless rollups than there are places, ahead of the others in their database
sql(join '', map { add_row($_, 3600) } qw(first second third));
wait_for($edge, "SELECT ($sleepers) > 0");
sql(add_row('quick', 0), $_) for qw(postgres line);
becomes($edge, 'SELECT n FROM quick_daily', 1, "a rollup in database $_ follows beside endless ones", $_) for qw(line postgres);
becomes($edge, q{SELECT count(*) > 0 FROM ced.jobs WHERE job = 'refresh' AND state = 'put off' AND reason LIKE 'it is slow%'},
	't', 'ced.jobs names one that has to wait');
becomes($edge, $sleepers, 2, 'while two go on');

# An endless refresh is also the cluster's oldest writer.
my $files = q{SELECT count(*) FROM pg_ls_dir('ced_fdw/' || (SELECT oid FROM pg_database WHERE datname = 'line'), true, false) AS name
			  WHERE name ~ '[.][0-9a-f]+$'};
sql(q{CREATE FOREIGN TABLE bulky (time timestamptz NOT NULL) SERVER plant; INSERT INTO bulky SELECT now() FROM generate_series(1, 10000)}, 'line');
is(sql($files), 1, 'the other database has a file');
sql('TRUNCATE bulky', 'line');
becomes($edge, $files, 0, 'which is swept away meanwhile');

sql(add_row('medium', 2.5));
becomes($edge, 'SELECT n FROM medium_daily', 1, 'a rollup that is merely slow gets a place');
is(sql(q{SELECT count(*) FROM ced.jobs WHERE state = 'failing'}), 0, 'giving way is no failure');

# ANALYZE runs the functions of a table's statistics.
sql(q{CREATE FOREIGN TABLE studied (time timestamptz NOT NULL, seconds float8) SERVER plant;
	  CREATE STATISTICS naps ON (nap(seconds)) FROM studied;
	  INSERT INTO studied SELECT now(), 3600 FROM generate_series(1, 100)}, 'line');
wait_for($edge, "SELECT ($sleepers AND backend_type = 'ced_fdw maintenance') > 0");
sql(q{CREATE FOREIGN TABLE brief (time timestamptz NOT NULL) SERVER plant OPTIONS (retention '1 day');
	  INSERT INTO brief VALUES (now()), (now() - interval '2 days')}, $_) for qw(postgres line);
becomes($edge, 'SELECT count(*) FROM brief', 1, "retention in database $_ goes on beside an endless ANALYZE", $_) for qw(line postgres);

# Start again with one endless rollup, and one slot besides those of the two launchers.
$edge->append_conf('postgresql.conf', "max_worker_processes = 3\nced.maintenance_delay = -1");
$edge->restart;
sql('DROP DATABASE line; DROP FOREIGN TABLE second_daily, third_daily');
my $log_start = -s $edge->logfile;
set_conf($edge, 'ced.maintenance_delay', '50ms');
wait_for($edge, "SELECT ($sleepers) > 0");
sql(add_row('quick', 0));
becomes($edge, 'SELECT n FROM quick_daily', 2, 'a rollup follows with a single slot');
cmp_ok(log_count($edge, 'interrupts the slow job "refresh"', $log_start), '>', 0, 'which the endless one has given up');

done_testing();
