/*
 * batch.c
 *		Collects rows for the segment writer.
 */
#include "postgres.h"

#include "format/batch.h"

uint32
ced_batch_max_rows(int ncolumns)
{
	size_t fitting = CED_BATCH_BYTES / (Max(ncolumns, 1) * sizeof(int64));

	return Min(TYPEALIGN_DOWN(CED_PAGE_ROWS, Max(fitting, CED_PAGE_ROWS)), CED_MAX_SEGMENT_ROWS);
}

CedBatch *
ced_batch_create(int ncolumns, const Oid *types)
{
	CedBatch *batch = palloc0(offsetof(CedBatch, columns) + ncolumns * sizeof(CedBatchColumn));

	batch->context = CurrentMemoryContext;
	batch->ncolumns = ncolumns;
	batch->max_rows = ced_batch_max_rows(ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		batch->columns[i].type = types[i];
		batch->columns[i].kind = ced_type_kind(types[i]);
		batch->columns[i].scale = -1;
		ced_dictionary_init(&batch->columns[i].strings);
	}
	return batch;
}

static void *
resize(const CedBatch *batch, void *array, size_t bytes)
{
	return array == NULL ? MemoryContextAlloc(batch->context, bytes) : repalloc(array, bytes);
}

void
ced_batch_reserve(CedBatch *batch, uint32 count)
{
	uint32 capacity;

	if (batch->nrows + count <= batch->capacity)
		return;
	capacity = Max(batch->nrows + count, Min(batch->capacity * 4, batch->max_rows));
	for (int i = 0; i < batch->ncolumns; i++)
	{
		CedBatchColumn *column = &batch->columns[i];

		column->numbers = resize(batch, column->numbers, capacity * sizeof(int64));
		column->nulls = resize(batch, column->nulls, capacity * sizeof(bool));
	}
	batch->capacity = capacity;
}

static uint32
add_string(CedBatch *batch, CedBatchColumn *column, const void *bytes, size_t length)
{
	size_t before = ced_dictionary_memory(&column->strings);
	uint32 code = ced_dictionary_add(&column->strings, bytes, length);

	batch->string_bytes += ced_dictionary_memory(&column->strings) - before;
	return code;
}

void
ced_batch_set_bytes(CedBatch *batch, int column, const void *bytes, size_t length)
{
	ced_batch_set_number(batch, column, false,
						 add_string(batch, &batch->columns[column], bytes, length));
}

void
ced_batch_copy_vector(CedBatch *batch, int column, const CedVector *vector, const CedRows *rows)
{
	CedBatchColumn *to = &batch->columns[column];
	uint32 at = batch->nrows;
	const bytea *last_entry = NULL;
	int64 number = 0;

	ced_foreach_row(row, rows)
	{
		to->nulls[at] = ced_vector_isnull(vector, row);
		if (to->kind != CED_BYTES)
			number = ced_vector_number(vector, row);
		else if (!to->nulls[at] && ced_vector_entry(vector, row) != last_entry)
		{
			last_entry = ced_vector_entry(vector, row);
			number = add_string(batch, to, VARDATA(last_entry), ced_entry_length(last_entry));
		}
		to->numbers[at++] = number;
	}
}

void
ced_batch_move_row(CedBatch *batch, uint32 from, uint32 to)
{
	for (int i = 0; i < batch->ncolumns; i++)
	{
		batch->columns[i].numbers[to] = batch->columns[i].numbers[from];
		batch->columns[i].nulls[to] = batch->columns[i].nulls[from];
	}
}
