/*
 * serve.c
 *		Answers a request, whichever kind of replica it is about.
 *
 * A request runs in a subtransaction, so a refused one changes no archive.  Nothing is kept
 * from one to the next but the replicas.  An upload's only state is the length of its partial
 * file, which is never synced: what a crash damages fails the checks, and is sent again.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "cloud/cache.h"
#include "cloud/request.h"
#include "format/damage.h"
#include "format/packing.h"
#include "server/subtransaction.h"

/* SQL's advisory locks have 1 or 2 in this field of their tags. */
#define LOCK_SPACE 0xced

static void
serve_probe(CedRequest *request)
{
	ProtobufCBinaryData ids = request->message->probe->ids;
	size_t count = ids.len / UUID_LEN;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "ced probe", ALLOCSET_DEFAULT_SIZES);

	if (count > CED_MAX_PROBE_IDS)
		ced_refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the probe names too many segments");
	request->reply->held = ced_binary(palloc(count), count);
	MemoryContextSwitchTo(scratch);
	for (size_t i = 0; i < count; i++, MemoryContextReset(scratch))
	{
		CHECK_FOR_INTERRUPTS();
		request->reply->held.data[i] = request->kind->holds(request, ids.data + i * UUID_LEN);
	}
	MemoryContextSwitchTo(caller);
}

static void
serve_download(CedRequest *request)
{
	const Ced__Download *download = request->message->download;
	CedSource *source;
	uint32 length;

	ced_require_segment(download->segment);
	source = request->kind->open(request, download->segment, false);
	if (source == NULL || download->offset >= source->size)
		ced_refuse(CED_ERRCODE_MISS, "the cloud has no copy of the segment");
	length = Min(source->size - download->offset, CED_MAX_PIECE_BYTES);
	if (download->length > 0)
		length = Min(length, download->length);
	request->reply->data = ced_binary(palloc(length), length);
	source->read(source, download->offset, length, (char *) request->reply->data.data);
}

static ProtobufCBinaryData
piece_of(const Ced__Deposit *deposit)
{
	size_t length = deposit->raw_length > 0 ? deposit->raw_length : deposit->data.len;
	CedCursor packed = {(const char *) deposit->data.data, deposit->data.len, "the upload"};
	char *bytes;

	if (length > CED_MAX_PIECE_BYTES || length + deposit->offset > deposit->segment->size ||
		(length > 0 && packed.left == 0))
		ced_refuse(ERRCODE_PROTOCOL_VIOLATION, "a piece of the upload has an impossible size");
	if (deposit->raw_length == 0)
		return deposit->data;
	bytes = palloc(length);
	ced_zstd_take(&packed, packed.left, bytes, length);
	return ced_binary(bytes, length);
}

/* Returns how many bytes of the upload there are now. */
static uint32
receive(CedRequest *request, const Ced__Deposit *deposit)
{
	uint32 size = deposit->segment->size;
	struct stat partial;
	bool is_new = stat(request->partial, &partial) != 0;
	uint32 received = is_new ? 0 : Min(partial.st_size, size);

	if (!deposit->is_commit && request->kind->holds(request, deposit->segment->id.data))
		return size;
	if (deposit->offset != received)
		request->piece.len = 0;
	Assert(received + request->piece.len <= size);
	request->kind->admit(request, is_new);
	if (received + request->piece.len == size)
		request->kind->complete(request, received);
	else if (!ced_partial_append(request->partial, request->piece, received))
		return 0;
	return received + request->piece.len;
}

/*
 * A request holds several copies of its piece, which glibc would give back to the kernel after
 * each one and fault in again for the next.  It keeps twice the largest block that was freed.
 * mallopt() would say so plainly, but would stop that limit from growing for scans.
 */
static void
keep_memory_for_pieces(void)
{
	static bool is_kept = false;

	if (!is_kept)
		pfree(palloc(6 * CED_MAX_PIECE_BYTES));
	is_kept = true;
}

/*
 * The lock keeps others from uploading the same file.  It must not wait for the end of the
 * transaction, which comes only with a message that a stalled link never delivers.
 */
