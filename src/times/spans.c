/*
 * spans.c
 *		Adds, joins and subtracts ranges of times.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "format/cursor.h"
#include "times/spans.h"

/* Whether "low" is at most a gap after "high". */
static inline bool
is_near(const CedSpans *spans, int64 high, int64 low)
{
	return low <= high || (uint64) low - (uint64) high <= Max(spans->gap, 1);
}

static inline bool
absorb(const CedSpans *spans, CedSpan *span, CedSpan other)
{
	Assert(span->low <= span->high && other.low <= other.high);
	if (!is_near(spans, span->high, other.low) || !is_near(spans, other.high, span->low))
		return false;
	*span = (CedSpan){Min(span->low, other.low), Max(span->high, other.high)};
	return true;
}

static int
by_low(const void *a, const void *b)
{
	int64 left = ((const CedSpan *) a)->low;
	int64 right = ((const CedSpan *) b)->low;

	return (left > right) - (left < right);
}

void
ced_spans_pack(CedSpans *spans)
{
	int kept = 0;

	if (spans->count < 2)
		return;
	qsort(spans->items, spans->count, sizeof(CedSpan), by_low);
	for (int i = 1; i < spans->count; i++)
		if (!absorb(spans, &spans->items[kept], spans->items[i]))
			spans->items[++kept] = spans->items[i];
	spans->count = kept + 1;
}

void
ced_spans_add(CedSpans *spans, int64 low, int64 high)
{
	if (low > high ||
		(spans->count > 0 && absorb(spans, &spans->items[spans->count - 1], (CedSpan){low, high})))
		return;
	if (spans->count == spans->allocated)
	{
		size_t size;

		ced_spans_pack(spans);
		spans->allocated = Max(2 * spans->count, 16);
		size = spans->allocated * sizeof(CedSpan);
		spans->items = spans->items != NULL ? repalloc(spans->items, size) : palloc(size);
	}
	Assert(spans->count < spans->allocated);
	spans->items[spans->count++] = (CedSpan){low, high};
}

void
ced_spans_add_all(CedSpans *spans, const CedSpans *other)
{
	for (int i = 0; i < other->count; i++)
		ced_spans_add(spans, other->items[i].low, other->items[i].high);
}

void
ced_spans_read(CedSpans *spans, Datum bytes)
{
	const bytea *stored = DatumGetByteaPP(bytes);
	CedCursor in = {VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored), "a list of times"};

	while (in.left > 0)
	{
		CedSpan span;

		CED_READ(&in, span);
		ced_spans_add(spans, span.low, span.high);
	}
}

Datum
ced_spans_datum(CedSpans *spans)
{
	ced_spans_pack(spans);
	return PointerGetDatum(cstring_to_text_with_len(
		spans->count > 0 ? (const char *) spans->items : "", spans->count * (int) sizeof(CedSpan)));
}

CedSpans
ced_spans_subtract(CedSpans *spans, CedSpans *other)
{
	CedSpans rest = {0};

	ced_spans_pack(spans);
	ced_spans_pack(other);
	for (int i = 0; i < spans->count; i++)
	{
		CedSpan span = spans->items[i];
		CedKeyRanges holes = ced_key_ranges_within(ced_spans_ranges(other), span.low, span.high);
		bool ended = false;

		for (size_t j = 0; j < holes.count; j++)
		{
			if (holes.bounds[2 * j] > span.low)
				ced_spans_add(&rest, span.low, holes.bounds[2 * j] - 1);
			ended = holes.bounds[2 * j + 1] >= span.high;
			span.low = holes.bounds[2 * j + 1] + !ended;
		}
		if (!ended)
			ced_spans_add(&rest, span.low, span.high);
	}
	return rest;
}

void
ced_spans_limit(CedSpans *spans, int count)
{
	uint64 gap = spans->gap;

	Assert(count > 0);
	for (ced_spans_pack(spans); spans->count > count; ced_spans_pack(spans))
		spans->gap = 2 * spans->gap + 1;
	spans->gap = gap;
}

CedSpans
ced_spans_slice(const CedSpans *packed, int first, int count)
{
	CedSpans slice = {0};

	for (int i = first; i < Min(first + count, packed->count); i++)
		ced_spans_add(&slice, packed->items[i].low, packed->items[i].high);
	return slice;
}
