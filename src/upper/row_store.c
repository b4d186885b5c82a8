/*
 * row_store.c
 *		Copies rows out of batches, and gathers them into vectors again.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "upper/row_store.h"

/* So many values are remembered, so that each of a dictionary is mostly copied once. */
#define RECENT_COPIES 61

/* What the allocator adds to a value, on average */
#define COPY_OVERHEAD 24

static void *
resize(void *array, size_t size)
{
	return array != NULL ? repalloc_huge(array, size)
						 : MemoryContextAllocHuge(CurrentMemoryContext, size);
}

void *
ced_reserve(void *array, size_t item_size, uint32 *capacity, uint32 needed)
{
	if (array != NULL && needed <= *capacity)
		return array;
	*capacity = Max(needed + needed / 2, 16);
	return resize(array, *capacity * item_size);
}

static MemoryContext
create_values(MemoryContext parent)
{
	return AllocSetContextCreate(parent, "ced stored values", 0, ALLOCSET_SMALL_INITSIZE,
								 (Size) 256 * 1024);
}

CedRowStore *
ced_row_store_create(CedShape shape)
{
	CedRowStore *store = palloc0(sizeof(CedRowStore));

	store->shape = shape;
	store->columns = palloc0(shape.count * sizeof(CedStoredColumn));
	ced_foreach_column(i, &shape)
	{
		store->columns[i].words = palloc(0);
		store->row_size += sizeof(int64) + sizeof(bool);
		if (!shape.columns[i].by_value && store->values == NULL)
			store->values = create_values(CurrentMemoryContext);
	}
	return store;
}

/* Replaces each pointer, other than the 0 of a NULL, by one to the store's own copy. */
static void
copy_values(CedRowStore *store, int16 length, int64 *words, uint32 count)
{
	MemoryContext caller = MemoryContextSwitchTo(store->values);
	int64 originals[RECENT_COPIES] = {0};
	int64 copies[RECENT_COPIES] = {0};

	for (uint32 i = 0; i < count; i++)
	{
		int slot = (int) ((uint32) words[i] % RECENT_COPIES);

		if (words[i] == 0)
			continue;
		if (originals[slot] != words[i])
		{
			originals[slot] = words[i];
			copies[slot] = (int64) datumCopy((Datum) words[i], false, length);
			store->value_bytes += datumGetSize((Datum) copies[slot], false, length) + COPY_OVERHEAD;
		}
		words[i] = copies[slot];
	}
	MemoryContextSwitchTo(caller);
}

static void
grow(CedRowStore *store, uint32 needed)
{
	store->capacity = needed + needed / 2;
	ced_foreach_column(i, &store->shape)
	{
		CedStoredColumn *column = &store->columns[i];

		column->words = resize(column->words, store->capacity * sizeof(int64));
		if (column->nulls != NULL)
			column->nulls = resize(column->nulls, store->capacity);
	}
}

