/*
 * writer.h
 *		One statement's changes to one table, until they reach the manifest.
 */
#ifndef CED_WRITER_H
#define CED_WRITER_H

#include "executor/tuptable.h"

#include "store/manifest.h"

typedef struct CedWriter CedWriter;

/* The part of a writer that the keeper of its table's key needs */
typedef struct CedWriterState
{
	MemoryContext statement;
	CommandId cid;
	CedBatch *batch; /* the rows that are not published yet, or NULL */
	uint32 batches;	 /* so many were before it */
	uint32 releases; /* of its latches */
	bool locked;	 /* by ced_writer_lock() */
	bool scans;		 /* for rows to change, and so should keep its latch */
	bool copies;	 /* and fires no trigger before its last row */
	bool expires;	 /* rows that it deletes stay counted in the rollups */
	struct CedKeeper *keeper;
} CedWriterState;

extern void ced_writer_init(void);

/* The writer that lives in "statement" for this table, which is created on first use. */
extern CedWriter *ced_writer_get(Relation rel, MemoryContext statement, CommandId cid);
extern CedTable *ced_writer_table(CedWriter *writer);
extern CedWriterState *ced_writer_state(CedWriter *writer);

/*
 * Before one of these three waits, it finishes the statement's writers that hold
 * latches.  The first takes the writer lock for deleting rows, and returns whether
 * this writer lacked it.
 */
extern bool ced_writer_lock(CedWriter *writer);
extern void ced_writer_latch(CedWriter *writer, uint32 series);
extern void ced_writer_wait(CedWriter *writer, TransactionId xid);

/* Raises an error for a NULL time or an oversized row.  May leak into the current context. */
extern void ced_writer_insert(CedWriter *writer, TupleTableSlot *slot);

/* Numbers a segment whose rows may be deleted.  The caller holds the writer lock. */
extern uint32 ced_writer_number_segment(CedWriter *writer, const CedSegmentInfo *segment);

/* Returns false if the statement has deleted this row already. */
extern bool ced_writer_delete(CedWriter *writer, uint32 number, uint32 row);

/* Whether it has, for a segment by its number or as it is listed. */
extern bool ced_writer_has_marked(const CedWriter *writer, uint32 number, uint32 row);
extern bool ced_writer_has_deleted(const CedWriter *writer, const CedSegmentInfo *segment,
								   uint32 row);

/* Locks a row until the transaction ends.  The caller holds the latch of its series. */
extern void ced_writer_hold(CedWriter *writer, uint32 number, uint32 row);

/* Deletes every live row, and returns how many of them are new to this statement. */
extern uint32 ced_writer_delete_all(CedWriter *writer, uint32 number);

extern void ced_writer_flush(CedWriter *writer);

/* Flushes if a subtransaction may have rolled back what was published in it. */
extern void ced_writer_catch_up(CedWriter *writer);

/* Flushes, and releases the latches.  The writer may be used again. */
extern void ced_writer_finish(CedWriter *writer);

/*
 * Triggers and volatile functions see the rows that their statement has written
 * so far.  Anything that reads a table therefore calls this first.
 */
extern void ced_writer_flush_for_reader(Oid relid, Snapshot snapshot);

/* The running statements of this process that change the table */
extern int ced_writer_count(Oid relid);

/* Raises an error if a statement that is still running is changing the table. */
extern void ced_writer_check_idle(Relation rel, const char *action);

#endif
