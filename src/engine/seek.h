/*
 * seek.h
 *		Rules out the pages of a segment that statistics cannot, through its indexes.
 *
 * The answer is worked out once for each binding of a segment, so a filter may
 * be narrowed after that, but not widened.
 */
#ifndef CED_SEEK_H
#define CED_SEEK_H

#include "engine/scope.h"

extern void ced_seek_find_candidates(CedScan *scan);

/* Whether the chunk or page in scope may have a row for the filter. */
static inline bool
ced_seek_allows(CedScan *scan)
{
	int first = (int) (scan->first_row / CED_PAGE_ROWS);

	Assert(scan->scope != CED_SCOPE_TIMES);
	if (!scan->has_candidates)
		ced_seek_find_candidates(scan);
	return scan->scope == CED_SCOPE_PAGE ? ced_bit_test(scan->candidates.words, first)
										 : ced_rows_next(&scan->candidates, first) <
											   first + CED_PIECES(scan->nrows, CED_PAGE_ROWS);
}

#endif
