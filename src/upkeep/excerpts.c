/*
 * excerpts.c
 *		Makes, shrinks and repairs excerpts, all in one walk from the newest cold segment back.
 *
 * An excerpt relies only on later ones, so those are final when the walk reaches it.  Its rows
 * are chosen from its own if it is sound, and else from the segment.  Of a segment whose series
 * all have later rows, only the series index is read.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/filter.h"
#include "engine/scan.h"
#include "engine/series_map.h"
#include "link/message.h"
#include "store/fill.h"
#include "store/heat.h"
#include "store/latest.h"
#include "store/row_reader.h"
#include "store/segments.h"
#include "upkeep/excerpts.h"

/* A table's excerpts take this share of its cap, within these bounds. */
#define CAP_SHARE 16
#define MIN_BYTES ((int64) 64 * 1024)
#define MAX_BYTES ((int64) 16 * 1024 * 1024)

/* Cold segments that one transaction reads */
#define MAX_DOWNLOADS 64

typedef struct Series
{
	int64 copied; /* the latest time in the excerpts so far */
	int64 found;  /* in the segment at hand */
} Series;

typedef struct Row
{
	uint32 number;
	uint32 series;
	int64 time;
} Row;

typedef struct Rows
{
	Row *items;
	uint32 count;
} Rows;

typedef struct Walk
{
	CedTable *table;
	Snapshot snapshot;
	MemoryContext context;
	CedScan *scan; /* of the time column, and then the series columns */
	CedSeriesMap *map;
	Series *series; /* by the map's numbers */
	uint32 nseries;
	List *lost; /* Rows that have left the excerpts, and that earlier ones may rely on */

	int64 room; /* bytes */
	int downloads_left;
	bool is_done;
} Walk;

static const CedTableColumn *
key_column(const CedTable *table, int key)
{
	return key == 0 ? ced_table_time_column(table)
					: &table->columns[table->layout.series_columns[key - 1]];
}

static void
prepare_scan(Walk *walk)
{
	int nseries = walk->table->layout.nseries_columns;
	Ced__ScanSpec *spec = ced_message_new(&ced__scan_spec__descriptor);
	uint32 *columns = palloc(nseries * sizeof(uint32));

	spec->n_columns = nseries + 1;
	spec->columns = palloc(spec->n_columns * sizeof(Ced__ScanColumn *));
	for (int key = 0; key <= nseries; key++)
	{
		const CedTableColumn *column = key_column(walk->table, key);

		spec->columns[key] = ced_message_new(&ced__scan_column__descriptor);
		spec->columns[key]->type = column->codec.type;
		spec->columns[key]->decimal = column->codec.scale + 1;
		spec->columns[key]->fill = column->fill;
	}
	for (int i = 0; i < nseries; i++)
		columns[i] = i + 1;
	walk->scan = ced_scan_create(spec);
	walk->map = ced_series_map_create(columns, nseries, SIZE_MAX);
	walk->series = palloc(0);
}

static Series *
series_at(Walk *walk, uint32 number)
{
	if (number >= walk->nseries)
	{
		uint32 count = Max(2 * walk->nseries, number + 1);

		walk->series = repalloc_huge(walk->series, count * sizeof(Series));
		while (walk->nseries < count)
			walk->series[walk->nseries++] = (Series){PG_INT64_MIN, PG_INT64_MIN};
	}
	return &walk->series[number];
}

static bool
may_improve(Walk *walk, uint32 number, int64 end)
{
	const Series *series = series_at(walk, number);

	return series->copied <= end &&
		   series->found <= ced_scan_stats(walk->scan, CED_TIME_COLUMN)->max;
}

