/*
 * offload.c
 *		Segments go whole, and keep their rows in the manifest.
 *
 * One that reaches too far across the border is split, and its older part archived anew.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/short_form.h"
#include "lock/lock.h"
#include "server/background.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "store/segments.h"
#include "store/shipment.h"
#include "times/times.h"
#include "upkeep/compact.h"
#include "upkeep/excerpts.h"
#include "upkeep/offload.h"
#include "upkeep/overdue.h"

/* Rows may stay for this share of keep_local longer. */
#define OVERSTAY_SHARE 4

/* Cold segments never merge, so a table gets only this many of each kind of scrap. */
#define MAX_SCRAPS 8

typedef enum Scrap
{
	CRUMB,	/* fills no page */
	STRAYS, /* fills no chunk, and came long overdue among current rows */
	NO_SCRAP
} Scrap;

bool
ced_cold_seems_near(const CedTable *table)
{
	const CedLink *link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	CedHealth health = link != NULL ? ced_link_own_health(link) : (CedHealth){.failures = 1};

	return health.failures == 0;
}

int64
ced_cold_cutoff(const CedTable *table)
{
	return table->options.keep_local != NULL
			   ? ced_time_at(table, ced_instant_ago(table->options.keep_local))
			   : PG_INT64_MIN;
}

/* Once it has the lock, nothing can take the segment out of the archive but its removal here. */
void
ced_offload_move(const CedTable *table, const CedSegmentInfo *segment, const char *bytes)
{
	CedSegmentInfo *now;

	ced_lock_segments(table->relid);
	now = ced_manifest_find(
		ced_manifest_list_range(table->relid, SnapshotSelf, segment->max_time, segment->max_time),
		segment);
	if (now == NULL || ced_is_cold(now) == (bytes == NULL))
		return;
	ced_manifest_remove(table->relid, now, GetCurrentCommandId(true));
	if (bytes != NULL)
		ced_shipment_note_fetch(table->relid, now);
	now->file_xid = CED_COLD;
	ced_manifest_add(table->relid, now, bytes != NULL ? ced_store_bytes(now, bytes, false) : NULL,
					 GetCurrentCommandId(true));
	CommandCounterIncrement();
}

static void
send_away(CedTable *table, List *leaving)
{
	ListCell *cell;

	ced_excerpts_make(table, leaving);
	foreach(cell, leaving)
		ced_offload_move(table, lfirst(cell), NULL);
}

const char *
ced_offload_download(const CedReplica *archive, const CedSegmentInfo *segment)
{
	CedSource *source = ced_replica_open(archive, ced_segment_ref(segment),
										 ced_store_segment_name(archive->name, &segment->id), true);
	const char *stored = source->bytes;

	ced_short_form_expand(source, segment->checksum, CED_MAX_CHUNK_PAGES);
	ced_segment_verify(ced_segment_open(source, segment->checksum), GetDatabaseEncoding());
	return stored;
}

/* A later commit from here lacks only segments that the table has lost too. */
static bool
cloud_has(const CedTable *table, const Ced__Version *own)
{
	Ced__Survey question = CED__SURVEY__INIT;
	Ced__SurveyResult *cloud;

	return ced_cold_seems_near(table) &&
		   ced_replica_ask(ced_replica_of(table, true), &question, &cloud).text == NULL &&
		   ced_shipment_owns_epoch(table->relid, cloud->version->epoch) &&
		   (cloud->version->token == own->token ||
			(cloud->version->sequence > own->sequence &&
			 ced_shipment_commit_age(table->relid, cloud->version->token) >= 0));
}

/*
 * What the archive has, if the cloud confirms that now; otherwise nothing.  In that case the
 * archiver is asked to look, and has maintenance run again once all is well.  The cloud is
 * asked only if a segment that ends by "high" could go.
 */
static CedSegmentSet
confirmed_archive(const CedTable *table, const CedSegmentList *list, int64 high)
{
	CedSegmentSet archive = ced_shipment_list(table, SnapshotSelf);
	bool could_go = false;

	ced_foreach_segment(segment, list)
		could_go |=
			!ced_is_cold(segment) && segment->max_time <= high && ced_set_has(&archive, segment);
	if (!could_go || ced_job_is_troubled("archive", table->relid))
		return (CedSegmentSet){0};
	if (cloud_has(table, &archive.version))
		return archive;
	ced_job_setback(
		MyDatabaseId, "archive", table->relid, CED_PUT_OFF,
		"the cloud has not confirmed that it has the archive, so no rows leave the disk");
	ced_background_request(CED_TASK_ARCHIVE, 0);
	return (CedSegmentSet){0};
}

static void
split(CedTable *table, CedSegmentInfo *segment, int64 cut, Snapshot snapshot)
{
	Assert(!ced_is_cold(segment));
	if (!ced_heat_get(&segment->id).damaged &&
		ced_choose_rewritable(table, &(CedSegmentList){1, segment, snapshot})->count > 0)
		ced_compact_in_background(table, (CedRewrite){list_make1(segment), true, cut}, snapshot);
	CommandCounterIncrement();
}

/* Those of fewer than "rows" rows that have left, or have been split off to leave */
static int
count_small(const CedSegmentList *list, int64 cut, uint32 rows)
{
	int count = 0;

	ced_foreach_segment(segment, list)
		count += segment->nrows < rows && segment->max_time < cut &&
				 (ced_is_cold(segment) || segment->full || segment->nrows >= CED_PAGE_ROWS);
	return count;
}

