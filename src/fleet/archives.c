/*
 * archives.c
 *		Reads and writes ced.archive, ced.archived and ced.archive_grant.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "fleet/archives.h"
#include "format/protobuf.h"
#include "format/types.h"
#include "server/background.h"
#include "store/table.h"

/* What a segment costs besides its bytes, and an archive besides its segments */
#define SEGMENT_CHARGE 200
#define FILE_CHARGE 4096
#define ARCHIVE_CHARGE 4096

#define MAX_TAKEOVERS 32

/* Positions of the columns; see the extension's SQL script. */
enum
{
	ARCHIVE_HASH,
	ARCHIVE_ID,
	ARCHIVE_ROLE,
	ARCHIVE_LINEAGE,
	ARCHIVE_EPOCH,
	ARCHIVE_SEQUENCE,
	ARCHIVE_TOKEN,
	ARCHIVE_AS_OF,
	ARCHIVE_ROWS,
	ARCHIVE_SEGMENTS,
	ARCHIVE_CHUNKS,
	ARCHIVE_BYTES,
	ARCHIVE_MIN_TIME,
	ARCHIVE_MAX_TIME,
	ARCHIVE_CHARGED,
	ARCHIVE_PATH,
	ARCHIVE_DESCRIPTION,
	ARCHIVE_HISTORY,
	ARCHIVE_KEPT,
	ARCHIVE_FIRST_MARK,
	ARCHIVE_LAST_MARK,
	ARCHIVE_LOST_MARK,
	ARCHIVE_COLUMNS
};

enum
{
	ARCHIVED_ID = 4,
	ARCHIVED_DELETED = CED_SEGMENT_COLUMNS,
	ARCHIVED_EXPIRES,
	ARCHIVED_MARK,
	ARCHIVED_PAST,
	ARCHIVED_COLUMNS
};

enum
{
	GRANT_ROLE,
	GRANT_PATHS,
	GRANT_QUOTA,
	GRANT_HISTORY,
	GRANT_COLUMNS
};

static Oid
hash_of(const char *path)
{
	return hash_bytes((const unsigned char *) path, (int) strlen(path)) >> 1;
}

static CedArchive *
read_archive(const Datum *values)
{
	CedArchive *archive = palloc(sizeof(CedArchive));

	*archive = (CedArchive){.id = DatumGetObjectId(values[ARCHIVE_ID]),
							.path = TextDatumGetCString(values[ARCHIVE_PATH]),
							.role = DatumGetObjectId(values[ARCHIVE_ROLE]),
							.version = CED__VERSION__INIT,
							.as_of = DatumGetTimestampTz(values[ARCHIVE_AS_OF]),
							.rows = DatumGetInt64(values[ARCHIVE_ROWS]),
							.segments = DatumGetInt64(values[ARCHIVE_SEGMENTS]),
							.chunks = DatumGetInt64(values[ARCHIVE_CHUNKS]),
							.bytes = DatumGetInt64(values[ARCHIVE_BYTES]),
							.min_time = DatumGetInt64(values[ARCHIVE_MIN_TIME]),
							.max_time = DatumGetInt64(values[ARCHIVE_MAX_TIME]),
							.charged = DatumGetInt64(values[ARCHIVE_CHARGED]),
							.description = DatumGetByteaPCopy(values[ARCHIVE_DESCRIPTION]),
							.history = DatumGetByteaPCopy(values[ARCHIVE_HISTORY]),
							.kept = DatumGetInt64(values[ARCHIVE_KEPT]),
							.first_mark = DatumGetInt64(values[ARCHIVE_FIRST_MARK]),
							.last_mark = DatumGetInt64(values[ARCHIVE_LAST_MARK]),
							.lost_mark = DatumGetInt64(values[ARCHIVE_LOST_MARK])};
	archive->version.lineage = DatumGetUInt64(values[ARCHIVE_LINEAGE]);
	archive->version.epoch = DatumGetUInt64(values[ARCHIVE_EPOCH]);
	archive->version.sequence = DatumGetUInt64(values[ARCHIVE_SEQUENCE]);
	archive->version.token = DatumGetUInt64(values[ARCHIVE_TOKEN]);
	return archive;
}

