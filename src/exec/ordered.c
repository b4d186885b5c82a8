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
#include "utils/typcache.h"

#include "engine/filter.h"
#include "engine/series_map.h"
#include "exec/row_buffer.h"
#include "exec/slice.h"

/* Each slice may be this many times the one before. */
#define GROWTH 8

/* A guess aims at this share of the rows, so that few slices need cutting. */
#define AIM 0.8

#define MIN_SLICE_ROWS 16

/* Holds the specs and scans of a slice without a call of malloc(). */
#define SLICE_BLOCK_SIZE ((Size) 16 * 1024)

typedef struct Ordered
{
	CedOperator op; /* its input is open during each slice */
	const CedSortKey *keys;
	int nseries_keys;		 /* any further key is the time */
	SortSupport comparisons; /* for those */
	int time_output;		 /* or -1 */
	bool newest_first;
	uint32 first_rows;
	CedRowBuffer *buffer;
	MemoryContext slice_context;

	/* The pass */
	int64 first_time; /* of any series, as places have it */
	int64 last_time;
	int64 returned;

	/*
	 * Its series.  PostgreSQL's own comparisons rank them, once and on the edge, so no collation
	 * or enum matters to the engine or the cloud.  Values of their keys must be equal only if
	 * their stored forms are.
	 */
	CedSeriesMap *map; /* NULL for an order by time alone */
	uint32 nseries;
	uint32 *numbers;	   /* the map's, by rank */
	uint32 *ranks;		   /* by number, like the next two */
	int64 *rows;		   /* stored, whether or not they match */
	NullableDatum *values; /* of each key, while they are sorted */

	/* What the slices so far suggest for the next */
	uint32 target;		   /* rows */
	double width;		   /* of time; 0 leaves it to the engine's limit */
	double selectivity;	   /* the share of a series' stored rows that match */
	int64 returned_before; /* the series that "from" is in */

	/* The slice, from and to these places inclusive */
	CedPlace from;
	CedPlace to;
	CedSlice *slice;
	uint32 crowded_at; /* rows in the buffer */
} Ordered;

static void
count_rows(Ordered *o, uint32 number, uint32 rows)
{
	Assert(number <= o->nseries);
	if (number == o->nseries)
	{
		/* The array doubles whenever the count reaches a power of 2. */
		if ((number & (number - 1)) == 0)
			o->rows = repalloc_huge(o->rows, Max(2 * (size_t) number, 1) * sizeof(int64));
		o->rows[o->nseries++] = 0;
	}
	o->rows[number] += rows;
}

/* A segment without an index for these columns is small, or older than the series_columns. */
static void
count_segment(Ordered *o, CedScan *scan)
{
	CedSeriesMap *map = o->map;
	int end;

	ced_series_map_read_index(map, scan);
	for (uint32 run = 0; run < map->nruns; run++)
		count_rows(o, map->run_series[run],
				   map->run_ends[run] - (run > 0 ? map->run_ends[run - 1] : 0));
	for (int step = 0; map->nruns == 0 && step < scan->segment->nchunks; step++)
		for (ced_scan_enter_chunk(scan, step); ced_scan_next_page(scan);)
			for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
				 row = ced_rows_next(&scan->keep, end))
			{
				uint32 number = ced_series_map_run(map, scan, &scan->keep, row, &end);

				count_rows(o, number, end - row);
			}
}

static int
compare_series(const void *a, const void *b, void *arg)
{
	const Ordered *o = arg;
	const NullableDatum *left = o->values + (size_t) * (const uint32 *) a * o->nseries_keys;
	const NullableDatum *right = o->values + (size_t) * (const uint32 *) b * o->nseries_keys;
	int order = 0;

	for (int i = 0; order == 0 && i < o->nseries_keys; i++)
		order = ApplySortComparator(left[i].value, left[i].isnull, right[i].value, right[i].isnull,
									&o->comparisons[i]);
	return order;
}

