/*
 * paths.c
 *		Paths and plans for the series scan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "plan/clauses.h"
#include "plan/obstacles.h"
#include "plan/paths.h"
#include "plan/paths_collapsed.h"
#include "plan/paths_grouped.h"
#include "plan/paths_limit.h"
#include "plan/paths_ordered.h"
#include "plan/sieve.h"

/* A scan with a limit returns about this many times the rows that are needed. */
#define LIMIT_SURPLUS 10

/* Whether the statement locks or changes the rows that it reads here */
static bool
locks_rows(PlannerInfo *root, const RelOptInfo *rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);

	return bms_is_member((int) rel->relid, root->all_result_relids) ||
		   (mark != NULL && RowMarkRequiresRowShareLock(mark->markType));
}

static void
choose_limit_and_order(PlannerInfo *root, RelOptInfo *rel, List *local, List *pathkeys,
					   CedPlan *plan)
{
	if (local == NIL)
		ced_find_limit(root, rel, plan);
	ced_plan_set_order(root, rel, pathkeys, plan);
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

Path *
ced_make_path(PlannerInfo *root, RelOptInfo *rel, Relids outer, List *pathkeys, double divisor)
{
	ParamPathInfo *parameters = get_baserel_parampathinfo(root, rel, outer);
	List *clauses =
		list_concat_copy(rel->baserestrictinfo, parameters != NULL ? parameters->ppi_clauses : NIL);
	CedClauses split = ced_split_clauses(root, rel, clauses);
	CedEffort effort = ced_estimate_effort(root, rel, split.pushed);
	double rows = parameters != NULL ? parameters->ppi_rows : rel->rows;
	double made =
		rows /
		Max(clauselist_selectivity(root, split.local, (int) rel->relid, JOIN_INNER, NULL), 1e-10);
	int columns = bms_num_members(((CedRelInfo *) rel->fdw_private)->needed);
	CedPlan plan = {0};
	QualCost local;
	Cost run;

	choose_limit_and_order(root, rel, split.local, pathkeys, &plan);
	made = Min(made, effort.rows_read);
	if (rows_within_limit(root, rel, &plan) < rows)
	{
		made = rows_within_limit(root, rel, &plan);
		if (plan.limit_key != NULL)
			effort.run += effort.rows_read * ced_value_cost();
		else
			effort.run *= Max(made / rows, 1.0 / LIMIT_SURPLUS);
		rows = made;
	}

	/* Within a limit, the scan sorts the same few rows that core would. */
	if (plan.order != NIL && plan.limit == NIL)
	{
		CedEffort order = ced_estimate_order(root, rel, &plan, &effort, made, columns);

		effort.startup += order.startup;
		effort.run += order.run;
	}
	cost_qual_eval(&local, split.local, root);
	run = effort.run + Min(effort.rows_read, made * CED_PAGE_ROWS) * columns * ced_value_cost() +
		  made * (cpu_tuple_cost + local.per_tuple) + rows * rel->reltarget->cost.per_tuple;
	effort.startup += local.startup + rel->reltarget->cost.startup;
	return (Path *) create_foreignscan_path(
		root, rel, NULL, CED_PATH_ROWS(clamp_row_est(rows / divisor)), effort.startup,
		effort.startup + run / divisor, pathkeys, outer, NULL, CED_PATH_PRIVATE(NIL));
}

static bool
is_own_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			  EquivalenceMember *member, void *attnum)
{
	const Var *var = (Var *) ced_strip_relabels((Node *) member->em_expr);

	return IsA(var, Var) && var->varno == (int) rel->relid &&
		   var->varattno == *(AttrNumber *) attnum;
}

/* The join clauses by which a nested loop could look up a time or a series. */
static List *
lookup_clauses(PlannerInfo *root, RelOptInfo *rel)
{
	const CedTable *table = ((CedRelInfo *) rel->fdw_private)->table;
	List *clauses = list_copy(rel->joininfo);

	for (int i = -1; rel->has_eclass_joins && i < table->layout.nseries_columns; i++)
	{
		AttrNumber attnum =
			table
				->columns[i < 0 ? table->layout.time_column : (int) table->layout.series_columns[i]]
				.attnum;

		clauses =
			list_concat(clauses, generate_implied_equalities_for_column(
									 root, rel, is_own_column, &attnum, rel->lateral_referencers));
	}
	return clauses;
}

