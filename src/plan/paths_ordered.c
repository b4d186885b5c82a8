/*
 * paths_ordered.c
 *		Finds the orders that are of use to a query, how few of the first rows it
 *		needs, and what they cost.
 *
 * A scan can sort by any series columns, each in either direction, and then by
 * time.  Groups can come in the order of their windows.  Core adds an Incremental
 * Sort for whatever keys follow.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/typcache.h"

#include "exec/row_buffer.h"
#include "plan/paths_ordered.h"
#include "server/settings.h"

/* In units of cpu_operator_cost */
#define ROW_COST 2.0
#define VALUE_COST 0.4
#define GROUP_COST 2.0
#define SERIES_COST 3.0 /* for each segment that has it */

/* An Incremental Sort looks this far ahead. */
#define SORT_LOOKAHEAD 32

/* Whether a sort key follows a type's own order. */
static bool
sorts_by_type(const PathKey *key, Oid type)
{
	return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf == key->pk_opfamily;
}

/* The column of this table that a sort key is, in its type's own order; or 0. */
static AttrNumber
sorted_column(const RelOptInfo *rel, const PathKey *key)
{
	EquivalenceClass *class = key->pk_eclass;
	ListCell *cell;

	foreach(cell, class->ec_has_volatile ? NIL : rel->reltarget->exprs)
	{
		Var *var = (Var *) ced_strip_relabels(lfirst(cell));

		if (ced_column_of(rel, var) > 0 &&
			find_ec_member_matching_expr(class, (Expr *) var, rel->relids) != NULL &&
			ced_equality_is_plain(var->vartype, class->ec_collation) &&
			sorts_by_type(key, var->vartype))
			return var->varattno;
	}
	return InvalidAttrNumber;
}

/* Whether nothing between this scan and the final sort drops, joins or merges rows. */
static bool
feeds_result(const PlannerInfo *root, RelOptInfo *rel)
{
	const Query *query = root->parse;

	return query->commandType == CMD_SELECT && root->rowMarks == NIL && !query->hasAggs &&
		   query->groupClause == NIL && query->groupingSets == NIL && !root->hasHavingQual &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   bms_equal(root->all_baserels, ced_top_rel(root, rel)->relids);
}

static List *
limit_terms(const Query *query)
{
	List *terms;

	if (query->limitCount == NULL)
		return NIL;
	terms = list_make1(query->limitCount);
	if (query->limitOffset != NULL)
		terms = lappend(terms, query->limitOffset);
	return contain_volatile_functions((Node *) terms) || contain_subplans((Node *) terms) ? NIL
																						  : terms;
}

/* The expression of a sort key, if the engine computes it as a number that sorts alike. */
static Node *
sorted_number(PlannerInfo *root, RelOptInfo *rel, const PathKey *key)
{
	CedTranslator *t = ced_trial(rel);
	const EquivalenceMember *member =
		key->pk_eclass->ec_has_volatile
			? NULL
			: find_computable_ec_member(root, key->pk_eclass, rel->reltarget->exprs, rel->relids,
										false);
	Oid type;
	int expr;

	if (member == NULL)
		return NULL;
	type = exprType((Node *) member->em_expr);
	if (!sorts_by_type(key, type))
		return NULL;
	type = ced_stored_type(type);
	if (ced_type_kind(type) == CED_BYTES && type != NUMERICOID)
		return NULL;
	expr = ced_translate_expr(t, ced_trial_form(root, rel, member->em_expr));
	return expr >= 0 && ced_type_kind(ced_translated(t, expr)->type) != CED_BYTES
			   ? (Node *) member->em_expr
			   : NULL;
}

/* A limit promises no order.  It only tells the scan which rows cannot matter. */
static void
find_limit(PlannerInfo *root, RelOptInfo *rel, CedPlan *plan)
{
	List *order = list_difference_ptr(root->sort_pathkeys, root->distinct_pathkeys);
	bool distinct = root->parse->distinctClause != NIL;
	List *series = NIL;
	ListCell *cell;

	if (!feeds_result(root, rel) || (order == NIL && !distinct) ||
		(distinct && root->distinct_pathkeys == NIL &&
		 !grouping_is_sortable(root->parse->distinctClause)))
		return;
	if (order != NIL && sorted_column(rel, linitial(order)) != ced_time_attnum(rel))
	{
		if (distinct || limit_terms(root->parse) == NIL)
			return;
		plan->limit_key = sorted_number(root, rel, linitial(order));
		plan->nulls_first = linitial_node(PathKey, order)->pk_nulls_first;
		if (plan->limit_key == NULL)
			return;
	}
	foreach(cell, root->distinct_pathkeys)
		series = list_append_unique_int(series, sorted_column(rel, lfirst(cell)));
	if (list_member_int(series, InvalidAttrNumber) || list_member_int(series, ced_time_attnum(rel)))
		return;

	plan->limit_series = series;
	plan->limit = distinct ? list_make1(makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
												  Int64GetDatum(1), false, true))
						   : limit_terms(root->parse);
	plan->newest_first = order == NIL || ced_pathkey_descends(linitial_node(PathKey, order));
	plan->keep_ties = list_length(order) > 1 || root->parse->limitOption == LIMIT_OPTION_WITH_TIES;
}

