/*
 * first_last.c
 *		ced.first() and ced.last(), where PostgreSQL does the aggregating.
 *
 * They must agree with the engine's: a NULL time is ignored, and among equal
 * times the greatest value wins, so that the order of the rows cannot matter.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "values/codec.h"

typedef struct Choice
{
	TypeCacheEntry *type;
	int64 time;
	NullableDatum value;
} Choice;

static bool
is_greater(FunctionCallInfo fcinfo, TypeCacheEntry *type, NullableDatum a, NullableDatum b)
{
	Oid stored = ced_stored_type(type->type_id);

	if (a.isnull || b.isnull)
		return !a.isnull;
	if (ced_type_kind(stored) == CED_FLOAT)
		return ced_float_key(ced_bits_float(ced_datum_number(stored, a.value))) >
			   ced_float_key(ced_bits_float(ced_datum_number(stored, b.value)));
	return OidIsValid(type->cmp_proc) &&
		   DatumGetInt32(
			   FunctionCall2Coll(&type->cmp_proc_finfo, PG_GET_COLLATION(), a.value, b.value)) > 0;
}

static Datum
choose(FunctionCallInfo fcinfo, bool last)
{
	Choice *choice = PG_ARGISNULL(0) ? NULL : (Choice *) PG_GETARG_POINTER(0);
	NullableDatum value = fcinfo->args[1];
	int64 time = PG_GETARG_INT64(2);
	MemoryContext group;
	MemoryContext caller;

	if (!AggCheckCallContext(fcinfo, &group))
		elog(ERROR, "transition function called outside an aggregate");
	if (PG_ARGISNULL(2) && choice == NULL)
		PG_RETURN_NULL();
	if (PG_ARGISNULL(2) ||
		(choice != NULL &&
		 !(time != choice->time ? (time > choice->time) == last
								: is_greater(fcinfo, choice->type, value, choice->value))))
		PG_RETURN_POINTER(choice);

	caller = MemoryContextSwitchTo(group);
	if (choice == NULL)
	{
		choice = palloc(sizeof(Choice));
		choice->type =
			lookup_type_cache(get_fn_expr_argtype(fcinfo->flinfo, 1), TYPECACHE_CMP_PROC_FINFO);
	}
	else if (!choice->value.isnull && !choice->type->typbyval)
		pfree(DatumGetPointer(choice->value.value));
	if (!value.isnull)
		value.value = datumCopy(value.value, choice->type->typbyval, choice->type->typlen);
	choice->value = value;
	choice->time = time;
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(choice);
}

PG_FUNCTION_INFO_V1(ced_first_step);
PG_FUNCTION_INFO_V1(ced_last_step);
PG_FUNCTION_INFO_V1(ced_chosen_value);

Datum
ced_first_step(PG_FUNCTION_ARGS)
{
	return choose(fcinfo, false);
}

Datum
ced_last_step(PG_FUNCTION_ARGS)
{
	return choose(fcinfo, true);
}

Datum
ced_chosen_value(PG_FUNCTION_ARGS)
{
	const Choice *choice = PG_ARGISNULL(0) ? NULL : (Choice *) PG_GETARG_POINTER(0);

	if (choice == NULL || choice->value.isnull)
		PG_RETURN_NULL();
	PG_RETURN_DATUM(choice->value.value);
}
