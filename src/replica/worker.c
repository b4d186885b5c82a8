/*
 * worker.c
 *		The background worker that keeps one database's replicas up to date.
 *
 * It works in rounds.  Each finds the tables that have something to send, and gives each a
 * turn; there is no queue to lose.  One process does this for the archives and another for
 * the caches, so that a backlog of copies that are merely useful never delays the safe one.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "replica/ship.h"
#include "replica/supply.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "upkeep/cap.h"
#include "upkeep/offload.h"

/* For all turns together, so that a backlog holds up no other for long */
#define ROUND_SECONDS 4.0

/* After this long, the caches of other databases have their turn. */
#define VISIT_SECONDS 10.0

/* The wait after a failure lies between these.  For a cache it doubles. */
#define MIN_RETRY_MS 500
#define MAX_RETRY_MS 16000

/* Until a locked table is tried again */
#define LOCKED_MS 4000

/* How often to make sure that a cache still has what it was sent */
#define SURVEY_MS 30000

/* An idle table's archive is looked at after so many times ced.archive_delay. */
#define VERIFY_DELAYS 60
#define MIN_VERIFY_MS 1000
#define MAX_VERIFY_MS (3600 * 1000)

/* The archiver stays between its rounds, since a new connection can cost more than a commit. */
#define MAX_LINGER_MS 60000

/* Cold segments to bring home in one turn */
#define MAX_FETCHES 256

/* A table's work in one round */
typedef struct Turn
{
	Oid relid;
	const CedReplica *replica;
	CedSegmentList segments; /* to upload to a cache or fetch from an archive, from the end */
} Turn;

typedef struct Round
{
	CedTask task;
	MemoryContext context;
	List *tables;
	List *links; /* to caches */
	List *turns;
	double turn_seconds;
	bool verifies;

	/* What a step works on, and what it has met */
	Turn *turn;
	void (*table_step)(struct Round *round, const CedTable *table);
	CedSupply supply;
	CedUpload upload;
	const char *bytes;
	CedRefusal refusal;
} Round;

/* By ced_clock() */
static double next_verification = 0;

PGDLLEXPORT void ced_uploader_main(Datum argument);
PGDLLEXPORT void ced_archiver_main(Datum argument);

/* A table may have another cloud now, or have been without one for a while. */
static void
options_changed(Datum argument, int cache, uint32 hash)
{
	next_verification = 0;
}

/* Called by a step, whose results then last for the round. */
static Round *
enter_round(void *arg)
{
	MemoryContextSwitchTo(((Round *) arg)->context);
	return arg;
}

/* A snapshot would hold back VACUUM and the sweep while we wait for the link. */
static void
drop_snapshots(void)
{
	PopActiveSnapshot();
	InvalidateCatalogSnapshot();
}

static void
open_table(void *arg)
{
	Round *round = arg;
	CedTable *table = ced_table_open(round->turn->relid, AccessShareLock);

	if (table == NULL)
		return;
	if (round->task == CED_TASK_UPLOAD || table->options.sync == CED_SYNC_ARCHIVE)
		round->table_step(round, table);
	ced_table_close(table);
}

/* Runs a step on the turn's table, unless that has gone.  Returns the SQLSTATE of a failure. */
static int
with_table(Round *round, void (*step)(Round *, const CedTable *))
{
	round->table_step = step;
	return ced_background_step(open_table, round);
}

/* Runs a step for the turn's table, and tells ced.jobs.  Returns whether all went well. */
static bool
run_job(Round *round, const char *job, void (*step)(void *))
{
	int sqlstate;

	round->refusal = (CedRefusal){0};
	sqlstate = ced_background_step(step, round);
	if (sqlstate != 0 || round->refusal.text == NULL)
		ced_background_report(job, round->turn->relid, sqlstate);
	else
		ced_job_setback(MyDatabaseId, job, round->turn->relid,
						round->refusal.sqlstate == ERRCODE_CONNECTION_FAILURE ||
								round->task == CED_TASK_UPLOAD
							? CED_PUT_OFF
							: CED_FAILED,
						round->refusal.text);
	return sqlstate == 0 && round->refusal.text == NULL;
}

static void
add_turn(Round *round, Turn turn)
{
	Assert(CurrentMemoryContext == round->context);
	round->turns = lappend(round->turns, memcpy(palloc(sizeof(Turn)), &turn, sizeof(Turn)));
}

