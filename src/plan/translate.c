/*
 * translate.c
 *		Columns, constants, arithmetic, and the expressions that choose a value.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "plan/translate.h"

#define MAX_BUCKETS 10000
#define MAX_STEPS 100000

CedTranslator *
ced_translator_create(CedTable *table, const NullableDatum *params)
{
	CedTranslator *t = palloc0(sizeof(CedTranslator));

	t->table = table;
	t->params = params;
	t->columns = list_make1_int(table != NULL ? table->layout.time_column : 0);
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
	t->exprs = lappend(t->exprs, expr);
	t->digits =
		lappend(t->digits, memcpy(palloc(sizeof(CedDigits)), &CED_NO_DIGITS, sizeof(CedDigits)));
	return list_length(t->exprs) - 1;
}

int
ced_add_number(CedTranslator *t, Oid type, bool isnull, int64 number)
{
	int expr = ced_add_expr(t, CED__EXPR__OP__CONSTANT, type, NIL);
	Ced__Value *constant = ced_message_new(&ced__value__descriptor);

	constant->is_null = isnull;
	constant->number = number;
	ced_translated(t, expr)->constant = constant;
	return expr;
}

int
ced_translate_constant(CedTranslator *t, Oid type, NullableDatum value)
{
	return ced_add_number(t, type, value.isnull,
						  value.isnull ? 0 : ced_datum_number(type, value.value));
}

static int
translate_var(CedTranslator *t, const Var *var)
{
	int scale = ced_decimal_scale(var->vartype, var->vartypmod);
	int number;

	if (var->varattno <= 0)
		return -1;
	number = ced_add_expr(t, CED__EXPR__OP__COLUMN,
						  scale >= 0 ? INT8OID : ced_stored_type(var->vartype), NIL);
	if (scale >= 0)
		*ced_digits(t, number) = (CedDigits){
			.scale = scale, .precision = ced_decimal_precision(var->vartype, var->vartypmod)};
	if (t->table == NULL)
		return number;
	ced_translated(t, number)->column = ced_translate_column(t, var->varattno);
	return t->table->columns[ced_table_find_column(t->table, var->varattno)].codec.scale == scale
			   ? number
			   : -1;
}

static bool
is_number_type(Oid type)
{
	return ced_is_integer_type(type) || ced_type_kind(type) == CED_FLOAT;
}

static bool
is_whole(const CedTranslator *t, int float_expr)
{
	const Ced__Expr *expr = ced_translated(t, float_expr);

	return expr->op == CED__EXPR__OP__CAST &&
		   ced_is_integer_type(ced_translated(t, (int) expr->args[0])->type);
}

static int
translate_arithmetic(CedTranslator *t, const char *name, Oid type, List *args)
{
	static const struct
	{
		const char *name;
		int nargs;
		Ced__Expr__Op op;
	} operations[] = {{"+", 2, CED__EXPR__OP__ADD},		   {"-", 2, CED__EXPR__OP__SUBTRACT},
					  {"*", 2, CED__EXPR__OP__MULTIPLY},   {"/", 2, CED__EXPR__OP__DIVIDE},
					  {"%", 2, CED__EXPR__OP__MODULO},	   {"mod", 2, CED__EXPR__OP__MODULO},
					  {"abs", 1, CED__EXPR__OP__ABS},	   {"-", 1, CED__EXPR__OP__NEGATE},
					  {"@", 1, CED__EXPR__OP__ABS},		   {"floor", 1, CED__EXPR__OP__FLOOR},
					  {"ceil", 1, CED__EXPR__OP__CEILING}, {"ceiling", 1, CED__EXPR__OP__CEILING},
					  {"round", 1, CED__EXPR__OP__ROUND},  {"trunc", 1, CED__EXPR__OP__TRUNCATE},
					  {"sqrt", 1, CED__EXPR__OP__ROOT}};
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
	/* Grafana's bucket for an integer column is floor(column / width) * width. */
	if (operations[found].op == CED__EXPR__OP__FLOOR && is_whole(t, linitial_int(operands)))
		return linitial_int(operands);
	t->can_fail |=
		operations[found].op < CED__EXPR__OP__FLOOR || operations[found].op == CED__EXPR__OP__ROOT;
	return ced_add_expr(t, operations[found].op, type, operands);
}

static int
translate_cast(CedTranslator *t, Oid to, Node *arg)
{
	Oid from = ced_stored_type(exprType(arg));
	bool exact =
		ced_is_integer_type(from) || from == BOOLOID || (from == FLOAT4OID && to == FLOAT8OID);

	if (from == NUMERICOID && to == FLOAT8OID)
		return ced_decimal_to_float(t, ced_translate_expr(t, arg));
	if (!is_number_type(to) || (!exact && ced_type_kind(from) != CED_FLOAT))
		return -1;
	t->can_fail |= !exact || (ced_is_integer_type(to) && get_typlen(to) < get_typlen(from));
	return ced_add_expr(t, exact ? CED__EXPR__OP__CAST : CED__EXPR__OP__NARROW, to,
						list_make1_int(ced_translate_expr(t, arg)));
}

