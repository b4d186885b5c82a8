/*
 * archiver.c
 *		The background worker that ships one database's tables, and fetches their recent cold rows.
 *
 * It stays between its rounds, since a new connection can cost more than a commit.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "archive/ship.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "server/settings.h"
#include "store/intent.h"
#include "sync/pace.h"
#include "upkeep/cap.h"
#include "upkeep/cold.h"
#include "upkeep/offload.h"

/* For all tables together, so that a backlog holds up no other for long */
#define ROUND_SECONDS 4.0

#define MAX_REGRETS 256
#define MIN_RETRY_MS 500
#define MAX_RETRY_MS 15000
#define MAX_LINGER_MS 60000

/* An idle table's archive is looked at after so many times ced.archive_delay. */
#define VERIFY_DELAYS 60
#define MIN_VERIFY_MS 1000
#define MAX_VERIFY_MS (3600 * 1000)

typedef struct Round
{
	MemoryContext context;
	List *tables;
	bool is_first;
	bool verifies;

	/* The table in hand */
	Oid relid;
	CedRefusal refusal;
	List *regrets; /* CedColdSegments */
	const CedColdSegment *cold;
	char *bytes;
} Round;

/* By ced_clock() */
static double next_verification = 0;

PGDLLEXPORT void ced_archiver_main(Datum argument);

/* A table may have another cloud now, or have been without one for a while. */
static void
options_changed(Datum argument, int cache, uint32 hash)
{
	next_verification = 0;
}

static void
list_tables(void *arg)
{
	Round *round = arg;
	List *all = ced_all_tables();
	ListCell *cell;

	round->verifies = ced_clock() >= next_verification;
	if (round->verifies)
		next_verification =
			ced_clock() +
			Max(Min((double) VERIFY_DELAYS * ced_archive_delay, MAX_VERIFY_MS), MIN_VERIFY_MS) /
				1000;
	if (round->is_first)
		ced_intent_keep_only(all);
	foreach(cell, all)
		if (ced_table_parse_options(GetForeignTable(lfirst_oid(cell))->options).sync ==
			CED_SYNC_ARCHIVE)
		{
			MemoryContext caller = MemoryContextSwitchTo(round->context);

			round->tables = lappend_oid(round->tables, lfirst_oid(cell));
			MemoryContextSwitchTo(caller);
		}
		else
			ced_job_succeeded(MyDatabaseId, "archive", lfirst_oid(cell));
}

static CedTable *
open_archived(Oid relid)
{
	CedTable *table = ced_table_open(relid, AccessShareLock);

	if (table == NULL || table->options.sync == CED_SYNC_ARCHIVE)
		return table;
	ced_table_close(table);
	return NULL;
}

static void
ship_table(void *arg)
{
	Round *round = arg;
	CedTable *table = open_archived(round->relid);
	bool is_troubled = ced_job_troubled_since(MyDatabaseId, "archive", round->relid) != DT_NOEND;
	CedRefusal refusal;

	if (table == NULL)
		return;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("archiving %s", RelationGetRelationName(table->rel)));
	refusal = ced_ship_in_background(table, round->verifies || is_troubled);
	MemoryContextSwitchTo(round->context);
	if (refusal.text != NULL)
		refusal.text = refusal.hint != NULL ? psprintf("%s. %s", refusal.text, refusal.hint)
											: pstrdup(refusal.text);
	round->refusal = refusal;
}

static void
list_regrets(void *arg)
{
	Round *round = arg;
	CedTable *table = open_archived(round->relid);
	ListCell *cell;

	if (table == NULL)
		return;
	MemoryContextSwitchTo(round->context);
	foreach(cell, ced_offload_regrets(table, ced_cap_room(table)))
	{
		CedColdSegment cold = ced_cold_segment(table, lfirst(cell));

		round->regrets = lappend(round->regrets, memcpy(palloc(sizeof(cold)), &cold, sizeof(cold)));
		if (list_length(round->regrets) == MAX_REGRETS)
			break;
	}
	ced_table_close(table);
}

