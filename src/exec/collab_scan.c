/*
 * collab_scan.c
 *		Turns the edge's chunks and the cloud's replies into one stream of results.
 *
 * A scan that may be a look-up starts by simply walking through its parts on the
 * edge.  Only if it turns out to be long do the remaining parts go into a queue,
 * from which the cloud can take its share.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "collab/handover.h"
#include "collab/lease.h"
#include "engine/limit.h"
#include "exec/operator.h"
#include "server/settings.h"

/* A scan that wants no more rows than this is a look-up, until it has read this many chunks. */
#define LOOKUP_ROWS 1024
#define LOOKUP_CHUNKS 20

typedef struct CollabScan
{
	CedOperator op;
	CedHost *host;
	bool partial;
	bool parallel;

	/* The rest is the pass's, and starts out as zeros. */
	CedScan *scan;
	pg_atomic_uint32 *nallocated;

	/* Until there is a queue: the parts ahead, and the next step in the first of them */
	CedPartRange ahead;
	int step;
	int lookup_chunks; /* left */

	CedQueue *queue;
	CedHandover *handover;
	CedGauge gauge;
	int64 skipped; /* of the queue's count, what has been reported */

	/* The segment that the engine is bound to */
	const CedPart *part;
	const Ced__StretchResult *pages; /* if its bytes are the cloud's */
	MemoryContext pages_context;

	CedRange chunk; /* the engine is in this one, if it has a part */

	/* The reply in hand, and the next range and step, or page, to take from it */
	CedLease *lease;
	int next_range;
	int next;
	CedScanColumn *reply; /* a reader and a vector for each output */

	CedGroupStream *stream;
	bool input_ended;
} CollabScan;

static bool
is_lookup(const CedHost *host, const Ced__ScanSpec *spec)
{
	const Ced__Limit *limit = spec->limit;

	if (host->link != NULL && (ced_placement == CED_PLACE_CLOUD || ced_debug_switch_every > 0))
		return false;
	return host->rescanned || (limit != NULL && limit->n_series == 0 && limit->n_key == 0 &&
							   limit->count <= LOOKUP_ROWS);
}

static void
skip_parts(CollabScan *collab, CedPart *first, CedPart *end)
{
	collab->host->report.counters[CED_SKIPPED_CHUNKS] +=
		ced_part_set_count_chunks(collab->op.parts, (CedPartRange){first, end});
}

static void
collab_open(CedOperator *op)
{
	CollabScan *collab = (CollabScan *) op;
	const Ced__ScanSpec *spec = op->spec;
	CedHost *host = collab->host;
	CedPartRange all = ced_part_set_all(op->parts);

	memset(&collab->scan, 0, sizeof(CollabScan) - offsetof(CollabScan, scan));
	collab->nallocated = collab->parallel ? host->nallocated : NULL;
	collab->scan = ced_scan_create(spec);
	op->batch.vectors = palloc(spec->n_outputs * sizeof(CedVector *));
	if (spec->grouped)
		collab->stream = ced_group_stream_create(collab->scan, collab->partial, &op->sorter);

	/* In a parallel scan, whoever begins a part counts it. */
	collab->ahead = collab->nallocated != NULL ? all : ced_part_set_find(op->parts, spec);
	collab->lookup_chunks = collab->nallocated == NULL && is_lookup(host, spec) ? LOOKUP_CHUNKS : 0;
	skip_parts(collab, all.first, collab->ahead.first);
	skip_parts(collab, collab->ahead.end, all.end);
	*host->progress =
		(CedProgress){CED_JOB_EDGE_SCAN, 0, ced_part_set_count_chunks(op->parts, collab->ahead)};
}

static void
unbind(CollabScan *collab)
{
	if (collab->pages != NULL)
		MemoryContextDelete(collab->pages_context);
	else if (collab->part != NULL)
		ced_part_set_release(collab->op.parts, collab->scan);
	collab->part = NULL;
	collab->pages = NULL;
}

