/*
 * times.c
 *		A timestamp or a date is read on the clocks of the current zone.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "engine/window.h"
#include "store/times.h"

bool
ced_times_have_unit(const CedTable *table)
{
	Oid type = ced_table_time_column(table)->codec.type;

	return (type != INT8OID && type != INT4OID) || table->options.ticks_per_second > 0;
}

static int64
zone_offset(const CedTable *table, int64 instant)
{
	int64 until;

	return ced_table_time_column(table)->codec.type != TIMESTAMPTZOID && IS_VALID_TIMESTAMP(instant)
			   ? ced_zone_offset(session_timezone, instant, &until)
			   : 0;
}

static int128
divide_down(int128 dividend, int64 divisor)
{
	return dividend / divisor - (dividend % divisor < 0);
}

int64
ced_time_at(const CedTable *table, TimestampTz instant)
{
	int64 ticks = table->options.ticks_per_second;
	int128 clock = (int128) instant + zone_offset(table, instant);

	if (TIMESTAMP_NOT_FINITE(instant) || !ced_times_have_unit(table))
		return instant;
	if (ticks > 0)
		return ced_saturate(
			divide_down(((int128) instant - CED_UNIX_EPOCH) * ticks, USECS_PER_SEC));
	return ced_saturate(divide_down(
		clock, ced_table_time_column(table)->codec.type == DATEOID ? USECS_PER_DAY : 1));
}

TimestampTz
ced_time_instant(const CedTable *table, int64 time)
{
	int64 ticks = table->options.ticks_per_second;

	if (!ced_times_have_unit(table))
		return time;
	if (ticks > 0)
		return ced_saturate(divide_down((int128) time * USECS_PER_SEC, ticks) + CED_UNIX_EPOCH);
	if (ced_table_time_column(table)->codec.type == DATEOID)
		time = ced_saturate((int128) time * USECS_PER_DAY);
	return time - zone_offset(table, time);
}

TimestampTz
ced_instant_ago(const Interval *age)
{
	double days = age->month * 31.0 + age->day + (double) age->time / USECS_PER_DAY;

	/* Much longer would reach back before the first timestamp. */
	if (days > 6000 * 365.0)
		return DT_NOBEGIN;
	return DatumGetTimestampTz(DirectFunctionCall2(
		timestamptz_mi_interval, TimestampTzGetDatum(GetCurrentTimestamp()), PointerGetDatum(age)));
}

char *
ced_time_text(const CedTable *table, int64 time)
{
	Oid type = ced_table_time_column(table)->codec.type;
	Oid function;
	bool is_varlena;

	if (type == INT4OID || type == DATEOID)
		time = Max(Min(time, PG_INT32_MAX), PG_INT32_MIN);
	else if (type != INT8OID && !IS_VALID_TIMESTAMP(time))
		time = time < 0 ? DT_NOBEGIN : DT_NOEND;
	getTypeOutputInfo(type, &function, &is_varlena);
	return OidOutputFunctionCall(function, ced_number_datum(type, time));
}