List *
ced_archives_matching(const char *pattern, Snapshot snapshot)
{
	List *archives = NIL;

	ced_foreach_catalog_row(scan, "archive", AccessShareLock, snapshot, CED_EVERY_OWNER, 0, NULL)
		if (pattern == NULL ||
			ced_path_matches(pattern, TextDatumGetCString(scan.values[ARCHIVE_PATH])))
			archives = lappend(archives, read_archive(scan.values));
	return archives;
}

static CedArchive *
visit_archive(const char *path, Snapshot snapshot, bool remove)
{
	CedArchive *archive = NULL;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "archive", remove ? RowExclusiveLock : AccessShareLock, snapshot,
					  hash_of(path), 0, NULL);

	/* A restore leaves a version of the row for each segment, all in one transaction. */
	while (archive == NULL && ced_catalog_previous(&scan))
		if (strcmp(TextDatumGetCString(scan.values[ARCHIVE_PATH]), path) == 0)
			archive = read_archive(scan.values);
	if (archive != NULL && remove)
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
	ced_catalog_end(&scan);
	return archive;
}

CedArchive *
ced_archive_find(const char *path, Snapshot snapshot)
{
	return visit_archive(path, snapshot, false);
}

/* Requests must not pile up behind one whose link has stalled before it could commit. */
void
ced_archive_lock(const char *path, bool patient)
{
	int level = NewGUCNestLevel();

	if (!patient)
		set_config_option("lock_timeout", "1s", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
						  0, false);
	LockDatabaseObject(ced_catalog_oid("archive", false), hash_of(path), 0, ExclusiveLock);
	AtEOXact_GUC(true, level);
}

bool
ced_archive_try_lock(const char *path)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ced_catalog_oid("archive", false), hash_of(path), 0);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

/* A lock reserves an id until its row is committed.  Nobody waits for one, but takes the next. */
static Oid
reserve_id(void)
{
	for (Oid id = InvalidOid;;)
	{
		Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
		bool is_free = OidIsValid(id);
		Oid highest = id;
		ListCell *cell;
		LOCKTAG tag;

		foreach(cell, ced_archives_matching(NULL, snapshot))
		{
			is_free &= ((CedArchive *) lfirst(cell))->id != id;
			highest = Max(highest, ((CedArchive *) lfirst(cell))->id);
		}
		UnregisterSnapshot(snapshot);
		if (is_free)
			return id;
		id = highest;
		do
		{
			id++;
			SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ced_catalog_oid("archive", false), id, 1);
		} while (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL);
	}
}

CedArchive *
ced_archive_new(const char *path)
{
	CedArchive *archive = palloc(sizeof(CedArchive));

	*archive = (CedArchive){.id = reserve_id(),
							.path = pstrdup(path),
							.role = GetUserId(),
							.version = CED__VERSION__INIT,
							.min_time = PG_INT64_MAX,
							.max_time = PG_INT64_MIN,
							.charged = ARCHIVE_CHARGE,
							.description = cstring_to_text(""),
							.history = cstring_to_text("")};
	return archive;
}

void
ced_archive_write(const CedArchive *archive)
{
	bool nulls[ARCHIVE_COLUMNS] = {false};
	Datum values[ARCHIVE_COLUMNS] = {ObjectIdGetDatum(hash_of(archive->path)),
									 ObjectIdGetDatum(archive->id),
									 ObjectIdGetDatum(archive->role),
									 UInt64GetDatum(archive->version.lineage),
									 UInt64GetDatum(archive->version.epoch),
									 UInt64GetDatum(archive->version.sequence),
									 UInt64GetDatum(archive->version.token),
									 TimestampTzGetDatum(archive->as_of),
									 Int64GetDatum(archive->rows),
									 Int64GetDatum(archive->segments),
									 Int64GetDatum(archive->chunks),
									 Int64GetDatum(archive->bytes),
									 Int64GetDatum(archive->min_time),
									 Int64GetDatum(archive->max_time),
									 Int64GetDatum(archive->charged),
									 CStringGetTextDatum(archive->path),
									 PointerGetDatum(archive->description),
									 PointerGetDatum(archive->history),
									 Int64GetDatum(archive->kept),
									 Int64GetDatum(archive->first_mark),
									 Int64GetDatum(archive->last_mark),
									 Int64GetDatum(archive->lost_mark)};

	visit_archive(archive->path, SnapshotSelf, true);
	ced_catalog_insert("archive", values, nulls, GetCurrentCommandId(true));
	CommandCounterIncrement();
}

