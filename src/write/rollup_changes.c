/*
 * rollup_changes.c
 *		Reads and writes ced.rollup and ced.change.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "lock/lock.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/restoring.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "write/rollup_changes.h"

#define MAX_FROZEN_SPANS 256

/* Positions of the columns; see the extension's SQL script. */
enum
{
	ROLLUP_SOURCE,
	ROLLUP_RELATION,
	ROLLUP_DEFINITION,
	ROLLUP_ZONE,
	ROLLUP_SHORTEST,
	ROLLUP_LONGEST,
	ROLLUP_FROZEN,
	ROLLUP_SETTLED,
	ROLLUP_SEARCH_PATH,
	ROLLUP_COLUMNS
};

enum
{
	CHANGE_ROLLUP,
	CHANGE_SINCE,
	CHANGE_TIMES,
	CHANGE_KIND,
	CHANGE_REASON,
	CHANGE_COLUMNS
};

/* What a writer needs of its table's rollups.  The relation cache keeps it until they change. */
typedef struct SourceRollups
{
	bool is_rollup; /* the table itself */
	int count;
	CedRollup items[FLEXIBLE_ARRAY_MEMBER]; /* without their pointers */
} SourceRollups;

List *
ced_rollups_of(Oid source, Snapshot snapshot)
{
	List *rollups = NIL;
	CedCatalogScan scan;

	if (!ced_catalog_has("rollup"))
		return NIL;
	snapshot = RegisterSnapshot(snapshot != NULL ? snapshot : GetLatestSnapshot());
	ced_catalog_begin(&scan, "rollup", AccessShareLock, snapshot, source, 0, NULL);
	while (ced_catalog_next(&scan))
	{
		CedRollup *rollup = palloc(sizeof(CedRollup));

		*rollup = (CedRollup){.source = DatumGetObjectId(scan.values[ROLLUP_SOURCE]),
							  .relid = DatumGetObjectId(scan.values[ROLLUP_RELATION]),
							  .view = DatumGetObjectId(scan.values[ROLLUP_DEFINITION]),
							  .zone = TextDatumGetCString(scan.values[ROLLUP_ZONE]),
							  .shortest = DatumGetInt64(scan.values[ROLLUP_SHORTEST]),
							  .longest = DatumGetInt64(scan.values[ROLLUP_LONGEST])};
		rollup->frozen.gap = rollup->settled.gap = rollup->shortest;
		ced_spans_read(&rollup->frozen, scan.values[ROLLUP_FROZEN]);

		/* DDL asks for rollups even before the extension has been updated. */
		if (RelationGetNumberOfAttributes(scan.rel) >= ROLLUP_COLUMNS)
		{
			ced_spans_read(&rollup->settled, scan.values[ROLLUP_SETTLED]);
			rollup->search_path = TextDatumGetCString(scan.values[ROLLUP_SEARCH_PATH]);
		}
		rollups = lappend(rollups, rollup);
	}
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	return rollups;
}

CedRollup *
ced_rollup_find(Oid relid, Snapshot snapshot)
{
	foreach_ptr(CedRollup, rollup, ced_rollups_of(CED_EVERY_OWNER, snapshot))
		if (rollup->relid == relid || rollup->view == relid)
			return rollup;
	return NULL;
}

static void
remove_row(const CedRollup *rollup)
{
	CedCatalogScan scan;

	CommandCounterIncrement();
	ced_catalog_begin(&scan, "rollup", RowExclusiveLock, SnapshotSelf, rollup->source, 0, NULL);
	while (ced_catalog_next(&scan))
		if (DatumGetObjectId(scan.values[ROLLUP_RELATION]) == rollup->relid)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	ced_catalog_end(&scan);
}

/* If there are too many spans, the narrowest gaps between them freeze too. */
static Datum
frozen_datum(CedSpans *frozen)
{
	ced_spans_limit(frozen, MAX_FROZEN_SPANS);
	return ced_spans_datum(frozen);
}

void
ced_rollup_store(CedRollup *rollup)
{
	bool nulls[ROLLUP_COLUMNS] = {false};
	Datum values[ROLLUP_COLUMNS] = {
		ObjectIdGetDatum(rollup->source),
		ObjectIdGetDatum(rollup->relid),
		ObjectIdGetDatum(rollup->view),
		CStringGetTextDatum(rollup->zone),
		Int64GetDatum(rollup->shortest),
		Int64GetDatum(rollup->longest),
		frozen_datum(&rollup->frozen),
		frozen_datum(&rollup->settled),
		CStringGetTextDatum(rollup->search_path != NULL ? rollup->search_path : "")};

	remove_row(rollup);
	ced_catalog_insert("rollup", values, nulls, GetCurrentCommandId(true));
	CommandCounterIncrement();
}

static bool
lock_dropping(Oid source, bool holds)
{
	LOCKTAG tag;

	/* Only advisory locks are released when a session ends.  Users' have 1 or 2 in the last field.
	 */
	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, ced_catalog_oid("rollup", false), source, 0);
	return LockAcquire(&tag, holds ? RowExclusiveLock : ShareLock, holds, !holds) !=
		   LOCKACQUIRE_NOT_AVAIL;
}

