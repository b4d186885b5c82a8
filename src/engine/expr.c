/*
 * expr.c
 *		Arithmetic with PostgreSQL's results and PostgreSQL's errors.
 *
 * A quick pass computes every row of the page, and only notes whether any looks
 * like trouble.  If so, a careful one redoes the rows that are wanted.
 */
#include "postgres.h"

#include <float.h>

#include "common/int.h"
#include "utils/float.h"

#include "engine/expr.h"

static int64
checked_integer(Oid type, int128 value)
{
	if (type == INT2OID ? value != (int16) value
						: (type == INT4OID ? value != (int32) value : value != (int64) value))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("%s out of range",
					   type == INT2OID ? "smallint" : (type == INT4OID ? "integer" : "bigint")));
	return (int64) value;
}

static inline int128
integer_result(Ced__Expr__Op op, int64 a, int64 b)
{
	switch (op)
	{
		case CED__EXPR__OP__ADD:
			return (int128) a + b;
		case CED__EXPR__OP__SUBTRACT:
			return (int128) a - b;
		case CED__EXPR__OP__MULTIPLY:
			return (int128) a * b;
		case CED__EXPR__OP__DIVIDE:
		case CED__EXPR__OP__MODULO:
			if (b == 0)
				ereport(ERROR, errcode(ERRCODE_DIVISION_BY_ZERO), errmsg("division by zero"));
			/* The processor traps on the lowest integer divided by -1. */
			if (b == -1)
				return op == CED__EXPR__OP__DIVIDE ? -(int128) a : 0;
			return op == CED__EXPR__OP__DIVIDE ? a / b : a % b;
		case CED__EXPR__OP__ABS:
			return a < 0 ? -(int128) a : a;
		case CED__EXPR__OP__NEGATE:
			return -(int128) a;
		default:
			return a;
	}
}

static inline double
float_result(Ced__Expr__Op op, bool single, double a, double b)
{
	switch (op)
	{
		case CED__EXPR__OP__ADD:
			return single ? float4_pl((float) a, (float) b) : float8_pl(a, b);
		case CED__EXPR__OP__SUBTRACT:
			return single ? float4_mi((float) a, (float) b) : float8_mi(a, b);
		case CED__EXPR__OP__MULTIPLY:
			return single ? float4_mul((float) a, (float) b) : float8_mul(a, b);
		case CED__EXPR__OP__DIVIDE:
			return single ? float4_div((float) a, (float) b) : float8_div(a, b);
		case CED__EXPR__OP__ABS:
			return fabs(a);
		case CED__EXPR__OP__NEGATE:
			return -a;
		default:
			return a; /* the only cast between floats widens */
	}
}

/* Rounding a double's result to float gives what float arithmetic would. */
static pg_attribute_always_inline bool
quick_floats(Ced__Expr__Op op, bool single, const double *restrict a, const double *restrict b,
			 int n, double *restrict out)
{
	double trouble = 0;

	for (int i = 0; i < n; i++)
	{
		double x = single ? (float) a[i] : a[i];
		double y = single ? (float) b[i] : b[i];
		double value = op == CED__EXPR__OP__ADD		   ? x + y
					   : op == CED__EXPR__OP__SUBTRACT ? x - y
					   : op == CED__EXPR__OP__MULTIPLY ? x * y
													   : x / y;
		bool scales = op == CED__EXPR__OP__MULTIPLY || op == CED__EXPR__OP__DIVIDE;

		out[i] = value = single ? (float) value : value;
		if ((!(fabs(value) <= DBL_MAX)) | (scales & (value == 0) & (x != 0) & (y != 0)))
			trouble = 1;
	}
	return trouble == 0;
}

static pg_attribute_always_inline bool
quick_integers(Ced__Expr__Op op, const int64 *restrict a, const int64 *restrict b, int n, int64 max,
			   int64 *restrict out)
{
	bool trouble = false;

	for (int i = 0; i < n; i++)
	{
		int64 value;

		if (op == CED__EXPR__OP__ADD)
			trouble |= pg_add_s64_overflow(a[i], b[i], &value);
		else if (op == CED__EXPR__OP__SUBTRACT)
			trouble |= pg_sub_s64_overflow(a[i], b[i], &value);
		else if (op == CED__EXPR__OP__MULTIPLY)
			trouble |= pg_mul_s64_overflow(a[i], b[i], &value);
		else if (b[i] <= 0)
			return false;
		else
			value = op == CED__EXPR__OP__DIVIDE ? a[i] / b[i] : a[i] % b[i];
		trouble |= (uint64) value + max + 1 > (uint64) max * 2 + 1;
		out[i] = value;
	}
	return !trouble;
}

