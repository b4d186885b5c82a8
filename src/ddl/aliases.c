/*
 * aliases.c
 *		Restates DROP TABLE, COMMENT ON TABLE and COPY TO in the words that core wants.
 *
 * Core then runs the statement, with its own checks of privileges.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/copy.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "ddl/aliases.h"
#include "ddl/rollups.h"
#include "store/table.h"

static bool
names_our_table(const RangeVar *name)
{
	return ced_is_our_table(RangeVarGetRelid(name, NoLock, true));
}

static Node *
restate_comment(const CommentStmt *original)
{
	CommentStmt *comment;

	if (original->objtype != OBJECT_TABLE ||
		!names_our_table(makeRangeVarFromNameList((List *) original->object)))
		return NULL;
	comment = copyObjectImpl(original);
	comment->objtype = OBJECT_FOREIGN_TABLE;
	return (Node *) comment;
}

/* COPY t (a, b) TO becomes COPY (SELECT a, b FROM ONLY t) TO. */
static Node *
restate_copy(const CopyStmt *original)
{
	SelectStmt *select;
	CopyStmt *copy;
	Relation rel;
	ListCell *cell;

	if (original->is_from || original->relation == NULL || !names_our_table(original->relation))
		return NULL;
	copy = copyObjectImpl(original);
	select = makeNode(SelectStmt);
	rel = table_openrv(copy->relation, AccessShareLock);
	foreach(cell, CopyGetAttnums(RelationGetDescr(rel), rel, copy->attlist))
	{
		ColumnRef *column = makeNode(ColumnRef);
		ResTarget *target = makeNode(ResTarget);

		column->fields = list_make1(
			makeString(get_attname(RelationGetRelid(rel), (AttrNumber) lfirst_int(cell), false)));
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
	return (Node *) copy;
}

static void
check_may_drop(const RangeVar *name, Oid relid, Oid previous, void *arg)
{
	if (OidIsValid(relid) && !ced_owns_relation(relid) &&
		!ced_owns_schema(get_rel_namespace(relid)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, name->relname);
}

/*
 * One statement drops one kind of relation, and two would stumble over dependencies
 * between the kinds.  So our tables are made to depend on one of the others.
 */
static Node *
restate_drop(const DropStmt *original)
{
	ObjectAddress carrier = {RelationRelationId, InvalidOid, 0};
	bool has_ours = false;
	List *carrier_name = NIL;
	List *relids = NIL;
	DropStmt *ours;
	DropStmt *others;
	ListCell *cell;

	foreach(cell, original->removeType == OBJECT_TABLE && !XactReadOnly ? original->objects : NIL)
		has_ours |= names_our_table(makeRangeVarFromNameList(lfirst(cell)));
	if (!has_ours)
		return NULL;
	ours = copyObjectImpl(original);
	others = copyObjectImpl(original);
	ours->removeType = OBJECT_FOREIGN_TABLE;
	foreach(cell, others->objects)
	{
		Oid relid =
			RangeVarGetRelidExtended(makeRangeVarFromNameList(lfirst(cell)), AccessExclusiveLock,
									 RVR_MISSING_OK, check_may_drop, NULL);

		/* A cascade that reached a member of an extension would take the extension. */
		if (ced_is_our_table(relid) && !OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
		{
			relids = lappend_oid(relids, relid);
			others->objects = foreach_delete_current(others->objects, cell);
		}
		else if (OidIsValid(relid))
		{
			carrier.objectId = relid;
			carrier_name = lfirst(cell);
		}
	}
	if (!OidIsValid(carrier.objectId))
		return (Node *) ours;
	foreach(cell, relids)
		recordDependencyOn(&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0}, &carrier,
						   DEPENDENCY_AUTO);
	/* Were it the only name, core would blame it for whatever depends on our tables. */
	others->objects = lappend(others->objects, carrier_name);
	ced_rollups_before((Node *) ours);
	CommandCounterIncrement();
	return (Node *) others;
}

PlannedStmt *
ced_aliases_resolve(PlannedStmt *plan)
{
	Node *tree = plan->utilityStmt;

	if (IsA(tree, DropStmt))
		tree = restate_drop((DropStmt *) tree);
	else if (IsA(tree, CommentStmt))
		tree = restate_comment((CommentStmt *) tree);
	else if (IsA(tree, CopyStmt))
		tree = restate_copy((CopyStmt *) tree);
	else
		return plan;
	if (tree != NULL)
	{
		plan = memcpy(palloc(sizeof(PlannedStmt)), plan, sizeof(PlannedStmt));
		plan->utilityStmt = tree;
	}
	return plan;
}
