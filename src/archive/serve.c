/*
 * serve.c
 *		Checks who asks, and turns errors into refusals.
 *
 * A request runs in a subtransaction, so a refused one leaves nothing behind.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "archive/commit.h"
#include "archive/deposit.h"
#include "archive/serve.h"
#include "archive/vet.h"
#include "format/protobuf.h"
#include "link/message.h"
#include "store/segments.h"

/* In one reply to a survey */
#define LISTED_SEGMENTS 2048
#define LISTED_BYTES (256 * 1024)

static const CedGrant *
check_access(const char *path)
{
	const CedGrant *grant = ced_grant_for(ced_grants_of(GetUserId()), path);

	if (grant == NULL && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" has not been given this path with ced.allow_archive()",
					   GetUserNameFromId(GetUserId(), false)));
	return grant;
}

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

static const CedArchived *
find_segment(const CedRequest *request, const Ced__SegmentRef *ref)
{
	const CedArchived *segment =
		request->archive != NULL
			? ced_archived_find(request->archive, ref->id.data, GetActiveSnapshot())
			: NULL;

	return segment != NULL && segment->info.size == ref->size &&
				   segment->info.checksum == ref->checksum
			   ? segment
			   : NULL;
}

/* A short form has no pages to send, so the edge downloads it. */
static CedSource *
open_archived(CedRequest *request, const Ced__SegmentRef *ref, bool as_stored)
{
	const CedArchived *segment = find_segment(request, ref);
	CedSource *source =
		segment != NULL ? ced_store_source(NULL, &segment->info, GetActiveSnapshot()) : NULL;

	return source != NULL && as_stored && source->is_expanded ? NULL : source;
}

static void
serve_probe(CedRequest *request)
{
	ProtobufCBinaryData ids = request->message->probe->ids;
	size_t count = Min(ids.len / UUID_LEN, CED_MAX_PROBE_IDS);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "ced probe", ALLOCSET_DEFAULT_SIZES);
	uint8 *held = palloc0(count);

	MemoryContextSwitchTo(scratch);
	for (size_t i = 0; request->archive != NULL && i < count; i++, MemoryContextReset(scratch))
		held[i] = ced_archived_find(request->archive, ids.data + i * UUID_LEN,
									GetActiveSnapshot()) != NULL;
	MemoryContextSwitchTo(caller);
	request->reply->held = ced_binary(held, count);
}

static void
check_ref(const Ced__SegmentRef *segment)
{
	if (!ced_segment_ref_is_valid(segment))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the segment has an impossible id or size"));
}

static void
serve_download(CedRequest *request)
{
	const Ced__Download *download = request->message->download;
	const CedArchived *segment;
	CedSource *source;
	uint32 length;

	check_ref(download->segment);
	segment = find_segment(request, download->segment);
	if (segment == NULL || download->offset >= segment->info.size)
	{
		ced_decline(request, CED__REPLY__STATUS__MISS, "the archive does not have the segment");
		return;
	}
	source = ced_store_stored_bytes(NULL, &segment->info, GetActiveSnapshot());
	length = Min(source->size - download->offset, CED_MAX_PIECE_BYTES);
	if (download->length > 0)
		length = Min(length, download->length);
	request->reply->data = ced_binary(palloc(length), length);
	source->read(source, download->offset, length, (char *) request->reply->data.data);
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
serve_survey(CedRequest *request)
{
	const Ced__Survey *survey = request->message->survey;
	const CedArchive *archive = survey->successor != NULL
									? take_over(request->message->table->path, survey)
									: request->archive;
	Ced__SurveyResult *result = request->reply->survey =
		ced_message_new(&ced__survey_result__descriptor);
	const Ced__Description *description;

	if (archive == NULL)
		return;
	result->version = unconstify(Ced__Version *, &archive->version);
	result->as_of = archive->as_of;
	description = ced_archive_description(archive);
	result->owner = description != NULL ? description->owner : NULL;
	if (survey->list)
		list_segments(archive, survey, result);
}

static void
serve_deposit(CedRequest *request, const CedGrant *grant)
{
	CedArchive *archive;

	check_ref(request->message->deposit->segment);
	archive = begin_change(request->message->table->path, request->message->deposit->token);
	ced_serve_deposit(request, archive, grant);
	if (archive->version.token == 0 ||
		request->reply->received == request->message->deposit->segment->size)
		ced_archive_write(archive);
}

static void
dispatch(CedRequest *request)
{
	const char *path = request->message->table->path;
	const CedGrant *grant;

	ced_vet_path(path);
	grant = check_access(path);
	request->open_archived = open_archived;
	request->archive = ced_archive_find(path, GetActiveSnapshot());
	switch (request->message->body_case)
	{
		case CED__REQUEST__BODY_PROBE:
			serve_probe(request);
			break;
		case CED__REQUEST__BODY_LEASE:
			ced_serve_lease(request);
			break;
		case CED__REQUEST__BODY_DOWNLOAD:
			serve_download(request);
			break;
		case CED__REQUEST__BODY_SURVEY:
			serve_survey(request);
			break;
		case CED__REQUEST__BODY_DEPOSIT:
			serve_deposit(request, grant);
			break;
		default:
			ced_refuse(request, "the cloud does not know this kind of request");
	}
}

static void
serve(CedRequest *request)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		dispatch(request);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	if (error == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);

	request->reply->received = 0;
	request->reply->sqlstate = error->sqlerrcode;
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		error->message = "the archive is busy";

	/* A type's complaint may quote the value, and all who watch the link see a refusal. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION &&
		request->message->body_case == CED__REQUEST__BODY_DEPOSIT)
	{
		ereport(LOG, errmsg("refusing an upload to an archive: %s", error->message));
		error->message = "the cloud finds a value invalid, and its log says why";
		error->detail = NULL;
	}
	ced_refuse(request, error->detail != NULL ? psprintf("%s: %s", error->message, error->detail)
											  : error->message);
	if (error->sqlerrcode == ERRCODE_DATA_CORRUPTED &&
		request->message->body_case == CED__REQUEST__BODY_DEPOSIT &&
		!request->message->deposit->is_commit)
		request->reply->status = CED__REPLY__STATUS__DAMAGED;
}

void
ced_archive_serve_init(void)
{
	ced_serve_archived = serve;
}
