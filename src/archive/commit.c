/*
 * commit.c
 *		Segments first become loose, and a commit makes them live.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "archive/commit.h"
#include "archive/vet.h"
#include "format/protobuf.h"
#include "server/background.h"
#include "store/segments.h"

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

void
ced_archive_hold(CedArchive *archive, CedSegmentInfo segment, const char *bytes)
{
	static const int16 no_columns[1];
	CedArchived held = {{.id = segment.id,
						 .size = segment.size,
						 .checksum = segment.checksum,
						 .attnums = no_columns},
						GetCurrentTimestamp() + HELD_FOR};

	ced_vet_bytes(&held.info, bytes);
	ced_archived_add(archive, &held, ced_store_bytes(&held.info, bytes, false));
}

static void
replace(CedArchive *archive, const CedArchived *old, CedSegmentInfo segment, TimestampTz expires)
{
	const bytea *bytes =
		old->info.file_xid == 0 ? ced_manifest_inline_bytes(&old->info, SnapshotSelf) : NULL;

	segment.file_xid = old->info.file_xid;
	ced_archived_remove(archive, old);
	ced_archived_add(archive, &(CedArchived){segment, expires}, bytes);
}

static void
make_live(CedArchive *archive, const Ced__Description *description,
		  const Ced__ArchiveSegment *entry, CedSegmentInfo segment)
{
	CedArchived *stored = ced_archived_find(archive, &segment.id, SnapshotSelf);

	if (stored == NULL && entry->data.len == segment.size)
	{
		ced_archive_hold(archive, segment, (const char *) entry->data.data);
		stored = ced_archived_find(archive, &segment.id, SnapshotSelf);
	}
	if (stored == NULL)
		out_of_step("the cloud lacks one of its segments");
	ced_vet_entry(&segment, &stored->info, description);
	replace(archive, stored, segment, 0);
}

void
ced_archive_apply(CedArchive *archive, const Ced__Description *description, CedEntryReader *entries)
{
	CedSegmentInfo segment;
	const Ced__ArchiveSegment *entry = ced_entry_read(entries, &segment);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced entry", ALLOCSET_DEFAULT_SIZES));
	const CedArchived *stored;

	CHECK_FOR_INTERRUPTS();
	if (entry->state == CED__ARCHIVE_SEGMENT__STATE__LIVE)
		make_live(archive, description, entry, segment);
	else if ((stored = ced_archived_find(archive, &segment.id, SnapshotSelf)) == NULL)
		;
	else if (entry->state == CED__ARCHIVE_SEGMENT__STATE__LOOSE && stored->expires == 0)
		replace(archive, stored, stored->info, GetCurrentTimestamp() + CED_RETIRED_FOR);
	else if (entry->state == CED__ARCHIVE_SEGMENT__STATE__GONE)
		ced_archived_remove(archive, stored);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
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

/* The segments that the commit has left alone must fit the new columns too. */
static void
check_old_segments(const CedArchive *archive, const Ced__Description *before,
				   const Ced__Description *after)
{
	CedSegmentList list = {.snapshot = SnapshotSelf};
	const int16 *fitting = NULL;

	ced_archived_list(archive, &list, PG_INT64_MIN, PG_INT64_MAX);
	for (CedSegmentInfo *segment = list.items; segment < list.items + list.count; segment++)
	{
		CedSegmentInfo vetted = *segment;

		if (segment->attnums == fitting || ced_description_extends(before, after, segment))
		{
			fitting = segment->attnums;
			continue;
		}
		ced_vet_entry(&vetted, segment, after);
		if (vetted.min_time != segment->min_time || vetted.max_time != segment->max_time)
			out_of_step("a segment is timed by another column");
	}
}

void
ced_archive_commit(CedArchive *archive, const char *bytes, size_t length)
{
	CedEntryReader entries = {.in = {bytes, length, "the commit"}};
	const Ced__Commit *commit = ced_entry_take(&entries.in, &ced__commit__descriptor);
	const Ced__Description *before = ced_archive_description(archive);
	const Ced__Description *after = commit->description != NULL ? commit->description : before;
	const Ced__Version *version = commit->version;

	if (after == NULL || version == NULL || version->token == 0 ||
		version->sequence <= archive->version.sequence || version->sequence > PG_INT64_MAX ||
		!IS_VALID_TIMESTAMP(commit->as_of) ||
		(before != NULL && (version->lineage != archive->version.lineage ||
							version->epoch != archive->version.epoch)))
		out_of_step("it is not its next version");
	if (after != before)
		ced_archive_describe(archive, after);
	while (entries.in.left > 0)
		ced_archive_apply(archive, after, &entries);
	if ((uint64) archive->segments != commit->segments || (uint64) archive->rows != commit->rows)
		out_of_step("it leaves other rows than it says");
	if (before != NULL && after != before)
		check_old_segments(archive, before, after);

	archive->version = *version;
	archive->as_of = commit->as_of;
	ced_archive_free_loose(archive, GetCurrentTimestamp());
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
