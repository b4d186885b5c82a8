# Roles that share a user mapping cannot reach each other's archives, and owners keep theirs.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud);
use CedTest qw(new_node link_edge talk_to sql error_of);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my %by_hand = (conf => "ced.archive_delay = -1\nced.maintenance_delay = -1");

sub open_to_all
{
	return q{ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS (password_required 'false');
			 GRANT USAGE ON FOREIGN SERVER plant TO PUBLIC; GRANT CREATE ON SCHEMA public TO PUBLIC;};
}

sub edge_with_roles
{
	my ($name, @roles) = @_;
	my $node = new_node($name, allows_streaming => 1, %by_hand);

	link_edge($node, $cloud->port);
	$node->safe_psql('postgres', open_to_all() . join '', map { "CREATE ROLE $_;" } @roles);
	return $node;
}

sub table
{
	my ($name, $path) = @_;
	return "CREATE FOREIGN TABLE $name (time timestamptz, v int) SERVER plant OPTIONS (path 'root.plant.@{[ $path // $name ]}', sync 'archive');";
}

sub add { return "INSERT INTO $_[0] VALUES (timestamptz '2020-01-01Z' + interval '$_[1] days', $_[1]);" }
sub sync { return "SELECT FROM ced.sync('$_[0]');" }
sub recover { return "SET client_min_messages = warning; SELECT ced.recover('$_[0]');" }
sub archived { return $cloud->safe_psql('postgres', "SELECT rows FROM ced.archives WHERE path = 'root.plant.$_[0]'") }

# A role tries to recover a path into a table that it makes for that.
my $tables = 0;

sub attempt
{
	my ($node, $role, $path, $database) = @_;
	my $name = 'attempt' . ++$tables;
	my (undef, $gained, $error) = $node->psql($database // 'postgres',
		"\\set VERBOSITY verbose\nSET ROLE $role;" . table($name, $path) . recover($name));

	return $error =~ /42501: .*the archive belongs to role "(\w+)"/ ? "belongs to $1" : "gained $gained$error";
}

my $edge = edge_with_roles('edge', qw(alice intern bob carol), 'deputy IN ROLE alice');
talk_to($edge);

sql('CREATE DATABASE other');
$edge->safe_psql('other', qq{CREATE EXTENSION ced_fdw;
	CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '127.0.0.1', port '@{[ $cloud->port ]}', dbname 'postgres');
	CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'edge1');} . open_to_all());
sql('SET ROLE alice;' . join '', map { table($_) . add($_, 1) . sync($_) } qw(live dropped shared given rebuilt seized));
sql('SET ROLE carol;' . join '', map { table($_) . add($_, 1) . sync($_) } qw(renamed reused followed));
sql('DROP FOREIGN TABLE dropped, shared, renamed, reused');

for my $database (qw(postgres other))
{
	is(attempt($edge, 'intern', $_, $database), 'belongs to alice', "another role cannot recover a $_ table's archive in database $database")
	  for qw(live dropped);
}
like(error_of($edge, 'SET ROLE intern;' . table('over', 'dropped') . add('over', 2) . add('over', 3) . sync('over')),
	qr/42501: .*belongs to role "alice"/, 'nor write it');
like(error_of($edge, 'SET ROLE intern;' . table('moved') . add('moved', 2) . sync('moved')
		  . q{ALTER FOREIGN TABLE moved OPTIONS (SET path 'root.plant.dropped'); TRUNCATE moved;} . sync('moved')),
	qr/42710: .*another archive has that path/, 'nor empty it by changing a path');
is(archived('dropped'), 1, 'the archive is whole');
sql('SET ROLE alice;' . add('live', 2) . sync('live'));
is(archived('live'), 2, 'and the owner goes on archiving');

sql('SET ROLE alice;' . table('unborn'));
like(error_of($edge, 'SET ROLE intern;' . table('squatter', 'unborn') . add('squatter', 1) . sync('squatter')),
	qr/42501: .*a table of role "alice" has this path/, 'a table keeps its path until it has rows');
sql('SET ROLE alice;' . add('unborn', 1) . add('unborn', 2) . sync('unborn'));
is(archived('unborn'), 2, 'and then begins its archive');

is(attempt($edge, 'alice', 'dropped', 'other'), 'gained 1', 'the owner recovers in another database');
is(attempt($edge, 'deputy', 'shared'), 'gained 1', 'as does a member of its role');

sql('ALTER FOREIGN TABLE given OWNER TO bob');
is(attempt($edge, 'alice', 'given'), 'belongs to bob', 'an archive changes hands with its table at once');
sql('SET ROLE bob;' . sync('given') . 'DROP FOREIGN TABLE given');
is(attempt($edge, 'alice', 'given', 'other'), 'belongs to bob', 'and for good');

sql('SET ROLE bob;' . table('heir', 'seized') . 'RESET ROLE;' . recover('heir'));
like(error_of($edge, 'SET ROLE alice;' . recover('seized')), qr/42501: .*belongs to role "bob"/, 'a superuser can give it to another role');

$edge->backup('base');
sql('ALTER ROLE carol RENAME TO caroline;' . sync('followed'));
is(attempt($edge, 'caroline', 'renamed'), 'gained 1', 'a renamed role keeps the archive of a dropped table');
sql('CREATE ROLE carol');
is(attempt($edge, 'carol', 'reused'), 'belongs to caroline', 'which does not go with its former name');
sql('CREATE ROLE dave; GRANT ALL ON SCHEMA public TO dave; GRANT USAGE ON FOREIGN SERVER plant TO dave; SET ROLE dave;'
	  . table('orphan')
	  . add('orphan', 1)
	  . sync('orphan')
	  . 'RESET ROLE; DROP OWNED BY dave; DROP ROLE dave;'
	  . 'CREATE ROLE dave; GRANT ALL ON SCHEMA public TO dave; GRANT USAGE ON FOREIGN SERVER plant TO dave');
is(attempt($edge, 'dave', 'orphan'), 'belongs to dave', 'a new role does not inherit from a dropped one of its name');
$edge->stop;

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($edge, 'base');
$restored->start;
is(attempt($restored, 'intern', 'followed'), 'belongs to carol', 'a base backup keeps roles apart');
is($restored->safe_psql('postgres', 'SET ROLE carol;' . recover('followed')), 0, 'and its owners recover, under any name');
$restored->stop;

# Here the intern has the OID that alice had.
my $new = edge_with_roles('new', qw(intern alice caroline));
is(attempt($new, 'intern', 'rebuilt'), 'belongs to alice', 'a rebuilt gateway keeps roles apart');
is(attempt($new, 'alice', 'rebuilt'), 'gained 1', 'and knows the owner by name');
is(attempt($new, 'caroline', 'followed'), 'gained 1', 'which is the latest');
is(attempt($new, 'alice', 'given'), 'belongs to bob', 'an owner that it lacks is nobody else');
is(attempt($new, 'NONE', 'given'), 'gained 1', 'but a superuser recovers anything');

done_testing();
