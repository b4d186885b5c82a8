/*
 * translate.c
 *		Walks conditions, values and group keys, which nest in each other.
 *
 * This is the only file that descends into an expression.  The files that it calls
 * add single nodes, over operands that it has translated.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "link/message.h"
#include "plan/build.h"
#include "plan/ranges.h"
#include "plan/translate.h"
#include "plan/translate_time.h"

#define MAX_BUCKETS 10000
#define MAX_STEPS 100000

#define UNEQUAL (CED_LESS | CED_GREATER)
#define ANY_OUTCOME (UNEQUAL | CED_EQUAL)

/* An operand, and some constants to compare it with. */
typedef struct Test
{
	Node *operand;
	Oid collation;
	uint32 outcomes;
	bool complement; /* select the rows for which no constant gives one of the outcomes */
	Oid constant_type;
	int nconstants;
	Datum *constants;
} Test;

static int translate_condition(CedTranslator *t, Node *node, bool negate);
static int translate_call(CedTranslator *t, Node *node);

/* Conditions */

static int
add_predicate(CedTranslator *t, Ced__Predicate__Op op, List *args)
{
	Ced__Predicate *predicate = ced_message_new(&ced__predicate__descriptor);

	if (list_member_int(args, -1))
		return -1;
	predicate->op = op;
	predicate->args = ced_number_array(args, &predicate->n_args);
	t->predicates = lappend(t->predicates, predicate);
	return list_length(t->predicates) - 1;
}

static int
add_truth(CedTranslator *t, bool truth)
{
	return add_predicate(t, truth ? CED__PREDICATE__OP__AND : CED__PREDICATE__OP__OR, NIL);
}

static int
add_unless(CedTranslator *t, bool wanted, int predicate)
{
	return wanted ? add_predicate(t, CED__PREDICATE__OP__UNLESS, list_make1_int(predicate))
				  : predicate;
}

static int
translate_junction(CedTranslator *t, bool is_and, List *args, bool negate)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, args)
		children = lappend_int(children, translate_condition(t, lfirst(cell), negate));
	if (children != NIL && list_length(children) == 1)
		return linitial_int(children);
	return add_predicate(t, is_and != negate ? CED__PREDICATE__OP__AND : CED__PREDICATE__OP__OR,
						 children);
}

/* 0 for an operator that is no comparison. */
static uint32
outcomes_of(Oid opno)
{
	static const char *const names[] = {"", "<", "=", "<=", ">", "<>", ">="};
	const char *name = OidIsValid(opno) ? ced_builtin_operator(opno) : "";
	Oid function = get_opcode(opno);

	if (function == F_ELEM_CONTAINED_BY_RANGE || function == F_ELEM_CONTAINED_BY_MULTIRANGE)
		return CED_WITHIN;
	for (uint32 outcomes = 0; outcomes < lengthof(names); outcomes++)
		if (strcmp(names[outcomes], name) == 0)
			return outcomes;
	return 0;
}

static int
compare_strings(const void *a, const void *b)
{
	const ProtobufCBinaryData *left = a;
	const ProtobufCBinaryData *right = b;

	return ced_bytes_compare(left->data, left->len, right->data, right->len);
}

