/*
 * pipe.c
 *		The background worker that keeps one database's clouds supplied.
 *
 * There is no queue to lose: each visit compares the manifest with the cloud's
 * inventory.  Uploads hold neither a lock nor a snapshot.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_user_mapping.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "activity.h"
#include "background.h"
#include "clock.h"
#include "pressure.h"
#include "settings.h"
#include "store/heat.h"
#include "sync/remote.h"

/* After this long the worker lets other databases have their turn. */
#define VISIT_SECONDS 10

/* How often to make sure that the cloud still has what it was sent */
#define INVENTORY_MS 30000

/* The wait after a failure doubles between these. */
#define MIN_BACKOFF_MS 1000
#define MAX_BACKOFF_MS 16000

/* While scans need the link or the machine, the pipe works for this share of the time. */
#define BUSY_SHARE 0.1

typedef struct Visit
{
	MemoryContext context;
	List *tables;
	List *links;
	List *stocks;
	Oid relid;
	CedLink *link;
	CedUpload upload;
	CedOutcome outcome;
} Visit;

static double visit_ends_at;

PGDLLEXPORT void ced_pipe_main(Datum argument);

/* A cloud that nothing has needed since the server started is left in peace. */
static bool
has_been_used(const CedLink *link)
{
	CedHealth health = link != NULL ? ced_health_get(ced_link_id(link)) : (CedHealth){0};

	return health.last_success != 0 || health.failures > 0;
}

