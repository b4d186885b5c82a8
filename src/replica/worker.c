/*
 * worker.c
 *		The background worker that keeps one database's replicas up to date.
 *
 * It works in rounds.  Each finds the tables that have something to send, and gives each a
 * turn; there is no queue to lose.  A round is for the archives or for the caches.  One for
 * the caches ends early when an archive is due, since those copies are merely useful.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "replica/contact.h"
#include "replica/rename.h"
#include "replica/ship.h"
#include "replica/supply.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "store/outbox.h"
#include "upkeep/cap.h"
#include "upkeep/compact.h"
#include "upkeep/offload.h"

/* For all turns together, so that a backlog holds up no other for long */
#define ROUND_SECONDS 4.0

/* After this long, the caches of other databases have their turn. */
#define VISIT_SECONDS 10.0

/* The wait after a failure lies between these.  For a cache it doubles. */
#define MIN_RETRY_MS 500
#define MAX_RETRY_MS 16000

/* A link that was carrying uploads is tried again after this share of the time since then. */
#define RETRY_SHARE 0.25
#define QUICKEST_RETRY_MS 20

/* For this long, ced.jobs does not count such a failure as a setback. */
#define INTERRUPTION_SECONDS 2.0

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
#define POLL_MS 100

#define PROBE_POLL_MS 20
#define PROBE_STAY_MS 2500

/* Cold segments to bring home in one turn */
#define MAX_FETCHES 256

/* A table's work in one round */
typedef struct Turn
{
	Oid relid;
	const CedReplica *replica;
	CedContact *contact;	 /* NULL if an archived table has no cloud */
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
	bool is_skipped;
	CedShipProgress progress;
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

/* Tells ced.jobs how a step for the turn's table has ended.  Returns whether all went well. */
static bool
report_job(Round *round, const char *job, int sqlstate)
{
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
	{
		ced_shipment_keep_notes(all);
		ced_outbox_keep(all);
	}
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
	CedRefusal renaming;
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
	renaming = ced_rename_archive(table);
	refusal = ced_ship_in_background(table, round->verifies || is_troubled, &round->progress);
	if (refusal.text == NULL && round->progress.is_complete)
		refusal = renaming;
	enter_round(round);
	if (refusal.text != NULL)
		refusal.text = refusal.hint != NULL ? psprintf("%s. %s", refusal.text, refusal.hint)
											: pstrdup(refusal.text);
	round->refusal = refusal;
}

/* Leaves out of ced.jobs a table that has no need of the link. */
static void
put_off_table(Round *round, const CedTable *table)
{
	CedHealth health = ced_health_get(&ced_link_endpoint(round->turn->contact->link)->id);
	CedSegmentSet own = ced_set_of_table(table, GetActiveSnapshot());
	CedSegmentSet held = ced_shipment_list(table, GetActiveSnapshot());

	if (health.failures > 0 && (round->verifies || own.segments.count != held.segments.count ||
								ced_set_difference(&own, &held, true).count > 0))
		ced_job_setback(MyDatabaseId, "archive", table->relid, CED_PUT_OFF, health.last_error);
}

static bool
is_interrupted(const CedContact *contact)
{
	return contact->advanced_at > 0 && ced_clock() < contact->advanced_at + INTERRUPTION_SECONDS;
}

/* Sets "is_skipped" if the table's link is to have no more of this round. */
static void
prepare_table(Round *round, const CedTable *table)
{
	CedLink *link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	CedContact *contact = round->turn->contact = link != NULL ? ced_contact_of(link) : NULL;

	if (contact == NULL)
		return;
	round->is_skipped = true;
	if (!ced_contact_is_ready(contact, CED_TASK_ARCHIVE))
	{
		if (!is_interrupted(contact))
			put_off_table(round, table);
		return;
	}
	if (contact->spent > ROUND_SECONDS)
	{
		ced_background_request(CED_TASK_ARCHIVE, 0);
		return;
	}
	round->is_skipped = false;

	/* If this fails, the segments travel as they are. */
	if (ced_maintenance_delay >= 0 && !ced_job_is_troubled("archive", table->relid))
		ced_compact_unsent(unconstify(CedTable *, table));
}

static void
report_backlog(const Round *round, bool is_cut)
{
	int64 left = Max(round->progress.unsent - round->progress.received, 0);

	ced_job_working(
		"archive", round->turn->relid,
		psprintf("sending a backlog%s, with %s of new rows left",
				 is_cut ? " over a link that keeps failing" : "",
				 TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(left)))));
}

