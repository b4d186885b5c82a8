/*
 * choose.c
 *		Groups segments by time, and picks within a group by size.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "format/travel_form.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "store/outbox.h"
#include "store/row_reader.h"
#include "store/shipment.h"
#include "store/stamp.h"
#include "times/ages.h"
#include "upkeep/choose.h"

/*
 * A merge must make a segment this many times larger than any of its sources,
 * or a full one.  Even a row that arrived alone is thus rewritten at most five
 * times, and only the last two of those are in files.
 */
#define GROWTH 16

/* A segment is rewritten once this share of its rows is deleted. */
#define PURGE_SHARE 0.2

#define BINS 256

/* Up to so many rows, a segment needs no file and may reach across any gap. */
#define PACKED_ROWS 8192

static int
by_live_rows(const ListCell *a, const ListCell *b)
{
	return (int) ced_live_rows(lfirst(a)) - (int) ced_live_rows(lfirst(b));
}

static int
by_min_time(const ListCell *a, const ListCell *b)
{
	const CedSegmentInfo *left = lfirst(a);
	const CedSegmentInfo *right = lfirst(b);

	return (left->min_time > right->min_time) - (left->min_time < right->min_time);
}

/* Cuts a list of segments at its wide gaps, and returns the pieces. */
static List *
neighbourhoods(List *segments)
{
	const CedSegmentInfo *first;
	int64 reach;
	uint64 rows = 0;
	double widest = 0;
	int cut = 0;
	ListCell *cell;

	if (segments == NIL)
		return NIL;
	list_sort(segments, by_min_time);
	first = linitial(segments);
	reach = first->max_time;
	foreach(cell, segments)
	{
		const CedSegmentInfo *segment = lfirst(cell);

		if ((double) segment->min_time - (double) reach > widest)
		{
			widest = (double) segment->min_time - (double) reach;
			cut = foreach_current_index(cell);
		}
		reach = Max(reach, segment->max_time);
		rows += ced_live_rows(segment);
	}
	if (rows <= CED_FEW_ROWS ||
		widest <= CED_WIDE_GAP * ((double) reach - (double) first->min_time))
		return list_make1(segments);
	Assert(cut > 0);
	return list_concat(neighbourhoods(list_truncate(list_copy(segments), cut)),
					   neighbourhoods(list_copy_tail(segments, cut)));
}

/* How many from the start of the list make up one segment. */
static int
count_fitting(List *segments, uint32 max_rows)
{
	uint64 rows = 0;
	uint64 bytes = 0;
	ListCell *cell;

	foreach(cell, segments)
	{
		const CedSegmentInfo *segment = lfirst(cell);

		rows += ced_live_rows(segment);
		if (rows > max_rows || bytes > CED_BATCH_BYTES)
			return foreach_current_index(cell);
		bytes += segment->size;
	}
	return list_length(segments);
}

static List *
choose_by_size(List *by_time, uint32 max_rows)
{
	int count = count_fitting(by_time, max_rows);
	uint64 rows = 0;
	List *by_size;
	ListCell *cell;

	/* The oldest fill a segment, which then rests. */
	if (count < list_length(by_time))
		return count > 1 ? list_truncate(list_copy(by_time), count) : NIL;

	by_size = list_copy(by_time);
	list_sort(by_size, by_live_rows);
	count = 0;
	foreach(cell, by_size)
	{
		rows += ced_live_rows(lfirst(cell));
		if (rows >= (uint64) GROWTH * ced_live_rows(lfirst(cell)))
			count = foreach_current_index(cell) + 1;
	}
	return count > 1 ? list_truncate(by_size, count) : NIL;
}

static List *
choose_among(List *segments, uint32 max_rows)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, neighbourhoods(segments))
	{
		List *chosen = choose_by_size(lfirst(cell), max_rows);

		if (list_length(neighbourhoods(chosen)) > 1)
			chosen = choose_among(chosen, max_rows);
		if (chosen != NIL)
			return chosen;
	}
	return NIL;
}

const CedSegmentList *
ced_choose_rewritable(const CedTable *table, const CedSegmentList *list)
{
	CedSegmentList *rest = palloc0(sizeof(CedSegmentList));
	bool may_be_behind = table->options.sync == CED_SYNC_ARCHIVE &&
						 !ced_job_is_working("archive", table->relid) &&
						 (!ced_is_since_start(ced_shipment_read(table).as_of) ||
						  ced_job_is_troubled("archive", table->relid));
	CedSegmentSet settled =
		may_be_behind ? ced_shipment_list(table, list->snapshot) : (CedSegmentSet){0};

	rest->snapshot = list->snapshot;
	ced_foreach_segment(segment, list)
		if (!ced_is_cold(segment) && !ced_set_has(&settled, segment) &&
			(!may_be_behind || ced_is_stamped(&segment->id)))
			*ced_segments_append(rest) = *segment;
	return rest;
}

/*
 * An archive repeats a merge of segments that it has, and never sees the sources of one that it
 * lacks.  Any other merge would have rows sent again.
 */
