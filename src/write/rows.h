/*
 * rows.h
 *		Moves single rows between slots and batches that have the table's columns.
 *
 * All of these may leak into the current context.
 */
#ifndef CED_ROWS_H
#define CED_ROWS_H

#include "executor/tuptable.h"

#include "store/table.h"

/* Makes the slot's values available to the others, and raises an error for a NULL time. */
extern void ced_row_check(const CedTable *table, TupleTableSlot *slot);

/* Sets row batch->nrows.  Raises an error for an oversized row. */
extern void ced_row_set(CedTable *table, const TupleTableSlot *slot, CedBatch *batch);

/* The first column in which the slot would be stored as other bytes, or -1. */
extern int ced_row_find_difference(CedTable *table, const TupleTableSlot *slot,
								   const CedBatch *batch, uint32 row);

/* The slot does not depend on the batch afterwards. */
extern void ced_row_get(CedTable *table, const CedBatch *batch, uint32 row, TupleTableSlot *slot);

#endif
