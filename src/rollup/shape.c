/*
 * shape.c
 *		Deparses the query of a rollup, and splits its aggregates.
 *
 * Parts are values of ordinary types, not the aggregates' own states.  Those differ between
 * versions of PostgreSQL, and are not safe to read from a dump or an archive.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "plan/spec_builder.h"
#include "rollup/shape.h"
#include "write/rollup_changes.h"

typedef struct Splitter
{
	CedRollupShape *shape;
	List *source;	   /* the context for deparsing */
	List *finished;	   /* the keys, and then the aggregates that have been split */
	StringInfo finals; /* has a column "fn" for the nth of those */
} Splitter;

static const char *
source_sql(const Splitter *splitter, Node *expr)
{
	return psprintf("(%s)", deparse_expression(expr, splitter->source, true, false));
}

static void
append_item(StringInfo list, const char *item)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", item);
}

static CedShapeColumn *
add_column(CedRollupShape *shape, const char *sql, Oid type, Oid collation)
{
	CedShapeColumn *column = palloc0(sizeof(CedShapeColumn));

	column->type = format_type_with_typemod(type, -1);
	column->sql = psprintf("%s::%s", sql, column->type);
	if (collation != get_typcollation(type) && OidIsValid(collation))
		column->type = psprintf("%s COLLATE %s", column->type, generate_collation_name(collation));
	if (get_typtype(type) == TYPTYPE_PSEUDO)
		shape->folds = shape->shows_groups = false;
	shape->columns = lappend(shape->columns, column);
	return column;
}

/* Returns the part's name.  "merger" gets that as its argument, followed by "more". */
static const char *
add_part(Splitter *splitter, const char *sql, Oid type, Oid collation, const char *merger,
		 const char *more)
{
	CedShapeColumn *part = add_column(splitter->shape, sql, type, collation);
	const char *name = psprintf("c%d", list_length(splitter->shape->columns));

	part->merge = psprintf("%s(%s%s)::%s", merger, name, more, part->type);
	return name;
}

static const char *
add_sum(Splitter *splitter, const char *sql, Oid type)
{
	return add_part(splitter, sql, type, InvalidOid, "pg_catalog.sum", "");
}

/* Another aggregate over the same rows */
static const char *
sibling(const Splitter *splitter, const Aggref *call, const char *name, const char *argument)
{
	return call->aggfilter == NULL ? psprintf("pg_catalog.%s(%s)", name, argument)
								   : psprintf("pg_catalog.%s(%s) FILTER (WHERE %s)", name, argument,
											  source_sql(splitter, (Node *) call->aggfilter));
}

/* Sums of floats do not overflow or round as their narrower type would. */
static const char *
widened_argument(const Splitter *splitter, const Aggref *call)
{
	return psprintf("%s%s",
					source_sql(splitter, (Node *) linitial_node(TargetEntry, call->args)->expr),
					call->aggtype == FLOAT8OID ? "::float8" : "");
}

static const char *
split_average(Splitter *splitter, const Aggref *call)
{
	const char *x = widened_argument(splitter, call);
	const char *sum = add_sum(splitter, sibling(splitter, call, "sum", x), call->aggtype);
	const char *count = add_sum(splitter, sibling(splitter, call, "count", x), INT8OID);

	return psprintf("%s / nullif(%s, 0)::%s", sum, count,
					call->aggtype == NUMERICOID ? "numeric" : "float8");
}

static const char *
split_variance(Splitter *splitter, const Aggref *call, bool is_root, bool is_sample)
{
	const char *x = widened_argument(splitter, call);
	const char *count = sibling(splitter, call, "count", x);
	const char *sum = sibling(splitter, call, "sum", x);
	const char *squares;

	/* Floats need their squares centred, as PostgreSQL's own state has them. */
	if (call->aggtype == FLOAT8OID)
		return psprintf(
			"pg_catalog.float8_%s_%s(%s)", is_root ? "stddev" : "var", is_sample ? "samp" : "pop",
			add_part(splitter,
					 psprintf("ARRAY[%s, coalesce(%s, 0), coalesce(%s * %s::float8, 0)]", count,
							  sum, sibling(splitter, call, "var_pop", x), count),
					 FLOAT8ARRAYOID, InvalidOid, "ced.combine_moments", ""));
	count = add_sum(splitter, count, NUMERICOID);
	sum = add_sum(splitter, sum, NUMERICOID);
	squares = add_sum(splitter,
					  sibling(splitter, call, "sum", psprintf("%s::numeric * %s::numeric", x, x)),
					  NUMERICOID);
	return psprintf("%s((%s * %s - %s * %s) / nullif(%s * (%s - %d.0), 0))", is_root ? "sqrt" : "",
					count, squares, sum, sum, count, count, is_sample);
}

