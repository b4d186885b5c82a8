/*
 * ordered_groups.c
 *		Aggregates a few windows at a time, and sorts their groups.
 *
 * Time is cut between windows, into slices that grow as the reader asks for more.
 * Each is an ordinary collaborative scan, and holds the whole of its groups.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "exec/operator.h"
#include "exec/slice.h"

/* Each slice spans this many times the windows of the one before. */
#define GROWTH 8

/* Small beside the least work_mem */
#define MAX_RUN_BYTES 4096

/* A record of a batch */
typedef struct Labelled
{
	int64 label; /* inverted if the newest come first */
	uint32 start;
	uint32 length;
} Labelled;

#define ST_SORT sort_by_label
#define ST_ELEMENT_TYPE Labelled
#define ST_COMPARE(a, b) (((a)->label > (b)->label) - ((a)->label < (b)->label))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct OrderedGroups
{
	CedOperator op;
	uint32 first_windows;
	bool newest_first;
	CedRecord *record;
	StringInfoData labelled;
	StringInfoData run;
	CedWindow window;

	/* The times that are left for later slices, unless "ended" */
	int64 low;
	int64 high;
	bool ended;
	int128 span; /* of the next slice */

	/* The slice */
	MemoryContext context;
} OrderedGroups;

static void
ordered_groups_open(CedOperator *op)
{
	OrderedGroups *o = (OrderedGroups *) op;
	const Ced__Window *window = op->spec->keys[op->batch.order->column]->window;

	Assert(op->spec->grouped && window != NULL && !o->op.sorter.is_sorted);
	o->record = ced_record_create(op->spec, NULL);
	o->context = AllocSetContextCreate(op->context, "ced slice", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&o->labelled);
	initStringInfo(&o->run);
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

/* Finds a time in (low, high], a slice's span from the near end, at which a window starts. */
static bool
find_border(OrderedGroups *o, int64 *border)
{
	int direction = o->newest_first ? -1 : 1;
	int64 start = o->newest_first ? o->high : o->low;

	if (TIMESTAMP_NOT_FINITE(start))
	{
		*border = start + (start == DT_NOBEGIN);
		return o->low < o->high;
	}
	for (int128 time = start + direction * o->span;
		 time > o->low && time <= o->high && !ced_window_may_fail(&o->window, (int64) time);
		 time += (int128) direction * Max(o->window.longest, USECS_PER_DAY))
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

/* The sorter is slow on equal labels, so it gets each window of a batch as one string. */
static void
add_records(OrderedGroups *o, CedCursor in)
{
	const CedKeyPart *label = &o->record->parts[o->op.batch.order->column];
	const char *records = in.next;
	Labelled *items;
	size_t count = 0;

	for (resetStringInfo(&o->labelled); in.left > 0; count++)
	{
		Labelled item = {.start = in.next - records};

		ced_record_read(o->record, &in);
		item.label = o->newest_first ? ~label->number : label->number;
		item.length = in.next - o->record->key;
		CED_APPEND(&o->labelled, item);
	}
	sort_by_label(items = (Labelled *) o->labelled.data, count);
	for (size_t i = 0; i < count; i++)
	{
		appendBinaryStringInfo(&o->run, records + items[i].start, (int) items[i].length);
		if (i + 1 < count && items[i + 1].label == items[i].label && o->run.len < MAX_RUN_BYTES)
			continue;
		ced_sorter_add(&o->op.sorter, items[i].label, o->run.data, o->run.len);
		o->run.len = 0;
	}
}

static void
read_slice(OrderedGroups *o)
{
	const CedExecBatch *batch;

	ced_operator_open(o->op.input, ced_slice_finish(cut_slice(o)), o->op.parts);
	while ((batch = ced_operator_next(o->op.input)) != NULL)
		add_records(o, batch->records);
	ced_operator_close(o->op.input);
	if (o->op.sorter.sort != NULL && !o->ended)
		o->span *= GROWTH;
	ced_sorter_advance(&o->op.sorter, 0);
}

/* Each batch has groups of one window. */
static const CedExecBatch *
ordered_groups_next(CedOperator *op)
{
	OrderedGroups *o = (OrderedGroups *) op;

	MemoryContextSwitchTo(o->context);
	if (o->op.sorter.is_sorted)
		ced_sorter_advance(&o->op.sorter, 0);
	while (o->op.sorter.current.left == 0 && !o->ended)
	{
		bool was_empty = o->op.sorter.is_sorted && o->op.sorter.sort == NULL;

		if (o->op.sorter.is_sorted)
			ced_part_set_expect_rereading(op->parts);
		ced_sorter_end(&o->op.sorter);
		MemoryContextReset(o->context);
		if (was_empty)
			skip_gap(o);
		if (!o->ended)
			read_slice(o);
	}
	return ced_operator_return_records(op, op->sorter.current.next, op->sorter.current.left);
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
