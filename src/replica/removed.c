/*
 * removed.c
 *		Of the rows that have died, the latest death of each value, or of each key, decides.
 *
 * So a row that was deleted, brought back and deleted again counts once, and one that an UPDATE
 * has replaced does not count.  Without a key, each equal row in the table stands for one.
 */
#include "postgres.h"

#include "storage/buffile.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "fleet/fleet.h"
#include "fleet/past.h"
#include "fleet/vet.h"
#include "replica/removed.h"
#include "store/description.h"
#include "store/segments.h"

#define REPLY "the cloud's reply"

/* One of the archive's segments.  It is read several times, but downloaded only once. */
typedef struct Source
{
	CedRemoved *removed;
	const CedTable *table;
	ProtobufCBinaryData died;
	CedRowSet *dead;	/* the rows that have died since the time */
	CedRowSet *deleted; /* those of them that nothing has replaced */

	bool is_downloaded;
	int file;
	off_t offset;
} Source;

static bytea *
fetch(Source *source)
{
	const CedSegmentInfo *info = &source->dead->info;
	bytea *bytes = palloc(VARHDRSZ + info->size);
	BufFile *downloads = source->removed->downloads;
	const CedReplica *archive;

	SET_VARSIZE(bytes, VARHDRSZ + info->size);
	if (source->is_downloaded)
	{
		if (BufFileSeek(downloads, source->file, source->offset, SEEK_SET) != 0 ||
			BufFileRead(downloads, VARDATA(bytes), info->size) != info->size)
			elog(ERROR, "could not read a segment from a temporary file");
		return bytes;
	}
	archive = ced_replica_require(source->table);
	ced_refusal_raise(
		ced_replica_download(archive, ced_segment_ref(info), 0, info->size, VARDATA(bytes)),
		"undelete", archive);
	if (BufFileSeek(downloads, source->removed->end_file, source->removed->end_offset, SEEK_SET) !=
		0)
		elog(ERROR, "could not seek in a temporary file");
	BufFileTell(downloads, &source->file, &source->offset);
	BufFileWrite(downloads, VARDATA(bytes), info->size);
	BufFileTell(downloads, &source->removed->end_file, &source->removed->end_offset);
	source->is_downloaded = true;
	return bytes;
}

static CedSegment *
open_removed(const CedRowSet *set)
{
	CedSegmentInfo info = set->info;

	info.bytes = fetch(set->owner);
	return ced_store_open(((Source *) set->owner)->table, &info, NULL);
}

static CedSegment *
open_own(const CedRowSet *set)
{
	return ced_store_open(set->owner, &set->info, GetActiveSnapshot());
}

static Source *
read_source(CedEntryReader *entries, const Ced__Description *now, TimestampTz since)
{
	Source *source = palloc0(sizeof(Source));
	CedSegmentInfo info;
	const Ced__ArchiveSegment *entry = ced_entry_read(entries, &info);
	const Ced__Description *description;
	int64 *died;

	if (entry->state != CED__ARCHIVE_SEGMENT__STATE__LIVE || entry->past == NULL)
		ced_damaged(REPLY, "A segment has no history.");
	if (entry->past->description != NULL)
		ced_vet_description(entry->past->description);
	description = ced_past_translate(&info, entry->past->description, now);
	source->died = entry->past->died;
	source->dead = ced_row_set_create(&info, description, source);
	source->deleted = ced_row_set_create(&info, description, source);
	source->dead->open = source->deleted->open = open_removed;
	died = ced_marks_unpack(source->died, info.nrows);
	for (uint32 row = 0; row < info.nrows; row++)
	{
		if (ced_mark_of(died[row]) <= since)
			ced_row_set_remove(source->dead, row);
		if (ced_mark_of(died[row]) <= since || (died[row] & CED_REPLACED) != 0)
			ced_row_set_remove(source->deleted, row);
	}
	pfree(died);
	return source;
}

/* Sources */
static List *
list_sources(const CedTable *table, TimestampTz since, CedRemoved *removed)
{
	const CedReplica *archive = ced_replica_require(table);
	uint64 token = ced_shipment_read(table).version.token;
	Ced__Survey question = CED__SURVEY__INIT;
	List *sources = NIL;

	question.removed_after = Max(since, 1);
	while (token != 0)
	{
		Ced__SurveyResult *page;
		const Ced__Description *description;
		CedEntryReader entries = {.in.name = REPLY};

		ced_refusal_raise(ced_replica_ask(archive, &question, &page), "undelete", archive);
		if (page->version->token != token)
			ced_refusal_raise((CedRefusal){ERRCODE_T_R_SERIALIZATION_FAILURE,
										   "the archive has changed meanwhile", NULL},
							  "undelete", archive);
		removed->lost_mark = page->lost_mark;
		if (page->segments.len == 0)
			break;
		description = ced_message_unpack(&ced__description__descriptor, page->description.data,
										 page->description.len);
		if (description == NULL)
			ced_damaged(REPLY, "The description of the table is malformed.");
		ced_vet_description(description);
		entries.in.next = (const char *) page->segments.data;
		entries.in.left = page->segments.len;
		while (entries.in.left > 0)
		{
			Source *source =
				read_source(&entries, description, Max(question.removed_after, page->lost_mark));

			if (question.after.len > 0 &&
				memcmp(&source->dead->info.id, question.after.data, UUID_LEN) <= 0)
				ced_damaged(REPLY, "A segment is out of order.");
			question.after = ced_binary(&source->dead->info.id, UUID_LEN);
			source->removed = removed;
			source->table = table;
			sources = lappend(sources, source);
		}
	}
	return sources;
}

