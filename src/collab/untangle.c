/*
 * untangle.c
 *		Scans on the edge for as many tangled groups at a time as fit into work_mem.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "utils/memutils.h"

#include "collab/slice.h"
#include "collab/untangle.h"
#include "engine/expr.h"
#include "engine/groups.h"
#include "engine/shortcut.h"
#include "engine/spec.h"
#include "format/kernels.h"
#include "series/readings.h"

/* If a page starts with so many runs of fewer rows than this, its rows are taken one by one. */
#define SHORT_RUN 8

/* Batches stay within the processor's cache, for as long as their scans can skip other groups. */
#define SMALL_BATCH_BYTES (1024 * 1024)

/* A part is small if the largest has this many times its rows. */
#define SMALL_PART 8

typedef struct Tangle
{
	CedAggState *states;
	CedReadings readings[FLEXIBLE_ARRAY_MEMBER]; /* by aggregate; with items if it is tangled */
} Tangle;

struct CedUntangler
{
	CedHost *host;
	const Ced__ScanSpec *spec;
	CedPartSet *parts;
	int nkeys; /* without the one for the pieces */

	double batch_bytes;

	/* For the readings of each batch in turn: fresh memory would cost more than filling it. */
	CedReading *room;
	size_t room_size;

	/* The groups that wait */
	MemoryContext context;
	CedDictionaryBuilder keys;
	List *groups;
	double memory;
	size_t nreadings;
	int64 low;
	int64 high;

	/* While they are read */
	CedScan *scan;
	size_t rows_read;
	CedWindow *windows;
	CedAggregate *aggregates;
	StringInfoData key;
	CedVector *vectors[CED_MAX_KEYS];
	CedShortcut *shortcut;
	uint64 generations[CED_MAX_KEYS]; /* of the dictionaries whose codes it knows */
};

static void
forget_groups(CedUntangler *u)
{
	MemoryContextReset(u->context);
	u->keys = (CedDictionaryBuilder){.context = u->context};
	u->groups = NIL;
	u->memory = 0;
	u->nreadings = 0;
	u->low = PG_INT64_MAX;
	u->high = PG_INT64_MIN;
}

CedUntangler *
ced_untangler_create(CedHost *host, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	CedUntangler *u = palloc(sizeof(CedUntangler));

	*u = (CedUntangler){.host = host,
						.spec = spec,
						.parts = parts,
						.nkeys = (int) spec->n_keys - 1,
						.batch_bytes = (double) Min(SMALL_BATCH_BYTES, get_hash_memory_limit()),
						.room = palloc(0),
						.context = AllocSetContextCreate(CurrentMemoryContext, "ced tangled groups",
														 ALLOCSET_DEFAULT_SIZES)};
	forget_groups(u);
	return u;
}

static const CedTrend *
tangled_trend(const CedUntangler *u, const CedAggState *states, size_t i)
{
	return ced_is_trend(u->spec->aggregates[i]->op) && states[i].count < 0
			   ? (const CedTrend *) &states[i]
			   : NULL;
}

/* Readings beyond this spill. */
static size_t
room_for(const CedTrend *trend)
{
	return Min(ced_trend_rows(trend), get_hash_memory_limit() / sizeof(CedReading));
}

void
ced_untangler_add(CedUntangler *u, const char *key, size_t length, const CedAggState *states,
				  StringInfo out)
{
	size_t count = u->spec->n_aggregates;
	double memory = (double) (length + count * (sizeof(CedAggState) + sizeof(CedReadings)));
	const CedTrend *trend;
	MemoryContext caller;
	Tangle *group;

	for (size_t i = 0; i < count; i++)
		if ((trend = tangled_trend(u, states, i)) != NULL)
			memory += (double) ced_trend_rows(trend) * sizeof(CedReading);
	if (u->memory + memory > u->batch_bytes || list_length(u->groups) == CED_MAX_LIST)
		ced_untangler_flush(u, out);

	caller = MemoryContextSwitchTo(u->context);
	group = palloc0(offsetof(Tangle, readings) + count * sizeof(CedReadings));
	group->states =
		memcpy(palloc(count * sizeof(CedAggState)), states, count * sizeof(CedAggState));
	for (size_t i = 0; i < count; i++)
		if ((trend = tangled_trend(u, states, i)) != NULL)
		{
			u->nreadings += room_for(trend);
			u->low = Min(u->low, trend->first.time);
			u->high = Max(u->high, trend->last.time);
		}
	ced_dictionary_add(&u->keys, key, length);
	u->groups = lappend(u->groups, group);
	u->memory += memory;
	MemoryContextSwitchTo(caller);
}

