/*
 * shared_queries.c
 *		Lets a WITH query that is read twice be scanned twice.
 *
 * PostgreSQL would store its rows, which takes a hundred times as long as to scan them.  Each copy
 * is a barrier, as for a view: only a reader's conditions that cannot fail are tested inside it,
 * so no expression meets a row that the query would have dropped.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/syscache.h"

#include "plan/shared_queries.h"
#include "store/table.h"

/* An ordinary table of more pages is not read twice. */
#define SMALL_TABLE_PAGES 1000

typedef struct Copying
{
	const CommonTableExpr *shared;
	int depth; /* below the query that has it */
} Copying;

/* A partition is not locked yet, and may be gone. */
static bool
is_small(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class class = tuple != NULL ? (Form_pg_class) GETSTRUCT(tuple) : NULL;

	return class != NULL && class->relkind != RELKIND_FOREIGN_TABLE &&
		   class->relpages <= SMALL_TABLE_PAGES;
}

/* Counts our tables among a query's.  False if it has more to do than to scan and join them. */
static bool
only_scans(const Query *query, int *ours)
{
	if (query->commandType != CMD_SELECT || query->hasAggs || query->hasWindowFuncs ||
		query->hasTargetSRFs || query->hasSubLinks || query->hasForUpdate ||
		query->cteList != NIL || query->groupClause != NIL || query->groupingSets != NIL ||
		query->distinctClause != NIL || query->sortClause != NIL || query->limitCount != NULL ||
		query->limitOffset != NULL || query->setOperations != NULL)
		return false;
	foreach_ptr(RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind == RTE_SUBQUERY && !only_scans(entry->subquery, ours))
			return false;
		if (entry->rtekind == RTE_SUBQUERY || entry->rtekind == RTE_JOIN)
			continue;
		if (entry->rtekind != RTE_RELATION || entry->tablesample != NULL)
			return false;
		foreach_oid(relid, entry->inh ? find_all_inheritors(entry->relid, NoLock, NULL)
									  : list_make1_oid(entry->relid))
			if (ced_is_our_table(relid))
				(*ours)++;
			else if (!is_small(relid))
				return false;
	}
	return true;
}

static bool
copy_for_readers(Node *node, Copying *copying)
{
	RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, copy_for_readers,
								 (&(Copying){copying->shared, copying->depth + 1}),
								 QTW_EXAMINE_RTES_AFTER);
	if (node == NULL || !IsA(node, RangeTblEntry))
		return expression_tree_walker(node, copy_for_readers, copying);
	if (entry->rtekind != RTE_CTE || (int) entry->ctelevelsup != copying->depth ||
		strcmp(entry->ctename, copying->shared->ctename) != 0)
		return false;
	entry->rtekind = RTE_SUBQUERY;
	entry->subquery = copyObject((Query *) copying->shared->ctequery);
	entry->security_barrier = true;
	entry->ctename = NULL;
	entry->ctelevelsup = 0;
	entry->coltypes = entry->coltypmods = entry->colcollations = NIL;
	IncrementVarSublevelsUp((Node *) entry->subquery, copying->depth, 1);
	return false;
}

static bool
copy_at_each_level(Node *node, void *unused)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, copy_at_each_level, NULL);
	foreach_ptr(CommonTableExpr, shared, query->cteList)
	{
		int ours = 0;

		if (shared->cterefcount < 2 || shared->ctematerialized != CTEMaterializeDefault ||
			!only_scans((Query *) shared->ctequery, &ours) || ours == 0 ||
			contain_volatile_functions(shared->ctequery))
			continue;
		copy_for_readers(node, &(Copying){shared, -1});
		shared->cterefcount = 0;
	}
	return query_tree_walker(query, copy_at_each_level, NULL, 0);
}

/* Spares most statements a walk over their expressions, of which a long VALUES has thousands. */
static bool
has_sublink_or_with(const Query *query)
{
	check_stack_depth();
	foreach_ptr(RangeTblEntry, entry, query->rtable)
		if (entry->rtekind == RTE_SUBQUERY && has_sublink_or_with(entry->subquery))
			return true;
	return query->hasSubLinks || query->cteList != NIL;
}

void
ced_copy_shared_queries(Query *query)
{
	if ((query->commandType == CMD_SELECT || query->commandType == CMD_INSERT) &&
		has_sublink_or_with(query))
		copy_at_each_level((Node *) query, NULL);
}

typedef struct Contents
{
	bool has_subquery;
	bool has_foreign_table;
} Contents;

static bool
find_contents(Node *node, Contents *contents)
{
	const RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node != NULL && IsA(node, Query))
	{
		contents->has_subquery |= ((Query *) node)->hasSubLinks;
		return query_tree_walker((Query *) node, find_contents, contents, QTW_EXAMINE_RTES_BEFORE);
	}
	if (node == NULL || !IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_contents, contents);
	contents->has_foreign_table |=
		entry->relkind == RELKIND_FOREIGN_TABLE || entry->relkind == RELKIND_PARTITIONED_TABLE;
	return false;
}

bool
ced_subqueries_repeat(Query *query)
{
	Contents contents = {0};

	if (has_sublink_or_with(query))
		find_contents((Node *) query, &contents);
	return contents.has_subquery && contents.has_foreign_table &&
		   !contain_volatile_functions((Node *) query);
}
