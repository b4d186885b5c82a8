/*
 * trend.c
 *		Makes trends of readings, and joins them.
 */
#include "postgres.h"

#include "engine/trend.h"

static pg_attribute_always_inline CedTrend
follow_runs(Ced__Aggregate__Op op, const CedReading *items, size_t split, size_t count)
{
	size_t i = 0;
	size_t late = split;
	CedReading first =
		late < count && ced_reading_precedes(items[late], items[0]) ? items[late++] : items[i++];
	CedTrend trend = {.count = (int64) count, .first = first};
	CedWalk walk = {.last = first};

	for (; late < count; late++)
	{
		CedReading next = items[late];

		for (; i < split && ced_reading_precedes(items[i], next); i++)
			ced_walk_step(op, &walk, items[i]);
		ced_walk_step(op, &walk, next);
	}
	for (; i < split; i++)
		ced_walk_step(op, &walk, items[i]);
	ced_trend_add_walk(op, &trend, &walk);
	return trend;
}

CedTrend
ced_trend_of(Ced__Aggregate__Op op, const CedReading *items, size_t split, size_t count)
{
	/* One loop for each operation */
	if (op == CED__AGGREGATE__OP__INCREASE)
		return follow_runs(CED__AGGREGATE__OP__INCREASE, items, split, count);
	if (op == CED__AGGREGATE__OP__DURATION)
		return follow_runs(CED__AGGREGATE__OP__DURATION, items, split, count);
	return follow_runs(CED__AGGREGATE__OP__TIME_WEIGHTED, items, split, count);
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
	bool unordered = trend->count < 0 || part->count < 0;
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
		unordered = true;
		if (ced_reading_precedes(part->first, trend->first))
			trend->first = part->first;
	}
	trend->last = last;
	trend->count = (int64) (unordered ? -count : count);
}
