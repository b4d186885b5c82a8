/*
 * key_lookup.h
 *		Finds a table's segments as they are now, and among them the row that has a key.
 */
#ifndef CED_KEY_LOOKUP_H
#define CED_KEY_LOOKUP_H

#include "write/key_index.h"

typedef struct CedKeyLookup CedKeyLookup;

/* Valid until the lookup's next use. */
typedef struct CedFound
{
	TransactionId claimant;		   /* if valid, the answer depends on how that transaction ends */
	TransactionId locker;		   /* has a claim of any strength on the row */
	const CedSegmentInfo *segment; /* NULL if no row has the key */
	CedKeyIndex *index;
	uint32 row;
} CedFound;

/* A listing of the manifest.  Valid until the lookup's next use. */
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
extern CedKeyLookup *ced_key_lookup_create(CedTable *table, Snapshot snapshot);

/* Has this segment, unless it has been removed, and the claims on it. */
extern const CedView *ced_key_lookup_view(CedKeyLookup *lookup, const CedSegmentInfo *segment);
extern CedFound ced_key_lookup_find(CedKeyLookup *lookup, const CedKey *key);

/* Has the next search read the manifest again.  Call this when done, too. */
extern void ced_key_lookup_forget(CedKeyLookup *lookup);

#endif
