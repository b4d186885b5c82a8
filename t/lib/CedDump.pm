# Runs pg_dump, pg_restore and psql against the cluster in $ENV{PGPORT}.
package CedDump;

use strict;
use warnings;

use Exporter 'import';
use IPC::Run;
use Test::More;

our @EXPORT_OK = qw(outcome quietly replay fresh);

# "succeeds" or "fails", followed by the command's messages.
sub outcome
{
	my (@command) = @_;
	my $succeeded = IPC::Run::run(\@command, '>', \my $out, '2>', \my $err);

	note "@command\n$err";
	return ($succeeded ? 'succeeds' : 'fails') . $err;
}

sub quietly
{
	my (@command) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(outcome(@command), 'succeeds', "@command" =~ s{/\S*/}{}gr);
}

# The command that restores a plain dump.
sub replay
{
	my ($file, $database, @options) = @_;
	return ('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-d', $database, @options, '-f', $file);
}

sub fresh
{
	my ($node, $database, $setup) = @_;

	$node->safe_psql('postgres', "DROP DATABASE IF EXISTS $database (FORCE); CREATE DATABASE $database");
	$node->safe_psql($database, $setup) if $setup;
	return;
}

1;
