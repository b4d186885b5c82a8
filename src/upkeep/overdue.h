/*
 * overdue.h
 *		Rows that are due to go by the machine's clock, but whose age is not certain.
 */
#ifndef CED_OVERDUE_H
#define CED_OVERDUE_H

#include "format/key_ranges.h"
#include "store/manifest.h"

/* Asks the table's cloud for the time if that would help.  Tells ced.jobs of rows that still wait.
 */
extern void ced_check_overdue(const CedTable *table);

/* Asks for the next visit to a table whose rows go at this age. */
extern void ced_revisit_for_age(const Interval *age);

/*
 * Cutting a cold segment takes a download, so retention does it about once between two such
 * visits, however many more the writes cause.  "times" are those to drop, within the segment.
 */
extern bool ced_cut_can_wait(const CedTable *table, const CedSegmentInfo *segment,
							 CedKeyRanges times);
extern void ced_note_cut(const CedSegmentInfo *segment, CedKeyRanges times, uint32 rows);

/* An age in microseconds, with months of 30 days. */
extern int64 ced_age_length(const Interval *age);

#endif
