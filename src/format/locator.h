/*
 * locator.h
 *		An index from the values of one column to its pages.
 *
 * Its entries are stored as a sorted column of integers, whose statistics are
 * then the inner levels of a tree.  Where a filter for each page would have to be
 * asked a thousand times, and be right each time, this is asked once.
 */
#ifndef CED_LOCATOR_H
#define CED_LOCATOR_H

#include "format/row_order.h"

typedef struct CedLocatorPlan
{
	Ced__Locator *locator; /* complete but for its stored entries */
	int64 *entries;
	size_t max_bytes; /* what those may take, and still be worth it */
} CedLocatorPlan;

/* False if the column, which is stored in "size" bytes, has no use for a locator. */
extern bool ced_locator_plan(const CedBatch *batch, const CedLayout *layout,
							 const CedRowOrder *order, int number, size_t size,
							 bool shares_dictionary, CedLocatorPlan *plan);

/* The number that stands for a string.  The factor spreads what a CRC leaves in a pattern. */
static inline int64
ced_locator_hash(const void *bytes, size_t length)
{
	return (uint32) (ced_kernels->crc(length > 0 ? bytes : "", length) * 0x9e3779b1U);
}

/* The low bits of an entry, which number the page. */
static inline int
ced_locator_page_bits(uint32 nrows)
{
	return pg_leftmost_one_pos32(((nrows - 1) / CED_PAGE_ROWS) | 1) + 1;
}

/* The entry for a number within the locator's bounds, on page 0. */
static inline int64
ced_locator_entry(const Ced__Locator *locator, int page_bits, int64 number)
{
	return (int64) (((uint64) number - (uint64) locator->min) >> locator->shift << page_bits);
}

#endif
