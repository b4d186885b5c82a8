# The types of random columns, and the values that they hold.
#
# "values" are expressions of the row number i, one of which a batch uses, and "edges" are rare
# values.  The sum of a "wild" column can overflow, or depends on the order of its terms.  Where
# equal values can look different, "canonical" is a format that makes them alike.
package CedRandomTypes;

use strict;
use warnings;

use CedRandom qw(pick chance);
use Exporter 'import';

our @EXPORT_OK = qw(any_type device_type);

my @WORDS = ('', 'a', 'A', 'ab', 'a_b', 'a%', 'a\\b', q{it's}, 'b ', 'D1', '12', "\xc3\xa9t\xc3\xa9", "\xe6\xb8\xa9\xe5\xba\xa6");
my @NAMES = (q{'d' || i % 7}, q{'d' || i / 500}, q{'d' || i}, q{chr(65 + i % 3 + i % 2 * 32)});
my @SMALL = ('i % 7', 'i / 300', '3', 'floor(random() * 200) - 100', 'i % 1000 * 3');
my @QUARTERS = ('floor(random() * 400) / 4 - 50', 'i / 200 % 50', '2.5');
my @NOT_FINITE = qw(NaN Infinity -Infinity -0 0);

my @INTEGERS = map { { class => 'integer', values => \@SMALL, %$_ } } (
	{ type => 'smallint', edges => [ -32_768, 32_767, 0, -1 ], wild => 1 },
	{ type => 'integer', edges => [ 0, -1 ] },
	{ type => 'percent', edges => [ 0, 100 ] },
	{ type => 'bigint', values => [ @SMALL, 'i' ], edges => [ 0, -1 ] },
	{
		type => 'integer', wild => 1,
		values => [ @SMALL, 'random() * 4e9 - 2e9' ],
		edges => [qw(-2147483648 2147483647 -1 16777217)]
	},
	{
		type => 'bigint', wild => 1,
		values => [ @SMALL, 'random() * 18e18 - 9e18', '9223372036854775807 - i' ],
		edges => [qw(-9223372036854775808 9223372036854775807 -1 9007199254740993)]
	});

my @FLOATS = map { { class => 'float', %$_ } } (
	{ type => 'real', values => \@QUARTERS, edges => \@NOT_FINITE },
	{
		type => 'float8', edges => \@NOT_FINITE,
		values => [ @QUARTERS, 'round(random() * 1e4) / 100', 'i / 10.0', 'random()' ]
	},
	{ type => 'float8', values => [ @QUARTERS, q{'-0'} ], edges => [qw(-0 0)] },
	{
		type => 'real', wild => 1,
		values => [ 'round(random() * 1e3) / 10', 'random()' ],
		edges => [ @NOT_FINITE, qw(3.4e38 -3.4e38 1e-45 0.1) ]
	},
	{
		type => 'float8', wild => 1,
		values => [ '(random() - 0.5) * 10 ^ (i % 40 - 20)', 'round(random() * 1e3) / 10' ],
		edges => [ @NOT_FINITE, qw(1.7976931348623157e308 -1e308 5e-324 0.1 9007199254740992) ]
	});

my @DECIMALS = map { { class => 'decimal', values => [ @QUARTERS, 'random() * 20 - 10' ], %$_ } } (
	{ type => 'numeric(9, 2)', edges => [qw(NaN 0 2.5 -0.01)] },
	{ type => 'numeric(6, 3)', edges => [qw(0 999.999 -999.999 0.005)] },
	{ type => 'numeric(5)', values => \@SMALL, edges => [qw(NaN 0 99999)] },
	{ type => 'numeric(4, -1)', values => \@SMALL, edges => [qw(0 -50)] },
	{ type => 'numeric(18, 4)', edges => [qw(NaN 99999999999999.9999 -99999999999999.9999)], wild => 1 },
	{ type => 'numeric(30, 10)', edges => [qw(NaN 0 1e19)], wild => 1 },
	{
		type => 'numeric', canonical => 'trim_scale(%s)',
		values => [ @QUARTERS, 'round(i % 9 / 2.0, i % 4)' ],
		edges => [qw(NaN Infinity -Infinity 0.00 2.500)]
	});

my @TEXTS = map { { class => 'text', values => \@NAMES, edges => \@WORDS, %$_ } } (
	{ type => 'text' },
	{ type => 'varchar(12)' },
	{ type => 'text', collation => '"C"' },
	{ type => 'text', collation => 'english' });

my @TIMES = map {
	{   type => $_, class => 'time', edges => [qw(infinity -infinity epoch)],
		values => [ 'TIME', q{TIME + i % 9 * interval '11 h'} ]
	}
} qw(timestamptz timestamp date);

my $JSON = {
	type => 'jsonb', class => 'json',
	values => [
		q{jsonb_build_object('k', i % 4)},
		q{jsonb_build_object('k', i % 50, 's', 'd' || i % 7, 'o', jsonb_build_object('k', i % 3), 'a', ARRAY[i % 2, 2])},
		q{jsonb_build_object('id', i, 'k', nullif(i % 3, 0), 's', i % 2 = 0)}
	],
	edges => [
		'null', '[]', '{}', '1', '"k"', '[1, "k", [2], {"k": 1}]', '{"k": 2.50, "s": "a\\"b, \\\\: \\u0001\\n"}',
		'{"k": "1", "kk": 1, "": 0}', '{"o": {"k": 1, "s": "}"}, "a": [[1], {"k": 1}]}', qq({"s": "\xc3\xa9", "k": 1e2})
	]
};

my @LABELS = (
	{ type => 'boolean', class => 'boolean', values => [ 'random() < 0.5', 'i / 700 % 2 = 0' ], edges => [qw(t f)] },
	{ type => 'mood', class => 'ordered', values => [q{(enum_range(NULL::mood))[i % 4 + 1]}], edges => [qw(up down idle fair)] },
	{
		type => 'uuid', class => 'other', values => [ 'md5((i % 5)::text)', 'md5(i::text)' ],
		edges => [ '0' x 32, 'f' x 32, 'c4ca4238a0b923820dcc509a6f75849b', 'c81e728d9d4c2f636f067f89cc14862c' ]
	},
	{
		type => 'text', collation => 'caseless', class => 'ordered', canonical => 'lower(%s)',
		values => [ @NAMES[ 3, 0 ] ], edges => [qw(a A b D1 d1)]
	});

my @OTHERS = (
	{ type => 'char(4)', class => 'ordered', values => [q{'d' || i % 3}], edges => [ 'b', 'b ', 'd1' ] },
	{ type => 'bytea', class => 'other', values => ['int4send(i % 4)'], edges => [ '', '\\x00', '\\x00000001' ] },
	{ type => 'integer[]', class => 'other', values => ['ARRAY[i % 3, NULL]'], edges => [ '{}', '{1,NULL}' ] });

sub any_type
{
	return pick(@{ pick((\@INTEGERS, \@FLOATS, \@DECIMALS) x 3, (\@TEXTS, \@LABELS, [$JSON]) x 2, \@TIMES, \@OTHERS) });
}

# A type for a series column, with few distinct values.
sub device_type
{
	my $type = chance(0.05) ? pick(@DECIMALS[ 0, 2, 6 ], $FLOATS[2]) : pick(@INTEGERS[ 0, 1, 1, 3, 4 ], @TEXTS, @LABELS);

	return { %$type, values => [ $type->{values}[0] ] };
}

1;
