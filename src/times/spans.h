/*
 * spans.h
 *		A set of times, as a list of ranges.
 */
#ifndef CED_SPANS_H
#define CED_SPANS_H

#include "lib/stringinfo.h"

#include "format/key_ranges.h"

typedef struct CedSpan
{
	int64 low;
	int64 high; /* inclusive */
} CedSpan;

#define CED_ALL_TIMES ((CedSpan){PG_INT64_MIN, PG_INT64_MAX})

/* All zeros is the empty set, which grows in the context that is current at its first span. */
typedef struct CedSpans
{
	CedSpan *items;
	int count;
	int allocated;
	uint64 gap; /* spans that are no further apart are joined, as are neighbours */
} CedSpans;

extern void ced_spans_add(CedSpans *spans, int64 low, int64 high);

extern void ced_spans_add_all(CedSpans *spans, const CedSpans *other);

/* Adds those of ced_spans_datum(). */
extern void ced_spans_read(CedSpans *spans, Datum bytes);

/* Sorts and joins the spans.  The following do that first. */
extern void ced_spans_pack(CedSpans *spans);
extern Datum ced_spans_datum(CedSpans *spans);
extern CedSpans ced_spans_subtract(CedSpans *spans, CedSpans *other);

/* Closes the narrowest gaps until no more than so many spans are left. */
extern void ced_spans_limit(CedSpans *spans, int count);

/* At most "count" spans, from the one at "first". */
extern CedSpans ced_spans_slice(const CedSpans *packed, int first, int count);

/* In the current context, and without the gap. */
static inline CedSpans
ced_spans_copy(CedSpans *spans)
{
	return ced_spans_subtract(spans, &(CedSpans){0});
}

static inline CedSpans
ced_spans_intersect(CedSpans *spans, CedSpans *other)
{
	CedSpans outside = ced_spans_subtract(spans, other);

	return ced_spans_subtract(spans, &outside);
}

static inline CedSpans
ced_spans_of(CedSpan span)
{
	CedSpans spans = {0};

	ced_spans_add(&spans, span.low, span.high);
	return spans;
}

static inline CedKeyRanges
ced_spans_ranges(const CedSpans *packed)
{
	return (CedKeyRanges){(const int64 *) packed->items, packed->count};
}

static inline bool
ced_spans_have(const CedSpans *packed, int64 time)
{
	return ced_key_ranges_within(ced_spans_ranges(packed), time, time).count > 0;
}

#endif
