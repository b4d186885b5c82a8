# Committed rows survive kill -9 at any moment, and the sweep removes just what nobody needs.
#
# CED_KILLS sets the number of kills, and CED_SEED their moments.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch batches_of segment_files no_litter is_whole start_load);
use CedTest qw(new_node link_edge talk_to sql wait_until);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $kills = $ENV{CED_KILLS} // ($ENV{CED_LONG} ? 200 : 4);
my $seed = $ENV{CED_SEED} // 1;
my $node = new_node(
	'edge', conf => q{
	wal_level = replica
	max_prepared_transactions = 2
	ced.maintenance_delay = -1});

talk_to($node);

# Kills the postmaster and all its children, none of which may see another die first.
sub crash_and_restart
{
	my ($while_down) = @_;
	my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

	kill 'STOP', $postmaster;
	wait_until(sub { slurp_file("/proc/$postmaster/stat") =~ /\) T / });
	my @children = split ' ', `ps -o pid= --ppid $postmaster`;
	kill 'STOP', @children;
	kill 'KILL', @children;
	$node->kill9;
	wait_until(sub { `ps -o stat= -p @{[ join ',', $postmaster, @children ]}` !~ /^[^Z]/m });

	# The pid stays taken for as long as nobody reaps the postmaster.
	unlink $node->data_dir . '/postmaster.pid';
	truncate $node->data_dir . '/postgresql.auto.conf', 0;
	$while_down->() if $while_down;
	$node->start;
	return;
}

sub files_added_by
{
	my ($action) = @_;
	my %before = map { $_ => 1 } segment_files($node);

	$action->();
	return grep { !$before{$_} } segment_files($node);
}

sub on_disk
{
	my (@files) = @_;
	return scalar grep { -e $node->data_dir . "/$_" } @files;
}

# Returns once a sweep has run that saw all the files which are there now.
sub let_sweep_run
{
	my $session = $node->background_psql('postgres');
	my @bait = files_added_by(sub { $session->query_safe('BEGIN;' . insert_batch(0)) });

	$session->query_safe('ROLLBACK');
	$session->quit;
	ok(@bait == 1 && wait_until(sub { !on_disk(@bait) }), 'the file of an aborted transaction is swept');
	return;
}

link_edge($node);
create_batches($node);

# Redo
sql('CHECKPOINT');
my @files = files_added_by(sub { sql(insert_batch(1) . insert_batch(2, 700_000) . insert_batch(3, 5)) });
is(scalar @files, 2, 'large batches get files');
my ($small, $large) = sort { -s $a <=> -s $b } map { $node->data_dir . "/$_" } @files;
cmp_ok(-s $large, '>', 2 * 1024 * 1024, 'one of which takes several WAL records');
crash_and_restart(sub { unlink $small; truncate $large, 1000 });
is_whole($node, '1 2 3', 'recovery writes lost files again');
sql('DELETE FROM readings WHERE batch = 2');
no_litter($node, 'a deleted segment loses its file');

# Unfinished transactions
my $running = $node->background_psql('postgres');
my @running = files_added_by(sub { $running->query_safe('BEGIN;' . insert_batch(4)) });
my @prepared = files_added_by(
	sub { sql("BEGIN; @{[ insert_batch($_) ]} PREPARE TRANSACTION 'batch $_'") for 5, 6 });
let_sweep_run();
is(on_disk(@running, @prepared), 3, 'those of running and prepared transactions are not');
crash_and_restart();
$running->{run}->kill_kill;
ok(wait_until(sub { !on_disk(@running) }), 'the file of a crashed transaction is swept');
is(on_disk(@prepared), 2, 'those of prepared transactions outlive the crash');
sql(q{COMMIT PREPARED 'batch 5'; ROLLBACK PREPARED 'batch 6'});
sql("BEGIN; SAVEPOINT s; @{[ insert_batch(7) ]} ROLLBACK TO s; @{[ insert_batch(8) ]} COMMIT");
no_litter($node, 'ROLLBACK PREPARED and ROLLBACK TO leave no file');
is_whole($node, '1 3 5 8', 'and no row');

