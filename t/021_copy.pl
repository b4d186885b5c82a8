# COPY takes and refuses the same files as for a heap table, with the same errors.
use strict;
use warnings;

use CedTest qw(new_node link_edge);
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge');
my $file = PostgreSQL::Test::Utils::tempdir() . '/input';
my $columns = q{time timestamptz NOT NULL, device varchar(8) DEFAULT 'none', temp float8 CHECK (temp > -274), day date};
my $time = '2025-01-02 03:04:05';
my $good = "$time,a,1,2025-01-02\n";

link_edge($edge);
$edge->safe_psql(
	'postgres', qq{
	CREATE TABLE heap ($columns);
	CREATE FOREIGN TABLE ours ($columns) SERVER plant OPTIONS (series_columns 'device')});

# The error, or the number of rows and their digest
sub outcome
{
	my ($table, $command, $settings) = @_;
	my (undef, $out, $err) = $edge->psql(
		'postgres', qq{\\set VERBOSITY verbose
		BEGIN; $settings;
		COPY $table ${\ ($command =~ s/FILE/FROM '$file'/r)};
		SELECT count(*), md5(string_agg(t::text, ';' ORDER BY t::text)) FROM $table AS t});

	return $out . ($err =~ s/^LOCATION:.*//mgr =~ s/$table/TABLE/gr);
}

# The second field is the number of rows, or the SQLSTATE.
my @cases = (
	[ 'text with escapes', 2, 'FILE', "$time\ta\\tb\t\\N\t\\N\n$time\t\\\\\tNaN\tinfinity\n" ],
	[ 'semicolons and CRLF', 1, q{FILE (FORMAT csv, DELIMITER ';', HEADER)}, "t;d;x;y\r\n$time;\"a;b\";1e3;\r\n" ],
	[ 'quotes and line breaks', 2, 'FILE CSV', "$time,\"a\n\"\"b\",,\n$time,\"\",-0," ],
	[ 'a NULL marker', 1, q{FILE (FORMAT csv, NULL 'NA', FORCE_NULL (temp))}, "$time,NA,\"NA\",NA\n" ],
	[ 'a column list', 1, '(temp, time) FILE CSV', "1,$time\n" ],
	[ 'a WHERE clause', 1, 'FILE CSV WHERE temp > 1', "$good$time,a,2,\n" ],
	[ 'a matching header', 1, 'FILE (FORMAT csv, HEADER match)', "time,device,temp,day\n$good" ],
	[ 'Latin-1', 1, q{FILE (FORMAT csv, ENCODING 'latin1')}, "$time,K\xf6ln,1,\n" ],
	[ 'Shift JIS', 1, 'FILE', "$time\t\x95\x5c\t1\t\\N\n", 'SET client_encoding = sjis' ],
	[ 'day before month', 1, 'FILE CSV', "31/12/2024 23:00,a,1,01/02/03\n", q{SET datestyle = 'SQL, DMY'} ],
	[ 'German dates', 1, 'FILE CSV', "30.03.2025 02:30,a,1,1.2.2025\n",
		q{SET datestyle = German; SET timezone = 'Europe/Berlin'} ],
	[ 'extreme times', 3, '(time) FILE', "infinity\n-infinity\n4713-01-01 BC\n" ],
	[ 'an empty file', 0, 'FILE CSV', '' ],
	[ 'many rows', 20_000, 'FILE CSV', $good x 20_000 ],
	[ 'a late error', '22P02', 'FILE CSV', $good x 20_000 . "$time,a,\"1,5\",\n" ],
	[ 'the wrong date order', '22008', 'FILE CSV', "31/12/2024 23:00,a,1,\n" ],
	[ 'the wrong encoding', '22021', 'FILE CSV', "$good$time,K\xf6ln,1,\n" ],
	[ 'a byte order mark', '22007', 'FILE CSV', "\xef\xbb\xbf$good" ],
	[ 'a missing field', '22P04', 'FILE CSV', "$good$time,a\n" ],
	[ 'an extra field', '22P04', 'FILE CSV', "$good$time,a,1,,\n" ],
	[ 'an open quote', '22P04', 'FILE CSV', "$good$time,\"a,1,\n" ],
	[ 'a long value', '22001', 'FILE CSV', "$good$time,abcdefghi,1,\n" ],
	[ 'a NULL time', '23502', 'FILE CSV', "$good,a,1,\n$good" ],
	[ 'a failed check', '23514', 'FILE CSV', "$good$time,a,-300,\n$good" ],
	[ 'text as binary', '22P04', 'FILE (FORMAT binary)', $good ]);

for my $case (@cases)
{
	my ($name, $result, $command, $bytes, $settings) = @$case;

	unlink $file;
	append_to_file($file, $bytes);
	my ($ours, $heaps) = map { outcome($_, $command, $settings // '') } qw(ours heap);

	like($heaps, qr/^$result\||ERROR:  $result:/, "$name gives $result");
	is($ours, $heaps, "$name: as for a heap table");
}

# A long load reuses the memory of its first batch, whatever the setting says later.
for my $change ([qw(4MB 64MB)], [qw(8MB 4MB)])
{
	my ($before, $after) = @$change;

	is( $edge->safe_psql(
			'postgres', qq{
			BEGIN; SET LOCAL maintenance_work_mem = '$before';
			INSERT INTO ours (time, temp)
			SELECT to_timestamp(n), n FROM generate_series(1, 600000) AS n
			WHERE n <> 100000 OR set_config('maintenance_work_mem', '$after', true) IS NOT NULL;
			SELECT count(*), sum(temp), count(day) FROM ours WHERE time = to_timestamp(temp) AND device = 'none';
			SELECT count(*) > 2 FROM ced.segments}),
		"600000|180000300000|0\nt",
		"maintenance_work_mem goes from $before to $after during a load");
}

done_testing();
