/*
 * cold.c
 *		A segment source that asks the cloud for the blocks that are read.
 *
 * Scans mostly lease cold segments instead.  This serves all else: look-ups, changes,
 * key checks, dumps, and scans that the cloud cannot run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/damage.h"
#include "format/short_form.h"
#include "link/message.h"
#include "server/background.h"
#include "server/jobs.h"
#include "store/intent.h"
#include "store/lock.h"
#include "store/segments.h"
#include "store/shipment.h"
#include "store/times.h"
#include "store/writer.h"
#include "upkeep/cold.h"

#define BLOCK_BYTES ((size_t) 32 * 1024)

/* Up to this size, one trip for all of it beats several for its parts.  No short form is larger. */
#define WHOLE_BYTES ((size_t) 256 * 1024)

typedef struct ColdSource
{
	CedSource source;
	CedColdSegment cold;
	char *bytes; /* of which only the fetched blocks are ever touched */
	bool *fetched;
} ColdSource;

Ced__TableRef *
ced_archive_ref(const CedTable *table)
{
	Ced__TableRef *ref = ced_link_table_ref(table->relid, ced_shipment_read(table).path);

	ref->archived = true;
	return ref;
}

bool
ced_cold_seems_near(const CedTable *table)
{
	const CedLink *link = ced_link_get(table->server, table->rel->rd_rel->relowner);
	CedHealth health = link != NULL ? ced_link_own_health(link) : (CedHealth){.failures = 1};

	return health.failures == 0;
}

/* A later commit from here lacks only segments that the table has lost too. */
static bool
cloud_has(const CedTable *table, const Ced__Version *own)
{
	Ced__Survey survey = CED__SURVEY__INIT;
	Ced__Request request = CED__REQUEST__INIT;
	const Ced__Version *cloud;
	CedCall *call;

	request.table = ced_archive_ref(table);
	request.body_case = CED__REQUEST__BODY_SURVEY;
	request.survey = &survey;
	call = ced_link_call(ced_link_get(table->server, table->rel->rd_rel->relowner), &request);
	if (ced_call_failure(call) != NULL || call->reply->survey == NULL ||
		(cloud = call->reply->survey->version) == NULL)
		return false;
	return ced_intent_owns(table->relid, cloud->epoch) &&
		   (cloud->token == own->token ||
			(cloud->sequence > own->sequence && ced_intent_age(table->relid, cloud->token) >= 0));
}

CedMarks
ced_cold_confirmed_marks(const CedTable *table)
{
	CedShipment shipment = ced_shipment_read(table);
	CedMarks marks = ced_marks_read(table->relid, SnapshotSelf);

	if (ced_job_troubled_since(MyDatabaseId, "archive", table->relid) != DT_NOEND)
		return (CedMarks){0};
	if (ced_cold_seems_near(table) && cloud_has(table, &shipment.version))
		return marks;
	ced_job_setback(
		MyDatabaseId, "archive", table->relid, CED_PUT_OFF,
		"the cloud has not confirmed that it has the archive, so no rows leave the disk");
	ced_background_request(CED_TASK_ARCHIVE, 0);
	return (CedMarks){0};
}

CedColdSegment
ced_cold_segment(const CedTable *table, const CedSegmentInfo *info)
{
	return (CedColdSegment){ced_link_get(table->server, table->rel->rd_rel->relowner),
							ced_archive_ref(table),
							ced_store_segment_name(RelationGetRelationName(table->rel), &info->id),
							*info, table->yielder};
}

/* Clients try again after this class of error, where they would drop a batch after most others. */
static void
report_unreachable(const CedColdSegment *cold, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW),
			errmsg("could not read cold rows from archive \"%s\": %s", cold->ref->path, reason),
			errdetail("Only the cloud has %s.", cold->name));
}

