/*
 * lock.h
 *		The locks under which a table's rows are changed.
 */
#ifndef CED_LOCK_H
#define CED_LOCK_H

#include "storage/lockdefs.h"

/* Returns false only if it would have to wait and may not. */
extern bool ced_lock_writers(Oid relid, LOCKMODE lockmode, bool wait);

/* Waits until that lock is free, without keeping it. */
extern void ced_await_writers(Oid relid);

/* Keeps this process from merging the table's segments, for as long as the current context lasts.
 */
extern void ced_pin_rows(Oid relid);
extern bool ced_rows_are_pinned(Oid relid);

#endif
