/*
 * frozen.c
 *		ced.freeze(), ced.refresh() of a range, and the frozen times in ced.rollups.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "lock/lock.h"
#include "rollup/frozen.h"
#include "rollup/refresh.h"
#include "server/result.h"
#include "times/times.h"

void
ced_check_may_follow(Oid source)
{
	if (pg_class_aclcheck(source, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for foreign table %s", get_rel_name(source)),
				errdetail("A rollup needs the TRIGGER privilege on its source."));
}

int64
ced_time_argument(FunctionCallInfo fcinfo, int place, Oid source)
{
	CedTable *table = ced_table_open(source, AccessShareLock);
	Oid type;
	Oid output;
	Oid input;
	Oid parameter;
	bool is_varlena;

	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the source of the rollup has been dropped"));
	type = ced_table_time_column(table)->codec.type;
	ced_table_close(table);
	getTypeOutputInfo(get_fn_expr_argtype(fcinfo->flinfo, place), &output, &is_varlena);
	getTypeInputInfo(type, &input, &parameter);
	return ced_datum_number(
		type, OidInputFunctionCall(input, OidOutputFunctionCall(output, PG_GETARG_DATUM(place)),
								   parameter, -1));
}

/* Arguments 1 and 2 are "from" and "to".  NULL is no bound. */
static CedSpan
range_argument(FunctionCallInfo fcinfo, const CedRollup *rollup)
{
	int64 from = PG_ARGISNULL(1) ? PG_INT64_MIN : ced_time_argument(fcinfo, 1, rollup->source);
	int64 to = PG_ARGISNULL(2) ? PG_INT64_MAX : ced_time_argument(fcinfo, 2, rollup->source);

	if (from >= to)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("range of time must start before it ends"));
	return (CedSpan){from, to == PG_INT64_MAX ? to : to - 1};
}

static CedRollup *
rollup_argument(FunctionCallInfo fcinfo, const char *function)
{
	PreventCommandIfReadOnly(function);
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("rollup must not be null"));
	return ced_owned_rollup(PG_GETARG_OID(0));
}

static void
set_frozen(CedRollup *rollup, CedSpan span, bool frozen)
{
	CedSpans times = {0};
	CedSpans whole;

	Assert(span.low <= span.high);
	ced_check_may_follow(rollup->source);
	ced_lock_out_writers(rollup->source);
	ced_lock_out_writers(rollup->relid);
	rollup = ced_owned_rollup(rollup->relid);
	ced_spans_add(&times, span.low, span.high);
	whole = ced_whole_windows(rollup, &times);
	if (frozen)
		ced_spans_add_all(&rollup->frozen, &whole);
	else
		rollup->frozen = ced_spans_subtract(&rollup->frozen, &whole);
	ced_rollup_store(rollup);
}

PG_FUNCTION_INFO_V1(ced_freeze);
PG_FUNCTION_INFO_V1(ced_refresh_range);
PG_FUNCTION_INFO_V1(ced_frozen_times);

Datum
ced_freeze(PG_FUNCTION_ARGS)
{
	CedRollup *rollup = rollup_argument(fcinfo, "ced.freeze()");

	set_frozen(rollup, range_argument(fcinfo, rollup), true);
	PG_RETURN_VOID();
}

/* ced.refresh(rollup, from, to, thaw) */
Datum
ced_refresh_range(PG_FUNCTION_ARGS)
{
	CedRollup *rollup = rollup_argument(fcinfo, "ced.refresh()");
	CedSpan span = range_argument(fcinfo, rollup);

	if (!PG_ARGISNULL(3) && PG_GETARG_BOOL(3))
		set_frozen(rollup, span, false);
	PG_RETURN_INT64((int64) ced_rollup_refresh(rollup, span));
}

static const char *
bound_text(const CedTable *source, int64 time)
{
	return time == PG_INT64_MIN || time == PG_INT64_MAX
			   ? ""
			   : psprintf("\"%s\"", ced_time_text(source, time));
}

/* As the text of a multirange, since sources differ in the type of their times. */
Datum
ced_frozen_times(PG_FUNCTION_ARGS)
{
	const CedRollup *rollup = ced_rollup_find(PG_GETARG_OID(0), GetActiveSnapshot());
	CedTable *source = rollup != NULL && ced_may_read_table(rollup->source)
						   ? ced_table_open(rollup->source, AccessShareLock)
						   : NULL;
	StringInfoData ranges;

	if (source == NULL)
		PG_RETURN_NULL();
	initStringInfo(&ranges);
	for (int i = 0; i < rollup->frozen.count; i++)
		appendStringInfo(&ranges, "%s[%s,%s]", i > 0 ? "," : "",
						 bound_text(source, rollup->frozen.items[i].low),
						 bound_text(source, rollup->frozen.items[i].high));
	ced_table_close(source);
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("{%s}", ranges.data)));
}
