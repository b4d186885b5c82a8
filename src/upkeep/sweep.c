/*
 * sweep.c
 *		The only code that unlinks finished segment files.
 *
 * A file may go when the transaction that wrote it has ended, and no manifest
 * row for it is visible to anyone.  The two are checked in that order, so a
 * commit between the checks cannot make a live file look abandoned.
 */
#include "postgres.h"

#include "access/transam.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "format/file.h"
#include "server/background.h"
#include "store/datadir.h"
#include "store/manifest.h"
#include "upkeep/sweep.h"

/* How often to look again while a snapshot or a transaction holds files back */
#define RECHECK_MS 3000

typedef struct Candidate
{
	CedFileName name;
	bool needed;
} Candidate;

typedef struct Sweep
{
	int count;
	Candidate *candidates; /* sorted */
	bool unfinished;
} Sweep;

static int
compare_candidates(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(CedFileName));
}

/* Prepared transactions count as running.  An xid from before a crash may lie in the future. */
static bool
writer_is_running(const CedFileName *name)
{
	uint64 next = U64FromFullTransactionId(ReadNextFullTransactionId());

	return name->xid < next && next - name->xid < (uint64) PG_INT32_MAX &&
		   TransactionIdIsInProgress((TransactionId) name->xid);
}

static void
keep_file(const pg_uuid_t *id, uint64 file_xid, bool doomed, void *arg)
{
	Sweep *sweep = arg;
	Candidate key = {.name = {.id = *id, .xid = file_xid, .database = MyDatabaseId}};
	Candidate *found =
		bsearch(&key, sweep->candidates, sweep->count, sizeof(Candidate), compare_candidates);

	if (found != NULL)
	{
		found->needed = true;
		sweep->unfinished |= doomed;
	}
}

static void
sweep_database(void *arg)
{
	List *names = ced_datadir_list(MyDatabaseId);
	Sweep sweep = {.candidates = palloc(list_length(names) * sizeof(Candidate))};
	TransactionId horizon = InvalidTransactionId;
	List *dead = NIL;
	ListCell *cell;

	foreach(cell, names)
		if (writer_is_running(lfirst(cell)))
			sweep.unfinished = true;
		else
			sweep.candidates[sweep.count++] = (Candidate){*(CedFileName *) lfirst(cell), false};
	qsort(sweep.candidates, sweep.count, sizeof(Candidate), compare_candidates);

	/* This needs no snapshot, and one would hold files back. */
	PopActiveSnapshot();

	/* The extension, too, may have been created since this transaction began. */
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	if (sweep.count > 0 && OidIsValid(get_extension_oid("ced_fdw", true)))
		ced_manifest_visit_files(&horizon, keep_file, &sweep);

	for (int i = 0; i < sweep.count; i++)
		if (!sweep.candidates[i].needed)
			dead = lappend(dead, &sweep.candidates[i].name);
	ced_datadir_unlink(dead, horizon);
	if (sweep.unfinished)
		ced_background_request(CED_TASK_SWEEP, RECHECK_MS);
}

static void
run_sweep(void)
{
	if (ced_background_job("sweep", InvalidOid, sweep_database, NULL) != 0)
		ced_background_request(CED_TASK_SWEEP, 10 * RECHECK_MS);
}

void
ced_sweep_main(Datum argument)
{
	ced_background_run(CED_TASK_SWEEP, argument, run_sweep);
}

void
ced_sweep_dropped_databases(void)
{
	ListCell *cell;

	foreach(cell, ced_background_dropped_databases(ced_file_list_numbered(CED_DIRECTORY)))
		ced_datadir_remove_database(lfirst_oid(cell));
}
