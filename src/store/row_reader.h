/*
 * row_reader.h
 *		Whole rows, or only their times, for the jobs that need no engine: merges, validation,
 *restore.
 */
#ifndef CED_ROW_READER_H
#define CED_ROW_READER_H

#include "executor/tuptable.h"

#include "store/manifest.h"
#include "format/segment.h"
#include "store/table.h"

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

/* Reads all the live rows of a table, segment by segment. */
typedef struct CedTableReader
{
	CedTable *table;
	const CedSegmentList *list;
	MemoryContext context;		   /* is reset for each segment */
	const CedSegmentInfo *segment; /* of the current row */
	CedRowReader *reader;
	int row; /* in its page */
} CedTableReader;

extern CedTableReader ced_table_reader_begin(CedTable *table, Snapshot snapshot);
extern void ced_table_reader_end(CedTableReader *rows);

/* Moves to the next live row, and stores it as ced_row_reader_store() does, if there is a slot. */
extern bool ced_table_reader_next(CedTableReader *rows, TupleTableSlot *slot);

/* Reads only the time column. */
typedef struct CedTimeReader
{
	CedColumnReader *column;
	CedVector *vector;
	int npages;
} CedTimeReader;

/* Lives in the current context. */
extern CedTimeReader ced_time_reader_open(const CedTable *table, const CedSegmentInfo *info,
										  Snapshot snapshot);

/* Valid until the next call. */
extern const int64 *ced_time_reader_page(CedTimeReader *reader, int page);

#endif
