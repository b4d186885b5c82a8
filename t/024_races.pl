# Statements that really run at the same time, with merges in between, lose and double nothing.
#
# A script that finds a wrong value divides by zero.  CED_TRANSACTIONS sets the length of the run,
# for each client.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql);
use List::Util qw(all);
use PostgreSQL::Test::Utils;
use Test::More;

my $transactions = $ENV{CED_TRANSACTIONS} // 120;
my $clients = 6;
my $edge = new_node(
	'edge', conf => q{
	ced.maintenance_delay = 2ms
	log_min_messages = debug1
	log_statement = none
	max_connections = 20
	max_prepared_transactions = 1
	shared_buffers = 32MB});
link_edge($edge);

talk_to($edge);

sub race
{
	my ($name, $scripts, @options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $total = $clients * $transactions;

	for my $script (sort keys %$scripts)
	{
		my $path = $edge->basedir . "/$script.sql";

		append_to_file($path, $scripts->{$script}) unless -e $path;
		push @options, '-f', $path;
	}
	return $edge->command_like([ 'pgbench', '-n', '-c', $clients, '-t', $transactions, @options, 'postgres' ],
		qr{actually processed: $total/$total}, $name);
}

my $columns = '(time bigint NOT NULL, id integer, n bigint)';
my $options = q{SERVER plant OPTIONS (time_column 'time', series_columns 'id', duplicates 'replace')};

# Accounts 1 to 100 are shared, and locked in their order.  Each client has 20 more to itself.
sql(qq{
	CREATE FOREIGN TABLE accounts $columns $options;
	INSERT INTO accounts SELECT i % 10, i, 0 FROM generate_series(1, 100 + 20 * $clients) AS i;
	CREATE FOREIGN TABLE queue $columns SERVER plant OPTIONS (time_column 'time');
	CREATE SEQUENCE job;
	CREATE TABLE done (job bigint PRIMARY KEY);
	CREATE FOREIGN TABLE keys $columns $options;
	CREATE TABLE winners (time bigint, id integer, PRIMARY KEY (time, id))});

my $pair = "\\set a random(1, 99)\n\\set b random(:a + 1, 100)\n";
my $own = "\\set a 101 + 20 * :client_id + random(0, 9)\n\\set b :a + 10\n";
my $take = 'UPDATE accounts SET n = n - 1 WHERE id = :a;';
my $give = 'INSERT INTO accounts VALUES (:b % 10, :b, 1) ON CONFLICT (id, time) DO UPDATE SET n = accounts.n + 1;';
my $count = 100 + 20 * $clients;
my $balanced = "sum(n) = 0 AND count(*) = $count AND count(DISTINCT id) = $count";

my %scripts = (
	transfer => "$pair BEGIN; $take\n\\sleep 1 ms\n $give COMMIT;",
	rolled_back => "$pair BEGIN; $take SAVEPOINT s; $give ROLLBACK TO s; $give COMMIT;",
	locked => qq{$pair BEGIN;
		SELECT n FROM accounts WHERE id = :a FOR UPDATE \\gset
		\\sleep 1 ms
		INSERT INTO accounts VALUES (:a % 10, :a, :n - 1);
		WITH old AS (SELECT id, n FROM accounts WHERE id = :b FOR UPDATE)
		UPDATE accounts SET n = old.n + 1 FROM old WHERE accounts.id = old.id;
		COMMIT;},
	alone => qq{$own BEGIN ISOLATION LEVEL REPEATABLE READ;
		SELECT 1 / ($balanced)::int FROM accounts;
		\\sleep 3 ms
		$take $give
		WITH gone AS (DELETE FROM accounts WHERE id = :b RETURNING *) INSERT INTO accounts TABLE gone;
		SELECT 1 / ($balanced)::int FROM accounts;
		COMMIT;},
	enqueue => q{INSERT INTO queue SELECT nextval('job'), 0, 0 FROM generate_series(1, 5);},
	dequeue => q{BEGIN;
		WITH gone AS (DELETE FROM queue WHERE time IN (SELECT time FROM queue LIMIT 3 FOR UPDATE SKIP LOCKED) RETURNING time)
		INSERT INTO done TABLE gone;
		\sleep 1 ms
		COMMIT;},
	first => q{\set id random(1, 3)
		WITH won AS (INSERT INTO keys SELECT last_value / 10, :id, 0 FROM job ON CONFLICT DO NOTHING RETURNING time, id)
		INSERT INTO winners TABLE won;});

# Which merge meets which statement is chance, so the race goes on until both ways have been taken.
my @ways = map { qr/$_ deletions in a merge of table "accounts"/ } 'leaves [1-9]\d* sources and carries over \d+', 'carries over [1-9]\d*';
for my $round (1 .. 50)
{
	race("no statement fails or sees a wrong sum in round $round", \%scripts);
	my $log = slurp_file($edge->logfile);
	last if !Test::More->builder->is_passing || all { $log =~ $_ } @ways;
}
ok(slurp_file($edge->logfile) =~ $ways[0], 'a merge has left a claimed source behind');
ok(slurp_file($edge->logfile) =~ $ways[1], 'and one has carried over a deletion');
is(sql("SELECT $balanced FROM accounts"), 't', 'each account is there once, and no change is lost');
is( sql(q{SELECT count(*) = max(job) AND count(DISTINCT job) = (SELECT last_value FROM job)
		  FROM (TABLE done UNION ALL SELECT time FROM queue) AS q}),
	't', 'each job is either done or waiting');
is(sql('SELECT (SELECT count(*) FROM keys) - count(*) FROM winners'), 0, 'each key has one winner');

# Each takes from an account of its own, as long as the sum of all allows.
sql("CREATE FOREIGN TABLE shared $columns $options;
	 INSERT INTO shared SELECT i, i, 0 FROM generate_series(0, $clients - 1) AS i");
race(
	'serializable transactions never overdraw',
	{   skew => q{BEGIN ISOLATION LEVEL SERIALIZABLE;
			SELECT;
			\set pause random(0, 2000)
			\sleep :pause us
			SELECT CASE sum(n) WHEN 0 THEN 1 ELSE -1 END AS step, 1 / (sum(n) IN (0, 1))::int AS ok FROM shared \gset
			UPDATE shared SET n = n + :step WHERE id = :client_id;
			COMMIT;}
	},
	'--max-tries' => 10_000);

# The cost of a lock does not grow with the locks before it, neither ended nor the transaction's own.
sql(q{BEGIN; SELECT FROM accounts WHERE id = 1 FOR UPDATE; PREPARE TRANSACTION 'old'});
my $lock = 'SELECT FROM accounts WHERE id = 2 FOR UPDATE;';
my $fetched = sql($lock x 200 . 'BEGIN ISOLATION LEVEL REPEATABLE READ;' . $lock x 200
	  . q{SELECT idx_tup_fetch FROM pg_stat_xact_all_tables WHERE relid = 'ced.row_lock'::regclass});
cmp_ok($fetched, '<', 400 * 10, 'locking rows one by one takes linear time');
for my $ignore (qw(off on))
{
	local $ENV{PGOPTIONS} = "-c ignore_system_indexes=$ignore";
	is(sql('SELECT id FROM accounts WHERE id <= 2 FOR UPDATE SKIP LOCKED'), 2, "the old lock holds, with ignore_system_indexes $ignore");
}
sql(q{COMMIT PREPARED 'old'});

done_testing();
