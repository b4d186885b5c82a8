/*
 * trends.c
 *		Makes whole groups of the pieces that a spec with trends gives, one for each chunk.
 *
 * The pieces of each group are sorted by time, and merged.  If some overlap, the
 * group's trend is unordered (see engine/trend.h), and its rows are read again on the
 * edge, for as many such groups at a time as fit into work_mem.
 *
 * A piece is sorted as the label of its window, its key, its first time, and then its
 * states.  Neighbouring groups thus lie close together in the table.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "utils/memutils.h"

#include "exec/operator.h"
#include "exec/slice.h"
#include "series/trends.h"

#define BATCH_BYTES (64 * 1024)

/* A round stays within the processor's cache, for as long as its scan can skip other groups. */
#define SMALL_ROUND_BYTES (1024 * 1024)

/* A part is small if the largest has this many times its rows. */
#define SMALL_PART 8

typedef struct Trends
{
	CedOperator op;
	CedHost *host;

	/* The pass */
	CedRecord *record;
	int ntrends;
	int *trends;		  /* the numbers of those aggregates */
	StringInfoData group; /* the piece or the record that is being made */
	char *merged;		  /* its states */
	StringInfoData out;

	/* The records of the groups that wait for the next round of reading again */
	StringInfoData waiting;
	int nwaiting;
	size_t nreadings;
	double memory;
	double round_bytes;

	/* For the readings of each round in turn: fresh memory would cost more than filling it. */
	CedReading *room;
	size_t room_size;
} Trends;

static inline CedTrend *
trend_of(const Trends *t, int i)
{
	return ced_record_state(t->record, t->trends[i]);
}

/* The readings that a trend needs in memory to be put in order.  Any more spill. */
static size_t
room_for(const CedTrend *trend)
{
	return trend->count < 0
			   ? Min(ced_trend_rows(trend), get_hash_memory_limit() / sizeof(CedReading))
			   : 0;
}

/* An aggregate whose state is a CedReadings.  One without items wants none. */

static void
collect_run(CedAggregate *aggregate, int row, int end, void *state)
{
	CedReadings *readings = state;
	const double *values = aggregate->readings;
	const int64 *times;

	if (readings->items == NULL || ced_rows_empty(&aggregate->rows))
		return;
	times = ced_vector_keys(aggregate->times);
	if (readings->allocated - readings->count >= (size_t) (end - row) &&
		ced_kernels->count(&aggregate->rows, row, end) == end - row)
	{
		CedReading *next = readings->items + readings->count;

		for (readings->count += end - row; row < end; row++)
			*next++ = (CedReading){times[row], values[row]};
	}
	for (; row < end; row++)
		if (ced_bit_test(aggregate->rows.words, row))
			ced_readings_add(readings, (CedReading){times[row], values[row]});
}

static void
collect_scattered(CedAggregate *aggregate, const uint32 *groups, char *states, size_t stride)
{
	const int64 *times = ced_vector_keys(aggregate->times);

	ced_foreach_row(row, &aggregate->rows)
	{
		CedReadings *readings = (CedReadings *) &states[groups[row] * stride];

		if (readings->items != NULL)
			ced_readings_add(readings, (CedReading){times[row], aggregate->readings[row]});
	}
}

static const CedAggFunctions collect = {.state_size = sizeof(CedReadings),
										.add_run = collect_run,
										.scatter = collect_scattered,
										.is_trend = true};

/* The trends alone, of the waiting groups and perhaps more, without the key for the pieces. */
static const Ced__ScanSpec *
narrow_spec(Trends *t)
{
	const Ced__ScanSpec *spec = t->op.spec;
	CedSlice *slice = ced_slice_create(spec, (int) spec->n_keys);
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;
	List *keys = NIL;
	ListCell *cell;

	for (CedCursor in = ced_records_in(t->waiting.data, t->waiting.len); in.left > 0;)
	{
		ced_record_read(t->record, &in);
		keys = ced_slice_add_key(keys, t->record->key, t->record->key_length);
		for (int i = 0; i < t->ntrends; i++)
			if (trend_of(t, i)->count < 0)
			{
				low = Min(low, trend_of(t, i)->first.time);
				high = Max(high, trend_of(t, i)->last.time);
			}
	}
	ced_slice_restrict_time(slice, Min(low, high), high);
	slice->spec.n_keys--;
	for (size_t k = 0; k < slice->spec.n_keys; k++)
	{
		const Ced__Expr *expr = spec->exprs[spec->keys[k]->expr];
		CedKind kind = ced_type_kind(expr->type);

		if (expr->op == CED__EXPR__OP__COLUMN && spec->keys[k]->window == NULL && kind != CED_FLOAT)
			ced_slice_restrict(slice, expr->column, keys);
		else
			foreach(cell, keys)
				ced_key_read(lfirst(cell), kind, &(CedKeyPart){0});
	}
	slice->spec.n_aggregates = t->ntrends;
	slice->spec.aggregates = palloc(t->ntrends * sizeof(Ced__Aggregate *));
	for (int i = 0; i < t->ntrends; i++)
		slice->spec.aggregates[i] = spec->aggregates[t->trends[i]];
	return ced_slice_finish(slice);
}

