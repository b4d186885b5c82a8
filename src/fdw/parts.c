/*
 * parts.c
 *		Decides which segments a scan sees, and opens them for it.
 *
 * The list is kept for the next pass, which has the same snapshot.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "utils/memutils.h"

#include "fdw/executor.h"
#include "server/background.h"
#include "server/settings.h"
#include "store/fill.h"
#include "store/fleet.h"
#include "store/heat.h"
#include "store/segments.h"
#include "store/upload_rule.h"
#include "upkeep/cold.h"

static CedSource *
open_part(CedHost *host, const CedPart *part)
{
	const CedScanState *state = (CedScanState *) host;

	return ced_store_source(state->table, &state->listing.segments->items[part->number],
							state->snapshot);
}

static void
note_scanned(CedHost *host, const CedPart *part)
{
	uint32 scans =
		part->is_file && !part->is_cold && part->fills == NULL ? ced_heat_add(&part->id, 1) : 0;

	if (scans == (uint32) ced_hot_threshold &&
		ced_upload_is_wanted(((CedScanState *) host)->table->options.sync, scans))
		ced_background_request(CED_TASK_UPLOAD, 0);
}

static void
note_probed(CedHost *host, const CedPart *part)
{
	CedHeat heat = ced_heat_get(&part->id);

	if (heat.cached == part->cached)
		return;
	ced_heat_set_cached(&part->id, part->cached);
	if (!part->cached &&
		ced_upload_is_wanted(((CedScanState *) host)->table->options.sync, heat.scans))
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
	if (!state->plan->locks && table->options.paths == NULL &&
		(ced_placement != CED_PLACE_EDGE || ced_debug_switch_every > 0))
		host->link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	if (host->link != NULL)
		host->table = table->options.sync == CED_SYNC_ARCHIVE
						  ? ced_archive_ref(table)
						  : ced_link_table_ref(table->relid, "");
}

static int32 *
map_columns(CedListing *listing, const CedSegmentInfo *segment)
{
	int32 *map = palloc(list_length(listing->columns) * sizeof(int32));

	for (int i = 0; i < list_length(listing->columns); i++)
	{
		map[i] = ced_segment_find_column(segment, (AttrNumber) list_nth_int(listing->columns, i));
		listing->needs_fills |= map[i] < 0;
	}
	return map;
}

static const Ced__Value **
fills_of(const CedScanState *state, const CedOrigin *origin)
{
	const CedQuery *query = state->pass.query;
	const Ced__Value **fills = palloc(query->spec->n_columns * sizeof(Ced__Value *));

	for (size_t i = 0; i < query->spec->n_columns; i++)
		fills[i] = origin->fills[query->columns[i] - query->table->columns];
	return fills;
}

/* Archives that the filter rules out by their paths or their times are not even listed. */
static CedSegmentList *
list_fleet(CedScanState *state)
{
	const CedQuery *query = state->pass.query;
	CedListing *listing = &state->listing;
	CedScan *judge = ced_scan_create(query->spec);
	List *archives = NIL;
	ListCell *cell;

	foreach(cell, ced_fleet_archives(query->table, state->snapshot))
	{
		CedArchive *archive = lfirst(cell);

		for (uint32 i = 0; i < query->spec->n_columns; i++)
			if (query->columns[i] - query->table->columns == query->table->path_column)
			{
				judge->columns[i].is_constant = true;
				ced_scan_set_fill(judge, i, ced_fleet_path(archive));
			}
		if (ced_scan_judge_times(judge, archive->min_time, archive->max_time) != CED_NONE)
			archives = lappend(archives, archive);
		else
		{
			listing->is_filtered = true;
			state->host.report.counters[CED_SKIPPED_CHUNKS] +=
				IsParallelWorker() ? 0 : archive->chunks;
		}
	}
	return ced_fleet_list(query->table, archives, listing->columns, state->snapshot, listing->low,
						  listing->high);
}

int64
ced_parts_count(const CedScanState *state)
{
	int64 count = 0;
	ListCell *cell;

	if (state->table->options.paths == NULL)
		return ced_manifest_list(state->plan->relid, state->snapshot)->count;
	foreach(cell, ced_fleet_archives(state->table, state->snapshot))
		count += ((CedArchive *) lfirst(cell))->segments;
	return count;
}

