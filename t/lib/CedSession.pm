# A psql session that outlasts errors, whose messages are part of its output.
package CedSession;

use strict;
use warnings;

use CedTest qw(digest_query);
use IPC::Open2 qw(open2);

sub new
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
