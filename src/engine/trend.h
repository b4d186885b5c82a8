/*
 * trend.h
 *		The aggregates that depend on the order of their rows.
 *
 * A trend adds up the steps from each reading to the next.  Two trends can be joined
 * if one ends before the other starts.  If they overlap, the result is "unordered": it
 * knows only its count and its ends, and its readings must be read again, in order.
 */
#ifndef CED_TREND_H
#define CED_TREND_H

#include "utils/float.h"

#include "format/types.h"
#include "proto/scan.pb-c.h"

/* A condition has the value 0 or 1. */
typedef struct CedReading
{
	int64 time;
	double value;
} CedReading;

/* The state of these aggregates.  All zeros is the empty one. */
typedef struct CedTrend
{
	int64 count; /* negative if it is unordered */
	CedReading first;
	CedReading last;
	union
	{
		double sum;
		uint64 duration;
	};
} CedTrend;

/* Equal times go by their values, so that the order of the rows cannot matter. */
static inline bool
ced_reading_precedes(CedReading a, CedReading b)
{
	return likely(a.time != b.time) ? a.time < b.time
									: ced_float_key(a.value) < ced_float_key(b.value);
}

/* What a loop over readings carries.  The union of a trend would not stay in its registers. */
typedef struct CedWalk
{
	CedReading last;
	double sum;
	uint64 duration;
} CedWalk;

static pg_attribute_always_inline void
ced_walk_step(Ced__Aggregate__Op op, CedWalk *walk, CedReading next)
{
	double last = walk->last.value;
	uint64 span = (uint64) next.time - (uint64) walk->last.time;

	if (op == CED__AGGREGATE__OP__INCREASE)
		walk->sum +=
			likely(next.value >= last) || isnan(next.value) ? next.value - last : next.value;
	else if (op == CED__AGGREGATE__OP__DURATION)
		walk->duration += last > 0 ? span : 0;
	else if (span > 0)
		walk->sum += last * (double) span;
	walk->last = next;
}

/* Adds a walk that began at the trend's last reading.  Leaves the count. */
static pg_attribute_always_inline void
ced_trend_add_walk(Ced__Aggregate__Op op, CedTrend *trend, const CedWalk *walk)
{
	if (op == CED__AGGREGATE__OP__DURATION)
		trend->duration += walk->duration;
	else
		trend->sum += walk->sum;
	trend->last = walk->last;
}

/* For a trend that has readings, none of them later than this one.  Leaves the count. */
static pg_attribute_always_inline void
ced_trend_extend(Ced__Aggregate__Op op, CedTrend *trend, CedReading next)
{
	CedWalk walk = {.last = trend->last};

	ced_walk_step(op, &walk, next);
	ced_trend_add_walk(op, trend, &walk);
}

static inline uint64
ced_trend_rows(const CedTrend *trend)
{
	return trend->count < 0 ? -(uint64) trend->count : (uint64) trend->count;
}

#endif
