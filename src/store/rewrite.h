/*
 * rewrite.h
 *		Hides from old snapshots the rows that a table's definition no longer fits.
 *
 * Some changes, such as a column's type, are allowed only while a table is empty.
 * An older snapshot would still find the removed segments, and misread them.  As
 * after the rewrite of a heap, it sees no rows instead.
 */
#ifndef CED_REWRITE_H
#define CED_REWRITE_H

#include "utils/snapshot.h"

/* The table is empty, and the caller has locked out its writers. */
extern void ced_rewrite_mark(Oid relid);

/* If so, the snapshot may read only the segments that its own transaction has added. */
extern bool ced_rewrite_hides(Oid relid, Snapshot snapshot);

#endif
