/*
 * index.h
 *		Asks a segment's series index and locators which pages hold some keys.
 *
 * What has been read of them stays with the segment, for the next question.
 */
#ifndef CED_INDEX_H
#define CED_INDEX_H

#include "format/key_ranges.h"
#include "format/segment.h"

/* A set of a segment's pages */
typedef CedRows CedPages;

StaticAssertDecl(CED_MAX_SEGMENT_ROWS / CED_PAGE_ROWS <= CED_PAGE_ROWS,
				 "a set of rows can hold the pages of a segment");

/* The column's number in the series index or among the locators, or -1. */
extern int ced_index_find_series(const CedSegment *segment, int column);
extern int ced_index_find_locator(const CedSegment *segment, int column);

/*
 * Adds the pages of the series that have such a key, or if "nulls" is set NULL.
 * Strings go by their codes, so the column must have a shared dictionary.
 */
extern void ced_index_series_pages(CedSegment *segment, int number, CedKeyRanges keys, bool nulls,
								   CedPages *pages);

/*
 * Adds the pages that have such a key, and perhaps others.  Strings go by their
 * ced_locator_hash().  Gives up, and returns false, if most pages would be added.
 */
extern bool ced_index_locate(CedSegment *segment, int number, CedKeyRanges keys, CedPages *pages);

#endif