static void
add_parameterized_paths(PlannerInfo *root, RelOptInfo *rel)
{
	List *done = NIL;
	ListCell *cell;

	foreach(cell, lookup_clauses(root, rel))
	{
		RestrictInfo *clause = lfirst(cell);
		Relids outer =
			bms_del_member(bms_union(clause->clause_relids, rel->lateral_relids), (int) rel->relid);
		ParamPathInfo *parameters;
		bool can_fail;

		if (bms_is_empty(outer) || !join_clause_is_movable_to(clause, rel) ||
			!ced_can_push(root, rel, clause, &can_fail))
			continue;
		parameters = get_baserel_parampathinfo(root, rel, outer);
		if (!list_member_ptr(done, parameters))
		{
			add_path(rel, ced_make_path(root, rel, outer, NIL, 1));
			ced_add_collapsed_path(root, rel, outer);
		}
		done = lappend(done, parameters);
	}
}

/* A scan that locks needs to know where each row is stored, which sorting forgets. */
static void
add_ordered_paths(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, !locks_rows(root, rel) ? ced_useful_orders(root, rel) : NIL)
		add_path(rel, ced_make_path(root, rel, rel->lateral_relids, lfirst(cell), 1));
}

void
ced_get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	double divisor;
	int workers = ced_estimate_workers(rel, &divisor);

	add_path(rel, ced_make_path(root, rel, rel->lateral_relids, NIL, 1));
	ced_add_collapsed_path(root, rel, NULL);
	add_ordered_paths(root, rel);
	add_parameterized_paths(root, rel);
	if (workers > 0 &&
		ced_sieve_column(root, rel, ced_split_clauses(root, rel, rel->baserestrictinfo).local) ==
			NULL)
	{
		Path *path = ced_make_path(root, rel, NULL, NIL, divisor);

		path->parallel_aware = true;
		path->parallel_workers = workers;
		add_partial_path(rel, path);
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
choose_outputs(RelOptInfo *rel, CedPlan *plan, List *local)
{
	const CedRelInfo *info = rel->fdw_private;
	Bitmapset *attributes = NULL;

	pull_varattnos((Node *) local, rel->relid, &attributes);
	ced_refuse_system_columns(plan->relid, attributes, false);
	ced_refuse_system_columns(plan->relid, info->needed, plan->locks);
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

		if (!IsA(var, Var) || var->varno != (int) path->parent->relid ||
			!list_member_int(plan->outputs, var->varattno))
			return NIL;
		attnums = list_append_unique_int(attnums, var->varattno);
	}
	if (list_length(attnums) != list_length(columns) ||
		list_length(attnums) != list_length(plan->outputs))
		return NIL;
	plan->outputs = attnums;
	return add_to_flat_tlist(NIL, columns);
}

ForeignScan *
ced_get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist,
			 List *clauses, Plan *outer)
{
	CedPlan plan = {.kind = CED_PLAN_ROWS, .relid = relid};
	List *lifted = NIL;
	CedClauses split;
	List *pushed;
	List *local;
	List *tuple;

	if (IS_UPPER_REL(rel))
		return ced_get_grouped_plan(path, tlist, outer);

	/* This leaves out the clauses without columns, which core tests once, above the scan. */
	split = ced_split_clauses(root, rel, clauses);
	if (path->fdw_private != NIL)
		return ced_get_collapsed_plan(root, path, tlist, split);
	pushed = extract_actual_clauses(split.pushed, false);
	local = extract_actual_clauses(split.local, false);
	plan.obstacles = ced_find_obstacles(root, rel, split.local);
	plan.locks = locks_rows(root, rel);
	if (plan.locks && get_plan_rowmark(root->rowMarks, rel->relid) != NULL)
		ced_refuse_named_system_columns(root->parse,
										get_plan_rowmark(root->rowMarks, rel->relid)->prti, relid);
	choose_limit_and_order(root, rel, local, path->path.pathkeys, &plan);
	choose_outputs(rel, &plan, local);

	/* A sieve reads the whole range first, which only a reader of all the rows gains by. */
	if (root->tuple_fraction <= 0 && root->limit_tuples < 0 && path->path.param_info == NULL &&
		!path->path.parallel_aware && !plan.locks && root->rowMarks == NIL)
		plan.sieve = ced_sieve_column(root, rel, split.local);
	tuple = narrow_tuple(root, &path->path, tlist, local, &plan);
	plan.quals = (List *) ced_plan_lift(root, rel->relid, (Node *) pushed, &lifted);
	plan.limit = (List *) ced_plan_lift(root, rel->relid, (Node *) plan.limit, &lifted);
	plan.limit_key = ced_plan_lift(root, rel->relid, plan.limit_key, &lifted);
	return make_foreignscan(tlist, local, rel->relid, lifted, ced_plan_pack(&plan), tuple,
							tuple != NIL ? NIL : pushed, outer);
}