static pg_attribute_always_inline bool
quick(Ced__Expr__Op op, CedVector *a, CedVector *b, CedVector *result)
{
	Oid type = result->type;

	if (result->kind == CED_INTEGER)
		return quick_integers(op, ced_vector_keys(a), ced_vector_keys(b), result->nrows,
							  type == INT2OID ? PG_INT16_MAX
											  : (type == INT4OID ? PG_INT32_MAX : PG_INT64_MAX),
							  result->keys);
	if (type == FLOAT4OID)
		return quick_floats(op, true, ced_vector_floats(a), ced_vector_floats(b), result->nrows,
							result->floats);
	return quick_floats(op, false, ced_vector_floats(a), ced_vector_floats(b), result->nrows,
						result->floats);
}

static bool
compute_quickly(Ced__Expr__Op op, CedVector *a, CedVector *b, CedVector *result)
{
	switch (op)
	{
		case CED__EXPR__OP__ADD:
			return quick(CED__EXPR__OP__ADD, a, b, result);
		case CED__EXPR__OP__SUBTRACT:
			return quick(CED__EXPR__OP__SUBTRACT, a, b, result);
		case CED__EXPR__OP__MULTIPLY:
			return quick(CED__EXPR__OP__MULTIPLY, a, b, result);
		case CED__EXPR__OP__DIVIDE:
			return quick(CED__EXPR__OP__DIVIDE, a, b, result);
		case CED__EXPR__OP__MODULO:
			return quick(CED__EXPR__OP__MODULO, a, b, result);
		default:
			return false;
	}
}

/* A unary operation gets its argument as both "a" and "b". */
static void
compute(Ced__Expr__Op op, CedVector *a, CedVector *b, CedVector *result)
{
	bool single = result->type == FLOAT4OID;

	if (a->kind == CED_FLOAT)
	{
		const double *left = ced_vector_floats(a);
		const double *right = ced_vector_floats(b);

		ced_foreach_row(row, &result->valid)
			result->floats[row] = float_result(op, single, left[row], right[row]);
	}
	else if (result->kind == CED_FLOAT)
	{
		const int64 *integers = ced_vector_keys(a);

		for (int row = 0; row < result->nrows; row++)
			result->floats[row] = single ? (float) integers[row] : (double) integers[row];
	}
	else
	{
		const int64 *left = ced_vector_keys(a);
		const int64 *right = ced_vector_keys(b);

		ced_foreach_row(row, &result->valid)
			result->keys[row] =
				checked_integer(result->type, integer_result(op, left[row], right[row]));
	}
}

CedVector *
ced_expr_evaluate(CedScan *scan, uint32 expr, const CedRows *rows)
{
	const Ced__Expr *node = scan->spec->exprs[expr];
	CedVector *result = scan->computed[expr];
	CedVector *a;
	CedVector *b;

	if (node->op == CED__EXPR__OP__COLUMN)
		return ced_scan_vector(scan, node->column);
	if (result == NULL)
		result = scan->computed[expr] = ced_vector_create(scan->context, node->type);
	if (node->op == CED__EXPR__OP__CONSTANT)
	{
		if (result->nrows != scan->nrows)
			ced_vector_set_constant(result, scan->nrows, node->constant->is_null,
									node->constant->number);
		return result;
	}

	a = ced_expr_evaluate(scan, node->args[0], rows);
	b = node->n_args > 1 ? ced_expr_evaluate(scan, node->args[1], rows) : a;
	result->nrows = scan->nrows;
	result->valid = *rows;
	ced_rows_intersect(&result->valid, &a->valid);
	ced_rows_intersect(&result->valid, &b->valid);
	result->has_nulls = memcmp(&result->valid, rows, sizeof(CedRows)) != 0;
	result->narrow = false;
	result->has_floats = result->kind == CED_FLOAT;
	result->has_keys = !result->has_floats;
	if (!compute_quickly(node->op, a, b, result))
		compute(node->op, a, b, result);
	return result;
}