static int
add_string_test(CedTranslator *t, Ced__Predicate__Op op, const Test *test, bool negated)
{
	int column = ced_translate_expr(t, test->operand);
	int number = add_predicate(t, op, list_make1_int(column));
	Ced__Predicate *predicate;
	CedCodec codec;

	if (number < 0)
		return -1;
	ced_codec_init(&codec, exprType(test->operand), -1);
	predicate = llast(t->predicates);
	predicate->negated = negated;
	predicate->n_strings = test->nconstants;
	predicate->strings = palloc(test->nconstants * sizeof(ProtobufCBinaryData));
	for (int i = 0; i < test->nconstants; i++)
	{
		bytea *bytes = ced_datum_bytes(&codec, test->constants[i]);

		predicate->strings[i] = ced_binary(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	}
	qsort(predicate->strings, predicate->n_strings, sizeof(ProtobufCBinaryData), compare_strings);
	return number;
}

/* "column > 2.5" arrives with the integer column cast to numeric. */
static Node *
without_cast_to_numeric(Node *node)
{
	const FuncExpr *cast = (FuncExpr *) node;

	if (IsA(node, FuncExpr) && list_length(cast->args) == 1 &&
		strcmp(ced_builtin_function(cast->funcid), "numeric") == 0 &&
		ced_is_integer_type(ced_stored_type(exprType(linitial(cast->args)))))
		return linitial(cast->args);
	return node;
}

/* Selects the ranges of the operand's keys for which a constant gives one of the outcomes. */
static int
add_range_test(CedTranslator *t, const Test *test)
{
	Node *node = without_cast_to_numeric(test->operand);
	bool times_of_day = IsA(node, FuncExpr) && exprType(node) == TIMEOID &&
						ced_stored_type(test->constant_type) == TIMEOID;
	Oid constant_type = times_of_day ? INT8OID : ced_stored_type(test->constant_type);
	int operand = times_of_day ? translate_call(t, node) : ced_translate_expr(t, node);
	Oid type = operand >= 0 ? ced_translated(t, operand)->type : InvalidOid;
	StringInfoData ranges;
	int number;

	if (operand < 0 || (test->outcomes == CED_WITHIN
							? ced_type_kind(type) != CED_INTEGER ||
								  type != exprType(test->operand) || !OidIsValid(constant_type)
							: !ced_ranges_support(type, constant_type)))
		return -1;
	initStringInfo(&ranges);
	for (int i = 0; i < test->nconstants; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ced_ranges_add(&ranges, type, *ced_digits(t, operand), test->outcomes, constant_type,
					   test->constants[i]);
	}
	number = add_predicate(t, CED__PREDICATE__OP__RANGES, list_make1_int(operand));
	ced_ranges_finish(&ranges, test->complement, llast(t->predicates));
	return number;
}

static int
translate_test(CedTranslator *t, const Test *test)
{
	Oid type = exprType(test->operand);

	if (test->outcomes == 0)
		return -1;
	if (ced_type_kind(ced_stored_type(type)) != CED_BYTES ||
		!ced_equality_is_plain(type, test->collation))
		return add_range_test(t, test);
	if (ced_stored_type(type) != ced_stored_type(test->constant_type) ||
		(test->outcomes != CED_EQUAL && test->outcomes != UNEQUAL))
		return -1;
	return add_string_test(t, CED__PREDICATE__OP__TEXT_IN, test,
						   test->complement != (test->outcomes == UNEQUAL));
}

/* A test against one pattern, which may be NULL. */
static int
translate_match(CedTranslator *t, Ced__Predicate__Op op, Node *operand, Node *pattern, bool negated)
{
	NullableDatum value;

	if (!ced_constant_value(t, pattern, &value))
		return -1;
	if (value.isnull)
		return ced_translate_expr(t, operand) >= 0 ? add_truth(t, false) : -1;
	return add_string_test(
		t, op, &(Test){.operand = operand, .nconstants = 1, .constants = &value.value}, negated);
}

static int
translate_like(CedTranslator *t, const OpExpr *op, bool negated)
{
	Node *operand = linitial(op->args);

	/* In other multibyte encodings, the engine could not tell where a character ends. */
	if (ced_stored_type(exprType(operand)) != TEXTOID ||
		!ced_equality_is_plain(TEXTOID, op->inputcollid) ||
		(GetDatabaseEncoding() != PG_UTF8 && pg_database_encoding_max_length() > 1))
		return -1;
	t->utf8 = GetDatabaseEncoding() == PG_UTF8;
	return translate_match(t, CED__PREDICATE__OP__LIKE, operand, lsecond(op->args), negated);
}

static int
translate_two_operands(CedTranslator *t, Node *left, Node *right, uint32 outcomes)
{
	Oid left_type = ced_stored_type(exprType(left));
	Oid right_type = ced_stored_type(exprType(right));
	bool decimals = left_type == NUMERICOID && right_type == NUMERICOID;
	CedDigits digits;
	List *operands;
	int number;

	if (!decimals && (!ced_ranges_support(left_type, right_type) || right_type == NUMERICOID ||
					  (ced_is_datetime_type(left_type) && left_type != right_type)))
		return -1;
	operands = list_make1_int(ced_translate_expr(t, left));
	operands = ced_align_decimals(t, lappend_int(operands, ced_translate_expr(t, right)), &digits);
	number =
		decimals && digits.scale < 0 ? -1 : add_predicate(t, CED__PREDICATE__OP__COMPARE, operands);
	if (number >= 0)
		((Ced__Predicate *) llast(t->predicates))->outcomes = outcomes;
	return number;
}

/* Of the outcomes that the operator accepts, only those in "mask" count. */
static int
translate_comparison(CedTranslator *t, Oid opno, uint32 mask, Node *left, Node *right,
					 Oid collation, bool negate)
{
	NullableDatum constant;
	Test test = {.operand = left,
				 .collation = collation,
				 .outcomes = outcomes_of(opno) & mask,
				 .complement = negate,
				 .constant_type = exprType(right),
				 .constants = &constant.value};
	int number;

	if (ced_constant_value(t, left, &constant))
	{
		test.operand = right;
		test.constant_type = exprType(left);
		test.outcomes = outcomes_of(get_commutator(opno)) & mask;
	}
	else if (!ced_constant_value(t, right, &constant))
		return (test.outcomes & ANY_OUTCOME) != 0
				   ? translate_two_operands(t, left, right,
											test.outcomes ^ (negate ? ANY_OUTCOME : 0))
				   : -1;
	test.nconstants = !constant.isnull;
	number = translate_test(t, &test);
	return number >= 0 && constant.isnull ? add_truth(t, false) : number;
}

static int
translate_operator(CedTranslator *t, const OpExpr *op, bool negate)
{
	const char *name = ced_builtin_operator(op->opno);
	Oid function = get_opcode(op->opno);

	if (list_length(op->args) != 2)
		return -1;
	if (strcmp(name, "~~") == 0 || strcmp(name, "!~~") == 0)
		return translate_like(t, op, negate != (name[0] == '!'));
	if (function == F_JSONB_CONTAINS)
		return translate_match(t, CED__PREDICATE__OP__JSON_CONTAINS, linitial(op->args),
							   lsecond(op->args), negate);
	return translate_comparison(t, op->opno, PG_UINT32_MAX, linitial(op->args), lsecond(op->args),
								op->inputcollid, negate);
}

/* From column "first" on, (a, b) >= (x, y) is a > x OR (a = x AND b >= y). */
static int
translate_row_comparison(CedTranslator *t, const RowCompareExpr *row, int first, bool negate)
{
	Oid opno = list_nth_oid(row->opnos, first);
	Node *left = list_nth(row->largs, first);
	Node *right = list_nth(row->rargs, first);
	Oid collation = list_nth_oid(row->inputcollids, first);
	bool is_last = first + 1 == list_length(row->opnos);
	int decided = translate_comparison(t, opno, is_last ? ANY_OUTCOME : UNEQUAL, left, right,
									   collation, negate);
	Oid equality;
	int tied;

	if (is_last || decided < 0)
		return decided;
	equality =
		get_opfamily_member(list_nth_oid(row->opfamilies, first), getBaseType(exprType(left)),
							getBaseType(exprType(right)), BTEqualStrategyNumber);
	tied = translate_comparison(t, equality, CED_EQUAL, left, right, collation, negate);
	tied = add_predicate(t, negate ? CED__PREDICATE__OP__OR : CED__PREDICATE__OP__AND,
						 list_make2_int(tied, translate_row_comparison(t, row, first + 1, negate)));
	return add_predicate(t, negate ? CED__PREDICATE__OP__AND : CED__PREDICATE__OP__OR,
						 list_make2_int(decided, tied));
}

/* Leaves out the NULLs, and returns whether there were any. */
static bool
read_array(Datum datum, Test *test)
{
	ArrayType *array = DatumGetArrayTypeP(datum);
	int16 length;
	bool by_value;
	char alignment;
	bool *nulls;
	int count;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &test->constants,
					  &nulls, &count);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			test->constants[test->nconstants++] = test->constants[i];
	return test->nconstants < count;
}

