/*
 * analyze.c
 *		Samples rows for ANALYZE.
 *
 * Like core, we pick pages at random and then rows from those, so the work does
 * not grow with the table.  Unlike a heap's, the sampled rows hold their large
 * values, so the sample shrinks to fit maintenance_work_mem.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sampling.h"
#include "utils/snapmgr.h"

#include "fleet/fleet.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "store/segments.h"
#include "plan/analyze.h"

/* Rows of one page tend to share a series, so many pages give a few rows each. */
#define ROWS_PER_SAMPLED_PAGE 10

typedef struct Sample
{
	MemoryContext context;
	MemoryContext row_context;
	TupleTableSlot *slot;
	HeapTuple *rows;
	int wanted;
	int count;
	uint64 seen;
	size_t bytes;
} Sample;

static uint64
random_below(uint64 limit)
{
	return pg_prng_uint64_range(&pg_global_prng_state, 0, limit - 1);
}

static void
discard_random_row(Sample *sample)
{
	HeapTuple *row = &sample->rows[random_below(sample->count)];

	sample->bytes -= GetMemoryChunkSpace(*row);
	heap_freetuple(*row);
	*row = sample->rows[--sample->count];
}

static void
add_row(Sample *sample, CedRowReader *reader, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(sample->row_context);

	if (sample->count == sample->wanted)
		discard_random_row(sample);
	ced_row_reader_store(reader, row, sample->slot);
	MemoryContextSwitchTo(sample->context);
	sample->rows[sample->count] = ExecCopySlotHeapTuple(sample->slot);
	sample->bytes += GetMemoryChunkSpace(sample->rows[sample->count++]);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sample->row_context);

	while (sample->count > 1 && sample->bytes > (size_t) maintenance_work_mem * 1024)
	{
		discard_random_row(sample);
		sample->wanted = sample->count;
	}
}

/* Every row seen so far is equally likely to be in the sample. */
static void
sample_page(Sample *sample, CedRowReader *reader, int page)
{
	if (!ced_row_reader_load(reader, page))
		return;
	ced_foreach_row(row, &reader->rows)
		if (random_below(++sample->seen) < (uint64) sample->wanted)
			add_row(sample, reader, row);
}

/* Cold rows are counted, but not worth the link. */
static BlockNumber
sampled_pages(const CedSegmentInfo *segment)
{
	return ced_is_cold(segment) ? 0 : CED_PIECES(segment->nrows, CED_PAGE_ROWS);
}

static BlockNumber
count_pages(const CedSegmentList *list, double *rows)
{
	uint64 pages = 0;

	*rows = 0;
	for (int i = 0; i < list->count; i++)
	{
		pages += sampled_pages(&list->items[i]);
		*rows += ced_live_rows(&list->items[i]);
	}
	return (BlockNumber) Min(pages, MaxBlockNumber);
}

static CedSegmentList *
list_segments(const CedTable *table)
{
	Snapshot snapshot = GetActiveSnapshot();

	if (table->options.paths == NULL)
		return ced_manifest_list(table->relid, snapshot);
	return ced_fleet_list(table, ced_fleet_archives(table, snapshot), NIL, snapshot, PG_INT64_MIN,
						  PG_INT64_MAX);
}

static int
sample_rows(Relation rel, int elevel, HeapTuple *rows, int wanted, double *live, double *dead)
{
	CedTable *table = ced_table_describe(rel);
	CedSegmentList *list = list_segments(table);
	Sample sample = {.context = CurrentMemoryContext, .rows = rows, .wanted = wanted};
	MemoryContext reading =
		AllocSetContextCreate(sample.context, "ced segment", ALLOCSET_DEFAULT_SIZES);
	const CedSegmentInfo *segment = list->items;
	BlockNumber first_page = 0; /* of that segment */
	CedRowReader *reader = NULL;
	BlockSamplerData pages;

	*dead = 0;
	sample.row_context = AllocSetContextCreate(sample.context, "ced row", ALLOCSET_DEFAULT_SIZES);
	sample.slot = MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsVirtual);
	BlockSampler_Init(&pages, count_pages(list, live), wanted / ROWS_PER_SAMPLED_PAGE + 1,
					  pg_prng_uint32(&pg_global_prng_state));
	MemoryContextSwitchTo(reading);
	while (BlockSampler_HasMore(&pages))
	{
		BlockNumber page = BlockSampler_Next(&pages);

		for (; page - first_page >= sampled_pages(segment); segment++)
		{
			first_page += sampled_pages(segment);
			reader = NULL;
			MemoryContextReset(reading);
		}
		if (reader == NULL && !ced_heat_get(&segment->id).damaged)
			reader = ced_row_reader_open(table, segment, list->snapshot);
		if (reader != NULL)
			sample_page(&sample, reader, (int) (page - first_page));
	}
	MemoryContextSwitchTo(sample.context);
	MemoryContextDelete(reading);
	MemoryContextDelete(sample.row_context);
	ExecDropSingleTupleTableSlot(sample.slot);

	ereport(elevel, errmsg("\"%s\": table contains %.0f rows, %d rows in sample",
						   RelationGetRelationName(rel), *live, sample.count));
	return sample.count;
}

bool
ced_analyze_table(Relation rel, AcquireSampleRowsFunc *sample, BlockNumber *pages)
{
	CedSegmentList *list = list_segments(ced_table_describe(rel));
	uint64 bytes = 0;

	for (int i = 0; i < list->count; i++)
		bytes += list->items[i].size;
	*pages = (BlockNumber) CED_PIECES(bytes, BLCKSZ);
	*sample = sample_rows;
	return true;
}
