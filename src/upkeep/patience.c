/*
 * patience.c
 *		Decides how long a background job queues for the writer lock.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "server/background.h"
#include "server/jobs.h"
#include "store/lock.h"
#include "upkeep/patience.h"

#define MAX_PATIENCE_MS 30000

typedef struct Attempt
{
	Oid relid;
	long patience; /* ms */
	void (*step)(void *);
	void *argument;
} Attempt;

/* Whether the lock is held by a prepared transaction, or by one that began before "time". */
static bool
has_holder_from_before(Oid relid, TimestampTz time)
{
	Oid types[] = {OIDOID, OIDOID, TIMESTAMPTZOID};
	Datum values[] = {ObjectIdGetDatum(MyDatabaseId), ObjectIdGetDatum(relid),
					  TimestampTzGetDatum(time)};
	bool found;

	SPI_connect();
	if (SPI_execute_with_args("SELECT FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
							  "WHERE classid = 'pg_foreign_table'::regclass AND database = $1 "
							  "AND objid = $2 AND granted AND (pid IS NULL OR xact_start < $3)",
							  lengthof(types), types, values, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not list the holders of a writer lock");
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/* No other lock is held during the wait, so it cannot make a writer's DDL deadlock. */
static void
lock_then_step(void *arg)
{
	const Attempt *attempt = arg;
	TimestampTz start = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), -attempt->patience);
	int level = NewGUCNestLevel();

	if (attempt->patience > 0 && !has_holder_from_before(attempt->relid, start))
		set_config_option("lock_timeout", psprintf("%ld", attempt->patience), PGC_SUSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	ced_lock_writers(attempt->relid, ExclusiveLock, true);
	AtEOXact_GUC(true, level);

	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	attempt->step(attempt->argument);
}

int
ced_patient_step(const char *job, Oid relid, void (*step)(void *), void *argument)
{
	int sqlstate = ced_background_step(step, argument);
	Attempt attempt = {relid, 0, step, argument};
	TimestampTz since;

	if (!ced_background_put_off(sqlstate))
		return sqlstate;
	since = ced_job_troubled_since(MyDatabaseId, job, relid);
	if (since != DT_NOEND)
		attempt.patience =
			Min(TimestampDifferenceMilliseconds(since, GetCurrentTimestamp()), MAX_PATIENCE_MS);
	return ced_background_step(lock_then_step, &attempt);
}
