/*
 * parts.c
 *		Decides which segments a scan sees, and opens them for it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "fdw/executor.h"
#include "server/background.h"
#include "server/settings.h"
#include "store/fill.h"
#include "store/heat.h"
#include "store/segments.h"

static CedSource *
open_part(CedHost *host, const CedPart *part)
{
	const CedScanState *state = (CedScanState *) host;

	return ced_store_source(state->table, &state->pass.segments->items[part->number],
							state->snapshot);
}

static bool
should_be_cached(const CedScanState *state, uint32 scans)
{
	CedSyncMode mode = state->table->options.sync;

	return mode == CED_SYNC_ALL || (mode == CED_SYNC_HOT && scans >= (uint32) ced_hot_threshold);
}

static void
note_scanned(CedHost *host, const CedPart *part)
{
	uint32 scans = part->is_file ? ced_heat_add(&part->id, 1) : 0;

	if (scans == (uint32) ced_hot_threshold && should_be_cached((CedScanState *) host, scans))
		ced_background_request(CED_TASK_UPLOAD, 0);
}

static void
note_probed(CedHost *host, const CedPart *part)
{
	CedHeat heat = ced_heat_get(&part->id);

	if (heat.cached == part->cached)
		return;
	ced_heat_set_cached(&part->id, part->cached);
	if (!part->cached && should_be_cached((CedScanState *) host, heat.scans))
		ced_background_request(CED_TASK_UPLOAD, 0);
}

void
ced_parts_init_host(CedScanState *state)
{
	CedHost *host = &state->host;
	const CedTable *table = state->table;

	host->open = open_part;
	host->scanned = note_scanned;
	host->probed = note_probed;
	host->progress = ced_activity_begin(CED_JOB_EDGE_SCAN, table->relid, 0);

	/* The cloud's rows would not say where they are stored. */
	if (!state->plan->is_target && (ced_placement != CED_PLACE_EDGE || ced_debug_switch_every > 0))
		host->link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	if (host->link != NULL)
		host->table = ced_link_table_ref(table->relid, "");
}

/* Returns false if SKIP LOCKED applies. */
static bool
lock_table(CedScanState *state)
{
	const CedPlan *plan = state->plan;

	if (!state->locked)
		state->locked =
			ced_lock_writers(plan->relid, plan->writer_lock, plan->wait_policy == LockWaitBlock);
	if (!state->locked && plan->wait_policy == LockWaitError)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on row in relation \"%s\"",
					   RelationGetRelationName(state->table->rel)));
	return state->locked;
}

/*
 * A scan that locks must see what the previous holder of the lock has done, or
 * it would undo that.  Its own statement's changes stay hidden all the same.
 */
static CedSegmentList *
catch_up(CedScanState *state, CedSegmentList *seen, int64 low, int64 high)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	CedSegmentList *current;

	latest->curcid = state->snapshot->curcid;
	current = ced_manifest_list_range(state->plan->relid, latest, low, high);
	if (ced_manifest_unchanged(seen, current))
	{
		UnregisterSnapshot(latest);
		return seen;
	}
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"));
	state->snapshot = latest;
	return current;
}

static CedSegmentList *
list_segments(CedScanState *state)
{
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;
	CedSegmentList *list;

	/* Parallel workers must number the segments alike, and EXPLAIN counts the skipped ones. */
	if (state->shared == NULL &&
		(state->estate->es_instrument == 0 || state->plan->writer_lock != NoLock))
		ced_spec_time_bounds(state->pass.query->spec, &low, &high);
	if (state->plan->writer_lock != NoLock && !lock_table(state))
		return palloc0(sizeof(CedSegmentList));
	list = ced_manifest_list_range(state->plan->relid, state->snapshot, low, high);
	if (state->plan->writer_lock != NoLock && state->snapshot == state->estate->es_snapshot)
		return catch_up(state, list, low, high);
	return list;
}

/* A column that a segment lacks needs its fill, which is looked up only then. */
static int32 *
map_columns(CedQuery *query, const CedSegmentInfo *segment)
{
	int32 *map = palloc(query->spec->n_columns * sizeof(int32));

	for (size_t i = 0; i < query->spec->n_columns; i++)
	{
		map[i] = ced_segment_find_column(segment, query->columns[i]->attnum);
		if (map[i] < 0)
		{
			ced_fill_load(query->table);
			query->spec->columns[i]->fill = query->columns[i]->fill;
		}
	}
	return map;
}

void
ced_parts_list(CedScanState *state)
{
	CedPass *pass = &state->pass;

	pass->segments = list_segments(state);
	pass->parts =
		MemoryContextAllocHuge(CurrentMemoryContext, pass->segments->count * sizeof(CedPart));
	if (state->shared != NULL && state->shared->nparts != pass->segments->count)
		elog(ERROR, "the processes of a parallel scan see different segments");
	for (int i = 0; i < pass->segments->count; i++)
	{
		const CedSegmentInfo *segment = &pass->segments->items[i];
		bool same_columns = i > 0 && segment->attnums == segment[-1].attnums;

		pass->parts[i] = (CedPart){
			.id = segment->id,
			.size = segment->size,
			.checksum = segment->checksum,
			.nrows = segment->nrows,
			.chunk_rows = segment->chunk_rows,
			.ncolumns = segment->ncolumns,
			.min_time = segment->min_time,
			.max_time = segment->max_time,
			.is_file = segment->file_xid != 0,
			.column_map =
				same_columns ? pass->parts[i - 1].column_map : map_columns(pass->query, segment),
			.deleted = segment->deleted,
			.number = i,
		};
	}
}
