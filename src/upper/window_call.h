/*
 * window_call.h
 *		One window function, computed for a block of partitions and returned batch by batch.
 */
#ifndef CED_WINDOW_CALL_H
#define CED_WINDOW_CALL_H

#include "upper/frames.h"

typedef struct CedWindowCall CedWindowCall;

typedef struct CedWindowFunction
{
	bool (*accepts)(const WindowFunc *function);

	/* Returns a struct that starts with the call, and sets "overhead". */
	CedWindowCall *(*create)(const WindowFunc *function, CedProgram *program);

	/* Called for each block, and then for its rows in order.  Their memory lasts for a batch. */
	void (*begin)(CedWindowCall *call);
	CedVector *(*next)(CedWindowCall *call, uint32 first, int count);
} CedWindowFunction;

struct CedWindowCall
{
	const CedWindowFunction *methods;
	const WindowFunc *function;
	size_t overhead; /* for each row of a block */
	CedFrames *frames;
	CedVector *result;

	/* For the arguments */
	CedProgram *program;
	CedExecBatch batch;
};

/* In window_ranks.c, window_values.c and window_aggregates.c */
extern const CedWindowFunction ced_window_ranks, ced_window_values, ced_window_aggregates;

/* Makes the program's batch of some rows of the block, given as for ced_row_store_read(). */
static inline const CedExecBatch *
ced_window_call_bind(CedWindowCall *call, const uint32 *rows, uint32 first, int count)
{
	ced_row_store_read(call->frames->blocks->store, rows, first, count, call->batch.vectors);
	ced_program_bind(call->program, ced_batch_choose_all(&call->batch, count));
	return &call->batch;
}

/* A constant argument of type integer, or else -1. */
static inline int32
ced_window_constant(const WindowFunc *function, int arg)
{
	const Const *constant = list_nth(function->args, arg);

	return IsA(constant, Const) && !constant->constisnull ? DatumGetInt32(constant->constvalue)
														  : -1;
}

#endif