/* Reads the next waiting group, and finds its readings: one CedReadings for each trend. */
static CedReadings *
next_waiting(Trends *t, CedCursor *in, CedGroups *groups)
{
	ced_record_read(t->record, in);
	Assert(t->record->parts[t->op.spec->n_keys - 1].isnull);
	return ced_groups_find(groups, t->record->key, t->record->key_length - 1);
}

static void
share_room(Trends *t, CedGroups *groups)
{
	size_t used = 0;

	if (t->room_size < t->nreadings)
	{
		pfree(t->room);
		t->room_size =
			Max(t->nreadings, Min(2 * t->room_size, (size_t) t->round_bytes / sizeof(CedReading)));
		t->room = MemoryContextAllocHuge(t->op.context, t->room_size * sizeof(CedReading));
	}
	for (CedCursor in = ced_records_in(t->waiting.data, t->waiting.len); in.left > 0;)
	{
		CedReadings *readings = next_waiting(t, &in, groups);

		for (int i = 0; i < t->ntrends; used += room_for(trend_of(t, i++)))
			if (trend_of(t, i)->count < 0)
				readings[i] = (CedReadings){.context = CurrentMemoryContext,
											.may_spill = true,
											.borrowed = true,
											.items = t->room + used,
											.allocated = room_for(trend_of(t, i))};
	}
	Assert(used == t->nreadings);
}

/* Late rows are mostly in small parts.  With those last, the others need no sorting. */
static void
collect_readings(Trends *t, CedScan *scan, CedGroups *groups)
{
	CedPartRange range = ced_part_set_find(t->op.parts, scan->spec);
	uint32 largest = 0;

	for (const CedPart *part = range.first; part < range.end; part++)
		largest = Max(largest, part->nrows);
	for (int small = 0; small <= 1; small++)
		for (const CedPart *part = range.first; part < range.end; part++)
		{
			if ((part->nrows < largest / SMALL_PART) != small ||
				ced_scan_judge_times(scan, part->min_time, part->max_time) == CED_NONE)
				continue;
			ced_part_set_bind(t->op.parts, scan, part);
			for (int step = 0; step < scan->segment->nchunks; step++)
				if (ced_scan_enter_chunk(scan, step))
					t->host->report.counters[CED_EDGE_CHUNKS] +=
						ced_groups_add_chunk(groups, SIZE_MAX);
			ced_part_set_release(t->op.parts, scan);
		}
	if (scan->rows_read > 2 * t->nreadings)
		t->round_bytes = (double) get_hash_memory_limit();
}

/* One round: puts the trends of the waiting groups in order, and moves those to the output. */
static void
read_again(Trends *t)
{
	CedScan *scan;
	CedGroups *groups;

	if (t->nwaiting == 0)
		return;
	ced_report_reason(&t->host->report, "read again: groups whose rows are stored out of order");
	ced_part_set_expect_rereading(t->op.parts);
	MemoryContextSwitchTo(
		AllocSetContextCreate(t->op.context, "ced readings", ALLOCSET_DEFAULT_SIZES));
	scan = ced_scan_create(narrow_spec(t));
	groups = ced_groups_create(scan, ced_record_create(scan->spec, &collect));
	share_room(t, groups);
	ced_groups_freeze(groups);
	collect_readings(t, scan, groups);
	for (CedCursor in = ced_records_in(t->waiting.data, t->waiting.len); in.left > 0;)
	{
		CedReadings *readings = next_waiting(t, &in, groups);

		for (int i = 0; i < t->ntrends; i++)
			if (readings[i].items != NULL)
			{
				*trend_of(t, i) = ced_readings_trend(&readings[i], scan->spec->aggregates[i]->op);
				ced_readings_end(&readings[i]);
			}
		appendBinaryStringInfo(&t->out, t->record->key, (int) t->record->key_length);
		appendBinaryStringInfo(&t->out, t->record->states, (int) t->record->states_size);
	}
	MemoryContextDelete(MemoryContextSwitchTo(t->op.context));
	resetStringInfo(&t->waiting);
	t->memory = 0;
	t->nreadings = t->nwaiting = 0;
}

