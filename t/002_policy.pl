# The placement policy, by tables of cases.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

my $program = PostgreSQL::Test::Utils::tempdir . '/policy';
my ($headers) = run_command([ $ENV{PG_CONFIG}, '--includedir-server' ]);
system_or_bail('cc', '-D_GNU_SOURCE', '-Isrc', "-I$headers", '-o', $program, 't/lib/policy.c', 'src/collab/policy.c', '-lm');

# A selective scan of 1,000 cached chunks, with a fifth of a processor and a good link
my %base = (
	short_of => 1, cpu_share => 0.2, unassigned => 1000, cached => 1000,
	edge_cpu => 100e-6, cloud_time => 100e-6, result_bytes => 100, page_bytes => 200_000,
	round_trip => 0.001, bandwidth => 100e6);
my %slow_disk = (short_of => 2, cpu_share => 1, edge_read => 0.007);
my %all_rows = (result_bytes => 200_000);

sub decide
{
	my (%changes) = @_;
	my %situation = (%base, %changes);
	my %decision;
	my ($output) = run_command([ $program, map { "$_=$situation{$_}" } keys %situation ]);

	@decision{qw(advice mode tiers lease leased patience)} = split /,/, $output;
	return \%decision;
}

for my $case (
	[ 'a calm edge keeps its scan', 'calm', short_of => 0 ],
	[ 'a starved filter is shared', 'move results both' ],
	[ 'also over a thin link', 'move results both', bandwidth => 1e6, round_trip => 0.02 ],
	[ 'also with a slow cloud', 'move results both', cloud_time => 0.002 ],
	[ 'not with a hopeless one', 'too little', cloud_time => 1 ],
	[ 'not across a longer trip than the scan', 'too little', round_trip => 0.6 ],
	[ 'not near its end', 'too little', unassigned => 3, cached => 3 ],
	[ 'not if statistics answer it', 'too little', edge_cpu => 0.3e-6, result_bytes => 1 ],
	[ 'not if nothing is cached', 'too little', cached => 0 ],
	[ 'but for a partial hit', 'move results both', cached => 200 ],
	[ 'all rows cost the processor as much from the cloud', 'no relief', %all_rows ],
	[ 'a slow disk sends a filter to the cloud', 'move results both', %slow_disk ],
	[ 'and fetches pages for all rows', 'move pages both', %slow_disk, %all_rows, bandwidth => 1e9 ],
	[ 'unless the link is far slower still', 'too little', %slow_disk, %all_rows, bandwidth => 1e5 ],
	[ 'the edge leaves the last chunks to a much faster cloud',
		'move results cloud', %slow_disk, unassigned => 20, cached => 20 ])
{
	my ($name, $expected, %changes) = @$case;
	my $decision = decide(%changes);

	is($decision->{advice} eq 'move' ? "@$decision{qw(advice mode tiers)}" : $decision->{advice}, $expected, $name);
}

is(decide(cached => 200)->{leased}, 200, 'no more is leased than is cached');
cmp_ok(decide(unassigned => 60, cached => 60)->{leased}, '<=', 50, 'nor more than the cloud can finish in time');
my %long = (unassigned => 1e5, cached => 1e5);
cmp_ok(decide(%long, round_trip => 0.02)->{leased}, '>', decide(%long)->{leased}, 'a longer trip keeps more in flight');
cmp_ok(decide(%slow_disk, %all_rows, bandwidth => 1e9)->{leased} * 200_000, '<', 9e6, 'but never many megabytes');

my %waiting = (unassigned => 0, cached => 0, leased => 50);
cmp_ok(decide(%waiting)->{patience}, '>', 0, 'a lease that is due soon is waited for');
is(decide(%waiting, waited => 0.1)->{patience}, 0, 'one that is long overdue is taken back');
is(decide(%waiting, round_trip => 0.1)->{patience}, 0, 'and so is one that the edge can beat');

done_testing();
