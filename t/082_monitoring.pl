# A member of pg_monitor sees every view and no value of a row, and the files in monitoring/ work for it.
use strict;
use warnings;

use CedArchiveTest qw(archiving_cloud gateway);
use CedSession;
use CedTest qw(error_of eventually becomes);
use HTTP::Tiny;
use IPC::Cmd qw(can_run);
use IPC::Run;
use JSON::PP qw(decode_json encode_json);
use List::Util qw(uniq);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $cloud = archiving_cloud();
my $edge = gateway('edge', $cloud->port, '', conf => 'ced.maintenance_delay = 50ms');
my %nodes = (edge => $edge, cloud => $cloud);

# Every text value and password has "secret" in it, and every time is in 1987.
my $private = qr/secret|1987-/;

sub as_monitor
{
	my ($node, $query) = @_;
	return $node->safe_psql('postgres', $query, extra_params => [ '-U', 'monitor' ]);
}

$_->safe_psql('postgres', 'CREATE ROLE monitor LOGIN IN ROLE pg_monitor; CREATE ROLE guest') for values %nodes;
$cloud->safe_psql('postgres', q{SELECT ced.allow_archive('edge1', 'root.plant.*', '1GB')});
$edge->safe_psql(
	'postgres', q{
	ALTER USER MAPPING FOR PUBLIC SERVER plant OPTIONS (password 'secret');
	INSERT INTO readings SELECT timestamptz '1987-06-01' + i * interval '1 s', i % 5, i, 'secret' FROM generate_series(1, 5000) AS i;
	CREATE SCHEMA closed;
	CREATE FOREIGN TABLE closed.cached (time timestamptz, note text) SERVER plant OPTIONS (max_size '1GB');
	INSERT INTO closed.cached SELECT time, note FROM readings;
	CREATE FOREIGN TABLE brief (time timestamptz) SERVER plant OPTIONS (retention '1 day');
	INSERT INTO brief SELECT time FROM readings;
	SELECT ced.compact('closed.cached'), ced.sync('closed.cached'), ced.sync('readings');
	SELECT ced.create_rollup('broken', $$
		SELECT date_trunc('day', time) AS time, max(note::integer) FROM readings WHERE tag = 9 GROUP BY 1$$);
	CREATE FUNCTION refuse(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE insufficient_privilege USING MESSAGE = $1; END';
	SELECT ced.create_rollup('failing', $$SELECT time::date, max(refuse(note)) FROM readings WHERE tag = 9 GROUP BY 1$$);
	INSERT INTO readings VALUES ('1987-07-01', 9, 0, 'secret');
	SELECT ced.sync('readings');
	CREATE FOREIGN TABLE unmerged (time timestamptz) SERVER plant;
	INSERT INTO unmerged VALUES ('1987-07-01')});
becomes($edge, q{SELECT count(*) FROM ced.rollups WHERE last_error ~ 'secret'}, 2, 'the errors of a window and of a refresh quote a value');
becomes($edge, 'SELECT sum(expired_rows) FROM ced.tables', 5000, 'retention has dropped rows');

my $session = CedSession->new($edge);
$session->run('CREATE FOREIGN TABLE pg_temp.own (time timestamptz) SERVER plant; INSERT INTO own VALUES (now())');
$session->run('BEGIN; DECLARE c CURSOR FOR TABLE readings; MOVE 1 IN c');

# The views
my %keys = (
	tables => 'relation', segments => 'relation', rollups => 'relation', links => 'server', pressure => 'cpu_signal',
	jobs => q{job = 'refresh' OR NULL}, activity => "pid = ${\ $session->pid} OR NULL", totals => 'since',
	registry => 'path', archives => 'path');
is( $edge->safe_psql('postgres', q{SELECT string_agg(viewname, ' ' ORDER BY viewname) FROM pg_views WHERE schemaname = 'ced'}),
	join(' ', sort keys %keys), 'this test knows every view');
for my $view (sort keys %keys)
{
	my $node = $view =~ /registry|archives/ ? $cloud : $edge;
	my $keys = "SELECT array_agg(DISTINCT k::text) FROM (SELECT $keys{$view} AS k FROM ced.$view) AS v WHERE k IS NOT NULL";

	is(as_monitor($node, $keys), $node->safe_psql('postgres', $keys) || 'some rows', "it sees all of ced.$view");
	unlike(as_monitor($node, "TABLE ced.$view"), $private, 'without a value or a password');
	is($node->safe_psql('postgres', "SET ROLE guest; TABLE ced.$view"), '', 'and a stranger sees nothing')
	  if $view !~ /pressure|totals/;
}
like($edge->safe_psql('postgres', "TABLE ced.$_"), $private, "a reader does see values in ced.$_") for qw(tables segments jobs);
unlike(as_monitor($edge, q{SELECT ced.list_segments('readings')}),
	$private, 'the functions behind the views hold them back too');

my %refused = (
	edge => [ 'TABLE readings', 'TABLE broken', 'TABLE broken_query', 'TABLE ced.segment', 'TABLE ced.change',
		'TABLE ced.awaited', q{SELECT ced.verify('readings')}, q{SELECT ced.ping('plant')} ],
	cloud => [ 'TABLE fleet', 'TABLE ced.archived', 'SELECT ced.export_archives()', q{SELECT ced.serve('')} ]);
for my $tier (sort keys %refused)
{
	like(error_of($nodes{$tier}, "SET ROLE monitor; $_"), qr/ERROR:  42501/, "it is refused $_") for @{ $refused{$tier} };
}

# The dashboard
my @panels = @{ decode_json(slurp_file('monitoring/dashboard.json'))->{panels} };
my @expressions;
for my $panel (@panels)
{
	for my $target (@{ $panel->{targets} // [] })
	{
		my ($source) = $panel->{datasource}{uid} =~ /^\$\{(\w+)\}$/;

		if ($source eq 'prometheus')
		{
			push @expressions, $target->{expr} =~ s/\$__rate_interval/5m/gr;
			next;
		}
		my $query = $target->{rawSql} =~ s/\$__timeFilter\((\w+)\)/$1 BETWEEN '2020-01-01T00:00:00Z' AND '2200-01-01T00:00:00Z'/gr;
		like(as_monitor($nodes{$source}, $query), qr/\w/, "the panel \"$panel->{title}\" has rows");
	}
}

SKIP:
{
	skip 'promtool is not on the PATH', 2 if !can_run('promtool');
	my $rules = PostgreSQL::Test::Utils::tempdir() . '/panels.yml';

	command_ok([qw(promtool test rules t/data/alerts_test.yml)], 'the alerts fire when they should');
	append_to_file($rules,
		encode_json({ groups => [ { name => 'panels', rules => [ map { { record => 'panel', expr => $_ } } @expressions ] } ] }));
	command_ok([ qw(promtool check rules --lint=none), $rules ], "the dashboard's PromQL is valid");
}

my @exporters;
END { $_->kill_kill for @exporters }

# Starts an exporter for a node, and returns a function that scrapes it.
sub exporter
{
	my ($node) = @_;
	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $http = HTTP::Tiny->new(no_proxy => '127.0.0.1');
	local $ENV{DATA_SOURCE_NAME} = "host=127.0.0.1 port=${\ $node->port} user=monitor dbname=postgres sslmode=disable";

	push @exporters,
	  IPC::Run::start([ 'prometheus-postgres-exporter', "--web.listen-address=$address", '--extend.query-path=monitoring/queries.yml' ]);
	eventually(sub { $http->get("http://$address/metrics")->{status} }, 200, "the ${\ $node->name}'s exporter answers");
	return sub { $http->get("http://$address/metrics")->{content} };
}

SKIP:
{
	skip 'prometheus-postgres-exporter is not on the PATH', 1 if !can_run('prometheus-postgres-exporter');
	my %scrape = map { $_ => exporter($nodes{$_}) } sort keys %nodes;
	my $metrics = join '', map { $_->() } values %scrape;
	my @alerts = slurp_file('monitoring/alerts.yml') =~ /^ +expr: (.*)/mg;
	my @used = uniq map { /\b(ced_\w+)/g } @alerts, @expressions;

	is(join('', $metrics =~ /^pg_exporter_(?:last_scrape|user_queries_load)_error\S* (\d)/mg), '0000', 'without errors');
	cmp_ok(scalar @used, '>', 15, 'the alerts and panels use metrics');
	like($metrics, qr/^$_\{.*\} -?\d/m, "$_ has a value") for @used;
	is_deeply([ $metrics =~ /^(ced_.*$private|.*Unknown metric from ced_.*)/mg ], [], 'no metric is private or undescribed');
	like($metrics, qr/^$_$/m, "a value is right: $_")
	  for 'ced_table_rows\{.*relation="readings".*\} 5001', 'ced_archive_rows\{.*path="root.plant.gw1.readings".*\} 5001',
	  'ced_table_expired_rows_total\{.*relation="brief".*\} 5000', 'ced_quota_bytes\{.*role="edge1".*\} 1.073741824e\+09',
	  'ced_link_healthy\{.*link="plant".*\} 1', 'ced_job_attempts\{.*relation="failing".*state="failing",task="refresh"\} \d+';

	$cloud->stop;
	error_of($edge, q{SELECT ced.ping('plant')});
	like($scrape{edge}->(), qr/^ced_link_healthy\{.*\} 0$/m, 'a lost cloud shows');
}
$session->quit;

$cloud->stop;
$edge->safe_psql('postgres', q{ALTER SYSTEM SET ced.archive_delay = 0; SELECT pg_reload_conf(); INSERT INTO readings VALUES (now())});
eventually(sub { as_monitor($edge, q{SELECT state, reason <> '' FROM ced.jobs WHERE job = 'archive'}) },
	'put off|t', 'the monitor does see why a job waits');

done_testing();