/* Whether the rows before "cut" had better wait, and merge with others. */
static Scrap
kind_of_scrap(const CedTable *table, const CedSegmentInfo *segment, int64 overdue, int64 cut,
			  Snapshot snapshot)
{
	MemoryContext caller;
	CedTimeReader times;
	int rows = 0;
	int late = 0;

	if (segment->nrows < CED_PAGE_ROWS)
		return segment->full ? NO_SCRAP : CRUMB;
	if (segment->max_time < cut || segment->nrows > CED_FEW_ROWS ||
		ced_heat_get(&segment->id).damaged)
		return NO_SCRAP;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced old rows", ALLOCSET_DEFAULT_SIZES));
	times = ced_time_reader_open(table, segment, snapshot);
	for (int page = 0; page < times.npages; page++)
	{
		const int64 *keys = ced_time_reader_page(&times, page);

		for (int row = 0; row < times.vector->nrows; row++)
		{
			rows += keys[row] < cut;
			late += keys[row] < overdue;
		}
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	if (rows < CED_PAGE_ROWS)
		return CRUMB;
	return late == rows && !segment->full ? STRAYS : NO_SCRAP;
}

/* Sends away the rows of one span of times. */
static void
offload_span(CedTable *table, CedSpan span, Snapshot snapshot)
{
	CedSegmentList *list = ced_manifest_list_range(table->relid, snapshot, span.low, span.high);
	CedSegmentSet archive = confirmed_archive(table, list, span.high);
	int64 overstay = ced_age_length(table->options.keep_local) / OVERSTAY_SHARE;
	int64 overdue =
		ced_time_at(table, ced_saturate((int128) ced_time_instant(table, span.high) - overstay));
	int scraps[] = {[CRUMB] = count_small(list, span.high + 1, CED_PAGE_ROWS),
					[STRAYS] = count_small(list, span.high + 1, CED_FEW_ROWS)};
	List *leaving = NIL;

	ced_foreach_segment(segment, list)
	{
		bool is_due = segment->max_time <= span.high;
		Scrap scrap;

		if (ced_is_cold(segment) || segment->min_time < span.low ||
			(is_due ? !ced_set_has(&archive, segment) : segment->min_time >= overdue))
			continue;
		scrap = kind_of_scrap(table, segment, overdue, span.high + 1, snapshot);
		if (scrap != NO_SCRAP && scraps[scrap]++ >= MAX_SCRAPS)
			continue;
		if (is_due)
			leaving = lappend(leaving, segment);
		else
			split(table, segment, span.high + 1, snapshot);
	}
	send_away(table, leaving);
}

void
ced_apply_keep_local(CedTable *table)
{
	Snapshot snapshot;
	CedSpans old;

	if (table->options.keep_local == NULL || table->options.sync != CED_SYNC_ARCHIVE)
		return;
	ced_revisit_for_age(table->options.keep_local);
	old = ced_times_within(table, ced_instants_older(table->options.keep_local));
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	for (int i = 0; i < old.count; i++)
		offload_span(table, old.items[i], snapshot);
	UnregisterSnapshot(snapshot);
}

static CedKeyRanges
times_in(const CedSpans *times, const CedSegmentInfo *segment)
{
	return ced_key_ranges_within(ced_spans_ranges(times), segment->min_time, segment->max_time);
}

bool
ced_offload_times(CedTable *table, const CedSpans *times, const CedSpans *open, double bytes)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	CedSegmentList *list = ced_manifest_list(table->relid, snapshot);
	CedSegmentSet archive =
		bytes > 0 ? confirmed_archive(table, list, PG_INT64_MAX) : (CedSegmentSet){0};
	List *leaving = NIL;
	bool all = true;

	Assert(table->options.sync == CED_SYNC_ARCHIVE);
	for (CedSegmentInfo *segment = list->items; segment < list->items + list->count && bytes > 0;
		 segment++)
	{
		CedKeyRanges within = times_in(times, segment);

		if (ced_is_cold(segment) || within.count == 0)
			continue;
		bytes -= segment->size;
		if (!ced_set_has(&archive, segment))
			all = false;
		else if (within.bounds[0] > segment->min_time)
			split(table, segment, within.bounds[0], snapshot);
		else if (within.bounds[1] < segment->max_time && times_in(open, segment).count > 0)
			split(table, segment, within.bounds[1] + 1, snapshot);
		else
			leaving = lappend(leaving, segment);
	}
	send_away(table, leaving);
	UnregisterSnapshot(snapshot);
	return all;
}

/* A clock that is set back must not bring the whole archive home. */
List *
ced_offload_to_fetch(const CedTable *table, double room)
{
	CedSpans old = table->options.keep_local != NULL
					   ? ced_times_within(table, ced_instants_once_older(table->options.keep_local))
					   : (CedSpans){0};
	CedSegmentList *list = ced_manifest_list_range(
		table->relid, SnapshotSelf,
		old.count > 0 && old.items[0].low == PG_INT64_MIN ? old.items[0].high + 1 : PG_INT64_MIN,
		PG_INT64_MAX);
	List *wanted = NIL;

	for (int i = list->count - 1; i >= 0; i--)
	{
		CedSegmentInfo *segment = &list->items[i];

		if (ced_is_cold(segment) &&
			!ced_key_ranges_cover(times_in(&old, segment), segment->min_time, segment->max_time) &&
			(room -= segment->size) >= 0)
			wanted = lappend(wanted, segment);
	}
	return wanted;
}
