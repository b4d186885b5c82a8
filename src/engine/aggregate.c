/*
 * aggregate.c
 *		Turns statistics and runs of rows into partial states, and merges them.
 *
 * Every input becomes a small state of its own first, so one way to combine two
 * states serves rows, pages, chunks, spilled groups, other processes and the cloud.
 * An aggregate is thus a few steps, from which DEFINE_AGGREGATE makes its loops.
 */
#include "postgres.h"

#include "utils/float.h"

#include "engine/aggregate.h"
#include "engine/expr.h"
#include "engine/filter.h"
#include "engine/trend.h"

/* A kernel takes as long to start as this many rows take one by one. */
#define FEW_ROWS 4

/* Floats below this are too small for the squares of their distances to overflow. */
#define HUGE_FLOAT 1e140

/* The form in which an aggregate reads its values */
typedef enum Reads
{
	READS_NOTHING,
	READS_KEYS,
	READS_FLOATS
} Reads;

typedef struct Row
{
	const CedAggregate *aggregate;
	int number;
	int64 key;
	double real;
} Row;

/* Completes the state of one row, whose count is 1.  A count has neither this step nor the next. */
typedef void (*RowStep)(Row row, CedAggState *part);

/* Completes the state of a run, which has its count; false if its rows must go one by one. */
typedef bool (*RunStep)(CedAggregate *aggregate, int start, int end, CedAggState *part);

/* Adds one state to another.  Neither is empty. */
typedef void (*CombineStep)(CedAggState *state, const CedAggState *part);

static pg_attribute_always_inline void
merge(CombineStep combine, CedAggState *state, const CedAggState *part)
{
	if (unlikely(state->count == 0))
		*state = *part;
	else
		combine(state, part);
}

static pg_attribute_always_inline void
add_run(Reads reads, RowStep of_row, RunStep of_run, CombineStep combine, CedAggregate *aggregate,
		int start, int end, CedAggState *state)
{
	const CedRows *rows = &aggregate->rows;

	if (end - start > FEW_ROWS)
	{
		CedAggState part = {.count = ced_kernels->count(rows, start, end)};

		if (part.count > FEW_ROWS && (of_run == NULL || of_run(aggregate, start, end, &part)))
		{
			merge(combine, state, &part);
			return;
		}
	}
	for (int row = ced_rows_next(rows, start); row < end; row = ced_rows_next(rows, row + 1))
	{
		CedAggState part = {.count = 1};

		if (of_row != NULL)
			of_row((Row){aggregate, row,
						 reads == READS_KEYS ? ced_vector_key(aggregate->values, row) : 0,
						 reads == READS_FLOATS ? ced_vector_float(aggregate->values, row) : 0},
				   &part);
		merge(combine, state, &part);
	}
}

static pg_attribute_always_inline void
scatter(Reads reads, RowStep of_row, CombineStep combine, CedAggregate *aggregate,
		const uint32 *groups, char *states, size_t stride)
{
	const int64 *keys = reads == READS_KEYS ? ced_vector_keys(aggregate->values) : NULL;
	const double *floats = reads == READS_FLOATS ? ced_vector_floats(aggregate->values) : NULL;

	ced_foreach_row(row, &aggregate->rows)
	{
		CedAggState part = {.count = 1};

		if (of_row != NULL)
			of_row((Row){aggregate, row, reads == READS_KEYS ? keys[row] : 0,
						 reads == READS_FLOATS ? floats[row] : 0},
				   &part);
		merge(combine, (CedAggState *) &states[groups[row] * stride], &part);
	}
}

