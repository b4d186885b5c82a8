/*
 * run_ahead.c
 *		Holds back the groups of a scan until it is sure to succeed.
 *
 * A collapsed scan computes keys and aggregates also for rows that a join or a filter
 * above it will drop.  An overflow or a division by zero in one of those must not
 * fail the query, so the scan then starts again, with ordinary rows.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "exec/operator.h"

typedef struct RunAhead
{
	CedOperator op;
	bool has_failed; /* in any pass */
	Tuplestorestate *store;
	TupleTableSlot *slot; /* of one string of records */
} RunAhead;

static void
store_groups(void *arg)
{
	RunAhead *ahead = arg;
	const CedExecBatch *batch;

	ced_operator_open(ahead->op.input, ahead->op.spec, ahead->op.parts);
	while ((batch = ced_operator_next(ahead->op.input)) != NULL)
	{
		Datum string = PointerGetDatum(
			cstring_to_text_with_len(batch->records.next, (int) batch->records.left));

		tuplestore_putvalues(ahead->store, ahead->slot->tts_tupleDescriptor, &string,
							 &(bool){false});
		pfree(DatumGetPointer(string));
	}
}

static void
run_ahead_open(CedOperator *op)
{
	RunAhead *ahead = (RunAhead *) op;

	if (!op->spec->grouped)
	{
		ced_operator_open(op->input, op->spec, op->parts);
		return;
	}
	ahead->store = tuplestore_begin_heap(false, false, work_mem);
	if (!ced_run_ahead(store_groups, ahead))
	{
		ahead->has_failed = true;
		op->state = CED_OPERATOR_ENDED;
	}
}

static const CedExecBatch *
run_ahead_next(CedOperator *op)
{
	RunAhead *ahead = (RunAhead *) op;
	const text *string;
	bool isnull;

	if (!op->spec->grouped)
		return ced_operator_next(op->input);
	if (!tuplestore_gettupleslot(ahead->store, true, false, ahead->slot))
		return NULL;
	string = DatumGetTextPP(slot_getattr(ahead->slot, 1, &isnull));
	op->batch.records = ced_records_in(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
	return &op->batch;
}

static void
run_ahead_close(CedOperator *op)
{
	ExecClearTuple(((RunAhead *) op)->slot);
	if (op->spec->grouped)
		tuplestore_end(((RunAhead *) op)->store);
}

static void
run_ahead_explain(const CedOperator *op, ExplainState *es)
{
	if (((const RunAhead *) op)->has_failed)
		ExplainPropertyText("Not Collapsed", "an expression failed for some row", es);
}

CedOperator *
ced_run_ahead_create(CedOperator *input)
{
	static const CedOperatorMethods methods = {run_ahead_open, run_ahead_next, run_ahead_close,
											   run_ahead_explain};
	RunAhead *ahead = ced_operator_create(sizeof(RunAhead), &methods, input);
	TupleDesc shape = CreateTemplateTupleDesc(1);

	TupleDescInitBuiltinEntry(shape, 1, "records", TEXTOID, -1, 0);
	ahead->slot = MakeSingleTupleTableSlot(shape, &TTSOpsMinimalTuple);
	return &ahead->op;
}
