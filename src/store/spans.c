/*
 * spans.c
 *		Keeps spans in order and apart as they are added.
 */
#include "postgres.h"

#include "compat.h"
#include "store/spans.h"

/* Each costs a refresh one query.  More than this are joined across their smallest gaps. */
#define MAX_SPANS 1024

CedSpans *
ced_spans_create(uint64 grain)
{
	CedSpans *spans = palloc(sizeof(CedSpans));

	*spans = (CedSpans){.grain = Max(grain, 1), .allocated = 4};
	spans->items = palloc(spans->allocated * sizeof(CedSpan));
	return spans;
}

static inline bool
well_before(const CedSpans *spans, CedSpan first, CedSpan second)
{
	return first.high < second.low && (uint64) second.low - (uint64) first.high > spans->grain;
}

/* The first item that is not well before "span" */
static int
find_place(const CedSpans *spans, CedSpan span)
{
	int low = 0;
	int high = spans->count;

	/* Times mostly come in order. */
	for (int i = spans->last; i < Min(spans->last + 2, spans->count); i++)
		if (!well_before(spans, spans->items[i], span) &&
			(i == 0 || well_before(spans, spans->items[i - 1], span)))
			return i;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (well_before(spans, spans->items[middle], span))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
coarsen(CedSpans *spans)
{
	int count = 1;

	spans->grain *= 2;
	for (int i = 1; i < spans->count; i++)
		if (well_before(spans, spans->items[count - 1], spans->items[i]))
			spans->items[count++] = spans->items[i];
		else
			spans->items[count - 1].high = spans->items[i].high;
	spans->count = count;
}

void
ced_spans_add(CedSpans *spans, CedSpan span)
{
	int first = find_place(spans, span);
	int end = first;

	Assert(span.low <= span.high);
	for (; end < spans->count && !well_before(spans, span, spans->items[end]); end++)
		span =
			(CedSpan){Min(span.low, spans->items[end].low), Max(span.high, spans->items[end].high)};
	if (end == first && spans->count == spans->allocated)
	{
		spans->allocated *= 2;
		spans->items = repalloc(spans->items, spans->allocated * sizeof(CedSpan));
	}
	if (end != first + 1)
		memmove(&spans->items[first + 1], &spans->items[end],
				(spans->count - end) * sizeof(CedSpan));
	spans->items[first] = span;
	spans->count += first + 1 - end;
	spans->last = first;
	while (spans->count > MAX_SPANS)
		coarsen(spans);
}

bytea *
ced_spans_pack(const CedSpans *spans)
{
	size_t size = spans->count * sizeof(CedSpan);
	bytea *packed = palloc(VARHDRSZ + size);

	SET_VARSIZE(packed, VARHDRSZ + size);
	memcpy(VARDATA(packed), spans->items, size);
	return packed;
}

void
ced_spans_add_packed(CedSpans *spans, const bytea *packed)
{
	size_t size = VARSIZE_ANY_EXHDR(packed);

	for (size_t offset = 0; offset < size; offset += sizeof(CedSpan))
	{
		CedSpan span = {.low = 1, .high = 0};

		if (size - offset >= sizeof(CedSpan))
			memcpy(&span, VARDATA_ANY(packed) + offset, sizeof(CedSpan));
		if (span.low > span.high)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("a rollup's record of changed times is damaged"));
		ced_spans_add(spans, span);
	}
}
