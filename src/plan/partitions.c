/*
 * partitions.c
 *		Looks for our tables among partitions.
 *
 * Core never locks a partition that it prunes, so neither may we.  Any of them
 * may therefore be dropped while we look.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/partitions.h"
#include "store/table.h"

static bool
is_or_has_ours(Oid relid)
{
	char kind = get_rel_relkind(relid);
	HeapTuple tuple = kind == RELKIND_FOREIGN_TABLE
						  ? SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(relid))
						  : NULL;
	List *children =
		kind == RELKIND_PARTITIONED_TABLE ? find_inheritance_children(relid, NoLock) : NIL;
	ListCell *cell;

	foreach(cell, children)
		if (is_or_has_ours(lfirst_oid(cell)))
			return true;
	return tuple != NULL && ced_is_our_server(((Form_pg_foreign_table) GETSTRUCT(tuple))->ftserver);
}

bool
ced_has_segments(Oid relid)
{
	Relation parent;
	PartitionDesc partitions;
	bool found = false;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return is_or_has_ours(relid);

	/* For the first level, the relation's cache saves a scan of pg_inherits. */
	parent = table_open(relid, NoLock);
	partitions = RelationGetPartitionDesc(parent, true);
	for (int i = 0; i < partitions->nparts && !found; i++)
		found = is_or_has_ours(partitions->oids[i]);
	table_close(parent, NoLock);
	return found;
}