static void
list_archives(void *arg)
{
	static bool is_first = true;
	Round *round = enter_round(arg);
	List *all = ced_all_tables();
	ListCell *cell;

	round->verifies = ced_clock() >= next_verification;
	if (round->verifies)
		next_verification =
			ced_clock() +
			Max(Min((double) VERIFY_DELAYS * ced_archive_delay, MAX_VERIFY_MS), MIN_VERIFY_MS) /
				1000;
	if (is_first)
		ced_shipment_keep_notes(all);
	is_first = false;
	foreach(cell, all)
		if (ced_table_parse_options(GetForeignTable(lfirst_oid(cell))->options).sync ==
			CED_SYNC_ARCHIVE)
			add_turn(round, (Turn){.relid = lfirst_oid(cell)});
		else
			ced_job_succeeded(MyDatabaseId, "archive", lfirst_oid(cell));
}

static void
ship_table(void *arg)
{
	Round *round = arg;
	CedTable *table = ced_table_open(round->turn->relid, AccessShareLock);
	bool is_troubled = ced_job_is_troubled("archive", round->turn->relid);
	CedRefusal refusal;

	if (table == NULL)
		return;
	if (table->options.sync != CED_SYNC_ARCHIVE)
	{
		ced_table_close(table);
		return;
	}
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("archiving %s", RelationGetRelationName(table->rel)));
	refusal = ced_ship_in_background(table, round->verifies || is_troubled);
	enter_round(round);
	if (refusal.text != NULL)
		refusal.text = refusal.hint != NULL ? psprintf("%s. %s", refusal.text, refusal.hint)
											: pstrdup(refusal.text);
	round->refusal = refusal;
}

static void
list_fetches(Round *round, const CedTable *table)
{
	List *wanted = ced_offload_to_fetch(table, ced_cap_room(table));

	enter_round(round);
	if (wanted != NIL)
		round->turn->replica = ced_replica_of(table, true);
	for (int i = Min(list_length(wanted), MAX_FETCHES) - 1; i >= 0; i--)
		*ced_segments_append(&round->turn->segments) = *(CedSegmentInfo *) list_nth(wanted, i);
}

static void
download(void *arg)
{
	Round *round = arg;
	const CedSegmentInfo *segment = round->upload.segment;
	double start = ced_clock();
	const char *bytes;

	drop_snapshots();
	bytes = ced_offload_download(round->turn->replica, segment);
	round->bytes = memcpy(MemoryContextAlloc(round->context, segment->size), bytes, segment->size);
	ced_turn_pace(segment->size, ced_clock() - start);
}

static void
install(Round *round, const CedTable *table)
{
	ced_offload_move(table, round->upload.segment, round->bytes);
}

/* Ships the table, and then fetches the cold rows that it should have.  Returns whether all went
 * well. */
static bool
take_archive_turn(Round *round)
{
	Turn *turn = round->turn;
	bool was_troubled = ced_job_is_troubled("archive", turn->relid);
	int sqlstate;

	if (!run_job(round, "archive", ship_table))
		return false;

	/* No rows have gone cold meanwhile. */
	if (was_troubled)
		ced_background_request(CED_TASK_MAINTAIN, Max(ced_maintenance_delay, 0));
	ced_turn_begin(round->turn_seconds);
	sqlstate = with_table(round, list_fetches);
	while (sqlstate == 0 && turn->segments.count > 0 && !ced_turn_is_over())
	{
		round->upload.segment = &turn->segments.items[--turn->segments.count];
		if ((sqlstate = ced_background_step(download, round)) != 0)
			break;
		sqlstate = with_table(round, install);
		pfree(unconstify(char *, round->bytes));
	}
	if (sqlstate == 0 && turn->replica != NULL)
		ced_background_request(CED_TASK_ARCHIVE, 0);
	ced_background_report("fetch", turn->relid, sqlstate);
	return sqlstate == 0;
}

static bool
wants_any(const CedTable *table)
{
	const CedSegmentList *list;

	if (!ced_upload_is_wanted(table->options.sync, PG_INT32_MAX))
		return false;
	list = ced_manifest_list(table->relid, GetActiveSnapshot());
	ced_foreach_segment(segment, list)
		if (ced_supply_is_wanted(table, segment))
			return true;
	return false;
}

/* A link may have lost its last table, whose segments should then leave the cloud. */
static void
list_links(void *arg)
{
	Round *round = enter_round(arg);

	round->links = ced_supply_links();
}

static void
list_tables(void *arg)
{
	Round *round = enter_round(arg);

	round->tables = ced_all_tables();
}