static void
download(void *arg)
{
	Round *round = arg;
	double start = ced_clock();
	const char *bytes;

	PopActiveSnapshot();
	bytes = ced_cold_download(round->cold);
	round->bytes = memcpy(MemoryContextAlloc(round->context, round->cold->info.size), bytes,
						  round->cold->info.size);
	ced_pace(round->cold->info.size, ced_clock() - start);
}

static void
install(void *arg)
{
	Round *round = arg;
	CedTable *table = open_archived(round->relid);

	if (table == NULL)
		return;
	ced_cold_install(table, &round->cold->info, round->bytes);
	ced_table_close(table);
}

/* Returns the SQLSTATE of a failure. */
static int
fetch_regrets(Round *round)
{
	int sqlstate = ced_background_step(list_regrets, round);
	ListCell *cell;

	foreach(cell, round->regrets)
	{
		round->cold = lfirst(cell);
		if ((sqlstate = ced_background_step(download, round)) != 0)
			break;
		sqlstate = ced_background_step(install, round);
		pfree(round->bytes);
		if (sqlstate != 0 || ced_turn_is_over())
			break;
	}
	if (sqlstate == 0 && round->regrets != NIL)
		ced_background_request(CED_TASK_ARCHIVE, 0);
	ced_background_report("fetch", round->relid, sqlstate);
	return sqlstate;
}

/* Returns whether all went well. */
static bool
serve_table(Round *round)
{
	double turn = Max(ROUND_SECONDS / list_length(round->tables), 1);
	bool was_troubled;
	int sqlstate;

	round->refusal = (CedRefusal){0};
	round->regrets = NIL;
	ced_turn_begin(ced_clock() + turn);
	sqlstate = ced_background_step(ship_table, round);
	if (sqlstate == 0 && round->refusal.text != NULL)
	{
		ced_job_setback(MyDatabaseId, "archive", round->relid,
						round->refusal.sqlstate == ERRCODE_CONNECTION_FAILURE ? CED_PUT_OFF
																			  : CED_FAILED,
						round->refusal.text);
		return false;
	}
	was_troubled = ced_job_troubled_since(MyDatabaseId, "archive", round->relid) != DT_NOEND;
	ced_background_report("archive", round->relid, sqlstate);

	/* No rows have gone cold meanwhile. */
	if (was_troubled && sqlstate == 0)
		ced_background_request(CED_TASK_MAINTAIN, Max(ced_maintenance_delay, 0));
	ced_turn_begin(ced_clock() + turn);
	return sqlstate == 0 && fetch_regrets(round) == 0;
}

static void
archive_database(void)
{
	Round round = {
		.context = AllocSetContextCreate(TopMemoryContext, "ced archiver", ALLOCSET_DEFAULT_SIZES),
		.is_first = true};

	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, options_changed, 0);
	CacheRegisterSyscacheCallback(FOREIGNTABLEREL, options_changed, 0);
	while (ced_archive_delay >= 0)
	{
		bool fine;
		ListCell *cell;

		MemoryContextReset(round.context);
		round.tables = NIL;
		fine = ced_background_job("list archives", InvalidOid, list_tables, &round) == 0;
		foreach(cell, round.tables)
		{
			round.relid = lfirst_oid(cell);
			fine &= serve_table(&round);
		}
		if (!fine)
			ced_background_request(CED_TASK_ARCHIVE,
								   Max(Min(ced_archive_delay, MAX_RETRY_MS), MIN_RETRY_MS));
		if (round.tables != NIL)
			ced_background_request(CED_TASK_ARCHIVE,
								   (int) (Max(next_verification - ced_clock(), 0) * 1000) + 1);
		round.is_first = false;
		pgstat_report_activity(STATE_IDLE, NULL);
		pgstat_report_stat(false);
		if (round.tables == NIL || !ced_background_linger(CED_TASK_ARCHIVE, MAX_LINGER_MS))
			return;
	}
}

void
ced_archiver_main(Datum argument)
{
	ced_background_run(CED_TASK_ARCHIVE, argument, archive_database);
}
