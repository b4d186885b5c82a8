/*
 * batch.c
 *		Collects rows for the segment writer.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "format/batch.h"

#define HUGE_PAGE_BYTES ((size_t) 2 * 1024 * 1024)

/* The arrays follow, at the next huge page. */
struct CedCells
{
	uint32 max_rows;
};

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
	if (batch->is_fixed)
		elog(ERROR, "batch is full");
	capacity = Max(batch->nrows + count, Min(batch->capacity * 4, batch->max_rows));
	for (int i = 0; i < batch->ncolumns; i++)
	{
		CedBatchColumn *column = &batch->columns[i];

		column->numbers = resize(batch, column->numbers, capacity * sizeof(int64));
		column->nulls = resize(batch, column->nulls, capacity * sizeof(bool));
	}
	batch->capacity = capacity;
}

/* With a round stride, the cells of a row would all compete for one set of the cache. */
static size_t
cell_stride(uint32 max_rows)
{
	return max_rows + PG_CACHE_LINE_SIZE + PG_CACHE_LINE_SIZE / sizeof(int64);
}

CedCells *
ced_batch_allocate_cells(const CedBatch *batch, MemoryContext context)
{
	size_t bytes = cell_stride(batch->max_rows) * batch->ncolumns * (sizeof(int64) + sizeof(bool));
	CedCells *cells = MemoryContextAlloc(context, sizeof(CedCells) + HUGE_PAGE_BYTES + bytes);

	cells->max_rows = batch->max_rows;

	/* Faults on small pages would cost as much as encoding does. */
	(void) madvise((void *) TYPEALIGN(HUGE_PAGE_BYTES, cells + 1), bytes, MADV_HUGEPAGE);
	return cells;
}

void
ced_batch_move_to_cells(CedBatch *batch, CedCells *cells)
{
	size_t stride = cell_stride(cells->max_rows);
	int64 *numbers = (int64 *) TYPEALIGN(HUGE_PAGE_BYTES, cells + 1);
	bool *nulls = (bool *) (numbers + stride * batch->ncolumns);

	Assert(!batch->is_fixed && batch->nrows <= cells->max_rows);
	for (int i = 0; i < batch->ncolumns; i++, numbers += stride, nulls += stride)
	{
		CedBatchColumn *column = &batch->columns[i];

		if (column->numbers != NULL)
		{
			memcpy(numbers, column->numbers, batch->nrows * sizeof(int64));
			memcpy(nulls, column->nulls, batch->nrows * sizeof(bool));
			pfree(column->numbers);
			pfree(column->nulls);
		}
		column->numbers = numbers;
		column->nulls = nulls;
	}
	batch->capacity = batch->max_rows = cells->max_rows;
	batch->is_fixed = true;
}

static uint32
add_string(CedBatch *batch, CedBatchColumn *column, const void *bytes, size_t length)
{
	size_t before = ced_dictionary_memory(&column->strings);
	uint32 code = ced_dictionary_add(&column->strings, bytes, length);

	batch->string_bytes += ced_dictionary_memory(&column->strings) - before;
	return code;
}

/* Collectors repeat a name, or go through names in turn.  Returns the likely code, or -1. */
static inline int64
foretell_code(const CedBatchColumn *column, uint32 row)
{
	const uint64 *next = (const uint64 *) column->numbers + row;
	uint64 step;

	if (row < 3)
		return -1;
	step = next[-1] - next[-2];

	/* One test, which random strings seldom pass, so that its branch is predictable */
	if ((step >> 1 | (step ^ (next[-2] - next[-3]))) != 0)
		return -1;
	return next[-1] + step < column->strings.dictionary.count ? (int64) (next[-1] + step) : -1;
}

void
ced_batch_set_bytes(CedBatch *batch, int column, const void *bytes, size_t length)
{
	CedBatchColumn *to = &batch->columns[column];
	int64 code = foretell_code(to, batch->nrows);
	const bytea *entry = code >= 0 ? ced_dictionary_entry(&to->strings.dictionary, code) : NULL;

	if (entry == NULL ||
		ced_bytes_compare(VARDATA(entry), ced_entry_length(entry), bytes, length) != 0)
		code = add_string(batch, to, bytes, length);
	ced_batch_set_number(batch, column, false, code);
}

/* For numbers.  Most pages are copied whole, or but for a few rows. */
static void
copy_numbers(CedBatchColumn *to, uint32 at, CedVector *vector, const CedRows *rows)
{
	const int64 *from = ced_words(vector);
	int64 *numbers = to->numbers + at;
	bool *nulls = to->nulls + at;

	memset(nulls, false, ced_kernels->count(rows, 0, CED_PAGE_ROWS));
	for (int i = 0, count = 0; i < CED_PAGE_WORDS; i++, from += 64)
	{
		uint64 members = rows->words[i];

		for (uint64 rest = members & ~vector->valid.words[i]; rest != 0; rest &= rest - 1)
			nulls[count + pg_popcount64(members & ((rest & -rest) - 1))] = true;
		if (members == PG_UINT64_MAX)
		{
			memcpy(numbers + count, from, 64 * sizeof(int64));
			count += 64;
		}
		else
			for (; members != 0; members &= members - 1)
				numbers[count++] = from[pg_rightmost_one_pos64(members)];
	}
}

void
ced_batch_copy_vector(CedBatch *batch, int column, CedVector *vector, const CedRows *rows)
{
	CedBatchColumn *to = &batch->columns[column];
	uint32 at = batch->nrows;
	const bytea *last_entry = NULL;
	int64 number = 0;

	if (to->kind != CED_BYTES)
	{
		copy_numbers(to, at, vector, rows);
		return;
	}
	ced_foreach_row(row, rows)
	{
		to->nulls[at] = ced_vector_isnull(vector, row);
		if (!to->nulls[at] && ced_vector_entry(vector, row) != last_entry)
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
