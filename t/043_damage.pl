# Damage is named and never returned as rows, and an owner can repair it or give it up.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch no_litter is_whole);
use Carp qw(croak);
use CedTest qw(edge_and_cloud talk_to sql error_of becomes);
use PostgreSQL::Test::Utils;
use Test::More;

my ($edge, $cloud) = edge_and_cloud(conf => "ced.maintenance_delay = -1\nced.placement = edge");

talk_to($edge);

sub overwrite
{
	my ($path, $bytes) = @_;

	open my $file, '>:raw', $path or croak "$path: $!";
	print {$file} $bytes;
	close $file or croak "$path: $!";
	return;
}

sub flipped
{
	my ($bytes, $offset) = @_;

	vec($bytes, $offset, 8) ^= 0x10;
	return $bytes;
}

# The id and the path of the nth file in order of time.
sub segment
{
	my ($n) = @_;
	my ($id, $file) = split /\|/, sql("SELECT segment, file FROM ced.segments ORDER BY min_time OFFSET $n LIMIT 1");

	return ($id, $edge->data_dir . "/$file");
}

create_batches($edge);
sql(insert_batch(10) . insert_batch(20) . q{SELECT ced.sync('readings'); CREATE ROLE reader; GRANT ALL ON readings TO reader});
my ($id, $path) = segment(0);
my $bytes = slurp_file($path);
my $other = slurp_file((segment(1))[1]);
my $name = qq{segment $id of table "readings"};
my $verify = q{SELECT relation, segment, rows FROM ced.verify('readings')};

my @cases = (
	[ 'flipped', 'XX001', sub { overwrite($path, flipped($bytes, length($bytes) / 2)) } ],
	[ 'truncated', 'XX001', sub { truncate $path, length($bytes) - 1 } ],
	[ 'extended', 'XX001', sub { append_to_file($path, 'x') } ],
	[ 'emptied', 'XX001', sub { truncate $path, 0 } ],
	[ 'zeroed', 'XX001', sub { overwrite($path, "\0" x length $bytes) } ],
	[ 'swapped', 'XX001', sub { overwrite($path, $other) } ],
	[ 'missing', 'XX001', sub { unlink $path } ],
	[ 'unreadable', '42501', sub { chmod 0, $path } ],
	[ 'newer', '0A000', sub { overwrite($path, 'CEDS' . pack('V', 99) . substr $bytes, 8) } ]);
for my $case (@cases)
{
	my ($kind, $sqlstate, $damage) = @$case;

	$damage->();
	like(error_of($edge, $_), qr/ERROR:  $sqlstate: .*\Q$name\E/, "$kind file: $_ names it")
	  for 'SELECT max(r::text) FROM readings AS r', 'COPY readings TO STDOUT', q{SELECT ced.compact('readings')};
	is(sql($verify), "readings|$id|9000", "$kind file: ced.verify lists it alone");
	sql("SELECT ced.restore_segment('readings', '$id')");
	is_whole($edge, '10 20', "$kind file: the cloud's copy repairs it");
	$path = (segment(0))[1];
}
no_litter($edge, 'the damaged files are swept');

# No byte escapes the checks.
sql(q{CREATE FOREIGN TABLE tiny (time timestamptz, device text, temp float8) SERVER plant OPTIONS (series_columns 'device');
	  INSERT INTO tiny SELECT time, device, nullif(temp, 0) FROM batch_rows(1, 12);
	  SELECT ced.compact('tiny')});
my $tiny = $edge->data_dir . '/' . sql(q{SELECT file FROM ced.segments WHERE relation = 'tiny'::regclass});
my $intact = slurp_file($tiny);
my $session = $edge->background_psql('postgres');
$session->query_safe(
	q{CREATE FUNCTION pg_temp.read_tiny() RETURNS text LANGUAGE plpgsql AS $$
	  BEGIN RETURN md5(string_agg(t::text, '')) FROM tiny AS t;
	  EXCEPTION WHEN data_corrupted OR feature_not_supported THEN RETURN 'refused'; END $$});
