/*
 * packing.h
 *		How hard a writer tries to save room, and zstd for where that pays.
 */
#ifndef CED_PACKING_H
#define CED_PACKING_H

#include "lib/stringinfo.h"

#include "format/cursor.h"

typedef enum CedPacking
{
	CED_PLAIN, /* the least work, for rows that are read once and not stored */
	CED_QUICK, /* also what costs a scan next to nothing */
	CED_TIGHT  /* whatever is smallest */
} CedPacking;

/* Appends a frame and returns its length, or returns 0 if it would be longer than "most". */
extern size_t ced_zstd_append(StringInfo out, const void *bytes, size_t length, size_t most,
							  CedPacking packing);

/* Takes a frame of "stored" bytes, which must expand to exactly "length". */
extern void ced_zstd_take(CedCursor *in, size_t stored, void *to, size_t length);

/* "out" ends with two encodings of one thing.  Keeps the shorter. */
extern void ced_keep_shorter(StringInfo out, int start, int second, int least_gain);

#endif
