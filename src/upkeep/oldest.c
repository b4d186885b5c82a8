/*
 * oldest.c
 *		Weighs samples of the rows' own times.
 *
 * The range of a segment would not do: one row from a wrong clock stretches it.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/heat.h"
#include "store/time_reader.h"
#include "store/times.h"
#include "upkeep/oldest.h"

#define SAMPLES_PER_SEGMENT 1024

/* A clock that is further ahead than this has not just drifted. */
#define DRIFT USECS_PER_HOUR

typedef struct Sample
{
	TimestampTz instant;
	double bytes;
} Sample;

typedef struct Samples
{
	CedSpan wanted;
	StringInfoData items;
	double bytes;
} Samples;

static void
add_sample(Samples *samples, TimestampTz instant, double bytes)
{
	Sample sample = {instant, bytes};

	if (instant < samples->wanted.low || instant > samples->wanted.high)
		return;
	CED_APPEND(&samples->items, sample);
	samples->bytes += bytes;
}

/* One row from each stretch, at a random place: rows are sorted by series, and would beat. */
static void
sample_rows(Samples *samples, const CedStock *stock, const CedSegmentInfo *segment)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced sample", ALLOCSET_DEFAULT_SIZES));
	CedTimeReader times = ced_time_reader_open(stock->table, segment, stock->segments->snapshot);
	uint32 step = CED_PIECES(segment->nrows, SAMPLES_PER_SEGMENT);
	const int64 *keys = NULL;
	uint32 page = 0;

	for (uint32 first = 0; first < segment->nrows; first += step)
	{
		uint32 count = Min(step, segment->nrows - first);
		uint32 row = first + murmurhash32(first) % count;

		if (segment->deleted != NULL && ced_bit_test(segment->deleted, row))
			continue;
		if (keys == NULL || page != row / CED_PAGE_ROWS)
			keys = ced_time_reader_page(&times, (int) (page = row / CED_PAGE_ROWS));
		add_sample(samples, ced_time_instant(stock->table, keys[row % CED_PAGE_ROWS]),
				   (double) segment->size * count / segment->nrows);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static int
by_instant(const void *a, const void *b)
{
	return timestamptz_cmp_internal(((const Sample *) a)->instant, ((const Sample *) b)->instant);
}

/* In order of time.  Unless "finely", a segment that lies within the span is one sample, at its
 * end. */
static Samples
take_samples(List *stocks, CedSpan span, bool finely)
{
	Samples samples = {.wanted = span};
	ListCell *cell;

	initStringInfo(&samples.items);
	foreach(cell, stocks)
	{
		const CedStock *stock = lfirst(cell);

		for (int i = 0; i < stock->segments->count; i++)
		{
			const CedSegmentInfo *segment = &stock->segments->items[i];
			TimestampTz first = ced_time_instant(stock->table, segment->min_time);
			TimestampTz last = ced_time_instant(stock->table, segment->max_time);

			if (last < span.low || first > span.high)
				continue;
			if (first == last || (!finely && first >= span.low && last <= span.high) ||
				ced_heat_get(&segment->id).damaged)
				add_sample(&samples, last, ced_live_bytes(segment));
			else
				sample_rows(&samples, stock, segment);
		}
	}
	qsort(samples.items.data, samples.items.len / sizeof(Sample), sizeof(Sample), by_instant);
	return samples;
}

/* The first instant before which the samples weigh "bytes", or else their last. */
static TimestampTz
find_cut(const Samples *samples, double bytes)
{
	const Sample *items = (const Sample *) samples->items.data;
	size_t last = samples->items.len / sizeof(Sample) - 1;
	size_t i = 0;

	while (i < last && (bytes > 0 || (i > 0 && items[i].instant == items[i - 1].instant)))
		bytes -= items[i++].bytes;
	return items[i].instant;
}

/* The newest rows of the span always stay. */
static void
doom(List *stocks, CedSpan span, double bytes)
{
	Samples samples;
	TimestampTz cut;
	ListCell *cell;

	if (bytes <= 0 || (samples = take_samples(stocks, span, false)).bytes == 0)
		return;
	samples = take_samples(stocks, (CedSpan){span.low, find_cut(&samples, bytes)}, true);
	if (samples.bytes == 0 || (cut = find_cut(&samples, bytes)) == span.low)
		return;
	foreach(cell, stocks)
	{
		CedStock *stock = lfirst(cell);

		stock->doomed_bytes +=
			take_samples(list_make1(stock), (CedSpan){span.low, cut - 1}, false).bytes;
		ced_spans_add(&stock->doomed,
					  span.low == DT_NOBEGIN ? PG_INT64_MIN
											 : ced_time_at(stock->table, span.low - 1) + 1,
					  Max(ced_time_at(stock->table, cut), PG_INT64_MIN + 1) - 1);
	}
}

/*
 * Rows ahead of the clock are from a wrong one, or else the clock has been set back.  Either
 * way the present would seem oldest.  So the past has a claim to half of the cap, the rows of
 * clocks that have drifted to a quarter, and the oldest rows beyond a claim go first.
 */
void
ced_choose_oldest(List *stocks, double excess, double budget)
{
	TimestampTz now = GetCurrentTimestamp();
	const struct
	{
		CedSpan span;
		double claim;
	} eras[] = {{{DT_NOBEGIN, now}, budget / 2},
				{{now + 1, now + DRIFT}, budget / 4},
				{{now + DRIFT + 1, DT_NOEND}, 0}};

	if (!ced_times_have_unit(((CedStock *) linitial(stocks))->table))
	{
		doom(stocks, (CedSpan){DT_NOBEGIN, DT_NOEND}, excess);
		return;
	}
	for (size_t i = 0; i < lengthof(eras) && excess > 0; i++)
	{
		double share =
			Min(Max(take_samples(stocks, eras[i].span, false).bytes - eras[i].claim, 0), excess);

		doom(stocks, eras[i].span, share);
		excess -= share;
	}
}
