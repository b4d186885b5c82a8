/*
 * slice.h
 *		A spec narrowed to a stretch of time, or to some series.
 *
 * A slice adds only conditions to the filter, so any engine that runs the whole
 * can run the slice.
 */
#ifndef CED_SLICE_H
#define CED_SLICE_H

#include "engine/keys.h"
#include "engine/spec.h"

typedef struct CedSlice
{
	Ced__ScanSpec spec;
	Ced__Predicate *conditions; /* the AND that is its filter */

	/* The least and the greatest time.  A running scan notices if they are narrowed. */
	int64 times[2];
} CedSlice;

/* Lives in the current context.  There is room for conditions on "ncolumns" columns. */
extern CedSlice *ced_slice_create(const Ced__ScanSpec *whole, int64 low, int64 high, int ncolumns);

/* Leaves the rows that have one of these values in a column that is no float, and perhaps more. */
extern void ced_slice_restrict(CedSlice *slice, uint32 column, const CedKeyPart *values, int count);

/* Call last. */
extern const Ced__ScanSpec *ced_slice_finish(CedSlice *slice, const Ced__ScanSpec *whole);

#endif
