# A gateway with an archived table, and a cloud with a fleet table over it.
package CedArchiveTest;

use strict;
use warnings;

use CedTest qw(new_node link_edge digest_query $START);
use Exporter 'import';

our @EXPORT_OK = qw(archiving_cloud gateway days_of_rows digest $COLUMNS);

our $COLUMNS = 'time timestamptz NOT NULL, tag int, v float8, note text';

sub archiving_cloud
{
	my (%options) = @_;
	my $cloud = new_node('cloud', %options);

	$cloud->safe_psql(
		'postgres', qq{
		CREATE ROLE edge1 LOGIN;
		SELECT ced.allow_edge('edge1'), ced.allow_archive('edge1', 'root.plant.*');
		CREATE SERVER here FOREIGN DATA WRAPPER ced_fdw;
		CREATE FOREIGN TABLE fleet (path text, $COLUMNS) SERVER here OPTIONS (paths 'root.plant.*.readings', path_column 'path')});
	return $cloud;
}

# A node with the table "readings", which has these further options.
sub gateway
{
	my ($name, $port, $options, %node_options) = @_;
	my $edge = new_node($name, %node_options);

	link_edge($edge, $port);
	$edge->safe_psql(
		'postgres', qq{
		ALTER SERVER plant OPTIONS (sslmode 'disable', gssencmode 'disable');
		CREATE FOREIGN TABLE readings ($COLUMNS) SERVER plant
		OPTIONS (series_columns 'tag', path 'root.plant.gw1.readings', sync 'archive', chunk_rows '2048' $options)});
	return $edge;
}

# A query for so many rows, spread over the days from so long ago.  Sums of their values are exact.
sub days_of_rows
{
	my ($ago, $days, $count) = @_;
	return qq{SELECT date_trunc('hour', $START) - interval '$ago days' + i * interval '$days days' / $count, i % 5,
		hashint4(i) % 100000 / 4.0, 'n' || i % 3 FROM generate_series(0, $count - 1) AS i};
}

sub digest
{
	my ($node, $table, $columns) = @_;
	return $node->safe_psql('postgres', digest_query('SELECT ' . ($columns // 'time, tag, v, note') . " FROM $table"));
}

1;
