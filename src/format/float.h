/*
 * float.h
 *		The encodings of up to a page of floats.
 */
#ifndef CED_FLOAT_H
#define CED_FLOAT_H

#include "format/batch.h"

/* The few distinct values of a column, which its pages then name by their places */
typedef struct CedPalette
{
	uint32 count;
	double values[CED_PAGE_ROWS];		 /* ascending, so that close values have close codes */
	uint16 slots[FLEXIBLE_ARRAY_MEMBER]; /* for the writer: a code plus 1, or 0 */
} CedPalette;

/* Of the first "nrows" values.  NULL if there are more than "most", which is at most a page. */
extern CedPalette *ced_palette_of(const CedBatchColumn *column, uint32 nrows, uint32 most);

/* "numbers" holds the bits of doubles, also when "type" is float4. */
extern void ced_floats_encode(StringInfo out, Oid type, const int64 *numbers, int n,
							  const CedPalette *palette, CedPacking packing);

/* Decodes vector->nrows values. */
extern void ced_floats_decode(CedCursor *in, const CedPalette *palette, CedVector *vector);

#endif
