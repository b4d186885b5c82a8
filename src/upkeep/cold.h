/*
 * cold.h
 *		Reads the segments that only the archive has, and brings them back.
 */
#ifndef CED_COLD_H
#define CED_COLD_H

#include "link/link.h"
#include "store/manifest.h"
#include "store/shipment.h"
#include "store/table.h"

extern void ced_cold_init(void);

/* Names the table's archive to the cloud. */
extern Ced__TableRef *ced_archive_ref(const CedTable *table);

/* False while the link is known to be down. */
extern bool ced_cold_seems_near(const CedTable *table);

/*
 * The marks, if the cloud confirms now that it has their version; otherwise none.  In that
 * case the archiver is asked to look, and has maintenance run again once all is well.
 */
extern CedMarks ced_cold_confirmed_marks(const CedTable *table);

/* All that it takes to read a cold segment, so that no lock is needed meanwhile. */
typedef struct CedColdSegment
{
	CedLink *link;
	Ced__TableRef *ref;
	const char *name;
	CedSegmentInfo info;
	struct CedWriter *yielder;
} CedColdSegment;

extern CedColdSegment ced_cold_segment(const CedTable *table, const CedSegmentInfo *info);

/* The whole segment, checked.  Raises an error if the cloud cannot supply it. */
extern char *ced_cold_download(const CedColdSegment *cold);

/* Stores those bytes on the edge again, if the segment is still cold. */
extern void ced_cold_install(const CedTable *table, const CedSegmentInfo *info, const char *bytes);

/* Rows before this time are due to leave the edge. */
extern int64 ced_cold_cutoff(const CedTable *table);

#endif
