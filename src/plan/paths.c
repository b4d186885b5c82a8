/*
 * paths.c
 *		Paths for the scans of rows and for loops over them, and the plan of a table's scan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "plan/collapse.h"
#include "plan/paths.h"
#include "plan/paths_ordered.h"
#include "plan/sieve.h"
#include "server/settings.h"

/* A scan with a limit returns about this many times the rows that are needed. */
#define LIMIT_SURPLUS 10

/* Whether the statement locks or changes the rows that it reads here, or may fetch them again */
static bool
locks_rows(PlannerInfo *root, const RelOptInfo *rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);

	return bms_is_member((int) rel->relid, root->all_result_relids) ||
		   (mark != NULL && mark->markType != ROW_MARK_COPY);
}

static double
rows_within_limit(PlannerInfo *root, RelOptInfo *rel, const CedPlan *plan)
{
	List *series = NIL;
	ListCell *cell;

	if (plan->limit == NIL)
		return rel->rows;
	if (plan->limit_series == NIL)
		return Min(rel->rows, LIMIT_SURPLUS * (root->limit_tuples > 0 ? root->limit_tuples : 100));
	foreach(cell, root->parse->distinctClause)
		series = lappend(series, get_sortgroupclause_expr(lfirst(cell), root->processed_tlist));
	return Min(rel->rows, rel->reloptkind == RELOPT_BASEREL
							  ? 2 * estimate_num_groups(root, series, rel->rows, NULL, NULL)
							  : rel->rows / LIMIT_SURPLUS + 1);
}

/* A scan for rows, with parameters from "outer", that one of "divisor" processes would run. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, Relids outer, List *pathkeys, double divisor)
{
	CedScanEstimate scan = ced_estimate_scan(root, rel, outer);
	int columns = bms_num_members(ced_rel_info(rel)->needed);
	CedPlan plan = {0};
	double limited;

	Assert(divisor == 1 || (outer == NULL && pathkeys == NIL));
	ced_choose_order(root, rel, pathkeys, scan.clauses.local, &plan);
	limited = rows_within_limit(root, rel, &plan);
	if (limited < scan.rows)
	{
		if (plan.limit_key != NULL)
			scan.run += scan.rows_read * CED_VALUE_COST;
		else
			scan.run *= Max(limited / scan.rows, 1.0 / LIMIT_SURPLUS);
		scan.rows = scan.made = limited;
	}

	/* Within a limit, the scan sorts the same few rows that core would. */
	if (plan.order != NIL && plan.limit == NIL)
		ced_estimate_order(root, rel, &plan, columns, &scan);
	scan.run += Min(scan.rows_read, scan.made * CED_PAGE_ROWS) * columns * CED_VALUE_COST +
				scan.made * (cpu_tuple_cost + scan.local.per_tuple) +
				scan.rows * rel->reltarget->cost.per_tuple;
	scan.startup += scan.local.startup + rel->reltarget->cost.startup;
	return (Path *) create_foreignscan_path(
		root, rel, NULL, CED_PATH_ROWS(clamp_row_est(scan.rows / divisor)), scan.startup,
		scan.startup + scan.run / divisor, pathkeys, outer, NULL, CED_PATH_PRIVATE(NIL));
}

static Var *
sieve_column(PlannerInfo *root, RelOptInfo *rel, List *local)
{
	return ced_enable_sieve ? ced_sieve_column(root, rel, local) : NULL;
}

void
ced_add_plain_paths(PlannerInfo *root, RelOptInfo *rel)
{
	double divisor;
	int workers = ced_estimate_workers(rel, &divisor);

	add_path(rel, make_path(root, rel, rel->lateral_relids, NIL, 1));
	if (workers > 0 &&
		sieve_column(root, rel, ced_split_clauses(root, rel, rel->baserestrictinfo).local) == NULL)
	{
		Path *path = make_path(root, rel, NULL, NIL, divisor);

		path->parallel_aware = true;
		path->parallel_workers = workers;
		add_partial_path(rel, path);
	}
}

/* A scan that locks needs to know where each row is stored, which sorting forgets. */
void
ced_add_ordered_paths(const CedStep *step)
{
	RelOptInfo *rel = step->rel;
	ListCell *cell;

	foreach(cell, !locks_rows(step->root, rel) ? ced_useful_orders(step->root, rel) : NIL)
		add_path(rel, make_path(step->root, rel, rel->lateral_relids, lfirst(cell), 1));
}

static bool
is_own_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			  EquivalenceMember *member, void *attnum)
{
	return ced_column_of(rel, ced_strip_relabels((Node *) member->em_expr)) ==
		   *(AttrNumber *) attnum;
}

