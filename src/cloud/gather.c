/*
 * gather.c
 *		Collects kept rows of one shape in a batch, with their lives beside it.
 *
 * A few rows at a time would cost far more than they hold.  So a small result stays open, and
 * the next commit that gathers rows takes it in.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cloud/gather.h"
#include "link/message.h"
#include "store/description.h"
#include "store/segments.h"

#define OPEN_ROWS 8192
#define OPEN_BYTES (64 * 1024)
#define TIGHT_ROWS 65536

struct CedGatherer
{
	CedArchive *archive;
	TimestampTz until;
	List *series;
	MemoryContext context; /* of the rest */

	CedBatch *batch; /* or NULL */
	int16 *attnums;
	Ced__Description *description;
	StringInfoData born; /* an int64 for each row */
	StringInfoData died;
};

CedGatherer *
ced_gatherer_create(CedArchive *archive, TimestampTz until, List *series)
{
	CedGatherer *gatherer = palloc(sizeof(CedGatherer));

	*gatherer = (CedGatherer){.archive = archive,
							  .until = until,
							  .series = series,
							  .context = AllocSetContextCreate(
								  CurrentMemoryContext, "ced kept rows", ALLOCSET_DEFAULT_SIZES)};
	return gatherer;
}

static CedLayout
layout_for(const CedGatherer *gatherer, const CedSegmentInfo *segment)
{
	CedLayout layout = {CED_MAX_CHUNK_PAGES, ced_segment_find_column(segment, segment->time_attnum),
						0, palloc(list_length(gatherer->series) * sizeof(uint32)),
						segment->nrows <= TIGHT_ROWS ? CED_TIGHT : CED_QUICK};
	ListCell *cell;

	foreach(cell, gatherer->series)
	{
		int place = ced_segment_find_column(segment, (AttrNumber) lfirst_int(cell));

		if (place >= 0 && place != layout.time_column)
			layout.series_columns[layout.nseries_columns++] = place;
	}
	return layout;
}

static CedSegmentInfo
write_batch(const CedGatherer *gatherer, uint32 *places)
{
	const CedBatch *batch = gatherer->batch;
	CedSegmentInfo info = {.min_time = PG_INT64_MAX,
						   .max_time = PG_INT64_MIN,
						   .nrows = batch->nrows,
						   .chunk_rows = CED_MAX_CHUNK_PAGES * CED_PAGE_ROWS,
						   .time_attnum = (AttrNumber) gatherer->description->time_attnum,
						   .ncolumns = batch->ncolumns,
						   .attnums = gatherer->attnums};
	CedLayout layout = layout_for(gatherer, &info);
	StringInfoData bytes;

	Assert(layout.time_column >= 0);
	if (!pg_strong_random(&info.id, sizeof(info.id)))
		elog(ERROR, "could not generate a random segment id");
	for (uint32 row = 0; row < batch->nrows; row++)
	{
		info.min_time = Min(info.min_time, batch->columns[layout.time_column].numbers[row]);
		info.max_time = Max(info.max_time, batch->columns[layout.time_column].numbers[row]);
	}
	initStringInfo(&bytes);
	info.checksum = ced_segment_write_placing(&bytes, batch, &layout, places);
	info.size = bytes.len;
	info.bytes = ced_store_bytes(&info, bytes.data, false);
	return info;
}

static void
store_batch(CedGatherer *gatherer)
{
	MemoryContext caller = MemoryContextSwitchTo(gatherer->context);
	uint32 nrows = gatherer->batch != NULL ? gatherer->batch->nrows : 0;

	if (nrows > 0)
	{
		uint32 *places = palloc(nrows * sizeof(uint32));
		CedLives lives = ced_lives_read(NULL, nrows);
		CedArchived kept = {.info = write_batch(gatherer, places)};

		for (uint32 row = 0; row < nrows; row++)
		{
			lives.born[places[row]] = ((int64 *) gatherer->born.data)[row];
			lives.died[places[row]] = ((int64 *) gatherer->died.data)[row];
		}
		kept.expires = nrows < OPEN_ROWS && kept.info.size < OPEN_BYTES ? CED_KEPT_OPEN : CED_KEPT;
		kept.past = ced_lives_write(&lives);
		kept.past->description = gatherer->description;
		ced_archived_add(gatherer->archive, &kept, kept.info.bytes);
	}
	MemoryContextReset(MemoryContextSwitchTo(caller));
	gatherer->batch = NULL;
}

static StringInfoData
packed(const Ced__Description *description)
{
	StringInfoData bytes;

	initStringInfo(&bytes);
	ced_message_append(&bytes, &ced_past_description(description)->base);
	return bytes;
}