static void
serve_deposit(CedRequest *request)
{
	const Ced__Deposit *deposit = request->message->deposit;
	LOCKTAG tag;
	uint64 hash;

	ced_require_segment(deposit->segment);
	if (deposit->segment->size > CED_MAX_PIECE_BYTES)
		keep_memory_for_pieces();
	request->piece = piece_of(deposit);
	request->partial =
		ced_partial_path(request->directory, deposit->segment->id.data, deposit->segment->size);
	hash = hash_bytes_extended((const unsigned char *) request->partial,
							   (int) strlen(request->partial), 0);
	SET_LOCKTAG_ADVISORY(tag, InvalidOid, (uint32) (hash >> 32), (uint32) hash, LOCK_SPACE);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	request->reply->received = receive(request, deposit);
	LockRelease(&tag, ExclusiveLock, false);
}

static void
dispatch(void *arg)
{
	CedRequest *request = arg;
	const Ced__Request *message = request->message;

	/* Messages grow by adding, but both tiers of a scan must have the same engine. */
	if (message->level > CED_LEVEL ||
		(message->level < CED_LEVEL && message->body_case == CED__REQUEST__BODY_LEASE))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the cloud has ced_fdw " CED_VERSION ", which is too %s for the request",
					   message->level > CED_LEVEL ? "old" : "new"));
	if (message->body_case == CED__REQUEST__BODY__NOT_SET)
		ced_refuse(ERRCODE_FEATURE_NOT_SUPPORTED, "the cloud does not know this kind of request");
	ced_require_known(&message->base);
	request->kind->begin(request);
	switch (message->body_case)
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
		case CED__REQUEST__BODY_DEPOSIT:
			serve_deposit(request);
			break;
		default:
			Assert(message->body_case == CED__REQUEST__BODY_SURVEY);
			request->reply->survey = ced_message_new(&ced__survey_result__descriptor);
			request->kind->survey(request, request->reply->survey);
	}
}

static void
reply_with_refusal(CedRequest *request, ErrorData *error)
{
	Ced__Reply *reply = request->reply;
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	/* A type's complaint may quote the value, and all who watch the link see a refusal. */
	bool is_private = request->partial != NULL && category == ERRCODE_DATA_EXCEPTION;

	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (is_private || category == ERRCODE_SYSTEM_ERROR || error->sqlerrcode == ERRCODE_DISK_FULL ||
		error->sqlerrcode == ERRCODE_INTERNAL_ERROR)
		ereport(LOG, errmsg("refusing a request of an edge: %s", error->message));

	*reply = (Ced__Reply) CED__REPLY__INIT;
	reply->sqlstate = error->sqlerrcode;
	reply->status = error->sqlerrcode == CED_ERRCODE_MISS ? CED__REPLY__STATUS__MISS
														  : CED__REPLY__STATUS__REFUSED;
	reply->detail = is_private ? "the cloud finds a value invalid, and its log says why"
							   : ced_error_text(error);
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE && request->message->table->archived)
		reply->detail = "the archive is busy";
	if (request->partial == NULL || !ced_means_damage(error->sqlerrcode))
		return;
	request->kind->discard(request->partial);
	if (error->sqlerrcode == ERRCODE_DATA_CORRUPTED && !request->message->deposit->is_commit)
		reply->status = CED__REPLY__STATUS__DAMAGED;
}

void
ced_serve_request(const char *bytes, size_t length, StringInfo out)
{
	const char *problem = NULL;
	Ced__Reply reply = CED__REPLY__INIT;
	const Ced__Request *message =
		ced_message_open(&ced__request__descriptor, bytes, length, &problem);
	CedRequest request = {.message = message, .reply = &reply};
	ErrorData *error;

	if (message == NULL || message->call == NULL || message->table == NULL)
		ereport(
			ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("the edge's request %s", message == NULL ? problem : "has no call id or table"));
	request.kind = message->table->archived ? &ced_archive_replica : &ced_cache_replica;
	if ((error = ced_try(dispatch, &request)) != NULL)
		reply_with_refusal(&request, error);
	reply.call = message->call;
	reply.level = CED_LEVEL;
	reply.version = CED_VERSION;
	reply.clock = GetCurrentTimestamp();
	ced_message_seal(out, &reply.base);
}
