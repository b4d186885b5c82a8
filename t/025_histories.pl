# Whole histories give the outcomes that they give on a heap table.
#
# A seed makes up a table and some 40 transactions of four sessions, with upkeep in between.  One
# driver sends each step to that table and to its heap twin, and compares the rows, their count, the
# SQLSTATE, the calls of triggers, whether the statement waits, and at last the contents.  It takes
# the next step once the statement has ended or waits for another session's lock, so the seed alone
# decides the order.  Only background work has its own timing, and that must never show.  Nor may
# the jumps of the clock, under which tables have a retention.  A dump must restore to the same rows.
#
# CED_TRANSACTIONS sets the length of the run and CED_SEED the first seed; "random" picks one.  The
# run ends after CED_DIFFERENCES kinds of difference, each printed with a shrunken history.
# CED_HEAP_ONLY=1 tests the test, with heap tables on both sides, loaded in opposite orders.
# New operations go into histories/operations.py; CED_WITHOUT="lock cursor" leaves some out.
#
# Where PostgreSQL leaves the outcome open, the histories keep away:
# - Who of several waiters goes first, and who is a deadlock's victim.  A second statement that waits
#   is cancelled on both sides.  Nobody asks for FOR SHARE while another waits.
# - The order in which a statement meets its rows.  While one of several rows waits, the others only
#   read, add new keys and end transactions.  Above READ COMMITTED it does not run where it could meet
#   both a locked row and a changed one, or the locks of two transactions.  Only an UPDATE of a single
#   row aims at a key that may be taken.  What triggers did in a failed statement is not compared.
# - An older snapshot after TRUNCATE.  There is none: whoever waits for a TRUNCATE is cancelled.
# One difference is accepted, and ends its history: after SERIALIZABLE transactions have overlapped,
# one side alone may fail because of read/write dependencies.
#
# They also keep away from what has no twin:
# - ced.compact may wait for those who change or lock rows, and is then cancelled.  Until its own
#   transaction ends, the others change and lock none.
# - No UPDATE moves a row to another partition, or to a taken key under "ignore" or "replace".
# - Under "replace", a statement has each key once, and a row is sent again only under a current snapshot.
# - Nor is it sent after a savepoint.  Its twin uses a subtransaction, whose waiters PostgreSQL does not
#   wake at ROLLBACK TO.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud);
use CedClock;
use CedTest qw(new_node link_edge);
use Test::More;

my $seed = $ENV{CED_SEED} // 1;
$seed = time if $seed eq 'random';

# Rows go cold when a history calls ced.sync.  The driver ends deadlocks itself.
my $cloud = archiving_cloud();
my $edge = new_node(
	'edge', conf => q{
	ced.maintenance_delay = 30ms
	ced.archive_delay = -1
	deadlock_timeout = 1h
	max_prepared_transactions = 10
	max_connections = 30
	shared_buffers = 32MB
	log_min_messages = fatal
	log_min_error_statement = fatal});
my $clock = CedClock->new($edge);
link_edge($edge, $cloud->port);
$edge->safe_psql('postgres', q{ALTER SERVER plant OPTIONS (sslmode 'disable', gssencmode 'disable')});

my @command = (
	'/usr/bin/python3', '-B', 't/histories/run.py', $edge->connstr('postgres'),
	'--seed' => $seed,
	'--transactions' => $ENV{CED_TRANSACTIONS} // 2000,
	'--differences' => $ENV{CED_DIFFERENCES} // 1,
	'--clock' => $clock->{file},
	'--without' => $ENV{CED_WITHOUT} // '',
	'--heap-only' => $ENV{CED_HEAP_ONLY} // 0);

# A long run shows a difference as soon as it has one.
open my $driver, '-|', @command or die "cannot run the driver: $!\n";
while (my $line = <$driver>)
{
	if ($line =~ /^(not )?ok (.*)/) { ok(!$1, $2) }
	elsif ($line =~ /^Counts: / && !$ENV{CED_TRANSACTIONS}) { note($line) }
	else { diag($line) }
}
ok(close $driver, 'the driver runs to its end');

done_testing();
