/*
 * buckets.h
 *		The windows of ced.time_bucket(), ced.buckets() and ced.spans().
 */
#ifndef CED_BUCKETS_H
#define CED_BUCKETS_H

#include "engine/window.h"

/* Fills in the windows of a width, on the clocks of "zone" unless that is NULL.  Refuses either. */
extern void ced_bucket_window(Ced__Window *window, const Interval *width, const text *zone);

/* Moves those windows so that one starts when the clocks show "origin". */
extern void ced_bucket_set_origin(Ced__Window *window, Timestamp origin);

extern void ced_integer_bucket_window(Ced__Window *window, int64 width);

#endif
