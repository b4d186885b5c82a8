# The manual's examples run as printed, and its reference is complete.
use strict;
use warnings;

use CedTest qw(new_node);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge');
my $cloud = new_node('cloud');
my $home = PostgreSQL::Test::Utils::tempdir;
my %pages = map { $_ => slurp_file($_) } 'README.md', 'CHANGELOG.md', glob 'docs/*.md';

sub blocks
{
	my ($text, $language) = @_;
	return $text =~ /^```$language\n(.*?)^```$/msg;
}

sub sql_of { return join '', blocks($pages{"docs/$_[0].md"}, 'sql') }
sub rows_of { return join "\n", sort split /\n/, shift }

# Runs a command in $home, and returns its output.
sub run_example
{
	my ($command, $input, $name) = @_;
	my ($out, $err);

	ok(IPC::Run::run($command, \$input, \$out, \$err, init => sub { chdir $home or die $! }), $name) or diag($err);
	return $out;
}

sub run_sql
{
	my ($node, $database, $sql, $name) = @_;
	return run_example([ qw(psql -X -q -A -t -v ON_ERROR_STOP=1 -d), $node->connstr($database) ], $sql, $name);
}

$edge->safe_psql('postgres', 'CREATE DATABASE first');
is( run_sql($edge, 'first', join('', blocks($pages{'README.md'}, 'sql')), "the README's example runs"),
	<<~'END', 'and gives the answer');
	roof-0|2025-01-01 00:00:00+00|21600|29.8
	roof-0|2025-01-01 12:00:00+00|21600|29.8
	roof-1|2025-01-01 00:00:00+00|21600|29.9
	roof-1|2025-01-01 12:00:00+00|21600|29.9
	END

# The tutorial's cloud is here on loopback, with its certificate in $home.
my $port = $cloud->port;
my $tutorial = $pages{'docs/tutorial.md'} =~ s{/etc/postgresql/15/main}{$home}gr;
$tutorial =~ s/port '5432'/hostaddr '127.0.0.1', port '$port'/ or BAIL_OUT('the tutorial names no port');

my ($openssl) = $tutorial =~ /(openssl req (?:.*\\\n)*.*)/;
my %ssl = $tutorial =~ /pg_conftool 15 main set (ssl\w*) (\S+)/g;
my ($access_rule) = $tutorial =~ /'(hostssl .*?)'/;

run_example([ 'sh', '-c', $openssl ], '', 'the certificate is made');
$cloud->append_conf('postgresql.conf', "$_ = '$ssl{$_}'") for keys %ssl;
unlink $cloud->data_dir . '/pg_hba.conf';
$cloud->append_conf('pg_hba.conf', "$access_rule\nhost all " . getpwuid($<) . ' 127.0.0.1/32 trust');
$cloud->restart;

# Each block says where it runs.  The edge's share a session, which starts after the cloud's first.
my @on_cloud = grep { /^-- On the cloud/ } blocks($tutorial, 'sql');
my @on_edge = grep { /^-- On the edge/ } blocks($tutorial, 'sql');
is(@on_cloud + @on_edge, scalar(() = blocks($tutorial, 'sql')), "each of the tutorial's blocks names its tier");

run_sql($cloud, 'postgres', shift @on_cloud, 'the cloud is set up');
my $output = run_sql($edge, 'postgres', join('', @on_edge), "the edge's steps run");
like($output, qr/^[\d.]+\|edge1\|[\d.]+$/m, 'the link is tested');
like($output, qr/^readings\|3000000\|.*\|100$/m, 'the readings are stored and cached');
like($output, qr/Edge Chunks: 0\s+Cloud Chunks: [1-9].*?to the cloud: ced\.placement/s, 'the query moves, over TLS');
like(run_sql($cloud, 'cache', join('', @on_cloud), "the cloud's steps run"),
	qr/^root\.plant\.readings\|edge1\|/, 'the cloud lists the table');

like(run_sql($edge, 'plant', sql_of('operations'), 'the monitoring queries run'),
	qr/^plant\|t\|/m, 'and find the link healthy');
like(run_sql($cloud, 'cache', sql_of('cloud'), "the cloud's examples run"), qr/^root\.plant\.readings\|edge1\|/m, 'and find the table');

# The blocks of archives alternate between the tiers.  Unlike a reader, this does not wait for ced.archive_delay.
$output = join '',
  map { run_sql(/^-- On the cloud/ ? ($cloud, 'cache', $_) : ($edge, 'plant', "$_ SELECT ced.sync('trends');"), 'an example of archives runs') }
  blocks($pages{'docs/archive.md'}, 'sql');
like($output, qr/^root\.plant\.gw7\.trends\|20\.5$/m, "and the fleet table has the gateway's row");

