/*
 * scan.h
 *		Runs a ScanSpec over the chunks of one segment after another.
 *
 * A scan does not know which tier it is on.  Its caller binds a segment, enters
 * whichever chunks it wants, and takes the pages that have matching rows.
 */
#ifndef CED_SCAN_H
#define CED_SCAN_H

#include "engine/spec.h"

/* The scan lives in the current context.  The spec must outlive it. */
extern CedScan *ced_scan_create(const Ced__ScanSpec *spec);

/* Replaces the spec's fill of a column, for the segments that are bound from now on. */
extern void ced_scan_set_fill(CedScan *scan, uint32 column, const Ced__Value *fill);

/* What the scan wants of a segment that spans these times. */
extern CedVerdict ced_scan_judge_times(CedScan *scan, int64 min_time, int64 max_time);

/*
 * "column_map" gives each of the spec's columns its place in the segment, or -1.
 * "deleted" is a bitmap of the segment's rows, or NULL.
 */
extern void ced_scan_bind(CedScan *scan, CedSegment *segment, const int32 *column_map,
						  const uint64 *deleted);

/*
 * Chunks are numbered by "step", in scan order, which a newest-first scan
 * reverses.  Returns false if statistics rule the chunk out.
 */
extern bool ced_scan_enter_chunk(CedScan *scan, int step);
extern bool ced_scan_next_page(CedScan *scan);

/* Instead of ced_scan_next_page(): read, without decoding, all that it might. */
extern void ced_scan_fetch_chunk(CedScan *scan);

/* The earliest time in the chunks from "step" on. */
extern int64 ced_scan_earliest_time(CedScan *scan, int step);

/* Whether every row in scope is live and matches. */
extern bool ced_scan_keeps_all(const CedScan *scan);

#endif