static CedPartSet *
make_parts(CedScanState *state)
{
	const CedSegmentList *segments = state->listing.segments;
	CedPart *parts =
		MemoryContextAllocHuge(CurrentMemoryContext, segments->count * sizeof(CedPart));

	if (state->shared != NULL && state->shared->nparts < segments->count)
		elog(ERROR, "the processes of a parallel scan see different segments");
	for (int i = 0; i < segments->count; i++)
	{
		const CedSegmentInfo *segment = &segments->items[i];
		bool same_columns = i > 0 && segment->attnums == segment[-1].attnums;

		parts[i] = (CedPart){
			.id = segment->id,
			.size = segment->size,
			.checksum = segment->checksum,
			.nrows = segment->nrows,
			.chunk_rows = segment->chunk_rows,
			.ncolumns = segment->ncolumns,
			.min_time = segment->min_time,
			.max_time = segment->max_time,
			.is_file = segment->file_xid != 0,
			.is_cold = ced_is_cold(segment),
			.fills = segment->origin != NULL ? fills_of(state, segment->origin) : NULL,
			.column_map =
				same_columns ? parts[i - 1].column_map : map_columns(&state->listing, segment),
			.deleted = segment->deleted,
			.number = i,
		};
	}
	return ced_part_set_create(&state->host, parts, segments->count);
}

static void
set_fills(const CedScanState *state)
{
	const CedQuery *query = state->pass.query;

	for (size_t i = 0; state->listing.needs_fills && i < query->spec->n_columns; i++)
		query->spec->columns[i]->fill = query->columns[i]->fill;
}

static void
make_listing(CedScanState *state, int64 low, int64 high)
{
	const CedQuery *query = state->pass.query;
	CedListing *listing = &state->listing;
	MemoryContext caller;

	if (listing->context == NULL)
		listing->context = AllocSetContextCreate(state->estate->es_query_cxt, "ced segments",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(listing->context);
	*listing = (CedListing){.context = listing->context, .low = low, .high = high};
	caller = MemoryContextSwitchTo(listing->context);
	for (size_t i = 0; i < query->spec->n_columns; i++)
		listing->columns = lappend_int(listing->columns, query->columns[i]->attnum);
	listing->segments =
		query->table->options.paths != NULL
			? list_fleet(state)
			: ced_manifest_list_range(state->plan->relid, state->snapshot, low, high);
	listing->parts = make_parts(state);

	/* A column that a segment lacks needs its fill, which is looked up only then. */
	if (listing->needs_fills)
		ced_fill_load(query->table);
	MemoryContextSwitchTo(caller);
	set_fills(state);
}

/* The processes of a parallel scan must number the segments alike, whatever each has done before.
 */
static bool
can_extend_listing(const CedScanState *state)
{
	const CedListing *listing = &state->listing;
	const CedQuery *query = state->pass.query;

	if (listing->segments == NULL || listing->is_filtered || state->shared != NULL ||
		list_length(listing->columns) != (int) query->spec->n_columns)
		return false;
	for (int i = 0; i < list_length(listing->columns); i++)
		if (list_nth_int(listing->columns, i) != query->columns[i]->attnum)
			return false;
	return true;
}

/* Growing by such a factor, a listing is made only a few times, however many passes follow. */
#define LISTING_GROWTH 16

static void
extend_listing(CedScanState *state, int64 low, int64 high)
{
	const CedListing *listing = &state->listing;
	int128 from = Min(low, listing->low);
	int128 to = Max(high, listing->high);
	int128 margin = Max(to - from, 0) * LISTING_GROWTH;

	if (low <= high && (low < listing->low || high > listing->high))
		make_listing(state, (int64) Max(from - margin, PG_INT64_MIN),
					 (int64) Min(to + margin, PG_INT64_MAX));
}

void
ced_parts_list(CedScanState *state)
{
	const CedQuery *query = state->pass.query;
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;

	/* EXPLAIN counts the segments that are skipped. */
	if (state->estate->es_instrument == 0)
		ced_spec_time_bounds(query->spec, &low, &high);
	state->host.rescanned = state->listing.segments != NULL;
	if (can_extend_listing(state))
		extend_listing(state, low, high);
	else
		make_listing(state, low, high);
	if (state->host.rescanned)
		ced_part_set_expect_rereading(state->listing.parts);
	set_fills(state);
}
