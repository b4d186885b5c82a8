/*
 * sieve.c
 *		Fetches the values of a column, tests each once, and scans for those that pass.
 *
 * The scan's own conditions still test each row, so a sieve may let too much through.
 * They would meet every value that is tested here, so an error here is the query's.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/operator.h"
#include "exec/slice.h"

typedef struct Sieve
{
	CedOperator op;
	CedOperator *values; /* a second input */
	ScanState *node;
	int output;
	CedCodec *codec;
	int place; /* of the column in the node's scan tuple */
} Sieve;

static bool
passes(const Sieve *sieve, const CedKeyPart *value)
{
	/* It must be the node's own: the conditions keep hashed lists and subqueries' results there. */
	ExprContext *context = sieve->node->ps.ps_ExprContext;
	TupleTableSlot *slot = context->ecxt_scantuple = sieve->node->ss_ScanTupleSlot;
	bool passed;

	if (value->isnull)
		return true;
	MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	slot->tts_values[sieve->place] = ced_bytes_datum(sieve->codec, value->bytes, value->length);
	slot->tts_isnull[sieve->place] = false;
	ExecStoreVirtualTuple(slot);
	passed = ExecQual(sieve->node->ps.qual, context);
	ExecClearTuple(slot);
	MemoryContextSwitchTo(sieve->op.context);
	ResetExprContext(context);
	return passed;
}

/* The spec for the values that pass, or the whole one if there are too many to test. */
static const Ced__ScanSpec *
test_values(Sieve *sieve, uint32 column)
{
	CedRecord *record = ced_record_create(sieve->values->spec, NULL);
	CedSlice *slice = ced_slice_create(sieve->op.spec, 1);
	const CedExecBatch *batch;
	List *passed = NIL;
	int tested = 0;

	while ((batch = ced_operator_next(sieve->values)) != NULL)
		for (CedCursor in = batch->records; in.left > 0;)
		{
			ced_record_read(record, &in);
			if (++tested > CED_MAX_SIEVE)
				return sieve->op.spec;
			if (passes(sieve, &record->parts[0]))
				passed = ced_slice_add_key(passed, record->key, record->key_length);
		}
	ced_slice_restrict(slice, column, passed);
	return ced_slice_finish(slice);
}

static void
sieve_open(CedOperator *op)
{
	Sieve *sieve = (Sieve *) op;
	const Ced__ScanSpec *spec = op->spec;
	uint32 column = spec->outputs[sieve->output];

	Assert(!spec->grouped && sieve->codec->kind == CED_BYTES);
	ced_operator_open(sieve->values, ced_slice_distinct(spec, column), op->parts);
	if (sieve->values->state == CED_OPERATOR_RUNNING)
		spec = test_values(sieve, column);
	ced_operator_close(sieve->values);
	ced_operator_open(op->input, spec, op->parts);
}

static const CedExecBatch *
sieve_next(CedOperator *op)
{
	return ced_operator_next(op->input);
}

CedOperator *
ced_sieve_create(CedOperator *input, CedHost *host, ScanState *node, int output, CedCodec *codec,
				 int place)
{
	static const CedOperatorMethods methods = {.open = sieve_open, .next = sieve_next};
	Sieve *sieve = ced_operator_create(sizeof(Sieve), &methods, input);

	*sieve = (Sieve){sieve->op, ced_run_ahead_create(ced_collab_scan_create(host, true, false)),
					 node,		output,
					 codec,		place};
	return &sieve->op;
}
