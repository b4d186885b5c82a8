/*
 * ordered.c
 *		Cuts an order into slices that fit into memory, and sorts each.
 *
 * A slice is all the rows between two places: some whole series, or a stretch of
 * time in one.  (An order by time alone has a single series.)  It is read by an
 * ordinary collaborative scan, so neither overlapping segments nor the tier can
 * disturb the order.  The next slice starts right after it.
 *
 * A slice's end is a guess.  Whenever more rows arrive than were wanted, the end
 * is drawn in, and the rows beyond it are left for a later slice.  A slice of one
 * place cannot shrink, but its rows need no sorting and are passed on as they come.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "collab/ordered.h"
#include "collab/row_buffer.h"
#include "engine/filter.h"

/* Each slice may be this many times the one before. */
#define GROWTH 8

/* A guess aims at this share of the rows, so that few slices need cutting. */
#define AIM 0.8

#define MIN_SLICE_ROWS 16

/* Holds the specs and scans of a slice without a call of malloc(). */
#define SLICE_BLOCK_SIZE ((Size) 16 * 1024)

struct CedOrdered
{
	CedHost *host;
	CedOrder order;
	CedRowBuffer *buffer;
	CedVector **series_vectors;
	MemoryContext slice_context;

	/* The pass */
	const Ced__ScanSpec *spec;
	CedPartSet *parts;
	CedRanking *ranking; /* NULL for an order by time alone */
	uint32 nseries;
	int64 first_time; /* of any series, as places have it */
	int64 last_time;
	int64 returned;

	/* What the slices so far suggest for the next */
	uint32 target;		   /* rows */
	double width;		   /* of time; 0 leaves it to the engine's limit */
	double selectivity;	   /* the share of a series' stored rows that match */
	int64 returned_before; /* the series that "from" is in */

	/* The slice, from and to these places inclusive */
	CedPlace from;
	CedPlace to;
	CedSlice *slice;
	CedCollab *collab; /* NULL between slices */
	uint32 crowded_at; /* rows in the buffer */
};

static size_t
memory_limit(void)
{
	return (size_t) work_mem * 1024;
}

uint32
ced_ordered_slice_rows(size_t row_size)
{
	return (uint32) Min(Max(memory_limit() / 2 / row_size, MIN_SLICE_ROWS), CED_MAX_LIMIT);
}

CedOrdered *
ced_ordered_create(CedHost *host, const CedOrder *order, const Ced__ScanSpec *spec)
{
	CedOrdered *o = palloc0(sizeof(CedOrdered));

	Assert(order->nseries_keys > 0 || order->time_output >= 0);
	o->host = host;
	o->order = *order;
	o->buffer = ced_row_buffer_create(spec);
	o->series_vectors = palloc(order->nseries_keys * sizeof(CedVector *));
	o->slice_context = AllocSetContextCreate(CurrentMemoryContext, "ced slice", 0, SLICE_BLOCK_SIZE,
											 ALLOCSET_DEFAULT_MAXSIZE);
	return o;
}

static inline bool
by_time(const CedOrdered *o)
{
	return o->order.time_output >= 0;
}

/* Turns the ends of a stretch of time into those of its places, or back. */
static void
flip_times(const CedOrdered *o, int64 first, int64 last, int64 *low, int64 *high)
{
	*low = o->order.newest_first ? ~last : first;
	*high = o->order.newest_first ? ~first : last;
}

void
ced_ordered_begin(CedOrdered *o, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	const Ced__Limit *limit = spec->limit;
	int64 low;
	int64 high;

	Assert(o->collab == NULL && o->buffer->count == 0);
	Assert(limit == NULL ||
		   (o->order.nseries_keys == 0 && limit->n_series == 0 && limit->n_key == 0 &&
			(limit->newest_first != 0) == o->order.newest_first));
	o->spec = spec;
	o->parts = parts;
	ced_part_set_times(parts, spec, &low, &high);
	o->nseries = low <= high;
	if (o->nseries > 0 && o->order.nseries_keys > 0)
	{
		ced_part_set_expect_rereading(parts);
		o->ranking = ced_ranking_create(spec, parts, o->order.series_keys, o->order.nseries_keys);
		o->nseries = o->ranking->count;
	}
	o->first_time = o->last_time = 0;
	if (by_time(o))
		flip_times(o, low, high, &o->first_time, &o->last_time);
	o->from = (CedPlace){.time = o->first_time};
	o->returned = o->returned_before = 0;
	o->target = Min(limit != NULL ? limit->count : o->order.first_rows,
					ced_ordered_slice_rows(ced_row_buffer_row_size((int) spec->n_outputs)));
	o->width = 0;
	o->selectivity = 1;
}

