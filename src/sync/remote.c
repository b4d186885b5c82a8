/*
 * remote.c
 *		The edge's side of copying segments.
 *
 * One piece is under way at a time, sized so that it takes a fraction of
 * ced.cloud_timeout on this link, however thin.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "format/file.h"
#include "server/activity.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/settings.h"
#include "store/heat.h"
#include "store/segments.h"
#include "sync/ledger.h"
#include "sync/remote.h"
#include "upkeep/cold.h"

#define MIN_PIECE_BYTES ((size_t) 4096)

/* The idle time of a segment that has not been used since the server started */
#define UNKNOWN_IDLE_SECONDS (7 * SECS_PER_DAY)

/* Answers that bring an upload no further, before it is given up */
#define MAX_SETBACKS 3

/* Until the next inventory, when one has had to spare something */
#define SPARED_MS 1000

/* SQL's advisory locks have 1 or 2 in this field of their tags. */
#define UPLOADS_LOCK_SPACE 0xced

/* What the last upload of this process found to suit */
static size_t piece_bytes = 4 * MIN_PIECE_BYTES;

CedLink *
ced_remote_link(const CedTable *table)
{
	return ced_link_get(table->server, table->rel->rd_rel->relowner);
}

CedLink *
ced_remote_require_link(const CedTable *table)
{
	CedLink *link = ced_remote_link(table);

	if (link == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has no cloud", RelationGetRelationName(table->rel)),
				errhint("Give its server the cloud's address, and its owner a user mapping."));
	return link;
}

CedTableFiles *
ced_remote_list_files(const CedTable *table, Snapshot snapshot)
{
	CedTableFiles *listing = palloc0(sizeof(CedTableFiles));
	CedSegmentList *list;

	listing->link = ced_remote_link(table);
	listing->owner = table->rel->rd_rel->relowner;
	listing->ref = table->options.sync == CED_SYNC_ARCHIVE
					   ? ced_archive_ref(table)
					   : ced_link_table_ref(table->relid, ced_table_path(table));
	listing->name = pstrdup(RelationGetRelationName(table->rel));
	listing->mode = table->options.sync;
	if (listing->link == NULL || listing->ref->archived)
		return listing;
	list = ced_manifest_list(table->relid, snapshot);
	listing->files = palloc(list->count * sizeof(CedSegmentInfo));
	listing->cached = palloc0(list->count * sizeof(bool));
	for (int i = list->count - 1; i >= 0; i--)
		if (list->items[i].file_xid != 0)
			listing->files[listing->count++] = list->items[i];
	return listing;
}

/* Rounded up, or each inventory would make a segment look more recent than its last use. */
static uint32
idle_seconds(const CedSegmentInfo *file)
{
	TimestampTz last_used = ced_heat_get(&file->id).last_used;

	return Min(TimestampDifferenceMilliseconds(last_used, GetCurrentTimestamp()) / 1000 + 1,
			   UNKNOWN_IDLE_SECONDS);
}

static Ced__Inventory__Table *
describe_files(const CedTableFiles *listing)
{
	Ced__Inventory__Table *table = ced_message_new(&ced__inventory__table__descriptor);
	pg_uuid_t *ids = palloc(listing->count * sizeof(pg_uuid_t));

	table->relation = listing->ref->relation;
	table->path = listing->ref->path;
	table->ids = ced_binary(ids, listing->count * sizeof(pg_uuid_t));
	table->n_idle_seconds = listing->count;
	table->idle_seconds = palloc(listing->count * sizeof(uint32));
	for (int i = 0; i < listing->count; i++)
	{
		ids[i] = listing->files[i].id;
		table->idle_seconds[i] = idle_seconds(&listing->files[i]);
	}
	return table;
}

static LOCKTAG
uncommitted_uploads_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, UPLOADS_LOCK_SPACE);
	return tag;
}

void
ced_remote_keep_uncommitted(void)
{
	LOCKTAG tag = uncommitted_uploads_tag();

	(void) LockAcquire(&tag, ShareLock, false, false);
}

