/*
 * row_lock.h
 *		Locks a row that a snapshot has shown, wherever merges and updates have put it since.
 *
 * This is what table_tuple_lock() is to a heap.  README.md has an example.
 */
#ifndef CED_ROW_LOCK_H
#define CED_ROW_LOCK_H

#include "nodes/lockoptions.h"

#include "write/writer.h"

typedef enum CedRowState
{
	CED_ROW_FREE,		  /* nobody else is in the way */
	CED_ROW_BUSY,		  /* another transaction is */
	CED_ROW_DELETED,	  /* by another transaction; only under READ COMMITTED */
	CED_ROW_MARKED,		  /* this statement has updated or deleted it */
	CED_ROW_SELF_MODIFIED /* another command of this transaction has */
} CedRowState;

/*
 * Sets trail->now and trail->updated from trail->seen.  Claims weaker than "least" are not in
 * the way, and for a busy row *claimant is set.  Raises a serialization failure where a heap would.
 * The caller has the row's latch.  This never waits.
 */
extern CedRowState ced_row_follow(CedWriter *writer, CedRowTrail *trail, CedStrength least,
								  TransactionId *claimant);

/*
 * The same, but takes the latch and waits as "policy" says, so only SKIP LOCKED finds a row busy.
 * A free row is then locked until the transaction ends.
 */
extern CedRowState ced_row_lock(CedWriter *writer, CedRowTrail *trail, CedStrength strength,
								LockWaitPolicy policy);

/* For UPDATE and DELETE.  The result is free, deleted or marked. */
extern CedRowState ced_row_lock_to_change(CedWriter *writer, CedRowTrail *trail);

/* Whether a segment is just as a snapshot has listed it, so that all its rows may be deleted. */
extern bool ced_row_lock_all(CedWriter *writer, const CedSegmentInfo *listed);

/*
 * Reads a row that "snapshot" shows or, without one, a row that is locked.  The slot does not
 * depend on the writer afterwards.
 */
extern void ced_row_fetch(CedWriter *writer, CedRowId id, Snapshot snapshot, TupleTableSlot *slot);

#endif
