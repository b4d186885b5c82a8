/*
 * offload.h
 *		Takes archived segments off the edge's disk, and says which should come back.
 */
#ifndef CED_OFFLOAD_H
#define CED_OFFLOAD_H

#include "store/manifest.h"
#include "store/spans.h"
#include "store/table.h"

/* Asks for the next visit, too. */
extern void ced_apply_keep_local(CedTable *table);

/*
 * For the cap: frees "bytes", from the oldest of these times, and keeps the rows of the "open"
 * ones.  False if some are not archived yet.
 */
extern bool ced_offload_times(CedTable *table, const CedSpans *times, const CedSpans *open,
							  double bytes);

/* The cold segments that keep_local wants on the edge and that fit into "room" bytes, newest first.
 */
extern List *ced_offload_regrets(const CedTable *table, double room);

#endif
