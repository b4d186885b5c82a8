/*
 * answers.c
 *		The engine's answers, against those of a loop that takes one row at a time.
 *
 * An input is a byte of options, a byte that picks a prepared segment, and the
 * choices for sample_spec().  The loop knows no statistics, offsets or runs.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "driver.h"
#include "engine/group_stream.h"

#define PREPARED_SEGMENTS 64

/* Options */
#define GROUPED 0x01
#define DELETIONS 0x02
#define NEAR_DATA 0x04 /* move the bounds of ranges next to values that occur */

typedef struct Prepared
{
	StringInfoData bytes;
	CedBatch *rows; /* in the segment's order */
} Prepared;

typedef struct Value
{
	bool isnull;
	int64 number;
	const bytea *entry;
} Value;

typedef struct Tally
{
	CedAggState state;
	double magnitudes; /* of a float sum's terms, which bound its rounding error */
	long double sum;
	long double sum_of_squares;
} Tally;

typedef struct Trial
{
	Ced__ScanSpec *spec;
	const Prepared *prepared;
	uint32 nrows;
	uint64 *deleted;

	bool *matches;
	uint32 *group_of; /* by matching row: its group, or under a limit its series */
	CedDictionaryBuilder keys;
	Tally *tallies;	   /* by group, then aggregate */
	bool may_overflow; /* depending on the order of a float sum */
} Trial;

static Prepared prepared[PREPARED_SEGMENTS];

static CedBatch *
read_back(StringInfo bytes)
{
	CedSegment *segment = fuzz_open_segment(bytes->data, bytes->len, false);
	CedBatch *batch = ced_batch_create(SAMPLE_COLUMNS, sample_types);
	int nrows = (int) segment->footer->rows;

	ced_batch_reserve(batch, nrows);
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
	{
		CedColumnReader *reader = ced_segment_column(segment, i, sample_types[i]);
		CedVector *vector = ced_vector_create(CurrentMemoryContext, sample_types[i]);
		CedRows all;

		for (batch->nrows = 0; batch->nrows < (uint32) nrows; batch->nrows += vector->nrows)
		{
			ced_column_read_page(reader, (int) batch->nrows / CED_PAGE_ROWS, vector);
			ced_rows_fill(&all, vector->nrows);
			ced_batch_copy_vector(batch, i, vector, &all);
		}
	}
	return batch;
}

void
target_setup(Random *random)
{
	for (int i = 0; i < PREPARED_SEGMENTS; i++)
	{
		CedLayout layout = sample_layout(random);
		int nrows = i % 4 == 0 ? CED_PAGE_ROWS + 1 + 36 * i : 1 + 4 * i;

		initStringInfo(&prepared[i].bytes);
		ced_segment_write(&prepared[i].bytes, sample_batch(random, SAMPLE_COLUMNS, nrows), &layout);
		prepared[i].rows = read_back(&prepared[i].bytes);
	}
	for (int i = 0; i < 300; i++)
	{
		StringInfoData seed;

		initStringInfo(&seed);
		while (seed.len < 100)
			appendStringInfoChar(&seed, (char) random_bits(random));
		fuzz_add_seed(&seed);
	}
}

/* One row at a time */

static bytea *
make_bytea(ProtobufCBinaryData data)
{
	bytea *result = palloc(VARHDRSZ + data.len);

	SET_VARSIZE(result, VARHDRSZ + data.len);
	memcpy(VARDATA(result), data.data, data.len);
	return result;
}

static Value
column_value(const Trial *trial, uint32 number, uint32 row)
{
	const Ced__Value *fill = trial->spec->columns[number]->fill;
	const CedBatchColumn *column;

	if (number >= SAMPLE_COLUMNS)
	{
		if (fill == NULL || fill->is_null)
			return (Value){.isnull = true};
		return (Value){false, fill->number, fill->data.len > 0 ? make_bytea(fill->data) : NULL};
	}
	column = &trial->prepared->rows->columns[number];
	if (column->nulls[row] || column->kind != CED_BYTES)
		return (Value){column->nulls[row], column->numbers[row], NULL};
	return (Value){.entry =
					   ced_dictionary_entry(&column->strings.dictionary, column->numbers[row])};
}

