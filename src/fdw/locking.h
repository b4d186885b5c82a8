/*
 * locking.h
 *		Row locks for FOR UPDATE, UPDATE and DELETE, which core takes only in ordinary tables.
 */
#ifndef CED_LOCKING_H
#define CED_LOCKING_H

#include "foreign/fdwapi.h"

#include "write/writer.h"

/* A result relation of an UPDATE or a DELETE */
typedef struct CedTarget
{
	CedWriter *writer;
	AttrNumber row_id; /* in the plan's output */
	CedRowTrail trail; /* of the row that the statement is at, which is locked */
} CedTarget;

extern void ced_locking_set_callbacks(FdwRoutine *routine);

/*
 * Has each row for "result" locked before the statement gets it.  Call this while the executor
 * starts.  The ri_FdwState of our result relations must begin with a CedTarget.
 */
extern void ced_locking_watch(ModifyTableState *statement, const ResultRelInfo *result);

/* Call when the executor has started. */
extern void ced_locking_started(const EState *estate);

/* The writer that numbers a scan's rows, and keeps their locks. */
extern CedWriter *ced_locking_writer(EState *estate, Relation rel);

/* A ctid holds the writer's number for a segment, and a row of it. */
static inline void
ced_row_id_set(ItemPointer tid, CedRowId id)
{
	ItemPointerSet(tid, id.number * (CED_MAX_SEGMENT_ROWS / CED_PAGE_ROWS) + id.row / CED_PAGE_ROWS,
				   id.row % CED_PAGE_ROWS + 1);
}

#endif
