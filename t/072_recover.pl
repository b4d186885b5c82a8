# ced.recover on a new gateway, on one from a backup, and on one from a dump.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedTest qw(error_of becomes $START);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my %quick = (conf => "ced.maintenance_delay = 10ms\nced.archive_delay = 10ms");
my $old = gateway('old', $cloud->port, q{, keep_local '10 days'}, allows_streaming => 1, %quick);
my $behind = qr/55000: .*commits that this table lacks.*ced.recover/s;
my $sync = q{SELECT ced.sync('readings')};
my $recover = q{SELECT ced.recover('readings')};

# The cloud keeps what every row should be.
sub write_on
{
	my ($edge, $statement) = @_;

	$cloud->safe_psql('postgres', $statement =~ s/\breadings\b/truth/gr);
	return $edge->safe_psql('postgres', $statement =~ s/INTO readings/INTO readings (time, tag, v, note)/gr);
}

sub singles
{
	my ($tag) = @_;
	return join '', map { "INSERT INTO readings VALUES (date_trunc('day', $START) + interval '$_ us', $tag, $_, 's');" } 1 .. 20;
}

sub is_whole
{
	my ($edge, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is(digest($edge, 'readings'), digest($cloud, 'truth'), "$name has every row once");
	$edge->safe_psql('postgres', $sync);
	return is(digest($cloud, 'fleet'), digest($cloud, 'truth'), 'and so has the archive');
}

$cloud->safe_psql('postgres', "CREATE TABLE truth ($COLUMNS)");
write_on($old, 'INSERT INTO readings ' . days_of_rows(40, 40, 100_000) . ';' . singles(10));
becomes($old, 'SELECT cold_rows > 0 FROM ced.tables', 't', 'the old gateway has cold rows');
is($old->safe_psql('postgres', $recover), 0, 'and nothing to recover');

# Last night's backup, with rows that were not archived yet
$cloud->stop;
$old->safe_psql('postgres', singles(11));
$old->backup('night');
$cloud->start;
$cloud->safe_psql('postgres', singles(11) =~ s/readings/truth/gr);
write_on($old, singles(12) . 'INSERT INTO readings ' . days_of_rows(-1, 1, 20_000));
is_whole($old, 'the old gateway');

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($old, 'night');
$restored->start;
write_on($restored, singles(13));
$restored->safe_psql('postgres', q{SELECT ced.compact('readings')});
like(error_of($restored, $sync), $behind, 'a stale gateway cannot change the archive');
becomes($restored, q{SELECT reason ~ 'ced.recover' FROM ced.jobs WHERE job = 'archive'}, 't', 'ced.jobs says what to do');
$restored->safe_psql('postgres', "BEGIN; $recover; ROLLBACK");
like(error_of($restored, $sync), $behind, 'nor can it after a recovery that rolls back');
$restored->safe_psql('postgres', $recover);
is_whole($restored, 'the restored gateway');
$old->safe_psql('postgres', 'TRUNCATE readings');
like(error_of($old, $sync), $behind, 'the old one is shut out');
$old->stop;

# A new gateway, with its columns in another order
my $new = gateway('new', $cloud->port, q{, keep_local '10 days'}, %quick);
$new->safe_psql('postgres', 'ALTER FOREIGN TABLE readings DROP v, ADD extra int');
like(error_of($new, $sync), $behind, 'an empty gateway cannot change the archive');
like(error_of($new, $recover), qr/42703: .*column v double precision/, 'it needs all columns');
like(error_of($new, "BEGIN; ALTER FOREIGN TABLE readings ADD v real; $recover"), qr/42804/, 'with their types');
$new->safe_psql('postgres', 'ALTER FOREIGN TABLE readings ADD v float8');
write_on($new, singles(14));
is($new->safe_psql('postgres', "BEGIN; $recover; SELECT cold_rows > 90000 FROM ced.tables; COMMIT"),
	$cloud->safe_psql('postgres', 'SELECT count(*) - 20 FROM truth') . "\nt",
	'it gains the history without fetching it');
is_whole($new, 'the new gateway');
$restored->stop;
becomes($new, q{SELECT count(*) FROM ced.segments WHERE cold AND max_time::timestamptz > now() - interval '9 days'},
	0, 'the recent part follows');

# A dump has the rows in other segments.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$new->safe_psql('postgres', 'CREATE DATABASE dumped');
$new->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'a dump takes the cold rows too');
write_on($new, singles(15) . 'UPDATE readings SET v = -1 WHERE tag = 10 AND v = 1; DELETE FROM readings WHERE tag = 11');
$new->safe_psql('postgres', "$sync; DROP EXTENSION ced_fdw CASCADE");
$new->command_ok([ 'pg_restore', '-d', 'postgres', $dump ], 'restore');
write_on($new, singles(16));
my $restored_rows = digest($new, 'readings');
like(error_of($new, $recover), qr/23000: .*(either may be the newer|deleted since).*TRUNCATE/s, 'rows that have changed since are refused');
is(digest($new, 'readings'), $restored_rows, 'which changes nothing');
$new->safe_psql('postgres', qq{
	CREATE TABLE aside AS SELECT * FROM readings WHERE tag = 16; TRUNCATE readings; $recover; INSERT INTO readings TABLE aside});
is_whole($new, 'after following the hint, the gateway from a dump');

# A dump that is only behind
$new->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'another dump');
write_on($new, singles(17));
$new->safe_psql('postgres', "$sync; DROP TABLE aside; DROP EXTENSION ced_fdw CASCADE");
$new->command_ok([ 'pg_restore', '-d', 'postgres', $dump ], 'restore');
write_on($new, singles(18));
like(error_of($new, "BEGIN; DELETE FROM readings WHERE tag = 3; $recover"), qr/23000: .*would bring back/, 'a deletion is not undone');
is($new->safe_psql('postgres', qq{BEGIN; $recover;
		SELECT count(*) FROM ced.segments WHERE cold AND max_time::timestamptz > now() - interval '9 days'; COMMIT}),
	"20\n0", 'what was downloaded for the comparison need not be fetched again');
is_whole($new, 'the gateway from that dump');

done_testing();
