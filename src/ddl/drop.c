/*
 * drop.c
 *		Checks and locks tables of both kinds, as core does for one.
 */
#include "postgres.h"

#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "ddl/drop.h"
#include "ddl/rollups.h"
#include "ddl/scope.h"
#include "store/table.h"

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

ObjectAddresses *
ced_drop_begin(DropStmt *drop)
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