static bool
fits(const CedGatherer *gatherer, const CedSegmentInfo *info, const CedSegment *segment,
	 const Ced__Description *description)
{
	const CedBatch *batch = gatherer->batch;
	StringInfoData own = packed(gatherer->description);
	StringInfoData other = packed(description);
	bool is_alike = ced_bytes_compare(own.data, own.len, other.data, other.len) == 0 &&
					ced_bytes_compare(gatherer->attnums, batch->ncolumns * sizeof(int16),
									  info->attnums, info->ncolumns * sizeof(int16)) == 0;

	for (int i = 0; is_alike && i < batch->ncolumns; i++)
		is_alike = segment->footer->columns[i]->type == batch->columns[i].type &&
				   ced_column_scale(segment->footer->columns[i]) == batch->columns[i].scale;
	return is_alike;
}

static void
begin_batch(CedGatherer *gatherer, const CedSegmentInfo *info, const CedSegment *segment,
			const Ced__Description *description)
{
	StringInfoData bytes = packed(description);
	size_t size = info->ncolumns * sizeof(int16);
	MemoryContext caller = MemoryContextSwitchTo(gatherer->context);

	gatherer->batch = ced_batch_like(segment->footer);
	gatherer->attnums = memcpy(palloc(size), info->attnums, size);
	gatherer->description =
		ced_message_unpack(&ced__description__descriptor, bytes.data, bytes.len);
	initStringInfo(&gatherer->born);
	initStringInfo(&gatherer->died);
	MemoryContextSwitchTo(caller);
}

void
ced_gatherer_add(CedGatherer *gatherer, const CedSegmentInfo *info,
				 const Ced__Description *description, const CedLives *lives)
{
	const CedSegment *segment = ced_store_open(NULL, info, SnapshotSelf);
	CedColumnReader **readers = palloc(info->ncolumns * sizeof(CedColumnReader *));
	CedVector **vectors = palloc(info->ncolumns * sizeof(CedVector *));

	if (gatherer->batch != NULL && !fits(gatherer, info, segment, description))
		store_batch(gatherer);
	for (int i = 0; i < info->ncolumns; i++)
	{
		readers[i] = ced_segment_column(segment, i, segment->footer->columns[i]->type);
		vectors[i] = ced_vector_create(CurrentMemoryContext, segment->footer->columns[i]->type);
	}
	for (uint32 first = 0; first < info->nrows; first += CED_PAGE_ROWS)
	{
		CedRows rows = {0};
		uint32 count = 0;

		CHECK_FOR_INTERRUPTS();
		for (uint32 row = first; row < Min(first + CED_PAGE_ROWS, info->nrows); row++)
			if (lives->died[row] != 0)
			{
				ced_bit_set(rows.words, row - first);
				count++;
			}
		if (count == 0)
			continue;
		if (gatherer->batch != NULL && (ced_batch_full(gatherer->batch) ||
										gatherer->batch->nrows + count > gatherer->batch->max_rows))
			store_batch(gatherer);
		if (gatherer->batch == NULL)
			begin_batch(gatherer, info, segment, description);
		ced_batch_reserve(gatherer->batch, count);
		for (int i = 0; i < info->ncolumns; i++)
		{
			ced_column_read_page(readers[i], (int) (first / CED_PAGE_ROWS), vectors[i]);
			ced_batch_copy_vector(gatherer->batch, i, vectors[i], &rows);
		}
		gatherer->batch->nrows += count;
		ced_foreach_row(row, &rows)
		{
			CED_APPEND(&gatherer->born, lives->born[first + row]);
			CED_APPEND(&gatherer->died, lives->died[first + row]);
		}
	}
}

void
ced_gatherer_finish(CedGatherer *gatherer)
{
	CedArchive *archive = gatherer->archive;
	ListCell *cell;

	foreach(cell, gatherer->batch != NULL ? ced_archived_open(archive) : NIL)
	{
		const CedArchived *open = lfirst(cell);
		const Ced__Description *description = open->past->description;
		CedLives lives = ced_lives_read(open->past, open->info.nrows);
		TimestampTz forgotten = ced_lives_forget(&lives, gatherer->until);

		if (gatherer->batch == NULL ||
			!fits(gatherer, &open->info, ced_store_open(NULL, &open->info, SnapshotSelf),
				  description))
			continue;
		archive->lost_mark = Max(archive->lost_mark, forgotten);
		ced_gatherer_add(gatherer, &open->info, description, &lives);
		ced_archived_remove(archive, open);
	}
	store_batch(gatherer);
	MemoryContextDelete(gatherer->context);
	CommandCounterIncrement();
}
