# Real edge and cloud clusters for the TAP tests, ways to ask them, and comparisons with a heap table.
package CedTest;

use strict;
use warnings;

use Exporter 'import';
use File::Path qw(remove_tree);
use JSON::PP qw(decode_json);
use List::Util qw(min);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(new_node upgrade_node link_edge edge_and_cloud preload talk_to sql on_both error_of wait_until
  eventually becomes wait_for set_conf log_count load_readings digest_query scan_report same_as_heap %SCANS $START);

# When the test began.  Unlike now(), it is the same for a table and its twin when the hour turns between them.
our $START = "to_timestamp($^T)";

# A query of each kind of scan, for the table of load_readings()
our %SCANS = (
	series => 'SELECT time, device, temp FROM readings WHERE rpm < 300',
	aggregation => q{SELECT device, date_bin('1 min', time, '2000-01-01'), count(temp), sum(rpm), max(temp)
					 FROM readings WHERE rpm <> 7 GROUP BY 1, 2}
);

# Clusters listen on loopback, so that every link is a real TCP connection.
INIT
{
	$PostgreSQL::Test::Cluster::use_tcp = 1;
	$ENV{PGHOST} = $PostgreSQL::Test::Cluster::test_pghost = '127.0.0.1';
}

my (@nodes, $current, %libraries);

# Servers that are killed write no coverage counts.
END
{
	local $? = $?;
	$_->stop('fast', fail_ok => 1) for $ENV{CED_STOP_CLEANLY} ? @nodes : ();
}

# Gives the node a copy of what this initdb command makes, which is run once for all tests.
sub _copy_initdb
{
	my ($node, $run, @initdb) = @_;
	my $data = $node->data_dir;
	my $template = "$PostgreSQL::Test::Utils::tmp_check/initdb_${\ $node->pg_version}_data";

	if (!-d $template)
	{
		$run->(@initdb);
		unlink glob "$data/pg_wal/0*";

		# Another test may have been quicker.
		rename $data, $template or remove_tree($data);
	}
	$run->('cp', '-a', $template, $data);

	# The cloud tells edges apart by the system identifier, with which pg_control starts.
	# pg_resetwal mends the checksum, and starts a WAL with the same identifier.
	open my $control, '+<:raw', "$data/global/pg_control" or die "pg_control: $!\n";
	print {$control} pack 'Q', int(time * 1e6) << 12 | $$ & 0xFFF;
	close $control or die "pg_control: $!\n";
	return $run->('pg_resetwal', '--force', $data);
}

# PostgreSQL's own INITDB_TEMPLATE needs version 17, and leaves all clusters with one identifier.
sub _init
{
	my ($node, %options) = @_;
	my $run = \&PostgreSQL::Test::Utils::system_or_bail;

	return $node->init(%options) if $options{extra};

	no warnings 'redefine';    ## no critic (ProhibitNoWarnings)
	local *PostgreSQL::Test::Utils::system_or_bail = sub { $_[0] eq 'initdb' ? _copy_initdb($node, $run, @_) : $run->(@_) };
	return $node->init(extra => [ '--encoding=UTF8', '--locale=C.UTF-8' ], %options);
}

# A running cluster with the extension in database postgres.  "conf" adds settings, and
# "install_path" picks another installation, such as release 0.1 in $ENV{CED_0_1_POSTGRES}.
# The other options go to init().
sub new_node
{
	my ($name, %options) = @_;
	my $conf = delete $options{conf} // '';
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => delete $options{install_path});

	_init($node, %options);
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

# The value of LD_PRELOAD that adds a library, built from its C file in t/lib.
sub preload
{
	my ($name) = @_;

	if (!$libraries{$name})
	{
		$libraries{$name} = PostgreSQL::Test::Utils::tempdir() . "/$name.so";
		system_or_bail(qw(cc -shared -fPIC -D_GNU_SOURCE= -o), $libraries{$name}, "t/lib/$name.c", '-ldl');
	}
	return join ' ', $ENV{LD_PRELOAD} // (), $libraries{$name};
}

# Chooses the node of sql().
sub talk_to
{
	($current) = @_;
	return;
}

# The output of the statements.  Dies if they give an error.
sub sql
{
	my ($statements, $database) = @_;
	return $current->safe_psql($database // 'postgres', $statements);
}

# Runs the statements, and then the same on the heap twin of each table whose name starts with "readings".
sub on_both
{
	my ($node, $sql) = @_;
	return $node->safe_psql('postgres', "$sql;" . $sql =~ s/FOREIGN TABLE/TABLE/gr =~ s/\b(readings\w*)/$1_heap/gr);
}

# What the statements print as an error, with its SQLSTATE.
sub error_of
{
	my ($node, $sql, $database) = @_;
	return ($node->psql($database // 'postgres', "\\set VERBOSITY verbose\n$sql"))[2];
}

# Whether the condition comes true in time.  A look mostly costs two processes, so a long wait takes fewer.
sub wait_until
{
	my ($condition) = @_;
	my $start = time;

	until ($condition->())
	{
		my $waited = time - $start;

		return 0 if $waited > $PostgreSQL::Test::Utils::timeout_default;
		sleep min(0.05 + $waited / 4, 0.5);
	}
	return 1;
}

# Passes as soon as the function returns what is expected.  The function should only look: to repeat
# an action until it works would hide a failure.
sub eventually
{
	my ($function, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $got;

	wait_until(sub { ($got = $function->()) eq $expected });
	return is($got, $expected, $name);
}

# The same for a query.
sub becomes
{
	my ($node, $query, $expected, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return eventually(sub { $node->safe_psql($database // 'postgres', $query) }, $expected, $name);
}

# For a state that the test needs and does not claim.  Dies if it never comes.
sub wait_for
{
	my ($node, $query, $expected) = @_;
	my ($status, $got, $error);

	wait_until(sub { ($status, $got, $error) = $node->psql('postgres', $query); $status == 0 && $got eq ($expected // 't') })
	  or die "waited in vain for $query\nIt gives: $got$error\n";
	return 1;
}

# Returns once new sessions have the setting.
sub set_conf
{
	my ($node, $name, $value) = @_;
	my $loaded = $node->safe_psql('postgres', "ALTER SYSTEM SET $name = '$value'; SELECT pg_conf_load_time()");

	$node->reload;
	wait_for($node, "SELECT pg_conf_load_time() > '$loaded'");
	return;
}

sub log_count
{
	my ($node, $pattern, $offset) = @_;

	return scalar(() = slurp_file($node->logfile, $offset) =~ /$pattern/g);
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

sub digest_query
{
	my ($query) = @_;

	return "SELECT count(*) || ':' || coalesce(sum(hashtextextended(q::text, 0)), 0) FROM ($query) AS q";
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
	my @digests = map { digest_query($_) } $query =~ s/\b(readings\w*)/$1_heap/gr, $query;
	my ($expected, $got) = (split /\n/, $node->safe_psql('postgres', join ';', $settings // '', @digests))[ -2, -1 ];

	return fail("$name: the heap gives no rows") if $expected =~ /^0:/;
	return is($got, $expected, $name);
}

1;
