/*
 * archive_replica.c
 *		A replica that is whole, durable and has a version.
 *
 * It has one upload under way at a time: the beginning of another replaces it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "cloud/cache.h"
#include "cloud/commit.h"
#include "cloud/replay.h"
#include "cloud/paths.h"
#include "cloud/request.h"
#include "compat.h"
#include "fleet/history.h"
#include "fleet/vet.h"
#include "format/file.h"
#include "format/kernels.h"
#include "store/segments.h"
#include "times/ages.h"

/* In one reply to a survey */
#define LISTED_SEGMENTS 2048
#define LISTED_BYTES (256 * 1024)

/* An edge learns of a change only once that is as durable as the cloud can make it. */
static CedArchive *
begin_change(const char *path, uint64 token)
{
	CedArchive *archive;

	PreventCommandIfReadOnly("a change to an archive");
	ForceSyncCommit();
	ced_archive_lock(path, false);
	archive = ced_archive_find(path, SnapshotSelf);
	if (token != (archive != NULL ? archive->version.token : 0))
		ereport(ERROR, errcode(CED_ERRCODE_OUT_OF_STEP),
				errmsg("the archive has another version than the edge expects"));
	if (archive == NULL)
		archive = ced_archive_new(path);
	archive->role = GetUserId();
	return archive;
}

static void
begin(CedRequest *request)
{
	const Ced__Request *message = request->message;
	const char *path = ced_paths_locate(message->table);

	request->grant = ced_grant_for(ced_grants_of(GetUserId()), path);
	if (message->body_case == CED__REQUEST__BODY_SURVEY && message->survey->below)
		return;
	ced_paths_check(path);
	if (message->body_case == CED__REQUEST__BODY_DEPOSIT)
	{
		request->archive = begin_change(path, message->deposit->token);
		request->directory = ced_archive_uploads(request->archive);
	}
	else
		request->archive = ced_archive_find(path, GetActiveSnapshot());
}

/* A deposit has the archive's lock, and sees its latest state. */
static const CedArchived *
find_segment(const CedRequest *request, const uint8 *id)
{
	if (request->archive == NULL)
		return NULL;
	return ced_archived_find(request->archive, id,
							 request->partial != NULL ? SnapshotSelf : GetActiveSnapshot());
}

static bool
holds(CedRequest *request, const uint8 *id)
{
	return find_segment(request, id) != NULL;
}

static CedSource *
open_segment(CedRequest *request, const Ced__SegmentRef *ref, bool to_scan)
{
	const CedArchived *segment = find_segment(request, ref->id.data);

	if (segment == NULL || segment->info.size != ref->size ||
		segment->info.checksum != ref->checksum)
		return NULL;
	return to_scan ? ced_store_source(NULL, &segment->info, GetActiveSnapshot())
				   : ced_store_stored_bytes(NULL, &segment->info, GetActiveSnapshot());
}

static void
list_segments(const CedArchive *archive, const Ced__Survey *survey, Ced__SurveyResult *result)
{
	const pg_uuid_t *after =
		survey->after.len == UUID_LEN ? (const pg_uuid_t *) survey->after.data : NULL;
	CedEntryWriter entries = {0};
	ListCell *cell;

	if (after == NULL)
	{
		result->description =
			ced_binary(VARDATA(archive->description), VARSIZE(archive->description) - VARHDRSZ);
		result->history = ced_archive_history(archive);
	}
	initStringInfo(&entries.out);
	foreach(cell, ced_archived_after(archive, after, LISTED_SEGMENTS, GetActiveSnapshot()))
	{
		const CedArchived *segment = lfirst(cell);

		if (entries.out.len < LISTED_BYTES)
			ced_entry_write(&entries,
							ced_entry_of(&segment->info, segment->expires == 0
															 ? CED__ARCHIVE_SEGMENT__STATE__LIVE
															 : CED__ARCHIVE_SEGMENT__STATE__LOOSE));
	}
	result->segments = ced_binary(entries.out.data, entries.out.len);
}

static int
by_id(const ListCell *a, const ListCell *b)
{
	return memcmp(&((CedArchived *) lfirst(a))->info.id, &((CedArchived *) lfirst(b))->info.id,
				  UUID_LEN);
}

