/*
 * slice.c
 *		Copies a spec, and puts conditions in front of its filter.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "engine/filter.h"
#include "exec/slice.h"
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

static uint32
add_column(CedSlice *slice, uint32 column)
{
	Ced__Expr *expr = slice->spec.exprs[slice->spec.n_exprs] = palloc(sizeof(Ced__Expr));

	ced__expr__init(expr);
	expr->op = CED__EXPR__OP__COLUMN;
	expr->type = slice->spec.columns[column]->type;
	expr->column = column;
	return slice->spec.n_exprs++;
}

static Ced__Predicate *
new_test(CedSlice *slice, Ced__Predicate__Op op, uint32 column)
{
	Ced__Predicate *test = new_predicate(op, 1);

	test->args[test->n_args++] = add_column(slice, column);
	return test;
}

CedSlice *
ced_slice_create(const Ced__ScanSpec *whole, int ncolumns)
{
	CedSlice *slice = palloc(sizeof(CedSlice));

	*slice = (CedSlice){
		*whole, new_predicate(CED__PREDICATE__OP__AND, ncolumns + 2), {PG_INT64_MIN, PG_INT64_MAX}};
	slice->spec.exprs =
		copy_with_room(whole->exprs, whole->n_exprs, ncolumns * EXPRS_PER_COLUMN + 1);
	slice->spec.predicates = copy_with_room(whole->predicates, whole->n_predicates,
											ncolumns * PREDICATES_PER_COLUMN + 2);
	return slice;
}

void
ced_slice_restrict_time(CedSlice *slice, int64 low, int64 high)
{
	Ced__Predicate *test = new_test(slice, CED__PREDICATE__OP__RANGES, CED_TIME_COLUMN);

	Assert(low <= high && slice->conditions->n_args == 0);
	slice->times[0] = low;
	slice->times[1] = high;
	test->n_bounds = lengthof(slice->times);
	test->bounds = slice->times;
	adopt(slice, slice->conditions, test);
}

List *
ced_slice_add_key(List *keys, const char *key, size_t length)
{
	CedCursor *copy = palloc(sizeof(CedCursor) + length);

	*copy = (CedCursor){memcpy(copy + 1, key, length), length, "a key"};
	return lappend(keys, copy);
}

void
ced_slice_restrict(CedSlice *slice, uint32 column, List *keys)
{
	CedKind kind = ced_type_kind(slice->spec.columns[column]->type);
	Ced__Predicate *test = new_test(
		slice, kind == CED_BYTES ? CED__PREDICATE__OP__TEXT_IN : CED__PREDICATE__OP__RANGES,
		column);
	ProtobufCBinaryData *strings = test->strings = palloc(list_length(keys) * sizeof(*strings));
	int64 *bounds = test->bounds = palloc(2 * sizeof(int64));
	bool has_null = false;
	ListCell *cell;

	Assert(kind != CED_FLOAT && list_length(keys) <= CED_MAX_LIST);
	foreach(cell, keys)
	{
		CedKeyPart value;

		ced_key_read(lfirst(cell), kind, &value);
		if (value.isnull)
			has_null = true;
		else if (kind == CED_BYTES)
			strings[test->n_strings++] = ced_binary(value.bytes, value.length);
		else
		{
			bounds[0] = test->n_bounds > 0 ? Min(bounds[0], value.number) : value.number;
			bounds[1] = test->n_bounds > 0 ? Max(bounds[1], value.number) : value.number;
			test->n_bounds = 2;
		}
	}
	qsort(strings, test->n_strings, sizeof(*strings), ced_compare_strings);
	test->n_strings = qunique(strings, test->n_strings, sizeof(*strings), ced_compare_strings);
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
ced_slice_finish(CedSlice *slice)
{
	Ced__Predicate *conditions = slice->conditions;

	if (slice->spec.n_filter > 0)
		conditions->args[conditions->n_args++] = slice->spec.filter[0];
	slice->spec.n_filter = 1;
	slice->spec.filter = palloc(sizeof(uint32));
	slice->spec.filter[0] = slice->spec.n_predicates;
	slice->spec.predicates[slice->spec.n_predicates++] = conditions;
	return &slice->spec;
}

const Ced__ScanSpec *
ced_slice_distinct(const Ced__ScanSpec *whole, uint32 column)
{
	CedSlice *slice = ced_slice_create(whole, 0);
	Ced__ScanSpec *spec = &slice->spec;

	spec->keys = palloc(sizeof(Ced__GroupKey *));
	spec->keys[spec->n_keys++] = ced_message_new(&ced__group_key__descriptor);
	spec->keys[0]->expr = add_column(slice, column);
	spec->grouped = true;
	spec->n_outputs = 0;
	spec->limit = NULL;
	return spec;
}
