/*
 * ship.c
 *		Sends the difference between one snapshot of the manifest and the marks.
 *
 * There is no log to replay or to lose, so after any outage only what still exists is sent.
 */
#include "postgres.h"

#include <math.h>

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

#include "archive/commit.h"
#include "archive/ownership.h"
#include "archive/ship.h"
#include "format/damage.h"
#include "format/kernels.h"
#include "format/protobuf.h"
#include "link/message.h"
#include "server/background.h"
#include "server/jobs.h"
#include "store/description.h"
#include "store/intent.h"
#include "store/segments.h"
#include "sync/pace.h"
#include "upkeep/cold.h"

/* A segment up to this size travels within the commit. */
#define SMALL_BYTES (16 * 1024)

#define RECOVER_HINT                                                                               \
	"If this table is to take its place, run ced.recover(). Otherwise give the table another path."

typedef struct Shipping
{
	Oid relid;
	const CedTableFiles *target;
	bool paced;

	/* The table's state */
	TimestampTz as_of;
	Snapshot snapshot;
	CedSegmentList *segments;
	Ced__Description *description;
	uint32 description_crc;
	int64 cold_until;
	CedRefusal path_is_taken; /* why it may not begin an archive */

	/* The cloud's */
	CedShipment shipment;
	CedMarks marks;
	bool has_news; /* for the catalog */
	bool is_complete;
	int64 sent;
} Shipping;

void
ced_ship_lock(Oid relid)
{
	LockDatabaseObject(ForeignTableRelationId, relid, 1, ExclusiveLock);
}

bool
ced_ship_is_ahead(Oid relid, const CedShipment *own, const Ced__Version *cloud)
{
	return cloud->token == own->version.token || ced_intent_age(relid, cloud->token) >= 0 ||
		   (cloud->epoch == own->version.epoch && cloud->sequence < own->version.sequence);
}