static void
add_nulls(CedRowStore *store, CedStoredColumn *column, const CedRows *rows, const CedRows *valid)
{
	uint32 at = store->count;

	for (int i = 0; i < CED_PAGE_WORDS; i++)
	{
		for (uint64 rest = rows->words[i] & ~valid->words[i]; rest != 0; rest &= rest - 1)
		{
			uint32 row = at + pg_popcount64(rows->words[i] & ((rest & -rest) - 1));

			if (column->nulls == NULL)
				column->nulls =
					MemoryContextAllocExtended(GetMemoryChunkContext(store), store->capacity,
											   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
			column->nulls[row] = true;
			column->words[row] = 0;
		}
		at += pg_popcount64(rows->words[i]);
	}
}

void
ced_row_store_add(CedRowStore *store, CedVector **vectors, const CedRows *rows)
{
	int first = ced_rows_next(rows, 0);
	int count = ced_kernels->count(rows, 0, CED_PAGE_ROWS);
	bool is_dense = first + count == ced_rows_end(rows);
	uint32 list[CED_PAGE_ROWS];

	if (count == 0)
		return;
	if (!is_dense)
		count = ced_rows_list(rows, list);
	if (store->count + count > store->capacity)
		grow(store, store->count + count);
	ced_foreach_column(i, &store->shape)
	{
		CedStoredColumn *column = &store->columns[i];
		const int64 *from = ced_words(vectors[i]);
		int64 *to = column->words + store->count;

		if (is_dense)
			memcpy(to, from + first, count * sizeof(int64));
		else
			for (int row = 0; row < count; row++)
				to[row] = from[list[row]];
		if (column->nulls != NULL)
			memset(column->nulls + store->count, false, count);
		if (vectors[i]->has_nulls)
			add_nulls(store, column, rows, &vectors[i]->valid);
		if (!store->shape.columns[i].by_value)
			copy_values(store, store->shape.columns[i].length, to, count);
	}
	store->count += count;
}

static void
keep_items(void *array, size_t size, const uint32 *rows, uint32 first, uint32 count)
{
	char *kept = rows != NULL ? resize(NULL, count * size) : (char *) array + first * size;

	for (uint32 i = 0; rows != NULL && i < count; i++)
		memcpy(kept + i * size, (char *) array + rows[i] * size, size);
	memmove(array, kept, count * size);
	if (rows != NULL)
		pfree(kept);
}

void
ced_row_store_keep(CedRowStore *store, const uint32 *rows, uint32 count)
{
	MemoryContext old_values = store->values;

	Assert(count <= store->count);
	if (rows == NULL && count == store->count)
		return;
	if (old_values != NULL)
		store->values = create_values(GetMemoryChunkContext(store));
	store->value_bytes = 0;
	ced_foreach_column(i, &store->shape)
	{
		CedStoredColumn *column = &store->columns[i];

		keep_items(column->words, sizeof(int64), rows, store->count - count, count);
		if (column->nulls != NULL)
			keep_items(column->nulls, sizeof(bool), rows, store->count - count, count);
		if (!store->shape.columns[i].by_value)
			copy_values(store, store->shape.columns[i].length, column->words, count);
	}
	store->count = count;
	if (old_values != NULL)
		MemoryContextDelete(old_values);
}

void
ced_column_gather(CedStoredColumn column, const uint32 *rows, uint32 first, int nrows,
				  CedVector *vector)
{
	int64 *restrict words = ced_vector_begin(vector, nrows);

	if (rows == NULL)
	{
		const bool *nulls = column.nulls != NULL ? column.nulls + first : NULL;

		memcpy(words, column.words + first, nrows * sizeof(int64));
		for (const bool *at = nulls;
			 at != NULL && (at = memchr(at, true, nrows - (at - nulls))) != NULL; at++)
			ced_vector_set_null(vector, (int) (at - nulls));
		return;
	}
	for (int i = 0; i < nrows; i++)
		if (likely(rows[i] != CED_NO_ROW && !ced_stored_isnull(&column, rows[i])))
			words[i] = column.words[rows[i]];
		else
		{
			words[i] = 0;
			ced_vector_set_null(vector, i);
		}
}

void
ced_vector_gather(CedVector *from, const uint32 *rows, int nrows, CedVector *to)
{
	ced_column_gather((CedStoredColumn){unconstify(int64 *, ced_words(from)), NULL}, rows, 0, nrows,
					  to);
	for (int i = 0; from->has_nulls && i < nrows; i++)
		if (rows[i] != CED_NO_ROW && ced_vector_isnull(from, (int) rows[i]))
			ced_vector_set_null(to, i);
}

CED_VECTORISED static bool
is_stretch(const uint32 *rows, int count)
{
	uint32 differences = 0;

	if (rows[count - 1] == CED_NO_ROW || rows[count - 1] != (uint64) rows[0] + count - 1)
		return false;
	for (int i = 0; i < count; i++)
		differences |= (rows[i] - i) ^ rows[0];
	return differences == 0;
}

void
ced_row_store_read(const CedRowStore *store, const uint32 *rows, uint32 first, int nrows,
				   CedVector **vectors)
{
	if (rows != NULL && is_stretch(rows, nrows))
	{
		first = rows[0];
		rows = NULL;
	}
	Assert(rows != NULL || first + nrows <= store->count);
	ced_foreach_column(i, &store->shape) if (vectors[i] != NULL)
		ced_column_gather(store->columns[i], rows, first, nrows, vectors[i]);
}
