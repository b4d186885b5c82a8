/*
 * filter.h
 *		Applies the predicates of a spec to statistics and to pages.
 */
#ifndef CED_FILTER_H
#define CED_FILTER_H

#include "engine/scope.h"
#include "format/key_ranges.h"

/* What a string predicate made of the last dictionary that it met. */
typedef struct CedMatches
{
	uint64 generation;
	uint32 count;
	uint32 *before; /* the number of matches below each code, and below "count" */
	uint8 *match;	/* by code */
	bytea *pattern;
	struct CedJsonPattern *json;
} CedMatches;

extern CedVerdict ced_filter_judge(CedScan *scan, uint32 number);

/* Drops from "keep" the rows of the current page that the predicate does not select. */
extern void ced_filter_apply(CedScan *scan, uint32 number, CedRows *keep);

static inline CedKeyRanges
ced_predicate_ranges(const Ced__Predicate *predicate)
{
	Assert(predicate->op == CED__PREDICATE__OP__RANGES);
	return (CedKeyRanges){predicate->bounds, predicate->n_bounds / 2};
}

#endif