/* One for each set of relations from which a nested loop could look up a time or a series */
void
ced_add_lookup_paths(const CedStep *step)
{
	RelOptInfo *rel = step->rel;
	List *clauses = list_copy(rel->joininfo);
	List *lookups = NIL;
	ListCell *cell;

	ced_foreach_key(key, 0, rel)
	{
		AttrNumber attnum = ced_key_column(rel, key)->attnum;

		if (rel->has_eclass_joins)
			clauses = list_concat(
				clauses, generate_implied_equalities_for_column(step->root, rel, is_own_column,
																&attnum, rel->lateral_referencers));
	}
	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		Relids outer =
			bms_del_member(bms_union(clause->clause_relids, rel->lateral_relids), (int) rel->relid);

		if (!bms_is_empty(outer) && join_clause_is_movable_to(clause, rel) &&
			ced_can_push(step->root, rel, clause, &(bool){false}))
			lookups =
				list_append_unique_ptr(lookups, get_baserel_parampathinfo(step->root, rel, outer));
	}
	foreach(cell, lookups)
		add_path(rel, make_path(step->root, rel, lfirst_node(ParamPathInfo, cell)->ppi_req_outer,
								NIL, 1));
}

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

	Assert(outer->param_info == NULL &&
		   bms_is_subset(PATH_REQ_OUTER(inner), outer->parent->relids));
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
		bounds[is_less] |= ced_column_of(rel, linitial(clause->args)) == ced_time_attnum(rel);
		bounds[!is_less] |= ced_column_of(rel, llast(clause->args)) == ced_time_attnum(rel);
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
					 make_path(root, inner, PATH_REQ_OUTER(lookup), NIL, 1), NIL, *extra);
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

	if (!ced_enable_ordered_scan || first == NIL || then == NIL ||
		root->parse->commandType != CMD_SELECT || root->rowMarks != NIL ||
		!innerrel_is_unique(root, join->relids, inner->relids, outer, JOIN_INNER,
							extra->restrictlist, false))
		return;
	add_path(join, make_loop(root, join,
							 (Path *) create_sort_path(root, outer, outer->cheapest_total_path,
													   first, -1),
							 make_path(root, inner, PATH_REQ_OUTER(lookup), then, 1),
							 list_concat_copy(first, then), *extra));
}

/* Nested loops over look-ups that core would not choose */
void
ced_add_loop_paths(const CedStep *step)
{
	const JoinPathExtraData *extra = step->extra;
	const SpecialJoinInfo *special = extra->sjinfo;
	bool tests = special->jointype == JOIN_SEMI || special->jointype == JOIN_ANTI;
	RelOptInfo *inner =
		tests && bms_equal(step->input->relids, special->syn_righthand) ? step->input : step->inner;
	RelOptInfo *outer = inner == step->inner ? step->input : step->inner;
	ListCell *cell;

	if (!enable_nestloop || inner->reloptkind != RELOPT_BASEREL || !ced_is_our_rel(inner) ||
		outer->cheapest_total_path->param_info != NULL || !bms_is_empty(step->rel->lateral_relids))
		return;
	foreach(cell, inner->pathlist)
	{
		Path *lookup = lfirst(cell);

		if (lookup->param_info == NULL || !bms_is_subset(PATH_REQ_OUTER(lookup), outer->relids))
			continue;
		if (special->jointype == JOIN_INNER)
			add_ordered_loop(step->root, step->rel, outer, lookup, extra);
		else if (tests && bms_equal(inner->relids, special->syn_righthand) &&
				 bms_is_subset(special->min_lefthand, outer->relids))
			add_existence_loop(step->root, step->rel, outer, lookup, extra);
	}
}

static bool
has_attribute(const Bitmapset *attributes, AttrNumber attnum)
{
	return bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, attributes);
}

/* Our ctid means nothing outside its statement, so only the nodes that lock rows may have it. */
void
ced_refuse_system_columns(Oid relid, const Bitmapset *attributes, bool for_locking)
{
	for (AttrNumber attnum = FirstLowInvalidHeapAttributeNumber + 1; attnum < 0; attnum++)
		if (has_attribute(attributes, attnum) && attnum != TableOidAttributeNumber &&
			!(for_locking && attnum == SelfItemPointerAttributeNumber))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("table \"%s\" has no system column \"%s\"", get_rel_name(relid),
						   get_attname(relid, attnum, false)),
					errhint("Identify the rows of a ced_fdw table by their time and series."));
}

/* The columns that the planner adds to tell rows apart have names, unlike other hidden ones. */
void
ced_refuse_named_system_columns(const Query *query, Index rtindex, Oid relid)
{
	List *written = list_make2(query->returningList, query->jointree);
	Bitmapset *attributes = NULL;
	ListCell *cell;

	foreach(cell, query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk ||
			lfirst_node(TargetEntry, cell)->resname == NULL)
			written = lappend(written, lfirst(cell));
	pull_varattnos((Node *) written, rtindex, &attributes);
	ced_refuse_system_columns(relid, attributes, false);
}

