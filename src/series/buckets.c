/*
 * buckets.c
 *		ced.time_bucket() and ced.buckets().
 *
 * Both ask the engine's windows, so they agree with each other and with a scan.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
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
	Ced__Window spec;
	CedWindow window;
	int64 next; /* for ced.buckets() */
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

/* The width is argument 0, and the zone is argument "zone_place" if there are that many. */
static void
prepare(Buckets *buckets, FunctionCallInfo fcinfo, int zone_place)
{
	const Interval *width = PG_GETARG_INTERVAL_P(0);
	const text *zone = PG_NARGS() > zone_place ? PG_GETARG_TEXT_PP(zone_place) : NULL;
	const char *name = zone != NULL ? VARDATA_ANY(zone) : "";
	size_t length = zone != NULL ? VARSIZE_ANY_EXHDR(zone) : 0;

	if (buckets->window.spec != NULL && memcmp(width, &buckets->width, sizeof(Interval)) == 0 &&
		ced_bytes_compare(name, length, buckets->zone, buckets->zone_length) == 0)
		return;
	buckets->window.spec = NULL;
	ced_bucket_window(&buckets->spec, width, zone);
	buckets->width = *width;
	buckets->zone_length = Min(length, sizeof(buckets->zone));
	memcpy(buckets->zone, name, buckets->zone_length);
	ced_window_init(&buckets->window, &buckets->spec);
}

PG_FUNCTION_INFO_V1(ced_time_bucket);
PG_FUNCTION_INFO_V1(ced_integer_bucket);
PG_FUNCTION_INFO_V1(ced_buckets);

Datum
ced_time_bucket(PG_FUNCTION_ARGS)
{
	Buckets *buckets = fcinfo->flinfo->fn_extra;

	if (buckets == NULL)
		buckets = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Buckets));
	prepare(buckets, fcinfo, 2);
	PG_RETURN_TIMESTAMP(
		ced_window_start(ced_window_label(&buckets->window, PG_GETARG_TIMESTAMP(1))));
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

Datum
ced_buckets(PG_FUNCTION_ARGS)
{
	int64 end = PG_GETARG_TIMESTAMP(2);
	FuncCallContext *call;
	Buckets *buckets;
	int64 start;

	if (SRF_IS_FIRSTCALL())
	{
		call = SRF_FIRSTCALL_INIT();
		buckets = call->user_fctx =
			MemoryContextAllocZero(call->multi_call_memory_ctx, sizeof(Buckets));
		prepare(buckets, fcinfo, 3);
		buckets->next = PG_GETARG_TIMESTAMP(1);
		if (TIMESTAMP_NOT_FINITE(buckets->next) || TIMESTAMP_NOT_FINITE(end))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("range of windows must be finite"));
	}
	call = SRF_PERCALL_SETUP();
	buckets = call->user_fctx;
	if (buckets->next >= end)
		SRF_RETURN_DONE(call);

	/* The engine knows a window only as far as the next change of the clocks. */
	start = ced_window_start(ced_window_label(&buckets->window, buckets->next));
	Assert(start <= buckets->next);
	do
		buckets->next = buckets->window.last + 1;
	while (buckets->next < end &&
		   ced_window_start(ced_window_label(&buckets->window, buckets->next)) == start);
	SRF_RETURN_NEXT(call, TimestampGetDatum(start));
}
