/*
 * page.h
 *		One column's values for up to 1,024 rows, with their statistics.
 */
#ifndef CED_PAGE_H
#define CED_PAGE_H

#include "format/cursor.h"
#include "format/float.h"
#include "format/vector.h"

/* In place of a sum that does not fit, or of a float sum that is not finite. */
#define CED_NO_SUM PG_INT64_MIN

/*
 * The statistics of a page or a chunk, as stored.  A page's entry locates the
 * page; a chunk's locates the entries of its pages.  A page that its statistics
 * describe completely has length 0.
 */
typedef struct CedStats
{
	int64 min; /* keys; for strings, codes in the column's dictionary */
	int64 max;
	int64 sum;		/* a number */
	uint32 nvalues; /* rows that are not NULL */
	uint32 offset;
	uint32 length;
	uint32 crc;
} CedStats;

/* The input of the encoder, which scribbles on it. */
typedef struct CedPageValues
{
	Oid type;
	int nrows;
	CedRows valid;
	int64 numbers[CED_PAGE_ROWS];
	const CedDictionary *own_dictionary; /* set to store these codes' strings in the page */
	const CedPalette *palette;			 /* set to store floats as its codes */
	CedPacking packing;
} CedPageValues;

/* Sets the least, the greatest and the sum of a page that has values. */
extern void ced_page_measure(const CedPageValues *page, CedKind kind, CedStats *stats);

/* Fills in all of "stats" but the location. */
extern void ced_page_encode(StringInfo out, CedPageValues *page, CedStats *stats);

/*
 * For strings, vector->dictionary must be set.  If that is "own_dictionary",
 * it is read from the page.
 */
extern void ced_page_decode(CedCursor *in, const CedStats *stats, int nrows, bool tight,
							CedDictionary *own_dictionary, const CedPalette *palette,
							CedVector *vector);

/* Adds the values that "part" describes to "total". */
extern void ced_stats_merge(CedStats *total, const CedStats *part, CedKind kind);

/* Blocks of statistics, plain or tight, of a column of this type. */
extern void ced_stats_append(StringInfo out, const CedStats *entries, int count, Oid type,
							 bool tight);
extern void ced_stats_take_tight(CedCursor *in, CedStats *entries, int count, Oid type);

#endif