static void
choose_outputs(RelOptInfo *rel, CedPlan *plan, List *local, bool may_have_ctid)
{
	const CedRelInfo *info = ced_rel_info(rel);
	Bitmapset *attributes = NULL;

	pull_varattnos((Node *) local, rel->relid, &attributes);
	ced_refuse_system_columns(plan->relid, attributes, false);
	ced_refuse_system_columns(plan->relid, info->needed, may_have_ctid);
	attributes = bms_add_members(attributes, info->needed);
	for (int i = 0; i < info->table->ncolumns; i++)
	{
		AttrNumber attnum = info->table->columns[i].attnum;

		if (has_attribute(attributes, attnum) || has_attribute(attributes, InvalidAttrNumber) ||
			(plan->limit != NIL && i == info->table->layout.time_column))
			plan->outputs = lappend_int(plan->outputs, attnum);
	}
}

/*
 * Returns a description of a scan tuple with just the path's columns, in their
 * order, which saves core a projection for each row.  Returns NIL where the
 * table's own shape is needed: for a filter, a recheck, or a plan above that
 * has asked for that shape.
 */
static List *
narrow_tuple(PlannerInfo *root, const Path *path, List *tlist, List *local, CedPlan *plan)
{
	List *columns = path->pathtarget->exprs;
	List *attnums = NIL;
	ListCell *cell;

	if (local != NIL || root->parse->commandType != CMD_SELECT || root->rowMarks != NIL ||
		(tlist != NIL && !equal(get_tlist_exprs(tlist, true), columns)))
		return NIL;
	foreach(cell, columns)
	{
		const Var *var = lfirst(cell);

		if (!list_member_int(plan->outputs, ced_column_of(path->parent, var)))
			return NIL;
		attnums = list_append_unique_int(attnums, var->varattno);
	}
	if (list_length(attnums) != list_length(columns) ||
		list_length(attnums) != list_length(plan->outputs))
		return NIL;
	plan->outputs = attnums;
	return add_to_flat_tlist(NIL, columns);
}

/* Fills in the plan, unlifted, for a scan of plain rows.  Returns its tuple, as narrow_tuple(). */
static List *
describe_rows(PlannerInfo *root, const Path *path, List *tlist, List *clauses, CedPlan *plan)
{
	RelOptInfo *rel = path->parent;
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	List *local = extract_actual_clauses(clauses, false);

	plan->locks = locks_rows(root, rel);
	Assert(!plan->locks || path->pathkeys == NIL);
	if (mark != NULL)
		ced_refuse_named_system_columns(root->parse, mark->prti, plan->relid);
	ced_choose_order(root, rel, path->pathkeys, local, plan);

	/* For a recheck, core asks all of a parent's children for a ctid if one of them is a heap. */
	choose_outputs(rel, plan, local, plan->locks || mark != NULL);

	/* A sieve reads the whole range first, which only a reader of all the rows gains by. */
	if (root->tuple_fraction <= 0 && root->limit_tuples < 0 && path->param_info == NULL &&
		!path->parallel_aware && !plan->locks && root->rowMarks == NIL)
		plan->sieve = sieve_column(root, rel, clauses);
	return narrow_tuple(root, path, tlist, local, plan);
}

ForeignScan *
ced_get_scan_plan(PlannerInfo *root, ForeignPath *path, List *tlist, List *clauses, Plan *outer)
{
	RelOptInfo *rel = path->path.parent;
	CedClauses split = ced_split_clauses(root, rel, clauses);
	CedPlan plan = {.kind = CED_PLAN_ROWS, .relid = ced_rel_info(rel)->table->relid};

	/* This leaves out the clauses without columns, which core tests once, above the scan. */
	List *pushed = extract_actual_clauses(split.pushed, false);
	List *local = extract_actual_clauses(split.local, false);
	List *tuple = path->fdw_private != NIL
					  ? ced_describe_collapsed(path, tlist, local, &plan)
					  : describe_rows(root, &path->path, tlist, split.local, &plan);
	List *lifted = NIL;
	ListCell *cell;

	plan.only_latest = ced_rel_info(rel)->only_latest;
	plan.obstacles = ced_find_obstacles(root, rel, split.local);
	plan.quals = (List *) ced_plan_lift(root, rel->relid, (Node *) pushed, &lifted);
	foreach(cell, plan.keys)
		lfirst(cell) = ced_plan_lift(root, rel->relid, lfirst(cell), &lifted);
	plan.aggregates = (List *) ced_plan_lift(root, rel->relid, (Node *) plan.aggregates, &lifted);
	plan.limit = (List *) ced_plan_lift(root, rel->relid, (Node *) plan.limit, &lifted);
	plan.limit_key = ced_plan_lift(root, rel->relid, plan.limit_key, &lifted);
	return make_foreignscan(tlist, local, rel->relid, lifted, ced_plan_pack(&plan), tuple,
							tuple == NIL && plan.kind == CED_PLAN_ROWS ? pushed : NIL, outer);
}
