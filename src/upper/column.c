/*
 * column.c
 *		Small steps on vectors of words, and on sets of their rows.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "upper/column.h"

/* A batch of tuples ends early if their values take this much. */
#define MAX_BATCH_BYTES ((size_t) 256 * 1024)

CedCarrier
ced_carrier(Oid type)
{
	CedCarrier carrier = {.type = ced_stored_type(type), .by_value = true};

	if (ced_type_kind(carrier.type) == CED_BYTES)
	{
		carrier = (CedCarrier){.type = INT8OID, .is_datum = true};
		get_typlenbyval(type, &carrier.length, &carrier.by_value);
	}
	return carrier;
}

CedShape
ced_shape_of(TupleDesc desc, const Bitmapset *wanted)
{
	CedShape shape = {desc->natts, palloc0(desc->natts * sizeof(CedCarrier))};

	for (int i = 0; i < shape.count; i++)
		if (bms_is_member(i, wanted))
			shape.columns[i] = ced_carrier(TupleDescAttr(desc, i)->atttypid);
	return shape;
}

CedShape
ced_shape_narrow(CedShape shape, const Bitmapset *wanted, int offset, int more)
{
	CedShape narrow = {shape.count + more, palloc0((shape.count + more) * sizeof(CedCarrier))};

	for (int i = 0; i < shape.count; i++)
		if (bms_is_member(i + offset, wanted))
			narrow.columns[i] = shape.columns[i];
	return narrow;
}

CedVector **
ced_shape_vectors(const CedShape *shape)
{
	CedVector **vectors = palloc0(shape->count * sizeof(CedVector *));

	ced_foreach_column(i, shape) vectors[i] =
		ced_vector_create(CurrentMemoryContext, shape->columns[i].type);
	return vectors;
}

int64 *
ced_vector_begin(CedVector *vector, int nrows)
{
	Assert(nrows > 0 && nrows <= CED_PAGE_ROWS);
	vector->nrows = nrows;
	vector->narrow = vector->has_nulls = false;
	vector->has_floats = vector->kind == CED_FLOAT;
	vector->has_keys = !vector->has_floats;
	ced_rows_fill(&vector->valid, nrows);
	return vector->has_floats ? (int64 *) vector->floats : vector->keys;
}

void
ced_vector_repeat(CedVector *vector, int nrows, CedVector *from, int row)
{
	bool isnull = ced_vector_isnull(from, row);

	ced_vector_set_constant(vector, nrows, isnull, isnull ? 0 : ced_vector_number(from, row));
}

CED_VECTORISED static bool
agree(const int64 *words, int first, int end)
{
	int64 differences = 0;

	for (int i = first; i < end; i++)
		differences |= words[i] ^ words[first];
	return differences == 0;
}

bool
ced_words_agree(const int64 *words, int first, int end)
{
	return words[first] == words[end - 1] && agree(words, first, end);
}

int
ced_rows_list(const CedRows *rows, uint32 *list)
{
	uint32 *next = list;

	for (int word = 0; word < CED_PAGE_WORDS; word++)
		if (rows->words[word] == PG_UINT64_MAX)
			for (int bit = 0; bit < 64; bit++)
				*next++ = word * 64 + bit;
		else
			for (uint64 rest = rows->words[word]; rest != 0; rest &= rest - 1)
				*next++ = word * 64 + pg_rightmost_one_pos64(rest);
	return (int) (next - list);
}

int
ced_rows_end(const CedRows *rows)
{
	for (int word = CED_PAGE_WORDS; word-- > 0;)
		if (rows->words[word] != 0)
			return word * 64 + ced_bit_width(rows->words[word]);
	return 0;
}

CedExecBatch *
ced_batch_choose_all(CedExecBatch *batch, int nrows)
{
	ced_rows_fill(&batch->rows, nrows);
	batch->count = batch->nrows = nrows;
	return batch;
}

CedExecBatch *
ced_batch_choose(CedExecBatch *batch, const CedRows *rows)
{
	batch->rows = *rows;
	batch->count = ced_kernels->count(rows, 0, batch->nrows);
	return batch;
}

void
ced_row_to_slot(const CedShape *shape, const CedExecBatch *batch, int row, TupleTableSlot *slot)
{
	Assert(TTS_IS_VIRTUAL(slot) && ced_bit_test(batch->rows.words, row));
	ExecClearTuple(slot);
	ced_foreach_column(i, shape)
	{
		NullableDatum value = ced_vector_value(shape->columns[i], batch->vectors[i], row);

		slot->tts_values[i] = value.value;
		slot->tts_isnull[i] = value.isnull;
	}
	ExecStoreVirtualTuple(slot);
}

/* Equal neighbours share a copy, which lets later steps see at a glance that they are equal. */
static size_t
put_value(CedCarrier carrier, CedVector *vector, int row, NullableDatum value)
{
	int64 *words = vector->has_floats ? (int64 *) vector->floats : vector->keys;

	words[row] = value.isnull ? 0 : ced_datum_word(carrier, value.value);
	if (value.isnull)
		ced_vector_set_null(vector, row);
	else if (!carrier.by_value && row > 0 && words[row - 1] != 0 &&
			 datumIsEqual((Datum) words[row - 1], value.value, false, carrier.length))
		words[row] = words[row - 1];
	else if (!carrier.by_value)
	{
		words[row] = (int64) datumCopy(value.value, false, carrier.length);
		return datumGetSize((Datum) words[row], false, carrier.length);
	}
	return 0;
}

CedExecBatch *
ced_tuples_to_batch(const CedShape *shape, TupleTableSlot *(*next)(void *arg), void *arg,
					bool *ended, CedExecBatch *batch)
{
	size_t bytes = 0;
	int columns = 0;
	int count = 0;

	ced_foreach_column(i, shape)
	{
		ced_vector_begin(batch->vectors[i], CED_PAGE_ROWS);
		columns = i + 1;
	}
	for (; !*ended && count < CED_PAGE_ROWS && bytes < MAX_BATCH_BYTES; count++)
	{
		TupleTableSlot *slot = next(arg);

		if ((*ended = TupIsNull(slot)))
			break;
		slot_getsomeattrs(slot, columns);
		ced_foreach_column(i, shape) bytes +=
			put_value(shape->columns[i], batch->vectors[i], count,
					  (NullableDatum){slot->tts_values[i], slot->tts_isnull[i]});
	}
	ced_batch_choose_all(batch, count);
	ced_foreach_column(i, shape)
	{
		batch->vectors[i]->nrows = count;
		ced_rows_intersect(&batch->vectors[i]->valid, &batch->rows);
	}
	return count > 0 ? batch : NULL;
}
