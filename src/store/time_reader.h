/*
 * time_reader.h
 *		Reads only the time column of a segment.
 */
#ifndef CED_TIME_READER_H
#define CED_TIME_READER_H

#include "format/segment.h"
#include "store/manifest.h"
#include "store/table.h"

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
