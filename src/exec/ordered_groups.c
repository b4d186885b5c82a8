/*
 * ordered_groups.c
 *		Aggregates a few windows at a time, and sorts their groups.
 *
 * Time is cut between windows, into slices that grow as the reader asks for more.
 * Each is an ordinary collaborative scan, and holds the whole of its groups.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/row_buffer.h"
#include "exec/slice.h"

/* Each slice spans this many times the windows of the one before. */
#define GROWTH 8

/* Small beside the least work_mem */
#define MAX_RUN_BYTES 4096

/* Keeps the strings of records far below the limit of an allocation. */
#define MAX_MEMORY_KB (256 * 1024)

typedef struct OrderedGroups
{
	CedOperator op;
	uint32 first_windows;
	bool newest_first;
	CedRecord *record;
	CedWindow window;

	/* The times that are left for later slices, unless "ended" */
	int64 low;
	int64 high;
	bool ended;
	int128 span; /* of the next slice */

	/* The slice */
	int64 slices; /* so far */
	MemoryContext context;
	bool was_empty;
	StringInfoData records; /* not yet sorted, each after its length */
	StringInfoData places;	/* their labels, and where they start */
	StringInfoData run;		/* sorted ones */
} OrderedGroups;

static void
ordered_groups_open(CedOperator *op)
{
	OrderedGroups *o = (OrderedGroups *) op;
	const Ced__Window *window = op->spec->keys[op->batch.order->column]->window;

	Assert(op->spec->grouped && window != NULL && !o->op.sorter.is_sorted);
	o->record = ced_record_create(op->spec, NULL);
	o->context = AllocSetContextCreate(op->context, "ced slice", ALLOCSET_DEFAULT_SIZES);
	o->slices = 0;
	ced_window_init(&o->window, window);
	ced_part_set_times(op->parts, op->spec, &o->low, &o->high);
	o->ended = o->low > o->high;
	o->span = o->first_windows > 0 ? (int128) o->first_windows * o->window.longest
								   : (int128) PG_UINT64_MAX + 1;
}

/* Moves on to the next time that has a matching row.  A gap would otherwise let slices grow. */
static void
skip_gap(OrderedGroups *o)
{
	CedSlice *slice = ced_slice_create(o->op.spec, 0);
	bool newest_first = o->newest_first;
	int64 best = newest_first ? o->low : o->high;
	uint32 output = CED_TIME_COLUMN;
	Ced__Limit limit = CED__LIMIT__INIT;
	const CedExecBatch *batch;

	ced_slice_restrict_time(slice, o->low, o->high);
	limit.count = 1;
	limit.newest_first = newest_first;
	slice->spec.limit = &limit;
	slice->spec.grouped = false;
	slice->spec.n_keys = slice->spec.n_aggregates = 0;
	slice->spec.n_outputs = 1;
	slice->spec.outputs = &output;
	ced_operator_open(o->op.input, ced_slice_finish(slice), o->op.parts);
	for (o->ended = true; (batch = ced_operator_next(o->op.input)) != NULL; o->ended = false)
	{
		CedVector *times = batch->vectors[0];
		int64 time = ced_vector_extreme(times, &batch->rows, 0, times->nrows, newest_first);

		best = newest_first ? Max(best, time) : Min(best, time);
	}
	ced_operator_close(o->op.input);
	*(newest_first ? &o->high : &o->low) = best;
}

/*
 * Finds a time in (low, high], a slice's span or more from the near end, at which a window starts.
 * Far from 1970, no window may start cleanly for thousands of years.
 */
static bool
find_border(OrderedGroups *o, int64 *border)
{
	int direction = o->newest_first ? -1 : 1;
	int128 step = Max(o->window.longest, USECS_PER_DAY);
	int64 start = o->newest_first ? o->high : o->low;

	if (TIMESTAMP_NOT_FINITE(start))
	{
		*border = start + (start == DT_NOBEGIN);
		return o->low < o->high;
	}
	for (int128 time = start + direction * o->span;
		 time > o->low && time <= o->high && !ced_window_may_fail(&o->window, (int64) time);
		 time += direction * step, step *= 2)
	{
		*border = ced_window_label(&o->window, (int64) time);
		if (*border > o->low && ced_window_divides_time(&o->window, *border))
			return *border <= o->high;
	}
	return false;
}

