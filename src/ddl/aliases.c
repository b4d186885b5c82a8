/*
 * aliases.c
 *		Restates COMMENT and SECURITY LABEL ON TABLE, COPY TO and DROP TABLE as core wants them.
 *
 * Core then runs the statement, with its own checks of privileges.  The tables that are
 * taken out of a DROP are checked and locked here, as core would.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "commands/copy.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ddl/aliases.h"
#include "ddl/rollups.h"
#include "ddl/scope.h"
#include "store/table.h"

static bool
may_write_to(const CopyStmt *copy)
{
	return copy->filename == NULL ||
		   has_privs_of_role(GetUserId(), copy->is_program ? ROLE_PG_EXECUTE_SERVER_PROGRAM
														   : ROLE_PG_WRITE_SERVER_FILES);
}

/* COPY t (a, b) TO becomes COPY (SELECT a, b FROM ONLY t) TO. */
static void
restate_copy(CopyStmt *copy)
{
	SelectStmt *select = makeNode(SelectStmt);
	Relation rel = table_openrv(copy->relation, AccessShareLock);

	Assert(!copy->is_from && copy->query == NULL);
	foreach_int(attnum, CopyGetAttnums(RelationGetDescr(rel), rel, copy->attlist))
	{
		ColumnRef *column = makeNode(ColumnRef);
		ResTarget *target = makeNode(ResTarget);

		column->fields =
			list_make1(makeString(get_attname(RelationGetRelid(rel), (AttrNumber) attnum, false)));
		target->val = (Node *) column;
		target->location = column->location = -1;
		select->targetList = lappend(select->targetList, target);
	}
	table_close(rel, NoLock);
	copy->relation->inh = false;
	select->fromClause = list_make1(copy->relation);
	copy->query = (Node *) select;
	copy->relation = NULL;
	copy->attlist = NIL;
}

/* Queries lock a parent first, and the drop of a partition needs its parent too. */
static void
before_lock(const RangeVar *name, Oid relid, Oid previous, void *arg)
{
	if (get_rel_relkind(relid) == '\0')
		return;
	if (!ced_owns_relation(relid) && !ced_owns_schema(get_rel_namespace(relid)))
		aclcheck_error(ACLCHECK_NOT_OWNER, ((const DropStmt *) arg)->removeType, name->relname);
	if (get_rel_relispartition(relid))
		LockRelationOid(get_partition_parent(relid, true), AccessExclusiveLock);
}

static bool
can_drop(const DropStmt *drop, Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (drop->removeType == OBJECT_FOREIGN_TABLE)
		return kind == RELKIND_FOREIGN_TABLE;
	return ced_is_our_table(relid) ||
		   ((kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
			!IsCatalogRelationOid(relid));
}

/*
 * Core drops one kind of relation in a statement, and two statements would stumble over
 * dependencies between the kinds.  So we drop the tables of DROP TABLE ourselves, and
 * leave to core the names for which it has an error or a notice.
 */
static ObjectAddresses *
restate_drop(DropStmt *drop)
{
	ObjectAddresses *tables = new_object_addresses();
	ListCell *cell;

	if (drop->removeType != OBJECT_TABLE && drop->removeType != OBJECT_FOREIGN_TABLE)
		return NULL;
	foreach(cell, drop->objects)
	{
		const RangeVar *name = makeRangeVarFromNameList(lfirst(cell));
		Oid relid = ced_scope_relation(name);

		if (can_drop(drop, relid))
			relid = RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK, before_lock,
											 drop);
		if (!can_drop(drop, relid))
			continue;
		ced_rollups_take_view_along(relid);
		if (drop->removeType == OBJECT_TABLE)
		{
			add_exact_object_address(&(ObjectAddress){RelationRelationId, relid, 0}, tables);
			drop->objects = foreach_delete_current(drop->objects, cell);
		}
	}
	return tables;
}

ObjectAddresses *
ced_aliases_restate(Node *statement)
{
	if (IsA(statement, DropStmt))
		return restate_drop((DropStmt *) statement);
	if (IsA(statement, CommentStmt))
		((CommentStmt *) statement)->objtype = OBJECT_FOREIGN_TABLE;
	else if (IsA(statement, SecLabelStmt))
		((SecLabelStmt *) statement)->objtype = OBJECT_FOREIGN_TABLE;
	/* Core refuses a forbidden destination before it locks the table. */
	else if (IsA(statement, CopyStmt) && may_write_to((CopyStmt *) statement))
		restate_copy((CopyStmt *) statement);
	return NULL;
}
