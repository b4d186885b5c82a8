/*
 * locator.c
 *		Decides which columns get a locator, and makes its entries.
 *
 * Nobody declares an index, so the data must show that a column identifies
 * things: it is a series column, a string that is rare, an integer that counts
 * the rows as time goes by, or one as wide and random as only a key is.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "format/locator.h"

#define MIN_PAGES 4

/* Statistics suffice if they leave this many pages to read, and so does a series index this long.
 */
#define FEW_PAGES 8

/* A string is rare if it is on at most one page in this many. */
#define RARITY 16

/* There are 2^this slots for each entry, so few searches meet another value's. */
#define SPARE_BITS 4

#define RANDOM_KEY_BYTES 6
#define SAMPLED_PAGES 32
#define SAMPLED_ROWS 128

typedef struct Column
{
	const CedBatchColumn *values;
	const uint32 *rows; /* in stored order */
	uint32 nrows;
	int npages;
} Column;

typedef struct Pair
{
	int64 first;
	int64 second;
} Pair;

static int
compare_pairs(const void *left, const void *right)
{
	const Pair *a = left;
	const Pair *b = right;

	if (a->first != b->first)
		return a->first < b->first ? -1 : 1;
	return (a->second > b->second) - (a->second < b->second);
}

/* The least and greatest of stored rows [start, end); the wrong way round if all are NULL. */
static Pair
bounds_of(const Column *column, uint32 start, uint32 end)
{
	Pair bounds = {PG_INT64_MAX, PG_INT64_MIN};

	for (uint32 i = start; i < end; i++)
		if (!column->values->nulls[column->rows[i]])
		{
			bounds.first = Min(bounds.first, column->values->numbers[column->rows[i]]);
			bounds.second = Max(bounds.second, column->values->numbers[column->rows[i]]);
		}
	return bounds;
}

/* The bits of a typical page's range of values; -1 if statistics tell the pages apart. */
static int
overlapping_width(const Column *column)
{
	int step = CED_PIECES(column->npages, SAMPLED_PAGES);
	Pair pages[SAMPLED_PAGES];
	uint64 spans[SAMPLED_PAGES];
	int count = 0;
	int overlaps = 0;

	for (uint32 start = 0; start < column->nrows; start += step * CED_PAGE_ROWS)
	{
		pages[count] = bounds_of(column, start, Min(start + CED_PAGE_ROWS, column->nrows));
		spans[count] = (uint64) pages[count].second - (uint64) pages[count].first;
		count += pages[count].first <= pages[count].second;
	}
	for (int i = 0; i < count; i++)
	{
		int64 middle = pages[i].first + (int64) (spans[i] / 2);

		for (int j = 0; j < count; j++)
			overlaps += j != i && pages[j].first <= middle && middle <= pages[j].second;
	}
	if (overlaps * step <= FEW_PAGES * count)
		return -1;
	ced_radix_sort(spans, count, 0);
	return ced_bit_width(spans[count / 2]);
}

/* Whether later rows of any series have greater values, give or take some that came late. */
static bool
grows_with_time(const Column *column, const int64 *times)
{
	Pair sample[SAMPLED_ROWS];
	int count = 0;
	int rises = 0;

	for (uint32 i = 0; i < SAMPLED_ROWS; i++)
	{
		uint32 row = murmurhash32(i) % column->nrows;

		if (!column->values->nulls[row])
			sample[count++] = (Pair){times[row], column->values->numbers[row]};
	}
	qsort(sample, count, sizeof(Pair), compare_pairs);
	for (int i = 1; i < count; i++)
		rises += sample[i].second > sample[i - 1].second;
	return rises > SAMPLED_ROWS * 3 / 4;
}

/* Sorts the entries and drops those that repeat.  Returns how many slots are in use. */
static uint32
finish_entries(CedLocatorPlan *plan, uint32 count, int page_bits)
{
	int64 *entries = plan->entries;
	uint32 kept = 1;
	uint32 slots = 1;

	Assert(count > 0);
	ced_radix_sort((uint64 *) entries, count, page_bits);
	for (uint32 i = 1; i < count; i++)
		if (entries[i] != entries[kept - 1])
		{
			slots += entries[i] >> page_bits != entries[kept - 1] >> page_bits;
			entries[kept++] = entries[i];
		}
	plan->locator->count = kept;
	return slots;
}

/* Needs a value that is not NULL.  Returns how many slots are in use. */
static uint32
list_integers(const Column *column, int typical_width, CedLocatorPlan *plan)
{
	int page_bits = ced_locator_page_bits(column->nrows);
	Pair bounds = bounds_of(column, 0, column->nrows);
	int width = ced_bit_width((uint64) bounds.second - (uint64) bounds.first);
	int shift =
		Max(typical_width - ced_bit_width(column->nrows - 1) - SPARE_BITS, width + page_bits - 63);
	uint32 count = 0;

	plan->locator->min = bounds.first;
	plan->locator->max = bounds.second;
	plan->locator->shift = Max(shift, 0);
	for (uint32 i = 0; i < column->nrows; i++)
	{
		uint32 row = column->rows[i];

		if (column->values->nulls[row])
			continue;
		plan->entries[count] =
			ced_locator_entry(plan->locator, page_bits, column->values->numbers[row]) +
			i / CED_PAGE_ROWS;
		count += count == 0 || plan->entries[count] != plan->entries[count - 1];
	}
	return finish_entries(plan, count, page_bits);
}

