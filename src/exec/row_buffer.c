/*
 * row_buffer.c
 *		Sorts rows by integers alone, and gathers them into vectors.
 *
 * The values stay in a batch, and only their places move.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "exec/row_buffer.h"

#define DIGIT_BITS 11

/* Fewer places are sorted faster by comparing them. */
#define MIN_RADIX_SORT 512

/* So many rows that are in order already make a batch of their own. */
#define MIN_STRETCH 256

#define ST_SORT sort_by_comparing
#define ST_ELEMENT_TYPE CedPlace
#define ST_COMPARE(a, b) (ced_place_is_after(*(a), *(b)) - ced_place_is_after(*(b), *(a)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

CedRowBuffer *
ced_row_buffer_create(const Ced__ScanSpec *spec)
{
	CedRowBuffer *buffer = palloc0(sizeof(CedRowBuffer));
	Oid *types = palloc(spec->n_outputs * sizeof(Oid));

	buffer->out.vectors = palloc(spec->n_outputs * sizeof(CedVector *));
	for (size_t i = 0; i < spec->n_outputs; i++)
	{
		types[i] = spec->columns[spec->outputs[i]]->type;
		buffer->out.vectors[i] = ced_vector_create(CurrentMemoryContext, types[i]);
	}
	buffer->batch = ced_batch_create((int) spec->n_outputs, types);
	buffer->spare_batch = ced_batch_create((int) spec->n_outputs, types);
	buffer->places = palloc(0);
	buffer->spare_places = palloc(0);
	return buffer;
}

static void
clear_batch(CedBatch *batch)
{
	for (int i = 0; batch->string_bytes > 0 && i < batch->ncolumns; i++)
		ced_dictionary_clear(&batch->columns[i].strings);
	batch->nrows = 0;
	batch->string_bytes = 0;
}

void
ced_row_buffer_clear(CedRowBuffer *buffer)
{
	clear_batch(buffer->batch);
	buffer->count = buffer->returned = 0;
}

static void
append_rows(CedBatch *batch, CedVector **vectors, const CedRows *rows, int count)
{
	ced_batch_reserve(batch, count);
	for (int i = 0; i < batch->ncolumns; i++)
		ced_batch_copy_vector(batch, i, vectors[i], rows);
	batch->nrows += count;
}

CedPlace *
ced_row_buffer_add(CedRowBuffer *buffer, CedVector **vectors, const CedRows *rows, int count)
{
	CedPlace *added;

	Assert(buffer->returned == 0 && buffer->count == buffer->batch->nrows);
	if (buffer->count + count > buffer->capacity)
	{
		buffer->capacity = 2 * (buffer->count + count);
		buffer->places = repalloc(buffer->places, buffer->capacity * sizeof(CedPlace));
		buffer->spare_places = repalloc(buffer->spare_places, buffer->capacity * sizeof(CedPlace));
	}
	append_rows(buffer->batch, vectors, rows, count);
	added = buffer->places + buffer->count;
	for (int i = 0; i < count; i++)
		added[i].row = buffer->count + i;
	buffer->count += count;
	return added;
}

static inline uint64
key_of(const CedPlace *place, bool by_series)
{
	return by_series ? place->series : (uint64) place->time ^ (uint64) PG_INT64_MIN;
}

/* A stable sort, by just those bits in which the keys' distances from the least differ. */
static pg_attribute_always_inline void
sort_by_digits(CedPlace *places, CedPlace *spare, uint32 count, bool by_series)
{
	CedPlace *from = places;
	CedPlace *to = spare;
	uint64 least = PG_UINT64_MAX;
	uint64 bits = 0;

	for (uint32 i = 0; i < count; i++)
		least = Min(least, key_of(&places[i], by_series));
	for (uint32 i = 0; i < count; i++)
		bits |= key_of(&places[i], by_series) - least;
	while (bits != 0)
	{
		const uint64 mask = (1 << DIGIT_BITS) - 1;
		int shift = pg_rightmost_one_pos64(bits);
		uint32 ends[1 << DIGIT_BITS] = {0};

		CHECK_FOR_INTERRUPTS();
		for (uint32 i = 0; i < count; i++)
			ends[(key_of(&from[i], by_series) - least) >> shift & mask]++;
		for (uint32 digit = 1; digit <= mask; digit++)
			ends[digit] += ends[digit - 1];
		for (uint32 i = count; i-- > 0;)
			to[--ends[(key_of(&from[i], by_series) - least) >> shift & mask]] = from[i];
		to = from;
		from = from == places ? spare : places;
		bits &= ~(mask << shift);
	}
	if (from != places)
		memcpy(places, from, count * sizeof(CedPlace));
}