static int64
integer_operation(const Ced__Expr *expr, int128 a, int128 b)
{
	int bits = expr->type == INT2OID ? 16 : (expr->type == INT4OID ? 32 : 64);
	int128 divisor = b == 0 ? 1 : b;
	int128 results[] = {[CED__EXPR__OP__CAST] = a,
						a + b,
						a - b,
						a * b,
						a / divisor,
						a % divisor,
						a < 0 ? -a : a,
						-a};
	int128 result = results[expr->op];

	if (b == 0 && (expr->op == CED__EXPR__OP__DIVIDE || expr->op == CED__EXPR__OP__MODULO))
		float_zero_divide_error();
	if (result >> (bits - 1) != 0 && result >> (bits - 1) != -1)
		float_overflow_error();
	return (int64) result;
}

static double
float_operation(const Ced__Expr *expr, double a, double b)
{
	static float4 (*const singles[])(float4, float4) = {float4_pl, float4_mi, float4_mul,
														float4_div};
	static float8 (*const doubles[])(float8, float8) = {float8_pl, float8_mi, float8_mul,
														float8_div};

	if (expr->n_args == 1)
		return expr->op == CED__EXPR__OP__CAST ? a
											   : (expr->op == CED__EXPR__OP__ABS ? fabs(a) : -a);
	if (expr->type == FLOAT4OID)
		return singles[expr->op - CED__EXPR__OP__ADD]((float) a, (float) b);
	return doubles[expr->op - CED__EXPR__OP__ADD](a, b);
}

static CedKind
kind_of(const Trial *trial, uint32 expr)
{
	return ced_type_kind(trial->spec->exprs[expr]->type);
}

static Value
evaluate(const Trial *trial, uint32 number, uint32 row)
{
	const Ced__Expr *expr = trial->spec->exprs[number];
	Value a;
	Value b;

	if (expr->op == CED__EXPR__OP__COLUMN)
		return column_value(trial, expr->column, row);
	if (expr->op == CED__EXPR__OP__CONSTANT)
		return (Value){expr->constant->is_null, expr->constant->number, NULL};
	a = evaluate(trial, expr->args[0], row);
	b = expr->n_args > 1 ? evaluate(trial, expr->args[1], row) : a;
	if (a.isnull || b.isnull)
		return (Value){.isnull = true};
	if (kind_of(trial, number) == CED_INTEGER)
		a.number = integer_operation(expr, a.number, b.number);
	else if (kind_of(trial, expr->args[0]) == CED_INTEGER)
		a.number = ced_float_bits(expr->type == FLOAT4OID ? (float) a.number : (double) a.number);
	else
		a.number = ced_float_bits(
			float_operation(expr, ced_bits_float(a.number), ced_bits_float(b.number)));
	return a;
}

static int64
key_of(CedKind kind, int64 number)
{
	return kind == CED_FLOAT ? ced_float_key(ced_bits_float(number)) : number;
}

/* As key_of(), but -0 equals 0. */
static int64
equality_key(CedKind kind, int64 number)
{
	return key_of(kind, kind == CED_FLOAT && number == PG_INT64_MIN ? 0 : number);
}

static bool
string_matches(const Ced__Predicate *predicate, const bytea *entry)
{
	bool found = false;

	for (size_t i = 0; i < predicate->n_strings; i++)
	{
		bytea *string = make_bytea(predicate->strings[i]);

		if (predicate->op == CED__PREDICATE__OP__LIKE)
			found = DatumGetBool(
				DirectFunctionCall2(bytealike, PointerGetDatum(entry), PointerGetDatum(string)));
		else if (VARSIZE(string) == VARSIZE(entry) && memcmp(string, entry, VARSIZE(entry)) == 0)
			found = true;
		pfree(string);
	}
	return found != (predicate->negated != 0);
}

static bool
leaf_selects(const Trial *trial, const Ced__Predicate *predicate, uint32 row)
{
	CedKind kind = kind_of(trial, predicate->args[0]);
	Value a = evaluate(trial, predicate->args[0], row);
	Value b = predicate->n_args > 1 ? evaluate(trial, predicate->args[1], row) : a;

	if (a.isnull || b.isnull)
		return false;
	switch (predicate->op)
	{
		case CED__PREDICATE__OP__NOT_NULL:
			return true;
		case CED__PREDICATE__OP__RANGES:
			for (size_t i = 0; i < predicate->n_bounds; i += 2)
				if (key_of(kind, a.number) >= predicate->bounds[i] &&
					key_of(kind, a.number) <= predicate->bounds[i + 1])
					return true;
			return false;
		case CED__PREDICATE__OP__COMPARE:
			a.number = equality_key(kind, a.number);
			b.number = equality_key(kind, b.number);
			return predicate->outcomes &
				   (a.number < b.number ? CED_LESS
										: (a.number > b.number ? CED_GREATER : CED_EQUAL));
		default:
			return a.entry != NULL && string_matches(predicate, a.entry);
	}
}

