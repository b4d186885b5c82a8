# Reaching the cloud: host names, TLS with SCRAM, the rules for passwords, PgBouncer and encodings.
use strict;
use warnings;

use CedSession;
use CedTest qw(new_node preload eventually set_conf log_count load_readings digest_query %SCANS);
use IO::Socket::INET;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $directory = PostgreSQL::Test::Utils::tempdir();
my ($password, $wrong_password) = qw(right-s3cret wrong-s3cret);
my $chunks = 18;

system_or_bail(
	qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=cloud.test),
	'-keyout', "$directory/$_.key", '-out', "$directory/$_.crt")
  for qw(cloud stranger);
chmod 0600, "$directory/cloud.key";

my $cloud =
  new_node('cloud', conf => "ssl = on\nssl_cert_file = '$directory/cloud.crt'\nssl_key_file = '$directory/cloud.key'");
my $edge = do
{
	local $ENV{LD_PRELOAD} = preload('fake_resolver');
	new_node('edge', conf => 'ced.maintenance_delay = -1');
};
my $admin = CedSession->new($cloud);
my $user = CedSession->new($edge);
my $seen = '';    # all that the edge has shown of its link

$admin->run(
	qq{CREATE ROLE edge1 LOGIN PASSWORD '$password'; CREATE ROLE trusted LOGIN;
	   SELECT ced.allow_edge('edge1'), ced.allow_edge('trusted')}
);
unlink $cloud->data_dir . '/pg_hba.conf';
$cloud->append_conf('pg_hba.conf', "host all edge1 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust");
$cloud->restart;
$admin = CedSession->new($cloud);
$user->run(
	sprintf q{CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw OPTIONS (host 'cloud.test', port '%d', dbname 'postgres',
				  sslmode 'verify-full', sslrootcert '%s/cloud.crt', channel_binding 'require');
			  CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'edge1', password '%s')},
	$cloud->port, $directory, $password
);
load_readings($edge, rows => 9000, batches => 2);
$user->run('ANALYZE readings');
$user->run('SET ced.placement = cloud');

sub uses_cloud
{
	my ($name, $session) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @results;

	$session //= $user;
	$session->run(q{SELECT ced.sync('readings')});
	for my $mode (qw(pages results))
	{
		$session->run("SET ced.transmission = $mode");
		push @results, map { join ' ', @{ $session->compare($SCANS{$_}) }{qw(same cloud fallbacks)} } sort keys %SCANS;
	}
	return is_deeply(\@results, [ ("1 $chunks 0") x 4 ], $name);
}

sub stays_on_edge
{
	my ($name, $cause) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $result = $user->compare($SCANS{series});
	my $plan = $user->run("EXPLAIN (ANALYZE, VERBOSE) $SCANS{series}");
	my $view = $user->run('TABLE ced.links');

	is_deeply([ @$result{qw(same cloud)} ], [ 1, 0 ], "$name: the edge answers");
	like($plan, qr/fallback: .*$cause/, "$name: EXPLAIN says why");
	like($view, $cause, "$name: so does ced.links");
	$seen .= $plan . $view;
	return;
}

sub alter_server { my ($options) = @_; return $user->run("ALTER SERVER plant OPTIONS ($options)") }

sub alter_mapping
{
	my ($options) = @_; return $user->run("ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS ($options)");
}

uses_cloud('TLS with a verified name, and SCRAM with channel binding');
is( $admin->run(q{SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'edge1'}),
	't', 'the cloud sees an encrypted connection');
alter_server("SET sslrootcert '$directory/stranger.crt'");
stays_on_edge('an unknown certificate', qr/certificate verify failed/);
alter_server("SET sslrootcert '$directory/cloud.crt'");

alter_mapping("SET password '$wrong_password'");
stays_on_edge('a wrong password', qr/password authentication failed/);
$seen .= $user->sql(q{SELECT ced.sync('readings')});
is(log_count($edge, qr/is unavailable: .*password authentication failed/), 1, 'which is logged once');
alter_mapping("SET password '$password'");

