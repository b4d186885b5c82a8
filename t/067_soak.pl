# Scans move at random while writes, compaction, eviction and link faults go on.
#
# CED_SOAK_MIGRATIONS sets the length, and CED_SEED the choices.
use strict;
use warnings;

use CedProxy;
use CedRandom qw(pick);
use CedSession;
use CedTest qw(new_node eventually wait_for load_readings digest_query %SCANS);
use PostgreSQL::Test::Utils;
use Test::More;

my $migrations = $ENV{CED_SOAK_MIGRATIONS} // 600;
my $seed = $ENV{CED_SEED} // 1;
my $cloud = new_node('cloud');
my $edge = new_node('edge', conf => "ced.maintenance_delay = 200ms\nced.cloud_timeout = 500ms");
my $proxy = CedProxy->new($cloud->port, $seed);
my $cloud_admin = CedSession->new($cloud);
my ($writer, $keeper, @readers) = map { CedSession->new($edge) } 1 .. 4;
my $next_row = 15_000;
my %done;

srand $seed;
$cloud_admin->run(q{CREATE ROLE edge1 LOGIN; SELECT ced.allow_edge('edge1')});
$writer->run(
	sprintf q{CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw
				  OPTIONS (host '127.0.0.1', port '%d', dbname 'postgres', sslmode 'disable', gssencmode 'disable');
			  CREATE USER MAPPING FOR PUBLIC SERVER plant OPTIONS (user 'edge1')}, $proxy->port
);
load_readings($edge, rows => $next_row / 3, sync => 'all');
$writer->run('ANALYZE readings');

# Each keeps the table at about the same size, and changes both twins in one transaction.
sub some_write
{
	my ($rpm, $count) = (int rand 1000, pick(10, 300, 2000));
	my $start = q{timestamptz '2025-01-01'};
	my $kind = pick(qw(insert insert update delete));
	my %statements = (
		update => "UPDATE %1\$s SET temp = temp + 0.25 WHERE rpm = $rpm",
		delete => "DELETE FROM %1\$s WHERE rpm = $rpm",
		insert => "INSERT INTO %1\$s SELECT $start + i * interval '1 s', 'press-' || mod(i, 5), mod(i, 400) / 4.0,
					   mod(i * 31, 1000) FROM generate_series($next_row, $next_row + $count - 1) AS i;
				   DELETE FROM %1\$s WHERE time < $start + ($next_row + $count - 15000) * interval '1 s'"
	);

	$next_row += $count if $kind eq 'insert';
	$done{writes}++;
	return join ';', 'BEGIN', (map { sprintf $statements{$kind}, $_ } qw(readings readings_heap)),
	  pick(qw(COMMIT COMMIT COMMIT ROLLBACK));
}

# One statement, so that both twins are read under one snapshot.
sub some_read
{
	my $limit = int rand 1000;
	my $query = pick(
		@SCANS{ sort keys %SCANS },
		"SELECT * FROM readings WHERE rpm >= $limit",
		"SELECT device, count(*), min(time), sum(temp) FROM readings WHERE rpm <= $limit GROUP BY 1",
		"SELECT time, rpm FROM readings WHERE rpm <= $limit ORDER BY time DESC LIMIT 2000",
		'SELECT count(*) FROM (SELECT * FROM readings WHERE rpm + random() >= 0 LIMIT 3000) AS first_rows',
		"SELECT a.time, b.temp FROM readings a JOIN readings b USING (time) WHERE a.rpm < $limit"
	);

	return sprintf 'SET ced.debug_switch_every = %d; SET ced.transmission = %s; SELECT (%s) = (%s)',
	  pick(0, 1, 1, 1, 2, 3), pick(qw(auto pages results)), digest_query($query),
	  digest_query($query =~ s/\breadings\b/readings_heap/gr);
}

sub evict
{
	my $before = $cloud_admin->run('SELECT count(*) FROM ced.cached_segments()');

	$cloud_admin->run(sprintf q{ALTER SYSTEM SET ced.cache_size = '%s'; SELECT pg_reload_conf()}, pick('8kB', '24kB'));
	return $before > 0;
}

