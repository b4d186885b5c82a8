/*
 * aliases.c
 *		Restates COMMENT ON TABLE and COPY TO in the words that core wants.
 *
 * Core then runs the statement, with its own checks of privileges.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_authid.h"
#include "commands/copy.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ddl/aliases.h"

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
	ListCell *cell;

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
}

void
ced_aliases_restate(Node *statement)
{
	if (IsA(statement, CommentStmt))
		((CommentStmt *) statement)->objtype = OBJECT_FOREIGN_TABLE;
	/* Core refuses a forbidden destination before it locks the table. */
	else if (IsA(statement, CopyStmt) && may_write_to((CopyStmt *) statement))
		restate_copy((CopyStmt *) statement);
}