/* Defines "merge" and "slide" from name_add_state(). */
#define DEFINE_MERGING(name, State)                                                                \
	static void name##_merge(const CedAggregate *aggregate, void *state, const void *part)         \
	{                                                                                              \
		name##_add_state(state, part);                                                             \
	}                                                                                              \
	static void name##_slide(CedSlide *slide)                                                      \
	{                                                                                              \
		ced_slide(slide, sizeof(State), name##_add_state);                                         \
	}

/* Defines the CedAggFunctions "name".  What follows the steps sets its other fields. */
#define DEFINE_AGGREGATE(name, reads, of_row, of_run, combine, ...)                                \
	static void name##_add_run(CedAggregate *aggregate, int start, int end, void *state)           \
	{                                                                                              \
		add_run(reads, of_row, of_run, combine, aggregate, start, end, state);                     \
	}                                                                                              \
	static void name##_scatter(CedAggregate *aggregate, const uint32 *groups, char *states,        \
							   size_t stride)                                                      \
	{                                                                                              \
		scatter(reads, of_row, combine, aggregate, groups, states, stride);                        \
	}                                                                                              \
	static inline void name##_add_state(void *state, const void *part)                             \
	{                                                                                              \
		if (((const CedAggState *) part)->count > 0)                                               \
			merge(combine, state, part);                                                           \
	}                                                                                              \
	DEFINE_MERGING(name, CedAggState)                                                              \
	static const CedAggFunctions name = {.state_size = sizeof(CedAggState),                        \
										 .add_run = name##_add_run,                                \
										 .scatter = name##_scatter,                                \
										 .merge = name##_merge,                                    \
										 .slide = name##_slide,                                    \
										 __VA_ARGS__}

/* Counts */

static bool
count_stats(Ced__Aggregate__Op op, const CedStats *stats, CedAggState *state)
{
	return true;
}

/* Counts and integer sums wrap, since those from the cloud may be anything. */
static inline void
add_counts(CedAggState *state, const CedAggState *part)
{
	state->count = (int64) ((uint64) state->count + part->count);
}

DEFINE_AGGREGATE(count, READS_NOTHING, NULL, NULL, add_counts, .from_stats = count_stats);

/* Sums of integers */

static inline void
integer_row(Row row, CedAggState *part)
{
	part->integer_sum = row.key;
}

static inline bool
integer_run(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	const CedVector *values = aggregate->values;

	if (values->narrow)
		part->integer_sum =
			(int128) values->base * part->count +
			(int128) values->scale *
				ced_kernels->sum_offsets(values->offsets, &aggregate->rows, start, end);
	else
		for (int row = start; row < end; row++)
			part->integer_sum +=
				values->keys[row] & -(int64) ced_bit_test(aggregate->rows.words, row);
	return true;
}

static bool
integer_stats(Ced__Aggregate__Op op, const CedStats *stats, CedAggState *state)
{
	state->integer_sum = stats->sum;
	return stats->sum != CED_NO_SUM;
}

static inline void
add_integers(CedAggState *state, const CedAggState *part)
{
	state->integer_sum = (int128) ((uint128) state->integer_sum + part->integer_sum);
	add_counts(state, part);
}

DEFINE_AGGREGATE(integer_sum, READS_KEYS, integer_row, integer_run, add_integers,
				 .from_stats = integer_stats);

/* Sums and variances of floats */

static inline void
float_row(Row row, CedAggState *part)
{
	part->float_sum = row.real;
	part->squares = row.real - row.real; /* NaN unless finite */
}

/* Only a look at each row tells whether a result that is not finite is an error. */
static inline bool
float_run(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	if (aggregate->may_be_huge)
		return false;
	part->float_sum =
		ced_kernels->sum_floats(ced_vector_floats(aggregate->values), &aggregate->rows, start, end);
	return isfinite(part->float_sum);
}

static bool
has_huge_floats(const CedStats *stats)
{
	return stats->min < ced_float_key(-HUGE_FLOAT) || stats->max > ced_float_key(HUGE_FLOAT);
}

static bool
float_stats(Ced__Aggregate__Op op, const CedStats *stats, CedAggState *state)
{
	state->float_sum = ced_bits_float(stats->sum);
	return stats->sum != CED_NO_SUM && (stats->nvalues == 0 || !has_huge_floats(stats));
}

static inline void
add_floats(CedAggState *state, const CedAggState *part)
{
	double sum = state->float_sum + part->float_sum;

	if (unlikely(isinf(sum)) && !isinf(state->float_sum) && !isinf(part->float_sum))
		ced_fail(CED_FLOAT_OVERFLOW);
	state->float_sum = sum;
	add_counts(state, part);
}

