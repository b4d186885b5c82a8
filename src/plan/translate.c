/*
 * translate.c
 *		Columns, constants and arithmetic.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "plan/translate.h"

CedTranslator *
ced_translator_create(CedTable *table, const NullableDatum *params)
{
	CedTranslator *t = palloc0(sizeof(CedTranslator));

	t->table = table;
	t->params = params;
	t->columns = list_make1_int(table->layout.time_column);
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

bool
ced_equality_is_plain(Oid type, Oid collation)
{
	Oid stored = ced_stored_type(type);

	if (stored == TEXTOID)
		return OidIsValid(collation) && get_collation_isdeterministic(collation);
	return ced_type_kind(stored) != CED_BYTES || stored == UUIDOID || stored == BYTEAOID ||
		   type_is_enum(type);
}

static int
add_expr(CedTranslator *t, Ced__Expr__Op op, Oid type, List *args)
{
	Ced__Expr *expr = ced_message_new(&ced__expr__descriptor);

	expr->op = op;
	expr->type = type;
	expr->args = ced_number_array(args, &expr->n_args);
	t->exprs = lappend(t->exprs, expr);
	return list_length(t->exprs) - 1;
}

int
ced_translate_constant(CedTranslator *t, Oid type, NullableDatum value)
{
	int number = add_expr(t, CED__EXPR__OP__CONSTANT, type, NIL);
	Ced__Value *constant = ced_message_new(&ced__value__descriptor);

	constant->is_null = value.isnull;
	constant->number = value.isnull ? 0 : ced_datum_number(type, value.value);
	ced_translated(t, number)->constant = constant;
	return number;
}

static int
translate_var(CedTranslator *t, const Var *var)
{
	uint32 column;
	int number;

	if (var->varattno <= 0)
		return -1;
	column = ced_translate_column(t, var->varattno);
	number = add_expr(t, CED__EXPR__OP__COLUMN,
					  t->table->columns[list_nth_int(t->columns, (int) column)].codec.type, NIL);
	ced_translated(t, number)->column = column;
	return number;
}

static bool
is_number_type(Oid type)
{
	return ced_is_integer_type(type) || ced_type_kind(type) == CED_FLOAT;
}

static int
translate_arithmetic(CedTranslator *t, const char *name, Oid type, List *args)
{
	static const struct
	{
		const char *name;
		int nargs;
		Ced__Expr__Op op;
	} operations[] = {{"+", 2, CED__EXPR__OP__ADD},		 {"-", 2, CED__EXPR__OP__SUBTRACT},
					  {"*", 2, CED__EXPR__OP__MULTIPLY}, {"/", 2, CED__EXPR__OP__DIVIDE},
					  {"%", 2, CED__EXPR__OP__MODULO},	 {"mod", 2, CED__EXPR__OP__MODULO},
					  {"abs", 1, CED__EXPR__OP__ABS},	 {"-", 1, CED__EXPR__OP__NEGATE}};
	List *operands = NIL;
	size_t found = 0;
	ListCell *cell;

	while (found < lengthof(operations) && (strcmp(operations[found].name, name) != 0 ||
											operations[found].nargs != list_length(args)))
		found++;
	if (found == lengthof(operations) || !is_number_type(type))
		return -1;
	foreach(cell, args)
	{
		Oid operand_type = ced_stored_type(exprType(lfirst(cell)));
		bool fits =
			is_number_type(operand_type) && ced_type_kind(operand_type) == ced_type_kind(type);
		int operand = fits ? ced_translate_expr(t, lfirst(cell)) : -1;

		if (operand < 0)
			return -1;
		operands = lappend_int(operands, operand);
	}
	t->can_fail = true;
	return add_expr(t, operations[found].op, type, operands);
}

/* Casts that round are left to PostgreSQL. */
static int
translate_cast(CedTranslator *t, Oid to, Node *arg)
{
	Oid from = ced_stored_type(exprType(arg));
	bool exact =
		ced_is_integer_type(from) || from == BOOLOID || (from == FLOAT4OID && to == FLOAT8OID);
	int operand = exact && is_number_type(to) ? ced_translate_expr(t, arg) : -1;

	t->can_fail |= ced_is_integer_type(to) && get_typlen(to) < get_typlen(from);
	return operand >= 0 ? add_expr(t, CED__EXPR__OP__CAST, to, list_make1_int(operand)) : -1;
}

static int
translate_function(CedTranslator *t, const FuncExpr *call)
{
	const char *name = ced_builtin_function(call->funcid);
	bool is_cast =
		call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST;

	if (name[0] != '\0' && is_cast && list_length(call->args) == 1)
		return translate_cast(t, call->funcresulttype, linitial(call->args));

	/* Grafana's bucket for an integer column is floor(column / width) * width. */
	if (strcmp(name, "floor") == 0 && call->funcresulttype == FLOAT8OID)
	{
		int operand = ced_translate_expr(t, linitial(call->args));
		const Ced__Expr *expr = operand >= 0 ? ced_translated(t, operand) : NULL;

		return expr != NULL && expr->op == CED__EXPR__OP__CAST &&
					   ced_is_integer_type(ced_translated(t, (int) expr->args[0])->type)
				   ? operand
				   : -1;
	}
	return translate_arithmetic(t, name, call->funcresulttype, call->args);
}

int
ced_translate_expr(CedTranslator *t, Node *node)
{
	Oid type = ced_stored_type(exprType(node));
	NullableDatum value;
	int number = -1;

	check_stack_depth();
	node = ced_strip_relabels(node);
	if (IsA(node, Var))
		number = translate_var(t, (Var *) node);
	else if (ced_constant_value(t, node, &value))
		number = ced_type_kind(type) != CED_BYTES ? ced_translate_constant(t, type, value) : -1;
	else if (IsA(node, OpExpr))
		number = translate_arithmetic(t, ced_builtin_operator(((OpExpr *) node)->opno),
									  exprType(node), ((OpExpr *) node)->args);
	else if (IsA(node, FuncExpr))
		number = translate_function(t, (FuncExpr *) node);

	/* A relabelling to another stored type, such as integer to oid, changes the meaning. */
	return number >= 0 && (type == NUMERICOID || ced_translated(t, number)->type == type) ? number
																						  : -1;
}
