/*
 * definition.c
 *		Checks the query of a rollup, and finds its source and its windows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/translate.h"
#include "rollup/definition.h"

static void refuse(const char *reason, const char *hint) __attribute__((noreturn));

static void
refuse(const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot keep a rollup whose query %s", reason),
			hint != NULL ? errhint("%s", hint) : 0);
}

static void
check_clauses(const Query *query)
{
	const char *clause = query->cteList != NIL			? "WITH"
						 : query->setOperations != NULL ? "UNION, INTERSECT or EXCEPT"
						 : query->hasSubLinks			? "a subquery"
						 : query->hasWindowFuncs		? "a window function"
						 : query->hasTargetSRFs			? "a set-returning function"
						 : query->groupingSets != NIL	? "grouping sets"
						 : query->distinctClause != NIL ? "DISTINCT"
						 : query->limitCount != NULL || query->limitOffset != NULL
							 ? "LIMIT or OFFSET"
							 : NULL;

	if (clause != NULL)
		refuse(psprintf("has %s", clause), "Leave that to the queries that read the rollup.");
}

static CedTable *
open_source(const Query *query)
{
	const List *from = query->jointree->fromlist;
	const RangeTblEntry *entry =
		list_length(from) == 1 && IsA(linitial(from), RangeTblRef)
			? rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable)
			: NULL;
	CedTable *source;

	if (entry == NULL || entry->rtekind != RTE_RELATION)
		refuse("reads anything but one table",
			   "Group by an id, and join in the queries that read the rollup.");
	source = ced_is_our_table(entry->relid) ? ced_table_open(entry->relid, AccessShareLock) : NULL;
	if (source == NULL)
		refuse(psprintf("reads \"%s\", which is not a ced_fdw table", get_rel_name(entry->relid)),
			   get_rel_relkind(entry->relid) == RELKIND_PARTITIONED_TABLE
				   ? "Make a rollup of each partition, and read them with UNION ALL."
				   : NULL);
	ced_table_close(source);
	if (source->options.paths != NULL)
		refuse("reads a fleet table", "Make the rollup on each gateway, and archive it.");
	if (entry->inh && find_inheritance_children(entry->relid, NoLock) != NIL)
		refuse(psprintf("reads the children of \"%s\"", get_rel_name(entry->relid)),
			   "Use FROM ONLY.");
	return source;
}

/* Whether a built-in, stable function depends only on the settings that a refresh fixes. */
static bool
follows_settings(Oid function)
{
	static const char *const printers[] = {"anytextcat",
										   "array_to_json",
										   "array_to_string",
										   "concat",
										   "concat_ws",
										   "format",
										   "json_agg",
										   "json_build_array",
										   "json_build_object",
										   "json_object_agg",
										   "jsonb_agg",
										   "jsonb_build_array",
										   "jsonb_build_object",
										   "jsonb_object_agg",
										   "row_to_json",
										   "textanycat",
										   "to_char",
										   "to_json",
										   "to_jsonb",
										   "array_out",
										   "enum_out",
										   "record_out",
										   "range_out",
										   "multirange_out",
										   "json_populate_record",
										   "jsonb_populate_record"};
	const char *name = get_func_name(function);
	Oid *types;
	int count;
	bool is_about_time =
		TypeCategory(get_func_signature(function, &types, &count)) == TYPCATEGORY_DATETIME;

	for (int i = 0; i < count; i++)
		is_about_time |= TypeCategory(types[i]) == TYPCATEGORY_DATETIME;
	if (is_about_time)
		return count > 0 && strncmp(name, "pg_", 3) != 0 &&
			   !(strcmp(name, "age") == 0 && count == 1);
	for (size_t i = 0; i < lengthof(printers); i++)
		if (strcmp(name, printers[i]) == 0)
			return true;
	return false;
}

static bool
check_function(Oid function, void *context)
{
	char volatility = func_volatile(function);

	if (volatility != PROVOLATILE_IMMUTABLE &&
		(volatility == PROVOLATILE_VOLATILE || function >= FirstGenbkiObjectId ||
		 !follows_settings(function)))
		refuse(psprintf("calls %s function %s",
						volatility == PROVOLATILE_VOLATILE ? "volatile" : "stable",
						get_func_name(function)),
			   "Its result could change while the rows stay the same.");
	return false;
}

static bool
check_expression(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		refuse("uses the current time, user or schema",
			   "Its result could change while the rows stay the same.");
	if (IsA(node, Var) && ((Var *) node)->varattno == InvalidAttrNumber)
		refuse("reads a whole row",
			   "Name the columns, so that their types cannot change under it.");
	check_functions_in_node(node, check_function, NULL);
	return expression_tree_walker(node, check_expression, NULL);
}

static void
add_key(CedDefinition *definition, const TargetEntry *entry)
{
	Node *expr = (Node *) entry->expr;
	Oid type = ced_stored_type(exprType(expr));

	if (!entry->resjunk && definition->windows == NULL &&
		(definition->windows = ced_windows_of(definition->source, expr)) != NULL)
	{
		definition->window = entry->resno;
		return;
	}
	if (!entry->resjunk)
		definition->keys = list_append_unique_int(definition->keys, entry->resno);
	definition->is_unique &= !entry->resjunk && ced_type_kind(type) != CED_FLOAT &&
							 ced_equality_is_plain(exprType(expr), exprCollation(expr));
}

static const char *
window_hint(const CedTable *source)
{
	switch (ced_table_time_column(source)->codec.type)
	{
		case DATEOID:
			return "The time is a date: group by it as it is, and form longer windows in the queries that read the rollup.";
		case INT4OID:
		case INT8OID:
			return "The time is an integer: group by a column such as time / 3600 * 3600.";
		default:
			return "Group by a column such as date_trunc('hour', time), or ced.time_bucket('1 day', time, 'Europe/Vienna').";
	}
}

CedDefinition
ced_definition_read(Oid view)
{
	Relation rel = relation_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(rel));
	CedDefinition definition = {
		.query = query, .columns = CreateTupleDescCopy(RelationGetDescr(rel)), .is_unique = true};
	List *targets = (List *) ced_expand_group_keys(query, (Node *) query->targetList);
	ListCell *cell;

	relation_close(rel, NoLock);
	check_clauses(query);
	definition.source = open_source(query);
	check_expression((Node *) list_make3(targets, query->jointree->quals, query->havingQual), NULL);
	foreach(cell, query->groupClause)
		add_key(&definition, get_sortgroupclause_tle(lfirst(cell), targets));
	if (definition.windows == NULL)
		refuse("does not group by a window of time that it also returns",
			   window_hint(definition.source));
	return definition;
}
