/*
 * upload.c
 *		The pieces of an upload, and the pauses between them.
 *
 * A piece takes a fraction of ced.cloud_timeout on this link, however thin, and is a small share
 * of what the connection has carried, so that a cut loses little.  A few are under way at a
 * time, so that the link does not idle for each round trip.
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
#include "format/damage.h"
#include "format/file.h"
#include "format/kernels.h"
#include "replica/upload.h"
#include "server/activity.h"
#include "server/agenda.h"
#include "server/clock.h"
#include "store/heat.h"
#include "store/segments.h"

#define MIN_PIECE_BYTES ((size_t) 4096)

/* After a failure pieces start at this size, and then are this share of what has got through. */
#define CAUTIOUS_PIECE_BYTES (2 * MIN_PIECE_BYTES)
#define CAUTIOUS_SHARE 16

/* Under way at a time */
#define MAX_PIECES 8

/* A worker gives a piece up to this long besides ced.cloud_timeout, on a link that needs it. */
#define MAX_PATIENCE_SECONDS 30.0

/* What a slow cloud needs to check one value of a segment, or to merge it */
#define SECONDS_PER_VALUE 1e-6

/* The idle time of a segment that has not been used since the server started */
#define UNKNOWN_IDLE_SECONDS (7 * SECS_PER_DAY)

/* A large piece is compressed only if one of these parts of it shrinks. */
#define SAMPLES 8
#define SAMPLE_BYTES ((size_t) 4096)

/* Answers that bring an upload no further, before it is given up */
#define MAX_SETBACKS 3

/* A cache has this much time before an archive displaces it. */
#define MIN_CACHE_SECONDS 1.0

/* While scans need the link or the machine, uploads take this share of the time. */
#define BUSY_SHARE 0.1

/* What the uploads of this process have found to suit a link */
typedef struct Gauge
{
	const CedLink *link;
	size_t piece_bytes;
	int pieces;
	double patience;	 /* seconds, if the smallest piece has taken longer than the timeout */
	double last_failure; /* of the link */
	size_t carried;		 /* since then */
} Gauge;

typedef struct Piece
{
	CedCall *call;
	uint32 end;
	uint32 length;
	size_t sent; /* after compression */
	int ahead;	 /* pieces that were under way when it left */
} Piece;

/* An upload while it runs */
typedef struct Transfer
{
	CedUpload *upload;
	CedSource *source;
	Ced__SegmentRef *ref;
	Gauge *gauge;
	Piece pieces[MAX_PIECES]; /* under way, the oldest first */
	int count;
	uint32 next; /* offset */
} Transfer;

static List *gauges = NIL;

/* By ced_clock(); 0 in a process that takes no turns */
static double turn_ends_at;
static double cache_turn_began_at = INFINITY;
static bool turn_is_over;

void
ced_turn_begin(double seconds, bool is_for_cache)
{
	Assert(seconds > 0);
	turn_ends_at = ced_clock() + seconds;
	cache_turn_began_at = is_for_cache ? ced_clock() : INFINITY;
	turn_is_over = false;
}

bool
ced_turn_is_over(void)
{
	return turn_is_over;
}

bool
ced_turn_is_displaced(double since)
{
	return ced_clock() >= since + MIN_CACHE_SECONDS && ced_agenda_is_due(CED_TASK_ARCHIVE);
}

static bool
must_yield(void)
{
	return ced_pressure_get(ced_clock()).short_of != CED_CALM || ced_activity_uses_cloud();
}

