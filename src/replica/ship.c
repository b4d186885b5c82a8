/*
 * ship.c
 *		Sends the difference between one snapshot of the manifest and what the archive has.
 *
 * There is no log to replay or to lose, so after any outage only what still exists is sent.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "catalog/pg_foreign_table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/damage.h"
#include "format/kernels.h"
#include "replica/ownership.h"
#include "replica/ship.h"
#include "replica/upload.h"
#include "server/background.h"
#include "server/jobs.h"
#include "store/description.h"
#include "store/segments.h"
#include "upkeep/offload.h"

/* A segment up to this size travels within the commit. */
#define SMALL_BYTES (16 * 1024)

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
	bool is_complete;
	int64 sent;
} Shipping;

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

/* Sees all that is committed, and nothing of this transaction. */
static Snapshot
committed_snapshot(void)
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
	s.target = ced_replica_require(table);
	s.held = ced_shipment_list(table, SnapshotSelf);
	s.own = ced_set_of_table(table, committed_snapshot());
	s.own.path = s.held.path;
	s.own.as_of = as_of;
	s.own.description = ced_description_of(table);
	s.own.description_crc = ced_description_crc(s.own.description);
	if (s.held.version.token == 0 && s.own.segments.count > 0)
		s.path_is_taken = ced_ownership_check_path(table, s.held.path);
	return s;
}

static CedRefusal
deposit(Shipping *s, const CedSegmentInfo *segment, CedSource *commit)
{
	CedUpload upload = {s->target, segment, commit, s->own.segments.snapshot, s->held.version.token,
						false};
	CedRefusal refusal = ced_upload(&upload);

	s->is_complete = upload.is_done;
	s->has_news |= upload.is_done;
	return refusal;
}

/* Sends the large segments that the cloud lacks, the oldest first, as long as the turn lasts. */
static CedRefusal
deposit_segments(Shipping *s)
{
	CedSegmentList missing = ced_set_difference(&s->own, &s->held, false);
	CedRefusal refusal = {0};

	s->is_complete = true;
	ced_foreach_segment(segment, &missing)
	{
		if (segment->size <= SMALL_BYTES)
			continue;
		refusal = deposit(s, segment, NULL);
		if (!s->is_complete)
			break;
		*ced_segments_append(&s->held.segments) = (CedSegmentInfo){
			.id = segment->id, .max_time = segment->max_time, .ndeleted = CED_LOOSE};
		s->sent++;
	}
	ced_set_sort(&s->held);
	return refusal;
}

