/*
 * rewrite.h
 *		Hides from old snapshots the rows that a table's definition no longer fits.
 *
 * After a change such as that of a column's type, an older snapshot would still find the
 * removed segments, and misread them.  If the table was empty by then, it sees no rows, as
 * after TRUNCATE.  If its rows were stored anew, it gets a serialization failure.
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

/* All segments have been removed, and the caller has locked out the table's writers. */
extern void ced_rewrite_mark(Oid relid, bool has_rows);

/* The same, if removed segments were timed by another column than this. */
extern void ced_rewrite_mark_if_retimed(Oid relid, AttrNumber time_column);

/* Whether to skip a row of ced.segment that the snapshot sees. */
extern bool ced_rewrite_hides(CedRewriteCheck *check, HeapTuple segment);

#endif
