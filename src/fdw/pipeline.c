/*
 * pipeline.c
 *		Builds stand-ins for the plan below a Custom Scan, and returns their rows as tuples.
 *
 * PostgreSQL initializes, explains and ends those nodes as always.  They just do not run.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/memutils.h"

#include "fdw/pipeline.h"
#include "fdw/scan_node.h"
#include "upper/kinds.h"

typedef struct Pipeline
{
	CustomScanState base;
	MemoryContext memory;
	CedNode *tree; /* NULL before the first fetch */
	const CedExecBatch *batch;
	CedRowIterator rows;
} Pipeline;

static const CedNodeKind *
kind_of(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_ForeignScan:
			return &ced_scan_kind;
		case T_Append:
			return &ced_append_kind;
		case T_Result:
		case T_SubqueryScan:
		case T_Material:
			return &ced_projection_kind;
		case T_Agg:
		case T_Group:
		case T_Unique:
			return &ced_group_kind;
		case T_HashJoin:
			return &ced_hash_join_kind;
		case T_NestLoop:
			return &ced_loop_join_kind;
		case T_MergeJoin:
			return &ced_merge_join_kind;
		case T_Sort:
		case T_IncrementalSort:
			return &ced_sort_kind;
		case T_WindowAgg:
			return &ced_window_kind;
		default:
			return NULL;
	}
}

static List *
further_expressions(const CedNodeKind *kind, const Plan *plan)
{
	return list_concat_copy(plan->qual, kind->expressions != NULL ? kind->expressions(plan) : NIL);
}

const CedNodeKind *
ced_stand_in(const Plan *plan)
{
	const CedNodeKind *kind = kind_of(plan);

	if (kind == NULL || (kind->is_possible != NULL && !kind->is_possible(plan)))
		return NULL;
	return ced_can_compute((Node *) list_make2(plan->targetlist, further_expressions(kind, plan)))
			   ? kind
			   : NULL;
}

bool
ced_has_subplan(const Plan *plan)
{
	return contain_subplans(
		(Node *) list_make2(plan->targetlist, further_expressions(kind_of(plan), plan)));
}

List *
ced_plan_inputs(Plan *plan)
{
	List *plans = IsA(plan, Append)		   ? ((Append *) plan)->appendplans
				  : IsA(plan, MergeAppend) ? ((MergeAppend *) plan)->mergeplans
										   : NIL;
	List *inputs = NIL;

	for (int i = 0; i < list_length(plans); i++)
		inputs = lappend(inputs, &list_nth_cell(plans, i)->ptr_value);
	if (IsA(plan, SubqueryScan))
		inputs = lappend(inputs, &((SubqueryScan *) plan)->subplan);
	if (outerPlan(plan) != NULL)
		inputs = lappend(inputs, &outerPlan(plan));
	if (innerPlan(plan) != NULL)
		inputs =
			lappend(inputs, IsA(plan, HashJoin) ? &outerPlan(innerPlan(plan)) : &innerPlan(plan));
	return inputs;
}

static List *
input_states(PlanState *state)
{
	List *inputs = NIL;

	for (int i = 0; IsA(state, AppendState) && i < ((AppendState *) state)->as_nplans; i++)
		inputs = lappend(inputs, ((AppendState *) state)->appendplans[i]);
	if (IsA(state, SubqueryScanState))
		inputs = lappend(inputs, ((SubqueryScanState *) state)->subplan);
	if (outerPlanState(state) != NULL)
		inputs = lappend(inputs, outerPlanState(state));
	if (innerPlanState(state) != NULL)
		inputs = lappend(inputs, IsA(state, HashJoinState) ? outerPlanState(innerPlanState(state))
														   : innerPlanState(state));
	return inputs;
}

static bool
find_columns(Node *node, Bitmapset **sides)
{
	const Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, find_columns, sides);
	sides[var->varno == INNER_VAR] =
		bms_add_member(sides[var->varno == INNER_VAR], var->varattno - 1);
	return false;
}

/* Only PostgreSQL's Append can leave out partitions by values that turn up while it runs. */
static bool
prunes_late(const PlanState *state)
{
	const AppendState *append = (const AppendState *) state;

	return IsA(state, AppendState) && append->as_prune_state != NULL &&
		   append->as_prune_state->do_exec_prune;
}

