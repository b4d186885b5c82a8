/*
 * ordered_groups.c
 *		Aggregates a few windows at a time, and sorts their groups.
 *
 * Time is cut between windows, into slices that grow as the reader asks for more.
 * Each is an ordinary collaborative scan, and holds the whole of its groups.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "collab/ordered_groups.h"
#include "collab/slice.h"

/* Each slice spans this many times the windows of the one before. */
#define GROWTH 8

/* The columns of a tuple that is sorted */
enum
{
	SORTED_LABEL,
	SORTED_RECORD,
	SORTED_COLUMNS
};

struct CedOrderedGroups
{
	CedHost *host;
	const Ced__ScanSpec *spec;
	CedPartSet *parts;
	CedGroupOrder order;
	CedWindow window;

	/* The times that are left for later slices, unless "ended" */
	int64 low;
	int64 high;
	bool ended;
	int128 span; /* of the next slice */

	/* The slice */
	MemoryContext context;
	Tuplesortstate *sort;
	bool was_empty;
	TupleTableSlot *unsorted;
	TupleTableSlot *sorted;
};

static int64
longest_window(const CedOrderedGroups *o)
{
	const Ced__Window *window = o->window.spec;

	return window->months > 0 ? (int64) window->months * 31 * USECS_PER_DAY : window->width;
}

CedOrderedGroups *
ced_ordered_groups_create(CedHost *host, const Ced__ScanSpec *spec, CedPartSet *parts,
						  CedGroupOrder order)
{
	CedOrderedGroups *o = palloc(sizeof(CedOrderedGroups));
	TupleDesc columns = CreateTemplateTupleDesc(SORTED_COLUMNS);

	Assert(spec->grouped && spec->keys[order.key]->window != NULL);
	TupleDescInitEntry(columns, SORTED_LABEL + 1, "label", INT8OID, -1, 0);
	TupleDescInitEntry(columns, SORTED_RECORD + 1, "record", BYTEAOID, -1, 0);
	*o = (CedOrderedGroups){
		.host = host,
		.spec = spec,
		.parts = parts,
		.order = order,
		.context = AllocSetContextCreate(CurrentMemoryContext, "ced slice", ALLOCSET_DEFAULT_SIZES),
		.unsorted = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual),
		.sorted = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple)};
	ced_window_init(&o->window, spec->keys[order.key]->window);
	ced_part_set_times(parts, spec, &o->low, &o->high);
	o->ended = o->low > o->high;
	o->span = order.first_windows > 0 ? (int128) order.first_windows * longest_window(o)
									  : (int128) PG_UINT64_MAX + 1;
	return o;
}

/* Moves on to the next time that has a matching row.  A gap would otherwise let slices grow. */
static void
skip_gap(CedOrderedGroups *o)
{
	CedSlice *slice = ced_slice_create(o->spec, o->low, o->high, 0);
	bool newest_first = o->order.newest_first;
	int64 best = newest_first ? o->low : o->high;
	uint32 output = CED_TIME_COLUMN;
	Ced__Limit limit = CED__LIMIT__INIT;
	const CedBlock *block;
	CedCollab *collab;

	limit.count = 1;
	limit.newest_first = newest_first;
	slice->spec.limit = &limit;
	slice->spec.grouped = false;
	slice->spec.n_keys = slice->spec.n_aggregates = 0;
	slice->spec.n_outputs = 1;
	slice->spec.outputs = &output;
	collab = ced_collab_create(o->host, ced_slice_finish(slice, o->spec), o->parts, NULL, false);
	for (o->ended = true; (block = ced_collab_next_block(collab)) != NULL; o->ended = false)
	{
		CedVector *times = block->vectors[0];
		int64 time = ced_vector_extreme(times, &block->rows, 0, times->nrows, newest_first);

		best = newest_first ? Max(best, time) : Min(best, time);
	}
	ced_collab_end(collab);
	*(newest_first ? &o->high : &o->low) = best;
}

