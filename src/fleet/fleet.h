/*
 * fleet.h
 *		A fleet table's segments: those of the archives that match its option "paths".
 */
#ifndef CED_FLEET_H
#define CED_FLEET_H

#include "fleet/archives.h"
#include "store/table.h"

/* The CedArchives, as far as the table's owner may read them. */
extern List *ced_fleet_archives(const CedTable *table, Snapshot snapshot);

/*
 * Their segments that overlap [low, high], with the table's attribute numbers.  Raises an
 * error if one of the wanted attributes, or with NIL any, has another type in an archive.
 */
extern CedSegmentList *ced_fleet_list(const CedTable *table, List *archives, List *attnums,
									  Snapshot snapshot, int64 low, int64 high);

/* That last step, for segments that share an origin.  It sets the origin's fills. */
extern void ced_fleet_adapt(const CedTable *table, const Ced__Description *description,
							List *attnums, CedSegmentInfo *segments, int count);

/* The value of the path column. */
extern Ced__Value *ced_fleet_path(const char *path);

#endif
