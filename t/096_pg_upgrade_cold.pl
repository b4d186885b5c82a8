# pg_upgrade keeps an edge's cold rows and keys, and a cloud's archive.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest);
use CedTest qw(becomes);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my $edge = gateway('edge', $cloud->port, q{, duplicates 'ignore', keep_local '1 day'}, conf => "ced.maintenance_delay = 10ms\nced.archive_delay = -1");
my $insert = 'INSERT INTO readings ' . days_of_rows(30, 10, 60_000);

sub upgraded
{
	my ($old) = @_;
	my $new = PostgreSQL::Test::Cluster->new('new_' . $old->name, port => $old->port);

	$old->stop;
	$new->init(extra => [qw(--encoding=UTF8 --locale=C.UTF-8)]);
	chdir $new->basedir;
	command_ok(
		[   'pg_upgrade', '--no-sync', '-b', $old->config_data('--bindir'), '-d', $old->data_dir, '-D', $new->data_dir,
			'-p', $old->port, '-P', $new->port, '-O', '-c shared_preload_libraries=ced_fdw -c ced.upgrade_from=' . $old->data_dir
		],
		'pg_upgrade');
	$new->append_conf('postgresql.conf', "shared_preload_libraries = 'ced_fdw'\ntimezone = 'UTC'");
	$new->start;
	return $new;
}

$edge->safe_psql('postgres', "$insert; SELECT ced.sync('readings')");
becomes($edge, 'SELECT cold_rows > 0 FROM ced.tables', 't', 'rows are cold');

# The record of the last shipment is lost, as when the server stops just then, and later changes are not shipped.
$edge->safe_psql('postgres', q{
	INSERT INTO readings VALUES (now(), 1); BEGIN; SELECT ced.sync('readings'); ROLLBACK;
	DELETE FROM readings WHERE tag = 2; INSERT INTO readings VALUES (now(), 3)});
my $rows = digest($edge, 'readings');
$edge = upgraded($edge);
is($edge->safe_psql('postgres', 'SELECT cold_rows > 0 FROM ced.tables'), 't', 'and still are');
is(digest($edge, 'readings'), $rows, 'and can be read');
$edge->safe_psql('postgres', q{SELECT ced.rebuild('plant'); INSERT INTO readings SELECT * FROM readings LIMIT 100; SELECT ced.sync('readings')});
is(digest($edge, 'readings'), $rows, 'their keys hold');
my $since = $edge->safe_psql('postgres', 'SELECT now()');
$edge->safe_psql('postgres', q{DELETE FROM readings WHERE tag = 1; SELECT ced.sync('readings')});
$cloud = upgraded($cloud);
is($edge->safe_psql('postgres', qq{SELECT ced.undelete('readings', '$since'); SELECT FROM ced.sync('readings')}), 12_001, 'the cloud keeps its history');
is(digest($cloud, 'fleet'), $rows, 'the cloud keeps its archive');

done_testing();