/* By the series index and the statistics: whether the scan's page may have a row to choose. */
static bool
is_promising(Walk *walk, int64 end)
{
	const CedSeriesMap *map = walk->map;
	CedScan *scan = walk->scan;

	if (map->ncolumns == 0)
		return may_improve(walk, 0, end);
	for (uint32 run = ced_count_up_to(map->run_ends, map->nruns, scan->first_row); run < map->nruns;
		 run++)
	{
		if (may_improve(walk, map->run_series[run], end))
			return true;
		if (map->run_ends[run] >= scan->first_row + scan->nrows)
			return false;
	}
	return true;
}

static void
search_page(Walk *walk, int64 end, Rows *rows)
{
	CedScan *scan = walk->scan;
	CedVector *times = ced_scan_vector(scan, CED_TIME_COLUMN);
	int run_end;

	for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, run_end))
	{
		uint32 number = ced_series_map_run(walk->map, scan, &scan->keep, row, &run_end);
		Series *series = series_at(walk, number);
		int64 time;

		run_end = Min(run_end, scan->nrows);
		time = ced_vector_extreme(times, &scan->keep, row, run_end, true);
		if (series->copied > end || time < series->found)
			continue;
		series->found = time;
		for (; row < run_end; row = ced_rows_next(&scan->keep, row + 1))
			if (ced_vector_integer(times, row) == time)
				rows->items[rows->count++] = (Row){scan->first_row + row, number, time};
	}
}

static int
by_number(const void *a, const void *b)
{
	return (int) ((const Row *) a)->number - (int) ((const Row *) b)->number;
}

/* In stored order, the latest rows of each series of which no row after "end" has been copied. */
static Rows
choose_rows(Walk *walk, CedSegment *segment, const CedSegmentInfo *info, int64 end)
{
	CedScan *scan = walk->scan;
	int32 *column_map = palloc(scan->spec->n_columns * sizeof(int32));
	Rows found = {.items = palloc(info->nrows * sizeof(Row))};
	Rows chosen = {.items = found.items};
	MemoryContext caller = MemoryContextSwitchTo(walk->context);

	for (size_t key = 0; key < scan->spec->n_columns; key++)
		column_map[key] = ced_segment_find_column(info, key_column(walk->table, (int) key)->attnum);
	ced_scan_bind(scan, segment, column_map, info->deleted);
	if (walk->map->ncolumns > 0)
		ced_series_map_read_index(walk->map, scan);
	for (int step = segment->nchunks - 1; step >= 0; step--)
		for (ced_scan_enter_chunk(scan, step); ced_scan_next_page(scan);)
			if (is_promising(walk, end))
				search_page(walk, end, &found);
	MemoryContextSwitchTo(caller);

	for (uint32 i = 0; i < found.count; i++)
		if (found.items[i].time == walk->series[found.items[i].series].found)
			chosen.items[chosen.count++] = found.items[i];
	for (uint32 i = 0; i < chosen.count; i++)
		walk->series[chosen.items[i].series].found = PG_INT64_MIN;
	qsort(chosen.items, chosen.count, sizeof(Row), by_number);
	return chosen;
}

/* Takes note of the excerpt's rows in the bitmap, or of all. */
static void
note_lost(Walk *walk, const CedExcerpt *excerpt, const uint64 *lost)
{
	CedSegmentInfo info = excerpt->copy;
	MemoryContext caller;
	Rows rows;

	if (info.nrows == 0)
		return;
	info.deleted = palloc0(CED_BITMAP_BYTES(info.nrows));
	for (uint32 i = 0; lost != NULL && i < CED_PIECES(info.nrows, 64); i++)
		info.deleted[i] = ~lost[i];
	rows =
		choose_rows(walk, ced_store_open(walk->table, &info, walk->snapshot), &info, info.max_time);
	caller = MemoryContextSwitchTo(walk->context);
	for (uint32 i = 0; i < rows.count; i++)
		walk->lost = lappend(walk->lost, memcpy(palloc(sizeof(Row)), &rows.items[i], sizeof(Row)));
	MemoryContextSwitchTo(caller);
}

