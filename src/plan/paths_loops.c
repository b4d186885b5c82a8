/*
 * paths_loops.c
 *		Loops for EXISTS on a range of time, and loops that keep an order.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/paths.h"
#include "plan/paths_loops.h"
#include "plan/paths_ordered.h"

static set_join_pathlist_hook_type next_hook;

/* Of the pairs that agree on the equalities, and then fail another clause. */
static Cost
overlooked_cost(PlannerInfo *root, const RelOptInfo *outer, const RelOptInfo *inner, List *clauses)
{
	List *equalities = NIL;
	List *others = NIL;
	QualCost test;
	ListCell *cell;

	foreach(cell, clauses)
		if (OidIsValid(lfirst_node(RestrictInfo, cell)->hashjoinoperator))
			equalities = lappend(equalities, lfirst(cell));
		else
			others = lappend(others, lfirst(cell));
	cost_qual_eval(&test, others, root);
	return outer->rows * inner->rows / 2 * (cpu_tuple_cost + test.per_tuple) *
		   clauselist_selectivity(root, equalities, 0, JOIN_INNER,
								  &(SpecialJoinInfo){.type = T_SpecialJoinInfo,
													 .jointype = JOIN_INNER,
													 .min_lefthand = outer->relids,
													 .min_righthand = inner->relids,
													 .syn_lefthand = outer->relids,
													 .syn_righthand = inner->relids});
}

static Path *
make_loop(PlannerInfo *root, RelOptInfo *join, Path *outer, Path *inner, List *pathkeys,
		  JoinPathExtraData extra)
{
	JoinType type = extra.sjinfo->jointype;
	JoinCostWorkspace workspace;

	extra.inner_unique = false;
	if (type != JOIN_INNER)
		compute_semi_anti_join_factors(root, join, outer->parent, inner->parent, type, extra.sjinfo,
									   extra.restrictlist, &extra.semifactors);
	initial_cost_nestloop(root, &workspace, type, outer, inner, &extra);
	return (Path *) create_nestloop_path(root, join, type, &workspace, &extra, outer, inner,
										 extra.restrictlist, pathkeys, NULL);
}

/* Leaves the paths that join "inner" by a loop, or earlier. */
static List *
only_loops(List *paths, const RelOptInfo *inner)
{
	ListCell *cell;

	foreach(cell, paths)
	{
		const JoinPath *path = lfirst(cell);

		if ((IsA(path, HashPath) || IsA(path, MergePath)) &&
			(bms_equal(path->innerjoinpath->parent->relids, inner->relids) ||
			 bms_equal(path->outerjoinpath->parent->relids, inner->relids)))
			paths = foreach_delete_current(paths, cell);
	}
	return paths;
}

static bool
is_time_of(const RelOptInfo *rel, const Var *var)
{
	return IsA(var, Var) && var->varno == (int) rel->relid &&
		   var->varattno == ced_table_time_column(((CedRelInfo *) rel->fdw_private)->table)->attnum;
}

static bool
encloses_time(const RelOptInfo *rel, List *clauses)
{
	bool bounds[2] = {false, false};
	ListCell *cell;

	foreach(cell, clauses)
	{
		const OpExpr *clause = (OpExpr *) lfirst_node(RestrictInfo, cell)->clause;
		Oid estimator = IsA(clause, OpExpr) ? get_oprrest(clause->opno) : InvalidOid;
		bool is_less = estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL;

		if (!is_less && estimator != F_SCALARGTSEL && estimator != F_SCALARGESEL)
			continue;
		bounds[is_less] |= is_time_of(rel, linitial(clause->args));
		bounds[!is_less] |= is_time_of(rel, llast(clause->args));
	}
	return bounds[0] && bounds[1];
}

/*
 * Core expects a semi or anti join by hashing or merging to try about one inner row
 * for each outer one.  With "same device, and within a minute" it tries half the
 * device's history.  An index scan is cheap enough to win all the same; ours is not.
 */