static void
share_room(CedUntangler *u)
{
	CedReading *next;
	ListCell *cell;

	if (u->room_size < u->nreadings)
	{
		MemoryContext context = GetMemoryChunkContext(u->room);

		pfree(u->room);
		u->room_size =
			Max(u->nreadings, Min(2 * u->room_size, (size_t) u->batch_bytes / sizeof(CedReading)));
		u->room = MemoryContextAllocHuge(context, u->room_size * sizeof(CedReading));
	}
	next = u->room;
	foreach(cell, u->groups)
	{
		Tangle *group = lfirst(cell);
		const CedTrend *trend;

		for (size_t i = 0; i < u->spec->n_aggregates; i++)
			if ((trend = tangled_trend(u, group->states, i)) != NULL)
			{
				ced_readings_init_in(&group->readings[i], next, room_for(trend));
				next += room_for(trend);
			}
	}
}

/* Selects the rows of the waiting groups, and perhaps more. */
static const Ced__ScanSpec *
narrow_spec(const CedUntangler *u)
{
	const Ced__ScanSpec *spec = u->spec;
	CedSlice *slice = ced_slice_create(spec, Min(u->low, u->high), u->high, u->nkeys);
	int count = list_length(u->groups);
	CedKeyPart *values = palloc(count * sizeof(CedKeyPart));
	CedCursor *keys = palloc(count * sizeof(CedCursor));

	for (int i = 0; i < count; i++)
	{
		const bytea *key = ced_dictionary_entry(&u->keys.dictionary, i);

		keys[i] = (CedCursor){VARDATA(key), ced_entry_length(key), "a group"};
	}
	for (int k = 0; k < u->nkeys; k++)
	{
		const Ced__Expr *expr = spec->exprs[spec->keys[k]->expr];
		CedKind kind = ced_type_kind(expr->type);

		for (int i = 0; i < count; i++)
			ced_key_read(&keys[i], kind, &values[i]);
		if (expr->op == CED__EXPR__OP__COLUMN && spec->keys[k]->window == NULL && kind != CED_FLOAT)
			ced_slice_restrict(slice, expr->column, values, count);
	}
	return ced_slice_finish(slice, spec);
}

static void
collect_run(CedUntangler *u, Tangle *group, int start, int end)
{
	for (size_t i = 0; i < u->spec->n_aggregates; i++)
	{
		const CedAggregate *aggregate = &u->aggregates[i];
		CedReadings *readings = &group->readings[i];
		const double *values = aggregate->readings;
		const int64 *times;

		if (readings->items == NULL || ced_rows_empty(&aggregate->rows))
			continue;
		times = ced_vector_keys(aggregate->times);
		for (int row = start; row < end;)
		{
			CedReading *items;
			size_t count;
			int stop;

			if (readings->count == readings->allocated && ced_bit_test(aggregate->rows.words, row))
				ced_readings_make_room(readings);
			items = readings->items;
			count = readings->count;
			stop = row + (int) Max(Min((size_t) (end - row), readings->allocated - count), 1);
			if (ced_kernels->count(&aggregate->rows, row, stop) == stop - row)
				for (; row < stop; row++)
					items[count++] = (CedReading){times[row], values[row]};
			for (; row < stop; row++)
				if (ced_bit_test(aggregate->rows.words, row))
					items[count++] = (CedReading){times[row], values[row]};
			readings->count = count;
		}
	}
}

static CedWindow *
window_of(CedUntangler *u, int key)
{
	return u->windows[key].spec != NULL ? &u->windows[key] : NULL;
}

/* One more than the number of the row's group, or 0 if that does not wait. */
static uint32
find_group(void *arg, int row)
{
	CedUntangler *u = arg;

	resetStringInfo(&u->key);
	for (int k = 0; k < u->nkeys; k++)
		ced_key_append_row(&u->key, u->vectors[k], window_of(u, k), row);
	ced_key_append_null(&u->key);
	return ced_dictionary_find(&u->keys, u->key.data, u->key.len) + 1;
}

static void
collect_scattered_rows(CedUntangler *u, int first)
{
	uint32 groups[CED_PAGE_ROWS];
	CedRows rows = u->scan->keep;
	CedRows done;

	ced_rows_fill(&done, first);
	ced_rows_subtract(&rows, &done);
	if (u->shortcut == NULL)
		u->shortcut = ced_shortcut_create(u->nkeys);
	for (int k = 0; k < u->nkeys; k++)
	{
		CedVector *vector = u->vectors[k];

		if (vector->kind == CED_BYTES && vector->dictionary->generation != u->generations[k])
		{
			ced_shortcut_forget(u->shortcut);
			u->generations[k] = vector->dictionary->generation;
		}
		ced_shortcut_add_key(u->shortcut, vector, window_of(u, k), &rows);
	}
	ced_shortcut_find(u->shortcut, &rows, groups, find_group, u);

	for (size_t i = 0; i < u->spec->n_aggregates; i++)
	{
		CedAggregate *aggregate = &u->aggregates[i];
		const int64 *times;

		ced_rows_subtract(&aggregate->rows, &done);
		if (!ced_is_trend(aggregate->spec->op) || ced_rows_empty(&aggregate->rows))
			continue;
		times = ced_vector_keys(aggregate->times);
		ced_foreach_row(row, &aggregate->rows)
		{
			Tangle *group = groups[row] > 0 ? list_nth(u->groups, (int) groups[row] - 1) : NULL;

			if (group != NULL && group->readings[i].items != NULL)
				ced_readings_add(&group->readings[i],
								 (CedReading){times[row], aggregate->readings[row]});
		}
	}
}

