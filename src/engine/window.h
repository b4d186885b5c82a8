/*
 * window.h
 *		Finds the window that a time falls in, as date_bin and date_trunc do.
 */
#ifndef CED_WINDOW_H
#define CED_WINDOW_H

#include "datatype/timestamp.h"
#include "pgtime.h"

#include "engine/failure.h"
#include "proto/scan.pb-c.h"

/* No zone has ever moved its clocks by more than this. */
#define CED_MAX_CLOCK_CHANGE (2 * USECS_PER_DAY)

/* For windows of months, and steady ones */
#define CED_MAX_WINDOW_YEARS 1000
#define CED_MAX_WINDOW_WIDTH (USECS_PER_DAY * 366 * CED_MAX_WINDOW_YEARS)

#define CED_UNIX_EPOCH ((int64) (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

typedef struct CedWindow
{
	const Ced__Window *spec;
	pg_tz *zone;
	int64 longest; /* of its windows, on the clocks */

	/* Every time in [first, last] has this label, the start of its window. */
	int64 first;
	int64 last;
	int64 label;
} CedWindow;

extern void ced_window_init(CedWindow *window, const Ced__Window *spec);
extern void ced_window_move(CedWindow *window, int64 time);

/* Whether this time's window may leave the calendar, so that asking for its label is an error. */
extern bool ced_window_may_fail(const CedWindow *window, int64 time);

/* No time from "time" on has a lower label than the result. */
extern int64 ced_window_lowest_label(CedWindow *window, int64 time);

/* Whether it is certain that the times before a window's label are just those with lower labels. */
extern bool ced_window_divides_time(const CedWindow *window, int64 label);

extern bool ced_window_is_valid(const Ced__Window *spec);
extern void ced_window_set_zone(Ced__Window *window, pg_tz *zone);
extern uint32 ced_zone_fingerprint(const pg_tz *zone);

/* The zone's offset from UTC at "time", and the first later time when it may change. */
extern int64 ced_zone_offset(const pg_tz *zone, int64 time, int64 *until);

static inline int64
ced_window_label(CedWindow *window, int64 time)
{
	if (time < window->first || time > window->last)
		ced_window_move(window, time);
	return window->label;
}

/* For a label that is to be a timestamp.  Fails, as failure.h has it, if the calendar lacks it. */
static inline int64
ced_window_start(int64 label)
{
	if (IS_VALID_TIMESTAMP(label) || TIMESTAMP_NOT_FINITE(label))
		return label;
	ced_fail(CED_TIME_RANGE);
	return 0;
}

#endif
