/*
 * part_set.c
 *		Keeps a scan's parts in order of time, and some of their segments open.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/part_set.h"

/* This many stay open however large they are: a look-up often meets a few. */
#define ALWAYS_OPEN 4

/* With all its forms */
#define VECTOR_BYTES (CED_PAGE_ROWS * (sizeof(uint32) + sizeof(int64) + sizeof(double)))

typedef struct OpenSegment
{
	MemoryContext context;
	size_t memory; /* when it was last released */
	int number;
	uint32 serial; /* tells its pages from all others in the caches */
	CedSegment *segment;
	CedColumnReader **readers; /* by the spec's columns */
} OpenSegment;

struct CedPartSet
{
	MemoryContext context;
	CedHost *host;
	CedPart *parts;
	int nparts;
	int64 min_time;
	int64 max_time;

	/* By place in "parts" */
	bool newest_first;
	int64 *reach;		  /* the furthest end of any part up to here */
	int64 *chunks_before; /* with one more for the end */

	bool rereading;
	OpenSegment **by_number;
	List *open;
	size_t memory;
	uint32 evictions;

	const CedScan *bound;
	OpenSegment *last;
	uint32 opened;		  /* how often a segment has been */
	CedPageCache *caches; /* by the spec's columns */
	int vectors_left;	  /* for those */
};

/* A time that grows in the set's direction. */
static inline int64
along(const CedPartSet *set, int64 time)
{
	return set->newest_first ? ~time : time;
}

static inline int64
start_of(const CedPartSet *set, const CedPart *part)
{
	return set->newest_first ? ~part->max_time : part->min_time;
}

static int
compare_starts(const void *a, const void *b, void *set)
{
	int64 left = start_of(set, a);
	int64 right = start_of(set, b);

	if (left != right)
		return left < right ? -1 : 1;
	return ((const CedPart *) a)->number - ((const CedPart *) b)->number;
}

static void
arrange(CedPartSet *set, bool newest_first)
{
	int64 reach = PG_INT64_MIN;

	set->newest_first = newest_first;
	qsort_arg(set->parts, set->nparts, sizeof(CedPart), compare_starts, set);
	set->chunks_before[0] = 0;
	for (int i = 0; i < set->nparts; i++)
	{
		const CedPart *part = &set->parts[i];

		reach = set->reach[i] = Max(reach, newest_first ? ~part->min_time : part->max_time);
		set->chunks_before[i + 1] =
			set->chunks_before[i] + CED_PIECES(part->nrows, part->chunk_rows);
	}
}

CedPartSet *
ced_part_set_create(CedHost *host, CedPart *parts, int nparts)
{
	CedPartSet *set = palloc(sizeof(CedPartSet));

	*set = (CedPartSet){.context = CurrentMemoryContext,
						.host = host,
						.parts = parts,
						.nparts = nparts,
						.min_time = PG_INT64_MAX,
						.max_time = PG_INT64_MIN,
						.reach = palloc(nparts * sizeof(int64)),
						.chunks_before = palloc((nparts + 1) * sizeof(int64)),
						.by_number = palloc0(nparts * sizeof(OpenSegment *))};
	for (int i = 0; i < nparts; i++)
	{
		Assert(parts[i].number >= 0 && parts[i].number < nparts);
		set->min_time = Min(set->min_time, parts[i].min_time);
		set->max_time = Max(set->max_time, parts[i].max_time);
	}
	arrange(set, false);
	return set;
}

void
ced_part_set_expect_rereading(CedPartSet *set)
{
	if (!set->rereading)
		set->vectors_left = (int) ((size_t) work_mem * 1024 / VECTOR_BYTES);
	set->rereading = true;
}

CedPartRange
ced_part_set_all(const CedPartSet *set)
{
	return (CedPartRange){set->parts, set->parts + set->nparts};
}

void
ced_part_set_times(const CedPartSet *set, const Ced__ScanSpec *spec, int64 *low, int64 *high)
{
	ced_spec_time_bounds(spec, low, high);
	*low = Max(*low, set->min_time);
	*high = Min(*high, set->max_time);
}