/* The least float that width_bucket() puts into "bucket" or, the way "rising" says, beyond. */
static int64
bucket_start(const Datum *args, int bucket, bool rising)
{
	int64 low = ced_float_key(-INFINITY);
	int64 high = ced_float_key(INFINITY);

	while (low < high)
	{
		int64 middle = (int64) (((int128) low + high) >> 1);
		int found = DatumGetInt32(DirectFunctionCall4(
			width_bucket_float8, Float8GetDatum(ced_key_float(middle)), args[0], args[1], args[2]));

		if (rising ? found < bucket : found > bucket)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Versions of PostgreSQL round differently here, so we ask this one where the buckets start. */
static int
translate_width_bucket(CedTranslator *t, List *args)
{
	const Const *count_node = lfourth(args);
	NullableDatum low;
	NullableDatum high;
	Ced__Expr *rank;
	int number;
	int count;
	bool rising;

	if (!ced_constant_value(t, lsecond(args), &low) ||
		!ced_constant_value(t, lthird(args), &high) || !IsA(count_node, Const) ||
		count_node->constisnull)
		return -1;
	count = DatumGetInt32(count_node->constvalue);
	number = ced_add_expr(t, CED__EXPR__OP__BUCKET, INT4OID,
						  list_make1_int(ced_translate_expr(t, linitial(args))));
	if (number < 0 || count < 1 || count > MAX_BUCKETS)
		return -1;
	t->can_fail = true;
	if (low.isnull || high.isnull)
		return ced_add_number(t, INT4OID, true, 0);

	rising = DatumGetFloat8(low.value) < DatumGetFloat8(high.value);
	rank = ced_translated(t, number);
	rank->n_bounds = count + 1;
	rank->bounds = palloc0(rank->n_bounds * sizeof(int64));
	for (int i = 0; t->params != NULL && i <= count; i++)
		rank->bounds[i] = bucket_start((Datum[]){low.value, high.value, count_node->constvalue},
									   rising ? i + 1 : count - i, rising);
	return rising
			   ? number
			   : ced_add_expr(t, CED__EXPR__OP__SUBTRACT, INT4OID,
							  list_make2_int(ced_add_number(t, INT4OID, false, count + 1), number));
}

static int
translate_json_member(CedTranslator *t, Oid type, List *args)
{
	const Const *name = lsecond(args);
	Ced__Value *quoted = ced_message_new(&ced__value__descriptor);
	StringInfoData json;
	int number = IsA(name, Const) && !name->constisnull
					 ? ced_add_expr(t, CED__EXPR__OP__JSON_GET, type,
									list_make1_int(ced_translate_expr(t, linitial(args))))
					 : -1;

	if (number < 0)
		return -1;
	initStringInfo(&json);
	escape_json(&json, TextDatumGetCString(name->constvalue));
	quoted->data = (ProtobufCBinaryData){json.len, (uint8 *) json.data};
	ced_translated(t, number)->constant = quoted;
	return number;
}

static int
translate_call(CedTranslator *t, Node *node)
{
	List *args = NIL;
	Oid function = ced_called_function(node, &args);
	Oid type = exprType(node);
	const FuncExpr *call = IsA(node, FuncExpr) ? (FuncExpr *) node : NULL;
	int number;

	if (function == F_WIDTH_BUCKET_FLOAT8_FLOAT8_FLOAT8_INT4)
		return translate_width_bucket(t, args);
	if (function == F_JSONB_OBJECT_FIELD || function == F_JSONB_OBJECT_FIELD_TEXT)
		return translate_json_member(t, type, args);
	if ((number = ced_translate_window(t, node)) >= 0 ||
		(number = ced_translate_time_function(t, function, args)) >= 0)
		return number;
	if (function >= FirstGenbkiObjectId)
		return -1;
	if (type == NUMERICOID)
		return ced_translate_decimal(t, node);
	if (call == NULL)
		return translate_arithmetic(t, ced_builtin_operator(((OpExpr *) node)->opno), type, args);
	if (list_length(args) == 1 &&
		(call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST))
		return translate_cast(t, type, linitial(args));
	return translate_arithmetic(t, ced_builtin_function(function), type, args);
}

/* One of the values, each of which has the result's type. */
static int
add_choice(CedTranslator *t, Ced__Expr__Op op, List *values, List *tests)
{
	List *args = NIL;
	CedDigits digits;
	Oid type;
	int number;
	ListCell *cell;

	foreach(cell, values)
	{
		args = lappend_int(args, ced_translate_expr(t, lfirst(cell)));
		if (llast_int(args) < 0 ||
			ced_type_kind(ced_translated(t, llast_int(args))->type) == CED_BYTES)
			return -1;
	}
	type = ced_translated(t, linitial_int(args))->type;
	number = ced_add_expr(t, op, type, ced_align_decimals(t, args, &digits));
	if (number < 0 || list_member_int(tests, -1))
		return -1;
	ced_translated(t, number)->tests = ced_number_array(tests, &ced_translated(t, number)->n_tests);
	*ced_digits(t, number) = digits;
	return number;
}

static int
translate_case(CedTranslator *t, const CaseExpr *choice)
{
	List *values = NIL;
	List *tests = NIL;
	ListCell *cell;

	Assert(choice->arg == NULL); /* see ced_plan_lift() */
	foreach(cell, choice->args)
	{
		tests = lappend_int(tests,
							ced_translate_predicate(t, (Node *) lfirst_node(CaseWhen, cell)->expr));
		values = lappend(values, lfirst_node(CaseWhen, cell)->result);
	}
	return add_choice(t, CED__EXPR__OP__CHOOSE, lappend(values, choice->defresult), tests);
}

static int
translate_nullif(CedTranslator *t, const NullIfExpr *nullif)
{
	OpExpr equality = *nullif;

	NodeSetTag(&equality, T_OpExpr);
	equality.opresulttype = BOOLOID;
	return add_choice(t, CED__EXPR__OP__CHOOSE,
					  list_make2(makeNullConst(nullif->opresulttype, -1, nullif->opcollid),
								 linitial(nullif->args)),
					  list_make1_int(ced_translate_predicate(t, (Node *) &equality)));
}

static int
translate_truth_value(CedTranslator *t, Node *condition)
{
	int holds = ced_translate_predicate(t, condition);

	if (holds < 0)
		return -1;
	return add_choice(t, CED__EXPR__OP__CHOOSE,
					  list_make3(makeBoolConst(true, false), makeBoolConst(false, false),
								 makeBoolConst(false, true)),
					  list_make2_int(holds, ced_translate_negation(t, condition)));
}

static int
translate_parse(CedTranslator *t, const CoerceViaIO *cast)
{
	Oid type = cast->resulttype;
	int number;

	if (exprType((Node *) cast->arg) != TEXTOID ||
		(type != INT4OID && type != INT8OID && type != FLOAT8OID))
		return -1;
	t->can_fail = true;
	number = ced_add_expr(t, CED__EXPR__OP__PARSE, type,
						  list_make1_int(ced_translate_expr(t, (Node *) cast->arg)));
	if (number < 0)
		return -1;
	ced_translated(t, number)->constant = ced_message_new(&ced__value__descriptor);
	ced_translated(t, number)->constant->number = PG_MAJORVERSION_NUM;
	return number;
}

static int
translate_node(CedTranslator *t, Node *node)
{
	Oid type = ced_stored_type(exprType(node));
	NullableDatum value;

	if (ced_constant_value(t, node, &value) && type == NUMERICOID)
		return ced_translate_decimal(t, node);
	if (ced_constant_value(t, node, &value))
		return ced_type_kind(type) != CED_BYTES ? ced_translate_constant(t, type, value) : -1;
	if (ced_is_condition(node))
		return translate_truth_value(t, node);
	switch (nodeTag(node))
	{
		case T_Var:
			return translate_var(t, (Var *) node);
		case T_OpExpr:
		case T_FuncExpr:
			return translate_call(t, node);
		case T_CaseExpr:
			return translate_case(t, (CaseExpr *) node);
		case T_CoalesceExpr:
			return add_choice(t, CED__EXPR__OP__COALESCE, ((CoalesceExpr *) node)->args, NIL);
		case T_MinMaxExpr:
			return add_choice(t,
							  ((MinMaxExpr *) node)->op == IS_GREATEST ? CED__EXPR__OP__GREATEST
																	   : CED__EXPR__OP__LEAST,
							  ((MinMaxExpr *) node)->args, NIL);
		case T_NullIfExpr:
			return translate_nullif(t, (NullIfExpr *) node);
		case T_CoerceViaIO:
			return translate_parse(t, (CoerceViaIO *) node);
		default:
			return -1;
	}
}

int
ced_translate_expr(CedTranslator *t, Node *node)
{
	Oid type = ced_stored_type(exprType(node));
	int number;

	check_stack_depth();

	/* Some forms translate an argument twice, so that nesting them doubles the work. */
	if (t->params == NULL && ++t->steps > MAX_STEPS)
		return -1;
	number = translate_node(t, ced_strip_relabels(node));
	if (number < 0 || (type == NUMERICOID && ced_digits(t, number)->scale >= 0))
		return number;

	/* A relabelling to another stored type, such as integer to oid, changes the meaning. */
	return ced_translated(t, number)->type == type ? number : -1;
}
