/*
 * drop.c
 *		Rows can be sent only before the statement, since a cascade takes a table apart first.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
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

/* Whether it has an archive, and this transaction cannot have altered it.  It may be gone. */
static bool
may_send(Oid relid)
{
	CedTable *table;
	bool result;

	/* Core will object, and must do so before any lock is taken. */
	if (!ced_owns_relation(relid) || (table = ced_table_open(relid, AccessShareLock)) == NULL)
		return false;
	result = table->options.sync == CED_SYNC_ARCHIVE &&
			 !CheckRelationLockedByMe(table->rel, ShareRowExclusiveLock, true);

	/* Or two such statements would deadlock. */
	table_close(table->rel, AccessShareLock);
	return result;
}

static void
send_rows(Oid relid)
{
	ErrorContextCallback context = {error_context_stack, explain_sending, &relid};
	CedTable *table;

	/* The uploader takes this lock first, too. */
	ced_ship_lock(relid);
	if ((table = ced_table_open(relid, AccessShareLock)) == NULL)
		return;
	if (count_unarchived_rows(relid) > 0)
	{
		error_context_stack = &context;
		ced_ship_unaltered(table);
		CommandCounterIncrement();
		error_context_stack = context.previous;
	}
	table_close(table->rel, AccessShareLock);
}

/* As core is about to */
static void
lock_for_drop(Oid relid)
{
	if (get_rel_relispartition(relid))
		LockRelationOid(get_partition_parent(relid, true), AccessExclusiveLock);
	LockRelationOid(relid, AccessExclusiveLock);
	if (get_rel_relkind(relid) != '\0')
		find_all_inheritors(relid, AccessExclusiveLock, NULL);
}

/* First while others go on, and then what they have written or merged meanwhile. */
static void
send_before_drop(List *names)
{
	List *dropped = NIL;
	List *tables = NIL;

	foreach_ptr(List, name, names)
	{
		Oid relid = list_length(name) <= MAX_NAME_PARTS
						? ced_scope_relation(makeRangeVarFromNameList(name))
						: InvalidOid;

		foreach_oid(table, ced_scope_tables_below(relid))
			if (may_send(table) && ced_owns_relation(relid))
			{
				dropped = list_append_unique_oid(dropped, relid);
				tables = list_append_unique_oid(tables, table);
			}
	}
	foreach_oid(table, tables)
		send_rows(table);
	foreach_oid(relid, dropped)
		lock_for_drop(relid);
	foreach_oid(table, tables)
		send_rows(table);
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
	ListCell *cell;

	if (drops_tables)
		send_before_drop(drop->objects);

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