static void
write_segment(Shipping *s, const CedSegmentInfo *segment, bool with_data, CedEntryWriter *entries)
{
	Ced__ArchiveSegment entry = ced_entry_of(segment, CED__ARCHIVE_SEGMENT__STATE__LIVE);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced entry", ALLOCSET_SMALL_SIZES));

	entry.min_time = entry.max_time = 0;
	Assert(!with_data || segment->size <= SMALL_BYTES);
	if (with_data)
	{
		CedSource *source =
			ced_store_stored_bytes(s->target->name, segment, s->own.segments.snapshot);

		entry.data = ced_binary(palloc(segment->size), segment->size);
		source->read(source, 0, segment->size, (char *) entry.data.data);
		s->sent++;
	}
	ced_entry_write(entries, entry);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* An older snapshot, or a backup, may still want a segment that was cold. */
static void
write_removals(Shipping *s, CedEntryWriter *entries)
{
	CedSegmentList removed = ced_set_difference(&s->held, &s->own, false);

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
write_entries(Shipping *s, Ced__Commit *commit, CedEntryWriter *entries)
{
	CedSegmentList changed = ced_set_difference(&s->own, &s->held, true);

	commit->segments = s->own.segments.count;
	ced_foreach_segment(segment, &s->own.segments)
		commit->rows += ced_live_rows(segment);
	ced_foreach_segment(segment, &changed)
		write_segment(s, segment, ced_set_find(&s->held, &segment->id) == NULL, entries);
	write_removals(s, entries);
}

/* An archive must have nothing that a crash of the edge would take back. */
static void
flush_commits(void)
{
	char nothing = 0;

	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	XLogFlush(XLogInsert(RM_XLOG_ID, XLOG_NOOP));
}

static CedRefusal
send_commit(Shipping *s, Ced__Commit *commit, const StringInfoData *entries)
{
	uint64 id[] = {commit->version->token, commit->version->sequence};
	CedSegmentInfo blob = {0};
	StringInfoData bytes;

	initStringInfo(&bytes);
	ced_entry_append(&bytes, &commit->base);
	appendBinaryStringInfo(&bytes, entries->data, entries->len);
	Assert(commit->version->token != 0 && commit->version->sequence > s->held.version.sequence);
	memcpy(&blob.id, id, sizeof(id));
	blob.size = bytes.len;
	blob.checksum = ced_kernels->crc(bytes.data, bytes.len);

	flush_commits();
	ced_shipment_note_commit(s->relid, commit->version->epoch, commit->version->token);
	return deposit(s, &blob, ced_memory_source("the commit", bytes.data, bytes.len));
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
commit_state(Shipping *s, bool verify)
{
	Ced__Version version = s->held.version;
	Ced__Commit commit = CED__COMMIT__INIT;
	CedEntryWriter entries = {0};
	CedRefusal refusal = {0};
	bool is_empty;

	Assert(s->is_complete);
	initStringInfo(&entries.out);
	write_entries(s, &commit, &entries);
	if (version.token == 0 || s->own.description_crc != s->held.description_crc)
		commit.description = s->own.description;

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
	commit.as_of = s->own.as_of;
	refusal = send_commit(s, &commit, &entries.out);
	if (s->is_complete)
	{
		s->held = s->own;
		s->held.version = version;
	}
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

	if (!ced_ship_may_advance(s->relid, &s->held, &s->held.version) ||
		ced_ship_check_cold(&s->own.segments, &s->held).text != NULL)
		return (CedRefusal){CED_ERRCODE_OUT_OF_STEP, "the archive's state is not known", NULL};
	refusal = deposit_segments(s);
	return refusal.text == NULL && s->is_complete ? commit_state(s, verify) : refusal;
}

static CedRefusal
ship(Shipping *s, bool verify)
{
	CedRefusal refusal = s->path_is_taken.text != NULL ? s->path_is_taken : attempt(s, verify);

	if (refusal.sqlstate == CED_ERRCODE_OUT_OF_STEP && (refusal = learn_state(s)).text == NULL)
		refusal = attempt(s, false);
	UnregisterSnapshot(s->own.segments.snapshot);
	return refusal;
}

static void
record(const Shipping *s)
{
	ced_shipment_write(s->relid, &s->held);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
}

int64
ced_ship_now(CedTable *table)
{
	Shipping s;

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
	s = begin_shipping(table);
	ced_refusal_raise(ship(&s, true), "archive", s.target);
	if (s.has_news)
		record(&s);
	ced_job_succeeded(MyDatabaseId, "archive", table->relid);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
	return s.sent;
}

CedRefusal
ced_ship_in_background(CedTable *table, bool verify)
{
	Shipping s = begin_shipping(table);
	CedRefusal refusal;

	table_close(table->rel, AccessShareLock);
	refusal = ship(&s, verify);
	if (refusal.text == NULL && !s.is_complete)
		ced_background_request(CED_TASK_ARCHIVE, 0);

	/* It may have been dropped meanwhile, or given another path. */
	if (!s.has_news || (table = ced_table_open(s.relid, AccessShareLock)) == NULL)
		return refusal;
	if (table->options.path == NULL || strcmp(table->options.path, s.held.path) == 0)
		record(&s);
	ced_table_close(table);
	return refusal;
}
