/*
 * ages.h
 *		How old an instant is for certain, whatever has happened to the machine's clock.
 *
 * Whatever drops, freezes or evicts by age asks here.  All but the first two need a transaction.
 */
#ifndef CED_AGES_H
#define CED_AGES_H

#include "datatype/timestamp.h"

#include "times/spans.h"

extern void ced_ages_init(void);

/* Whether a reading of the machine's clock, as it is set now, was taken since the server started.
 */
extern bool ced_is_since_start(TimestampTz instant);

/* Notes the machine's clock.  Call it regularly on a primary; it writes at most once a minute. */
extern void ced_ages_tick(void);

/* Another machine has just said what time it is. */
extern void ced_ages_witness(TimestampTz time);

/* The instants that are older than "age". */
extern CedSpans ced_instants_older(const Interval *age);

/* Those that have been, which are more if the machine's clock has since been set back. */
extern CedSpans ced_instants_once_older(const Interval *age);

/* The instants yet to come that the machine's clock went through before it was corrected. */
extern CedSpans ced_instants_shown_early(void);

/* All instants before this one are older than "age".  May be DT_NOBEGIN. */
extern TimestampTz ced_instant_ago(const Interval *age);

/* A clock that does not jump.  It lags by the time that nobody has confirmed. */
extern TimestampTz ced_steady_now(void);

/* Whether the machine's clock differs from that one. */
extern bool ced_clock_is_in_doubt(void);

/* Whether the machine's clock shows a time before this software was written. */
extern bool ced_clock_is_unset(void);

/* So long before an instant, or DT_NOBEGIN. */
extern TimestampTz ced_instant_before(TimestampTz instant, const Interval *age);

#endif
