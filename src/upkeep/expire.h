/*
 * expire.h
 *		Drops the old rows of a table, for its retention or its cap.
 */
#ifndef CED_EXPIRE_H
#define CED_EXPIRE_H

#include "store/spans.h"
#include "store/table.h"

typedef enum CedCause
{
	CED_BY_RETENTION,
	CED_BY_CAP
} CedCause;

/*
 * Drops the rows with these times.  Spares those that a rollup may still need, which
 * includes the windows that reach past the time "open", and returns whether it has.
 */
extern bool ced_expire(CedTable *table, CedSpans *times, int64 open, CedCause cause);

/* Asks for the next visit to a table whose rows go after so many microseconds. */
extern void ced_revisit_for_age(int64 age);

/* Returns a time before which rows will expire soon.  Asks for the next visit. */
extern int64 ced_apply_retention(CedTable *table);

#endif
