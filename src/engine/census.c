/*
 * census.c
 *		Finds series by their keys, in pages and in series indexes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/census.h"
#include "engine/keys.h"

CedCensus *
ced_census_create(const uint32 *columns, int ncolumns, size_t memory_limit)
{
	CedCensus *census = palloc(sizeof(CedCensus));

	*census = (CedCensus){.ncolumns = ncolumns,
						  .columns = columns,
						  .memory_limit = memory_limit,
						  .run_ends = palloc(0),
						  .run_series = palloc(0)};
	ced_dictionary_init(&census->keys);
	initStringInfo(&census->key);
	return census;
}

static inline bool
key_is_of(const CedCensus *census, uint32 series)
{
	const bytea *entry;

	if (series >= ced_census_count(census))
		return false;
	entry = ced_dictionary_entry(&census->keys.dictionary, series);
	return ced_bytes_compare(VARDATA(entry), ced_entry_length(entry), census->key.data,
							 census->key.len) == 0;
}

uint32
ced_census_number(CedCensus *census, CedVector **vectors, int row)
{
	census->key.len = 0;
	for (int i = 0; i < census->ncolumns; i++)
		ced_key_append_row(&census->key, vectors[i], NULL, row);

	/* Devices tend to report in the same order, and then no hash table need be searched. */
	if (key_is_of(census, census->last + 1))
		return ++census->last;

	/* Searching would add the key.  The first series can still be told, and so the next ones. */
	if (ced_dictionary_memory(&census->keys) > census->memory_limit)
		return key_is_of(census, 0) ? census->last = 0 : CED_UNCOUNTED;
	return census->last = ced_dictionary_add(&census->keys, census->key.data, census->key.len);
}

int
ced_census_run_end(const CedCensus *census, CedVector **vectors, const CedRows *rows, int row,
				   int end)
{
	for (int i = 0; i < census->ncolumns; i++)
		end = ced_key_run_end(vectors[i], NULL, rows, row, end);
	return end;
}

/* The place in the segment's index of one of the spec's columns, or -1. */
static int
find_index_column(const CedScan *scan, uint32 column)
{
	const Ced__Footer *footer = scan->segment->footer;

	for (size_t i = 0; i < footer->n_series_columns; i++)
		if ((int32) footer->series_columns[i] == scan->column_map[column] &&
			footer->series_index[i]->type == scan->spec->columns[column]->type)
			return (int) i;
	return -1;
}

static void
read_runs(CedCensus *census, const CedScan *scan, const CedSegment *segment)
{
	const Ced__Footer *footer = segment->footer;
	int ends = census->ncolumns;
	CedColumnReader **readers = palloc((ends + 1) * sizeof(CedColumnReader *));
	CedVector **vectors = palloc((ends + 1) * sizeof(CedVector *));
	int64 start = 0;

	for (int i = 0; i <= ends; i++)
	{
		readers[i] =
			ced_segment_index_column(segment, i < ends ? find_index_column(scan, census->columns[i])
													   : (int) footer->n_series_columns);
		vectors[i] = ced_vector_create(CurrentMemoryContext, readers[i]->column->type);
	}
	for (int page = 0; census->nruns < footer->series_count; page++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i <= ends; i++)
			ced_column_read_page(readers[i], page, vectors[i]);
		for (int row = 0; row < vectors[ends]->nrows; row++)
		{
			int64 end = ced_vector_integer(vectors[ends], row);

			if (end <= start || end > footer->rows ||
				(end == footer->rows) != (census->nruns + 1 == footer->series_count))
				ced_damaged(segment->source->name, "The series index does not fit the rows.");
			census->run_ends[census->nruns] = (uint32) (start = end);
			census->run_series[census->nruns++] = ced_census_number(census, vectors, row);
		}
	}
}

bool
ced_census_read_index(CedCensus *census, CedScan *scan)
{
	/* The segment may stay open for long, so what is read only once must not live in it. */
	CedSegment scratch = *scan->segment;
	size_t size = scratch.footer->series_count * sizeof(uint32);
	MemoryContext caller;

	Assert(census->ncolumns > 0);
	census->nruns = 0;
	for (int i = 0; i < census->ncolumns; i++)
		if (find_index_column(scan, census->columns[i]) < 0)
			return false;
	census->run_ends = repalloc(census->run_ends, size);
	census->run_series = repalloc(census->run_series, size);
	scratch.context = AllocSetContextCreate(scan->context, "ced census", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch.context);
	read_runs(census, scan, &scratch);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch.context);
	return true;
}