static void
sort_series(Ordered *o)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced ranking", ALLOCSET_DEFAULT_SIZES));
	NullableDatum *value = o->values = MemoryContextAllocHuge(
		CurrentMemoryContext, (size_t) o->nseries * o->nseries_keys * sizeof(NullableDatum));

	for (uint32 number = 0; number < o->nseries; number++)
	{
		const bytea *key = ced_dictionary_entry(&o->map->keys.dictionary, number);
		CedCursor in = {VARDATA(key), ced_entry_length(key), "a series"};

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < o->nseries_keys; i++, value++)
		{
			CedCodec *codec = o->keys[i].codec;
			CedKeyPart part;

			ced_key_read(&in, codec->kind, &part);
			*value = (NullableDatum){0, part.isnull};
			if (!part.isnull)
				value->value = codec->kind == CED_BYTES
								   ? ced_bytes_datum(codec, part.bytes, part.length)
								   : ced_codec_datum(codec, part.number);
		}
		o->numbers[number] = number;
	}
	qsort_interruptible(o->numbers, o->nseries, sizeof(uint32), compare_series, o);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* Finds every series with a row that the spec selects, and others. */
static void
rank_series(Ordered *o, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	uint32 *columns = palloc(o->nseries_keys * sizeof(uint32));
	CedPartRange range = ced_part_set_find(parts, spec);
	CedScan *scan = ced_scan_create(spec);

	Assert(spec->limit == NULL);
	for (int i = 0; i < o->nseries_keys; i++)
		columns[i] = spec->outputs[o->keys[i].column];
	o->map = ced_series_map_create(columns, o->nseries_keys, SIZE_MAX);
	o->nseries = 0;
	o->rows = palloc(0);
	ced_part_set_expect_rereading(parts);
	for (const CedPart *part = range.first; part < range.end; part++)
		if (ced_scan_judge_times(scan, part->min_time, part->max_time) != CED_NONE)
		{
			ced_part_set_bind(parts, scan, part);
			count_segment(o, scan);
			ced_part_set_release(parts, scan);
		}
	o->numbers = palloc(o->nseries * sizeof(uint32));
	o->ranks = palloc(o->nseries * sizeof(uint32));
	sort_series(o);
	for (uint32 rank = 0; rank < o->nseries; rank++)
		o->ranks[o->numbers[rank]] = rank;
}

static void
restrict_series(const Ordered *o, uint32 first, uint32 last)
{
	const CedSeriesMap *map = o->map;
	List *keys = NIL;

	Assert(first <= last && last < o->nseries);
	for (uint32 rank = first; rank <= last; rank++)
	{
		const bytea *key = ced_dictionary_entry(&map->keys.dictionary, o->numbers[rank]);

		keys = ced_slice_add_key(keys, VARDATA(key), ced_entry_length(key));
	}
	for (int i = 0; i < map->ncolumns; i++)
		ced_slice_restrict(o->slice, map->columns[i], keys);
}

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

static inline bool
by_time(const Ordered *o)
{
	return o->time_output >= 0;
}

/* Turns the ends of a stretch of time into those of its places, or back. */
static void
flip_times(const Ordered *o, int64 first, int64 last, int64 *low, int64 *high)
{
	*low = o->newest_first ? ~last : first;
	*high = o->newest_first ? ~first : last;
}

static void
ordered_open(CedOperator *op)
{
	Ordered *o = (Ordered *) op;
	const Ced__ScanSpec *spec = op->spec;
	const Ced__Limit *limit = spec->limit;
	int64 low;
	int64 high;

	if (o->buffer == NULL)
	{
		MemoryContextSwitchTo(GetMemoryChunkContext(o));
		o->buffer = ced_row_buffer_create(spec);
		o->buffer->out.order = o->keys;
		o->buffer->out.norder = o->nseries_keys + by_time(o);
		MemoryContextSwitchTo(op->context);
	}
	Assert(!spec->grouped && o->buffer->count == 0);
	Assert(limit == NULL || (o->nseries_keys == 0 && limit->n_series == 0 && limit->n_key == 0 &&
							 (limit->newest_first != 0) == o->newest_first));
	ced_part_set_times(op->parts, spec, &low, &high);
	o->nseries = low <= high;
	if (o->nseries > 0 && o->nseries_keys > 0)
		rank_series(o, spec, op->parts);
	o->first_time = o->last_time = 0;
	if (by_time(o))
		flip_times(o, low, high, &o->first_time, &o->last_time);
	o->from = (CedPlace){.time = o->first_time};
	o->returned = o->returned_before = 0;
	o->target = Min(limit != NULL ? limit->count : o->first_rows,
					ced_ordered_slice_rows(ced_row_buffer_row_size((int) spec->n_outputs)));
	o->width = 0;
	o->selectivity = 1;
}