# Old snapshots
my $count = 'SELECT count(*), sum(temp) FROM readings';
my $reader = $node->background_psql('postgres');
my $expected = sql($count);
@files = segment_files($node);
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql(q{SELECT ced.compact('readings'); TRUNCATE readings});
let_sweep_run();
is(on_disk(@files), 3, 'files stay while an old snapshot can see them');
is($reader->query_safe($count), $expected, 'and it can read them');
$reader->quit;
ok(wait_until(sub { !segment_files($node) }), 'they go when it ends');

# One transaction's effect on the set of batches.  A negative step deletes its batch.
sub apply
{
	my ($batches, $step) = @_;
	return [ sort { $a <=> $b } $step > 0 ? (@$batches, $step) : grep { $_ != -$step } @$batches ];
}

# A script that echoes each step after its commit, and the steps.
sub plan_writes
{
	my ($batches, $first) = @_;
	my ($script, @steps) = ('');

	for my $batch ($first .. $first + 999)
	{
		my $step = @$batches > 12 ? -$batches->[ rand @$batches ] : $batch;
		my $size = (1, 300, 9000, 12_000)[ rand 4 ];

		$script .= 'BEGIN;' . insert_batch(0) . 'ROLLBACK;' if rand() < 0.1;
		$script .= $step > 0 ? insert_batch($step, $size) : "DELETE FROM readings WHERE batch = -($step);";
		$script .= "\n\\echo $step\n";
		push @steps, $step;
		$batches = apply($batches, $step);
	}
	return ($script, @steps);
}

srand $seed;
note "seed $seed";
$node->append_conf('postgresql.conf', "ced.maintenance_delay = 0");
my $batches = [];
my %seen = (commits => 0, litter => 0);
for my $round (1 .. $kills)
{
	my ($script, @steps) = plan_writes($batches, $round * 1000);

	# So that kills find writers inside fsync too.  Recovery is much faster without it.
	sql('ALTER SYSTEM SET fsync = on; SELECT pg_reload_conf()');
	my $writer = start_load($node, $script);
	my $compactor = start_load($node,
		join '', map { $_ % 8 ? "SELECT ced.compact('readings'), pg_sleep(0.02);" : 'CHECKPOINT;' } 1 .. 1000);

	# Half the rounds last until the sweep is at work: it has just removed a file.
	$writer->{run}->pump until $writer->{out} =~ /\n/;
	if ($round % 2)
	{
		usleep(rand 700_000);
	}
	else
	{
		wait_until(sub { @files = segment_files($node) });
		usleep(200) while on_disk(@files) == @files && $writer->{run}->pump_nb && $writer->{run}->pumpable;
	}
	crash_and_restart(sub { @files = segment_files($node); $_->{run}->finish for $writer, $compactor });
	unlike($writer->{err} . $compactor->{err}, qr/ERROR/, "kill $round: no statement had failed");

	# The step after the last acknowledged one may have committed or not.
	my $acknowledged = () = $writer->{out} =~ /\n/g;
	my $found = batches_of($node);
	$batches = apply($batches, $_) for splice @steps, 0, $acknowledged;
	$batches = apply($batches, $steps[0]) if @steps && $found ne "@$batches";
	is($found, "@$batches", "kill $round: every acknowledged row, and no other");
	no_litter($node, "kill $round: no file leaked");
	$seen{commits} += $acknowledged;
	$seen{litter} += @files - on_disk(@files);
}
is_whole($node, "@$batches", 'nothing is damaged in the end');
cmp_ok($seen{litter}, '>', 0, 'the kills left files to sweep');
diag "$kills kills, $seen{commits} acknowledged commits, $seen{litter} files swept after a crash" if $ENV{CED_KILLS};

done_testing();
