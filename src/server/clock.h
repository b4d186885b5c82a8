/*
 * clock.h
 *		Clocks for measuring, in seconds, and the processors that they run on.
 */
#ifndef CED_CLOCK_H
#define CED_CLOCK_H

#include <sched.h>
#include <time.h>

static inline double
ced_read_clock(clockid_t clock)
{
	struct timespec now = {0};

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

/* How many processors this process may use.  Costs a system call. */
static inline int
ced_cpu_count(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

#endif