static CedNode *
build(PlanState *state, const Bitmapset *wanted, bool is_looped)
{
	const Plan *plan = state->plan;
	const CedNodeKind *kind =
		(is_looped && !ced_can_be_looped(plan)) || prunes_late(state) ? NULL : ced_stand_in(plan);
	Bitmapset *sides[2] = {NULL, NULL};
	List *inputs = NIL;

	check_stack_depth();
	if (kind == NULL)
		return ced_node_create(NULL, state, NIL, wanted);
	find_columns((Node *) further_expressions(kind, plan), sides);
	foreach_ptr(TargetEntry, output, plan->targetlist)
		if (!IsA(output->expr, Var) || bms_is_member(output->resno - 1, wanted) ||
			(IsA(plan, WindowAgg) && ((const WindowAgg *) plan)->runCondition != NIL))
			find_columns((Node *) output->expr, sides);
	foreach_ptr(PlanState, input, input_states(state))
	{
		bool is_inner = inputs != NIL && !IsA(plan, Append);

		inputs = lappend(inputs, build(input, sides[is_inner], is_inner && IsA(plan, NestLoop)));
	}
	return ced_node_create(kind, state, inputs, wanted);
}

static void
begin(CustomScanState *node, EState *estate, int eflags)
{
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags);
	((Pipeline *) node)->memory =
		AllocSetContextCreate(CurrentMemoryContext, "ced pipeline", ALLOCSET_DEFAULT_SIZES);
}

static pg_noinline bool
load(Pipeline *pipeline)
{
	const CustomScan *plan = (CustomScan *) pipeline->base.ss.ps.plan;
	MemoryContext caller = MemoryContextSwitchTo(pipeline->memory);

	if (pipeline->tree == NULL)
	{
		int count = list_length(plan->custom_scan_tlist);

		pipeline->tree = build(outerPlanState(pipeline),
							   count > 0 ? bms_add_range(NULL, 0, count - 1) : NULL, false);
		pipeline->tree->bound = linitial_int(plan->custom_private);
		ced_node_open(pipeline->tree);
	}
	if ((pipeline->batch = ced_node_next(pipeline->tree)) != NULL)
		pipeline->rows = (CedRowIterator){pipeline->batch->rows.words, -1, 0};
	MemoryContextSwitchTo(caller);
	return pipeline->batch != NULL;
}

static TupleTableSlot *
next(CustomScanState *node)
{
	Pipeline *pipeline = (Pipeline *) node;
	int row;

	while (pipeline->batch == NULL || !ced_rows_step(&pipeline->rows, &row))
		if (!load(pipeline))
			return NULL;
	ced_row_to_slot(&pipeline->tree->shape, pipeline->batch, row, node->ss.ss_ScanTupleSlot);
	return node->ss.ss_ScanTupleSlot;
}

static void
rescan(CustomScanState *node)
{
	Pipeline *pipeline = (Pipeline *) node;

	if (pipeline->tree == NULL)
	{
		if (outerPlanState(node)->chgParam == NULL)
			ExecReScan(outerPlanState(node));
		return;
	}
	ced_operator_close(&pipeline->tree->op);
	ced_node_rescan(pipeline->tree);
	MemoryContextReset(pipeline->memory);
	pipeline->tree = NULL;
	pipeline->batch = NULL;
}

static void
end(CustomScanState *node)
{
	ced_operator_close((CedOperator *) ((Pipeline *) node)->tree);
	ExecEndNode(outerPlanState(node));
}

static List *
name_stand_ins(Plan *plan, List *names)
{
	const CedNodeKind *kind = ced_stand_in(plan);

	if (kind == NULL)
		return names;
	if (kind != &ced_projection_kind)
		names = list_append_unique_ptr(names, unconstify(char *, kind->name));
	foreach_ptr(CedPlanLink, input, ced_plan_inputs(plan))
		if (!IsA(plan, NestLoop) || input != &innerPlan(plan) || ced_can_be_looped(*input))
			names = name_stand_ins(*input, names);
	return names;
}

static List *
name_handed_over(const CedNode *node, List *names)
{
	if (node->feeds != NIL)
		names = list_append_unique_ptr(names, unconstify(char *, node->kind->name));
	foreach_ptr(CedNode, input, node->inputs)
		names = name_handed_over(input, names);
	return names;
}

static void
explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const CedNode *tree = ((Pipeline *) node)->tree;
	List *handed_over = tree != NULL ? name_handed_over(tree, NIL) : NIL;

	ExplainPropertyList("Operators", name_stand_ins(outerPlan(node->ss.ps.plan), NIL), es);
	if (handed_over != NIL)
		ExplainPropertyList("Handed Over", handed_over, es);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "Vectorized",
											  .BeginCustomScan = begin,
											  .ExecCustomScan = next,
											  .EndCustomScan = end,
											  .ReScanCustomScan = rescan,
											  .ExplainCustomScan = explain};
	Pipeline *pipeline = palloc0(sizeof(Pipeline));

	NodeSetTag(pipeline, T_CustomScanState);
	pipeline->base.methods = &methods;
	return (Node *) pipeline;
}

const CustomScanMethods ced_pipeline_methods = {.CustomName = "Vectorized",
												.CreateCustomScanState = create_state};
