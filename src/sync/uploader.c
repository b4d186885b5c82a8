/*
 * uploader.c
 *		The background worker that keeps one database's clouds supplied.
 *
 * There is no queue to lose: each visit compares the manifest with the cloud's
 * inventory.  Uploads hold neither a lock nor a snapshot.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/background.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "server/settings.h"
#include "store/heat.h"
#include "store/upload_rule.h"
#include "sync/ledger.h"
#include "sync/pace.h"
#include "sync/remote.h"

/* After this long the worker lets other databases have their turn. */
#define VISIT_SECONDS 10

/* Tables with a backlog take turns of this length. */
#define TURN_SECONDS 2

/* How often to make sure that the cloud still has what it was sent */
#define INVENTORY_MS 30000

/* Until a locked table is tried again */
#define LOCKED_MS 4000

/* The wait after a failure doubles between these. */
#define MIN_BACKOFF_MS 1000
#define MAX_BACKOFF_MS 16000

typedef struct Visit
{
	MemoryContext context;
	List *tables;
	List *links;
	Oid relid;

	/* The link in hand */
	CedLink *link;
	bool problem;
	double listed_after;
	List *listings;
	CedUpload upload;
	CedOutcome outcome;
} Visit;

/* How far a visit has come with a table's files */
typedef struct Backlog
{
	const CedTableFiles *listing;
	int next;
	const CedSegmentInfo *refused;
} Backlog;

PGDLLEXPORT void ced_uploader_main(Datum argument);

static bool
has_been_used(const CedLink *link)
{
	CedHealth health = link != NULL ? ced_health_get(ced_link_id(link)) : (CedHealth){0};

	return health.last_success != 0 || health.failures > 0;
}

static void
list_tables(void *arg)
{
	Visit *visit = arg;
	MemoryContext caller = MemoryContextSwitchTo(visit->context);

	visit->tables = ced_all_tables();
	MemoryContextSwitchTo(caller);
}

/* A link may have lost its last table, whose segments should then leave the cloud. */
static void
read_ledger(void *arg)
{
	Visit *visit = arg;
	MemoryContext caller = MemoryContextSwitchTo(visit->context);

	visit->links = ced_ledger_links();
	MemoryContextSwitchTo(caller);
}

static bool
is_wanted(const CedTableFiles *listing, int file)
{
	CedHeat heat = ced_heat_get(&listing->files[file].id);

	return !heat.damaged && ced_upload_is_wanted(listing->mode, heat.scans);
}

static bool
wants_any(const CedTableFiles *listing)
{
	for (int i = 0; i < listing->count; i++)
		if (is_wanted(listing, i))
			return true;
	return false;
}

/* A cloud that holds nothing and that nothing has needed is left in peace. */
static void
find_link(void *arg)
{
	Visit *visit = arg;
	CedTable *table = ced_table_open(visit->relid, AccessShareLock);
	CedLink *link = table != NULL ? ced_remote_link(table) : NULL;

	if (link != NULL && !list_member_ptr(visit->links, link) &&
		(has_been_used(link) || wants_any(ced_remote_list_files(table, GetActiveSnapshot()))))
	{
		MemoryContext caller = MemoryContextSwitchTo(visit->context);

		visit->links = lappend(visit->links, link);
		MemoryContextSwitchTo(caller);
	}
	if (table != NULL)
		ced_table_close(table);
}

static void
list_files(void *arg)
{
	Visit *visit = arg;
	CedTable *table = ced_table_open(visit->relid, AccessShareLock);

	if (table != NULL && ced_remote_link(table) == visit->link)
	{
		MemoryContext caller = MemoryContextSwitchTo(visit->context);

		visit->listings =
			lappend(visit->listings, ced_remote_list_files(table, GetActiveSnapshot()));
		MemoryContextSwitchTo(caller);
	}
	if (table != NULL)
		ced_table_close(table);
}

/* A table that is locked waits for the next visit.  Returns false if there is no list of tables. */
static bool
for_each_table(Visit *visit, void (*step)(void *))
{
	bool listed = ced_background_step(list_tables, visit) == 0;
	bool complete = listed;
	ListCell *cell;

	foreach(cell, visit->tables)
	{
		visit->relid = lfirst_oid(cell);
		complete &= ced_background_step(step, visit) == 0;
	}
	if (!complete)
		ced_background_request(CED_TASK_UPLOAD, LOCKED_MS);
	return listed;
}

/* A snapshot would hold back VACUUM and the sweep while we wait for the link. */
static void
drop_snapshots(void)
{
	PopActiveSnapshot();
	InvalidateCatalogSnapshot();
}

static void
begin_inventory(void *arg)
{
	Visit *visit = arg;

	drop_snapshots();
	visit->problem = ced_remote_begin_inventory(visit->link, &visit->listed_after) != NULL;
}

static void
finish_inventory(void *arg)
{
	Visit *visit = arg;
	const char *problem;

	drop_snapshots();
	problem = ced_remote_inventory(visit->link, visit->listed_after, visit->listings, true,
								   visit->tables);
	visit->problem = problem != NULL;
	if (problem != NULL)
		ced_health_uploaded(ced_link_endpoint(visit->link), problem, false);
}

static bool
take_inventory(Visit *visit)
{
	visit->listings = NIL;
	return ced_background_step(begin_inventory, visit) == 0 && !visit->problem &&
		   for_each_table(visit, list_files) && ced_background_step(finish_inventory, visit) == 0 &&
		   !visit->problem;
}

