# Dumps that releases 0.1 and 0.2 have made still restore.
use strict;
use warnings;

use CedDump qw(outcome quietly fresh);
use CedSession;
use CedTest qw(new_node link_edge becomes);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the history has no releases' if !$ENV{CED_0_1_POSTGRES} || !$ENV{CED_0_2_POSTGRES};

my $node = new_node('new', conf => 'ced.maintenance_delay = -1');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $digest = 'SELECT count(*), sum(hashtext(t::text)) FROM readings AS t';
local $ENV{PGPORT} = $node->port;

for my $release (qw(0_1 0_2))
{
	my $old = new_node("old_$release", install_path => $ENV{"CED_${release}_POSTGRES"}, conf => 'ced.maintenance_delay = -1');

	link_edge($old);
	$old->safe_psql(
		'postgres', q{
		CREATE TYPE mood AS ENUM ('müde');
		CREATE FOREIGN TABLE readings (gone text, time timestamptz, n integer, price numeric(8, 2), moods mood[]) SERVER plant;
		INSERT INTO readings SELECT 'x', timestamptz '2025-01-01' + i * interval '1 min', i, i / 7.0, '{müde}' FROM generate_series(1, 9000) AS i;
		DELETE FROM readings WHERE n % 9 = 0;
		ALTER TABLE readings DROP gone, ADD unit text DEFAULT '°C', ADD CHECK (n > 10) NOT VALID});
	$old->safe_psql(
		'postgres', q{
		SELECT ced.create_rollup('yearly', $$SELECT date_trunc('year', time) AS time, count(*) FROM readings GROUP BY 1$$);
		INSERT INTO yearly VALUES ('2019-01-01', 99);
		SELECT ced.freeze('yearly', NULL, '2020-01-01');
		INSERT INTO readings VALUES ('2026-01-01', 11)}) if $release eq '0_2';
	my $rows = $old->safe_psql('postgres', $digest);
	quietly(qw(pg_dump --no-sync -Fc -p), $old->port, '-f', "$folder/dump", 'postgres');
	$old->stop;

	fresh($node, 'copy');
	quietly(qw(pg_restore -d copy -s), "$folder/dump");
	quietly(qw(pg_restore -d copy -a --disable-triggers), "$folder/dump");
	is($node->safe_psql('copy', $digest), $rows, "the schema and then the data of release $release");
	quietly(qw(pg_restore -d copy -c -j2), "$folder/dump");
	is($node->safe_psql('copy', $digest), $rows, 'and the whole dump');
}
is( $node->safe_psql(
		'copy', q{INSERT INTO readings VALUES ('2019-01-01', 11), ('2025-01-01', 11);
				  SELECT ced.refresh('yearly') \gset
				  SELECT string_agg(count::text, ' ' ORDER BY time) FROM yearly}),
	'99 8001 1',
	'a rollup goes on, with its frozen windows and its changes');

# In a parallel restore, one job loads the rows while another brings back the rollups.
fresh($node, 'racing');
quietly(qw(pg_restore -s -d racing), "$folder/dump");
my ($rows_job, $state_job) = map { CedSession->new($node, '-d', $node->connstr('racing')) } 1 .. 2;
$rows_job->run('BEGIN; LOCK ced.dump IN ROW EXCLUSIVE MODE; INSERT INTO readings VALUES (now(), 11)');
$state_job->start((run_command([ qw(pg_restore -n ced -t dump_state -f -), "$folder/dump" ]))[0] . "\nSELECT count(*) FROM ced.rollups");
becomes($node, 'SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = ' . $state_job->pid, 1, 'the rollups wait for the rows');
is($rows_job->sql('INSERT INTO yearly (time) VALUES (now()); COMMIT'), '', 'which go on');
like($state_job->finish, qr/\A\s*1\z/, 'and then the rollups come back');
$_->quit for $rows_job, $state_job;

# Into tables that differ
quietly(qw(pg_restore -n ced -t dump -f), "$folder/rows", "$folder/dump");
my @restore = (qw(psql -Xq1 -v ON_ERROR_STOP=1 -d copy -c), 'DROP TABLE yearly; TRUNCATE readings');
for my $case (
	[ 'ADD CHECK (n < 60)', qr/violates check constraint/ ],
	[ 'DROP unit', qr/column "unit" of relation "readings" does not exist/ ],
	[ 'ALTER n TYPE bigint, ALTER price TYPE text', qr/of relation "readings" has another type/ ],
	[ 'ALTER price TYPE numeric(3, 1)', qr/numeric field overflow/ ],
	[ 'ADD extra integer DEFAULT 1', qr/"extra" of relation "readings" has a default/ ],
	[ 'RENAME TO r; CREATE TABLE readings ()', qr/"readings" is not a ced_fdw table/ ])
{
	like(outcome(@restore, '-c', "ALTER TABLE readings $case->[0]", '-f', "$folder/rows"), qr/^fails.*$case->[1]/s,
		"a restore fails after $case->[0]");
}
my $rounded = $node->safe_psql('copy', 'SELECT sum(price::numeric(8, 1)) FROM readings');
like(outcome(@restore, '-c', 'ALTER TABLE readings ALTER price TYPE numeric(8, 1)', '-f', "$folder/rows"),
	qr/^succeeds.*skipping rows of public.yearly/s, 'a restore names the tables that it skips');
is($node->safe_psql('copy', 'SELECT sum(price) FROM readings'), $rounded, 'numerics are cast to their columns');

append_to_file("$folder/damaged", slurp_file("$folder/rows") =~ s/(\\\\x.{18})(.)/$1 . ($2 eq '0' ? '1' : '0')/er);
like(outcome(qw(psql -Xq -v ON_ERROR_STOP=1 -d copy -f), "$folder/damaged"), qr/^fails.*a dumped segment of table "readings" is damaged/s,
	'a damaged dump is refused');

done_testing();
