/*
 * deposit.c
 *		Keeps the pieces in ced.piece, so that an upload resumes after any cut.
 *
 * An archive has one upload under way: the first piece of another replaces it.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "archive/commit.h"
#include "archive/deposit.h"
#include "format/kernels.h"
#include "format/packing.h"
#include "link/message.h"
#include "store/ages.h"

/* Keeps an upload from taking ever more rows. */
#define MIN_PIECE_BYTES 1024

/* Positions of the columns; see the extension's SQL script. */
enum
{
	PIECE_ARCHIVE,
	PIECE_START,
	PIECE_ID,
	PIECE_DATA,
	PIECE_COLUMNS
};

/* Returns how many bytes of the upload there are.  If "to" is set, copies them there. */
static uint32
read_pieces(const CedArchive *archive, const Ced__SegmentRef *upload, char *to)
{
	CedCatalogScan scan;
	uint32 received = 0;

	ced_catalog_begin(&scan, "piece", AccessShareLock, SnapshotSelf, archive->id, 0, NULL);
	while (ced_catalog_next(&scan) &&
		   memcmp(DatumGetPointer(scan.values[PIECE_ID]), upload->id.data, UUID_LEN) == 0)
	{
		size_t length = toast_raw_datum_size(scan.values[PIECE_DATA]) - VARHDRSZ;

		if (length >= upload->size - received)
			break;
		if (to != NULL)
		{
			bytea *piece = DatumGetByteaPCopy(scan.values[PIECE_DATA]);

			memcpy(to + received, VARDATA(piece), length);
			pfree(piece);
		}
		received += length;
	}
	ced_catalog_end(&scan);
	return received;
}

static char *
size_text(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

/*
 * Other archives count as they were last committed.  Until its commit, an upload may take
 * the room of the live segments too, since it may be about to replace them.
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

		room -= other->role == grant->role && other->id != archive->id ? other->charged : 0;
	}
	if (archive->charged + more > room)
		ced_archive_free_loose(archive, ced_steady_now() + CED_RETIRED_FOR);
	if (archive->charged + more > room)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("the archives of role \"%s\" would take at least %s, and their quota is %s",
					   GetUserNameFromId(grant->role, false),
					   size_text(grant->quota - room + archive->charged + more),
					   size_text(grant->quota)));
}

static void
complete(CedArchive *archive, const Ced__Upload *upload, const char *bytes, const CedGrant *grant)
{
	CedSegmentInfo segment = {.size = upload->segment->size, .checksum = upload->segment->checksum};
	CedArchive before = *archive;

	memcpy(&segment.id, upload->segment->id.data, UUID_LEN);
	if (!upload->is_commit)
		ced_archive_hold(archive, segment, bytes);
	else if (ced_kernels->crc(bytes, segment.size) != segment.checksum)
		ced_damaged("the commit", "It does not match its checksum.");
	else
		ced_archive_commit(archive, bytes, segment.size);

	/* One that frees room is welcome even over the quota. */
	if (archive->charged > before.charged || archive->bytes > before.bytes)
		check_quota(archive, grant, upload->is_commit ? 0 : -archive->bytes);
}

static ProtobufCBinaryData
piece_of(const Ced__Upload *upload)
{
	size_t length = upload->raw_length > 0 ? upload->raw_length : upload->data.len;
	CedCursor packed = {(const char *) upload->data.data, upload->data.len, "the upload"};
	char *bytes;

	if (length > CED_MAX_PIECE_BYTES ||
		length > upload->segment->size - Min(upload->offset, upload->segment->size) ||
		(length > 0 && length < Min(MIN_PIECE_BYTES, upload->segment->size - upload->offset)))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a piece of the upload has an impossible size"));
	if (upload->raw_length == 0)
		return upload->data;
	bytes = palloc(length);
	ced_zstd_take(&packed, packed.left, bytes, length);
	return ced_binary(bytes, length);
}

void
ced_serve_deposit(CedRequest *request, CedArchive *archive, const CedGrant *grant)
{
	const Ced__Upload *upload = request->message->deposit;
	const Ced__SegmentRef *whole = upload->segment;
	ProtobufCBinaryData piece = piece_of(upload);
	char *bytes;

	/* Even an empty archive takes room. */
	if (archive->version.token == 0)
		check_quota(archive, grant, 0);
	if (!upload->is_commit && ced_archived_find(archive, whole->id.data, SnapshotSelf) != NULL)
		request->reply->received = whole->size;
	else if (upload->offset > 0 || piece.len == 0)
		request->reply->received = read_pieces(archive, whole, NULL);
	if (piece.len == 0 || upload->offset != request->reply->received)
		return;
	request->reply->received += piece.len;
	if (upload->offset == 0)
		ced_catalog_delete_all("piece", archive->id);
	if (request->reply->received < whole->size)
	{
		if (upload->offset == 0)
			check_quota(archive, grant,
						whole->size - (upload->is_commit ? archive->charged : archive->bytes));
		ced_catalog_insert("piece",
						   (Datum[]){ObjectIdGetDatum(archive->id), UInt32GetDatum(upload->offset),
									 PointerGetDatum(whole->id.data),
									 PointerGetDatum(cstring_to_text_with_len(
										 (const char *) piece.data, (int) piece.len))},
						   (bool[PIECE_COLUMNS]){false}, GetCurrentCommandId(true));
		return;
	}

	bytes = palloc(whole->size);
	read_pieces(archive, whole, bytes);
	memcpy(bytes + upload->offset, piece.data, piece.len);
	ced_catalog_delete_all("piece", archive->id);
	complete(archive, upload, bytes, grant);
}
