/*
 * commit.c
 *		Segments first become loose, and a commit makes them live.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "cloud/cache.h"
#include "cloud/commit.h"
#include "cloud/replay.h"
#include "cloud/transition.h"
#include "fleet/dropped.h"
#include "fleet/history.h"
#include "fleet/past.h"
#include "fleet/vet.h"
#include "server/background.h"
#include "store/description.h"
#include "store/segments.h"
#include "times/ages.h"

/* For a backlog to drain */
#define HELD_FOR (30 * USECS_PER_DAY)

/* Until a fleet table's statistics are looked at */
#define ANALYZE_MS 10000

static void out_of_step(const char *detail) __attribute__((noreturn));

static void
out_of_step(const char *detail)
{
	ereport(ERROR, errcode(CED_ERRCODE_OUT_OF_STEP),
			errmsg("the commit does not fit the archive: %s", detail));
}

/* Vets a segment and stores its bytes.  The archive has no row for it yet. */
static CedSegmentInfo
receive(CedSegmentInfo segment, const char *bytes)
{
	static const int16 no_columns[1];
	CedSegmentInfo stored = {.id = segment.id,
							 .size = segment.size,
							 .checksum = segment.checksum,
							 .attnums = no_columns};

	ced_vet_bytes(&stored, bytes);
	stored.bytes = ced_store_bytes(&stored, bytes, false);
	return stored;
}

void
ced_archive_hold(CedArchive *archive, CedSegmentInfo segment, const char *bytes)
{
	CedArchived loose = {.info = receive(segment, bytes), .expires = ced_steady_now() + HELD_FOR};

	ced_archived_add(archive, &loose, loose.info.bytes);
}

/* The segment of a live entry, vetted.  Without "held", it must have come with its bytes. */
static CedSegmentInfo *
accept_entry(const CedArchive *archive, const Ced__ArchiveSegment *entry, CedSegmentInfo segment,
			 const CedArchived *held, const Ced__Description *description)
{
	CedSegmentInfo stored;

	Assert(segment.ndeleted <= segment.nrows);
	if (held != NULL)
		stored = held->info;
	else if (entry->data.len == segment.size)
		stored = receive(segment, (const char *) entry->data.data);
	else if (entry->recipe != NULL && entry->recipe->rows.len > 0 &&
			 segment.size <= CED_SMALL_BYTES)
		stored = receive(segment, ced_replay(archive, entry->recipe, &segment));
	else
		out_of_step("the cloud lacks one of its segments");
	ced_vet_entry(&segment, &stored, description);
	segment.file_xid = stored.file_xid;
	segment.bytes = stored.bytes;
	segment.tid = stored.tid;
	segment.origin = stored.origin;
	return memcpy(palloc(sizeof(segment)), &segment, sizeof(segment));
}

void
ced_archive_restore(CedArchive *archive, CedEntryReader *entries)
{
	CedSegmentInfo info;
	const Ced__ArchiveSegment *entry = ced_entry_read(entries, &info);
	const Ced__Description *former = entry->past != NULL ? entry->past->description : NULL;
	CedArchived segment = {.expires = former != NULL ? CED_KEPT : 0, .past = entry->past};

	if (entry->state != CED__ARCHIVE_SEGMENT__STATE__LIVE ||
		ced_archived_find(archive, &info.id, SnapshotSelf) != NULL)
		out_of_step("a dumped segment is not live, or is there already");
	if (former != NULL)
		ced_vet_description(former);
	ced_lives_read(entry->past, info.nrows);
	segment.info = *accept_entry(archive, entry, info, NULL,
								 former != NULL ? former : ced_archive_description(archive));
	ced_archived_add(archive, &segment, segment.info.bytes);
}

/* CedSegmentChanges.  What the history keeps is not the edge's to free. */
static List *
read_changes(CedArchive *archive, const Ced__Description *description, CedEntryReader *entries)
{
	List *changes = NIL;
	CedDictionaryBuilder ids;

	ced_dictionary_init(&ids);
	for (uint32 count = 0; entries->in.left > 0; count++)
	{
		CedSegmentInfo segment;
		const Ced__ArchiveSegment *entry = ced_entry_read(entries, &segment);
		CedSegmentChange change = {ced_archived_find(archive, &segment.id, SnapshotSelf), NULL,
								   entry->state == CED__ARCHIVE_SEGMENT__STATE__LOOSE};

		CHECK_FOR_INTERRUPTS();
		if (ced_dictionary_add(&ids, &segment.id, UUID_LEN) != count)
			out_of_step("it names a segment twice");
		if (entry->state == CED__ARCHIVE_SEGMENT__STATE__LIVE)
			change.next = accept_entry(archive, entry, segment, change.held, description);
		if (change.next != NULL || (change.held != NULL && change.held->expires == 0))
			changes = lappend(changes, memcpy(palloc(sizeof(change)), &change, sizeof(change)));
		else if (change.held != NULL && !change.was_cold && !ced_is_kept(change.held))
			ced_archived_remove(archive, change.held);
	}
	return changes;
}