/* Returns whether the turn has ended without a failure. */
static bool
ship_backlog(Round *round)
{
	CedContact *contact = round->turn->contact;
	const CedShipProgress *progress = &round->progress;
	double start = ced_clock();
	int sqlstate;
	bool is_cut;

	round->progress = (CedShipProgress){.is_complete = true};
	round->refusal = (CedRefusal){0};
	sqlstate = ced_background_step(ship_table, round);
	if (sqlstate != 0 || contact == NULL)
		return report_job(round, "archive", sqlstate);
	if (progress->has_advanced)
	{
		contact->advanced_at = ced_clock();
		contact->spent += ced_clock() - start;
	}

	is_cut = round->refusal.sqlstate == ERRCODE_CONNECTION_FAILURE;
	if (is_cut && ced_health_get(&ced_link_endpoint(contact->link)->id).failures > 0)
	{
		ced_contact_note_failure(contact);
		if (contact->advanced_at > 0)
			ced_background_request(
				CED_TASK_ARCHIVE,
				(int) Min((ced_clock() - contact->advanced_at) * RETRY_SHARE * 1e3 +
							  QUICKEST_RETRY_MS,
						  MAX_RETRY_MS));
	}
	if (round->refusal.text == NULL
			? progress->is_complete
			: !(contact->has_failed && is_interrupted(contact) &&
				(progress->has_advanced || ced_job_is_working("archive", round->turn->relid))))
		return report_job(round, "archive", 0);
	report_backlog(round, is_cut);
	if (!is_cut)
		ced_background_request(CED_TASK_ARCHIVE, 0);
	return !is_cut;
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

	round->is_skipped = false;
	(void) with_table(round, prepare_table);
	if (round->is_skipped || !ship_backlog(round))
		return false;

	/* No rows have gone cold meanwhile. */
	if (was_troubled)
		ced_background_request(CED_TASK_MAINTAIN, Max(ced_maintenance_delay, 0));
	ced_turn_begin(round->turn_seconds, false);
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
	turn.contact = ced_contact_of(turn.replica->link);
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
	CedContact *contact = ced_contact_of(round->supply.cache.link);

	drop_snapshots();
	round->refusal = (CedRefusal){ERRCODE_CONNECTION_FAILURE, "the link has failed", NULL};
	if (!ced_contact_is_ready(contact, CED_TASK_UPLOAD))
		return;
	round->refusal = ced_supply_begin(&round->supply, contact->link, InvalidOid);
	if (round->refusal.sqlstate == ERRCODE_CONNECTION_FAILURE)
		ced_contact_note_failure(contact);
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

	if (turn->contact->has_failed)
		return false;
	while (turn->segments.count > 0 && !ced_turn_is_over())
	{
		round->upload = (CedUpload){.replica = turn->replica,
									.segment = &turn->segments.items[--turn->segments.count]};
		round->refusal = (CedRefusal){0};
		if (!may_fit(round->upload.segment, refused) ||
			report_job(round, "upload", ced_background_step(upload_file, round)))
			continue;
		if (round->refusal.sqlstate == CED_ERRCODE_NO_ROOM)
			refused = round->upload.segment;
		else if (round->refusal.text != NULL)
		{
			ced_contact_note_failure(turn->contact);
			return false;
		}
	}
	if (ced_turn_is_over())
		ced_background_request(CED_TASK_UPLOAD, 0);
	return true;
}

static void
poll_contacts(void *is_any_open)
{
	*(bool *) is_any_open = ced_contacts_poll();
}

