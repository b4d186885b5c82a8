/*
 * scan.h
 *		The state of a running scan, and the executor's callbacks.
 */
#ifndef CED_FDW_SCAN_H
#define CED_FDW_SCAN_H

#include "foreign/fdwapi.h"

#include "fdw/parts.h"
#include "fdw/tuples.h"
#include "write/writer.h"

typedef struct CedScanState
{
	CedPlan *plan;
	List *params; /* ExprStates */
	CedParts parts;
	CedWriter *writer; /* if its rows are to be locked or changed */

	/* Built at the first fetch */
	CedOperator *tree;
	CedTuples *tuples; /* for rows */

	/* One pass over the table; a rescan starts another. */
	MemoryContext pass_context;
	CedQuery *query;	   /* NULL before its first fetch */
	uint32 segment_number; /* the writer's, for row ids */
	CedCursor records;	   /* what is left of a batch of groups */
	bool has_returned;

	struct SharedScan *shared; /* in a parallel query */
	CedReport workers;		   /* copied from there */
} CedScanState;

extern void ced_scan_set_callbacks(FdwRoutine *routine);

/* Evaluates the parameters, and lists the segments. */
extern void ced_begin_pass(ForeignScanState *node);

/* For a scan of rows, in place of fetching its tuples.  NULL at the end. */
extern const CedExecBatch *ced_scan_next_batch(ForeignScanState *node);

/* NULL unless the node is a scan of one of our tables. */
extern CedPlan *ced_scan_plan_of(const Plan *plan);

#endif
