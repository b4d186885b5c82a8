/*
 * lock.h
 *		The locks under which a table's rows are changed.
 *
 * The writer lock lasts until the transaction ends.  Those who delete rows share it
 * as a RowExclusiveLock, which keeps the rows where they are: a merge needs it to
 * itself, as does FOR UPDATE.  Among themselves they meet on rows; see latch.h.
 */
#ifndef CED_LOCK_H
#define CED_LOCK_H

#include "storage/lockdefs.h"

/* Returns false only if it would have to wait and may not. */
extern bool ced_lock_writers(Oid relid, LOCKMODE lockmode, bool wait);

extern bool ced_has_other_writers(Oid relid);

/* Waits until that lock is free, without keeping it. */
extern void ced_await_writers(Oid relid);

/* Keeps this process from merging the table's segments, for as long as the current context lasts.
 */
extern void ced_pin_rows(Oid relid);
extern bool ced_rows_are_pinned(Oid relid);

#endif
