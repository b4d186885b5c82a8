/*
 * windows.c
 *		Asks the engine for bounds on an expression, so any form that it knows will do.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "engine/expr.h"
#include "engine/scan.h"
#include "engine/window.h"
#include "plan/translate.h"
#include "rollup/windows.h"
#include "times/times.h"

/* In a January as a timestamp, and ordinary as any other type */
#define SOME_TIME 1000000000
#define SOME_DATE 15

/* A delay of at most a year can be added to a time that is this near to the year 2000. */
#define DELAY_RANGE (USECS_PER_DAY * 365 * 6000)

static bool
make_label(const CedWindows *windows, int64 value, int64 *label)
{
	int128 scaled = (int128) value * windows->multiplier;

	scaled += (scaled < 0 ? -1 : 1) * (windows->divisor / 2);
	*label = ced_saturate(scaled / windows->divisor + windows->offset);
	if (windows->delay == NULL && windows->zone == NULL)
		return true;
	if (*label < -DELAY_RANGE || *label > DELAY_RANGE)
		return false;
	if (windows->delay != NULL)
		*label = DatumGetTimestamp(DirectFunctionCall2(
			windows->type == TIMESTAMPOID || windows->zone != NULL ? timestamp_pl_interval
																   : timestamptz_pl_interval,
			TimestampGetDatum(*label), PointerGetDatum(windows->delay)));
	if (windows->zone != NULL)
		*label = DatumGetTimestamp(DirectFunctionCall2(
			timestamp_zone, PointerGetDatum(windows->zone), TimestampGetDatum(*label)));
	return true;
}

static bool
bound(const CedWindows *windows, CedSpan times, CedSpan *labels)
{
	CedStats bounds;

	ced_scan_judge_times(windows->scan, times.low, times.high);
	return ced_expr_bounds(windows->scan, windows->expr, &bounds) && bounds.nvalues > 0 &&
		   make_label(windows, bounds.min, &labels->low) &&
		   make_label(windows, bounds.max, &labels->high);
}

/* The first distance from "time", in this direction, at which another window lies; or 0. */
static int64
reach(const CedWindows *windows, int64 time, int direction)
{
	CedSpan here;
	CedSpan there;
	int64 near = 0;
	int64 far = 0;

	Assert(direction == 1 || direction == -1);
	if (!bound(windows, (CedSpan){time, time}, &here))
		return 0;
	while (far == 0 || far - near > 1)
	{
		int64 next = far == 0 ? 2 * near + 1 : near + (far - near) / 2;
		int64 other = ced_saturate((int128) time + direction * next);

		if (next > PG_INT64_MAX / 4 || !bound(windows, (CedSpan){other, other}, &there))
			return 0;
		*(there.low == here.low ? &near : &far) = next;
	}
	return far;
}

static bool
measure(CedWindows *windows, Oid time_type)
{
	int64 time = time_type == DATEOID ? SOME_DATE : SOME_TIME;
	int64 forward = reach(windows, time, 1);
	int64 back = reach(windows, time, -1);
	int64 length = forward + back - 1;
	CedSpan labels;

	/* Months and years differ in length, and so do days on which the clocks change. */
	windows->shortest = length / 2;
	windows->longest = length + length / 16;

	/* Adding days or months keeps only such times in order as are that far apart. */
	if (windows->delay != NULL && length < (windows->delay->month != 0 ? 28 : 1) * USECS_PER_DAY)
		return false;

	/* A label in the hour that the clocks skip would come after the next one. */
	if (windows->zone != NULL && length > 0 && length < USECS_PER_HOUR &&
		USECS_PER_HOUR % length != 0)
		return false;
	if (forward <= 0 || back <= 0 || (length <= 1 && time_type != DATEOID) ||
		!bound(windows, (CedSpan){time - back, time + forward}, &labels))
		return false;

	/* These are three windows, so that is one and a half steps. */
	windows->label_gap = (uint64) (((int128) labels.high - labels.low) * 3 / 4);
	windows->overlap = time_type == TIMESTAMPTZOID ? 3 * USECS_PER_HOUR : 0;
	return true;
}

/* A field such as the hour of the day starts again, and so is no window. */
static bool
only_rises(const Ced__ScanSpec *spec)
{
	for (size_t i = 0; i < spec->n_exprs; i++)
	{
		const Ced__Expr *expr = spec->exprs[i];

		if (expr->op == CED__EXPR__OP__MODULO || expr->op == CED__EXPR__OP__ABS ||
			(expr->op == CED__EXPR__OP__FIELD && expr->field != CED__EXPR__FIELD__DATE &&
			 expr->field < CED__EXPR__FIELD__YEAR))
			return false;
	}
	return spec->n_columns == 1;
}

