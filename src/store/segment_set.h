/*
 * segment_set.h
 *		One state of a table, wherever it is kept, and its form on the link and in dumps.
 *
 * A set needs no Relation.  The manifest gives one, as do the edge's record of an archive
 * and a survey of a replica.  To replicate is to send the difference of two.
 */
#ifndef CED_SEGMENT_SET_H
#define CED_SEGMENT_SET_H

#include "link/message.h"
#include "store/manifest.h"

/* A segment up to this size travels within the commit. */
#define CED_SMALL_BYTES (16 * 1024)

/* In place of "ndeleted": the replica has bytes of the segment, but they are no part of its state.
 */
#define CED_LOOSE PG_UINT32_MAX

typedef struct CedSegmentSet
{
	const char *path;
	Ced__Version version; /* with token 0 if no commit has made this state */
	TimestampTz as_of;
	Ced__Description *description; /* NULL if only its CRC is known */
	uint32 description_crc;

	/* By id.  Of a replica's, the edge may know no more than the times and "ndeleted". */
	CedSegmentList segments;
} CedSegmentSet;

/* Restores the order after ced_segments_append(). */
extern void ced_set_sort(CedSegmentSet *set);

/* NULL if the set has none of its bytes. */
extern CedSegmentInfo *ced_set_find(const CedSegmentSet *set, const pg_uuid_t *id);

/* Whether it is part of the set's state, although perhaps with other deletions. */
extern bool ced_set_has(const CedSegmentSet *set, const CedSegmentInfo *segment);

/* In order of time, the segments that "other" lacks; if "exact", or has with other deletions. */
extern CedSegmentList ced_set_difference(const CedSegmentSet *set, const CedSegmentSet *other,
										 bool exact);

extern Ced__SegmentRef *ced_segment_ref(const CedSegmentInfo *segment);

/* A list of segments, in which each entry follows its length */
typedef struct CedEntryWriter
{
	StringInfoData out;
	ProtobufCBinaryData attnums; /* of the last entry that had any */
} CedEntryWriter;

typedef struct CedEntryReader
{
	CedCursor in;
	bool of_cache;
	ProtobufCBinaryData attnums;
} CedEntryReader;

/* Any message, after its length */
extern void ced_entry_append(StringInfo out, const ProtobufCMessage *message);
extern void *ced_entry_take(CedCursor *in, const ProtobufCMessageDescriptor *type);

/* An entry without data.  Only a live one has more than an id and a size. */
extern Ced__ArchiveSegment ced_entry_of(const CedSegmentInfo *segment,
										Ced__ArchiveSegment__State state);
extern void ced_entry_write(CedEntryWriter *writer, Ced__ArchiveSegment entry);

/* Raises an error unless the entry makes sense.  Sets what it says in "segment". */
extern Ced__ArchiveSegment *ced_entry_read(CedEntryReader *reader, CedSegmentInfo *segment);

#endif
