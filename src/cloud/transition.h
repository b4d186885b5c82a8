/*
 * transition.h
 *		Takes an archive to its next state, and keeps the rows that this loses.
 *
 * The edge does not say which those are, and would not be believed.
 */
#ifndef CED_TRANSITION_H
#define CED_TRANSITION_H

#include "fleet/archives.h"

/* What a commit does to one segment */
typedef struct CedSegmentChange
{
	const CedArchived *held; /* NULL if it is new; else live, unless it becomes so */
	CedSegmentInfo *next;	 /* vetted, and a new one has its bytes; NULL if it leaves */
	bool was_cold;			 /* if it leaves */
} CedSegmentChange;

/*
 * Each segment has at most one change.  "before" is NULL for the first commit.  Marks up to
 * "until" are forgotten on the way.
 */
extern void ced_transition_run(CedArchive *archive, List *changes, const Ced__Description *before,
							   const Ced__Description *after, TimestampTz edge_time,
							   TimestampTz until);

#endif
