/*
 * row_order.h
 *		The order in which a segment holds the rows of a batch.
 */
#ifndef CED_ROW_ORDER_H
#define CED_ROW_ORDER_H

#include "format/segment.h"

typedef struct CedRowOrder
{
	uint32 *rows; /* NULL for the batch's own order */
	uint32 nseries;
	uint32 *series_ends;
} CedRowOrder;

extern CedRowOrder ced_row_order(const CedBatch *batch, const CedLayout *layout);

/* Sorts by the bits from "low_bit" up, and keeps the order of items that agree in those. */
extern void ced_radix_sort(uint64 *items, uint32 count, int low_bit);

#endif
