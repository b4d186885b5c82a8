/*
 * translate_decimal.c
 *		Arithmetic on numerics, as arithmetic on their digits.
 *
 * Each expression has a scale and a precision that follow from the declared
 * types.  What could outgrow an int8 is left to PostgreSQL, so nothing here can
 * fail at run time.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/numeric.h"

#include "plan/build.h"
#include "plan/translate.h"

/* Whole numbers of so many digits are exact in a double. */
#define EXACT_FLOAT_DIGITS 15

static bool
is_decimal(const CedTranslator *t, int expr)
{
	return expr >= 0 && ced_digits(t, expr)->scale >= 0 &&
		   ced_digits(t, expr)->precision <= CED_DECIMAL_DIGITS;
}

static int
with_digits(CedTranslator *t, int expr, CedDigits digits)
{
	if (expr < 0 || Max(digits.precision, digits.scale) > CED_DECIMAL_DIGITS)
		return -1;
	*ced_digits(t, expr) = digits;
	return expr;
}

static int
add_arithmetic(CedTranslator *t, Ced__Expr__Op op, List *args, CedDigits digits)
{
	int expr = with_digits(t, ced_add_expr(t, op, INT8OID, args), digits);

	if (expr >= 0)
		ced_translated(t, expr)->decimal = true;
	return expr;
}

static int
rescale(CedTranslator *t, int expr, int scale)
{
	CedDigits digits = *ced_digits(t, expr);
	int shift = scale - digits.scale;
	Ced__Expr *node = ced_translated(t, expr);

	digits.scale = scale;
	digits.precision += shift;
	if (shift == 0 || digits.precision > CED_DECIMAL_DIGITS)
		return shift == 0 ? expr : -1;
	if (node->op != CED__EXPR__OP__CONSTANT)
		return add_arithmetic(
			t, CED__EXPR__OP__MULTIPLY,
			list_make2_int(expr, ced_add_number(t, INT8OID, false, ced_powers_of_ten[shift])),
			digits);
	node->constant->number *= ced_powers_of_ten[shift];
	return with_digits(t, expr, digits);
}

static bool
is_null_constant(const Ced__Expr *node)
{
	return node->op == CED__EXPR__OP__CONSTANT && node->constant->is_null;
}

List *
ced_align_decimals(CedTranslator *t, List *exprs, CedDigits *common)
{
	List *aligned = NIL;
	ListCell *cell;

	*common = CED_NO_DIGITS;
	foreach(cell, exprs)
	{
		if (lfirst_int(cell) < 0)
			return exprs;
		common->scale = Max(common->scale, ced_digits(t, lfirst_int(cell))->scale);
	}
	if (common->scale < 0)
		return exprs;
	foreach(cell, exprs)
	{
		int expr = lfirst_int(cell);

		if (!is_decimal(t, expr))
			return list_make1_int(-1);
		common->mixed |=
			ced_digits(t, expr)->mixed || (ced_digits(t, expr)->scale < common->scale &&
										   !is_null_constant(ced_translated(t, expr)));
		expr = rescale(t, expr, common->scale);
		aligned = lappend_int(aligned, expr);
		if (expr >= 0)
			common->precision = Max(common->precision, ced_digits(t, expr)->precision);
	}
	return aligned;
}

/* One division of two exact doubles rounds as reading the numeric's text does. */
int
ced_decimal_to_float(CedTranslator *t, int expr)
{
	int whole;

	if (!is_decimal(t, expr) || ced_digits(t, expr)->precision > EXACT_FLOAT_DIGITS)
		return -1;
	whole = ced_add_expr(t, CED__EXPR__OP__CAST, FLOAT8OID, list_make1_int(expr));
	ced_translated(t, whole)->decimal = true;
	return ced_add_expr(
		t, CED__EXPR__OP__DIVIDE, FLOAT8OID,
		list_make2_int(
			whole, ced_add_number(
					   t, FLOAT8OID, false,
					   ced_float_bits((double) ced_powers_of_ten[ced_digits(t, expr)->scale]))));
}

