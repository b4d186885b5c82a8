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

/* Whether the chunk or page in scope may have a row for the filter. */
extern bool ced_seek_allows(CedScan *scan);

#endif
