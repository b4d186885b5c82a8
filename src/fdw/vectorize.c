/*
 * vectorize.c
 *		Finds the highest nodes whose stand-ins would get many rows from our scans.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "jit/jit.h"
#include "nodes/makefuncs.h"

#include "fdw/pipeline.h"
#include "fdw/scan.h"
#include "fdw/vectorize.h"
#include "server/settings.h"

/* A pipeline has its input's number plus this, which no node of a plan reaches. */
#define NODE_ID_OFFSET (1 << 24)

/* A subplan costs as much for one row as other work does for so many. */
#define SUBPLAN_ROWS 100

typedef struct Statement
{
	PlannedStmt *planned;
	bool subqueries_repeat;
	Bitmapset *fixed;	   /* the parameters that are set once */
	Bitmapset *read_whole; /* the subplans of WITH that some scan reads to the end */
} Statement;

/* How a node's parent reads it */
typedef struct Reading
{
	bool repeats;	/* in several passes */
	bool goes_back; /* which only PostgreSQL's nodes can */
	bool may_stop;	/* so nothing may be computed ahead, unless it is read whole anyway */
	int bound;		/* it reads no more rows than this, unless that is 0 */
} Reading;

static bool
reads_all_first(const Plan *plan)
{
	const Agg *agg = (const Agg *) plan;

	return IsA(plan, Sort) ||
		   (IsA(plan, Agg) && agg->aggstrategy != AGG_SORTED && agg->aggstrategy != AGG_MIXED);
}

static int
bound_of(const Limit *limit)
{
	int64 bound = 0;

	if (limit->limitCount == NULL || limit->limitOption == LIMIT_OPTION_WITH_TIES)
		return 0;
	foreach_ptr(Const, term, list_make2(limit->limitCount, limit->limitOffset))
	{
		if (term == NULL)
			continue;
		if (!IsA(term, Const) || term->constisnull ||
			(uint64) DatumGetInt64(term->constvalue) > PG_INT32_MAX / 2)
			return 0;
		bound += DatumGetInt64(term->constvalue);
	}
	return (int) bound;
}

static bool
varies(const Statement *statement, const Plan *plan)
{
	return !bms_is_subset(plan->extParam, statement->fixed);
}

static void
find_fixed_params(Statement *statement, const Plan *plan)
{
	foreach_ptr(SubPlan, subplan, plan->initPlan)
		if (!varies(statement, exec_subplan_get_plan(statement->planned, subplan)))
			foreach_int(param, subplan->setParam)
				statement->fixed = bms_add_member(statement->fixed, param);
}

/* For a node that PostgreSQL runs */
static Reading
reading_of(const Statement *statement, const Plan *plan, Plan **input, Reading reading)
{
	bool is_inner = input == &innerPlan(plan);
	bool is_hashed = IsA(plan, HashJoin) && input != &outerPlan(plan);

	reading.bound = IsA(plan, Limit) ? bound_of((const Limit *) plan) : 0;
	if (reads_all_first(plan) || is_hashed)
		reading.may_stop = false;
	if (IsA(plan, Sort) || IsA(plan, Material))
		reading.goes_back = false;
	if (IsA(plan, Material) && !varies(statement, plan))
		reading.repeats = false;
	reading.may_stop |= IsA(plan, Limit) || (is_inner && IsA(plan, NestLoop));
	reading.goes_back |= is_inner && IsA(plan, MergeJoin);
	reading.repeats |= is_inner && (IsA(plan, NestLoop) || IsA(plan, RecursiveUnion));
	return reading;
}

static bool
is_looped(Plan *plan, Plan **input)
{
	return IsA(plan, NestLoop) && input == &innerPlan(plan);
}

/* The node and those below it that would have stand-ins, added to "nodes" */
static List *
members(Statement *statement, Plan *plan, List *nodes)
{
	check_stack_depth();
	find_fixed_params(statement, plan);
	if (ced_stand_in(plan) == NULL)
		return nodes;
	nodes = lappend(nodes, plan);
	foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		if (!is_looped(plan, input) || ced_can_be_looped(*input))
			nodes = members(statement, *input, nodes);
	return nodes;
}

static bool
has_our_scan(Plan *plan)
{
	check_stack_depth();
	foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		if (has_our_scan(*input))
			return true;
	return ced_scan_plan_of(plan) != NULL;
}

/* A WITH query's rows count as ours if some come from our tables. */
static bool
returns_our_rows(const Statement *statement, const Plan *plan)
{
	if (IsA(plan, CteScan))
		return has_our_scan(
			list_nth(statement->planned->subplans, ((const CteScan *) plan)->ctePlanId - 1));
	return ced_scan_plan_of(plan) != NULL;
}

