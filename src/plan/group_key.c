/*
 * group_key.c
 *		Recognises the ways in which people cut time into windows.
 */
#include "postgres.h"

#include "access/transam.h"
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
#include "series/buckets.h"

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
		ced_window_set_zone(&window, list_length(call->args) > 2
										 ? ced_find_zone(TextDatumGetCString(third.value))
										 : session_timezone);
	return make_key(time, &window);
}

static Ced__GroupKey *
translate_time_bucket(CedTranslator *t, const FuncExpr *call)
{
	Ced__Window window;
	NullableDatum width;
	NullableDatum zone = {0, false};
	int time = ced_translate_expr(t, lsecond(call->args));

	if (time < 0 || call->funcresulttype == DATEOID ||
		!ced_constant_value(t, linitial(call->args), &width) ||
		(list_length(call->args) > 2 && !ced_constant_value(t, lthird(call->args), &zone)))
		return NULL;
	if (width.isnull || zone.isnull)
		return make_key(ced_translate_constant(t, call->funcresulttype, (NullableDatum){0, true}),
						NULL);

	if (call->funcresulttype == INT8OID)
		ced_integer_bucket_window(&window, DatumGetInt64(width.value));
	else
		ced_bucket_window(&window, DatumGetIntervalP(width.value),
						  list_length(call->args) > 2 ? DatumGetTextPP(zone.value) : NULL);
	return make_key(time, &window);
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
 * Grafana's floor(extract(epoch from time) / width) * width, with or without the
 * last step.  "is_start" tells whether its value is the start of the window.
 */
static Ced__GroupKey *
translate_epoch_bucket(CedTranslator *t, Node *node, bool *is_start)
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
	window.origin = CED_UNIX_EPOCH;
	field = extract != NIL ? linitial(extract) : NULL;
	if (window.width == 0 || field == NULL || !IsA(field, Const) || field->constisnull ||
		pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") != 0)
		return NULL;
	window.quotient_scale = Max(6, DatumGetInt32(DirectFunctionCall1(
									   numeric_scale, ((Const *) lsecond(quotient))->constvalue)));
	*is_start = product != NIL && microseconds_of(lsecond(product)) == window.width;
	return make_key(ced_translate_expr(t, lsecond(extract)), &window);
}

static Ced__GroupKey *
translate_cast_to_date(CedTranslator *t, const FuncExpr *call)
{
	Ced__Window window = CED__WINDOW__INIT;

	window.width = USECS_PER_DAY;
	if (call->funcid == F_DATE_TIMESTAMPTZ)
		ced_window_set_zone(&window, session_timezone);
	return make_key(ced_translate_expr(t, linitial(call->args)), &window);
}

static Ced__GroupKey *
translate_window_start(CedTranslator *t, Node *node)
{
	switch (IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid : InvalidOid)
	{
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return translate_window_function(t, (FuncExpr *) node);
		case InvalidOid:
			return NULL;
		default:
			return ((FuncExpr *) node)->funcid >= FirstGenbkiObjectId &&
						   strcmp(ced_function_name(((FuncExpr *) node)->funcid),
								  "ced.time_bucket") == 0
					   ? translate_time_bucket(t, (FuncExpr *) node)
					   : NULL;
	}
}

static int
add_label(CedTranslator *t, const Ced__GroupKey *key)
{
	int number;

	if (key->window == NULL)
		return (int) key->expr;
	number = ced_add_expr(t, CED__EXPR__OP__WINDOW, ced_translated(t, (int) key->expr)->type,
						  list_make1_int(key->expr));
	ced_translated(t, number)->window = key->window;
	return number;
}

int
ced_translate_window(CedTranslator *t, Node *node)
{
	Ced__GroupKey *key = translate_window_start(t, node);
	bool is_start = false;
	int number;

	if (key != NULL)
		return add_label(t, key);
	key = exprType(node) == NUMERICOID ? translate_epoch_bucket(t, node, &is_start) : NULL;
	if (key == NULL || !is_start)
		return -1;
	number = ced_add_expr(t, CED__EXPR__OP__FIELD, INT8OID, list_make1_int(add_label(t, key)));
	ced_translated(t, number)->field = CED__EXPR__FIELD__EPOCH;
	*ced_digits(t, number) =
		(CedDigits){.scale = 6, .precision = CED_DECIMAL_DIGITS + 1, .infinite = true};
	return number;
}

/* The forms that every level of the engine knows as windows on a column. */
static Ced__GroupKey *
translate_labelled_key(CedTranslator *t, Node *node)
{
	List *args = NIL;
	Oid function = ced_called_function(node, &args);
	Ced__GroupKey *key = NULL;
	bool is_start;

	if (function == F_DATE_TIMESTAMP || function == F_DATE_TIMESTAMPTZ)
		key = IsA(ced_strip_relabels(linitial(args)), Var)
				  ? translate_cast_to_date(t, (FuncExpr *) node)
				  : NULL;
	else if (exprType(node) == NUMERICOID)
		key = translate_epoch_bucket(t, node, &is_start);
	return key != NULL && ced_translated(t, (int) key->expr)->op == CED__EXPR__OP__COLUMN ? key
																						  : NULL;
}

Ced__GroupKey *
ced_translate_key(CedTranslator *t, Node *node, bool *is_label)
{
	Ced__GroupKey *key = translate_labelled_key(t, node);
	int expr;

	*is_label = key != NULL;
	if (key != NULL || (key = translate_window_start(t, node)) != NULL)
		return key;
	expr = ced_translate_expr(t, node);
	if (expr < 0 || !ced_has_value(t, expr) ||
		(ced_digits(t, expr)->scale < 0 &&
		 !ced_equality_is_plain(exprType(node), exprCollation(node))))
		return NULL;
	return make_key(expr, NULL);
}

Ced__GroupKey *
ced_translate_exact_key(CedTranslator *t, Node *node)
{
	bool is_label;
	Ced__GroupKey *key = IsA(node, Var) || exprType(node) == JSONBOID
							 ? make_key(ced_translate_expr(t, node), NULL)
							 : ced_translate_key(t, node, &is_label);

	if (key != NULL && ced_type_kind(ced_translated(t, (int) key->expr)->type) == CED_FLOAT)
		key->expr = ced_add_expr(t, CED__EXPR__OP__BITS, INT8OID, list_make1_int(key->expr));
	return key;
}