/* Merges the pieces of the next group, which then goes out or waits to be read again. */
static void
merge_group(Trends *t)
{
	const CedRecord *record = t->record;
	const CedCursor *piece = &t->op.sorter.current;
	size_t length = piece->left - sizeof(int64) - record->states_size; /* of the key */
	StringInfo group = &t->group;
	size_t nreadings = 0;
	double memory;

	resetStringInfo(group);
	appendBinaryStringInfo(group, piece->next, (int) length);
	memset(t->merged, 0, record->states_size);
	do
	{
		memcpy(record->states, piece->next + length + sizeof(int64), record->states_size);
		for (size_t i = 0; i < t->op.spec->n_aggregates; i++)
			ced_aggregate_merge(&record->aggregates[i], t->merged, record->states);
	} while (ced_sorter_advance(&t->op.sorter, length));
	appendBinaryStringInfo(group, t->merged, (int) record->states_size);

	for (int i = 0; i < t->ntrends; i++)
		nreadings += room_for((CedTrend *) (t->merged + record->aggregates[t->trends[i]].offset));
	if (nreadings > 0)
	{
		memory = (double) (group->len + t->ntrends * sizeof(CedReadings) +
						   nreadings * sizeof(CedReading));
		if (t->memory + memory > t->round_bytes || t->nwaiting == CED_MAX_LIST)
			read_again(t);
		t->nwaiting++;
		t->nreadings += nreadings;
		t->memory += memory;
	}
	appendBinaryStringInfo(nreadings > 0 ? &t->waiting : &t->out, group->data, group->len);
}

/* The last part of the key, which told the pieces apart, becomes NULL. */
static void
sort_piece(Trends *t)
{
	const Ced__ScanSpec *spec = t->op.spec;
	const CedRecord *record = t->record;
	size_t length =
		record->key_length - (record->parts[spec->n_keys - 1].isnull ? 1 : 1 + sizeof(int64));
	StringInfo piece = &t->group;
	int64 label = 0;
	int64 start = PG_INT64_MAX;

	for (size_t i = 0; i < spec->n_keys; i++)
		if (spec->keys[i]->window != NULL && !record->parts[i].isnull)
			label = record->parts[i].number;
	for (int i = 0; i < t->ntrends; i++)
		if (trend_of(t, i)->count != 0)
			start = Min(start, trend_of(t, i)->first.time);
	start = (int64) ced_sortable(start);

	resetStringInfo(piece);
	appendBinaryStringInfo(piece, record->key, (int) length);
	ced_key_append_null(piece);
	CED_APPEND(piece, start);
	appendBinaryStringInfo(piece, record->states, (int) record->states_size);
	ced_sorter_add(&t->op.sorter, label, piece->data, piece->len);
}

static void
trends_open(CedOperator *op)
{
	Trends *t = (Trends *) op;
	const CedExecBatch *batch;

	Assert(ced_spec_has_pieces(op->spec));
	*t = (Trends){.op = *op,
				  .host = t->host,
				  .record = ced_record_create(op->spec, NULL),
				  .trends = palloc(op->spec->n_aggregates * sizeof(int)),
				  .round_bytes = (double) Min(SMALL_ROUND_BYTES, get_hash_memory_limit()),
				  .room = palloc(0)};
	for (int i = 0; i < (int) op->spec->n_aggregates; i++)
		if (t->record->aggregates[i].functions->is_trend)
			t->trends[t->ntrends++] = i;
	t->merged = palloc(t->record->states_size);
	initStringInfo(&t->group);
	initStringInfo(&t->out);
	initStringInfo(&t->waiting);

	ced_operator_open(op->input, op->spec, op->parts);
	while ((batch = ced_operator_next(op->input)) != NULL)
		for (CedCursor in = batch->records; in.left > 0; sort_piece(t))
			ced_record_read(t->record, &in);
	ced_operator_close(op->input);
	ced_sorter_advance(&t->op.sorter, 0);
}

static const CedExecBatch *
trends_next(CedOperator *op)
{
	Trends *t = (Trends *) op;

	resetStringInfo(&t->out);
	while (t->op.sorter.current.left > 0 && t->out.len < BATCH_BYTES)
		merge_group(t);
	if (t->op.sorter.current.left == 0)
		read_again(t);
	return ced_operator_return_records(op, t->out.data, t->out.len);
}

CedOperator *
ced_trends_create(CedOperator *input, CedHost *host)
{
	static const CedOperatorMethods methods = {trends_open, trends_next, NULL, NULL};
	Trends *t = ced_operator_create(sizeof(Trends), &methods, input);

	t->host = host;
	return &t->op;
}
