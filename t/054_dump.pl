# Each option of pg_dump, pg_restore and pg_dumpall does to our tables what it does to their heap twins.
#
# Databases "ours" and "heap" differ only in the kind of their tables.  With CED_OTHER_PG_CONFIG,
# a later pg_dump is tried too.
use strict;
use warnings;

use CedDump qw(outcome quietly replay fresh);
use CedTest qw(new_node);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('edge', conf => 'ced.maintenance_delay = -1');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $odd = q{"Odd ""schema"".ü"."it's a	table"};
my $long = 'x' x 70;
my $server = 'CREATE EXTENSION ced_fdw; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw;';
my $types = q{CREATE TYPE mood AS ENUM ('calm', 'müde'); CREATE TYPE place AS (name text, mood mood);};
local $ENV{PGPORT} = $node->port;
local $ENV{PGCLIENTENCODING} = 'UTF8';

# What stands between angle brackets is for "ours" alone.
my $schema = <<"SQL";
$server $types
GRANT USAGE ON FOREIGN SERVER plant TO keeper;
CREATE <<FOREIGN>> TABLE readings (secret text, time timestamptz NOT NULL, device text COLLATE "C", temp float8,
		moods mood[], place place, doc jsonb, price numeric(8, 2) CHECK (price < 7), id serial,
		number bigint GENERATED ALWAYS AS IDENTITY, twice float8 GENERATED ALWAYS AS (temp * 2) STORED)
	<<SERVER plant OPTIONS (series_columns 'device', chunk_rows '1024', sync 'off', path '$long')>>;
INSERT INTO readings SELECT 'hush', timestamptz '2025-01-01' + i * interval '1 s', 'press-' || i % 3,
	nullif(i % 400, 0) / 4.0, '{calm,müde}', ('Köln', 'müde')::place, jsonb_build_object('é', i % 5), i % 7
	FROM generate_series(1, 300) AS i;
INSERT INTO readings (time, device, temp) VALUES ('2025-02-01', 'gone', 1), ('2025-02-01', 'kept', 'NaN');
ALTER TABLE readings DROP secret, ADD unit text DEFAULT '°C', ALTER device SET STATISTICS 7,
	ALTER device SET (n_distinct = 3), ALTER doc SET STORAGE EXTERNAL, OWNER TO keeper;
