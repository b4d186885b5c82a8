/*
 * background.c
 *		The launcher, and what all the workers share.
 *
 * The launcher sleeps until something on the agenda is due, and runs one worker
 * for each kind of task, so a silent cloud cannot hold up compaction.  workers.c
 * says how a worker with a slow job is replaced.
 * Every database is also visited at start and once an hour.
 */
#include "postgres.h"

#include <math.h>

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

#include "compat.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/extension.h"
#include "server/jobs.h"
#include "server/settings.h"
#include "server/workers.h"

#define ROUND_MS (3600 * 1000)
#define WATCH_MS 2000
#define SLOT_MS 250	  /* until a worker slot is asked for again */
#define PLACE_MS 2000 /* likewise for the place of a slow job */
#define REFRESH_DELAYS 5
#define MAX_REFRESH_MS 30000
#define SETTLE_MS 500 /* from a transaction's end to sweeping and uploading */

/* In place of a SQLSTATE, for a job that another worker reports on */
#define HAD_ITS_TURN (-1)

static const struct
{
	const char *type;
	const char *function;
	bool is_shared; /* its jobs may run side by side.  The others limit their own turns. */
} tasks[CED_NUM_TASKS] = {
	[CED_TASK_MAINTAIN] = {"ced_fdw maintenance", "ced_maintain_main", true},
	[CED_TASK_SWEEP] = {"ced_fdw sweep", "ced_sweep_main"},
	[CED_TASK_UPLOAD] = {"ced_fdw archiver", "ced_uploader_main"},
	[CED_TASK_REFRESH] = {"ced_fdw rollups", "ced_refresher_main", true},
	[CED_TASK_ARCHIVE] = {"ced_fdw archiver", "ced_archiver_main"},
};

static void (*launcher_idle)(void);
static CedUrgency (*launcher_urgency)(void);
static bool requested_at_end[CED_NUM_TASKS];
static bool dropped_at_end;

/* This worker's task if that is shared, or else CED_NUM_TASKS */
static CedTask shared_task = CED_NUM_TASKS;

/* Of the last step that failed */
static char step_error[1024];

PGDLLEXPORT void ced_launcher_main(Datum argument);

