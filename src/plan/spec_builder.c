/*
 * spec_builder.c
 *		Adds nodes to a ScanSpec, over operands that are there already.
 *
 * Arithmetic on numerics is arithmetic on their digits.  Each such expression has a
 * scale and a precision that follow from the declared types.  What could outgrow an
 * int8 is left to PostgreSQL, so none of it can fail at run time.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "plan/spec_builder.h"

/* Whole numbers of so many digits are exact in a double. */
#define EXACT_FLOAT_DIGITS 15

CedTranslator *
ced_translator_create(CedTable *table, const NullableDatum *params)
{
	CedTranslator *t = palloc0(sizeof(CedTranslator));

	t->table = table;
	t->params = params;
	t->columns = table != NULL ? list_make1_int(table->layout.time_column) : NIL;
	return t;
}

uint32 *
ced_number_array(List *numbers, size_t *count)
{
	uint32 *array = palloc(list_length(numbers) * sizeof(uint32));

	*count = list_length(numbers);
	for (size_t i = 0; i < *count; i++)
		array[i] = list_nth_int(numbers, (int) i);
	return array;
}

static void *
pointer_array(List *pointers, size_t *count)
{
	void **array = palloc(list_length(pointers) * sizeof(void *));

	*count = list_length(pointers);
	for (size_t i = 0; i < *count; i++)
		array[i] = list_nth(pointers, (int) i);
	return array;
}

Ced__ScanSpec *
ced_translator_finish(CedTranslator *t)
{
	Ced__ScanSpec *spec = ced_message_new(&ced__scan_spec__descriptor);
	List *columns = NIL;
	ListCell *cell;

	Assert(t->takes_operands || linitial_int(t->columns) == t->table->layout.time_column);
	foreach_ptr(Node, operand, t->operands)
	{
		Ced__ScanColumn *column = ced_message_new(&ced__scan_column__descriptor);

		column->type = ced_stored_type(exprType(operand));
		columns = lappend(columns, column);
	}
	foreach(cell, t->columns)
	{
		Ced__ScanColumn *column = ced_message_new(&ced__scan_column__descriptor);

		column->type = t->table->columns[lfirst_int(cell)].codec.type;
		column->decimal = t->table->columns[lfirst_int(cell)].codec.scale + 1;
		columns = lappend(columns, column);
	}
	spec->columns = pointer_array(columns, &spec->n_columns);
	spec->exprs = pointer_array(t->exprs, &spec->n_exprs);
	spec->predicates = pointer_array(t->predicates, &spec->n_predicates);
	spec->keys = pointer_array(t->keys, &spec->n_keys);
	spec->aggregates = pointer_array(t->aggregates, &spec->n_aggregates);
	spec->utf8 = t->utf8;
	return spec;
}

uint32
ced_translate_column(CedTranslator *t, AttrNumber attnum)
{
	int column = ced_table_find_column(t->table, attnum);
	ListCell *cell;

	if (column < 0)
		elog(ERROR, "table %u has no column %d", t->table->relid, attnum);
	foreach(cell, t->columns)
		if (lfirst_int(cell) == column)
			return foreach_current_index(cell);
	t->columns = lappend_int(t->columns, column);
	return list_length(t->columns) - 1;
}

Oid
ced_called_function(Node *node, List **args)
{
	if (!IsA(node, OpExpr) && !IsA(node, FuncExpr))
		return InvalidOid;
	*args = IsA(node, OpExpr) ? ((OpExpr *) node)->args : ((FuncExpr *) node)->args;
	return IsA(node, OpExpr) ? get_opcode(((OpExpr *) node)->opno) : ((FuncExpr *) node)->funcid;
}