static CedPlace
guess_end(const Ordered *o)
{
	CedPlace to = {.series = o->from.series, .time = o->last_time};
	double room = o->target / o->selectivity;

	if (o->width >= 1 && o->width < (double) o->last_time - (double) o->from.time)
		to.time = (int64) Min(o->from.time + (int128) o->width - 1, o->last_time);
	if (o->map == NULL || o->from.time > o->first_time || to.time < o->last_time)
		return to;
	for (room -= (double) o->rows[o->numbers[to.series]];
		 to.series + 1 < o->nseries && to.series - o->from.series + 1 < CED_MAX_LIST; to.series++)
	{
		room -= (double) o->rows[o->numbers[to.series + 1]];
		if (room < 0)
			break;
	}
	return to;
}

/* Tells the slice's scan, which may be running, of a new end. */
static void
set_end(Ordered *o, CedPlace to)
{
	Assert(!ced_place_is_after(o->from, to));
	o->to = to;
	if (by_time(o) && to.series == o->from.series)
		flip_times(o, o->from.time, to.time, &o->slice->times[0], &o->slice->times[1]);
}

/* In one series, the engine itself can find how far the target's rows reach. */
static Ced__Limit *
make_limit(const Ordered *o)
{
	const Ced__Limit *whole = o->op.spec->limit;
	Ced__Limit *limit = palloc(sizeof(Ced__Limit));

	ced__limit__init(limit);
	limit->count = o->target;
	limit->newest_first = o->newest_first;
	limit->keep_ties = whole == NULL || whole->keep_ties || o->returned + o->target < whole->count;
	return limit;
}

static bool
begin_slice(Ordered *o)
{
	const Ced__Limit *limit = o->op.spec->limit;

	if (o->from.series >= o->nseries || (limit != NULL && o->returned >= limit->count))
		return false;
	if (o->from.time > o->first_time)
		ced_part_set_expect_rereading(o->op.parts);
	o->slice = ced_slice_create(o->op.spec, o->nseries_keys);
	ced_slice_restrict_time(o->slice, PG_INT64_MIN, PG_INT64_MAX);
	set_end(o, guess_end(o));
	if (o->map != NULL)
		restrict_series(o, o->from.series, o->to.series);
	o->slice->spec.limit = by_time(o) && o->to.series == o->from.series ? make_limit(o) : NULL;
	o->crowded_at = 2 * o->target + CED_PAGE_ROWS;
	ced_operator_open(o->op.input, ced_slice_finish(o->slice), o->op.parts);
	return true;
}

/* Drops the rows of other series than the slice's, and ranks the rest. */
static void
rank_rows(Ordered *o, const CedExecBatch *batch, CedRows *rows, uint32 *ranks)
{
	int nrows = batch->vectors[0]->nrows;

	for (int i = 0; i < o->nseries_keys; i++)
		o->map->vectors[i] = batch->vectors[o->keys[i].column];
	for (int row = ced_rows_next(rows, 0); row < nrows; row = ced_rows_next(rows, row))
	{
		int end;
		uint32 number = ced_series_map_run(o->map, NULL, rows, row, &end);
		uint32 rank = number < o->nseries ? o->ranks[number] : CED_NO_SERIES;

		if (rank >= o->from.series && rank <= o->to.series)
			for (; row < end; row++)
				ranks[row] = rank;
		else
			for (; row < end; row++)
				ced_bit_clear(rows->words, row);
	}
}

static void
collect(Ordered *o, const CedExecBatch *batch)
{
	CedVector *times = by_time(o) ? batch->vectors[o->time_output] : NULL;
	int64 flip = o->newest_first ? -1 : 0;
	uint32 ranks[CED_PAGE_ROWS];
	CedRows rows = batch->rows;
	CedPlace *place;

	/* The engine may have judged these rows before the end was drawn in. */
	if (times != NULL)
		ced_filter_range(times, o->slice->times[0], o->slice->times[1], &rows);
	if (o->map != NULL)
		rank_rows(o, batch, &rows, ranks);
	place = ced_row_buffer_add(o->buffer, batch->vectors, &rows,
							   ced_kernels->count(&rows, 0, batch->vectors[0]->nrows));
	ced_foreach_row(row, &rows)
	{
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): rank_rows() has set it */
		place->series = o->map != NULL ? ranks[row] : 0;
		place++->time = times != NULL ? ced_vector_integer(times, row) ^ flip : 0;
	}
}

