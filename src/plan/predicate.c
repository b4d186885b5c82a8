/*
 * predicate.c
 *		Translates WHERE and FILTER clauses.
 *
 * Each function selects the rows for which its node is true, or with "negate"
 * the rows for which it is false.  A NULL result is in neither.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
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
	const char *name = ced_builtin_operator(opno);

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
	CedCodec *codec;

	if (number < 0)
		return -1;
	codec =
		&t->table->columns[list_nth_int(t->columns, (int) ced_translated(t, column)->column)].codec;
	predicate = llast(t->predicates);
	predicate->negated = negated;
	predicate->n_strings = test->nconstants;
	predicate->strings = palloc(test->nconstants * sizeof(ProtobufCBinaryData));
	for (int i = 0; i < test->nconstants; i++)
	{
		bytea *bytes = ced_datum_bytes(codec, test->constants[i]);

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

static int
translate_test(CedTranslator *t, const Test *test)
{
	Node *operand = without_cast_to_numeric(test->operand);
	Oid type = ced_stored_type(exprType(operand));
	Oid constant_type = ced_stored_type(test->constant_type);
	StringInfoData ranges;
	int number;

	if (ced_type_kind(type) == CED_BYTES)
	{
		if (type != constant_type || !ced_equality_is_plain(exprType(operand), test->collation) ||
			(test->outcomes != CED_EQUAL && test->outcomes != UNEQUAL))
			return -1;
		return add_string_test(t, CED__PREDICATE__OP__TEXT_IN, test,
							   test->complement != (test->outcomes == UNEQUAL));
	}

	if (!ced_ranges_support(type, constant_type))
		return -1;
	number = add_predicate(t, CED__PREDICATE__OP__RANGES,
						   list_make1_int(ced_translate_expr(t, operand)));
	if (number < 0)
		return -1;
	initStringInfo(&ranges);
	for (int i = 0; i < test->nconstants; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ced_ranges_add(&ranges, type, test->outcomes, constant_type, test->constants[i]);
	}
	ced_ranges_finish(&ranges, test->complement, llast(t->predicates));
	return number;
}

static int
translate_like(CedTranslator *t, const OpExpr *op, bool negated)
{
	Node *operand = linitial(op->args);
	NullableDatum pattern;
	int number;

	/* In other multibyte encodings, the engine could not tell where a character ends. */
	if (ced_stored_type(exprType(operand)) != TEXTOID ||
		!ced_equality_is_plain(TEXTOID, op->inputcollid) ||
		!ced_constant_value(t, lsecond(op->args), &pattern) ||
		(GetDatabaseEncoding() != PG_UTF8 && pg_database_encoding_max_length() > 1))
		return -1;
	if (pattern.isnull)
		return ced_translate_expr(t, operand) >= 0 ? add_truth(t, false) : -1;
	number = add_string_test(
		t, CED__PREDICATE__OP__LIKE,
		&(Test){.operand = operand, .nconstants = 1, .constants = &pattern.value}, negated);
	t->utf8 = GetDatabaseEncoding() == PG_UTF8;
	return number;
}

static int
translate_two_operands(CedTranslator *t, Node *left, Node *right, uint32 outcomes)
{
	Oid left_type = ced_stored_type(exprType(left));
	Oid right_type = ced_stored_type(exprType(right));
	int a;
	int number;

	if (!ced_ranges_support(left_type, right_type) || right_type == NUMERICOID ||
		(ced_is_datetime_type(left_type) && left_type != right_type))
		return -1;
	a = ced_translate_expr(t, left);
	number = add_predicate(t, CED__PREDICATE__OP__COMPARE,
						   list_make2_int(a, ced_translate_expr(t, right)));
	if (number >= 0)
		((Ced__Predicate *) llast(t->predicates))->outcomes = outcomes;
	return number;
}

static int
translate_operator(CedTranslator *t, const OpExpr *op, bool negate)
{
	const char *name = ced_builtin_operator(op->opno);
	Test test = {
		.collation = op->inputcollid, .outcomes = outcomes_of(op->opno), .complement = negate};
	Node *other = llast(op->args);
	NullableDatum constant;
	int number;

	if (strcmp(name, "~~") == 0 || strcmp(name, "!~~") == 0)
		return translate_like(t, op, negate != (name[0] == '!'));
	if (test.outcomes == 0)
		return -1;
	test.operand = linitial(op->args);
	if (ced_constant_value(t, test.operand, &constant))
	{
		other = test.operand;
		test.operand = lsecond(op->args);
		test.outcomes = outcomes_of(get_commutator(op->opno));
	}
	else if (!ced_constant_value(t, other, &constant))
		return translate_two_operands(t, test.operand, other,
									  test.outcomes ^ (negate ? ANY_OUTCOME : 0));

	test.constant_type = exprType(other);
	test.nconstants = !constant.isnull;
	test.constants = &constant.value;
	number = test.outcomes != 0 ? translate_test(t, &test) : -1;
	return number >= 0 && constant.isnull ? add_truth(t, false) : number;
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

/* "= ANY" and "<> ALL", each of which is the other's negation. */
static int
translate_list(CedTranslator *t, const ScalarArrayOpExpr *op, bool negate)
{
	Test test = {.operand = linitial(op->args),
				 .collation = op->inputcollid,
				 .outcomes = CED_EQUAL,
				 .complement = op->useOr == negate,
				 .constant_type = get_base_element_type(exprType(lsecond(op->args)))};
	NullableDatum array;
	bool has_nulls;
	int number;

	if (outcomes_of(op->opno) != (op->useOr ? CED_EQUAL : UNEQUAL) ||
		!ced_constant_value(t, lsecond(op->args), &array))
		return -1;
	has_nulls = array.isnull || read_array(array.value, &test);
	number = translate_test(t, &test);
	if (number >= 0 && (test.nconstants == 0 || (has_nulls && test.complement)))
		return add_truth(t, test.complement && !has_nulls);
	return number;
}

static int
translate_boolean_test(CedTranslator *t, const BooleanTest *test, bool negate)
{
	BoolTestType type = test->booltesttype;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return -1;
	return add_unless(t, negate != (type == IS_NOT_TRUE || type == IS_NOT_FALSE),
					  translate(t, (Node *) test->arg, type == IS_FALSE || type == IS_NOT_FALSE));
}

static int
translate_null_test(CedTranslator *t, const NullTest *test, bool negate)
{
	int operand = test->argisrow ? -1 : ced_translate_expr(t, (Node *) test->arg);

	return add_unless(t, negate != (test->nulltesttype == IS_NULL),
					  add_predicate(t, CED__PREDICATE__OP__NOT_NULL, list_make1_int(operand)));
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
		case T_ScalarArrayOpExpr:
			return translate_list(t, (ScalarArrayOpExpr *) node, negate);
		case T_BooleanTest:
			return translate_boolean_test(t, (BooleanTest *) node, negate);
		case T_NullTest:
			return translate_null_test(t, (NullTest *) node, negate);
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