/* Finds a time in (low, high], a slice's span from the near end, at which a window starts. */
static bool
find_border(CedOrderedGroups *o, int64 *border)
{
	int direction = o->order.newest_first ? -1 : 1;
	int64 start = o->order.newest_first ? o->high : o->low;

	if (TIMESTAMP_NOT_FINITE(start))
	{
		*border = start + (start == DT_NOBEGIN);
		return o->low < o->high;
	}
	for (int128 time = start + direction * o->span;
		 time > o->low && time <= o->high && !ced_window_may_fail(&o->window, (int64) time);
		 time += (int128) direction * Max(longest_window(o), USECS_PER_DAY))
	{
		*border = ced_window_label(&o->window, (int64) time);
		if (*border > o->low && ced_window_divides_time(&o->window, *border))
			return *border <= o->high;
	}
	return false;
}

/* Takes the next slice from the times that are left. */
static CedSlice *
cut_slice(CedOrderedGroups *o)
{
	CedSlice *slice = ced_slice_create(o->spec, o->low, o->high, 0);
	int64 border;

	o->ended = !find_border(o, &border);
	if (o->ended)
		return slice;
	if (o->order.newest_first)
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

static void
add_records(CedOrderedGroups *o, CedCursor records)
{
	CedKeyPart parts[CED_MAX_KEYS];
	TupleTableSlot *slot = o->unsorted;

	while (records.left > 0)
	{
		const char *start = records.next;
		text *record;

		ced_group_record_read(o->spec, &records, parts, NULL);
		record = cstring_to_text_with_len(start, (int) (records.next - start));
		ExecClearTuple(slot);
		slot->tts_values[SORTED_LABEL] = Int64GetDatum(parts[o->order.key].number);
		slot->tts_values[SORTED_RECORD] = PointerGetDatum(record);
		slot->tts_isnull[SORTED_LABEL] = slot->tts_isnull[SORTED_RECORD] = false;
		tuplesort_puttupleslot(o->sort, ExecStoreVirtualTuple(slot));
		pfree(record);
		o->was_empty = false;
	}
}

static void
read_slice(CedOrderedGroups *o)
{
	const Ced__ScanSpec *spec = ced_slice_finish(cut_slice(o), o->spec);
	CedCollab *collab = ced_collab_create(o->host, spec, o->parts, NULL, false);
	AttrNumber column = SORTED_LABEL + 1;
	Oid less = Int8LessOperator;
	Oid order = o->order.newest_first ? get_commutator(less) : less;
	Oid collation = InvalidOid;
	bool nulls_first = false;
	CedCursor records;

	o->sort = tuplesort_begin_heap(o->sorted->tts_tupleDescriptor, 1, &column, &order, &collation,
								   &nulls_first, work_mem, NULL, TUPLESORT_NONE);
	for (o->was_empty = true; ced_collab_next_groups(collab, &records);)
		add_records(o, records);
	ced_collab_end(collab);
	tuplesort_performsort(o->sort);
	if (!o->was_empty && !o->ended)
		o->span *= GROWTH;
}

bool
ced_ordered_groups_next(CedOrderedGroups *o, CedCursor *record)
{
	const bytea *bytes;
	bool isnull;

	while (o->sort == NULL || !tuplesort_gettupleslot(o->sort, true, false, o->sorted, NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(o->context);

		if (o->sort != NULL)
			ced_part_set_expect_rereading(o->parts);
		ced_ordered_groups_end(o);
		if (o->was_empty && !o->ended)
			skip_gap(o);
		if (!o->ended)
			read_slice(o);
		MemoryContextSwitchTo(caller);
		if (o->sort == NULL)
			return false;
	}
	bytes = DatumGetByteaPP(slot_getattr(o->sorted, SORTED_RECORD + 1, &isnull));
	*record = (CedCursor){VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), "a group"};
	return true;
}

void
ced_ordered_groups_end(CedOrderedGroups *o)
{
	ExecClearTuple(o->sorted);
	if (o->sort != NULL)
		tuplesort_end(o->sort);
	o->sort = NULL;
	MemoryContextReset(o->context);
}