/* "x op ALL" is the negation of "x (not op) ANY". */
static int
translate_list(CedTranslator *t, const ScalarArrayOpExpr *op, bool negate)
{
	uint32 outcomes = outcomes_of(op->opno);
	Test test = {.operand = linitial(op->args),
				 .collation = op->inputcollid,
				 .outcomes = op->useOr ? outcomes : outcomes ^ ANY_OUTCOME,
				 .complement = op->useOr == negate,
				 .constant_type = get_base_element_type(exprType(lsecond(op->args)))};
	NullableDatum array;
	bool has_nulls;
	int number;

	if (!ced_constant_value(t, lsecond(op->args), &array) || test.outcomes == UNEQUAL ||
		(!op->useOr && (outcomes & ANY_OUTCOME) == 0))
		return -1;
	has_nulls = array.isnull || read_array(array.value, &test);
	number = translate_test(t, &test);
	if (number >= 0 && (test.nconstants == 0 || (has_nulls && test.complement)))
		return add_truth(t, test.complement && !has_nulls);
	return number;
}

static int
add_null_test(CedTranslator *t, Node *operand, bool wants_null)
{
	NullableDatum constant;

	if (ced_constant_value(t, operand, &constant))
		return add_truth(t, constant.isnull == wants_null);
	return add_unless(t, wants_null,
					  add_predicate(t, CED__PREDICATE__OP__NOT_NULL,
									list_make1_int(ced_translate_expr(t, operand))));
}

