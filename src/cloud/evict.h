/*
 * evict.h
 *		Keeps the cache within ced.cache_size and its disk, and each role within its quota.
 */
#ifndef CED_EVICT_H
#define CED_EVICT_H

#include "cloud/cache.h"
#include "server/background.h"

#define CED_DISK_IS_FULL "the cloud's disk is too full to cache more"

/* Defines ced.cache_keep_free. */
extern void ced_evict_init(void);

/*
 * Evicts enough for a segment of the current user's and creates its partial file;
 * or evicts nothing, and says why.
 */
extern const char *ced_evict_for(const CedTallied *newcomer, const char *partial, bool urgent);

/* Whether an upload may go on.  Others may have taken the room that was made for it. */
extern bool ced_evict_disk_has_room(void);

/* Whether the cache must shrink.  Needs no transaction. */
extern CedUrgency ced_evict_urgency(void);

/* Shrinks the cache if it must, and forgets dropped databases.  Needs no database. */
extern void ced_evict_excess(void);

#endif
