# An edge of release 0.2 goes on archiving, and its archives, which name no owner, are not for everyone.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway days_of_rows digest $COLUMNS);
use CedTest qw(error_of becomes);
use Test::More;

plan skip_all => "release 0.2 is built from the repository's history, which is not here" if !$ENV{CED_0_2_POSTGRES};

my $cloud = archiving_cloud();
my $old = gateway('old', $cloud->port, q{, keep_local '1 day'},
	install_path => $ENV{CED_0_2_POSTGRES}, conf => "ced.archive_delay = 10ms\nced.maintenance_delay = 10ms");
my $recover = q{SELECT ced.recover('readings')};

$old->safe_psql('postgres', "CREATE TABLE truth ($COLUMNS); INSERT INTO truth " . days_of_rows(30, 1, 5000) . '; INSERT INTO readings TABLE truth');
my $truth = digest($old, 'truth');
becomes($old, 'SELECT cold_rows FROM ced.tables', 5000, 'the old edge archives');
is(digest($old, 'readings'), $truth, 'and reads its cold rows');

my $new = gateway('new', $cloud->port, '');
$new->safe_psql('postgres', q{
	CREATE ROLE intern; GRANT USAGE ON FOREIGN SERVER plant TO intern; ALTER FOREIGN TABLE readings OWNER TO intern;
	ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS (password_required 'false')});
like(error_of($new, "SET ROLE intern; $recover"), qr/42501: .*belongs to role/, 'a role that borrows the mapping cannot recover the archive');
$new->safe_psql('postgres', qq{
	CREATE USER MAPPING FOR intern SERVER plant OPTIONS (user 'edge1', password_required 'false');
	SET ROLE intern; $recover; SELECT ced.sync('readings')});
is(digest($new, 'readings'), $truth, 'one with its own can');
like(error_of($old, q{SELECT ced.sync('readings')}), qr/55000: .*commits that this table lacks/, 'the old edge understands an archive with an owner');

done_testing();
