/*
 * windows.h
 *		The windows of a rollup: which of them some times of its source lie in.
 */
#ifndef CED_WINDOWS_H
#define CED_WINDOWS_H

#include "nodes/nodes.h"

#include "store/table.h"
#include "times/spans.h"

typedef struct CedWindows
{
	struct CedScan *scan; /* that only judges times */
	uint32 expr;
	Oid type; /* of a window's label */

	/* A label is the engine's value times "multiplier", over "divisor", plus "offset" and "delay".
	 */
	int64 multiplier;
	int64 divisor;
	int64 offset;
	const Interval *delay;
	text *zone; /* if the label is then read as a time on these clocks */

	int64 shortest; /* in the source's time */
	int64 longest;
	uint64 label_gap; /* labels that are no further apart are neighbours */
	int64 overlap;	  /* for so long, a change of the clocks may bring a label back */
} CedWindows;

/* NULL unless the expression cuts the source's time into windows. */
extern CedWindows *ced_windows_of(CedTable *source, Node *expr);

/* Whether the labels are integers that lie near the times of their windows. */
extern bool ced_windows_count_time(const CedWindows *windows);

/* The labels of the windows that have these times, packed. */
extern CedSpans ced_windows_labels(const CedWindows *windows, const CedSpans *times);

/* All the times of those windows. */
extern CedSpans ced_windows_widen(const CedWindows *windows, const CedSpans *times);

/* A span with all the times that have these labels; around a change of the clocks, with more. */
extern CedSpan ced_windows_times(const CedWindows *windows, CedSpan labels);

/* Times of the windows with these labels, and of those on both sides of any label that is none. */
extern CedSpans ced_windows_around(const CedWindows *windows, const CedSpans *labels);

#endif
