/*
 * roundtrip.c
 *		Checks that what the writer stores, the readers give back.  Prints TAP.
 *
 *		roundtrip [-s seed] [-n iterations] [-r stored segment of format 1 [-r of format 2]]
 *		roundtrip -w file		writes the segment that -r expects of the latest format
 *
 * Iteration i of each property uses seed + i, so a failure repeats with
 * "-s <its seed> -n 1".  The digests cover all bytes written and all kernel
 * results: two processors that print the same have done the same.
 */
#include "postgres.h"

#include <unistd.h>

#include "mb/pg_wchar.h"

#include "format/float.h"
#include "format/index.h"
#include "format/integer.h"
#include "format/locator.h"
#include "format/segment.h"
#include "samples.h"
#include "shim/shim.h"

#define CHECK(condition)                                                                           \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
			ereport(ERROR, errcode(ERRCODE_ASSERT_FAILURE),                                        \
					errmsg("line %d, %s kernels: not true: %s", __LINE__, ced_kernels->name,       \
						   #condition));                                                           \
	} while (0)

#define MAX_STORED_BYTES 65536

/* Runs a statement with the portable kernels, then with the fastest ones. */
#define for_both_kernels(simd) for (int simd = 0; ced_kernels_choose(simd), (simd) < 2; (simd)++)

typedef struct Property
{
	const char *claim;
	void (*check)(void *random);
	int cost; /* it runs once for this many iterations */
} Property;

static const char *stored_paths[CED_FORMAT_VERSION];
static uint32 stored_formats;
static uint32 digest;
static int ntests;
static int nfailed;

static void
add_to_digest(const void *bytes, size_t length)
{
	digest = digest * 31 + ced_portable_kernels.crc(bytes, length);
}

static int
page_size(Random *random)
{
	static const int edges[] = {1, 2, 7, 8, 9, 63, 64, 65, 255, 256, 257, 1023, 1024, 1024};

	return random_below(random, 2) == 0 ? RANDOM_PICK(random, edges)
										: 1 + (int) random_below(random, CED_PAGE_ROWS);
}

static int64
number_key(CedKind kind, int64 number)
{
	return kind == CED_FLOAT ? ced_float_key(ced_bits_float(number)) : number;
}

/* Pages */

/* Extremes and range filters work on the encoded form, and must agree with the keys. */
static void
check_shortcuts(Random *random, CedVector *vector, const int64 *keys)
{
	int n = vector->nrows;
	int start = (int) random_below(random, n);
	int end = start + 1 + (int) random_below(random, n - start);
	int64 min = keys[start];
	int64 max = keys[start];
	CedRows keep;
	uint32 first;
	uint32 span;

	for (int i = start; i < end; i++)
	{
		min = Min(min, keys[i]);
		max = Max(max, keys[i]);
	}
	ced_rows_fill(&keep, n);
	CHECK(ced_vector_extreme(vector, &keep, start, end, false) == min);
	CHECK(ced_vector_extreme(vector, &keep, start, end, true) == max);

	/* Bounds on a value, and next to one. */
	min = (int64) ((uint64) min + random_below(random, 3) - 1);
	max = (int64) ((uint64) max + random_below(random, 3) - 1);
	if (min > max)
		return;
	if (!vector->narrow)
		ced_kernels->keep_keys(ced_vector_keys(vector), n, min, (uint64) max - min, &keep);
	else if (ced_vector_offset_range(vector, min, max, &first, &span))
		ced_kernels->keep_offsets(vector->offsets, n, first, span, &keep);
	else
		ced_rows_fill(&keep, 0);
	for (int i = 0; i < CED_PAGE_ROWS; i++)
		CHECK(ced_bit_test(keep.words, i) == (i < n && keys[i] >= min && keys[i] <= max));
}

static void
check_numbers(Random *random, Oid type)
{
	CedKind kind = ced_type_kind(type);
	int n = page_size(random);
	int64 numbers[CED_PAGE_ROWS];
	int64 keys[CED_PAGE_ROWS] = {0};
	CedPacking packing = sample_packing(random);
	StringInfoData out;

	sample_numbers(random, type, numbers, n);
	initStringInfo(&out);
	if (kind == CED_FLOAT)
		ced_floats_encode(&out, type, numbers, n, NULL, packing);
	else
		ced_integers_encode(&out, numbers, n, packing);
	add_to_digest(out.data, out.len);

	for_both_kernels(simd)
	{
		CedVector *vector = ced_vector_create(CurrentMemoryContext, type);
		CedCursor in = {out.data, out.len, "the page"};

		vector->nrows = n;
		if (kind == CED_FLOAT)
			ced_floats_decode(&in, NULL, vector);
		else
			ced_integers_decode(&in, vector);
		CHECK(in.left == 0);
		for (int i = 0; i < n; i++)
		{
			keys[i] = number_key(kind, numbers[i]);
			CHECK(ced_vector_number(vector, i) == numbers[i]);
		}
		for (int i = 0; i < 4; i++)
			check_shortcuts(random, vector, keys);
		CHECK(memcmp(ced_vector_keys(vector), keys, n * sizeof(int64)) == 0);
		CHECK(kind != CED_FLOAT ||
			  memcmp(ced_vector_floats(vector), numbers, n * sizeof(int64)) == 0);
	}
}

static void
check_integers(void *random)
{
	static const Oid types[] = {INT8OID, INT8OID, INT8OID, INT4OID, INT2OID, BOOLOID};

	check_numbers(random, RANDOM_PICK(random, types));
}

static void
check_float8(void *random)
{
	check_numbers(random, FLOAT8OID);
}

static void
check_float4(void *random)
{
	check_numbers(random, FLOAT4OID);
}

/* The string that stands for "number": its eight bytes, then filler.  0 is the empty string. */
static size_t
make_string(uint64 number, bool compressible, char string[64])
{
	Random filler = {.state = number};
	size_t length = number == 0 ? 0 : sizeof(number) + number % 50;

	memcpy(string, &number, sizeof(number));
	for (size_t i = sizeof(number); i < length; i++)
		string[i] = compressible ? 'x' : (char) random_bits(&filler);
	return length;
}

static void
check_dictionary(void *random)
{
	uint32 count = random_below(random, 1 << random_below(random, 16));
	bool compressible = random_below(random, 2) == 0;
	uint64 stride = compressible ? 1 : random_bits(random) | 1;
	CedPacking packing = sample_packing(random);
	CedDictionary read = {0};
	CedDictionaryBuilder builder;
	StringInfoData out;
	CedCursor in;
	char string[64];

	ced_dictionary_init(&builder);
	for (uint32 i = 0; i < 2 * count; i++)
	{
		size_t length = make_string(i % count * stride, compressible, string);

		CHECK(ced_dictionary_add(&builder, string, length) == i % count);
	}
	initStringInfo(&out);
	ced_dictionary_encode(&out, &builder, packing);
	add_to_digest(out.data, out.len);
	in = (CedCursor){out.data, out.len, "the dictionary"};
	ced_dictionary_decode(&in, &read);
	CHECK(in.left == 0 && read.count == count);
	for (uint32 code = 0; code < count; code++)
	{
		size_t length = make_string(code * stride, compressible, string);
		const bytea *entry = ced_dictionary_entry(&read, code);

		CHECK(ced_entry_length(entry) == length && memcmp(VARDATA(entry), string, length) == 0);
	}
}

/* Kernels */

static uint32
crc_bit_by_bit(const char *bytes, size_t length)
{
	uint32 crc = PG_UINT32_MAX;

	for (size_t i = 0; i < length * BITS_PER_BYTE; i++)
		crc = (crc >> 1) ^ ((crc ^ ((uint8) bytes[i / 8] >> (i % 8))) & 1 ? 0x82F63B78 : 0);
	return ~crc;
}

static void
check_crc(void *random)
{
	int64 words[256];
	const char *bytes = (char *) words + random_below(random, 8);
	size_t length = random_below(random, sizeof(words) - 8);
	uint32 expected;

	for (size_t i = 0; i < lengthof(words); i++)
		words[i] = (int64) random_bits(random);
	expected = crc_bit_by_bit(bytes, length);
	for_both_kernels(simd) CHECK(ced_kernels->crc(bytes, length) == expected);
}

static void
sample_rows(Random *random, int n, CedRows *rows)
{
	bool absent[CED_PAGE_ROWS];

	sample_nulls(random, absent, n);
	ced_rows_fill(rows, 0);
	for (int i = 0; i < n; i++)
		if (!absent[i])
			ced_bit_set(rows->words, i);
}

static void
check_offset_kernels(void *random)
{
	int n = page_size(random);
	int start = (int) random_below(random, n);
	int end = start + 1 + (int) random_below(random, n - start);
	uint32 span = random_below(random, 1U << random_below(random, 32));
	uint32 offsets[CED_PAGE_ROWS];
	uint32 codes[CED_PAGE_ROWS];
	int64 numbers[CED_PAGE_ROWS];
	uint32 nmatch = 1 + random_below(random, 1U << random_below(random, 13));
	uint8 *match = palloc(nmatch);
	uint32 largest = 0;
	uint64 sum = 0;
	int count = 0;
	int run_end = start;
	CedRows rows;

	sample_numbers(random, INT4OID, numbers, CED_PAGE_ROWS);
	sample_rows(random, n, &rows);
	for (uint32 i = 0; i < nmatch; i++)
		match[i] = random_below(random, 2);
	for (int i = 0; i < CED_PAGE_ROWS; i++)
	{
		bool member = i >= start && i < end && ced_bit_test(rows.words, i);

		offsets[i] = numbers[i] & CED_MAX_OFFSET;
		codes[i] = i < n ? random_below(random, nmatch) : PG_UINT32_MAX;
		count += member;
		sum += member ? offsets[i] : 0;
		largest = member ? Max(largest, offsets[i]) : largest;
	}
	while (run_end < end && offsets[run_end] >= offsets[start] &&
		   offsets[run_end] <= offsets[start] + span)
		run_end++;

	for_both_kernels(simd)
	{
		CedRows keep = rows;

		CHECK(ced_kernels->count(&rows, start, end) == count);
		CHECK(ced_kernels->sum_offsets(offsets, &rows, start, end) == sum);
		CHECK(count == 0 || ced_kernels->extreme(offsets, &rows, start, end, true) == largest);
		CHECK(ced_kernels->run_end(offsets, start, end, offsets[start], span) == run_end);
		ced_kernels->keep_matches(codes, n, match, nmatch, &keep);
		for (int i = 0; i < CED_PAGE_ROWS; i++)
			CHECK(ced_bit_test(keep.words, i) == (ced_bit_test(rows.words, i) && match[codes[i]]));
	}
}

/* Whether "sum" is the exact sum, but for what any order of adding could round away. */
static bool
is_close(double sum, double exact, double magnitudes)
{
	return !isfinite(magnitudes) || fabs(sum - exact) <= magnitudes * 1e-11;
}

static void
check_float_sums(void *random)
{
	int n = page_size(random);
	int start = (int) random_below(random, n);
	int end = start + 1 + (int) random_below(random, n - start);
	int64 numbers[CED_PAGE_ROWS];
	double values[CED_PAGE_ROWS];
	double magnitudes = 0;
	double expected = 0;
	int64 keys[2];
	CedRows rows;

	sample_numbers(random, FLOAT8OID, numbers, CED_PAGE_ROWS);
	memcpy(values, numbers, sizeof(values));
	sample_rows(random, n, &rows);
	for (int i = ced_rows_next(&rows, start); i < end; i = ced_rows_next(&rows, i + 1))
	{
		expected += values[i];
		magnitudes += fabs(values[i]);
	}
	for_both_kernels(simd) keys[simd] =
		ced_float_key(ced_kernels->sum_floats(values, &rows, start, end));
	CHECK(keys[0] == keys[1]);
	CHECK(is_close(ced_key_float(keys[0]), expected, magnitudes));
	add_to_digest(keys, sizeof(keys));
}

/* Segments */

/* The rows that a column of a segment should hold. */
typedef struct Expected
{
	const CedBatchColumn *column;
	const uint32 *rows;
	uint32 nrows;
} Expected;

typedef struct SortedRow
{
	uint32 series; /* the first row that has it */
	int64 time;
	uint32 row;
} SortedRow;

static int
compare_rows(const void *left, const void *right)
{
	const SortedRow *a = left;
	const SortedRow *b = right;

	if (a->series != b->series)
		return a->series < b->series ? -1 : 1;
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return (a->row > b->row) - (a->row < b->row);
}

static bool
same_series(const CedBatch *batch, const CedLayout *layout, uint32 a, uint32 b)
{
	for (int i = 0; i < layout->nseries_columns; i++)
	{
		const CedBatchColumn *column = &batch->columns[layout->series_columns[i]];

		if (column->nulls[a] != column->nulls[b] ||
			(!column->nulls[a] && column->numbers[a] != column->numbers[b]))
			return false;
	}
	return true;
}

static bool
series_precedes(const CedBatch *batch, const CedLayout *layout, uint32 a, uint32 b)
{
	for (int i = 0; i < layout->nseries_columns; i++)
	{
		const CedBatchColumn *column = &batch->columns[layout->series_columns[i]];
		int64 left = column->nulls[a] ? PG_INT64_MAX : number_key(column->kind, column->numbers[a]);
		int64 right =
			column->nulls[b] ? PG_INT64_MAX : number_key(column->kind, column->numbers[b]);

		if (left != right)
			return left < right;
	}
	return a < b;
}

/* Replaces the first row of each series by the series' place in the order of keys. */
static void
rank_series(const CedBatch *batch, const CedLayout *layout, SortedRow *rows)
{
	uint32 *firsts = palloc(batch->nrows * sizeof(uint32));
	uint32 *ranks = palloc0(batch->nrows * sizeof(uint32));
	uint32 count = 0;

	for (uint32 row = 0; row < batch->nrows; row++)
		if (rows[row].series == row)
			firsts[count++] = row;
	if (batch->nrows <= CED_PAGE_ROWS || count > batch->nrows / 2)
		return;
	for (uint32 i = 0; i < count; i++)
		for (uint32 j = 0; j < count; j++)
			ranks[firsts[i]] += series_precedes(batch, layout, firsts[j], firsts[i]);
	for (uint32 row = 0; row < batch->nrows; row++)
		rows[row].series = ranks[rows[row].series];
}

static uint32 *
expected_order(const CedBatch *batch, const CedLayout *layout)
{
	SortedRow *sorted = palloc0(batch->nrows * sizeof(SortedRow));
	uint32 *rows = palloc(batch->nrows * sizeof(uint32));

	for (uint32 row = 0; row < batch->nrows; row++)
	{
		sorted[row].row = row;
		if (layout->time_column < 0)
			continue;
		sorted[row].time = batch->columns[layout->time_column].numbers[row];
		while (!same_series(batch, layout, sorted[row].series, row))
			sorted[row].series++;
	}
	rank_series(batch, layout, sorted);
	qsort(sorted, batch->nrows, sizeof(SortedRow), compare_rows);
	for (uint32 i = 0; i < batch->nrows; i++)
		rows[i] = sorted[i].row;
	return rows;
}

static void
check_stats(const CedColumnReader *reader, const CedStats *stats, const Expected *expected,
			uint32 first, uint32 count)
{
	const CedBatchColumn *column = expected->column;
	CedStats naive = {.min = PG_INT64_MAX, .max = PG_INT64_MIN};
	bool has_minus_zero = false; /* a page of nothing else has no sum, so its chunk has none */
	int128 integer_sum = 0;
	double float_sum = 0;
	double magnitudes = 0;

	for (uint32 i = first; i < Min(first + count, expected->nrows); i++)
	{
		int64 number = column->numbers[expected->rows[i]];

		if (column->nulls[expected->rows[i]])
			continue;
		naive.nvalues++;
		naive.min = Min(naive.min, number_key(column->kind, number));
		naive.max = Max(naive.max, number_key(column->kind, number));
		has_minus_zero |= number == ced_float_bits(-0.0);
		integer_sum += number;
		float_sum += ced_bits_float(number);
		magnitudes += fabs(column->kind == CED_FLOAT ? ced_bits_float(number) : (double) number);
	}
	CHECK(stats->nvalues == naive.nvalues);
	if (naive.nvalues == 0 || (column->kind == CED_BYTES && reader->column->dictionary == NULL))
		return;
	CHECK(stats->min == naive.min && stats->max == naive.max);
	if (stats->sum == CED_NO_SUM)
		CHECK(column->kind == CED_FLOAT ? has_minus_zero || !(magnitudes < 1e308)
										: magnitudes > 9e18);
	else if (column->kind == CED_FLOAT)
		CHECK(isfinite(ced_bits_float(stats->sum)) &&
			  is_close(ced_bits_float(stats->sum), float_sum, magnitudes));
	else
		CHECK(stats->sum == integer_sum);
}

static void
check_value(const CedVector *vector, int at, const CedBatchColumn *column, uint32 row)
{
	const bytea *entry;

	CHECK(ced_vector_isnull(vector, at) == column->nulls[row]);
	if (column->nulls[row])
		return;
	if (column->kind != CED_BYTES)
	{
		CHECK(ced_vector_number(vector, at) == column->numbers[row]);
		return;
	}
	entry = ced_dictionary_entry(&column->strings.dictionary, column->numbers[row]);
	CHECK(VARSIZE(ced_vector_entry(vector, at)) == VARSIZE(entry));
	CHECK(memcmp(ced_vector_entry(vector, at), entry, VARSIZE(entry)) == 0);
}

static void
check_column(CedColumnReader *reader, const Expected *expected, bool backwards)
{
	CedVector *vector = ced_vector_create(CurrentMemoryContext, expected->column->type);
	uint32 chunk_rows = reader->segment->footer->chunk_pages * CED_PAGE_ROWS;
	int npages = CED_PIECES((int) expected->nrows, CED_PAGE_ROWS);

	CHECK(reader->nrows == expected->nrows);
	for (uint32 first = 0; first < expected->nrows; first += chunk_rows)
		check_stats(reader, ced_column_chunk_stats(reader, (int) (first / chunk_rows)), expected,
					first, chunk_rows);
	for (int step = 0; step < npages; step++)
	{
		int page = backwards ? npages - 1 - step : step;
		uint32 first = page * CED_PAGE_ROWS;

		check_stats(reader, ced_column_page_stats(reader, page), expected, first, CED_PAGE_ROWS);
		ced_column_read_page(reader, page, vector);
		CHECK(vector->nrows == ced_page_rows(expected->nrows, page));
		CHECK(ced_rows_next(&vector->valid, vector->nrows) == CED_PAGE_ROWS);
		for (int i = 0; i < vector->nrows; i++)
			check_value(vector, i, expected->column, expected->rows[first + i]);
	}
}

static void
check_series_index(const CedSegment *segment, const CedBatch *batch, const CedLayout *layout,
				   const uint32 *order)
{
	CedBatchColumn ends = {.type = INT4OID, .kind = CED_INTEGER};
	uint32 *rows = palloc(batch->nrows * sizeof(uint32));
	uint32 count = 0;

	if (layout->nseries_columns == 0 || batch->nrows <= CED_PAGE_ROWS)
	{
		CHECK(segment->footer->series_count == 0);
		return;
	}
	ends.numbers = palloc(batch->nrows * sizeof(int64));
	ends.nulls = palloc0(batch->nrows * sizeof(bool));
	for (uint32 i = 0; i < batch->nrows; i++)
		if (i + 1 == batch->nrows || !same_series(batch, layout, order[i], order[i + 1]))
		{
			rows[count++] = order[i];
			ends.numbers[order[i]] = i + 1;
		}
	CHECK(segment->footer->n_series_columns == (size_t) layout->nseries_columns);
	for (int i = 0; i <= layout->nseries_columns; i++)
	{
		const CedBatchColumn *column =
			i < layout->nseries_columns ? &batch->columns[layout->series_columns[i]] : &ends;

		check_column(ced_segment_index_column(segment, i), &(Expected){column, rows, count}, false);
	}
}

/* Reads from memory and as from a file, forwards and backwards. */
static void
check_contents(StringInfo bytes, const CedBatch *batch, const CedLayout *layout, uint32 variant)
{
	uint32 *order = expected_order(batch, layout);

	for_both_kernels(simd)
	{
		CedSource *source = sample_source(bytes->data, bytes->len, variant & 4 ? 0 : 16384);
		CedSegment *segment;

		if ((variant + simd) & 1)
			source->bytes = bytes->data;
		segment = ced_segment_open(source, ced_segment_stated_checksum(source));
		ced_segment_expect_shape(segment, batch->nrows, layout->chunk_pages * CED_PAGE_ROWS);
		ced_segment_verify(segment, PG_UTF8);
		ced_segment_audit(segment);
		for (int i = 0; i < batch->ncolumns; i++)
			check_column(ced_segment_column(segment, i, batch->columns[i].type),
						 &(Expected){&batch->columns[i], order, batch->nrows}, variant & 2);
		check_series_index(segment, batch, layout, order);
	}
}

static StringInfo
write_segment(const CedBatch *batch, const CedLayout *layout)
{
	StringInfo outs = palloc(2 * sizeof(StringInfoData));

	for_both_kernels(simd)
	{
		shim_junk = ~shim_junk;
		initStringInfo(&outs[simd]);
		ced_segment_write(&outs[simd], batch, layout);
	}
	CHECK(outs[0].len == outs[1].len && memcmp(outs[0].data, outs[1].data, outs[0].len) == 0);
	add_to_digest(outs->data, outs->len);
	return outs;
}

static void
check_segment(void *random)
{
	int whole_pages = (int) random_below(random, 5);
	CedLayout layout = sample_layout(random);
	CedBatch *batch =
		sample_batch(random, SAMPLE_COLUMNS, whole_pages * CED_PAGE_ROWS + page_size(random));

	check_contents(write_segment(batch, &layout), batch, &layout, random_below(random, 8));
}

/* A time, and the row's own series: the most rows, chunks and index entries there can be. */
static void
check_largest_segment(void *random)
{
	static uint32 series_column = 1;
	CedLayout layout = {CED_MAX_CHUNK_PAGES, 0, 1, &series_column, CED_QUICK};
	CedBatch *batch = ced_batch_create(2, (Oid[]){INT8OID, INT4OID});
	uint32 *rows = palloc(CED_MAX_SEGMENT_ROWS * sizeof(uint32));
	StringInfoData out;
	CedSegment *segment;
	uint32 checksum;

	ced_batch_reserve(batch, CED_MAX_SEGMENT_ROWS);
	for (; !ced_batch_full(batch); batch->nrows++)
	{
		rows[batch->nrows] = batch->nrows;
		ced_batch_set_number(batch, 0, false, random_below(random, 1000));
		ced_batch_set_number(batch, 1, false, batch->nrows);
	}
	CHECK(batch->nrows == CED_MAX_SEGMENT_ROWS);
	initStringInfo(&out);
	checksum = ced_segment_write(&out, batch, &layout);
	add_to_digest(out.data, out.len);
	segment = ced_segment_open(sample_source(out.data, out.len, 65536), checksum);
	check_column(ced_segment_column(segment, 0, INT8OID),
				 &(Expected){&batch->columns[0], rows, batch->nrows}, false);
	check_column(ced_segment_index_column(segment, 0),
				 &(Expected){&batch->columns[1], rows, batch->nrows}, true);
}

/* What a locator calls a row's value. */
static int64
located_number(const CedBatchColumn *column, uint32 row)
{
	const bytea *entry;

	if (column->kind != CED_BYTES)
		return column->numbers[row];
	entry = ced_dictionary_entry(&column->strings.dictionary, column->numbers[row]);
	return ced_locator_hash(VARDATA(entry), ced_entry_length(entry));
}

/* A time, a series, a serial number, a random key and a rare string; some of them NULL. */
static CedBatch *
identified_batch(Random *random)
{
	CedBatch *batch = ced_batch_create(5, (Oid[]){INT8OID, INT4OID, INT8OID, INT8OID, UUIDOID});
	uint32 nrows = 24 * CED_PAGE_ROWS + page_size(random);
	int64 first = RANDOM_PICK(random, ((int64[]){0, PG_INT64_MIN, PG_INT64_MAX - nrows}));

	ced_batch_reserve(batch, nrows);
	for (; batch->nrows < nrows; batch->nrows++)
	{
		int64 key = (int64) ((uint64) random_below(random, PG_UINT32_MAX) << 32 |
							 random_below(random, PG_UINT32_MAX));

		ced_batch_set_number(batch, 0, false, batch->nrows);
		ced_batch_set_number(batch, 1, batch->nrows % 500 == 0,
							 (int) random_below(random, 90) - 40);
		ced_batch_set_number(batch, 2, key % 50 == 0, first + batch->nrows);
		ced_batch_set_number(batch, 3, key % 51 == 0, key);
		ced_batch_set_bytes(batch, 4, (int64[]){key, ~key}, 2 * sizeof(key));
	}
	return batch;
}

static void
check_indexes(void *random)
{
	static uint32 series_column = 1;
	CedLayout layout = {1 + (int) random_below(random, 8), 0, 1, &series_column,
						sample_packing(random)};
	CedBatch *batch = identified_batch(random);
	StringInfo bytes = write_segment(batch, &layout);
	CedSource *source = sample_source(bytes->data, bytes->len, 0);
	CedSegment *segment = ced_segment_open(source, ced_segment_stated_checksum(source));
	const uint32 *order = ced_row_order(batch, &layout).rows;
	uint32 questions = 0;
	uint32 answers = 0;

	CHECK(segment->footer->n_locators == 3);
	ced_segment_verify(segment, -1);
	ced_segment_audit(segment);
	for (uint32 i = random_below(random, 20); i < batch->nrows; i += 20)
		for (int number = 1; number < batch->ncolumns; number++)
		{
			const CedBatchColumn *column = &batch->columns[number];
			bool isnull = column->nulls[order[i]];
			int64 key = located_number(column, order[i]);
			CedKeyRanges keys = {(int64[]){key, key}, isnull ? 0 : 1};
			CedPages pages = {{0}};

			if (number == (int) series_column)
				ced_index_series_pages(segment, 0, keys, isnull, &pages);
			else if (isnull)
				continue;
			else
				CHECK(ced_index_locate(segment, ced_index_find_locator(segment, number), keys,
									   &pages));
			CHECK(ced_bit_test(pages.words, i / CED_PAGE_ROWS));
			questions++;
			answers += ced_kernels->count(&pages, 0, CED_PAGE_ROWS);
		}
	CHECK(answers < questions * 5 / 4);
}

typedef struct Damaged
{
	CedSource *source;
	uint32 checksum;
} Damaged;

static void
verify_damaged(void *arg)
{
	Damaged *damaged = arg;

	ced_segment_verify(ced_segment_open(damaged->source, damaged->checksum), -1);
}

static void
damage_each_byte(Random *random, uint32 format)
{
	CedLayout layout;
	StringInfo bytes = write_segment(stored_batch(format, &layout), &layout);
	Damaged damaged = {.source = sample_source(bytes->data, bytes->len, 0)};

	damaged.checksum = ced_segment_stated_checksum(damaged.source);
	CHECK(shim_try(verify_damaged, &damaged) == NULL);
	for (int at = 0; at < bytes->len; at++)
	{
		char bit = (char) (1 << random_below(random, 8));

		bytes->data[at] ^= bit;
		CHECK(shim_try(verify_damaged, &damaged) != NULL);
		bytes->data[at] ^= bit;
	}
	while (damaged.source->size-- > 0)
		CHECK(shim_try(verify_damaged, &damaged) != NULL);
}

static void
check_damage_is_noticed(void *random)
{
	for (uint32 format = 1; format <= CED_FORMAT_VERSION; format++)
		damage_each_byte(random, format);
}

/* The stored segments */

static StringInfo
read_stored(uint32 format)
{
	StringInfo bytes = palloc(sizeof(StringInfoData));
	FILE *file;

	initStringInfo(bytes);
	enlargeStringInfo(bytes, MAX_STORED_BYTES);
	file = fopen(stored_paths[format - 1], "rb");
	CHECK(file != NULL);
	bytes->len = (int) fread(bytes->data, 1, MAX_STORED_BYTES, file);
	fclose(file);
	return bytes;
}

static void
check_stored_is_read(void *unused)
{
	CedLayout layout;

	for (uint32 format = 1; format <= stored_formats; format++)
		check_contents(read_stored(format), stored_batch(format, &layout), &layout, 0);
}

/* Plain packing only, which is all that format 1 had: what zstd writes differs between its
 * versions. */
static void
check_stored_is_written(void *unused)
{
	CedLayout layout;
	StringInfo written = write_segment(stored_batch(1, &layout), &layout);
	StringInfo stored = read_stored(1);
	size_t body = sizeof(CedSegmentHeader);

	CHECK(written->len == stored->len &&
		  memcmp(written->data + body, stored->data + body, stored->len - body) == 0);
}

/* The stored segment is only as good a witness as the encodings that it holds. */
static void
check_stored_is_varied(void *unused)
{
	StringInfo bytes = read_stored(1);
	CedSource *source = sample_source(bytes->data, bytes->len, 0);
	CedSegment *segment = ced_segment_open(source, ced_segment_stated_checksum(source));
	bool integers[2][CED_RUNS + 1] = {0}; /* by width and encoding */
	bool floats[2][2] = {0};			  /* by type, and whether raw */
	bool own_dictionary = false;

	for (size_t i = 0; i < segment->footer->n_columns; i++)
	{
		const Ced__Column *column = segment->footer->columns[i];
		CedColumnReader *reader = ced_segment_column(segment, (int) i, column->type);
		CedKind kind = ced_type_kind(column->type);

		own_dictionary |= kind == CED_BYTES && column->dictionary == NULL;
		for (int page = 0; page < CED_PIECES((int) reader->nrows, CED_PAGE_ROWS); page++)
		{
			CedCursor in = ced_column_fetch_page(reader, page);
			int nrows = ced_page_rows(reader->nrows, page);
			uint8 first;

			if (in.left == 0)
				continue;
			if (ced_column_page_stats(reader, page)->nvalues < (uint32) nrows)
				ced_cursor_take(&in, CED_BITMAP_BYTES(nrows));
			CED_READ(&in, first);
			if (kind == CED_INTEGER)
				integers[(first & CED_WIDE) != 0][first & CED_ENCODING_MASK] = true;
			else if (kind == CED_FLOAT)
				floats[column->type == FLOAT4OID][first == 0xff] = true;
		}
	}
	CHECK(memchr(integers, false, sizeof(integers)) == NULL);
	CHECK(memchr(floats, false, sizeof(floats)) == NULL);
	CHECK(own_dictionary && segment->footer->series_count > 0);
}

static void
write_stored(void *path)
{
	CedLayout layout;
	StringInfo bytes = write_segment(stored_batch(CED_FORMAT_VERSION, &layout), &layout);
	FILE *file = fopen(path, "wb");

	CHECK(file != NULL);
	CHECK(fwrite(bytes->data, bytes->len, 1, file) == 1 && fclose(file) == 0);
}

#define ONCE INT_MAX

static const Property properties[] = {
	{"integer pages come back, and filter as their values do", check_integers, 1},
	{"float8 pages come back bit for bit, and filter as their values do", check_float8, 1},
	{"float4 pages come back bit for bit, and filter as their values do", check_float4, 1},
	{"dictionaries come back", check_dictionary, 40},
	{"checksums are CRC-32C", check_crc, 4},
	{"kernels on offsets agree with plain loops", check_offset_kernels, 1},
	{"float sums have the same bits with either kernels", check_float_sums, 1},
	{"segments come back sorted, with true statistics and series index", check_segment, 20},
	{"indexes name the page of each value, and few others", check_indexes, 1000},
	{"the largest segment comes back", check_largest_segment, ONCE},
	{"a flipped bit in any byte is noticed, as is any truncation", check_damage_is_noticed, ONCE},
};

static const Property stored_properties[] = {
	{"the stored segment has the expected rows", check_stored_is_read, ONCE},
	{"the writer produces the stored segment's bytes", check_stored_is_written, ONCE},
	{"the stored segment uses every encoding", check_stored_is_varied, ONCE},
};

static void
run_property(const Property *property, uint32 seed, int iterations)
{
	const char *error = NULL;

	digest = 0;
	for (int left = iterations; left > 0 && error == NULL; left -= property->cost)
	{
		Random random = {.state = (uint64) seed++ << 32};

		error = shim_try(property->check, &random);
	}
	printf("%s %d - %s\n", error == NULL ? "ok" : "not ok", ++ntests, property->claim);
	if (error != NULL)
		printf("# with -s %u -n 1:%s\n", seed - 1, error);
	else if (digest != 0)
		printf("# digest %08x\n", digest);
	nfailed += error != NULL;
	fflush(stdout);
}

static int
usage(const char *program)
{
	fprintf(stderr, "usage: %s [-s seed] [-n iterations] [-r stored segment] | -w file\n", program);
	return 2;
}

int
main(int argc, char **argv)
{
	uint32 seed = 1;
	int iterations = 4000;
	const char *error;
	int option;

	while ((option = getopt(argc, argv, "s:n:r:w:")) != -1)
		switch (option)
		{
			case 's':
				seed = (uint32) strtoul(optarg, NULL, 10);
				break;
			case 'n':
				iterations = atoi(optarg);
				break;
			case 'r':
				if (stored_formats == CED_FORMAT_VERSION)
					return usage(argv[0]);
				stored_paths[stored_formats++] = optarg;
				break;
			case 'w':
				error = shim_try(write_stored, optarg);
				if (error != NULL)
					fprintf(stderr, "could not write \"%s\":%s\n", optarg, error);
				return error != NULL;
			default:
				return usage(argv[0]);
		}
	if (optind < argc || iterations < 1)
		return usage(argv[0]);

	for (size_t i = 0; i < lengthof(properties); i++)
		run_property(&properties[i], seed, iterations);
	for (size_t i = 0; stored_formats > 0 && i < lengthof(stored_properties); i++)
		run_property(&stored_properties[i], seed, iterations);
	printf("1..%d\n", ntests);
	return nfailed > 0;
}
