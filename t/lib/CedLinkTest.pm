# What the tests of the link share: lasting sessions, polling, and the queries.
package CedLinkTest;

use strict;
use warnings;

use Exporter 'import';
use IPC::Open2 qw(open2);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(becomes error_of eventually set_conf log_count digest_query %SCANS);

our %SCANS = (
	series => 'SELECT time, device, temp FROM readings WHERE rpm < 300',
	aggregation => q{SELECT device, date_bin('1 min', time, '2000-01-01'), count(temp), sum(rpm), max(temp)
					 FROM readings WHERE rpm <> 7 GROUP BY 1, 2}
);

sub digest_query
{
	my ($query) = @_;

	return "SELECT count(*) || ':' || coalesce(sum(hashtextextended(q::text, 0)), 0) FROM ($query) AS q";
}

# Passes as soon as the function returns what is expected.
sub eventually
{
	my ($function, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $deadline = time + ($ENV{PG_TEST_TIMEOUT_DEFAULT} // 180);
	my $got;

	sleep 0.05 while ($got = $function->()) ne $expected && time < $deadline;
	return is($got, $expected, $name);
}

# The same for a query.
sub becomes
{
	my ($node, $query, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return eventually(sub { $node->safe_psql('postgres', $query) }, $expected, $name);
}

# What the statements print as an error, with its SQLSTATE.
sub error_of
{
	my ($node, $sql) = @_;
	return ($node->psql('postgres', "\\set VERBOSITY verbose\n$sql"))[2];
}

# Returns once new sessions have the setting.
sub set_conf
{
	my ($node, $name, $value) = @_;
	my $loaded = $node->safe_psql('postgres', "ALTER SYSTEM SET $name = '$value'; SELECT pg_conf_load_time()");

	$node->reload;
	$node->poll_query_until('postgres', "SELECT pg_conf_load_time() > '$loaded'") or die "no reload\n";
	return;
}

sub log_count
{
	my ($node, $pattern, $offset) = @_;

	return scalar(() = slurp_file($node->logfile, $offset) =~ /$pattern/g);
}

# A session that outlasts errors, whose messages are part of its output.
sub session
{
	my ($class, $node, @options) = @_;
	my $self = bless {}, $class;

	$self->{psql} = open2($self->{out}, $self->{in}, 'sh', '-c', 'exec psql -XAtq "$@" 2>&1',
		'psql', '-d', $node->connstr('postgres'), @options);
	$self->{pid} = $self->sql('SELECT pg_backend_pid()');
	return $self;
}

sub pid { my ($self) = @_; return $self->{pid} }

sub start
{
	my ($self, $sql) = @_;

	print { $self->{in} } "$sql;\n\\echo =end=\n";
	return $self;
}

sub finish
{
	my ($self) = @_;
	my $output = '';
	local $SIG{ALRM} = sub { die "the session does not answer\n" };

	alarm($ENV{PG_TEST_TIMEOUT_DEFAULT} // 180);
	$output .= readline($self->{out}) // die "the session has ended: $output\n" until $output =~ s/\n?=end=\n\z//;
	alarm 0;
	return $output;
}

sub sql
{
	my ($self, $sql) = @_;

	return $self->start($sql)->finish;
}

# Dies if the statements give an error.
sub run
{
	my ($self, $sql) = @_;
	my $output = $self->sql($sql);

	die "$sql: $output\n" if $output =~ /ERROR: /;
	return $output;
}

# Runs a query on the table and on its heap twin.  Returns whether both gave the same
# rows, and some; and the scan's counters.
sub compare
{
	my ($self, $query) = @_;
	my ($got, $expected, $counters) = split /\n/,
	  $self->run(
		join ';',
		'SELECT ced.reset_totals() \gset' . "\n" . digest_query($query),
		digest_query($query =~ s/\b(readings\w*)/$1_heap/gr),
		'SELECT edge_chunks, cloud_chunks, fallbacks FROM ced.totals'
	  );
	my %result = (same => $got eq $expected && $got !~ /^0:/);

	@result{qw(edge cloud fallbacks)} = split /\|/, $counters;
	return \%result;
}

sub quit
{
	my ($self) = @_;

	print { $self->{in} } "\\q\n";
	return waitpid $self->{psql}, 0;
}

1;
