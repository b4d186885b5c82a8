/*
 * archiving.c
 *		Cold rows come back before the table stops relying on the archive for them.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/makefuncs.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "ddl/alter.h"
#include "ddl/archiving.h"
#include "store/shipment.h"
#include "upkeep/cap.h"
#include "upkeep/offload.h"

static void
fetch(const CedTable *table, List *segments)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced fetch", ALLOCSET_DEFAULT_SIZES));
	ListCell *cell;

	foreach(cell, segments)
	{
		ced_offload_move(table, lfirst(cell),
						 ced_offload_download(ced_replica_of(table, true), lfirst(cell)));
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static bool
keeps_more(const Interval *now, const Interval *before)
{
	return before != NULL &&
		   (now == NULL || DatumGetBool(DirectFunctionCall2(interval_gt, PointerGetDatum(now),
															PointerGetDatum(before))));
}

static void
check_options(Relation rel, const CedTableOptions *now, const CedTableOptions *before)
{
	bool archives = now->sync == CED_SYNC_ARCHIVE;

	if (!archives && now->keep_local != NULL && before->sync == CED_SYNC_ARCHIVE)
		ced_alter_change_option(rel,
								makeDefElemExtended(NULL, "keep_local", NULL, DEFELEM_DROP, -1));
	else if (!archives && now->keep_local != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"keep_local\" needs option sync 'archive'"));
	if (archives && now->path != NULL && strchr(now->path, '*') != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the path of an archived table cannot have a *"));
	if (archives && now->retention != NULL && now->keep_local == NULL &&
		(before->sync != CED_SYNC_ARCHIVE || before->retention == NULL))
		ereport(WARNING, errmsg("option \"retention\" removes old rows from the archive too"),
				errhint("To take them only off this machine's disk, use option \"keep_local\"."));
}

/* As it was typed, the time may depend on the session's zone and style, or on the day. */
static void
fix_as_of(Relation rel, TimestampTz as_of)
{
	char *text = JsonEncodeDateTime(NULL, TimestampTzGetDatum(as_of), TIMESTAMPTZOID, &(int){0});

	ced_alter_change_option(
		rel, makeDefElemExtended(NULL, "as_of", (Node *) makeString(text), DEFELEM_SET, -1));
}

void
ced_archiving_options_changed(Relation rel, List *before)
{
	CedTable *table = ced_table_describe(rel);
	CedTableOptions old = ced_table_parse_options(before);
	CedSegmentSet shipment;
	bool moves;

	check_options(rel, &table->options, &old);
	if (table->options.as_of != DT_NOEND)
		fix_as_of(rel, table->options.as_of);
	if (table->options.paths != NULL && !ced_manifest_is_empty(table->relid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has rows, and so cannot become a fleet table",
					   RelationGetRelationName(rel)));

	shipment = ced_shipment_read(table);
	moves = table->options.path != NULL && strcmp(table->options.path, shipment.path) != 0;
	if (old.sync == CED_SYNC_ARCHIVE && (moves || table->options.sync != CED_SYNC_ARCHIVE))
	{
		table->options.keep_local = NULL;
		fetch(table, ced_offload_to_fetch(table, INFINITY));
	}
	else if (keeps_more(table->options.keep_local, old.keep_local))
		fetch(table, ced_offload_to_fetch(table, ced_cap_room(table)));
	if (moves && shipment.version.token != 0)
		ereport(NOTICE, errmsg("archive \"%s\" stays on the cloud", shipment.path),
				errdetail("A fleet table that covers both paths will show the rows twice."),
				errhint("Remove it there with ced.drop_archive()."));
	if (moves)
		ced_shipment_forget(table->relid);
}
