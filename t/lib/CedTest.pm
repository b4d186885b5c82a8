# Real edge and cloud clusters for the TAP tests, and comparisons with a heap table.
package CedTest;

use strict;
use warnings;

use Exporter 'import';
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(new_node upgrade_node link_edge edge_and_cloud load_readings scan_report same_as_heap);

# Clusters listen on loopback, so that every link is a real TCP connection.
INIT
{
	$PostgreSQL::Test::Cluster::use_tcp = 1;
	$ENV{PGHOST} = $PostgreSQL::Test::Cluster::test_pghost = '127.0.0.1';
}

my @nodes;

# Servers that are killed write no coverage counts.
END
{
	local $? = $?;
	$_->stop('fast', fail_ok => 1) for $ENV{CED_STOP_CLEANLY} ? @nodes : ();
}

# A running cluster with the extension in database postgres.  "conf" adds settings, and
# "install_path" picks another installation, such as release 0.1 in $ENV{CED_0_1_POSTGRES}.
# The other options go to init().
sub new_node
{
	my ($name, %options) = @_;
	my $conf = delete $options{conf} // '';
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => delete $options{install_path});

	$node->init(extra => [ '--encoding=UTF8', '--locale=C.UTF-8' ], %options);
	$node->append_conf(
		'postgresql.conf', qq{
		shared_preload_libraries = 'ced_fdw'
		timezone = 'UTC'
		jit = off
		log_statement = none
		ced.cloud_timeout = 60s
		$conf});
	$node->start;
	push @nodes, $node;
	$node->safe_psql('postgres', 'CREATE EXTENSION ced_fdw');
	return $node;
}

# Crashes a node that runs a release, and starts it with the library under test.
sub upgrade_node
{
	my ($node) = @_;

	$node->stop('immediate');
	delete $node->{_install_path};
	return $node->start;
}

# Gives an edge the server "plant": the cloud at this loopback port, or none.
sub link_edge
{
	my ($edge, $port, $role) = @_;
	my $options = defined $port ? "OPTIONS (host '127.0.0.1', port '$port', dbname 'postgres')" : '';

	$role //= 'edge1';
	$edge->safe_psql(
		'postgres', qq{
		CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw $options;
		CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user '$role')});
	return;
}

# A linked pair.  The options are the edge's.
sub edge_and_cloud
{
	my (%options) = @_;
	my $cloud = new_node('cloud');
	my $edge = new_node('edge', %options);

	$cloud->safe_psql('postgres', q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
	link_edge($edge, $cloud->port);
	return ($edge, $cloud);
}

# Creates "readings" and its heap twin "readings_heap", with one file for each
# batch of rows.  All values are exact in binary, so sums cannot differ.
sub load_readings
{
	my ($edge, %options) = @_;
	my $rows = $options{rows} // 10_000;
	my $sync = $options{sync} // 'off';
	my $columns = 'time timestamptz NOT NULL, device text, temp float8, rpm integer';
	my $sql = qq{
		CREATE TABLE readings_heap ($columns);
		CREATE FOREIGN TABLE readings ($columns) SERVER plant
			OPTIONS (series_columns 'device', chunk_rows '1024', sync '$sync');};

	for my $batch (0 .. ($options{batches} // 3) - 1)
	{
		$sql .= qq{
		WITH batch AS (
			INSERT INTO readings_heap
			SELECT timestamptz '2025-01-01' + i * interval '1 s', 'press-' || i % 5,
				   nullif(i * 7919::bigint % 400, 0) / 4.0, i * 31 % 1000
			FROM generate_series($batch * $rows, ($batch + 1) * $rows - 1) AS i RETURNING *)
		INSERT INTO readings TABLE batch;};
	}
	$edge->safe_psql('postgres', $sql);
	return;
}

# The EXPLAIN ANALYZE fields of a query's scans, added up.
sub scan_report
{
	my ($node, $query, $settings) = @_;
	my $json = $node->safe_psql('postgres', ($settings // '') . ";EXPLAIN (ANALYZE, FORMAT JSON) $query");
	my @plans = (decode_json($json)->[0]{Plan});
	my %report = (Reasons => '');

	while (my $plan = shift @plans)
	{
		push @plans, @{ $plan->{Plans} // [] };
		$report{$_} += $plan->{$_} for grep { /Chunks$|^Migrations$|^Fallbacks$|^Cloud Bytes$/ } keys %$plan;
		$report{Reasons} .= $plan->{Reasons} // '';
	}
	return \%report;
}

# Passes if the query has some rows, and the same ones on the heap twin of each
# table whose name starts with "readings".
sub same_as_heap
{
	my ($node, $query, $settings, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $digest = sub {
		$node->safe_psql('postgres',
			($settings // '')
			  . ";SELECT count(*), md5(string_agg(q::text, ';' ORDER BY q::text)) FROM ($_[0]) AS q");
	};
	my $expected = $digest->($query =~ s/\b(readings\w*)/$1_heap/gr);

	return fail("$name: the heap gives no rows") if $expected =~ /^0\|/;
	return is($digest->($query), $expected, $name);
}

1;
