/*
 * combine.c
 *		Merges the partial groups that parallel workers send through a Gather.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/operator.h"

typedef struct Combine
{
	CedOperator op;
	PlanState *source;
	CedGroupStream *stream;
} Combine;

static void
combine_open(CedOperator *op)
{
	Combine *combine = (Combine *) op;

	combine->stream = ced_group_stream_create(ced_scan_create(op->spec), false, &op->sorter);
	for (;;)
	{
		TupleTableSlot *slot;
		const bytea *records;
		bool isnull;

		/* What Gather allocates must outlive this pass. */
		MemoryContextSwitchTo(combine->source->state->es_query_cxt);
		slot = ExecProcNode(combine->source);
		MemoryContextSwitchTo(op->context);
		if (TupIsNull(slot))
			return;
		records = DatumGetByteaPP(slot_getattr(slot, 1, &isnull));
		ced_group_stream_merge(combine->stream, VARDATA_ANY(records), VARSIZE_ANY_EXHDR(records));
		ced_group_stream_make_room(combine->stream);
	}
}

static const CedExecBatch *
combine_next(CedOperator *op)
{
	CedGroupStream *stream = ((Combine *) op)->stream;

	resetStringInfo(&stream->out);
	ced_group_stream_drain(stream);
	return ced_operator_return_records(op, stream->out.data, stream->out.len);
}

CedOperator *
ced_combine_create(PlanState *source)
{
	static const CedOperatorMethods methods = {combine_open, combine_next, NULL, NULL};
	Combine *combine = ced_operator_create(sizeof(Combine), &methods, NULL);

	combine->source = source;
	return &combine->op;
}