/* Whether a scan of ours is among them, and there is work to do on enough rows. */
static bool
is_worthwhile(const Statement *statement, List *nodes)
{
	bool has_scan = false;
	bool has_work = false;
	double rows = 0;

	foreach_ptr(Plan, plan, nodes)
	{
		bool has_subplan = ced_has_subplan(plan);

		foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		{
			has_scan |= returns_our_rows(statement, *input) && !IsA(plan, Sort);
			rows = Max(rows, (*input)->plan_rows);
		}
		has_scan |= IsA(plan, ForeignScan);
		has_work |= plan->qual != NIL ||
					!(IsA(plan, ForeignScan) || IsA(plan, Append) || IsA(plan, SubqueryScan) ||
					  IsA(plan, Result) || IsA(plan, Material));
		if (has_subplan && !statement->subqueries_repeat)
			return false;
		rows = Max(rows, plan->plan_rows * (has_subplan ? SUBPLAN_ROWS : 1));
	}
	return has_scan && has_work && rows >= ced_vectorize_above_rows;
}

/* A pipeline starts each pass afresh, where PostgreSQL's nodes keep what has not changed. */
static bool
bears_repeating(const Statement *statement, List *nodes)
{
	foreach_ptr(Plan, plan, nodes)
	{
		foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
			if (!varies(statement, *input))
				return false;
		if (ced_has_subplan(plan))
			return false;
	}
	return true;
}

static Plan *
make_pipeline(Plan *input, int bound)
{
	CustomScan *pipeline = makeNode(CustomScan);
	Plan *plan = &pipeline->scan.plan;

	*plan = *input;
	NodeSetTag(plan, T_CustomScan);
	plan->plan_node_id += NODE_ID_OFFSET;
	plan->parallel_aware = plan->async_capable = false;
	plan->targetlist = plan->qual = plan->initPlan = NIL;
	plan->extParam = bms_copy(input->extParam);
	plan->allParam = bms_copy(input->allParam);
	outerPlan(plan) = input;
	innerPlan(plan) = NULL;
	foreach_ptr(TargetEntry, output, input->targetlist)
	{
		TargetEntry *scanned = flatCopyTargetEntry(output);
		TargetEntry *returned = flatCopyTargetEntry(output);

		scanned->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, output);
		returned->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, output);
		pipeline->custom_scan_tlist = lappend(pipeline->custom_scan_tlist, scanned);
		plan->targetlist = lappend(plan->targetlist, returned);
	}
	pipeline->custom_private = list_make1_int(IsA(input, Sort) ? bound : 0);
	pipeline->methods = &ced_pipeline_methods;
	return plan;
}

static void vectorize(Statement *statement, Plan **link, Reading reading);

/* Goes on below the nodes that have got stand-ins. */
static void
vectorize_below(Statement *statement, List *nodes, bool repeats)
{
	foreach_ptr(Plan, plan, nodes)
		foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
			if (!list_member_ptr(nodes, *input))
				vectorize(statement, input,
						  (Reading){.repeats = repeats || is_looped(plan, input)});
}

static void
vectorize(Statement *statement, Plan **link, Reading reading)
{
	Plan *plan = *link;
	List *nodes = NIL;

	check_stack_depth();
	if (IsA(plan, CteScan) && !reading.may_stop)
		statement->read_whole =
			bms_add_member(statement->read_whole, ((CteScan *) plan)->ctePlanId);
	find_fixed_params(statement, plan);
	if (!reading.goes_back && (!reading.may_stop || reads_all_first(plan)))
		nodes = members(statement, plan, NIL);
	if (nodes != NIL && is_worthwhile(statement, nodes) &&
		(!reading.repeats || bears_repeating(statement, nodes)))
	{
		vectorize_below(statement, nodes, reading.repeats);
		*link = make_pipeline(plan, reading.bound);

		/* The cost that called for compiling is that of nodes which will not run. */
		statement->planned->jitFlags = PGJIT_NONE;
		return;
	}
	foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		vectorize(statement, input, reading_of(statement, plan, input, reading));
}

static bool
has_foreign_table(const PlannedStmt *statement)
{
	foreach_ptr(RangeTblEntry, entry, statement->rtable)
		if (entry->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

/* A cursor may go back unless it says otherwise, if its plan can. */
void
ced_vectorize(PlannedStmt *planned, int options, bool subqueries_repeat)
{
	Statement statement = {.planned = planned, .subqueries_repeat = subqueries_repeat};
	Reading reading = {.repeats = (options & CURSOR_OPT_SCROLL) != 0};

	if (!ced_enable_vectorize || planned->rowMarks != NIL || planned->hasModifyingCTE ||
		(planned->commandType != CMD_SELECT && planned->commandType != CMD_INSERT) ||
		!has_foreign_table(planned))
		return;
	reading.goes_back = (options & (CURSOR_OPT_SCROLL | CURSOR_OPT_FAST_PLAN)) &&
						!(options & CURSOR_OPT_NO_SCROLL) &&
						ExecSupportsBackwardScan(planned->planTree);
	vectorize(&statement, &planned->planTree, reading);

	/* A subplan comes after those that it reads. */
	for (int number = list_length(planned->subplans); number > 0; number--)
	{
		Plan **link = (Plan **) &list_nth_cell(planned->subplans, number - 1)->ptr_value;

		if (*link != NULL)
			vectorize(&statement, link,
					  (Reading){.repeats = bms_is_member(number, planned->rewindPlanIDs) ||
										   varies(&statement, *link),
								.may_stop = !bms_is_member(number, statement.read_whole)});
	}
}
