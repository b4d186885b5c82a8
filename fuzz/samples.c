/*
 * samples.c
 *		Values in the patterns that the encodings look for, and at their edges.
 */
#include "postgres.h"

#include <float.h>

#include "common/hashfn.h"

#include "samples.h"

const Oid sample_types[SAMPLE_COLUMNS] = {TIMESTAMPTZOID, TEXTOID, INT4OID,		 FLOAT8OID,
										  FLOAT4OID,	  INT8OID, TEXTOID,		 BOOLOID,
										  INT2OID,		  DATEOID, TIMESTAMPOID, InvalidOid};

uint64
random_bits(Random *random)
{
	uint64 bits = 0;

	if (random->script_length >= sizeof(bits))
	{
		memcpy(&bits, random->script, sizeof(bits));
		random->script += sizeof(bits);
		random->script_length -= sizeof(bits);
		return bits;
	}
	random->state++;
	return hash_bytes_extended((unsigned char *) &random->state, sizeof(random->state), 0);
}

uint32
random_below(Random *random, uint32 limit)
{
	if (limit <= 256 && random->script_length > 0)
	{
		random->script_length--;
		return (uint8) *random->script++ % limit;
	}
	return random_bits(random) % limit;
}

static uint64
random_of_width(Random *random, int width)
{
	return width == 0 ? 0 : random_bits(random) >> (64 - width);
}

/* base + scale * something, wrapping around; each of the three has at most "bits" bits. */
static void
sample_integers(Random *random, int bits, int64 *numbers, int n)
{
	static const int64 extremes[] = {
		PG_INT64_MIN, PG_INT64_MIN + 1, PG_INT32_MIN,	  -1,		   0, 1,
		PG_INT32_MAX, PG_UINT32_MAX,	PG_INT64_MAX - 1, PG_INT64_MAX};
	static const uint64 scales[] = {1, 1, 1, 2, 10, 1000000, UINT64CONST(86400000000)};
	uint32 pattern = random_below(random, 8);
	int width = (int) random_below(random, bits + 1);
	int small_width = (int) random_below(random, 6);
	uint32 rarity = 2 + random_below(random, 200);
	uint64 scale = RANDOM_PICK(random, scales);
	uint64 base = random_of_width(random, (int) random_below(random, bits + 1));
	uint64 step = random_of_width(random, (int) random_below(random, bits + 1));
	uint64 value = 0;

	if (random_below(random, 3) == 0)
		base = -base;
	if (random_below(random, 3) == 0)
		step = -step;
	if (scale > PG_UINT64_MAX >> (64 - bits))
		scale = 1;
	for (int i = 0; i < n; i++)
	{
		bool rare = random_below(random, rarity) == 0;

		if (pattern == 1 || (pattern == 2 && rare))
			value = random_of_width(random, width); /* noise, or runs */
		else if (pattern == 3)
			value += step;
		else if (pattern == 4)
			value += step + random_of_width(random, small_width);
		else if (pattern == 5)
			value += random_of_width(random, rare ? width : small_width); /* a ramp with gaps */
		else if (pattern == 6)
			value = random_of_width(random, rare ? width : small_width); /* outliers */
		numbers[i] = (int64) (base + scale * value);
		if (pattern == 7 && bits > 50 && (rare || width % 2 == 0))
			numbers[i] = RANDOM_PICK(random, extremes);
	}
}

static double
special_float(Random *random)
{
	static const double specials[] = {0.0,		-0.0,		INFINITY,  -INFINITY, DBL_MAX,
									  -DBL_MAX, DBL_MIN,	0x1p-1074, FLT_MAX,	  0x1p-149,
									  0x1p51,	0x1p51 - 1, -0x1p63};

	if (random_below(random, 4) == 0)
		return ced_bits_float((int64) (random_bits(random) | INT64CONST(0x7ff0000000000001)));
	return RANDOM_PICK(random, specials);
}

static void
sample_floats(Random *random, Oid type, int64 *numbers, int n)
{
	static const uint32 rarities[] = {1, 2, 3, 50, 500, 0, 0, 0, 0, 0};
	static const int digit_bits[] = {4, 10, 16, 24, 33, 52};
	uint32 rarity = RANDOM_PICK(random, rarities);
	bool decimal = random_below(random, 4) != 0;
	uint32 places = random_below(random, 2) == 0 ? 4 : 20;
	double divisor = 1;

	for (places = random_below(random, places); places > 0; places--)
		divisor *= 10;
	sample_integers(random, decimal ? RANDOM_PICK(random, digit_bits) : 64, numbers, n);
	for (int i = 0; i < n; i++)
	{
		double value = decimal ? (double) numbers[i] / divisor : ced_bits_float(numbers[i]);

		if (rarity > 0 && random_below(random, rarity) == 0)
			value = special_float(random);
		numbers[i] = ced_float_bits(type == FLOAT4OID ? (float) value : value);
	}
}