/* The edge decides which of their rows it wants, and downloads them. */
static void
list_removed(const CedArchive *archive, const Ced__Survey *survey, Ced__SurveyResult *result)
{
	List *segments = ced_archived_marked(archive, Max(survey->removed_after, archive->lost_mark),
										 DT_NOEND, INT_MAX, GetActiveSnapshot());
	CedEntryWriter entries = {0};
	ListCell *cell;

	result->description =
		ced_binary(VARDATA(archive->description), VARSIZE(archive->description) - VARHDRSZ);
	result->lost_mark = archive->lost_mark;
	initStringInfo(&entries.out);
	list_sort(segments, by_id);
	foreach(cell, segments)
	{
		CedArchived *segment = lfirst(cell);
		Ced__ArchiveSegment entry;

		if (segment->past->died.len == 0 || entries.out.len >= LISTED_BYTES ||
			(survey->after.len == UUID_LEN &&
			 memcmp(&segment->info.id, survey->after.data, UUID_LEN) <= 0))
			continue;
		segment->info.deleted = NULL;
		entry = ced_entry_of(&segment->info, CED__ARCHIVE_SEGMENT__STATE__LIVE);
		entry.past = segment->past;
		entry.past->born.len = 0;
		ced_entry_write(&entries, entry);
	}
	result->segments = ced_binary(entries.out.data, entries.out.len);
}

static CedArchive *
take_over(const char *path, const Ced__Survey *survey)
{
	CedArchive *archive = begin_change(path, survey->token);
	const Ced__Version *next = survey->successor;
	Ced__History history = *ced_archive_history(archive);
	Ced__Version **versions = palloc((history.n_versions + 1) * sizeof(Ced__Version *));

	if (survey->token == 0 || next->token == 0 || next->lineage != archive->version.lineage ||
		next->sequence != archive->version.sequence + 1)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a takeover must name the archive's next version"));
	for (size_t i = 0; i < history.n_versions; i++)
		versions[i] = history.versions[i];
	versions[history.n_versions++] = &archive->version;
	history.versions = versions;
	ced_archive_set_history(archive, history);
	archive->version = *next;

	ced_archive_write(archive);
	return archive;
}

static void
serve_survey(CedRequest *request, Ced__SurveyResult *result)
{
	const Ced__Survey *survey = request->message->survey;
	CedArchive *archive = request->archive;
	const Ced__Description *description;

	if (survey->below)
		ced_paths_list(request->message->table->path, result);
	if (archive == NULL && (survey->successor != NULL || survey->move))
		ced_refuse(CED_ERRCODE_OUT_OF_STEP, "the cloud has no archive there");
	if (archive == NULL)
		return;
	if (survey->successor != NULL)
		archive = take_over(archive->path, survey);
	else if (survey->move)
		ced_paths_move(archive = begin_change(archive->path, survey->token),
					   request->message->table->path);
	if (strcmp(archive->path, request->message->table->path) != 0)
		result->path = archive->path;
	result->version = &archive->version;
	result->as_of = archive->as_of;
	description = ced_archive_description(archive);
	result->owner = description != NULL ? description->owner : NULL;
	if (survey->describe)
		result->description =
			ced_binary(VARDATA(archive->description), VARSIZE(archive->description) - VARHDRSZ);
	if (survey->removed_after != 0)
		list_removed(archive, survey, result);
	else if (survey->list)
		list_segments(archive, survey, result);
}