static int
translate_literal(CedTranslator *t, const Const *literal)
{
	Datum value = literal->constvalue;
	CedDigits digits = {0};
	int64 number;

	if (literal->constisnull)
		return with_digits(t, ced_add_number(t, INT8OID, true, 0), digits);
	if (numeric_is_nan(DatumGetNumeric(value)) || numeric_is_inf(DatumGetNumeric(value)))
		return -1;
	digits.scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, value));
	if (digits.scale > CED_DECIMAL_DIGITS)
		return -1;
	if (!(fabs(DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value))) <
		  (double) ced_powers_of_ten[CED_DECIMAL_DIGITS - digits.scale] / 2))
		return -1;
	value = DirectFunctionCall2(numeric_mul, value,
								NumericGetDatum(int64_to_numeric(ced_powers_of_ten[digits.scale])));
	number = DatumGetInt64(DirectFunctionCall1(numeric_int8, value));
	while (ced_powers_of_ten[digits.precision] <= Max(number, -number))
		digits.precision++;
	return with_digits(t, ced_add_number(t, INT8OID, false, number), digits);
}

static int
translate_integer(CedTranslator *t, Node *integer, int precision)
{
	return with_digits(t,
					   ced_add_expr(t, CED__EXPR__OP__CAST, INT8OID,
									list_make1_int(ced_translate_expr(t, integer))),
					   (CedDigits){.precision = precision});
}

/* The scale of a result follows from those of the arguments, which must therefore be known. */
static int
translate_operation(CedTranslator *t, Ced__Expr__Op op, List *args)
{
	List *operands = NIL;
	CedDigits digits = {0};
	ListCell *cell;

	foreach(cell, args)
	{
		int operand = ced_translate_expr(t, lfirst(cell));

		if (!is_decimal(t, operand) || ced_digits(t, operand)->mixed)
			return -1;
		operands = lappend_int(operands, operand);
		digits.scale += ced_digits(t, operand)->scale;
		digits.precision += ced_digits(t, operand)->precision;
	}
	if (op == CED__EXPR__OP__ADD || op == CED__EXPR__OP__SUBTRACT)
	{
		operands = ced_align_decimals(t, operands, &digits);
		digits.precision++;
		digits.mixed = false;
	}
	return add_arithmetic(t, op, operands, digits);
}

int
ced_translate_decimal(CedTranslator *t, Node *node)
{
	List *args = NIL;

	if (IsA(node, Const))
		return translate_literal(t, (Const *) node);
	switch (ced_called_function(node, &args))
	{
		case F_NUMERIC_INT2:
			return translate_integer(t, linitial(args), 5);
		case F_NUMERIC_INT4:
			return translate_integer(t, linitial(args), 10);
		case F_NUMERIC_ADD:
			return translate_operation(t, CED__EXPR__OP__ADD, args);
		case F_NUMERIC_SUB:
			return translate_operation(t, CED__EXPR__OP__SUBTRACT, args);
		case F_NUMERIC_MUL:
			return translate_operation(t, CED__EXPR__OP__MULTIPLY, args);
		case F_NUMERIC_UMINUS:
			return translate_operation(t, CED__EXPR__OP__NEGATE, args);
		case F_ABS_NUMERIC:
		case F_NUMERIC_ABS:
			return translate_operation(t, CED__EXPR__OP__ABS, args);
		default:
			return -1;
	}
}

Node *
ced_decimal_shown_scale(Node *node)
{
	CedTranslator *t = ced_translator_create(NULL, NULL);
	int expr = ced_translate_expr(t, node);
	List *branches = NIL; /* a condition, then its result */
	ListCell *cell;

	if (expr < 0)
		return NULL;
	if (!ced_digits(t, expr)->mixed)
		return ced_build_case(
			list_make2(ced_build_known(node), ced_build_int4(ced_digits(t, expr)->scale)), NULL);
	if (IsA(node, CaseExpr))
	{
		foreach(cell, ((CaseExpr *) node)->args)
			branches =
				lappend(lappend(branches, lfirst_node(CaseWhen, cell)->expr),
						ced_decimal_shown_scale((Node *) lfirst_node(CaseWhen, cell)->result));
		branches = lappend(lappend(branches, makeBoolConst(true, false)),
						   ced_decimal_shown_scale((Node *) ((CaseExpr *) node)->defresult));
	}
	foreach(cell, IsA(node, CoalesceExpr) ? ((CoalesceExpr *) node)->args : NIL)
		branches = lappend(lappend(branches, ced_build_known(lfirst(cell))),
						   ced_decimal_shown_scale(lfirst(cell)));
	return branches == NIL || list_member_ptr(branches, NULL) ? NULL
															  : ced_build_case(branches, NULL);
}
