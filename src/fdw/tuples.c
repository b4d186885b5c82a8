/*
 * tuples.c
 *		Converts the vectors of a batch to Datums.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "fdw/tuples.h"

/* With fewer rows, decoding the whole vector would not pay. */
#define MANY_ROWS (CED_PAGE_ROWS / 8)

#define REMEMBERED_CODES 64

CedTuples *
ced_tuples_create(int ncolumns)
{
	CedTuples *tuples = palloc0(sizeof(CedTuples));

	tuples->columns = palloc(ncolumns * sizeof(CedTupleColumn));
	return tuples;
}

void
ced_tuples_add_column(CedTuples *tuples, CedCodec *codec, int place)
{
	CedTupleColumn column = {.output = tuples->ncolumns, .place = place, .codec = codec};
	CedTupleColumn *end = &tuples->columns[tuples->ncolumns++];

	*end = column;
	if (ced_codec_is_plain_text(codec) || get_typbyval(codec->base_type))
	{
		column.values = palloc(CED_PAGE_ROWS * sizeof(Datum));
		column.nulls = palloc(CED_PAGE_ROWS * sizeof(bool));
		*end = tuples->columns[tuples->nconverted];
		tuples->columns[tuples->nconverted++] = column;
	}
}

/* Types such as enums are dear to convert, and have few values. */
static void
convert_by_code(CedTupleColumn *column, const CedVector *vector, const CedRows *rows)
{
	int64 codes[REMEMBERED_CODES];
	Datum values[REMEMBERED_CODES];
	int count = 0;

	memset(codes, -1, sizeof(codes));
	ced_foreach_row(row, rows)
	{
		int64 code = ced_vector_integer(vector, row);
		int slot = (int) ((uint64) code % REMEMBERED_CODES);
		bool isnull = ced_vector_isnull(vector, row);

		if (!isnull && codes[slot] != code)
		{
			codes[slot] = code;
			values[slot] = ced_vector_datum(column->codec, vector, row);
		}
		column->nulls[count] = isnull;
		column->values[count++] = isnull ? 0 : values[slot];
	}
}

/* For a vector without NULLs.  Returns false if its type has no loop of its own. */
static bool
convert_in_bulk(CedTupleColumn *column, CedVector *vector, const CedRows *rows)
{
	Oid type = column->codec->type;
	Datum *values = column->values;

	if (type == FLOAT8OID)
	{
		const double *floats = ced_vector_floats(vector);

		ced_foreach_row(row, rows)
			*values++ = Float8GetDatum(floats[row]);
	}
	else if (type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == INT8OID)
	{
		const int64 *keys = ced_vector_keys(vector);

		ced_foreach_row(row, rows)
			*values++ = Int64GetDatum(keys[row]);
	}
	else if (ced_codec_is_plain_text(column->codec))
	{
		const int64 *codes = ced_vector_keys(vector);
		const CedDictionary dictionary = *vector->dictionary;

		ced_foreach_row(row, rows)
			*values++ = PointerGetDatum(ced_dictionary_entry(&dictionary, codes[row]));
	}
	memset(column->nulls, false, values - column->values);
	return values > column->values;
}

static void
convert_column(CedTupleColumn *column, const CedExecBatch *batch)
{
	CedVector *vector = batch->vectors[column->output];
	int count = 0;

	if (batch->constant & CED_OUTPUT_BIT(column->output))
	{
		int row = ced_rows_next(&batch->rows, 0);
		bool isnull = ced_vector_isnull(vector, row);
		Datum value = isnull ? 0 : ced_vector_datum(column->codec, vector, row);

		memset(column->nulls, isnull, batch->count);
		for (int i = 0, end = batch->count; i < end; i++)
			column->values[i] = value;
		return;
	}
	if (batch->count > MANY_ROWS && !vector->has_nulls &&
		convert_in_bulk(column, vector, &batch->rows))
		return;
	if (vector->kind == CED_BYTES && !ced_codec_is_plain_text(column->codec))
	{
		convert_by_code(column, vector, &batch->rows);
		return;
	}
	ced_foreach_row(row, &batch->rows)
	{
		bool isnull = column->nulls[count] = ced_vector_isnull(vector, row);

		column->values[count++] = isnull ? 0 : ced_vector_datum(column->codec, vector, row);
	}
}

void
ced_tuples_load(CedTuples *tuples, const CedExecBatch *batch, bool follow_rows)
{
	tuples->batch = batch;
	tuples->count = batch->count;
	tuples->returned = 0;
	tuples->follows_rows = follow_rows || tuples->nconverted < tuples->ncolumns;
	tuples->rows = (CedRowIterator){batch->rows.words, -1, 0};
	for (int i = 0; i < tuples->nconverted; i++)
		convert_column(&tuples->columns[i], batch);
}

void
ced_tuples_finish_row(CedTuples *tuples, TupleTableSlot *slot)
{
	ced_rows_step(&tuples->rows, &tuples->row);
	for (int i = tuples->nconverted; i < tuples->ncolumns; i++)
	{
		const CedTupleColumn *column = &tuples->columns[i];
		const CedVector *vector = tuples->batch->vectors[column->output];

		slot->tts_isnull[column->place] = ced_vector_isnull(vector, tuples->row);
		if (!slot->tts_isnull[column->place])
			slot->tts_values[column->place] = ced_vector_datum(column->codec, vector, tuples->row);
	}
}