/* Whether a manifest that is read from now on has all that was uploaded until now. */
static bool
uploads_are_visible(void)
{
	LOCKTAG tag = uncommitted_uploads_tag();

	if (RecoveryInProgress() ||
		LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	LockRelease(&tag, ExclusiveLock, false);
	return true;
}

static CedCall *
send_inventory(CedLink *link, Ced__Inventory *inventory)
{
	Ced__Request request = CED__REQUEST__INIT;

	request.table = ced_link_table_ref(InvalidOid, "");
	request.body_case = CED__REQUEST__BODY_INVENTORY;
	request.inventory = inventory;
	return ced_link_call(link, &request);
}

const char *
ced_remote_begin_inventory(CedLink *link, double *listed_after)
{
	Ced__Inventory nothing = CED__INVENTORY__INIT;
	const CedCall *call = send_inventory(link, &nothing);

	*listed_after =
		ced_call_failure(call) == NULL && uploads_are_visible() ? call->reply->file_clock : 0;
	return ced_call_failure(call);
}

const char *
ced_remote_inventory(CedLink *link, double listed_after, List *listings, bool sweep, List *existing)
{
	Ced__Inventory inventory = CED__INVENTORY__INIT;
	size_t count = 0;
	CedCall *call;
	ListCell *cell;

	inventory.tables = palloc(list_length(listings) * sizeof(Ced__Inventory__Table *));
	foreach(cell, listings)
	{
		inventory.tables[inventory.n_tables++] = describe_files(lfirst(cell));
		count += ((CedTableFiles *) lfirst(cell))->count;
	}
	inventory.sweep = sweep;
	inventory.existing = palloc(list_length(existing) * sizeof(uint32));
	foreach(cell, existing)
		inventory.existing[inventory.n_existing++] = lfirst_oid(cell);
	inventory.listed_after = listed_after;

	call = send_inventory(link, &inventory);
	if (ced_call_failure(call) == NULL && call->reply->held.len != count)
		ced_call_reject(call, "the cloud's reply is about other segments");
	if (ced_call_failure(call) != NULL)
		return ced_call_failure(call);
	if (call->reply->spared)
		ced_background_request(CED_TASK_UPLOAD, SPARED_MS);
	count = 0;
	foreach(cell, listings)
	{
		CedTableFiles *listing = lfirst(cell);
		bool any = false;

		for (int i = 0; i < listing->count; i++)
		{
			listing->cached[i] = call->reply->held.data[count++] != 0;
			ced_heat_set_cached(&listing->files[i].id, listing->cached[i]);
			any |= listing->cached[i];
		}
		if (any)
			ced_ledger_note(ced_link_id(link)->server, listing->owner);
	}
	return NULL;
}

static Ced__SegmentRef *
segment_ref(const CedSegmentInfo *file)
{
	Ced__SegmentRef *ref = ced_message_new(&ced__segment_ref__descriptor);

	ref->id = ced_binary(&file->id, sizeof(file->id));
	ref->size = file->size;
	ref->checksum = file->checksum;
	return ref;
}

/* An archive is sent mostly small segments, which are stored for speed and have much to give. */
static ProtobufCBinaryData
compress_piece(const CedUpload *upload, const char *bytes, uint32 length)
{
	StringInfoData packed;

	if (!upload->listing->ref->archived)
		return ced_message_compress(bytes, length);
	initStringInfo(&packed);
	ced_zstd_append(&packed, bytes, length, length - 1, CED_QUICK);
	return ced_binary(packed.data, packed.len);
}

/* A "length" of 0 asks where to resume. */
static CedCall *
send_piece(const CedUpload *upload, CedSource *source, uint32 offset, uint32 length, size_t *sent)
{
	Ced__Upload piece = CED__UPLOAD__INIT;
	Ced__Request request = CED__REQUEST__INIT;

	piece.segment = segment_ref(upload->file);
	piece.offset = offset;
	piece.urgent = upload->urgent;
	piece.token = upload->token;
	piece.is_commit = upload->is_commit;
	piece.idle_seconds = upload->urgent ? 0 : idle_seconds(upload->file);
	if (length > 0)
	{
		char *bytes = palloc(length);

		source->read(source, offset, length, bytes);
		piece.data = compress_piece(upload, bytes, length);
		if (piece.data.len > 0)
			piece.raw_length = length;
		else
			piece.data = ced_binary(bytes, length);
	}
	*sent = piece.data.len;
	request.table = upload->listing->ref;
	request.body_case =
		request.table->archived ? CED__REQUEST__BODY_DEPOSIT : CED__REQUEST__BODY_UPLOAD;
	request.upload = &piece;
	return ced_link_call(upload->listing->link, &request);
}

static void
adapt_piece_size(const CedCall *call, uint32 length, double seconds)
{
	double allowed = ced_cloud_timeout * 1e-3;

	if (call->reply == NULL || seconds > allowed / 2)
		piece_bytes = Max(piece_bytes / 4, MIN_PIECE_BYTES);
	else if (length == piece_bytes && seconds < allowed / 4)
		piece_bytes = Min(piece_bytes * 2, CED_MAX_PIECE_BYTES);
}

static uint32
next_piece_length(const CedUpload *upload, uint32 offset)
{
	size_t length = Min(upload->file->size - offset, piece_bytes);

	/* Under a limit, a piece is a tenth of a second's worth. */
	if (upload->pace != NULL && ced_sync_bandwidth > 0)
		length = Min(length, Max((size_t) ced_sync_bandwidth * 1024 / 10, 1024));
	return length;
}

static CedOutcome
send_pieces(CedUpload *upload, CedSource *source, MemoryContext scratch)
{
	CedProgress *progress =
		ced_activity_begin(CED_JOB_UPLOAD, upload->listing->ref->relation, source->size);
	uint32 length = 0;
	int setbacks = 0;

	/* Asking first where to resume would double the trips of steady archiving. */
	if (upload->is_commit)
		length = next_piece_length(upload, 0);

	for (MemoryContextSwitchTo(scratch); setbacks < MAX_SETBACKS; MemoryContextReset(scratch))
	{
		size_t sent;
		CedCall *call = send_piece(upload, source, (uint32) progress->done, length, &sent);
		double seconds = ced_clock() - call->sent_at;
		uint32 received = call->reply != NULL ? call->reply->received : 0;

		adapt_piece_size(call, length, seconds);
		if (received > source->size)
			ced_call_reject(call, "the cloud's reply is about another segment");
		upload->problem = ced_call_failure(call);
		if (call->reply == NULL)
			return CED_LINK_FAILED;
		upload->sqlstate = (int) call->reply->sqlstate;
		if (call->reply->status == CED__REPLY__STATUS__DAMAGED && source->bytes == NULL)
		{
			/* If the fault is not in our file, it was in the cloud's partial one. */
			ced_segment_verify(ced_segment_open(source, upload->file->checksum), -1);
			received = 0;
		}
		else if (upload->problem != NULL)
			return CED_NO_ROOM;
		setbacks += length > 0 && received <= progress->done;
		progress->done = received;

		/* The last piece counts too, or small files would escape the limit. */
		if ((upload->pace != NULL && !upload->pace(sent, seconds)) || received == source->size)
			return received == source->size ? CED_UPLOADED : CED_INTERRUPTED;
		length = next_piece_length(upload, received);
	}
	upload->problem = upload->sqlstate == ERRCODE_DATA_CORRUPTED
						  ? "the cloud finds a segment damaged"
						  : "the cloud keeps losing the pieces of a segment";
	return CED_LINK_FAILED;
}

CedOutcome
ced_remote_upload(CedUpload *upload)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "ced upload", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const CedSegmentInfo *file = upload->file;
	CedSource *source =
		upload->source != NULL
			? upload->source
			: ced_file_open(ced_store_segment_path(file),
							ced_store_segment_name(upload->listing->name, &file->id), file->size);
	CedOutcome outcome = CED_INTERRUPTED;

	upload->problem = NULL;
	if (!upload->listing->ref->archived)
		ced_ledger_note(ced_link_id(upload->listing->link)->server, upload->listing->owner);
	if (source != NULL)
		outcome = send_pieces(upload, source,
							  AllocSetContextCreate(context, "ced piece", ALLOCSET_DEFAULT_SIZES));
	MemoryContextSwitchTo(caller);
	if (upload->problem != NULL)
		upload->problem = pstrdup(upload->problem);
	MemoryContextDelete(context);

	if (outcome == CED_UPLOADED && !upload->listing->ref->archived)
		ced_heat_set_cached(&file->id, true);
	if (outcome != CED_INTERRUPTED)
		ced_health_uploaded(ced_link_endpoint(upload->listing->link), upload->problem,
							outcome == CED_NO_ROOM);
	return outcome;
}

const char *
ced_remote_download(const CedTableFiles *listing, const CedSegmentInfo *file, StringInfo out)
{
	Ced__Download download = CED__DOWNLOAD__INIT;
	Ced__Request request = CED__REQUEST__INIT;

	download.segment = segment_ref(file);
	request.table = listing->ref;
	request.body_case = CED__REQUEST__BODY_DOWNLOAD;
	request.download = &download;
	while (download.offset < file->size)
	{
		CedCall *call = ced_link_call(listing->link, &request);

		if (ced_call_failure(call) == NULL &&
			(call->reply->data.len == 0 || call->reply->data.len > file->size - download.offset))
			ced_call_reject(call, "the cloud's reply is about another segment");
		if (ced_call_failure(call) != NULL)
			return ced_call_failure(call);
		appendBinaryStringInfo(out, (const char *) call->reply->data.data,
							   (int) call->reply->data.len);
		download.offset += call->reply->data.len;
		ced_call_release(call);
	}
	return NULL;
}
