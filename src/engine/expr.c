/*
 * expr.c
 *		Walks an expression for its values, or for bounds on them.
 *
 * An argument is computed only for the rows that need it, so that CASE and
 * COALESCE guard against errors as they do in PostgreSQL.
 */
#include "postgres.h"

#include "engine/expr.h"

static const CedOperation *const operations[] = {
	[CED__EXPR__OP__ADD] = &ced_arithmetic_operation,
	[CED__EXPR__OP__SUBTRACT] = &ced_arithmetic_operation,
	[CED__EXPR__OP__MULTIPLY] = &ced_arithmetic_operation,
	[CED__EXPR__OP__DIVIDE] = &ced_arithmetic_operation,
	[CED__EXPR__OP__MODULO] = &ced_arithmetic_operation,
	[CED__EXPR__OP__ABS] = &ced_arithmetic_operation,
	[CED__EXPR__OP__NEGATE] = &ced_arithmetic_operation,
	[CED__EXPR__OP__FLOOR] = &ced_arithmetic_operation,
	[CED__EXPR__OP__CEILING] = &ced_arithmetic_operation,
	[CED__EXPR__OP__ROUND] = &ced_arithmetic_operation,
	[CED__EXPR__OP__TRUNCATE] = &ced_arithmetic_operation,
	[CED__EXPR__OP__ROOT] = &ced_arithmetic_operation,
	[CED__EXPR__OP__CAST] = &ced_cast_operation,
	[CED__EXPR__OP__NARROW] = &ced_cast_operation,
	[CED__EXPR__OP__BITS] = &ced_cast_operation,
	[CED__EXPR__OP__RANK] = &ced_rank_operation,
	[CED__EXPR__OP__BUCKET] = &ced_rank_operation,
	[CED__EXPR__OP__SHIFT] = &ced_shift_operation,
	[CED__EXPR__OP__WINDOW] = &ced_window_operation,
	[CED__EXPR__OP__FIELD] = &ced_field_operation,
	[CED__EXPR__OP__JSON_GET] = &ced_json_get_operation,
	[CED__EXPR__OP__PARSE] = &ced_parse_operation,
};

const CedOperation *
ced_operation(Ced__Expr__Op op)
{
	return (size_t) op < lengthof(operations) ? operations[op] : NULL;
}

static CedComputed *
computed_of(CedScan *scan, uint32 expr)
{
	const Ced__Expr *node = scan->spec->exprs[expr];
	CedComputed *computed = scan->computed[expr];
	MemoryContext caller;

	if (computed != NULL)
		return computed;
	caller = MemoryContextSwitchTo(scan->context);
	computed = scan->computed[expr] = palloc0(sizeof(CedComputed));
	computed->node = node;
	computed->result = ced_vector_create(scan->context, node->type);
	ced_dictionary_init(&computed->strings);
	if (node->window != NULL)
		ced_window_init(&computed->window, node->window);
	MemoryContextSwitchTo(caller);
	return computed;
}

static void
begin_result(CedVector *result, int nrows, const CedRows *rows)
{
	result->nrows = nrows;
	result->valid = *rows;
	result->narrow = false;
	result->has_floats = result->kind == CED_FLOAT;
	result->has_keys = !result->has_floats;
}

static inline bool
is_known_constant(const Ced__Expr *node)
{
	return node->op == CED__EXPR__OP__CONSTANT && !node->constant->is_null;
}

/* Makes the result narrow if all that it can be are integer constants near each other. */
static void
narrow_to_constants(const Ced__ScanSpec *spec, const Ced__Expr *node, CedVector *result)
{
	int128 min = PG_INT64_MAX;
	int128 max = PG_INT64_MIN;

	for (size_t i = 0; i < node->n_args; i++)
	{
		const Ced__Expr *arg = spec->exprs[node->args[i]];

		if (arg->op != CED__EXPR__OP__CONSTANT)
			return;
		min = Min(min, arg->constant->number);
		max = Max(max, arg->constant->number);
	}
	if (result->kind == CED_INTEGER && max - min <= CED_MAX_OFFSET)
		ced_computed_narrow(result, (int64) min);
}

/* Gives these rows of the result their values in "from", NULLs included. */
static void
copy_rows(CedVector *result, CedVector *from, const CedRows *rows)
{
	CedRows nulls = *rows;

	ced_rows_subtract(&nulls, &from->valid);
	ced_rows_subtract(&result->valid, &nulls);
	if (result->narrow)
	{
		uint32 offset = (uint32) (from->base - result->base);

		if (offset != 0)
			ced_foreach_row(row, rows)
				result->offsets[row] = offset;
	}
	else if (result->kind == CED_FLOAT)
	{
		const double *floats = ced_vector_floats(from);

		ced_foreach_row(row, rows)
			result->floats[row] = floats[row];
	}
	else
	{
		const int64 *keys = ced_vector_keys(from);

		ced_foreach_row(row, rows)
			result->keys[row] = keys[row];
	}
}

