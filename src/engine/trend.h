/*
 * trend.h
 *		The aggregates that depend on the order of their rows.
 *
 * A trend adds up the steps from each reading to the next.  Two trends can be joined
 * if one ends before the other starts.  If they overlap, the result is "tangled": it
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

/* Takes the place of two CedAggStates. */
typedef struct CedTrend
{
	int64 count; /* negative if it is tangled */
	CedReading first;
	CedReading last;
	union
	{
		double sum;
		uint64 duration;
	};
} CedTrend;

static inline bool
ced_is_trend(Ced__Aggregate__Op op)
{
	return op >= CED__AGGREGATE__OP__INCREASE && op <= CED__AGGREGATE__OP__DURATION;
}

/* Equal times go by their values, so that the order of the rows cannot matter. */
static inline bool
ced_reading_precedes(CedReading a, CedReading b)
{
	return likely(a.time != b.time) ? a.time < b.time
									: ced_float_key(a.value) < ced_float_key(b.value);
}

/* For a trend that has readings, none of them later than this one.  Leaves the count. */
static pg_attribute_always_inline void
ced_trend_extend(Ced__Aggregate__Op op, CedTrend *trend, CedReading next)
{
	double last = trend->last.value;
	uint64 span = (uint64) next.time - (uint64) trend->last.time;

	if (op == CED__AGGREGATE__OP__INCREASE)
		trend->sum +=
			likely(next.value >= last) || isnan(next.value) ? next.value - last : next.value;
	else if (op == CED__AGGREGATE__OP__DURATION)
		trend->duration += last != 0 ? span : 0;
	else if (span > 0)
		trend->sum += last * (double) span;
	trend->last = next;
}

/* The trend of some readings, which are in order. */
extern CedTrend ced_trend_of(Ced__Aggregate__Op op, const CedReading *readings, size_t count);

extern void ced_trend_merge(Ced__Aggregate__Op op, CedTrend *trend, const CedTrend *part);

static inline uint64
ced_trend_rows(const CedTrend *trend)
{
	return trend->count < 0 ? -(uint64) trend->count : (uint64) trend->count;
}

#endif
