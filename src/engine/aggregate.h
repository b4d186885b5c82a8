/*
 * aggregate.h
 *		The partial state of each aggregate, and the ways to add to it.
 */
#ifndef CED_AGGREGATE_H
#define CED_AGGREGATE_H

#include <math.h>

#include "engine/failure.h"
#include "engine/scan.h"

/* All zeros is the empty state.  States cross the link as these bytes. */
typedef struct CedAggState
{
	int64 count; /* of inputs */
	union
	{
		int128 integer_sum;
		struct
		{
			double float_sum;
			double squares; /* of the distances from the mean; a sum only tells if they overflow */
		};
		struct
		{
			int64 key;	/* the extreme, or the first or last value */
			int64 time; /* of the first or last value */
		};
	};
} CedAggState;

StaticAssertDecl(sizeof(CedAggState) == 24, "the size of a state is part of the protocol");

/* In the count of a first or last value that is NULL, which is otherwise 2. */
#define CED_NULL_VALUE 1

/* An aggregate, and its input from the current page. */
typedef struct CedAggregate
{
	const Ced__Aggregate *spec;
	const struct CedAggFunctions *functions;
	CedRows rows;
	CedVector *values;
	CedVector *times;
	const double *readings; /* the values of a trend */
	bool may_be_huge;		/* of a float sum's values */
	double *truths;			/* room for those of a condition */
} CedAggregate;

/* What one operation does with one kind of value. */
typedef struct CedAggFunctions
{
	/* Completes a state that has its count.  NULL, or false, if statistics do not tell. */
	bool (*from_stats)(const CedStats *stats, CedAggState *state);
	void (*add_run)(CedAggregate *aggregate, int start, int end, CedAggState *state);
	void (*scatter)(CedAggregate *aggregate, const uint32 *groups, CedAggState *states,
					size_t stride);
	void (*merge)(const CedAggregate *aggregate, CedAggState *state, const CedAggState *part);
	bool takes_nulls; /* a NULL value is an input like any other */
	bool sums_floats;
} CedAggFunctions;

extern void ced_aggregate_init(CedAggregate *aggregate, const Ced__ScanSpec *spec, int number);

/* The state for every row in the scan's scope, if statistics give it. */
extern bool ced_aggregate_from_stats(const CedAggregate *aggregate, CedScan *scan,
									 CedAggState *state);

/* Prepares to add rows of the scan's current page. */
extern void ced_aggregate_load(CedAggregate *aggregate, CedScan *scan);

static inline void
ced_aggregate_add_run(CedAggregate *aggregate, int start, int end, CedAggState *state)
{
	Assert(start >= 0 && start <= end && end <= CED_PAGE_ROWS);
	aggregate->functions->add_run(aggregate, start, end, state);
}

/* Adds each row to states[groups[row] * stride]. */
static inline void
ced_aggregate_scatter(CedAggregate *aggregate, const uint32 *groups, CedAggState *states,
					  size_t stride)
{
	if (!ced_rows_empty(&aggregate->rows))
		aggregate->functions->scatter(aggregate, groups, states, stride);
}

static inline void
ced_aggregate_merge(const CedAggregate *aggregate, CedAggState *state, const CedAggState *part)
{
	if (aggregate->functions->sums_floats && unlikely(isinf(part->squares)))
		ced_fail_if_ahead();
	aggregate->functions->merge(aggregate, state, part);
}

#endif
