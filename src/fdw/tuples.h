/*
 * tuples.h
 *		Turns batches into tuples, as far as possible a column at a time.
 */
#ifndef CED_TUPLES_H
#define CED_TUPLES_H

#include "executor/tuptable.h"

#include "exec/operator.h"

typedef struct CedTupleColumn
{
	int output; /* in the batch */
	int place;	/* in the slot */
	CedCodec *codec;

	/* Of the batch's rows, unless each value needs memory of its own */
	Datum *values;
	bool *nulls;
} CedTupleColumn;

typedef struct CedTuples
{
	/* The first "nconverted" have arrays.  The others are left for their row's turn. */
	CedTupleColumn *columns;
	int nconverted;
	int ncolumns;

	const CedExecBatch *batch;
	int count;
	int returned; /* when this reaches the count, the batch is spent */
	bool follows_rows;
	CedRowIterator rows;
	int row; /* of the last tuple, in its page, if "follows_rows" */
} CedTuples;

/* Lives in the current context.  Add the columns in the order of the batches' vectors. */
extern CedTuples *ced_tuples_create(int ncolumns);
extern void ced_tuples_add_column(CedTuples *tuples, CedCodec *codec, int place);

/* The batch must stay valid until its tuples are spent. */
extern void ced_tuples_load(CedTuples *tuples, const CedExecBatch *batch, bool follow_rows);

/* The part of ced_tuples_store() that most scans do without */
extern void ced_tuples_finish_row(CedTuples *tuples, TupleTableSlot *slot);

/* Fills an empty slot.  Values may be allocated in the current context. */
static inline void
ced_tuples_store(CedTuples *tuples, TupleTableSlot *slot)
{
	const CedTupleColumn *end = tuples->columns + tuples->nconverted;
	Datum *values = slot->tts_values;
	bool *nulls = slot->tts_isnull;
	int next = tuples->returned++;

	Assert(next < tuples->count);
	for (const CedTupleColumn *column = tuples->columns; column < end; column++)
	{
		int place = column->place;

		values[place] = column->values[next];
		nulls[place] = column->nulls[next];
	}
	if (tuples->follows_rows)
		ced_tuples_finish_row(tuples, slot);
	ExecStoreVirtualTuple(slot);
}

#endif
