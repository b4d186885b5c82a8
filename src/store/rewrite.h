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

#include "access/htup.h"
#include "utils/snapshot.h"

/* For one listing of the manifest.  The caller sets the first two fields. */
typedef struct CedRewriteCheck
{
	Oid relid;
	Snapshot snapshot;
	bool known;
	bool predates; /* the snapshot is from before the last rewrite */
} CedRewriteCheck;

/* The table is empty, and the caller has locked out its writers. */
extern void ced_rewrite_mark(Oid relid);

/* The same, if removed segments were timed by another column than this. */
extern void ced_rewrite_mark_if_retimed(Oid relid, AttrNumber time_column);

/* Whether to skip a row of ced.segment that the snapshot sees. */
extern bool ced_rewrite_hides(CedRewriteCheck *check, HeapTuple segment);

#endif
