/*
 * backlog.h
 *		Finds a part of an archive's backlog that can be committed without the rest.
 *
 * What takes rows away goes together with all that brings rows of the same times.  So at each
 * time a row is never there in two versions, nor is it missing because it has moved.
 */
#ifndef CED_BACKLOG_H
#define CED_BACKLOG_H

#include "store/segment_set.h"

/*
 * The state that the archive should take next: "own" if all of that is ready and the commit
 * would not be too large, or else "held" with the oldest changes that are.  Returns whether it
 * is the first.  A segment is ready if it is held, or is small and no older one is missing.
 */
extern bool ced_backlog_next(Oid relid, const CedSegmentSet *own, const CedSegmentSet *held,
							 CedSegmentSet *next);

/* The archive's state without the uploads that the table has no use for any more. */
extern CedSegmentSet ced_backlog_without_orphans(const CedSegmentSet *own,
												 const CedSegmentSet *held);

#endif
