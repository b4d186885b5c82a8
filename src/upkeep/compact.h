/*
 * compact.h
 *		Rewrites segments into fewer and cleaner ones.
 */
#ifndef CED_COMPACT_H
#define CED_COMPACT_H

#include "upkeep/choose.h"
#include "write/writer.h"

/* Those segments on whose rows no running transaction has a claim. */
extern CedSegmentList *ced_compact_unclaimed(Oid relid, const CedSegmentList *list);

/*
 * Replaces the sources, which "snapshot" sees.  Takes the writer lock only at its end, and
 * gives up with a serialization failure if most rows have been locked or changed meanwhile, or
 * if anyone is waiting for the table.  Small results stay inline.
 */
extern void ced_compact_in_background(CedTable *table, CedRewrite rewrite, Snapshot snapshot);

/*
 * For the end of a statement that has looked rows up.  Now and then this merges what
 * its transaction has added, which the next statements would each have to open.
 */
extern void ced_compact_own(CedWriter *writer);

/* Joins the small segments that are about to leave for the archive, since each has a fixed cost. */
extern void ced_compact_unsent(CedTable *table);

#endif
