/*
 * sieving.c
 *		Runs a scan's sieve: a pass that collapses by the column, and a test of each value.
 *
 * The scan's own conditions still test each row, so a sieve may let too much through.
 * They would meet every value that is tested here, so an error here is the query's.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/executor.h"
#include "plan/sieve.h"

/* Collects the values that pass in the current context.  Returns false if there are too many. */
static bool
test_values(ForeignScanState *node, List **passed)
{
	CedScanState *state = node->fdw_state;
	const Var *column = state->unsieved->sieve;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	MemoryContext caller = CurrentMemoryContext;
	int16 length;
	bool by_value;
	int tested = 0;

	/* It must be the node's own: the conditions keep hashed lists and subqueries' results there. */
	ExprContext *context = node->ss.ps.ps_ExprContext;

	get_typlenbyval(column->vartype, &length, &by_value);
	context->ecxt_scantuple = slot;
	MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (; tested <= CED_MAX_SIEVE && ced_scan_next_group(state, ExecClearTuple(slot)); tested++)
	{
		Datum value = slot->tts_values[column->varattno - 1] = slot->tts_values[0];

		slot->tts_isnull[column->varattno - 1] = slot->tts_isnull[0];
		if (!slot->tts_isnull[0] && ExecQual(node->ss.ps.qual, context))
		{
			MemoryContextSwitchTo(caller);
			*passed = lappend(*passed, DatumGetPointer(datumCopy(value, by_value, length)));
			MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		}
		ResetExprContext(context);
	}
	MemoryContextSwitchTo(caller);
	return tested <= CED_MAX_SIEVE;
}

CedPlan *
ced_sieve_plan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	const CedPlan *plan = state->unsieved;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	MemoryContext caller = CurrentMemoryContext;
	List *passed = NIL;
	CedPlan *result;
	bool sieved;

	/* The pass before may have left its own. */
	if (state->plan != plan)
		MemoryContextDelete(GetMemoryChunkContext(state->plan));
	MemoryContextSwitchTo(
		AllocSetContextCreate(state->estate->es_query_cxt, "ced sieve", ALLOCSET_DEFAULT_SIZES));
	result = state->plan = palloc(sizeof(CedPlan));
	*result = (CedPlan){.kind = CED_PLAN_COLLAPSED,
						.relid = plan->relid,
						.quals = plan->quals,
						.outputs = list_make1_int(plan->sieve->varattno),
						.keys = list_make1(plan->sieve),
						.has_group_by = true};
	sieved = ced_scan_collapse(node) && test_values(node, &passed);
	ced_rescan(node);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	state->listing.segments = NULL; /* so that the next pass is not taken for a look-up */

	*result = *plan;
	if (sieved)
		result->quals = lappend(list_copy(plan->quals), ced_sieve_clause(plan->sieve, passed));
	MemoryContextSwitchTo(caller);
	return result;
}