/* Whether the excerpt of a segment that ends then may lack a series for the sake of a lost row. */
static bool
relies_on_lost(Walk *walk, int64 end)
{
	for (int i = list_length(walk->lost) - 1; i >= 0; i--)
	{
		const Row *row = list_nth(walk->lost, i);

		if (walk->series[row->series].copied <= end && row->time > end)
			return true;
		if (walk->series[row->series].copied > end && i == list_length(walk->lost) - 1)
			walk->lost = list_delete_last(walk->lost);
	}
	return false;
}

/* NULL if they are too many for a segment. */
static CedBatch *
fetch_rows(CedTable *table, CedSegment *segment, const CedSegmentInfo *info, Rows rows)
{
	CedBatch *batch = ced_store_new_batch(table);
	int *map = palloc(table->ncolumns * sizeof(int));
	CedRowReader *reader;

	for (int i = 0; i < table->ncolumns; i++)
		map[i] = ced_segment_find_column(info, table->columns[i].attnum);
	reader = ced_row_reader_create(table, segment, map, NULL);
	for (uint32 next = 0; next < rows.count; batch->nrows = next)
	{
		uint32 page = rows.items[next].number / CED_PAGE_ROWS;
		CedRows wanted = {{0}};

		if (ced_batch_full(batch))
			return NULL;
		for (; next < rows.count && rows.items[next].number / CED_PAGE_ROWS == page; next++)
			ced_bit_set(wanted.words, rows.items[next].number % CED_PAGE_ROWS);
		ced_row_reader_load(reader, (int) page);
		ced_batch_reserve(batch, next - batch->nrows);
		for (int i = 0; i < table->ncolumns; i++)
			ced_batch_copy_vector(batch, i, reader->vectors[i], &wanted);
	}
	return batch;
}

/* Gives an excerpt these rows.  "old_origins" is set if they are numbered as in another excerpt. */
static void
fill(const CedTable *table, CedExcerpt *excerpt, const CedBatch *batch, Rows rows,
	 const bytea *old_origins)
{
	CedSegmentInfo *copy = &excerpt->copy;
	const uint32 *old = old_origins != NULL
							? (uint32 *) VARDATA(DatumGetByteaP(PointerGetDatum(old_origins)))
							: NULL;
	uint32 *places = palloc(rows.count * sizeof(uint32));
	uint32 *origins = palloc(rows.count * sizeof(uint32));
	int16 *attnums = palloc(table->ncolumns * sizeof(int16));
	CedLayout layout = table->layout;
	StringInfoData bytes;

	Assert(batch->nrows == rows.count);
	initStringInfo(&bytes);
	layout.packing = CED_QUICK;
	copy->checksum = ced_segment_write_placing(&bytes, batch, &layout, places);
	copy->bytes = cstring_to_text_with_len(bytes.data, bytes.len);
	copy->size = bytes.len;
	copy->nrows = rows.count;
	copy->chunk_rows = layout.chunk_pages * CED_PAGE_ROWS;
	copy->ncolumns = table->ncolumns;
	copy->attnums = attnums;
	for (int i = 0; i < table->ncolumns; i++)
		attnums[i] = table->columns[i].attnum;
	for (uint32 i = 0; i < rows.count; i++)
		origins[places[i]] = old != NULL ? old[rows.items[i].number] : rows.items[i].number;
	excerpt->origins = cstring_to_text_with_len((char *) origins, (int) (rows.count * 4));
}

static bool
take_room(Walk *walk, const CedExcerpt *excerpt)
{
	walk->room -= excerpt->copy.size + (int64) excerpt->copy.nrows * (int64) sizeof(uint32);
	return walk->room >= 0;
}

/*
 * Chooses the rows of "fresh" from "source", which is the original or else the rest of "old".
 * Returns false if "old" is just as good.
 */
