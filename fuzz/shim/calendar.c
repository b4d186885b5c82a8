/*
 * calendar.c
 *		Dates by way of the C library, and one invented time zone.
 */
#include "postgres.h"

#include <time.h>

#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "shim/shim.h"

#define SEASON_SECONDS ((int64) 100 * SECS_PER_DAY)
#define SEASONS 400 /* from 1970 on; the clocks stand still before and after */
#define EPOCH_GAP_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

struct pg_tz
{
	long standard_offset;
};

pg_tz *
pg_tzset(const char *tzname)
{
	static pg_tz zone = {-3 * SECS_PER_HOUR - 30 * SECS_PER_MINUTE};

	return strcmp(tzname, SHIM_ZONE) == 0 ? &zone : NULL;
}

const char *
pg_get_timezone_name(pg_tz *tz)
{
	return SHIM_ZONE;
}

/* The zone has more than one offset. */
bool
pg_get_timezone_offset(const pg_tz *tz, long int *gmtoff)
{
	return false;
}

static int64
season_at(pg_time_t time)
{
	return Min(Max(time / SEASON_SECONDS, 0), SEASONS);
}

static long
season_offset(const pg_tz *zone, int64 season)
{
	return zone->standard_offset + season % 2 * SECS_PER_HOUR;
}

int
pg_next_dst_boundary(const pg_time_t *timep, long int *before_gmtoff, int *before_isdst,
					 pg_time_t *boundary, long int *after_gmtoff, int *after_isdst, const pg_tz *tz)
{
	int64 season = season_at(*timep);

	*before_gmtoff = season_offset(tz, season);
	*before_isdst = season % 2 == 1;
	*boundary = (season + 1) * SEASON_SECONDS;
	*after_gmtoff = season_offset(tz, season + 1);
	*after_isdst = !*before_isdst;
	return season < SEASONS;
}

int
date2j(int year, int month, int day)
{
	struct tm tm = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};

	return (int) (timegm(&tm) / SECS_PER_DAY + UNIX_EPOCH_JDATE);
}

static struct tm
split_day(int julian)
{
	time_t seconds = ((time_t) julian - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
	struct tm parts;

	return *gmtime_r(&seconds, &parts);
}

void
j2date(int jd, int *year, int *month, int *day)
{
	struct tm parts = split_day(jd);

	*year = parts.tm_year + 1900;
	*month = parts.tm_mon + 1;
	*day = parts.tm_mday;
}

/* A week belongs to the year of its Thursday.  Julian day 0 was a Monday. */
int
date2isoweek(int year, int mon, int mday)
{
	return split_day(date2j(year, mon, mday) / 7 * 7 + 3).tm_yday / 7 + 1;
}

int
DetermineTimeZoneOffset(struct pg_tm *tm, pg_tz *tzp)
{
	int64 days = date2j(tm->tm_year, tm->tm_mon, tm->tm_mday) - UNIX_EPOCH_JDATE;
	pg_time_t clock = days * SECS_PER_DAY + (int64) tm->tm_hour * SECS_PER_HOUR;

	return (int) -season_offset(tzp, season_at(clock - tzp->standard_offset));
}

int
timestamp2tm(Timestamp dt, int *tzp, struct pg_tm *tm, fsec_t *fsec, const char **tzn,
			 pg_tz *attimezone)
{
	time_t seconds =
		dt / USECS_PER_SEC - (dt % USECS_PER_SEC < 0) + (int64) EPOCH_GAP_DAYS * SECS_PER_DAY;
	struct tm parts;

	if (gmtime_r(&seconds, &parts) == NULL)
		return -1;
	*tm = (struct pg_tm){.tm_year = parts.tm_year + 1900,
						 .tm_mon = parts.tm_mon + 1,
						 .tm_mday = parts.tm_mday,
						 .tm_hour = parts.tm_hour,
						 .tm_min = parts.tm_min,
						 .tm_sec = parts.tm_sec};
	*fsec = (fsec_t) ((dt % USECS_PER_SEC + USECS_PER_SEC) % USECS_PER_SEC);
	return 0;
}

/* Time stands still, so that an input always gives the same reply. */
TimestampTz
GetCurrentTimestamp(void)
{
	return 0;
}
