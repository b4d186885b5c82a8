/*
 * buckets.c
 *		ced.time_bucket(), ced.buckets() and ced.spans().
 *
 * All ask the engine's windows, so they agree with each other and with a scan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "format/dictionary.h"
#include "series/buckets.h"

/* Weeks count from Monday, 3 January 2000, and months from that January. */
#define ORIGIN (2 * USECS_PER_DAY)
#define ORIGIN_MONTH (2000 * MONTHS_PER_YEAR)

/* The windows for the arguments of the last call. */
typedef struct Buckets
{
	Interval width;
	char zone[TZ_STRLEN_MAX];
	size_t zone_length;
	Timestamp origin;
	Ced__Window spec;
	CedWindow window;

	/* For the functions that return a set */
	bool in_set;
	int64 next;
	TupleDesc span_type;
} Buckets;

static void
refuse_empty_width(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("width of a window must be greater than zero"));
}

static void
set_width(Ced__Window *window, const Interval *width)
{
	int128 microseconds = (int128) width->day * USECS_PER_DAY + width->time;

	if (width->month != 0 && (width->day != 0 || width->time != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("width of a window cannot have both months and smaller units"));
	if (width->month <= 0 && microseconds <= 0)
		refuse_empty_width();
	if (width->month > CED_MAX_WINDOW_YEARS * MONTHS_PER_YEAR ||
		microseconds > CED_MAX_WINDOW_WIDTH)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("width of a window must be at most %d years", CED_MAX_WINDOW_YEARS));
	window->months = width->month;
	window->width = (int64) microseconds;
	window->origin = width->month > 0 ? ORIGIN_MONTH : ORIGIN;
}

void
ced_integer_bucket_window(Ced__Window *window, int64 width)
{
	if (width <= 0)
		refuse_empty_width();
	ced__window__init(window);
	window->width = width;
}

void
ced_bucket_window(Ced__Window *window, const Interval *width, const text *zone)
{
	char *name;
	pg_tz *rules;

	ced__window__init(window);
	set_width(window, width);
	if (zone == NULL)
		return;
	name = text_to_cstring(zone);
	rules = ced_find_zone(name);
	if (rules == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" not recognized", name));
	ced_window_set_zone(window, rules);
	window->steady = window->zone[0] != '\0';
}

void
ced_bucket_set_origin(Ced__Window *window, Timestamp origin)
{
	struct pg_tm tm;
	fsec_t fraction;

	if (TIMESTAMP_NOT_FINITE(origin) || timestamp2tm(origin, NULL, &tm, &fraction, NULL, NULL) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("origin of windows must be finite"));
	window->origin = origin;
	if (window->months == 0)
		return;
	window->origin = (int64) tm.tm_year * MONTHS_PER_YEAR + tm.tm_mon - 1;
	window->into_month =
		origin - (date2j(tm.tm_year, tm.tm_mon, 1) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

/*
 * The width is argument 0.  The zone is argument "zone_place" and the origin the next, if there
 * are that many.  Looking up a zone and a window costs far more than the rest of a call, so
 * both are kept for the next.
 */
static Buckets *
prepare(FunctionCallInfo fcinfo, int zone_place)
{
	Buckets *buckets = fcinfo->flinfo->fn_extra;
	const Interval *width = PG_GETARG_INTERVAL_P(0);
	const text *zone = PG_NARGS() > zone_place ? PG_GETARG_TEXT_PP(zone_place) : NULL;
	const char *name = zone != NULL ? VARDATA_ANY(zone) : "";
	size_t length = zone != NULL ? VARSIZE_ANY_EXHDR(zone) : 0;
	bool has_origin = PG_NARGS() > zone_place + 1;
	Timestamp origin = has_origin ? PG_GETARG_TIMESTAMP(zone_place + 1) : 0;

	if (buckets == NULL)
		buckets = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Buckets));
	if (buckets->window.spec != NULL && memcmp(width, &buckets->width, sizeof(Interval)) == 0 &&
		origin == buckets->origin &&
		ced_bytes_compare(name, length, buckets->zone, buckets->zone_length) == 0)
		return buckets;
	buckets->window.spec = NULL;
	ced_bucket_window(&buckets->spec, width, zone);
	if (has_origin)
		ced_bucket_set_origin(&buckets->spec, origin);
	buckets->width = *width;
	buckets->origin = origin;
	buckets->zone_length = Min(length, sizeof(buckets->zone));
	memcpy(buckets->zone, name, buckets->zone_length);
	ced_window_init(&buckets->window, &buckets->spec);
	return buckets;
}

