/*
 * lease.c
 *		Writes a scan's delta state into a request, and checks the reply whole.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "collab/lease.h"
#include "engine/groups.h"
#include "format/damage.h"

#define REPLY "the cloud's reply"

typedef struct Check
{
	CedLease *lease;
	CedHost *host;
	const Ced__ScanSpec *spec;
} Check;

/* A segment source made of extents from the cloud */
typedef struct PagesSource
{
	CedSource source;
	MemoryContext context;
	CedHost *host;
	const CedPart *part;
	const Ced__StretchResult *result;
	CedSource *local;
} PagesSource;

/* The last extent that starts at or before "offset", or NULL. */
static const Ced__Extent *
find_extent(const Ced__StretchResult *result, uint32 offset)
{
	size_t low = 0;
	size_t high = result->n_pages;

	while (low < high)
	{
		size_t middle = (low + high) / 2;

		if (result->pages[middle]->offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 ? result->pages[low - 1] : NULL;
}

static void
read_pages(CedSource *source, uint32 offset, uint32 length, char *to)
{
	PagesSource *pages = (PagesSource *) source;
	const Ced__Extent *extent = find_extent(pages->result, offset);

	if (length == 0)
		return;
	if (extent != NULL && (uint64) offset - extent->offset + length <= extent->data.len)
	{
		memcpy(to, extent->data.data + (offset - extent->offset), length);
		return;
	}
	if (pages->local == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pages->context);

		pages->local = pages->host->open(pages->host, pages->part);
		MemoryContextSwitchTo(caller);
	}
	pages->local->read(pages->local, offset, length, to);
}

CedSource *
ced_pages_source(CedHost *host, const CedPart *part, const Ced__StretchResult *result)
{
	PagesSource *pages = palloc(sizeof(PagesSource));

	*pages = (PagesSource){
		.source = {.name = "the cloud's reply", .size = part->size, .read = read_pages},
		.context = CurrentMemoryContext,
		.host = host,
		.part = part,
		.result = result,
	};
	return &pages->source;
}

static Ced__Stretch *
describe_range(CedRange range, const Ced__ScanSpec *spec)
{
	const CedPart *part = range.part;
	Ced__Stretch *stretch = ced_message_new(&ced__stretch__descriptor);

	stretch->segment = ced_message_new(&ced__segment_ref__descriptor);
	stretch->segment->id = ced_binary(&part->id, sizeof(part->id));
	stretch->segment->size = part->size;
	stretch->segment->checksum = part->checksum;
	stretch->n_column_map = spec->n_columns;
	stretch->column_map = unconstify(int32 *, part->column_map);
	if (part->deleted != NULL)
		stretch->deleted = ced_message_compress(part->deleted, CED_BITMAP_BYTES(part->nrows));
	stretch->position = ced_message_new(&ced__scan_position__descriptor);
	stretch->position->row_offset = range.first * part->chunk_rows;
	stretch->position->window_start = part->earliest;
	stretch->end_offset = range.end * part->chunk_rows;
	return stretch;
}

static void
take_ranges(CedLease *lease, CedQueue *queue, int chunks)
{
	CedRange range;

	while (lease->chunks < chunks && lease->nranges < CED_MAX_STRETCHES &&
		   ced_queue_take(queue, CED_CACHED_CHUNKS, chunks - lease->chunks, &range))
	{
		lease->ranges[lease->nranges++] = range;
		lease->chunks += range.end - range.first;
	}
}

static CedCall *
send_request(const CedLease *lease, const Ced__ScanSpec *spec, CedHost *host, CedLink *lane,
			 bool bulky)
{
	Ced__Stretch *stretches[CED_MAX_STRETCHES];
	Ced__Lease body = CED__LEASE__INIT;
	Ced__Request request = CED__REQUEST__INIT;
	StringInfoData packed;

	for (int i = 0; i < lease->nranges; i++)
		stretches[i] = describe_range(lease->ranges[i], spec);
	initStringInfo(&packed);
	ced_message_append(&packed, &spec->base);
	body.spec = ced_binary(packed.data, packed.len);
	body.mode = lease->send_pages ? CED__LEASE__MODE__PAGES : CED__LEASE__MODE__COMPUTE;
	body.n_stretches = lease->nranges;
	body.stretches = stretches;
	request.table = host->table;
	request.body_case = CED__REQUEST__BODY_LEASE;
	request.lease = &body;
	return ced_link_send(lane, &request, host->fragment, bulky);
}

CedLease *
ced_lease_send(CedHost *host, CedLink *lane, CedQueue *queue, int chunks, bool send_pages,
			   bool bulky)
{
	MemoryContext caller;
	CedLease *lease;

	if (queue->cached == 0)
		return NULL;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced lease", ALLOCSET_DEFAULT_SIZES));
	lease = palloc0(sizeof(CedLease));
	lease->context = CurrentMemoryContext;
	lease->send_pages = send_pages;
	take_ranges(lease, queue, chunks);
	if (lease->nranges > 0)
		lease->call = send_request(lease, queue->scan->spec, host, lane, bulky);
	MemoryContextSwitchTo(caller);
	if (lease->nranges > 0)
		return lease;
	ced_lease_release(lease);
	return NULL;
}

/* Returns the number of rows in the chunks that the reply covers. */
static uint64
check_positions(const CedLease *lease)
{
	const Ced__LeaseResult *result = lease->result;
	uint64 rows = 0;

	if (result == NULL || result->n_stretches != (size_t) lease->nranges)
		ced_damaged(REPLY, "It is about other segments.");
	for (int i = 0; i < lease->nranges; i++)
	{
		const Ced__StretchResult *stretch = result->stretches[i];
		uint32 chunk_rows = lease->ranges[i].part->chunk_rows;
		uint32 first = lease->ranges[i].first * chunk_rows;
		uint32 end = stretch->missing ? first : lease->ranges[i].end * chunk_rows;
		uint32 reached = stretch->position != NULL ? stretch->position->row_offset : PG_UINT32_MAX;

		if (reached < first || reached > end || reached % chunk_rows != 0 ||
			stretch->skipped_chunks > (reached - first) / chunk_rows ||
			(i == 0 && reached == first && !stretch->missing))
			ced_damaged(REPLY, "It is about other chunks.");
		rows += reached - first;
	}
	return rows;
}

static void
check_rows(CedLease *lease, const Ced__ScanSpec *spec, uint64 max_rows)
{
	CedSource *source = ced_memory_source(REPLY, lease->result->rows.data, lease->result->rows.len);

	lease->rows = ced_segment_open(source, ced_segment_stated_checksum(source));
	if (lease->rows->footer->rows > max_rows || lease->rows->footer->n_columns != spec->n_outputs)
		ced_damaged(REPLY, "It has too many rows, or other columns.");
	for (size_t i = 0; i < spec->n_outputs; i++)
		ced_segment_column(lease->rows, (int) i, spec->columns[spec->outputs[i]]->type);
	ced_segment_verify(lease->rows, GetDatabaseEncoding());
}

static void
check_groups(const CedLease *lease, const Ced__ScanSpec *spec)
{
	CedCursor in = {(const char *) lease->result->groups.data, lease->result->groups.len, REPLY};
	CedRecord *record = ced_record_create(spec, NULL);
	const CedKeyPart *parts = record->parts;

	while (in.left > 0)
	{
		ced_record_read(record, &in);
		for (size_t i = 0; i < spec->n_keys; i++)
			if (spec->exprs[spec->keys[i]->expr]->type == TEXTOID && !parts[i].isnull &&
				!pg_verifymbstr(parts[i].bytes, (int) parts[i].length, true))
				ced_damaged(REPLY, "A string is not valid in the database's encoding.");
	}
}

/* Fetching a page compares its checksum, which leads back to the manifest's. */
static void
check_pages(const Check *check)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced check", ALLOCSET_DEFAULT_SIZES));
	CedScan *scan = ced_scan_create(check->spec);

	for (int i = 0; i < check->lease->nranges; i++)
	{
		CedRange range = ced_lease_covered(check->lease, i);
		const CedPart *part = range.part;
		CedSource *source = ced_pages_source(check->host, part, check->lease->result->stretches[i]);

		if (range.first == range.end)
			continue;
		ced_scan_bind(scan, ced_segment_open(source, part->checksum), part->column_map,
					  part->deleted);
		ced_segment_expect_shape(scan->segment, part->nrows, part->chunk_rows);
		for (int step = range.first; step < range.end; step++)
			if (ced_scan_enter_chunk(scan, step))
				ced_scan_fetch_chunk(scan);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static void
check_reply(void *arg)
{
	const Check *check = arg;
	CedLease *lease = check->lease;
	uint64 rows = check_positions(lease);

	if (lease->send_pages)
		check_pages(check);
	else if (check->spec->grouped)
		check_groups(lease, check->spec);
	else if (lease->result->rows.len > 0)
		check_rows(lease, check->spec, rows);
}

const char *
ced_lease_check(CedLease *lease, CedHost *host, const Ced__ScanSpec *spec)
{
	CedCall *call = lease->call;
	MemoryContext caller;
	const char *damage;

	if (call->reply == NULL)
		return call->error;
	if (call->reply->status != CED__REPLY__STATUS__OK)
		return call->reply->detail;

	caller = MemoryContextSwitchTo(lease->context);
	lease->result = call->reply->lease;
	damage = ced_find_damage(check_reply, &(Check){lease, host, spec});
	if (damage != NULL)
		ced_call_reject(call, damage);
	MemoryContextSwitchTo(caller);
	return damage != NULL ? call->error : NULL;
}
