/*
 * group_stream.h
 *		Keeps a group table within work_mem, and hands out the finished groups.
 */
#ifndef CED_GROUP_STREAM_H
#define CED_GROUP_STREAM_H

#include "engine/groups.h"
#include "engine/sorter.h"

typedef struct CedGroupStream
{
	CedRecord *record;
	CedGroups *groups;
	bool partial;		/* someone else merges the output, so a group may come out twice */
	uint32 still_open;	/* groups that outlived the last look for final ones */
	StringInfoData out; /* records that are ready; the caller empties it, or takes pieces */
	int handed;			/* of those, the bytes that have gone as pieces */
	uint32 drained;		/* groups of the table */
	CedSorter *spill;
} CedGroupStream;

/* "spill" is an empty sorter, which the caller ends. */
extern CedGroupStream *ced_group_stream_create(CedScan *scan, bool partial, CedSorter *spill);

/* Adds the scan's chunk.  If this returns false, make room and call again. */
extern bool ced_group_stream_add_chunk(CedGroupStream *stream);

/* Adds a string of records. */
extern void ced_group_stream_merge(CedGroupStream *stream, const char *records, size_t length);

/* Whether ced_group_stream_advance() has anything to do. */
extern bool ced_group_stream_is_crowded(const CedGroupStream *stream);

/* Empties a table that has outgrown work_mem. */
extern void ced_group_stream_make_room(CedGroupStream *stream);

/* Makes room, given that no row earlier than "time" is still to come. */
extern void ced_group_stream_advance(CedGroupStream *stream, int64 time);

/* After the last input: adds some more records to "out", or returns false. */
extern bool ced_group_stream_drain(CedGroupStream *stream);

/* Takes some records from "out", which are valid until the next use of the stream. */
extern CedCursor ced_group_stream_next_piece(CedGroupStream *stream);

/* Whether more than work_mem is waiting to be taken in that way. */
extern bool ced_group_stream_is_backed_up(const CedGroupStream *stream);

#endif
