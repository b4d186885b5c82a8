/*
 * node.c
 *		What all stand-ins share: the filter, the select list, and handing over.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "upper/node.h"

/* Takes the place of an input of PostgreSQL's node, and returns the rows of batches as tuples. */
typedef struct Feed
{
	PlanState ps;
	PlanState **place;
	PlanState *original;

	CedNode *node;
	const CedRowStore *store;
	uint32 replayed;
	CedExecBatch replay;
	CedNode *rest;
	const CedExecBatch *(*source)(CedNode *node);

	const CedExecBatch *batch;
	int row;
	TupleTableSlot *values;
	TupleTableSlot *slot; /* of the kind that the node's expressions were made for */
} Feed;

static const CedExecBatch *
next_to_feed(Feed *feed)
{
	int count;

	if (feed->store == NULL || feed->replayed == feed->store->count)
		return feed->source != NULL ? feed->source(feed->node) : ced_node_next(feed->rest);
	count = (int) Min(feed->store->count - feed->replayed, CED_PAGE_ROWS);
	ced_row_store_read(feed->store, NULL, feed->replayed, count, feed->replay.vectors);
	feed->replayed += count;
	return ced_batch_choose_all(&feed->replay, count);
}

static TupleTableSlot *
feed_tuple(PlanState *state)
{
	Feed *feed = (Feed *) state;

	if (feed->batch != NULL)
		feed->row = ced_rows_next(&feed->batch->rows, feed->row + 1);
	while (feed->batch == NULL || feed->row == CED_PAGE_ROWS)
	{
		MemoryContext caller = MemoryContextSwitchTo(feed->node->op.context);

		feed->batch = next_to_feed(feed);
		MemoryContextSwitchTo(caller);
		if (feed->batch == NULL)
			return NULL;
		feed->row = ced_rows_next(&feed->batch->rows, 0);
	}
	ced_row_to_slot(&feed->rest->shape, feed->batch, feed->row, feed->values);
	return feed->slot != NULL ? ExecCopySlot(feed->slot, feed->values) : feed->values;
}

static void
prepare_core(CedNode *node)
{
	node->core_batch.vectors = ced_shape_vectors(&node->shape);
	node->core_memory =
		AllocSetContextCreate(CurrentMemoryContext, "ced tuples", ALLOCSET_DEFAULT_SIZES);
}

void
ced_node_hand_over(CedNode *node, PlanState **input, const CedRowStore *store, CedNode *rest,
				   const CedExecBatch *(*source)(CedNode *node))
{
	Feed *feed = palloc0(sizeof(Feed));
	TupleDesc desc = CreateTupleDescCopy(ExecGetResultType(*input));
	const TupleTableSlotOps *slot_kind = ExecGetResultSlotOps(*input, NULL);

	Assert(*input == rest->state && !node->is_looped);
	feed->values = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	feed->slot = slot_kind != &TTSOpsVirtual ? MakeSingleTupleTableSlot(desc, slot_kind) : NULL;
	feed->ps = **input;
	feed->ps.ExecProcNode = feed_tuple;
	feed->ps.instrument = NULL;
	feed->ps.chgParam = NULL;
	feed->place = input;
	feed->original = *input;
	feed->node = node;
	feed->store = store;
	feed->replay.vectors = store != NULL ? ced_shape_vectors(&store->shape) : NULL;
	feed->rest = rest;
	feed->source = source;
	if (!node->is_handed_over)
		prepare_core(node);
	node->feeds = lappend(node->feeds, feed);
	node->is_handed_over = true;
}

/* The feeds are in place only while the node runs, so that nothing else comes across them. */
static void
place_feeds(CedNode *node, bool in_place)
{
	foreach_ptr(Feed, feed, node->feeds)
		*feed->place = in_place ? &feed->ps : feed->original;
}

static TupleTableSlot *
next_core_tuple(void *arg)
{
	CedNode *node = arg;
	MemoryContext caller;
	TupleTableSlot *slot;

	if (node->bound > 0 && node->core_rows++ == node->bound)
		return NULL;
	caller = MemoryContextSwitchTo(node->state->state->es_query_cxt);

	/* After a hand-over, the rows are counted by us. */
	slot =
		node->kind != NULL ? node->state->ExecProcNodeReal(node->state) : ExecProcNode(node->state);
	MemoryContextSwitchTo(caller);
	return slot;
}

