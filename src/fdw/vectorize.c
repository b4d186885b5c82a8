/*
 * vectorize.c
 *		Finds the highest nodes whose stand-ins would get many rows from our scans.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"

#include "fdw/pipeline.h"
#include "fdw/scan.h"
#include "fdw/vectorize.h"
#include "server/settings.h"

/* A pipeline has its input's number plus this, which no node of a plan reaches. */
#define NODE_ID_OFFSET (1 << 24)

/* How a node's parent reads it */
typedef struct Reading
{
	bool repeats;	/* a pipeline would lose what the nodes keep for the next pass */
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

/* For a node that PostgreSQL runs */
static Reading
reading_of(const Plan *plan, Plan **input, Reading reading)
{
	bool is_inner = input == &innerPlan(plan);
	bool is_hashed = IsA(plan, HashJoin) && input != &outerPlan(plan);

	reading.bound = IsA(plan, Limit) ? bound_of((const Limit *) plan) : 0;
	if (reads_all_first(plan) || is_hashed)
		reading.may_stop = false;
	if (IsA(plan, Sort) || IsA(plan, Material))
		reading.goes_back = false;
	if (IsA(plan, Material) && bms_is_empty(plan->extParam))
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
members(Plan *plan, List *nodes)
{
	check_stack_depth();
	if (ced_stand_in(plan) == NULL)
		return nodes;
	nodes = lappend(nodes, plan);
	foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		if (!is_looped(plan, input) || ced_can_be_looped(*input))
			nodes = members(*input, nodes);
	return nodes;
}

/* Whether a scan of ours is among them, and there is work to do on enough rows. */
static bool
is_worthwhile(List *nodes)
{
	bool has_scan = false;
	bool has_work = false;
	double rows = 0;

	foreach_ptr(Plan, plan, nodes)
	{
		foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
			has_scan |= ced_scan_plan_of(*input) != NULL && !IsA(plan, Sort);
		has_scan |= IsA(plan, ForeignScan);
		has_work |= plan->qual != NIL ||
					!(IsA(plan, ForeignScan) || IsA(plan, Append) || IsA(plan, SubqueryScan) ||
					  IsA(plan, Result) || IsA(plan, Material));
		rows = Max(rows, plan->plan_rows);
	}
	return has_scan && has_work && rows >= ced_vectorize_above_rows;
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

static void vectorize(Plan **link, Reading reading);

/* Goes on below the nodes that have got stand-ins. */
static void
vectorize_below(List *nodes)
{
	foreach_ptr(Plan, plan, nodes)
		foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
			if (!list_member_ptr(nodes, *input))
				vectorize(input, (Reading){.repeats = is_looped(plan, input)});
}

static void
vectorize(Plan **link, Reading reading)
{
	Plan *plan = *link;
	List *nodes = NIL;

	check_stack_depth();
	if (!reading.repeats && !reading.goes_back && (!reading.may_stop || reads_all_first(plan)))
		nodes = members(plan, NIL);
	if (nodes != NIL && is_worthwhile(nodes))
	{
		vectorize_below(nodes);
		*link = make_pipeline(plan, reading.bound);
		return;
	}
	foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		vectorize(input, reading_of(plan, input, reading));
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
ced_vectorize(PlannedStmt *statement, int options)
{
	Reading reading = {0};

	if (!ced_enable_vectorize || statement->rowMarks != NIL || statement->hasModifyingCTE ||
		(statement->commandType != CMD_SELECT && statement->commandType != CMD_INSERT) ||
		!has_foreign_table(statement))
		return;
	for (int i = 0; i < list_length(statement->subplans); i++)
	{
		Plan **link = (Plan **) &list_nth_cell(statement->subplans, i)->ptr_value;

		if (*link != NULL)
			vectorize(link, (Reading){.repeats = bms_is_member(i + 1, statement->rewindPlanIDs) ||
												 !bms_is_empty((*link)->extParam),
									  .may_stop = true});
	}
	reading.goes_back = (options & (CURSOR_OPT_SCROLL | CURSOR_OPT_FAST_PLAN)) &&
						!(options & CURSOR_OPT_NO_SCROLL) &&
						ExecSupportsBackwardScan(statement->planTree);
	reading.repeats = (options & CURSOR_OPT_SCROLL) != 0;
	vectorize(&statement->planTree, reading);
}
