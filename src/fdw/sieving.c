/*
 * sieving.c
 *		Runs a scan's sieve: a pass that collapses by the column, and a test of each value.
 *
 * The scan's own conditions still test each row, so a sieve may let too much through.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/executor.h"
#include "plan/sieve.h"

typedef struct Sieving
{
	ForeignScanState *node;
	MemoryContext context;
	List *values; /* that pass */
	int tested;
} Sieving;

static void
test_values(void *arg)
{
	Sieving *sieving = arg;
	CedScanState *state = sieving->node->fdw_state;
	const Var *column = state->unsieved->sieve;
	TupleTableSlot *slot = sieving->node->ss.ss_ScanTupleSlot;
	ExprContext *context = CreateStandaloneExprContext();
	int16 length;
	bool by_value;

	get_typlenbyval(column->vartype, &length, &by_value);
	context->ecxt_scantuple = slot;
	context->ecxt_param_list_info = state->estate->es_param_list_info;
	context->ecxt_param_exec_vals = state->estate->es_param_exec_vals;
	MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (; sieving->tested <= CED_MAX_SIEVE && ced_scan_next_group(state, ExecClearTuple(slot));
		 sieving->tested++)
	{
		Datum value = slot->tts_values[column->varattno - 1] = slot->tts_values[0];

		slot->tts_isnull[column->varattno - 1] = slot->tts_isnull[0];
		if (!slot->tts_isnull[0] && ExecQual(sieving->node->ss.ps.qual, context))
		{
			MemoryContextSwitchTo(sieving->context);
			sieving->values =
				lappend(sieving->values, DatumGetPointer(datumCopy(value, by_value, length)));
			MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		}
		ResetExprContext(context);
	}
	MemoryContextSwitchTo(sieving->context);
}

CedPlan *
ced_sieve_plan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	const CedPlan *plan = state->unsieved;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	MemoryContext caller = CurrentMemoryContext;
	Sieving sieving = {.node = node};
	CedPlan *result;
	bool sieved;

	/* The pass before may have left its own. */
	if (state->plan != plan)
		MemoryContextDelete(GetMemoryChunkContext(state->plan));
	sieving.context =
		AllocSetContextCreate(state->estate->es_query_cxt, "ced sieve", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(sieving.context);
	result = state->plan = palloc(sizeof(CedPlan));
	*result = (CedPlan){.kind = CED_PLAN_COLLAPSED,
						.relid = plan->relid,
						.quals = plan->quals,
						.outputs = list_make1_int(plan->sieve->varattno),
						.keys = list_make1(plan->sieve),
						.has_group_by = true};
	sieved = ced_scan_collapse(node) && ced_survives_data(test_values, &sieving) &&
			 sieving.tested <= CED_MAX_SIEVE;
	ced_rescan(node);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	state->listing.segments = NULL; /* so that the next pass is not taken for a look-up */

	*result = *plan;
	if (sieved)
		result->quals =
			lappend(list_copy(plan->quals), ced_sieve_clause(plan->sieve, sieving.values));
	MemoryContextSwitchTo(caller);
	return result;
}
