/*
 * operations.c
 *		Finds the code for each scalar operation.
 */
#include "postgres.h"

#include "engine/arithmetic.h"
#include "engine/calendar.h"
#include "engine/json.h"
#include "engine/operations.h"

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
