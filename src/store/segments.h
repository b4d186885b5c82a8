/*
 * segments.h
 *		A table's segments: storing a batch as one, and reading one back.
 */
#ifndef CED_SEGMENTS_H
#define CED_SEGMENTS_H

#include "store/manifest.h"

/* A segment that is durable but not yet in the manifest. */
typedef struct CedNewSegment
{
	CedSegmentInfo info;
	bytea *inline_bytes;
} CedNewSegment;

/* An empty batch with the table's columns, in the current context. */
extern CedBatch *ced_store_new_batch(const CedTable *table);

/* A small segment is kept for the manifest row, unless "as_file". */
extern CedNewSegment *ced_store_batch(const CedTable *table, const CedBatch *batch, bool as_file);

/* The same, with "places" as for ced_segment_write_placing(). */
extern CedNewSegment *ced_store_batch_placing(const CedTable *table, const CedBatch *batch,
											  bool as_file, uint32 *places);

/* Sets info->file_xid.  Returns the bytes for the manifest row, or NULL if they went into a file.
 */
extern bytea *ced_store_bytes(CedSegmentInfo *info, const char *bytes, bool as_file);

/* The bytes as they are stored, which may be a short form.  Not for a cold segment. */
extern CedSource *ced_store_stored_bytes(const char *table, const CedSegmentInfo *info,
										 Snapshot snapshot);

/* A segment that has an origin needs no table.  What these return lives in the current context. */
extern char *ced_store_segment_name(const char *table, const pg_uuid_t *id);
extern char *ced_store_segment_path(const CedSegmentInfo *info);
extern CedSource *ced_store_source(const CedTable *table, const CedSegmentInfo *info,
								   Snapshot snapshot);
extern CedSegment *ced_store_open(const CedTable *table, const CedSegmentInfo *info,
								  Snapshot snapshot);

#endif
