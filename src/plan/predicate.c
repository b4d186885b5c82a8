/*
 * predicate.c
 *		Translates WHERE and FILTER clauses.
 *
 * Each function selects the rows for which its node is true, or with "negate"
 * the rows for which it is false.  A NULL result is in neither.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "link/message.h"
#include "plan/ranges.h"
#include "plan/translate.h"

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

static int translate(CedTranslator *t, Node *node, bool negate);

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
		children = lappend_int(children, translate(t, lfirst(cell), negate));
	if (list_length(children) == 1)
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

/* Returns the operand, and the ranges of its keys for which a constant gives an outcome. */
static int
find_ranges(CedTranslator *t, const Test *test, StringInfo ranges)
{
	Node *node = without_cast_to_numeric(test->operand);
	Oid constant_type = ced_stored_type(test->constant_type);
	bool times_of_day = exprType(node) == TIMEOID && constant_type == TIMEOID;
	List *args = NIL;
	Oid function = times_of_day ? ced_called_function(node, &args) : InvalidOid;
	int operand =
		times_of_day ? ced_translate_time_function(t, function, args) : ced_translate_expr(t, node);
	Oid type = operand >= 0 ? ced_translated(t, operand)->type : InvalidOid;

	if (times_of_day)
		constant_type = INT8OID;
	if (test->outcomes == CED_WITHIN
			? ced_type_kind(type) != CED_INTEGER || type != exprType(test->operand) ||
				  !OidIsValid(constant_type)
			: !ced_ranges_support(type, constant_type))
		return -1;
	initStringInfo(ranges);
	for (int i = 0; i < test->nconstants; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ced_ranges_add(ranges, type, *ced_digits(t, operand), test->outcomes, constant_type,
					   test->constants[i]);
	}
	return operand;
}

static int
translate_test(CedTranslator *t, const Test *test)
{
	Oid type = exprType(test->operand);
	StringInfoData ranges;
	int number;

	if (test->outcomes == 0)
		return -1;
	if (ced_type_kind(ced_stored_type(type)) == CED_BYTES &&
		ced_equality_is_plain(type, test->collation))
	{
		if (ced_stored_type(type) != ced_stored_type(test->constant_type) ||
			(test->outcomes != CED_EQUAL && test->outcomes != UNEQUAL))
			return -1;
		return add_string_test(t, CED__PREDICATE__OP__TEXT_IN, test,
							   test->complement != (test->outcomes == UNEQUAL));
	}
	number =
		add_predicate(t, CED__PREDICATE__OP__RANGES, list_make1_int(find_ranges(t, test, &ranges)));
	if (number >= 0)
		ced_ranges_finish(&ranges, test->complement, llast(t->predicates));
	return number;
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

/* "x op ALL" is the negation of "x (not op) ANY".  Returns whether the list has NULLs. */
static bool
describe_list(CedTranslator *t, const ScalarArrayOpExpr *op, bool negate, Test *test)
{
	uint32 outcomes = outcomes_of(op->opno);
	NullableDatum array;

	*test = (Test){.operand = linitial(op->args),
				   .collation = op->inputcollid,
				   .complement = op->useOr == negate,
				   .constant_type = get_base_element_type(exprType(lsecond(op->args)))};
	if (!ced_constant_value(t, lsecond(op->args), &array))
		return false;
	if (op->useOr || (outcomes & ANY_OUTCOME) != 0)
		test->outcomes = op->useOr ? outcomes : outcomes ^ ANY_OUTCOME;
	return array.isnull || read_array(array.value, test);
}

static int
translate_list(CedTranslator *t, const ScalarArrayOpExpr *op, bool negate)
{
	Test test;
	bool has_nulls = describe_list(t, op, negate, &test);
	int number = test.outcomes != UNEQUAL ? translate_test(t, &test) : -1;

	if (number >= 0 && (test.nconstants == 0 || (has_nulls && test.complement)))
		return add_truth(t, test.complement && !has_nulls);
	return number;
}

int
ced_translate_rank(CedTranslator *t, const ScalarArrayOpExpr *list)
{
	StringInfoData ranges;
	Test test;
	int number;

	describe_list(t, list, false, &test);
	if (test.outcomes == 0)
		return -1;
	number = ced_add_expr(t, CED__EXPR__OP__RANK, INT4OID,
						  list_make1_int(find_ranges(t, &test, &ranges)));
	if (number >= 0)
		ced_ranges_to_ranks(&ranges, ced_translated(t, number));
	return number;
}

static int
translate_boolean_test(CedTranslator *t, const BooleanTest *test, bool negate)
{
	BoolTestType type = test->booltesttype;
	int known;

	if (type != IS_UNKNOWN && type != IS_NOT_UNKNOWN)
		return add_unless(
			t, negate != (type == IS_NOT_TRUE || type == IS_NOT_FALSE),
			translate(t, (Node *) test->arg, type == IS_FALSE || type == IS_NOT_FALSE));
	known = add_predicate(t, CED__PREDICATE__OP__NOT_NULL,
						  list_make1_int(ced_translate_expr(t, (Node *) test->arg)));
	return add_unless(t, negate != (type == IS_UNKNOWN), known);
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
translate_distinct(CedTranslator *t, const DistinctExpr *op, bool negate)
{
	int equal = translate_operator(t, op, false);
	int left = add_null_test(t, linitial(op->args), true);
	int both = add_predicate(t, CED__PREDICATE__OP__AND,
							 list_make2_int(left, add_null_test(t, lsecond(op->args), true)));

	return add_unless(t, !negate,
					  add_predicate(t, CED__PREDICATE__OP__OR, list_make2_int(equal, both)));
}

bool
ced_is_condition(Node *node)
{
	return IsA(node, BoolExpr) || IsA(node, ScalarArrayOpExpr) || IsA(node, BooleanTest) ||
		   IsA(node, NullTest) || IsA(node, DistinctExpr) || IsA(node, RowCompareExpr) ||
		   (IsA(node, OpExpr) && exprType(node) == BOOLOID);
}

static int
translate(CedTranslator *t, Node *node, bool negate)
{
	NullableDatum constant;
	Datum wanted = BoolGetDatum(!negate);

	check_stack_depth();
	if (ced_constant_value(t, node, &constant))
		return add_truth(t, !constant.isnull && DatumGetBool(constant.value) != negate);
	switch (nodeTag(node))
	{
		case T_List:
			return translate_junction(t, true, (List *) node, negate);
		case T_BoolExpr:
			if (is_notclause(node))
				return translate(t, (Node *) get_notclausearg(node), !negate);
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
			return translate_test(t, &(Test){.operand = node,
											 .outcomes = CED_EQUAL,
											 .constant_type = BOOLOID,
											 .nconstants = 1,
											 .constants = &wanted});
	}
}

int
ced_translate_predicate(CedTranslator *t, Node *clause)
{
	return translate(t, clause, false);
}

int
ced_translate_negation(CedTranslator *t, Node *clause)
{
	return translate(t, clause, true);
}
