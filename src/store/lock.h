/*
 * lock.h
 *		A table's writer lock, which keeps those who change rows apart from those who move them.
 *
 * README.md has its four modes, and the order of all our locks.
 */
#ifndef CED_LOCK_H
#define CED_LOCK_H

#include "storage/lockdefs.h"
#include "utils/resowner.h"

/*
 * For a statement that locks or changes rows, until it has published that: no segment is
 * replaced meanwhile.  Returns false only if it would have to wait and may not.
 */
extern bool ced_lock_for_rows(Oid relid, ResourceOwner owner, bool wait);
extern void ced_unlock_for_rows(Oid relid, ResourceOwner owner);

/*
 * For background work, until its transaction ends: no row is locked or changed meanwhile.
 * It waits only for statements, so the caller must look for the claims of transactions.
 */
extern void ced_lock_segments(Oid relid);

/* For a user's command: waits for all who have locked or changed a row, and keeps them out. */
extern void ced_lock_out_writers(Oid relid);

/* Whether another transaction may have a claim on a stored row. */
extern bool ced_has_other_writers(Oid relid);

#endif
