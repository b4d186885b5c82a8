/*
 * oldest.c
 *		Weighs samples of the rows' own times.
 *
 * Rows from a wrong clock can make the present seem oldest, and nobody can tell which clock is
 * the wrong one.  So the times are divided: at the clock, and at any wide gap that does not lie
 * in the past.  Of two sides the larger gives up its oldest rows, until both are equal.
 *
 * With 700 MB up to now, 400 MB in 2106 and 100 MB too many, the first side gives all of that.
 * With 100 MB up to now and 1000 MB in 2106, the second does.
 *
 * Rows ahead of the clock never become the oldest, so one device would in time fill its half.
 * They therefore keep no longer a history than the rows up to the clock do.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "times/ages.h"
#include "times/times.h"
#include "upkeep/choose.h"
#include "upkeep/oldest.h"

#define SAMPLES_PER_SEGMENT 1024

/* Gaps are sought to within this part of a range, and only where some times are as close. */
#define GAP_STEPS 16

/* In place of a length of time: any segment may count as a whole, or none. */
#define COARSELY PG_UINT64_MAX
#define FINELY 0

typedef struct Sample
{
	TimestampTz instant;
	double bytes;
} Sample;

typedef struct Samples
{
	CedSpan wanted;
	StringInfoData buffer;
	Sample *items; /* in order of time */
	int count;
	double bytes;
} Samples;

/* The rows of all stocks within a span */
typedef struct Side
{
	CedSpan span;
	CedSpan extent; /* from the first sample to the last */
	double bytes;
} Side;

typedef struct Choice
{
	List *stocks;
	TimestampTz past;	 /* a gap that ends by then is no sign of a wrong clock */
	TimestampTz present; /* no right clock shows more */
} Choice;