static bool
selects(const Trial *trial, uint32 number, uint32 row)
{
	const Ced__Predicate *predicate = trial->spec->predicates[number];
	bool is_or = predicate->op == CED__PREDICATE__OP__OR;

	if (predicate->op == CED__PREDICATE__OP__UNLESS)
		return !selects(trial, predicate->args[0], row);
	if (!is_or && predicate->op != CED__PREDICATE__OP__AND)
		return leaf_selects(trial, predicate, row);
	for (size_t i = 0; i < predicate->n_args; i++)
		if (selects(trial, predicate->args[i], row) == is_or)
			return is_or;
	return !is_or;
}

static void
append_key(StringInfo key, CedKind kind, Value value, const Ced__Window *window_spec)
{
	CedWindow window;

	if (value.isnull)
		ced_key_append_null(key);
	else if (kind == CED_BYTES)
		ced_key_append_entry(key, value.entry);
	else if (window_spec == NULL)
		ced_key_append_number(key, equality_key(kind, value.number));
	else
	{
		ced_window_init(&window, window_spec);
		ced_key_append_number(key, ced_window_label(&window, value.number));
	}
}

static void
tally_first_or_last(bool last, Value value, int64 time, CedAggState *state)
{
	CedAggState row = {.count = CED_NULL_VALUE + !value.isnull};
	bool better = last ? time > state->time : time < state->time;

	row.key = value.isnull ? 0 : value.number;
	row.time = time;
	if (time == state->time)
		better = row.count > state->count || (row.count == state->count && row.key > state->key);
	if (state->count == 0 || better)
		*state = row;
}

static void
tally_row(Trial *trial, const Ced__Aggregate *aggregate, uint32 row, Tally *tally)
{
	CedKind kind = aggregate->n_args > 0 ? kind_of(trial, aggregate->args[0]) : CED_INTEGER;
	CedAggState *state = &tally->state;
	Value value = aggregate->n_args > 0 ? evaluate(trial, aggregate->args[0], row) : (Value){0};
	double real = ced_bits_float(value.number);

	value.number = key_of(kind, value.number);
	if (aggregate->n_args > 1)
	{
		Value time = evaluate(trial, aggregate->args[1], row);

		if (!time.isnull)
			tally_first_or_last(aggregate->op == CED__AGGREGATE__OP__LAST, value, time.number,
								state);
		return;
	}
	if (value.isnull)
		return;
	if (aggregate->op == CED__AGGREGATE__OP__MIN)
		state->key = state->count == 0 ? value.number : Min(state->key, value.number);
	else if (aggregate->op == CED__AGGREGATE__OP__MAX)
		state->key = state->count == 0 ? value.number : Max(state->key, value.number);
	else if (kind == CED_INTEGER)
		state->integer_sum += value.number;
	else if (aggregate->op != CED__AGGREGATE__OP__COUNT)
	{
		tally->sum += real;
		tally->sum_of_squares += (long double) real * real;
		tally->magnitudes += fabs(real);
		trial->may_overflow |= isfinite(real) && fabs(real) > 1e140;
	}
	state->count++;
}

static void
work_out_answer(void *arg)
{
	Trial *trial = arg;
	const Ced__ScanSpec *spec = trial->spec;
	StringInfoData key;

	initStringInfo(&key);
	for (uint32 row = 0; row < trial->nrows; row++)
	{
		trial->matches[row] = (trial->deleted == NULL || !ced_bit_test(trial->deleted, row)) &&
							  (spec->n_filter == 0 || selects(trial, spec->filter[0], row));
		if (!trial->matches[row])
			continue;
		resetStringInfo(&key);
		for (size_t i = 0; i < spec->n_keys; i++)
			append_key(&key, kind_of(trial, spec->keys[i]->expr),
					   evaluate(trial, spec->keys[i]->expr, row), spec->keys[i]->window);
		for (size_t i = 0; spec->limit != NULL && i < spec->limit->n_series; i++)
			append_key(&key, ced_type_kind(sample_types[spec->limit->series[i]]),
					   column_value(trial, spec->limit->series[i], row), NULL);
		trial->group_of[row] = ced_dictionary_add(&trial->keys, key.data, key.len);
		for (size_t i = 0; i < spec->n_aggregates; i++)
			if (spec->aggregates[i]->n_filter == 0 ||
				selects(trial, spec->aggregates[i]->filter[0], row))
				tally_row(trial, spec->aggregates[i], row,
						  &trial->tallies[trial->group_of[row] * spec->n_aggregates + i]);
	}
}