void
ced_archive_rename(CedArchive *archive, const char *path)
{
	visit_archive(archive->path, SnapshotSelf, true);
	archive->path = pstrdup(path);
	ced_archive_write(archive);
}

void
ced_archive_drop(const CedArchive *archive)
{
	visit_archive(archive->path, SnapshotSelf, true);
	ced_catalog_delete_all("archived", archive->id);
	CommandCounterIncrement();
	ced_background_request_at_end(CED_TASK_SWEEP);
}

Ced__Description *
ced_archive_description(const CedArchive *archive)
{
	size_t length = VARSIZE(archive->description) - VARHDRSZ;

	return length > 0 ? ced_message_unpack(&ced__description__descriptor,
										   VARDATA(archive->description), length)
					  : NULL;
}

Ced__History *
ced_archive_history(const CedArchive *archive)
{
	Ced__History *history = ced_message_unpack(&ced__history__descriptor, VARDATA(archive->history),
											   VARSIZE(archive->history) - VARHDRSZ);

	return history != NULL ? history : ced_message_new(&ced__history__descriptor);
}

void
ced_archive_set_history(CedArchive *archive, Ced__History history)
{
	size_t excess = history.n_versions - Min(history.n_versions, MAX_TAKEOVERS);
	StringInfoData packed;

	if (excess > 0)
		history.versions += excess;
	history.n_versions -= excess;
	initStringInfo(&packed);
	ced_message_append(&packed, &history.base);
	archive->history = cstring_to_text_with_len(packed.data, packed.len);
}

static void
read_segment(const CedCatalogScan *scan, const CedSegmentInfo *previous, const CedOrigin *origin,
			 CedSegmentInfo *segment)
{
	size_t size;
	const bytea *deleted;

	CHECK_FOR_INTERRUPTS();
	ced_manifest_read_row(scan, previous, segment);
	segment->origin = origin;
	if (scan->nulls[ARCHIVED_DELETED])
		return;
	size = CED_BITMAP_BYTES(segment->nrows);
	deleted = DatumGetByteaPP(scan->values[ARCHIVED_DELETED]);
	segment->deleted =
		memcpy(palloc0(size), VARDATA_ANY(deleted), Min(size, VARSIZE_ANY_EXHDR(deleted)));
	segment->ndeleted = pg_popcount((const char *) segment->deleted, (int) size);
}

static CedOrigin *
origin_of(const CedArchive *archive)
{
	CedOrigin *origin = palloc0(sizeof(CedOrigin));

	origin->path = archive->path;
	return origin;
}

void
ced_archived_list(const CedArchive *archive, CedSegmentList *list, int64 low, int64 high,
				  TimestampTz as_of)
{
	const CedOrigin *origin = origin_of(archive);
	int first = list->count;
	CedCatalogScan scan;

	ced_manifest_begin_range(&scan, "archived", archive->id, list->snapshot, low, high);
	while (ced_catalog_next(&scan))
		if (DatumGetTimestampTz(scan.values[ARCHIVED_EXPIRES]) == 0 &&
			DatumGetInt64(scan.values[ARCHIVED_MARK]) <= Max(as_of, 0))
		{
			CedSegmentInfo *segment = ced_segments_append(list);

			read_segment(&scan, list->count > first + 1 ? segment - 1 : NULL, origin, segment);
		}
	ced_catalog_end(&scan);
}

