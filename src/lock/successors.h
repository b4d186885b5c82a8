/*
 * successors.h
 *		Leads from a row that a merge or an UPDATE has removed to the row that took its place.
 *
 * This is what t_ctid is to a heap.  A row has at most one successor.
 */
#ifndef CED_SUCCESSORS_H
#define CED_SUCCESSORS_H

#include "store/manifest.h"

/* Collects where the rows of one new segment were before. */
typedef struct CedPredecessors CedPredecessors;

/* Lives in the current context. */
extern CedPredecessors *ced_predecessors_create(void);

/* Rows that come in the order of their old segment take the least room. */
extern void ced_predecessors_add(CedPredecessors *all, const CedSegmentInfo *old, uint32 old_row,
								 uint32 new_row);
extern void ced_predecessors_publish(CedPredecessors *all, Oid relid, const CedSegmentInfo *segment,
									 bool is_update);

typedef struct CedSuccessor
{
	CedSegmentInfo segment; /* only "id", and its end as both times */
	uint32 row;
	bool is_update; /* or else the same row in another place */
	bool is_own;	/* this transaction has put it there */
} CedSuccessor;

/* What one statement has read of a table's successors */
typedef struct CedSuccessors CedSuccessors;

/* Lives in the current context. */
extern CedSuccessors *ced_successors_create(Oid relid);

/*
 * For a row that this transaction has removed, or one that committed after the active snapshot.
 * Returns false if it has none.  "listing" numbers the listing of the manifest that shows the
 * row as removed, and spares looking twice for the same thing.
 */
extern bool ced_successors_find(CedSuccessors *successors, const CedSegmentInfo *old, uint32 row,
								uint32 listing, CedSuccessor *found);

/* Whether others have committed rows since the active snapshot, apart from moving them. */
extern bool ced_has_newer_rows(Oid relid);

#endif
