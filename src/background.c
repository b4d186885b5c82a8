/*
 * background.c
 *		The launcher, its agenda, and what all the workers share.
 *
 * The agenda lists which task is due in which database.  The launcher sleeps
 * until something is due, and runs at most one worker for each kind of task, so
 * a silent cloud cannot hold up compaction.  The agenda is only a hint: each
 * task finds its work in the manifest, and every database is visited at start
 * and once an hour.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "background.h"
#include "compat.h"
#include "settings.h"
#include "shared.h"

#define AGENDA_SIZE 1024
#define NEVER DT_NOEND
#define ROUND_MS (3600 * 1000)
#define RETRY_MS 10000	 /* after a worker failed or could not start */
#define EVICTION_MS 2000 /* until the command that evicted us has its lock */
#define SETTLE_MS 500	 /* from a transaction's end to sweeping and uploading */

typedef struct Appointment
{
	Oid database;
	CedTask task;
	TimestampTz due;
	TimestampTz retry; /* set while a worker has not reported success */
	TimestampTz not_before;
} Appointment;

typedef struct Agenda
{
	slock_t mutex;
	Latch *launcher;
	bool database_dropped;
	pid_t worker_pids[CED_NUM_TASKS];
	Oid worker_databases[CED_NUM_TASKS];
	int count;
	Appointment items[AGENDA_SIZE];
} Agenda;

static const struct
{
	const char *type;
	const char *function;
} tasks[CED_NUM_TASKS] = {
	[CED_TASK_MAINTAIN] = {"ced_fdw maintenance", "ced_maintain_main"},
	[CED_TASK_SWEEP] = {"ced_fdw sweep", "ced_sweep_main"},
	[CED_TASK_PIPE] = {"ced_fdw pipe", "ced_pipe_main"},
};

static Agenda *agenda;
static void (*launcher_idle)(void);
static bool requested_at_end[CED_NUM_TASKS];
static bool dropped_at_end;

PGDLLEXPORT void ced_launcher_main(Datum argument);

/* The caller holds the mutex.  NULL if the agenda is full. */
static Appointment *
find_appointment(Oid database, CedTask task)
{
	for (int i = 0; i < agenda->count; i++)
		if (agenda->items[i].database == database && agenda->items[i].task == task)
			return &agenda->items[i];
	if (agenda->count == AGENDA_SIZE)
		return NULL;
	agenda->items[agenda->count] = (Appointment){database, task, NEVER, NEVER, 0};
	return &agenda->items[agenda->count++];
}

static void
request(Oid database, CedTask task, int delay)
{
	TimestampTz due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay);
	Appointment *item;
	Latch *wake = NULL;

	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(database, task);
	if (item != NULL && due < item->due)
	{
		item->due = due;
		wake = agenda->launcher;
	}
	SpinLockRelease(&agenda->mutex);
	if (wake != NULL)
		SetLatch(wake);
}

void
ced_background_request(CedTask task, int delay)
{
	request(MyDatabaseId, task, delay);
}

void
ced_background_request_at_end(CedTask task)
{
	requested_at_end[task] = true;
}

void
ced_background_database_dropped(void)
{
	dropped_at_end = true;
}

static void
announce_dropped_database(void)
{
	Latch *wake;

	SpinLockAcquire(&agenda->mutex);
	agenda->database_dropped = true;
	wake = agenda->launcher;
	SpinLockRelease(&agenda->mutex);
	if (wake != NULL)
		SetLatch(wake);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	if (dropped_at_end)
		announce_dropped_database();
	dropped_at_end = false;
	for (int task = 0; task < CED_NUM_TASKS; task++)
		if (requested_at_end[task])
		{
			requested_at_end[task] = false;
			ced_background_request(task,
								   task == CED_TASK_MAINTAIN ? ced_maintenance_delay : SETTLE_MS);
		}
}