/* PostgreSQL's mean also sums the squares of the distances, and fails if those overflow. */
static inline void
add_sums(CedAggState *state, const CedAggState *part)
{
	bool is_huge = fabs(state->float_sum) + fabs(part->float_sum) > HUGE_FLOAT;

	add_floats(state, part);
	state->squares += part->squares;
	if (unlikely(is_huge) && isfinite(state->float_sum))
	{
		double gap =
			part->float_sum / (double) part->count * (double) state->count - state->float_sum;

		if (isinf(gap * gap))
		{
			ced_fail_if_ahead();
			state->squares = get_float8_infinity();
		}
	}
}

DEFINE_AGGREGATE(float_sum, READS_FLOATS, float_row, float_run, add_sums, .from_stats = float_stats,
				 .sums_floats = true);

CED_VECTORISED static bool
has_huge_float(const double *floats, int nrows)
{
	int64 huge = 0;

	for (int row = 0; row < nrows; row++)
		huge |= fabs(floats[row]) > HUGE_FLOAT;
	return huge != 0;
}

static bool
may_be_huge(CedAggregate *aggregate, CedScan *scan)
{
	const double *floats;
	CedStats bounds;

	if (aggregate->values->narrow)
		return false;
	if (ced_expr_bounds(scan, aggregate->spec->args[0], &bounds))
		return has_huge_floats(&bounds);
	floats = ced_vector_floats(aggregate->values);
	if (!has_huge_float(floats, scan->nrows))
		return false;

	/* Rows that were not computed hold anything, which must not decide the order of a sum. */
	ced_foreach_row(row, &aggregate->rows)
		if (fabs(floats[row]) > HUGE_FLOAT)
			return true;
	return false;
}

static bool
variance_run(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	const double *floats = ced_vector_floats(aggregate->values);
	double squares[CED_PAGE_ROWS];
	double mean;

	if (!float_run(aggregate, start, end, part))
		return false;
	mean = part->float_sum / (double) part->count;
	for (int row = start; row < end; row++)
		squares[row] = (floats[row] - mean) * (floats[row] - mean);
	part->squares = ced_kernels->sum_floats(squares, &aggregate->rows, start, end);
	return isfinite(part->squares);
}

/* Chan's formula; like PostgreSQL, it makes the variance of infinities NaN. */
static inline void
add_variances(CedAggState *state, const CedAggState *part)
{
	double n1 = (double) state->count;
	double n2 = (double) part->count;
	double gap = state->float_sum / n1 - part->float_sum / n2;
	double squares = state->squares + part->squares + n1 * n2 * gap * gap / (n1 + n2);

	if (isinf(squares))
	{
		if (isfinite(state->float_sum) && isfinite(part->float_sum))
			ced_fail(CED_FLOAT_OVERFLOW);
		squares = get_float8_nan();
	}
	state->squares = squares;
	add_floats(state, part);
}

DEFINE_AGGREGATE(variance, READS_FLOATS, float_row, variance_run, add_variances);

/* Correlations and regressions */

static inline void
regression_add_state(void *to, const void *from)
{
	CedRegression *state = to;
	const CedRegression *part = from;
	double n1 = (double) state->y.count;
	double n2 = (double) part->y.count;

	if (part->y.count <= 0)
		return;
	if (state->y.count == 0)
	{
		*state = *part;
		return;
	}
	state->products += part->products + n1 * n2 / (n1 + n2) *
											(state->x.float_sum / n1 - part->x.float_sum / n2) *
											(state->y.float_sum / n1 - part->y.float_sum / n2);
	add_variances(&state->y, &part->y);
	add_variances(&state->x, &part->x);
}

DEFINE_MERGING(regression, CedRegression)

static inline void
regression_add_row(const CedAggregate *aggregate, int row, void *state)
{
	CedRegression part = {.y.count = 1, .x.count = 1};

	float_row((Row){.real = ced_vector_float(aggregate->values, row)}, &part.y);
	float_row((Row){.real = ced_vector_float(aggregate->times, row)}, &part.x);
	part.products = part.y.squares + part.x.squares;
	regression_add_state(state, &part);
}

