/*
 * palette.h
 *		The few distinct values of a float column, which its pages then name by their places.
 */
#ifndef CED_PALETTE_H
#define CED_PALETTE_H

#include "format/batch.h"

#define CED_PALETTE_SLOTS (4 * CED_PAGE_ROWS)

typedef struct CedPalette
{
	uint32 count;
	double values[CED_PAGE_ROWS];		 /* ascending, so that close values have close codes */
	uint16 slots[FLEXIBLE_ARRAY_MEMBER]; /* for the writer: a code plus 1, or 0 */
} CedPalette;

/* Of the first "nrows" values.  NULL if there are more than "most", which is at most a page. */
extern CedPalette *ced_palette_of(const CedBatchColumn *column, uint32 nrows, uint32 most);

/* For a value that it has. */
extern int ced_palette_code(const CedPalette *palette, int64 number);

#endif
