/*
 * scope.c
 *		Reads the statistics and the values of the rows that a scan has reached.
 */
#include "postgres.h"

#include "engine/scope.h"

#define SLOTS 256

/* Keeps the same page of neighbouring segments in different slots. */
#define READER_STRIDE 61

CedColumnReader *
ced_scan_reader(CedScan *scan, uint32 column)
{
	CedScanColumn *state = &scan->columns[column];

	if (state->reader == NULL && !state->is_constant && scan->column_map[column] >= 0)
		state->reader = ced_segment_column_as(scan->segment, scan->column_map[column],
											  scan->spec->columns[column]->type,
											  ced_scan_column_scale(scan->spec->columns[column]));
	return state->reader;
}

/* Returns whether the fill is NULL.  A string's number is its code, 0. */
static bool
fill_number(const CedScan *scan, uint32 column, int64 *number)
{
	const Ced__Value *fill = scan->columns[column].fill_value;
	bool isnull = fill == NULL || fill->is_null;

	*number =
		isnull || ced_type_kind(scan->spec->columns[column]->type) == CED_BYTES ? 0 : fill->number;
	return isnull;
}

const CedStats *
ced_scan_stats(CedScan *scan, uint32 column)
{
	CedStats *made_up = &scan->columns[column].made_up_stats;
	CedColumnReader *reader;
	int64 key;

	if (scan->supply != NULL)
		return NULL;
	if (scan->scope == CED_SCOPE_TIMES && !scan->columns[column].is_constant)
		return column == CED_TIME_COLUMN ? made_up : NULL;
	reader = ced_scan_reader(scan, column);
	if (reader != NULL && reader->converter != NULL)
		return NULL;
	if (reader != NULL)
		return scan->scope == CED_SCOPE_PAGE ? ced_column_page_stats(reader, scan->page)
											 : ced_column_chunk_stats(reader, scan->chunk);

	made_up->nvalues = fill_number(scan, column, &key) ? 0 : scan->nrows;
	if (ced_type_kind(scan->spec->columns[column]->type) == CED_FLOAT)
		key = ced_float_key(ced_bits_float(key));
	made_up->min = made_up->max = key;
	made_up->sum = CED_NO_SUM;
	return made_up;
}

const CedDictionary *
ced_scan_dictionary(CedScan *scan, uint32 column)
{
	CedColumnReader *reader = ced_scan_reader(scan, column);

	return reader != NULL ? ced_column_dictionary(reader) : &scan->columns[column].fill.dictionary;
}

static inline bool
is_for(const CedPageCache *cache, const CedCachedPage *slot, int page)
{
	return slot->reader_number == cache->reader_number && slot->page == page;
}

static void
assign(const CedPageCache *cache, CedCachedPage *slot, int page)
{
	*slot = (CedCachedPage){cache->reader_number, (int16) page, false, slot->vector};
}

/* The slot that has the page, or is to have it. */
static CedCachedPage *
choose_slot(CedPageCache *cache, Oid type, CedColumnReader *reader, int page)
{
	CedCachedPage *slot;

	/* A reader holds the strings of only one page, unless all share a dictionary. */
	if (is_for(cache, &cache->latest, page) || cache->latest.vector == NULL ||
		(cache->slots == NULL && *cache->vectors_left <= 0) ||
		(ced_type_kind(type) == CED_BYTES && reader->column->dictionary == NULL))
		return &cache->latest;
	if (cache->slots == NULL)
		cache->slots = MemoryContextAllocZero(cache->context, SLOTS * sizeof(CedCachedPage));
	slot = &cache->slots[(page + cache->reader_number * READER_STRIDE) % SLOTS];
	if (!is_for(cache, slot, page))
	{
		assign(cache, slot, page);
		return &cache->latest;
	}
	if (slot->vector == NULL && *cache->vectors_left <= 0)
		return &cache->latest;
	*cache->vectors_left -= slot->vector == NULL;
	return slot;
}

static CedVector *
read_cached(CedPageCache *cache, Oid type, CedColumnReader *reader, int page)
{
	CedCachedPage *slot = choose_slot(cache, type, reader, page);

	Assert(cache->reader_number != 0);
	if (slot->decoded && is_for(cache, slot, page))
		return slot->vector;
	if (slot->vector == NULL)
		slot->vector = ced_vector_create(cache->context, type);
	assign(cache, slot, page);
	ced_column_read_page(reader, page, slot->vector);
	slot->decoded = true;
	return slot->vector;
}

CedVector *
ced_scan_vector(CedScan *scan, uint32 column)
{
	CedScanColumn *state = &scan->columns[column];

	if (state->page == scan->page)
		return state->vector;
	if (state->cache != NULL && ced_scan_reader(scan, column) != NULL)
	{
		state->page = scan->page;
		return state->vector = read_cached(state->cache, scan->spec->columns[column]->type,
										   state->reader, scan->page);
	}
	if (state->own_vector == NULL)
		state->own_vector = ced_vector_create(scan->context, scan->spec->columns[column]->type);
	state->vector = state->own_vector;
	if (ced_scan_reader(scan, column) != NULL)
		ced_column_read_page(state->reader, scan->page, state->vector);
	else
	{
		int64 number;
		bool isnull = fill_number(scan, column, &number);

		ced_vector_set_constant(state->vector, scan->nrows, isnull, number);
		state->vector->dictionary = &state->fill.dictionary;
	}
	state->page = scan->page;
	return state->vector;
}
