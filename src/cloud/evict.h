/*
 * evict.h
 *		Keeps the cache within ced.cache_size and its disk, and each role within its quota.
 */
#ifndef CED_EVICT_H
#define CED_EVICT_H

#include "cloud/cache.h"
#include "server/background.h"

#define CED_DISK_IS_FULL "the cloud's disk is too full to cache more"

/* A cached file, as eviction knows it */
typedef struct CedTallied
{
	double used_at;
	CedEdgeTable table;
	pg_uuid_t id;
	uint32 size; /* once whole */
} CedTallied;

/* Defines ced.cache_keep_free. */
extern void ced_evict_init(void);

/*
 * Evicts enough for a segment of the current user's and creates its partial file;
 * or evicts nothing, and says why.
 */
extern const char *ced_evict_for(const CedTallied *newcomer, const char *partial, bool urgent);

/* Removes a file of the current user's, if it is there. */
extern void ced_evict_file(const char *path);

/* Removes a table's directory, if that has nothing but the table's path. */
extern void ced_evict_unused_table(const char *directory);

/* Whether an upload may go on.  Others may have taken the room that was made for it. */
extern bool ced_evict_disk_has_room(void);

/* Whether the cache must shrink.  Needs no transaction. */
extern CedUrgency ced_evict_urgency(void);

/* Shrinks the cache if it must, and forgets dropped databases.  Needs no database. */
extern void ced_evict_excess(void);

#endif
