/*
 * portable.c
 *		Packs and unpacks a rollup's definition and history.
 *
 * A rollup and its source are archived one after the other, so retention may have got further in
 * one archive than in the other.  The bytes therefore have the time of the source's oldest row.
 * If the recovered source has another, the windows in between freeze.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "lock/lock.h"
#include "rollup/bytes.h"
#include "rollup/create.h"
#include "rollup/frozen.h"
#include "rollup/history.h"
#include "rollup/portable.h"
#include "rollup/refresh.h"
#include "store/heat.h"
#include "store/row_reader.h"

#define FORMAT 1

typedef struct State
{
	RangeVar *view;
	char *query;
	CedRollup rollup;
	int64 oldest; /* in the source */
	Datum history;
} State;

static int64
oldest_in_segment(const CedTable *table, const CedSegmentInfo *segment, Snapshot snapshot)
{
	CedTimeReader times = ced_time_reader_open(table, segment, snapshot);
	int64 oldest = PG_INT64_MAX;

	for (int page = 0; page < times.npages; page++)
	{
		const int64 *keys;
		CedRows rows;

		ced_page_live_rows(segment->nrows, page, segment->deleted, &rows);
		if (ced_rows_empty(&rows) || ced_column_page_stats(times.column, page)->min >= oldest)
			continue;
		keys = ced_time_reader_page(&times, page);
		ced_foreach_row(row, &rows)
			oldest = Min(oldest, keys[row]);
	}
	return oldest;
}

/* A segment that is not read counts with its deleted rows, which can only freeze more. */
static int64
oldest_time(Oid source, Snapshot snapshot, bool reads_cold)
{
	CedTable *table = ced_table_open(source, AccessShareLock);
	const CedSegmentList *list = ced_manifest_list(source, snapshot);
	int64 oldest = PG_INT64_MAX;

	if (table == NULL)
		return oldest;
	ced_foreach_segment(segment, list)
	{
		int64 time = segment->min_time;

		if (time < oldest && segment->ndeleted > 0 && (reads_cold || !ced_is_cold(segment)) &&
			!ced_heat_get(&segment->id).damaged)
			time = oldest_in_segment(table, segment, snapshot);
		oldest = Min(oldest, time);
	}
	ced_table_close(table);
	return oldest;
}

static void
put_name(StringInfo out, Oid relid)
{
	ced_put_string(out, get_namespace_name(get_rel_namespace(relid)));
	ced_put_string(out, get_rel_name(relid));
}

static RangeVar *
take_name(CedCursor *in)
{
	char *schema = ced_take_string(in);

	return makeRangeVar(schema, ced_take_string(in), -1);
}

/* The text of the query must mean the same in every session.  Returns the level to go back to. */
static int
fix_settings(void)
{
	static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
											  {"timezone", "UTC"},
											  {"datestyle", "ISO, YMD"},
											  {"intervalstyle", "postgres"},
											  {"extra_float_digits", "1"},
											  {"standard_conforming_strings", "on"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

bytea *
ced_rollup_export(Oid relid, Snapshot snapshot)
{
	const CedRollup *rollup = ced_rollup_find(relid, snapshot);
	StringInfoData out;
	int64 oldest;
	int level;

	if (rollup == NULL || rollup->relid != relid)
		return NULL;
	LockRelationOid(rollup->source, AccessShareLock);
	LockRelationOid(rollup->view, AccessShareLock);
	if (get_rel_name(rollup->source) == NULL || get_rel_name(rollup->view) == NULL)
		return NULL;
	oldest = oldest_time(rollup->source, snapshot, false);

	initStringInfo(&out);
	appendStringInfoChar(&out, FORMAT);
	put_name(&out, rollup->view);
	level = fix_settings();
	ced_put_string(&out, TextDatumGetCString(
							 DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(rollup->view))));
	AtEOXact_GUC(false, level);
	ced_put_string(&out, rollup->zone);
	ced_put_string(&out, rollup->search_path);
	CED_APPEND(&out, rollup->shortest);
	CED_APPEND(&out, rollup->longest);
	CED_APPEND(&out, oldest);
	ced_put_datum(&out, ced_history_pack(rollup, snapshot, true));
	return (bytea *) cstring_to_text_with_len(out.data, out.len);
}

static State
unpack(const bytea *bytes)
{
	CedCursor in = {VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), "the state of a rollup"};
	State state = {0};

	if (*ced_cursor_take(&in, 1) != FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rollup was archived by a newer release of ced_fdw"));
	state.view = take_name(&in);
	state.query = ced_take_string(&in);
	state.rollup.zone = ced_take_string(&in);
	state.rollup.search_path = ced_take_string(&in);
	CED_READ(&in, state.rollup.shortest);
	CED_READ(&in, state.rollup.longest);
	CED_READ(&in, state.oldest);
	state.history = ced_take_datum(&in);
	if (state.rollup.shortest < 0 || state.rollup.longest < state.rollup.shortest)
		ced_damaged(in.name, "Its windows have no length.");
	return state;
}

CedExportedRollup
ced_rollup_exported(const bytea *bytes)
{
	State state = unpack(bytes);

	return (CedExportedRollup){state.view, state.query, state.rollup.zone,
							   state.rollup.search_path};
}

void
ced_rollup_define(Oid relid, const bytea *bytes)
{
	State state = unpack(bytes);
	int level = fix_settings();

	state.rollup.relid = relid;
	ced_rollup_restore(&state.rollup, state.view, state.query);
	AtEOXact_GUC(false, level);
	CommandCounterIncrement();
	ced_changes_recount(&state.rollup);
}

static void
freeze_disputed(CedRollup *rollup, int64 oldest_then)
{
	int64 oldest = oldest_time(rollup->source, SnapshotSelf, true);
	CedSpans gone = ced_history_times(rollup, SnapshotSelf);
	CedSpans disputed = {0};

	/* The source has rows that the history counts as gone, or lacks some that it does not. */
	if (oldest < oldest_then)
	{
		ced_spans_add(&disputed, oldest, oldest_then - 1);
		disputed = ced_spans_intersect(&disputed, &gone);
	}
	else if (oldest > oldest_then)
	{
		CedSpans counted = ced_rollup_counted_times(rollup);

		ced_spans_add(&disputed, oldest_then, oldest - 1);
		disputed = ced_spans_intersect(&disputed, &counted);
	}
	ced_spans_add_all(&rollup->frozen, &disputed);
	ced_rollup_store(rollup);
}

void
ced_rollup_import(Oid relid, const bytea *bytes)
{
	State state = unpack(bytes);
	CedRollup *rollup;

	CommandCounterIncrement();
	ced_lock_out_writers(relid);
	rollup = ced_owned_rollup(relid);
	ced_history_merge(rollup, state.history);
	freeze_disputed(rollup, state.oldest);
	ced_changes_recount(rollup);
	CommandCounterIncrement();
}