/* CHOOSE and COALESCE: each argument takes some of the rows that are left. */
static void
choose(CedScan *scan, const Ced__Expr *node, CedVector *result)
{
	CedRows left = result->valid;

	narrow_to_constants(scan->spec, node, result);
	for (size_t i = 0; i < node->n_args && !ced_rows_empty(&left); i++)
	{
		CedRows taken = left;
		CedVector *values;

		if (i < node->n_tests)
			scan->apply_predicate(scan, node->tests[i], &taken);
		if (ced_rows_empty(&taken))
			continue;
		values = ced_expr_evaluate(scan, node->args[i], &taken);
		if (node->op == CED__EXPR__OP__COALESCE && i + 1 < node->n_args)
			ced_rows_intersect(&taken, &values->valid);
		copy_rows(result, values, &taken);
		ced_rows_subtract(&left, &taken);
	}
}

/* Among equals, such as -0 and 0, the first stays. */
static void
choose_extreme(CedScan *scan, const Ced__Expr *node, CedVector *result)
{
	const CedRows rows = result->valid;
	bool floats = result->kind == CED_FLOAT;

	ced_rows_fill(&result->valid, 0);
	for (size_t i = 0; i < node->n_args; i++)
	{
		CedVector *values = ced_expr_evaluate(scan, node->args[i], &rows);
		const int64 *keys = ced_vector_keys(values);
		CedRows present = rows;

		ced_rows_intersect(&present, &values->valid);
		ced_foreach_row(row, &present)
		{
			int64 key = ced_comparable_key(floats, keys[row]);
			int64 best = ced_comparable_key(floats, result->keys[row]);

			if (ced_vector_isnull(result, row) ||
				(node->op == CED__EXPR__OP__GREATEST ? key > best : key < best))
				result->keys[row] = keys[row];
			ced_bit_set(result->valid.words, row);
		}
	}
	if (floats)
		ced_foreach_row(row, &result->valid)
			result->floats[row] = ced_key_float(result->keys[row]);
}

static void
apply_operation(CedScan *scan, CedComputed *computed, const CedRows *rows)
{
	const Ced__Expr *node = computed->node;
	CedVector *a = ced_expr_evaluate(scan, node->args[0], rows);
	CedVector *b = node->n_args > 1 ? ced_expr_evaluate(scan, node->args[1], rows) : a;

	ced_rows_intersect(&computed->result->valid, &a->valid);
	ced_rows_intersect(&computed->result->valid, &b->valid);
	ced_operation(node->op)->apply(computed, a, b);
}

/* An hour or a rank is often the same for a whole page, which then need not be read. */
static bool
is_constant_in_page(CedScan *scan, uint32 expr, CedVector *result)
{
	CedStats bounds;

	if (scan->spec->exprs[expr]->op < CED__EXPR__OP__RANK ||
		!ced_expr_bounds(scan, expr, &bounds) || bounds.min != bounds.max ||
		bounds.nvalues < (uint32) scan->nrows)
		return false;
	ced_vector_set_constant(result, scan->nrows, false, ced_key_number(result->kind, bounds.min));
	return true;
}

CedVector *
ced_expr_evaluate(CedScan *scan, uint32 expr, const CedRows *rows)
{
	const Ced__Expr *node = scan->spec->exprs[expr];
	CedComputed *computed;
	CedVector *result;

	if (node->op == CED__EXPR__OP__COLUMN)
		return scan->supply != NULL ? scan->supply(scan->supplier, node->column, rows)
									: ced_scan_vector(scan, node->column);
	computed = computed_of(scan, expr);
	result = computed->result;
	if (node->op == CED__EXPR__OP__CONSTANT)
	{
		if (result->nrows != scan->nrows)
			ced_vector_set_constant(result, scan->nrows, node->constant->is_null,
									node->constant->number);
		return result;
	}
	if (is_constant_in_page(scan, expr, result))
		return result;

	begin_result(result, scan->nrows, rows);
	if (node->op == CED__EXPR__OP__CHOOSE || node->op == CED__EXPR__OP__COALESCE)
		choose(scan, node, result);
	else if (node->op == CED__EXPR__OP__GREATEST || node->op == CED__EXPR__OP__LEAST)
		choose_extreme(scan, node, result);
	else
		apply_operation(scan, computed, rows);
	result->has_nulls = memcmp(&result->valid, rows, sizeof(CedRows)) != 0;
	return result;
}

bool
ced_expr_bounds(CedScan *scan, uint32 expr, CedStats *bounds)
{
	const Ced__Expr *node = scan->spec->exprs[expr];
	const CedOperation *operation = ced_operation(node->op);
	const Ced__Expr *second = node->n_args > 1 ? scan->spec->exprs[node->args[1]] : NULL;
	const CedStats *stats = ced_expr_stats(scan, expr);
	CedBounds keys;

	if (stats != NULL)
	{
		*bounds = *stats;
		return true;
	}
	if (operation == NULL || operation->bound == NULL ||
		(second != NULL && !is_known_constant(second)) ||
		!ced_expr_bounds(scan, node->args[0], bounds))
		return false;
	if (bounds->nvalues == 0)
		return true;
	keys = (CedBounds){bounds->min, bounds->max};
	if (!operation->bound(computed_of(scan, expr),
						  ced_type_kind(scan->spec->exprs[node->args[0]]->type),
						  second != NULL ? second->constant->number : 0, &keys))
		return false;
	*bounds =
		(CedStats){.min = keys.min, .max = keys.max, .sum = CED_NO_SUM, .nvalues = bounds->nvalues};
	return true;
}