bool
ced_ship_may_advance(Oid relid, const CedShipment *own, const Ced__Version *cloud)
{
	return cloud->token == 0 ||
		   (ced_ship_is_ahead(relid, own, cloud) && ced_intent_owns(relid, cloud->epoch));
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
begin_shipping(CedTable *table, bool paced)
{
	Shipping s = {.relid = table->relid, .paced = paced, .cold_until = ced_cold_cutoff(table)};

	ced_remote_require_link(table);
	ced_ship_lock(table->relid);
	s.as_of = GetCurrentTimestamp();
	s.snapshot = committed_snapshot();
	s.segments = ced_manifest_list(table->relid, s.snapshot);
	s.target = ced_remote_list_files(table, s.snapshot);
	s.shipment = ced_shipment_read(table);
	s.marks = ced_marks_read(table->relid, SnapshotSelf);
	s.description = ced_description_of(table);
	s.description_crc = ced_description_crc(s.description);
	if (s.shipment.version.token == 0 && s.segments->count > 0)
		s.path_is_taken = ced_ownership_check_path(table, s.shipment.path);
	return s;
}

static CedRefusal
deposit(Shipping *s, const CedSegmentInfo *blob, CedSource *source, bool is_commit)
{
	CedUpload upload = {.listing = s->target,
						.file = blob,
						.source = source,
						.token = s->shipment.version.token,
						.is_commit = is_commit,
						.pace = s->paced ? ced_pace : NULL};
	CedOutcome outcome = ced_remote_upload(&upload);

	s->is_complete = outcome == CED_UPLOADED;
	return ced_refusal_of(s->target, upload.sqlstate, upload.problem);
}

/* Sends the large segments that the cloud lacks, as long as the turn lasts. */
static CedRefusal
deposit_segments(Shipping *s)
{
	CedMarks known = s->marks;
	CedRefusal refusal = {0};

	s->marks.items = palloc((known.count + s->segments->count) * sizeof(CedMark));
	memcpy(s->marks.items, known.items, known.count * sizeof(CedMark));
	s->is_complete = true;
	for (int i = 0; i < s->segments->count && s->is_complete; i++)
	{
		const CedSegmentInfo *segment = &s->segments->items[i];
		MemoryContext caller = CurrentMemoryContext;
		MemoryContext reading;

		if (segment->size <= SMALL_BYTES || ced_marks_find(known, &segment->id) != NULL)
			continue;
		reading = AllocSetContextCreate(caller, "ced deposit", ALLOCSET_SMALL_SIZES);
		MemoryContextSwitchTo(reading);
		refusal = deposit(s, segment, ced_store_stored_bytes(s->target->name, segment, s->snapshot),
						  false);
		MemoryContextSwitchTo(caller);
		if (!s->is_complete)
			break;
		MemoryContextDelete(reading);
		s->marks.items[s->marks.count++] =
			(CedMark){segment->id, segment->max_time, CED_UNCOMMITTED};
		s->has_news = true;
		s->sent++;
	}
	ced_marks_sort(s->marks);
	return refusal;
}

static void
write_segment(Shipping *s, const CedSegmentInfo *segment, bool with_data, CedEntryWriter *entries)
{
	Ced__ArchiveSegment entry = ced_entry_of(segment, CED__ARCHIVE_SEGMENT__STATE__LIVE);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced entry", ALLOCSET_SMALL_SIZES));

	entry.min_time = entry.max_time = 0;
	if (with_data)
	{
		CedSource *source = ced_store_stored_bytes(s->target->name, segment, s->snapshot);

		entry.data = ced_binary(palloc(segment->size), segment->size);
		source->read(source, 0, segment->size, (char *) entry.data.data);
		s->sent++;
	}
	ced_entry_write(entries, entry);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* An older snapshot, or a backup, may still want a segment that was cold. */
static void
write_removals(const Shipping *s, CedMarks next, CedEntryWriter *entries)
{
	CedMarks removed = {0, palloc(s->marks.count * sizeof(CedMark))};
	const bool *was_cold;

	for (const CedMark *mark = s->marks.items; mark < s->marks.items + s->marks.count; mark++)
		if (ced_marks_find(next, &mark->id) == NULL)
			removed.items[removed.count++] = *mark;
	was_cold = ced_marks_were_cold(s->relid, removed);
	for (int i = 0; i < removed.count; i++)
	{
		const CedMark *mark = &removed.items[i];
		bool stays =
			was_cold[i] || (mark->max_time <= s->cold_until && mark->ndeleted != CED_UNCOMMITTED);

		ced_entry_write(entries, ced_entry_of(&(CedSegmentInfo){.id = mark->id},
											  stays ? CED__ARCHIVE_SEGMENT__STATE__LOOSE
													: CED__ARCHIVE_SEGMENT__STATE__GONE));
	}
}

/* Returns the marks that the commit will make true. */
static CedMarks
write_entries(Shipping *s, Ced__Commit *commit, CedEntryWriter *entries)
{
	CedMarks next = {s->segments->count, palloc(s->segments->count * sizeof(CedMark))};

	for (int i = 0; i < next.count; i++)
	{
		const CedSegmentInfo *segment = &s->segments->items[i];
		const CedMark *mark = ced_marks_find(s->marks, &segment->id);

		next.items[i] = (CedMark){segment->id, segment->max_time, (int32) segment->ndeleted};
		commit->segments++;
		commit->rows += segment->nrows - segment->ndeleted;
		if (mark == NULL || mark->ndeleted != next.items[i].ndeleted)
			write_segment(s, segment, mark == NULL, entries);
	}
	ced_marks_sort(next);

	write_removals(s, next, entries);
	return next;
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
	memcpy(&blob.id, id, sizeof(id));
	blob.size = bytes.len;
	blob.checksum = ced_kernels->crc(bytes.data, bytes.len);

	flush_commits();
	ced_intent_write(s->relid, commit->version->epoch, commit->version->token);
	ced_turn_begin(INFINITY);
	return deposit(s, &blob, ced_memory_source("the commit", bytes.data, bytes.len), true);
}

static CedRefusal
confirm_version(const Shipping *s)
{
	CedSurvey survey;
	CedRefusal refusal = ced_survey(s->target, false, &survey);

	if (refusal.text == NULL && survey.version.token != s->shipment.version.token)
		return (CedRefusal){CED_ERRCODE_OUT_OF_STEP, "the archive has changed", NULL};
	return refusal;
}

static CedRefusal
commit_state(Shipping *s, bool verify)
{
	Ced__Version version = s->shipment.version;
	Ced__Commit commit = CED__COMMIT__INIT;
	CedEntryWriter entries = {0};
	CedRefusal refusal = {0};
	CedMarks next;
	bool is_empty;

	initStringInfo(&entries.out);
	next = write_entries(s, &commit, &entries);
	if (version.token == 0 || s->description_crc != s->shipment.description)
		commit.description = s->description;

	/* An archive begins with its first row, so that a wrong path has none to recover. */
	is_empty = entries.out.len == 0 && (commit.description == NULL || version.token == 0);

	/* While the last commit's fate is unknown, further ones would push it out of memory. */
	if (is_empty ? verify : ced_intent_age(s->relid, version.token) != 0)
		refusal = confirm_version(s);
	if (is_empty || refusal.text != NULL)
		return refusal;

	if (version.token == 0)
		version.lineage = version.epoch = ced_random_token();
	version.token = ced_random_token();
	version.sequence++;
	commit.version = &version;
	commit.as_of = s->as_of;
	refusal = send_commit(s, &commit, &entries.out);
	if (s->is_complete)
	{
		s->shipment = (CedShipment){s->shipment.path, version, s->as_of, s->description_crc};
		s->marks = next;
		s->has_news = true;
	}
	return refusal;
}

CedRefusal
ced_ship_check_cold(const CedSegmentList *segments, CedMarks marks)
{
	for (int i = 0; i < segments->count; i++)
		if (ced_is_cold(&segments->items[i]) &&
			ced_marks_find(marks, &segments->items[i].id) == NULL)
			return (CedRefusal){
				ERRCODE_DATA_CORRUPTED, "the archive has lost rows that were only there",
				"Restore the cloud, or give them up with ced.drop_segment(). View ced.segments lists the cold segments."};
	return (CedRefusal){0};
}

/* The marks are wrong after a crash between the two commits, or a restore of the cloud. */
static CedRefusal
learn_state(Shipping *s)
{
	CedSurvey survey;
	CedRefusal refusal = ced_survey(s->target, false, &survey);
	CedMarks marks;

	if (refusal.text == NULL && ced_ship_may_advance(s->relid, &s->shipment, &survey.version))
		refusal = ced_survey(s->target, true, &survey);
	else if (refusal.text == NULL)
		refusal = ced_ownership_check(s->target->owner, s->target, &survey);
	if (refusal.text != NULL)
		return refusal;
	if (!ced_ship_may_advance(s->relid, &s->shipment, &survey.version))
		return (CedRefusal){CED_ERRCODE_OUT_OF_STEP,
							ced_ship_is_ahead(s->relid, &s->shipment, &survey.version)
								? "this server is a copy of the one that writes the archive"
								: "the archive has commits that this table lacks",
							RECOVER_HINT};

	marks = ced_survey_marks(&survey, s->segments);
	if ((refusal = ced_ship_check_cold(s->segments, marks)).text != NULL)
		return refusal;
	s->shipment.as_of = Min(s->shipment.as_of, survey.as_of);
	survey.version.sequence = Max(survey.version.sequence, s->shipment.version.sequence);
	s->shipment.version = survey.version;
	s->shipment.description = survey.description_crc;
	s->marks = marks;
	s->has_news = true;
	return refusal;
}

static CedRefusal
attempt(Shipping *s, bool verify)
{
	CedRefusal refusal;

	if (!ced_ship_may_advance(s->relid, &s->shipment, &s->shipment.version) ||
		ced_ship_check_cold(s->segments, s->marks).text != NULL)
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
	UnregisterSnapshot(s->snapshot);
	return refusal;
}

static void
record(const Shipping *s)
{
	ced_shipment_write(s->relid, &s->shipment, s->marks);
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
	s = begin_shipping(table, false);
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
	Shipping s = begin_shipping(table, true);
	const char *path = s.shipment.path;
	CedRefusal refusal;

	table_close(table->rel, AccessShareLock);
	refusal = ship(&s, verify);
	if (refusal.text == NULL && !s.is_complete)
		ced_background_request(CED_TASK_ARCHIVE, 0);

	/* It may have been dropped meanwhile, or given another path. */
	if (!s.has_news || (table = ced_table_open(s.relid, AccessShareLock)) == NULL)
		return refusal;
	if (table->options.path == NULL || strcmp(table->options.path, path) == 0)
		record(&s);
	ced_table_close(table);
	return refusal;
}
