/*
 * parts.c
 *		Decides which segments a scan sees, and opens them for it.
 *
 * The list is kept for the next pass, which has the same snapshot.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "fdw/parts.h"
#include "fleet/fleet.h"
#include "server/background.h"
#include "server/settings.h"
#include "store/fill.h"
#include "store/heat.h"
#include "store/latest.h"
#include "store/segments.h"
#include "store/shipment.h"

static CedSource *
open_part(CedHost *host, const CedPart *part)
{
	const CedParts *parts = (CedParts *) host;

	return ced_store_source(parts->table, &parts->segments->items[part->number], parts->snapshot);
}

static void
note_scanned(CedHost *host, const CedPart *part)
{
	uint32 scans =
		part->is_file && !part->is_cold && part->fills == NULL ? ced_heat_add(&part->id, 1) : 0;

	if (scans == (uint32) ced_hot_threshold &&
		ced_upload_is_wanted(((CedParts *) host)->table->options.sync, scans))
		ced_background_request(CED_TASK_UPLOAD, 0);
}

static void
note_probed(CedHost *host, const CedPart *part)
{
	CedHeat heat = ced_heat_get(&part->id);

	if (heat.cached == part->cached)
		return;
	ced_heat_set_cached(&part->id, part->cached);
	if (!part->cached && ced_upload_is_wanted(((CedParts *) host)->table->options.sync, heat.scans))
		ced_background_request(CED_TASK_UPLOAD, 0);
}

static void
begin_scan(CedParts *parts, bool may_move)
{
	CedHost *host = &parts->host;
	const CedTable *table = parts->table;
	MemoryContext caller = MemoryContextSwitchTo(parts->estate->es_query_cxt);

	PredicateLockRelation(table->rel, parts->snapshot);
	parts->context =
		AllocSetContextCreate(CurrentMemoryContext, "ced segments", ALLOCSET_DEFAULT_SIZES);
	host->open = open_part;
	host->scanned = note_scanned;
	host->probed = note_probed;
	host->progress = ced_activity_begin(CED_JOB_EDGE_SCAN, table->relid, 0);

	if (may_move && table->options.paths == NULL &&
		(ced_placement != CED_PLACE_EDGE || ced_debug_switch_every > 0))
		host->link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	if (host->link != NULL)
		host->table = table->options.sync == CED_SYNC_ARCHIVE
						  ? ced_archive_ref(table)
						  : ced_link_table_ref(table->relid, "");
	MemoryContextSwitchTo(caller);
}

static int32 *
map_columns(CedParts *parts, const CedSegmentInfo *segment)
{
	int32 *map = palloc(list_length(parts->columns) * sizeof(int32));

	for (int i = 0; i < list_length(parts->columns); i++)
	{
		map[i] = ced_segment_find_column(segment, (AttrNumber) list_nth_int(parts->columns, i));
		parts->needs_fills |= map[i] < 0;
	}
	return map;
}

static const Ced__Value **
fills_of(const CedQuery *query, const CedOrigin *origin)
{
	const Ced__Value **fills = palloc(query->spec->n_columns * sizeof(Ced__Value *));

	for (size_t i = 0; i < query->spec->n_columns; i++)
		fills[i] = origin->fills[query->columns[i] - query->table->columns];
	return fills;
}

/* Archives that the filter rules out by their paths or their times are not even listed. */
static CedSegmentList *
list_fleet(CedParts *parts, const CedQuery *query)
{
	CedScan *judge = ced_scan_create(query->spec);
	List *archives = NIL;
	ListCell *cell;

	foreach(cell, ced_fleet_archives(query->table, parts->snapshot))
	{
		CedArchive *archive = lfirst(cell);

		for (uint32 i = 0; i < query->spec->n_columns; i++)
			if (query->columns[i] - query->table->columns == query->table->path_column)
			{
				judge->columns[i].is_constant = true;
				ced_scan_set_fill(judge, i, ced_fleet_path(archive->path));
			}
		if (ced_scan_judge_times(judge, archive->min_time, archive->max_time) != CED_NONE)
			archives = lappend(archives, archive);
		else
		{
			parts->is_filtered = true;
			parts->host.report.counters[CED_SKIPPED_CHUNKS] +=
				IsParallelWorker() ? 0 : archive->chunks;
		}
	}
	return ced_fleet_list(query->table, archives, parts->columns, parts->snapshot, parts->low,
						  parts->high);
}

