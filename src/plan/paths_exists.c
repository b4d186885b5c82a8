/*
 * paths_exists.c
 *		Chooses look-ups for a semi or anti join that has more than equalities.
 *
 * Core expects a hash or merge join to try about one inner row for each outer one.
 * With "same device, and within a minute" it tries half the device's history.  An
 * index scan is cheap enough to win all the same, but our look-ups are not.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "plan/estimate.h"
#include "plan/paths_exists.h"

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
	if (others == NIL)
		return 0;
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
make_loop(PlannerInfo *root, RelOptInfo *join, Path *outer, Path *inner, JoinPathExtraData extra)
{
	JoinType type = extra.sjinfo->jointype;
	JoinCostWorkspace workspace;

	extra.inner_unique = false;
	compute_semi_anti_join_factors(root, join, outer->parent, inner->parent, type, extra.sjinfo,
								   extra.restrictlist, &extra.semifactors);
	initial_cost_nestloop(root, &workspace, type, outer, inner, &extra);
	return (Path *) create_nestloop_path(root, join, type, &workspace, &extra, outer, inner,
										 extra.restrictlist, NIL, NULL);
}

static List *
only_loops(List *paths)
{
	ListCell *cell;

	foreach(cell, paths)
		if (IsA(lfirst(cell), HashPath) || IsA(lfirst(cell), MergePath))
			paths = foreach_delete_current(paths, cell);
	return paths;
}

static void
at_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *first, RelOptInfo *second,
			  JoinType type, JoinPathExtraData *extra)
{
	const SpecialJoinInfo *special = extra->sjinfo;
	RelOptInfo *inner = bms_equal(second->relids, special->syn_righthand) ? second : first;
	RelOptInfo *outer = inner == second ? first : second;
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, join, first, second, type, extra);
	if ((special->jointype != JOIN_SEMI && special->jointype != JOIN_ANTI) || !enable_nestloop ||
		inner->reloptkind != RELOPT_BASEREL || !bms_equal(inner->relids, special->syn_righthand) ||
		!bms_is_subset(special->min_lefthand, outer->relids) || inner->fdwroutine == NULL ||
		inner->fdwroutine->GetForeignRelSize != ced_get_rel_size ||
		outer->cheapest_total_path->param_info != NULL || !bms_is_empty(join->lateral_relids))
		return;
	foreach(cell, inner->pathlist)
	{
		Path *lookup = lfirst(cell);
		Path *loop;

		if (lookup->param_info == NULL || !bms_is_subset(PATH_REQ_OUTER(lookup), outer->relids))
			continue;
		loop = make_loop(root, join, outer->cheapest_total_path, lookup, *extra);
		if (loop->total_cost < overlooked_cost(root, outer, inner, extra->restrictlist))
		{
			join->pathlist = only_loops(join->pathlist);
			join->partial_pathlist = only_loops(join->partial_pathlist);
			add_path(join, loop);
		}
	}
}

void
ced_exists_paths_init(void)
{
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = at_join_paths;
}
