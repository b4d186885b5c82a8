/*
 * times.c
 *		A timestamp or a date may be of any zone, whatever that of the server is.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "engine/window.h"
#include "times/times.h"

/* The zones that are furthest from UTC */
#define WESTMOST (-12 * USECS_PER_HOUR)
#define EASTMOST (14 * USECS_PER_HOUR)

bool
ced_times_have_unit(const CedTable *table)
{
	Oid type = ced_table_time_column(table)->codec.type;

	return (type != INT8OID && type != INT4OID) || table->options.ticks_per_second > 0;
}

static bool
lacks_zone(const CedTable *table)
{
	Oid type = ced_table_time_column(table)->codec.type;

	return type == TIMESTAMPOID || type == DATEOID;
}

int64
ced_times_doubt(const CedTable *table)
{
	return lacks_zone(table) ? EASTMOST - WESTMOST : 0;
}

TimestampTz
ced_times_present(const CedTable *table)
{
	TimestampTz steady = ced_steady_now();
	TimestampTz machine = GetCurrentTimestamp();

	return Max(steady, machine) + ced_times_doubt(table);
}

bool
ced_times_are_exact(const CedTable *table)
{
	return ced_times_have_unit(table) && !lacks_zone(table);
}

static int128
divide_down(int128 dividend, int64 divisor)
{
	Assert(divisor > 0);
	return dividend / divisor - (dividend % divisor < 0);
}

int64
ced_time_at(const CedTable *table, TimestampTz instant)
{
	int64 ticks = table->options.ticks_per_second;
	int128 clock = (int128) instant + (lacks_zone(table) ? WESTMOST : 0);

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
	return lacks_zone(table) && !TIMESTAMP_NOT_FINITE(time) ? ced_saturate((int128) time - WESTMOST)
															: time;
}

CedSpans
ced_times_within(const CedTable *table, CedSpans instants)
{
	CedSpans times = {0};

	for (const CedSpan *span = instants.items; span < instants.items + instants.count; span++)
		ced_spans_add(&times,
					  span->low == DT_NOBEGIN
						  ? PG_INT64_MIN
						  : ced_saturate((int128) ced_time_at(table, span->low - 1) + 1),
					  ced_saturate((int128) ced_time_at(table, span->high + 1) - 1));
	ced_spans_pack(&times);
	return times;
}

Datum
ced_time_datum(Oid type, int64 time)
{
	Assert(ced_is_time_type(type));
	if (type == INT4OID || type == DATEOID)
		time = Max(Min(time, PG_INT32_MAX), PG_INT32_MIN);
	else if (type != INT8OID && !IS_VALID_TIMESTAMP(time))
		time = time < 0 ? DT_NOBEGIN : DT_NOEND;
	return ced_number_datum(type, time);
}

char *
ced_time_text(const CedTable *table, int64 time)
{
	Oid type = ced_table_time_column(table)->codec.type;
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(type, &function, &is_varlena);
	return OidOutputFunctionCall(function, ced_time_datum(type, time));
}
