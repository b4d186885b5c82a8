# No view or function shows a row's time or value to a role that may not read the row.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql becomes);
use Test::More;

my $edge = new_node('edge', conf => 'ced.maintenance_delay = 10ms');

talk_to($edge);

link_edge($edge);
sql(q{
	CREATE TABLE parent (time timestamptz NOT NULL, note text) PARTITION BY RANGE (time);
	CREATE FOREIGN TABLE raw PARTITION OF parent DEFAULT SERVER plant OPTIONS (retention '30 days');
	ALTER TABLE parent ENABLE ROW LEVEL SECURITY;
	SELECT ced.create_rollup('hourly', $$SELECT date_trunc('hour', time) AS time, sum(note::int) FROM raw GROUP BY 1$$);
	CREATE ROLE watcher IN ROLE pg_monitor;
	CREATE ROLE columns IN ROLE pg_monitor; GRANT SELECT (note) ON raw TO columns;
	CREATE ROLE policed IN ROLE pg_monitor; GRANT SELECT ON parent TO policed;
	CREATE ROLE summaries; GRANT SELECT ON hourly TO summaries;
	CREATE ROLE reader IN ROLE pg_read_all_data;
	INSERT INTO raw VALUES ('2020-03-04 05:06:07Z', '1')});
becomes($edge, 'SELECT count(*) FROM raw', 0, 'retention drops a row, which freezes its window');
sql(q{INSERT INTO raw VALUES ('2120-03-04 05:06:07Z', 'secret')});
becomes($edge, q{SELECT last_error ~ 'secret' FROM ced.rollups}, 't', 'and another makes the rollup fail');

my $everything = sql(q{
	SELECT string_agg(format('TABLE %s;', oid::regclass), '') FROM pg_class
	WHERE relnamespace = 'ced'::regnamespace AND relkind = 'v'})
  . q{SELECT ced.frozen_times('hourly'); SELECT * FROM ced.segments_of('raw'), ced.table_expiry('raw');};
my $spans = 'SELECT frozen IS NULL, changed IS NULL FROM ced.list_rollups()';

like(sql("SET ROLE reader; $everything"), qr/$_/, "a reader sees $_") for '2020-03-04 05:06', '2120-03-04 05:06', 'secret';
is(sql("SET ROLE reader; $spans"), 'f|f', 'and the times that a dump needs');
for my $role (qw(watcher columns policed summaries))
{
	unlike(sql("SET ROLE $role; $everything"), qr/20-03-04 05:06|secret/, "role $role sees none of that");
	is(sql("SET ROLE $role; $spans"), 't|t', 'but sees the rollup');
}

done_testing();