static bool
choose_excerpt(Walk *walk, CedExcerpt *fresh, const CedSegmentInfo *source, const CedExcerpt *old)
{
	CedSegment *segment =
		source->nrows > 0 ? ced_store_open(walk->table, source, walk->snapshot) : NULL;
	Rows rows = segment != NULL ? choose_rows(walk, segment, source, source->max_time) : (Rows){0};
	bool is_same = old != NULL && old->state == fresh->state && rows.count == old->copy.nrows;
	CedBatch *batch;

	for (uint32 i = 0; i < rows.count; i++)
	{
		Series *series = &walk->series[rows.items[i].series];

		series->copied = Max(series->copied, rows.items[i].time);
	}
	if (is_same)
		return !take_room(walk, old);
	if (rows.count > 0 && (batch = fetch_rows(walk->table, segment, source, rows)) != NULL)
		fill(walk->table, fresh, batch, rows, old != NULL ? old->origins : NULL);
	else if (rows.count > 0)
		walk->room = -1;
	take_room(walk, fresh);
	return true;
}

static void
read_original(Walk *walk, CedExcerpt *fresh, const CedSegmentInfo *original)
{
	walk->downloads_left -= ced_is_cold(original);
	if (original->deleted != NULL)
		fresh->deleted = cstring_to_text_with_len((char *) original->deleted,
												  (int) CED_BITMAP_BYTES(original->nrows));
	PG_TRY();
	{
		choose_excerpt(walk, fresh, original, NULL);
	}
	PG_CATCH();
	{
		ced_heat_note_error(&original->id);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Once the room is used up, all earlier excerpts go too: they may rely on this one. */
static void
visit(Walk *walk, const CedSegmentInfo *original, const CedExcerpt *old)
{
	const CedExcerpt empty = {.copy = {.id = original->id, .max_time = original->max_time},
							  .state = CED_EXCERPT_NO_ROOM};
	bool is_damaged = ced_heat_get(&original->id).damaged;
	CedExcerpt fresh = empty;
	bool is_sound;

	if (old != NULL && old->state == CED_EXCERPT_NO_ROOM)
		return;
	if (old != NULL && old->lost != NULL)
		note_lost(walk, old, old->lost);
	is_sound =
		old != NULL && ced_excerpt_is_current(old) && !relies_on_lost(walk, original->max_time);
	fresh.state = CED_EXCERPT_COMPLETE;
	if (walk->room >= 0 && !is_sound && !is_damaged &&
		(!ced_is_cold(original) || walk->downloads_left > 0))
		read_original(walk, &fresh, original);
	else if (walk->room >= 0)
	{
		CedSegmentInfo rest;

		walk->is_done &= is_sound || is_damaged;
		if (old == NULL)
			return;
		rest = old->copy;
		rest.deleted = old->lost;
		fresh.state = is_sound ? CED_EXCERPT_COMPLETE : CED_EXCERPT_PENDING;
		fresh.deleted = old->deleted;
		if (!choose_excerpt(walk, &fresh, &rest, old))
			return;
	}
	ced_excerpt_add(walk->table, walk->room >= 0 ? &fresh : &empty);
	if (old != NULL)
		ced_excerpt_remove(old);
}

static int64
room_for(const CedTable *table)
{
	int64 shared = ced_server_max_size(table->server);
	int sharers = shared > 0 ? list_length(ced_all_tables()) : 0;
	int64 cap = table->options.max_size > 0 ? table->options.max_size : PG_INT64_MAX;

	if (sharers > 0)
		cap = Min(cap, shared / sharers);
	return Min(Max(cap / CAP_SHARE, MIN_BYTES), MAX_BYTES);
}

/* The segments that need an excerpt */
static CedSegmentList *
list_cold(Oid relid, Snapshot snapshot, List *leaving)
{
	CedSegmentList *list = ced_manifest_list(relid, snapshot);
	bool *leaves = palloc0(list->count);
	int count = list->count;
	ListCell *cell;

	foreach(cell, leaving)
	{
		const CedSegmentInfo *segment = ced_manifest_find(list, lfirst(cell));

		if (segment != NULL)
			leaves[segment - list->items] = true;
	}
	list->count = 0;
	for (int i = 0; i < count; i++)
		if (leaves[i] || ced_is_cold(&list->items[i]))
			list->items[list->count++] = list->items[i];
	return list;
}

/* Both are in the same order.  An excerpt without an original is one of "excerpts" alone. */
static void
walk_back(Walk *walk, const CedSegmentList *cold, List *excerpts)
{
	MemoryContext scratch =
		AllocSetContextCreate(walk->context, "ced excerpt", ALLOCSET_DEFAULT_SIZES);
	int next = 0;

	prepare_scan(walk);
	MemoryContextSwitchTo(scratch);
	for (int i = cold->count - 1; i >= 0 || next < list_length(excerpts);)
	{
		const CedExcerpt *excerpt = next < list_length(excerpts) ? list_nth(excerpts, next) : NULL;

		if (excerpt != NULL && excerpt->original == NULL &&
			(i < 0 || excerpt->copy.max_time >= cold->items[i].max_time))
		{
			if (i >= 0)
				note_lost(walk, excerpt, NULL);
			ced_excerpt_remove(excerpt);
			next++;
		}
		else if (excerpt != NULL && excerpt->original == &cold->items[i])
			visit(walk, &cold->items[i--], list_nth(excerpts, next++));
		else
			visit(walk, &cold->items[i--], NULL);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(walk->context);
}

static bool
update(CedTable *table, List *leaving, int downloads)
{
	Walk walk = {.table = table,
				 .context = AllocSetContextCreate(CurrentMemoryContext, "ced excerpts",
												  ALLOCSET_DEFAULT_SIZES),
				 .room = room_for(table),
				 .downloads_left = downloads,
				 .is_done = true};
	MemoryContext caller;
	CedSegmentList *cold;
	List *excerpts;
	bool outdated;
	ListCell *cell;

	/* Fills must outlive the walk. */
	ced_fill_load(table);
	caller = MemoryContextSwitchTo(walk.context);
	LockDatabaseObject(RelationRelationId, table->relid, 1, ExclusiveLock);
	CommandCounterIncrement();
	walk.snapshot = RegisterSnapshot(GetLatestSnapshot());
	cold = list_cold(table->relid, walk.snapshot, leaving);
	excerpts = ced_excerpts_read(table, cold, PG_INT64_MIN, &outdated);
	foreach(cell, outdated ? excerpts : NIL)
		ced_excerpt_remove(lfirst(cell));
	walk_back(&walk, cold, outdated ? NIL : excerpts);
	UnregisterSnapshot(walk.snapshot);
	CommandCounterIncrement();
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return walk.is_done;
}

/* An older snapshot would see this transaction's excerpts without those that they rely on. */
static bool
may_write(void)
{
	return !IsolationUsesXactSnapshot() && !XactReadOnly;
}

void
ced_excerpts_make(CedTable *table, List *leaving)
{
	if (leaving != NIL && may_write())
		update(table, leaving, 0);
}

bool
ced_excerpts_renew(CedTable *table, bool may_download)
{
	Snapshot snapshot;
	CedSegmentList *cold;
	int unsettled;
	bool outdated;
	bool has_lost = false;
	ListCell *cell;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	cold = list_cold(table->relid, snapshot, NIL);
	unsettled = cold->count;
	foreach(cell, ced_excerpts_read(table, cold, PG_INT64_MIN, &outdated))
	{
		const CedExcerpt *excerpt = lfirst(cell);

		has_lost |= excerpt->original == NULL || excerpt->lost != NULL;
		unsettled -= excerpt->original != NULL &&
					 (ced_excerpt_is_current(excerpt) || excerpt->state == CED_EXCERPT_NO_ROOM);
	}
	UnregisterSnapshot(snapshot);
	if (unsettled == 0 && !has_lost && !outdated)
		return true;
	return (may_download || cold->count == 0) && may_write() && update(table, NIL, MAX_DOWNLOADS);
}