/* Floats are left out because -0 and 0 are equal, but are two series. */
static bool
is_series_key(const RelOptInfo *rel, AttrNumber attnum)
{
	ced_foreach_key(key, 1, rel)
		if (ced_key_column(rel, key)->attnum == attnum)
			return ced_key_column(rel, key)->codec.kind != CED_FLOAT;
	return false;
}

List *
ced_keepable_keys(const RelOptInfo *rel, List *pathkeys)
{
	List *kept = NIL;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, pathkeys)
	{
		AttrNumber attnum = sorted_column(rel, lfirst(cell));

		if (attnum == ced_time_attnum(rel))
			return lappend(kept, lfirst(cell));
		if (!is_series_key(rel, attnum) || list_member_int(columns, attnum))
			break;
		kept = lappend(kept, lfirst(cell));
		columns = lappend_int(columns, attnum);
	}
	return kept;
}

/* Appends an ascending key for the column, if it is joined to another table. */
static List *
add_join_key(PlannerInfo *root, RelOptInfo *rel, List *pathkeys, AttrNumber attnum)
{
	int member = -1;

	while ((member = bms_next_member(rel->eclass_indexes, member)) >= 0)
	{
		EquivalenceClass *class = list_nth(root->eq_classes, member);
		PathKey *key;

		if (class->ec_has_const || class->ec_merged != NULL)
			continue;
		key = make_canonical_pathkey(root, class, linitial_oid(class->ec_opfamilies), CED_ASCENDING,
									 false);
		if (sorted_column(rel, key) == attnum &&
			truncate_useless_pathkeys(root, rel, list_make1(key)) != NIL)
			return list_append_unique_ptr(pathkeys, key);
	}
	return pathkeys;
}

static List *
add_order(List *orders, List *pathkeys)
{
	ListCell *cell;

	foreach(cell, orders)
		if (compare_pathkeys(lfirst(cell), pathkeys) == PATHKEYS_EQUAL)
			return orders;
	return pathkeys != NIL ? lappend(orders, pathkeys) : orders;
}

List *
ced_useful_orders(PlannerInfo *root, RelOptInfo *rel)
{
	AttrNumber time = ced_time_attnum(rel);
	List *orders = add_order(NIL, ced_keepable_keys(rel, root->query_pathkeys));
	List *series = NIL;

	if (!rel->has_eclass_joins && rel->joininfo == NIL)
		return orders;
	ced_foreach_key(key, 1, rel)
		series = add_join_key(root, rel, series, ced_key_column(rel, key)->attnum);
	orders = add_order(orders, ced_keepable_keys(rel, add_join_key(root, rel, series, time)));
	return add_order(orders, add_join_key(root, rel, NIL, time));
}

static int
guess_first_rows(const PlannerInfo *root)
{
	double wanted = root->tuple_fraction;

	if (wanted >= 1)
		return (int) Min(wanted + SORT_LOOKAHEAD, CED_MAX_LIMIT);
	return wanted > 0 ? CED_PAGE_ROWS / 4 : CED_MAX_LIMIT;
}

void
ced_choose_order(PlannerInfo *root, RelOptInfo *rel, List *pathkeys, List *local, CedPlan *plan)
{
	CedOrderKey key = {0};
	ListCell *cell;

	if (ced_enable_limit_pushdown && local == NIL)
		find_limit(root, rel, plan);
	foreach(cell, pathkeys)
	{
		const PathKey *pathkey = lfirst(cell);

		key = (CedOrderKey){sorted_column(rel, pathkey), pathkey->pk_eclass->ec_collation,
							ced_pathkey_descends(pathkey), pathkey->pk_nulls_first};
		Assert(key.attnum == ced_time_attnum(rel) || is_series_key(rel, key.attnum));
		plan->order = lappend(plan->order, ced_order_key_pack(key));
	}
	plan->first_rows = guess_first_rows(root);
	if (pathkeys != NIL && !(list_length(pathkeys) == 1 && key.attnum == ced_time_attnum(rel) &&
							 plan->limit_series == NIL && plan->limit_key == NULL &&
							 plan->newest_first == key.descends))
	{
		plan->limit = plan->limit_series = NIL;
		plan->limit_key = NULL;
	}
}

