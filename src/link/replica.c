/*
 * replica.c
 *		Surveys and downloads, and a segment source that asks for the blocks that are read.
 *
 * Scans mostly lease cold segments instead.  The source serves all else: look-ups, changes,
 * key checks, dumps, and scans that the cloud cannot run.
 */
#include "postgres.h"

#include "format/damage.h"
#include "link/replica.h"

#define BLOCK_BYTES ((size_t) 32 * 1024)

/* Up to this size, one trip for all of it beats several for its parts.  No short form is larger. */
#define WHOLE_BYTES ((size_t) 256 * 1024)

typedef struct ColdSource
{
	CedSource source;
	const CedReplica *archive;
	Ced__SegmentRef *segment;
	char *bytes; /* of which only the fetched blocks are ever touched */
	bool *fetched;
} ColdSource;

CedRefusal
ced_call_refusal(const CedCall *call)
{
	int sqlstate = call->reply != NULL ? (int) (call->reply->sqlstate & 0x3fffffff) : 0;

	if (ced_call_failure(call) == NULL)
		return (CedRefusal){0};
	return (CedRefusal){sqlstate != 0 ? sqlstate : ERRCODE_CONNECTION_FAILURE,
						ced_call_failure(call), NULL};
}

void
ced_refusal_raise(CedRefusal refusal, const char *action, const CedReplica *replica)
{
	if (refusal.text != NULL)
		ereport(ERROR, errcode(refusal.sqlstate),
				replica->ref->archived
					? errmsg("could not %s table \"%s\" at path \"%s\": %s", action, replica->name,
							 replica->ref->path, refusal.text)
					: errmsg("could not %s table \"%s\": %s", action, replica->name, refusal.text),
				refusal.hint != NULL ? errhint("%s", refusal.hint) : 0);
}

CedRefusal
ced_replica_ask(const CedReplica *replica, Ced__Survey *question, Ced__SurveyResult **result)
{
	Ced__Request request = CED__REQUEST__INIT;
	CedCall *call;

	request.table = replica->ref;
	request.body_case = CED__REQUEST__BODY_SURVEY;
	request.survey = question;
	call = ced_link_call(replica->link, &request);
	if (ced_call_failure(call) != NULL)
		return ced_call_refusal(call);
	if ((*result = call->reply->survey) == NULL)
		ced_call_reject(call, "the cloud's reply is about something else");
	else if ((*result)->version == NULL)
		(*result)->version = ced_message_new(&ced__version__descriptor);
	return ced_call_refusal(call);
}

CedRefusal
ced_replica_download(const CedReplica *replica, Ced__SegmentRef *segment, uint32 offset, uint32 end,
					 char *to)
{
	Ced__Download part = CED__DOWNLOAD__INIT;
	Ced__Request request = CED__REQUEST__INIT;

	Assert(offset <= end && end <= segment->size);
	if (replica->link == NULL)
		return (CedRefusal){ERRCODE_CONNECTION_FAILURE,
							"the table's server has no address, or its owner no user mapping",
							NULL};

	/* An INSERT must not wait for the link, behind the latch of an UPDATE or a DELETE. */
	if (replica->yielder != NULL)
		replica->yield(replica->yielder);
	part.segment = segment;
	request.table = replica->ref;
	request.body_case = CED__REQUEST__BODY_DOWNLOAD;
	request.download = &part;
	for (part.offset = offset; part.offset < end;)
	{
		CedCall *call;

		part.length = end - part.offset;
		call = ced_link_call(replica->link, &request);
		if (ced_call_failure(call) == NULL &&
			(call->reply->data.len == 0 || call->reply->data.len > part.length))
			ced_call_reject(call, "the cloud's reply is about another segment");
		if (ced_call_failure(call) != NULL)
			return ced_call_refusal(call);
		memcpy(to + part.offset, call->reply->data.data, call->reply->data.len);
		part.offset += call->reply->data.len;
		ced_call_release(call);
	}
	return (CedRefusal){0};
}

static void
fetch(const ColdSource *cold, uint32 offset, uint32 end)
{
	CedRefusal refusal =
		ced_replica_download(cold->archive, cold->segment, offset, end, cold->bytes);
	const char *path = cold->archive->ref->path;

	if (refusal.sqlstate == CED_ERRCODE_MISS)
		ereport(
			ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("cold %s is missing from archive \"%s\"", cold->source.name, path),
			errhint(
				"If this server is from a backup, run ced.recover(). Otherwise restore the cloud, or give up the segment's rows with ced.drop_segment()."));

	/* Clients try again after this class of error, where they would drop a batch after most others.
	 */
	if (refusal.text != NULL)
		ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW),
				errmsg("could not read cold rows from archive \"%s\": %s", path, refusal.text),
				errdetail("Only the cloud has %s.", cold->source.name));
}

/* Whether the block is in memory, or could be brought there without the link. */
static bool
has_block(const ColdSource *cold, size_t block)
{
	size_t offset = block * BLOCK_BYTES;

	if (!cold->fetched[block] && cold->archive->spool != NULL)
		cold->fetched[block] =
			ced_spool_read(cold->archive->spool, cold->segment, offset,
						   Min(BLOCK_BYTES, cold->source.size - offset), cold->bytes + offset);
	return cold->fetched[block];
}

static void
load_blocks(const ColdSource *cold, size_t first, size_t end)
{
	size_t size = cold->source.size;

	while (first < end && has_block(cold, first))
		first++;
	while (first < end && has_block(cold, end - 1))
		end--;
	if (first < end)
		fetch(cold, first * BLOCK_BYTES, Min(end * BLOCK_BYTES, size));
	memset(cold->fetched + first, true, end - first);
	for (size_t at = first * BLOCK_BYTES; cold->archive->spool != NULL && at < end * BLOCK_BYTES;
		 at += BLOCK_BYTES)
		ced_spool_write(cold->archive->spool, cold->segment, at, Min(BLOCK_BYTES, size - at),
						cold->bytes + at);
}

static void
read_blocks(CedSource *source, uint32 offset, uint32 length, char *to)
{
	ColdSource *cold = (ColdSource *) source;

	load_blocks(cold, offset / BLOCK_BYTES, CED_PIECES((size_t) offset + length, BLOCK_BYTES));
	memcpy(to, cold->bytes + offset, length);
}

CedSource *
ced_replica_open(const CedReplica *archive, Ced__SegmentRef *segment, const char *name, bool whole)
{
	ColdSource *cold = palloc(sizeof(ColdSource));

	Assert(archive->ref->archived);
	*cold = (ColdSource){{.name = name,
						  .size = segment->size,
						  .read = read_blocks,
						  .read_ahead = CED_MAX_PIECE_BYTES},
						 archive,
						 segment,
						 palloc(segment->size),
						 palloc0(CED_PIECES(segment->size, BLOCK_BYTES))};
	if (!whole && segment->size > WHOLE_BYTES)
		return &cold->source;
	load_blocks(cold, 0, CED_PIECES(segment->size, BLOCK_BYTES));
	return ced_memory_source(name, cold->bytes, segment->size);
}
