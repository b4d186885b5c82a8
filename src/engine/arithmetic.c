/*
 * arithmetic.c
 *		Arithmetic, casts and ranks.
 *
 * A quick pass computes every row of the page, and only notes whether any looks
 * like trouble.  If so, a careful one redoes the rows that are wanted.
 */
#include "postgres.h"

#include <float.h>

#include "common/int.h"
#include "utils/float.h"

#include "engine/operation.h"

static bool
fits(Oid type, int128 value)
{
	return value ==
		   (type == INT2OID ? (int16) value : (type == INT4OID ? (int32) value : (int64) value));
}

static int64
checked_integer(Oid type, int128 value)
{
	if (!fits(type, value))
	{
		ced_fail(type == INT2OID ? CED_INT2_RANGE
								 : (type == INT4OID ? CED_INT4_RANGE : CED_INT8_RANGE));
		return 0;
	}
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
			{
				ced_fail(CED_ZERO_DIVISOR);
				return 0;
			}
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

/* Rounding a double's result to float gives what float arithmetic would. */
static pg_attribute_always_inline double
unchecked_float(Ced__Expr__Op op, bool single, double a, double b)
{
	double x = single ? (float) a : a;
	double y = single ? (float) b : b;
	double value = op == CED__EXPR__OP__ADD		   ? x + y
				   : op == CED__EXPR__OP__SUBTRACT ? x - y
				   : op == CED__EXPR__OP__MULTIPLY ? x * y
												   : x / y;

	return single ? (float) value : value;
}

static inline bool
scales(Ced__Expr__Op op)
{
	return op == CED__EXPR__OP__MULTIPLY || op == CED__EXPR__OP__DIVIDE;
}

static inline double
checked_float(Ced__Expr__Op op, bool single, double a, double b)
{
	double value = unchecked_float(op, single, a, b);

	if (op == CED__EXPR__OP__DIVIDE && b == 0 && !isnan(a))
		ced_fail(CED_ZERO_DIVISOR);
	else if (isinf(value) && !isinf(a) && !isinf(b))
		ced_fail(CED_FLOAT_OVERFLOW);
	else if (scales(op) && value == 0 && a != 0 && b != 0 && !isinf(b))
		ced_fail(CED_FLOAT_UNDERFLOW);
	return value;
}

static inline double
float_result(Ced__Expr__Op op, bool single, double a, double b)
{
	switch (op)
	{
		case CED__EXPR__OP__ADD:
		case CED__EXPR__OP__SUBTRACT:
		case CED__EXPR__OP__MULTIPLY:
		case CED__EXPR__OP__DIVIDE:
			return checked_float(op, single, a, b);
		case CED__EXPR__OP__ABS:
			return fabs(a);
		case CED__EXPR__OP__NEGATE:
			return -a;
		case CED__EXPR__OP__FLOOR:
			return floor(a);
		case CED__EXPR__OP__CEILING:
			return ceil(a);
		case CED__EXPR__OP__ROUND:
			return rint(a);
		case CED__EXPR__OP__TRUNCATE:
			return trunc(a);
		default:
			Assert(op == CED__EXPR__OP__ROOT);
			if (a < 0)
				ced_fail(CED_NEGATIVE_ROOT);
			return sqrt(a);
	}
}

static pg_attribute_always_inline bool
quick_floats(Ced__Expr__Op op, bool single, const double *restrict a, const double *restrict b,
			 int n, double *restrict out)
{
	double trouble = 0;

	for (int i = 0; i < n; i++)
	{
		double value = out[i] = unchecked_float(op, single, a[i], b[i]);

		if ((!(fabs(value) <= DBL_MAX)) | (scales(op) & (value == 0) & (a[i] != 0) & (b[i] != 0)))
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

/* For those functions of one float that cannot fail */
static bool
quick_function(Ced__Expr__Op op, const double *restrict a, int n, double *restrict out)
{
	if (op == CED__EXPR__OP__ABS)
		for (int i = 0; i < n; i++)
			out[i] = fabs(a[i]);
	else if (op == CED__EXPR__OP__FLOOR)
		for (int i = 0; i < n; i++)
			out[i] = floor(a[i]);
	else if (op == CED__EXPR__OP__ROUND)
		for (int i = 0; i < n; i++)
			out[i] = rint(a[i]);
	else
		return false;
	return true;
}

CED_VECTORISED static bool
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
			return result->kind == CED_FLOAT &&
				   quick_function(op, ced_vector_floats(a), result->nrows, result->floats);
	}
}

static bool
arithmetic_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	CedKind kind = ced_type_kind(node->type);

	if (kind == CED_BYTES || ced_type_kind(a) != kind || ced_type_kind(b) != kind ||
		node->n_args != (node->op <= CED__EXPR__OP__MODULO ? 2 : 1))
		return false;
	return kind == CED_INTEGER ? node->op <= CED__EXPR__OP__NEGATE
							   : node->op != CED__EXPR__OP__MODULO;
}

