/*
 * window.c
 *		Window arithmetic, in UTC or on the clocks of a time zone.
 *
 * Scans ask once for each run of rows rather than once for each row, so this
 * code answers with a whole stretch of time that shares the label.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "engine/window.h"

#define UNIX_TO_POSTGRES_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* Past 2100, zones only repeat their last rule. */
#define FINGERPRINT_UNTIL (36525 * USECS_PER_DAY)

/* A quotient of numerics has 16 digits or more, and so is exact within this time of 1970. */
#define EXACT_QUOTIENTS INT64CONST(18000000000000000)

/* At the end of the calendar, it rounds up so many microseconds at most. */
#define MOST_ROUNDED 1000

static int128
round_down(int128 value, int64 step)
{
	int64 rest = value == (int64) value ? (int64) value % step : (int64) (value % step);

	return value - (rest < 0 ? rest + step : rest);
}

static int64
clamp_finite(int128 time)
{
	return (int64) Max(Min(time, (int128) DT_NOEND - 1), (int128) DT_NOBEGIN + 1);
}

int64
ced_zone_offset(const pg_tz *zone, int64 time, int64 *until)
{
	pg_time_t seconds =
		(int64) (round_down(time, USECS_PER_SEC) / USECS_PER_SEC) + UNIX_TO_POSTGRES_SECONDS;
	pg_time_t boundary;
	long before;
	long after;
	int before_dst;
	int after_dst;
	int found =
		pg_next_dst_boundary(&seconds, &before, &before_dst, &boundary, &after, &after_dst, zone);

	if (found < 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	*until = found ? clamp_finite((int128) (boundary - UNIX_TO_POSTGRES_SECONDS) * USECS_PER_SEC)
				   : DT_NOEND;
	return before * USECS_PER_SEC;
}

uint32
ced_zone_fingerprint(const pg_tz *zone)
{
	static const pg_tz *last_zone = NULL; /* a loaded zone is never freed */
	static uint32 last_fingerprint = 0;

	if (zone != last_zone)
	{
		uint32 hash = 0;

		for (int64 time = MIN_TIMESTAMP; time < FINGERPRINT_UNTIL;)
		{
			int64 rule[2] = {time, 0};

			rule[1] = ced_zone_offset(zone, time, &time);
			hash = hash_combine(hash, hash_bytes((unsigned char *) rule, sizeof(rule)));
		}
		last_fingerprint = hash;
		last_zone = zone;
	}
	return last_fingerprint;
}

void
ced_window_set_zone(Ced__Window *window, pg_tz *zone)
{
	long offset;

	if (pg_get_timezone_offset(zone, &offset) && offset == 0)
		return;
	window->zone = unconstify(char *, pg_get_timezone_name(zone));
	window->zone_fingerprint = ced_zone_fingerprint(zone);
}

bool
ced_window_is_valid(const Ced__Window *spec)
{
	const pg_tz *zone;

	if (spec->months > 0 ? spec->months > CED_MAX_WINDOW_YEARS * MONTHS_PER_YEAR
						 : spec->width <= 0 || (spec->steady && spec->width > CED_MAX_WINDOW_WIDTH))
		return false;
	if (spec->into_month < 0 || spec->into_month >= 31 * USECS_PER_DAY)
		return false;
	if (spec->zone[0] == '\0')
		return true;

	/* The name is looked up in the zone directory, and must stay inside it. */
	if (spec->zone[0] == '/' || strstr(spec->zone, "..") != NULL)
		return false;
	zone = pg_tzset(spec->zone);
	return zone != NULL && ced_zone_fingerprint(zone) == spec->zone_fingerprint;
}

void
ced_window_init(CedWindow *window, const Ced__Window *spec)
{
	*window = (CedWindow){.spec = spec, .first = 1, .last = 0};
	window->longest = spec->months > 0 ? (int64) spec->months * 31 * USECS_PER_DAY : spec->width;
	if (spec->zone[0] != '\0')
		window->zone = pg_tzset(spec->zone);
}

static void
split_timestamp(int128 time, struct pg_tm *tm)
{
	fsec_t fraction;

	/* On the last day, clocks in the east show a time past the last valid one. */
	if (time < MIN_TIMESTAMP || time >= END_TIMESTAMP + CED_MAX_CLOCK_CHANGE ||
		timestamp2tm((int64) time, NULL, tm, &fraction, NULL, NULL) != 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
}

static int128
month_start(int128 month)
{
	int128 january = round_down(month, MONTHS_PER_YEAR);
	int day = date2j((int) (january / MONTHS_PER_YEAR), (int) (month - january) + 1, 1);

	return (int128) (day - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

/* When a window starts that does so in this month */
static int128
start_in_month(const Ced__Window *spec, int128 month)
{
	int128 start = month_start(month) + spec->into_month;

	if (spec->into_month < 28 * USECS_PER_DAY)
		return start;
	return Min(start, month_start(month + 1) - USECS_PER_DAY + spec->into_month % USECS_PER_DAY);
}

/* The window [start, end) around a clock reading. */
static void
clock_window(const Ced__Window *spec, int128 clock, int128 *start, int128 *end)
{
	if (spec->months == 0)
	{
		*start = spec->origin + round_down(clock - spec->origin, spec->width);
		*end = *start + spec->width;
	}
	else
	{
		struct pg_tm tm;
		int128 month;

		split_timestamp(clock, &tm);
		month = (int128) tm.tm_year * MONTHS_PER_YEAR + tm.tm_mon - 1;
		if (clock < start_in_month(spec, month))
			month--;
		month = spec->origin + round_down(month - spec->origin, spec->months);
		*start = start_in_month(spec, month);
		*end = start_in_month(spec, month + spec->months);
	}
}

/* The first digit of a numeric, which is in base 10000, and its place. */
static int
first_digit(int128 microseconds, int *weight)
{
	int128 digits = (microseconds < 0 ? -microseconds : microseconds) * 100;

	for (*weight = -2; digits >= 10000; digits /= 10000)
		++*weight;
	return (int) digits;
}

/* Whether PostgreSQL's division puts a time into the window that starts at "end". */
static bool
rounds_up(const Ced__Window *spec, int64 time, int128 end)
{
	int128 seconds = (int128) time - CED_UNIX_EPOCH; /* in microseconds */
	int128 twice_missing;
	int weights[2];
	bool is_less;
	int64 scale;

	/* Past the range of an int8, extract() itself keeps only four decimals. */
	if (seconds >= PG_INT64_MAX)
		seconds = round_down(seconds + 50, 100);
	twice_missing = 2 * (end - CED_UNIX_EPOCH - seconds);
	is_less = first_digit(seconds, &weights[0]) <= first_digit(spec->width, &weights[1]);
	scale = Max(16 - 4 * (weights[0] - weights[1] - is_less), (int64) spec->quotient_scale);
	for (; scale > 0 && twice_missing > 0 && twice_missing <= spec->width; scale--)
		twice_missing *= 10;

	/* A half is rounded away from zero. */
	return twice_missing < spec->width + (int128) (seconds > 0);
}

static bool
may_round(const Ced__Window *spec, int64 time)
{
	return spec->quotient_scale > 0 &&
		   (time > CED_UNIX_EPOCH + EXACT_QUOTIENTS || time < CED_UNIX_EPOCH - EXACT_QUOTIENTS);
}

static void
move_evenly(CedWindow *window, int64 time)
{
	int128 start;
	int128 end;

	clock_window(window->spec, time, &start, &end);
	window->first = window->label = clamp_finite(start);
	window->last = clamp_finite(end - 1);
	if (!may_round(window->spec, time))
		return;
	window->first = window->last = time;
	if (end - time > MOST_ROUNDED)
		window->last = clamp_finite(end - MOST_ROUNDED - 1);
	else if (rounds_up(window->spec, time, end))
		window->label = clamp_finite(end);
}

/*
 * In a zone, a window starts when the clocks reach its start or jump past it.
 * One shorter than a day starts again if they are put back and reach it again.
 * Labels then never fall as time rises.
 */
static void
move_steadily(CedWindow *window, int64 time)
{
	bool repeats = window->spec->months == 0 && window->spec->width < USECS_PER_DAY;
	CedWindow clock = {.spec = window->spec};
	int64 reached = DT_NOBEGIN;
	int64 until;
	int64 offset = ced_zone_offset(window->zone, time, &until);

	if (!IS_VALID_TIMESTAMP(time))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	move_evenly(&clock, time + offset);
	window->last = Min(clock.last - offset, until - 1);
	for (int64 from = clock.first - offset - CED_MAX_CLOCK_CHANGE; from <= time; from = until)
	{
		offset = ced_zone_offset(window->zone, from, &until);
		move_evenly(&clock, Min(until - 1, time) + offset);
		if (clock.first > reached || (repeats && clock.first >= from + offset))
			window->first = window->label = Max(clock.first - offset, from);
		reached = repeats ? clock.first : Max(reached, clock.first);
	}
}

void
ced_window_move(CedWindow *window, int64 time)
{
	const Ced__Window *spec = window->spec;
	int128 start;
	int128 end;
	int64 offset;
	int64 until;

	if (TIMESTAMP_NOT_FINITE(time) || (ced_window_may_fail(window, time) && ced_fail_if_ahead()))
	{
		window->first = window->last = window->label = time;
		return;
	}
	if (window->zone == NULL || spec->steady)
	{
		(window->zone == NULL ? move_evenly : move_steadily)(window, time);
		return;
	}

	offset = ced_zone_offset(window->zone, time, &until);
	clock_window(spec, (int128) time + offset, &start, &end);
	window->first = time;
	window->last = Max(time, clamp_finite(Min(end - offset, until) - 1));

	/* From a day up, date_trunc takes the offset that held when the window began. */
	if (spec->months > 0 || spec->width >= USECS_PER_DAY)
	{
		struct pg_tm tm;

		split_timestamp(start, &tm);
		offset = -DetermineTimeZoneOffset(&tm, window->zone) * USECS_PER_SEC;
	}
	window->label = clamp_finite(start - offset);
}

bool
ced_window_may_fail(const CedWindow *window, int64 time)
{
	if (window->zone == NULL && window->spec->months == 0)
		return false;
	return time < MIN_TIMESTAMP + CED_MAX_CLOCK_CHANGE + window->longest ||
		   time > END_TIMESTAMP - CED_MAX_CLOCK_CHANGE;
}

int64
ced_window_lowest_label(CedWindow *window, int64 time)
{
	/* A clock that is put back reopens a window. */
	if (window->zone != NULL || window->spec->months > 0)
		time = Max(Min(time, END_TIMESTAMP), MIN_TIMESTAMP) - CED_MAX_CLOCK_CHANGE;
	return ced_window_may_fail(window, time) ? DT_NOBEGIN : ced_window_label(window, time);
}

bool
ced_window_divides_time(const CedWindow *window, int64 label)
{
	int64 next_change;

	if (window->zone == NULL)
		return !may_round(window->spec, label) || !rounds_up(window->spec, label - 1, label);
	ced_zone_offset(window->zone, label - CED_MAX_CLOCK_CHANGE, &next_change);
	return next_change > label + CED_MAX_CLOCK_CHANGE;
}
