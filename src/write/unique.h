/*
 * unique.h
 *		Keeps one statement's writes from giving two rows the same key.
 *
 * Keys are settled here, as rows are written, so that scans, statistics and the
 * cloud never meet a duplicate.  All of these may leak into the current context,
 * and may wait for other transactions as a unique index does.
 */
#ifndef CED_UNIQUE_H
#define CED_UNIQUE_H

#include "write/writer.h"

typedef struct CedUnique CedUnique;

/* The row that has a key.  Valid until the next search. */
typedef struct CedHolder
{
	bool exists;
	bool is_new;	   /* the running command has written it */
	CedFound stored;   /* has no segment while the row is in the writer's batch */
	CedRowTrail trail; /* once it is locked */
} CedHolder;

/* NULL if the table has no key. */
extern CedUnique *ced_unique_get(CedWriter *writer);

/* Makes "replace" an error, with this hint, for any row that differs from the stored one. */
extern void ced_unique_forbid_replacing(CedUnique *unique, const char *hint);

extern CedHolder ced_unique_find(CedUnique *unique, TupleTableSlot *slot);

/* Locks the stored row that was just found.  Returns false if the search has to be repeated. */
extern bool ced_unique_lock(CedUnique *unique, CedHolder *holder);

/* Adds the row for whose key ced_unique_find() has just found nothing. */
extern void ced_unique_add(CedUnique *unique, TupleTableSlot *slot);

/* Raises a serialization failure if the transaction's snapshot lacks the row just found. */
extern void ced_unique_check_visible(CedUnique *unique, const CedHolder *holder);

/* Whether the statement has updated or deleted a stored row, other than by taking its key. */
extern bool ced_unique_has_updated(CedWriter *writer, CedRowId id);

/* Counts a row as updated without writing it. */
extern void ced_unique_leave_unchanged(CedUnique *unique, CedRowId id);

/*
 * These two do what "duplicates" says, also for a table without a key.  They return
 * false if that leaves the row out.  The row to be updated is locked.
 */
extern bool ced_unique_insert(CedWriter *writer, TupleTableSlot *slot, CedDuplicates duplicates);
extern bool ced_unique_update(CedWriter *writer, const CedRowTrail *old, TupleTableSlot *slot,
							  CedDuplicates duplicates);

#endif
