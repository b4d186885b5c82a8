/*
 * float.h
 *		The encodings of up to a page of floats.
 */
#ifndef CED_FLOAT_H
#define CED_FLOAT_H

#include "format/cursor.h"
#include "format/packing.h"
#include "format/palette.h"
#include "format/vector.h"

/* "numbers" holds the bits of doubles, also when "type" is float4. */
extern void ced_floats_encode(StringInfo out, Oid type, const int64 *numbers, int n,
							  const CedPalette *palette, CedPacking packing);

/* Decodes vector->nrows values. */
extern void ced_floats_decode(CedCursor *in, const CedPalette *palette, CedVector *vector);

#endif