/* A cloud that holds nothing and that nothing has needed is left in peace. */
static void
find_link(Round *round, const CedTable *table)
{
	CedLink *link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	CedHealth health;

	if (link == NULL || list_member_ptr(round->links, link))
		return;
	health = ced_health_get(&ced_link_endpoint(link)->id);
	if (health.last_success == 0 && health.failures == 0 && !wants_any(table))
		return;
	enter_round(round);
	round->links = lappend(round->links, link);
}

static void
compare_table(Round *round, const CedTable *table)
{
	Turn turn = {.relid = table->relid};
	CedSegmentList missing;

	enter_round(round);
	if ((turn.replica = ced_replica_of(table, false))->link != round->supply.cache.link)
		return;
	missing = ced_supply_compare(&round->supply, table, GetActiveSnapshot());
	ced_foreach_segment(file, &missing)
		if (ced_supply_is_wanted(table, file))
			*ced_segments_append(&turn.segments) = *file;
	if (turn.segments.count > 0)
		add_turn(round, turn);
	else
		ced_job_succeeded(MyDatabaseId, "upload", turn.relid);
}

/* A table that is locked waits for the next round.  Returns false if there is no list of tables. */
static bool
for_each_table(Round *round, void (*step)(Round *, const CedTable *))
{
	bool listed = ced_background_step(list_tables, round) == 0;
	bool complete = listed;
	ListCell *cell;

	foreach(cell, round->tables)
	{
		round->turn = &(Turn){.relid = lfirst_oid(cell)};
		complete &= with_table(round, step) == 0;
	}
	round->turn = NULL;
	if (!complete)
		ced_background_request(CED_TASK_UPLOAD, LOCKED_MS);
	return listed;
}

static void
survey_cache(void *arg)
{
	Round *round = enter_round(arg);

	drop_snapshots();
	round->refusal = ced_supply_begin(&round->supply, round->supply.cache.link, InvalidOid);
}

static void
report_to_cache(void *arg)
{
	Round *round = enter_round(arg);

	drop_snapshots();
	round->refusal = ced_supply_report(&round->supply, round->tables);
	if (round->refusal.text != NULL)
		ced_health_uploaded(ced_link_endpoint(round->supply.cache.link), round->refusal.text,
							false);
}

/* If it is too soon after the last of so many failures, asks for a later round. */
static bool
backs_off(int failures, double last_failure)
{
	long left = Min(MIN_RETRY_MS << Min(failures, 8), MAX_RETRY_MS) -
				(long) ((ced_clock() - last_failure) * 1e3);

	if (failures == 0 || left <= 0)
		return false;
	ced_background_request(CED_TASK_UPLOAD, (int) left);
	return true;
}

/* Adds the turns of one link's tables. */
static void
visit_cache(Round *round, CedLink *link)
{
	CedHealth health = ced_health_get(&ced_link_endpoint(link)->id);
	int known = list_length(round->turns);

	round->supply.cache.link = link;
	if (backs_off(health.failures, health.last_failure))
		return;
	if (ced_background_step(survey_cache, round) != 0 || round->refusal.text != NULL ||
		!for_each_table(round, compare_table) || ced_background_step(report_to_cache, round) != 0 ||
		round->refusal.text != NULL)
	{
		health = ced_health_get(&ced_link_endpoint(link)->id);
		if (!backs_off(health.failures, health.last_failure))
			ced_background_request(CED_TASK_UPLOAD, MAX_RETRY_MS);
	}
	/* A link may carry surveys, and still fail at every upload. */
	else if (!backs_off(health.failed_uploads, health.last_failure))
	{
		if (round->supply.wants_any)
			ced_background_request(CED_TASK_UPLOAD, SURVEY_MS);
		return;
	}
	round->turns = list_truncate(round->turns, known);
}