static int
translate_boolean_test(CedTranslator *t, const BooleanTest *test, bool negate)
{
	BoolTestType type = test->booltesttype;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return add_null_test(t, (Node *) test->arg, negate != (type == IS_UNKNOWN));
	return add_unless(
		t, negate != (type == IS_NOT_TRUE || type == IS_NOT_FALSE),
		translate_condition(t, (Node *) test->arg, type == IS_FALSE || type == IS_NOT_FALSE));
}

static int
translate_distinct(CedTranslator *t, const DistinctExpr *op, bool negate)
{
	int equal = translate_operator(t, op, false);
	int left = add_null_test(t, linitial(op->args), true);
	int both = add_predicate(t, CED__PREDICATE__OP__AND,
							 list_make2_int(left, add_null_test(t, lsecond(op->args), true)));

	return add_unless(t, !negate,
					  add_predicate(t, CED__PREDICATE__OP__OR, list_make2_int(equal, both)));
}

/* Whether the node is one of those that compare, test or combine, and not a boolean value. */
static bool
is_condition(Node *node)
{
	return IsA(node, BoolExpr) || IsA(node, ScalarArrayOpExpr) || IsA(node, BooleanTest) ||
		   IsA(node, NullTest) || IsA(node, DistinctExpr) || IsA(node, RowCompareExpr) ||
		   (IsA(node, OpExpr) && exprType(node) == BOOLOID);
}

static int
translate_truth_test(CedTranslator *t, Node *value, bool negate)
{
	return translate_test(t, &(Test){.operand = value,
									 .outcomes = CED_EQUAL,
									 .constant_type = BOOLOID,
									 .nconstants = 1,
									 .constants = &(Datum){BoolGetDatum(!negate)}});
}

static int
translate_known_condition(CedTranslator *t, Node *node, bool negate)
{
	NullableDatum constant;

	check_stack_depth();
	if (ced_constant_value(t, node, &constant))
		return add_truth(t, !constant.isnull && DatumGetBool(constant.value) != negate);
	switch (nodeTag(node))
	{
		case T_List:
			return translate_junction(t, true, (List *) node, negate);
		case T_BoolExpr:
			if (is_notclause(node))
				return translate_condition(t, (Node *) get_notclausearg(node), !negate);
			return translate_junction(t, is_andclause(node), ((BoolExpr *) node)->args, negate);
		case T_OpExpr:
			return translate_operator(t, (OpExpr *) node, negate);
		case T_DistinctExpr:
			return translate_distinct(t, (DistinctExpr *) node, negate);
		case T_RowCompareExpr:
			return translate_row_comparison(t, (RowCompareExpr *) node, 0, negate);
		case T_ScalarArrayOpExpr:
			return translate_list(t, (ScalarArrayOpExpr *) node, negate);
		case T_BooleanTest:
			return translate_boolean_test(t, (BooleanTest *) node, negate);
		case T_NullTest:
			return ((NullTest *) node)->argisrow
					   ? -1
					   : add_null_test(t, (Node *) ((NullTest *) node)->arg,
									   negate != (((NullTest *) node)->nulltesttype == IS_NULL));
		default:
			return translate_truth_test(t, node, negate);
	}
}