static inline int64
stored_rows(const CedOrdered *o, uint32 rank)
{
	return o->ranking->rows[o->ranking->numbers[rank]];
}

static CedPlace
guess_end(const CedOrdered *o)
{
	CedPlace to = {.series = o->from.series, .time = o->last_time};
	double room = o->target / o->selectivity;

	if (o->width >= 1 && o->width < (double) o->last_time - (double) o->from.time)
		to.time = (int64) Min(o->from.time + (int128) o->width - 1, o->last_time);
	if (o->ranking == NULL || o->from.time > o->first_time || to.time < o->last_time)
		return to;
	for (room -= (double) stored_rows(o, to.series);
		 to.series + 1 < o->nseries && to.series - o->from.series + 1 < CED_MAX_LIST; to.series++)
	{
		room -= (double) stored_rows(o, to.series + 1);
		if (room < 0)
			break;
	}
	return to;
}

/* Tells the slice's scan, which may be running, of a new end. */
static void
set_end(CedOrdered *o, CedPlace to)
{
	Assert(!ced_place_is_after(o->from, to));
	o->to = to;
	if (by_time(o) && to.series == o->from.series)
		flip_times(o, o->from.time, to.time, &o->slice->times[0], &o->slice->times[1]);
}

/* In one series, the engine itself can find how far the target's rows reach. */
static Ced__Limit *
make_limit(const CedOrdered *o)
{
	const Ced__Limit *whole = o->spec->limit;
	Ced__Limit *limit = palloc(sizeof(Ced__Limit));

	ced__limit__init(limit);
	limit->count = o->target;
	limit->newest_first = o->order.newest_first;
	limit->keep_ties = whole == NULL || whole->keep_ties || o->returned + o->target < whole->count;
	return limit;
}

static bool
begin_slice(CedOrdered *o)
{
	const Ced__Limit *limit = o->spec->limit;

	if (o->from.series >= o->nseries || (limit != NULL && o->returned >= limit->count))
		return false;
	if (o->from.time > o->first_time)
		ced_part_set_expect_rereading(o->parts);
	o->slice = ced_slice_create(o->spec, PG_INT64_MIN, PG_INT64_MAX, o->order.nseries_keys);
	set_end(o, guess_end(o));
	if (o->ranking != NULL)
		ced_ranking_restrict(o->ranking, o->from.series, o->to.series, o->slice);
	o->slice->spec.limit = by_time(o) && o->to.series == o->from.series ? make_limit(o) : NULL;
	o->crowded_at = 2 * o->target + CED_PAGE_ROWS;
	o->collab =
		ced_collab_create(o->host, ced_slice_finish(o->slice, o->spec), o->parts, NULL, false);
	return true;
}

/* Drops the rows of other series than the slice's, and ranks the rest. */
static void
rank_rows(CedOrdered *o, const CedBlock *block, CedRows *rows, uint32 *ranks)
{
	CedVector **vectors = o->series_vectors;
	int nrows = block->vectors[0]->nrows;

	for (int i = 0; i < o->order.nseries_keys; i++)
		vectors[i] = block->vectors[o->order.series_keys[i].output];
	for (int row = ced_rows_next(rows, 0); row < nrows; row = ced_rows_next(rows, row))
	{
		uint32 rank = ced_ranking_find(o->ranking, vectors, row);
		int end = ced_census_run_end(o->ranking->census, vectors, rows, row, nrows);

		if (rank >= o->from.series && rank <= o->to.series)
			for (; row < end; row++)
				ranks[row] = rank;
		else
			for (; row < end; row++)
				ced_bit_clear(rows->words, row);
	}
}

static void
collect(CedOrdered *o, const CedBlock *block)
{
	CedVector *times = by_time(o) ? block->vectors[o->order.time_output] : NULL;
	int64 flip = o->order.newest_first ? -1 : 0;
	uint32 ranks[CED_PAGE_ROWS];
	CedRows rows = block->rows;
	CedPlace *place;

	/* The engine may have judged these rows before the end was drawn in. */
	if (times != NULL)
		ced_filter_range(times, o->slice->times[0], o->slice->times[1], &rows);
	if (o->ranking != NULL)
		rank_rows(o, block, &rows, ranks);
	place = ced_row_buffer_add(o->buffer, block->vectors, &rows,
							   ced_kernels->count(&rows, 0, block->vectors[0]->nrows));
	ced_foreach_row(row, &rows)
	{
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): rank_rows() has set it */
		place->series = o->ranking != NULL ? ranks[row] : 0;
		place++->time = times != NULL ? ced_vector_integer(times, row) ^ flip : 0;
	}
}