/* False if the rows must go one by one. */
static bool
regression_run(CedAggregate *aggregate, int start, int end, CedRegression *part)
{
	CedAggregate of_x = {.rows = aggregate->rows, .values = aggregate->times};
	const double *y = ced_vector_floats(aggregate->values);
	const double *x = ced_vector_floats(aggregate->times);
	double products[CED_PAGE_ROWS];
	double means[2];

	part->y.count = part->x.count = ced_kernels->count(&aggregate->rows, start, end);
	if (part->y.count <= FEW_ROWS || !variance_run(aggregate, start, end, &part->y) ||
		!variance_run(&of_x, start, end, &part->x))
		return false;
	means[0] = part->y.float_sum / (double) part->y.count;
	means[1] = part->x.float_sum / (double) part->x.count;
	for (int row = start; row < end; row++)
		products[row] = (y[row] - means[0]) * (x[row] - means[1]);
	part->products = ced_kernels->sum_floats(products, &aggregate->rows, start, end);
	return isfinite(part->products);
}

static void
regression_add_run(CedAggregate *aggregate, int start, int end, void *state)
{
	CedRegression part;

	if (!ced_rows_empty(&aggregate->rows) && regression_run(aggregate, start, end, &part))
		regression_add_state(state, &part);
	else
		for (int row = ced_rows_next(&aggregate->rows, start); row < end;
			 row = ced_rows_next(&aggregate->rows, row + 1))
			regression_add_row(aggregate, row, state);
}

static void
regression_scatter(CedAggregate *aggregate, const uint32 *groups, char *states, size_t stride)
{
	ced_foreach_row(row, &aggregate->rows)
		regression_add_row(aggregate, row, &states[groups[row] * stride]);
}

static const CedAggFunctions regression = {.state_size = sizeof(CedRegression),
										   .add_run = regression_add_run,
										   .scatter = regression_scatter,
										   .merge = regression_merge,
										   .slide = regression_slide,
										   .pairs_floats = true};

/* Extremes */

static inline void
extreme_row(Row row, CedAggState *part)
{
	part->key = row.key;
}

static inline bool
extreme_run(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	part->key = ced_vector_extreme(aggregate->values, &aggregate->rows, start, end,
								   aggregate->spec->op == CED__AGGREGATE__OP__MAX);
	return true;
}

static bool
extreme_stats(Ced__Aggregate__Op op, const CedStats *stats, CedAggState *state)
{
	state->key = op == CED__AGGREGATE__OP__MAX ? stats->max : stats->min;
	return true;
}

static inline void
keep_least(CedAggState *state, const CedAggState *part)
{
	state->key = Min(state->key, part->key);
	add_counts(state, part);
}

static inline void
keep_greatest(CedAggState *state, const CedAggState *part)
{
	state->key = Max(state->key, part->key);
	add_counts(state, part);
}

DEFINE_AGGREGATE(least, READS_KEYS, extreme_row, extreme_run, keep_least,
				 .from_stats = extreme_stats);
DEFINE_AGGREGATE(greatest, READS_KEYS, extreme_row, extreme_run, keep_greatest,
				 .from_stats = extreme_stats);

/* First and last values */

static inline void
timed_row(Row row, CedAggState *part)
{
	bool isnull = ced_vector_isnull(row.aggregate->values, row.number);

	part->count = isnull ? CED_NULL_VALUE : CED_NULL_VALUE + 1;
	part->key = isnull ? 0 : row.key;
	part->time = ced_vector_integer(row.aggregate->times, row.number);
}

/* Equal times go to the greater value, so that the order of the rows cannot matter. */
static inline bool
wins_tie(const CedAggState *part, const CedAggState *state)
{
	return part->count != state->count ? part->count > state->count : part->key > state->key;
}

static inline void
keep_first(CedAggState *state, const CedAggState *part)
{
	if (part->time != state->time ? part->time < state->time : wins_tie(part, state))
		*state = *part;
}

static inline void
keep_last(CedAggState *state, const CedAggState *part)
{
	if (part->time != state->time ? part->time > state->time : wins_tie(part, state))
		*state = *part;
}

static bool
timed_run(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	int64 time = ced_vector_extreme(aggregate->times, &aggregate->rows, start, end,
									aggregate->spec->op == CED__AGGREGATE__OP__LAST);
	CedRows tied = aggregate->rows;

	ced_filter_range(aggregate->times, time, time, &tied);
	part->count = 0;
	for (int row = ced_rows_next(&tied, start); row < end; row = ced_rows_next(&tied, row + 1))
	{
		CedAggState one;

		timed_row((Row){aggregate, row, ced_vector_key(aggregate->values, row), 0}, &one);
		if (wins_tie(&one, part))
			*part = one;
	}
	return part->count > 0;
}

