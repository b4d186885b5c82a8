/*
 * buckets.h
 *		The windows of ced.time_bucket() and ced.buckets().
 */
#ifndef CED_BUCKETS_H
#define CED_BUCKETS_H

#include "engine/window.h"

/* Fills in the windows of a width, on the clocks of "zone" unless that is NULL.  Refuses either. */
extern void ced_bucket_window(Ced__Window *window, const Interval *width, const text *zone);
extern void ced_integer_bucket_window(Ced__Window *window, int64 width);

#endif
