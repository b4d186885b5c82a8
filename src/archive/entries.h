/*
 * entries.h
 *		Lists of segments, as they cross the link and go into dumps.
 */
#ifndef CED_ENTRIES_H
#define CED_ENTRIES_H

#include "format/cursor.h"
#include "proto/archive.pb-c.h"
#include "store/manifest.h"

typedef struct CedEntryWriter
{
	StringInfoData out;
	ProtobufCBinaryData attnums; /* of the last entry that had any */
} CedEntryWriter;

typedef struct CedEntryReader
{
	CedCursor in;
	ProtobufCBinaryData attnums;
} CedEntryReader;

/* Any message, after its length */
extern void ced_entry_append(StringInfo out, const ProtobufCMessage *message);
extern void *ced_entry_take(CedCursor *in, const ProtobufCMessageDescriptor *type);

/* An entry without data.  Only a live one has more than an id. */
extern Ced__ArchiveSegment ced_entry_of(const CedSegmentInfo *segment,
										Ced__ArchiveSegment__State state);
extern void ced_entry_write(CedEntryWriter *writer, Ced__ArchiveSegment entry);

/* Raises an error unless the entry makes sense.  Sets what it says in "segment". */
extern Ced__ArchiveSegment *ced_entry_read(CedEntryReader *reader, CedSegmentInfo *segment);

#endif
