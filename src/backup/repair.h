/*
 * repair.h
 *		What an owner can do about damaged segments.
 */
#ifndef CED_REPAIR_H
#define CED_REPAIR_H

#include "store/manifest.h"

/* For "command": checks ownership, takes the writer lock, and opens the segment's table. */
extern CedSegmentInfo *ced_repair_find(Oid relid, const pg_uuid_t *id, const char *command,
									   CedTable **table);

#endif
