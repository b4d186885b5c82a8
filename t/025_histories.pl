# Whole histories give the outcomes that they give on a heap table.
#
# A seed makes up a table and some 40 transactions of four sessions, with upkeep in between.  One
# driver sends each step to that table and to its heap twin, and compares the rows, their count, the
# SQLSTATE, the calls of triggers, whether the statement waits, and at last the contents.  It takes
# the next step once the statement has ended or waits for another session's lock, so the seed alone
# decides the order.  Only background work has its own timing, and that must never show.  Nor may
# the jumps of the clock, under which tables have a retention.  A dump must restore to the same rows.
#
# The link may be slow, flaky or down.  A statement may then fail for want of cold rows, and its twin
# is made to fail too.
#
# A second kind of history, a lifetime, has one session, and a table with a rollup of a rollup.  It meets
# backfills, corrections, retention, the cap, outages, mistakes that are undone, restores and rebuilds.
# Its twin never drops a row.  Its events are in histories/events.py and rollup_events.py.
#
# CED_TRANSACTIONS and CED_LIFETIMES set the length of the run, and CED_SEED the first seed; "random"
# picks one.  The run ends after CED_DIFFERENCES kinds of difference, each printed with its history.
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
use CedProxy;
use CedTest qw(new_node link_edge);
use IPC::Open2 qw(open2);
use PostgreSQL::Test::Cluster;
use Test::More;

my $seed = $ENV{CED_SEED} // 1;
$seed = time if $seed eq 'random';

# Rows go cold when a history calls ced.sync.  The driver ends deadlocks itself.
my $cloud = archiving_cloud();
my $proxy = CedProxy->new($cloud->port, $seed);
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
link_edge($edge, $proxy->port);
$edge->safe_psql('postgres', q{ALTER SERVER plant OPTIONS (sslmode 'disable', gssencmode 'disable')});

my %faults = (
	up => [],
	slow => [ { do => 'drip', bytes => 1000 }, { do => 'drip', bytes => 1000, side => 'request' } ],
	flaky => [ { do => 'cut', chance => 0.15 }, { do => 'cut', chance => 0.15, side => 'request' } ],
	down => [ { do => 'refuse' } ]);
my (%gateways, %backups);    # by port, and by name

sub add_gateway
{
	my ($node) = @_;

	$gateways{ $node->port } = $node;
	return $node->connstr('postgres');
}

# What the driver may ask for
my %requests = (
	link => sub { $_[0] eq 'down' ? $proxy->cut_all(@{ $faults{down} }) : $proxy->faults(@{ $faults{ $_[0] } }); '' },
	gateway => sub {
		add_gateway(
			new_node('gateway' . keys %gateways, allows_streaming => 1,
				conf => "ced.maintenance_delay = 30ms\nced.archive_delay = 100ms\nshared_buffers = 16MB"));
	},
	backup => sub {
		my $name = 'backup' . keys %backups;

		($backups{$name} = $gateways{ $_[0] })->backup($name);
		$name;
	},
	restore => sub {
		my ($name, $replaced) = @_;
		my $node = PostgreSQL::Test::Cluster->new('gateway' . keys %gateways);

		$gateways{$replaced}->stop('immediate');
		$node->init_from_backup($backups{$name}, $name);
		$node->start;
		add_gateway($node);
	});
my $is_chosen = $ENV{CED_TRANSACTIONS} || $ENV{CED_LIFETIMES};

my @command = (
	'/usr/bin/python3', '-B', 't/histories/run.py', $edge->connstr('postgres'),
	'--seed' => $seed,
	'--transactions' => $ENV{CED_TRANSACTIONS} // ($is_chosen ? 0 : 2000),
	'--lifetimes' => $ENV{CED_LIFETIMES} // ($is_chosen ? 0 : 5),
	'--cloud' => $cloud->connstr('postgres'),
	'--port' => $proxy->port,
	'--differences' => $ENV{CED_DIFFERENCES} // 1,
	'--clock' => $clock->{file},
	'--without' => $ENV{CED_WITHOUT} // '',
	'--heap-only' => $ENV{CED_HEAP_ONLY} // 0);

# A long run shows a difference as soon as it has one.
my $pid = open2(my $driver, my $answers, @command);
while (my $line = <$driver>)
{
	if ($line =~ /^(not )?ok (.*)/) { ok(!$1, $2) }
	elsif ($line =~ /^request (\w+)(.*)/) { print {$answers} $requests{$1}->(split ' ', $2), "\n" }
	elsif ($line =~ /^Counts: / && !$is_chosen) { note($line) }
	else { diag($line) }
}
waitpid $pid, 0;
is($?, 0, 'the driver runs to its end');

done_testing();
