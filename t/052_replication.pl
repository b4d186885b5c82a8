# Nothing of ours reaches, corrupts or stops a logical subscriber; and no backup silently lacks rows.
use strict;
use warnings;

use CedFiles qw(create_batches insert_batch is_whole);
use CedTest qw(new_node link_edge eventually log_count);
use Test::More;

my $publisher = new_node('publisher', allows_streaming => 'logical');
my $subscriber = new_node('subscriber');
my $orders = 0;

sub subscribe
{
	my ($database) = @_;

	$_->safe_psql($database, 'CREATE TABLE orders (id int PRIMARY KEY)') for $publisher, $subscriber;
	$publisher->safe_psql($database, 'CREATE PUBLICATION everything FOR ALL TABLES');
	$subscriber->safe_psql($database,
		sprintf q{CREATE SUBSCRIPTION to_%s CONNECTION 'host=127.0.0.1 port=%d dbname=%1$s' PUBLICATION everything},
		$database, $publisher->port);
	return $subscriber->poll_query_until($database, q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
}

sub still_follows
{
	my ($database, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$publisher->safe_psql($database, 'INSERT INTO orders VALUES (' . ++$orders . ')');
	return eventually(sub { $subscriber->safe_psql($database, 'SELECT max(id) FROM orders') }, $orders, $name);
}

my $changes = insert_batch(3) . insert_batch(4, 10) . q{
	DELETE FROM readings WHERE batch = 3 AND temp > 0; DELETE FROM readings WHERE batch = 3;
	SELECT ced.compact('readings');
	ALTER TABLE readings ADD note text DEFAULT 'none'; ALTER TABLE readings DROP note;
	SELECT ced.allow_edge(current_user, '1GB'), ced.allow_edge(current_user), ced.revoke_edge(current_user);
	SET check_function_bodies = off; SET row_security = off;    -- as in a restore
	ALTER TABLE ced.edge DISABLE TRIGGER ALL; INSERT INTO ced.edge VALUES (current_user::regrole, 5)};

# The tables have the same OID on both, so a copied manifest row would be believed.
for my $node ($publisher, $subscriber)
{
	link_edge($node);
	create_batches($node);
}
$publisher->safe_psql('postgres', insert_batch(1) . insert_batch(2, 10) . 'SELECT ced.allow_edge(current_user)');
$subscriber->safe_psql('postgres', insert_batch(9, 10));
ok(subscribe('postgres'), 'the first copy ends');
$publisher->safe_psql('postgres', $changes);
still_follows('postgres', 'a subscriber with the extension goes on');
is_whole($subscriber, '9', 'and has its own rows alone');
is($subscriber->safe_psql('postgres', 'SELECT count(*) FROM ced.edge'), 0, 'it has admitted no edge');
is_whole($publisher, '1 2 4', 'the publisher has its own');

$_->safe_psql('postgres', 'CREATE DATABASE shop') for $publisher, $subscriber;
subscribe('shop');
$publisher->safe_psql('shop', 'CREATE EXTENSION ced_fdw; CREATE SERVER plant FOREIGN DATA WRAPPER ced_fdw');
create_batches($publisher, 'shop');
$publisher->safe_psql('shop', $changes);
still_follows('shop', 'so does a subscriber without the extension');
is(log_count($subscriber, qr/ERROR: /), 0, 'neither has met an error');
$subscriber->stop;

my $files = $publisher->data_dir . '/ced_fdw';
$publisher->stop;
rename $files, $publisher->basedir . '/elsewhere' or die "rename: $!";
symlink $publisher->basedir . '/elsewhere', $files or die "symlink: $!";
$publisher->start;
ok(log_count($publisher, qr/WARNING: +"ced_fdw" in the data directory is a symbolic link/), 'a linked directory is reported');
like(($publisher->psql('postgres', insert_batch(5)))[2], qr/is a symbolic link/, 'and gets no more files');
is_whole($publisher, '1 2 4', 'what is there stays readable');

done_testing();
