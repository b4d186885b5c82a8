/*
 * segments.h
 *		A table's segments: storing a batch as one, and reading one back.
 */
#ifndef CED_SEGMENTS_H
#define CED_SEGMENTS_H

#include "executor/tuptable.h"

#include "store/manifest.h"

/* A segment that is durable but not yet in the manifest. */
typedef struct CedNewSegment
{
	CedSegmentInfo info;
	bytea *inline_bytes;
} CedNewSegment;

/* An empty batch with the table's columns, in the current context. */
extern CedBatch *ced_store_new_batch(const CedTable *table);

/* Unless "as_file", a small segment is kept for the manifest row. */
extern CedNewSegment *ced_store_batch(const CedTable *table, const CedBatch *batch, bool as_file);

/* What these return lives in the current context. */
extern char *ced_store_segment_name(const char *table, const pg_uuid_t *id);
extern char *ced_store_segment_path(const CedSegmentInfo *info);
extern CedSource *ced_store_source(const CedTable *table, const CedSegmentInfo *info,
								   Snapshot snapshot);
extern CedSegment *ced_store_open(const CedTable *table, const CedSegmentInfo *info,
								  Snapshot snapshot);

/* Reads whole rows, for the jobs that need no engine: compaction, validation, restore. */
typedef struct CedRowReader
{
	CedTable *table;
	CedSegment *segment;
	const uint64 *deleted;
	CedColumnReader **readers; /* for each of the table's columns; NULL to use its fill */
	CedVector **vectors;
	int page;
	CedRows rows; /* the page's live ones */
} CedRowReader;

/* "map" gives the segment's column for each of the table's, or -1. */
extern CedRowReader *ced_row_reader_create(CedTable *table, CedSegment *segment, const int *map,
										   const uint64 *deleted);
extern CedRowReader *ced_row_reader_open(CedTable *table, const CedSegmentInfo *info,
										 Snapshot snapshot);

/* Decodes a page.  Returns false if none of its rows is live. */
extern bool ced_row_reader_load(CedRowReader *reader, int page);

/* Loads the next page that has live rows. */
extern bool ced_row_reader_next(CedRowReader *reader);

/* The values last until the next page is loaded, or the current context is reset. */
extern void ced_row_reader_store(CedRowReader *reader, int row, TupleTableSlot *slot);

#endif
