/*
 * compute.h
 *		Computes the windows that have changed, and holds the rows that cannot be counted.
 */
#ifndef CED_COMPUTE_H
#define CED_COMPUTE_H

#include "rollup/work.h"

typedef struct CedDue
{
	CedSpans times;		/* whose windows are to be computed */
	CedSpans uncounted; /* those of them that may have rows which the rollup has never seen */
	TimestampTz since;
	bool is_strict; /* an error in a window ends the statement */
} CedDue;

/* Returns the number of rows written.  The caller has the rollup's writer lock to itself. */
extern uint64 ced_compute(const CedRollupWork *work, CedDue *due);

#endif
