# The recipes of docs/files.md run as printed, on files as Windows and spreadsheets save them.
use strict;
use warnings;

use CedTest qw(new_node link_edge talk_to sql);
use Encode qw(decode encode);
use IPC::Cmd qw(can_run);
use IPC::Run;
use List::Util qw(pairs);
use PostgreSQL::Test::Utils;
use Test::More;

my $edge = new_node('edge');
my $home = PostgreSQL::Test::Utils::tempdir;
my $page = slurp_file('docs/files.md');
my ($create, $recipe) = $page =~ /^```sql\n(.*?)^```$/msg;
my ($export, $import) = $page =~ /^```sh\n(.*?)^```$/msg;
my ($csv) = $page =~ /^```csv\n(.*?)^```$/ms;
my $cooler = "K\xc3\xbchler 1";
my $rows = "2025-01-31 13:05:09+00|$cooler|-3.25\n2025-01-31 23:00:00+00|$cooler|1234.5\n2025-07-01 10:00:00+00|Ofen; oben|";
my $bom = "\xef\xbb\xbf";

talk_to($edge);

# Runs a command in $home.  Returns its errors, which are empty if it succeeds.
sub run_example
{
	my ($command, $input) = @_;
	my ($out, $err);
	local @ENV{qw(PGPORT PGDATABASE)} = ($edge->port, 'postgres');

	return IPC::Run::run($command, \$input, \$out, \$err, init => sub { chdir $home or die $! }) ? '' : "failed: $err";
}

# The code in the last two cells of each row of the table with this first heading, by the row's first cell.
sub table
{
	my ($heading) = @_;
	my ($body) = $page =~ /^\| $heading \|.*\n.*\n((?:\|.*\n)+)/m;

	return map { /^\| (.*?) \| (.*?) \| (.*) \|$/ ? ($1 => [ map { [/`(.*?)`/g] } "$2", "$3" ]) : () } split /\n/, $body;
}

my %changes = table('If the file has');
my %untried = %changes;

# The table's rows after the recipe, changed as the page says for these cases; before them any errors.
sub load
{
	my ($bytes, @cases) = @_;
	my $script = $recipe;

	for my $case (@cases)
	{
		my ($name) = grep { /$case/ } keys %changes;
		my ($old, $new) = @{ $changes{$name} };

		$script =~ s/\Q$old->[$_]\E/$new->[$_]/ or die "the recipe has no $old->[$_]\n" for keys @$old;
		delete $untried{$name};
	}
	unlink "$home/export.csv";
	append_to_file("$home/export.csv", $bytes) if defined $bytes;
	return run_example([qw(psql -X -q -v ON_ERROR_STOP=1)], $script)
	  . sql('TABLE measurements ORDER BY 1; TRUNCATE measurements');
}

sub windows { return shift =~ s/\n/\r\n/gr }
sub recoded { my ($encoding, $text) = @_; return encode($encoding, decode('UTF-8', $text)) }

link_edge($edge);
sql($create);