void
ced_background_request(CedTask task, int delay)
{
	ced_agenda_add(MyDatabaseId, task, delay);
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

/* Each refresh computes the open windows again, so it comes less often than a merge. */
static int
delay_of(CedTask task)
{
	if (task == CED_TASK_REFRESH)
		return REFRESH_DELAYS * Min(ced_maintenance_delay, MAX_REFRESH_MS / REFRESH_DELAYS);
	if (task == CED_TASK_ARCHIVE)
		return ced_archive_delay;
	return task == CED_TASK_MAINTAIN ? ced_maintenance_delay : SETTLE_MS;
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	if (dropped_at_end)
		ced_agenda_database_dropped();
	dropped_at_end = false;
	for (int task = 0; task < CED_NUM_TASKS; task++)
		if (requested_at_end[task])
		{
			requested_at_end[task] = false;
			ced_background_request(task, delay_of(task));
		}
}

void
ced_background_evict(Oid database)
{
	ced_agenda_evict(database);
	ced_workers_end(database);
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
ced_background_init(void (*idle)(void), CedUrgency (*urgency)(void))
{
	BackgroundWorker launcher = describe_worker("ced_fdw launcher", "ced_launcher_main", 5);

	launcher_idle = idle;
	launcher_urgency = urgency;
	ced_agenda_init();
	ced_workers_init();
	ced_jobs_init();
	ced_extension_init();
	RegisterXactCallback(at_transaction_end, NULL);

	/* Under pg_upgrade the manifest is not there yet, and every file would look dead. */
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

bool
ced_background_put_off(int sqlstate)
{
	return sqlstate == ERRCODE_LOCK_NOT_AVAILABLE ||
		   sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE || sqlstate == HAD_ITS_TURN;
}

/* For a PG_CATCH block.  Returns the SQLSTATE. */
static int
absorb_error(void)
{
	ErrorData *error = CopyErrorData();
	int sqlstate = error->sqlerrcode;

	strlcpy(step_error, error->message != NULL ? error->message : "", sizeof(step_error));
	FreeErrorData(error);
	if (!ced_background_put_off(sqlstate))
		EmitErrorReport();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	return sqlstate;
}

int
ced_background_step(void (*step)(void *), void *argument)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile int sqlstate = 0;

	Assert(!IsTransactionOrTransactionBlock());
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
		sqlstate = absorb_error();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return sqlstate;
}

void
ced_background_report(const char *job, Oid relid, int sqlstate)
{
	if (sqlstate == 0)
		ced_job_succeeded(MyDatabaseId, job, relid);
	else if (sqlstate != HAD_ITS_TURN)
		ced_job_setback(MyDatabaseId, job, relid,
						ced_background_put_off(sqlstate) ? CED_PUT_OFF : CED_FAILED, step_error);
}

int
ced_background_turn(const char *job, Oid relid, void (*step)(void *), void *argument)
{
	int sqlstate;

	if (shared_task == CED_NUM_TASKS)
		return ced_background_step(step, argument);
	if (ced_worker_is_aside())
		proc_exit(0);
	switch (ced_worker_begin_job(job, relid))
	{
		case CED_TURN_HAD:
			return HAD_ITS_TURN;
		case CED_TURN_AWAITED:
			strlcpy(step_error, "it is slow, and waits for other slow jobs", sizeof(step_error));
			ced_background_request(shared_task, PLACE_MS);
			return ERRCODE_LOCK_NOT_AVAILABLE;
		case CED_TURN_TAKEN:
			break;
	}
	sqlstate = ced_background_step(step, argument);
	ced_worker_end_job();
	return sqlstate;
}

int
ced_background_job(const char *job, Oid relid, void (*step)(void *), void *argument)
{
	int sqlstate = ced_background_turn(job, relid, step, argument);

	ced_background_report(job, relid, sqlstate);
	return sqlstate;
}

static void
override_setting(const char *name, const char *value)
{
	if (GetConfigOption(name, true, false) != NULL)
		SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

/* The defaults of the cluster, the database and the superuser are meant for sessions. */
static void
start_process(Oid database)
{
	static const char *const overrides[][2] = {{"role", "none"},
											   {"default_transaction_isolation", "read committed"},
											   {"default_transaction_read_only", "off"},
											   {"synchronous_commit", "local"},
											   {"search_path", "pg_catalog"},
											   {"exit_on_error", "off"},
											   {"statement_timeout", "0"},
											   {"lock_timeout", "100ms"}};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/* Connecting is a transaction too. */
	override_setting("transaction_timeout", "0");
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	for (size_t i = 0; i < lengthof(overrides); i++)
		override_setting(overrides[i][0], overrides[i][1]);
}

static void
report_early_end(int code, Datum task)
{
	if (code != 0 && !ced_worker_is_interrupted())
		ced_job_setback(DatumGetObjectId(MyBgworkerEntry->bgw_main_arg),
						tasks[DatumGetInt32(task)].type, InvalidOid, CED_FAILED,
						"the worker was ended before it had finished");
}

static void
request_every_task(Oid database)
{
	for (int task = 0; task < CED_NUM_TASKS; task++)
		ced_agenda_add(database, task, 0);
}

static void
read_outdated(void *outdated)
{
	*(bool *) outdated = ced_extension_is_outdated();
}

static void
update_extension(void *updated)
{
	*(bool *) updated = ced_extension_update();
}

/*
 * Returns whether the SQL objects are fit for work.  If not, the agenda brings the
 * task back.  Only one kind of worker repeats an update that has failed.
 */
static bool
bring_up_to_date(CedTask task)
{
	bool outdated = true;
	bool updated = false;
	int sqlstate = 0;

	if (ced_background_step(read_outdated, &outdated) != 0)
		return false;
	if (outdated)
	{
		if (task != CED_TASK_SWEEP && ced_extension_is_stuck())
			return false;
		sqlstate = ced_background_step(update_extension, &updated);
		if (sqlstate == 0 && !updated)
			return false;
		if (sqlstate == 0)
			request_every_task(MyDatabaseId);
	}
	ced_background_report(CED_UPDATE_JOB, InvalidOid, sqlstate);
	return sqlstate == 0;
}

void
ced_background_run(CedTask task, Datum argument, void (*work)(void))
{
	if (!ced_worker_enter(DatumGetObjectId(argument), task) ||
		!ced_agenda_begin(DatumGetObjectId(argument), task))
		return;
	before_shmem_exit(report_early_end, Int32GetDatum(task));
	start_process(DatumGetObjectId(argument));
	if (!bring_up_to_date(task))
		return;
	if (tasks[task].is_shared)
		shared_task = task;
	work();
	if (ced_worker_is_aside())
		return;
	ced_worker_end_round();
	ced_agenda_done(MyDatabaseId, task);
	ced_job_succeeded(MyDatabaseId, tasks[task].type, InvalidOid);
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

		if (!connectable_only ||
			(database->datallowconn && database->datconnlimit != CED_INVALID_DATABASE))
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

static void
await_slot(Oid database, CedTask task)
{
	ced_agenda_add(database, task, SLOT_MS);
	if (!ced_workers_free_slot())
		ced_job_setback(database, tasks[task].type, InvalidOid, CED_PUT_OFF,
						"all of max_worker_processes are in use");
}

/* Whether a task's worker is still the one to do its jobs */
static bool
is_on_duty(BackgroundWorkerHandle *worker, CedTask task, double *wake)
{
	pid_t pid;
	BgwHandleStatus status = GetBackgroundWorkerPid(worker, &pid);

	if (status == BGWH_STARTED && tasks[task].is_shared)
		return !ced_workers_set_aside(pid, wake);
	return status != BGWH_STOPPED;
}

/* Starts the task's next worker, if one is due. */
static BackgroundWorkerHandle *
launch(CedTask task, double *wake)
{
	BackgroundWorkerHandle *handle = NULL;
	Oid database;

	while (handle == NULL && OidIsValid(database = ced_agenda_take(&task, ced_clock(), wake)))
	{
		BackgroundWorker worker =
			describe_worker(tasks[task].type, tasks[task].function, BGW_NEVER_RESTART);
		List *databases = NIL;

		worker.bgw_main_arg = ObjectIdGetDatum(database);
		worker.bgw_notify_pid = MyProcPid;
		if (ced_background_step(list_databases, &databases) == 0 &&
			!list_member_oid(databases, database))
			ced_agenda_cancel(database, task);
		else if (!RegisterDynamicBackgroundWorker(&worker, &handle))
			await_slot(database, task);
		list_free(databases);
	}
	return handle;
}

static void
request_everything(void)
{
	List *databases = NIL;

	ced_background_step(list_databases, &databases);
	foreach_oid(database, databases)
		request_every_task(database);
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
	int last_launched = CED_NUM_TASKS - 1;
	double next_round = 0;
	int delay_in_force = ced_maintenance_delay;
	int archive_delay_in_force = ced_archive_delay;

	start_process(InvalidOid);
	MemoryContextSwitchTo(TopMemoryContext);
	for (;;)
	{
		bool round = ced_clock() >= next_round || delay_in_force != ced_maintenance_delay ||
					 archive_delay_in_force != ced_archive_delay;
		bool dropped = ced_agenda_listen();
		double wake;

		if (round || dropped || launcher_urgency() == CED_DUE)
			ced_background_step(run_idle, NULL);
		if (round)
		{
			delay_in_force = ced_maintenance_delay;
			archive_delay_in_force = ced_archive_delay;
			next_round = ced_clock() + ROUND_MS * 1e-3;
			request_everything();
		}

		wake = launcher_urgency() == CED_AT_REST ? next_round : ced_clock() + WATCH_MS * 1e-3;

		/* Where slots are scarce, the tasks take turns. */
		for (int i = 0, first = last_launched + 1; i < CED_NUM_TASKS; i++)
		{
			CedTask task = (first + i) % CED_NUM_TASKS;

			if (ced_task_worker(task) != (CedTask) task ||
				(workers[task] != NULL && is_on_duty(workers[task], task, &wake)))
				continue;
			if (workers[task] != NULL)
				pfree(workers[task]);
			workers[task] = launch(task, &wake);
			if (workers[task] != NULL)
				last_launched = task;
		}

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (long) ceil(Max(wake - ced_clock(), 0) * 1e3),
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
