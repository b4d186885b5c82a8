/*
 * executor.h
 *		The state of a running scan, and the executor's callbacks.
 */
#ifndef CED_EXECUTOR_H
#define CED_EXECUTOR_H

#include "foreign/fdwapi.h"

#include "collab/collab.h"
#include "fdw/query.h"
#include "store/writer.h"

/* In a parallel query's shared memory */
typedef struct CedSharedScan
{
	slock_t mutex;
	CedReport report; /* of the workers */
	int nparts;
	pg_atomic_flag claims[FLEXIBLE_ARRAY_MEMBER];
} CedSharedScan;

/* One column of the block in hand */
typedef struct CedOutput
{
	int place; /* in the slot */
	CedCodec *codec;
	const CedVector *vector;
	bool converted; /* "values" holds those of the block's rows */
	Datum *values;
} CedOutput;

/* One pass over the table; a rescan starts another. */
typedef struct CedPass
{
	CedQuery *query; /* NULL before the first fetch */
	CedSegmentList *segments;
	CedPart *parts; /* in the same order */
	CedCollab *collab;
	bool ended;

	/* For rows */
	int noutputs;
	CedOutput *outputs;
	const CedBlock *block;
	CedRowIterator rows;
	int count; /* of the block's rows */
	int returned;
	bool prepared; /* the outputs' values are all that these rows need */
	uint32 target;

	/* For groups */
	CedGroupStream *combined;
	CedCursor records;
	bool has_returned;
} CedPass;

typedef struct CedScanState
{
	CedHost host; /* first, so that its callbacks can find the rest */
	EState *estate;
	CedPlan *plan;
	CedTable *table;
	List *params; /* ExprStates */

	Snapshot snapshot;
	bool locked;
	CedWriter *writer; /* for the target of an UPDATE or DELETE */

	MemoryContext pass_context;
	CedPass pass;

	CedSharedScan *shared;
	CedReport workers; /* copied from there */
} CedScanState;

/* scan.c */
extern void ced_begin_scan(ForeignScanState *node, int eflags);
extern TupleTableSlot *ced_iterate_scan(ForeignScanState *node);
extern void ced_rescan(ForeignScanState *node);
extern void ced_end_scan(ForeignScanState *node);

/* Evaluates the parameters, and lists the segments. */
extern void ced_begin_pass(ForeignScanState *node);

/* parts.c */
extern void ced_parts_init_host(CedScanState *state);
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

/* A ctid holds the writer's number for a segment, and a row of it. */
static inline void
ced_row_id_set(ItemPointer id, uint32 target, uint32 row)
{
	ItemPointerSet(id, target * (CED_MAX_SEGMENT_ROWS / CED_PAGE_ROWS) + row / CED_PAGE_ROWS,
				   row % CED_PAGE_ROWS + 1);
}

static inline bool
ced_row_id_delete(CedWriter *writer, ItemPointer id)
{
	const uint32 pages = CED_MAX_SEGMENT_ROWS / CED_PAGE_ROWS;
	BlockNumber block = ItemPointerGetBlockNumber(id);

	return ced_writer_delete(writer, block / pages,
							 block % pages * CED_PAGE_ROWS + ItemPointerGetOffsetNumber(id) - 1);
}

#endif