/* The rows of one series mostly arrive in order of time, whichever way they are wanted. */
void
ced_places_sort_by_time(CedPlace *places, CedPlace *spare, uint32 count)
{
	bool rises = false;
	bool falls = false;

	for (uint32 i = 1; i < count && !(rises && falls); i++)
	{
		rises |= places[i].time > places[i - 1].time;
		falls |= places[i].time < places[i - 1].time;
	}
	if (falls && rises && count >= MIN_RADIX_SORT)
		sort_by_digits(places, spare, count, false);
	else if (falls && rises)
		sort_by_comparing(places, count);
	else if (falls)
		for (uint32 i = 0; i < count / 2; i++)
		{
			CedPlace moved = places[i];

			places[i] = places[count - 1 - i];
			places[count - 1 - i] = moved;
		}
}

/* Rows arrive in runs of one series, so those are sorted, each as one place. */
static void
sort_by_series(CedRowBuffer *buffer)
{
	CedPlace *places = buffer->places;
	CedPlace *runs = palloc(buffer->count * sizeof(CedPlace));
	uint32 nruns = 0;
	bool falls = false;

	for (uint32 start = 0, end; start < buffer->count; start = end)
	{
		for (end = start + 1; end < buffer->count && places[end].series == places[start].series;)
			end++;
		falls |= nruns > 0 && places[start].series < runs[nruns - 1].series;
		runs[nruns++] = (CedPlace){.time = end - start, places[start].series, start};
	}
	if (falls)
	{
		CedPlace *to = buffer->spare_places;

		sort_by_digits(runs, to, nruns, true);
		for (const CedPlace *run = runs; run < runs + nruns; to += run++->time)
			memcpy(to, places + run->row, run->time * sizeof(CedPlace));
		buffer->places = buffer->spare_places;
		buffer->spare_places = places;
	}
	pfree(runs);
}

void
ced_row_buffer_sort(CedRowBuffer *buffer)
{
	CedPlace *places;

	sort_by_series(buffer);
	places = buffer->places;
	for (uint32 start = 0, end; start < buffer->count; start = end)
	{
		for (end = start + 1; end < buffer->count && places[end].series == places[start].series;)
			end++;
		ced_places_sort_by_time(places + start, buffer->spare_places, end - start);
	}
}

void
ced_row_buffer_cut(CedRowBuffer *buffer, CedPlace last)
{
	while (buffer->count > 0 && ced_place_is_after(buffer->places[buffer->count - 1], last))
		buffer->count--;
}

static void
gather(const CedBatchColumn *column, const CedPlace *places, bool is_stretch,
	   const CedExecBatch *out, CedVector *vector)
{
	int64 *words = vector->kind == CED_FLOAT ? (int64 *) vector->floats : vector->keys;
	const int64 *numbers = column->numbers;
	bool gathered[CED_PAGE_ROWS];
	const bool *nulls = is_stretch ? column->nulls + places[0].row : gathered;
	int count = out->count;

	vector->nrows = count;
	vector->valid = out->rows;
	vector->has_nulls = false;
	vector->has_floats = vector->kind == CED_FLOAT;
	vector->has_keys = !vector->has_floats;
	vector->dictionary = &column->strings.dictionary;
	if (is_stretch)
		memcpy(words, numbers + places[0].row, count * sizeof(int64));
	else
		for (int i = 0; i < count; i++)
		{
			words[i] = numbers[places[i].row];
			gathered[i] = column->nulls[places[i].row];
		}
	for (const bool *at = nulls; (at = memchr(at, true, count - (at - nulls))) != NULL; at++)
	{
		ced_bit_clear(vector->valid.words, at - nulls);
		vector->has_nulls = true;
	}
}

/* How many of the places have rows that lie one after another */
static int
count_stretch(const CedPlace *places, int count)
{
	int length = 1;

	while (length < count && places[length].row == places[0].row + length)
		length++;
	return length;
}

CedExecBatch *
ced_row_buffer_next(CedRowBuffer *buffer)
{
	CedExecBatch *out = &buffer->out;
	const CedPlace *places = buffer->places + buffer->returned;
	int stretch;

	if (buffer->returned == buffer->count)
		return NULL;
	out->count = (int) Min(buffer->count - buffer->returned, CED_PAGE_ROWS);
	stretch = count_stretch(places, out->count);
	if (stretch >= MIN_STRETCH)
		out->count = stretch;
	ced_rows_fill(&out->rows, out->count);
	for (int i = 0; i < buffer->batch->ncolumns; i++)
		gather(&buffer->batch->columns[i], places, stretch == out->count, out, out->vectors[i]);
	buffer->returned += out->count;
	return out;
}

void
ced_row_buffer_pack(CedRowBuffer *buffer)
{
	CedBatch *packed = buffer->spare_batch;
	const CedExecBatch *out;

	Assert(buffer->returned == 0 && packed->nrows == 0);
	while ((out = ced_row_buffer_next(buffer)) != NULL)
		append_rows(packed, out->vectors, &out->rows, out->count);
	for (uint32 i = 0; i < buffer->count; i++)
		buffer->places[i].row = i;
	clear_batch(buffer->batch);
	buffer->spare_batch = buffer->batch;
	buffer->batch = packed;
	buffer->returned = 0;
}
