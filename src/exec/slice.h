/*
 * slice.h
 *		A spec narrowed to a stretch of time, or to some series.
 *
 * A slice adds only conditions to the filter, so any engine that runs the whole
 * can run the slice.
 */
#ifndef CED_SLICE_H
#define CED_SLICE_H

#include "nodes/pg_list.h"

#include "engine/keys.h"
#include "engine/spec.h"

typedef struct CedSlice
{
	Ced__ScanSpec spec;
	Ced__Predicate *conditions; /* the AND that is its filter */

	/* The least and the greatest time.  A running scan notices if they are narrowed. */
	int64 times[2];
} CedSlice;

/* Lives in the current context.  There is room for conditions on time, and on "ncolumns" more. */
extern CedSlice *ced_slice_create(const Ced__ScanSpec *whole, int ncolumns);
extern void ced_slice_restrict_time(CedSlice *slice, int64 low, int64 high);

/* Appends a cursor over a copy of a key (see engine/keys.h). */
extern List *ced_slice_add_key(List *keys, const char *key, size_t length);

/*
 * Reads the next part of each of those keys, as a value of a column that is no float.  Leaves the
 * rows that have one of these values, and perhaps more.
 */
extern void ced_slice_restrict(CedSlice *slice, uint32 column, List *keys);

/* Call last. */
extern const Ced__ScanSpec *ced_slice_finish(CedSlice *slice);

/* For a spec of rows: one whose groups are the values that those rows have in a column. */
extern const Ced__ScanSpec *ced_slice_distinct(const Ced__ScanSpec *whole, uint32 column);

#endif
