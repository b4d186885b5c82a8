/*
 * row_buffer.h
 *		Collects the rows of batches, and hands them out again in order.
 */
#ifndef CED_ROW_BUFFER_H
#define CED_ROW_BUFFER_H

#include "exec/operator.h"

/* Where a row stands in an order: by series, and then by time, both ascending. */
typedef struct CedPlace
{
	int64 time;	   /* inverted if the newest come first */
	uint32 series; /* its rank */
	uint32 row;	   /* the buffer's own */
} CedPlace;

typedef struct CedRowBuffer
{
	CedBatch *batch;
	CedBatch *spare_batch;
	CedPlace *places;
	CedPlace *spare_places;
	uint32 capacity;
	uint32 count;
	uint32 returned;
	CedExecBatch out;
} CedRowBuffer;

static inline bool
ced_place_is_after(CedPlace a, CedPlace b)
{
	return a.series != b.series ? a.series > b.series : a.time > b.time;
}

/* For places of one series.  "spare" has room for as many. */
extern void ced_places_sort_by_time(CedPlace *places, CedPlace *spare, uint32 count);

/* For the spec's outputs.  Lives in the current context. */
extern CedRowBuffer *ced_row_buffer_create(const Ced__ScanSpec *spec);
extern void ced_row_buffer_clear(CedRowBuffer *buffer);

/* Adds "count" rows of some vectors.  The caller sets the series and time of the places returned.
 */
extern CedPlace *ced_row_buffer_add(CedRowBuffer *buffer, CedVector **vectors, const CedRows *rows,
									int count);

extern void ced_row_buffer_sort(CedRowBuffer *buffer);

/* Drops the rows after "last" from a sorted buffer.  They take memory until it is packed. */
extern void ced_row_buffer_cut(CedRowBuffer *buffer, CedPlace last);
extern void ced_row_buffer_pack(CedRowBuffer *buffer);

/* The next rows, or NULL. */
extern CedExecBatch *ced_row_buffer_next(CedRowBuffer *buffer);

/* The most rows of this size that a slice of an ordered scan aims at. */
extern uint32 ced_ordered_slice_rows(size_t row_size);

/* What a row takes, apart from its strings. */
static inline size_t
ced_row_buffer_row_size(int ncolumns)
{
	return 2 * sizeof(CedPlace) + ncolumns * (sizeof(int64) + sizeof(bool));
}

static inline size_t
ced_row_buffer_memory(const CedRowBuffer *buffer)
{
	const CedBatch *batch = buffer->batch;

	return batch->nrows * ced_row_buffer_row_size(batch->ncolumns) + batch->string_bytes;
}

#endif
