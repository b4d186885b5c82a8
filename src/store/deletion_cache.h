/*
 * deletion_cache.h
 *		The deleted rows of the segments that this transaction has last deleted from.
 *
 * Each statement adds a row to ced.deletion, and each later one would read them
 * all.  While no other process touches the table, it gets their sum from here.
 */
#ifndef CED_DELETION_CACHE_H
#define CED_DELETION_CACHE_H

#include "utils/snapshot.h"
#include "utils/uuid.h"

typedef struct CedDeletions
{
	pg_uuid_t segment;
	uint64 *deleted;
	uint32 ndeleted;
	int ndeletions;
	CommandId command; /* of the last deletion */
} CedDeletions;

#define CED_UNCACHED PG_UINT64_MAX

/* Counts the changes of other processes, and our own rollbacks. */
extern uint64 ced_deletion_cache_disturbances(Oid relid);

/*
 * Call after each deletion, with the disturbances from before the segment was listed, or with
 * CED_UNCACHED to keep nothing.  "deletions" has all that anyone has deleted, and is copied.
 */
extern void ced_deletion_cache_keep(const CedDeletions *deletions, size_t bitmap_bytes,
									uint64 disturbances);

/* NULL unless it is what the snapshot sees. */
extern const CedDeletions *ced_deletion_cache_find(Oid relid, const pg_uuid_t *segment,
												   Snapshot snapshot);

#endif