CedRewrite
ced_choose_next(const CedTable *table, const CedSegmentList *list, int64 expiring)
{
	uint32 max_rows = ced_batch_max_rows(table->ncolumns);
	CedSegmentInfo *alone = NULL;
	CedStages stages = ced_stages_read(table);
	List *small[] = {[CED_UNSENT] = NIL, [CED_ARRIVED] = NIL};
	List *chosen;

	ced_foreach_segment(segment, list)
	{
		CedStage stage = ced_stage_of(&stages, segment);

		if (stage == CED_UNDER_WAY || ced_heat_get(&segment->id).damaged)
			continue;
		if (segment->ndeleted >= segment->nrows * PURGE_SHARE && segment->max_time >= expiring)
			alone = segment;

		/* Added columns make a batch hold fewer rows than when the segment was written. */
		if (!segment->full && ced_live_rows(segment) < max_rows / 2)
			small[stage] = lappend(small[stage], segment);
	}
	if ((chosen = choose_among(small[CED_UNSENT], max_rows)) == NIL)
		chosen = choose_among(small[CED_ARRIVED], max_rows);
	return (CedRewrite){.sources = chosen == NIL && alone != NULL ? list_make1(alone) : chosen};
}

/* Whether the archive is behind, and about to begin the upload of another segment. */
static bool
is_between_uploads(const CedTable *table)
{
	pg_uuid_t started = ced_outbox_read(table->relid).started;

	return ced_job_is_working("archive", table->relid) &&
		   memcmp(&started, &(pg_uuid_t){0}, UUID_LEN) == 0;
}

/* The longer a link takes for one result, the longer and cheaper are the series of the next. */
CedRewrite
ced_choose_unsent(const CedTable *table, const CedSegmentList *list)
{
	CedStages stages = ced_stages_read(table);
	bool is_behind = is_between_uploads(table);
	uint32 max_rows =
		Min(is_behind ? CED_MAX_TRAVEL_VALUES / (uint32) table->ncolumns : PACKED_ROWS,
			ced_batch_max_rows(table->ncolumns));
	List *unsent = NIL;

	ced_foreach_segment(segment, list)
		if ((is_behind ? segment->nrows <= max_rows / 2
					   : segment->size <= CED_SMALL_BYTES && !ced_has_file(segment)) &&
			!segment->full && ced_stage_of(&stages, segment) == CED_UNSENT &&
			!ced_heat_get(&segment->id).damaged)
			unsent = lappend(unsent, segment);
	list_sort(unsent, by_min_time);
	unsent = list_truncate(unsent, count_fitting(unsent, max_rows));
	while (is_behind && list_length(neighbourhoods(unsent)) > 1)
		unsent = linitial(neighbourhoods(unsent));
	return (CedRewrite){.sources = list_length(unsent) > 1 ? unsent : NIL};
}

CedRewrite
ced_choose_own(const CedTable *table, const CedSegmentList *list)
{
	List *own = NIL;

	ced_foreach_segment(segment, list)
		if (segment->own_command < GetCurrentCommandId(false) && segment->file_xid == 0)
			own = lappend(own, segment);
	return (CedRewrite){.sources = choose_among(own, ced_batch_max_rows(table->ncolumns))};
}

/* Deleted rows count too, or retention would make a gap of its own. */
static bool
find_gap(const CedTable *table, const CedSegmentInfo *info, Snapshot snapshot, int64 *end)
{
	CedTimeReader times = ced_time_reader_open(table, info, snapshot);
	uint64 span = (uint64) info->max_time - (uint64) info->min_time;
	int shift = span < BINS ? 0 : pg_leftmost_one_pos64(span) + 1 - pg_leftmost_one_pos32(BINS);
	bool used[BINS] = {false};
	int empty = 0;

	for (int page = 0; page < times.npages; page++)
	{
		const int64 *keys = ced_time_reader_page(&times, page);

		for (int row = 0; row < times.vector->nrows; row++)
			used[(((uint64) keys[row] - (uint64) info->min_time) >> shift) % BINS] = true;
	}
	for (uint64 bin = 0; bin <= span >> shift; empty = used[bin++] ? 0 : empty + 1)
		if (used[bin] && ldexp(empty, shift) > CED_WIDE_GAP * (double) span)
		{
			*end = (int64) ((uint64) info->min_time + (bin << shift));
			return true;
		}
	return false;
}

CedRewrite
ced_choose_split(const CedTable *table, const CedSegmentList *list, int effort)
{
	MemoryContext reading =
		AllocSetContextCreate(CurrentMemoryContext, "ced inspection", ALLOCSET_DEFAULT_SIZES);
	CedRewrite split = {0};

	for (int i = list->count - 1; i >= 0 && effort > 0 && !split.splits; i--)
	{
		CedSegmentInfo *segment = &list->items[i];
		CedHeat heat = ced_heat_get(&segment->id);
		MemoryContext caller;

		if (ced_live_rows(segment) <= CED_FEW_ROWS || heat.inspected || heat.damaged)
			continue;

		/* Beforehand, so that a damaged file is tried only once. */
		ced_heat_set_inspected(&segment->id, true);
		caller = MemoryContextSwitchTo(reading);
		split.splits = find_gap(table, segment, list->snapshot, &split.cut);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reading);
		if (split.splits)
		{
			ced_heat_set_inspected(&segment->id, false);
			split.sources = list_make1(segment);
		}
		effort--;
	}
	MemoryContextDelete(reading);
	return split;
}

static bool
is_clean_file(const CedSegmentInfo *segment)
{
	return segment->file_xid != 0 && segment->ndeleted == 0;
}

/* Everything but the full, clean files; and a lone clean file needs no rewriting either. */
List *
ced_choose_all(const CedSegmentList *list)
{
	List *sources = NIL;
	List *merges = NIL;
	ListCell *cell;

	ced_foreach_segment(segment, list)
		if (!is_clean_file(segment) || !segment->full)
			sources = lappend(sources, segment);
	foreach(cell, neighbourhoods(sources))
		if (list_length(lfirst(cell)) > 1 || !is_clean_file(linitial(lfirst(cell))))
			merges = lappend(merges, lfirst(cell));
	return merges;
}
