/*
 * extension.c
 *		Notices SQL objects of another version, and updates them.
 *
 * The first background worker that comes to a database updates it.  A session
 * waits for that as it connects, the one moment at which it holds neither a lock
 * that the update needs nor a snapshot that would miss its rows.  Later it gets
 * an error instead.  See docs/upgrade.md.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "server/agenda.h"
#include "server/clock.h"
#include "server/extension.h"
#include "server/jobs.h"
#include "server/sql.h"

#define WAIT_SECONDS 20
#define POLL_MS 20

/* Long enough for autovacuum to give way, which it does after deadlock_timeout */
#define LOCK_TIMEOUT "2s"

typedef struct Installed
{
	Oid oid; /* InvalidOid if there is no extension */
	Oid owner;
	const char *version;
	bool committed;
} Installed;

/* The objects have been found to be ours, which lasts as long as their schema. */
static bool known_current = false;

/* A NULL snapshot is the catalog's. */
static Installed
read_installed(Snapshot snapshot)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	Installed installed = {0};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("ced_fdw"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, snapshot, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_extension form = (Form_pg_extension) GETSTRUCT(tuple);
		bool isnull;
		Datum version =
			heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull);

		Assert(!isnull);
		installed = (Installed){
			form->oid, form->extowner, TextDatumGetCString(version),
			!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data))};
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return installed;
}

static bool
is_other(Installed installed)
{
	return OidIsValid(installed.oid) && strcmp(installed.version, CED_VERSION) != 0;
}

bool
ced_extension_is_outdated(void)
{
	return is_other(read_installed(NULL));
}

Oid
ced_extension_owner(void)
{
	return read_installed(NULL).owner;
}

bool
ced_extension_is_stuck(void)
{
	return ced_job_is_troubled(CED_UPDATE_JOB, InvalidOid);
}

/* Any worker would do.  The sweep's is soonest free, and being overdue puts this database first. */
static void
ask_for_update(void)
{
	ced_agenda_add(MyDatabaseId, CED_TASK_SWEEP, PG_INT32_MIN);
}

static void
report_other_version(const char *version)
{
	const char *hint = "It is updated in the background. Try again in a moment.";

	if (RecoveryInProgress())
		hint = "Give the primary and this standby the same release of ced_fdw.";
	else if (ced_extension_is_stuck())
		hint =
			"Its update will be tried again. See ced.jobs and the server's log for what is in its way.";
	else
		ask_for_update();
	ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW),
			errmsg("extension \"ced_fdw\" has version %s, but its library needs version %s",
				   version, CED_VERSION),
			errhint("%s", hint));
}

void
ced_extension_check(void)
{
	Installed installed;

	/* pg_upgrade copies the objects as they are, and uses none. */
	if (known_current || IsBinaryUpgrade)
		return;
	installed = read_installed(NULL);
	if (creating_extension && CurrentExtensionObject == installed.oid)
		return;

	/* A snapshot from before the update would miss the rows that it wrote. */
	if (!is_other(installed) && ActiveSnapshotSet())
		installed = read_installed(GetActiveSnapshot());
	if (is_other(installed))
		report_other_version(installed.version);
	known_current = installed.committed;
}

static void
set_local(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_OVERRIDE, GUC_ACTION_LOCAL, true, 0,
							 false);
}

bool
ced_extension_update(void)
{
	Installed installed;
	LOCKTAG tag;
	Oid user;
	int security;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, read_installed(NULL).oid, 0);
	if (LockAcquire(&tag, ShareUpdateExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	installed = read_installed(NULL);
	if (!is_other(installed))
		return true;

	/* Users' event triggers are about users' commands, and would run here as a superuser. */
	set_local("session_replication_role", "replica");
	set_local("lock_timeout", LOCK_TIMEOUT);

	/* New objects get the owner of the old ones, if that role still may create them. */
	GetUserIdAndSecContext(&user, &security);
	if (superuser_arg(installed.owner))
		SetUserIdAndSecContext(installed.owner, security | SECURITY_LOCAL_USERID_CHANGE);
	ced_run_sql("ALTER EXTENSION ced_fdw UPDATE TO '" CED_VERSION "'", 0, NULL, NULL, NULL);
	SetUserIdAndSecContext(user, security);
	ereport(LOG, errmsg("updated extension \"ced_fdw\" in database \"%s\" from version %s to %s",
						get_database_name(MyDatabaseId), installed.version, CED_VERSION));
	return true;
}

static void
wait_for_update(void)
{
	double deadline = ced_clock() + WAIT_SECONDS;

	ask_for_update();
	while (ced_extension_is_outdated() && !ced_extension_is_stuck())
	{
		/* This spares later sessions the wait. */
		if (ced_clock() > deadline)
			ced_job_setback(MyDatabaseId, CED_UPDATE_JOB, InvalidOid, CED_PUT_OFF,
							"no background worker has finished it yet");
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS,
						 ced_wait_event("CedLauncher"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		InvalidateCatalogSnapshot();
	}
}

/* Connecting is a transaction, and the only one that ends before normal processing begins. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && IsInitProcessingMode() && MyBackendType == B_BACKEND &&
		OidIsValid(MyDatabaseId) && !IsBinaryUpgrade && !RecoveryInProgress() &&
		ced_extension_is_outdated() && !ced_extension_is_stuck())
		wait_for_update();
}

static void
forget_version(Datum arg, int cache, uint32 hash)
{
	known_current = false;
}

void
ced_extension_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	CacheRegisterSyscacheCallback(NAMESPACEOID, forget_version, 0);
}
