/*
 * upload.c
 *		The pieces of an upload, and the pauses between them.
 *
 * One piece is under way at a time, sized so that it takes a fraction of
 * ced.cloud_timeout on this link, however thin.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "collab/pressure.h"
#include "compat.h"
#include "format/file.h"
#include "replica/upload.h"
#include "server/activity.h"
#include "server/clock.h"
#include "store/heat.h"
#include "store/segments.h"

#define MIN_PIECE_BYTES ((size_t) 4096)

/* The idle time of a segment that has not been used since the server started */
#define UNKNOWN_IDLE_SECONDS (7 * SECS_PER_DAY)

/* A large piece is compressed only if one of these parts of it shrinks. */
#define SAMPLES 8
#define SAMPLE_BYTES ((size_t) 4096)

/* Answers that bring an upload no further, before it is given up */
#define MAX_SETBACKS 3

/* While scans need the link or the machine, uploads take this share of the time. */
#define BUSY_SHARE 0.1

/* What the last upload of this process found to suit */
static size_t piece_bytes = 4 * MIN_PIECE_BYTES;

/* By ced_clock(); 0 in a process that takes no turns */
static double turn_ends_at;
static bool turn_is_over;

void
ced_turn_begin(double seconds)
{
	Assert(seconds > 0);
	turn_ends_at = ced_clock() + seconds;
	turn_is_over = false;
}

bool
ced_turn_is_over(void)
{
	return turn_is_over;
}

void
ced_turn_pace(size_t bytes, double seconds)
{
	double now = ced_clock();
	double pause =
		ced_sync_bandwidth > 0 ? (double) bytes / 1024 / ced_sync_bandwidth - seconds : 0;

	if (ced_pressure_get(now).short_of != CED_CALM || ced_activity_uses_cloud())
		pause = Max(pause, seconds / BUSY_SHARE);
	while (ced_clock() < now + pause)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (long) ceil(Max(now + pause - ced_clock(), 0) * 1e3),
						 ced_wait_event("CedUploadPause"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}

	/* Asking where to resume must not use up a turn, however slow the link. */
	turn_is_over = ConfigReloadPending || (bytes > 0 && ced_clock() >= turn_ends_at);
}

uint32
ced_idle_seconds(const CedSegmentInfo *file)
{
	TimestampTz last_used = ced_heat_get(&file->id).last_used;

	return Min(TimestampDifferenceMilliseconds(last_used, GetCurrentTimestamp()) / 1000 + 1,
			   UNKNOWN_IDLE_SECONDS);
}

/* Small segments are stored for speed, and have much to give.  Large ones mostly have nothing. */
static ProtobufCBinaryData
compress_piece(const char *bytes, size_t length)
{
	bool is_worth = length < 4 * SAMPLE_BYTES * SAMPLES;
	StringInfoData packed;

	initStringInfo(&packed);
	for (size_t i = 0; !is_worth && i < SAMPLES; i++)
		is_worth = ced_zstd_append(&packed, bytes + length / SAMPLES * i, SAMPLE_BYTES,
								   SAMPLE_BYTES - SAMPLE_BYTES / 64, CED_QUICK) > 0;
	resetStringInfo(&packed);
	if (is_worth && ced_zstd_append(&packed, bytes, length, length - 1, CED_QUICK) > 0)
		return ced_binary(packed.data, packed.len);
	return ced_binary(bytes, length);
}