/* A link may have lost its last table, whose segments should then leave the cloud. */
static void
find_links(Visit *visit)
{
	Relation catalog = table_open(UserMappingRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_user_mapping mapping = (Form_pg_user_mapping) GETSTRUCT(tuple);
		Oid user = OidIsValid(mapping->umuser) ? mapping->umuser
											   : GetForeignServer(mapping->umserver)->owner;
		CedLink *link =
			ced_is_our_server(mapping->umserver) ? ced_link_get(mapping->umserver, user) : NULL;

		if (has_been_used(link))
			visit->links = list_append_unique_ptr(visit->links, link);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
survey(void *arg)
{
	Visit *visit = arg;
	MemoryContext caller = MemoryContextSwitchTo(visit->context);

	visit->tables = ced_all_tables();
	find_links(visit);
	MemoryContextSwitchTo(caller);
}

static bool
is_wanted(const CedStock *stock, int file)
{
	CedHeat heat = ced_heat_get(&stock->files[file].id);

	return !heat.damaged &&
		   (stock->mode == CED_SYNC_ALL ||
			(stock->mode == CED_SYNC_HOT && heat.scans >= (uint32) ced_hot_threshold));
}

static bool
wants_any(const CedStock *stock)
{
	for (int i = 0; i < stock->count; i++)
		if (is_wanted(stock, i))
			return true;
	return false;
}

static void
take_stock(void *arg)
{
	Visit *visit = arg;
	CedTable *table = ced_table_open(visit->relid, AccessShareLock);
	MemoryContext caller = MemoryContextSwitchTo(visit->context);

	if (table != NULL)
	{
		CedStock *stock = ced_stock_take(table, GetActiveSnapshot());

		visit->stocks = lappend(visit->stocks, stock);
		if (wants_any(stock) || has_been_used(stock->link))
			visit->links = list_append_unique_ptr(visit->links, stock->link);
		ced_table_close(table);
	}
	MemoryContextSwitchTo(caller);
}

static List *
stocks_on_link(const Visit *visit)
{
	List *stocks = NIL;
	ListCell *cell;

	foreach(cell, visit->stocks)
		if (((CedStock *) lfirst(cell))->link == visit->link)
			stocks = lappend(stocks, lfirst(cell));
	return stocks;
}

/* A snapshot would hold back VACUUM and the sweep while we wait for the link. */
static void
drop_snapshots(void)
{
	PopActiveSnapshot();
	InvalidateCatalogSnapshot();
}

static void
take_inventory(void *arg)
{
	Visit *visit = arg;

	drop_snapshots();
	visit->outcome =
		ced_remote_inventory(visit->link, stocks_on_link(visit), true, visit->tables) == NULL
			? CED_UPLOADED
			: CED_LINK_FAILED;
}

static bool
pace(size_t bytes, double seconds)
{
	double now = ced_clock();
	double pause =
		ced_sync_bandwidth > 0 ? (double) bytes / 1024 / ced_sync_bandwidth - seconds : 0;

	if (ced_pressure_get(now).short_of != CED_CALM || ced_activity_uses_cloud())
		pause = Max(pause, seconds / BUSY_SHARE);
	while (ced_clock() < now + pause)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (long) ceil(Max(now + pause - ced_clock(), 0) * 1e3),
						 ced_wait_event("CedUploadPause"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return ced_clock() < visit_ends_at && !ConfigReloadPending;
}

static void
upload_file(void *arg)
{
	Visit *visit = arg;

	drop_snapshots();
	pgstat_report_activity(STATE_RUNNING, psprintf("uploading %s", visit->upload.stock->name));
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

/* Returns false if the visit should do no more on this link. */
static bool
upload_stock(Visit *visit, const CedStock *stock)
{
	for (int i = 0; i < stock->count; i++)
	{
		if (stock->cached[i] || !is_wanted(stock, i))
			continue;
		visit->upload = (CedUpload){.stock = stock, .file = &stock->files[i], .pace = pace};
		if (ced_background_step(upload_file, visit) != 0)
			continue;
		if (visit->outcome == CED_LINK_FAILED)
			return false;
		if (visit->outcome == CED_NO_ROOM)
			break;
		if (ced_clock() >= visit_ends_at || ConfigReloadPending)
		{
			ced_background_request(CED_TASK_PIPE, 0);
			return false;
		}
	}
	return true;
}

static int
backoff_ms(const CedHealth *health)
{
	return Min(MIN_BACKOFF_MS << Min(Max(health->failures - 1, 0), 8), MAX_BACKOFF_MS);
}

static void
serve_link(Visit *visit)
{
	CedHealth health = ced_health_get(ced_link_id(visit->link));
	long since = TimestampDifferenceMilliseconds(health.last_failure, GetCurrentTimestamp());
	ListCell *cell;

	if (health.failures > 0 && since < backoff_ms(&health))
	{
		ced_background_request(CED_TASK_PIPE, (int) (backoff_ms(&health) - since));
		return;
	}

	visit->outcome = CED_LINK_FAILED;
	ced_background_step(take_inventory, visit);
	visit_ends_at = ced_clock() + VISIT_SECONDS;
	foreach(cell, visit->outcome != CED_LINK_FAILED ? stocks_on_link(visit) : NIL)
	{
		if (wants_any(lfirst(cell)))
			ced_background_request(CED_TASK_PIPE, INVENTORY_MS);
		if (!upload_stock(visit, lfirst(cell)))
			break;
	}
	if (visit->outcome == CED_LINK_FAILED)
	{
		health = ced_health_get(ced_link_id(visit->link));
		ced_background_request(CED_TASK_PIPE, backoff_ms(&health));
	}
}

static void
supply_clouds(void)
{
	Visit visit = {.context =
					   AllocSetContextCreate(TopMemoryContext, "ced pipe", ALLOCSET_DEFAULT_SIZES)};
	bool complete = ced_background_step(survey, &visit) == 0;
	ListCell *cell;

	foreach(cell, visit.tables)
	{
		visit.relid = lfirst_oid(cell);
		complete &= ced_background_step(take_stock, &visit) == 0;
	}
	if (!complete)
		ced_background_request(CED_TASK_PIPE, MAX_BACKOFF_MS);
	foreach(cell, visit.links)
	{
		visit.link = lfirst(cell);
		serve_link(&visit);
	}
}

void
ced_pipe_main(Datum argument)
{
	ced_background_run(CED_TASK_PIPE, argument, supply_clouds);
}
