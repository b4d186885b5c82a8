/*
 * paths_grouped.c
 *		Paths and plans for the aggregation scan.
 *
 * The scan's tuple holds the keys and the aggregates.  PostgreSQL computes the
 * select list and HAVING from those.  In a parallel plan the workers pass whole
 * strings of partial groups through a Gather, to a second scan that merges them.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "plan/aggregates.h"
#include "plan/paths_grouped.h"
#include "plan/paths_ordered.h"
#include "server/settings.h"

typedef struct Grouping
{
	PlannerInfo *root;
	RelOptInfo *input;
	CedTranslator *translator;
	CedPlan plan;
	List *lifted;
	List *having;

	List *keys;	   /* as the query has them */
	List *scanned; /* the expression for each column of the scan's tuple */
} Grouping;

static Node *
lift(Grouping *grouping, Node *node)
{
	return ced_plan_lift(grouping->root, grouping->input->relid, node, &grouping->lifted);
}

static bool
add_key(Grouping *grouping, SortGroupClause *clause, Node *expr)
{
	Node *lifted = lift(grouping, expr);
	Ced__GroupKey *key;
	Node *scanned = expr;
	bool is_label;

	if (expression_returns_set(expr))
		return false;
	if (IsA(lifted, Const) || IsA(lifted, Param) || list_member(grouping->keys, expr))
		return true;
	key = ced_translate_key(grouping->translator, lifted, &is_label);
	if (key == NULL || clause->eqop != lookup_type_cache(exprType(expr), TYPECACHE_EQ_OPR)->eq_opr)
		return false;
	if (is_label)
		scanned = linitial(pull_var_clause(expr, 0));
	if (list_member(grouping->scanned, scanned))
		return false;

	grouping->keys = lappend(grouping->keys, expr);
	grouping->scanned = lappend(grouping->scanned, scanned);
	grouping->plan.keys = lappend(grouping->plan.keys, lifted);
	return list_length(grouping->keys) <= CED_MAX_KEYS;
}

/* Collects the aggregates.  Returns true if the expression needs anything but those and keys. */
static bool
needs_more(Node *node, Grouping *grouping)
{
	if (node == NULL || list_member(grouping->keys, node))
		return false;
	if (IsA(node, Aggref))
	{
		Node *lifted;
		CedResult ignored;

		if (list_member(grouping->scanned, node))
			return false;
		lifted = lift(grouping, node);
		grouping->scanned = lappend(grouping->scanned, node);
		grouping->plan.aggregates = lappend(grouping->plan.aggregates, lifted);
		return !ced_translate_aggregate(grouping->translator, (Aggref *) lifted, &ignored);
	}
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, GroupingFunc))
		return true;
	return expression_tree_walker(node, needs_more, grouping);
}

/* Whether the engine can do all of the query, whose groups have these results. */
static bool
translate_query(Grouping *grouping, List *local, List *tlist, List *results)
{
	ListCell *cell;

	if (local != NIL || grouping->root->parse->groupingSets != NIL ||
		grouping->input->lateral_relids != NULL)
		return false;
	grouping->translator = ced_trial(grouping->input);
	foreach(cell, grouping->root->parse->groupClause)
		if (!add_key(grouping, lfirst(cell), get_sortgroupclause_expr(lfirst(cell), tlist)))
			return false;
	grouping->plan.has_group_by = grouping->root->parse->groupClause != NIL;
	return !needs_more((Node *) results, grouping) &&
		   !needs_more((Node *) grouping->having, grouping) &&
		   list_length(grouping->keys) + grouping->translator->has_trends <= CED_MAX_KEYS;
}

static Path *
make_path(Grouping *grouping, RelOptInfo *output, CedPlanKind kind, PathTarget *target, double rows,
		  Cost startup, Cost total, Path *outer)
{
	bool partial = kind == CED_PLAN_PARTIAL_GROUPS;
	List *private;

	Assert(list_length(grouping->scanned) ==
		   list_length(grouping->plan.keys) + list_length(grouping->plan.aggregates));
	grouping->plan.kind = kind;
	grouping->plan.only_latest = ced_rel_info(grouping->input)->only_latest;
	private =
		list_make4(ced_plan_pack(&grouping->plan), copyObject(grouping->lifted),
				   partial ? target->exprs : grouping->scanned, partial ? NIL : grouping->having);
	return (Path *) create_foreign_upper_path(grouping->root, output, target, CED_PATH_ROWS(rows),
											  startup, total, NIL, outer,
											  CED_PATH_PRIVATE(private));
}

/* Stands for the column of partial groups.  It is matched by Gather, and never evaluated. */
static PathTarget *
partial_target(PlannerInfo *root)
{
	PathTarget *target = create_empty_pathtarget();
	List *args = list_make1(makeNullConst(BYTEAOID, -1, InvalidOid));

	add_column_to_pathtarget(target,
							 (Expr *) makeFuncExpr(F_BYTEASEND, BYTEAOID, args, InvalidOid,
												   InvalidOid, COERCE_EXPLICIT_CALL),
							 0);
	return set_pathtarget_cost_width(root, target);
}

/*
 * Above the scan, such groups are finished series by series, in a table that stays small.  Core
 * would reckon with its own node, so the path is priced by ours for the same groups.
 */