alter_server(q{SET host 'missing.test'});
stays_on_edge('an unknown host', qr/could not translate host name "missing.test"/);
alter_server(q{SET host 'missing.test,cloud.test'});
uses_cloud('the second of two hosts');
alter_server(q{SET host 'slow.test'});
$user->run(q{SET ced.cloud_timeout = '1d'});
like(
	$user->sql("SET statement_timeout = 100; $SCANS{aggregation}"),
	qr/statement timeout/,
	'a slow lookup can be cancelled'
);
$user->sql('RESET statement_timeout') for 1, 2;
set_conf($edge, 'ced.cloud_timeout', 50);
$user->run("SET ced.cloud_timeout = 50; $SCANS{aggregation}; SET ced.cloud_timeout = '1d'");
stays_on_edge('a slow lookup', qr/host name was not found within ced.cloud_timeout/);
alter_server(q{SET host '127.0.0.1', SET sslmode 'disable', DROP channel_binding});

# This port accepts connections, and never says a word.
my $mute = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 64) or die "could not listen: $!\n";
my $ports = $mute->sockport . ',' . $cloud->port;
alter_server("SET host 'cloud.test,cloud.test', SET port '$ports'");
$user->run('SET ced.cloud_timeout = 2000');
is($user->sql(q{SELECT ced.sync('readings')}), 0, 'ced.cloud_timeout leads past a silent host');
set_conf($edge, 'ced.cloud_timeout', '60s');
$user->run(q{SET ced.cloud_timeout = '1d'});
alter_server(q{SET host '127.0.0.1,127.0.0.1', ADD connect_timeout '2'});
is($user->sql(q{SELECT ced.sync('readings')}), 0, 'and so does connect_timeout');
uses_cloud('the host behind a silent one');
alter_server(sprintf q{SET host '127.0.0.1', SET port '%d'}, $mute->sockport);
stays_on_edge('a silent last host', qr/silent for connect_timeout/);
alter_server(sprintf q{SET port '%d', DROP connect_timeout}, $cloud->port);
close $mute;
$user->run('RESET ced.cloud_timeout');

# An owner who is no superuser must not borrow the edge's own identity.
$user->run('CREATE ROLE operator; GRANT USAGE ON FOREIGN SERVER plant TO operator');
alter_mapping(q{SET user 'trusted', DROP password});
uses_cloud('a superuser needs no password');
$user->run('ALTER TABLE readings OWNER TO operator');
stays_on_edge('another owner without a password', qr/user mapping needs a password/);
alter_mapping("ADD password '$password'");
stays_on_edge('a password that the cloud does not ask for', qr/cloud must ask for a password/);
like(
	$user->sql(q{SELECT ced.sync('readings')}),
	qr/must ask for a password/,
	'not even when a superuser calls ced.sync'
);
alter_mapping(q{ADD password_required 'false'});
uses_cloud('a superuser may waive the rule');
alter_mapping(q{SET user 'edge1', DROP password_required});
uses_cloud('a password that is used');

$user->run('SET ROLE operator');
like(
	$user->sql("CREATE USER MAPPING FOR operator SERVER plant OPTIONS (user 'edge1', $_)"),
	qr/permission denied to set option/,
	"only a superuser may set $_"
)for "password_required 'false'", "sslcert 'cloud.crt'", "sslkey 'cloud.key'";
$seen .= $user->run("TABLE ced.$_") for qw(links tables segments activity registry);
$seen .= $user->run('TABLE pg_user_mappings');
$user->run('RESET ROLE');

# Two scans at once share one server connection with each other and with the uploader.
my $pool_port = PostgreSQL::Test::Cluster::get_free_port();
append_to_file("$directory/users.txt", qq{"edge1" "$password"\n});
append_to_file(
	"$directory/pgbouncer.ini",
	join "\n",
	'[databases]',
	'postgres = host=127.0.0.1 port=' . $cloud->port,
	'[pgbouncer]',
	'listen_addr = 127.0.0.1',
	"listen_port = $pool_port",
	'unix_socket_dir =',
	'pool_mode = transaction',
	'default_pool_size = 2',
	'server_round_robin = 1',
	'server_tls_sslmode = require',
	'auth_type = scram-sha-256',
	"auth_file = $directory/users.txt",
	"logfile = $directory/pgbouncer.log\n"
);
my $pooler = do
{
	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
	delete local $ENV{LD_PRELOAD};
	IPC::Run::start([ 'pgbouncer', '-q', "$directory/pgbouncer.ini" ]);
};
END { local $? = $?; $pooler->kill_kill if $pooler }

