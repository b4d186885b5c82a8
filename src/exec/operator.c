/*
 * operator.c
 *		Takes an operator through its states, and checks what it returns.
 */
#include "postgres.h"

#include "exec/operator.h"

void *
ced_operator_create(size_t size, const CedOperatorMethods *methods, CedOperator *input)
{
	CedOperator *op = palloc0(size);

	Assert(size >= sizeof(CedOperator) && methods->next != NULL);
	op->methods = methods;
	op->input = input;
	return op;
}

void
ced_operator_open(CedOperator *op, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	Assert(op->state == CED_OPERATOR_CLOSED);
	op->state = CED_OPERATOR_RUNNING;
	op->context = CurrentMemoryContext;
	op->spec = spec;
	op->parts = parts;
	op->methods->open(op);
	Assert(CurrentMemoryContext == op->context);
}

const CedExecBatch *
ced_operator_next(CedOperator *op)
{
	MemoryContext caller = MemoryContextSwitchTo(op->context);
	const CedExecBatch *batch = op->state == CED_OPERATOR_RUNNING ? op->methods->next(op) : NULL;

	Assert(op->state != CED_OPERATOR_CLOSED);
	Assert(
		batch == NULL || (op->spec != NULL && op->spec->grouped) ||
		(batch->count > 0 && batch->count == ced_kernels->count(&batch->rows, 0, CED_PAGE_ROWS)));
	if (batch == NULL)
		op->state = CED_OPERATOR_ENDED;
	MemoryContextSwitchTo(caller);
	return batch;
}

void
ced_operator_close(CedOperator *op)
{
	if (op == NULL || op->state == CED_OPERATOR_CLOSED)
		return;
	ced_operator_close(op->input);
	ced_sorter_end(&op->sorter);
	if (op->methods->close != NULL)
		op->methods->close(op);
	op->state = CED_OPERATOR_CLOSED;
}

void
ced_operator_explain(const CedOperator *op, struct ExplainState *es)
{
	for (; op != NULL; op = op->input)
		if (op->methods->explain != NULL)
			op->methods->explain(op, es);
}
