# Base backups, point-in-time recovery and pg_rewind give whole tables.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch batches_of no_litter is_whole start_load);
use CedTest qw(new_node link_edge talk_to sql wait_for);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node(
	'edge',
	allows_streaming => 1,
	has_archiving => 1,
	conf => "ced.maintenance_delay = 0\nwal_keep_size = 256MB");

talk_to($edge);

sub start_from_backup
{
	my ($name, $conf, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init_from_backup($edge, 'loaded', %options);
	$node->append_conf('postgresql.conf', "archive_mode = off\n$conf");
	$node->start;
	return $node;
}

link_edge($edge);
create_batches($edge);
sql(insert_batch(1));

# The load goes on until table "stop" has a row, and files come and go all the while.
sql(q{CREATE TABLE stop ();
	  CREATE PROCEDURE load() LANGUAGE plpgsql AS $$
	  BEGIN
		FOR batch IN 2 .. 100000 LOOP
			EXIT WHEN EXISTS (TABLE stop);
			INSERT INTO readings SELECT * FROM batch_rows(batch, 30);
			COMMIT;
			PERFORM ced.compact('readings');
			COMMIT;
			PERFORM pg_sleep(0.02);
		END LOOP;
	  END $$});
my $load = start_load($edge, 'CALL load()');
wait_for($edge, 'SELECT max(batch) > 2 FROM readings');
my $before = sql('SELECT max(batch) FROM readings');
$edge->backup('loaded', backup_options => ['--max-rate=20M']);
sql('INSERT INTO stop DEFAULT VALUES');
ok($load->{run}->finish, 'the load ran throughout the backup');
my $last = sql('SELECT max(batch) FROM readings');
command_ok([ 'pg_verifybackup', $edge->backup_dir . '/loaded' ], 'pg_verifybackup accepts it');

my $copy = start_from_backup('copy', 'ced.maintenance_delay = -1');
my $reached = $copy->safe_psql('postgres', 'SELECT max(batch) FROM readings');
cmp_ok($reached, '>', $before, 'the backup has rows that were written while it ran');
is_whole($copy, join(' ', 1 .. $reached), 'and all earlier ones');
no_litter($copy, 'its sweep removes the files that it does not need');
$copy->stop;

# Point-in-time recovery, to before the files were removed.
sql(insert_batch($last + 1) . q{DELETE FROM readings WHERE batch = 2; SELECT pg_create_restore_point('good')});
my $good = batches_of($edge);
sql('TRUNCATE readings;' . insert_batch(1));
no_litter($edge, 'the primary has removed its old files');
my $wal = sql('SELECT pg_walfile_name(pg_switch_wal())');
wait_for($edge, "SELECT last_archived_wal >= '$wal' FROM pg_stat_archiver");

my $past = start_from_backup(
	'past', "recovery_target_name = 'good'\nrecovery_target_action = promote",
	has_restoring => 1,
	standby => 0);
wait_for($past, 'SELECT NOT pg_is_in_recovery()');
is_whole($past, $good, 'recovery to a restore point brings them back');
no_litter($past, 'and no others');
$past->stop;

# Each side writes and removes files that the other has not, or still needs.
my $heir = start_from_backup('heir', '', has_streaming => 1);
sql(insert_batch(2));
$edge->wait_for_catchup($heir);
$heir->promote;
sql('DELETE FROM readings WHERE batch = 1;' . insert_batch(3));
no_litter($edge, 'the old primary goes its own way');
$heir->safe_psql('postgres', 'DELETE FROM readings WHERE batch = 2;' . insert_batch(4) . 'CHECKPOINT');
sql(insert_batch(5));
$edge->stop('immediate');

command_ok([ 'pg_rewind', '--no-sync', '-D', $edge->data_dir, '--source-server', $heir->connstr('postgres') ],
	'pg_rewind recovers and rewinds it');
$edge->append_conf('postgresql.conf', 'port = ' . $edge->port);
$edge->enable_streaming($heir);
$edge->start;
$heir->safe_psql('postgres', insert_batch(6));
no_litter($heir, 'the new primary sweeps');
$heir->wait_for_catchup($edge);
is_whole($edge, '1 4 6', 'the rewound node has its rows');
no_litter($edge, 'and its files');

done_testing();
