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

/* The order of a predicate's "strings", for qsort() and bsearch() */
static inline int
ced_compare_strings(const void *a, const void *b)
{
	const ProtobufCBinaryData *left = a;
	const ProtobufCBinaryData *right = b;

	return ced_bytes_compare(left->data, left->len, right->data, right->len);
}

/* How many of some ascending numbers are at most "bound" */
static inline uint32
ced_count_up_to(const uint32 *numbers, uint32 count, uint32 bound)
{
	uint32 low = 0;

	while (low < count)
	{
		uint32 middle = (low + count) / 2;

		if (numbers[middle] <= bound)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#endif
