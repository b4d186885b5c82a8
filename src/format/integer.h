/*
 * integer.h
 *		The encodings of up to a page of integers.
 *
 * Everything else is stored through these: floats as their decimal digits or
 * their bits, strings as dictionary codes.  Each encoding works on offsets,
 * which are the values less their minimum and divided by their common factor.
 */
#ifndef CED_INTEGER_H
#define CED_INTEGER_H

#include "format/cursor.h"
#include "format/packing.h"
#include "format/vector.h"

typedef enum CedIntegerEncoding
{
	CED_PACKED = 0, /* the offsets, bit-packed */
	CED_DELTA = 1,	/* their differences, bit-packed; the few that don't fit are patches */
	CED_RUNS = 2,	/* the end and the offset of each run of equal values */
	CED_PLANES = 3	/* each byte of the offsets, or of their differences, through zstd */
} CedIntegerEncoding;

/* Bits of CedIntegerHeader.flags, above the encoding */
#define CED_ENCODING_MASK 0x0f
#define CED_WIDE 0x10	/* offsets may exceed CED_MAX_OFFSET */
#define CED_SCALED 0x20 /* a common factor follows the base */

/* Followed by the int64 base. */
typedef struct CedIntegerHeader
{
	uint8 flags;
	uint8 width;  /* bits for each packed value, up to 64 */
	uint16 count; /* of patches or runs */
} CedIntegerHeader;

/* The last block is cut after the last row of lanes that it uses. */
static inline size_t
ced_packed_bytes(int n, int width)
{
	return CED_BLOCK_BYTES(CED_PIECES(CED_PIECES(n, CED_LANES) * width, 32));
}

extern void ced_integers_encode(StringInfo out, const int64 *values, int n, CedPacking packing);

/* Decodes vector->nrows values, into the narrow form or else into vector->keys. */
extern void ced_integers_decode(CedCursor *in, CedVector *vector);

#endif
