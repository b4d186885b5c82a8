/*
 * pace.h
 *		Holds a worker's uploads to ced.sync_bandwidth, and to turns.
 */
#ifndef CED_PACE_H
#define CED_PACE_H

/* "ends_at" is by ced_clock(). */
extern void ced_turn_begin(double ends_at);
extern bool ced_turn_is_over(void);

/* For CedUpload */
extern bool ced_pace(size_t bytes, double seconds);

#endif