static char *
size_text(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

/* What the role's other archives hold outside their state and their history */
static int64
others_loose_bytes(const CedArchive *archive, const CedGrant *grant)
{
	int64 bytes = 0;

	foreach_ptr(CedArchive, other, ced_archives_matching(grant->paths, GetActiveSnapshot()))
		if (other->role == grant->role && other->id != archive->id)
			foreach_ptr(CedArchived, segment, ced_archived_loose(other, DT_NOEND))
				bytes += segment->info.size;
	return bytes;
}

/*
 * Other archives count as they were last committed.  Until its commit, an upload may take
 * the room of the live segments too, since it may be about to replace them.  History gives way.
 */
static void
check_quota(CedArchive *archive, const CedGrant *grant, int64 more)
{
	int64 room = grant != NULL ? grant->quota : PG_INT64_MAX;
	ListCell *cell;

	if (room == PG_INT64_MAX)
		return;
	foreach(cell, ced_archives_matching(grant->paths, GetActiveSnapshot()))
	{
		const CedArchive *other = lfirst(cell);

		room -= other->role == grant->role && other->id != archive->id
					? other->charged - other->kept
					: 0;
	}
	more -= archive->kept;

	/* Another's uploads may never be committed.  With them, all stays within twice the quota. */
	if (archive->charged + more > room)
		room += Min(others_loose_bytes(archive, grant), Max(grant->quota - archive->bytes, 0));
	if (archive->charged + more <= room)
		return;

	/* The request may end long before its upload does, and the room must stay free. */
	ced_archive_free_loose(archive, ced_steady_now() + CED_RETIRED_FOR);
	ced_archive_write(archive);
	if (archive->charged + more > room)
		ereport(ERROR, errcode(CED_ERRCODE_NO_ROOM),
				errmsg("the archives of role \"%s\" would take at least %s, and their quota is %s",
					   GetUserNameFromId(grant->role, false),
					   size_text(grant->quota - room + archive->charged + more),
					   size_text(grant->quota)));
}

/* An upload of one piece, as most commits are, needs no file. */
static void
admit(CedRequest *request, bool is_new)
{
	const Ced__Deposit *deposit = request->message->deposit;
	CedArchive *archive = request->archive;
	ListCell *cell;

	Assert(archive != NULL && archive->version.token == deposit->token);

	/* Even an empty archive takes room. */
	if (archive->version.token == 0)
	{
		check_quota(archive, request->grant, 0);
		ced_archive_write(archive);
	}
	if (!is_new)
		return;
	foreach(cell, ced_file_list(request->directory))
		ced_cache_unlink(psprintf("%s/%s", request->directory, (char *) lfirst(cell)));
	if (request->piece.len == deposit->segment->size)
		return;
	check_quota(archive, request->grant,
				deposit->segment->size - (deposit->is_commit ? archive->charged : archive->bytes));
	ced_file_create(request->partial, "", 0);
}

static void
complete(CedRequest *request, uint32 offset)
{
	const Ced__Deposit *deposit = request->message->deposit;
	CedSegmentInfo segment = {.size = deposit->segment->size,
							  .checksum = deposit->segment->checksum};
	CedSource *partial = offset > 0 ? ced_file_open(request->partial, "the upload", offset) : NULL;
	char *bytes = palloc(segment.size);
	CedArchive *archive = request->archive;
	CedArchive before = *archive;

	Assert(offset + request->piece.len == segment.size);
	if (partial != NULL)
		partial->read(partial, 0, offset, bytes);
	else if (offset > 0)
		ced_damaged("the upload", "Its first pieces have been removed.");
	if (request->piece.len > 0)
		memcpy(bytes + offset, request->piece.data, request->piece.len);
	memcpy(&segment.id, deposit->segment->id.data, UUID_LEN);
	if (deposit->is_merge && !deposit->is_commit)
		bytes = ced_replay_merge(archive, bytes, &segment);
	if (!deposit->is_commit)
		ced_archive_hold(archive, segment, bytes);
	else if (ced_kernels->crc(bytes, segment.size) != segment.checksum)
		ced_damaged("the commit", "It does not match its checksum.");
	else
		ced_archive_commit(archive, bytes, segment.size);

	/* One that frees room is welcome even over the quota. */
	if (archive->charged - archive->kept > before.charged - before.kept ||
		archive->bytes > before.bytes)
		check_quota(archive, request->grant, deposit->is_commit ? 0 : -archive->bytes);
	if (deposit->is_commit)
		ced_history_fit_quota(archive, request->grant, archive->last_mark != before.last_mark);
	ced_archive_write(archive);
	ced_cache_unlink(request->partial);
}

const CedReplicaKind ced_archive_replica = {begin, holds,	 open_segment,	  serve_survey,
											admit, complete, ced_cache_unlink};