/* The planner has shown from their precisions that nothing else can overflow. */
static void
apply_to_decimals(Ced__Expr__Op op, const int64 *a, const int64 *b, CedVector *result)
{
	ced_foreach_row(row, &result->valid)
		result->keys[row] = a[row] == CED_DECIMAL_NAN || b[row] == CED_DECIMAL_NAN
								? CED_DECIMAL_NAN
								: (int64) integer_result(op, a[row], b[row]);
}

static void
arithmetic_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	Ced__Expr__Op op = computed->node->op;
	CedVector *result = computed->result;

	if (result->kind == CED_INTEGER && computed->node->decimal)
		apply_to_decimals(op, ced_vector_keys(a), ced_vector_keys(b), result);
	else if (compute_quickly(op, a, b, result))
		return;
	else if (result->kind == CED_FLOAT)
	{
		const double *left = ced_vector_floats(a);
		const double *right = ced_vector_floats(b);

		ced_foreach_row(row, &result->valid)
			result->floats[row] =
				float_result(op, result->type == FLOAT4OID, left[row], right[row]);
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

/* So far from the limits of a double that the product or quotient of two is within them */
static bool
is_modest(double value)
{
	return value == 0 || (fabs(value) > 1e-100 && fabs(value) < 1e100);
}

/* Replaces a key by that of the result, unless that could be an error. */
static bool
compute_key(const Ced__Expr *node, int64 b, int64 *key)
{
	int128 integer;

	if (node->type == FLOAT8OID)
	{
		double x = ced_key_float(*key);
		double y = ced_bits_float(b);

		if (!is_modest(x) || !is_modest(y) || (node->op == CED__EXPR__OP__DIVIDE && y == 0))
			return false;
		*key = ced_float_key(float_result(node->op, false, x, y));
		return true;
	}
	if (node->type == FLOAT4OID || (node->op == CED__EXPR__OP__DIVIDE && b == 0) ||
		(node->decimal && (*key == CED_DECIMAL_NAN || b == CED_DECIMAL_NAN)))
		return false;
	integer = integer_result(node->op, *key, b);
	*key = (int64) integer;
	return fits(node->type, integer);
}

static bool
arithmetic_bound(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds)
{
	Ced__Expr__Op op = computed->node->op;
	CedBounds ends = *bounds;

	/* All the others rise or fall throughout. */
	if (op == CED__EXPR__OP__MODULO ||
		((op == CED__EXPR__OP__ABS || op == CED__EXPR__OP__ROOT) && bounds->min < 0) ||
		!compute_key(computed->node, b, &ends.min) || !compute_key(computed->node, b, &ends.max))
		return false;
	*bounds = (CedBounds){Min(ends.min, ends.max), Max(ends.min, ends.max)};
	return true;
}

const CedOperation ced_arithmetic_operation = {arithmetic_accepts, arithmetic_apply,
											   arithmetic_bound};

static bool
cast_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	CedKind kind = ced_type_kind(node->type);

	if (node->n_args != 1 || kind == CED_BYTES)
		return false;
	if (node->op == CED__EXPR__OP__CAST)
		return ced_type_kind(a) <= kind;
	return ced_type_kind(a) == CED_FLOAT &&
		   (node->op == CED__EXPR__OP__NARROW || kind == CED_INTEGER);
}

