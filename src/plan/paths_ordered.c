/*
 * paths_ordered.c
 *		Finds the orders that are of use to a query, and what they cost.
 *
 * A scan can sort by any series columns, each in either direction, and then by
 * time.  Groups can come in the order of their windows.  Core adds an Incremental
 * Sort for whatever keys follow.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "collab/ordered.h"
#include "collab/row_buffer.h"
#include "plan/paths_limit.h"
#include "plan/paths_ordered.h"

/* In units of cpu_operator_cost */
#define ROW_COST 2.0
#define VALUE_COST 0.4
#define GROUP_COST 2.0
#define SERIES_COST 3.0 /* for each segment that has it */

/* An Incremental Sort looks this far ahead. */
#define SORT_LOOKAHEAD 32

static bool
is_time(const CedTable *table, AttrNumber attnum)
{
	return attnum == ced_table_time_column(table)->attnum;
}

/* Floats are left out because -0 and 0 are equal, but are two series. */
static bool
is_series_key(const CedTable *table, AttrNumber attnum)
{
	for (int i = 0; i < table->layout.nseries_columns; i++)
	{
		const CedTableColumn *column = &table->columns[table->layout.series_columns[i]];

		if (column->attnum == attnum)
			return column->codec.kind != CED_FLOAT;
	}
	return false;
}

List *
ced_keepable_keys(const RelOptInfo *rel, List *pathkeys)
{
	const CedTable *table = ((CedRelInfo *) rel->fdw_private)->table;
	List *kept = NIL;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, pathkeys)
	{
		AttrNumber attnum = ced_sorted_column(rel, lfirst(cell));

		if (is_time(table, attnum))
			return lappend(kept, lfirst(cell));
		if (!is_series_key(table, attnum) || list_member_int(columns, attnum))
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
		if (ced_sorted_column(rel, key) == attnum &&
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
	const CedTable *table = ((CedRelInfo *) rel->fdw_private)->table;
	AttrNumber time = ced_table_time_column(table)->attnum;
	List *orders = add_order(NIL, ced_keepable_keys(rel, root->query_pathkeys));
	List *series = NIL;

	if (!rel->has_eclass_joins && rel->joininfo == NIL)
		return orders;
	for (int i = 0; i < table->layout.nseries_columns; i++)
		series =
			add_join_key(root, rel, series, table->columns[table->layout.series_columns[i]].attnum);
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
ced_plan_set_order(PlannerInfo *root, RelOptInfo *rel, List *pathkeys, CedPlan *plan)
{
	const CedTable *table = ((CedRelInfo *) rel->fdw_private)->table;
	CedOrderKey key = {0};
	ListCell *cell;

	foreach(cell, pathkeys)
	{
		const PathKey *pathkey = lfirst(cell);

		key = (CedOrderKey){ced_sorted_column(rel, pathkey), pathkey->pk_eclass->ec_collation,
							ced_pathkey_descends(pathkey), pathkey->pk_nulls_first};
		Assert(is_time(table, key.attnum) || is_series_key(table, key.attnum));
		plan->order = lappend(plan->order, ced_order_key_pack(key));
	}
	plan->first_rows = guess_first_rows(root);
	if (pathkeys != NIL &&
		!(list_length(pathkeys) == 1 && is_time(table, key.attnum) && plan->limit_series == NIL &&
		  plan->limit_key == NULL && plan->newest_first == key.descends))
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

CedEffort
ced_estimate_order(PlannerInfo *root, RelOptInfo *rel, const CedPlan *plan, const CedEffort *scan,
				   double rows, int columns)
{
	const CedRelInfo *info = rel->fdw_private;
	bool by_series = !is_time(info->table, ced_order_key_unpack(linitial(plan->order)).attnum);
	double slices = rows / ced_ordered_slice_rows(ced_row_buffer_row_size(columns));
	double segments = Max(info->segments, 1);
	double all_series = Min(ced_estimate_series(root, rel), info->rows / segments + 1);
	double series = Max(all_series * scan->rows_read / Max(info->rows, 1), 1);
	CedEffort effort = {0};

	/* Each slice reads again the pages that lie on its border: in each segment, or each series. */
	double border =
		by_series ? segments : Min(series, scan->rows_read / segments / CED_PAGE_ROWS + 1);
	Cost slice = border * columns * ced_page_cost();

	if (by_series)
		effort.startup =
			segments * (ced_segment_cost() + all_series * SERIES_COST * cpu_operator_cost) +
			all_series * log2(all_series + 1) * cpu_operator_cost;
	effort.startup += slice;
	effort.run = slices * slice + rows * (ROW_COST + columns * VALUE_COST) * cpu_operator_cost;

	/* A list of strings is looked for in each segment's dictionary. */
	if (has_string_key(info->table, plan))
		effort.run += slices * segments * all_series * SERIES_COST * cpu_operator_cost;
	return effort;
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

	if (key == NULL || window.expr == NULL || !ced_sorts_by_type(key, exprType(window.expr)) ||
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
