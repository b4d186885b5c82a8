/*
 * window.c
 *		Stands in for WindowAgg.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "server/settings.h"
#include "upper/kinds.h"
#include "upper/window_call.h"

static const CedWindowFunction *const functions[] = {&ced_window_ranks, &ced_window_values,
													 &ced_window_aggregates};

typedef struct Windowing
{
	CedNode node;
	CedBlocks *blocks;
	CedFrames *frames;
	List *calls;
	MemoryContext results;
	uint32 returned; /* of the block */
	CedExecBatch batch;
} Windowing;

static const CedWindowFunction *
methods_for(const WindowFunc *function)
{
	for (size_t i = 0; i < lengthof(functions); i++)
		if (functions[i]->accepts(function))
			return functions[i];
	return NULL;
}

static bool
window_is_possible(const Plan *plan)
{
	const WindowAgg *window = (const WindowAgg *) plan;

	for (int i = 0; i < window->partNumCols; i++)
	{
		Oid type = ced_input_type(plan, window->partColIdx[i]);

		if (!ced_can_equate(window->partOperators[i], type, type))
			return false;
	}
	foreach_ptr(WindowFunc, function,
				ced_find_calls((Node *) list_make2(plan->targetlist, plan->qual)))
		if (methods_for(function) == NULL)
			return false;
	return ced_enable_window_pushdown && ced_can_frame(window) &&
		   ced_can_compute((Node *) list_make2(window->startOffset, window->endOffset));
}

static List *
window_expressions(const Plan *plan)
{
	const WindowAgg *window = (const WindowAgg *) plan;

	return ced_append_keys(ced_append_keys(NIL, plan, window->partColIdx, window->partNumCols),
						   plan, window->ordColIdx, window->ordNumCols);
}

static CedWindowCall *
create_call(const CedNode *node, const WindowFunc *function)
{
	CedProgram *program = ced_program_create(node->state->state);
	const CedWindowFunction *methods = methods_for(function);
	CedWindowCall *call = methods->create(function, program);
	CedShape used = ced_shape_narrow(node->outer->shape, program->used, 0, 0);

	call->methods = methods;
	call->function = function;
	call->program = program;
	call->batch.vectors = ced_shape_vectors(&used);
	call->result = ced_vector_create(CurrentMemoryContext, ced_carrier(function->wintype).type);
	return call;
}

static void
window_init(CedNode *node)
{
	Windowing *w = (Windowing *) node;
	const WindowAgg *plan = (WindowAgg *) node->state->plan;
	CedComparison *keys = palloc(plan->partNumCols * sizeof(CedComparison));
	CedShape used = ced_shape_narrow(node->outer->shape, node->program->used, 0,
									 list_length(node->program->calls));
	size_t overhead = CED_FRAMES_OVERHEAD;

	for (int i = 0; i < plan->partNumCols; i++)
		ced_comparison_init(&keys[i], plan->partColIdx[i] - 1,
							ced_input_type(&plan->plan, plan->partColIdx[i]),
							plan->partOperators[i], plan->partCollations[i]);
	foreach_ptr(WindowFunc, function, node->program->calls)
	{
		w->calls = lappend(w->calls, create_call(node, function));
		overhead += ((CedWindowCall *) llast(w->calls))->overhead;
	}
	w->blocks = ced_blocks_create(node, keys, plan->partNumCols, overhead);
	w->batch.vectors = ced_shape_vectors(&used);
	w->results = AllocSetContextCreate(CurrentMemoryContext, "ced results", ALLOCSET_DEFAULT_SIZES);
}

static bool
read_block(Windowing *w)
{
	if (w->frames == NULL && !w->node.is_handed_over &&
		(w->frames = ced_frames_create((WindowAggState *) w->node.state, w->blocks)) == NULL)
		ced_blocks_hand_over(w->blocks);
	if (!ced_blocks_next(w->blocks))
		return false;
	ced_frames_begin(w->frames);
	foreach_ptr(CedWindowCall, call, w->calls)
	{
		call->frames = w->frames;
		call->methods->begin(call);
	}
	w->returned = 0;
	return true;
}

static const CedExecBatch *
window_produce(CedNode *node)
{
	Windowing *w = (Windowing *) node;
	CedVector **results = w->batch.vectors + node->outer->shape.count;
	int count;

	if (w->returned >= w->blocks->count && !read_block(w))
		return NULL;
	count = (int) Min(w->blocks->count - w->returned, CED_PAGE_ROWS);
	ced_row_store_read(w->blocks->store, NULL, w->returned, count, w->batch.vectors);
	MemoryContextReset(w->results);
	MemoryContextSwitchTo(w->results);
	foreach_ptr(CedWindowCall, call, w->calls)
		*results++ = call->methods->next(call, w->returned, count);
	MemoryContextSwitchTo(node->op.context);
	w->returned += count;
	return ced_batch_choose_all(&w->batch, count);
}

const CedNodeKind ced_window_kind = {
	.name = "Window",
	.is_possible = window_is_possible,
	.expressions = window_expressions,
	.size = sizeof(Windowing),
	.init = window_init,
	.methods = {.produce = window_produce, .arrange = ced_pass_wishes}};
