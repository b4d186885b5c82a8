/*
 * analyze.c
 *		Samples rows for ANALYZE.
 *
 * Like core, we pick pages at random and then rows from those, so the work does
 * not grow with the table.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "executor/executor.h"
#include "utils/sampling.h"
#include "utils/snapmgr.h"

#include "store/row_reader.h"
#include "store/heat.h"
#include "store/segments.h"
#include "upkeep/analyze.h"

/* Rows of one page tend to share a series, so many pages give a few rows each. */
#define ROWS_PER_SAMPLED_PAGE 10

typedef struct Sample
{
	MemoryContext context;
	TupleTableSlot *slot;
	HeapTuple *rows;
	int wanted;
	int count;
	double seen;
	double to_skip;
	ReservoirStateData reservoir;
} Sample;

/* Where the next row goes in the sample, or -1. */
static int
choose_place(Sample *sample)
{
	int place = sample->count;

	if (sample->count < sample->wanted)
		sample->count++;
	else
	{
		if (sample->to_skip < 0)
			sample->to_skip =
				reservoir_get_next_S(&sample->reservoir, sample->seen, sample->wanted);
		place = sample->to_skip-- > 0
					? -1
					: (int) (sample->wanted * sampler_random_fract(&sample->reservoir.randstate));
		if (place >= 0)
			heap_freetuple(sample->rows[place]);
	}
	sample->seen++;
	return place;
}

static void
sample_page(Sample *sample, CedRowReader *reader, int page)
{
	if (!ced_row_reader_load(reader, page))
		return;
	ced_foreach_row(row, &reader->rows)
	{
		int place = choose_place(sample);
		MemoryContext caller;

		if (place < 0)
			continue;
		ced_row_reader_store(reader, row, sample->slot);
		caller = MemoryContextSwitchTo(sample->context);
		sample->rows[place] = ExecCopySlotHeapTuple(sample->slot);
		MemoryContextSwitchTo(caller);
	}
}

static BlockNumber
count_pages(const CedSegmentList *list, double *rows)
{
	uint64 pages = 0;

	*rows = 0;
	for (int i = 0; i < list->count; i++)
	{
		pages += CED_PIECES(list->items[i].nrows, CED_PAGE_ROWS);
		*rows += list->items[i].nrows - list->items[i].ndeleted;
	}
	return (BlockNumber) Min(pages, MaxBlockNumber);
}

static int
sample_rows(Relation rel, int elevel, HeapTuple *rows, int wanted, double *live, double *dead)
{
	CedTable *table = ced_table_describe(rel);
	CedSegmentList *list = ced_manifest_list(table->relid, GetActiveSnapshot());
	Sample sample = {CurrentMemoryContext,
					 MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsVirtual), rows, wanted,
					 .to_skip = -1};
	MemoryContext reading =
		AllocSetContextCreate(sample.context, "ced segment", ALLOCSET_DEFAULT_SIZES);
	const CedSegmentInfo *segment = list->items;
	BlockNumber first_page = 0; /* of that segment */
	CedRowReader *reader = NULL;
	BlockSamplerData pages;

	*dead = 0;
	BlockSampler_Init(&pages, count_pages(list, live), wanted / ROWS_PER_SAMPLED_PAGE + 1,
					  pg_prng_uint32(&pg_global_prng_state));
	reservoir_init_selection_state(&sample.reservoir, wanted);
	MemoryContextSwitchTo(reading);
	while (BlockSampler_HasMore(&pages))
	{
		BlockNumber page = BlockSampler_Next(&pages);

		for (; page - first_page >= CED_PIECES(segment->nrows, CED_PAGE_ROWS); segment++)
		{
			first_page += CED_PIECES(segment->nrows, CED_PAGE_ROWS);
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
	ExecDropSingleTupleTableSlot(sample.slot);

	ereport(elevel, errmsg("\"%s\": table contains %.0f rows, %d rows in sample",
						   RelationGetRelationName(rel), *live, sample.count));
	return sample.count;
}

bool
ced_analyze_table(Relation rel, AcquireSampleRowsFunc *sample, BlockNumber *pages)
{
	CedSegmentList *list = ced_manifest_list(RelationGetRelid(rel), GetActiveSnapshot());
	uint64 bytes = 0;

	for (int i = 0; i < list->count; i++)
		bytes += list->items[i].size;
	*pages = (BlockNumber) CED_PIECES(bytes, BLCKSZ);
	*sample = sample_rows;
	return true;
}
