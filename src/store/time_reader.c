/*
 * time_reader.c
 *		For the jobs that choose rows by their times alone.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/segments.h"
#include "store/time_reader.h"

CedTimeReader
ced_time_reader_open(const CedTable *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	Oid type = ced_table_time_column(table)->codec.type;

	return (CedTimeReader){ced_segment_column(ced_store_open(table, info, snapshot),
											  ced_segment_find_column(info, info->time_attnum),
											  type),
						   ced_vector_create(CurrentMemoryContext, type),
						   (int) CED_PIECES(info->nrows, CED_PAGE_ROWS)};
}

const int64 *
ced_time_reader_page(CedTimeReader *reader, int page)
{
	CHECK_FOR_INTERRUPTS();
	ced_column_read_page(reader->column, page, reader->vector);
	return ced_vector_keys(reader->vector);
}