static void
cut(Ordered *o, CedPlace to)
{
	Assert(!ced_place_is_after(to, o->to));
	set_end(o, to);
	ced_row_buffer_cut(o->buffer, to);
}

/* Past the target's last row and its ties, the engine's limit may have left rows out. */
static void
sort_and_apply_limit(Ordered *o)
{
	ced_row_buffer_sort(o->buffer);
	if (o->slice->spec.limit != NULL && o->buffer->count >= o->target)
		cut(o, o->buffer->places[o->target - 1]);
}

static bool
is_too_large(const Ordered *o, size_t bytes)
{
	return o->buffer->count > MIN_SLICE_ROWS &&
		   (ced_row_buffer_memory(o->buffer) > bytes || o->buffer->count > 4 * CED_MAX_LIMIT);
}

/* Ends the slice before its middle row.  If that is at the start, only its ties remain. */
static void
halve(Ordered *o)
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
make_room(Ordered *o)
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
adapt(Ordered *o)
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
	if (o->to.time < o->last_time || o->map == NULL)
		return;
	for (uint32 rank = o->from.series; rank <= o->to.series; rank++)
		stored += (double) o->rows[o->numbers[rank]];
	o->selectivity = Max((double) (o->returned - o->returned_before) / stored,
						 Max(o->selectivity / GROWTH, 1e-12));
	o->returned_before = o->returned;
}

/* Reads the rest of the slice, or if it is a single place as much as fits. */
static void
read_slice(Ordered *o)
{
	const CedExecBatch *batch;

	while ((batch = ced_operator_next(o->op.input)) != NULL)
	{
		collect(o, batch);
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
	ced_operator_close(o->op.input);
	MemoryContextReset(o->slice_context);
}

static const CedExecBatch *
ordered_next(CedOperator *op)
{
	Ordered *o = (Ordered *) op;
	const CedPlace *last;
	CedExecBatch *batch;

	while ((batch = ced_row_buffer_next(o->buffer)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		ced_row_buffer_clear(o->buffer);
		MemoryContextSwitchTo(o->slice_context);
		if (op->input->state == CED_OPERATOR_CLOSED && !begin_slice(o))
			return NULL;
		read_slice(o);
	}
	last = &o->buffer->places[o->buffer->returned - 1];
	Assert(!ced_place_is_after(last[1 - batch->count], *last));
	batch->constant = 0;
	for (int i = 0; i < o->nseries_keys && last[1 - batch->count].series == last->series; i++)
		batch->constant |= CED_OUTPUT_BIT(o->keys[i].column);
	return batch;
}

static void
ordered_close(CedOperator *op)
{
	Ordered *o = (Ordered *) op;

	MemoryContextReset(o->slice_context);
	ced_row_buffer_clear(o->buffer);
	o->map = NULL;
}

CedOperator *
ced_ordered_create(CedOperator *input, const CedSortKey *keys, int nkeys, uint32 first_rows)
{
	static const CedOperatorMethods methods = {ordered_open, ordered_next, ordered_close, NULL};
	Ordered *o = ced_operator_create(sizeof(Ordered), &methods, input);
	const CedSortKey *last = &keys[nkeys - 1];

	Assert(nkeys > 0);
	o->keys = keys;
	o->nseries_keys = nkeys - (last->codec == NULL);
	o->time_output = last->codec == NULL ? last->column : -1;
	o->newest_first = last->codec == NULL && last->descends;
	o->first_rows = first_rows;
	o->comparisons = palloc(o->nseries_keys * sizeof(SortSupportData));
	for (int i = 0; i < o->nseries_keys; i++)
	{
		const TypeCacheEntry *type =
			lookup_type_cache(keys[i].codec->base_type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		o->comparisons[i] = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
											  .ssup_collation = keys[i].collation,
											  .ssup_nulls_first = keys[i].nulls_first};
		PrepareSortSupportFromOrderingOp(keys[i].descends ? type->gt_opr : type->lt_opr,
										 &o->comparisons[i]);
	}
	o->slice_context = AllocSetContextCreate(CurrentMemoryContext, "ced slice", 0, SLICE_BLOCK_SIZE,
											 ALLOCSET_DEFAULT_MAXSIZE);
	return &o->op;
}