static void
download(const CedColdSegment *cold, uint32 offset, uint32 end, char *segment)
{
	Ced__SegmentRef ref = CED__SEGMENT_REF__INIT;
	Ced__Download part = CED__DOWNLOAD__INIT;
	Ced__Request request = CED__REQUEST__INIT;

	if (cold->link == NULL)
		report_unreachable(cold, "the table's server has no address, or its owner no user mapping");

	/* An INSERT must not wait for the link, behind the latch of an UPDATE or a DELETE. */
	if (cold->yielder != NULL)
		ced_writer_finish(cold->yielder);
	ref.id = ced_binary(&cold->info.id, sizeof(pg_uuid_t));
	ref.size = cold->info.size;
	ref.checksum = cold->info.checksum;
	part.segment = &ref;
	request.table = cold->ref;
	request.body_case = CED__REQUEST__BODY_DOWNLOAD;
	request.download = &part;
	for (part.offset = offset; part.offset < end;)
	{
		CedCall *call;

		part.length = end - part.offset;
		call = ced_link_call(cold->link, &request);
		if (call->reply == NULL)
			report_unreachable(cold, ced_call_failure(call));
		if (call->reply->status == CED__REPLY__STATUS__MISS)
			ereport(
				ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("cold %s is missing from archive \"%s\"", cold->name, cold->ref->path),
				errhint(
					"If this server is from a backup, run ced.recover(). Otherwise restore the cloud, or give up the segment's rows with ced.drop_segment()."));
		if (ced_call_failure(call) == NULL &&
			(call->reply->data.len == 0 || call->reply->data.len > part.length))
			ced_call_reject(call, "the cloud's reply is about another segment");
		if (ced_call_failure(call) != NULL)
			report_unreachable(cold, ced_call_failure(call));
		memcpy(segment + part.offset, call->reply->data.data, call->reply->data.len);
		part.offset += call->reply->data.len;
		ced_call_release(call);
	}
}

static void
read_blocks(CedSource *source, uint32 offset, uint32 length, char *to)
{
	ColdSource *blocks = (ColdSource *) source;
	size_t first = offset / BLOCK_BYTES;
	size_t end = CED_PIECES((size_t) offset + length, BLOCK_BYTES);

	while (first < end && blocks->fetched[first])
		first++;
	while (first < end && blocks->fetched[end - 1])
		end--;
	if (first < end)
		download(&blocks->cold, first * BLOCK_BYTES, Min(end * BLOCK_BYTES, source->size),
				 blocks->bytes);
	memset(blocks->fetched + first, true, end - first);
	memcpy(to, blocks->bytes + offset, length);
}

static CedSource *
open_cold(const CedTable *table, const CedSegmentInfo *info)
{
	ColdSource *blocks = palloc(sizeof(ColdSource));

	blocks->cold = ced_cold_segment(table, info);
	blocks->bytes = palloc(info->size);
	if (info->size <= WHOLE_BYTES)
	{
		download(&blocks->cold, 0, info->size, blocks->bytes);
		return ced_memory_source(blocks->cold.name, blocks->bytes, info->size);
	}
	blocks->fetched = palloc0(CED_PIECES(info->size, BLOCK_BYTES));
	blocks->source = (CedSource){.name = blocks->cold.name,
								 .size = info->size,
								 .read = read_blocks,
								 .read_ahead = CED_MAX_PIECE_BYTES};
	return &blocks->source;
}

void
ced_cold_init(void)
{
	ced_cold_source = open_cold;
}

char *
ced_cold_download(const CedColdSegment *cold)
{
	char *bytes = palloc(cold->info.size);
	CedSource *source = ced_memory_source(cold->name, bytes, cold->info.size);

	download(cold, 0, cold->info.size, bytes);
	ced_short_form_expand(source, cold->info.checksum, CED_MAX_CHUNK_PAGES);
	ced_segment_verify(ced_segment_open(source, cold->info.checksum), GetDatabaseEncoding());
	return bytes;
}

void
ced_cold_install(const CedTable *table, const CedSegmentInfo *info, const char *bytes)
{
	CedSegmentInfo *now;

	ced_lock_segments(table->relid);
	now = ced_manifest_find(
		ced_manifest_list_range(table->relid, SnapshotSelf, info->max_time, info->max_time), info);
	if (now == NULL || !ced_is_cold(now))
		return;
	ced_manifest_remove(table->relid, now, GetCurrentCommandId(true));
	ced_manifest_add(table->relid, now, ced_store_bytes(now, bytes, false),
					 GetCurrentCommandId(true));
	CommandCounterIncrement();
}

int64
ced_cold_cutoff(const CedTable *table)
{
	return table->options.keep_local != NULL
			   ? ced_time_at(table, ced_instant_ago(table->options.keep_local))
			   : PG_INT64_MIN;
}