static void
note_deaths(const CedRowIndex *index, const Source *source, TimestampTz *latest)
{
	int32 *codes = ced_row_index_look_up(index, source->dead);
	int64 *died;

	if (codes == NULL)
		return;
	died = ced_marks_unpack(source->died, source->dead->info.nrows);
	for (uint32 row = 0; row < source->dead->info.nrows; row++)
		if (codes[row] >= 0)
			latest[codes[row]] = Max(latest[codes[row]], ced_mark_of(died[row]));
	pfree(died);
	pfree(codes);
}

static void
drop_superseded_rows(CedRowIndex *index, List *sources)
{
	TimestampTz *latest = palloc0(index->codes.dictionary.count * sizeof(TimestampTz));
	ListCell *cell;

	foreach(cell, sources)
		note_deaths(index, lfirst(cell), latest);
	foreach(cell, index->sets)
	{
		CedRowSet *set = lfirst(cell);
		int32 *codes = ced_row_index_look_up(index, set);
		int64 *died = ced_marks_unpack(((Source *) set->owner)->died, set->info.nrows);

		for (uint32 row = 0; row < set->info.nrows; row++)
			if (codes[row] >= 0 && died[row] < latest[codes[row]])
				ced_row_set_remove(set, row);
		pfree(died);
		pfree(codes);
	}
}

static void
drop_superseded(List *deleted, List *sources, List *attnums)
{
	List *rest = ced_row_sets_near(deleted, deleted);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced deaths", ALLOCSET_DEFAULT_SIZES));

	for (; rest != NIL; MemoryContextReset(CurrentMemoryContext))
		drop_superseded_rows(ced_row_index_build(&rest, attnums), sources);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The table as it is now, with what this transaction and the latest others have written. */
static void
drop_present(const CedTable *table, List *deleted, const Ced__Description *description,
			 List *attnums)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	const CedSegmentList *list = ced_manifest_list(table->relid, snapshot);
	List *own = NIL;

	PushActiveSnapshot(snapshot);
	ced_foreach_segment(segment, list)
	{
		CedRowSet *set = ced_row_set_create(segment, description, unconstify(CedTable *, table));

		set->open = open_own;
		own = lappend(own, set);
	}
	ced_row_sets_cancel(deleted, own, attnums);
	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
}

CedRemoved *
ced_removed_find(CedTable *table, TimestampTz since)
{
	CedRemoved *removed = palloc0(sizeof(CedRemoved));
	const Ced__Description *description = ced_description_of(table);
	bool has_key = table->options.duplicates != CED_DUPLICATES_KEEP;
	List *sources = list_sources(table, since, removed);
	List *attnums = ced_compared_columns(description, !has_key);
	ListCell *cell;

	/* A row may be older than a generated column, and gets its value only when it is inserted. */
	foreach(cell, has_key ? NIL : attnums)
		if (get_attgenerated(table->relid, (AttrNumber) lfirst_int(cell)) &&
			lfirst_int(cell) != (int) description->time_attnum)
			attnums = foreach_delete_current(attnums, cell);
	removed->downloads = BufFileCreateTemp(false);
	foreach(cell, sources)
		if (((Source *) lfirst(cell))->deleted->count > 0)
			removed->sets = lappend(removed->sets, ((Source *) lfirst(cell))->deleted);
	drop_superseded(removed->sets, sources, attnums);
	if (!has_key && removed->sets != NIL)
		drop_present(table, removed->sets, description, attnums);
	return removed;
}

CedSegmentInfo
ced_removed_segment(const CedRowSet *set)
{
	const CedTable *table = ((Source *) set->owner)->table;
	CedOrigin *origin = palloc0(sizeof(CedOrigin));
	CedSegmentInfo info = set->info;

	origin->path = ced_shipment_read(table).path;
	info.origin = origin;
	ced_fleet_adapt(table, set->description, NIL, &info, 1);
	info.bytes = fetch(set->owner);
	info.ndeleted = info.nrows - set->count;
	info.deleted = palloc(CED_BITMAP_BYTES(info.nrows));
	for (int i = 0; i < (int) CED_PIECES(info.nrows, 64); i++)
		info.deleted[i] = ced_word_mask(i, 0, (int) info.nrows) & ~set->rows[i];
	return info;
}

void
ced_removed_close(CedRemoved *removed)
{
	BufFileClose(removed->downloads);
}
