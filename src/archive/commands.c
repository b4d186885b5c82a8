/*
 * commands.c
 *		ced.sync() and ced.restore_segment().
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "archive/ship.h"
#include "backup/repair.h"
#include "format/damage.h"
#include "store/datadir.h"
#include "store/heat.h"
#include "store/segments.h"
#include "sync/remote.h"

static CedTableFiles *
list_files(const CedTable *table)
{
	ced_remote_require_link(table);
	return ced_remote_list_files(table, SnapshotSelf);
}

static void
check_link(const CedTable *table, const char *problem)
{
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not upload table \"%s\": %s", RelationGetRelationName(table->rel),
					   problem));
}

static int64
sync_table(CedTable *table)
{
	const char *problem = NULL;
	double listed_after;
	CedTableFiles *listing;
	int64 uploaded = 0;
	int refused = 0;

	check_link(table, ced_remote_begin_inventory(ced_remote_require_link(table), &listed_after));
	listing = list_files(table);
	check_link(table,
			   ced_remote_inventory(listing->link, listed_after, list_make1(listing), false, NIL));
	ced_remote_keep_uncommitted();
	for (int i = 0; i < listing->count; i++)
	{
		CedUpload upload = {.listing = listing, .file = &listing->files[i], .urgent = true};

		if (listing->cached[i])
			continue;
		switch (ced_remote_upload(&upload))
		{
			case CED_UPLOADED:
				uploaded++;
				break;
			case CED_INTERRUPTED:
				ced_store_source(table, upload.file, NULL); /* explains the missing file */
				break;
			case CED_NO_ROOM:
				problem = upload.problem;
				refused++;
				break;
			case CED_LINK_FAILED:
				check_link(table, upload.problem);
		}
	}
	if (refused > 0)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg_plural("%d segment of table \"%s\" was not uploaded: %s",
							  "%d segments of table \"%s\" were not uploaded: %s", refused, refused,
							  listing->name, problem));
	return uploaded;
}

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

		uploaded +=
			table->options.sync == CED_SYNC_ARCHIVE ? ced_ship_now(table) : sync_table(table);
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
	CedTableFiles *listing = list_files(table);
	CommandId cid = GetCurrentCommandId(true);
	StringInfoData bytes;
	const char *problem;

	initStringInfo(&bytes);
	problem = ced_remote_download(listing, segment, &bytes);
	if (problem == NULL)
		problem = ced_find_segment_damage(
			ced_memory_source("the cloud's copy", bytes.data, bytes.len), segment->checksum, -1);
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not restore %s: %s",
					   ced_store_segment_name(listing->name, &segment->id), problem));

	ced_manifest_remove(table->relid, segment, cid);
	segment->file_xid = ced_datadir_create(&segment->id, bytes.data, bytes.len);
	ced_manifest_add(table->relid, segment, NULL, cid);
	ced_heat_set_damaged(&segment->id, false);
	ced_table_close(table);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