/* The engine */

/* Whether enough returned rows of the same series come before "row" to leave it out. */
static bool
is_outranked(const Trial *trial, const uint32 *returned, uint32 nreturned, uint32 row)
{
	const Ced__Limit *limit = trial->spec->limit;
	const int64 *times = trial->prepared->rows->columns[CED_TIME_COLUMN].numbers;
	uint32 count = 0;

	for (uint32 i = 0; i < nreturned && count < limit->count; i++)
		if (trial->group_of[returned[i]] == trial->group_of[row])
			count += times[returned[i]] == times[row]
						 ? !limit->keep_ties
						 : (times[returned[i]] > times[row]) == (limit->newest_first != 0);
	return count == limit->count;
}

static void
check_rows(Trial *trial, CedScan *scan)
{
	uint32 *returned = palloc(trial->nrows * sizeof(uint32));
	uint32 nreturned = 0;

	for (int step = 0; step < scan->segment->nchunks; step++)
		for (ced_scan_enter_chunk(scan, step); ced_scan_next_page(scan);)
			ced_foreach_row(row, &scan->keep)
			{
				FUZZ_REQUIRE(trial->matches[scan->first_row + row]);
				trial->matches[scan->first_row + row] = false;
				returned[nreturned++] = scan->first_row + row;
			}
	for (uint32 row = 0; row < trial->nrows; row++)
		if (trial->matches[row])
			FUZZ_REQUIRE(trial->spec->limit != NULL &&
						 is_outranked(trial, returned, nreturned, row));
}

static void
check_float_state(const Ced__Aggregate *aggregate, const CedAggState *state, const Tally *tally)
{
	long double squares = tally->sum_of_squares - tally->sum * tally->sum / state->count;
	bool variance = aggregate->op == CED__AGGREGATE__OP__VARIANCE;

	if (!isfinite(tally->magnitudes))
	{
		FUZZ_REQUIRE(ced_float_key(state->float_sum) == ced_float_key((double) tally->sum));
		FUZZ_REQUIRE(!variance || isnan(state->squares));
		return;
	}
	FUZZ_REQUIRE(fabsl(state->float_sum - tally->sum) <= tally->magnitudes * 1e-11L);
	FUZZ_REQUIRE(!variance ||
				 fabsl(state->squares - squares) <= tally->sum_of_squares * 1e-10L + 1e-300L);
}

static void
check_state(const Trial *trial, const Ced__Aggregate *aggregate, const CedAggState *state,
			const Tally *tally)
{
	FUZZ_REQUIRE(state->count == tally->state.count);
	if (state->count == 0 || aggregate->op <= CED__AGGREGATE__OP__COUNT)
		return;
	if (aggregate->op == CED__AGGREGATE__OP__MIN || aggregate->op == CED__AGGREGATE__OP__MAX)
		FUZZ_REQUIRE(state->key == tally->state.key);
	else if (aggregate->n_args > 1)
		FUZZ_REQUIRE(state->key == tally->state.key && state->time == tally->state.time);
	else if (kind_of(trial, aggregate->args[0]) == CED_INTEGER)
		FUZZ_REQUIRE(state->integer_sum == tally->state.integer_sum);
	else if (!trial->may_overflow)
		check_float_state(aggregate, state, tally);
}