static void
cut(CedOrdered *o, CedPlace to)
{
	Assert(!ced_place_is_after(to, o->to));
	set_end(o, to);
	ced_row_buffer_cut(o->buffer, to);
}

/* Past the target's last row and its ties, the engine's limit may have left rows out. */
static void
sort_and_apply_limit(CedOrdered *o)
{
	ced_row_buffer_sort(o->buffer);
	if (o->slice->spec.limit != NULL && o->buffer->count >= o->target)
		cut(o, o->buffer->places[o->target - 1]);
}

static bool
is_too_large(const CedOrdered *o, size_t bytes)
{
	return o->buffer->count > MIN_SLICE_ROWS &&
		   (ced_row_buffer_memory(o->buffer) > bytes || o->buffer->count > 4 * CED_MAX_LIMIT);
}

/* Ends the slice before its middle row.  If that is at the start, only its ties remain. */
static void
halve(CedOrdered *o)
{
	CedPlace middle = o->buffer->places[o->buffer->count / 2];

	if (middle.series > o->from.series)
		cut(o, (CedPlace){.series = middle.series - 1, .time = o->last_time});
	else
		cut(o, (CedPlace){.series = middle.series,
						  .time = middle.time - (middle.time > o->from.time)});
	ced_row_buffer_pack(o->buffer);
}

static void
make_room(CedOrdered *o)
{
	sort_and_apply_limit(o);
	if (o->buffer->count < o->buffer->batch->nrows)
		ced_row_buffer_pack(o->buffer);
	if (is_too_large(o, memory_limit() / 4 * 3))
		halve(o);
	o->crowded_at = Max(o->crowded_at, 2 * o->buffer->count);
}

/* Learns from a finished slice, whose rows are sorted. */
static void
adapt(CedOrdered *o)
{
	const CedRowBuffer *buffer = o->buffer;
	int64 start = buffer->count > 0 ? buffer->places[0].time : o->to.time;
	double stored = 0;

	if (buffer->count > 0)
		o->target = Min(o->target * GROWTH, ced_ordered_slice_rows(ced_row_buffer_memory(buffer) /
																   buffer->batch->nrows));
	o->width = 0;
	if (o->to.time < o->last_time && o->to.time > start && o->target > CED_PAGE_ROWS)
		o->width = ((double) o->to.time - (double) start) * AIM * o->target / buffer->count;
	if (o->to.time < o->last_time || o->ranking == NULL)
		return;
	for (uint32 rank = o->from.series; rank <= o->to.series; rank++)
		stored += (double) stored_rows(o, rank);
	o->selectivity = Max((double) (o->returned - o->returned_before) / stored,
						 Max(o->selectivity / GROWTH, 1e-12));
	o->returned_before = o->returned;
}

static void
close_slice(CedOrdered *o)
{
	ced_collab_end(o->collab);
	o->collab = NULL;
	MemoryContextReset(o->slice_context);
}

/* Reads the rest of the slice, or if it is a single place as much as fits. */
static void
fill(CedOrdered *o)
{
	const CedBlock *block;

	while ((block = ced_collab_next_block(o->collab)) != NULL)
	{
		collect(o, block);
		if (o->buffer->count < o->crowded_at && !is_too_large(o, memory_limit()))
			continue;
		if (ced_place_is_after(o->to, o->from))
			make_room(o);
		if (!ced_place_is_after(o->to, o->from))
		{
			o->returned += o->buffer->count;
			return;
		}
	}
	sort_and_apply_limit(o);
	o->returned += o->buffer->count;
	adapt(o);
	if (o->to.time < o->last_time)
		o->from = (CedPlace){.series = o->to.series, .time = o->to.time + 1};
	else
		o->from = (CedPlace){.series = o->to.series + 1, .time = o->first_time};
	close_slice(o);
}

const CedBlock *
ced_ordered_next_block(CedOrdered *o)
{
	MemoryContext caller = CurrentMemoryContext;
	const CedBlock *block;

	while ((block = ced_row_buffer_next(o->buffer)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		ced_row_buffer_clear(o->buffer);
		MemoryContextSwitchTo(o->slice_context);
		if (o->collab == NULL && !begin_slice(o))
			break;
		fill(o);
	}
	MemoryContextSwitchTo(caller);
	return block;
}

void
ced_ordered_end(CedOrdered *o)
{
	if (o->collab != NULL)
		close_slice(o);
	ced_row_buffer_clear(o->buffer);
	o->ranking = NULL;
}