void
ced_turn_pace(size_t bytes, double seconds)
{
	double now = ced_clock();
	double pause =
		ced_sync_bandwidth > 0 ? (double) bytes / 1024 / ced_sync_bandwidth - seconds : 0;

	if (must_yield())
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
	turn_is_over =
		ConfigReloadPending ||
		(bytes > 0 && (ced_clock() >= turn_ends_at || ced_turn_is_displaced(cache_turn_began_at)));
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

static Gauge *
gauge_of(const CedLink *link)
{
	double last_failure = ced_health_get(&ced_link_endpoint(link)->id).last_failure;
	Gauge *gauge = NULL;
	ListCell *cell;

	foreach(cell, gauges)
		if (((Gauge *) lfirst(cell))->link == link)
			gauge = lfirst(cell);
	if (gauge == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		gauge = palloc(sizeof(Gauge));
		*gauge = (Gauge){.link = link, .piece_bytes = 4 * MIN_PIECE_BYTES, .pieces = 2};
		gauges = lappend(gauges, gauge);
		MemoryContextSwitchTo(caller);
	}
	if (gauge->last_failure != last_failure)
		gauge->carried = 0;
	gauge->last_failure = last_failure;
	return gauge;
}

static void
adapt_gauge(Gauge *gauge, const Piece *piece, double seconds)
{
	double allowed = ced_cloud_timeout * 1e-3 + gauge->patience;
	double waited = seconds * (piece->call->reply == NULL ? piece->ahead + 1 : 1);

	if (turn_ends_at > 0 && waited > allowed / 2 && piece->length <= CAUTIOUS_PIECE_BYTES)
	{
		gauge->patience = Min(gauge->patience + 3 * allowed, MAX_PATIENCE_SECONDS);
		return;
	}
	if (piece->call->reply != NULL &&
		seconds * Max((double) CAUTIOUS_PIECE_BYTES / (double) piece->sent, 1) < allowed / 8)
		gauge->patience = Max(gauge->patience - allowed / 2, 0);
	gauge->carried += piece->sent;
	gauge->pieces = seconds < allowed / 16 && piece->length <= CED_MAX_PIECE_BYTES / MAX_PIECES
						? MAX_PIECES
						: 2;
	if (waited > allowed / 2)
		gauge->piece_bytes = Max(Min(gauge->piece_bytes, piece->length) / 4,
								 turn_ends_at > 0 ? CAUTIOUS_PIECE_BYTES : MIN_PIECE_BYTES);
	else if (piece->call->reply != NULL && piece->length == gauge->piece_bytes &&
			 seconds < ced_cloud_timeout * 1e-3 / 4)
		gauge->piece_bytes = Min(gauge->piece_bytes * 2, CED_MAX_PIECE_BYTES);
}

static uint32
next_piece_length(const Transfer *t)
{
	size_t length = Min(t->source->size - t->next, t->gauge->piece_bytes);

	if (t->gauge->last_failure > 0)
		length = Min(length, Max(t->gauge->carried / CAUTIOUS_SHARE, CAUTIOUS_PIECE_BYTES));

	/* Under a limit, a piece is a tenth of a second's worth. */
	if (turn_ends_at > 0 && ced_sync_bandwidth > 0)
		length = Min(length, Max((size_t) ced_sync_bandwidth * 1024 / 10, 1024));
	return length;
}

/* A "length" of 0 asks where to resume. */
static void
send_piece(Transfer *t, uint32 length)
{
	const CedUpload *upload = t->upload;
	Ced__Deposit piece = CED__DEPOSIT__INIT;
	Ced__Request request = CED__REQUEST__INIT;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ced piece", ALLOCSET_DEFAULT_SIZES);

	Assert(length <= CED_MAX_PIECE_BYTES && t->next + length <= t->source->size);
	Assert(t->count < MAX_PIECES);
	piece.segment = t->ref;
	piece.offset = t->next;
	piece.token = upload->token;
	piece.is_commit = upload->cargo == CED_CARGO_COMMIT;
	piece.is_merge = upload->cargo == CED_CARGO_MERGE;
	piece.urgent = !upload->replica->ref->archived && turn_ends_at == 0;
	if (!upload->replica->ref->archived && !piece.urgent)
		piece.idle_seconds = ced_idle_seconds(upload->segment);
	if (length > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		char *bytes = palloc(length);

		t->source->read(t->source, t->next, length, bytes);
		piece.data = compress_piece(bytes, length);
		piece.raw_length = piece.data.len < length ? length : 0;
		MemoryContextSwitchTo(caller);
	}
	request.table = upload->replica->ref;
	request.body_case = CED__REQUEST__BODY_DEPOSIT;
	request.deposit = &piece;
	t->next += length;
	t->pieces[t->count] = (Piece){ced_link_send(upload->replica->link, &request, 0, false), t->next,
								  length, piece.data.len, t->count};
	t->count++;
	MemoryContextDelete(scratch);
}

/* A worker that rests between pieces has only one under way. */
static void
send_more(Transfer *t)
{
	bool rests = turn_ends_at > 0 && (ced_sync_bandwidth > 0 || must_yield());

	while (t->count < (rests ? 1 : t->gauge->pieces) && t->next < t->source->size &&
		   (!turn_is_over || t->upload->must_finish))
	{
		send_piece(t, next_piece_length(t));

		/* The link has failed at once, and each further piece would try it again. */
		if (t->pieces[t->count - 1].call->error[0] != '\0')
			break;
	}
}

/* Waits for the answer to the oldest piece. */
static Piece
await_piece(Transfer *t, double *seconds)
{
	Piece piece = t->pieces[0];
	bool is_last = piece.length > 0 && piece.end == t->source->size;
	double work = is_last ? SECONDS_PER_VALUE * (double) t->upload->values : 0;

	Assert(t->count > 0);
	memmove(t->pieces, t->pieces + 1, --t->count * sizeof(Piece));
	ced_call_finish(piece.call, work + t->gauge->patience);
	*seconds = (ced_clock() - piece.call->sent_at) / (piece.ahead + 1);
	if (piece.call->reply != NULL && piece.call->reply->received > t->source->size)
		ced_call_reject(piece.call, "the cloud's reply is about another segment");
	if (piece.length > 0)
		adapt_gauge(t->gauge, &piece, *seconds - (piece.call->reply != NULL ? work : 0));
	return piece;
}

static CedRefusal
send_pieces(CedUpload *upload, CedSource *source)
{
	CedProgress *progress =
		ced_activity_begin(CED_JOB_UPLOAD, upload->replica->ref->relation, source->size);
	Transfer t = {.upload = upload,
				  .source = source,
				  .ref = ced_segment_ref(upload->segment),
				  .gauge = gauge_of(upload->replica->link)};
	bool is_damaged = false;
	int setbacks = 0;

	t.ref->size = source->size;
	if (upload->cargo != CED_CARGO_SEGMENT)
		t.ref->checksum = ced_kernels->crc(source->bytes, source->size);

	/* Asking first where to resume would double the trips of steady archiving. */
	send_piece(&t, upload->is_new ? next_piece_length(&t) : 0);
	while (setbacks < MAX_SETBACKS && t.count > 0)
	{
		double seconds;
		Piece piece;
		const Ced__Reply *reply;
		uint32 received;

		if (t.pieces[t.count - 1].length > 0 && t.pieces[t.count - 1].call->error[0] == '\0')
			send_more(&t);
		piece = await_piece(&t, &seconds);
		reply = piece.call->reply;

		/* If the fault is not in our file, it was in the cloud's partial one. */
		is_damaged =
			reply != NULL && reply->status == CED__REPLY__STATUS__DAMAGED && source->bytes == NULL;
		if (is_damaged)
			ced_segment_verify(ced_segment_open(source, upload->segment->checksum), -1);
		else if (reply == NULL || reply->status != CED__REPLY__STATUS__OK)
			return ced_call_refusal(piece.call);
		received = is_damaged ? 0 : reply->received;
		ced_call_release(piece.call);

		setbacks += piece.length > 0 && received <= upload->received;
		upload->has_advanced |= piece.length > 0 && received > upload->received;
		progress->done = upload->received = received;
		upload->is_done = received == source->size;

		/* The pieces that have followed are of no use. */
		while (received != piece.end && t.count > 0)
			ced_call_release(t.pieces[--t.count].call);
		if (t.count == 0)
			t.next = received;

		/* The last piece counts too, or small files would escape the limit. */
		if (turn_ends_at > 0)
			ced_turn_pace(piece.sent, seconds);
		if (t.count == 0 && setbacks < MAX_SETBACKS)
			send_more(&t);
	}
	if (upload->is_done || setbacks < MAX_SETBACKS)
		return (CedRefusal){0};
	if (is_damaged)
		return (CedRefusal){ERRCODE_DATA_CORRUPTED, "the cloud finds a segment damaged", NULL};
	return (CedRefusal){ERRCODE_CONNECTION_FAILURE,
						"the cloud keeps losing the pieces of a segment", NULL};
}

/* A cache is supplied without a snapshot, so its file may have gone.  That gives NULL. */
static CedSource *
open_source(const CedUpload *upload)
{
	const CedSegmentInfo *segment = upload->segment;

	if (upload->cargo != CED_CARGO_SEGMENT)
		return ced_memory_source("the message", upload->message.data, upload->message.len);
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
	CedSource *source = open_source(upload);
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