Node *
ced_strip_relabels(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

bool
ced_constant_value(const CedTranslator *t, Node *node, NullableDatum *value)
{
	if (IsA(node, Const))
		*value = (NullableDatum){((Const *) node)->constvalue, ((Const *) node)->constisnull};
	else if (t->takes_operands)
		return false;
	else if (IsA(node, Param))
		*value =
			t->params != NULL ? t->params[((Param *) node)->paramid] : (NullableDatum){0, true};
	return IsA(node, Const) || IsA(node, Param);
}

const char *
ced_builtin_operator(Oid opno)
{
	return opno < FirstGenbkiObjectId ? get_opname(opno) : "";
}

const char *
ced_builtin_function(Oid funcid)
{
	return funcid < FirstGenbkiObjectId ? get_func_name(funcid) : "";
}

const char *
ced_function_name(Oid funcid)
{
	if (funcid >= FirstGenbkiObjectId &&
		strcmp(get_namespace_name(get_func_namespace(funcid)), "ced") == 0)
		return psprintf("ced.%s", get_func_name(funcid));
	return ced_builtin_function(funcid);
}

bool
ced_equality_is_plain(Oid type, Oid collation)
{
	Oid stored = ced_stored_type(type);

	if (stored == TEXTOID)
		return OidIsValid(collation) && get_collation_isdeterministic(collation);
	return ced_type_kind(stored) != CED_BYTES || stored == UUIDOID || stored == BYTEAOID ||
		   type_is_enum(type);
}

int
ced_add_expr(CedTranslator *t, Ced__Expr__Op op, Oid type, List *args)
{
	Ced__Expr *expr;

	if (list_member_int(args, -1))
		return -1;
	expr = ced_message_new(&ced__expr__descriptor);
	expr->op = op;
	expr->type = type;
	expr->args = ced_number_array(args, &expr->n_args);
	Assert(list_length(t->digits) == list_length(t->exprs));
	t->exprs = lappend(t->exprs, expr);
	t->digits =
		lappend(t->digits, memcpy(palloc(sizeof(CedDigits)), &CED_NO_DIGITS, sizeof(CedDigits)));
	return list_length(t->exprs) - 1;
}

int
ced_add_operand(CedTranslator *t, Node *node)
{
	Oid type = ced_stored_type(exprType(node));
	uint32 column = 0;
	int expr;

	if (!t->takes_operands || ced_type_kind(type) == CED_BYTES)
		return -1;
	t->operands = list_append_unique_ptr(t->operands, node);
	while (list_nth(t->operands, (int) column) != node)
		column++;
	expr = ced_add_expr(t, CED__EXPR__OP__COLUMN, type, NIL);
	ced_translated(t, expr)->column = column;
	return expr;
}

int
ced_add_number(CedTranslator *t, Oid type, bool isnull, int64 number)
{
	return ced_add_with_constant(t, CED__EXPR__OP__CONSTANT, type, NIL,
								 (Ced__Value){.is_null = isnull, .number = number});
}

int
ced_add_with_constant(CedTranslator *t, Ced__Expr__Op op, Oid type, List *args, Ced__Value constant)
{
	int expr = ced_add_expr(t, op, type, args);
	Ced__Value *value = ced_message_new(&ced__value__descriptor);

	constant.base = value->base;
	*value = constant;
	if (expr >= 0)
		ced_translated(t, expr)->constant = value;
	return expr;
}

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

	Assert(shift >= 0);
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

int
ced_add_decimal_literal(CedTranslator *t, const Const *literal)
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

/* The scale of a result follows from those of the arguments, which must therefore be known. */
static int
add_operation(CedTranslator *t, Ced__Expr__Op op, List *operands)
{
	CedDigits digits = {0};
	ListCell *cell;

	foreach(cell, operands)
	{
		int operand = lfirst_int(cell);

		if (!is_decimal(t, operand) || ced_digits(t, operand)->mixed)
			return -1;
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
ced_add_decimal_call(CedTranslator *t, Oid function, List *operands)
{
	switch (function)
	{
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
			return with_digits(t, ced_add_expr(t, CED__EXPR__OP__CAST, INT8OID, operands),
							   (CedDigits){.precision = function == F_NUMERIC_INT2 ? 5 : 10});
		case F_NUMERIC_ADD:
			return add_operation(t, CED__EXPR__OP__ADD, operands);
		case F_NUMERIC_SUB:
			return add_operation(t, CED__EXPR__OP__SUBTRACT, operands);
		case F_NUMERIC_MUL:
			return add_operation(t, CED__EXPR__OP__MULTIPLY, operands);
		case F_NUMERIC_UMINUS:
			return add_operation(t, CED__EXPR__OP__NEGATE, operands);
		case F_ABS_NUMERIC:
		case F_NUMERIC_ABS:
			return add_operation(t, CED__EXPR__OP__ABS, operands);
		default:
			return -1;
	}
}
