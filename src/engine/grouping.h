/*
 * grouping.h
 *		Keeps a group table within work_mem, and hands out the finished groups.
 */
#ifndef CED_GROUPING_H
#define CED_GROUPING_H

#include "utils/tuplesort.h"

#include "engine/groups.h"

typedef struct CedGrouping
{
	const Ced__ScanSpec *spec;
	CedGroups *groups;
	bool partial;		/* someone else merges the output, so a group may come out twice */
	uint32 still_open;	/* groups that outlived the last look for final ones */
	StringInfoData out; /* records that are ready; the caller empties it */

	Tuplesortstate *spill;
	bool spill_sorted;
	bytea *spill_next;
} CedGrouping;

extern CedGrouping *ced_grouping_create(CedScan *scan, bool partial);

/* Adds the scan's chunk.  If this returns false, make room and call again. */
extern bool ced_grouping_add_chunk(CedGrouping *grouping);

/* Adds a string of records. */
extern void ced_grouping_merge(CedGrouping *grouping, const char *records, size_t length);

/* Whether ced_grouping_advance() has anything to do. */
extern bool ced_grouping_is_crowded(const CedGrouping *grouping);

/* Empties a table that has outgrown work_mem. */
extern void ced_grouping_make_room(CedGrouping *grouping);

/* Makes room, given that no row earlier than "time" is still to come. */
extern void ced_grouping_advance(CedGrouping *grouping, int64 time);

/* After the last input: adds some more records to "out", or returns false. */
extern bool ced_grouping_drain(CedGrouping *grouping);

extern void ced_grouping_end(CedGrouping *grouping);

#endif