my @good = (
	'the sample' => [$csv],
	'a byte order mark and CRLF' => [ windows("$bom$csv") ],
	'no last line end' => [ $csv =~ s/\n\z//r ],
	'rows of empty cells' => ["$csv;;\n;;\n"],
	'quotes around all' => [ $csv =~ s/(?:^|(?<=;))([^;"\n ][^;"\n]*)(?=;|$)/"$1"/mgr =~ s/;$/;""/mr ],
	'padded cells' => [ $csv =~ s/;(K.*);(.*)/; $1 ; $2 /gr ],
	'short years and an exponent' => [ $csv =~ s/2025/25/gr =~ s/1234,5/1,2345E+03/r ],
	'a clock of twelve hours' => [ $csv =~ s/14:05:09/2:05:09 PM/r =~ s/ 00:00;/ 12:00 AM;/r ],
	'code page 1252' => [ recoded('cp1252', windows($csv)), 'own encoding' ],
	'Unicode text' => [ recoded('UTF-16LE', windows($bom . $csv =~ s/;(?! )/\t/gr)), 'UTF-16', 'Tabs' ],
	'a title' => [ windows("${bom}sep=;\nBericht;;\n\n$csv"), 'title' ],
	'empty lines' => [ windows($bom . $csv =~ s/\n/\n\n/gr), 'Empty lines' ],
	'a word for NULL' => [ $csv =~ s/;$/;#NV/mr, 'missing' ],
	'thousands' => [ $csv =~ s/1234/1.234/r, 'thousands' ]);
is(load(@{ $_->[1] }), $rows, "loads $_->[0]") for pairs @good;
is_deeply(\%untried, {}, "each of the page's changes was tried");

my @bad = (
	'a dot' => [ $csv =~ s/1234,5/1.234/r, qr/"decimal_comma".*line 3/s ],
	'the month first' => [ $csv =~ s{31\.01\.}{01/31/}r, qr/line 2, column Zeit/ ],
	'columns in another order' => [ $csv =~ s/Messstelle;Wert/Wert;Messstelle/r, qr/column name mismatch/ ],
	'no header' => [ $csv =~ s/.*\n//r, qr/column name mismatch/ ],
	'another encoding' => [ recoded('cp1252', $csv), qr/invalid byte sequence.*line 2/s ],
	'a row without a time' => [ "$csv;Summe;1231,25\n", qr/not-null.*Summe/s ],
	'no file' => [ undef, qr/export\.csv/ ]);
for my $case (pairs @bad)
{
	my ($name, $bytes, $error) = ($case->[0], @{ $case->[1] });

	like(load($bytes), qr/\Afailed: .*$error(?!.*\+00\|)/s, "refuses $name, and loads nothing");
}

my %forms = table('Form');
cmp_ok(scalar keys %forms, '>', 5, 'there are other forms of time');
for my $name (sort keys %forms)
{
	my ($example, $expression) = map { $_->[0] } @{ $forms{$name} };

	is(sql("SET datestyle = 'ISO, DMY'; SET timezone = 'Europe/Berlin'; SELECT $expression FROM (VALUES ('$example')) AS v (t)"),
		'2025-01-31 14:05:09.25+01', $name);
}

SKIP:
{
	skip 'duckdb is not on the PATH', 1 if !can_run('duckdb');
	my $digest = q{SELECT count(*), md5(string_agg(m::text, ';' ORDER BY m::text)) FROM %s AS m};

	sql(q{
		CREATE TABLE heap AS
		SELECT timestamptz '2025-03-30' + i * interval '1.000001 s' AS time,
			   (ARRAY['007', '', NULL, 'a,"b"', E'two\nlines', E'cr\r', ' x ', '#', E'\\\\.', U&'\20AC'])[1 + i % 10] AS tag,
			   coalesce(('{NaN,Infinity,-Infinity,-0,5e-324,1e308}'::float8[])[i], nullif(i % 7, 0) * sin(i)) AS value
		FROM generate_series(1, 50000) AS i;
		INSERT INTO measurements TABLE heap;
		ALTER DATABASE postgres SET datestyle = German;
		ALTER DATABASE postgres SET timezone = 'Asia/Kolkata'});
	is(run_example([ 'bash', '-c', $export ], ''), '', 'the rows are exported');
	like(slurp_file("$home/measurements.parquet"), qr/\APAR1/, 'as Parquet');
	sql('TRUNCATE measurements');
	is(run_example([ 'bash', '-c', $import ], ''), '', 'and imported');
	is(sql($digest =~ s/%s/measurements/r), sql($digest =~ s/%s/heap/r), 'with every value as it was');

	sql('TRUNCATE measurements');
	is(run_example([ 'bash', '-c', $export ], ''), '', 'no rows are no error');
	sql('DROP FOREIGN TABLE measurements');
	like(run_example([ 'bash', '-c', $export ], ''), qr/does not exist/, 'but a failed query is');
}

done_testing();
