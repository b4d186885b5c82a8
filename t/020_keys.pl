# Upserts give a heap's rows: in random order, racing each other and merges, and through a crash and a dump.
use strict;
use warnings;

use CedRandom qw(pick chance between);
use CedTest qw(new_node link_edge talk_to sql eventually);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge', allows_streaming => 1, conf => "ced.maintenance_delay = 10ms\nmaintenance_work_mem = 1MB");
my $columns = '(time bigint NOT NULL, site text, device integer, n bigint)';
my $options = q{time_column 'time', series_columns 'site, device', chunk_rows '1024'};
my $conflict = 'ON CONFLICT (site, device, time)';

talk_to($edge);

link_edge($edge);
sql(slurp_file('t/lib/differential.sql') . qq{
	CREATE SCHEMA ours; CREATE FOREIGN TABLE ours.t $columns SERVER plant OPTIONS ($options, duplicates 'replace');
	CREATE SCHEMA heap; CREATE TABLE heap.t $columns; CREATE UNIQUE INDEX ON heap.t (site, device, time) NULLS NOT DISTINCT});

sub random_rows
{
	my ($start, $devices, $count) = (between(0, 3000), pick(1, 3, 200), pick(1, 2, 30, 1500, 9000));

	return sprintf q{SELECT %d %s i / %d, nullif('s' || i %% %3$d %% 2, 's0'), nullif(i %% %3$d, 2), %s FROM generate_series(0, %d) AS i},
	  $start, pick('+', '+', '-'), $devices, pick('i', 7, 'NULL::bigint'), $count - 1;
}

sub random_change
{
	my $where = sprintf 'time BETWEEN %d AND %1$d + %d', between(0, 3000), pick(0, 10, 400);
	my $rows = random_rows();
	my $statement = pick(
		("INSERT INTO \@t $rows $conflict DO NOTHING") x 2,
		("INSERT INTO \@t AS t $rows $conflict DO UPDATE SET n = " . pick('excluded.n', 't.n + 1', 'excluded.n WHERE t.n < 50')) x 3,
		"UPDATE \@t SET n = n + 1 WHERE $where AND device < 50",
		"DELETE FROM \@t WHERE $where");

	return "INSERT INTO ours.t $rows; INSERT INTO heap.t $rows $conflict DO UPDATE SET n = excluded.n;" if chance(0.3);
	return "SELECT change(\$\$$statement" . pick('', ' RETURNING *') . "\$\$);\n";
}

srand($ENV{CED_SEED} // 1);
my $script = join '', map {
	pick(random_change(), random_change(),
		join ' ', 'BEGIN;', random_change(), 'SAVEPOINT s;', random_change(), 'ROLLBACK TO s;', random_change(), 'COMMIT;')
} 1 .. ($ENV{CED_QUERIES} // 1500) / 30;
my $outcome = sql($script);
unlike($outcome, qr/DIFFERENCE/, 'random upserts do what they do in a heap');
cmp_ok(scalar(() = $outcome =~ /^changes/mg), '>', 20, 'and there were some');

# Each transaction counts in the table, and notes what it has counted.
my $writer = $edge->basedir . '/writer.sql';
append_to_file(
	$writer, <<"EOF");
\\set time random(1, 20)
\\set first random(1, 60)
\\set last :first + (case when random(1, 4) = 1 then 70 else 0 end)
\\set how random(1, 10)
BEGIN;
\\if :how <= 7
WITH counted AS (INSERT INTO counts SELECT :time, 'a', d, 1 FROM generate_series(:first, :last) AS d
    $conflict DO UPDATE SET n = counts.n + 1 RETURNING time, device) INSERT INTO notes TABLE counted;
\\elif :how = 8
WITH counted AS (UPDATE counts SET n = n + 1 WHERE time = :time AND device = :first RETURNING time, device) INSERT INTO notes TABLE counted;
\\else
WITH counted AS (INSERT INTO counts SELECT :time + 20 * d, 'a', d, 1 FROM generate_series(:first, :last) AS d
    ON CONFLICT DO NOTHING RETURNING time, device) INSERT INTO notes TABLE counted;
\\endif
\\if :how = 7
ROLLBACK;
\\else
COMMIT;
\\endif
EOF
my $agree = q{
	SELECT count(*) > 100, count(*) FILTER (WHERE c.n IS DISTINCT FROM noted.n), count(*) - count(DISTINCT (time, device))
	FROM counts AS c FULL JOIN (SELECT time, device, count(*) AS n FROM notes GROUP BY 1, 2) AS noted USING (time, device)};
sql(qq{CREATE FOREIGN TABLE counts $columns SERVER plant OPTIONS ($options, duplicates 'error');
	   CREATE TABLE notes (time bigint, device integer)});
$edge->command_like([ qw(pgbench -n -c 6 -t 250 -f), $writer, 'postgres' ],
	qr/processed: 1500\/1500/, 'racing writers meet no error');
is(sql($agree), 't|0|0', 'each key has one row, and no count is lost');

my $before = sql('SELECT count(*) FROM notes');
my $load = IPC::Run::start([ qw(pgbench -n -c 4 -T 600 -f), $writer, $edge->connstr('postgres') ], '>&', \my $ignored);
eventually(sub { sql("SELECT count(*) > $before + 3000 FROM notes") }, 't', 'more writers are at work');
$edge->stop('immediate');
$load->finish;
$edge->start;
is(sql($agree), 't|0|0', 'the same holds after a crash');

$edge->backup('copy');
my $copy = PostgreSQL::Test::Cluster->new('copy');
$copy->init_from_backup($edge, 'copy', has_streaming => 1);
$copy->start;
$copy->promote;
$copy->safe_psql('postgres', 'CREATE DATABASE restored');
$edge->command_ok([ 'pg_dump', '-Fc', '-f', $edge->basedir . '/dump', 'postgres' ], 'the tables are dumped');
$copy->command_ok([ 'pg_restore', '-d', 'restored', $edge->basedir . '/dump' ], 'and restored');
for my $database (qw(postgres restored))
{
	is($copy->safe_psql($database, $agree), 't|0|0', "the rows are there in $database");
	like(($copy->psql($database, 'INSERT INTO counts SELECT * FROM counts LIMIT 1'))[2], qr/duplicate key/, 'and so is the key');
}

done_testing();
