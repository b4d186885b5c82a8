/*
 * drop.c
 *		Rows can be sent only before the statement, since a cascade takes a table apart first.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/user.h"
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
#include "server/extension.h"
#include "server/sql.h"

#define MAX_NAME_PARTS 3

static int64
count_missing(Oid relid, const CedSegmentSet *archive, Snapshot snapshot)
{
	const CedSegmentList *own = ced_manifest_list(relid, snapshot);
	int64 rows = 0;

	ced_foreach_segment(segment, own)
		if (!ced_is_cold(segment) && !ced_set_has(archive, segment))
			rows += ced_live_rows(segment);
	return rows;
}

/* At most so many are committed, and not given up by this transaction.  The table is locked. */
static int64
count_unarchived_rows(Oid relid)
{
	CedTable table = {.relid = relid,
					  .options = ced_table_parse_options(GetForeignTable(relid)->options)};
	CedSegmentSet archive;
	Snapshot committed;
	int64 committed_rows;
	int64 rows;

	if (table.options.sync != CED_SYNC_ARCHIVE || !ced_catalog_has("segment") ||
		!ced_catalog_has("deletion") || !ced_catalog_has("shipment") || !ced_catalog_has("shipped"))
		return 0;
	table.rel = table_open(relid, NoLock);
	archive = ced_shipment_list(&table, SnapshotSelf);
	table_close(table.rel, NoLock);
	if ((rows = count_missing(relid, &archive, SnapshotSelf)) == 0)
		return 0;
	committed = ced_ship_snapshot();
	committed_rows = count_missing(relid, &archive, committed);
	UnregisterSnapshot(committed);
	return Min(rows, committed_rows);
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

static void
check_archived(Oid relid)
{
	int64 rows = count_unarchived_rows(relid);

	if (rows > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot drop table \"%s\", whose archive may lack some of its rows",
					   get_rel_name(relid)),
				errdetail("Up to " INT64_FORMAT " rows have yet to be sent.", rows),
				errhint("Send them with ced.sync(). %s", how_to_give_up(relid)));
}

/* Whether the statement drops it, and the user may do so. */
static bool
drops_extension(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;
	List *roles;
	Oid owner;

	if (IsA(statement, DropOwnedStmt))
		roles = roleSpecsToIds(((const DropOwnedStmt *) statement)->roles);
	else if (IsA(drop, DropStmt) && drop->removeType == OBJECT_EXTENSION &&
			 list_member(drop->objects, makeString("ced_fdw")))
		roles = NIL;
	else
		return false;
	if (!OidIsValid(owner = ced_extension_owner()) || ced_extension_is_outdated())
		return false;
	return has_privs_of_role(GetUserId(), owner) && (roles == NIL || list_member_oid(roles, owner));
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

	/* The extension's own tables may go first, and nothing could be checked afterwards. */
	foreach(cell, drops_extension(call->plan->utilityStmt) ? ced_all_tables() : NIL)
	{
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		if (ced_is_our_table(lfirst_oid(cell)))
			check_archived(lfirst_oid(cell));
	}
	ced_utility_continue(call, call->plan);
}

void
ced_drop_object_access(ObjectAccessType access, Oid class, Oid object, int column)
{
	if (access == OAT_DROP && class == RelationRelationId && column == 0 &&
		ced_is_our_table(object))
		check_archived(object);
}
