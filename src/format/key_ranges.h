/*
 * key_ranges.h
 *		A set of keys, and the rows of a page that have one of them.
 */
#ifndef CED_KEY_RANGES_H
#define CED_KEY_RANGES_H

#include "format/vector.h"

/* Inclusive pairs of keys, whose bounds never descend. */
typedef struct CedKeyRanges
{
	const int64 *bounds;
	size_t count; /* of pairs */
} CedKeyRanges;

/* Those of the ranges that have a key in [min, max]. */
extern CedKeyRanges ced_key_ranges_within(CedKeyRanges ranges, int64 min, int64 max);

/* These drop the rows whose key is outside.  They take no notice of NULLs. */
extern void ced_filter_range(CedVector *vector, int64 low, int64 high, CedRows *keep);
extern void ced_filter_ranges(CedVector *vector, CedKeyRanges ranges, CedRows *keep);

/* Whether one of the ranges has all of [min, max], if they all have some of it. */
static inline bool
ced_key_ranges_cover(CedKeyRanges within, int64 min, int64 max)
{
	return within.count > 0 && within.bounds[0] <= min && within.bounds[1] >= max;
}

#endif
