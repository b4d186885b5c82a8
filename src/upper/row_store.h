/*
 * row_store.h
 *		Rows that an operator holds back, column by column.
 */
#ifndef CED_ROW_STORE_H
#define CED_ROW_STORE_H

#include "upper/column.h"

typedef struct CedStoredColumn
{
	int64 *words; /* 0 for a NULL */
	bool *nulls;  /* NULL until there has been one */
} CedStoredColumn;

typedef struct CedRowStore
{
	CedShape shape;
	CedStoredColumn *columns;
	uint32 count;
	uint32 capacity;
	size_t row_size;
	MemoryContext values; /* those that are passed by reference; NULL if none is */
	size_t value_bytes;
} CedRowStore;

/* No operator holds more rows, whatever memory it is given. */
#define CED_MAX_STORED_ROWS ((uint32) 1 << 30)

/* Lives in the current context. */
extern CedRowStore *ced_row_store_create(CedShape shape);

extern void ced_row_store_add(CedRowStore *store, CedVector **vectors, const CedRows *rows);

/* Keeps "count" rows: those listed, or without a list the last ones. */
extern void ced_row_store_keep(CedRowStore *store, const uint32 *rows, uint32 count);

/*
 * Makes vectors of "nrows" rows: those listed, of which any may be CED_NO_ROW, or without a
 * list those from "first" on.  A NULL in "vectors" skips a column.
 */
extern void ced_row_store_read(const CedRowStore *store, const uint32 *rows, uint32 first,
							   int nrows, CedVector **vectors);

/* The same for one column of words, which need not be a store's. */
extern void ced_column_gather(CedStoredColumn column, const uint32 *rows, uint32 first, int nrows,
							  CedVector *vector);

/* And for a vector */
extern void ced_vector_gather(CedVector *from, const uint32 *rows, int nrows, CedVector *to);

/* Whether its rows, with "overhead" bytes for each, take more than "limit". */
static inline bool
ced_row_store_exceeds(const CedRowStore *store, size_t overhead, size_t limit)
{
	return store->count * (store->row_size + overhead) + store->value_bytes > limit ||
		   store->count > CED_MAX_STORED_ROWS;
}

static inline bool
ced_stored_isnull(const CedStoredColumn *column, uint32 row)
{
	return column->nulls != NULL && column->nulls[row];
}

/* Grows an array that is NULL or has "*capacity" items.  Returns it. */
extern void *ced_reserve(void *array, size_t item_size, uint32 *capacity, uint32 needed);

#endif