my $rows = $session->query_safe('SELECT pg_temp.read_tiny()');
my @escaped = grep {
	overwrite($tiny, flipped($intact, $_));
	$session->query_safe(q{SELECT count(*), pg_temp.read_tiny() FROM ced.verify('tiny')}) !~ /^1\|(?:refused|$rows)$/;
} 0 .. length($intact) - 1;
$session->quit;
is("@escaped", '', 'a flip in any of ' . length($intact) . ' bytes is found, and gives no wrong row');
sql('DROP FOREIGN TABLE tiny');

# While a segment is damaged
sql(q{DELETE FROM readings WHERE batch = 10 AND device = 'press-0'});
unlink $path;
is(sql(q{SELECT count(*) FROM readings WHERE time > '2025-01-01 05:30+00'}), 9000, 'queries of other times go on');
is(sql('SET ced.placement = cloud; SELECT count(r) FROM readings AS r'), 16200, 'and so do scans on the cloud');
sql("BEGIN; SELECT ced.restore_segment('readings', '$id'); ROLLBACK");
is(sql($verify), "readings|$id|7200", 'a repair can be rolled back');
like(error_of($edge, "SET ROLE reader; SELECT $_"), qr/42501: must be owner/, "$_ is for the owner")
  for q{ced.verify('readings')}, map { "ced.${_}_segment('readings', '$id')" } qw(restore drop);
like(error_of($edge, "SELECT ced.${_}_segment('readings', gen_random_uuid())"),
	qr/42704: segment .* does not exist/, "ced.${_}_segment needs one of the table's segments")
  for qw(restore drop);
sql("SELECT ced.restore_segment('readings', '$id')");
is(sql('SELECT count(r) FROM readings AS r'), 16200, 'deleted rows stay deleted after a repair');

# No usable copy
$path = (segment(0))[1];
unlink $path;
my $restore = "SELECT ced.restore_segment('readings', '$id')";
my ($cached) = glob "'@{[ $cloud->data_dir ]}'/ced_fdw*/*/*/*/" . ($id =~ tr/-//dr) . '*';
overwrite($cached, flipped($bytes, length($bytes) / 2));
like(error_of($edge, $restore), qr/could not restore \Q$name\E.*damaged/, 'a damaged copy is not taken');
unlink $cached;
like(error_of($edge, $restore), qr/could not restore \Q$name\E/, 'a missing one is reported');
$cloud->stop;
like(error_of($edge, $restore), qr/could not restore \Q$name\E/, 'and so is a cloud that is down');

# Background merges go around the damage.
sql(join '', (map { insert_batch($_, 600) } 31 .. 50), 'ALTER SYSTEM SET ced.maintenance_delay = 0;');
sql(q{UPDATE readings SET temp = temp WHERE time > '2025-01-01 05:30+00' AND batch = 20});
$edge->restart;
becomes($edge, 'SELECT segments < 10 FROM ced.tables', 't', 'other segments are still merged');
is(sql("SELECT ced.drop_segment('readings', '$id')"), 7200, 'ced.drop_segment says how many rows are lost');
is_whole($edge, join(' ', 20, 31 .. 50), 'and leaves a whole table');

# A segment in the manifest, whose TOAST rows are damaged or gone.
sql('ALTER SYSTEM SET ced.maintenance_delay = -1');
$edge->restart;
sql('TRUNCATE readings;' . insert_batch(1, 3000) . insert_batch(5, 3));
($id) = segment(0);
my $toast = sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE oid = 'ced.segment'::regclass});
my $toast_path = $edge->data_dir . '/' . sql("VACUUM FULL ced.segment; SELECT pg_relation_filepath('$toast')");
$edge->stop;
overwrite($toast_path, "\xff" x -s $toast_path);
$edge->start;
is(sql("$verify; $verify"), "readings|$id|3000\nreadings|$id|3000", 'ced.verify lists a segment in a damaged heap page');
like(error_of($edge, 'SELECT max(r::text) FROM readings AS r'), qr/XX001: .*segment $id of table "readings"/s, 'and a scan names it');

done_testing();
