/*
 * removed.h
 *		Learns from a table's archive which rows were deleted, and are still missing.
 */
#ifndef CED_REMOVED_H
#define CED_REMOVED_H

#include "store/row_index.h"
#include "store/shipment.h"

typedef struct CedRemoved
{
	List *sets;			   /* CedRowSets, with the table's attribute numbers */
	TimestampTz lost_mark; /* what was removed by then is no longer known; or 0 */

	/* A temporary file, and where it ends */
	struct BufFile *downloads;
	int end_file;
	off_t end_offset;
} CedRemoved;

/*
 * The table has just brought its archive up to date, and holds the lock for shipping.  If it has
 * a key, the result has at most one row for each, which the table may have too.
 */
extern CedRemoved *ced_removed_find(CedTable *table, TimestampTz since);

/* The set's segment without all other rows, for a row reader. */
extern CedSegmentInfo ced_removed_segment(const CedRowSet *set);
extern void ced_removed_close(CedRemoved *removed);

#endif