# Tag 1 has the number of minutes since 2025 as its value, and tag 2 twice that, for two days.
like(run_sql($edge, 'first', sql_of('tables'), 'the examples of tables run'), qr/^5760\|1\|1\|/m, 'and leave one file');
like(run_sql($edge, 'first', sql_of('writes') . 'TABLE meters', 'the examples of writes run'), qr/\|hall\|17\.5$/m, 'and store the row');

# The figures that add up have a test of their own.
my @queries = blocks($pages{'docs/queries.md'} =~ s/^## Figures that add up.*?(?=^## )//msr, 'sql');
$edge->safe_psql(
	'first', q{DELETE FROM samples WHERE time BETWEEN '2025-01-02 00:00Z' AND '2025-01-02 00:59Z'
										OR time BETWEEN '2025-01-02 02:00Z' AND '2025-01-02 02:59Z';
			   CREATE SCHEMA heap; CREATE TABLE heap.samples AS TABLE samples; ANALYZE samples});
my %answers;
for my $query (@queries)
{
	my ($name) = $query =~ /^(.{40})/;

	$answers{$query} = run_sql($edge, 'first', $query, "$name runs");
	is(rows_of($answers{$query}), rows_of($edge->safe_psql('first', "SET search_path = heap; $query")), 'as on a heap');
	like($edge->safe_psql('first', "EXPLAIN $query"), qr/Aggregates On: samples/, 'with its aggregates in the scan');
}
is($answers{ (grep { /locf/ } @queries)[0] }, <<~'END', 'gaps are filled');
	2025-01-02 00:00:00+00||1439
	2025-01-02 01:00:00+00|1529.5|1529.5
	2025-01-02 02:00:00+00|1589.5|1529.5
	2025-01-02 03:00:00+00|1649.5|1649.5
	END

$edge->safe_psql('plant', 'DROP FOREIGN TABLE readings');
run_sql($edge, 'plant', sql_of('clients'), "the clients' recipes run");
is(slurp_file("$home/history.csv"), "time,device,temp\n2025-01-01 00:00:00+00,press-1,61.5\n", 'a table moves in and out');

my $reference = $pages{'docs/reference.md'};
my @names = split /\n/, $edge->safe_psql(
	'postgres', q{
	SELECT name FROM pg_settings WHERE name LIKE 'ced.%'
	UNION SELECT 'ced.' || proname FROM pg_proc
		  WHERE pronamespace = 'ced'::regnamespace AND obj_description(oid, 'pg_proc') NOT LIKE 'internal:%'
			AND proname NOT LIKE 'ced_fdw%'
	UNION SELECT unnest(ARRAY['ced.' || table_name, column_name::text])
		  FROM information_schema.columns JOIN information_schema.views USING (table_schema, table_name)
		  WHERE table_schema = 'ced'});
cmp_ok(scalar @names, '>', 50, 'there are settings, functions and views');
is_deeply([ grep { $reference !~ /`\Q$_\E[`(]/ } @names ], [], 'the reference names them all');

my %defaults = $reference =~ /^\| `(ced\.\w+)` \| `(.*?)` \|/mg;
my $defaults = $edge->safe_psql('postgres',
	q{SELECT name, set_config(name, boot_val, true) FROM pg_settings WHERE name LIKE 'ced.%' AND context = 'user'
	  UNION ALL SELECT name, current_setting(name) FROM pg_settings WHERE name LIKE 'ced.%' AND context = 'sighup'});
is_deeply(\%defaults, { split /[|\n]/, $defaults }, "and the settings' defaults");

# The hint of the error lists the options.
my ($options) = ($edge->psql('first', q{ALTER FOREIGN TABLE samples OPTIONS (ADD wrong '')}))[2] =~ /context are: (.+)\./;
is_deeply([ grep { $reference !~ /^\| [^|]*`$_`/m } split /, /, $options ], [], "and the tables' options");

my %targets = (%pages, map { $_ => slurp_file($_) } glob 'src/*/README.md');
my @broken;
for my $page (sort keys %pages)
{
	for my $link (grep { !/^https?:/ } $pages{$page} =~ /\]\(([^)]*(?:\.md|#)[^)]*)\)/g)
	{
		my ($file, $anchor) = split /#/, $link;
		my $target = $targets{ $file eq '' ? $page : $file =~ m{README|CHANGELOG|docs/} ? $file =~ s{^\.\./}{}r : "docs/$file" };
		my @anchors = map { lc =~ s/[^\w -]//gr =~ tr/ /-/r } ($target // '') =~ /^#+ (.*)/mg;

		push @broken, "$page: $link" if !$target || ($anchor && !grep { $_ eq $anchor } @anchors);
	}
}
is_deeply(\@broken, [], 'links lead to a page and a heading');

done_testing();