static Ced__Past *
read_past(const CedCatalogScan *scan)
{
	const bytea *bytes;
	Ced__Past *past;

	if (scan->nulls[ARCHIVED_PAST])
		return NULL;
	bytes = DatumGetByteaPP(scan->values[ARCHIVED_PAST]);
	past = ced_message_unpack(&ced__past__descriptor, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	if (past == NULL)
		ced_damaged("table \"ced.archived\"", "The history of a segment is malformed.");
	return past;
}

static List *
search(const CedArchive *archive, const char *index, Snapshot snapshot, int nkeys,
	   const ScanKeyData *keys, int count)
{
	List *found = NIL;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, index, AccessShareLock, snapshot, archive->id, nkeys, keys);
	while (list_length(found) < count && ced_catalog_next(&scan))
	{
		CedArchived *segment = palloc(sizeof(CedArchived));

		read_segment(&scan, found != NIL ? llast(found) : NULL, origin_of(archive), &segment->info);
		segment->expires = DatumGetTimestampTz(scan.values[ARCHIVED_EXPIRES]);
		segment->past = read_past(&scan);
		found = lappend(found, segment);
	}
	ced_catalog_end(&scan);
	return found;
}

List *
ced_archived_after(const CedArchive *archive, const pg_uuid_t *id, int count, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, ARCHIVED_ID + 1, BTGreaterStrategyNumber, F_UUID_GT, PointerGetDatum(id));
	return search(archive, "archived_by_id", snapshot, id != NULL, &key, count);
}

static List *
expiring(const CedArchive *archive, TimestampTz after, TimestampTz until)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], ARCHIVED_EXPIRES + 1, BTGreaterStrategyNumber, F_TIMESTAMP_GT,
				TimestampTzGetDatum(after));
	ScanKeyInit(&keys[1], ARCHIVED_EXPIRES + 1, BTLessEqualStrategyNumber, F_TIMESTAMP_LE,
				TimestampTzGetDatum(until));
	return search(archive, "archived_by_expiry", SnapshotSelf, lengthof(keys), keys, INT_MAX);
}

List *
ced_archived_loose(const CedArchive *archive, TimestampTz expired_by)
{
	return expiring(archive, 0, Min(expired_by, CED_KEPT_OPEN - 1));
}

List *
ced_archived_open(const CedArchive *archive)
{
	return expiring(archive, CED_KEPT_OPEN - 1, CED_KEPT_OPEN);
}

List *
ced_archived_marked(const CedArchive *archive, TimestampTz after, TimestampTz until, int count,
					Snapshot snapshot)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], ARCHIVED_MARK + 1, BTGreaterStrategyNumber, F_INT8GT,
				Int64GetDatum(Max(after, 0)));
	ScanKeyInit(&keys[1], ARCHIVED_MARK + 1, BTLessEqualStrategyNumber, F_INT8LE,
				Int64GetDatum(until));
	return search(archive, "archived_by_mark", snapshot, lengthof(keys), keys, count);
}

CedArchived *
ced_archived_find(const CedArchive *archive, const void *id, Snapshot snapshot)
{
	ScanKeyData key;
	List *found;

	ScanKeyInit(&key, ARCHIVED_ID + 1, BTEqualStrategyNumber, F_UUID_EQ, PointerGetDatum(id));
	found = search(archive, "archived_by_id", snapshot, 1, &key, 1);
	return found != NIL ? linitial(found) : NULL;
}

static void
count_segment(CedArchive *archive, const CedArchived *segment, int64 sign)
{
	const CedSegmentInfo *info = &segment->info;
	const Ced__Past *past = segment->past;
	int64 charge = info->size + (ced_has_file(info) ? FILE_CHARGE : SEGMENT_CHARGE) +
				   (info->deleted != NULL ? info->nrows / BITS_PER_BYTE : 0);
	int64 marks = past != NULL ? (int64) protobuf_c_message_get_packed_size(&past->base) : 0;

	archive->charged += sign * (charge + marks);
	archive->kept += sign * (ced_is_kept(segment) ? charge + marks : marks);
	Assert(archive->kept >= 0 && (past != NULL || !ced_is_kept(segment)));
	if (segment->expires != 0)
		return;
	archive->rows += sign * ced_live_rows(info);
	archive->segments += sign;
	archive->chunks += sign * CED_PIECES(info->nrows, info->chunk_rows);
	archive->bytes += sign * info->size;
	archive->min_time = Min(archive->min_time, info->min_time);
	archive->max_time = Max(archive->max_time, info->max_time);
}