static void
add_sample(Samples *samples, TimestampTz instant, double bytes)
{
	Sample sample = {instant, bytes};

	if (instant < samples->wanted.low || instant > samples->wanted.high)
		return;
	CED_APPEND(&samples->buffer, sample);
	samples->count++;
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
		if (!ced_spans_have(&stock->held, keys[row % CED_PAGE_ROWS]))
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

static uint64
length_of(CedSpan span)
{
	return (uint64) span.high - (uint64) span.low;
}

/* A segment that lies within the span and is no longer than "grain" weighs at its end, unread. */
static Samples
take_samples(List *stocks, CedSpan span, uint64 grain)
{
	Samples samples = {.wanted = span};

	initStringInfo(&samples.buffer);
	foreach_ptr(const CedStock, stock, stocks)
	{
		ced_foreach_segment(segment, stock->segments)
		{
			CedSpan range = {ced_time_instant(stock->table, segment->min_time),
							 ced_time_instant(stock->table, segment->max_time)};
			bool has_held = ced_key_ranges_within(ced_spans_ranges(&stock->held), segment->min_time,
												  segment->max_time)
								.count > 0;

			if (range.high < span.low || range.low > span.high)
				continue;
			if ((length_of(range) <= grain && range.low >= span.low && range.high <= span.high &&
				 !has_held) ||
				ced_heat_get(&segment->id).damaged)
				add_sample(&samples, range.high, ced_live_bytes(segment));
			else
				sample_rows(&samples, stock, segment);

			/* A lone stray row is rarely sampled, but shows in the range. */
			if (segment->ndeleted == 0 || length_of(range) <= grain)
			{
				add_sample(&samples, range.low, 0);
				add_sample(&samples, range.high, 0);
			}
		}
	}
	samples.items = (Sample *) samples.buffer.data;
	qsort(samples.items, samples.count, sizeof(Sample), by_instant);
	return samples;
}

static Side
side_of(const Samples *samples, CedSpan span)
{
	Side side = {span, {span.high, span.low}, 0};

	for (const Sample *sample = samples->items; sample < samples->items + samples->count; sample++)
		if (sample->instant >= span.low && sample->instant <= span.high)
		{
			side.extent = (CedSpan){Min(side.extent.low, sample->instant), sample->instant};
			side.bytes += sample->bytes;
		}
	return side;
}

static Side
weigh(List *stocks, CedSpan span)
{
	Samples samples = take_samples(stocks, span, COARSELY);

	return side_of(&samples, span);
}

/* The last instant of the oldest samples that weigh "bytes". */
static TimestampTz
find_cut(List *stocks, CedSpan span, uint64 grain, double bytes)
{
	Samples samples = take_samples(stocks, span, grain);

	for (int i = 0; i < samples.count; i++)
		if ((bytes -= samples.items[i].bytes) <= 0)
			return samples.items[i].instant;
	return span.high;
}

/* The same, reading only the segments before the cut. */
static TimestampTz
find_exact_cut(List *stocks, Side side, double bytes)
{
	CedSpan span = {side.span.low, side.extent.high};

	span.high = find_cut(stocks, span, COARSELY, bytes);
	return find_cut(stocks, span, FINELY, bytes);
}

/* Rows are still coming for the newest time of a side, unless the clock has yet to get there. */
static void
note_open_times(const Choice *choice, CedStock *stock, Side side)
{
	const CedTable *table = stock->table;
	int64 last = ced_time_at(table, side.extent.high);
	int64 newest = PG_INT64_MIN;

	ced_foreach_segment(segment, stock->segments)
		if (segment->min_time <= last)
			newest = Max(newest, Min(segment->max_time, last));
	if (ced_times_have_unit(table))
	{
		/* If the clock has jumped for nothing, this is the present. */
		int64 steady = Min(ced_time_at(table, ced_steady_now()), newest);

		if (side.span.low <= choice->present)
			ced_spans_add(&stock->open, steady, steady);
		else
			newest = ced_time_at(table, choice->present);
	}
	ced_spans_add(&stock->open, newest, newest);
}

static void
doom(const Choice *choice, Side side, double bytes, bool keeps_newest)
{
	CedSpan span = {side.span.low, find_exact_cut(choice->stocks, side, bytes)};

	if (keeps_newest && span.high == side.extent.high)
	{
		if (span.high == span.low)
			return;
		span.high--;
	}
	foreach_ptr(CedStock, stock, choice->stocks)
	{
		int64 low =
			span.low == DT_NOBEGIN ? PG_INT64_MIN : ced_time_at(stock->table, span.low - 1) + 1;

		stock->doomed_bytes += weigh(list_make1(stock), span).bytes;
		ced_spans_add(&stock->doomed, low, ced_time_at(stock->table, span.high));

		/* A stuck clock may have put all of a side on one time. */
		if (span.high < side.extent.high)
			note_open_times(choice, stock, side);
	}
}

/* The place of the sample after a wide gap, or 0. */
static int
find_gap(const Choice *choice, const Samples *samples, CedSpan extent)
{
	double widest = CED_WIDE_GAP * (double) length_of(extent);
	bool is_dense = false;
	int found = 0;

	for (int i = 1; i < samples->count; i++)
	{
		CedSpan gap = {samples->items[i - 1].instant, samples->items[i].instant};

		is_dense |= gap.high > gap.low && length_of(gap) <= length_of(extent) / GAP_STEPS;
		if (gap.high > choice->past && (double) length_of(gap) > widest)
		{
			widest = (double) length_of(gap);
			found = i;
		}
	}
	return is_dense ? found : 0;
}

/* Returns false if there is nothing to divide the side at. */
static bool
divide(const Choice *choice, Side side, Side parts[2])
{
	Samples samples;
	TimestampTz border = choice->present;
	int gap;

	if (side.extent.high <= choice->past)
		return false;
	if (side.extent.low <= border && side.extent.high > border)
	{
		parts[0] = weigh(choice->stocks, (CedSpan){side.span.low, border});
		parts[1] = weigh(choice->stocks, (CedSpan){border + 1, side.span.high});
		return true;
	}
	samples = take_samples(choice->stocks, side.span, length_of(side.extent) / GAP_STEPS);
	if ((gap = find_gap(choice, &samples, side.extent)) == 0)
		return false;

	/* Rows that no sample has met count as the newest before the gap, not the oldest after it. */
	border = samples.items[gap].instant - 1;
	parts[0] = side_of(&samples, (CedSpan){side.span.low, border});
	parts[1] = side_of(&samples, (CedSpan){border + 1, side.span.high});
	return true;
}

/* The bytes that are older than "history", if each part counts from its own newest row. */
static double
bytes_beyond(const Choice *choice, Side side, uint64 history)
{
	Side parts[2];

	check_stack_depth();
	if (side.bytes == 0 || length_of(side.extent) <= history)
		return 0;
	if (divide(choice, side, parts))
		return bytes_beyond(choice, parts[0], history) + bytes_beyond(choice, parts[1], history);
	side.span.high = (int64) ((uint64) side.extent.high - history);
	return weigh(choice->stocks, side.span).bytes;
}

static void
take_from(const Choice *choice, Side side, double bytes, bool keeps_newest)
{
	Side parts[2];
	double from_first;

	check_stack_depth();
	if (bytes <= 0 || side.bytes == 0)
		return;
	if (!divide(choice, side, parts))
	{
		doom(choice, side, bytes, keeps_newest);
		return;
	}
	from_first = Min(Max((parts[0].bytes - parts[1].bytes + bytes) / 2, 0), bytes);
	if (from_first > 0 && parts[0].span.high == choice->present)
	{
		CedSpan kept = {find_exact_cut(choice->stocks, parts[0], from_first), parts[0].extent.high};

		if (kept.low < kept.high)
			from_first =
				Min(from_first, Max(bytes - bytes_beyond(choice, parts[1], length_of(kept)), 0));
	}

	/* The newest rows up to the clock stay, or else those of a side that has all the rows. */
	take_from(choice, parts[0], from_first,
			  keeps_newest && (parts[0].span.high == choice->present || parts[1].bytes == 0));
	take_from(choice, parts[1], bytes - from_first, keeps_newest && parts[0].bytes == 0);
}

void
ced_choose_oldest(List *stocks, double excess, double least)
{
	const CedTable *table = ((CedStock *) linitial(stocks))->table;
	Choice choice = {stocks, DT_NOBEGIN, DT_NOEND};
	Side all = weigh(stocks, (CedSpan){DT_NOBEGIN, DT_NOEND});

	Assert(list_length(stocks) == 1 || ced_times_are_exact(table));
	if (ced_times_have_unit(table))
	{
		choice.past = GetCurrentTimestamp();
		choice.present = ced_times_present(table);
	}
	take_from(&choice, all, Min(excess, all.bytes - least), true);
}
