# A link without sslmode requires TLS, except on this machine.
use strict;
use warnings;

use Test::More;

my $far;

# The other machine is a further address in a network namespace, which nothing can leave.  The
# test enters that before the modules below make their files.
BEGIN
{
	$far = '198.51.100.7';
	my @isolated = (
		qw(unshare --user --map-current-user --keep-caps --net sh -c),
		qq{PATH=\$PATH:/usr/sbin:/sbin; ip link set lo up && ip address add $far/32 dev lo && exec "\$@"}, 'sh');

	if (!$ENV{CED_FAR_ADDRESS})
	{
		plan skip_all => 'unshare and ip cannot make a network namespace here' if system(@isolated, 'true') != 0;
		local $ENV{CED_FAR_ADDRESS} = $far;
		exec @isolated, $^X, (map { "-I$_" } @INC), $0 or die "exec: $!\n";
	}
}

use CedSession;
use CedTest qw(new_node preload);
use PostgreSQL::Test::Utils;

my $directory = PostgreSQL::Test::Utils::tempdir();
system_or_bail(qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=cloud.test),
	'-keyout', "$directory/cloud.key", '-out', "$directory/cloud.crt");
chmod 0600, "$directory/cloud.key";

my $cloud = new_node('cloud', conf => "listen_addresses = '127.0.0.1,127.0.0.2,$far'\n"
	  . "ssl_cert_file = '$directory/cloud.crt'\nssl_key_file = '$directory/cloud.key'");
$cloud->append_conf('pg_hba.conf', 'host all all all trust');
$cloud->reload;
my ($port, $closed, $socket) = ($cloud->port, 1, $cloud->host);
my $edge = new_node('edge');

sub restart_edge_with
{
	my (%environment) = @_;
	local @ENV{ keys %environment } = values %environment;
	local $ENV{LD_PRELOAD} = preload('fake_resolver');

	$edge->stop;
	return $edge->start;
}

# How the cloud sees a link with these options, or the error.
sub link_with
{
	my ($options) = @_;

	$options .= ", port '$port'" if $options !~ /\bport\b/;
	my $session = CedSession->new($edge);
	my $name = 'link' . $session->pid;
	my $output = $session->sql(
		qq{BEGIN; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw OPTIONS ($options, dbname 'postgres', application_name '$name');
		   CREATE USER MAPPING FOR PUBLIC SERVER plant; SELECT FROM ced.ping('plant')});
	my $seen = $cloud->safe_psql('postgres',
		"SELECT CASE WHEN ssl THEN 'TLS' ELSE 'plain' END FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '$name'");

	$session->quit;
	return $seen || $output;
}

my $refused = qr/does not support SSL.*turn "ssl" on there, or .* sslmode 'disable'/;

restart_edge_with(PGSSLMODE => 'disable');
is(link_with($_), 'plain', "no TLS is needed for $_")
  for "host '127.0.0.2'", "host '$socket'", "host 'cloud.test'", "host 'far.test', hostaddr '127.0.0.1'",
  "host '$far,127.0.0.1'", "host '127.0.0.1,$far'", "host '$far,$socket', port '$closed,$port'",
  "host '$far', sslmode 'disable'", "host '$far', sslmode 'prefer'";
like(link_with($_), $refused, "it is for $_")
  for "host '$far'", "host 'far.test'", "hostaddr '$far'", "host 'localhost', hostaddr '$far'", "host '::ffff:$far'",
  "host '127.0.0.1,$far', port '$closed,$port'", "host '$directory,cloud.test,far.test', port '$closed,$closed,$port'";

restart_edge_with(PGHOSTADDR => $far);
like(link_with("host '127.0.0.1'"), $refused, 'also if the environment has the address');

$cloud->append_conf('postgresql.conf', 'ssl = on');
$cloud->restart;
restart_edge_with(PGSSLMODE => 'disable');
is(link_with($_), 'TLS', "a cloud with TLS serves $_") for "host '$far'", "host '127.0.0.1,$far', port '$closed,$port'";
is(link_with("host '$far', sslmode 'disable'"), 'plain', 'unless the server says otherwise');

restart_edge_with(PGSSLMODE => 'verify-full');
like(link_with("host '$far', sslrootcert '$directory/cloud.crt'"), qr/does not match host name/, 'the environment may ask for more');

done_testing();