static double
integer_to_float(const Ced__Expr *node, int64 value)
{
	if (node->decimal && value == CED_DECIMAL_NAN)
		return get_float8_nan();
	return node->type == FLOAT4OID ? (float) value : (double) value;
}

static void
narrow_floats(const double *floats, CedVector *result)
{
	ced_foreach_row(row, &result->valid)
	{
		double value = floats[row];

		if (result->kind == CED_INTEGER)
		{
			result->keys[row] = checked_integer(
				result->type, fabs(value) < 0x1p64 ? (int128) rint(value) : (int128) 1 << 64);
			continue;
		}
		result->floats[row] = (float) value;
		if (isinf(result->floats[row]) && !isinf(value))
			ced_fail(CED_FLOAT_OVERFLOW);
		if (result->floats[row] == 0 && value != 0)
			ced_fail(CED_FLOAT_UNDERFLOW);
	}
}

static void
cast_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	CedVector *result = computed->result;
	const int64 *keys;

	if (computed->node->op == CED__EXPR__OP__NARROW)
	{
		narrow_floats(ced_vector_floats(a), result);
		return;
	}
	if (a->kind == CED_FLOAT && result->kind == CED_FLOAT)
	{
		memcpy(result->floats, ced_vector_floats(a), result->nrows * sizeof(double));
		return;
	}
	keys = ced_vector_keys(a);
	if (result->kind == CED_FLOAT)
		for (int row = 0; row < result->nrows; row++)
			result->floats[row] = integer_to_float(computed->node, keys[row]);
	else if (result->type == INT8OID)
		memcpy(result->keys, keys, result->nrows * sizeof(int64));
	else
		ced_foreach_row(row, &result->valid)
			result->keys[row] = checked_integer(result->type, keys[row]);
}

static bool
cast_bound(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds)
{
	const Ced__Expr *node = computed->node;

	if (node->op == CED__EXPR__OP__NARROW)
		return false;
	if (computed->result->kind == CED_INTEGER)
		return fits(node->type, bounds->min) && fits(node->type, bounds->max);
	if (kind == CED_INTEGER)
		*bounds = (CedBounds){ced_float_key(integer_to_float(node, bounds->min)),
							  ced_float_key(integer_to_float(node, bounds->max))};
	return true;
}

const CedOperation ced_cast_operation = {cast_accepts, cast_apply, cast_bound};

static bool
rank_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	return ced_bounds_ascend(node->bounds, node->n_bounds) && node->n_args == 1 &&
		   node->type == INT4OID && ced_type_kind(a) != CED_BYTES;
}

/* Without a branch that depends on the key, which readings would make unpredictable. */
static inline uint32
rank_of(const int64 *bounds, size_t count, int64 key)
{
	size_t first = 0;

	if (count == 0)
		return 0;
	for (; count > 1; count -= count / 2)
		first += (bounds[first + count / 2 - 1] <= key) * (count / 2);
	return first + (bounds[first] <= key);
}

static void
rank_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	const Ced__Expr *node = computed->node;
	uint32 *ranks = ced_computed_narrow(computed->result, 0);
	const int64 *keys = ced_vector_keys(a);
	const int64 *bounds = node->bounds;
	size_t count = node->n_bounds;
	uint32 rank = 0;
	bool refuses_nan = node->op == CED__EXPR__OP__BUCKET;

	ced_foreach_row(row, &computed->result->valid)
	{
		if (unlikely(refuses_nan && keys[row] == CED_NAN_KEY))
			ced_fail(CED_NAN_BUCKET);

		/* A reading is mostly close to the one before. */
		if ((rank > 0 && keys[row] < bounds[rank - 1]) ||
			(rank < count && keys[row] >= bounds[rank]))
			rank = rank_of(bounds, count, keys[row]);
		ranks[row] = rank;
	}
}

static bool
rank_bound(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds)
{
	const Ced__Expr *node = computed->node;

	if (node->op == CED__EXPR__OP__BUCKET && bounds->max >= CED_NAN_KEY)
		return false;
	*bounds = (CedBounds){rank_of(node->bounds, node->n_bounds, bounds->min),
						  rank_of(node->bounds, node->n_bounds, bounds->max)};
	return true;
}

const CedOperation ced_rank_operation = {rank_accepts, rank_apply, rank_bound};
