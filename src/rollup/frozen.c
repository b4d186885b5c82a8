/*
 * frozen.c
 *		ced.freeze(), and ced.refresh() of a range.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "rollup/frozen.h"
#include "rollup/history.h"
#include "rollup/refresh.h"
#include "times/times.h"

void
ced_check_may_follow(Oid source)
{
	if (pg_class_aclcheck(source, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for foreign table %s", get_rel_name(source)),
				errdetail("A rollup needs the TRIGGER privilege on its source."));
}

/* A time is cast as a value.  As text it could have an abbreviation that means another zone. */
int64
ced_time_argument(FunctionCallInfo fcinfo, int place, Oid source)
{
	CedTable *table = ced_table_open(source, AccessShareLock);
	Oid given = get_fn_expr_argtype(fcinfo->flinfo, place);
	Oid type;
	int16 length;
	bool by_value;
	Node *cast;

	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the source of the rollup has been dropped"));
	type = ced_table_time_column(table)->codec.type;
	ced_table_close(table);
	get_typlenbyval(given, &length, &by_value);
	cast = coerce_to_target_type(NULL,
								 (Node *) makeConst(given, -1, get_typcollation(given), length,
													PG_GETARG_DATUM(place), false, by_value),
								 given, type, -1, COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the times of table \"%s\" are of type %s, not %s", get_rel_name(source),
					   format_type_be(type), format_type_be(given)));
	return ced_datum_number(
		type, castNode(Const, evaluate_expr((Expr *) cast, type, -1, InvalidOid))->constvalue);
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

/* Either way the windows lose their folds: they need none, or are to forget them. */
static void
set_frozen(CedRollup *rollup, CedSpan span, bool frozen)
{
	Snapshot snapshot;
	const CedRollupWork *work;
	CedSpans whole = ced_spans_of(span);

	Assert(span.low <= span.high);
	ced_check_may_follow(rollup->source);
	if ((rollup = ced_rollup_lock(rollup->relid, &snapshot)) == NULL)
		ced_raise_concurrent_update();
	work = ced_work_begin(rollup, snapshot);
	ced_rollup_freeze_written(work);
	ced_folds_remove(rollup->relid, ced_windows_labels(work->windows, &whole).items[0]);
	whole = ced_windows_widen(work->windows, &whole);
	ced_work_end(work);
	UnregisterSnapshot(snapshot);

	rollup->settled = ced_spans_subtract(&rollup->settled, &whole);
	if (frozen)
		ced_spans_add_all(&rollup->frozen, &whole);
	else
		rollup->frozen = ced_spans_subtract(&rollup->frozen, &whole);
	ced_rollup_store(rollup);
}

PG_FUNCTION_INFO_V1(ced_freeze);
PG_FUNCTION_INFO_V1(ced_refresh_range);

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
