# pg_upgrade ends with whole tables or stops in time; databases are copied whole or not at all.
#
# With CED_UPGRADE_ACROSS and CED_OTHER_PG_CONFIG the upgrade is between the two major
# versions.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch batches_of segment_files no_litter is_whole);
use CedTest qw(new_node link_edge talk_to sql wait_until);
use File::Path qw(remove_tree);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use Test::More;

my $other = $ENV{CED_UPGRADE_ACROSS} ? $ENV{CED_OTHER_POSTGRES} : undef;
my ($earlier, $later) = map { $_->install_path } sort { $a->pg_version <=> $b->pg_version }
  map { PostgreSQL::Test::Cluster->new("version$_", install_path => $_ ? $other : undef) } 0, 1;
my @initdb = (extra => [qw(--encoding=UTF8 --locale=C.UTF-8 --data-checksums)]);
my $old = new_node('old', install_path => $earlier, conf => 'ced.maintenance_delay = -1', @initdb);
my $preload = '-c shared_preload_libraries=ced_fdw';

talk_to($old);

link_edge($old);
create_batches($old);
sql(insert_batch(1, 10));

# Templates
sql('CREATE DATABASE second TEMPLATE postgres');
is(batches_of($old, 'second'), '1', 'a template whose segments are in the manifest is copied');
$old->safe_psql('second', insert_batch(7));
is(batches_of($old), '1', 'into a table of its own');
like(
	($old->psql('postgres', "CREATE DATABASE third TEMPLATE second STRATEGY $_"))[2],
	qr/cannot copy database "second", which has ced_fdw segment files/,
	"one with files is refused ($_)") for qw(wal_log file_copy);
is(sql(q{SELECT count(*) FROM pg_database WHERE datname = 'third'}), 0, 'and leaves no database');

# DROP DATABASE
sql('CREATE DATABASE third TEMPLATE postgres');
$old->safe_psql('third', insert_batch(8));
like(($old->psql('third', 'DROP DATABASE third'))[2], qr/currently open database/, 'DROP DATABASE can fail');
is(batches_of($old, 'third'), '1 8', 'without harm to the files');

# Files are named by the database's OID, and lie outside its tablespace.
sql('ALTER DATABASE third RENAME TO renamed');
is(batches_of($old, 'renamed'), '1 8', 'a renamed database keeps its rows');
sql('ALTER DATABASE renamed RENAME TO third');
sql(q{SET allow_in_place_tablespaces = on; CREATE TABLESPACE elsewhere LOCATION ''});
sql('ALTER DATABASE third SET TABLESPACE elsewhere');
is(batches_of($old, 'third'), '1 8', 'and so does one that moves to another tablespace');
sql('CREATE ROLE builder CREATEDB; ALTER DATABASE third IS_TEMPLATE true');
like(
	($old->psql('postgres', 'SET ROLE builder; CREATE DATABASE fourth TEMPLATE third'))[2],
	qr/cannot copy database "third"/,
	'a template with files is refused to a role that does not own it, too'
);
sql('DROP ROLE builder; ALTER DATABASE third IS_TEMPLATE false');

sql('DROP DATABASE third');
sql('DROP TABLESPACE elsewhere');
ok(wait_until(sub { segment_files($old) == 1 }), 'a dropped database takes its files along');

sql(insert_batch(2) . insert_batch(3) . insert_batch(4, 10) . q{
	DELETE FROM readings WHERE batch = 3;
	CREATE TYPE mood AS ENUM ('calm');
	CREATE FOREIGN TABLE altered (gone integer, time timestamptz, moods mood[]) SERVER plant;
	INSERT INTO altered SELECT i, timestamptz '2025-01-01' + i * interval '1 s', '{calm}' FROM generate_series(1, 9000) AS i;
	DELETE FROM altered WHERE gone % 3 = 0;
	ALTER TABLE altered DROP gone, ADD unit text DEFAULT 'K'});
my $digest = 'SELECT count(*), sum(hashtext(a::text)) FROM altered AS a';
my $altered = sql($digest);

# A rollup with a frozen window, and a change that it has yet to count
sql(q{CREATE FOREIGN TABLE meter (gone integer, time timestamptz, v integer) SERVER plant;
	  ALTER TABLE meter DROP gone;
	  SET timezone = 'Asia/Tokyo';
	  SELECT ced.create_rollup('daily', 'SELECT time::date, sum(v) FROM meter GROUP BY 1');
	  INSERT INTO daily VALUES ('2025-01-01', 1000);
	  SELECT ced.freeze('daily', NULL, '2025-01-02');
	  INSERT INTO meter VALUES ('2025-01-02 01:00', 1)});

