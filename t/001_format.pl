# Round trips through every encoding, and the stored segment of each format version.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

my $out = PostgreSQL::Test::Utils::tempdir;

system_or_bail('make', '-s', '-C', 'fuzz', "OUT=$out", 'CFLAGS=-O1', 'roundtrip');
my ($tap) = run_command([ "$out/roundtrip", map { ('-r', "t/data/format_$_.segment") } 1, 2 ]);
my ($planned) = $tap =~ /^1\.\.(\d+)$/m;
my @results = $tap =~ /^((?:not )?ok .*)$/mg;

is(scalar @results, $planned, 'the program ran to its end');
ok(/^ok/, s/^.*? - //r) for @results;
diag($tap) if !Test::More->builder->is_passing;

done_testing();