/* Selects the rows for which the node is true, or with "negate" false.  NULL is in neither. */
static int
translate_condition(CedTranslator *t, Node *node, bool negate)
{
	int number =
		list_member_ptr(t->operands, node) ? -1 : translate_known_condition(t, node, negate);

	if (number < 0 && !IsA(node, List) && ced_add_operand(t, node) >= 0)
		return translate_truth_test(t, node, negate);
	return number;
}

int
ced_translate_predicate(CedTranslator *t, Node *clause)
{
	return translate_condition(t, clause, false);
}

/* Values */

static List *
translate_each(CedTranslator *t, List *nodes)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, nodes)
		exprs = lappend_int(exprs, ced_translate_expr(t, lfirst(cell)));
	return exprs;
}

static int
translate_var(CedTranslator *t, const Var *var)
{
	int scale = ced_decimal_scale(var->vartype, var->vartypmod);
	int number;

	if (var->varattno <= 0 || t->takes_operands)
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
	const Ced__Expr *expr = float_expr >= 0 ? ced_translated(t, float_expr) : NULL;

	return expr != NULL && expr->op == CED__EXPR__OP__CAST &&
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
	List *operands;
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

		if (!is_number_type(operand_type) || ced_type_kind(operand_type) != ced_type_kind(type))
			return -1;
	}
	operands = translate_each(t, args);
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
	StringInfoData json;

	if (!IsA(name, Const) || name->constisnull)
		return -1;
	initStringInfo(&json);
	escape_json(&json, TextDatumGetCString(name->constvalue));
	return ced_add_with_constant(t, CED__EXPR__OP__JSON_GET, type,
								 list_make1_int(ced_translate_expr(t, linitial(args))),
								 (Ced__Value){.data = ced_binary(json.data, json.len)});
}

static int
translate_call(CedTranslator *t, Node *node)
{
	List *args = NIL;
	Oid function = ced_called_function(node, &args);
	Oid type = exprType(node);
	const FuncExpr *call = IsA(node, FuncExpr) ? (FuncExpr *) node : NULL;
	CedTimeCall of_time;

	if (function == F_WIDTH_BUCKET_FLOAT8_FLOAT8_FLOAT8_INT4)
		return translate_width_bucket(t, args);
	if (function == F_JSONB_OBJECT_FIELD || function == F_JSONB_OBJECT_FIELD_TEXT)
		return translate_json_member(t, type, args);
	if (ced_match_time_call(node, function, args, &of_time))
		return ced_add_time_call(t, &of_time, ced_translate_expr(t, of_time.time));
	if (function >= FirstGenbkiObjectId)
		return -1;
	if (type == NUMERICOID)
		return ced_add_decimal_call(t, function, translate_each(t, args));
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
	List *args = translate_each(t, values);
	CedDigits digits;
	Oid type = InvalidOid;
	int number;
	ListCell *cell;

	foreach(cell, args)
	{
		type = lfirst_int(cell) >= 0 ? ced_translated(t, lfirst_int(cell))->type : InvalidOid;
		if (!OidIsValid(type) || ced_type_kind(type) == CED_BYTES)
			return -1;
	}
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
	OpExpr *equality = memcpy(palloc(sizeof(OpExpr)), nullif, sizeof(OpExpr));

	NodeSetTag(equality, T_OpExpr);
	equality->opresulttype = BOOLOID;
	equality->opcollid = InvalidOid;
	return add_choice(t, CED__EXPR__OP__CHOOSE,
					  list_make2(makeNullConst(nullif->opresulttype, -1, nullif->opcollid),
								 linitial(nullif->args)),
					  list_make1_int(ced_translate_predicate(t, (Node *) equality)));
}