/* To the edge's copy of a part, or to the pages of it that the cloud has sent. */
static void
bind_part(CollabScan *collab, const CedPart *part, const Ced__StretchResult *pages)
{
	CedSegment *segment;

	if (collab->part == part && collab->pages == pages)
		return;
	unbind(collab);
	if (pages == NULL)
		ced_part_set_bind(collab->op.parts, collab->scan, part);
	else
	{
		collab->pages_context =
			AllocSetContextCreate(collab->op.context, "ced segment", ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(collab->pages_context);
		segment = ced_segment_open(ced_pages_source(collab->host, part, pages), part->checksum);
		MemoryContextSwitchTo(collab->op.context);
		ced_segment_expect_shape(segment, part->nrows, part->chunk_rows);
		ced_scan_bind(collab->scan, segment, part->column_map, part->deleted);
	}
	collab->part = part;
	collab->pages = pages;
}

static void
note_scanned(CollabScan *collab, CedPart *part)
{
	if (!part->scanned)
		collab->host->scanned(collab->host, part);
	part->scanned = true;
}

static void
finish(CollabScan *collab, CedRange range, int64 earliest)
{
	if (collab->queue != NULL)
		ced_queue_finish(collab->queue, range, earliest);
	collab->host->progress->done += range.end - range.first;
}

static void
enter_edge_chunk(CollabScan *collab, CedRange chunk)
{
	bool wanted;

	ced_gauge_enter_chunk(&collab->gauge);
	ced_gauge_start(&collab->gauge);
	bind_part(collab, chunk.part, NULL);
	wanted = ced_scan_enter_chunk(collab->scan, chunk.first);
	ced_gauge_stop(&collab->gauge, 0);
	collab->host->report.counters[wanted ? CED_EDGE_CHUNKS : CED_SKIPPED_CHUNKS]++;
	if (wanted)
		note_scanned(collab, chunk.part);
	collab->chunk = chunk;
}

/* Enters the next chunk of a reply that consists of pages. */
static bool
enter_cloud_chunk(CollabScan *collab)
{
	const CedLease *lease = collab->lease;

	for (; lease != NULL && lease->send_pages && collab->next_range < lease->nranges;
		 collab->next = 0)
	{
		CedRange range = ced_lease_covered(lease, collab->next_range);
		int step = range.first + collab->next;

		if (step < range.end)
		{
			bind_part(collab, range.part, lease->result->stretches[collab->next_range]);
			ced_scan_enter_chunk(collab->scan, step);
			collab->chunk = (CedRange){range.part, step, step + 1};
			collab->next++;
			return true;
		}
		collab->next_range++;
	}
	return false;
}

static void
finish_lease(CollabScan *collab)
{
	CedLease *lease = collab->lease;

	for (int i = 0; i < lease->nranges; i++)
	{
		const Ced__StretchResult *result = lease->result->stretches[i];
		CedRange range = ced_lease_covered(lease, i);

		finish(collab, range, result->position->window_start);
		if (range.end - range.first > (int) result->skipped_chunks)
			note_scanned(collab, range.part);
	}
	if (collab->pages != NULL)
		unbind(collab);
	collab->lease = NULL;
	ced_lease_release(lease);
}

static void
begin_lease(CollabScan *collab, CedLease *lease)
{
	Assert(collab->lease == NULL && collab->chunk.part == NULL);
	collab->lease = lease;
	collab->next_range = collab->next = 0;
	if (collab->op.spec->grouped && !lease->send_pages)
		ced_group_stream_merge(collab->stream, (const char *) lease->result->groups.data,
							   lease->result->groups.len);
}

static void
leave_chunk(CollabScan *collab)
{
	if (collab->chunk.part != NULL && collab->lease == NULL)
	{
		finish(collab, collab->chunk, PG_INT64_MIN);
		ced_gauge_leave_chunk(&collab->gauge);
	}
	collab->chunk.part = NULL;
}

/* Enters the next chunk of the first part ahead that statistics do not rule out. */
static bool
walk_part(CollabScan *collab)
{
	CedPart *part = collab->ahead.first;
	int64 *counters = collab->host->report.counters;

	bind_part(collab, part, NULL);
	while (collab->step < collab->scan->segment->nchunks)
	{
		if (ced_scan_enter_chunk(collab->scan, collab->step++))
		{
			counters[CED_EDGE_CHUNKS]++;
			note_scanned(collab, part);
			collab->chunk = (CedRange){part, collab->step - 1, collab->step};
			collab->lookup_chunks--;
			return true;
		}
		counters[CED_SKIPPED_CHUNKS]++;
		collab->host->progress->done++;
	}
	return false;
}

/* Returns false between two parts, if none is left or the scan is no look-up after all. */
static bool
walk(CollabScan *collab)
{
	CedPartRange *ahead = &collab->ahead;

	for (; ahead->first < ahead->end; ahead->first++, collab->step = 0)
	{
		CedPart *part = ahead->first;

		if (collab->step == 0 &&
			ced_limit_is_reached(collab->scan->limit, part->min_time, part->max_time))
		{
			skip_parts(collab, part, ahead->end);
			ahead->end = part;
			break;
		}
		if (collab->step == 0 && collab->lookup_chunks <= 0)
			break;
		if (collab->step == 0 &&
			ced_scan_judge_times(collab->scan, part->min_time, part->max_time) == CED_NONE)
			skip_parts(collab, part, part + 1);
		else if (walk_part(collab))
			return true;
	}
	return false;
}

static void
start_queue(CollabScan *collab)
{
	CedPartRange ahead = collab->ahead;
	CedProgress *progress = collab->host->progress;

	collab->queue = ced_queue_create(collab->scan, ahead.first, (int) (ahead.end - ahead.first),
									 collab->nallocated);
	collab->handover = ced_handover_create(collab->host, collab->queue, &collab->gauge);
	progress->total = progress->done + collab->queue->total;
}

/* Moves on to another chunk or reply.  Returns false at the end of the scan. */
static bool
advance(CollabScan *collab)
{
	CedWork work;
	bool more;

	leave_chunk(collab);
	if (enter_cloud_chunk(collab))
		return true;
	if (collab->lease != NULL)
		finish_lease(collab);

	if (collab->queue == NULL)
	{
		if (walk(collab))
			return true;
		if (collab->ahead.first == collab->ahead.end)
			return false;
		start_queue(collab);
	}
	more = ced_handover_next(collab->handover, &work);
	collab->host->report.counters[CED_SKIPPED_CHUNKS] += collab->queue->skipped - collab->skipped;
	collab->skipped = collab->queue->skipped;
	if (more && work.lease != NULL)
		begin_lease(collab, work.lease);
	else if (more)
		enter_edge_chunk(collab, work.chunk);
	return more;
}

/*
 * By the page's statistics.  Floats with one key may still differ, as NaNs do, and those of
 * strings mean something only in a dictionary of the whole column.
 */
static bool
is_constant(CedScan *scan, uint32 column)
{
	CedKind kind = scan->columns[column].vector->kind;
	const CedStats *stats = kind != CED_FLOAT ? ced_scan_stats(scan, column) : NULL;

	return stats != NULL && stats->min == stats->max && stats->nvalues == (uint32) scan->nrows &&
		   (kind != CED_BYTES || ced_scan_dictionary(scan, column) != NULL);
}

static bool
batch_from_engine(CollabScan *collab)
{
	CedScan *scan = collab->scan;
	CedExecBatch *batch = &collab->op.batch;
	bool found;

	ced_gauge_start(&collab->gauge);
	found = ced_scan_next_page(scan);
	batch->count = found ? ced_kernels->count(&scan->keep, 0, scan->nrows) : 0;
	batch->constant = 0;
	for (size_t i = 0; found && i < scan->spec->n_outputs; i++)
	{
		batch->vectors[i] = ced_scan_vector(scan, scan->spec->outputs[i]);
		if (batch->count == 1 || is_constant(scan, scan->spec->outputs[i]))
			batch->constant |= CED_OUTPUT_BIT(i);
	}
	ced_gauge_stop(&collab->gauge, (double) (batch->count * scan->spec->n_outputs) *
									   ced_part_value_bytes(collab->part));
	batch->rows = scan->keep;
	batch->part = collab->part;
	batch->first_row = scan->first_row;
	return found;
}

static bool
batch_from_reply(CollabScan *collab)
{
	const Ced__ScanSpec *spec = collab->op.spec;
	CedSegment *rows = collab->lease->rows;
	CedExecBatch *batch = &collab->op.batch;

	if (rows == NULL || (uint32) collab->next * CED_PAGE_ROWS >= rows->footer->rows)
		return false;
	if (collab->reply == NULL)
		collab->reply = palloc0(spec->n_outputs * sizeof(*collab->reply));
	for (size_t i = 0; i < spec->n_outputs; i++)
	{
		Oid type = spec->columns[spec->outputs[i]]->type;

		if (collab->reply[i].vector == NULL)
			collab->reply[i].vector = ced_vector_create(CurrentMemoryContext, type);
		if (collab->next == 0)
			collab->reply[i].reader = ced_segment_column(rows, (int) i, type);
		batch->vectors[i] = collab->reply[i].vector;
		ced_column_read_page(collab->reply[i].reader, collab->next, batch->vectors[i]);
	}
	batch->count = ced_page_rows(rows->footer->rows, collab->next++);
	ced_rows_fill(&batch->rows, batch->count);
	batch->constant = 0;
	batch->part = NULL;
	return true;
}

static const CedExecBatch *
next_rows(CollabScan *collab)
{
	while (!(collab->chunk.part != NULL ? batch_from_engine(collab)
										: collab->lease != NULL && batch_from_reply(collab)))
		if (!advance(collab))
			return NULL;
	return &collab->op.batch;
}

/* Returns false if the chunk is unfinished for want of memory. */
static bool
aggregate_chunk(CollabScan *collab)
{
	CedGroups *groups = collab->stream->groups;
	size_t before = ced_groups_memory(groups);
	bool whole;

	ced_gauge_start(&collab->gauge);
	whole = collab->scan->chunk_verdict == CED_NONE || ced_group_stream_add_chunk(collab->stream);
	ced_gauge_stop(&collab->gauge, (double) (ced_groups_memory(groups) - before));
	return whole;
}

/* Only between chunks, because it moves the engine. */
static int64
watermark(CollabScan *collab)
{
	CedPart *part;

	Assert(collab->chunk.part == NULL);
	if (collab->queue == NULL)
		return PG_INT64_MIN;
	part = collab->queue->edge_part;
	if (part != NULL && part == collab->part && collab->pages == NULL)
		part->earliest = Max(part->earliest, ced_scan_earliest_time(collab->scan, part->settled));
	return ced_queue_watermark(collab->queue);
}

/* Aggregates at most one chunk or reply. */
static void
aggregate_some(CollabScan *collab)
{
	CedGroupStream *stream = collab->stream;
	int ready = stream->out.len;

	if (collab->chunk.part != NULL && !aggregate_chunk(collab))
	{
		ced_group_stream_make_room(stream);
		return;
	}
	leave_chunk(collab);
	if (collab->lease != NULL && !collab->lease->send_pages)
		finish_lease(collab);
	if (ced_group_stream_is_crowded(stream))
		ced_group_stream_advance(stream, watermark(collab));
	if (stream->out.len == ready)
		collab->input_ended = !advance(collab);
}

static const CedExecBatch *
next_final_groups(CollabScan *collab)
{
	CedGroupStream *stream = collab->stream;

	resetStringInfo(&stream->out);
	while (stream->out.len == 0 && !collab->input_ended)
		aggregate_some(collab);
	if (stream->out.len == 0)
		ced_group_stream_drain(stream);
	return ced_operator_return_records(&collab->op, stream->out.data, stream->out.len);
}

/*
 * A worker stalls when its queue is full, and Gather empties the queues only between the
 * leader's own tuples.  So each process returns after every chunk, with little or nothing.
 */
static const CedExecBatch *
next_partial_groups(CollabScan *collab)
{
	CedGroupStream *stream = collab->stream;

	if (!collab->input_ended && !ced_group_stream_is_backed_up(stream))
		aggregate_some(collab);
	if (collab->input_ended && stream->handed == stream->out.len)
		ced_group_stream_drain(stream);
	collab->op.batch.records = ced_group_stream_next_piece(stream);
	return collab->op.batch.records.left > 0 || !collab->input_ended ? &collab->op.batch : NULL;
}

static const CedExecBatch *
collab_next(CedOperator *op)
{
	CollabScan *collab = (CollabScan *) op;

	if (!op->spec->grouped)
		return next_rows(collab);
	return collab->nallocated != NULL ? next_partial_groups(collab) : next_final_groups(collab);
}

static void
collab_close(CedOperator *op)
{
	unbind((CollabScan *) op);
}

CedOperator *
ced_collab_scan_create(CedHost *host, bool partial, bool parallel)
{
	static const CedOperatorMethods methods = {collab_open, collab_next, collab_close, NULL};
	CollabScan *collab = ced_operator_create(sizeof(CollabScan), &methods, NULL);

	collab->host = host;
	collab->partial = partial;
	collab->parallel = parallel;
	return &collab->op;
}
