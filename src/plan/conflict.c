/*
 * conflict.c
 *		Checks a conflict target against the key, and takes it away before core looks for an index.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/conflict.h"
#include "write/key.h"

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

/*
 * Whether a table that the caller has locked is ours, or has such a partition.  Core locks only
 * the partitions that it needs, so we take no lock, and any of them may be dropped while we look.
 */
static bool
has_segments(Oid relid)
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

/* Partitions number their columns differently, so this goes by name. */
static void
check_target(const OnConflictExpr *clause, Oid named, Oid relid)
{
	CedTable *table = ced_table_open(relid, NoLock);
	Bitmapset *columns = NULL;
	bool has_key = table->options.duplicates != CED_DUPLICATES_KEEP;
	ListCell *cell;

	foreach(cell, clause->arbiterElems)
	{
		const Var *column = (Var *) lfirst_node(InferenceElem, cell)->expr;
		bool is_column = IsA(column, Var) && column->varattno > 0;

		columns = bms_add_member(
			columns,
			is_column ? get_attnum(relid, get_attname(named, column->varattno, false)) : 0);
	}
	if (!has_key || !bms_equal(columns, ced_key_columns(table)))
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("table \"%s\" has no key that matches the ON CONFLICT specification",
					   RelationGetRelationName(table->rel)),
				has_key ? errhint("Its key is (%s).", ced_key_names(table))
						: errhint("The option duplicates 'error' gives it the key (%s).",
								  ced_key_names(table)));
	ced_table_close(table);
}

/* Returns the tables, now locked, on whose keys and partitions the result depends. */
static List *
resolve_target(Query *query)
{
	OnConflictExpr *clause = query->onConflict;
	const RangeTblEntry *entry;
	List *tables;
	List *leaves = NIL;
	ListCell *cell;

	if (clause == NULL || clause->arbiterElems == NIL)
		return NIL;
	entry = rt_fetch(query->resultRelation, query->rtable);
	if (!has_segments(entry->relid))
		return NIL;
	tables = entry->relkind == RELKIND_PARTITIONED_TABLE
				 ? find_all_inheritors(entry->relid, RowExclusiveLock, NULL)
				 : list_make1_oid(entry->relid);
	foreach(cell, tables)
		if (ced_is_our_table(lfirst_oid(cell)))
			leaves = lappend_oid(leaves, lfirst_oid(cell));
		else if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			return NIL;
	foreach(cell, leaves)
		check_target(clause, entry->relid, lfirst_oid(cell));
	if (leaves != NIL)
	{
		clause->arbiterElems = NIL;
		clause->arbiterWhere = NULL;
	}
	return list_delete_first(tables); /* core knows of the target itself */
}

List *
ced_conflict_resolve(Query *query)
{
	List *partitions = resolve_target(query);
	ListCell *cell;

	foreach(cell, query->cteList)
		partitions = list_concat(
			partitions,
			resolve_target(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery)));
	return partitions;
}

/* In the range table, each is locked before a cached plan is judged, so a change in progress
 * counts. */
void
ced_conflict_depend(PlannedStmt *statement, List *partitions)
{
	ListCell *cell;

	foreach(cell, partitions)
	{
		RangeTblEntry *entry = makeNode(RangeTblEntry);

		entry->rtekind = RTE_RELATION;
		entry->relid = lfirst_oid(cell);
		entry->relkind = get_rel_relkind(entry->relid);
		entry->rellockmode = RowExclusiveLock;
		entry->eref = makeAlias(get_rel_name(entry->relid), NIL);
		statement->rtable = lappend(statement->rtable, entry);
	}
	statement->relationOids = list_concat(statement->relationOids, partitions);
}
