/*
 * queue.c
 *		The order of a scan's work, and who has which part of it.
 *
 * The processes of a parallel scan share a counter for each part: zero until one of
 * them begins it, and then one more than the chunks that have been handed out.  To
 * each, what the others have taken counts as finished.  Opening a segment takes time,
 * so a process helps with another's part only when none is left to begin.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "collab/queue.h"

static int
oldest_first(const void *a, const void *b)
{
	const CedPart *left = *(CedPart *const *) a;
	const CedPart *right = *(CedPart *const *) b;

	if (left->min_time != right->min_time)
		return left->min_time < right->min_time ? -1 : 1;
	return left->number - right->number;
}

static int
newest_first(const void *a, const void *b)
{
	const CedPart *left = *(CedPart *const *) a;
	const CedPart *right = *(CedPart *const *) b;

	if (left->max_time != right->max_time)
		return left->max_time > right->max_time ? -1 : 1;
	return left->number - right->number;
}

static bool
begin_part(const CedQueue *queue, const CedPart *part, int chunks)
{
	uint32 untouched = 0;

	return queue->nallocated == NULL ||
		   pg_atomic_compare_exchange_u32(&queue->nallocated[part->number], &untouched, 1 + chunks);
}

static bool
is_ruled_out(const CedQueue *queue, const CedPart *part)
{
	return ced_scan_judge_times(queue->scan, part->min_time, part->max_time) == CED_NONE;
}

CedQueue *
ced_queue_create(CedScan *scan, CedPart *parts, int nparts, pg_atomic_uint32 *nallocated)
{
	CedQueue *queue = palloc0(sizeof(CedQueue));
	const Ced__Limit *limit = scan->spec->limit;

	queue->scan = scan;
	queue->nallocated = nallocated;
	queue->parts = palloc(nparts * sizeof(CedPart *));
	for (CedPart *part = parts; part < parts + nparts; part++)
	{
		part->nchunks = (int) CED_PIECES(part->nrows, part->chunk_rows);
		part->earliest = part->min_time;
		part->cached = part->begun = part->foreign = false;
		part->assigned = part->finished = part->settled = 0;
		if (!is_ruled_out(queue, part))
		{
			queue->parts[queue->nparts++] = part;
			queue->total += part->nchunks;
		}
		else if (begin_part(queue, part, part->nchunks))
			queue->skipped += part->nchunks;
	}
	queue->unassigned = queue->total;
	qsort(queue->parts, queue->nparts, sizeof(CedPart *),
		  limit != NULL && limit->newest_first ? newest_first : oldest_first);
	return queue;
}

static void
count_unassigned(CedQueue *queue, const CedPart *part, int chunks)
{
	queue->unassigned += chunks;
	if (part->cached)
		queue->cached += chunks;
	Assert(queue->unassigned >= 0 && queue->unassigned <= queue->total);
}

static bool
suits(const CedPart *part, CedWanted wanted)
{
	return wanted == CED_ANY_CHUNK || part->cached == (wanted == CED_CACHED_CHUNKS);
}

/* Takes the part's steps below "end" out of this process's work. */
static void
pass_over(CedQueue *queue, CedPart *part, int end)
{
	count_unassigned(queue, part, part->assigned - end);
	part->finished += end - part->assigned;
	if (part->settled == part->assigned)
		part->settled = end;
	part->assigned = end;
}

/* Another process may have taken the part, or a limit may have been reached without it. */
static bool
has_chunks(CedQueue *queue, CedPart *part)
{
	if (!part->begun)
	{
		int skipped = queue->scan->limit != NULL && is_ruled_out(queue, part) ? part->nchunks : 0;

		part->begun = true;
		part->foreign = !begin_part(queue, part, skipped);
		pass_over(queue, part, part->foreign ? part->nchunks : skipped);
		queue->skipped += part->foreign ? 0 : skipped;
	}
	return part->assigned < part->nchunks;
}

/* Reopens a part that another process is still reading, unless that may ask the cloud for it. */
static CedPart *
help_with_part(CedQueue *queue)
{
	for (int i = queue->nparts - 1; i >= 0; i--)
	{
		CedPart *part = queue->parts[i];
		int taken;

		if (!part->foreign || part->cached || part->is_cold)
			continue;
		part->foreign = false;
		taken = (int) pg_atomic_read_u32(&queue->nallocated[part->number]) - 1;
		if (taken >= part->nchunks)
			continue;
		part->assigned = part->finished = part->settled = taken;
		count_unassigned(queue, part, part->nchunks - taken);
		queue->next_any = queue->next_miss = queue->next_hit = queue->first_unfinished = 0;
		return part;
	}
	return NULL;
}

