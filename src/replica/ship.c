/*
 * ship.c
 *		Sends the difference between one snapshot of the manifest and what the archive has.
 *
 * There is no log to replay or to lose, so after any outage only what still exists is sent.
 * A worker that needs long for that commits the oldest part first; see README.md.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "replica/backlog.h"
#include "replica/ownership.h"
#include "replica/recipe.h"
#include "replica/ship.h"
#include "replica/upload.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/jobs.h"
#include "store/description.h"
#include "store/outbox.h"
#include "store/removal.h"
#include "store/segments.h"
#include "upkeep/declaration.h"
#include "upkeep/offload.h"

/* A backlog that takes longer than this to send is committed in parts. */
#define PART_SECONDS 5.0

/* So many large segments are kept from merges during a turn.  Later ones go on merging. */
#define TURN_SEGMENTS 64

#define RECOVER_HINT                                                                               \
	"If this table is to take its place, run ced.recover(). Otherwise give the table another path."

typedef struct Shipping
{
	Oid relid;
	const CedReplica *target;

	CedSegmentSet own;	/* the table's state */
	CedSegmentSet held; /* the archive's, as far as that is known */
	int64 cold_until;
	CedRefusal path_is_taken; /* why it may not begin an archive */
	bool has_news;			  /* of "held", for the catalog */
	int64 sent;

	bool takes_turns;
	double began_at;
	CedOutbox outbox;
	bool is_stopped; /* the last upload is not finished */
	CedShipProgress progress;
} Shipping;

/* A cloud has made other bytes of a recipe, as it will if its libraries compress differently. */
static bool has_failed_recipe = false;

void
ced_ship_lock(Oid relid)
{
	LockDatabaseObject(ForeignTableRelationId, relid, 1, ExclusiveLock);
}

bool
ced_ship_is_ahead(Oid relid, const CedSegmentSet *own, const Ced__Version *cloud)
{
	return cloud->token == own->version.token ||
		   ced_shipment_commit_age(relid, cloud->token) >= 0 ||
		   (cloud->epoch == own->version.epoch && cloud->sequence < own->version.sequence);
}

bool
ced_ship_may_advance(Oid relid, const CedSegmentSet *own, const Ced__Version *cloud)
{
	return cloud->token == 0 ||
		   (ced_ship_is_ahead(relid, own, cloud) && ced_shipment_owns_epoch(relid, cloud->epoch));
}