void
ced_archive_describe(CedArchive *archive, const Ced__Description *description)
{
	StringInfoData packed;

	ced_vet_description(description);
	initStringInfo(&packed);
	ced_message_append(&packed, &description->base);
	archive->description = cstring_to_text_with_len(packed.data, packed.len);
}

/* Whether a segment that fits the first is sure to fit the second. */
static bool
still_fits(const Ced__Description *before, const Ced__Description *after,
		   const CedSegmentInfo *segment)
{
	for (int i = 0; i < segment->ncolumns; i++)
	{
		const Ced__ArchiveColumn *then = ced_description_column(before, segment->attnums[i]);
		const Ced__ArchiveColumn *now = ced_description_column(after, segment->attnums[i]);

		if (now != NULL && (then == NULL || then->type != now->type || then->typmod != now->typmod))
			return false;
	}
	return before->time_attnum == after->time_attnum;
}

/* The segments that the commit has left alone must fit the new columns too. */
static void
check_old_segments(const CedArchive *archive, const Ced__Description *before,
				   const Ced__Description *after)
{
	CedSegmentList list = {.snapshot = SnapshotSelf};
	const int16 *fitting = NULL;

	ced_archived_list(archive, &list, PG_INT64_MIN, PG_INT64_MAX, DT_NOEND);
	ced_foreach_segment(segment, &list)
	{
		CedSegmentInfo vetted = *segment;

		if (segment->attnums == fitting || still_fits(before, after, segment))
		{
			fitting = segment->attnums;
			continue;
		}
		ced_vet_entry(&vetted, segment, after);
		if (vetted.min_time != segment->min_time || vetted.max_time != segment->max_time)
			out_of_step("a segment is timed by another column");
	}
}

static void
redescribe(CedArchive *archive, const Ced__Description *before, const Ced__Commit *commit,
		   TimestampTz until)
{
	TimestampTz mark = ced_history_next_mark(archive, commit->as_of);

	if (before != NULL)
		ced_description_follow_names(before, commit->description);
	archive->lost_mark = Max(archive->lost_mark, ced_dropped_latest(before, until));
	if (ced_dropped_follow(before, commit->description, mark, until))
		ced_history_note_mark(archive, mark);
	ced_archive_describe(archive, commit->description);
}

void
ced_archive_commit(CedArchive *archive, const char *bytes, size_t length)
{
	CedEntryReader entries = {.in = {bytes, length, "the commit"}};
	const Ced__Commit *commit = ced_entry_take(&entries.in, &ced__commit__descriptor);
	const Ced__Description *before = ced_archive_description(archive);
	const Ced__Description *after = commit->description != NULL ? commit->description : before;
	const Ced__Version *version = commit->version;
	const Ced__Description *was;
	TimestampTz until;

	if (after == NULL || version == NULL || version->token == 0 ||
		version->sequence <= archive->version.sequence || version->sequence > PG_INT64_MAX ||
		!IS_VALID_TIMESTAMP(commit->as_of) ||
		(before != NULL && (version->lineage != archive->version.lineage ||
							version->epoch != archive->version.epoch)))
		out_of_step("it is not its next version");
	until = ced_history_expire(archive);
	if (after != before)
		redescribe(archive, before, commit, until);
	if (before != NULL && before->numbering != after->numbering)
		ced_history_keep_fills(archive, before);

	/* A merge that leaves a dropped column out thus changes the rows, which are kept. */
	was = ced_dropped_include(before, until);
	ced_transition_run(archive, read_changes(archive, after, &entries), was,
					   after != before ? ced_dropped_include(after, until) : was, commit->as_of,
					   until);
	if (!commit->is_partial &&
		((uint64) archive->segments != commit->segments || (uint64) archive->rows != commit->rows))
		out_of_step("it leaves other rows than it says");
	if (before != NULL && after != before)
		check_old_segments(archive, before, after);

	archive->version = *version;
	archive->as_of = commit->as_of;
	ced_ages_tick();
	ced_archive_free_loose(archive, ced_steady_now());
	ced_background_request(CED_TASK_MAINTAIN, ANALYZE_MS);
}

void
ced_archive_free_loose(CedArchive *archive, TimestampTz time)
{
	ListCell *cell;

	foreach(cell, ced_archived_loose(archive, time))
		ced_archived_remove(archive, lfirst(cell));
	CommandCounterIncrement();
}

void
ced_archive_check_administrator(const char *command)
{
	if (pg_class_aclcheck(ced_catalog_oid("archive", false), GetUserId(), ACL_UPDATE) !=
		ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to run %s", command));
	PreventCommandIfReadOnly(command);
}

CedArchive *
ced_archive_require(const char *path)
{
	CedArchive *archive;

	ced_archive_lock(path, true);
	if ((archive = ced_archive_find(path, SnapshotSelf)) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("archive \"%s\" does not exist", path));
	return archive;
}

char *
ced_archive_uploads(const CedArchive *archive)
{
	return psprintf("%s/archive_%u", ced_cache_database_directory(MyDatabaseId), archive->id);
}