static int
translate_truth_value(CedTranslator *t, Node *condition)
{
	int holds = ced_translate_predicate(t, condition);

	if (holds < 0 || list_member_ptr(t->operands, condition))
		return -1;
	return add_choice(t, CED__EXPR__OP__CHOOSE,
					  list_make3(makeBoolConst(true, false), makeBoolConst(false, false),
								 makeBoolConst(false, true)),
					  list_make2_int(holds, translate_condition(t, condition, true)));
}

static int
translate_parse(CedTranslator *t, const CoerceViaIO *cast)
{
	Oid type = cast->resulttype;

	if (exprType((Node *) cast->arg) != TEXTOID ||
		(type != INT4OID && type != INT8OID && type != FLOAT8OID))
		return -1;
	t->can_fail = true;
	return ced_add_with_constant(t, CED__EXPR__OP__PARSE, type,
								 translate_each(t, list_make1(cast->arg)),
								 (Ced__Value){.number = PG_MAJORVERSION_NUM});
}

static int
translate_node(CedTranslator *t, Node *node)
{
	Oid type = ced_stored_type(exprType(node));
	NullableDatum value;

	if (IsA(node, Const) && type == NUMERICOID)
		return ced_add_decimal_literal(t, (Const *) node);
	if (ced_constant_value(t, node, &value))
		return ced_type_kind(type) != CED_BYTES
				   ? ced_add_number(t, type, value.isnull,
									value.isnull ? 0 : ced_datum_number(type, value.value))
				   : -1;
	if (is_condition(node))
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
	if (((t->params == NULL || t->takes_operands) && ++t->steps > MAX_STEPS) ||
		list_member_ptr(t->operands, node))
		return ced_add_operand(t, node);
	number = translate_node(t, ced_strip_relabels(node));
	if (number >= 0 && type == NUMERICOID && ced_digits(t, number)->scale >= 0)
		return number;

	/* A relabelling to another stored type, such as integer to oid, changes the meaning. */
	return number >= 0 && ced_translated(t, number)->type == type ? number
																  : ced_add_operand(t, node);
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

/* Group keys */

static Ced__GroupKey *
make_key(int expr, Ced__Window *window)
{
	Ced__GroupKey *key = ced_message_new(&ced__group_key__descriptor);

	key->expr = expr;
	key->window = window;
	return expr >= 0 ? key : NULL;
}

Ced__GroupKey *
ced_translate_key(CedTranslator *t, Node *node, bool *is_label)
{
	Ced__Window *window = NULL;
	Node *time = ced_match_label(node, &window);
	int expr;

	/* Every level of the engine knows windows on a column. */
	*is_label = time != NULL && IsA(ced_strip_relabels(time), Var);
	if (*is_label)
		return make_key(ced_translate_expr(t, time), window);
	expr = ced_translate_expr(t, node);
	if (expr < 0 || !ced_has_value(t, expr) ||
		(ced_digits(t, expr)->scale < 0 &&
		 !ced_equality_is_plain(exprType(node), exprCollation(node))))
		return NULL;
	if (ced_translated(t, expr)->op == CED__EXPR__OP__WINDOW)
	{
		const Ced__Expr *start = llast(t->exprs);

		/* The key takes the node's place. */
		Assert(start == ced_translated(t, expr));
		t->exprs = list_delete_last(t->exprs);
		t->digits = list_delete_last(t->digits);
		return make_key((int) start->args[0], start->window);
	}
	return make_key(expr, NULL);
}

Ced__GroupKey *
ced_translate_exact_key(CedTranslator *t, Node *node)
{
	bool is_label;
	Ced__GroupKey *key = IsA(node, Var) || exprType(node) == JSONBOID
							 ? make_key(ced_translate_expr(t, node), NULL)
							 : ced_translate_key(t, node, &is_label);

	if (key != NULL && ced_type_kind(ced_translated(t, (int) key->expr)->type) == CED_FLOAT)
		key->expr = ced_add_expr(t, CED__EXPR__OP__BITS, INT8OID, list_make1_int(key->expr));
	return key;
}
