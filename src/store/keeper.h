/*
 * keeper.h
 *		Keeps one statement's writes from giving two rows the same key.
 *
 * Keys are settled here, as rows are written, so that scans, statistics and the
 * cloud never meet a duplicate.  All of these may leak into the current context,
 * and may wait for other transactions as a unique index does.
 */
#ifndef CED_KEEPER_H
#define CED_KEEPER_H

#include "store/finder.h"
#include "store/writer.h"

typedef struct CedKeeper CedKeeper;

/* The row that has a key.  Valid until the keeper's next use. */
typedef struct CedHolder
{
	bool exists;
	bool is_new;	 /* the running command has written it */
	CedFound stored; /* has no segment while the row is in the writer's batch */
	uint32 number;	 /* the writer's for that segment, if the row may be changed */
} CedHolder;

/* NULL if the table has no key. */
extern CedKeeper *ced_keeper_get(CedWriter *writer);
extern void ced_keeper_end(CedKeeper *keeper);

/* With "to_change", a row that is found may be deleted. */
extern CedHolder ced_keeper_find(CedKeeper *keeper, TupleTableSlot *slot, bool to_change);

/* Adds the row for whose key ced_keeper_find() has just found nothing. */
extern void ced_keeper_add(CedKeeper *keeper, TupleTableSlot *slot);

/* Raises a serialization failure if the transaction's snapshot lacks the row just found. */
extern void ced_keeper_check_visible(CedKeeper *keeper, const CedHolder *holder, bool to_change);

/* Whether the statement has updated or deleted a stored row, other than by taking its key. */
extern bool ced_keeper_has_updated(CedWriter *writer, uint32 number, uint32 row);

/* Counts a row as updated without writing it. */
extern void ced_keeper_leave_unchanged(CedKeeper *keeper, uint32 number, uint32 row);

/*
 * These two do what "duplicates" says, also for a table without a key.  They return
 * false if that leaves the row out.
 */
extern bool ced_keeper_insert(CedWriter *writer, TupleTableSlot *slot, CedDuplicates duplicates);
extern bool ced_keeper_update(CedWriter *writer, uint32 number, uint32 row, TupleTableSlot *slot,
							  CedDuplicates duplicates);

#endif