/* False if there are no strings, or more than "max_count" entries. */
static bool
list_strings(const Column *column, uint64 max_count, CedLocatorPlan *plan)
{
	const CedDictionary *dictionary = &column->values->strings.dictionary;
	int page_bits = ced_locator_page_bits(column->nrows);
	uint16 *seen_on = palloc0(dictionary->count * sizeof(uint16)); /* the last page, plus 1 */
	uint32 count = 0;

	for (uint32 i = 0; i < column->nrows && count <= max_count; i++)
	{
		int64 code = column->values->numbers[column->rows[i]];
		uint32 page = i / CED_PAGE_ROWS;

		if (column->values->nulls[column->rows[i]] || seen_on[code] == page + 1)
			continue;
		seen_on[code] = page + 1;
		plan->entries[count++] = code << page_bits | page;
	}
	pfree(seen_on);
	if (count == 0 || count > max_count)
		return false;

	plan->locator->max = PG_UINT32_MAX;
	plan->locator->shift = 32 - ced_bit_width(count - 1) - SPARE_BITS;
	for (uint32 i = 0; i < count; i++)
	{
		const bytea *entry = ced_dictionary_entry(dictionary, plan->entries[i] >> page_bits);

		plan->entries[i] =
			ced_locator_entry(plan->locator, page_bits,
							  ced_locator_hash(VARDATA(entry), ced_entry_length(entry))) +
			(plan->entries[i] & ((1 << page_bits) - 1));
	}
	finish_entries(plan, count, page_bits);
	return true;
}

static void
begin_plan(const Column *column, size_t max_bytes, CedLocatorPlan *plan)
{
	plan->locator = ced_message_new(&ced__locator__descriptor);
	plan->entries = palloc(column->nrows * sizeof(int64));
	plan->max_bytes = max_bytes;
}

/* Other types are not compared as bytes. */
static bool
plan_strings(const Column *column, bool is_series, size_t size, CedLocatorPlan *plan)
{
	Oid type = column->values->type;
	uint64 distinct = column->values->strings.dictionary.count;

	if ((type != TEXTOID && type != UUIDOID && type != BYTEAOID) || distinct < RARITY)
		return false;
	begin_plan(column, is_series ? SIZE_MAX : size / 2, plan);
	return list_strings(
		column, is_series ? column->nrows : distinct * Max(column->npages / RARITY, 2), plan);
}

static bool
plan_integers(const Column *column, bool is_series, const int64 *times, size_t size,
			  CedLocatorPlan *plan)
{
	Oid type = column->values->type;
	int width;

	if (!is_series &&
		((type != INT4OID && type != INT8OID) || column->values->scale >= 0 ||
		 (size < (size_t) RANDOM_KEY_BYTES * column->nrows && !grows_with_time(column, times))))
		return false;
	width = overlapping_width(column);
	if (width < 0)
		return false;
	begin_plan(column, is_series ? SIZE_MAX : size + column->nrows + column->nrows / 2, plan);
	return list_integers(column, width, plan) >= (is_series ? RARITY : column->nrows * 3 / 4);
}

bool
ced_locator_plan(const CedBatch *batch, const CedLayout *layout, const CedRowOrder *order,
				 int number, size_t size, bool shares_dictionary, CedLocatorPlan *plan)
{
	Column column = {&batch->columns[number], order->rows, batch->nrows,
					 CED_PIECES((int) batch->nrows, CED_PAGE_ROWS)};
	CedKind kind = column.values->kind;
	bool is_series = false;
	bool useful;

	for (int i = 0; i < layout->nseries_columns; i++)
		is_series |= layout->series_columns[i] == (uint32) number;
	if (column.npages < MIN_PAGES || number == layout->time_column || kind == CED_FLOAT)
		return false;

	/* The series index finds numbers and codes, and quickly if it is short or in their order. */
	if (is_series && (kind != CED_BYTES || shares_dictionary) &&
		(order->nseries <= FEW_PAGES * CED_PAGE_ROWS || overlapping_width(&column) < 0))
		return false;

	plan->entries = NULL;
	useful = kind == CED_BYTES
				 ? plan_strings(&column, is_series, size, plan)
				 : plan_integers(&column, is_series, batch->columns[layout->time_column].numbers,
								 size, plan);
	if (useful)
		plan->locator->column = number;
	else if (plan->entries != NULL)
		pfree(plan->entries);
	return useful;
}
