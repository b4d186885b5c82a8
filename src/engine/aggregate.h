/*
 * aggregate.h
 *		The partial state of each aggregate, and the ways to add to it.
 *
 * A state is plain bytes, of a size that its aggregate chooses.  All zeros is the
 * empty one, and states cross the link as they are.
 */
#ifndef CED_AGGREGATE_H
#define CED_AGGREGATE_H

#include <math.h>

#include "engine/failure.h"
#include "engine/scope.h"
#include "engine/slide.h"

/* The state of most aggregates */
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

/* The variances of two values, and the sum of the products of their distances from their means */
typedef struct CedRegression
{
	CedAggState y;
	CedAggState x;
	double products;
} CedRegression;

/* In the count of a first or last value that is NULL, which is otherwise 2. */
#define CED_NULL_VALUE 1

/* An aggregate, and its input from the current page. */
typedef struct CedAggregate
{
	const Ced__Aggregate *spec;
	const struct CedAggFunctions *functions;
	size_t offset; /* of its state, among those of a group */
	CedRows rows;
	CedVector *values;
	CedVector *times;		/* or the x of a regression */
	const double *readings; /* the values of a trend */
	bool may_be_huge;		/* of a float sum's values */
	double *truths;			/* room for those of a condition */
} CedAggregate;

/* What one operation does with one kind of value. */
typedef struct CedAggFunctions
{
	size_t state_size; /* a multiple of MAXALIGN */

	/* Completes a state that has its count.  NULL, or false, if statistics do not tell. */
	bool (*from_stats)(Ced__Aggregate__Op op, const CedStats *stats, CedAggState *state);

	/* These add the loaded rows: those in [start, end), or each to states + groups[row] * stride.
	 */
	void (*add_run)(CedAggregate *aggregate, int start, int end, void *state);
	void (*scatter)(CedAggregate *aggregate, const uint32 *groups, char *states, size_t stride);
	void (*merge)(const CedAggregate *aggregate, void *state, const void *part);
	void (*slide)(CedSlide *slide); /* NULL for a trend */
	bool takes_nulls;				/* a NULL value is an input like any other */
	bool sums_floats;
	bool pairs_floats;
	bool is_trend; /* see trend.h */
} CedAggFunctions;

/* NULL unless the engine has this operation for values of this type, or these very arguments. */
extern const CedAggFunctions *ced_aggregate_for(Ced__Aggregate__Op op, Oid type);
extern const CedAggFunctions *ced_aggregate_functions(const Ced__Aggregate *aggregate,
													  Ced__Expr *const *exprs);

/* The state for every row in the scan's scope, if statistics give it. */
extern bool ced_aggregate_from_stats(const CedAggregate *aggregate, CedScan *scan, void *result);

/* Prepares to add rows of the scan's current page. */
extern void ced_aggregate_load(CedAggregate *aggregate, CedScan *scan);

/* Takes the states of two whole groups. */
static inline void
ced_aggregate_merge(const CedAggregate *aggregate, char *states, const char *parts)
{
	const void *part = parts + aggregate->offset;

	if (aggregate->functions->sums_floats && unlikely(isinf(((const CedAggState *) part)->squares)))
		ced_fail_if_ahead();
	aggregate->functions->merge(aggregate, states + aggregate->offset, part);
}

#endif
