/*
 * operation.h
 *		What every scalar operation of the engine provides.
 *
 * These operations are strict.  They give PostgreSQL's results and its errors.
 */
#ifndef CED_OPERATION_H
#define CED_OPERATION_H

#include "engine/window.h"
#include "format/decimal.h"

/* One expression of a running scan */
typedef struct CedComputed
{
	const Ced__Expr *node;
	CedVector *result;
	CedWindow window;
	CedDictionaryBuilder strings; /* of a result that has them */
} CedComputed;

/* Keys, both inclusive */
typedef struct CedBounds
{
	int64 min;
	int64 max;
} CedBounds;

typedef struct CedOperation
{
	/* Whether a node is sound with such arguments.  An only argument is both "a" and "b". */
	bool (*accepts)(const Ced__Expr *node, Oid a, Oid b);

	/*
	 * Fills in the kind's own array of the result, or makes it narrow.  Only the
	 * rows in result->valid matter, and only they may fail; see failure.h.
	 */
	void (*apply)(CedComputed *computed, CedVector *a, CedVector *b);

	/*
	 * Optional.  Turns bounds on the first argument into bounds on the result,
	 * given that the second is the number "b".  Never raises an error, and returns
	 * false if a value within the bounds could overflow or give NULL.
	 */
	bool (*bound)(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds);
} CedOperation;

/* In arithmetic.c, calendar.c and json.c */
extern const CedOperation ced_arithmetic_operation, ced_cast_operation, ced_rank_operation;
extern const CedOperation ced_shift_operation, ced_window_operation, ced_field_operation;
extern const CedOperation ced_json_get_operation, ced_parse_operation;

static inline bool
ced_bounds_ascend(const int64 *bounds, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (bounds[i] < bounds[i - 1])
			return false;
	return true;
}

/* Prepares a result whose values are "base" plus its offsets, all of which start at 0. */
static inline uint32 *
ced_computed_narrow(CedVector *result, int64 base)
{
	result->narrow = true;
	result->has_keys = false;
	result->base = base;
	result->scale = 1;
	return memset(result->offsets, 0, result->nrows * sizeof(uint32));
}

static inline void
ced_computed_set_null(CedVector *result, int row)
{
	ced_bit_clear(result->valid.words, row);
	result->has_nulls = true;
}

#endif
