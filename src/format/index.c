/*
 * index.c
 *		Searches the series index and the locators.
 */
#include "postgres.h"

#include "format/index.h"
#include "format/locator.h"

/* After this many entries for each page, few pages are left to rule out. */
#define MAX_ENTRIES_PER_PAGE 4

int
ced_index_find_series(const CedSegment *segment, int column)
{
	for (size_t i = 0; i < segment->footer->n_series_columns; i++)
		if (segment->footer->series_columns[i] == (uint32) column)
			return (int) i;
	return -1;
}

int
ced_index_find_locator(const CedSegment *segment, int column)
{
	for (size_t i = 0; i < segment->footer->n_locators; i++)
		if (segment->footer->locators[i]->column == (uint32) column)
			return (int) i;
	return -1;
}

/* The columns of the series index come first, then the locators. */
static CedColumnReader *
open_index(CedSegment *segment, size_t number)
{
	const Ced__Footer *footer = segment->footer;
	const Ced__Locator *locator;
	Ced__Column *column;

	if (segment->indexes == NULL)
		segment->indexes =
			MemoryContextAllocZero(segment->context, (footer->n_series_index + footer->n_locators) *
														 sizeof(CedColumnReader *));
	if (segment->indexes[number] != NULL)
		return segment->indexes[number];

	locator =
		number >= footer->n_series_index ? footer->locators[number - footer->n_series_index] : NULL;
	column = MemoryContextAlloc(segment->context, sizeof(Ced__Column));
	*column = locator != NULL ? *locator->entries : *footer->series_index[number];

	/* Codes are stored as any integers are, and as such need no dictionary. */
	if (ced_type_kind(column->type) == CED_BYTES)
		column->type = INT4OID;
	return segment->indexes[number] = ced_column_open(
			   segment, column, locator != NULL ? locator->count : footer->series_count);
}

static bool
may_hold(CedKeyRanges keys, bool nulls, const CedStats *stats, uint32 nrows)
{
	return (nulls && stats->nvalues < nrows) ||
		   (stats->nvalues > 0 && ced_key_ranges_within(keys, stats->min, stats->max).count > 0);
}

static void
add_rows(const CedSegment *segment, int64 start, int64 end, CedPages *pages)
{
	if (start < 0 || start >= end || end > segment->footer->rows)
		ced_damaged(segment->source->name, "The series index names impossible rows.");
	for (int64 page = start / CED_PAGE_ROWS; page * CED_PAGE_ROWS < end; page++)
		ced_bit_set(pages->words, page);
}

/* The row at which the first series on a page of the index starts. */
static int64
page_start(CedColumnReader *ends, int page)
{
	return page > 0 ? ced_column_page_stats(ends, page - 1)->max : 0;
}

static void
search_series_page(CedSegment *segment, CedColumnReader *index, int page, CedKeyRanges keys,
				   bool nulls, CedPages *pages)
{
	const CedStats *stats = ced_column_page_stats(index, page);
	CedColumnReader *ends = open_index(segment, segment->footer->n_series_columns);
	uint32 nseries = ced_page_rows(index->nrows, page);
	uint32 first = page * CED_PAGE_ROWS;
	CedVector *vector;
	CedRows series;
	CedRows absent;

	if (!may_hold(keys, nulls, stats, nseries))
		return;
	keys = ced_key_ranges_within(keys, stats->min, stats->max);
	if (ced_key_ranges_cover(keys, stats->min, stats->max) && stats->nvalues == nseries)
	{
		int64 start = page_start(ends, page);

		add_rows(segment, start, ced_column_page_stats(ends, page)->max, pages);
		return;
	}

	vector = ced_column_page(index, first);
	series = vector->valid;
	ced_filter_ranges(vector, keys, &series);
	ced_rows_fill(&absent, nulls ? vector->nrows : 0);
	ced_rows_subtract(&absent, &vector->valid);
	ced_rows_unite(&series, &absent);
	ced_foreach_row(row, &series)
		add_rows(segment,
				 row > 0 ? ced_column_integer(ends, first + row - 1) : page_start(ends, page),
				 ced_column_integer(ends, first + row), pages);
}

void
ced_index_series_pages(CedSegment *segment, int number, CedKeyRanges keys, bool nulls,
					   CedPages *pages)
{
	CedColumnReader *index = open_index(segment, number);
	uint32 nrows = index->nrows;
	uint32 chunk_rows = segment->footer->chunk_pages * CED_PAGE_ROWS;

	Assert((size_t) number < segment->footer->n_series_columns);
	for (uint32 start = 0, chunk = 0; start < nrows; start += chunk_rows, chunk++)
	{
		uint32 end = Min(start + chunk_rows, nrows);

		if (may_hold(keys, nulls, ced_column_chunk_stats(index, (int) chunk), end - start))
			for (uint32 row = start; row < end; row += CED_PAGE_ROWS)
				search_series_page(segment, index, (int) (row / CED_PAGE_ROWS), keys, nulls, pages);
	}
}

/* The first of [low, high) whose statistics reach "entry", or "high". */
static int
bisect_stats(CedColumnReader *reader, const CedStats *(*stats)(CedColumnReader *, int), int low,
			 int high, int64 entry)
{
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (stats(reader, middle)->max < entry)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The position of the first entry that is not below "entry". */
static uint32
find_entry(CedColumnReader *reader, int64 entry)
{
	int chunk_pages = (int) reader->segment->footer->chunk_pages;
	int npages = CED_PIECES((int) reader->nrows, CED_PAGE_ROWS);
	int first = chunk_pages * bisect_stats(reader, ced_column_chunk_stats, 0,
										   CED_PIECES(npages, chunk_pages), entry);
	int page =
		bisect_stats(reader, ced_column_page_stats, first, Min(first + chunk_pages, npages), entry);
	uint32 low = Min((uint32) page * CED_PAGE_ROWS, reader->nrows);

	for (uint32 high = Min(low + CED_PAGE_ROWS, reader->nrows); low < high;)
	{
		uint32 middle = (low + high) / 2;

		if (ced_column_integer(reader, middle) < entry)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool
ced_index_locate(CedSegment *segment, int number, CedKeyRanges keys, CedPages *pages)
{
	const Ced__Locator *locator = segment->footer->locators[number];
	int page_bits = ced_locator_page_bits(segment->footer->rows);
	int64 page_mask = (1 << page_bits) - 1; /* below CED_PAGE_ROWS, whatever the entries hold */
	int budget = MAX_ENTRIES_PER_PAGE * CED_PIECES((int) segment->footer->rows, CED_PAGE_ROWS);

	keys = ced_key_ranges_within(keys, locator->min, locator->max);
	for (size_t i = 0; i < keys.count; i++)
	{
		CedColumnReader *index = open_index(segment, segment->footer->n_series_index + number);
		int64 low = ced_locator_entry(locator, page_bits, Max(keys.bounds[2 * i], locator->min));
		int64 high =
			ced_locator_entry(locator, page_bits, Min(keys.bounds[2 * i + 1], locator->max)) |
			page_mask;

		for (uint32 at = find_entry(index, low); at < locator->count; at++)
		{
			int64 entry = ced_column_integer(index, at);

			if (entry > high)
				break;
			if (--budget < 0)
				return false;
			ced_bit_set(pages->words, entry & page_mask);
		}
	}
	return true;
}
