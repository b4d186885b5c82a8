/*
 * offload.c
 *		Segments go whole, and keep their rows in the manifest.
 *
 * One that reaches too far across the border is split, and its older part archived anew.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/heat.h"
#include "store/lock.h"
#include "store/shipment.h"
#include "store/times.h"
#include "upkeep/cold.h"
#include "upkeep/compact.h"
#include "upkeep/expire.h"
#include "upkeep/offload.h"

/* Rows may stay for this share of keep_local longer. */
#define OVERSTAY_SHARE 4

/* Once it has the lock, nothing can take the segment out of the archive but its removal here. */
static void
offload(CedTable *table, const CedSegmentInfo *segment)
{
	CedSegmentInfo *now;

	ced_lock_writers(table->relid, ExclusiveLock, true);
	now = ced_manifest_find(
		ced_manifest_list_range(table->relid, SnapshotSelf, segment->max_time, segment->max_time),
		segment);
	if (now == NULL)
		return;
	ced_manifest_remove(table->relid, now, GetCurrentCommandId(true));
	now->file_xid = CED_COLD;
	ced_manifest_add(table->relid, now, NULL, GetCurrentCommandId(true));
	CommandCounterIncrement();
}

/* Asks the cloud only if a segment that ends by "high" could go. */
static CedMarks
trusted_marks(const CedTable *table, const CedSegmentList *list, int64 high)
{
	CedMarks marks = ced_marks_read(table->relid, list->snapshot);

	for (const CedSegmentInfo *segment = list->items; segment < list->items + list->count;
		 segment++)
		if (!ced_is_cold(segment) && segment->max_time <= high && ced_is_archived(marks, segment))
			return ced_cold_confirmed_marks(table);
	return (CedMarks){0};
}

static void
split(CedTable *table, CedSegmentInfo *segment, int64 cut, Snapshot snapshot)
{
	if (!ced_heat_get(&segment->id).damaged &&
		ced_choose_rewritable(table, &(CedSegmentList){1, segment, snapshot})->count > 0)
		ced_compact_in_background(table, (CedRewrite){list_make1(segment), true, cut}, snapshot);
	CommandCounterIncrement();
}

void
ced_apply_keep_local(CedTable *table)
{
	TimestampTz ago =
		table->options.keep_local != NULL ? ced_instant_ago(table->options.keep_local) : DT_NOBEGIN;
	Snapshot snapshot;
	CedSegmentList *list;
	CedMarks marks;
	int64 age;
	int64 cutoff;
	int64 overdue;

	if (ago == DT_NOBEGIN || table->options.sync != CED_SYNC_ARCHIVE)
		return;
	age = GetCurrentTimestamp() - ago;
	cutoff = ced_time_at(table, ago);
	overdue = ced_time_at(table, ago - age / OVERSTAY_SHARE);
	ced_revisit_for_age(age);

	snapshot = RegisterSnapshot(GetLatestSnapshot());
	list = ced_manifest_list_range(table->relid, snapshot, PG_INT64_MIN, cutoff);
	marks = trusted_marks(table, list, cutoff);
	for (CedSegmentInfo *segment = list->items; segment < list->items + list->count; segment++)
		if (ced_is_cold(segment))
			continue;
		else if (segment->max_time < cutoff && ced_is_archived(marks, segment))
			offload(table, segment);
		else if (segment->max_time >= cutoff && segment->min_time < overdue)
			split(table, segment, cutoff, snapshot);
	UnregisterSnapshot(snapshot);
}

static bool
is_newest(const CedSegmentList *list, const CedSegmentInfo *segment)
{
	return segment->max_time == list->items[list->count - 1].max_time;
}

bool
ced_offload_times(CedTable *table, const CedSpans *times, double bytes)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	CedSegmentList *list = ced_manifest_list(table->relid, snapshot);
	CedMarks marks = bytes > 0 ? trusted_marks(table, list, PG_INT64_MAX) : (CedMarks){0};
	bool all = true;

	for (CedSegmentInfo *segment = list->items; segment < list->items + list->count && bytes > 0;
		 segment++)
	{
		CedKeyRanges within =
			ced_key_ranges_within(ced_spans_ranges(times), segment->min_time, segment->max_time);

		if (ced_is_cold(segment) || within.count == 0)
			continue;
		bytes -= segment->size;
		if (!ced_is_archived(marks, segment))
			all = false;
		else if (is_newest(list, segment) && within.bounds[1] < segment->max_time)
			split(table, segment, within.bounds[1] + 1, snapshot);
		else
			offload(table, segment);
	}
	UnregisterSnapshot(snapshot);
	return all;
}

List *
ced_offload_regrets(const CedTable *table, double room)
{
	CedSegmentList *list =
		ced_manifest_list_range(table->relid, SnapshotSelf, ced_cold_cutoff(table), PG_INT64_MAX);
	List *wanted = NIL;

	for (int i = list->count - 1; i >= 0; i--)
		if (ced_is_cold(&list->items[i]) && (room -= list->items[i].size) >= 0)
			wanted = lappend(wanted, &list->items[i]);
	return wanted;
}