int64
ced_parts_count(const CedParts *parts)
{
	int64 count = 0;
	ListCell *cell;

	if (parts->table->options.paths == NULL)
		return ced_manifest_list(parts->table->relid, parts->snapshot)->count;
	foreach(cell, ced_fleet_archives(parts->table, parts->snapshot))
		count += ((CedArchive *) lfirst(cell))->segments;
	return count;
}

static CedPartSet *
make_parts(CedParts *parts, const CedQuery *query)
{
	const CedSegmentList *segments = parts->segments;
	CedPart *items =
		MemoryContextAllocHuge(CurrentMemoryContext, segments->count * sizeof(CedPart));

	if (parts->host.nallocated != NULL && parts->host.nshared < segments->count)
		elog(ERROR, "the processes of a parallel scan see different segments");
	for (int i = 0; i < segments->count; i++)
	{
		const CedSegmentInfo *segment = &segments->items[i];
		bool same_columns = i > 0 && segment->attnums == segment[-1].attnums;

		items[i] = (CedPart){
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
			.fills = segment->origin != NULL ? fills_of(query, segment->origin) : NULL,
			.column_map = same_columns ? items[i - 1].column_map : map_columns(parts, segment),
			.deleted = segment->deleted,
			.number = i,
		};
	}
	return ced_part_set_create(&parts->host, items, segments->count);
}

static void
set_fills(const CedParts *parts, const CedQuery *query)
{
	for (size_t i = 0; parts->needs_fills && i < query->spec->n_columns; i++)
		query->spec->columns[i]->fill = query->columns[i]->fill;
}

static void
make_listing(CedParts *parts, const CedQuery *query, List *columns, int64 low, int64 high)
{
	MemoryContext caller;

	MemoryContextReset(parts->context);
	parts->low = low;
	parts->high = high;
	parts->needs_fills = parts->is_filtered = false;
	caller = MemoryContextSwitchTo(parts->context);
	parts->columns = list_copy(columns);
	parts->segments =
		query->table->options.paths != NULL
			? list_fleet(parts, query)
			: ced_manifest_list_range(parts->table->relid, parts->snapshot, low, high);
	parts->excerpts_end = parts->only_latest
							  ? ced_excerpts_substitute(parts->table, parts->segments, low)
							  : PG_INT64_MIN;
	parts->set = make_parts(parts, query);

	/* A column that a segment lacks needs its fill, which is looked up only then. */
	if (parts->needs_fills)
		ced_fill_load(query->table);
	MemoryContextSwitchTo(caller);
}

/* Growing by such a factor, a listing is made only a few times, however many passes follow. */
#define LISTING_GROWTH 16

static void
extend_listing(CedParts *parts, const CedQuery *query, List *columns, int64 low, int64 high)
{
	int128 from = Min(low, parts->low);
	int128 to = Max(high, parts->high);
	int128 margin = Max(to - from, 0) * LISTING_GROWTH;

	if (low <= high && (low < parts->low || high > parts->high))
		make_listing(parts, query, columns, (int64) Max(from - margin, PG_INT64_MIN),
					 (int64) Min(to + margin, PG_INT64_MAX));
}

/* Whether a copied row passes the filter whenever an earlier row of its series does. */
static bool
excerpts_serve(const CedParts *parts, const Ced__ScanSpec *spec)
{
	int64 low;
	int64 high;

	if (parts->excerpts_end == PG_INT64_MIN)
		return true;
	ced_spec_time_bounds(spec, &low, &high);
	return low > high || (high >= parts->excerpts_end && ced_spec_only_bounds_time(spec));
}

void
ced_parts_list(CedParts *parts, const CedQuery *query, bool may_move)
{
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;
	List *columns = NIL;

	if (parts->context == NULL)
		begin_scan(parts, may_move);

	/* EXPLAIN counts the segments that are skipped. */
	if (parts->estate->es_instrument == 0)
		ced_spec_time_bounds(query->spec, &low, &high);
	parts->host.rescanned = parts->segments != NULL;
	for (size_t i = 0; i < query->spec->n_columns; i++)
		columns = lappend_int(columns, query->columns[i]->attnum);

	/* Parallel processes must number the segments alike, whatever each has done before. */
	if (parts->host.rescanned && !parts->is_filtered && parts->host.nallocated == NULL &&
		equal(columns, parts->columns))
		extend_listing(parts, query, columns, low, high);
	else
		make_listing(parts, query, columns, low, high);
	if (!excerpts_serve(parts, query->spec))
	{
		parts->only_latest = false;
		make_listing(parts, query, columns, parts->low, parts->high);
	}
	if (parts->host.rescanned)
		ced_part_set_expect_rereading(parts->set);
	set_fills(parts, query);
}
