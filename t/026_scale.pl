# Very many segments need few open files, and very many columns little memory.
#
# With CED_LONG set, there are 10,000 files instead of 300, and more rows to copy.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql);
use PostgreSQL::Test::Utils;
use Test::More;

my $files = $ENV{CED_LONG} ? 10_000 : 300;
my $wide_rows = $ENV{CED_LONG} ? 40_000 : 1000;
my $rows_per_file = 8200;

system_or_bail('prlimit', "--pid=$$", '--nofile=256');
my $edge = new_node('edge', conf => 'ced.maintenance_delay = -1');

talk_to($edge);

link_edge($edge);
like(sql(q{SELECT pg_read_file('/proc/self/limits')}), qr/Max open files +256 +256/, 'the server may open 256 files');

# Every segment overlaps all the others.
sql(qq{
	CREATE FOREIGN TABLE many (time bigint, file integer) SERVER plant OPTIONS (time_column 'time');
	DO \$\$ BEGIN
		FOR file IN 1 .. $files LOOP
			INSERT INTO many SELECT generate_series(1, $rows_per_file), file;
			COMMIT;
		END LOOP;
	END \$\$});
is(sql('SELECT files FROM ced.tables'), $files, "the table has $files files");

my $sum = $files * ($files + 1) / 2;
is(sql('SELECT count(*), sum(file) FROM many'), join('|', map { $_ * $rows_per_file } $files, $sum), 'an aggregation reads them all');
is(sql('SELECT sum(file) FROM (SELECT * FROM many WHERE time % 5000 = 0 OFFSET 0) AS q'), $sum, 'so does a series scan');
is(sql('SELECT * FROM many ORDER BY time DESC, file DESC LIMIT 1'), "$rows_per_file|$files", 'and a search for the newest row');
is(sql('DELETE FROM many WHERE time > 1; SELECT count(*), sum(file) FROM many'), "$files|$sum", 'and a DELETE');
is(sql(q{SELECT FROM ced.compact('many'); SELECT files, rows FROM ced.tables}) =~ s/^\n//r, "1|$files", 'and a merge');

for my $type (qw(float8 text))
{
	my $columns = join ', ', map { "c$_ $type" } 2 .. 1000;
	my $path = $edge->basedir . "/$type.csv";
	my @values = map { int(rand 1e6) / 100 } 1 .. 100_000;

	open my $csv, '>', $path or BAIL_OUT("could not create $path: $!");
	for my $row (1 .. $wide_rows)
	{
		my $first = int rand(@values - 999);

		print {$csv} join(',', $row, @values[ $first .. $first + 997 ], $row), "\n";
	}
	close $csv or BAIL_OUT("could not write $path: $!");

	my ($peak) = sql(qq{
		CREATE FOREIGN TABLE wide (time bigint, $columns) SERVER plant OPTIONS (time_column 'time');
		COPY wide FROM '$path' CSV;
		SELECT pg_read_file('/proc/self/status')}) =~ /VmHWM:\s*(\d+) kB/;

	cmp_ok($peak / 1024, '<', 256, sprintf 'COPY into 1,000 columns of %s peaks at %d MB', $type, $peak / 1024);
	is(sql('SELECT count(*) FROM wide WHERE c1000::float8 = time; DROP FOREIGN TABLE wide'), $wide_rows, 'and stores every row');
	unlink $path;
}

done_testing();