static Node *
apply_operator(char *name, Node *left, Node *right)
{
	return (Node *) make_op(make_parsestate(NULL), SystemFuncName(name), left, right, NULL, -1);
}

/* The engine has no bounds for t - t % width, but has them for t / width * width. */
static Node *
avoid_remainder(Node *node, void *context)
{
	List *args = NIL;
	List *inner = NIL;
	Oid function = node != NULL ? ced_called_function(node, &args) : InvalidOid;

	if (((function == F_INT8MI && ced_called_function(lsecond(args), &inner) == F_INT8MOD) ||
		 (function == F_INT4MI && ced_called_function(lsecond(args), &inner) == F_INT4MOD)) &&
		equal(linitial(args), linitial(inner)))
		return apply_operator("*", apply_operator("/", linitial(inner), lsecond(inner)),
							  lsecond(inner));
	return expression_tree_mutator(node, avoid_remainder, NULL);
}

/* Takes a last step that the engine lacks off the expression, and leaves it to make_label(). */
static Node *
take_last_step(CedWindows *windows, Node *expr)
{
	List *args = NIL;
	Oid function = ced_called_function(expr, &args);
	const Interval *delay;

	switch (function)
	{
		case F_TO_TIMESTAMP_FLOAT8:
			function = ced_called_function(linitial(args), &args);
			if (function != F_FLOAT8_NUMERIC && function != F_FLOAT8_INT8 &&
				function != F_FLOAT8_INT4)
				return expr;
			windows->multiplier = USECS_PER_SEC;
			windows->offset = CED_UNIX_EPOCH;
			return linitial(args);
		case F_TIMEZONE_TEXT_TIMESTAMP:
			if (!IsA(linitial(args), Const) || linitial_node(Const, args)->constisnull)
				return expr;
			windows->zone = DatumGetTextPP(linitial_node(Const, args)->constvalue);
			return take_last_step(windows, lsecond(args));
		case F_INT8_NUMERIC:
		case F_INT4_NUMERIC:
			return linitial(args);
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMPTZ_PL_INTERVAL:
			if (!IsA(lsecond(args), Const) || lsecond_node(Const, args)->constisnull)
				return expr;
			delay = DatumGetIntervalP(lsecond_node(Const, args)->constvalue);
			if ((delay->month == 0 && (delay->day == 0 || function == F_TIMESTAMP_PL_INTERVAL)) ||
				fabs(delay->month * 30.0 + delay->day) +
						fabs((double) delay->time / USECS_PER_DAY) >
					366)
				return expr;
			windows->delay = delay;
			return linitial(args);
		default:
			return expr;
	}
}

CedWindows *
ced_windows_of(CedTable *source, Node *expr)
{
	CedTranslator *t = ced_translator_create(source, palloc0(sizeof(NullableDatum)));
	CedWindows *windows = palloc(sizeof(CedWindows));
	int number;

	*windows = (CedWindows){.type = exprType(expr), .multiplier = 1, .divisor = 1};
	if (!ced_is_time_type(windows->type))
		return NULL;
	expr = avoid_remainder((Node *) expression_planner((Expr *) expr), NULL);
	if ((number = ced_translate_expr(t, take_last_step(windows, expr))) < 0)
		return NULL;
	for (int digit = 0; digit < ced_digits(t, number)->scale; digit++)
		windows->divisor *= 10;
	windows->expr = number;
	windows->scan = ced_scan_create(ced_translator_finish(t));
	return only_rises(windows->scan->spec) &&
				   measure(windows, ced_table_time_column(source)->codec.type)
			   ? windows
			   : NULL;
}

/* A time without a label, such as infinity, stands for all beyond the last one that has a label. */
static void
include_time(const CedWindows *windows, int64 time, CedSpan *labels)
{
	CedSpan one;

	if (!bound(windows, (CedSpan){time, time}, &one))
	{
		int64 good = 0;

		one = (CedSpan){0, 0};
		for (int64 step = time / 2; step != 0; step /= 2)
		{
			CedSpan probe;

			if (bound(windows, (CedSpan){good + step, good + step}, &probe))
			{
				good += step;
				one = probe;
			}
		}
		one = time < 0 ? (CedSpan){PG_INT64_MIN, one.high} : (CedSpan){one.low, PG_INT64_MAX};
	}
	*labels = (CedSpan){Min(labels->low, one.low), Max(labels->high, one.high)};
}

