# Rollups of archived tables go on through an outage, and count each row once through ced.undelete and ced.rebuild.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud);
use CedTest qw(new_node link_edge talk_to sql becomes wait_for);
use Test::More;

my $cloud = archiving_cloud();
my $edge = new_node('edge', conf => "ced.archive_delay = -1\nced.maintenance_delay = 10ms");
my $quietly = 'SET client_min_messages = error;';

talk_to($edge);
link_edge($edge, $cloud->port);
sql(q{ALTER SERVER plant OPTIONS (path 'root.plant.gw1', sync 'archive')});

# One window has all rows.  Their times are half a day from any whole number of days ago.
my $start = sql(q{SELECT date_trunc('second', now()) - interval '30.5 days'});
sub day { return "(timestamptz '$start' + interval '$_[0] days')" }
sub load { return "INSERT INTO raw SELECT ${\day(0)} + d * interval '1 day' + i * interval '1 s', 1 FROM generate_series($_[0]) AS d, generate_series(0, 99) AS i;" }

sub total
{
	return sql("$quietly SELECT ced.refresh('whole') \\gset\n SELECT n, uncounted <> '{}' FROM whole, ced.rollups WHERE relation = 'whole'::regclass");
}

sub retain
{
	my ($days, $left) = @_;

	sql("ALTER FOREIGN TABLE raw OPTIONS (SET retention '$days days')");
	return wait_for($edge, 'SELECT count(*) FROM raw', $left);
}

# The gateway is lost, and what it has not sent.
sub rebuild
{
	return sql(qq{$quietly BEGIN; TRUNCATE raw, whole, daily; DROP FOREIGN TABLE whole, daily, raw; COMMIT; SELECT FROM ced.rebuild('plant')});
}

sql(qq{CREATE FOREIGN TABLE raw (time timestamptz, v int) SERVER plant OPTIONS (keep_local '10 days', retention '1 year');
	   SELECT ced.create_rollup('whole', \$\$SELECT date_bin('100 days', time, '$start') AS time, count(*) AS n FROM raw GROUP BY 1\$\$);
	   SELECT ced.create_rollup('daily', \$\$SELECT date_bin('1 day', time, '$start') AS time, count(*) AS n FROM raw GROUP BY 1\$\$);}
	  . load('0, 19')
	  . q{SELECT ced.refresh('whole'), ced.refresh('daily'), ced.sync('raw')});
wait_for($edge, 'SELECT sum(cold_rows) FROM ced.tables', 2000);

my $daily = q{SELECT (SELECT sum(n) FROM daily), last_error ~ '^window' FROM ced.rollups WHERE relation = 'daily'::regclass};
$cloud->stop;
sql("INSERT INTO raw VALUES (${\day(19)} + interval '1 hour', 1);" . load('25, 25'));
becomes($edge, $daily, '2100|t', 'in an outage, a late row in a cold window holds up only that window, which is named');
$cloud->start;
sql(load('26, 26'));
becomes($edge, $daily, '2201|', 'it is counted once the cloud is back');

# Retention cuts through the window, and through a cold segment.
retain(28, 1901);
is(total(), '2201|f', 'cold rows are folded');
sql(q{SELECT ced.sync('raw'), ced.sync('whole'), ced.sync('daily')});
rebuild();
sql(load('27, 27'));
is(total(), '2301|f', 'a rebuilt rollup goes on counting in the window that has lost rows');

# The source's archive is behind the rollup's, and has rows that have been folded.
sql(q{ALTER FOREIGN TABLE raw OPTIONS (SET keep_local '1 year')});
wait_for($edge, q{SELECT cold_rows FROM ced.tables WHERE relation = 'raw'::regclass}, 0);
sql(q{SELECT ced.sync('raw')});
retain(26, 1801);
sql(q{ALTER FOREIGN TABLE raw OPTIONS (SET retention '28 days'); SELECT ced.sync('whole'), ced.sync('daily')});
rebuild();
is(sql('SELECT count(*) FROM raw') . ' ' . total(), '2001 2301|t', 'rows that come back with an older archive are not counted twice');
sql("DELETE FROM raw WHERE time < ${\day(5)}; SELECT ced.sync('raw')");
is(total(), '2301|f', 'and can be deleted');

my $since = $cloud->safe_psql('postgres', 'SELECT now()');
retain(24, 1601);
retain(26, 1601);
is(sql("SELECT ced.undelete('raw', '$since')") . ' ' . total(), '200 2301|t', 'nor are those of ced.undelete');
sql(load('28, 28'));
is(total(), '2401|t', 'while new rows count');

# The source's archive is ahead, and lacks rows that no archived fold has.  The held rows are older.
sql(q{SELECT ced.refresh('daily'), ced.sync('whole'), ced.sync('daily')});
retain(22, 1701);
sql(q{SELECT ced.sync('raw')});
rebuild();
is(sql("$quietly SELECT ced.refresh('daily') \\gset\n SELECT sum(n) FROM daily") . ' ' . total(), '2401 2401|t',
	'a source that has lost more than the rollups know shrinks no window');

done_testing();
