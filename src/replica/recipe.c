/*
 * recipe.c
 *		Tries each recipe before it is sent, and keeps the last, whose upload may take many turns.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/short_form.h"
#include "format/travel_form.h"
#include "link/message.h"
#include "replica/recipe.h"
#include "store/segments.h"

/* A large segment with this many rows of each series is small enough as it is. */
#define LONG_RUN 128

/* A recipe must be shorter than its segment by this share. */
#define LEAST_SAVING 0.05

static MemoryContext last_context = NULL;
static pg_uuid_t last_id;
static Ced__Merge *last_recipe;

static CedBatch *
read_rows(const CedSegment *segment)
{
	CedBatch *batch = ced_batch_like(segment->footer);
	uint32 nrows = segment->footer->rows;

	ced_batch_reserve(batch, nrows);
	for (int i = 0; i < batch->ncolumns; i++)
	{
		CedColumnReader *reader = ced_segment_column(segment, i, batch->columns[i].type);

		for (batch->nrows = 0; batch->nrows < nrows; batch->nrows += CED_PAGE_ROWS)
		{
			CedRows rows;

			CHECK_FOR_INTERRUPTS();
			ced_page_live_rows(nrows, (int) (batch->nrows / CED_PAGE_ROWS), NULL, &rows);
			ced_batch_copy_vector(batch, i, ced_column_page(reader, batch->nrows), &rows);
			if (ced_batch_memory(batch) > CED_BATCH_BYTES + CED_MAX_TRAVEL_VALUES * sizeof(int64))
				return NULL;
		}
	}
	batch->nrows = nrows;
	return batch;
}

static CedLayout
guess_layout(const CedSegmentInfo *info, const CedSegment *segment,
			 const Ced__Description *description)
{
	CedLayout layout = {(int) segment->footer->chunk_pages,
						ced_segment_find_column(info, (AttrNumber) description->time_attnum), 0,
						MemoryContextAlloc(last_context, description->n_series * sizeof(uint32)),
						segment->footer->tight ? CED_TIGHT : CED_QUICK};

	for (size_t i = 0; i < description->n_series; i++)
	{
		int place = ced_segment_find_column(info, (AttrNumber) description->series[i]);

		if (place >= 0)
			layout.series_columns[layout.nseries_columns++] = place;
	}
	return layout;
}

static Ced__Merge *
make_recipe(const CedSegmentInfo *info, const CedSegment *segment,
			const Ced__Description *description)
{
	CedLayout layout = guess_layout(info, segment, description);
	const CedBatch *batch;
	StringInfoData bytes;
	Ced__Merge *recipe;

	if (layout.time_column < 0 || (batch = read_rows(segment)) == NULL ||
		(info->size > CED_SMALL_BYTES &&
		 ced_travel_form_runs(batch, layout.time_column) * LONG_RUN <= batch->nrows))
		return NULL;
	initStringInfo(&bytes);
	if (ced_segment_write(&bytes, batch, &layout) != info->checksum)
		return NULL;
	resetStringInfo(&bytes);
	if (!ced_travel_form_write(&bytes, batch, layout.time_column) ||
		bytes.len > info->size * (1 - LEAST_SAVING))
		return NULL;

	MemoryContextSwitchTo(last_context);
	recipe = ced_message_new(&ced__merge__descriptor);
	recipe->rows = ced_binary(memcpy(palloc(bytes.len), bytes.data, bytes.len), bytes.len);
	recipe->time_column = layout.time_column;
	recipe->n_series_columns = layout.nseries_columns;
	recipe->series_columns = layout.series_columns;
	recipe->chunk_pages = layout.chunk_pages;
	recipe->is_tight = layout.packing == CED_TIGHT;
	recipe->size = info->size;
	recipe->checksum = info->checksum;
	return recipe;
}

Ced__Merge *
ced_recipe_of(const char *table_name, const CedSegmentInfo *segment,
			  const Ced__Description *description, Snapshot snapshot)
{
	if (segment->full || segment->nrows <= CED_MAX_SHORT_ROWS ||
		(uint64) segment->nrows * segment->ncolumns > CED_MAX_TRAVEL_VALUES)
		return NULL;
	if (last_context == NULL)
		last_context = AllocSetContextCreate(TopMemoryContext, "ced recipe", ALLOCSET_SMALL_SIZES);
	if (memcmp(&last_id, &segment->id, UUID_LEN) != 0)
	{
		MemoryContext caller = CurrentMemoryContext;
		MemoryContext work = AllocSetContextCreate(caller, "ced rows", ALLOCSET_DEFAULT_SIZES);
		CedSource *source;

		last_id = (pg_uuid_t){0};
		MemoryContextReset(last_context);
		MemoryContextSwitchTo(work);
		source = ced_store_stored_bytes(table_name, segment, snapshot);
		last_recipe =
			make_recipe(segment, ced_segment_open(source, segment->checksum), description);
		last_id = segment->id;
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(work);
	}
	return last_recipe != NULL ? memcpy(palloc(sizeof(Ced__Merge)), last_recipe, sizeof(Ced__Merge))
							   : NULL;
}
