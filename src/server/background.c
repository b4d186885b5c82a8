/*
 * background.c
 *		The launcher, and what all the workers share.
 *
 * The launcher sleeps until something on the agenda is due, and runs at most one
 * worker for each kind of task, so a silent cloud cannot hold up compaction.
 * Every database is also visited at start and once an hour.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "server/agenda.h"
#include "server/settings.h"

#define ROUND_MS (3600 * 1000)

static const struct
{
	const char *type;
	const char *function;
} tasks[CED_NUM_TASKS] = {
	[CED_TASK_MAINTAIN] = {"ced_fdw maintenance", "ced_maintain_main"},
	[CED_TASK_SWEEP] = {"ced_fdw sweep", "ced_sweep_main"},
	[CED_TASK_UPLOAD] = {"ced_fdw pipe", "ced_uploader_main"},
};

static void (*launcher_idle)(void);

PGDLLEXPORT void ced_launcher_main(Datum argument);

static BackgroundWorker
describe_worker(const char *type, const char *function, int restart_seconds)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = restart_seconds,
							   .bgw_library_name = "$libdir/ced_fdw"};

	strlcpy(worker.bgw_name, type, sizeof(worker.bgw_name));
	strlcpy(worker.bgw_type, type, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_function_name, function, sizeof(worker.bgw_function_name));
	return worker;
}

void
ced_background_init(void (*idle)(void))
{
	BackgroundWorker launcher = describe_worker("ced_fdw launcher", "ced_launcher_main", 5);

	launcher_idle = idle;
	ced_agenda_init();

	/* Under pg_upgrade the manifest is not there yet, and every file would look dead. */
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

int
ced_background_step(void (*step)(void *), void *argument)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile int sqlstate = 0;

	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		PushActiveSnapshot(GetTransactionSnapshot());
		step(argument);
		if (ActiveSnapshotSet())
			PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(caller);
		sqlstate = geterrcode();
		if (sqlstate != ERRCODE_LOCK_NOT_AVAILABLE && sqlstate != ERRCODE_T_R_SERIALIZATION_FAILURE)
			EmitErrorReport();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return sqlstate;
}

static void
start_process(Oid database)
{
	/* Whatever the database's defaults say, a worker writes, and never waits long for a lock. */
	static const char *const overrides[][2] = {{"default_transaction_isolation", "read committed"},
											   {"default_transaction_read_only", "off"},
											   {"synchronous_commit", "local"},
											   {"search_path", "pg_catalog"},
											   {"lock_timeout", "100ms"}};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	for (size_t i = 0; i < lengthof(overrides); i++)
		SetConfigOption(overrides[i][0], overrides[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

void
ced_background_run(CedTask task, Datum argument, void (*work)(void))
{
	if (!ced_agenda_begin(DatumGetObjectId(argument), task))
		return;
	start_process(DatumGetObjectId(argument));
	work();
	ced_agenda_done(MyDatabaseId, task);
}

static List *
read_databases(bool connectable_only)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	List *databases = NIL;
	TableScanDesc scan;
	HeapTuple tuple;

	InvalidateCatalogSnapshot();
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (!connectable_only || (database->datallowconn && !database_is_invalid_form(database)))
			databases = lappend_oid(databases, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return databases;
}

List *
ced_background_dropped_databases(List *oids)
{
	return list_difference_oid(oids, read_databases(false));
}

/* Sets *arg to the databases that take connections, in a list that outlives the step. */
static void
list_databases(void *arg)
{
	List *databases = read_databases(true);

	MemoryContextSwitchTo(TopMemoryContext);
	*(List **) arg = list_copy(databases);
}

/* Starts the task's next worker, if one is due. */
static BackgroundWorkerHandle *
launch(CedTask task, TimestampTz *wake)
{
	BackgroundWorker worker =
		describe_worker(tasks[task].type, tasks[task].function, BGW_NEVER_RESTART);
	BackgroundWorkerHandle *handle = NULL;
	Oid database;

	while (handle == NULL &&
		   OidIsValid(database = ced_agenda_take(task, GetCurrentTimestamp(), wake)))
	{
		List *databases = NIL;

		worker.bgw_main_arg = ObjectIdGetDatum(database);
		worker.bgw_notify_pid = MyProcPid;
		if (ced_background_step(list_databases, &databases) == 0 &&
			!list_member_oid(databases, database))
			ced_agenda_cancel(database, task);
		else if (!RegisterDynamicBackgroundWorker(&worker, &handle))
			ereport(LOG, errmsg("could not start a worker for %s", tasks[task].type),
					errhint("Raise max_worker_processes if this happens often."));
		list_free(databases);
	}
	return handle;
}

static void
request_everything(void)
{
	List *databases = NIL;
	ListCell *cell;

	ced_background_step(list_databases, &databases);
	foreach(cell, databases)
		for (int task = 0; task < CED_NUM_TASKS; task++)
			ced_agenda_add(lfirst_oid(cell), task, 0);
	list_free(databases);
}

static void
run_idle(void *arg)
{
	launcher_idle();
}

void
ced_launcher_main(Datum argument)
{
	BackgroundWorkerHandle *workers[CED_NUM_TASKS] = {NULL};
	TimestampTz next_round = 0;
	int delay_in_force = ced_maintenance_delay;
	int cache_size_in_force = ced_cache_size;

	start_process(InvalidOid);
	MemoryContextSwitchTo(TopMemoryContext);
	for (;;)
	{
		bool round = GetCurrentTimestamp() >= next_round || delay_in_force != ced_maintenance_delay;
		bool dropped = ced_agenda_listen();
		TimestampTz wake;

		if (round || dropped || cache_size_in_force != ced_cache_size)
			ced_background_step(run_idle, NULL);
		cache_size_in_force = ced_cache_size;
		if (round)
		{
			delay_in_force = ced_maintenance_delay;
			next_round = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ROUND_MS);
			request_everything();
		}

		wake = next_round;
		for (int task = 0; task < CED_NUM_TASKS; task++)
		{
			pid_t pid;

			if (workers[task] != NULL &&
				GetBackgroundWorkerPid(workers[task], &pid) != BGWH_STOPPED)
				continue;
			if (workers[task] != NULL)
				pfree(workers[task]);
			workers[task] = launch(task, &wake);
		}

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), wake),
						 ced_wait_event("CedLauncher"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}
}
