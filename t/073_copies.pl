# Copies of a gateway cannot change its archive, and ced.recover neither loses their rows nor brings old ones back.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway);
use CedTest qw(talk_to sql error_of);
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my $edge = gateway('edge', $cloud->port, '', allows_streaming => 1, conf => "ced.archive_delay = -1\nced.maintenance_delay = -1");
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $maybe_deleted = qr/23000: .*have been deleted since/;

talk_to($edge);

sub table
{
	my ($name, $path, $options) = @_;
	return "CREATE FOREIGN TABLE $name (time timestamptz, v int) SERVER plant
			OPTIONS (path 'root.plant.@{[ $path // $name ]}', sync 'archive' @{[ $options // '' ]});";
}

# One statement for rows on these days.
sub add
{
	my ($name, @days) = @_;
	return "INSERT INTO $name VALUES " . join(', ', map { "(timestamptz '2020-01-01Z' + interval '$_ days', $_)" } @days) . ';';
}

sub sync { my @names = @_; return join '', map { "SELECT FROM ced.sync('$_');" } @names }
sub recover { return "SET client_min_messages = warning; SELECT FROM ced.recover('$_[0]'); RESET client_min_messages;" }
sub values_of { return "SELECT string_agg(v::text, ' ' ORDER BY v) FROM $_[0];" }
sub archived { return $cloud->safe_psql('postgres', "SELECT rows FROM ced.archives WHERE path = 'root.plant.$_[0]'") }

# A backup, in which rows 2 and 3 of some tables are not archived yet
my @tables = qw(same deleted updated late);
sql(join '', map { table($_) . add($_, 1, 9) . sync($_) } @tables);
sql(join '', map { add($_, 2, 3) } qw(deleted updated late));
$edge->backup('base');
my ($copy, $standby) = map { PostgreSQL::Test::Cluster->new($_) } qw(copy standby);
$copy->init_from_backup($edge, 'base');
$standby->init_from_backup($edge, 'base', has_streaming => 1);
$_->start for $copy, $standby;
sql('DELETE FROM deleted WHERE v IN (2, 3); UPDATE updated SET v = 10 * v WHERE v IN (2, 3);' . add('deleted', 8) . add('late', 8) . sync(@tables));

like(error_of($copy, 'TRUNCATE same;' . sync('same')), qr/55000: .*is a copy of.*ced.recover/s, 'a copy with the latest version cannot write');
like(error_of($copy, recover('same')), qr/23000: .*has been emptied/, 'nor take over once it is empty');
is(archived('same'), 2, 'the archive is whole');
like(error_of($copy, recover('deleted')), $maybe_deleted, 'rows of a backup that were never archived may have been deleted');
like(error_of($copy, recover('updated')), qr/23000: .*either may be the newer/, 'or updated');
is($copy->safe_psql('postgres', 'TRUNCATE updated;' . recover('updated') . values_of('updated')),
	'1 9 20 30', 'following the hint helps');
like(error_of($copy, add('late', 4) . q{SELECT ced.compact('late'), ced.recover('late')}),
	qr/had 5 rows and its archive 5, and now it has 6/, 'a recovery counts the rows');
is($copy->safe_psql('postgres', values_of('late')), '1 2 3 4 8 9', 'it keeps what the copy has written, whatever its time');
$copy->stop;

sql('DELETE FROM same WHERE v = 1;' . add('same', 5));
$edge->wait_for_catchup($standby);
$standby->promote;
like(error_of($standby, sync('same')), qr/55000: .*is a copy of/, 'a promoted standby cannot write');
$standby->safe_psql('postgres', 'BEGIN;' . recover('same') . 'ROLLBACK');
is($standby->safe_psql('postgres', recover('same') . sync('same') . values_of('same')), '5 9', 'until it takes over, with its latest changes');
$standby->restart;
is($standby->safe_psql('postgres', add('same', 6) . q{SELECT ced.sync('same')}), 1, 'which outlasts a restart');
like(error_of($edge, sync('same')), qr/55000/, 'and shuts the primary out');
$standby->stop;

# A dump, all of whose rows were changed later
sql(join '', map { "BEGIN; TRUNCATE $_; DROP FOREIGN TABLE $_; COMMIT;" } @tables);
@tables = qw(plain keyed emptied);
sql(table('plain') . table('keyed', undef, q{, duplicates 'replace'}) . table('emptied') . join '', map { add($_, 1, 2) . sync($_) } @tables);
$edge->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
sql('UPDATE plain SET v = -v; UPDATE keyed SET v = -v; TRUNCATE emptied;' . sync(@tables) . 'DROP EXTENSION ced_fdw CASCADE');
$edge->command_ok([ 'pg_restore', '-d', 'postgres', $dump ], 'restore');
like(error_of($edge, recover($_)), qr/23000: .*either may be the newer/, "a dump's rows do not pass for new ones: $_") for qw(plain keyed);
like(error_of($edge, recover('emptied')), $maybe_deleted, 'nor do they come back after a TRUNCATE');
is(sql('TRUNCATE keyed;' . recover('keyed') . values_of('keyed')), '-2 -1', 'the newer values are intact');

# Columns that were added with different defaults
sql(table('filled') . add('filled', 1) . 'ALTER FOREIGN TABLE filled ADD a int DEFAULT 1;' . add('filled', 2) . sync('filled'));
sql('DROP FOREIGN TABLE filled;' . table('filled') . add('filled', 3) . 'ALTER FOREIGN TABLE filled ADD a int DEFAULT 2');
like(error_of($edge, recover('filled')), qr/42P16: .*one default here.*SET a = a/s, 'two defaults for older rows are refused');
is(sql('UPDATE filled SET a = a;' . recover('filled') . 'SELECT array_agg(a ORDER BY v) FROM filled'), '{1,1,2}', 'until one is stored');

# A wrong path
like(error_of($edge, table('typo') . sync('typo') . recover('typo')), qr/42704: .*no archive there/, 'an empty table begins no archive');
like(error_of($edge, add('typo', 1) . sync('typo') . q{SELECT ced.recover('typo')}), qr/NOTICE.*nothing to recover/, 'one with rows says that it is its own');
is(sql(q{TRUNCATE typo; ALTER FOREIGN TABLE typo OPTIONS (SET path 'root.plant.plain');} . recover('typo') . values_of('typo')),
	'-2 -1', 'it can still recover the right one');

# Rows that a new gateway has written, at the times of archived ones
sub anew
{
	my ($name, $options, $definition) = @_;
	return table($name, undef, $options) . add($name, 1, 2) . sync($name) . "DROP FOREIGN TABLE $name;" . ($definition // table($name, undef, $options));
}
like(error_of($edge, anew('twice') . add('twice', 2, 3) . recover('twice')), qr/23000: .*a copy, or a second row.*from time 2020-01-03/s,
	'without a key, an equal row may be another');
is(sql(anew('once', q{, duplicates 'replace'}) . add('once', 2, 3) . recover('once') . values_of('once')), '1 2 3', 'with a key it is the same');
like(error_of($edge, anew('clash', q{, duplicates 'replace'}) . add('clash', 2) . 'UPDATE clash SET v = 7;' . recover('clash')),
	qr/23000: .*either may be the newer/, 'and no key decides between two versions');
is(sql(anew('own') . add('own', 3, 4) . 'DELETE FROM own WHERE v = 4;' . recover('own') . values_of('own')), '1 2 3', 'a new table may delete its own rows');

# Definitions that do not suit the archive's rows
sql(anew('shape', undef, '') . q{CREATE DOMAIN big AS int CHECK (VALUE > 1); CREATE TABLE parent (time timestamptz, v int) PARTITION BY RANGE (time)});
for my $case (
	[ '(time timestamptz, v int CHECK (v < 2))', '', qr/23514: .*2020-01-03.*\(v < 2\)/, 'a CHECK' ],
	[ '(time timestamptz, v int, w int NOT NULL)', '', qr/23514: .*w IS NOT NULL/, 'NOT NULL' ],
	[ '(time timestamptz, v big)', '', qr/23514: .*> 1/, 'a domain' ],
	[ q{PARTITION OF parent FOR VALUES FROM ('2020-01-03Z') TO (MAXVALUE)}, '', qr/23514: .*2020-01-02/, 'a partition bound' ],
	[ '(time timestamptz, v int, w int GENERATED ALWAYS AS (v + 1) STORED)', '', qr/42P16: .*not generated in the same way/, 'a generated column' ],
	[ '(time timestamptz, v int)', q{, retention '6 m'}, qr/42P16: .*retention would remove/, 'a shorter retention' ])
{
	my ($shape, $options, $error, $name) = @$case;
	like(error_of($edge, 'BEGIN;' . table('shape', undef, $options) =~ s/\(time .*? int\)/$shape/r . recover('shape')), $error, "$name is refused");
}
is(sql(table('shape') =~ s/v int/v int NOT NULL CHECK (v > 0)/r . recover('shape') . values_of('shape')), '1 2', 'constraints that hold are not');
my $ticks = q{CREATE FOREIGN TABLE ticks (t bigint) SERVER plant OPTIONS (path 'root.plant.ticks', sync 'archive', time_column 't', time_unit 'ms');};
like(error_of($edge, "$ticks INSERT INTO ticks VALUES (1);" . sync('ticks') . 'DROP FOREIGN TABLE ticks;' . $ticks =~ s/'ms'/'s'/r . recover('ticks')),
	qr/42P16: .*time_unit 'ms'/, 'nor may the unit of time change');
is(sql(table('renamed') . add('renamed', 1) . sync('renamed') . 'ALTER FOREIGN TABLE renamed RENAME v TO w;' . sync('renamed')
		  . 'DROP FOREIGN TABLE renamed;' . table('renamed') . recover('renamed') . values_of('renamed')),
	'1', 'a column is found by a former name');

# A fork: the cloud goes back in time, and another gateway takes over there.  The history survives the cloud's dump.
sql(table('forked') . add('forked', 1) . sync('forked') . table('first') . add('first', 1) . add('first', 2) . sync('first'));
sql(table('second', 'first') . recover('second') . 'DELETE FROM second WHERE v = 1;' . sync('second'));
$cloud->safe_psql('postgres', 'CREATE DATABASE restored');
$cloud->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump the cloud');
$cloud->command_ok([ 'pg_restore', '-d', 'restored', $dump ], 'restore it');
sql(add('forked', 2) . sync('forked') . q{ALTER SERVER plant OPTIONS (SET dbname 'restored')});
sql(table('rival', 'forked') . recover('rival') . add('rival', 3) . sync('rival'));
like(error_of($edge, recover('forked')), $maybe_deleted, 'rows that were archived on the other side of a fork are not dropped');
is(sql('TRUNCATE forked;' . recover('forked') . add('forked', 2) . values_of('forked')), '1 2 3', 'and can be put back');
like(error_of($edge, recover('first')), $maybe_deleted, 'nor are those that the archive has deleted');
is(sql(values_of('first')), '1 2', 'so an old copy keeps its rows');

done_testing();
