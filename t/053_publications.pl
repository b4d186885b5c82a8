# No subscriber gets a partitioned table without the changes of its ced_fdw partitions.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql error_of becomes);
use Test::More;

my $edge = new_node('publisher', allows_streaming => 'logical');
my $subscriber = new_node('subscriber');
my $refused = qr/cannot send the changes of ced_fdw partition/;
my $restoring = 'SET check_function_bodies = off;';
my $attach = 'ALTER TABLE middle ATTACH PARTITION ours DEFAULT';

talk_to($edge);

sub warning_of
{
	my ($status, undef, $messages) = $edge->psql('postgres', shift);
	return $status == 0 ? $messages : "failed with $status";
}

sub subscribe
{
	my ($publication) = @_;
	return error_of($subscriber,
		sprintf q{CREATE SUBSCRIPTION s CONNECTION 'host=127.0.0.1 port=%d dbname=postgres' PUBLICATION %s},
		$edge->port, $publication);
}

link_edge($edge);
sql(q{
	CREATE SCHEMA shared;
	CREATE TABLE parent (time date, site integer) PARTITION BY LIST (site);
	CREATE TABLE heap PARTITION OF parent FOR VALUES IN (1);
	CREATE TABLE middle PARTITION OF parent DEFAULT PARTITION BY LIST (site);
	CREATE FOREIGN TABLE ours PARTITION OF middle DEFAULT SERVER plant;
	CREATE FOREIGN TABLE alone (time date) SERVER plant;
	CREATE PUBLICATION by_schema FOR TABLES IN SCHEMA shared;
	CREATE PUBLICATION leaves FOR TABLE heap});
$subscriber->safe_psql('postgres', 'CREATE TABLE parent (time date, site integer)');

for my $statement (
	'CREATE PUBLICATION p FOR TABLE parent',
	'CREATE PUBLICATION p FOR TABLE ONLY middle WITH (publish_via_partition_root)',
	'CREATE PUBLICATION p FOR TABLES IN SCHEMA public',
	'ALTER PUBLICATION leaves ADD TABLE parent',
	'ALTER PUBLICATION leaves SET TABLES IN SCHEMA public',
	'ALTER TABLE parent SET SCHEMA shared')
{
	like(error_of($edge, $statement), qr/0A000.*$refused/, $statement);
}

# As after a restore of an earlier release's dump
like(warning_of("$restoring CREATE PUBLICATION p FOR TABLE parent WITH (publish_via_partition_root)"),
	$refused, 'a restore is warned');
like(warning_of('CREATE PUBLICATION everything FOR ALL TABLES'),
	qr/$refused.*leaves out ced_fdw table "alone"/s, 'and so is a publication of all tables');
is(warning_of(q{INSERT INTO parent VALUES ('2024-01-01', 2); DELETE FROM ours}), '', 'writes go on');
like(subscribe($_), $refused, "but nobody can subscribe to $_") for 'p', 'leaves, everything';

# As after an upgrade under a subscriber
sql(q{SELECT pg_create_logical_replication_slot('earlier', 'pgoutput')});
like(error_of($edge, $_), $refused, "with a subscriber: $_")
  for q{INSERT INTO parent VALUES ('2024-01-01', 2)}, 'DELETE FROM ours', 'TRUNCATE parent';
like(error_of($edge, q{BEGIN; DROP PUBLICATION p; INSERT INTO parent VALUES ('2024-01-01', 2)}),
	qr/0A000.*"everything" $refused/, 'also under a publication of all tables');
is(warning_of(q{INSERT INTO alone VALUES ('2024-01-01')}), '', 'which leaves other tables alone');
sql(q{SELECT pg_drop_replication_slot('earlier')});

sql('ALTER TABLE middle DETACH PARTITION ours');
subscribe('p');
sql(q{INSERT INTO parent VALUES ('2024-01-01', 1)});
becomes($subscriber, 'SELECT count(*) FROM parent', 1, 'without the partition, a subscriber follows');
sql('DROP PUBLICATION everything');
for my $statement ($attach, "$restoring $attach", q{SELECT ced.convert('heap', 'plant')},
	'CREATE FOREIGN TABLE new PARTITION OF parent FOR VALUES IN (3) SERVER plant')
{
	like(error_of($edge, "BEGIN; DROP PUBLICATION leaves; $statement"), $refused, $statement);
}
like(error_of($edge, "BEGIN; DROP PUBLICATION p; CREATE PUBLICATION p FOR ALL TABLES; $attach"),
	$refused, 'with a subscriber, a publication of all tables counts too');

done_testing();
