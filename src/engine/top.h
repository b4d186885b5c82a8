/*
 * top.h
 *		Tells which rows may still be among those with the highest or lowest keys.
 */
#ifndef CED_TOP_H
#define CED_TOP_H

#include "format/vector.h"

typedef struct CedTop CedTop;

/* Lives in the current context.  "keep_ties" passes all that equal the last of the best. */
extern CedTop *ced_top_create(uint32 count, bool highest, bool keep_ties);

/* Whether "count" rows have passed. */
extern bool ced_top_is_full(const CedTop *top);

/* Whether enough better rows have passed than any with a key in [min, max]. */
extern bool ced_top_excludes(const CedTop *top, int64 min, int64 max);

/* Narrows "rows", none of which may be NULL, and counts the rest as passed. */
extern void ced_top_apply(CedTop *top, CedVector *keys, CedRows *rows);

#endif