/* Takes the next slice from the times that are left. */
static CedSlice *
cut_slice(OrderedGroups *o)
{
	CedSlice *slice = ced_slice_create(o->op.spec, 0);
	int64 border;

	ced_slice_restrict_time(slice, o->low, o->high);
	o->ended = !find_border(o, &border);
	if (o->ended)
		return slice;
	if (o->newest_first)
	{
		slice->times[0] = border;
		o->high = border - 1;
	}
	else
	{
		slice->times[1] = border - 1;
		o->low = border;
	}
	return slice;
}

/*
 * Moves the records to the run, in order.  If the slice is too large for memory, they go on to
 * the sorter, which is slow on equal labels, and so gets those of a window together.
 */
static void
sort_records(OrderedGroups *o, bool spill)
{
	CedPlace *places = (CedPlace *) o->places.data;
	uint32 count = o->places.len / sizeof(CedPlace);
	CedPlace *spare = palloc(o->places.len);

	ced_places_sort_by_time(places, spare, count);
	pfree(spare);
	for (uint32 i = 0; i < count; i++)
	{
		const char *record = o->records.data + places[i].row;
		int length;

		memcpy(&length, record, sizeof(length));
		appendBinaryStringInfo(&o->run, record + sizeof(length), length);
		if (spill &&
			(i + 1 == count || places[i + 1].time != places[i].time || o->run.len > MAX_RUN_BYTES))
		{
			ced_sorter_add(&o->op.sorter, places[i].time, o->run.data, o->run.len);
			o->run.len = 0;
		}
	}
	o->records.len = o->places.len = 0;
}

static void
read_slice(OrderedGroups *o)
{
	const CedKeyPart *label = &o->record->parts[o->op.batch.order->column];
	const CedExecBatch *batch;

	initStringInfo(&o->records);
	initStringInfo(&o->places);
	initStringInfo(&o->run);
	ced_operator_open(o->op.input, ced_slice_finish(cut_slice(o)), o->op.parts);
	for (o->was_empty = true; (batch = ced_operator_next(o->op.input)) != NULL;
		 o->was_empty = false)
		for (CedCursor in = batch->records; in.left > 0;)
		{
			CedPlace place = {.row = o->records.len};
			int length;

			ced_record_read(o->record, &in);
			place.time = o->newest_first ? ~label->number : label->number;
			length = (int) (in.next - o->record->key);
			CED_APPEND(&o->places, place);
			CED_APPEND(&o->records, length);
			appendBinaryStringInfo(&o->records, o->record->key, length);
			if (o->records.len / 1024 > Min(work_mem, MAX_MEMORY_KB) / 3)
				sort_records(o, true);
		}
	ced_operator_close(o->op.input);
	sort_records(o, o->op.sorter.sort != NULL);
	if (!o->was_empty && !o->ended)
		o->span *= GROWTH;
}

static const CedExecBatch *
ordered_groups_next(CedOperator *op)
{
	OrderedGroups *o = (OrderedGroups *) op;

	MemoryContextSwitchTo(o->context);
	for (;;)
	{
		ced_sorter_advance(&op->sorter, 0);
		if (op->sorter.current.left > 0 || o->ended)
			return ced_operator_return_records(op, op->sorter.current.next,
											   op->sorter.current.left);
		ced_sorter_end(&op->sorter);
		MemoryContextReset(o->context);
		if (o->slices++ > 0)
			ced_part_set_expect_rereading(op->parts);
		if (o->slices > 1 && o->was_empty)
			skip_gap(o);
		if (o->ended)
			return NULL;
		read_slice(o);
		if (o->run.len > 0)
			return ced_operator_return_records(op, o->run.data, o->run.len);
	}
}

CedOperator *
ced_ordered_groups_create(CedOperator *input, const CedSortKey *key, uint32 first_windows)
{
	static const CedOperatorMethods methods = {ordered_groups_open, ordered_groups_next, NULL,
											   NULL};
	OrderedGroups *o = ced_operator_create(sizeof(OrderedGroups), &methods, input);

	o->op.batch.order = key;
	o->op.batch.norder = 1;
	o->newest_first = key->descends;
	o->first_windows = first_windows;
	return &o->op;
}