void
ced_archived_add(CedArchive *archive, const CedArchived *segment, const bytea *inline_bytes)
{
	const CedSegmentInfo *info = &segment->info;
	Datum values[ARCHIVED_COLUMNS] = {[ARCHIVED_EXPIRES] = TimestampTzGetDatum(segment->expires)};
	bool nulls[ARCHIVED_COLUMNS] = {
		[ARCHIVED_DELETED] = info->deleted == NULL, [ARCHIVED_PAST] = segment->past == NULL};

	ced_manifest_form_row(archive->id, info, inline_bytes, values, nulls);
	if (info->deleted != NULL)
		values[ARCHIVED_DELETED] = PointerGetDatum(
			cstring_to_text_with_len((const char *) info->deleted, CED_BITMAP_BYTES(info->nrows)));
	if (segment->past != NULL)
	{
		StringInfoData packed;

		initStringInfo(&packed);
		ced_message_append(&packed, &segment->past->base);
		values[ARCHIVED_MARK] = Int64GetDatum(segment->past->latest);
		values[ARCHIVED_PAST] = PointerGetDatum(cstring_to_text_with_len(packed.data, packed.len));
	}
	ced_catalog_insert("archived", values, nulls, GetCurrentCommandId(true));
	CommandCounterIncrement();
	count_segment(archive, segment, 1);
}

void
ced_archived_remove(CedArchive *archive, const CedArchived *segment)
{
	HeapTupleData tuple = {.t_self = segment->info.tid};
	CedCatalogScan scan = {.rel = ced_catalog_open("archived", RowExclusiveLock), .tuple = &tuple};

	Assert(ItemPointerIsValid(&segment->info.tid));
	ced_catalog_delete(&scan, GetCurrentCommandId(true));
	table_close(scan.rel, NoLock);
	count_segment(archive, segment, -1);
	if (ced_has_file(&segment->info))
		ced_background_request_at_end(CED_TASK_SWEEP);
}

CedSegmentInfo
ced_archived_take_out(CedArchive *archive, const CedArchived *segment)
{
	CedSegmentInfo stored = segment->info;

	stored.bytes = stored.file_xid == 0 ? ced_manifest_inline_bytes(&stored, SnapshotSelf) : NULL;
	ced_archived_remove(archive, segment);
	return stored;
}

List *
ced_grants_of(Oid role)
{
	List *grants = NIL;

	ced_foreach_catalog_row(scan, "archive_grant", AccessShareLock, GetActiveSnapshot(), role, 0,
							NULL)
	{
		CedGrant grant = {DatumGetObjectId(scan.values[GRANT_ROLE]),
						  TextDatumGetCString(scan.values[GRANT_PATHS]),
						  DatumGetInt64(scan.values[GRANT_QUOTA]), NULL};

		if (!scan.nulls[GRANT_HISTORY])
			grant.history = memcpy(palloc(sizeof(Interval)),
								   DatumGetPointer(scan.values[GRANT_HISTORY]), sizeof(Interval));
		grants = lappend(grants, memcpy(palloc(sizeof(grant)), &grant, sizeof(grant)));
	}
	return grants;
}

void
ced_grant_set(CedGrant grant, bool allowed)
{
	ced_foreach_catalog_row(scan, "archive_grant", ShareRowExclusiveLock, SnapshotSelf, grant.role,
							0, NULL)
		if (strcmp(TextDatumGetCString(scan.values[GRANT_PATHS]), grant.paths) == 0)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	if (allowed)
		ced_catalog_insert("archive_grant",
						   (Datum[]){ObjectIdGetDatum(grant.role), CStringGetTextDatum(grant.paths),
									 Int64GetDatum(grant.quota), PointerGetDatum(grant.history)},
						   (bool[GRANT_COLUMNS]){[GRANT_HISTORY] = grant.history == NULL},
						   GetCurrentCommandId(true));
	CommandCounterIncrement();
}

const CedGrant *
ced_grant_for(List *grants, const char *path)
{
	ListCell *cell;

	foreach(cell, grants)
		if (ced_path_matches(((CedGrant *) lfirst(cell))->paths, path))
			return lfirst(cell);
	return NULL;
}