/* The edge stays with its segment, and the cloud avoids that one: opening takes time. */
static CedPart *
find_part(CedQueue *queue, CedWanted wanted)
{
	CedPart *current = queue->edge_part;
	int *next = wanted == CED_ANY_CHUNK		   ? &queue->next_any
				: wanted == CED_UNCACHED_CHUNK ? &queue->next_miss
											   : &queue->next_hit;

	if (current != NULL && !(suits(current, wanted) && has_chunks(queue, current)))
		current = NULL;
	if (current != NULL && wanted != CED_CACHED_CHUNKS)
		return current;
	for (int i = *next; i < queue->nparts; i++)
	{
		CedPart *part = queue->parts[i];

		if (part == current)
			continue;
		if (suits(part, wanted) && has_chunks(queue, part))
			return part;
		if (i == *next)
			++*next;
	}
	return current;
}

static bool
take_returned(CedQueue *queue, CedWanted wanted, int max, CedRange *range)
{
	ListCell *cell;

	foreach(cell, queue->returned)
	{
		CedRange *returned = lfirst(cell);

		if (!suits(returned->part, wanted))
			continue;
		*range = *returned;
		range->end = returned->first = Min(range->end, range->first + max);
		if (returned->first == returned->end)
		{
			queue->returned = list_delete_cell(queue->returned, cell);
			pfree(returned);
		}
		return true;
	}
	return false;
}

static bool
take_new(CedQueue *queue, CedWanted wanted, int max, CedRange *range)
{
	do
	{
		CedPart *part = find_part(queue, wanted);

		if (part == NULL && wanted == CED_ANY_CHUNK && queue->nallocated != NULL)
			part = help_with_part(queue);
		if (part == NULL)
			return false;
		if (queue->nallocated != NULL)
		{
			int taken = (int) pg_atomic_fetch_add_u32(&queue->nallocated[part->number], max) - 1;

			pass_over(queue, part, Min(taken, part->nchunks));
		}
		*range = (CedRange){part, part->assigned, Min(part->nchunks, part->assigned + max)};
		part->assigned = range->end;
	} while (range->first == range->end);
	return true;
}

bool
ced_queue_take(CedQueue *queue, CedWanted wanted, int max, CedRange *range)
{
	if (!take_returned(queue, wanted, max, range) && !take_new(queue, wanted, max, range))
		return false;
	Assert(range->first < range->end && range->end <= range->part->assigned);
	count_unassigned(queue, range->part, range->first - range->end);
	if (wanted != CED_CACHED_CHUNKS)
		queue->edge_part = range->part;
	return true;
}

void
ced_queue_give_back(CedQueue *queue, CedRange range)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(queue));

	Assert(range.first >= range.part->settled && range.end <= range.part->assigned);
	if (range.first < range.end)
	{
		queue->returned =
			lappend(queue->returned, memcpy(palloc(sizeof(range)), &range, sizeof(range)));
		count_unassigned(queue, range.part, range.end - range.first);
	}
	MemoryContextSwitchTo(caller);
}

void
ced_queue_finish(CedQueue *queue, CedRange range, int64 earliest)
{
	CedPart *part = range.part;

	part->finished += range.end - range.first;
	Assert(range.first >= part->settled && part->finished <= part->assigned);
	if (range.first == part->settled && range.end > range.first)
	{
		part->settled = range.end;
		part->earliest = Max(part->earliest, earliest);
	}
}

void
ced_queue_set_cached(CedQueue *queue, CedPart *part, bool cached)
{
	int chunks = part->nchunks - part->assigned;

	if (part->cached == cached)
		return;
	foreach_ptr(const CedRange, returned, queue->returned)
		chunks += returned->part == part ? returned->end - returned->first : 0;
	part->cached = cached;
	queue->cached += cached ? chunks : -chunks;
	queue->next_miss = queue->next_hit = 0;
}

int64
ced_queue_watermark(CedQueue *queue)
{
	int64 watermark = PG_INT64_MAX;

	for (int i = queue->first_unfinished;
		 i < queue->nparts && queue->parts[i]->min_time < watermark; i++)
	{
		const CedPart *part = queue->parts[i];

		if (part->finished < part->nchunks)
			watermark = Min(watermark, part->earliest);
		else if (i == queue->first_unfinished)
			queue->first_unfinished++;
	}
	return watermark;
}
