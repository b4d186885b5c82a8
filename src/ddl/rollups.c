/*
 * rollups.c
 *		A rollup's table starts with the columns of its view, and has the same owner.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl/rollups.h"
#include "store/followers.h"

void
ced_rollups_check_column(Oid relid, const FormData_pg_attribute *before)
{
	const CedRollup *rollup = ced_is_our_table(relid) ? ced_rollup_find(relid, NULL) : NULL;

	if (rollup != NULL &&
		SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(rollup->view),
							  Int16GetDatum(before->attnum)) &&
		OidIsValid(before->atttypid))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop or retype column \"%s\" of rollup \"%s\"",
					   NameStr(before->attname), get_rel_name(relid)),
				errhint("Dropping view \"%s\" turns the rollup into an ordinary table.",
						get_rel_name(rollup->view)));
}

void
ced_rollups_follow_owner(Relation rel)
{
	const CedRollup *rollup = ced_rollup_find(RelationGetRelid(rel), NULL);

	if (rollup != NULL)
		ATExecChangeOwner(rollup->view, rel->rd_rel->relowner, true, AccessExclusiveLock);
}

/* No dump and no upgrade would keep this dependency, so it is recorded only when it is needed. */
void
ced_rollups_before(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, DropStmt) || drop->removeType != OBJECT_FOREIGN_TABLE || XactReadOnly)
		return;
	foreach(cell, drop->objects)
	{
		Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);
		const CedRollup *rollup = OidIsValid(relid) ? ced_rollup_find(relid, NULL) : NULL;

		if (rollup != NULL && rollup->relid == relid)
			recordDependencyOn(&(ObjectAddress){RelationRelationId, rollup->view, 0},
							   &(ObjectAddress){RelationRelationId, relid, 0}, DEPENDENCY_AUTO);
	}
	CommandCounterIncrement();
}
