/*
 * commands.c
 *		ced.sync() and ced.restore_segment().
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "backup/repair.h"
#include "format/damage.h"
#include "replica/rename.h"
#include "replica/ship.h"
#include "replica/supply.h"
#include "store/datadir.h"
#include "store/heat.h"
#include "store/segments.h"
#include "upkeep/excerpts.h"

PG_FUNCTION_INFO_V1(ced_sync);
PG_FUNCTION_INFO_V1(ced_restore_segment);

Datum
ced_sync(PG_FUNCTION_ARGS)
{
	int64 uploaded = 0;
	ListCell *cell;

	foreach(cell, ced_owned_tables(PG_GETARG_OID(0), AccessShareLock))
	{
		CedTable *table = ced_table_open(lfirst_oid(cell), NoLock);

		if (table->options.sync == CED_SYNC_ARCHIVE)
			ced_refusal_raise(ced_rename_archive(table), "archive", ced_replica_of(table, true));
		uploaded +=
			table->options.sync == CED_SYNC_ARCHIVE ? ced_ship_now(table) : ced_supply_now(table);
		ced_excerpts_renew(table, true);
		ced_table_close(table);
	}
	PG_RETURN_INT64(uploaded);
}

/* The copy gets a new file, so a crash half way leaves the old state. */
Datum
ced_restore_segment(PG_FUNCTION_ARGS)
{
	CedTable *table;
	CedSegmentInfo *segment =
		ced_repair_find(PG_GETARG_OID(0), PG_GETARG_UUID_P(1), "ced.restore_segment()", &table);
	const CedReplica *replica = ced_replica_require(table);
	CommandId cid = GetCurrentCommandId(true);
	char *bytes = palloc(segment->size);
	const char *problem =
		ced_replica_download(replica, ced_segment_ref(segment), 0, segment->size, bytes).text;

	if (problem == NULL)
		problem = ced_find_segment_damage(
			ced_memory_source("the cloud's copy", bytes, segment->size), segment->checksum, -1);
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not restore %s: %s",
					   ced_store_segment_name(replica->name, &segment->id), problem));

	ced_manifest_remove(table->relid, segment, cid);
	segment->file_xid = ced_datadir_create(&segment->id, bytes, segment->size);
	ced_manifest_add(table->relid, segment, NULL, cid);
	ced_heat_set_damaged(&segment->id, false);
	ced_table_close(table);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
