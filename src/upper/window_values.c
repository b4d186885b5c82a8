/*
 * window_values.c
 *		The window functions that return a value of another row.
 *
 * The argument is computed over the gathered rows, and so only for those that are asked for.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "upper/window_call.h"

typedef struct Fetching
{
	CedWindowCall call;
	CedFormula *value;
	int64 distance;	  /* from the row, or from the start of its frame */
	uint32 partition; /* of the next row */
	uint32 rows[CED_PAGE_ROWS];

	/* The default is computed over the rows themselves. */
	CedWindowCall own_row;
	CedFormula *otherwise;
} Fetching;

static int
direction(const WindowFunc *function)
{
	switch (function->winfnoid)
	{
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return -1;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return 1;
		default:
			return 0;
	}
}

static bool
values_accept(const WindowFunc *function)
{
	if (direction(function) != 0)
		return list_length(function->args) == 1 || ced_window_constant(function, 1) >= 0;
	return function->winfnoid == F_FIRST_VALUE || function->winfnoid == F_LAST_VALUE ||
		   (function->winfnoid == F_NTH_VALUE && ced_window_constant(function, 1) > 0);
}

static CedWindowCall *
values_create(const WindowFunc *function, CedProgram *program)
{
	Fetching *f = palloc0(sizeof(Fetching));
	int64 count = list_length(function->args) > 1 ? ced_window_constant(function, 1) : 1;

	f->value = ced_formula_create(program, linitial(function->args));
	f->distance = direction(function) != 0 ? direction(function) * count : count - 1;
	if (list_length(function->args) > 2)
	{
		f->own_row.program = ced_program_create(program->context->ecxt_estate);
		f->otherwise = ced_formula_create(f->own_row.program, lthird(function->args));
	}
	return &f->call;
}

static void
values_begin(CedWindowCall *call)
{
	Fetching *f = (Fetching *) call;

	f->partition = 0;
	if (direction(call->function) == 0)
		ced_frames_find(call->frames);
	if (f->otherwise != NULL && f->own_row.frames == NULL)
	{
		CedShape used =
			ced_shape_narrow(call->frames->blocks->store->shape, f->own_row.program->used, 0, 0);

		f->own_row.frames = call->frames;
		f->own_row.batch.vectors = ced_shape_vectors(&used);
	}
}

static void
find_neighbours(Fetching *f, uint32 first, int count, uint32 *rows)
{
	const uint32 *ends = f->call.frames->blocks->ends;

	for (uint32 row = first; row < first + count;)
	{
		uint32 low = f->partition > 0 ? ends[f->partition - 1] : 0;
		uint32 high = ends[f->partition];

		for (uint32 end = Min(high, first + count); row < end; row++)
			*rows++ = (uint64) (row + f->distance - low) < high - low ? (uint32) (row + f->distance)
																	  : CED_NO_ROW;
		f->partition += row == high;
	}
}

static void
find_in_frames(const Fetching *f, uint32 first, int count, uint32 *rows)
{
	const uint32 *starts = f->call.frames->starts + first;
	const uint32 *ends = f->call.frames->ends + first;
	bool is_last = f->call.function->winfnoid == F_LAST_VALUE;

	for (int i = 0; i < count; i++)
		rows[i] = starts[i] + f->distance >= ends[i]
					  ? CED_NO_ROW
					  : (is_last ? ends[i] - 1 : (uint32) (starts[i] + f->distance));
}

static CedVector *
values_next(CedWindowCall *call, uint32 first, int count)
{
	Fetching *f = (Fetching *) call;
	CedVector *result = call->result;
	int64 *words = ced_vector_begin(result, count);
	uint32 *rows = f->rows;
	CedRows found = result->valid;
	CedRows missing = result->valid;
	CedVector *values;

	if (direction(call->function) != 0)
		find_neighbours(f, first, count, rows);
	else
		find_in_frames(f, first, count, rows);
	for (int i = 0; i < count; i++)
		if (unlikely(rows[i] == CED_NO_ROW))
			ced_bit_clear(found.words, i);
	ced_rows_subtract(&missing, &found);
	if (!ced_rows_empty(&found))
	{
		ced_window_call_bind(call, rows, 0, count);
		values = ced_formula_values(f->value, &found);
		memcpy(words, ced_words(values), count * sizeof(int64));
		ced_rows_intersect(&found, &values->valid);
	}
	if (f->otherwise != NULL && !ced_rows_empty(&missing))
	{
		ced_window_call_bind(&f->own_row, NULL, first, count);
		values = ced_formula_values(f->otherwise, &missing);
		ced_rows_intersect(&missing, &values->valid);
		ced_foreach_row(row, &missing)
			words[row] = ced_vector_number(values, row);
		ced_rows_unite(&found, &missing);
	}
	result->has_nulls = memcmp(&result->valid, &found, sizeof(CedRows)) != 0;
	result->valid = found;
	return result;
}

const CedWindowFunction ced_window_values = {values_accept, values_create, values_begin,
											 values_next};
