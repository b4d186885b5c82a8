/*
 * repair.c
 *		ced.verify() and ced.drop_segment().
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "storage/predicate.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "backup/repair.h"
#include "format/damage.h"
#include "lock/lock.h"
#include "server/result.h"
#include "server/subtransaction.h"
#include "store/heat.h"
#include "store/segments.h"
#include "write/rollup_changes.h"
#include "write/writer.h"

typedef struct Suspect
{
	const CedTable *table;
	const CedSegmentInfo *segment;
} Suspect;

static void
read_segment(void *arg)
{
	const Suspect *suspect = arg;

	ced_segment_verify(ced_store_open(suspect->table, suspect->segment, GetActiveSnapshot()),
					   GetDatabaseEncoding());
}

static void
verify_segment(FunctionCallInfo fcinfo, const CedTable *table, const CedSegmentInfo *segment)
{
	ErrorData *error = ced_try(read_segment, &(Suspect){table, segment});
	char *problem = ced_error_text(error);

	/* A file may also have the wrong owner or mode. */
	if (error != NULL && !ced_means_damage(error->sqlerrcode) &&
		error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		ReThrowError(error);
	if (problem != NULL || ced_heat_get(&segment->id).damaged)
		ced_heat_set_damaged(&segment->id, problem != NULL);
	if (problem != NULL)
	{
		bool nulls[] = {false, false, !ced_has_file(segment), false, false};
		Datum values[] = {ObjectIdGetDatum(table->relid), PointerGetDatum(&segment->id),
						  CStringGetTextDatum(ced_store_segment_path(segment)),
						  Int64GetDatum(ced_live_rows(segment)), CStringGetTextDatum(problem)};

		ced_return_row(fcinfo, values, nulls);
	}
}

PG_FUNCTION_INFO_V1(ced_verify);
PG_FUNCTION_INFO_V1(ced_drop_segment);

Datum
ced_verify(PG_FUNCTION_ARGS)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext reading = AllocSetContextCreate(caller, "ced verify", ALLOCSET_DEFAULT_SIZES);

	InitMaterializedSRF(fcinfo, 0);
	foreach_oid(relid, ced_owned_tables(PG_GETARG_OID(0), AccessShareLock))
	{
		CedTable *table = ced_table_open(relid, NoLock);
		CedSegmentList *list = ced_manifest_list(table->relid, GetActiveSnapshot());

		MemoryContextSwitchTo(reading);
		for (int i = 0; i < list->count; i++)
		{
			verify_segment(fcinfo, table, &list->items[i]);
			MemoryContextReset(reading);
		}
		MemoryContextSwitchTo(caller);
		ced_table_close(table);
	}
	return (Datum) 0;
}

CedSegmentInfo *
ced_repair_find(Oid relid, const pg_uuid_t *id, const char *command, CedTable **table)
{
	PreventCommandIfReadOnly(command);
	foreach_oid(own, ced_owned_tables(relid, RowExclusiveLock))
	{
		CedSegmentList *list;

		*table = ced_table_open(own, NoLock);
		ced_writer_check_idle((*table)->rel, command);
		ced_lock_out_writers((*table)->relid);
		list = ced_manifest_list((*table)->relid, SnapshotSelf);
		for (int i = 0; i < list->count; i++)
			if (memcmp(&list->items[i].id, id, sizeof(pg_uuid_t)) == 0)
				return &list->items[i];
		ced_table_close(*table);
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("%s does not exist", ced_store_segment_name(get_rel_name(relid), id)));
}

Datum
ced_drop_segment(PG_FUNCTION_ARGS)
{
	CedTable *table;
	const CedSegmentInfo *segment =
		ced_repair_find(PG_GETARG_OID(0), PG_GETARG_UUID_P(1), "ced.drop_segment()", &table);

	CheckForSerializableConflictIn(table->rel, NULL, InvalidBlockNumber);
	ced_table_changed(table);
	ced_changes_note_all(table, &(CedSegmentList){1, unconstify(CedSegmentInfo *, segment), NULL});
	ced_manifest_remove(table->relid, segment, GetCurrentCommandId(true));
	ced_table_close(table);
	CommandCounterIncrement();
	PG_RETURN_INT64(ced_live_rows(segment));
}