/* A table may miss its turn if the round is long or its link fails, so chance gives the order. */
static bool
take_turns(Round *round, bool (*take)(Round *))
{
	int count = list_length(round->turns);
	bool is_cache = round->task == CED_TASK_UPLOAD;
	double start = ced_clock();
	bool fine = true;

	round->turn_seconds =
		is_cache && count == 1 ? VISIT_SECONDS : Max(ROUND_SECONDS / Max(count, 1), 1);
	for (int i = 0; i < count; i++)
	{
		ListCell *chosen;

		if (is_cache &&
			(ced_clock() > start + VISIT_SECONDS || (i > 0 && ced_turn_is_displaced(start))))
		{
			ced_background_request(CED_TASK_UPLOAD, 0);
			break;
		}
		chosen = list_nth_cell(round->turns,
							   (int) pg_prng_uint64_range(&pg_global_prng_state, i, count - 1));
		round->turn = lfirst(chosen);
		lfirst(chosen) = list_nth(round->turns, i);
		ced_turn_begin(round->turn_seconds, is_cache);
		fine &= take(round);
	}
	return fine;
}

static void
supply_caches(Round *round)
{
	ListCell *cell;

	if (ced_background_step(list_links, round) != 0)
		ced_background_request(CED_TASK_UPLOAD, MAX_RETRY_MS);
	for_each_table(round, find_link);
	foreach(cell, round->links)
		visit_cache(round, lfirst(cell));
	if (!take_turns(round, take_cache_turn))
		ced_background_request(CED_TASK_UPLOAD, 2 * MIN_RETRY_MS);
}

/* Returns whether the database has any archives. */
static bool
supply_archives(Round *round)
{
	bool listed;

	if (ced_archive_delay < 0)
		return false;
	listed = ced_background_job("list archives", InvalidOid, list_archives, round) == 0;
	if (!take_turns(round, take_archive_turn) || !listed)
		ced_background_request(CED_TASK_ARCHIVE,
							   Max(Min(ced_archive_delay, MAX_RETRY_MS), MIN_RETRY_MS));
	if (round->turns != NIL)
		ced_background_request(CED_TASK_ARCHIVE,
							   (int) (Max(next_verification - ced_clock(), 0) * 1000) + 1);
	return round->turns != NIL;
}

/*
 * Waits up to "timeout" ms for more work in this database.  An open probe would be lost with the
 * process, so it stays for that, although not for long if other databases are waiting.
 */
static bool
await_task(CedTask *task, int timeout)
{
	double start = ced_clock();
	bool others_wait = false;

	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
	for (bool is_probing = true; !ConfigReloadPending;)
	{
		double waited;

		if (is_probing && ced_background_step(poll_contacts, &is_probing) != 0)
			return false;
		if (ced_agenda_take_own(MyDatabaseId, task, &others_wait))
			return true;
		waited = (ced_clock() - start) * 1e3;
		if (is_probing ? others_wait && waited > PROBE_STAY_MS : others_wait || waited >= timeout)
			return false;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 is_probing ? PROBE_POLL_MS : POLL_MS, ced_wait_event("CedLauncher"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

static void
replicate(CedTask task)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "ced round", ALLOCSET_DEFAULT_SIZES);
	bool has_archives = false;

	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, options_changed, 0);
	CacheRegisterSyscacheCallback(FOREIGNTABLEREL, options_changed, 0);
	MemoryContextSwitchTo(context);
	do
	{
		Round round = {.task = task, .context = context};

		MemoryContextReset(context);
		ced_contacts_begin_round();
		if (task == CED_TASK_ARCHIVE)
			has_archives = supply_archives(&round);
		else
			supply_caches(&round);
		ced_agenda_done(MyDatabaseId, task);
	} while (await_task(&task, has_archives ? MAX_LINGER_MS : 0));
}

/* The worker has an entry point for each task that it may start with. */
static void
upload(void)
{
	replicate(CED_TASK_UPLOAD);
}

static void
archive(void)
{
	replicate(CED_TASK_ARCHIVE);
}

void
ced_uploader_main(Datum argument)
{
	ced_background_run(CED_TASK_UPLOAD, argument, upload);
}

void
ced_archiver_main(Datum argument)
{
	ced_background_run(CED_TASK_ARCHIVE, argument, archive);
}