static void
check_groups(Trial *trial, CedScan *scan)
{
	const Ced__ScanSpec *spec = trial->spec;
	CedGroupStream *grouping = ced_group_stream_create(scan, false, &(CedSorter){0});
	CedRecord *record = grouping->record;
	uint32 ngroups = trial->keys.dictionary.count;
	bool *seen = palloc0(ngroups);

	for (int step = 0; step < scan->segment->nchunks; step++)
	{
		int64 earliest = ced_scan_earliest_time(scan, step);

		if (ced_scan_enter_chunk(scan, step))
			while (!ced_group_stream_add_chunk(grouping))
				ced_group_stream_advance(grouping, earliest);
		ced_group_stream_advance(grouping, ced_scan_earliest_time(scan, step + 1));
	}
	while (ced_group_stream_drain(grouping))
		;
	for (CedCursor in = {grouping->out.data, grouping->out.len, "the groups"}; in.left > 0;)
	{
		uint32 group;

		ced_record_read(record, &in);
		group = ced_dictionary_add(&trial->keys, record->key, record->key_length);
		FUZZ_REQUIRE(group < ngroups && !seen[group]);
		seen[group] = true;
		for (size_t i = 0; i < spec->n_aggregates; i++)
			check_state(trial, spec->aggregates[i], ced_record_state(record, i),
						&trial->tallies[group * spec->n_aggregates + i]);
	}
	FUZZ_REQUIRE(memchr(seen, false, ngroups) == NULL);
}

static void
check_engine(void *arg)
{
	Trial *trial = arg;
	const StringInfoData *bytes = &trial->prepared->bytes;
	const int64 *times = trial->prepared->rows->columns[CED_TIME_COLUMN].numbers;
	int32 *column_map = palloc(trial->spec->n_columns * sizeof(int32));
	CedScan *scan = ced_scan_create(trial->spec);
	int64 low;
	int64 high;

	ced_spec_time_bounds(trial->spec, &low, &high);
	for (uint32 row = 0; row < trial->nrows; row++)
		if (trial->matches[row])
			FUZZ_REQUIRE(times[row] >= low && times[row] <= high &&
						 ced_scan_judge_times(scan, times[row], times[row]) != CED_NONE);

	for (size_t i = 0; i < trial->spec->n_columns; i++)
		column_map[i] = i < SAMPLE_COLUMNS ? (int32) i : -1;
	ced_scan_bind(scan, fuzz_open_segment(bytes->data, bytes->len, true), column_map,
				  trial->deleted);
	if (trial->spec->grouped)
		check_groups(trial, scan);
	else
		check_rows(trial, scan);
}

static int
compare_keys(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static void
move_bounds_near_data(const Trial *trial, Ced__Predicate *predicate, Random *random)
{
	const Ced__Expr *expr = trial->spec->exprs[predicate->args[0]];

	for (size_t i = 0; i < predicate->n_bounds; i++)
	{
		Value value = column_value(trial, expr->column, random_below(random, trial->nrows));
		uint64 key = key_of(ced_type_kind(expr->type), value.number);

		predicate->bounds[i] = (int64) (key + random_below(random, 3) - 1);
	}
	qsort(predicate->bounds, predicate->n_bounds, sizeof(int64), compare_keys);
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	uint8 options = *ced_cursor_take(&in, 1);
	Trial trial = {.prepared = &prepared[(uint8) *ced_cursor_take(&in, 1) % PREPARED_SEGMENTS]};
	Random random = {.script = in.next, .script_length = in.left};
	const char *error;

	trial.spec = sample_spec(&random, options & GROUPED);
	trial.nrows = trial.prepared->rows->nrows;
	for (size_t i = 0; (options & NEAR_DATA) && i < trial.spec->n_predicates; i++)
		if (trial.spec->predicates[i]->op == CED__PREDICATE__OP__RANGES)
			move_bounds_near_data(&trial, trial.spec->predicates[i], &random);
	if (options & DELETIONS)
	{
		trial.deleted = palloc0(CED_BITMAP_BYTES(trial.nrows));
		for (uint32 i = random_below(&random, 200); i > 0; i--)
			ced_bit_set(trial.deleted, random_below(&random, Min(trial.nrows, 10 * i)));
	}
	trial.matches = palloc(trial.nrows);
	trial.group_of = palloc(trial.nrows * sizeof(uint32));
	trial.tallies = palloc0(trial.nrows * trial.spec->n_aggregates * sizeof(Tally));
	ced_dictionary_init(&trial.keys);

	/* Statistics may spare the engine an error, but it must add none of its own. */
	if (shim_try(work_out_answer, &trial) != NULL)
		return;
	error = shim_try(check_engine, &trial);
	if (error != NULL && !(trial.may_overflow && strstr(error, "range: overflow") != NULL))
		elog(ERROR, "only the engine failed:%s", error);
}
