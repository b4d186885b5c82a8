# The extension updates itself, and is not used until then.  Its own scripts make the older objects.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node error_of eventually log_count);
use Test::More;

my $node = new_node('node', allows_streaming => 1, conf => 'max_prepared_transactions = 1');
my $read_version = q{SELECT extversion FROM pg_extension WHERE extname = 'ced_fdw'};
my $version = $node->safe_psql('postgres', $read_version);
my $table = 'CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw; CREATE FOREIGN TABLE t (time timestamptz) SERVER plant';
my $use = "$table; INSERT INTO t VALUES (now()); SELECT count(*) FROM t";
my $outdated = qr/57P03: extension "ced_fdw" has version 0\.\d, but its library needs version \Q$version/;
my $no_ddl = q{CREATE FUNCTION no_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no DDL here'; END $$;
			   CREATE EVENT TRIGGER no_ddl ON ddl_command_start WHEN TAG IN ('ALTER EXTENSION') EXECUTE FUNCTION no_ddl()};

# Nothing visits the new database until the next session connects.
sub old_database
{
	my ($name, $from, $then) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $name");
	return $node->safe_psql($name, "CREATE EXTENSION ced_fdw VERSION '$from'; $then");
}

old_database('failing', '0.2', "$no_ddl; ALTER EVENT TRIGGER no_ddl ENABLE ALWAYS; CREATE VIEW mine AS SELECT 1");
my $jobs = q{SELECT state, reason FROM ced.jobs WHERE job = 'update'};
is($node->safe_psql('failing', $jobs), 'failing|no DDL here', 'a failed update lets sessions in, and is reported');
like(error_of($node, "BEGIN; $use", 'failing'), qr/$outdated.*tried again/s, 'our tables are refused');
like(error_of($node, 'SELECT ced.allow_edge(current_user)', 'failing'), $outdated, "so is a cloud's work");
is(error_of($node, 'DROP VIEW mine; CREATE TABLE heap (a int); ALTER TABLE heap ADD b int; DROP TABLE heap', 'failing'),
	'', 'other statements work');
is(error_of($node, 'BEGIN; DROP EXTENSION ced_fdw; ROLLBACK', 'failing'), '', 'as does DROP EXTENSION');

# The next attempt is ten seconds away, so the end of this file looks at the outcome.
$node->backup('outdated');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'outdated', has_streaming => 1);
$standby->start;
$standby->promote;
$standby->safe_psql('failing', 'DROP EVENT TRIGGER no_ddl');

old_database('closed', '0.1', q{\c postgres
	ALTER DATABASE closed ALLOW_CONNECTIONS false});
$node->safe_psql('postgres', 'CREATE DATABASE copied TEMPLATE closed; ALTER DATABASE closed ALLOW_CONNECTIONS true');
is($node->safe_psql('copied', "$use; $read_version"), "1\n$version", "the first session in a template's copy finds it updated");
is($node->safe_psql('closed', "$use; $read_version"), "1\n$version", 'and so in a database that took no connections');
is(log_count($node, qr/updated extension "ced_fdw" in database "(closed|copied)" from version 0\.1/), 2, 'the log has both updates');
like(error_of($node, 'ALTER EXTENSION ced_fdw UPDATE', 'closed'), qr/^[^\n]*NOTICE: .* already installed/, 'ALTER EXTENSION does no harm');

my $session = CedSession->new($node);
$session->run("\\set VERBOSITY verbose\n$use; DROP EXTENSION ced_fdw CASCADE");
$session->run(q{BEGIN; CREATE EXTENSION ced_fdw VERSION '0.2'; SAVEPOINT old});
is($session->run("ALTER EXTENSION ced_fdw UPDATE; $use; ROLLBACK TO old"), 1, 'a transaction can use its own update');
like($session->sql("$use; ROLLBACK"), $outdated, 'but not once that is rolled back');

$session->run(q{CREATE EXTENSION ced_fdw VERSION '0.2'; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1});
is($node->safe_psql('postgres', $use), 1, 'an update does not wait for open transactions');
like($session->sql('TABLE t; ROLLBACK'), $outdated, 'their older snapshots are refused');
is($session->sql('SELECT count(*) FROM t'), 1, 'and the next transaction works');

$session->run(q{DROP EXTENSION ced_fdw CASCADE; CREATE EXTENSION ced_fdw VERSION '0.1'});
like($session->sql("BEGIN; $use; ROLLBACK"), $outdated, 'a session that installs an older version cannot use it');
eventually(sub { $session->sql($read_version) }, $version, 'but its attempt brings the update');
$session->quit;

$node->safe_psql('postgres', 'CREATE ROLE keeper SUPERUSER; CREATE ROLE former SUPERUSER');
for my $case ([ keeper => 'SUPERUSER', 'keeper' ], [ former => 'NOSUPERUSER', 'former,' . getpwuid $< ])
{
	my ($role, $now, $owners) = @$case;

	$node->safe_psql('postgres', "CREATE DATABASE $role");
	$node->safe_psql(
		$role, qq{$no_ddl; SET ROLE $role; CREATE EXTENSION ced_fdw VERSION '0.1'; RESET ROLE; ALTER ROLE $role $now;
				  ALTER DATABASE $role SET default_transaction_read_only = on});
	is($node->safe_psql($role, $read_version), $version, 'neither an event trigger nor a read-only default is in the way');
	is( $node->safe_psql($role, q{SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE relnamespace = 'ced'::regnamespace ORDER BY 1}),
		join("\n", sort split /,/, $owners), "the objects of an owner with $now belong to $owners");
}

old_database('locked', '0.1', q{BEGIN; SELECT FROM ced.links WHERE false; PREPARE TRANSACTION 'holder'});
like(error_of($node, "BEGIN; $use", 'locked'), $outdated, "a prepared transaction's lock puts the update off");
$node->safe_psql('locked', q{COMMIT PREPARED 'holder'});
eventually(sub { $node->safe_psql('locked', $read_version) }, $version, 'until it ends');

eventually(sub { $standby->safe_psql('failing', "$read_version; $jobs") },
	$version, 'a promoted standby updates, and tries again after a failure');

done_testing();
