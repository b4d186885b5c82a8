/*
 * times.h
 *		Between the values of a table's time column and the clock.
 */
#ifndef CED_TIMES_H
#define CED_TIMES_H

#include "datatype/timestamp.h"

#include "store/table.h"
#include "times/ages.h"

/* False for integers of an unknown unit.  The next two leave those as they are. */
extern bool ced_times_have_unit(const CedTable *table);

/*
 * These round down, and saturate.  The zone of a timestamp or a date is unknown, so they take
 * the one in which a row is youngest.
 */
extern int64 ced_time_at(const CedTable *table, TimestampTz instant);
extern TimestampTz ced_time_instant(const CedTable *table, int64 time);

/* By how many microseconds a row may be older than that. */
extern int64 ced_times_doubt(const CedTable *table);

/* The latest instant that a row from a right clock can seem to have. */
extern TimestampTz ced_times_present(const CedTable *table);

/* Whether the times can be compared with those of another table. */
extern bool ced_times_are_exact(const CedTable *table);

/* The times that begin and end within these instants. */
extern CedSpans ced_times_within(const CedTable *table, CedSpans instants);

/* A time as a datum, or as text.  One that the type lacks becomes the nearest that it has. */
extern Datum ced_time_datum(Oid type, int64 time);
extern char *ced_time_text(const CedTable *table, int64 time);

static inline int64
ced_saturate(int128 number)
{
	return (int64) Max(Min(number, PG_INT64_MAX), PG_INT64_MIN);
}

#endif