void
sample_numbers(Random *random, Oid type, int64 *numbers, int n)
{
	bool four_bytes = type == INT4OID || type == DATEOID;

	if (ced_type_kind(type) == CED_FLOAT)
	{
		sample_floats(random, type, numbers, n);
		return;
	}
	sample_integers(random, four_bytes ? 32 : (type == INT2OID ? 16 : 64), numbers, n);
	for (int i = 0; i < n; i++)
		if (type == BOOLOID)
			numbers[i] &= 1;
		else if (type == INT2OID)
			numbers[i] = (int16) numbers[i];
		else if (four_bytes)
			numbers[i] = (int32) numbers[i];
}

void
sample_nulls(Random *random, bool *nulls, int n)
{
	uint32 pattern = random_below(random, 12);
	int edge = (int) random_below(random, n);

	for (int i = 0; i < n; i++)
	{
		const bool choices[] = {true, i == edge, i != edge, i<edge, i> edge,
								pattern == 5 && random_below(random, 2) == 0};

		nulls[i] = pattern < lengthof(choices) && choices[pattern];
	}
}

/* Sets the next row's string from a number.  0 is the empty string. */
static void
set_string(CedBatch *batch, int column, uint32 number, int padding)
{
	char string[512];
	int length = number == 0 ? 0 : snprintf(string, sizeof(string), "d%u%*s", number, padding, "");

	if (length > 0 && batch->columns[column].type != TEXTOID)
		string[0] = (char) (number >> 1); /* any byte, 0 included */
	ced_batch_set_bytes(batch, column, string, length);
}

static void
fill_column(Random *random, CedBatch *batch, int number, int nrows)
{
	static const uint32 cardinalities[] = {1, 2, 5, 40, 3000};
	CedBatchColumn *column = &batch->columns[number];
	uint32 cardinality = RANDOM_PICK(random, cardinalities);
	int padding = random_below(random, 4) == 0 ? 400 : 0;
	int stretch = random_below(random, 2) == 0 ? nrows : CED_PAGE_ROWS;

	for (int first = 0; first < nrows; first += stretch)
	{
		int n = Min(stretch, nrows - first);

		sample_numbers(random, column->type, column->numbers + first, n);
		sample_nulls(random, column->nulls + first, n);
	}
	for (batch->nrows = 0; batch->nrows < (uint32) nrows; batch->nrows++)
	{
		int64 *value = &column->numbers[batch->nrows];

		if (number == 0)
			column->nulls[batch->nrows] = false;
		else if (number == 2)
			*value %= cardinality;
		else if (column->kind == CED_BYTES && !column->nulls[batch->nrows])
			set_string(batch, number, (uint64) *value % cardinality, padding);
	}
}

CedBatch *
sample_batch(Random *random, int ncolumns, int nrows)
{
	CedBatch *batch = ced_batch_create(ncolumns, sample_types);

	ced_batch_reserve(batch, nrows);
	for (int i = 0; i < ncolumns; i++)
		fill_column(random, batch, i, nrows);
	return batch;
}

CedPacking
sample_packing(Random *random)
{
	return (CedPacking) random_below(random, CED_TIGHT + 1);
}

CedLayout
sample_layout(Random *random)
{
	static const int chunk_pages[] = {1, 2, 3, CED_MAX_CHUNK_PAGES};
	static uint32 series_columns[] = {1, 2};
	CedLayout layout = {.series_columns = series_columns, .packing = sample_packing(random)};

	layout.chunk_pages = RANDOM_PICK(random, chunk_pages);
	if (random_below(random, 5) == 0)
		layout.time_column = -1;
	else
		layout.nseries_columns = (int) random_below(random, lengthof(series_columns) + 1);
	return layout;
}

typedef struct CopyingSource
{
	CedSource source;
	const char *bytes;
} CopyingSource;

static void
copy_from_memory(CedSource *source, uint32 offset, uint32 length, char *to)
{
	if ((uint64) offset + length > source->size)
		elog(ERROR, "read past the end of a segment");
	memcpy(to, ((CopyingSource *) source)->bytes + offset, length);
}

CedSource *
sample_source(const char *bytes, uint32 size, size_t read_ahead)
{
	CopyingSource *copying = palloc(sizeof(CopyingSource));

	copying->bytes = bytes;
	copying->source = (CedSource){
		.name = "the sample", .size = size, .read = copy_from_memory, .read_ahead = read_ahead};
	return &copying->source;
}