PG_FUNCTION_INFO_V1(ced_time_bucket);
PG_FUNCTION_INFO_V1(ced_integer_bucket);
PG_FUNCTION_INFO_V1(ced_buckets);
PG_FUNCTION_INFO_V1(ced_spans);

Datum
ced_time_bucket(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMP(
		ced_window_start(ced_window_label(&prepare(fcinfo, 2)->window, PG_GETARG_TIMESTAMP(1))));
}

Datum
ced_integer_bucket(PG_FUNCTION_ARGS)
{
	Ced__Window spec;
	CedWindow window;

	ced_integer_bucket_window(&spec, PG_GETARG_INT64(0));
	ced_window_init(&window, &spec);
	PG_RETURN_INT64(ced_window_label(&window, PG_GETARG_INT64(1)));
}

static void
leave_set(Datum buckets)
{
	((Buckets *) DatumGetPointer(buckets))->in_set = false;
}

/*
 * Finds the next window of the range in arguments 1 and 2, and how much of the range it has.
 * Tells the executor whether there is one.  The macros of funcapi.h would take fn_extra, and
 * forget the windows after each set.
 */
static bool
next_span(FunctionCallInfo fcinfo, int64 *start, int64 *duration)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Buckets *buckets = prepare(fcinfo, 3);
	int64 end = PG_GETARG_TIMESTAMP(2);
	int64 from;

	if (set == NULL || !IsA(set, ReturnSetInfo))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("windows can be listed only where a set is accepted"));
	if (!buckets->in_set)
	{
		buckets->next = PG_GETARG_TIMESTAMP(1);
		if (TIMESTAMP_NOT_FINITE(buckets->next) || TIMESTAMP_NOT_FINITE(end))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("range of windows must be finite"));

		/* The executor may give the set up, and start another. */
		RegisterExprContextCallback(set->econtext, leave_set, PointerGetDatum(buckets));
	}
	from = buckets->next;
	buckets->in_set = from < end;
	set->isDone = buckets->in_set ? ExprMultipleResult : ExprEndResult;
	if (!buckets->in_set)
	{
		UnregisterExprContextCallback(set->econtext, leave_set, PointerGetDatum(buckets));
		return false;
	}

	/* The engine knows a window only as far as the next change of the clocks. */
	*start = ced_window_start(ced_window_label(&buckets->window, from));
	Assert(*start <= from);
	do
		buckets->next = Min(buckets->window.last + 1, end);
	while (buckets->next < end && ced_window_label(&buckets->window, buckets->next) == *start);
	*duration = buckets->next - from;
	Assert(*duration > 0);
	return true;
}

Datum
ced_buckets(PG_FUNCTION_ARGS)
{
	int64 start;
	int64 duration;

	if (!next_span(fcinfo, &start, &duration))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMP(start);
}

/* A duration has no days, which would be wrong by an hour where the clocks change. */
Datum
ced_spans(PG_FUNCTION_ARGS)
{
	Interval duration = {0};
	Buckets *buckets;
	int64 start;

	if (!next_span(fcinfo, &start, &duration.time))
		PG_RETURN_NULL();
	buckets = fcinfo->flinfo->fn_extra;
	if (buckets->span_type == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		if (get_call_result_type(fcinfo, NULL, &buckets->span_type) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "ced.spans() is not declared to return rows");
		BlessTupleDesc(buckets->span_type);
		MemoryContextSwitchTo(caller);
	}
	return HeapTupleGetDatum(heap_form_tuple(
		buckets->span_type, (Datum[]){TimestampGetDatum(start), IntervalPGetDatum(&duration)},
		(bool[]){false, false}));
}
