/*
 * expire.h
 *		Drops the old rows of a table, for its retention or its cap.
 */
#ifndef CED_EXPIRE_H
#define CED_EXPIRE_H

#include "store/table.h"
#include "times/spans.h"

typedef enum CedCause
{
	CED_BY_RETENTION,
	CED_BY_CAP
} CedCause;

/*
 * Drops the rows with these times.  Spares those that a rollup still needs, and returns whether it
 * has.  One that cannot fold needs all of each window that has one of the times "open".
 */
extern bool ced_expire(CedTable *table, CedSpans *times, const CedSpans *open, CedCause cause);

/* Returns a time before which rows will expire soon.  Asks for the next visit. */
extern int64 ced_apply_retention(CedTable *table);

#endif
