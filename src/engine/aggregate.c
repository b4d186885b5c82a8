/*
 * aggregate.c
 *		Turns statistics and runs of rows into partial states, and merges them.
 *
 * Every input becomes a small state of its own first, so one merge function
 * serves pages, chunks, spilled groups, other processes and the cloud.
 */
#include "postgres.h"

#include "utils/float.h"

#include "engine/aggregate.h"
#include "engine/expr.h"
#include "engine/filter.h"

void
ced_aggregate_init(CedAggregate *aggregate, const Ced__ScanSpec *spec, int number)
{
	aggregate->spec = spec->aggregates[number];
	aggregate->kind = aggregate->spec->n_args > 0
						  ? ced_type_kind(spec->exprs[aggregate->spec->args[0]]->type)
						  : CED_INTEGER;
}

/* Chan's formula; like PostgreSQL, it makes the variance of infinities NaN. */
static void
merge_variance(CedAggState *state, const CedAggState *part)
{
	double n1 = (double) state->count;
	double n2 = (double) part->count;
	double gap = state->float_sum / n1 - part->float_sum / n2;
	double squares = state->squares + part->squares + n1 * n2 * gap * gap / (n1 + n2);

	if (isinf(squares))
	{
		if (isfinite(state->float_sum) && isfinite(part->float_sum))
			float_overflow_error();
		squares = get_float8_nan();
	}
	state->squares = squares;
	state->float_sum = float8_pl(state->float_sum, part->float_sum);
}

/* Equal times go to the greater value, so that the order of the rows cannot matter. */
static bool
is_preferred(Ced__Aggregate__Op op, const CedAggState *part, const CedAggState *state)
{
	if (part->time != state->time)
		return (part->time > state->time) == (op == CED__AGGREGATE__OP__LAST);
	return part->count != state->count ? part->count > state->count : part->key > state->key;
}

static pg_attribute_always_inline void
merge(const CedAggregate *aggregate, CedAggState *state, const CedAggState *part)
{
	if (part->count <= 0)
		return;
	if (state->count == 0)
	{
		*state = *part;
		return;
	}
	switch (aggregate->spec->op)
	{
		case CED__AGGREGATE__OP__SUM:
			if (aggregate->kind == CED_FLOAT)
				state->float_sum = float8_pl(state->float_sum, part->float_sum);
			else
				state->integer_sum = (int128) ((uint128) state->integer_sum + part->integer_sum);
			break;
		case CED__AGGREGATE__OP__MIN:
			state->key = Min(state->key, part->key);
			break;
		case CED__AGGREGATE__OP__MAX:
			state->key = Max(state->key, part->key);
			break;
		case CED__AGGREGATE__OP__VARIANCE:
			merge_variance(state, part);
			break;
		case CED__AGGREGATE__OP__FIRST:
		case CED__AGGREGATE__OP__LAST:
			if (is_preferred(aggregate->spec->op, part, state))
				*state = *part;
			return;
		default:
			break;
	}
	state->count = (int64) ((uint64) state->count + part->count);
}

void
ced_aggregate_merge(const CedAggregate *aggregate, CedAggState *state, const CedAggState *part)
{
	merge(aggregate, state, part);
}

bool
ced_aggregate_from_stats(const CedAggregate *aggregate, CedScan *scan, CedAggState *state)
{
	const Ced__Aggregate *spec = aggregate->spec;
	CedVerdict verdict = spec->n_filter > 0 ? ced_filter_judge(scan, spec->filter[0]) : CED_ALL;
	const CedStats *stats;

	*state = (CedAggState){.count = verdict == CED_ALL ? scan->nrows : 0};
	if (verdict != CED_ALL || spec->op == CED__AGGREGATE__OP__COUNT_ROWS)
		return verdict != CED_SOME;
	stats = ced_expr_stats(scan, spec->args[0]);
	if (stats == NULL)
		return false;

	state->count = stats->nvalues;
	switch (spec->op)
	{
		case CED__AGGREGATE__OP__COUNT:
			return true;
		case CED__AGGREGATE__OP__SUM:
			if (aggregate->kind == CED_FLOAT)
				state->float_sum = ced_bits_float(stats->sum);
			else
				state->integer_sum = stats->sum;
			return stats->sum != CED_NO_SUM;
		case CED__AGGREGATE__OP__MIN:
		case CED__AGGREGATE__OP__MAX:
			state->key = spec->op == CED__AGGREGATE__OP__MIN ? stats->min : stats->max;
			return true;
		default:
			return false;
	}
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
		aggregate->times = ced_expr_evaluate(scan, spec->args[1], &aggregate->rows);
	ced_rows_intersect(&aggregate->rows,
					   spec->n_args > 1 ? &aggregate->times->valid : &aggregate->values->valid);
}

static pg_attribute_always_inline void
add_row(const CedAggregate *aggregate, int row, CedAggState *state)
{
	const CedVector *values = aggregate->values;
	CedAggState part = {.count = 1};

	switch (aggregate->spec->op)
	{
		case CED__AGGREGATE__OP__SUM:
		case CED__AGGREGATE__OP__VARIANCE:
			if (aggregate->kind == CED_INTEGER)
				part.integer_sum = ced_vector_integer(values, row);
			else
			{
				part.float_sum = ced_vector_float(values, row);
				part.squares = part.float_sum - part.float_sum; /* NaN unless finite */
			}
			break;
		case CED__AGGREGATE__OP__MIN:
		case CED__AGGREGATE__OP__MAX:
			part.key = ced_vector_key(values, row);
			break;
		case CED__AGGREGATE__OP__FIRST:
		case CED__AGGREGATE__OP__LAST:
			part.time = ced_vector_integer(aggregate->times, row);
			if (!ced_vector_isnull(values, row))
			{
				part.count = CED_NULL_VALUE + 1;
				part.key = ced_vector_key(values, row);
			}
			break;
		default:
			break;
	}
	merge(aggregate, state, &part);
}

