/*
 * offload.h
 *		Takes archived segments off the edge's disk, and brings them back.
 */
#ifndef CED_OFFLOAD_H
#define CED_OFFLOAD_H

#include "store/shipment.h"
#include "times/spans.h"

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
extern List *ced_offload_to_fetch(const CedTable *table, double room);

/* The whole of a cold segment, checked.  Raises an error if the cloud cannot supply it. */
extern const char *ced_offload_download(const CedReplica *archive, const CedSegmentInfo *segment);

/* Stores such bytes on the edge again, or with NULL makes a segment cold; unless that is done. */
extern void ced_offload_move(const CedTable *table, const CedSegmentInfo *segment,
							 const char *bytes);

/* False while the link is known to be down. */
extern bool ced_cold_seems_near(const CedTable *table);

/* Rows before this time are due to leave the edge. */
extern int64 ced_cold_cutoff(const CedTable *table);

#endif
