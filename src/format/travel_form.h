/*
 * travel_form.h
 *		The rows of a segment in the fewest bytes, for the link.  See docs/protocol.md.
 *
 * A segment with a few rows of each series is mostly footer, and steps from one series to the next.
 */
#ifndef CED_TRAVEL_FORM_H
#define CED_TRAVEL_FORM_H

#include "format/segment.h"

/* Rows times columns */
#define CED_MAX_TRAVEL_VALUES (2 * 1024 * 1024)

/* The number of stretches in which the time rises, which mostly is that of the series. */
extern uint32 ced_travel_form_runs(const CedBatch *batch, int time_column);

/* Appends the rows, which should be in a segment's order.  False if their strings are too long. */
extern bool ced_travel_form_write(StringInfo out, const CedBatch *batch, int time_column);

extern CedBatch *ced_travel_form_read(CedCursor in);

#endif
