/*
 * translate_time.c
 *		AT TIME ZONE, extract(), casts of a time, adding an interval, and the ways
 *		in which people cut time into windows.
 *
 * The engine first shifts a time to the reading of a zone's clocks, and takes
 * its fields from that.
 */
#include "postgres.h"

#include <ctype.h>

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "engine/window.h"
#include "plan/translate_time.h"
#include "series/buckets.h"

static Ced__Window *
new_window(int64 width, pg_tz *zone)
{
	Ced__Window *window = ced_message_new(&ced__window__descriptor);

	window->width = width;
	if (zone != NULL)
		ced_window_set_zone(window, zone);
	return window;
}

static int
add_shift(CedTranslator *t, Oid type, int time, int64 microseconds, pg_tz *zone)
{
	int number = ced_add_with_constant(t, CED__EXPR__OP__SHIFT, type, list_make1_int(time),
									   (Ced__Value){.number = microseconds});

	if (zone != NULL)
		ced_translated(t, number)->window = new_window(1, zone);
	return number;
}

/* The timestamp that the session's clocks show. */
static int
add_clock(CedTranslator *t, int time)
{
	return ced_translated(t, time)->type == TIMESTAMPTZOID
			   ? add_shift(t, TIMESTAMPOID, time, 0, session_timezone)
			   : time;
}

static const char *
literal_text(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull
			   ? TextDatumGetCString(((const Const *) node)->constvalue)
			   : NULL;
}

/*
 * What an abbreviation means depends on timezone_abbreviations, and from PostgreSQL 18
 * on the session's zone.  A cached plan outlasts a change of those, after which it may
 * be one like MSK, whose meaning has changed over time and which is not quite any zone.
 */
static bool
may_be_abbreviation(const char *name)
{
	size_t letters = 0;

	while (isalpha((unsigned char) name[letters]))
		letters++;
	return name[letters] == '\0' && letters <= TOKMAXLEN && pg_strcasecmp(name, "UTC") != 0 &&
		   pg_strcasecmp(name, "GMT") != 0;
}

static int
add_at_time_zone(CedTranslator *t, const char *name, int time)
{
	pg_tz *zone = name != NULL && !may_be_abbreviation(name) ? ced_find_zone(name) : NULL;
	long offset;

	if (zone == NULL || (!pg_get_timezone_offset(zone, &offset) &&
						 pg_strcasecmp(pg_get_timezone_name(zone), name) != 0))
		return -1;
	return add_shift(t, TIMESTAMPOID, time, 0, zone);
}

/* Months have no fixed length, and with a time zone neither have days. */
static int
add_interval(CedTranslator *t, int time, const Const *literal, int sign)
{
	Oid type = ced_translated(t, time)->type;
	const Interval *span = IsA(literal, Const) && !literal->constisnull
							   ? DatumGetIntervalP(literal->constvalue)
							   : NULL;
	int128 microseconds =
		span != NULL ? sign * ((int128) span->day * USECS_PER_DAY + span->time) : 0;

	if (span == NULL || span->month != 0 || (type == TIMESTAMPTZOID && span->day != 0) ||
		microseconds != (int64) microseconds)
		return -1;
	return add_shift(t, type, time, (int64) microseconds, NULL);
}

static int
add_field(CedTranslator *t, Ced__Expr__Field field, Oid type, int time)
{
	int clock = field == CED__EXPR__FIELD__EPOCH ? time : add_clock(t, time);
	int number = ced_add_expr(t, CED__EXPR__OP__FIELD, type, list_make1_int(clock));

	ced_translated(t, number)->field = field;
	return number;
}

