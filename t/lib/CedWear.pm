# Counts the rows that merges write, by decoding the manifest's WAL.
package CedWear;

use strict;
use warnings;

use Exporter 'import';

our @EXPORT_OK = qw(start_counting_writes rows_written);

# The node needs wal_level = logical.
sub start_counting_writes
{
	my ($node) = @_;

	$node->safe_psql('postgres', q{SELECT pg_create_logical_replication_slot('wear', 'test_decoding')});
	return;
}

# The rows in all segments that were created since the start.  Ends the counting.
sub rows_written
{
	my ($node) = @_;

	return $node->safe_psql(
		'postgres', q{
		SELECT sum(substring(left(data, 400) FROM 'rows\[integer\]:(\d+)')::bigint)
		FROM pg_logical_slot_get_changes('wear', NULL, NULL) WHERE data LIKE 'table ced.segment: INSERT%';
		SELECT FROM pg_drop_replication_slot('wear')}) + 0;
}

1;
