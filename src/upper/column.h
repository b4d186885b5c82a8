/*
 * column.h
 *		Vectors of any SQL type, and their way to and from tuples.
 *
 * Above the scan, each value is one word.  A type that the engine knows is its number (see
 * format/types.h), so that the engine's kernels apply.  Any other is its Datum, in a vector
 * that the engine takes for one of int8.
 */
#ifndef CED_COLUMN_H
#define CED_COLUMN_H

#include "executor/tuptable.h"

#include "exec/operator.h"

/* In a list of rows: one whose values are all NULL */
#define CED_NO_ROW PG_UINT32_MAX

typedef struct CedCarrier
{
	Oid type; /* of the vector; InvalidOid if nobody needs the column */
	bool is_datum;
	bool by_value;
	int16 length;
} CedCarrier;

/* The columns of a batch.  Those that nobody needs have no vector. */
typedef struct CedShape
{
	int count;
	CedCarrier *columns;
} CedShape;

#define ced_foreach_column(i, shape)                                                               \
	for (int i = 0; i < (shape)->count; i++)                                                       \
		if (OidIsValid((shape)->columns[i].type))

extern CedCarrier ced_carrier(Oid type);
extern CedShape ced_shape_of(TupleDesc desc, const Bitmapset *wanted);

/* The columns of "shape" whose number plus "offset" is in "wanted", and room for "more". */
extern CedShape ced_shape_narrow(CedShape shape, const Bitmapset *wanted, int offset, int more);
extern CedVector **ced_shape_vectors(const CedShape *shape);

/* Makes it a vector without NULLs, whose words the caller fills in. */
extern int64 *ced_vector_begin(CedVector *vector, int nrows);

/* Sets every row to one of another vector's. */
extern void ced_vector_repeat(CedVector *vector, int nrows, CedVector *from, int row);

static inline void
ced_vector_set_null(CedVector *vector, int row)
{
	ced_bit_clear(vector->valid.words, row);
	vector->has_nulls = true;
}

/* Whether the words in [first, end) are all the same */
extern bool ced_words_agree(const int64 *words, int first, int end);

/* The same for a vector, without widening it.  It says nothing of NULLs. */
static inline bool
ced_vector_agrees(CedVector *vector, int first, int end)
{
	if (vector->narrow)
		return ced_kernels->run_end(vector->offsets, first, end, vector->offsets[first], 0) == end;
	return ced_words_agree(ced_words(vector), first, end);
}

static inline Datum
ced_word_datum(CedCarrier carrier, int64 word)
{
	return carrier.is_datum ? (Datum) word : ced_number_datum(carrier.type, word);
}

static inline int64
ced_datum_word(CedCarrier carrier, Datum datum)
{
	return carrier.is_datum ? (int64) datum : ced_datum_number(carrier.type, datum);
}

static inline NullableDatum
ced_vector_value(CedCarrier carrier, const CedVector *vector, int row)
{
	if (ced_vector_isnull(vector, row))
		return (NullableDatum){0, true};
	return (NullableDatum){ced_word_datum(carrier, ced_vector_number(vector, row)), false};
}

/* Lists the members in order, and returns their number. */
extern int ced_rows_list(const CedRows *rows, uint32 *list);

/* The row after the last member; 0 if there is none. */
extern int ced_rows_end(const CedRows *rows);

/* Chooses the first "nrows" of a batch, or these of its rows.  Both return the batch. */
extern CedExecBatch *ced_batch_choose_all(CedExecBatch *batch, int nrows);
extern CedExecBatch *ced_batch_choose(CedExecBatch *batch, const CedRows *rows);

/* Stores a row in a virtual slot that has NULL for the columns which the shape lacks. */
extern void ced_row_to_slot(const CedShape *shape, const CedExecBatch *batch, int row,
							TupleTableSlot *slot);

/*
 * Fills the vectors of "batch" from a source of tuples, which must not be asked again once
 * "ended" is set.  Values are copied into the current context.  Returns NULL if there are none.
 */
extern CedExecBatch *ced_tuples_to_batch(const CedShape *shape, TupleTableSlot *(*next)(void *arg),
										 void *arg, bool *ended, CedExecBatch *batch);

#endif
