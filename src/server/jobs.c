/*
 * jobs.c
 *		The list of troubled jobs, in shared memory.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "server/result.h"
#include "server/shared.h"

/* Beyond this many, the job that was tried longest ago is forgotten. */
#define MAX_JOBS 256

/* So many setbacks in a row are logged; then that many times as many, up to every LOG_EVERY. */
#define LOG_AFTER 4
#define LOG_EVERY 1024

typedef struct Job
{
	Oid database;
	Oid relid;
	NameData name;
	CedSetback setback;
	int64 attempts; /* 0 in a free entry */
	TimestampTz since;
	TimestampTz last_attempt;
	double began_at; /* these two by ced_clock() */
	double tried_at;
	char reason[256];
} Job;

typedef struct Jobs
{
	slock_t mutex;
	Job items[MAX_JOBS];
} Jobs;

static Jobs *jobs;

void
ced_jobs_init(void)
{
	ced_shared_request("ced_fdw jobs", sizeof(Jobs), &jobs);
}

/* The caller holds the mutex. */
static Job *
find_job(Oid database, const char *name, Oid relid)
{
	for (Job *job = jobs->items; job < jobs->items + MAX_JOBS; job++)
		if (job->relid == relid && job->database == database && job->attempts > 0 &&
			strcmp(NameStr(job->name), name) == 0)
			return job;
	return NULL;
}

/* The caller holds the mutex. */
static Job *
add_job(Oid database, const char *name, Oid relid, TimestampTz now, double clock)
{
	Job *oldest = jobs->items;

	for (Job *job = jobs->items; job < jobs->items + MAX_JOBS; job++)
		if (job->tried_at < oldest->tried_at)
			oldest = job;
	*oldest = (Job){.database = database, .relid = relid, .since = now, .began_at = clock};
	namestrcpy(&oldest->name, name);
	return oldest;
}

/* Workers report between their transactions, and a table's name takes one. */
static void
describe_job(const Job *job, char *to, size_t size)
{
	MemoryContext caller = CurrentMemoryContext;
	bool named = OidIsValid(job->relid) && job->database == MyDatabaseId;
	bool own_transaction = named && !IsTransactionOrTransactionBlock();
	const char *table;

	if (own_transaction)
		StartTransactionCommand();
	table = named ? get_rel_name(job->relid) : NULL;
	if (table != NULL)
		snprintf(to, size, "\"%s\" of table \"%s\" in database %u", NameStr(job->name), table,
				 job->database);
	else
		snprintf(to, size, "\"%s\" in database %u", NameStr(job->name), job->database);
	if (own_transaction)
		CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

static bool
is_worth_logging(int64 attempts)
{
	for (int64 count = LOG_AFTER; count < LOG_EVERY; count *= LOG_AFTER)
		if (attempts == count)
			return true;
	return attempts % LOG_EVERY == 0;
}

void
ced_job_setback(Oid database, const char *name, Oid relid, CedSetback setback, const char *reason)
{
	TimestampTz now = GetCurrentTimestamp();
	double clock = ced_clock();
	Job *job;
	Job copy;
	int length = pg_mbcliplen(reason, (int) strlen(reason), sizeof(copy.reason) - 1);
	char description[4 * NAMEDATALEN];

	SpinLockAcquire(&jobs->mutex);
	job = find_job(database, name, relid);
	if (job == NULL)
		job = add_job(database, name, relid, now, clock);
	job->setback = setback;
	job->attempts++;
	job->last_attempt = now;
	job->tried_at = clock;
	strlcpy(job->reason, reason, length + 1);
	copy = *job;
	SpinLockRelease(&jobs->mutex);

	if (!is_worth_logging(copy.attempts))
		return;
	describe_job(&copy, description, sizeof(description));
	ereport(setback == CED_FAILED ? WARNING : LOG,
			errmsg("ced_fdw job %s has %s %lld times in a row", description,
				   setback == CED_FAILED ? "failed" : "been put off", (long long) copy.attempts),
			errdetail("The last reason was: %s.", copy.reason));
}

void
ced_job_succeeded(Oid database, const char *name, Oid relid)
{
	Job copy = {0};
	Job *job;
	char description[4 * NAMEDATALEN];

	SpinLockAcquire(&jobs->mutex);
	job = find_job(database, name, relid);
	if (job != NULL)
	{
		copy = *job;
		*job = (Job){0};
	}
	SpinLockRelease(&jobs->mutex);

	if (copy.attempts < LOG_AFTER)
		return;
	describe_job(&copy, description, sizeof(description));
	ereport(LOG, errmsg("ced_fdw job %s works again", description));
}

TimestampTz
ced_job_troubled_since(Oid database, const char *name, Oid relid)
{
	TimestampTz now = GetCurrentTimestamp();
	double clock = ced_clock();
	TimestampTz since;
	const Job *job;

	SpinLockAcquire(&jobs->mutex);
	job = find_job(database, name, relid);
	since = job != NULL ? now - (int64) ((clock - job->began_at) * USECS_PER_SEC) : DT_NOEND;
	SpinLockRelease(&jobs->mutex);
	return since;
}

/*
 * A failure's message can quote a table's values, so it is for those who may read them.  That
 * of a refresh can quote whatever the rollup's owner may read.
 */
static bool
may_read_reason(const Job *job)
{
	if (!OidIsValid(job->relid))
		return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	if (job->setback == CED_PUT_OFF)
		return true;
	if (strcmp(NameStr(job->name), "refresh") == 0)
		return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) ||
			   (get_rel_name(job->relid) != NULL && ced_owns_relation(job->relid));
	return ced_may_read_table(job->relid);
}

static void
return_job(FunctionCallInfo fcinfo, const Job *job)
{
	bool of_table = OidIsValid(job->relid);
	bool nulls[7] = {[0] = !of_table, [6] = !may_read_reason(job)};
	Datum values[7] = {ObjectIdGetDatum(job->relid),
					   CStringGetTextDatum(NameStr(job->name)),
					   CStringGetTextDatum(job->setback == CED_FAILED ? "failing" : "put off"),
					   Int64GetDatum(job->attempts),
					   TimestampTzGetDatum(job->since),
					   TimestampTzGetDatum(job->last_attempt),
					   CStringGetTextDatum(job->reason)};

	/* Superusers pass the check of privileges even for a table that is gone. */
	if (!of_table || (ced_may_watch_table(job->relid) && get_rel_name(job->relid) != NULL))
		ced_return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(ced_jobs);

Datum
ced_jobs(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < MAX_JOBS; i++)
	{
		Job job;

		SpinLockAcquire(&jobs->mutex);
		job = jobs->items[i];
		SpinLockRelease(&jobs->mutex);
		if (job.attempts > 0 && job.database == MyDatabaseId)
			return_job(fcinfo, &job);
	}
	return (Datum) 0;
}