static void
add_hashed_path(Grouping *grouping, RelOptInfo *output, double groups, const Path *in_scan)
{
	PlannerInfo *root = grouping->root;
	bool has_series = false;
	Path *path;

	ced_foreach_key(key, 1, grouping->input)
		foreach_ptr(Node, expr, grouping->keys)
			has_series |= ced_column_of(grouping->input, expr) ==
						  ced_key_column(grouping->input, key)->attnum;
	if (!has_series || IsA(grouping->input->cheapest_total_path, GatherPath) ||
		list_length(grouping->keys) < 2 || !enable_hashagg || !ced_enable_ordered_scan ||
		!grouping_is_hashable(ced_group_clause(root)))
		return;
	path = (Path *) create_agg_path(root, output, grouping->input->cheapest_total_path,
									output->reltarget, AGG_HASHED, AGGSPLIT_SIMPLE,
									ced_group_clause(root), grouping->having, NULL, groups);
	path->rows = in_scan->rows;
	path->startup_cost = path->total_cost = in_scan->total_cost / 2;
	add_path(output, path);
}

static void
add_paths(Grouping *grouping, RelOptInfo *output, CedScanEstimate scan)
{
	PlannerInfo *root = grouping->root;
	CedGroupEstimate estimate =
		ced_estimate_groups(root, grouping->input, grouping->keys, grouping->input->rows, 1);
	double groups = estimate.groups;
	double rows =
		clamp_row_est(groups * clauselist_selectivity(root, grouping->having, 0, JOIN_INNER, NULL));
	Cost work =
		scan.run + ced_estimate_aggregation(grouping->input, grouping->translator,
											list_length(grouping->scanned), &scan, &estimate);
	Cost emit = groups * cpu_tuple_cost + rows * output->reltarget->cost.per_tuple;
	double divisor;
	bool in_pieces = grouping->translator->has_trends; /* which one process must stitch */
	int workers = output->consider_parallel && !in_pieces
					  ? ced_estimate_workers(grouping->input, &divisor)
					  : 0;
	ListCell *cell;
	Path *ordered;
	Path *path;

	/* Core's paths must not survive on a lower guess at the same number of groups. */
	foreach(cell, output->pathlist)
		((Path *) lfirst(cell))->rows = rows;

	/* Core drops whichever of two paths within 1% came later, and that would be ours. */
	work *= 0.9;
	scan.startup *= 0.9;
	path = make_path(grouping, output, CED_PLAN_GROUPS, output->reltarget, rows,
					 scan.startup + work, scan.startup + work + emit, NULL);
	ordered =
		in_pieces ? NULL : ced_order_groups(root, path, &grouping->plan, estimate.finest_window);
	if (!in_pieces && ced_has_too_many_groups(&estimate))
		add_hashed_path(grouping, output, groups, path);
	add_path(output, path);
	if (ordered != NULL)
		add_path(output, ordered);
	if (workers == 0)
		return;

	work = scan.startup + work / divisor;
	path = make_path(grouping, output, CED_PLAN_PARTIAL_GROUPS, partial_target(root),
					 clamp_row_est(groups / CED_PAGE_ROWS), work, work, NULL);
	path->parallel_aware = true;
	path->parallel_workers = workers;
	path = (Path *) create_gather_path(root, output, path, path->pathtarget, NULL, &path->rows);
	work = path->total_cost + groups * cpu_operator_cost;
	path = make_path(grouping, output, CED_PLAN_COMBINE, output->reltarget, rows, work, work + emit,
					 path);
	path->parallel_safe = false;
	add_path(output, path);
}

bool
ced_grouping_will_fit(PlannerInfo *root, RelOptInfo *rel)
{
	Grouping grouping = {.root = root, .input = rel, .having = (List *) root->parse->havingQual};

	return ced_enable_aggregate_pushdown && bms_equal(root->all_baserels, rel->relids) &&
		   (ced_is_our_rel(rel) || enable_partitionwise_aggregate) &&
		   translate_query(&grouping, ced_split_clauses(root, rel, rel->baserestrictinfo).local,
						   root->processed_tlist, root->processed_tlist);
}

void
ced_add_grouped_paths(const CedStep *step)
{
	const GroupPathExtraData *extra = step->extra;
	Grouping grouping = {.root = step->root, .input = step->input};
	CedScanEstimate scan;

	if (step->kind != UPPERREL_GROUP_AGG || !ced_is_our_rel(step->input) ||
		IS_DUMMY_REL(step->input))
		return;
	grouping.having = (List *) extra->havingQual;
	grouping.plan.relid = ced_rel_info(step->input)->table->relid;
	scan = ced_estimate_scan(step->root, step->input, step->input->lateral_relids);
	if (!translate_query(&grouping, scan.clauses.local, extra->targetList,
						 step->rel->reltarget->exprs))
		return;

	/* No Result node will test the clauses that have no columns, so the scan takes those too. */
	grouping.plan.quals = (List *) lift(
		&grouping, (Node *) list_concat(extract_actual_clauses(scan.clauses.pushed, true),
										extract_actual_clauses(scan.clauses.pushed, false)));
	add_paths(&grouping, step->rel, scan);
}

ForeignScan *
ced_get_grouped_plan(ForeignPath *path, List *tlist, Plan *outer)
{
	List *private = path->fdw_private;

	Assert((outer != NULL) == (ced_plan_unpack(linitial(private))->kind == CED_PLAN_COMBINE));
	return make_foreignscan(tlist, lfourth(private), 0, lsecond(private), linitial(private),
							add_to_flat_tlist(NIL, lthird(private)), NIL, outer);
}
