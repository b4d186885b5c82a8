/*
 * windows.h
 *		The windows of a rollup: which of them some times of its source lie in.
 */
#ifndef CED_WINDOWS_H
#define CED_WINDOWS_H

#include "nodes/nodes.h"

#include "engine/scope.h"
#include "store/spans.h"
#include "store/table.h"

typedef struct CedWindows
{
	CedScan *scan; /* that only judges times */
	uint32 expr;
	Oid type;		/* of a window's label */
	int64 shortest; /* in the source's time */
	int64 longest;
} CedWindows;

/* NULL unless the expression cuts the source's time into windows. */
extern CedWindows *ced_windows_of(CedTable *source, Node *expr);

/* The labels of the windows that have these times. */
extern CedSpans ced_windows_labels(const CedWindows *windows, const CedSpans *times);

#endif