int64
ced_part_set_count_chunks(const CedPartSet *set, CedPartRange range)
{
	return set->chunks_before[range.end - set->parts] -
		   set->chunks_before[range.first - set->parts];
}

/* The number of parts that end before "time", or with "by_start" start no later. */
static int
count_passed(const CedPartSet *set, int64 time, bool by_start)
{
	int low = 0;
	int high = set->nparts;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (by_start ? start_of(set, &set->parts[middle]) <= time : set->reach[middle] < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

CedPartRange
ced_part_set_find(CedPartSet *set, const Ced__ScanSpec *spec)
{
	int64 low;
	int64 high;
	int first;
	int end;

	Assert(set->bound == NULL);
	if (spec->limit != NULL && (spec->limit->newest_first != 0) != set->newest_first)
		arrange(set, !set->newest_first);
	ced_spec_time_bounds(spec, &low, &high);
	first = count_passed(set, along(set, set->newest_first ? high : low), false);
	end = low > high ? first : count_passed(set, along(set, set->newest_first ? low : high), true);
	return (CedPartRange){set->parts + first, set->parts + Max(first, end)};
}

/* Closing the least recently used would lose all of them to each sweep over more than fit. */
static void
make_room(CedPartSet *set)
{
	while (set->rereading
			   ? list_length(set->open) >= ALWAYS_OPEN && set->memory > get_hash_memory_limit()
			   : set->open != NIL)
	{
		int place = (int) (murmurhash32(set->evictions++) % list_length(set->open));
		OpenSegment *victim = list_nth(set->open, place);

		lfirst(list_nth_cell(set->open, place)) = llast(set->open);
		set->open = list_delete_last(set->open);
		set->by_number[victim->number] = NULL;
		set->memory -= victim->memory;
		MemoryContextDelete(victim->context);
	}
}

static OpenSegment *
open_segment(CedPartSet *set, const CedPart *part, const Ced__ScanSpec *spec)
{
	MemoryContext caller = MemoryContextSwitchTo(set->context);
	OpenSegment *open;

	make_room(set);
	MemoryContextSwitchTo(
		AllocSetContextCreate(set->context, "ced segment", ALLOCSET_DEFAULT_SIZES));
	open = palloc(sizeof(OpenSegment));
	*open = (OpenSegment){.context = CurrentMemoryContext,
						  .number = part->number,
						  .serial = ++set->opened,
						  .readers = palloc0(spec->n_columns * sizeof(CedColumnReader *))};
	open->segment = ced_segment_open(set->host->open(set->host, part), part->checksum);
	ced_segment_expect_shape(open->segment, part->nrows, part->chunk_rows);

	MemoryContextSwitchTo(set->context);
	set->open = lappend(set->open, open);
	set->by_number[part->number] = open;
	if (set->caches == NULL)
		set->caches = palloc0(spec->n_columns * sizeof(CedPageCache));
	MemoryContextSwitchTo(caller);
	return open;
}

void
ced_part_set_bind(CedPartSet *set, CedScan *scan, const CedPart *part)
{
	const Ced__ScanSpec *spec = scan->spec;
	OpenSegment *open = set->by_number[part->number];

	Assert(set->bound == NULL);
	if (open == NULL)
		open = open_segment(set, part, spec);
	ced_scan_bind(scan, open->segment, part->column_map, part->deleted);
	for (size_t i = 0; i < spec->n_columns; i++)
	{
		if (part->fills != NULL)
			ced_scan_set_fill(scan, i, part->fills[i]);
		set->caches[i].context = set->context;
		set->caches[i].vectors_left = &set->vectors_left;
		set->caches[i].reader_number = open->serial;
		scan->columns[i].cache = &set->caches[i];
		if (open->readers[i] != NULL)
			scan->columns[i].reader = open->readers[i];
	}
	set->bound = scan;
	set->last = open;
}

void
ced_part_set_release(CedPartSet *set, const CedScan *scan)
{
	OpenSegment *open = set->last;

	Assert(set->bound == scan);
	for (size_t i = 0; i < scan->spec->n_columns; i++)
		open->readers[i] = scan->columns[i].reader;
	set->memory -= open->memory;
	open->memory = MemoryContextMemAllocated(open->context, true);
	set->memory += open->memory;
	set->bound = NULL;
}
