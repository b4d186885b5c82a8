/*
 * drop.c
 *		Rows can be sent only before the statement, since a cascade takes a table apart first.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ddl/scope.h"
#include "replica/drop.h"
#include "replica/ship.h"
#include "server/sql.h"

#define MAX_NAME_PARTS 3

/* Those that this transaction has added or removed do not count.  The table is locked. */
static int64
count_unarchived_rows(Oid relid)
{
	CedTable table = {.relid = relid,
					  .options = ced_table_parse_options(GetForeignTable(relid)->options)};
	const CedSegmentList *own;
	CedSegmentSet archive;
	int64 rows = 0;

	if (table.options.sync != CED_SYNC_ARCHIVE || !ced_catalog_has("segment") ||
		!ced_catalog_has("deletion") || !ced_catalog_has("shipment") || !ced_catalog_has("shipped"))
		return 0;
	table.rel = table_open(relid, NoLock);
	archive = ced_shipment_list(&table, SnapshotSelf);
	table_close(table.rel, NoLock);
	own = ced_manifest_list(relid, SnapshotSelf);
	ced_foreach_segment(segment, own)
		if (segment->own_command == InvalidCommandId && !ced_is_cold(segment) &&
			!ced_set_has(&archive, segment))
			rows += ced_live_rows(segment);
	return rows;
}

static const char *
how_to_give_up(Oid relid)
{
	return psprintf("To give them up, TRUNCATE %s in the same transaction as the DROP.",
					ced_quoted_relation(relid));
}

static void
explain_sending(void *relid)
{
	errcontext("DROP first sends the rows that the archive lacks. %s",
			   how_to_give_up(*(Oid *) relid));
}

static void
send_rows(Oid relid)
{
	ErrorContextCallback context = {error_context_stack, explain_sending, &relid};
	CedTable *table;

	/* Core will object, and must do so before any lock is taken. */
	if (!ced_owns_relation(relid) || (table = ced_table_open(relid, AccessShareLock)) == NULL)
		return;
	if (count_unarchived_rows(relid) > 0 &&
		!CheckRelationLockedByMe(table->rel, ShareRowExclusiveLock, true))
	{
		error_context_stack = &context;
		ced_ship_now(table);
		error_context_stack = context.previous;
	}

	/* Or two such statements would deadlock. */
	table_close(table->rel, AccessShareLock);
}

void
ced_drop_utility(const CedUtility *call)
{
	const DropStmt *drop = (const DropStmt *) call->plan->utilityStmt;
	bool drops_tables =
		IsA(drop, DropStmt) && !XactReadOnly && !IsInParallelMode() && !IsBinaryUpgrade &&
		(drop->removeType == OBJECT_TABLE || drop->removeType == OBJECT_FOREIGN_TABLE);
	ListCell *name;
	ListCell *cell;

	foreach(name, drops_tables ? drop->objects : NIL)
		if (list_length(lfirst(name)) <= MAX_NAME_PARTS)
			foreach(cell, ced_scope_tables_below(
							  ced_scope_relation(makeRangeVarFromNameList(lfirst(name)))))
				send_rows(lfirst_oid(cell));
	ced_utility_continue(call, call->plan);
}

void
ced_drop_object_access(ObjectAccessType access, Oid class, Oid object, int column)
{
	int64 rows;

	if (access != OAT_DROP || class != RelationRelationId || column != 0 ||
		!ced_is_our_table(object) || (rows = count_unarchived_rows(object)) == 0)
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot drop table \"%s\", whose archive may lack some of its rows",
				   get_rel_name(object)),
			errdetail("Up to " INT64_FORMAT " rows have yet to be sent.", rows),
			errhint("Send them with ced.sync(). %s", how_to_give_up(object)));
}