void
ced_rollups_hold(Oid source)
{
	lock_dropping(source, true);
}

bool
ced_rollups_may_drop(Oid source)
{
	return lock_dropping(source, false);
}

void
ced_rollups_forget(Oid relid)
{
	const CedRollup *rollup = ced_rollup_find(relid, NULL);

	if (rollup == NULL)
		return;

	/* Nobody may be noting a change, freezing a window or refreshing. */
	LockRelationOid(rollup->source, ShareRowExclusiveLock);
	ced_lock_out_writers(rollup->source);
	ced_lock_out_writers(rollup->relid);
	remove_row(rollup);
	if (ced_catalog_has("change"))
		ced_catalog_delete_all("change", rollup->relid);
	if (ced_catalog_has("fold"))
		ced_catalog_delete_all("fold", rollup->relid);
	CommandCounterIncrement();
	CacheInvalidateRelcacheByRelid(rollup->source);
	CacheInvalidateRelcacheByRelid(rollup->relid);
}

/* A copy, since the cache's may go at any time. */
static SourceRollups *
cached_rollups_of(Relation rel)
{
	SourceRollups *known = rel->rd_amcache;
	size_t size;

	if (known == NULL)
	{
		List *rollups = ced_rollups_of(RelationGetRelid(rel), NULL);
		bool is_rollup = ced_rollup_find(RelationGetRelid(rel), NULL) != NULL;

		known = MemoryContextAllocZero(CacheMemoryContext,
									   offsetof(SourceRollups, items) +
										   list_length(rollups) * sizeof(CedRollup));
		foreach_ptr(CedRollup, rollup, rollups)
			known->items[known->count++] =
				(CedRollup){.relid = rollup->relid, .shortest = rollup->shortest};
		known->is_rollup = is_rollup;
		rel->rd_amcache = known;
	}
	size = offsetof(SourceRollups, items) + known->count * sizeof(CedRollup);
	return known->count > 0 || known->is_rollup ? memcpy(palloc(size), known, size) : NULL;
}

void
ced_changes_add(const CedRollup *rollup, CedChange *change, CommandId cid)
{
	bool nulls[CHANGE_COLUMNS] = {[CHANGE_REASON] = change->reason == NULL};
	Datum values[CHANGE_COLUMNS] = {
		ObjectIdGetDatum(rollup->relid), TimestampTzGetDatum(change->since),
		ced_spans_datum(&change->times), CharGetDatum(change->kind),
		change->reason != NULL ? CStringGetTextDatum(change->reason) : 0};

	Assert((change->reason != NULL) == (strchr(CED_KINDS(CED_HOLDS), change->kind) != NULL));
	if (change->times.count == 0 && change->kind != CED_DUMPED)
		return;
	ced_catalog_insert("change", values, nulls, cid);
	if (change->reason == NULL)
		ced_background_request_at_end(CED_TASK_REFRESH);
}

static void
note(const CedRollup *rollup, CedChangeKind kind, CedSpans *times, CommandId cid)
{
	ced_changes_add(
		rollup,
		&(CedChange){.kind = kind, .times = *times, .since = GetCurrentStatementStartTimestamp()},
		cid);
}

void
ced_changes_add_now(const CedRollup *rollup, CedChangeKind kind, CedSpans *times)
{
	CedSpans copy = ced_spans_copy(times);

	note(rollup, kind, &copy, GetCurrentCommandId(true));
}

/* No gap within a span is as long as a window, so each window that it touches has changed. */
static void
add_times(CedSpans *spans, const CedTable *table, const CedSegmentInfo *segment, const uint64 *rows)
{
	CedTimeReader times = ced_time_reader_open(table, segment, SnapshotSelf);

	for (int page = 0; page < times.npages; page++)
	{
		const CedStats *stats = ced_column_page_stats(times.column, page);
		const int64 *keys;
		CedRows wanted;

		ced_page_live_rows(segment->nrows, page, NULL, &wanted);
		for (int i = 0; rows != NULL && i < CED_PAGE_WORDS && wanted.words[i] != 0; i++)
			wanted.words[i] &= rows[page * CED_PAGE_WORDS + i];
		if (ced_rows_empty(&wanted) ||
			(spans->count > 0 && stats->min >= spans->items[spans->count - 1].low &&
			 stats->max <= spans->items[spans->count - 1].high))
			continue;
		keys = ced_time_reader_page(&times, page);
		ced_foreach_row(row, &wanted)
			ced_spans_add(spans, keys[row], keys[row]);
	}
}

/* Whether a segment's range must stand for its times: it has no such gap, or cannot be read. */
static bool
counts_as_one_span(const CedSegmentInfo *segment, uint64 gap)
{
	return (uint64) segment->max_time - (uint64) segment->min_time <= gap || ced_is_cold(segment) ||
		   ced_heat_get(&segment->id).damaged;
}

