/*
 * series_map.c
 *		Finds series by their keys, in pages and in series indexes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/keys.h"
#include "engine/series_map.h"
#include "format/index.h"

CedSeriesMap *
ced_series_map_create(const uint32 *columns, int ncolumns, size_t memory_limit)
{
	CedSeriesMap *map = palloc(sizeof(CedSeriesMap));

	*map = (CedSeriesMap){.ncolumns = ncolumns,
						  .columns = columns,
						  .vectors = palloc(ncolumns * sizeof(CedVector *)),
						  .memory_limit = memory_limit,
						  .run_ends = palloc(0),
						  .run_series = palloc(0)};
	ced_dictionary_init(&map->keys);
	initStringInfo(&map->key);
	return map;
}

static uint32
number_of(CedSeriesMap *map, CedVector **vectors, int row)
{
	map->key.len = 0;
	for (int i = 0; i < map->ncolumns; i++)
		ced_key_append_row(&map->key, vectors[i], NULL, row);

	/* Devices tend to report in the same order, and then no hash table need be searched. */
	if (ced_key_is_at(&map->keys.dictionary, map->last + 1, map->key.data, map->key.len))
		return ++map->last;

	/* Searching would add the key.  The first series can still be told, and so the next ones. */
	if (ced_dictionary_memory(&map->keys) > map->memory_limit)
		return ced_key_is_at(&map->keys.dictionary, 0, map->key.data, map->key.len) ? map->last = 0
																					: CED_NO_SERIES;
	return map->last = ced_dictionary_add(&map->keys, map->key.data, map->key.len);
}

uint32
ced_series_map_run(CedSeriesMap *map, CedScan *scan, const CedRows *rows, int row, int *end)
{
	*end = CED_PAGE_ROWS;
	for (int i = 0; i < map->ncolumns; i++)
	{
		if (scan != NULL)
			map->vectors[i] = ced_scan_vector(scan, map->columns[i]);
		*end = ced_key_run_end(map->vectors[i], NULL, rows, row, Min(*end, map->vectors[i]->nrows));
	}
	return number_of(map, map->vectors, row);
}

/* The place in the segment's index of one of the spec's columns, or -1. */
static int
find_index_column(const CedScan *scan, uint32 column)
{
	int place = ced_index_find_series(scan->segment, scan->column_map[column]);
	Oid type = place >= 0 ? scan->segment->footer->series_index[place]->type : InvalidOid;

	return type == scan->spec->columns[column]->type ? place : -1;
}

static void
read_runs(CedSeriesMap *map, const CedScan *scan, const CedSegment *segment)
{
	const Ced__Footer *footer = segment->footer;
	CedColumnReader **readers = palloc(map->ncolumns * sizeof(CedColumnReader *));
	CedVector **vectors = palloc(map->ncolumns * sizeof(CedVector *));
	CedColumnReader *ends = ced_segment_index_column(segment, (int) footer->n_series_columns);

	for (int i = 0; i < map->ncolumns; i++)
		readers[i] = ced_segment_index_column(segment, find_index_column(scan, map->columns[i]));
	for (int64 start = 0; map->nruns < footer->series_count;)
	{
		int row = (int) (map->nruns % CED_PAGE_ROWS);
		int64 end = ced_column_integer(ends, map->nruns);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; row == 0 && i < map->ncolumns; i++)
			vectors[i] = ced_column_page(readers[i], map->nruns);
		if (end <= start || end > footer->rows ||
			(end == footer->rows) != (map->nruns + 1 == footer->series_count))
			ced_damaged(segment->source->name, "The series index does not fit the rows.");
		map->run_ends[map->nruns] = (uint32) (start = end);
		map->run_series[map->nruns++] = number_of(map, vectors, row);
	}
}

void
ced_series_map_read_index(CedSeriesMap *map, CedScan *scan)
{
	/* The segment may stay open for long, so what is read only once must not live in it. */
	CedSegment scratch = *scan->segment;
	size_t size = scratch.footer->series_count * sizeof(uint32);
	MemoryContext caller;

	Assert(map->ncolumns > 0);
	map->nruns = 0;
	for (int i = 0; i < map->ncolumns; i++)
		if (find_index_column(scan, map->columns[i]) < 0)
			return;
	map->run_ends = repalloc(map->run_ends, size);
	map->run_series = repalloc(map->run_series, size);
	scratch.context =
		AllocSetContextCreate(scan->context, "ced series index", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch.context);
	read_runs(map, scan, &scratch);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch.context);
}