static const char *
split_end(Splitter *splitter, const Aggref *call, const char *name, const char *extreme)
{
	Node *time = (Node *) lsecond_node(TargetEntry, call->args)->expr;
	const char *when =
		add_part(splitter, sibling(splitter, call, extreme, source_sql(splitter, time)),
				 exprType(time), InvalidOid, psprintf("pg_catalog.%s", extreme), "");

	return add_part(splitter, source_sql(splitter, (Node *) call), call->aggtype, call->aggcollid,
					name, psprintf(", %s", when));
}

static bool
is_among(const char *name, const char *names)
{
	return strstr(names, psprintf(" %s ", name)) != NULL;
}

/* Adds the aggregate's parts, and returns what makes it of them; or NULL if it has none. */
static const char *
split(Splitter *splitter, const Aggref *call)
{
	const char *name = ced_function_name(call->aggfnoid);
	const char *whole = source_sql(splitter, (Node *) call);

	if (call->aggdistinct != NIL || call->aggorder != NIL || name == NULL)
		return NULL;
	if (is_among(name, " count sum regr_count "))
		return add_sum(splitter, whole, call->aggtype);
	if (is_among(name, " min max bool_and bool_or every bit_and bit_or bit_xor range_agg "))
		return add_part(splitter, whole, call->aggtype, call->aggcollid,
						psprintf("pg_catalog.%s", name), "");
	if (is_among(name, " avg "))
		return split_average(splitter, call);
	if (is_among(name, " variance var_samp var_pop stddev stddev_samp stddev_pop "))
		return split_variance(splitter, call, name[0] == 's', strstr(name, "pop") == NULL);
	if (is_among(name, " ced.first ced.last "))
		return split_end(splitter, call, name, is_among(name, " ced.first ") ? "min" : "max");
	return NULL;
}

static Node *
use_finals(Node *node, void *context)
{
	Splitter *splitter = context;
	const char *final;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	foreach(cell, splitter->finished)
		if (equal(lfirst(cell), node))
			return (Node *) makeVar(1, (AttrNumber) (foreach_current_index(cell) + 1),
									exprType(node), exprTypmod(node), exprCollation(node), 0);
	if (!IsA(node, Aggref) && !IsA(node, Var) && !IsA(node, GroupingFunc))
		return expression_tree_mutator(node, use_finals, context);
	if (!IsA(node, Aggref) || (final = split(splitter, (Aggref *) node)) == NULL)
	{
		splitter->shape->folds = false;
		return node;
	}

	/* An aggregate that was added after rows had gone has no value. */
	splitter->finished = lappend(splitter->finished, node);
	append_item(splitter->finals, psprintf("CASE WHEN width >= %d THEN %s END AS f%d",
										   list_length(splitter->shape->columns), final,
										   list_length(splitter->finished)));
	return use_finals(node, context);
}

/* A context in which the columns of the first relation are f1, f2 and so on */
static List *
finals_context(int count)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	PlannedStmt *plan = makeNode(PlannedStmt);

	entry->rtekind = RTE_VALUES;
	entry->eref = makeAlias("finals", NIL);
	for (int i = 1; i <= count; i++)
		entry->eref->colnames = lappend(entry->eref->colnames, makeString(psprintf("f%d", i)));
	plan->rtable = list_make1(entry);
	return deparse_context_for_plan_tree(plan, list_make1("finals"));
}

static const char *
list_sql(List *exprs, List *context)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr(Node, expr, exprs)
		append_item(&sql, deparse_expression(expr, context, true, false));
	return sql.data;
}

/* HAVING comes first, so that a new output only adds parts at the end. */
static void
split_all(Splitter *splitter, Node *having, List *outputs)
{
	CedRollupShape *shape = splitter->shape;
	List *context;

	having = use_finals(having, splitter);
	outputs = (List *) use_finals((Node *) outputs, splitter);
	if (!shape->folds)
	{
		shape->columns = list_truncate(shape->columns, shape->nkeys);
		return;
	}
	context = finals_context(list_length(splitter->finished));
	shape->finals = splitter->finals->data;
	shape->final_outputs = list_sql(outputs, context);
	shape->final_condition = having != NULL ? list_sql(list_make1(having), context) : "true";
}

