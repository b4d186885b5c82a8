/*
 * transition.c
 *		Calls an aggregate's functions as the Agg node would.
 *
 * That node has looked them up and checked the rights to them.  The functions ask it where
 * their states live, so it is told before each call.  It sets those fields itself before its own.
 */
#include "postgres.h"

#include "executor/execExpr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"

#include "upper/transition.h"

CedTransition *
ced_transition_create(AggState *node, const Aggref *aggregate, CedProgram *program,
					  ExprContext *memory)
{
	CedTransition *transition = palloc(sizeof(CedTransition));
	int nargs = list_length(aggregate->args);

	*transition = (CedTransition){
		.node = node,
		.core = &node->pertrans[aggregate->aggtransno],
		.memory = memory,
		.filter = ced_condition_create(
			program, aggregate->aggfilter != NULL ? list_make1(aggregate->aggfilter) : NIL),
		.nargs = nargs,
		.args = palloc(nargs * sizeof(CedFormula *)),
		.carriers = palloc(nargs * sizeof(CedCarrier))};
	for (int i = 0; i < nargs; i++)
	{
		Node *arg = (Node *) list_nth_node(TargetEntry, aggregate->args, i)->expr;

		transition->args[i] = ced_formula_create(program, arg);
		transition->carriers[i] = ced_carrier(exprType(arg));
	}
	return transition;
}

static Datum
copy_state(const CedTransition *transition, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(transition->memory->ecxt_per_tuple_memory);

	value = datumCopy(value, transition->core->transtypeByVal, transition->core->transtypeLen);
	MemoryContextSwitchTo(caller);
	return value;
}

void
ced_transition_begin(CedTransition *transition, AggStatePerGroup state)
{
	bool isnull = transition->core->initValueIsNull;

	state->transValue = isnull ? 0 : copy_state(transition, transition->core->initValue);
	state->transValueIsNull = state->noTransValue = isnull;
}

bool
ced_transition_load(CedTransition *transition, CedRows *rows, CedVector **args)
{
	ced_condition_apply(transition->filter, rows);
	if (ced_rows_empty(rows))
		return false;
	for (int i = 0; i < transition->nargs; i++)
		args[i] = ced_formula_values(transition->args[i], rows);
	return true;
}

static inline void
advance(CedTransition *transition, AggStatePerGroup state)
{
	AggStatePerTrans core = transition->core;
	FunctionCallInfo call = core->transfn_fcinfo;
	Datum value;

	if (core->transfn.fn_strict && state->noTransValue)
	{
		state->transValue = copy_state(transition, call->args[1].value);
		state->transValueIsNull = state->noTransValue = false;
		return;
	}
	if (core->transfn.fn_strict && state->transValueIsNull)
		return;
	call->args[0] = (NullableDatum){state->transValue, state->transValueIsNull};
	call->isnull = false;
	value = FunctionCallInvoke(call);
	if (!core->transtypeByVal && value != state->transValue)
	{
		MemoryContext caller = CurrentMemoryContext;

		value = ced_keep_transition_value(transition->node, core, value, call->isnull,
										  state->transValue, state->transValueIsNull);
		MemoryContextSwitchTo(caller);
	}
	state->transValue = value;
	state->transValueIsNull = call->isnull;
}

void
ced_transition_add(CedTransition *transition, CedVector **args, const CedRows *rows,
				   const uint32 *numbers, AggStatePerGroup states)
{
	AggStatePerTrans core = transition->core;
	ExprContext *theirs = transition->node->curaggcontext;
	CedRows taken = *rows;

	for (int i = 0; core->transfn.fn_strict && i < core->numTransInputs; i++)
		ced_rows_intersect(&taken, &args[i]->valid);
	transition->node->curaggcontext = transition->memory;
	transition->node->curpertrans = core;
	ced_foreach_row(row, &taken)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < core->numTransInputs; i++)
			core->transfn_fcinfo->args[i + 1] =
				ced_vector_value(transition->carriers[i], args[i], row);
		advance(transition, &states[numbers != NULL ? numbers[row] : 0]);
	}
	transition->node->curaggcontext = theirs;
	transition->node->curpertrans = NULL;
}

NullableDatum
ced_transition_finish(CedTransition *transition, const Aggref *aggregate, AggStatePerGroup state,
					  const NullableDatum *direct)
{
	LOCAL_FCINFO(call, FUNC_MAX_ARGS);
	AggState *node = transition->node;
	AggStatePerAgg core = &node->peragg[aggregate->aggno];
	ExprContext *theirs = node->curaggcontext;
	bool serializes = OidIsValid(transition->core->serialfn_oid);
	bool finishes = OidIsValid(core->finalfn_oid);
	int nargs = finishes ? core->numFinalArgs : 1;
	bool has_null = false;
	NullableDatum result = {MakeExpandedObjectReadOnly(state->transValue, state->transValueIsNull,
													   transition->core->transtypeLen),
							state->transValueIsNull};

	if (serializes || finishes)
	{
		InitFunctionCallInfoData(*call, finishes ? &core->finalfn : &transition->core->serialfn,
								 (short) nargs, transition->core->aggCollation, (Node *) node,
								 NULL);
		for (int i = 0; i < nargs; i++)
		{
			call->args[i] = i == 0										 ? result
							: i <= list_length(aggregate->aggdirectargs) ? direct[i - 1]
																		 : (NullableDatum){0, true};
			has_null |= call->args[i].isnull;
		}
		if (has_null && call->flinfo->fn_strict)
			return (NullableDatum){0, true};
		node->curaggcontext = transition->memory;
		node->curperagg = core;
		result.value = FunctionCallInvoke(call);
		result.isnull = call->isnull;
		node->curaggcontext = theirs;
		node->curperagg = NULL;
	}
	if (!result.isnull)
		result.value = datumCopy(result.value, core->resulttypeByVal, core->resulttypeLen);
	return result;
}