static bool
find_field(const char *name, Ced__Expr__Field *field)
{
	static const int units[] = {
		[CED__EXPR__FIELD__MINUTE] = DTK_MINUTE,   [CED__EXPR__FIELD__HOUR] = DTK_HOUR,
		[CED__EXPR__FIELD__DAY_OF_WEEK] = DTK_DOW, [CED__EXPR__FIELD__ISO_DAY_OF_WEEK] = DTK_ISODOW,
		[CED__EXPR__FIELD__DAY] = DTK_DAY,		   [CED__EXPR__FIELD__DAY_OF_YEAR] = DTK_DOY,
		[CED__EXPR__FIELD__WEEK] = DTK_WEEK,	   [CED__EXPR__FIELD__MONTH] = DTK_MONTH,
		[CED__EXPR__FIELD__QUARTER] = DTK_QUARTER, [CED__EXPR__FIELD__YEAR] = DTK_YEAR,
		[CED__EXPR__FIELD__EPOCH] = DTK_EPOCH};
	char *lower = downcase_truncate_identifier(name, (int) strlen(name), false);
	int unit;
	int kind = DecodeUnits(0, lower, &unit);

	if (kind == UNKNOWN_FIELD)
		kind = DecodeSpecial(0, lower, &unit);
	for (*field = 0; (size_t) *field < lengthof(units); ++*field)
		if (units[*field] != 0 && units[*field] == unit)
			return kind == (*field == CED__EXPR__FIELD__EPOCH ? RESERV : UNITS);
	return false;
}

/* extract() gives a numeric, and date_part() a float. */
static int
add_extract(CedTranslator *t, const char *name, int time, bool as_float)
{
	Ced__Expr__Field field;
	bool endless;
	int number;

	if (name == NULL || !find_field(name, &field) || (as_float && field == CED__EXPR__FIELD__YEAR))
		return -1;
	if (as_float && field == CED__EXPR__FIELD__EPOCH)
		return add_field(t, field, FLOAT8OID, time);
	number = add_field(t, field, INT8OID, time);
	if (as_float)
		return ced_add_expr(t, CED__EXPR__OP__CAST, FLOAT8OID, list_make1_int(number));
	endless = field >= CED__EXPR__FIELD__YEAR;
	*ced_digits(t, number) = (CedDigits){.scale = field == CED__EXPR__FIELD__EPOCH ? 6 : 0,
										 .precision = endless ? CED_DECIMAL_DIGITS + 1 : 3,
										 .infinite = endless};
	return number;
}

static void
set_unit(Ced__Window *window, const char *name)
{
	static const struct
	{
		int unit;
		uint32 months;
		int64 width;
		int64 origin;
	} units[] = {
		{DTK_MICROSEC, 0, 1, 0},
		{DTK_MILLISEC, 0, 1000, 0},
		{DTK_SECOND, 0, USECS_PER_SEC, 0},
		{DTK_MINUTE, 0, USECS_PER_MINUTE, 0},
		{DTK_HOUR, 0, USECS_PER_HOUR, 0},
		{DTK_DAY, 0, USECS_PER_DAY, 0},
		{DTK_WEEK, 0, 7 * USECS_PER_DAY, 2 * USECS_PER_DAY}, /* 2000-01-03 was a Monday */
		{DTK_MONTH, 1, 0, 0},
		{DTK_QUARTER, 3, 0, 0},
		{DTK_YEAR, MONTHS_PER_YEAR, 0, 0},
		{DTK_DECADE, 10 * MONTHS_PER_YEAR, 0, 0},
		{DTK_CENTURY, 100 * MONTHS_PER_YEAR, 0, MONTHS_PER_YEAR},
		{DTK_MILLENNIUM, 1000 * MONTHS_PER_YEAR, 0, MONTHS_PER_YEAR},
	};
	int unit;

	DecodeUnits(0, downcase_truncate_identifier(name, (int) strlen(name), false), &unit);
	for (size_t i = 0; i < lengthof(units); i++)
		if (units[i].unit == unit)
		{
			window->months = units[i].months;
			window->width = units[i].width;
			window->origin = units[i].origin;
			return;
		}
	elog(ERROR, "date_trunc accepts the unknown unit \"%s\"", name);
}

static int
add_window(CedTranslator *t, int time, Ced__Window *window)
{
	int number =
		ced_add_expr(t, CED__EXPR__OP__WINDOW, ced_translated(t, time)->type, list_make1_int(time));

	ced_translated(t, number)->window = window;
	return number;
}

/*
 * date_bin, date_trunc or ced.time_bucket: of a width or a unit, the time, and an origin or a
 * zone.  Ours may have an origin after its zone.
 */
