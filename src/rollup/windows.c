/*
 * windows.c
 *		Asks the engine for bounds on an expression, so any form that it knows will do.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "engine/expr.h"
#include "engine/scan.h"
#include "engine/spec.h"
#include "plan/translate.h"
#include "rollup/windows.h"

/* In a January as a timestamp, and ordinary as any other type */
#define SOME_TIME 1000000000
#define SOME_DATE 15

static bool
bound(const CedWindows *windows, CedSpan times, CedSpan *labels)
{
	CedStats bounds;

	ced_scan_judge_times(windows->scan, times.low, times.high);
	if (!ced_expr_bounds(windows->scan, windows->expr, &bounds) || bounds.nvalues == 0)
		return false;
	*labels = (CedSpan){bounds.min, bounds.max};
	return true;
}

/* The first distance from "time", in this direction, at which another window lies; or 0. */
static int64
reach(const CedWindows *windows, int64 time, int direction)
{
	CedSpan here;
	CedSpan there;
	int64 near = 0;
	int64 far = 0;

	if (!bound(windows, (CedSpan){time, time}, &here))
		return 0;
	while (far == 0 || far - near > 1)
	{
		int64 next = far == 0 ? 2 * near + 1 : near + (far - near) / 2;
		int64 other = time + direction * next;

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
	return forward > 0 && back > 0 && (length > 1 || time_type == DATEOID) &&
		   bound(windows, (CedSpan){time - back, time + forward}, &labels);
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

CedWindows *
ced_windows_of(CedTable *source, Node *expr)
{
	CedTranslator *t = ced_translator_create(source, palloc0(sizeof(NullableDatum)));
	CedWindows *windows = palloc0(sizeof(CedWindows));
	int number = ced_is_time_type(exprType(expr))
					 ? ced_translate_expr(t, (Node *) expression_planner((Expr *) expr))
					 : -1;

	if (number < 0)
		return NULL;
	*windows = (CedWindows){
		.scan = ced_scan_create(ced_translator_finish(t)), .expr = number, .type = exprType(expr)};
	return only_rises(windows->scan->spec) &&
				   measure(windows, ced_table_time_column(source)->codec.type)
			   ? windows
			   : NULL;
}

/* A time that has no label, such as infinity, stands for everything beyond it. */
static void
include_time(const CedWindows *windows, int64 time, CedSpan *labels)
{
	CedSpan one;

	if (!bound(windows, (CedSpan){time, time}, &one))
		one.low = one.high = time < 0 ? PG_INT64_MIN : PG_INT64_MAX;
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
		ced_spans_add(&result, labels.low, labels.high);
	}
	return result;
}