void
ced_background_evict(Oid database)
{
	TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), EVICTION_MS);

	for (int task = 0; task < CED_NUM_TASKS; task++)
	{
		Appointment *item;
		pid_t pid;

		SpinLockAcquire(&agenda->mutex);
		item = find_appointment(database, task);
		if (item != NULL)
			item->not_before = until;
		pid = agenda->worker_databases[task] == database ? agenda->worker_pids[task] : 0;
		SpinLockRelease(&agenda->mutex);
		if (pid != 0)
			kill(pid, SIGTERM);
	}
}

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
	ced_shared_request("ced_fdw agenda", sizeof(Agenda), &agenda);
	RegisterXactCallback(at_transaction_end, NULL);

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

static void
set_worker(CedTask task, Oid database, pid_t pid)
{
	SpinLockAcquire(&agenda->mutex);
	agenda->worker_databases[task] = database;
	agenda->worker_pids[task] = pid;
	SpinLockRelease(&agenda->mutex);
}

static void
forget_worker(int code, Datum task)
{
	set_worker(DatumGetInt32(task), InvalidOid, 0);
}

/* An eviction cannot signal a worker that was launched but had yet to give its pid. */
static bool
is_kept_out(Oid database, CedTask task)
{
	TimestampTz now = GetCurrentTimestamp();
	Appointment *item;
	bool kept_out;

	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(database, task);
	kept_out = item != NULL && item->not_before > now;
	if (kept_out)
		item->due = now;
	SpinLockRelease(&agenda->mutex);
	return kept_out;
}

void
ced_background_run(CedTask task, Datum argument, void (*work)(void))
{
	Appointment *item;

	before_shmem_exit(forget_worker, Int32GetDatum(task));
	set_worker(task, DatumGetObjectId(argument), MyProcPid);
	if (is_kept_out(DatumGetObjectId(argument), task))
		return;
	start_process(DatumGetObjectId(argument));
	work();

	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(MyDatabaseId, task);
	if (item != NULL)
		item->retry = NEVER;
	SpinLockRelease(&agenda->mutex);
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

/*
 * Takes the most overdue appointment for a task, and returns its database.  If
 * none is due, lowers "wake" to when one will be.
 */
static Oid
take_appointment(CedTask task, TimestampTz now, TimestampTz *wake)
{
	Appointment *first = NULL;
	TimestampTz first_due = NEVER;
	Oid database = InvalidOid;

	SpinLockAcquire(&agenda->mutex);
	for (int i = 0; i < agenda->count; i++)
	{
		Appointment *item = &agenda->items[i];
		TimestampTz due = Max(Min(item->due, item->retry), item->not_before);

		if (due == NEVER && item->not_before < now)
			agenda->items[i--] = agenda->items[--agenda->count];
		else if (item->task == task && due < first_due)
		{
			first = item;
			first_due = due;
		}
	}
	if (first != NULL && first_due <= now)
	{
		database = first->database;
		first->due = NEVER;
		first->retry = TimestampTzPlusMilliseconds(now, RETRY_MS);
	}
	else
		*wake = Min(*wake, first_due);
	SpinLockRelease(&agenda->mutex);
	return database;
}

static void
cancel_appointment(Oid database, CedTask task)
{
	Appointment *item;

	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(database, task);
	if (item != NULL)
		item->due = item->retry = NEVER;
	SpinLockRelease(&agenda->mutex);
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
		   OidIsValid(database = take_appointment(task, GetCurrentTimestamp(), wake)))
	{
		List *databases = NIL;

		worker.bgw_main_arg = ObjectIdGetDatum(database);
		worker.bgw_notify_pid = MyProcPid;
		if (ced_background_step(list_databases, &databases) == 0 &&
			!list_member_oid(databases, database))
			cancel_appointment(database, task);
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
			request(lfirst_oid(cell), task, 0);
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
		bool dropped;
		TimestampTz wake;

		SpinLockAcquire(&agenda->mutex);
		agenda->launcher = MyLatch;
		dropped = agenda->database_dropped;
		agenda->database_dropped = false;
		SpinLockRelease(&agenda->mutex);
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
