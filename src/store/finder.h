/*
 * finder.h
 *		Finds the stored row that has a key, among all the segments of a table.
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

/*
 * Lives in the current context.  Without a snapshot it sees what is committed, the
 * transaction's own changes, and others' claims.
 */
extern CedFinder *ced_finder_create(CedTable *table, Snapshot snapshot);
extern CedFound ced_finder_find(CedFinder *finder, const CedKey *key);

/* Has the next search read the manifest again.  Call this when done, too. */
extern void ced_finder_forget(CedFinder *finder);

#endif