static bool
has_string_key(const CedTable *table, const CedPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->order)
	{
		int column = ced_table_find_column(table, ced_order_key_unpack(lfirst(cell)).attnum);

		if (table->columns[column].codec.kind == CED_BYTES)
			return true;
	}
	return false;
}

void
ced_estimate_order(PlannerInfo *root, RelOptInfo *rel, const CedPlan *plan, int columns,
				   CedScanEstimate *scan)
{
	const CedRelInfo *info = ced_rel_info(rel);
	bool by_series = ced_order_key_unpack(linitial(plan->order)).attnum != ced_time_attnum(rel);
	double slices = scan->made / ced_ordered_slice_rows(ced_row_buffer_row_size(columns));
	double segments = Max(info->segments, 1);
	double all_series = Min(ced_estimate_series(root, rel), info->rows / segments + 1);
	double series = Max(all_series * scan->rows_read / Max(info->rows, 1), 1);

	/* Each slice reads again the pages that lie on its border: in each segment, or each series. */
	double border =
		by_series ? segments : Min(series, scan->rows_read / segments / CED_PAGE_ROWS + 1);
	Cost slice = border * columns * CED_PAGE_COST;

	if (by_series)
		scan->startup +=
			segments * (CED_SEGMENT_COST + all_series * SERIES_COST * cpu_operator_cost) +
			all_series * log2(all_series + 1) * cpu_operator_cost;
	scan->startup += slice;
	scan->run +=
		slices * slice + scan->made * (ROW_COST + columns * VALUE_COST) * cpu_operator_cost;

	/* A list of strings is looked for in each segment's dictionary. */
	if (has_string_key(info->table, plan))
		scan->run += slices * segments * all_series * SERIES_COST * cpu_operator_cost;
}

/* The order in which the step after grouping wants its input. */
static List *
order_after_grouping(const PlannerInfo *root)
{
	if (root->window_pathkeys != NIL)
		return root->window_pathkeys;
	return root->distinct_pathkeys != NIL ? root->distinct_pathkeys : root->sort_pathkeys;
}

/* Each slice may read as much again on its borders, so the first aims a little beyond the need. */
static double
guess_first_windows(const PlannerInfo *root, double rows, double windows)
{
	if (root->tuple_fraction >= 1)
		return ceil(root->tuple_fraction * windows / rows) + 1;
	return root->tuple_fraction > 0 ? ceil(guess_first_rows(root) * windows / rows) : windows;
}

Path *
ced_order_groups(PlannerInfo *root, const Path *unordered, const CedPlan *plan, CedWindowKey window)
{
	List *wanted = order_after_grouping(root);
	PathKey *key = wanted != NIL ? linitial(wanted) : NULL;
	double first = guess_first_windows(root, unordered->rows, window.count);
	double share = Min(first / window.count, 1);
	Cost sorting = unordered->rows * GROUP_COST * cpu_operator_cost;
	CedPlan ordered = *plan;
	ForeignPath *path;

	if (!ced_enable_ordered_scan || key == NULL || window.expr == NULL ||
		!sorts_by_type(key, exprType(window.expr)) ||
		find_ec_member_matching_expr(key->pk_eclass, (Expr *) window.expr, window.relids) == NULL)
		return NULL;

	/* If all groups are read, and core must sort them by further keys, it had better do it all. */
	if (share == 1 && list_length(wanted) > 1)
		return NULL;
	ordered.order = list_make1(
		ced_order_key_pack((CedOrderKey){(AttrNumber) (window.number + 1), InvalidOid,
										 ced_pathkey_descends(key), key->pk_nulls_first}));
	ordered.first_rows = share < 1 ? (int) Min(first, PG_INT32_MAX) : 0;
	path = memcpy(palloc(sizeof(ForeignPath)), unordered, sizeof(ForeignPath));
	path->fdw_private = lcons(ced_plan_pack(&ordered), list_copy_tail(path->fdw_private, 1));
	path->path.pathkeys = list_make1(key);
	path->path.startup_cost = (unordered->startup_cost + sorting) * share;
	path->path.total_cost += sorting;
	return &path->path;
}