void
ced_changes_note(const CedTable *table, const CedSegmentInfo *segment, const uint64 *rows,
				 CommandId cid)
{
	SourceRollups *rollups = cached_rollups_of(table->rel);
	MemoryContext caller;

	if (rollups == NULL)
		return;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced change", ALLOCSET_DEFAULT_SIZES));
	for (const CedRollup *rollup = rollups->items; rollup < rollups->items + rollups->count;
		 rollup++)
	{
		CedSpans spans = {.gap = rollup->shortest};

		if (rows == NULL && counts_as_one_span(segment, spans.gap))
			ced_spans_add(&spans, segment->min_time, segment->max_time);
		else
			add_times(&spans, table, segment, rows);
		note(rollup, ced_is_restoring() ? CED_RESTORED : CED_CHANGED, &spans, cid);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	pfree(rollups);
}

void
ced_changes_note_all(const CedTable *table, const CedSegmentList *list)
{
	const SourceRollups *rollups = cached_rollups_of(table->rel);

	for (int i = 0; rollups != NULL && i < rollups->count; i++)
	{
		CedSpans spans = {0};

		for (int j = 0; j < list->count; j++)
			ced_spans_add(&spans, list->items[j].min_time, list->items[j].max_time);
		ced_changes_add_now(&rollups->items[i], CED_CHANGED, &spans);
	}
}

void
ced_changes_note_written(const CedTable *table, const CedSegmentInfo *segment, CommandId cid)
{
	SourceRollups *rollups = cached_rollups_of(table->rel);
	CedSpans labels = {0};
	MemoryContext caller;

	if (rollups == NULL)
		return;

	/* A refresh is such an operation, and a restore brings the history along. */
	if (rollups->is_rollup && !InSecurityRestrictedOperation() && !ced_is_restoring())
	{
		caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "ced change", ALLOCSET_DEFAULT_SIZES));
		add_times(&labels, table, segment, NULL);
		note(&(CedRollup){.relid = table->relid}, CED_WRITTEN, &labels, cid);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	pfree(rollups);
}

CedSpan
ced_table_range(Oid relid, Snapshot snapshot)
{
	const CedSegmentList *list = ced_manifest_list(relid, snapshot);
	CedSpan range = {PG_INT64_MAX, PG_INT64_MIN};

	ced_foreach_segment(segment, list)
		range = (CedSpan){Min(range.low, segment->min_time), Max(range.high, segment->max_time)};
	return range;
}

void
ced_changes_recount(const CedRollup *rollup)
{
	CedSpans times = ced_spans_of(ced_table_range(rollup->source, SnapshotSelf));

	ced_changes_add_now(rollup, CED_RECOUNT, &times);
}

static bool
next_change(CedCatalogScan *scan, const char *kinds)
{
	while (ced_catalog_next(scan))
	{
		CHECK_FOR_INTERRUPTS();
		if (strchr(kinds, DatumGetChar(scan->values[CHANGE_KIND])) != NULL)
			return true;
	}
	return false;
}

CedChange
ced_changes_read(const CedRollup *rollup, Snapshot snapshot, const char *kinds, bool consume)
{
	CedChange sum = {.kind = kinds[0], .since = DT_NOEND};
	CedSpans joined = {.gap = rollup->shortest};
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "change", consume ? RowExclusiveLock : AccessShareLock, snapshot,
					  rollup->relid, 0, NULL);
	for (; next_change(&scan, kinds); sum.count++)
	{
		/* Pending changes may be millions, and last only until the next refresh. */
		bool is_pending = strchr(CED_KINDS(CED_PENDING), DatumGetChar(scan.values[CHANGE_KIND]));

		ced_spans_read(is_pending ? &joined : &sum.times, scan.values[CHANGE_TIMES]);
		sum.since = Min(sum.since, DatumGetTimestampTz(scan.values[CHANGE_SINCE]));
		if (consume)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}
	ced_catalog_end(&scan);
	ced_spans_pack(&joined);
	ced_spans_add_all(&sum.times, &joined);
	ced_spans_pack(&sum.times);
	return sum;
}

List *
ced_holds_read(const CedRollup *rollup, Snapshot snapshot)
{
	List *holds = NIL;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "change", AccessShareLock, snapshot, rollup->relid, 0, NULL);
	while (next_change(&scan, CED_KINDS(CED_HOLDS)))
	{
		CedChange *hold = palloc(sizeof(CedChange));

		*hold = (CedChange){.kind = DatumGetChar(scan.values[CHANGE_KIND]),
							.since = DatumGetTimestampTz(scan.values[CHANGE_SINCE]),
							.reason = TextDatumGetCString(scan.values[CHANGE_REASON]),
							.count = 1,
							.tid = scan.tuple->t_self};
		ced_spans_read(&hold->times, scan.values[CHANGE_TIMES]);
		holds = lappend(holds, hold);
	}
	ced_catalog_end(&scan);
	return holds;
}

void
ced_hold_release(const CedChange *hold)
{
	ced_catalog_delete_at("change", hold->tid, GetCurrentCommandId(true));
}