Snapshot
ced_ship_snapshot(void)
{
	Snapshot snapshot;

	PushCopiedSnapshot(GetLatestSnapshot());
	GetActiveSnapshot()->curcid = FirstCommandId;
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

static Shipping
begin_shipping(CedTable *table)
{
	Shipping s = {.relid = table->relid, .cold_until = ced_cold_cutoff(table)};
	TimestampTz as_of;

	ced_ship_lock(table->relid);
	as_of = GetCurrentTimestamp();
	s.began_at = ced_clock();
	s.outbox = ced_outbox_read(table->relid);
	s.target = ced_replica_require(table);
	s.held = ced_shipment_list(table, SnapshotSelf);
	s.own = ced_set_of_table(table, ced_ship_snapshot());
	s.own.path = s.held.path;
	s.own.as_of = as_of;
	s.own.description = ced_declaration_describe(table, s.own.segments.snapshot);
	s.own.description_crc = ced_description_crc(s.own.description);
	if (s.held.version.token == 0 && s.own.segments.count > 0)
		s.path_is_taken = ced_ownership_check_path(table, s.held.path);
	return s;
}

/* Whether the same request may well succeed later. */
static bool
is_passing(CedRefusal refusal)
{
	return refusal.sqlstate == ERRCODE_CONNECTION_FAILURE ||
		   refusal.sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
}

static int64
values_in(const CedSegmentInfo *segment)
{
	return (int64) segment->nrows * segment->ncolumns;
}

static CedRefusal
deposit(Shipping *s, CedUpload *upload)
{
	CedRefusal refusal;

	upload->replica = s->target;
	upload->snapshot = s->own.segments.snapshot;
	upload->token = s->held.version.token;
	refusal = ced_upload(upload);
	s->is_stopped = !upload->is_done;
	s->has_news |= upload->is_done;
	s->progress.has_advanced |= upload->has_advanced;
	s->progress.received = upload->is_done ? 0 : upload->received;
	return refusal;
}

/* Or NULL.  Whoever waits for a shipment would rather have the time than the bytes. */
static Ced__Merge *
recipe_for(const Shipping *s, const CedSegmentInfo *segment)
{
	if (!s->takes_turns || has_failed_recipe)
		return NULL;
	return ced_recipe_of(s->target->name, segment, s->own.description, s->own.segments.snapshot);
}

/* Has the cloud make the segment itself if it can, and otherwise sends it. */
static CedRefusal
deposit_segment(Shipping *s, const CedSegmentInfo *segment)
{
	const Ced__Merge *merge = ced_outbox_get_merge(s->relid, &segment->id);
	CedUpload upload = {.segment = segment,
						.values = values_in(segment),
						.is_new = memcmp(&s->outbox.started, &segment->id, UUID_LEN) != 0};
	CedRefusal refusal;

	if (merge == NULL)
		merge = recipe_for(s, segment);
	if (merge != NULL)
	{
		StringInfoData packed;

		initStringInfo(&packed);
		ced_message_append(&packed, &merge->base);
		upload.cargo = CED_CARGO_MERGE;
		upload.message = ced_binary(packed.data, packed.len);
	}
	s->outbox.started = segment->id;
	refusal = deposit(s, &upload);
	s->outbox.is_surveyed &= !upload.has_advanced && !is_passing(refusal);
	if (merge != NULL && refusal.text != NULL && !is_passing(refusal) &&
		refusal.sqlstate != CED_ERRCODE_OUT_OF_STEP && refusal.sqlstate != CED_ERRCODE_NO_ROOM)
	{
		ereport(LOG, errmsg("sending a merged segment of table \"%s\" to its archive: %s",
							s->target->name, refusal.text));
		ced_outbox_drop_merge(s->relid, &segment->id);
		has_failed_recipe |= merge->rows.len > 0;
		upload = (CedUpload){.segment = segment, .values = values_in(segment)};
		refusal = deposit(s, &upload);
	}
	if (!upload.is_done)
		return refusal;

	/* It has no rows in the archive's state yet, and so no range of times. */
	*ced_segments_append(&s->held.segments) = (CedSegmentInfo){.id = segment->id,
															   .min_time = PG_INT64_MAX,
															   .max_time = segment->max_time,
															   .ndeleted = CED_LOOSE};
	s->outbox.started = (pg_uuid_t){0};
	s->sent++;
	return refusal;
}

/*
 * The segments to deposit, in order.  The cloud keeps only one partial upload, so that comes
 * first.  Then come those that cost only a request, and then the others from the oldest on.
 * Sets how many are of the first two kinds.  Keeps merges off all that may now be sent.
 */
static List *
list_deposits(Shipping *s, int *nfirst, bool *is_all)
{
	CedSegmentList missing = ced_set_difference(&s->own, &s->held, false);
	CedSegmentSet merged = ced_outbox_merges(s->relid);
	List *first = NIL;
	List *others = NIL;

	*is_all = true;
	s->outbox.next = (CedSegmentSet){0};
	ced_foreach_segment(segment, &missing)
	{
		if (memcmp(&s->outbox.started, &segment->id, UUID_LEN) == 0)
			first = lcons(segment, first);
		else if (ced_set_find(&merged, &segment->id) != NULL)
			first = lappend(first, segment);
		else if (s->takes_turns && list_length(others) == TURN_SEGMENTS)
		{
			*is_all = false;
			continue;
		}
		else if (segment->size > CED_SMALL_BYTES)
			others = lappend(others, segment);
		*ced_segments_append(&s->outbox.next.segments) = *segment;
	}
	ced_set_sort(&s->outbox.next);
	ced_outbox_write(s->relid, &s->outbox);
	*nfirst = list_length(first);
	return list_concat(first, others);
}

static bool
is_part_due(const Shipping *s)
{
	return s->takes_turns && s->outbox.seconds + ced_clock() - s->began_at >= PART_SECONDS;
}

/* Goes on until all are there, or it is time for a commit.  Otherwise it sets "is_stopped". */
static CedRefusal
deposit_segments(Shipping *s, bool *is_all)
{
	int nfirst;
	List *segments = list_deposits(s, &nfirst, is_all);
	CedRefusal refusal = {0};
	ListCell *cell;

	foreach(cell, segments)
	{
		if (foreach_current_index(cell) >= Max(nfirst, 1) && (is_part_due(s) || ced_turn_is_over()))
		{
			*is_all = false;
			break;
		}
		refusal = deposit_segment(s, lfirst(cell));
		if (s->is_stopped)
			break;
	}
	ced_set_sort(&s->held);
	s->is_stopped |= !*is_all && !is_part_due(s);
	return refusal;
}

static void
write_segment(Shipping *s, const CedSegmentInfo *segment, bool with_data, CedEntryWriter *entries)
{
	Ced__ArchiveSegment entry = ced_entry_of(segment, CED__ARCHIVE_SEGMENT__STATE__LIVE);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced entry", ALLOCSET_SMALL_SIZES));

	entry.min_time = entry.max_time = 0;
	Assert(!with_data || segment->size <= CED_SMALL_BYTES);
	s->sent += with_data;
	if (with_data && (entry.recipe = recipe_for(s, segment)) != NULL)
		entry.recipe->size = entry.recipe->checksum = 0;
	else if (with_data)
	{
		CedSource *source =
			ced_store_stored_bytes(s->target->name, segment, s->own.segments.snapshot);

		entry.data = ced_binary(palloc(segment->size), segment->size);
		source->read(source, 0, segment->size, (char *) entry.data.data);
	}
	ced_entry_write(entries, entry);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* An older snapshot, or a backup, may still want a segment that was cold. */
static void
write_removals(Shipping *s, const CedSegmentSet *next, CedEntryWriter *entries)
{
	CedSegmentList removed = ced_set_difference(&s->held, next, false);

	if (removed.count > 0)
		ced_shipment_find_cold(s->relid, &s->held, removed.items[0].max_time,
							   removed.items[removed.count - 1].max_time);
	ced_foreach_segment(segment, &removed)
	{
		bool stays = ced_is_cold(ced_set_find(&s->held, &segment->id)) ||
					 (segment->max_time <= s->cold_until && segment->ndeleted != CED_LOOSE);

		ced_entry_write(entries, ced_entry_of(segment, stays ? CED__ARCHIVE_SEGMENT__STATE__LOOSE
															 : CED__ARCHIVE_SEGMENT__STATE__GONE));
	}
}

static void
write_entries(Shipping *s, const CedSegmentSet *next, Ced__Commit *commit, CedEntryWriter *entries)
{
	CedSegmentList changed = ced_set_difference(next, &s->held, true);

	if (!commit->is_partial)
	{
		commit->segments = next->segments.count;
		ced_foreach_segment(segment, &next->segments)
			commit->rows += ced_live_rows(segment);
	}
	ced_foreach_segment(segment, &changed)
		write_segment(s, segment, ced_set_find(&s->held, &segment->id) == NULL, entries);
	write_removals(s, next, entries);
}

static void
note_arrival(Shipping *s, const CedParcel *parcel)
{
	s->held = parcel->result;
	s->has_news = s->progress.has_advanced = true;
	s->outbox.seconds = 0;
	s->began_at = ced_clock();
	ced_outbox_drop_commit(s->relid);
}

/* A small commit is kept only once it has failed.  One that is not kept cannot pause. */
static CedRefusal
send_parcel(Shipping *s, const CedParcel *parcel, bool is_new)
{
	uint64 id[] = {parcel->result.version.token, parcel->result.version.sequence};
	bool is_kept =
		!is_new || (parcel->bytes.len > CED_SMALL_BYTES && ced_outbox_put_commit(s->relid, parcel));
	CedSegmentInfo blob = {0};
	CedUpload upload = {.segment = &blob,
						.cargo = CED_CARGO_COMMIT,
						.message = parcel->bytes,
						.values = parcel->values,
						.is_new = is_new,
						.must_finish = !is_kept};
	CedRefusal refusal;

	Assert(parcel->base_token == s->held.version.token);
	memcpy(&blob.id, id, sizeof(id));
	refusal = deposit(s, &upload);
	if (upload.is_done)
		note_arrival(s, parcel);
	else if (refusal.text != NULL && !is_passing(refusal))
		ced_outbox_drop_commit(s->relid);
	else if (!is_kept)
		(void) ced_outbox_put_commit(s->relid, parcel);
	return refusal;
}

static CedRefusal
send_commit(Shipping *s, const CedSegmentSet *next, Ced__Commit *commit,
			const StringInfoData *entries)
{
	CedParcel parcel = {.base_token = s->held.version.token, .result = *next};
	CedSegmentList changed = ced_set_difference(next, &s->held, true);
	StringInfoData bytes;

	/* The cloud may compare these rows with as many that leave. */
	ced_foreach_segment(segment, &changed)
		parcel.values += 2 * values_in(segment);
	initStringInfo(&bytes);
	ced_entry_append(&bytes, &commit->base);
	appendBinaryStringInfo(&bytes, entries->data, entries->len);
	Assert(commit->version->token != 0 && commit->version->sequence > s->held.version.sequence);
	parcel.result.version = *commit->version;
	parcel.bytes = ced_binary(bytes.data, bytes.len);

	ced_shipment_note_commit(s->relid, commit->version->epoch, commit->version->token);
	return send_parcel(s, &parcel, true);
}

/* Finishes the commit of an earlier attempt, which may have arrived without our hearing of it. */
static CedRefusal
resume_commit(Shipping *s)
{
	CedParcel parcel;
	CedSurvey survey;
	CedRefusal refusal;

	if (!ced_outbox_get_commit(s->relid, &s->held, &parcel))
		return (CedRefusal){0};
	if ((refusal = ced_survey(s->target, false, &survey)).text != NULL)
		return refusal;
	if (survey.set.version.token == parcel.result.version.token)
		note_arrival(s, &parcel);
	else
		refusal = send_parcel(s, &parcel, false);
	if (refusal.text == NULL || is_passing(refusal))
		return refusal;

	/* The table's present state may fare better. */
	s->is_stopped = false;
	return (CedRefusal){0};
}

static CedRefusal
confirm_version(const Shipping *s)
{
	CedSurvey survey;
	CedRefusal refusal = ced_survey(s->target, false, &survey);

	if (refusal.text == NULL && survey.set.version.token != s->held.version.token)
		return (CedRefusal){CED_ERRCODE_OUT_OF_STEP, "the archive has changed", NULL};
	return refusal;
}

static CedRefusal
commit_state(Shipping *s, const CedSegmentSet *next, bool is_whole, bool verify)
{
	Ced__Version version = s->held.version;
	Ced__Commit commit = CED__COMMIT__INIT;
	CedEntryWriter entries = {0};
	CedRefusal refusal = {0};
	bool is_empty;

	s->is_stopped = false;
	commit.is_partial = !is_whole;
	initStringInfo(&entries.out);
	write_entries(s, next, &commit, &entries);
	if (version.token == 0 || next->description_crc != s->held.description_crc)
		commit.description = next->description;

	/* An archive begins with its first row, so that a wrong path has none to recover. */
	is_empty = entries.out.len == 0 && (commit.description == NULL || version.token == 0);

	/* While the last commit's fate is unknown, further ones would push it out of memory. */
	if (is_empty ? verify : ced_shipment_commit_age(s->relid, version.token) != 0)
		refusal = confirm_version(s);
	if (is_empty || refusal.text != NULL)
		return refusal;

	if (version.token == 0)
		version.lineage = version.epoch = ced_random_token();
	version.token = ced_random_token();
	version.sequence++;
	commit.version = &version;
	commit.as_of = next->as_of;
	return send_commit(s, next, &commit, &entries.out);
}

/* Commits what is ready.  Whoever waits for it gets all in one commit. */
static CedRefusal
commit_next(Shipping *s, bool is_all, bool verify)
{
	CedSegmentSet next = s->own;
	bool is_whole = !s->takes_turns || ced_backlog_next(s->relid, &s->own, &s->held, &next);
	CedRefusal refusal = commit_state(s, &next, is_whole, verify);

	/* The rest of the backlog may free the room that a part lacks. */
	if (!is_whole && refusal.sqlstate == CED_ERRCODE_NO_ROOM)
	{
		is_whole = is_all;
		refusal = is_all ? commit_state(s, &s->own, true, false) : (CedRefusal){0};
	}
	s->outbox.seconds = 0;
	s->began_at = ced_clock();
	s->progress.is_complete = is_whole && refusal.text == NULL && !s->is_stopped;
	return refusal;
}

CedRefusal
ced_ship_check_cold(const CedSegmentList *own, const CedSegmentSet *archive)
{
	ced_foreach_segment(segment, own)
		if (ced_is_cold(segment) && ced_set_find(archive, &segment->id) == NULL)
			return (CedRefusal){
				ERRCODE_DATA_CORRUPTED, "the archive has lost rows that were only there",
				"Restore the cloud, or give them up with ced.drop_segment(). View ced.segments lists the cold segments."};
	return (CedRefusal){0};
}

/* The record is wrong after a crash between the two commits, or a restore of the cloud. */
static CedRefusal
learn_state(Shipping *s)
{
	CedSurvey survey;
	CedRefusal refusal = ced_survey(s->target, false, &survey);

	if (refusal.text == NULL && ced_ship_may_advance(s->relid, &s->held, &survey.set.version))
		refusal = ced_survey(s->target, true, &survey);
	else if (refusal.text == NULL)
		refusal = ced_ownership_check(s->target->owner, s->target, &survey);
	if (refusal.text != NULL)
		return refusal;
	if (!ced_ship_may_advance(s->relid, &s->held, &survey.set.version))
		return (CedRefusal){CED_ERRCODE_OUT_OF_STEP,
							ced_ship_is_ahead(s->relid, &s->held, &survey.set.version)
								? "this server is a copy of the one that writes the archive"
								: "the archive has commits that this table lacks",
							RECOVER_HINT};

	if ((refusal = ced_ship_check_cold(&s->own.segments, &survey.set)).text != NULL)
		return refusal;
	ced_survey_loosen(&survey.set, &s->own.segments);
	survey.set.as_of = Min(s->held.as_of, survey.set.as_of);
	survey.set.version.sequence = Max(survey.set.version.sequence, s->held.version.sequence);
	s->held = survey.set;
	s->has_news = true;
	return refusal;
}

static CedRefusal
attempt(Shipping *s, bool verify)
{
	CedRefusal refusal;
	bool is_all;

	if (!ced_ship_may_advance(s->relid, &s->held, &s->held.version) ||
		ced_ship_check_cold(&s->own.segments, &s->held).text != NULL)
		return (CedRefusal){CED_ERRCODE_OUT_OF_STEP, "the archive's state is not known", NULL};
	s->is_stopped = false;
	if ((refusal = resume_commit(s)).text != NULL || s->is_stopped)
		return refusal;
	if ((refusal = deposit_segments(s, &is_all)).text != NULL || s->is_stopped)
		return refusal;
	return commit_next(s, is_all, verify);
}

/* Uploads that the table has no use for any more must not keep others out. */
static CedRefusal
make_room(Shipping *s, CedRefusal no_room)
{
	CedRefusal refusal = {0};
	CedSegmentSet next;

	if (!s->outbox.is_surveyed && (refusal = learn_state(s)).text != NULL)
		return refusal;

	/* ced.sync() is about to fail, and its transaction to forget what it has learned. */
	s->outbox.is_surveyed = s->takes_turns;
	next = ced_backlog_without_orphans(&s->own, &s->held);
	if (next.segments.count == s->held.segments.count)
		return no_room;
	refusal = commit_state(s, &next, false, false);
	return refusal.text != NULL || s->is_stopped ? refusal : attempt(s, false);
}

/* Lets merges have the segments again that have not left. */
static void
close_outbox(Shipping *s)
{
	CedOutbox *outbox = &s->outbox;
	CedSegmentList marked = outbox->next.segments;
	CedParcel parcel = {0};

	if (s->progress.is_complete)
		outbox->started = (pg_uuid_t){0};
	else if (!ced_outbox_get_commit(s->relid, &s->held, &parcel))
		parcel = (CedParcel){0};
	if (s->progress.has_advanced && !s->progress.is_complete)
		outbox->seconds += ced_clock() - s->began_at;
	outbox->next = (CedSegmentSet){0};
	ced_foreach_segment(segment, &marked)
		if (memcmp(&outbox->started, &segment->id, UUID_LEN) == 0 ||
			ced_set_find(&s->held, &segment->id) != NULL ||
			ced_set_find(&parcel.result, &segment->id) != NULL)
			*ced_segments_append(&outbox->next.segments) = *segment;
	ced_outbox_write(s->relid, outbox);
	ced_outbox_tidy(s->relid, &s->own, &s->held);
}

static CedRefusal
ship(Shipping *s, bool verify)
{
	CedRefusal refusal = s->path_is_taken.text != NULL ? s->path_is_taken : attempt(s, verify);

	if (refusal.sqlstate == CED_ERRCODE_OUT_OF_STEP && (refusal = learn_state(s)).text == NULL)
		refusal = attempt(s, false);
	if (refusal.sqlstate == CED_ERRCODE_MISS && s->takes_turns && !has_failed_recipe)
	{
		ereport(LOG, errmsg("sending segments of table \"%s\" to its archive as they are: %s",
							s->target->name, refusal.text));
		has_failed_recipe = true;
		refusal = attempt(s, false);
	}
	if (refusal.sqlstate == CED_ERRCODE_NO_ROOM)
		refusal = make_room(s, refusal);
	close_outbox(s);
	ced_foreach_segment(segment, &s->own.segments)
		if (ced_set_find(&s->held, &segment->id) == NULL)
			s->progress.unsent += segment->size;
	UnregisterSnapshot(s->own.segments.snapshot);
	return refusal;
}

static void
record(const Shipping *s)
{
	ced_shipment_write(s->relid, &s->held);
	if (s->progress.is_complete)
		ced_removal_clear(s->relid);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
}

int64
ced_ship_unaltered(CedTable *table)
{
	Shipping s = begin_shipping(table);

	s.outbox.is_surveyed = false;
	ced_refusal_raise(ship(&s, true), "archive", s.target);
	if (s.has_news)
		record(&s);
	ced_job_succeeded(MyDatabaseId, "archive", table->relid);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
	return s.sent;
}

int64
ced_ship_now(CedTable *table)
{
	PreventCommandIfReadOnly("ced.sync()");
	if (CheckRelationLockedByMe(table->rel, ShareRowExclusiveLock, true))
	{
		ereport(
			WARNING, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg(
				"table \"%s\" is not archived until this transaction, which has locked it, has ended",
				RelationGetRelationName(table->rel)));
		return 0;
	}
	return ced_ship_unaltered(table);
}

CedRefusal
ced_ship_in_background(CedTable *table, bool verify, CedShipProgress *progress)
{
	Shipping s = begin_shipping(table);
	CedRefusal refusal;

	table_close(table->rel, AccessShareLock);
	s.takes_turns = true;
	refusal = ship(&s, verify);
	*progress = s.progress;

	/* It may have been dropped meanwhile. */
	if (!s.has_news || (table = ced_table_open(s.relid, AccessShareLock)) == NULL)
		return refusal;
	record(&s);
	ced_table_close(table);
	return refusal;
}
