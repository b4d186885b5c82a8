# Real drivers get the heap's answers, and their statements are pushed down.
use strict;
use warnings;

use CedTest qw(edge_and_cloud load_readings);
use IPC::Run;
use Test::More;

my $PYTHON = '/usr/bin/python3';
my $JDBC_DRIVER = '/usr/share/java/postgresql.jar';

# The programs read the plans that ran from auto_explain's notices.
my ($edge) = edge_and_cloud(
	conf => q{
	session_preload_libraries = 'auto_explain'
	auto_explain.log_level = notice
	auto_explain.log_analyze = on
	auto_explain.log_timing = off});

# Each line of a program's output is one test.
sub run_client
{
	my @command = @_;
	my ($out, $err);

	ok(IPC::Run::run(\@command, '>', \$out, '2>', \$err), "@command runs to its end") or diag($err);
	ok(/^ok/, s/^(not )?ok //r) for split /\n/, $out;
	diag($err) if $out =~ /^not ok/m;
	return;
}

sub can_run
{
	my @command = @_;
	return eval { IPC::Run::run(\@command, '>&', \my $ignored) };
}

load_readings($edge);
$edge->safe_psql('postgres', q{SELECT ced.compact('readings'), ced.sync('readings')});

run_client($PYTHON, '-B', 't/clients/with_psycopg.py', $edge->connstr('postgres'));

# These do the same in both databases, and find the server through the environment.
$edge->safe_psql('postgres', 'CREATE DATABASE heap; CREATE DATABASE ours');
for my $tool (qw(django sqlalchemy asyncpg))
{
	local @ENV{qw(PGHOST PGPORT)} = ($edge->host, $edge->port);

	run_client($PYTHON, '-B', "t/clients/with_$tool.py");
}

SKIP:
{
	if (!-e $JDBC_DRIVER || !can_run('javac', '-version'))
	{
		diag('skipping JDBC, which needs default-jdk-headless and libpostgresql-jdbc-java');
		skip('Java or the JDBC driver is not installed', 1);
	}
	run_client('java', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData', '-cp', $JDBC_DRIVER, 't/clients/WithJdbc.java',
		'jdbc:postgresql://127.0.0.1:' . $edge->port . '/postgres',
		$edge->safe_psql('postgres', 'SELECT current_user'));
}

done_testing();
