# What the tests of durability share: known rows, a write load, and the files on disk.
package CedFiles;

use strict;
use warnings;

use Carp qw(croak);
use CedTest qw(wait_until);
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(create_batches insert_batch batches_of segment_files no_litter is_whole start_load);

# Table "readings", whose rows come in numbered batches that batch_rows() can make again.
sub create_batches
{
	my ($node, $database) = @_;

	$node->safe_psql(
		$database // 'postgres', q{
		CREATE FOREIGN TABLE readings (time timestamptz NOT NULL, device text, batch integer, size integer, temp float8)
			SERVER plant OPTIONS (series_columns 'device', chunk_rows '1024', sync 'off');
		CREATE FUNCTION batch_rows(batch integer, size integer)
		RETURNS TABLE ("time" timestamptz, device text, batch integer, size integer, temp float8)
		LANGUAGE sql STABLE AS $$
			SELECT timestamptz '2025-01-01 00:00+00' + ($1 * 1000 + i) * interval '1 s', 'press-' || i % 5, $1, $2,
				   hashint4($1 + i) / 4::float8
			FROM generate_series(1, $2) AS i $$});
	return;
}

# By default the batch is large enough for a file of its own.
sub insert_batch
{
	my ($batch, $size) = @_;
	return sprintf 'INSERT INTO readings SELECT * FROM batch_rows(%d, %d);', $batch, $size // 9000;
}

# The numbers of the batches in the table; "torn" for one that has not exactly its rows.
sub batches_of
{
	my ($node, $database) = @_;

	return $node->safe_psql(
		$database // 'postgres', q{
		SELECT string_agg(CASE WHEN (found.rows, found.hash) = (made.rows, made.hash) THEN batch::text
							   ELSE 'torn' END, ' ' ORDER BY batch)
		FROM (SELECT batch, size, count(*) AS rows, sum(hash_record(r)) AS hash FROM readings AS r GROUP BY 1, 2) AS found,
		LATERAL (SELECT count(*) AS rows, sum(hash_record(m)) AS hash FROM batch_rows(batch, size) AS m) AS made});
}

# The files of all databases, as ced.segments names them.
sub segment_files
{
	my ($node) = @_;
	my $data = $node->data_dir;
	my @files = sort map { substr $_, length($data) + 1 } glob "'$data'/ced_fdw/*/*";

	return @files;
}

# Passes once the files on disk are exactly those of the tables in database postgres.
sub no_litter
{
	my ($node, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($found, $listed);

	wait_until(
		sub {
			$listed = $node->safe_psql('postgres',
				q{SELECT file FROM ced.segments WHERE file IS NOT NULL ORDER BY file COLLATE "C"});
			$found = join "\n", segment_files($node);
			return $found eq $listed;
		});
	return is($found, $listed, $name);
}

# Passes if the table has just these batches, and ced.verify finds nothing.
sub is_whole
{
	my ($node, $batches, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(batches_of($node) . $node->safe_psql('postgres', q{SELECT * FROM ced.verify('readings')}),
		$batches, $name);
}

# Runs a script in the background.  Its output goes to the strings {out} and {err}.
sub start_load
{
	my ($node, $script) = @_;
	my $load = { out => '', err => '' };
	my $file = $node->basedir . '/load' . ++$node->{ced_loads} . '.sql';

	append_to_file($file, $script);
	$load->{run} = IPC::Run::start(
		[ 'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', '-d', $node->connstr('postgres'), '-f', $file ],
		'<', \undef, '>', \$load->{out}, '2>', \$load->{err}) or croak 'cannot start psql';
	return $load;
}

1;