static const CedExecBatch *
next_from_core(CedNode *node)
{
	const CedExecBatch *batch;

	MemoryContextReset(node->core_memory);
	MemoryContextSwitchTo(node->core_memory);
	place_feeds(node, true);
	batch = ced_tuples_to_batch(&node->shape, next_core_tuple, node, &node->core_has_ended,
								&node->core_batch);
	place_feeds(node, false);
	MemoryContextSwitchTo(node->op.context);
	return batch;
}

/* Returns NULL if no row passes. */
static const CedExecBatch *
finish(CedNode *node, const CedExecBatch *batch)
{
	CedExecBatch *out = &node->op.batch;
	CedRows rows = batch->rows;

	ced_program_bind(node->program, batch);
	ced_condition_apply(node->filter, &rows);
	out->nrows = batch->nrows;
	ced_batch_choose(out, &rows);
	if (node->state->instrument != NULL)
		*(node->inner != NULL ? &node->state->instrument->nfiltered2
							  : &node->state->instrument->nfiltered1) += batch->count - out->count;
	for (int i = 0; i < node->shape.count && out->count > 0; i++)
		if (node->outputs[i] != NULL)
			out->vectors[i] = ced_formula_values(node->outputs[i], &rows);
	return out->count > 0 ? out : NULL;
}

static const CedExecBatch *
next_batch(CedNode *node)
{
	for (;;)
	{
		const CedExecBatch *batch;

		CHECK_FOR_INTERRUPTS();
		if (node->is_handed_over && (batch = next_from_core(node)) != NULL)
			return batch;
		if (node->kind == NULL)
			return NULL;
		batch = node->kind->methods.produce(node);
		if (batch == NULL && (!node->is_handed_over || node->core_has_ended))
			return NULL;
		if (batch != NULL && (batch = finish(node, batch)) != NULL)
			return batch;
	}
}

static const CedExecBatch *
node_next(CedOperator *op)
{
	CedNode *node = (CedNode *) op;
	Instrumentation *instrument = node->kind != NULL ? node->state->instrument : NULL;
	const CedExecBatch *batch;

	check_stack_depth();
	if (instrument != NULL)
		InstrStartNode(instrument);
	batch = next_batch(node);
	if (instrument != NULL)
		InstrStopNode(instrument, batch != NULL ? batch->count : 0);
	return batch;
}

static void
node_open(CedOperator *op)
{
	CedNode *node = (CedNode *) op;
	Instrumentation *instrument = node->kind != NULL ? node->state->instrument : NULL;

	check_stack_depth();
	node->core_has_ended = false;
	if (node->is_looped || node->state->chgParam != NULL)
	{
		MemoryContextSwitchTo(node->state->state->es_query_cxt);
		ExecReScan(node->state);
		MemoryContextSwitchTo(op->context);
	}
	if (instrument != NULL)
		InstrStartNode(instrument);
	if (node->outer != NULL)
		ced_node_open(node->outer);
	if (node->kind != NULL && node->kind->methods.open != NULL)
		node->kind->methods.open(node);
	if (instrument != NULL)
		InstrStopNode(instrument, 0);
}

static void
node_close(CedOperator *op)
{
	CedNode *node = (CedNode *) op;

	foreach_ptr(CedNode, input, node->inputs)
		ced_operator_close(&input->op);
	if (node->kind != NULL && node->kind->methods.close != NULL)
		node->kind->methods.close(node);
}

/* A window's run condition is on its select list.  At the top, it drops the rows that fail. */
static Node *
expand_outputs(Node *node, List *tlist)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, tlist, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, expand_outputs, tlist);
}

static List *
filter_of(const Plan *plan)
{
	if (!IsA(plan, WindowAgg) || !((const WindowAgg *) plan)->topWindow)
		return plan->qual;
	return list_concat((List *) expand_outputs((Node *) ((const WindowAgg *) plan)->runCondition,
											   plan->targetlist),
					   plan->qual);
}