/* A "length" of 0 asks where to resume. */
static CedCall *
send_piece(const CedUpload *upload, CedSource *source, uint32 offset, uint32 length, size_t *sent)
{
	Ced__Deposit piece = CED__DEPOSIT__INIT;
	Ced__Request request = CED__REQUEST__INIT;

	Assert(length <= CED_MAX_PIECE_BYTES && offset + length <= source->size);
	piece.segment = ced_segment_ref(upload->segment);
	piece.offset = offset;
	piece.token = upload->token;
	piece.is_commit = upload->commit != NULL;
	piece.urgent = !upload->replica->ref->archived && turn_ends_at == 0;
	if (!upload->replica->ref->archived && !piece.urgent)
		piece.idle_seconds = ced_idle_seconds(upload->segment);
	if (length > 0)
	{
		char *bytes = palloc(length);

		source->read(source, offset, length, bytes);
		piece.data = compress_piece(bytes, length);
		piece.raw_length = piece.data.len < length ? length : 0;
	}
	*sent = piece.data.len;
	request.table = upload->replica->ref;
	request.body_case = CED__REQUEST__BODY_DEPOSIT;
	request.deposit = &piece;
	return ced_link_call(upload->replica->link, &request);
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
next_piece_length(uint32 left)
{
	size_t length = Min(left, piece_bytes);

	/* Under a limit, a piece is a tenth of a second's worth. */
	if (turn_ends_at > 0 && ced_sync_bandwidth > 0)
		length = Min(length, Max((size_t) ced_sync_bandwidth * 1024 / 10, 1024));
	return length;
}

static CedRefusal
send_pieces(CedUpload *upload, CedSource *source)
{
	CedProgress *progress =
		ced_activity_begin(CED_JOB_UPLOAD, upload->replica->ref->relation, source->size);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ced piece", ALLOCSET_DEFAULT_SIZES);
	CedRefusal refusal = {0};
	int setbacks = 0;

	/* Asking first where to resume would double the trips of steady archiving. */
	uint32 length = upload->commit != NULL ? next_piece_length(source->size) : 0;

	for (MemoryContextSwitchTo(scratch); setbacks < MAX_SETBACKS; MemoryContextReset(scratch))
	{
		size_t sent;
		CedCall *call = send_piece(upload, source, (uint32) progress->done, length, &sent);
		double seconds = ced_clock() - call->sent_at;
		uint32 received = call->reply != NULL ? call->reply->received : 0;

		adapt_piece_size(call, length, seconds);
		if (received > source->size)
			ced_call_reject(call, "the cloud's reply is about another segment");
		refusal = ced_call_refusal(call);
		if (call->reply != NULL && call->reply->status == CED__REPLY__STATUS__DAMAGED &&
			source->bytes == NULL)
		{
			/* If the fault is not in our file, it was in the cloud's partial one. */
			ced_segment_verify(ced_segment_open(source, upload->segment->checksum), -1);
			received = 0;
		}
		else if (refusal.text != NULL)
			return refusal;
		setbacks += length > 0 && received <= progress->done;
		progress->done = received;
		upload->is_done = received == source->size;

		/* The last piece counts too, or small files would escape the limit. */
		if (turn_ends_at > 0)
			ced_turn_pace(sent, seconds);
		if (upload->is_done || (turn_is_over && upload->commit == NULL))
			return (CedRefusal){0};
		length = next_piece_length(source->size - received);
	}
	if (refusal.sqlstate == ERRCODE_DATA_CORRUPTED)
		return (CedRefusal){refusal.sqlstate, "the cloud finds a segment damaged", NULL};
	return (CedRefusal){ERRCODE_CONNECTION_FAILURE,
						"the cloud keeps losing the pieces of a segment", NULL};
}

/* A cache is supplied without a snapshot, so its file may have gone.  That gives NULL. */
static CedSource *
open_source(const CedUpload *upload)
{
	const CedSegmentInfo *segment = upload->segment;

	Assert(upload->replica->ref->archived ? upload->snapshot != NULL : ced_has_file(segment));
	if (upload->snapshot != NULL)
		return ced_store_stored_bytes(upload->replica->name, segment, upload->snapshot);
	return ced_file_open(ced_store_segment_path(segment),
						 ced_store_segment_name(upload->replica->name, &segment->id),
						 segment->size);
}

CedRefusal
ced_upload(CedUpload *upload)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "ced upload", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CedSource *source = upload->commit != NULL ? upload->commit : open_source(upload);
	CedRefusal refusal = source != NULL ? send_pieces(upload, source) : (CedRefusal){0};
	bool archived = upload->replica->ref->archived;

	MemoryContextSwitchTo(caller);
	if (refusal.text != NULL)
		refusal.text = pstrdup(refusal.text);
	MemoryContextDelete(context);
	if (archived && refusal.sqlstate == CED_ERRCODE_NO_ROOM)
		refusal.hint = "Raise the quota with ced.allow_archive() on the cloud, or delete rows.";

	/* What an archive refuses is no reason to hold back the other uploads on its link. */
	Assert(!upload->is_done || refusal.text == NULL);
	if (upload->is_done || refusal.text != NULL)
		ced_health_uploaded(ced_link_endpoint(upload->replica->link), refusal.text,
							archived ? refusal.sqlstate != ERRCODE_CONNECTION_FAILURE
									 : refusal.sqlstate == CED_ERRCODE_NO_ROOM);
	return refusal;
}