/* Around a change of the clocks the engine's bounds are loose, and labels may fall. */
static void
include_between(const CedWindows *windows, CedSpan times, CedSpan *labels)
{
	int64 middle = (int64) (((int128) times.low + times.high) / 2);
	CedSpan bounds;

	CHECK_FOR_INTERRUPTS();
	if (middle == times.low || middle == times.high || !bound(windows, times, &bounds) ||
		(bounds.low >= labels->low && bounds.high <= labels->high))
		return;
	include_time(windows, middle, labels);
	include_between(windows, (CedSpan){times.low, middle}, labels);
	include_between(windows, (CedSpan){middle, times.high}, labels);
}

bool
ced_windows_count_time(const CedWindows *windows)
{
	int64 time = windows->type == INT4OID ? SOME_TIME : PG_INT64_MAX / 8;
	CedSpan label;

	return (windows->type == INT8OID || windows->type == INT4OID) &&
		   bound(windows, (CedSpan){time, time}, &label) &&
		   fabs((double) label.low - (double) time) <= 2.0 * (double) windows->longest + 1024;
}

CedSpans
ced_windows_labels(const CedWindows *windows, const CedSpans *times)
{
	CedSpans result = {0};

	for (int i = 0; i < times->count; i++)
	{
		CedSpan labels = {PG_INT64_MAX, PG_INT64_MIN};

		include_time(windows, times->items[i].low, &labels);
		include_time(windows, times->items[i].high, &labels);
		include_between(windows, times->items[i], &labels);
		Assert(labels.low <= labels.high);
		ced_spans_add(&result, labels.low, labels.high);
	}
	ced_spans_pack(&result);
	return result;
}

static int64
window_end(const CedWindows *windows, int64 time, int direction)
{
	int64 distance = reach(windows, time, direction);

	return ced_saturate((int128) time +
						(int128) direction * (distance > 0 ? distance - 1 : windows->longest));
}

CedSpans
ced_windows_widen(const CedWindows *windows, const CedSpans *times)
{
	CedSpans result = {0};

	for (int i = 0; i < times->count; i++)
		ced_spans_add(&result, window_end(windows, times->items[i].low, -1),
					  window_end(windows, times->items[i].high, 1));
	return result;
}

/* A time that has this label or a later one, while the time before it does not. */
static int64
first_time(const CedWindows *windows, int64 label)
{
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;

	while (low < high)
	{
		int64 middle = low + (int64) (((uint64) high - (uint64) low) / 2);
		CedSpan found;

		if (bound(windows, (CedSpan){middle, middle}, &found) ? found.low >= label : middle > 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* How far the span must reach from "edge" in this direction, so as to miss none of the labels. */
static int64
extend(const CedWindows *windows, CedSpan labels, int64 edge, int direction)
{
	int64 near = ced_saturate((int128) edge + direction);
	int64 far = ced_saturate((int128) near + (int128) direction * windows->overlap);
	CedSpan beyond;

	if (!bound(windows, (CedSpan){Min(near, far), Max(near, far)}, &beyond))
		return direction < 0 ? PG_INT64_MIN : PG_INT64_MAX;
	return (direction < 0 ? beyond.high >= labels.low : beyond.low <= labels.high) ? far : edge;
}

CedSpan
ced_windows_times(const CedWindows *windows, CedSpan labels)
{
	CedSpan times = CED_ALL_TIMES;

	Assert(labels.low <= labels.high);
	if (labels.low > PG_INT64_MIN)
		times.low = extend(windows, labels, first_time(windows, labels.low), -1);
	if (labels.high < PG_INT64_MAX)
		times.high = extend(windows, labels,
							ced_saturate((int128) first_time(windows, labels.high + 1) - 1), 1);
	return times;
}

CedSpans
ced_windows_around(const CedWindows *windows, const CedSpans *labels)
{
	CedSpans joined = {.gap = windows->label_gap};
	CedSpans times = {0};

	ced_spans_add_all(&joined, labels);
	ced_spans_pack(&joined);
	for (const CedSpan *span = joined.items; span < joined.items + joined.count; span++)
	{
		int64 low = first_time(windows, span->low);
		int64 high = first_time(windows, span->high);
		CedSpan found;

		CHECK_FOR_INTERRUPTS();
		if (!bound(windows, (CedSpan){low, low}, &found) || found.low > span->low)
			low = ced_saturate((int128) low - 1);
		ced_spans_add(&times, Min(low, high), Max(low, high));
	}
	return ced_windows_widen(windows, &times);
}
