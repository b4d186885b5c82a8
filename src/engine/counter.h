/*
 * counter.h
 *		The growth of a counter from one reading to the next, as ced.step() gives it.
 *
 * Only what lies above the highest reading so far is growth, so noise is never counted twice.
 * A reset or a roll-over moves that mark into the counter's new range.
 */
#ifndef CED_COUNTER_H
#define CED_COUNTER_H

#include <float.h>
#include <math.h>

/* All zeros before the first reading */
typedef struct CedCounter
{
	bool started;
	double last;
	double counted; /* up to this reading */
} CedCounter;

/* The "wrap" of a counter that does not roll over */
#define CED_NO_WRAP INFINITY

/* With a larger tolerance, a small rise could not be told from a fall across the wrap. */
static inline bool
ced_counter_accepts(double tolerance, double wrap)
{
	return tolerance >= 0 && (wrap == CED_NO_WRAP || wrap > 2 * tolerance);
}

/* In binary, 1000000.3 - 1000000.2 is more than 0.1.  "size" is that of the operands. */
static inline bool
ced_counter_is_noise(double fall, double tolerance, double size)
{
	return tolerance > 0 && fall <= tolerance + 4 * DBL_EPSILON * size;
}

/*
 * Takes the next reading that is not NULL.  Returns false if it has no growth: it is the first,
 * or it is not finite and so is passed over.
 */
static inline bool
ced_counter_step(CedCounter *counter, double value, double tolerance, double wrap, double *growth)
{
	double fall = counter->last - value;
	double size = fabs(counter->last) + fabs(value);

	Assert(ced_counter_accepts(tolerance, wrap));
	if (!isfinite(value))
		return false;
	if (!counter->started)
	{
		*counter = (CedCounter){true, value, value};
		return false;
	}

	/* No roll-over explains a fall by more than the wrap. */
	if (fall > 0 && !ced_counter_is_noise(fall, tolerance, size))
		counter->counted = wrap != CED_NO_WRAP && fall <= wrap ? counter->counted - wrap : 0;
	else if (fall < 0 && wrap != CED_NO_WRAP && -fall < wrap &&
			 ced_counter_is_noise(wrap + fall, tolerance, wrap))
		counter->counted += wrap; /* noise has undone a roll-over */

	*growth = Max(value - counter->counted, 0);
	counter->counted = Max(counter->counted, value);
	counter->last = value;
	return true;
}

#endif