static void
upload_file(void *arg)
{
	Visit *visit = arg;

	drop_snapshots();
	pgstat_report_activity(STATE_RUNNING, psprintf("uploading %s", visit->upload.listing->name));
	PG_TRY();
	{
		visit->outcome = ced_remote_upload(&visit->upload);
	}
	PG_CATCH();
	{
		ced_heat_note_error(&visit->upload.file->id);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Returns the SQLSTATE of an error on the edge, or 0. */
static int
try_upload(Visit *visit)
{
	static const char *const setbacks[] = {
		[CED_NO_ROOM] = "the cloud has no room", [CED_LINK_FAILED] = "the link has failed"};
	Oid relid = visit->upload.listing->ref->relation;
	int sqlstate = ced_background_step(upload_file, visit);

	if (sqlstate == 0 && setbacks[visit->outcome] != NULL)
		ced_job_setback(MyDatabaseId, "upload", relid, CED_PUT_OFF, setbacks[visit->outcome]);
	else
		ced_background_report("upload", relid, sqlstate);
	return sqlstate;
}

/* After the cloud has refused one file, only a smaller or a warmer one stands a chance. */
static bool
may_fit(const CedSegmentInfo *file, const CedSegmentInfo *refused)
{
	return refused == NULL || file->size <= refused->size / 2 ||
		   ced_heat_get(&file->id).last_used > ced_heat_get(&refused->id).last_used;
}

/* Moves on to the next file that is worth a try.  Returns false if there is none. */
static bool
find_file(Backlog *backlog)
{
	const CedTableFiles *listing = backlog->listing;

	for (; backlog->next < listing->count; backlog->next++)
		if (!listing->cached[backlog->next] && is_wanted(listing, backlog->next) &&
			may_fit(&listing->files[backlog->next], backlog->refused))
			return true;
	return false;
}

/* Returns false if the link has failed. */
static bool
take_turn(Visit *visit, Backlog *backlog)
{
	const CedTableFiles *listing = backlog->listing;

	while (!ced_turn_is_over() && find_file(backlog))
	{
		const CedSegmentInfo *file = &listing->files[backlog->next];

		visit->upload = (CedUpload){.listing = listing, .file = file, .pace = ced_pace};
		if (try_upload(visit) == 0)
		{
			if (visit->outcome == CED_LINK_FAILED)
				return false;
			if (visit->outcome == CED_INTERRUPTED && ced_turn_is_over())
				break;
			if (visit->outcome == CED_NO_ROOM)
				backlog->refused = file;
		}
		backlog->next++;
	}
	return true;
}

/* A visit may be too short for every table to have a turn, so chance picks the first. */
static void
upload_backlogs(Visit *visit, List *backlogs)
{
	double ends_at = ced_clock() + VISIT_SECONDS;
	int turn = (int) pg_prng_uint64_range(&pg_global_prng_state, 0, list_length(backlogs) - 1);

	while (backlogs != NIL)
	{
		Backlog *backlog = list_nth(backlogs, turn);

		if (ced_clock() >= ends_at || ConfigReloadPending)
		{
			ced_background_request(CED_TASK_UPLOAD, 0);
			return;
		}
		ced_turn_begin(list_length(backlogs) > 1 ? ced_clock() + TURN_SECONDS : ends_at);
		if (!take_turn(visit, backlog))
		{
			ced_background_request(CED_TASK_UPLOAD, MIN_BACKOFF_MS);
			return;
		}
		if (find_file(backlog))
			turn++;
		else
			backlogs = list_delete_nth_cell(backlogs, turn);
		if (turn == list_length(backlogs))
			turn = 0;
	}
}

/* If it is too soon after the last of so many failures, asks for a later visit. */
static bool
backs_off(int failures, double last_failure)
{
	long left = Min(MIN_BACKOFF_MS << Min(Max(failures - 1, 0), 8), MAX_BACKOFF_MS) -
				(long) ((ced_clock() - last_failure) * 1e3);

	if (failures == 0 || left <= 0)
		return false;
	ced_background_request(CED_TASK_UPLOAD, (int) left);
	return true;
}

static void
serve_link(Visit *visit)
{
	const CedLinkId *id = ced_link_id(visit->link);
	CedHealth health = ced_health_get(id);
	List *backlogs = NIL;
	ListCell *cell;

	if (backs_off(health.failures, health.last_failure))
		return;
	if (!take_inventory(visit))
	{
		health = ced_health_get(id);
		if (!backs_off(health.failures, health.last_failure))
			ced_background_request(CED_TASK_UPLOAD, MAX_BACKOFF_MS);
		return;
	}

	/* A link may carry inventories, and still fail at every upload. */
	if (backs_off(health.failed_uploads, health.last_failure))
		return;
	foreach(cell, visit->listings)
	{
		Backlog *backlog = palloc0(sizeof(Backlog));

		backlog->listing = lfirst(cell);
		if (wants_any(backlog->listing))
			ced_background_request(CED_TASK_UPLOAD, INVENTORY_MS);
		if (find_file(backlog))
			backlogs = lappend(backlogs, backlog);
		else
			ced_job_succeeded(MyDatabaseId, "upload", backlog->listing->ref->relation);
	}
	if (backlogs != NIL)
		upload_backlogs(visit, backlogs);
}

static void
supply_clouds(void)
{
	Visit visit = {
		.context = AllocSetContextCreate(TopMemoryContext, "ced uploader", ALLOCSET_DEFAULT_SIZES)};
	ListCell *cell;

	if (ced_background_step(read_ledger, &visit) != 0)
		ced_background_request(CED_TASK_UPLOAD, MAX_BACKOFF_MS);
	for_each_table(&visit, find_link);
	foreach(cell, visit.links)
	{
		visit.link = lfirst(cell);
		serve_link(&visit);
	}
}

void
ced_uploader_main(Datum argument)
{
	ced_background_run(CED_TASK_UPLOAD, argument, supply_clouds);
}
