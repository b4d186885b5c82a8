/*
 * replay.c
 *		Reads the sources into a batch as upkeep/compact.c does, or the rows, and writes the
 *segment.
 *
 * The same rows and layout give the same bytes, unless the tiers' libraries compress
 * differently.  The checksum shows that, and the edge then sends the segment itself.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cloud/replay.h"
#include "cloud/request.h"
#include "format/kernels.h"
#include "format/travel_form.h"
#include "store/segments.h"

/* No edge's batch is larger, unless its last page has very long values. */
#define MAX_BATCH_BYTES ((size_t) 96 * 1024 * 1024)

/* Of all sources together, with the rows that are left out */
#define MAX_SOURCE_ROWS (16 * (uint64) CED_MAX_SEGMENT_ROWS)

static void cannot_replay(const char *reason) __attribute__((noreturn));

static void
cannot_replay(const char *reason)
{
	ereport(ERROR, errcode(CED_ERRCODE_MISS),
			errmsg("the cloud cannot repeat the merge: %s", reason));
}

static void
add_rows(CedBatch *batch, const CedSegment *segment, const Ced__MergeSource *source)
{
	uint32 nrows = segment->footer->rows;
	CedColumnReader **readers = palloc(batch->ncolumns * sizeof(CedColumnReader *));
	CedVector **vectors = palloc(batch->ncolumns * sizeof(CedVector *));
	const uint64 *omitted = NULL;

	if (source->omitted.len > 0 &&
		(omitted = ced_message_expand(source->omitted, CED_BITMAP_BYTES(nrows))) == NULL)
		cannot_replay("a list of rows is malformed");
	for (int i = 0; i < batch->ncolumns; i++)
	{
		const CedBatchColumn *column = &batch->columns[i];

		if (segment->footer->n_columns != (size_t) batch->ncolumns ||
			!ced_segment_has_column(segment, i, column->type, column->scale))
			cannot_replay("its sources have different columns");
		readers[i] = ced_segment_column_as(segment, i, column->type, column->scale);
		vectors[i] = ced_vector_create(CurrentMemoryContext, column->type);
	}
	for (int page = 0; page < (int) CED_PIECES(nrows, CED_PAGE_ROWS); page++)
	{
		CedRows rows;
		int count;

		CHECK_FOR_INTERRUPTS();
		ced_page_live_rows(nrows, page, omitted, &rows);
		if ((count = ced_kernels->count(&rows, 0, CED_PAGE_ROWS)) == 0)
			continue;
		if (batch->nrows + count > batch->max_rows)
			cannot_replay("it has too many rows");
		ced_batch_reserve(batch, count);
		for (int i = 0; i < batch->ncolumns; i++)
		{
			ced_column_read_page(readers[i], page, vectors[i]);
			ced_batch_copy_vector(batch, i, vectors[i], &rows);
			if (ced_batch_memory(batch) > MAX_BATCH_BYTES)
				cannot_replay("it takes too much memory");
		}
		batch->nrows += count;
	}
}

static CedBatch *
read_sources(const CedArchive *archive, const Ced__Merge *merge)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext reading =
		AllocSetContextCreate(caller, "ced merge source", ALLOCSET_DEFAULT_SIZES);
	CedBatch *batch = NULL;
	uint64 rows = 0;

	for (size_t i = 0; i < merge->n_sources; i++, MemoryContextReset(reading))
	{
		const Ced__MergeSource *source = merge->sources[i];
		const CedArchived *held = NULL;
		const CedSegment *segment;

		MemoryContextSwitchTo(reading);
		if (source->id.len == UUID_LEN)
			held = ced_archived_find(archive, source->id.data, SnapshotSelf);
		if (held == NULL)
			cannot_replay("the archive lacks one of its sources");
		if ((rows += Max(held->info.nrows, CED_PAGE_ROWS)) > MAX_SOURCE_ROWS)
			cannot_replay("it has too many sources");
		segment = ced_store_open(NULL, &held->info, SnapshotSelf);
		MemoryContextSwitchTo(caller);
		if (batch == NULL)
		{
			batch = ced_batch_like(segment->footer);
			batch->max_rows = Min(CED_MAX_SEGMENT_ROWS,
								  MAX_BATCH_BYTES / sizeof(int64) / Max(batch->ncolumns, 1));
		}
		MemoryContextSwitchTo(reading);
		add_rows(batch, segment, source);
		MemoryContextSwitchTo(caller);
	}
	if (batch == NULL || batch->nrows == 0)
		cannot_replay("it has no rows");
	return batch;
}

static CedLayout
layout_of(const Ced__Merge *merge, const CedBatch *batch)
{
	uint32 ncolumns = batch->ncolumns;
	bool is_possible = merge->chunk_pages >= 1 && merge->chunk_pages <= CED_MAX_CHUNK_PAGES &&
					   merge->time_column < ncolumns && merge->n_series_columns < ncolumns &&
					   batch->columns[merge->time_column].kind == CED_INTEGER;
	bool is_used[CED_MAX_COLUMNS] = {false};

	for (size_t i = 0; is_possible && i < merge->n_series_columns; i++)
	{
		uint32 column = merge->series_columns[i];

		if ((is_possible = column < ncolumns && !is_used[column]))
			is_used[column] = true;
	}
	if (!is_possible ||
		memchr(batch->columns[merge->time_column].nulls, true, batch->nrows) != NULL)
		cannot_replay("its layout is impossible");
	return (CedLayout){(int) merge->chunk_pages, (int) merge->time_column,
					   (int) merge->n_series_columns, merge->series_columns,
					   merge->is_tight ? CED_TIGHT : CED_QUICK};
}

char *
ced_replay(const CedArchive *archive, const Ced__Merge *merge, const CedSegmentInfo *segment)
{
	MemoryContext caller;
	const CedBatch *batch;
	CedLayout layout;
	StringInfoData out;
	uint32 checksum;

	ced_require_known(&merge->base);
	initStringInfo(&out);
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced merge", ALLOCSET_DEFAULT_SIZES));
	batch = merge->rows.len > 0
				? ced_travel_form_read((CedCursor){(char *) merge->rows.data, merge->rows.len,
												   "the rows of a segment"})
				: read_sources(archive, merge);
	layout = layout_of(merge, batch);
	checksum = ced_segment_write(&out, batch, &layout);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	if (checksum != segment->checksum || (uint32) out.len != segment->size)
		cannot_replay("it gives other bytes here");
	return out.data;
}

char *
ced_replay_merge(const CedArchive *archive, const char *message, CedSegmentInfo *segment)
{
	const Ced__Merge *merge = ced_message_unpack(&ced__merge__descriptor, message, segment->size);

	if (merge == NULL || ced_kernels->crc(message, segment->size) != segment->checksum)
		ced_damaged("the merge", "It is malformed, or does not match its checksum.");
	segment->checksum = merge->checksum;
	segment->size = merge->size;
	return ced_replay(archive, merge, segment);
}
