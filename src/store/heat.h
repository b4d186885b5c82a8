/*
 * heat.h
 *		What the edge remembers about the use of each segment file.
 *
 * This is a cache of fixed size in shared memory, lost at restart.  Losing an
 * entry only delays an upload, or repeats some reading.
 */
#ifndef CED_HEAT_H
#define CED_HEAT_H

#include "utils/uuid.h"

#include "server/settings.h"
#include "store/table.h"

typedef struct CedHeat
{
	pg_uuid_t id;
	uint32 scans;
	bool damaged;	/* background work failed on it, and leaves it alone */
	bool inspected; /* maintenance has found no gap in its times */
	bool cached;	/* the cloud had it when last asked */
	TimestampTz last_used;

	/* Retention has read it, and left no row up to this time, and so many deleted ones. */
	int64 cut_time;
	uint32 cut_deleted;
	bool is_cut;
} CedHeat;

extern void ced_heat_init(void);

/* All zeros for an unknown segment. */
extern CedHeat ced_heat_get(const pg_uuid_t *id);

/* Returns the new number of scans. */
extern uint32 ced_heat_add(const pg_uuid_t *id, uint32 scans);
extern void ced_heat_set_damaged(const pg_uuid_t *id, bool damaged);
extern void ced_heat_set_inspected(const pg_uuid_t *id, bool inspected);
extern void ced_heat_set_cached(const pg_uuid_t *id, bool cached);
extern void ced_heat_set_cut(const pg_uuid_t *id, int64 time, uint32 ndeleted);

/* For PG_CATCH blocks: marks the segment if the current error says that it is unreadable. */
extern void ced_heat_note_error(const pg_uuid_t *id);

/* Whether option "sync" wants a file in the cache that "scans" scans have read. */
static inline bool
ced_upload_is_wanted(CedSyncMode mode, uint32 scans)
{
	return mode == CED_SYNC_ALL || (mode == CED_SYNC_HOT && scans >= (uint32) ced_hot_threshold);
}

#endif
