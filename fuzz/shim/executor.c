/*
 * executor.c
 *		The simplest sort, heap and LIKE that keep the backend's contracts.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "lib/binaryheap.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "format/dictionary.h"

/* Kilobytes; so few that small inputs spill. */
int work_mem = 4;

size_t
get_hash_memory_limit(void)
{
	return (size_t) work_mem * 1024;
}

int
GetDatabaseEncoding(void)
{
	return PG_UTF8;
}

void
float_overflow_error(void)
{
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("float overflow"));
}

void
float_underflow_error(void)
{
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("float underflow"));
}

void
float_zero_divide_error(void)
{
	ereport(ERROR, errcode(ERRCODE_DIVISION_BY_ZERO), errmsg("division by zero"));
}

struct varlena *
pg_detoast_datum(struct varlena *datum)
{
	return datum;
}

TypeCacheEntry *
lookup_type_cache(Oid type_id, int flags)
{
	static TypeCacheEntry entry;

	return &entry;
}

/* Knows "_", and "%" at the end of the pattern. */
Datum
bytealike(PG_FUNCTION_ARGS)
{
	const bytea *string = (bytea *) PG_GETARG_POINTER(0);
	const bytea *pattern = (bytea *) PG_GETARG_POINTER(1);

	for (size_t i = 0; i < ced_entry_length(pattern); i++)
	{
		char wanted = VARDATA(pattern)[i];

		if (wanted == '%')
			PG_RETURN_BOOL(true);
		if (i == ced_entry_length(string) || (wanted != '_' && wanted != VARDATA(string)[i]))
			PG_RETURN_BOOL(false);
	}
	PG_RETURN_BOOL(VARSIZE(string) == VARSIZE(pattern));
}

Datum
textlike(PG_FUNCTION_ARGS)
{
	return bytealike(fcinfo);
}

Datum
DirectFunctionCall2Coll(PGFunction func, Oid collation, Datum arg1, Datum arg2)
{
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(2));
	Datum result;

	call->args[0].value = arg1;
	call->args[1].value = arg2;
	result = func(call);
	pfree(call);
	return result;
}

Datum
DirectFunctionCall1Coll(PGFunction func, Oid collation, Datum arg1)
{
	return DirectFunctionCall2Coll(func, collation, arg1, 0);
}

Datum
int8in(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(strtoll(PG_GETARG_CSTRING(0), NULL, 10));
}

Datum
int4in(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32((int32) DatumGetInt64(int8in(fcinfo)));
}

Datum
float8in(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(strtod(PG_GETARG_CSTRING(0), NULL));
}

/* An input is too short to fill the stack. */
void
check_stack_depth(void)
{
}

binaryheap *
binaryheap_allocate(int capacity, binaryheap_comparator compare, void *arg)
{
	binaryheap *heap = palloc(offsetof(binaryheap, bh_nodes) + capacity * sizeof(Datum));

	heap->bh_size = 0;
	heap->bh_space = capacity;
	heap->bh_compare = compare;
	heap->bh_arg = arg;
	return heap;
}

/* An array in descending order is a heap. */
void
binaryheap_add(binaryheap *heap, Datum d)
{
	int low = 0;

	for (int high = heap->bh_size; low < high;)
	{
		int middle = (low + high) / 2;

		if (heap->bh_compare(heap->bh_nodes[middle], d, heap->bh_arg) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	memmove(heap->bh_nodes + low + 1, heap->bh_nodes + low,
			(heap->bh_size++ - low) * sizeof(Datum));
	heap->bh_nodes[low] = d;
}

void
binaryheap_replace_first(binaryheap *heap, Datum d)
{
	memmove(heap->bh_nodes, heap->bh_nodes + 1, --heap->bh_size * sizeof(Datum));
	binaryheap_add(heap, d);
}

/* Sorts bytea values, and nothing else. */
struct Tuplesortstate
{
	StringInfoData pointers;
};

Tuplesortstate *
tuplesort_begin_datum(Oid datumType, Oid sortOperator, Oid sortCollation, bool nullsFirstFlag,
					  int workMem, SortCoordinate coordinate, int sortopt)
{
	Tuplesortstate *state = palloc(sizeof(Tuplesortstate));

	initStringInfo(&state->pointers);
	return state;
}

void
tuplesort_putdatum(Tuplesortstate *state, Datum val, bool isNull)
{
	const bytea *value = (bytea *) DatumGetPointer(val);
	void *copy = memcpy(palloc(VARSIZE(value)), value, VARSIZE(value));

	CED_APPEND(&state->pointers, copy);
}

static int
compare_byteas(const void *left, const void *right)
{
	const bytea *a = *(bytea *const *) left;
	const bytea *b = *(bytea *const *) right;
	int order = memcmp(VARDATA(a), VARDATA(b), Min(ced_entry_length(a), ced_entry_length(b)));

	return order != 0 ? order : (int) VARSIZE(a) - (int) VARSIZE(b);
}

void
tuplesort_performsort(Tuplesortstate *state)
{
	qsort(state->pointers.data, state->pointers.len / sizeof(Datum), sizeof(Datum), compare_byteas);
}

bool
tuplesort_getdatum(Tuplesortstate *state, CED_GETDATUM_DIRECTION, Datum *val, bool *isNull,
				   Datum *abbrev)
{
	if (state->pointers.cursor == state->pointers.len)
		return false;
	memcpy(val, state->pointers.data + state->pointers.cursor, sizeof(Datum));
	state->pointers.cursor += sizeof(Datum);
	*isNull = false;
	return true;
}

void
tuplesort_end(Tuplesortstate *state)
{
	pfree(state->pointers.data);
	pfree(state);
}