static void
collect_page(CedUntangler *u)
{
	CedScan *scan = u->scan;
	int runs = 0;
	int end;

	u->rows_read += scan->nrows;
	for (int k = 0; k < u->nkeys; k++)
		u->vectors[k] = ced_expr_evaluate(scan, u->spec->keys[k]->expr, &scan->keep);
	for (size_t i = 0; i < u->spec->n_aggregates; i++)
		if (ced_is_trend(u->spec->aggregates[i]->op))
			ced_aggregate_load(&u->aggregates[i], scan);

	for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, end))
	{
		uint32 group;

		if (++runs > SHORT_RUN && row < runs * SHORT_RUN)
		{
			collect_scattered_rows(u, row);
			return;
		}
		group = find_group(u, row);
		end = scan->nrows;
		for (int k = 0; k < u->nkeys; k++)
			end = ced_key_run_end(u->vectors[k], window_of(u, k), &scan->keep, row, end);
		if (group > 0)
			collect_run(u, list_nth(u->groups, (int) group - 1), row, end);
	}
}

static void
collect_part(CedUntangler *u, const CedPart *part)
{
	ced_part_set_bind(u->parts, u->scan, part);
	for (int step = 0; step < u->scan->segment->nchunks; step++)
	{
		u->host->report.counters[CED_EDGE_CHUNKS] += ced_scan_enter_chunk(u->scan, step);
		while (ced_scan_next_page(u->scan))
			collect_page(u);
	}
	ced_part_set_release(u->parts, u->scan);
}

static void
collect(CedUntangler *u)
{
	const Ced__ScanSpec *spec = narrow_spec(u);
	CedPartRange range = ced_part_set_find(u->parts, spec);
	uint32 largest = 0;

	u->scan = ced_scan_create(spec);
	u->rows_read = 0;
	u->shortcut = NULL;
	u->windows = palloc0(u->nkeys * sizeof(CedWindow));
	u->aggregates = palloc(spec->n_aggregates * sizeof(CedAggregate));
	initStringInfo(&u->key);
	for (int k = 0; k < u->nkeys; k++)
		if (spec->keys[k]->window != NULL)
			ced_window_init(&u->windows[k], spec->keys[k]->window);
	for (int i = 0; i < (int) spec->n_aggregates; i++)
		ced_aggregate_init(&u->aggregates[i], spec, i);

	for (const CedPart *part = range.first; part < range.end; part++)
		largest = Max(largest, part->nrows);

	/* Late rows are mostly in small parts.  With those last, the others form one run and need no
	 * sorting. */
	for (int small = 0; small <= 1; small++)
		for (const CedPart *part = range.first; part < range.end; part++)
			if ((part->nrows < largest / SMALL_PART) == small &&
				ced_scan_judge_times(u->scan, part->min_time, part->max_time) != CED_NONE)
				collect_part(u, part);
}

void
ced_untangler_flush(CedUntangler *u, StringInfo out)
{
	MemoryContext caller;
	ListCell *cell;

	if (u->groups == NIL)
		return;
	ced_report_reason(&u->host->report, "read again: groups whose rows are stored out of order");
	ced_part_set_expect_rereading(u->parts);
	caller = MemoryContextSwitchTo(u->context);
	share_room(u);
	collect(u);
	if (u->rows_read > 2 * u->nreadings)
		u->batch_bytes = (double) get_hash_memory_limit();
	foreach(cell, u->groups)
	{
		Tangle *group = lfirst(cell);
		const bytea *key = ced_dictionary_entry(&u->keys.dictionary, foreach_current_index(cell));

		for (size_t i = 0; i < u->spec->n_aggregates; i++)
			if (group->readings[i].items != NULL)
			{
				*(CedTrend *) &group->states[i] =
					ced_readings_trend(&group->readings[i], u->spec->aggregates[i]->op);
				ced_readings_end(&group->readings[i]);
			}
		appendBinaryStringInfo(out, VARDATA(key), (int) ced_entry_length(key));
		appendBinaryStringInfo(out, (const char *) group->states,
							   (int) (u->spec->n_aggregates * sizeof(CedAggState)));
	}
	MemoryContextSwitchTo(caller);
	forget_groups(u);
}
