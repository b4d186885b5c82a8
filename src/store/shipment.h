/*
 * shipment.h
 *		What an edge knows of a table's archive: which state it has, and which segments.
 */
#ifndef CED_SHIPMENT_H
#define CED_SHIPMENT_H

#include "proto/archive.pb-c.h"
#include "store/manifest.h"
#include "store/table.h"

/* The row of ced.shipment */
typedef struct CedShipment
{
	const char *path;
	Ced__Version version;
	TimestampTz as_of;	/* 0 before the first commit */
	uint32 description; /* its CRC */
} CedShipment;

/* In place of a count: the cloud has the bytes, but no commit has made them what the edge has. */
#define CED_UNCOMMITTED (-1)

/* A row of ced.shipped */
typedef struct CedMark
{
	pg_uuid_t id;
	int64 max_time;
	int32 ndeleted;
} CedMark;

typedef struct CedMarks
{
	int count;
	CedMark *items; /* by id */
} CedMarks;

/* For a table that has no row, that of a new archive. */
extern CedShipment ced_shipment_read(const CedTable *table);
extern void ced_shipment_write(Oid relid, const CedShipment *shipment, CedMarks marks);
extern void ced_shipment_forget(Oid relid);

/* The table of this database that has that epoch of an archive, or InvalidOid. */
extern Oid ced_shipment_writer(uint64 epoch);

extern CedMarks ced_marks_read(Oid relid, Snapshot snapshot);
extern void ced_marks_sort(CedMarks marks);

/* For each, whether some snapshot may see its segment as a cold one. */
extern bool *ced_marks_were_cold(Oid relid, CedMarks marks);

/* NULL if the cloud lacks the segment. */
extern CedMark *ced_marks_find(CedMarks marks, const pg_uuid_t *id);

/* Whether it is part of the archive's state, although perhaps with fewer deletions. */
static inline bool
ced_is_archived(CedMarks marks, const CedSegmentInfo *segment)
{
	const CedMark *mark = ced_marks_find(marks, &segment->id);

	return mark != NULL && mark->ndeleted != CED_UNCOMMITTED;
}

#endif
