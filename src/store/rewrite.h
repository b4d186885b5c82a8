/*
 * rewrite.h
 *		Keeps old snapshots from rows that a table's definition no longer fits.
 *
 * After a change such as that of a column's type, an older snapshot would still find the
 * removed segments, and misread them.  After ced.convert it would find none.  It gets a
 * serialization failure instead, unless a heap table would show it no rows either.
 */
#ifndef CED_REWRITE_H
#define CED_REWRITE_H

#include "access/htup.h"
#include "utils/snapshot.h"

/* What a change has done to the rows */
typedef enum CedRewriteKind
{
	CED_REWRITE_EMPTY,	  /* there were none, and a heap table would have been rewritten */
	CED_REWRITE_UNFIT,	  /* there were none, and a heap table might have kept its dead ones */
	CED_REWRITE_STORED,	  /* they have been stored anew */
	CED_REWRITE_CONVERTED /* they have come from a heap table of the same name */
} CedRewriteKind;

/* For one listing of the manifest.  The caller sets the first two fields. */
typedef struct CedRewriteCheck
{
	Oid relid;
	Snapshot snapshot;
	bool known;
	bool predates;	  /* the snapshot is from before the last rewrite */
	bool sees_others; /* segments of other transactions */
} CedRewriteCheck;

/* No segment from before the change is left, and the caller has locked out the table's writers. */
extern void ced_rewrite_note(Oid relid, CedRewriteKind kind);

/* The same, if removed segments were timed by another column than this. */
extern void ced_rewrite_note_if_retimed(Oid relid, AttrNumber time_column);

/* Whether to skip a row of ced.segment that the snapshot sees. */
extern bool ced_rewrite_hides(CedRewriteCheck *check, HeapTuple segment);

/* Call at the end of the listing. */
extern void ced_rewrite_end(const CedRewriteCheck *check);

#endif
