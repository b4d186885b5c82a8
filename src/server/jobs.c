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

/* Beyond this many, the jobs that were tried longest ago are forgotten. */
#define MAX_JOBS 256

/* So many setbacks in a row are logged; then that many times as many, up to every LOG_EVERY. */
#define LOG_AFTER 4
#define LOG_EVERY 1024

typedef struct JobKey
{
	Oid database;
	Oid relid;
	NameData name;
} JobKey;

typedef struct Job
{
	JobKey key;
	CedSetback setback;
	int64 attempts;
	TimestampTz since;
	TimestampTz last_attempt;
	double tried_at; /* by ced_clock() */
	char reason[256];
} Job;

static double
last_tried(const void *job)
{
	return ((const Job *) job)->tried_at;
}

static CedSharedHash jobs = {.key_size = sizeof(JobKey),
							 .entry_size = sizeof(Job),
							 .capacity = MAX_JOBS,
							 .last_use = last_tried};

void
ced_jobs_init(void)
{
	ced_shared_request_hash("ced_fdw jobs", &jobs);
}

static JobKey
key_of(Oid database, const char *name, Oid relid)
{
	JobKey key = {.database = database, .relid = relid};

	namestrcpy(&key.name, name);
	return key;
}

/* Workers report between their transactions, and a table's name takes one. */
static void
describe_job(const JobKey *job, char *to, size_t size)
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
	JobKey key = key_of(database, name, relid);
	Job copy;
	int length = pg_mbcliplen(reason, (int) strlen(reason), sizeof(copy.reason) - 1);
	char description[4 * NAMEDATALEN];
	Job *job = ced_shared_hash_enter(&jobs, &key);

	job->setback = setback;
	job->last_attempt = GetCurrentTimestamp();
	if (job->attempts++ == 0)
		job->since = job->last_attempt;
	job->tried_at = ced_clock();
	strlcpy(job->reason, reason, length + 1);
	copy = *job;
	LWLockRelease(jobs.lock);

	if (!is_worth_logging(copy.attempts))
		return;
	describe_job(&key, description, sizeof(description));
	ereport(setback == CED_FAILED ? WARNING : LOG,
			errmsg("ced_fdw job %s has %s %lld times in a row", description,
				   setback == CED_FAILED ? "failed" : "been put off", (long long) copy.attempts),
			errdetail("The last reason was: %s.", copy.reason));
}

void
ced_job_working(const char *name, Oid relid, const char *rest)
{
	JobKey key = key_of(MyDatabaseId, name, relid);
	Job *job = ced_shared_hash_enter(&jobs, &key);

	job->last_attempt = GetCurrentTimestamp();
	if (job->attempts > 0 || job->since == 0)
		job->since = job->last_attempt;
	job->setback = CED_PUT_OFF;
	job->attempts = 0;
	job->tried_at = ced_clock();
	strlcpy(job->reason, rest, sizeof(job->reason));
	LWLockRelease(jobs.lock);
}

void
ced_job_succeeded(Oid database, const char *name, Oid relid)
{
	JobKey key = key_of(database, name, relid);
	char description[4 * NAMEDATALEN];
	const Job *job;
	int64 attempts;

	LWLockAcquire(jobs.lock, LW_EXCLUSIVE);
	job = hash_search(jobs.entries, &key, HASH_REMOVE, NULL);
	attempts = job != NULL ? job->attempts : 0;
	LWLockRelease(jobs.lock);

	if (attempts < LOG_AFTER)
		return;
	describe_job(&key, description, sizeof(description));
	ereport(LOG, errmsg("ced_fdw job %s works again", description));
}

bool
ced_job_is_working(const char *name, Oid relid)
{
	JobKey key = key_of(MyDatabaseId, name, relid);
	Job job;

	ced_shared_hash_get(&jobs, &key, &job);
	return job.attempts == 0 && job.since != 0;
}

bool
ced_job_is_troubled(const char *name, Oid relid)
{
	JobKey key = key_of(MyDatabaseId, name, relid);
	Job job;

	ced_shared_hash_get(&jobs, &key, &job);
	return job.attempts > 0;
}

/*
 * A failure's message can quote a table's values, so it is for those who may read them.  That
 * of a refresh can quote whatever the rollup's owner may read.
 */
static bool
may_read_reason(const Job *job)
{
	if (!OidIsValid(job->key.relid))
		return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	if (job->setback == CED_PUT_OFF)
		return true;
	if (strcmp(NameStr(job->key.name), "refresh") == 0)
		return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) ||
			   (get_rel_name(job->key.relid) != NULL && ced_owns_relation(job->key.relid));
	return ced_may_read_table(job->key.relid);
}

static void
return_job(FunctionCallInfo fcinfo, const Job *job)
{
	bool of_table = OidIsValid(job->key.relid);
	bool nulls[7] = {[0] = !of_table, [6] = !may_read_reason(job)};
	Datum values[7] = {ObjectIdGetDatum(job->key.relid),
					   CStringGetTextDatum(NameStr(job->key.name)),
					   CStringGetTextDatum(job->attempts == 0			? "working"
										   : job->setback == CED_FAILED ? "failing"
																		: "put off"),
					   Int64GetDatum(job->attempts),
					   TimestampTzGetDatum(job->since),
					   TimestampTzGetDatum(job->last_attempt),
					   CStringGetTextDatum(job->reason)};

	/* Superusers pass the check of privileges even for a table that is gone. */
	if (!of_table || (ced_may_watch_table(job->key.relid) && get_rel_name(job->key.relid) != NULL))
		ced_return_row(fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(ced_jobs);

Datum
ced_jobs(PG_FUNCTION_ARGS)
{
	Job *copies = palloc(MAX_JOBS * sizeof(Job));
	HASH_SEQ_STATUS scan;
	const Job *job;
	int count = 0;

	InitMaterializedSRF(fcinfo, 0);
	LWLockAcquire(jobs.lock, LW_SHARED);
	for (hash_seq_init(&scan, jobs.entries); (job = hash_seq_search(&scan)) != NULL;)
		if (job->key.database == MyDatabaseId)
			copies[count++] = *job;
	LWLockRelease(jobs.lock);
	for (int i = 0; i < count; i++)
		return_job(fcinfo, &copies[i]);
	return (Datum) 0;
}
