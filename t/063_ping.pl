# ced.ping() tries a link that has no tables, and explains each usual mistake.
use strict;
use warnings;

use CedProxy;
use CedSession;
use CedTest qw(new_node error_of);
use Test::More;

my $edge = new_node('edge');
my $cloud = new_node('cloud');
my $port = $cloud->port;
my $ping = q{SELECT cloud_version, role, round_trip_ms > 0 FROM ced.ping('plant')};

# Pings as "keeper" after some statements, which are then rolled back.
sub fails
{
	my ($name, $before, $sqlstate, $message, $hint) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $advice = defined $hint ? qr/\nHINT: .*$hint/ : '';

	return like(error_of($edge, "BEGIN; $before; SET ROLE keeper; $ping"), qr/ERROR:  $sqlstate: .*$message.*$advice/, $name);
}

sub server { return "ALTER SERVER plant OPTIONS ($_[0])" }
sub mapping { return "ALTER USER MAPPING FOR keeper SERVER plant OPTIONS ($_[0])" }

$cloud->safe_psql(
	'postgres', q{
	CREATE ROLE edge1 LOGIN PASSWORD 'secret'; CREATE ROLE stranger LOGIN PASSWORD 'secret';
	CREATE ROLE trusted LOGIN; CREATE ROLE unlisted LOGIN;
	SELECT ced.allow_edge('edge1');
	CREATE DATABASE bare; CREATE DATABASE closed; REVOKE CONNECT ON DATABASE closed FROM PUBLIC});
unlink $cloud->data_dir . '/pg_hba.conf';
$cloud->append_conf('pg_hba.conf',
	"host all edge1,stranger 127.0.0.1/32 scram-sha-256\nhost all trusted," . getpwuid($<) . ' 127.0.0.1/32 trust');
$cloud->restart;
$edge->safe_psql(
	'postgres', qq{
	CREATE ROLE keeper;
	CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '127.0.0.1', port '$port', dbname 'postgres');
	GRANT USAGE ON FOREIGN SERVER plant TO keeper;
	CREATE USER MAPPING FOR keeper SERVER plant OPTIONS (user 'edge1', password 'secret')});

my $version = $cloud->safe_psql('postgres', q{SELECT extversion FROM pg_extension WHERE extname = 'ced_fdw'});
is($edge->safe_psql('postgres', "SET ROLE keeper; BEGIN READ ONLY; $ping"), "$version|edge1|t", 'a link works');
is($cloud->safe_psql('postgres', 'TABLE ced.registry'), '', 'and the cloud keeps nothing of it');

fails('no server', 'DROP SERVER plant CASCADE', '42704', 'server "plant" does not exist');
fails('no right to it', 'REVOKE USAGE ON FOREIGN SERVER plant FROM keeper', '42501', 'foreign server plant');
fails(
	'another wrapper', q{
	DROP SERVER plant CASCADE; CREATE FOREIGN DATA WRAPPER other;
	CREATE SERVER plant FOREIGN DATA WRAPPER other; ALTER SERVER plant OWNER TO keeper}, '42809', 'does not use ced_fdw');
fails('no options', server(q{DROP host, DROP port, DROP dbname, max_size '1GB'}), '55000', 'has no cloud', '"host"');
fails('no mapping', 'DROP USER MAPPING FOR keeper SERVER plant', '42704', '"keeper" has no user mapping', 'owns');
fails('no password', mapping('DROP password'), '08001', 'needs a password', 'user mapping');
fails('a wrong password', mapping(q{SET password 'wrong'}), '08001', 'authentication failed', '"password"');
fails('no password asked for', mapping(q{SET user 'trusted'}), '08001', 'must ask', 'scram-sha-256');
fails('no rule', mapping(q{SET user 'unlisted'}), '08001', 'no pg_hba.conf entry', 'allow this address');
fails('no TLS', server(q{sslmode 'require'}), '08001', 'does not support SSL', '"sslmode"');
fails('no database', server(q{SET dbname 'absent'}), '08001', '"absent" does not exist', '"dbname"');
fails('a closed one', server(q{SET dbname 'closed'}), '08001', 'permission denied', 'CONNECT');
fails('no extension', server(q{SET dbname 'bare'}), '08004', '"ced" does not exist', 'CREATE EXTENSION');
fails('not admitted', mapping(q{SET user 'stranger'}), '08004', '"stranger" has not been admitted', 'allow_edge');

$cloud->safe_psql('postgres', 'REVOKE USAGE ON SCHEMA ced FROM PUBLIC');
fails('a revoked grant', '', '08004', 'permission denied for schema', 'USAGE');
$cloud->safe_psql('postgres', 'GRANT USAGE ON SCHEMA ced TO PUBLIC');

my $proxy = CedProxy->new($port);
$proxy->faults({ on => 'startup', do => 'stall', at => 0 });
fails('a path that drops all', server("SET port '${\ $proxy->port}'") . '; SET ced.cloud_timeout = 50',
	'08001', 'silent', 'firewall');

my $session = CedSession->new($edge);
$session->run("SET ROLE keeper; $ping");
$cloud->safe_psql('postgres', q{ALTER ROLE edge1 PASSWORD 'changed'});
like($session->sql($ping), qr/authentication failed/, 'each ping logs in anew');
$cloud->safe_psql('postgres', q{ALTER ROLE edge1 PASSWORD 'secret'});
is($session->sql($ping), "$version|edge1|t", 'and does not remember a failure');

$session->run(
	q{RESET ROLE; GRANT CREATE ON SCHEMA public TO keeper; SET ROLE keeper;
	  CREATE FOREIGN TABLE t (time timestamptz) SERVER plant;
	  INSERT INTO t SELECT to_timestamp(i) FROM generate_series(1, 200000) AS i;
	  SELECT ced.compact('t'), ced.sync('t');
	  SET ced.placement = cloud; SET ced.transmission = results;
	  BEGIN; DECLARE c CURSOR FOR TABLE t; MOVE 1 IN c});
is( $session->sql("$ping; MOVE ALL IN c; \\echo :ROW_COUNT\nCOMMIT; SELECT fallbacks, cloud_chunks > 0 FROM ced.totals"),
	"$version|edge1|t\n199999\n0|t", 'a scan on the same link goes on');
$session->quit;

$cloud->stop;
fails('nothing listens', '', '08001', 'refused', 'listen_addresses');
$cloud->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$cloud->start;
fails('no preload', '', '08004', 'shared_preload_libraries', 'On the cloud.*restart');

done_testing();
