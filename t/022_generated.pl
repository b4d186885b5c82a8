# The kinds of generated columns and constraints that only later PostgreSQL versions have.
use strict;
use warnings;

use CedTest qw(new_node link_edge error_of);
use Test::More;

my $edge = new_node('edge');
my $version = $edge->safe_psql('postgres', 'SHOW server_version_num');

plan skip_all => 'needs PostgreSQL 17 or later' if $version < 170_000;

link_edge($edge);
$edge->safe_psql(
	'postgres', q{
	CREATE FOREIGN TABLE t (time timestamp, n integer, twice integer GENERATED ALWAYS AS (n * 2) STORED) SERVER plant;
	INSERT INTO t VALUES ('epoch', 5)});
like(error_of($edge, 'ALTER TABLE t ALTER twice SET EXPRESSION AS (n * 3)'),
	qr/cannot change generated column "twice"/, 'stored values cannot get a new expression');
is($edge->safe_psql('postgres', 'ALTER TABLE t ALTER twice TYPE numeric(4, 1); SELECT twice FROM t'), '10.0', 'but a new type');

SKIP:
{
	skip 'needs PostgreSQL 18 or later', 8 if $version < 180_000;

	$edge->safe_psql(
		'postgres', q{
		CREATE FOREIGN TABLE v (time timestamp, n integer, twice integer GENERATED ALWAYS AS (n * 2) VIRTUAL) SERVER plant;
		INSERT INTO v VALUES ('epoch', 5), ('epoch', NULL)});
	is($edge->safe_psql('postgres', 'SELECT sum(twice) FROM v WHERE twice > 9'), 10, 'a virtual column is computed');
	like(error_of($edge, 'ALTER TABLE v ADD CHECK (twice < 10)'), qr/violated by some row/, 'also for a new constraint');
	is(error_of($edge, 'ALTER TABLE v ADD CONSTRAINT known NOT NULL n NOT VALID'), '', 'NOT NULL may leave old rows unchecked');
	is(error_of($edge, 'ALTER TABLE v DROP twice; ALTER TABLE v ALTER n TYPE numeric'), '', 'also through a change of type');
	like(error_of($edge, q{INSERT INTO v VALUES ('epoch')}), qr/violates not-null/, 'but not new ones');
	like(error_of($edge, 'ALTER TABLE v VALIDATE CONSTRAINT known'), qr/contains null values/, 'until it is validated');
	is(error_of($edge, 'DELETE FROM v WHERE n IS NULL; ALTER TABLE v VALIDATE CONSTRAINT known'), '', 'which passes without them');
	like(error_of($edge, 'ALTER TABLE v ALTER n TYPE integer USING NULL'), qr/contains null values/, 'and then binds a change of type');
}

done_testing();