static void
compile(CedNode *node)
{
	const Plan *plan = node->state->plan;
	CedProgram *program = node->program = ced_program_create(node->state->state);

	program->first_inner = program->first_call = node->outer != NULL ? node->outer->shape.count : 0;
	program->calls = ced_find_calls((Node *) list_make2(plan->targetlist, plan->qual));
	node->filter = ced_condition_create(program, filter_of(plan));
	node->outputs = palloc0(node->shape.count * sizeof(CedFormula *));
	node->op.batch.vectors = palloc0(node->shape.count * sizeof(CedVector *));
	for (int i = 0; i < node->shape.count; i++)
	{
		Node *output = (Node *) list_nth_node(TargetEntry, plan->targetlist, i)->expr;

		if (OidIsValid(node->shape.columns[i].type) || !IsA(output, Var))
			node->outputs[i] = ced_formula_create(program, output);
	}
}

CedNode *
ced_node_create(const CedNodeKind *kind, PlanState *state, List *inputs, const Bitmapset *wanted)
{
	static const CedOperatorMethods methods = {node_open, node_next, node_close, NULL};
	CedNode *node =
		ced_operator_create(kind != NULL ? kind->size : sizeof(CedNode), &methods, NULL);

	node->kind = kind;
	node->state = state;
	node->inputs = inputs;
	node->shape = ced_shape_of(ExecGetResultType(state), wanted);
	if (inputs != NIL && !IsA(state, AppendState))
	{
		node->outer = linitial(inputs);
		node->inner = list_length(inputs) > 1 ? lsecond(inputs) : NULL;
	}
	if (kind == NULL)
	{
		node->is_handed_over = true;
		prepare_core(node);
		return node;
	}
	compile(node);
	if (kind->init != NULL)
		kind->init(node);
	return node;
}

static int
source_column(const CedNode *node, int column)
{
	return node->outputs[column] != NULL ? ced_formula_column(node->outputs[column]) : -1;
}

int
ced_node_arrange(CedNode *node, const CedWish *wishes, int count)
{
	CedWish *own = palloc(count * sizeof(CedWish));
	int known = 0;

	if (node->is_handed_over || node->kind->methods.arrange == NULL)
		return 0;
	for (; known < count && source_column(node, wishes[known].column) >= 0; known++)
	{
		own[known] = wishes[known];
		own[known].column = source_column(node, wishes[known].column);
	}
	return known > 0 ? node->kind->methods.arrange(node, own, known) : 0;
}

void
ced_node_narrow(CedNode *node, int column, ScalarArrayOpExpr *test)
{
	if (node->kind != NULL && node->kind->methods.narrow != NULL &&
		source_column(node, column) >= 0)
		node->kind->methods.narrow(node, source_column(node, column), test);
}

const CedExecBatch *
ced_pass_rows(CedNode *node)
{
	return ced_node_next(node->outer);
}

int
ced_pass_wishes(CedNode *node, CedWish *wishes, int count)
{
	int known = 0;

	while (known < count && wishes[known].column < node->outer->shape.count)
		known++;
	return ced_node_arrange(node->outer, wishes, known);
}

void
ced_pass_test(CedNode *node, int column, ScalarArrayOpExpr *test)
{
	if (column < node->outer->shape.count)
		ced_node_narrow(node->outer, column, test);
}

/* A node keeps its results for the next pass unless an input has changed, so the feeds say so. */
void
ced_node_rescan(CedNode *node)
{
	Assert(node->op.state == CED_OPERATOR_CLOSED);
	if (node->is_looped)
		return;
	ExecReScan(node->state);
	if (IsA(node->state, HashJoinState) && node->kind != NULL)
		ExecReScan(innerPlanState(node->state));
	foreach_ptr(Feed, feed, node->feeds)
		feed->ps.chgParam = bms_make_singleton(0);
	place_feeds(node, true);
	if (node->feeds != NIL)
		ExecReScan(node->state);
	place_feeds(node, false);
	foreach_ptr(CedNode, input, node->inputs)
		ced_node_rescan(input);
}

Oid
ced_input_type(const Plan *plan, AttrNumber column)
{
	return exprType(
		(Node *) list_nth_node(TargetEntry, outerPlan(plan)->targetlist, column - 1)->expr);
}

List *
ced_append_keys(List *list, const Plan *plan, const AttrNumber *columns, int count)
{
	for (int i = 0; i < count; i++)
		list = lappend(list, makeVar(OUTER_VAR, columns[i], ced_input_type(plan, columns[i]), -1,
									 InvalidOid, 0));
	return list;
}