static int
add_window_function(CedTranslator *t, const FuncExpr *call, int time)
{
	Ced__Window *window = new_window(0, NULL);
	bool has_third = list_length(call->args) > 2;
	bool has_fourth = list_length(call->args) > 3;
	NullableDatum first;
	NullableDatum third = {0, false};
	NullableDatum fourth = {0, false};

	if (call->funcresulttype == DATEOID || !ced_constant_value(t, linitial(call->args), &first) ||
		(has_third && !ced_constant_value(t, lthird(call->args), &third)) ||
		(has_fourth && !ced_constant_value(t, lfourth(call->args), &fourth)))
		return -1;
	if (first.isnull || third.isnull || fourth.isnull)
		return ced_add_number(t, call->funcresulttype, true, 0);

	/* Have a built-in function itself refuse a wrong width, origin, unit or zone. */
	if (call->funcid < FirstGenbkiObjectId)
		OidFunctionCall3Coll(call->funcid, call->inputcollid, first.value, TimestampGetDatum(0),
							 third.value);

	if (call->funcresulttype == INT8OID)
		ced_integer_bucket_window(window, DatumGetInt64(first.value));
	else if (call->funcid >= FirstGenbkiObjectId)
		ced_bucket_window(window, DatumGetIntervalP(first.value),
						  has_third ? DatumGetTextPP(third.value) : NULL);
	else if (exprType(linitial(call->args)) == INTERVALOID)
	{
		const Interval *width = DatumGetIntervalP(first.value);

		window->width = width->day * USECS_PER_DAY + width->time;
		window->origin = DatumGetTimestamp(third.value);
	}
	else
	{
		set_unit(window, TextDatumGetCString(first.value));
		if (call->funcresulttype == TIMESTAMPTZOID)
			ced_window_set_zone(window, has_third ? ced_find_zone(TextDatumGetCString(third.value))
												  : session_timezone);
	}
	if (has_fourth)
		ced_bucket_set_origin(window, DatumGetTimestamp(fourth.value));
	return add_window(t, time, window);
}

/* The arguments, if the node calls this function. */
static List *
arguments_of(Node *node, Oid function)
{
	List *args = NIL;

	return ced_called_function(node, &args) == function ? args : NIL;
}

/* A numeric constant as microseconds, if that is a whole and modest number; else 0. */
static int64
microseconds_of(Node *node)
{
	const Const *seconds = (Const *) node;
	Datum product;
	double rounded;

	if (!IsA(node, Const) || seconds->constisnull)
		return 0;
	product = DirectFunctionCall2(numeric_mul, seconds->constvalue,
								  NumericGetDatum(int64_to_numeric(USECS_PER_SEC)));
	rounded = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, product));
	if (!(rounded >= 1 && rounded < 1e15))
		return 0;
	return DatumGetBool(DirectFunctionCall2(numeric_eq, product,
											NumericGetDatum(int64_to_numeric((int64) rounded))))
			   ? (int64) rounded
			   : 0;
}

/*
 * Grafana's floor(extract(epoch from time) / width) * width, with or without the last
 * step.  Returns the time, or NULL.  "is_start" tells whether its value starts the window.
 */
static Node *
match_epoch_bucket(Node *node, Ced__Window **window, bool *is_start)
{
	List *product = arguments_of(node, F_NUMERIC_MUL);
	List *rounded = arguments_of(product != NIL ? linitial(product) : node, F_FLOOR_NUMERIC);
	List *quotient = rounded != NIL ? arguments_of(linitial(rounded), F_NUMERIC_DIV) : NIL;
	List *extract;
	const char *field;

	if (quotient == NIL || (product != NIL && microseconds_of(lsecond(product)) == 0))
		return NULL;
	extract = arguments_of(linitial(quotient), F_EXTRACT_TEXT_TIMESTAMPTZ);
	if (extract == NIL)
		extract = arguments_of(linitial(quotient), F_EXTRACT_TEXT_TIMESTAMP);
	*window = new_window(microseconds_of(lsecond(quotient)), NULL);
	field = extract != NIL ? literal_text(linitial(extract)) : NULL;
	if ((*window)->width == 0 || field == NULL || pg_strcasecmp(field, "epoch") != 0)
		return NULL;
	(*window)->origin = CED_UNIX_EPOCH;
	(*window)->quotient_scale =
		Max(6, DatumGetInt32(
				   DirectFunctionCall1(numeric_scale, ((Const *) lsecond(quotient))->constvalue)));
	*is_start = product != NIL && microseconds_of(lsecond(product)) == (*window)->width;
	return lsecond(extract);
}