static void
upload_file(void *arg)
{
	Round *round = arg;

	drop_snapshots();
	pgstat_report_activity(STATE_RUNNING, psprintf("uploading %s", round->upload.replica->name));
	PG_TRY();
	{
		int sqlstate = ced_supply_upload(&round->upload).sqlstate;

		/* The cloud's own words are in ced.links, for those who may watch the link. */
		if (sqlstate != 0)
			round->refusal = (CedRefusal){sqlstate,
										  sqlstate == CED_ERRCODE_NO_ROOM ? "the cloud has no room"
																		  : "the link has failed",
										  NULL};
	}
	PG_CATCH();
	{
		ced_heat_note_error(&round->upload.segment->id);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* After the cloud has refused one file, only a smaller or a warmer one stands a chance. */
static bool
may_fit(const CedSegmentInfo *file, const CedSegmentInfo *refused)
{
	return refused == NULL || file->size <= refused->size / 2 ||
		   ced_heat_get(&file->id).last_used > ced_heat_get(&refused->id).last_used;
}

/* Uploads the newest files first.  Returns false if the link has failed. */
static bool
take_cache_turn(Round *round)
{
	Turn *turn = round->turn;
	const CedSegmentInfo *refused = NULL;

	while (turn->segments.count > 0 && !ced_turn_is_over())
	{
		round->upload = (CedUpload){.replica = turn->replica,
									.segment = &turn->segments.items[--turn->segments.count]};
		if (!may_fit(round->upload.segment, refused) || run_job(round, "upload", upload_file))
			continue;
		if (round->refusal.sqlstate == CED_ERRCODE_NO_ROOM)
			refused = round->upload.segment;
		else if (round->refusal.text != NULL)
			return false;
	}
	if (ced_turn_is_over())
		ced_background_request(CED_TASK_UPLOAD, 0);
	return true;
}

/* A cache may miss its turn if the round is long or its link fails, so chance picks the first. */
static bool
take_turns(Round *round, bool (*take)(Round *))
{
	int count = list_length(round->turns);
	int first = (int) (pg_prng_uint32(&pg_global_prng_state) % Max(count, 1));
	bool is_cache = round->task == CED_TASK_UPLOAD;
	double start = ced_clock();
	List *failed = NIL;
	bool fine = true;

	round->turn_seconds =
		is_cache && count == 1 ? VISIT_SECONDS : Max(ROUND_SECONDS / Max(count, 1), 1);
	for (int i = 0; i < count; i++)
	{
		if (is_cache && ced_clock() > start + VISIT_SECONDS)
		{
			ced_background_request(CED_TASK_UPLOAD, 0);
			break;
		}
		round->turn = list_nth(round->turns, (first + i) % count);
		if (failed != NIL && list_member_ptr(failed, round->turn->replica->link))
			continue;
		ced_turn_begin(round->turn_seconds);
		if (take(round))
			continue;
		fine = false;
		if (is_cache)
			failed = lappend(failed, round->turn->replica->link);
	}
	return fine;
}

static void
supply_caches(void)
{
	Round round = {
		.task = CED_TASK_UPLOAD,
		.context = AllocSetContextCreate(TopMemoryContext, "ced round", ALLOCSET_DEFAULT_SIZES)};
	ListCell *cell;

	if (ced_background_step(list_links, &round) != 0)
		ced_background_request(CED_TASK_UPLOAD, MAX_RETRY_MS);
	for_each_table(&round, find_link);
	foreach(cell, round.links)
		visit_cache(&round, lfirst(cell));
	if (!take_turns(&round, take_cache_turn))
		ced_background_request(CED_TASK_UPLOAD, 2 * MIN_RETRY_MS);
}

static void
supply_archives(void)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "ced round", ALLOCSET_DEFAULT_SIZES);

	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, options_changed, 0);
	CacheRegisterSyscacheCallback(FOREIGNTABLEREL, options_changed, 0);
	for (MemoryContextSwitchTo(context); ced_archive_delay >= 0; MemoryContextReset(context))
	{
		Round round = {.task = CED_TASK_ARCHIVE, .context = context};
		bool listed = ced_background_job("list archives", InvalidOid, list_archives, &round) == 0;

		if (!take_turns(&round, take_archive_turn) || !listed)
			ced_background_request(CED_TASK_ARCHIVE,
								   Max(Min(ced_archive_delay, MAX_RETRY_MS), MIN_RETRY_MS));
		if (round.turns == NIL)
			return;
		ced_background_request(CED_TASK_ARCHIVE,
							   (int) (Max(next_verification - ced_clock(), 0) * 1000) + 1);
		pgstat_report_activity(STATE_IDLE, NULL);
		pgstat_report_stat(false);
		if (!ced_background_linger(CED_TASK_ARCHIVE, MAX_LINGER_MS))
			return;
	}
}

void
ced_uploader_main(Datum argument)
{
	ced_background_run(CED_TASK_UPLOAD, argument, supply_caches);
}

void
ced_archiver_main(Datum argument)
{
	ced_background_run(CED_TASK_ARCHIVE, argument, supply_archives);
}
