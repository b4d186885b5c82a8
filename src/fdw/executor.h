/*
 * executor.h
 *		The state of a running scan, and the executor's callbacks.
 */
#ifndef CED_EXECUTOR_H
#define CED_EXECUTOR_H

#include "foreign/fdwapi.h"

#include "collab/ordered_groups.h"
#include "collab/stitch.h"
#include "fdw/collapsed.h"
#include "fdw/query.h"
#include "fdw/tuples.h"
#include "store/writer.h"

/* In a parallel query's shared memory */
typedef struct CedSharedScan
{
	slock_t mutex;
	CedReport report; /* of the workers */
	int nparts;
	pg_atomic_uint32 claims[FLEXIBLE_ARRAY_MEMBER];
} CedSharedScan;

/* The segments that the passes so far have needed */
typedef struct CedListing
{
	MemoryContext context;
	int64 low; /* it has all that overlap these times */
	int64 high;
	CedSegmentList *segments; /* NULL before the first pass */
	CedPartSet *parts;		  /* numbered by their place there */
	List *columns;			  /* the attribute for each of the spec's */
	bool needs_fills;
	bool is_filtered; /* by more than its times, and so of no use to another pass */
} CedListing;

/* One pass over the table; a rescan starts another. */
typedef struct CedPass
{
	CedQuery *query; /* NULL before the first fetch */
	const NullableDatum *params;
	CedCollab *collab;
	bool ended;

	/* For rows */
	const CedBlock *block;
	uint32 segment_number; /* the writer's, for row ids */

	/* For groups */
	CedGroupStream *combined;
	CedOrderedGroups *ordered_groups; /* in place of "collab" */
	CedStitch *stitch;				  /* likewise */
	CedCollapsed *collapsed;
	CedCursor records;
	bool has_returned;
} CedPass;

typedef struct CedScanState
{
	CedHost host; /* first, so that its callbacks can find the rest */
	EState *estate;
	CedPlan *plan;
	const CedPlan *unsieved; /* the plan as it was made, if it has a sieve */
	CedTable *table;
	List *params; /* ExprStates */
	bool *params_by_value;

	Snapshot snapshot;
	CedWriter *writer; /* if its rows are to be locked or changed */

	CedListing listing;
	CedTuples *tuples;	 /* for rows */
	CedOrdered *ordered; /* for those in order, in place of a pass's "collab" */

	MemoryContext pass_context;
	CedPass pass;

	CedSharedScan *shared;
	CedReport workers; /* copied from there */
} CedScanState;

/* scan.c */
extern void ced_begin_scan(ForeignScanState *node, int eflags);
extern TupleTableSlot *ced_iterate_scan(ForeignScanState *node);
extern bool ced_recheck_scan(ForeignScanState *node, TupleTableSlot *slot);
extern void ced_rescan(ForeignScanState *node);
extern void ced_end_scan(ForeignScanState *node);

/* Evaluates the parameters, and lists the segments. */
extern void ced_begin_pass(ForeignScanState *node);

/* Runs the pass of a collapsed plan.  Returns false if an expression has failed for some row. */
extern bool ced_scan_collapse(ForeignScanState *node);
extern bool ced_scan_next_group(CedScanState *state, TupleTableSlot *slot);

/* sieving.c: a plan like the scan's, whose filter has the result of its sieve */
extern CedPlan *ced_sieve_plan(ForeignScanState *node);

/* parts.c */
extern void ced_parts_init_host(CedScanState *state);
extern int64 ced_parts_count(const CedScanState *state); /* at most */
extern void ced_parts_list(CedScanState *state);

/* parallel.c */
extern void ced_parallel_set_callbacks(FdwRoutine *routine);
extern void ced_parallel_report(CedScanState *state);

/* explain.c */
extern void ced_explain_scan(ForeignScanState *node, struct ExplainState *es);

/* modify.c */
extern void ced_modify_set_callbacks(FdwRoutine *routine);

/* delete.c */
extern void ced_delete_set_callbacks(FdwRoutine *routine);

#endif
