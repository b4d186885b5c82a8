/*
 * segments.h
 *		A table's segments: storing a batch as one, and reading one back.
 */
#ifndef CED_SEGMENTS_H
#define CED_SEGMENTS_H

#include "store/manifest.h"

/* An empty batch with the table's columns, in the current context. */
extern CedBatch *ced_store_new_batch(const CedTable *table);

/* The same with a segment's columns, as they are stored. */
extern CedBatch *ced_batch_like(const Ced__Footer *footer);

/*
 * Returns a segment that is durable, but not yet in the manifest.  A small one has its "bytes"
 * instead of a file, unless "as_file".  "places" is as for ced_segment_write_placing().
 */
extern CedSegmentInfo *ced_store_batch(const CedTable *table, const CedBatch *batch, bool as_file,
									   uint32 *places);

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
