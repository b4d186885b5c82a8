/*
 * restore_indexes.c
 *		Marks a restored partitioned index valid although some partitions are ours.
 *
 * CREATE INDEX skips foreign partitions.  But pg_dump writes CREATE INDEX ON ONLY and
 * ATTACH PARTITION, after which core waits for an index on every partition.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "backup/restore_indexes.h"
#include "store/table.h"

static bool
is_unique(Oid index)
{
	return ((Form_pg_index) GETSTRUCT(SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index))))
		->indisunique;
}

static bool
covers_other_partitions(Oid index)
{
	int missing = 0;
	ListCell *cell;

	foreach(cell, find_inheritance_children(IndexGetRelation(index, false), NoLock))
		missing += !ced_is_our_table(lfirst_oid(cell));
	foreach(cell, find_inheritance_children(index, NoLock))
		missing -= get_index_isvalid(lfirst_oid(cell));
	return missing == 0;
}

/* A unique index would promise something about our rows.  Locks are taken as core takes them. */
static void
validate(Oid index)
{
	if (get_rel_relkind(index) != RELKIND_PARTITIONED_INDEX || is_unique(index))
		return;
	LockRelationOid(index, AccessExclusiveLock);
	if (get_index_isvalid(index) || !covers_other_partitions(index))
		return;
	index_set_state_flags(index, INDEX_CREATE_SET_VALID);
	CommandCounterIncrement();
	if (get_rel_relispartition(index))
		validate(get_partition_parent(index, false));
}

void
ced_restore_validate_index(const Node *statement)
{
	const IndexStmt *create = (const IndexStmt *) statement;
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;

	if (IsA(statement, IndexStmt) && create->idxname != NULL && !create->if_not_exists)
	{
		CommandCounterIncrement();
		validate(get_relname_relid(
			create->idxname, get_rel_namespace(RangeVarGetRelid(create->relation, NoLock, false))));
	}
	else if (IsA(statement, AlterTableStmt) && alter->objtype == OBJECT_INDEX &&
			 linitial_node(AlterTableCmd, alter->cmds)->subtype == AT_AttachPartition)
	{
		CommandCounterIncrement();
		validate(RangeVarGetRelid(alter->relation, NoLock, false));
	}
}