static void
add_existence_loop(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, Path *lookup,
				   const JoinPathExtraData *extra)
{
	RelOptInfo *inner = lookup->parent;
	Path *loop;

	if (!encloses_time(inner, extra->restrictlist))
		return;

	/* Unlike a collapsed scan, one for rows stops at the first. */
	loop = make_loop(root, join, outer->cheapest_total_path,
					 ced_make_path(root, inner, PATH_REQ_OUTER(lookup), NIL, 1), NIL, *extra);
	if (loop->total_cost >= overlooked_cost(root, outer, inner, extra->restrictlist))
		return;
	join->pathlist = only_loops(join->pathlist, inner);
	join->partial_pathlist = only_loops(join->partial_pathlist, inner);
	add_path(join, loop);
}

/* The start of the query's order that consists of the join's keys; NIL unless it has them all. */
static List *
order_of_join_keys(const PlannerInfo *root, List *clauses)
{
	List *classes = NIL;
	ListCell *cell;

	foreach(cell, clauses)
		if (lfirst_node(RestrictInfo, cell)->mergeopfamilies != NIL)
			classes = list_append_unique_ptr(classes, lfirst_node(RestrictInfo, cell)->parent_ec);
	if (list_length(classes) > list_length(root->query_pathkeys))
		return NIL;
	for (int i = 0; i < list_length(classes); i++)
		if (!list_member_ptr(classes, list_nth_node(PathKey, root->query_pathkeys, i)->pk_eclass))
			return NIL;
	return list_truncate(list_copy(root->query_pathkeys), list_length(classes));
}

/*
 * Devices in order, each only once, and each one's readings by time, are in the order
 * of device and time.  Core would merge, and so read the devices that it then drops.
 */
static void
add_ordered_loop(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, const Path *lookup,
				 const JoinPathExtraData *extra)
{
	RelOptInfo *inner = lookup->parent;
	List *first = order_of_join_keys(root, extra->restrictlist);
	List *then = ced_keepable_keys(inner, list_copy_tail(root->query_pathkeys, list_length(first)));

	if (first == NIL || then == NIL || root->parse->commandType != CMD_SELECT ||
		root->rowMarks != NIL ||
		!innerrel_is_unique(root, join->relids, inner->relids, outer, JOIN_INNER,
							extra->restrictlist, false))
		return;
	add_path(join, make_loop(root, join,
							 (Path *) create_sort_path(root, outer, outer->cheapest_total_path,
													   first, -1),
							 ced_make_path(root, inner, PATH_REQ_OUTER(lookup), then, 1),
							 list_concat_copy(first, then), *extra));
}

static void
at_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *first, RelOptInfo *second,
			  JoinType type, JoinPathExtraData *extra)
{
	const SpecialJoinInfo *special = extra->sjinfo;
	bool tests = special->jointype == JOIN_SEMI || special->jointype == JOIN_ANTI;
	RelOptInfo *inner = tests && bms_equal(first->relids, special->syn_righthand) ? first : second;
	RelOptInfo *outer = inner == second ? first : second;
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, join, first, second, type, extra);
	if (!enable_nestloop || inner->reloptkind != RELOPT_BASEREL || !ced_is_our_rel(inner) ||
		outer->cheapest_total_path->param_info != NULL || !bms_is_empty(join->lateral_relids))
		return;
	foreach(cell, inner->pathlist)
	{
		Path *lookup = lfirst(cell);

		if (lookup->param_info == NULL || !bms_is_subset(PATH_REQ_OUTER(lookup), outer->relids))
			continue;
		if (special->jointype == JOIN_INNER)
			add_ordered_loop(root, join, outer, lookup, extra);
		else if (tests && bms_equal(inner->relids, special->syn_righthand) &&
				 bms_is_subset(special->min_lefthand, outer->relids))
			add_existence_loop(root, join, outer, lookup, extra);
	}
}

void
ced_loop_paths_init(void)
{
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = at_join_paths;
}
