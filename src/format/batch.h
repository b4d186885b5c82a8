/*
 * batch.h
 *		Rows in memory, column by column, on their way into one segment.
 */
#ifndef CED_BATCH_H
#define CED_BATCH_H

#include "miscadmin.h"

#include "format/vector.h"

/* A batch is full at this size, which also bounds the size of a segment. */
#define CED_BATCH_BYTES ((size_t) Min(Max(maintenance_work_mem, 4 * 1024), 64 * 1024) * 1024)

typedef struct CedBatchColumn
{
	Oid type;
	CedKind kind;
	int scale;		/* see decimal.h; -1 unless the creator sets it */
	int64 *numbers; /* for strings, codes */
	bool *nulls;
	CedDictionaryBuilder strings;
} CedBatchColumn;

typedef struct CedBatch
{
	MemoryContext context;
	uint32 nrows;
	uint32 capacity;
	uint32 max_rows;
	bool is_fixed; /* the capacity */
	size_t string_bytes;
	int ncolumns;
	CedBatchColumn columns[FLEXIBLE_ARRAY_MEMBER];
} CedBatch;

/* Everything is allocated in the current context, and freed with it. */
extern CedBatch *ced_batch_create(int ncolumns, const Oid *types);

/* The rows that fill a batch which has this many columns and few strings. */
extern uint32 ced_batch_max_rows(int ncolumns);

/* Makes room for "count" rows.  The caller sets their columns, then advances nrows. */
extern void ced_batch_reserve(CedBatch *batch, uint32 count);

/*
 * A long load keeps its rows in one block of cells, and passes that on from batch to batch.
 * All of it may be resident; pfree() frees it.  A batch that moves there takes the max_rows of
 * the first, since maintenance_work_mem may have changed, and never has room for more.
 */
typedef struct CedCells CedCells;

extern CedCells *ced_batch_allocate_cells(const CedBatch *batch, MemoryContext context);
extern void ced_batch_move_to_cells(CedBatch *batch, CedCells *cells);

/* Sets a column of row batch->nrows. */
extern void ced_batch_set_bytes(CedBatch *batch, int column, const void *bytes, size_t length);

/* Sets a column of the rows from batch->nrows on, from the members of "rows". */
extern void ced_batch_copy_vector(CedBatch *batch, int column, CedVector *vector,
								  const CedRows *rows);

extern void ced_batch_move_row(CedBatch *batch, uint32 from, uint32 to);

static inline void
ced_batch_set_number(CedBatch *batch, int column, bool isnull, int64 number)
{
	batch->columns[column].numbers[batch->nrows] = number;
	batch->columns[column].nulls[batch->nrows] = isnull;
}

static inline size_t
ced_batch_memory(const CedBatch *batch)
{
	return (size_t) batch->nrows * batch->ncolumns * sizeof(int64) + batch->string_bytes;
}

static inline bool
ced_batch_full(const CedBatch *batch)
{
	return batch->nrows >= batch->max_rows || ced_batch_memory(batch) >= CED_BATCH_BYTES;
}

#endif
