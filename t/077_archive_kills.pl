# Kills either side and cuts the link while a table is archived, merged, sent cold, fetched and recovered.
#
# Each transaction also writes a heap twin, and notes its digest.  The archive must always have one of those.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedProxy;
use CedSession;
use CedTest qw(talk_to sql digest_query $START);
use Test::More;
use Time::HiRes qw(sleep);

my $seed = $ENV{CED_SEED} // 1;
my $rounds = $ENV{CED_LONG} ? 200 : 12;
my $cloud = archiving_cloud();
my $proxy = CedProxy->new($cloud->port, $seed);
my $edge = gateway('edge', $proxy->port, q{, keep_local '10 days'},
	conf => "ced.maintenance_delay = 5ms\nced.archive_delay = 5ms\nsynchronous_commit = off\nced.cloud_timeout = 10s");
my $definition = "CREATE FOREIGN TABLE readings ($COLUMNS) SERVER plant
	OPTIONS (series_columns 'tag', path 'root.plant.gw1.readings', sync 'archive', keep_local '10 days')";
my $note = 'INSERT INTO states ' . digest_query('SELECT time, tag, v, note FROM twin');
my (%seen, @faults);

talk_to($edge);

# One that needs cold rows may fail, and then changes neither table.
sub random_change
{
	my ($ago, $count) = (int rand 30, int 10**rand 4.3);
	my $range = "time BETWEEN date_trunc('day', $START) - interval '$ago days' AND date_trunc('day', $START) - interval '@{[ $ago - 3 ]} days'";
	my $statement = (
		('INSERT INTO readings ' . days_of_rows($ago, 1, $count)) x 5,
		"DELETE FROM readings WHERE $range",
		"DELETE FROM readings WHERE $range AND tag = $count % 5",
		"UPDATE readings SET v = v + 1 WHERE $range AND tag = 1")[ rand 8 ];

	return rand() < 0.1
	  ? "ALTER FOREIGN TABLE readings OPTIONS (SET keep_local '@{[ 1 + $ago ]} days');"
	  : join ';', 'BEGIN', $statement, $statement =~ s/readings/twin/r, $note, 'COMMIT;';
}

sub kill_node
{
	my ($node) = @_;

	$node->stop('immediate');
	return $node->start;
}

# Runs the statements, with a fault at some time while they or the workers are busy.
sub disturbed
{
	my ($statements) = @_;
	my $fault = (qw(edge cloud link))[ rand 3 ];
	my $session = CedSession->new($edge);

	$proxy->faults({ do => 'cut', chance => 0.25, side => (qw(request reply))[ rand 2 ] }) if $fault eq 'link';
	$session->start($statements);
	sleep rand 0.25;
	kill_node($fault eq 'edge' ? $edge : $cloud) if $fault ne 'link';
	eval { $session->finish; $session->quit; 1 } or note 'the session was cut off';
	$proxy->faults;
	return $seen{$fault}++;
}

local $SIG{PIPE} = 'IGNORE';
srand $seed;
sql("CREATE TABLE twin ($COLUMNS); CREATE TABLE states (digest text); $note; SELECT ced.sync('readings')");
for my $round (1 .. $rounds)
{
	if ($round % 6 == 0)
	{
		sql(q{SELECT ced.sync('readings')});
		sql("SET synchronous_commit = on; DROP FOREIGN TABLE readings; $definition");
		disturbed(q{SELECT pg_sleep(0.1); SELECT ced.recover('readings')});
		sql(q{SELECT ced.recover('readings')});
	}
	else
	{
		disturbed(join '', map { random_change() } 1 .. 6);
	}

	my $archived = digest($cloud, 'fleet');
	push @faults, "round $round: the archive has a state that was never committed"
	  if sql("SELECT '$archived' IN (TABLE states)") ne 't';
	sql(q{SELECT ced.sync('readings')});
	my $expected = digest($edge, 'twin');
	push @faults, "round $round: the table differs from its twin" if digest($edge, 'readings') ne $expected;
	push @faults, "round $round: the archive differs from the twin" if digest($cloud, 'fleet') ne $expected;
	$seen{cold}++ if sql('SELECT cold_rows > 0 FROM ced.tables') eq 't';
}

is_deeply(\@faults, [], "$rounds rounds with seed $seed lose and double nothing");
is(join(' ', sort keys %seen), 'cloud cold edge link', 'they had each kind of fault, and cold rows');

done_testing();
