/*
 * group_key.c
 *		Recognises the ways in which people cut time into windows.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "engine/window.h"
#include "plan/translate.h"

#define UNIX_EPOCH ((int64) (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

static Ced__GroupKey *
make_key(int expr, const Ced__Window *window)
{
	Ced__GroupKey *key;

	if (expr < 0)
		return NULL;
	key = ced_message_new(&ced__group_key__descriptor);
	key->expr = expr;
	if (window != NULL)
		key->window = memcpy(palloc(sizeof(Ced__Window)), window, sizeof(Ced__Window));
	return key;
}

static void
set_zone(Ced__Window *window, pg_tz *zone)
{
	long offset;

	if (pg_get_timezone_offset(zone, &offset) && offset == 0)
		return;
	window->zone = pstrdup(pg_get_timezone_name(zone));
	window->zone_fingerprint = ced_zone_fingerprint(zone);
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

/* date_bin or date_trunc, whose second argument is the time. */
static Ced__GroupKey *
translate_window_function(CedTranslator *t, const FuncExpr *call)
{
	Ced__Window window = CED__WINDOW__INIT;
	NullableDatum first;
	NullableDatum third = {0, false};
	int time = ced_translate_expr(t, lsecond(call->args));

	if (time < 0 || !ced_constant_value(t, linitial(call->args), &first) ||
		(list_length(call->args) > 2 && !ced_constant_value(t, lthird(call->args), &third)))
		return NULL;
	if (first.isnull || third.isnull)
		return make_key(ced_translate_constant(t, call->funcresulttype, (NullableDatum){0, true}),
						NULL);

	/* Have the function itself refuse a wrong width, origin, unit or zone. */
	OidFunctionCall3Coll(call->funcid, call->inputcollid, first.value, TimestampGetDatum(0),
						 third.value);

	if (exprType(linitial(call->args)) == INTERVALOID)
	{
		const Interval *width = DatumGetIntervalP(first.value);

		window.width = width->day * USECS_PER_DAY + width->time;
		window.origin = DatumGetTimestamp(third.value);
		return make_key(time, &window);
	}
	set_unit(&window, TextDatumGetCString(first.value));
	if (call->funcresulttype == TIMESTAMPTZOID)
		set_zone(&window, list_length(call->args) > 2
							  ? ced_find_zone(TextDatumGetCString(third.value))
							  : session_timezone);
	return make_key(time, &window);
}

/* The arguments, if the node calls this function. */
static List *
arguments_of(Node *node, Oid function)
{
	if (IsA(node, OpExpr) && get_opcode(((OpExpr *) node)->opno) == function)
		return ((OpExpr *) node)->args;
	return IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == function
			   ? ((FuncExpr *) node)->args
			   : NIL;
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

/* Grafana's floor(extract(epoch from time) / width) * width, with or without the last step. */
static Ced__GroupKey *
translate_epoch_bucket(CedTranslator *t, Node *node)
{
	Ced__Window window = CED__WINDOW__INIT;
	List *product = arguments_of(node, F_NUMERIC_MUL);
	List *rounded = arguments_of(product != NIL ? linitial(product) : node, F_FLOOR_NUMERIC);
	List *quotient = rounded != NIL ? arguments_of(linitial(rounded), F_NUMERIC_DIV) : NIL;
	List *extract = NIL;
	const Const *field;

	if (quotient == NIL || (product != NIL && microseconds_of(lsecond(product)) == 0))
		return NULL;
	extract = arguments_of(linitial(quotient), F_EXTRACT_TEXT_TIMESTAMPTZ);
	if (extract == NIL)
		extract = arguments_of(linitial(quotient), F_EXTRACT_TEXT_TIMESTAMP);
	window.width = microseconds_of(lsecond(quotient));
	window.origin = UNIX_EPOCH;
	field = extract != NIL ? linitial(extract) : NULL;
	if (window.width == 0 || field == NULL || !IsA(field, Const) || field->constisnull ||
		pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") != 0)
		return NULL;
	return make_key(ced_translate_expr(t, lsecond(extract)), &window);
}

static Ced__GroupKey *
translate_cast_to_date(CedTranslator *t, const FuncExpr *call)
{
	Ced__Window window = CED__WINDOW__INIT;

	window.width = USECS_PER_DAY;
	if (call->funcid == F_DATE_TIMESTAMPTZ)
		set_zone(&window, session_timezone);
	return make_key(ced_translate_expr(t, linitial(call->args)), &window);
}

Ced__GroupKey *
ced_translate_key(CedTranslator *t, Node *key, bool *is_label)
{
	*is_label = true;
	if (exprType(key) == NUMERICOID)
		return translate_epoch_bucket(t, key);
	switch (IsA(key, FuncExpr) ? ((FuncExpr *) key)->funcid : InvalidOid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			return translate_cast_to_date(t, (FuncExpr *) key);
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			*is_label = false;
			return translate_window_function(t, (FuncExpr *) key);
		default:
			*is_label = false;
			if (!ced_equality_is_plain(exprType(key), exprCollation(key)))
				return NULL;
			return make_key(ced_translate_expr(t, key), NULL);
	}
}