ALTER TABLE readings RENAME temp TO heat;
DELETE FROM readings WHERE device = 'gone' OR heat < 10;
UPDATE readings SET unit = NULL WHERE heat > 70;
COMMENT ON TABLE readings IS 'a table'; COMMENT ON COLUMN readings.heat IS 'a column';
GRANT SELECT (time), INSERT ON readings TO stranger;
CREATE STATISTICS pairs ON device, price FROM readings;
CREATE SCHEMA "Odd ""schema"".ü";
CREATE <<FOREIGN>> TABLE $odd (time timestamp, "a,""b" text, "NULL" bytea) <<SERVER plant OPTIONS (duplicates 'error')>>;
INSERT INTO $odd VALUES ('infinity', E'tab\\t\\\\.\\n', '\\x00ff'), ('2025-01-01', NULL, '');
CREATE SCHEMA site;
CREATE TABLE site.parted (time timestamptz NOT NULL, n integer, note text COMPRESSION pglz) PARTITION BY RANGE (n);
CREATE TABLE site.parted_old PARTITION OF site.parted FOR VALUES FROM (0) TO (20);
CREATE <<FOREIGN>> TABLE site.early PARTITION OF site.parted FOR VALUES FROM (20) TO (50) <<SERVER plant>>;
CREATE <<FOREIGN>> TABLE site.late PARTITION OF site.parted DEFAULT <<SERVER plant>>;
INSERT INTO site.parted SELECT '2025-01-01', generate_series(1, 80);
ALTER TABLE site.late ADD CHECK (n > 70) NOT VALID;
CREATE TABLE hashed (time date, mood mood) PARTITION BY HASH (mood);
CREATE <<FOREIGN>> TABLE hashed_all PARTITION OF hashed FOR VALUES WITH (MODULUS 1, REMAINDER 0) <<SERVER plant>>;
INSERT INTO hashed VALUES ('2025-01-01', 'calm');
CREATE <<FOREIGN>> TABLE parent (time timestamptz) <<SERVER plant>>;
CREATE <<FOREIGN>> TABLE child (n integer) INHERITS (parent) <<SERVER plant>>;
INSERT INTO parent VALUES ('2025-01-01');
INSERT INTO child VALUES ('2025-01-02', 2);
CREATE <<FOREIGN>> TABLE empty (time timestamptz) <<SERVER plant>>;
CREATE FOREIGN TABLE fleet (time timestamptz) SERVER plant OPTIONS (paths 'root.*');
CREATE MATERIALIZED VIEW summary AS SELECT count(*) FROM site.parted;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER refuse BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION refuse();
SQL
$node->safe_psql('postgres', 'CREATE ROLE keeper LOGIN; CREATE ROLE stranger LOGIN');
fresh($node, 'ours', $schema =~ s/<<(.*?)>>/$1/gr);
fresh($node, 'heap', $schema =~ s/<<.*?>>//gr);

# The lines of a dump, in an order that does not depend on that of its rows.
sub lines_of
{
	my ($database, @command) = @_;
	my $outcome = outcome(@command, '-f', "$folder/lines", $database);
	my $text = $outcome eq 'succeeds' ? slurp_file("$folder/lines") : '';

	$text =~ s/^\\(?:un)?restrict .*|^SET default_table(?:space|_access_method) .*|^-- (?:TOC entry|Dependencies).*//gm;
	$text =~ s/\nWITH \("?ced_server.*\);/;/g;
	$text =~ s/\b(?:ours|heap)\b/db/g;
	$text =~ s/[,;]$//gm;
	$text =~ s/pg_attver=\d+//g;    # differs between any two tables, in the minor releases that have it
	return [ $outcome =~ s/\b(?:ours|heap)\b/db/gr, sort grep { $_ ne '' } split /\n/, $text ];
}

sub same_dump
{
	my (@command) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($ours, $heap) = map { lines_of($_, @command) } qw(ours heap);

	return is_deeply($ours, [ 'succeeds', @$heap[ 1 .. $#$heap ] ], "@command" =~ s{/\S*/}{}gr);
}

same_dump('pg_dump', split ' ')
  for '-C -c --if-exists', '-t readings', '-t site.parted* -t site.late', '-T readings -T parent', '-n site', '-N site -N ced',
  '--exclude-table-data=readings', '-e ced_fdw', '-s', '-a --disable-triggers', '--section=post-data',
  '--column-inserts --on-conflict-do-nothing', '--inserts --load-via-partition-root --quote-all-identifiers',
  '--include-foreign-data=plant -T fleet', '-O -x --no-comments --serializable-deferrable --lock-wait-timeout=60s',
  '-U keeper -t readings', '--role=keeper -t readings --use-set-session-authorization --enable-row-security';
like(outcome(qw(pg_dump -U stranger -t readings ours)), qr/^fails.*permission denied for table readings/s,
	'a role cannot dump what it may not read');

my @versions = ($node);
push @versions, grep { $_->pg_version > $node->pg_version } PostgreSQL::Test::Cluster->new('later', install_path => $ENV{CED_OTHER_POSTGRES})
  if $ENV{CED_OTHER_POSTGRES};
PostgreSQL::Test::Utils::append_to_file("$folder/filter", "include table_and_children site.parted\nexclude table_data site.late\n");
for my $version (@versions)
{
	my $pg_dump = $version->installed_command('pg_dump');

	same_dump($pg_dump) if $version != $node;
	same_dump($pg_dump, qw(--table-and-children=parent --table-and-children=site.parted --exclude-table-data-and-children=child))
	  if $version->pg_version >= 16;
	same_dump($pg_dump, '--exclude-table-and-children=site.parted') if $version->pg_version >= 16;
	same_dump($pg_dump, "--filter=$folder/filter") if $version->pg_version >= 17;
}

# Restores
my $state = q{
	SELECT oid::regclass::text, relowner::regrole, relacl, obj_description(oid), relhastriggers, relchecks,
		   CASE WHEN relname <> 'fleet' AND (relkind <> 'm' OR relispopulated) THEN query_to_xml(format(
			   'SELECT count(*), sum(hashtext(t::text)) FROM ONLY %s AS t', oid::regclass), true, true, '') END
	FROM pg_class WHERE relkind IN ('r', 'f', 'm') AND relnamespace::regnamespace::text !~ '^(ced|pg_|information)' ORDER BY 1;
	SELECT sequencename, last_value FROM pg_sequences ORDER BY 1};
my $options = 'SELECT ftrelid::regclass::text, ftoptions FROM pg_foreign_table ORDER BY 1';
my $whole = $node->safe_psql('heap', $state);

sub is_whole
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->safe_psql('copy', $state), $whole, $name);
}

quietly('pg_dump', '--no-sync', "-F$_", '-f', "$folder/$_", 'ours') for qw(p c t);
quietly(qw(pg_dump --no-sync -Fd -j2 -f), "$folder/d", 'ours');
quietly(qw(pg_dump --no-sync -Fc --rows-per-insert=50 --on-conflict-do-nothing --load-via-partition-root -f), "$folder/inserts", 'ours');
fresh($node, 'copy');
quietly(replay("$folder/p", 'copy'));
is_whole('a plain dump is restored');
is($node->safe_psql('copy', $options), $node->safe_psql('ours', $options) =~ s/path=$long/"path=$long "/r,
	'into ced_fdw tables, with their options');
for my $case ('c -c -1', 't -c --if-exists', 'd -c -j2', 'inserts -c')
{
	my ($file, @options) = split ' ', $case;

	quietly(qw(pg_restore -d copy), @options, "$folder/$file");
	is_whole("pg_restore $case replaces it");
}
fresh($node, 'copy');
quietly(qw(pg_restore -d copy), "--section=$_", "$folder/c") for qw(pre-data data post-data);
is_whole('section by section');
$node->safe_psql('copy', "TRUNCATE readings, $odd, site.parted, hashed, parent; ALTER TABLE site.late DROP CONSTRAINT late_n_check");
quietly(qw(pg_restore -d copy -a --disable-triggers), "$folder/c");
$node->safe_psql('copy', 'ALTER TABLE site.late ADD CHECK (n > 70) NOT VALID');
is_whole('the data alone, with disabled triggers');

SKIP:
{
	my $statistics = q{SELECT reltuples FROM pg_class WHERE relname = 'readings';
					   SELECT attname, n_distinct, most_common_vals FROM pg_stats WHERE tablename = 'readings' ORDER BY 1};

	skip 'dumps have statistics since PostgreSQL 18', 3 if $node->pg_version < 18;
	$node->safe_psql('ours', 'ANALYZE readings');
	quietly(qw(pg_dump --statistics-only -t readings -f), "$folder/statistics", 'ours');
	quietly(replay("$folder/statistics", 'copy'));
	is($node->safe_psql('copy', $statistics), $node->safe_psql('ours', $statistics), 'statistics come along');
}

quietly(qw(pg_dump --no-sync -Fc -f), "$folder/twin", 'heap');
for my $case ('-t parent -t child', '-n site -O --role=postgres', '-s -N site')
{
	my @states;

	for my $file (qw(c twin))
	{
		fresh($node, 'copy', $case =~ /-N/ ? '' : "$server CREATE SCHEMA site");
		push @states, (outcome(qw(pg_restore -d copy), split(' ', $case), "$folder/$file") =~ s/pg_restore.*//sr) . $node->safe_psql('copy', $state);
	}
	is($states[0], $states[1], "pg_restore $case");
}

for my $case (
	[ 'TABLE t (time date) WITH (ced_server = plant, fillfactor = 50)', qr/invalid option "fillfactor"/ ],
	[ 'TABLE t (time date) WITH (ced_server = nowhere)', qr/server "nowhere" does not exist/ ],
	[ 'UNLOGGED TABLE t (time date) WITH (ced_server = plant)', qr/takes only the clauses of CREATE FOREIGN TABLE/ ],
	[ q{TABLE t (time date) WITH (ced_server = plant, ced_zone = 'UTC')}, qr/lacks parameter "ced_rollup"/ ])
{
	like(($node->psql('ours', "CREATE $case->[0]"))[2], $case->[1], "CREATE $case->[0] is refused");
}

# A dump holds its locks, and shows its snapshot.
my $holder = $node->background_psql('ours');
$holder->query_safe('BEGIN; TRUNCATE parent');
like(outcome(qw(pg_dump -t parent --lock-wait-timeout=10ms ours)), qr/^fails.*LOCK TABLE public.parent/s, 'pg_dump waits for a lock');
quietly(qw(pg_dump -t readings ours));
my $snapshot = $holder->query_safe('ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');
$node->safe_psql('ours', q{INSERT INTO empty VALUES ('2025-01-01')});
is_deeply(lines_of('ours', qw(pg_dump -t empty), "--snapshot=$snapshot"), lines_of('heap', qw(pg_dump -t empty)), '--snapshot');
$holder->quit;
$node->safe_psql('ours', 'TRUNCATE empty');

# Who is taken for pg_dump
my $list = q{SELECT oid, relkind, relreplident, reloptions, 1 AS foreignserver FROM pg_class WHERE relname = 'readings'};
my @settings = ('SET synchronize_seqscans = off;', q{SELECT set_config('search_path', '', false) \gset} . "\n", 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;');
like($node->safe_psql('ours', "@settings $list"), qr/\|r\|d\|\{ced_server=plant/, "a client with pg_dump's settings and query");
like($node->safe_psql('ours', "SET application_name = pg_dump; @settings[ @$_ ] $list"), qr/\|f\|n\|\|1/, "not with only settings @$_")
  for [ 0, 1 ], [ 0, 2 ], [ 1, 2 ];
like($node->safe_psql('ours', "@settings SELECT relkind FROM pg_class WHERE relname = 'readings'; TABLE pg_foreign_table;\n\\d public.readings"),
	qr/^f\n.*series_columns=device.*time\|/s, 'nor with other queries');

# Copies of pg_dump that ask for a column by another name, or leave out a setting
for my $change ([ 'foreignserver', 'foreign_servr' ], [ 'synchronize_seqscans TO off', 'synchronize_seqscans TO on ' ])
{
	local $ENV{LD_LIBRARY_PATH} = $node->config_data('--libdir');
	open my $in, '<:raw', $node->config_data('--bindir') . '/pg_dump' or die $!;
	my $program = do { local $/ = undef; <$in> };
	close $in;
	open my $out, '>:raw', "$folder/pg_dump" or die $!;
	print {$out} $program =~ s/$change->[0]/$change->[1]/gr;
	close $out;
	chmod 0755, "$folder/pg_dump";
	like(outcome("$folder/pg_dump", @$_, 'ours'), qr/^fails.*does not recognize this pg_dump/s, "an unknown pg_dump (@$_) fails")
	  for [], ['-a'], [qw(-t readings)], [qw(-n site)];
}

# Another encoding, and an owner who is no superuser.  Only the comment on an extension is not theirs.
$node->safe_psql('postgres', q{CREATE DATABASE latin OWNER keeper ENCODING LATIN1 LOCALE 'C' TEMPLATE template0});
my $grant = 'CREATE EXTENSION ced_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER ced_fdw TO keeper;';
$node->safe_psql(
	'latin', qq{$grant SET ROLE keeper;
	CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw;
	CREATE FOREIGN TABLE "Größe" (time timestamptz, "né" text, doc jsonb) SERVER plant OPTIONS (series_columns '"né"');
	INSERT INTO "Größe" VALUES ('2025-01-01', 'Köln', '{"ß": "°"}')});
my $row = '2025-01-01 00:00:00+00|Köln|{"ß": "°"}';
{
	delete local $ENV{PGCLIENTENCODING};
	quietly(qw(pg_dump -U keeper -Fc --no-comments -f), "$folder/latin", 'latin');
}
fresh($node, 'copy', "$grant ALTER DATABASE copy OWNER TO keeper");
like(outcome(qw(pg_restore -U keeper -d copy), "$folder/latin"), qr/^succeeds/, 'an owner restores');
is($node->safe_psql('copy', 'TABLE "Größe"'), $row, 'and moves a table from LATIN1 to UTF8');

# The whole cluster
my $other = new_node('other');
quietly(qw(pg_dumpall --no-sync --exclude-database=copy --exclude-database=heap -f), "$folder/all");
is(outcome(qw(psql -Xq -p), $other->port, '-f', "$folder/all", 'postgres') =~ s/psql.*already exists.*\n//gr,
	'succeeds', 'pg_dumpall restores');
is($other->safe_psql('ours', $state) . $other->safe_psql('latin', 'TABLE "Größe"'), $whole . $row, 'every database');

done_testing();
