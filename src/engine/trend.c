/*
 * trend.c
 *		Makes trends of readings, and joins them.
 */
#include "postgres.h"

#include "engine/trend.h"

CedTrend
ced_trend_of(Ced__Aggregate__Op op, const CedReading *readings, size_t count)
{
	CedTrend trend = {.count = (int64) count, .first = readings[0], .last = readings[0]};

	for (size_t i = 1; i < count; i++)
		ced_trend_extend(op, &trend, readings[i]);
	return trend;
}

static CedTrend
join(Ced__Aggregate__Op op, CedTrend earlier, const CedTrend *later)
{
	ced_trend_extend(op, &earlier, later->first);
	if (op == CED__AGGREGATE__OP__DURATION)
		earlier.duration += later->duration;
	else
		earlier.sum += later->sum;
	return earlier;
}

void
ced_trend_merge(Ced__Aggregate__Op op, CedTrend *trend, const CedTrend *part)
{
	uint64 count = ced_trend_rows(trend) + ced_trend_rows(part);
	bool tangled = trend->count < 0 || part->count < 0;
	CedReading last;

	if (trend->count == 0)
		*trend = *part;
	if (count == ced_trend_rows(trend))
		return;

	last = ced_reading_precedes(trend->last, part->last) ? part->last : trend->last;
	if (!ced_reading_precedes(part->first, trend->last))
		*trend = join(op, *trend, part);
	else if (!ced_reading_precedes(trend->first, part->last))
		*trend = join(op, *part, trend);
	else
	{
		tangled = true;
		if (ced_reading_precedes(part->first, trend->first))
			trend->first = part->first;
	}
	trend->last = last;
	trend->count = (int64) (tangled ? -count : count);
}
