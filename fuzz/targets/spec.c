/*
 * spec.c
 *		What a cloud does with an edge's bytes: check a ScanSpec, and run it.
 *
 * An input is a byte of options, a byte that picks a prepared segment, and the
 * spec.  After SEPARATOR, a segment of the fuzzer's own may follow.
 */
#include "postgres.h"

#include "driver.h"
#include "engine/group_stream.h"

#define SEPARATOR "<SEGMENT>"
#define PREPARED_SEGMENTS 32
#define MAX_NODES 300 /* more would only be slower */

/* Options */
#define SCRIPTED 0x01 /* the bytes steer sample_spec() instead of being a message */
#define GROUPED 0x02  /* for sample_spec() */
#define DELETIONS 0x04
#define PARTIAL 0x08
#define FETCH_ONLY 0x30 /* both bits */

static StringInfoData prepared[PREPARED_SEGMENTS];

void
target_setup(Random *random)
{
	for (int i = 0; i < PREPARED_SEGMENTS; i++)
	{
		CedLayout layout = sample_layout(random);
		int nrows = i % 4 == 0 ? CED_PAGE_ROWS + 1 + 40 * i : 1 + 4 * i;

		initStringInfo(&prepared[i]);
		ced_segment_write(&prepared[i], sample_batch(random, SAMPLE_COLUMNS, nrows), &layout);
	}
	for (int i = 0; i < 400; i++)
	{
		uint8 options = random_below(random, 16);
		uint8 segment = random_below(random, PREPARED_SEGMENTS);
		StringInfoData seed;

		initStringInfo(&seed);
		CED_APPEND(&seed, options);
		CED_APPEND(&seed, segment);
		if (options & SCRIPTED)
			while (seed.len < 100)
				appendStringInfoChar(&seed, (char) random_bits(random));
		else
			ced_message_append(&seed, &sample_spec(random, options & GROUPED)->base);
		if (i % 4 == 0)
		{
			appendBinaryStringInfo(&seed, SEPARATOR, strlen(SEPARATOR));
			appendBinaryStringInfo(&seed, prepared[segment].data, prepared[segment].len);
		}
		fuzz_add_seed(&seed);
	}
}

static const Ced__ScanSpec *
read_spec(const CedCursor *in, uint8 options)
{
	Random random = {.script = in->next, .script_length = in->left};
	const Ced__ScanSpec *spec;

	if (options & SCRIPTED)
	{
		spec = sample_spec(&random, options & GROUPED);
		FUZZ_REQUIRE(ced_spec_problem(spec) == NULL);
		return spec;
	}
	spec = ced_message_unpack(&ced__scan_spec__descriptor, in->next, in->left);
	if (spec == NULL || ced_spec_problem(spec) != NULL)
		return NULL;
	return spec->n_exprs + spec->n_predicates + spec->n_aggregates + spec->n_outputs > MAX_NODES
			   ? NULL
			   : spec;
}

static void
bind_segment(CedScan *scan, CedSegment *segment, uint8 options)
{
	size_t nwords = CED_PIECES(segment->footer->rows, 64);
	int32 *column_map = palloc(scan->spec->n_columns * sizeof(int32));
	uint64 *deleted = options & DELETIONS ? palloc(nwords * sizeof(uint64)) : NULL;
	Random random = {0};

	for (size_t i = 0; i < scan->spec->n_columns; i++)
		column_map[i] = i < segment->footer->n_columns ? (int32) i : -1;
	for (size_t i = 0; deleted != NULL && i < nwords; i++)
		deleted[i] = i / CED_PAGE_WORDS == 1 ? 0 : random_bits(&random);
	ced_scan_bind(scan, segment, column_map, deleted);
}

/* Collects the matching rows into a segment, as a reply does. */
static void
run_series(CedScan *scan, bool fetch_only)
{
	const Ced__ScanSpec *spec = scan->spec;
	Oid *types = palloc(spec->n_outputs * sizeof(Oid));
	CedLayout layout = {.chunk_pages = CED_MAX_CHUNK_PAGES, .time_column = -1};
	StringInfoData reply;
	CedBatch *batch;

	for (size_t i = 0; i < spec->n_outputs; i++)
		types[i] = spec->columns[spec->outputs[i]]->type;
	batch = ced_batch_create((int) spec->n_outputs, types);
	for (int step = 0; step < scan->segment->nchunks; step++)
	{
		if (ced_scan_enter_chunk(scan, step) && fetch_only)
			ced_scan_fetch_chunk(scan);
		while (ced_scan_next_page(scan))
		{
			int count = ced_kernels->count(&scan->keep, 0, scan->nrows);

			FUZZ_OBSERVE(scan->keep);
			ced_batch_reserve(batch, count);
			for (int i = 0; i < batch->ncolumns; i++)
				ced_batch_copy_vector(batch, i, ced_scan_vector(scan, spec->outputs[i]),
									  &scan->keep);
			batch->nrows += count;
		}
	}
	if (batch->nrows == 0)
		return;
	initStringInfo(&reply);
	ced_segment_write(&reply, batch, &layout);
	fuzz_observe(reply.data, reply.len);
}

static void
run_grouped(CedScan *scan, bool partial)
{
	CedGroupStream *grouping = ced_group_stream_create(scan, partial, &(CedSorter){0});

	for (int step = 0; step < scan->segment->nchunks; step++)
	{
		int64 earliest = ced_scan_earliest_time(scan, step);

		if (ced_scan_enter_chunk(scan, step))
			while (!ced_group_stream_add_chunk(grouping))
				ced_group_stream_advance(grouping, earliest);
		if (ced_group_stream_is_crowded(grouping))
			ced_group_stream_advance(grouping, ced_scan_earliest_time(scan, step + 1));
	}
	while (ced_group_stream_drain(grouping))
		;
	fuzz_observe(grouping->out.data, grouping->out.len);
	ced_sorter_end(grouping->spill);
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	uint8 options = *ced_cursor_take(&in, 1);
	StringInfo chosen = &prepared[(uint8) *ced_cursor_take(&in, 1) % PREPARED_SEGMENTS];
	const char *separator = memmem(in.next, in.left, SEPARATOR, strlen(SEPARATOR));
	CedCursor stored = {.next = chosen->data, .left = chosen->len};
	const Ced__ScanSpec *spec;
	CedSegment *segment;
	CedScan *scan;
	int64 times[2];

	if (separator != NULL)
	{
		in.left = separator - in.next;
		stored.next = separator + strlen(SEPARATOR);
		stored.left = bytes + length - stored.next;
	}
	spec = read_spec(&in, options);
	segment = spec != NULL ? fuzz_open_segment(stored.next, stored.left, true) : NULL;
	if (segment == NULL)
		return;

	scan = ced_scan_create(spec);
	ced_spec_time_bounds(spec, &times[0], &times[1]);
	FUZZ_OBSERVE(times);
	ced_scan_judge_times(scan, PG_INT64_MIN, PG_INT64_MAX);
	bind_segment(scan, segment, options);
	if (spec->grouped)
		run_grouped(scan, options & PARTIAL);
	else
		run_series(scan, (options & FETCH_ONLY) == FETCH_ONLY);
}
