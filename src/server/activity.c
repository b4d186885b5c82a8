/*
 * activity.c
 *		The shared memory behind ced.activity and ced.totals.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "server/activity.h"
#include "server/result.h"
#include "server/shared.h"

/* Further jobs run unlisted. */
#define SLOTS 256

typedef struct Slot
{
	int pid; /* 0 if free */
	Oid database;
	Oid role;
	Oid relid;
	CedProgress progress;
} Slot;

typedef struct Totals
{
	int64 scans;
	int64 counters[CED_NUM_COUNTERS];
	TimestampTz reset_at;
} Totals;

typedef struct Activity
{
	slock_t mutex;
	Totals totals;
	Slot slots[SLOTS];
} Activity;

static Activity *activity;

void
ced_activity_init(void)
{
	ced_shared_request("ced_fdw activity", sizeof(Activity), &activity);
}

static void
free_slot(void *arg)
{
	SpinLockAcquire(&activity->mutex);
	((Slot *) arg)->pid = 0;
	SpinLockRelease(&activity->mutex);
}

CedProgress *
ced_activity_begin(CedJob job, Oid relid, int64 total)
{
	MemoryContextCallback *on_reset = palloc(sizeof(MemoryContextCallback));
	Slot mine = {MyProcPid, MyDatabaseId, GetUserId(), relid, {job, 0, total}};
	Slot *slot = NULL;

	SpinLockAcquire(&activity->mutex);
	for (int i = 0; i < SLOTS && slot == NULL; i++)
		if (activity->slots[i].pid == 0)
		{
			slot = &activity->slots[i];
			*slot = mine;
		}
	SpinLockRelease(&activity->mutex);
	if (slot == NULL)
		return palloc0(sizeof(CedProgress));
	*on_reset = (MemoryContextCallback){.func = free_slot, .arg = slot};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, on_reset);
	return &slot->progress;
}

bool
ced_activity_uses_cloud(void)
{
	for (int i = 0; i < SLOTS; i++)
		if (activity->slots[i].pid != 0 && activity->slots[i].progress.job == CED_JOB_CLOUD_SCAN)
			return true;
	return false;
}

void
ced_activity_count_scan(const int64 counters[CED_NUM_COUNTERS])
{
	SpinLockAcquire(&activity->mutex);
	activity->totals.scans++;
	for (int i = 0; i < CED_NUM_COUNTERS; i++)
		activity->totals.counters[i] += counters[i];
	SpinLockRelease(&activity->mutex);
}

static void
return_slot(FunctionCallInfo fcinfo, const Slot *slot)
{
	static const char *const jobs[][3] = {[CED_JOB_EDGE_SCAN] = {"scan", "edge", "chunks"},
										  [CED_JOB_CLOUD_SCAN] = {"scan", "cloud", "chunks"},
										  [CED_JOB_MERGE] = {"merge", "edge", "rows"},
										  [CED_JOB_UPLOAD] = {"upload", "edge", "bytes"}};
	const char *const *words = jobs[slot->progress.job];
	bool nulls[7] = {false};
	Datum values[7] = {Int32GetDatum(slot->pid),		   ObjectIdGetDatum(slot->relid),
					   CStringGetTextDatum(words[0]),	   CStringGetTextDatum(words[1]),
					   Int64GetDatum(slot->progress.done), Int64GetDatum(slot->progress.total),
					   CStringGetTextDatum(words[2])};

	ced_return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(ced_activity);
PG_FUNCTION_INFO_V1(ced_totals);
PG_FUNCTION_INFO_V1(ced_reset_totals);

Datum
ced_activity(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < SLOTS; i++)
	{
		Slot slot;

		SpinLockAcquire(&activity->mutex);
		slot = activity->slots[i];
		SpinLockRelease(&activity->mutex);
		if (slot.pid != 0 && slot.database == MyDatabaseId && ced_may_watch(slot.role))
			return_slot(fcinfo, &slot);
	}
	return (Datum) 0;
}

Datum
ced_totals(PG_FUNCTION_ARGS)
{
	bool nulls[CED_NUM_COUNTERS + 2] = {false};
	Datum values[CED_NUM_COUNTERS + 2];
	Totals totals;

	SpinLockAcquire(&activity->mutex);
	totals = activity->totals;
	SpinLockRelease(&activity->mutex);

	values[0] = Int64GetDatum(totals.scans);
	for (int i = 0; i < CED_NUM_COUNTERS; i++)
		values[i + 1] = Int64GetDatum(totals.counters[i]);
	values[CED_NUM_COUNTERS + 1] =
		TimestampTzGetDatum(totals.reset_at != 0 ? totals.reset_at : PgStartTime);
	InitMaterializedSRF(fcinfo, 0);
	ced_return_row(fcinfo, values, nulls);
	return (Datum) 0;
}

Datum
ced_reset_totals(PG_FUNCTION_ARGS)
{
	Totals empty = {.reset_at = GetCurrentTimestamp()};

	SpinLockAcquire(&activity->mutex);
	activity->totals = empty;
	SpinLockRelease(&activity->mutex);
	PG_RETURN_VOID();
}
