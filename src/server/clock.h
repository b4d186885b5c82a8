/*
 * clock.h
 *		Clocks for measuring, in seconds.
 */
#ifndef CED_CLOCK_H
#define CED_CLOCK_H

#include <time.h>

static inline double
ced_read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

/* The same in every process, and never set back. */
static inline double
ced_clock(void)
{
	return ced_read_clock(CLOCK_MONOTONIC);
}

/* Costs a system call. */
static inline double
ced_cpu_clock(void)
{
	return ced_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

#endif
