# ALTER DEFAULT PRIVILEGES neither closes what the extension relies on, nor opens what it keeps closed.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql load_readings);
use Test::More;

my $node = new_node('edge');

talk_to($node);

# What role "viewer" may do with the objects of schema ced, if it meets a condition
sub functions
{
	return sql(
		qq{SELECT string_agg(DISTINCT proname, ' ' ORDER BY proname) FROM pg_proc
		   WHERE pronamespace = 'ced'::regnamespace AND has_function_privilege('viewer', oid, 'EXECUTE') AND $_[0]});
}

sub relations
{
	return sql(
		q{SELECT relname, privilege FROM pg_class, unnest('{SELECT, INSERT, UPDATE, DELETE}'::text[]) AS privilege
		  WHERE relnamespace = 'ced'::regnamespace AND relkind IN ('r', 'v')
			AND has_table_privilege('viewer', oid, privilege) ORDER BY 1, 2});
}

sub reinstall
{
	return sql("DROP EXTENSION ced_fdw CASCADE; ALTER DEFAULT PRIVILEGES $_[0]; CREATE EXTENSION ced_fdw");
}

sql('CREATE ROLE viewer');
my $is_internal = q{obj_description(oid, 'pg_proc') LIKE 'internal:%'};
my %usual = (functions => functions('true'), internal => functions($is_internal), relations => relations());

reinstall('GRANT ALL ON FUNCTIONS TO viewer; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO viewer');
is(functions('true'), $usual{functions}, 'granting by default opens no function');
is(relations(), $usual{relations}, 'and no table');

reinstall('REVOKE ALL ON FUNCTIONS FROM viewer, PUBLIC');
is(functions($is_internal), $usual{internal}, 'revoking by default closes no internal function');
is(functions(q{proname IN ('allow_edge', 'reset_totals', 'compact', 'convert')}), '', 'but the documented ones');

link_edge($node, undef);
load_readings($node, rows => 1000, batches => 1);
for my $view (split /\n/, sql(q{SELECT oid::regclass FROM pg_class WHERE relnamespace = 'ced'::regnamespace AND relkind = 'v'
								  AND has_table_privilege('viewer', oid, 'SELECT')}))
{
	my (undef, undef, $error) = $node->psql('postgres', "SET ROLE viewer; TABLE $view");

	unlike($error, qr/permission denied for function/, "$view is readable");
}
like(sql('SET ROLE viewer; EXPLAIN SELECT stddev(rpm) FROM readings'), qr/Collapsed By/, 'scans still collapse');

sql(q{GRANT EXECUTE ON FUNCTION ced.convert TO viewer; GRANT USAGE ON FOREIGN SERVER plant TO viewer;
	  GRANT CREATE ON SCHEMA public TO viewer; ALTER TABLE readings_heap OWNER TO viewer});
is(sql(q{SET ROLE viewer; SELECT ced.convert('readings_heap', 'plant') \g /dev/null
		 SELECT relkind FROM pg_class WHERE relname = 'readings_heap'}),
	'f', 'a documented function needs no other grant');

sql('REVOKE EXECUTE ON FUNCTION abs(float8), sum(float8) FROM PUBLIC; GRANT SELECT ON readings TO viewer');
for my $query ('SELECT count(*) FROM readings WHERE abs(temp) > 0', 'SELECT sum(temp) FROM readings')
{
	my (undef, undef, $error) = $node->psql('postgres', "SET ROLE viewer; $query");

	like($error, qr/permission denied for \w+ (abs|sum)/, "the engine does not stand in for a revoked function: $query");
}

done_testing();