static List *
series_of(const CedTable *source)
{
	List *vars = NIL;

	for (int i = 0; i < source->layout.nseries_columns; i++)
	{
		AttrNumber attnum = source->columns[source->layout.series_columns[i]].attnum;
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(source->relid, attnum, &type, &typmod, &collation);
		vars = lappend(vars, makeVar(1, attnum, type, typmod, collation, 0));
	}
	return vars;
}

static bool
reads_only(Node *expr, List *series, AttrNumber time)
{
	Bitmapset *read = NULL;
	Bitmapset *allowed = bms_make_singleton(time - FirstLowInvalidHeapAttributeNumber);

	pull_varattnos(expr, 1, &read);
	pull_varattnos((Node *) series, 1, &allowed);
	return bms_is_subset(read, allowed);
}

/* A refresh replaces the rows of a rollup, with or without a key. */
static bool
replaces_rows(const CedTable *source)
{
	return source->options.duplicates != CED_DUPLICATES_KEEP ||
		   ced_rollup_find(source->relid, NULL) != NULL;
}

/* Returns those of the keys that are not constant. */
static List *
add_keys(Splitter *splitter, const CedDefinition *definition, List *targets, List *series)
{
	CedRollupShape *shape = splitter->shape;
	List *varying = NIL;

	foreach_ptr(SortGroupClause, clause, definition->query->groupClause)
	{
		const TargetEntry *entry = get_sortgroupclause_tle(clause, targets);
		Node *key = (Node *) entry->expr;
		CedShapeColumn *column =
			add_column(shape, source_sql(splitter, key), exprType(key), exprCollation(key));

		shape->nkeys++;
		if (!entry->resjunk)
			column->position = entry->resno;
		if (entry->resno == definition->window)
			shape->label = shape->nkeys;
		shape->shows_groups &=
			!entry->resjunk &&
			(!replaces_rows(definition->source) ||
			 reads_only(key, series, ced_table_time_column(definition->source)->attnum));
		splitter->finished = lappend(splitter->finished, key);
		append_item(splitter->finals, psprintf("c%d AS f%d", shape->nkeys, shape->nkeys));
		if (contain_var_clause(key))
			varying = lappend(varying, key);
	}
	return varying;
}

/* A copy that reads the source as the first relation */
static Node *
restate(Query *query, Node *node)
{
	node = copyObject(ced_expand_group_keys(query, node));
	ChangeVarNodes(node, linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, 1, 0);
	return node;
}

CedRollupShape
ced_rollup_shape_of(const CedDefinition *definition)
{
	const CedTable *source = definition->source;
	Query *query = definition->query;
	List *targets = (List *) restate(query, (Node *) query->targetList);
	Node *condition = restate(query, query->jointree->quals);
	Node *having = restate(query, query->havingQual);
	List *outputs = get_tlist_exprs(targets, false);
	List *series = series_of(source);
	CedRollupShape shape = {.folds = true, .shows_groups = having == NULL};
	Splitter splitter = {&shape, deparse_context_for("s", source->relid), NIL, makeStringInfo()};

	shape.time = psprintf(
		"s.%s",
		quote_identifier(get_attname(source->relid, ced_table_time_column(source)->attnum, false)));
	shape.condition = condition != NULL ? source_sql(&splitter, condition) : "true";
	shape.outputs = list_sql(outputs, splitter.source);
	shape.series = list_sql(series, splitter.source);

	/* An archive gives rows back to ced.undelete() and ced.recover(). */
	shape.closes_times = replaces_rows(source) || source->options.sync == CED_SYNC_ARCHIVE;
	shape.grouping = psprintf(
		"GROUP BY %s", list_sql(add_keys(&splitter, definition, targets, series), splitter.source));
	if (having != NULL)
		shape.grouping = psprintf("%s HAVING %s", shape.grouping, source_sql(&splitter, having));
	Assert(shape.label > 0);
	split_all(&splitter, having, outputs);
	return shape;
}

bool
ced_rollup_shape_extends(const CedRollupShape *later, const CedRollupShape *earlier)
{
	ListCell *new;
	ListCell *old;

	if (later->nkeys != earlier->nkeys || (earlier->folds && !later->folds) ||
		list_length(later->columns) < list_length(earlier->columns) ||
		strcmp(later->condition, earlier->condition) != 0)
		return false;
	forboth(new, later->columns, old, earlier->columns)
		if (strcmp(((CedShapeColumn *) lfirst(new))->sql, ((CedShapeColumn *) lfirst(old))->sql) !=
			0)
			return false;
	return true;
}
