/*
 * evict.h
 *		Keeps the cache within ced.cache_size, and each role within its quota.
 */
#ifndef CED_EVICT_H
#define CED_EVICT_H

#include "cloud/cache.h"

/* A segment that the current user wants to add. */
typedef struct CedNewcomer
{
	const char *table; /* its directory */
	int64 size;
	double used_at;
	bool urgent;
} CedNewcomer;

/* Evicts enough for the newcomer, or nothing and says why.  Leaves the cache locked. */
extern const char *ced_evict_for(const CedNewcomer *newcomer);

/* Applies a lowered ced.cache_size, and forgets dropped databases.  Needs no database. */
extern void ced_evict_excess(void);

#endif