sub round
{
	my $chore = pick(qw(compact sync sync sync));
	my $evicts = rand() < 0.1;
	my @reads = map { some_read() } @readers;

	$writer->start(some_write());
	$keeper->start("SELECT ced.$chore('readings')");
	$readers[$_]->start($reads[$_]) for 0 .. $#readers;
	$done{evictions} += evict() if $evicts;
	for my $i (0 .. $#readers)
	{
		my $answer = $readers[$i]->finish;

		$done{reads}++;
		next if $answer eq 't';
		$done{wrong}++;
		diag("$reads[$i]: $answer");
	}
	for my $output ($writer->finish, $keeper->finish)
	{
		next if $output !~ /ERROR: ++(?!could not upload)/;
		$done{errors}++;
		diag($output);
	}
	$done{$chore}++;
	$cloud_admin->run('ALTER SYSTEM RESET ced.cache_size; SELECT pg_reload_conf()') if $evicts;
	return;
}

sub run_until
{
	my ($goal) = @_;

	round() while $writer->run('SELECT migrations FROM ced.totals') < $goal;
	return;
}

sub private_kilobytes
{
	my ($pid) = @_;

	return (slurp_file("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m)[0];
}

# Segment files and sockets; PostgreSQL keeps its own files open as it sees fit.
sub descriptors
{
	my ($pid) = @_;

	return scalar grep { (readlink($_) // '') =~ m{^socket:|/ced_fdw\w*/} } glob "/proc/$pid/fd/*";
}

# Without faults and with a full cache, so that every measurement meets the same state.
sub measure
{
	my %use;

	$proxy->faults;
	wait_for($cloud, q{SELECT source = 'default' FROM pg_settings WHERE name = 'ced.cache_size'});
	$keeper->run(q{SELECT ced.compact('readings'); SELECT ced.sync('readings')});
	wait_for($edge, 'SELECT healthy FROM ced.links');
	for my $reader (@readers)
	{
		like($reader->run("SET ced.debug_switch_every = 0; EXPLAIN ANALYZE $SCANS{series}"),
			qr/Edge Chunks: 0\b/, 'the link works when it is left alone');
		$use{contexts} += $reader->run('SELECT sum(used_bytes)::int / 1024 FROM pg_backend_memory_contexts');
		$use{private} += private_kilobytes($reader->pid);
		$use{descriptors} += descriptors($reader->pid);
	}
	eventually(sub { $cloud_admin->run(q{SELECT count(*) <= 3 FROM pg_stat_activity WHERE usename = 'edge1'}) },
		't', 'the cloud has no more connections than there are sessions that use it');
	return \%use;
}

my @faults = (
	(map { { do => $_, side => 'request', chance => 0.004 } } qw(cut flip)),
	(map { { do => $_, chance => 0.004 } } qw(cut flip)),
	{ do => 'stall', chance => 0.0005 },
	{ do => 'drip', bytes => 1500, chance => 0.002 },
	(map { { do => 'rewrite', on => 'lease', with => $_, chance => 0.003 } } qw(sequence position rows pages))
);

$_->run('SET ced.placement = cloud; SET enable_nestloop = off') for @readers;
$proxy->faults(@faults);
run_until($migrations / 4);
$done{faults} = $proxy->count('faults');
my $before = measure();
$proxy->faults(@faults);
run_until($migrations);
round() until $done{evictions} && $done{compact} && $proxy->count('faults');
$done{faults} += $proxy->count('faults');
my $after = measure();

is($done{wrong} // 0, 0, "all $done{reads} answers equal the heap's");
is($done{errors} // 0, 0, 'no write or compaction failed');
is($after->{descriptors}, $before->{descriptors}, 'the readers hold as many descriptors as before');
cmp_ok($after->{contexts}, '<', $before->{contexts} + 256, 'their memory contexts have not grown');

# A cloud process lives no longer than its connection, so it is measured without faults.
my $served = q{SELECT pid FROM pg_stat_activity WHERE usename = 'edge1'};
my $reader = $readers[0];
$reader->run('SET ced.debug_switch_every = 1; SET ced.cloud_timeout = 60000');
my $scan_often = sub {
	$reader->run(join ';', map { digest_query($_) } (values %SCANS) x $_[0]);
};
$scan_often->(3);
my %cloud_before = map {
	$_ => eval { private_kilobytes($_) } // 0
} split /\n/, $cloud_admin->run($served);
$scan_often->($migrations / 100);
my @lasting = grep { $cloud_before{$_} } split /\n/, $cloud_admin->run($served);
my ($growth) = sort { $b <=> $a } map {
	(eval { private_kilobytes($_) } // 0) - $cloud_before{$_}
} @lasting;

SKIP:
{
	skip 'AddressSanitizer holds on to freed memory', 2 if $ENV{ASAN_OPTIONS};
	cmp_ok($after->{private}, '<', $before->{private} + 8192, "the readers' private memory has not grown");
	cmp_ok($growth // 'inf', '<', 2048, "nor has the cloud's");
}

my $summary = sprintf 'seed %d: %s; %s; cloud growth %d kB', $seed,
  $writer->run(q{SELECT format('%s migrations, %s fallbacks', migrations, fallbacks) FROM ced.totals}),
  join(', ', (map { "$done{$_} $_" } sort keys %done), map { "$_ $before->{$_} to $after->{$_}" } sort keys %$after),
  $growth;
$ENV{CED_SOAK_MIGRATIONS} ? diag($summary) : note($summary);

done_testing();
