/*
 * slice.c
 *		Copies a spec, and puts conditions in front of its filter.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "collab/slice.h"
#include "link/message.h"

/* What a condition on one column may take: its values, or else NULL */
#define EXPRS_PER_COLUMN 2
#define PREDICATES_PER_COLUMN 4

static void *
copy_with_room(const void *pointers, size_t count, size_t room)
{
	void *copy = palloc((count + room) * sizeof(void *));

	return count > 0 ? memcpy(copy, pointers, count * sizeof(void *)) : copy;
}

static Ced__Predicate *
new_predicate(Ced__Predicate__Op op, size_t room)
{
	Ced__Predicate *predicate = palloc(sizeof(Ced__Predicate) + room * sizeof(uint32));

	ced__predicate__init(predicate);
	predicate->op = op;
	predicate->args = (uint32 *) (predicate + 1);
	return predicate;
}

/* Makes "child" the spec's next predicate, and the next argument of "parent". */
static void
adopt(CedSlice *slice, Ced__Predicate *parent, Ced__Predicate *child)
{
	parent->args[parent->n_args++] = slice->spec.n_predicates;
	slice->spec.predicates[slice->spec.n_predicates++] = child;
}

static Ced__Predicate *
new_test(CedSlice *slice, Ced__Predicate__Op op, uint32 column)
{
	Ced__Predicate *test = new_predicate(op, 1);
	Ced__Expr *expr = palloc(sizeof(Ced__Expr));

	ced__expr__init(expr);
	expr->op = CED__EXPR__OP__COLUMN;
	expr->type = slice->spec.columns[column]->type;
	expr->column = column;
	test->args[test->n_args++] = slice->spec.n_exprs;
	slice->spec.exprs[slice->spec.n_exprs++] = expr;
	return test;
}

CedSlice *
ced_slice_create(const Ced__ScanSpec *whole, int64 low, int64 high, int ncolumns)
{
	CedSlice *slice = palloc(sizeof(CedSlice));
	Ced__Predicate *times;

	Assert(low <= high);
	*slice = (CedSlice){*whole, new_predicate(CED__PREDICATE__OP__AND, ncolumns + 2), {low, high}};
	slice->spec.exprs =
		copy_with_room(whole->exprs, whole->n_exprs, ncolumns * EXPRS_PER_COLUMN + 1);
	slice->spec.predicates = copy_with_room(whole->predicates, whole->n_predicates,
											ncolumns * PREDICATES_PER_COLUMN + 2);
	times = new_test(slice, CED__PREDICATE__OP__RANGES, CED_TIME_COLUMN);
	times->n_bounds = lengthof(slice->times);
	times->bounds = slice->times;
	adopt(slice, slice->conditions, times);
	return slice;
}

static int
compare_strings(const void *a, const void *b)
{
	const ProtobufCBinaryData *left = a;
	const ProtobufCBinaryData *right = b;

	return ced_bytes_compare(left->data, left->len, right->data, right->len);
}

static Ced__Predicate *
test_strings(CedSlice *slice, uint32 column, const CedKeyPart *values, int count)
{
	Ced__Predicate *test = new_test(slice, CED__PREDICATE__OP__TEXT_IN, column);

	test->strings = palloc(count * sizeof(ProtobufCBinaryData));
	for (int i = 0; i < count; i++)
		if (!values[i].isnull)
			test->strings[test->n_strings++] = ced_binary(values[i].bytes, values[i].length);
	qsort(test->strings, test->n_strings, sizeof(ProtobufCBinaryData), compare_strings);
	test->n_strings =
		qunique(test->strings, test->n_strings, sizeof(ProtobufCBinaryData), compare_strings);
	return test;
}

static Ced__Predicate *
test_numbers(CedSlice *slice, uint32 column, const CedKeyPart *values, int count)
{
	Ced__Predicate *test = new_test(slice, CED__PREDICATE__OP__RANGES, column);
	int64 *bounds = test->bounds = palloc(2 * sizeof(int64));

	bounds[0] = PG_INT64_MAX;
	bounds[1] = PG_INT64_MIN;
	for (int i = 0; i < count; i++)
		if (!values[i].isnull)
		{
			bounds[0] = Min(bounds[0], values[i].number);
			bounds[1] = Max(bounds[1], values[i].number);
			test->n_bounds = 2;
		}
	return test;
}

void
ced_slice_restrict(CedSlice *slice, uint32 column, const CedKeyPart *values, int count)
{
	CedKind kind = ced_type_kind(slice->spec.columns[column]->type);
	Ced__Predicate *test =
		(kind == CED_BYTES ? test_strings : test_numbers)(slice, column, values, count);
	bool has_null = false;

	Assert(kind != CED_FLOAT && count <= CED_MAX_LIST);
	for (int i = 0; i < count; i++)
		has_null |= values[i].isnull;
	if (has_null)
	{
		Ced__Predicate *is_null = new_predicate(CED__PREDICATE__OP__UNLESS, 1);
		Ced__Predicate *either = new_predicate(CED__PREDICATE__OP__OR, 2);

		adopt(slice, is_null, new_test(slice, CED__PREDICATE__OP__NOT_NULL, column));
		adopt(slice, either, test);
		adopt(slice, either, is_null);
		test = either;
	}
	adopt(slice, slice->conditions, test);
}

const Ced__ScanSpec *
ced_slice_finish(CedSlice *slice, const Ced__ScanSpec *whole)
{
	Ced__Predicate *conditions = slice->conditions;

	if (whole->n_filter > 0)
		conditions->args[conditions->n_args++] = whole->filter[0];
	slice->spec.n_filter = 1;
	slice->spec.filter = palloc(sizeof(uint32));
	slice->spec.filter[0] = slice->spec.n_predicates;
	slice->spec.predicates[slice->spec.n_predicates++] = conditions;
	return &slice->spec;
}