DEFINE_AGGREGATE(first, READS_KEYS, timed_row, timed_run, keep_first, .takes_nulls = true);
DEFINE_AGGREGATE(last, READS_KEYS, timed_row, timed_run, keep_last, .takes_nulls = true);

/* Trends */

StaticAssertDecl(sizeof(CedTrend) == 48, "the size of a state is part of the protocol");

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

static void
trend_merge(const CedAggregate *aggregate, void *state, const void *other)
{
	Ced__Aggregate__Op op = aggregate->spec->op;
	CedTrend *trend = state;
	const CedTrend *part = other;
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

/* Returns the row at which the readings cease to be in order, or "end". */
static pg_attribute_always_inline int
follow_trend(Ced__Aggregate__Op op, CedAggregate *aggregate, int row, int end, CedTrend *result)
{
	const int64 *times = ced_vector_keys(aggregate->times);
	const double *values = aggregate->readings;
	CedTrend trend = {.count = 1, .first = {times[row], values[row]}};
	CedWalk walk = {.last = trend.first};

	while (++row < end)
	{
		CedReading next = {times[row], values[row]};

		if (!ced_bit_test(aggregate->rows.words, row))
			continue;
		if (unlikely(ced_reading_precedes(next, walk.last)))
			break;
		ced_walk_step(op, &walk, next);
		trend.count++;
	}
	ced_trend_add_walk(op, &trend, &walk);
	*result = trend;
	return row;
}

static void
trend_add_run(CedAggregate *aggregate, int start, int end, void *state)
{
	Ced__Aggregate__Op op = aggregate->spec->op;

	for (int row = ced_rows_next(&aggregate->rows, start); row < end;)
	{
		CedTrend part;

		/* One loop for each operation */
		if (op == CED__AGGREGATE__OP__INCREASE)
			row = follow_trend(CED__AGGREGATE__OP__INCREASE, aggregate, row, end, &part);
		else if (op == CED__AGGREGATE__OP__DURATION)
			row = follow_trend(CED__AGGREGATE__OP__DURATION, aggregate, row, end, &part);
		else
			row = follow_trend(CED__AGGREGATE__OP__TIME_WEIGHTED, aggregate, row, end, &part);
		trend_merge(aggregate, state, &part);
	}
}

static void
trend_scatter(CedAggregate *aggregate, const uint32 *groups, char *states, size_t stride)
{
	Ced__Aggregate__Op op = aggregate->spec->op;
	const int64 *times = ced_vector_keys(aggregate->times);

	ced_foreach_row(row, &aggregate->rows)
	{
		CedTrend *state = (CedTrend *) &states[groups[row] * stride];
		CedReading next = {times[row], aggregate->readings[row]};

		if (likely(state->count > 0 && next.time > state->last.time))
		{
			ced_trend_extend(op, state, next);
			state->count++;
		}
		else
			trend_merge(aggregate, state, &(CedTrend){.count = 1, .first = next, .last = next});
	}
}

static const CedAggFunctions trend = {.state_size = sizeof(CedTrend),
									  .add_run = trend_add_run,
									  .scatter = trend_scatter,
									  .merge = trend_merge,
									  .is_trend = true};

static const double *
load_readings(CedAggregate *aggregate, CedScan *scan)
{
	const int64 *truths;
	double *readings;

	if (aggregate->values->kind == CED_FLOAT)
		return ced_vector_floats(aggregate->values);
	if (aggregate->truths == NULL)
		aggregate->truths = MemoryContextAlloc(scan->context, CED_PAGE_ROWS * sizeof(double));
	truths = ced_vector_keys(aggregate->values);
	readings = aggregate->truths;
	for (int row = 0, nrows = scan->nrows; row < nrows; row++)
		readings[row] = (int32) truths[row] & 1; /* a form that SSE2 can vectorize */
	return readings;
}

/* Every aggregate of the engine.  A second argument is a time, unless it pairs floats. */
static const struct
{
	size_t nargs;
	const CedAggFunctions *by_kind[CED_BYTES + 1]; /* for integers, floats and strings */
} aggregates[] = {
	[CED__AGGREGATE__OP__COUNT_ROWS] = {0, {&count}},
	[CED__AGGREGATE__OP__COUNT] = {1, {&count, &count, &count}},
	[CED__AGGREGATE__OP__SUM] = {1, {&integer_sum, &float_sum}},
	[CED__AGGREGATE__OP__MIN] = {1, {&least, &least}},
	[CED__AGGREGATE__OP__MAX] = {1, {&greatest, &greatest}},
	[CED__AGGREGATE__OP__VARIANCE] = {1, {NULL, &variance}},
	[CED__AGGREGATE__OP__FIRST] = {2, {&first, &first}},
	[CED__AGGREGATE__OP__LAST] = {2, {&last, &last}},
	[CED__AGGREGATE__OP__INCREASE] = {2, {NULL, &trend}},
	[CED__AGGREGATE__OP__TIME_WEIGHTED] = {2, {NULL, &trend}},
	[CED__AGGREGATE__OP__DURATION] = {2, {&trend}},
	[CED__AGGREGATE__OP__REGRESSION] = {2, {NULL, &regression}},
};

const CedAggFunctions *
ced_aggregate_for(Ced__Aggregate__Op op, Oid type)
{
	return aggregates[op].by_kind[ced_type_kind(type)];
}

const CedAggFunctions *
ced_aggregate_functions(const Ced__Aggregate *aggregate, Ced__Expr *const *exprs)
{
	const uint32 *args = aggregate->args;
	size_t nargs = aggregate->n_args;
	size_t op = aggregate->op;
	const CedAggFunctions *functions;

	if (op >= lengthof(aggregates) || nargs != aggregates[op].nargs)
		return NULL;
	functions = ced_aggregate_for(op, nargs > 0 ? exprs[args[0]]->type : INT8OID);
	if (functions != NULL && nargs > 1 &&
		ced_type_kind(exprs[args[1]]->type) != (functions->pairs_floats ? CED_FLOAT : CED_INTEGER))
		return NULL;
	return functions;
}

bool
ced_aggregate_from_stats(const CedAggregate *aggregate, CedScan *scan, void *result)
{
	CedAggState *state = result;
	const Ced__Aggregate *spec = aggregate->spec;
	CedVerdict verdict = spec->n_filter > 0 ? ced_filter_judge(scan, spec->filter[0]) : CED_ALL;
	const CedStats *stats;

	if (aggregate->functions->state_size != sizeof(CedAggState))
		return false;
	*state = (CedAggState){.count = verdict == CED_ALL ? scan->nrows : 0};
	if (verdict != CED_ALL || spec->op == CED__AGGREGATE__OP__COUNT_ROWS)
		return verdict != CED_SOME;
	stats = ced_expr_stats(scan, spec->args[0]);
	if (stats == NULL || aggregate->functions->from_stats == NULL)
		return false;
	state->count = stats->nvalues;
	return aggregate->functions->from_stats(spec->op, stats, state);
}

void
ced_aggregate_load(CedAggregate *aggregate, CedScan *scan)
{
	const Ced__Aggregate *spec = aggregate->spec;

	aggregate->rows = scan->keep;
	if (spec->n_filter > 0)
		ced_filter_apply(scan, spec->filter[0], &aggregate->rows);
	if (spec->n_args == 0 || ced_rows_empty(&aggregate->rows))
		return;
	if (spec->op == CED__AGGREGATE__OP__COUNT)
	{
		const CedStats *stats = ced_expr_stats(scan, spec->args[0]);

		if (stats != NULL && stats->nvalues == (uint32) scan->nrows)
			return;
	}

	aggregate->values = ced_expr_evaluate(scan, spec->args[0], &aggregate->rows);
	if (spec->n_args > 1)
	{
		aggregate->times = ced_expr_evaluate(scan, spec->args[1], &aggregate->rows);
		ced_rows_intersect(&aggregate->rows, &aggregate->times->valid);
	}
	if (!aggregate->functions->takes_nulls)
		ced_rows_intersect(&aggregate->rows, &aggregate->values->valid);
	if (aggregate->functions->sums_floats)
		aggregate->may_be_huge = may_be_huge(aggregate, scan);
	if (aggregate->functions->is_trend)
		aggregate->readings = load_readings(aggregate, scan);
}
