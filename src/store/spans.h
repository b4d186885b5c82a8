/*
 * spans.h
 *		A set of times, as a bounded number of closed ranges.
 *
 * The set may hold more than was added, never less.
 */
#ifndef CED_SPANS_H
#define CED_SPANS_H

/* Both ends are included. */
typedef struct CedSpan
{
	int64 low;
	int64 high;
} CedSpan;

typedef struct CedSpans
{
	uint64 grain; /* spans that are no further apart are joined; grows if there are too many */
	int count;
	int allocated;
	int last;		/* where the last addition went */
	CedSpan *items; /* in order */
} CedSpans;

#define CED_ALL_TIME ((CedSpan){PG_INT64_MIN, PG_INT64_MAX})

/* Lives in the current context. */
extern CedSpans *ced_spans_create(uint64 grain);
extern void ced_spans_add(CedSpans *spans, CedSpan span);

/* The stored form, which dumps carry too. */
extern bytea *ced_spans_pack(const CedSpans *spans);
extern void ced_spans_add_packed(CedSpans *spans, const bytea *packed);

static inline uint64
ced_span_length(CedSpan span)
{
	Assert(span.low <= span.high);
	return (uint64) span.high - (uint64) span.low;
}

#endif