/* False if the result is not finite: only a look at each row tells whether that is an error. */
static bool
sum_floats(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	const double *floats = ced_vector_floats(aggregate->values);

	part->float_sum = ced_kernels->sum_floats(floats, &aggregate->rows, start, end);
	if (aggregate->spec->op == CED__AGGREGATE__OP__VARIANCE)
	{
		double mean = part->float_sum / (double) part->count;
		double squares[CED_PAGE_ROWS];

		for (int row = start; row < end; row++)
			squares[row] = (floats[row] - mean) * (floats[row] - mean);
		part->squares = ced_kernels->sum_floats(squares, &aggregate->rows, start, end);
	}
	return isfinite(part->float_sum) && isfinite(part->squares);
}

/* Completes a state that has its count, unless the rows must be added one by one. */
static bool
summarize_run(CedAggregate *aggregate, int start, int end, CedAggState *part)
{
	CedVector *values = aggregate->values;

	switch (aggregate->spec->op)
	{
		case CED__AGGREGATE__OP__COUNT_ROWS:
		case CED__AGGREGATE__OP__COUNT:
			return true;
		case CED__AGGREGATE__OP__SUM:
		case CED__AGGREGATE__OP__VARIANCE:
			if (aggregate->kind == CED_FLOAT)
				return sum_floats(aggregate, start, end, part);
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
		case CED__AGGREGATE__OP__MIN:
		case CED__AGGREGATE__OP__MAX:
			part->key = ced_vector_extreme(values, &aggregate->rows, start, end,
										   aggregate->spec->op == CED__AGGREGATE__OP__MAX);
			return true;
		default:
			return false;
	}
}

void
ced_aggregate_add_run(CedAggregate *aggregate, int start, int end, CedAggState *state)
{
	/* A kernel takes as long to start as this many rows take one by one. */
	const int few_rows = 4;
	const CedRows *rows = &aggregate->rows;
	CedRows winners;

	if (end - start > few_rows)
	{
		CedAggState part = {.count = ced_kernels->count(rows, start, end)};

		if (part.count > few_rows && summarize_run(aggregate, start, end, &part))
		{
			merge(aggregate, state, &part);
			return;
		}
		if (part.count > few_rows && aggregate->spec->n_args > 1)
		{
			int64 time = ced_vector_extreme(aggregate->times, rows, start, end,
											aggregate->spec->op == CED__AGGREGATE__OP__LAST);

			winners = *rows;
			ced_filter_range(aggregate->times, time, time, &winners);
			rows = &winners;
		}
	}
	for (int row = ced_rows_next(rows, start); row < end; row = ced_rows_next(rows, row + 1))
		add_row(aggregate, row, state);
}

static pg_attribute_always_inline void
scatter(CedAggregate *aggregate, Ced__Aggregate__Op op, CedKind kind, const uint32 *groups,
		CedAggState *states, size_t stride)
{
	bool sums_floats = op == CED__AGGREGATE__OP__SUM && kind == CED_FLOAT;
	const double *floats = sums_floats ? ced_vector_floats(aggregate->values) : NULL;
	const int64 *keys =
		sums_floats || op == CED__AGGREGATE__OP__COUNT ? NULL : ced_vector_keys(aggregate->values);

	ced_foreach_row(row, &aggregate->rows)
	{
		CedAggState *state = &states[groups[row] * stride];

		if (unlikely(state->count == 0))
		{
			add_row(aggregate, row, state);
			continue;
		}
		state->count = (int64) ((uint64) state->count + 1);
		if (sums_floats)
			state->float_sum = float8_pl(state->float_sum, floats[row]);
		else if (op == CED__AGGREGATE__OP__SUM)
			state->integer_sum = (int128) ((uint128) state->integer_sum + keys[row]);
		else if (op == CED__AGGREGATE__OP__MIN)
			state->key = Min(state->key, keys[row]);
		else if (op == CED__AGGREGATE__OP__MAX)
			state->key = Max(state->key, keys[row]);
	}
}

void
ced_aggregate_scatter(CedAggregate *aggregate, const uint32 *groups, CedAggState *states,
					  size_t stride)
{
	Ced__Aggregate__Op op = aggregate->spec->op;

	if (ced_rows_empty(&aggregate->rows))
		return;
	if (op == CED__AGGREGATE__OP__COUNT || op == CED__AGGREGATE__OP__COUNT_ROWS)
		scatter(aggregate, CED__AGGREGATE__OP__COUNT, CED_INTEGER, groups, states, stride);
	else if (op == CED__AGGREGATE__OP__SUM && aggregate->kind == CED_FLOAT)
		scatter(aggregate, CED__AGGREGATE__OP__SUM, CED_FLOAT, groups, states, stride);
	else if (op == CED__AGGREGATE__OP__SUM)
		scatter(aggregate, CED__AGGREGATE__OP__SUM, CED_INTEGER, groups, states, stride);
	else if (op == CED__AGGREGATE__OP__MIN)
		scatter(aggregate, CED__AGGREGATE__OP__MIN, CED_INTEGER, groups, states, stride);
	else if (op == CED__AGGREGATE__OP__MAX)
		scatter(aggregate, CED__AGGREGATE__OP__MAX, CED_INTEGER, groups, states, stride);
	else
		ced_foreach_row(row, &aggregate->rows)
			add_row(aggregate, row, &states[groups[row] * stride]);
}
