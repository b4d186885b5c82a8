/*
 * finder.h
 *		Finds a table's segments as they are now, and among them the row that has a key.
 */
#ifndef CED_FINDER_H
#define CED_FINDER_H

#include "store/key_index.h"

typedef struct CedFinder CedFinder;

/* Valid until the finder's next use. */
typedef struct CedFound
{
	TransactionId claimant;		   /* if valid, the answer depends on how that transaction ends */
	const CedSegmentInfo *segment; /* NULL if no row has the key */
	CedKeyIndex *index;
	uint32 row;
} CedFound;

/* A listing of the manifest.  Valid until the finder's next use. */
typedef struct CedView
{
	uint32 number;		   /* the next one has another, and none has 0 */
	MemoryContext context; /* lasts as long */
	CedSegmentList *list;
	List *claims;
} CedView;

/*
 * Lives in the current context.  Without a snapshot it sees what is committed, the
 * transaction's own changes, and others' claims.
 */
extern CedFinder *ced_finder_create(CedTable *table, Snapshot snapshot);

/* Has this segment, unless it has been removed, and the claims on it. */
extern const CedView *ced_finder_view(CedFinder *finder, const CedSegmentInfo *segment);
extern CedFound ced_finder_find(CedFinder *finder, const CedKey *key);

/* Has the next search read the manifest again.  Call this when done, too. */
extern void ced_finder_forget(CedFinder *finder);

#endif
