/*
 * writer.h
 *		One statement's changes to one table, until they reach the manifest.
 */
#ifndef CED_WRITER_H
#define CED_WRITER_H

#include "executor/tuptable.h"

#include "store/manifest.h"

typedef struct CedWriter CedWriter;

extern void ced_writer_init(void);

/* The writer that lives in "statement" for this table, which is created on first use. */
extern CedWriter *ced_writer_get(Relation rel, MemoryContext statement, CommandId cid);
extern CedTable *ced_writer_table(CedWriter *writer);

/* Raises an error for a NULL time or an oversized row.  May leak into the current context. */
extern void ced_writer_insert(CedWriter *writer, TupleTableSlot *slot);

/* Numbers a segment whose rows may be deleted.  The caller holds the writer lock. */
extern uint32 ced_writer_number_segment(CedWriter *writer, const CedSegmentInfo *segment);

/* Returns false if the statement has deleted this row already. */
extern bool ced_writer_delete(CedWriter *writer, uint32 number, uint32 row);

/* Deletes every live row, and returns how many of them are new to this statement. */
extern uint32 ced_writer_delete_all(CedWriter *writer, uint32 number);

extern void ced_writer_flush(CedWriter *writer);

/*
 * Triggers and volatile functions see the rows that their statement has written
 * so far.  Anything that reads a table therefore calls this first.
 */
extern void ced_writer_flush_for_reader(Oid relid, Snapshot snapshot);

/* Raises an error if a statement that is still running is changing the table. */
extern void ced_writer_check_idle(Relation rel, const char *action);

#endif