Node *
ced_match_label(Node *node, Ced__Window **window)
{
	List *args = NIL;
	Oid function = ced_called_function(node, &args);

	if (function != F_DATE_TIMESTAMP && function != F_DATE_TIMESTAMPTZ)
		return exprType(node) == NUMERICOID ? match_epoch_bucket(node, window, &(bool){false})
											: NULL;
	*window = new_window(USECS_PER_DAY, function == F_DATE_TIMESTAMPTZ ? session_timezone : NULL);
	return linitial(args);
}

typedef enum Form
{
	FORM_WINDOW,
	FORM_AT_TIME_ZONE,
	FORM_EXTRACT,
	FORM_DATE_PART,
	FORM_CLOCK, /* from here on, the time is the first argument and not the second */
	FORM_DATE,
	FORM_TIME_OF_DAY,
	FORM_PLUS,
	FORM_MINUS,
	FORM_EPOCH_BUCKET
} Form;

bool
ced_match_time_call(Node *node, Oid function, List *args, CedTimeCall *call)
{
	static const Oid functions[][5] = {
		[FORM_WINDOW] = {F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP,
						 F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, F_DATE_TRUNC_TEXT_TIMESTAMP,
						 F_DATE_TRUNC_TEXT_TIMESTAMPTZ, F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT},
		[FORM_AT_TIME_ZONE] = {F_TIMEZONE_TEXT_TIMESTAMPTZ},
		[FORM_EXTRACT] = {F_EXTRACT_TEXT_TIMESTAMP, F_EXTRACT_TEXT_TIMESTAMPTZ},
		[FORM_DATE_PART] = {F_DATE_PART_TEXT_TIMESTAMP, F_DATE_PART_TEXT_TIMESTAMPTZ},
		[FORM_CLOCK] = {F_TIMESTAMP_TIMESTAMPTZ},
		[FORM_DATE] = {F_DATE_TIMESTAMP, F_DATE_TIMESTAMPTZ},
		[FORM_TIME_OF_DAY] = {F_TIME_TIMESTAMP, F_TIME_TIMESTAMPTZ},
		[FORM_PLUS] = {F_TIMESTAMP_PL_INTERVAL, F_TIMESTAMPTZ_PL_INTERVAL},
		[FORM_MINUS] = {F_TIMESTAMP_MI_INTERVAL, F_TIMESTAMPTZ_MI_INTERVAL}};
	bool is_start = false;

	*call = (CedTimeCall){.node = node, .args = args, .form = FORM_WINDOW};
	if (function >= FirstGenbkiObjectId && IsA(node, FuncExpr) &&
		strcmp(ced_function_name(function), "ced.time_bucket") == 0)
		function = functions[FORM_WINDOW][0];
	for (; call->form < FORM_EPOCH_BUCKET; call->form++)
		for (size_t i = 0; i < lengthof(functions[0]); i++)
			if (OidIsValid(function) && functions[call->form][i] == function)
			{
				call->time = list_nth(args, call->form < FORM_CLOCK);
				return true;
			}
	if (function == F_NUMERIC_MUL)
		call->time = match_epoch_bucket(node, &call->window, &is_start);
	return is_start;
}

int
ced_add_time_call(CedTranslator *t, const CedTimeCall *call, int time)
{
	if (time < 0)
		return -1;
	switch ((Form) call->form)
	{
		case FORM_WINDOW:
			return IsA(call->node, FuncExpr) ? add_window_function(t, (FuncExpr *) call->node, time)
											 : -1;
		case FORM_AT_TIME_ZONE:
			return add_at_time_zone(t, literal_text(linitial(call->args)), time);
		case FORM_EXTRACT:
		case FORM_DATE_PART:
			return add_extract(t, literal_text(linitial(call->args)), time,
							   call->form == FORM_DATE_PART);
		case FORM_CLOCK:
			return add_clock(t, time);
		case FORM_DATE:
			return add_field(t, CED__EXPR__FIELD__DATE, DATEOID, time);
		case FORM_TIME_OF_DAY:
			return add_field(t, CED__EXPR__FIELD__TIME_OF_DAY, INT8OID, time);
		case FORM_PLUS:
		case FORM_MINUS:
			return add_interval(t, time, lsecond(call->args), call->form == FORM_PLUS ? 1 : -1);
		case FORM_EPOCH_BUCKET:
			return add_extract(t, "epoch", add_window(t, time, call->window), false);
	}
	pg_unreachable();
}
