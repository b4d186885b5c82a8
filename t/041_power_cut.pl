# After a power cut, what was not synced is gone, and every committed row is still there.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch no_litter is_whole);
use CedTest qw(new_node link_edge preload talk_to sql);
use File::Basename qw(basename dirname);
use File::Copy qw(copy);
use File::Find qw(find);
use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;

my ($node, $synced);

sub copy_of
{
	my ($path) = @_;
	return "$synced/data" . substr($path, length $node->data_dir) =~ tr{/}{%}r;
}

sub all_paths
{
	my @paths;

	find({ wanted => sub { push @paths, $_ }, no_chdir => 1 }, $node->data_dir);
	return @paths;
}

sub power_on
{
	local $ENV{LD_PRELOAD} = preload('synced_copy');
	local $ENV{SYNCED_COPY} = $synced;

	return $node->start;
}

# PostgreSQL expects a synced file to keep its name.  Ours need their directories synced as well.
sub is_named
{
	my ($path) = @_;
	my $names = copy_of(dirname($path));

	return $path !~ m{/ced_fdw(?:/|$)} || (-f $names && grep { $_ eq basename($path) } split /\n/, slurp_file($names));
}

sub cut_power
{
	$node->stop('immediate');
	for my $path (all_paths())
	{
		if (!is_named($path) || (-f $path && !-f copy_of($path))) { remove_tree($path) }
		elsif (-f $path) { copy(copy_of($path), $path) or die "copy: $!" }
	}
	return power_on();
}

for my $level (qw(replica minimal))
{
	$synced = PostgreSQL::Test::Utils::tempdir;
	$node = new_node(
		$level,
		extra => [ '--encoding=UTF8', '--locale=C.UTF-8', '--wal-segsize=1' ],
		conf => "fsync = on\nwal_sync_method = fsync\nwal_level = $level\nmax_wal_senders = 0\nced.maintenance_delay = -1");
	talk_to($node);
	link_edge($node);
	create_batches($node);
	$node->stop;
	copy($_, copy_of($_)) or die "copy: $!" for grep { -f } all_paths();
	power_on();

	my $unsynced = $node->data_dir . '/unsynced';
	sql(insert_batch(1) . insert_batch(2, 10) . "COPY (SELECT 1) TO '$unsynced'");
	cut_power();
	ok(!-e $unsynced, "$level: the cut loses a file that was not synced");
	is_whole($node, '1 2', "$level: the first file and its new directories survive");

	# Recovery starts after these files' records.
	sql(insert_batch(3) . insert_batch(4) . 'CHECKPOINT;' . insert_batch(5, 10) . 'BEGIN;' . insert_batch(6));
	cut_power();
	is_whole($node, '1 2 3 4 5', "$level: so do files from before a checkpoint, but not uncommitted ones");

	sql(q{DELETE FROM readings WHERE batch = 3; SELECT ced.compact('readings'); CHECKPOINT});
	no_litter($node, "$level: a merge's sources are swept");
	cut_power();
	is_whole($node, '1 2 4 5', "$level: and its result survives");
	$node->stop;
}

done_testing();