alter_server("SET port '$pool_port'");
eventually(sub { defined IO::Socket::INET->new("127.0.0.1:$pool_port") }, 1, 'PgBouncer comes up');
is($user->sql(q{SELECT ced.sync('readings')}), 0, 'and leads to the cloud');
$user->run("INSERT INTO readings TABLE readings_heap; DELETE FROM readings; INSERT INTO readings TABLE readings_heap");
uses_cloud('uploads and scans through PgBouncer in transaction mode');

my $rounds = $ENV{CED_LONG} ? 60 : 5;
my @clients = map { CedSession->new($edge) } 1 .. 4;
my $digests = join ';', map { digest_query($SCANS{$_}) } sort keys %SCANS;
my $expected = $user->run($digests =~ s/readings/readings_heap/gr);
my $abandons =
  'SELECT FROM (SELECT * FROM readings WHERE rpm + random() >= 0 OFFSET 2000 LIMIT 1) AS q WHERE rpm < 0 OFFSET 0';
$user->run('SELECT ced.reset_totals()');
$clients[$_]->start("SET ced.placement = cloud; SET ced.debug_switch_every = $_;" . "$abandons; $digests;" x $rounds)
  for 0 .. $#clients;
is_deeply(
	[ map { $_->finish } @clients ],
	[ (join "\n", ($expected) x $rounds) x @clients ],
	'four sessions share a pool of two'
);
is($user->run('SELECT cloud_chunks > 400 FROM ced.totals'), 't', 'and get their chunks from the cloud');

# This depends on races within the pooler, which only a long run meets.
is($user->run('SELECT fallbacks FROM ced.totals'), 0, 'none is given the replies that another abandoned')
  if $ENV{CED_LONG};

unlike($seen, qr/s3cret/, 'no view, plan or error shows a password');
unlike(slurp_file($cloud->logfile), qr/s3cret/, "nor does the cloud's log");
unlike(slurp_file($edge->logfile), qr/s3cret/, "or the edge's");

# The cloud treats text as bytes, except in LIKE, where "_" is one character.
for my $node ($edge, $cloud)
{
	$node->safe_psql('postgres', q{CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'});
	$node->safe_psql('latin', 'CREATE EXTENSION ced_fdw');
}
$cloud->safe_psql('latin', q{SELECT ced.allow_edge('trusted')});
for my $pair ([qw(postgres latin)], [qw(latin postgres)])
{
	my ($here, $there) = @$pair;
	my $session = CedSession->new($edge, '-d', $edge->connstr($here) . ' client_encoding=UTF8');

	$session->run(
		sprintf q{CREATE SERVER abroad FOREIGN DATA WRAPPER ced_fdw OPTIONS (host '127.0.0.1', port '%d', dbname '%s');
				  CREATE USER MAPPING FOR PUBLIC SERVER abroad OPTIONS (user 'trusted');
				  CREATE FOREIGN TABLE readings_text (time bigint, word text) SERVER abroad
					  OPTIONS (time_column 'time', sync 'off', path U&'root.k\00FChl');
				  CREATE TABLE readings_text_heap AS
					  SELECT i AS time, 'k' || chr(224 + mod(i, 30)::int) || 'hl' AS word FROM generate_series(1::bigint, 9000) AS i;
				  INSERT INTO readings_text TABLE readings_text_heap;
				  SELECT ced.sync('readings_text'); SET ced.placement = cloud; SET ced.transmission = results},
		$cloud->port, $there
	);
	for my $query (
		q{SELECT * FROM readings_text WHERE word = U&'k\00FChl'},
		q{SELECT word, count(*) FROM readings_text GROUP BY 1}
	  )
	{
		is_deeply([ @{ $session->compare($query) }{qw(same edge)} ], [ 1, 0 ], "$here to $there: $query");
	}
	ok($session->compare(q{SELECT * FROM readings_text WHERE word LIKE 'k_hl'})->{same}, "$here to $there: LIKE");
	like($cloud->safe_psql($there, q{SELECT convert_to(path, 'UTF8') FROM ced.paths('root.k*')}),
		qr/^\\x726f6f742e6b\w+686c$/, "$here to $there: the registry's path is valid text");
}

done_testing();
