/*
 * loop_join.c
 *		Stands in for Nested Loop.
 *
 * The inner side runs once for each stretch of outer rows that give it the same parameters.  For
 * a single row, its batches pass through, with the outer row's columns as constants.
 */
#include "postgres.h"

#include "upper/join.h"
#include "upper/kinds.h"

/* With fewer inner rows expected, those of several outer rows are collected into one batch. */
#define MANY_ROWS 200

typedef struct Looping
{
	CedJoin join;
	List *params;
	bool is_repeatable; /* the same parameters give the same inner rows */
	bool is_stored;		/* the store has the inner rows for any outer one */
	bool is_large;		/* they have once outgrown the memory */
} Looping;

static bool
loop_is_possible(const Plan *plan)
{
	return ced_join_is_possible(plan, NIL);
}

static List *
loop_expressions(const Plan *plan)
{
	List *columns = NIL;

	foreach_ptr(NestLoopParam, param, ((const NestLoop *) plan)->nestParams)
		columns = lappend(columns, param->paramval);
	return ced_join_expressions(plan, columns);
}

static void
start_inner(Looping *loop, int row)
{
	CedNode *node = &loop->join.node;
	PlanState *inner = node->inner->state;

	MemoryContextSwitchTo(node->state->state->es_query_cxt);
	foreach_ptr(NestLoopParam, param, loop->params)
	{
		ParamExecData *place = &node->state->state->es_param_exec_vals[param->paramno];
		int column = param->paramval->varattno - 1;
		NullableDatum value = ced_vector_value(node->outer->shape.columns[column],
											   loop->join.outer->vectors[column], row);

		place->value = value.value;
		place->isnull = value.isnull;
		inner->chgParam = bms_add_member(inner->chgParam, param->paramno);
	}
	MemoryContextSwitchTo(node->op.context);
	ced_operator_close(&node->inner->op);
	ced_node_open(node->inner);
}

/* The first of the pending rows whose parameters are not bit for bit those of "first" */
static int
stretch_end(const Looping *loop, int first)
{
	const CedJoin *join = &loop->join;
	int end = loop->is_repeatable ? ced_rows_end(&join->pending) : first + 1;

	foreach_ptr(NestLoopParam, param, loop->params)
	{
		CedVector *vector = join->outer->vectors[param->paramval->varattno - 1];
		const int64 *words = ced_words(vector);
		int row = first + 1;

		while (row < end && (!ced_bit_test(join->pending.words, row) ||
							 (words[row] == words[first] &&
							  ced_vector_isnull(vector, row) == ced_vector_isnull(vector, first))))
			row++;
		end = row;
	}
	return end;
}

static const CedExecBatch *
next_inner(CedJoin *join)
{
	return ced_node_next(join->node.inner);
}

static bool
store_inner(Looping *loop, int row)
{
	CedRowStore *store = loop->join.store;
	const CedExecBatch *batch;

	start_inner(loop, row);
	while (!loop->is_large && (batch = next_inner(&loop->join)) != NULL)
	{
		ced_row_store_add(store, batch->vectors, &batch->rows);
		loop->is_large = ced_row_store_exceeds(store, 0, ced_work_mem());
	}
	loop->is_stored = loop->params == NIL && loop->is_repeatable && !loop->is_large;
	return !loop->is_large;
}

static void
loop_match(CedJoin *join)
{
	Looping *loop = (Looping *) join;
	CedRowStore *store = join->store;
	bool expects_many = join->node.inner->state->plan->plan_rows >= MANY_ROWS;
	int first = ced_rows_next(&join->pending, 0);
	int next = first;

	if (!loop->is_stored)
		ced_row_store_keep(store, NULL, 0);
	while (next < CED_PAGE_ROWS && !loop->is_large &&
		   (next == first || store->count < CED_PAGE_ROWS))
	{
		uint32 start = loop->is_stored ? 0 : store->count;
		int end = stretch_end(loop, next);

		if (!loop->is_stored &&
			((expects_many && ced_kernels->count(&join->pending, next, end) == 1) ||
			 !store_inner(loop, next)))
			break;
		for (; next < end; next++)
		{
			join->first[next] = start;
			join->end[next] = store->count;
		}
		next = ced_rows_next(&join->pending, end);
	}
	ced_rows_fill(&join->chunk, Max(next, first + 1));
	ced_rows_intersect(&join->chunk, &join->pending);
	if (next > first)
		return;
	start_inner(loop, first);
	join->stream = next_inner;
}

static void
loop_init(CedNode *node)
{
	Looping *loop = (Looping *) node;
	const PlanState *inner = node->inner->state;

	ced_join_init(&loop->join, NIL, false);
	loop->join.match = loop_match;
	loop->params = ((NestLoop *) node->state->plan)->nestParams;
	node->inner->is_looped = true;

	/* Any other node may call a volatile function anew. */
	loop->is_repeatable =
		node->inner->kind != NULL || IsA(inner, MemoizeState) ||
		(loop->params == NIL && (IsA(inner, MaterialState) || IsA(inner, FunctionScanState)));
}

const CedNodeKind ced_loop_join_kind = {.name = "Nested Loop",
										.is_possible = loop_is_possible,
										.expressions = loop_expressions,
										.size = sizeof(Looping),
										.init = loop_init,
										.methods = {.produce = ced_join_produce,
													.arrange = ced_join_arrange,
													.narrow = ced_join_narrow}};
