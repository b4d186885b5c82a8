# A full or failing disk gives a clear error, loses nothing, and leaves no litter.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch batches_of segment_files no_litter is_whole);
use CedTest qw(edge_and_cloud preload talk_to sql becomes wait_for scan_report);
use Errno qw(EDQUOT EIO ENOSPC);
use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir;
my ($edge, $cloud) = edge_and_cloud(conf => "ced.maintenance_delay = -1\nwal_level = replica");

talk_to($edge);

sub start_with_faults
{
	my ($node, %options) = @_;
	local $ENV{LD_PRELOAD} = preload('fail_io');
	local $ENV{FAIL_IO_PLAN} = "$folder/plan_" . $node->name;
	local $ENV{FAIL_IO_CALLS} = "$folder/calls";

	return $node->start(%options);
}

# Runs the action while the node's calls from $first to $last fail, and returns all their names.
sub with_faults
{
	my ($node, $plan, $action) = @_;
	my $file = "$folder/plan_" . $node->name;

	unlink "$folder/calls";
	append_to_file("$folder/calls", '');
	append_to_file($file, "@$plan");
	$action->();
	unlink $file;
	return split ' ', slurp_file("$folder/calls");
}

# The SQLSTATE of a statement.
sub outcome
{
	my ($statement) = @_;
	my (undef, undef, $error) = $edge->psql('postgres', "\\set VERBOSITY sqlstate\n$statement");

	return $error =~ /ERROR:  (\w+)/ ? $1 : '00000';
}

# Fails the first call, then the second, until there is none left to fail.  After
# each failure "check" gets the action's result and the test's name.
sub fail_each_call
{
	my ($name, %test) = @_;
	my %failed;

	for (my $n = 1;; $n++)
	{
		my $result;

		$test{prepare}->() if $test{prepare};
		my @calls = with_faults($test{node} // $edge, [ $n, $n, $test{errno} ], sub { $result = $test{action}->() });
		last if @calls < $n;
		$failed{ $calls[ $n - 1 ] } = 1;
		$test{check}->($result, "$name, call $n ($calls[$n - 1])");
	}
	return is(join(' ', sort keys %failed), $test{calls}, "$name: each kind of call has failed");
}

# A check that the statement failed so, and changed neither rows nor files.
sub unchanged
{
	my ($sqlstate) = @_;
	my $state = sub { join ' ', batches_of($edge), segment_files($edge) };
	my $before = $state->();

	return sub { is("$_[0] " . $state->(), "$sqlstate $before", $_[1]) };
}

for my $node ($edge, $cloud)
{
	$node->stop;
	start_with_faults($node);
	$node->safe_psql('postgres', 'ALTER SYSTEM SET fsync = on; SELECT pg_reload_conf()');
	wait_for($node, 'SHOW fsync', 'on');
}
create_batches($edge);
sql(insert_batch(1, 10));

fail_each_call(
	'first file',
	errno => ENOSPC,
	calls => 'fsync mkdir write',
	prepare => sub { remove_tree($edge->data_dir . '/ced_fdw') },
	action => sub { outcome(insert_batch(2)) },
	check => unchanged('53100'));
is_whole($edge, '1 2', 'the INSERT succeeds in the end');

fail_each_call(
	'compaction',
	errno => EIO,
	calls => 'fsync write',
	action => sub { outcome(q{SELECT ced.compact('readings')}) },
	check => unchanged('58030'));
no_litter($edge, 'compaction succeeds in the end');

fail_each_call(
	'UPDATE over quota',
	errno => EDQUOT,
	calls => 'fsync write',
	action => sub { outcome('UPDATE readings SET temp = temp') },
	check => unchanged('53100'));
no_litter($edge, 'the UPDATE succeeds in the end');

my $from_cloud = sub { scan_report($edge, 'TABLE readings', 'SET ced.placement = cloud')->{'Cloud Chunks'} };
fail_each_call(
	'upload',
	node => $cloud,
	errno => ENOSPC,
	calls => 'fsync mkdir rename write',
	prepare => sub { remove_tree(glob "'@{[ $cloud->data_dir ]}'/ced_fdw*") },
	action => sub { outcome(q{SELECT ced.sync('readings')}) },
	check => sub {
		sql(q{SELECT ced.sync('readings')});
		is($from_cloud->(), 9, "$_[1]: the next upload repairs it");
	});

fail_each_call(
	'restore',
	errno => ENOSPC,
	calls => 'fsync write',
	action => sub { outcome('SELECT ced.restore_segment(relation, segment) FROM ced.segments') },
	check => unchanged('53100'));
no_litter($edge, 'the restore succeeds in the end');
is_whole($edge, '1 2', 'and no row was lost on the way');

# The disk fills up after a transaction's first file, and stays full.
my @calls = with_faults($edge, [ 0, 0, 0 ], sub { sql(insert_batch(3)) });
with_faults(
	$edge,
	[ @calls + 1, 1e9, ENOSPC ],
	sub {
		is(outcome('BEGIN;' . insert_batch(4) . insert_batch(5)), '53100', 'a full disk raises class 53');
		no_litter($edge, 'the room of the whole transaction comes back');
		is_whole($edge, '1 2 3', 'queries go on');
		is(outcome('DELETE FROM readings WHERE batch = 3'), '00000', 'and so does DELETE');
		no_litter($edge, 'which frees room');

		sql(join '', map { insert_batch($_, 600) } 10 .. 29);
		my $offset = -s $edge->logfile;
		sql('ALTER SYSTEM SET ced.maintenance_delay = 0; SELECT pg_reload_conf()');
		ok($edge->wait_for_log(qr/could not write to file "ced_fdw/, $offset), 'a background merge fails');
	});
becomes($edge, 'SELECT segments < 10 FROM ced.tables', 't', 'it resumes once there is room');
is_whole($edge, join(' ', 1, 2, 10 .. 29), 'with every row');
no_litter($edge, 'and no litter');

# Recovery must stop rather than skip a file.
my $batch = 100;
sql('ALTER SYSTEM SET ced.maintenance_delay = -1; TRUNCATE readings');
no_litter($edge, 'TRUNCATE removes all files');
sql('ALTER SYSTEM RESET fsync');
fail_each_call(
	'recovery',
	errno => ENOSPC,
	calls => 'mkdir write',
	prepare => sub {
		sql('TRUNCATE readings; CHECKPOINT;' . insert_batch(++$batch));
		$edge->stop('immediate');
		remove_tree($edge->data_dir . '/ced_fdw');
	},
	action => sub { start_with_faults($edge, fail_ok => 1) },
	check => sub {
		ok(!$_[0], "$_[1]: the server does not start");
		$edge->start;
		is_whole($edge, $batch, "$_[1]: the next start recovers");
	});

done_testing();
