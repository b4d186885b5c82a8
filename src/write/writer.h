/*
 * writer.h
 *		One statement's changes to one table, until they reach the manifest.
 */
#ifndef CED_WRITER_H
#define CED_WRITER_H

#include "executor/tuptable.h"

#include "write/key_lookup.h"

typedef struct CedWriter CedWriter;

/* A stored row, by the writer's number for its segment */
typedef struct CedRowId
{
	uint32 number;
	uint32 row;
} CedRowId;

/* The way from a row that a statement has read to the one that it changes */
typedef struct CedRowTrail
{
	CedRowId seen;
	CedRowId now;
	bool updated; /* on the way, and not only moved by merges */
} CedRowTrail;

/* The part of a writer that row locks and the check of its table's key need */
typedef struct CedWriterState
{
	MemoryContext statement;
	CommandId cid;
	CedBatch *batch; /* the rows that are not published yet, or NULL */
	uint32 batches;	 /* so many were before it */
	uint32 releases; /* of its latches */
	bool locked;	 /* by ced_writer_lock() */
	bool copies;	 /* and fires no trigger before its last row */
	bool expires;	 /* locks no rows, and those that it deletes stay counted in the rollups */
	struct CedUnique *unique;
	struct CedRowLocker *locker;
} CedWriterState;

extern void ced_writer_init(void);

/* The writer that lives in "statement" for this table, which is created on first use. */
extern CedWriter *ced_writer_get(Relation rel, MemoryContext statement, CommandId cid);

/* The same, for a scan that may belong to a cursor, and so go on after a savepoint is rolled back.
 */
extern CedWriter *ced_writer_get_for_locks(Relation rel, MemoryContext statement, CommandId cid);
extern CedTable *ced_writer_table(CedWriter *writer);
extern CedWriterState *ced_writer_state(CedWriter *writer);

/*
 * Before one of these three waits, it finishes the writers that hold latches.  The first
 * keeps merges away until the writer is finished, and returns whether that is new.
 */
extern bool ced_writer_lock(CedWriter *writer);
extern void ced_writer_latch(CedWriter *writer, uint32 series);
extern void ced_writer_wait(CedWriter *writer, TransactionId xid);

/* Shows the table as it is now, as far as the writer's latches reach. */
extern CedKeyLookup *ced_writer_lookup(CedWriter *writer);

/* Raises an error for a NULL time or an oversized row.  May leak into the current context. */
extern void ced_writer_insert(CedWriter *writer, TupleTableSlot *slot);

/* Numbers a segment whose rows may be locked.  The second gives it back as it was first listed. */
extern uint32 ced_writer_number_segment(CedWriter *writer, const CedSegmentInfo *segment);
extern const CedSegmentInfo *ced_writer_segment(const CedWriter *writer, uint32 number);

/* Locks a row until the transaction ends.  The caller has found it free, under its latch. */
extern void ced_writer_hold(CedWriter *writer, CedRowId id, CedStrength strength);

/* Deletes a locked row.  Returns false if the statement has done so already. */
extern bool ced_writer_delete_locked(CedWriter *writer, const CedRowTrail *trail);

/* Says that a row of the batch succeeds a deleted one; by default, the next that is inserted. */
#define CED_NEXT_ROW PG_UINT32_MAX
extern void ced_writer_succeed(CedWriter *writer, CedRowId old, uint32 batch_row);

/* For a caller that keeps all others away from the table's rows. */
extern bool ced_writer_delete(CedWriter *writer, uint32 number, uint32 row);

/* Whether the statement has deleted a row, of a segment by its number or as it is listed. */
extern bool ced_writer_has_marked(const CedWriter *writer, CedRowId id);
extern bool ced_writer_has_deleted(const CedWriter *writer, const CedSegmentInfo *segment,
								   uint32 row);

/* Deletes every live row, and returns how many of them are new to this statement. */
extern uint32 ced_writer_delete_all(CedWriter *writer, uint32 number);

extern void ced_writer_flush(CedWriter *writer);

/* Flushes if a subtransaction may have rolled back what was published in it. */
extern void ced_writer_catch_up(CedWriter *writer);

/* Flushes, and releases the latches.  The writer may be used again. */
extern void ced_writer_finish(CedWriter *writer);

/* The same, for the end of the statement.  Returns whether the writer has looked rows up. */
extern bool ced_writer_end(CedWriter *writer);

/* Finishes those of a statement's writers that hold latches. */
extern void ced_writers_yield(MemoryContext statement);

/* COPY has no executor, so its AFTER triggers show only by the statements that they start. */
extern void ced_writers_before_statement(void);

/*
 * Triggers and volatile functions see the rows that their statement has written
 * so far.  Anything that reads a table therefore calls this first.
 */
extern void ced_writer_flush_for_reader(Oid relid, Snapshot snapshot);

/* The running statements of this process that change the table */
extern int ced_writer_count(Oid relid);

/* Whether no other statement or cursor of this process locks or changes rows of the table. */
extern bool ced_writer_is_alone(const CedWriter *writer);

/* Raises an error if a statement that is still running is changing the table. */
extern void ced_writer_check_idle(Relation rel, const char *action);

/* For a row that a trigger or a function has changed under its statement's hands. */
extern void ced_raise_triggered_change(void) __attribute__((noreturn));

#endif
