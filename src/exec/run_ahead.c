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

#include "exec/operator.h"

typedef struct RunAhead
{
	CedOperator op;
	bool has_failed; /* in any pass */
} RunAhead;

/* Each batch is labelled with its number, so they stay in order. */
static void
store_groups(void *arg)
{
	RunAhead *ahead = arg;
	const CedExecBatch *batch;

	ced_operator_open(ahead->op.input, ahead->op.spec, ahead->op.parts);
	for (int64 i = 0; (batch = ced_operator_next(ahead->op.input)) != NULL; i++)
		ced_sorter_add(&ahead->op.sorter, i, batch->records.next, batch->records.left);
}

static void
run_ahead_open(CedOperator *op)
{
	RunAhead *ahead = (RunAhead *) op;

	if (!op->spec->grouped)
		ced_operator_open(op->input, op->spec, op->parts);
	else if (!ced_run_ahead(store_groups, ahead))
	{
		ahead->has_failed = true;
		op->state = CED_OPERATOR_ENDED;
	}
}

static const CedExecBatch *
run_ahead_next(CedOperator *op)
{
	if (!op->spec->grouped)
		return ced_operator_next(op->input);
	ced_sorter_advance(&op->sorter, 0);
	return ced_operator_return_records(op, op->sorter.current.next, op->sorter.current.left);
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
	static const CedOperatorMethods methods = {run_ahead_open, run_ahead_next, NULL,
											   run_ahead_explain};

	return ced_operator_create(sizeof(RunAhead), &methods, input);
}
