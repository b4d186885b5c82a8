/*
 * statistics.h
 *		Blocks of statistics, plain or tight.
 */
#ifndef CED_STATISTICS_H
#define CED_STATISTICS_H

#include "format/page.h"

/* Of a column of this type. */
extern void ced_stats_append(StringInfo out, const CedStats *entries, int count, Oid type,
							 bool tight);
extern void ced_stats_take_tight(CedCursor *in, CedStats *entries, int count, Oid type);

#endif
