/*
 * overdue.c
 *		Has a cloud confirm the clock, and keeps the job "clock" in ced.jobs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "link/link.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "times/ages.h"
#include "times/times.h"
#include "upkeep/overdue.h"

#define JOB "clock"

/* Rows outlive their age by about this share of it, within these bounds. */
#define SLACK_SHARE 100
#define MIN_SLACK (5 * USECS_PER_SEC)
#define MAX_SLACK USECS_PER_HOUR

/* How often a cloud is asked while the clock is in doubt; and one that has cost a timeout */
#define ASK_SECONDS 5
#define ASK_SILENT_SECONDS 120

int64
ced_age_length(const Interval *age)
{
	return ced_saturate(((int128) age->month * DAYS_PER_MONTH + age->day) * USECS_PER_DAY +
						age->time);
}

static int64
slack(const Interval *age)
{
	return Max(Min(ced_age_length(age) / SLACK_SHARE, MAX_SLACK), MIN_SLACK);
}

void
ced_revisit_for_age(const Interval *age)
{
	ced_background_request(CED_TASK_MAINTAIN, (int) (slack(age) / 1000));
}

/* A cut that was rolled back shows in the number of deleted rows. */
bool
ced_cut_can_wait(const CedTable *table, const CedSegmentInfo *segment, CedKeyRanges times)
{
	CedHeat heat = ced_heat_get(&segment->id);
	int64 end = times.bounds[2 * times.count - 1];

	return ced_is_cold(segment) && table->options.retention != NULL && heat.is_cut &&
		   segment->ndeleted >= heat.cut_deleted && end < segment->max_time &&
		   (int128) ced_time_instant(table, end) - ced_time_instant(table, heat.cut_time) <
			   slack(table->options.retention) / 2;
}

void
ced_note_cut(const CedSegmentInfo *segment, CedKeyRanges times, uint32 rows)
{
	if (ced_is_cold(segment) && times.bounds[0] <= segment->min_time)
		ced_heat_set_cut(&segment->id, times.bounds[1], segment->ndeleted + rows);
}

/* How much more uptime the rows need that should have gone by now; 0 if there are none. */
static int64
time_to_wait(const CedTable *table, const Interval *age, bool cold_too)
{
	CedSpans due = {0};
	CedSpans older;
	CedSpans waiting;
	TimestampTz now;
	int64 wait = 0;

	if (age == NULL)
		return 0;
	now = ced_clock_is_unset() ? ced_steady_now() : GetCurrentTimestamp();
	older = ced_instants_older(age);
	ced_spans_add(&due, DT_NOBEGIN, ced_instant_before(now - slack(age), age));
	waiting = ced_spans_subtract(&due, &older);
	for (const CedSpan *span = waiting.items; span < waiting.items + waiting.count; span++)
	{
		const CedSegmentList *list =
			ced_manifest_list_range(table->relid, GetActiveSnapshot(),
									ced_time_at(table, span->low), ced_time_at(table, span->high));

		for (int i = 0; i < list->count; i++)
		{
			TimestampTz last = Min(ced_time_instant(table, list->items[i].max_time), span->high);

			if (cold_too || !ced_is_cold(&list->items[i]))
				wait = Max(wait, ced_saturate((int128) last - span->low));
		}
	}
	return wait;
}

static int64
longest_wait(const CedTable *table)
{
	int64 to_expire = time_to_wait(table, table->options.retention, true);
	int64 to_leave = time_to_wait(table, table->options.keep_local, false);

	return Max(to_expire, to_leave);
}

static bool
is_worth_asking(CedHealth health)
{
	double now = ced_clock();

	if (health.failures > 0)
		return now - health.last_failure >= (health.silent ? ASK_SILENT_SECONDS : ASK_SECONDS);
	return health.last_success == 0 || now - health.last_success >= ASK_SECONDS;
}

/* Every reply has the cloud's time, so a busy link needs no request of its own. */
static void
consult_cloud(const CedTable *table)
{
	CedLink *link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	CedCloudTime heard;

	if (link == NULL)
		return;
	if (is_worth_asking(ced_link_own_health(link)))
	{
		Ced__Probe nothing = CED__PROBE__INIT;
		Ced__Request request = CED__REQUEST__INIT;

		request.table = ced_link_table_ref(InvalidOid, "");
		request.body_case = CED__REQUEST__BODY_PROBE;
		request.probe = &nothing;
		ced_call_release(ced_link_call(link, &request));
	}
	heard = ced_link_own_health(link).cloud_time;
	if (heard.heard_at > 0 && ced_clock() - heard.heard_at <= 2 * ASK_SECONDS)
		ced_ages_witness(heard.time);
	if (longest_wait(table) > 0)
		ced_background_request(CED_TASK_MAINTAIN, ASK_SECONDS * 1000);
}

static const char *
reason_to_wait(int64 wait)
{
	const char *cause =
		"the clock has jumped or the machine was off, and no cloud has confirmed the time";
	int128 end = (int128) GetCurrentTimestamp() + wait;

	Assert(wait > 0);
	if (ced_clock_is_unset())
		return "old rows stay until the machine's clock is set";
	if (!IS_VALID_TIMESTAMP(end))
		return psprintf("old rows stay, because %s; if it is right, call ced.trust_clock()", cause);
	return psprintf("old rows stay until %s, because %s; if it is right, call ced.trust_clock()",
					timestamptz_to_str((TimestampTz) end / USECS_PER_SEC * USECS_PER_SEC), cause);
}

void
ced_check_overdue(const CedTable *table)
{
	int64 wait;

	ced_ages_tick();
	if ((table->options.retention != NULL || table->options.keep_local != NULL) &&
		!ced_clock_is_unset() && ced_clock_is_in_doubt())
		consult_cloud(table);
	wait = longest_wait(table);
	if (wait > 0)
		ced_job_setback(MyDatabaseId, JOB, table->relid, CED_PUT_OFF, reason_to_wait(wait));
	else
		ced_job_succeeded(MyDatabaseId, JOB, table->relid);
}