my $blank = PostgreSQL::Test::Cluster->new('blank', install_path => $later);
$blank->init(@initdb);
note 'upgrading from ', $old->pg_version, ' to ', $blank->pg_version;

sub new_cluster
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $later);

	PostgreSQL::Test::RecursiveCopy::copypath($blank->data_dir, $node->data_dir);
	chmod 0700, $node->data_dir;
	$node->append_conf('postgresql.conf', 'port = ' . $node->port);
	return $node;
}

# Returns "succeeds" or "fails", and all that pg_upgrade has said and logged.
sub upgrade
{
	my ($from, $to, $options, @more) = @_;
	my $directory = $to->basedir;
	my $succeeded = IPC::Run::run(
		[   $to->installed_command('pg_upgrade'), '--no-sync', '-b', $from->config_data('--bindir'),
			'-d', $from->data_dir, '-D', $to->data_dir, '-p', $from->port, '-P', $to->port, '-s', $directory, '-O', $options, @more
		],
		'&>', \my $output,
		init => sub { chdir $directory; delete $ENV{PGHOST} });

	$output .= slurp_file($_) for glob "'@{[ $to->data_dir ]}'/pg_upgrade_output.d/*/{*.txt,log/*dump_*.log}";
	remove_tree($to->data_dir . '/pg_upgrade_output.d');
	note $output;
	return ($succeeded ? 'succeeds' : 'fails') . $output;
}

sub from { return "$preload -c ced.upgrade_from=" . shift->data_dir }

sub is_upgraded
{
	my ($node, $name) = @_;

	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'ced_fdw'\ntimezone = 'UTC'");
	$node->start;
	is_whole($node, '1 2 4', "$name: the table is whole");
	is($node->safe_psql('postgres', $digest), $altered, "$name: so is one with dropped and added columns");
	is(batches_of($node, 'second'), '1 7', "$name: and one in another database");
	is( $node->safe_psql(
			'postgres', q{INSERT INTO meter VALUES ('2025-01-01 01:00+09', 10), ('2025-01-03 01:00+09', 100);
						  SELECT ced.refresh('daily') \gset
						  SELECT string_agg(d::text, '' ORDER BY time) FROM daily AS d;
						  DROP FOREIGN TABLE daily; SELECT to_regclass('daily_query') IS NULL}),
		"(2025-01-01,1000)(2025-01-02,1)(2025-01-03,100)\nt",
		"$name: a rollup goes on in its zone");
	return;
}

$old->append_conf('postgresql.conf', "unix_socket_directories = '@{[ $old->basedir ]}'");
$old->restart;
my $new = new_cluster('new');
like(upgrade($old, $new, from($old), '--check', '-s', $old->basedir), qr/^succeeds/, 'a running cluster can be checked');
is_deeply([ segment_files($new) ], [], 'which copies nothing');
$old->stop;

like(upgrade($old, $new, ''), qr/^fails.*must be loaded through shared_preload_libraries/s,
	'pg_upgrade stops without the preload');
like(upgrade($old, $new, $preload), qr/^fails.*upgrade_from is not set.*--new-options/s, 'without ced.upgrade_from');
like(upgrade($old, $new, from($blank)), qr/^fails.*not the one being upgraded/s, 'or if that names some other cluster');
ok(!-e $new->basedir . '/delete_old_cluster.sh', 'and does not offer to delete the old one');

my $spoiled = new_cluster('spoiled');

like(upgrade($old, $new, from($new)), qr/^fails.*not the absolute path of another cluster/s, 'the new cluster is refused');
$blank->start;
like(upgrade($old, $spoiled, from($blank), '--link'), qr/^fails.*not the one being upgraded/s,
	'and so is another one that is running');
$blank->stop;

like(upgrade($old, $new, from($old)), qr/^succeeds/, 'with both settings it succeeds');
ok(-e $new->basedir . '/delete_old_cluster.sh', 'and makes that offer');
is_upgraded($new, 'copy');
$new->safe_psql('postgres', q{SELECT ced.compact('readings'); SELECT ced.compact('altered')});
$new->safe_psql('postgres', 'DROP DATABASE second');
no_litter($new, 'the new cluster sweeps what it has taken over');
$new->stop;

my $linked = new_cluster('linked');
like(upgrade($old, $linked, from($old), '--link'), qr/^succeeds/, 'the old cluster can still be upgraded, with --link');
remove_tree($old->data_dir);
is_upgraded($linked, 'link');

done_testing();
