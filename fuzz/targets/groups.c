/*
 * groups.c
 *		What an edge does with a cloud's group records: merge, spill and read them.
 *
 * An input is a byte that picks a prepared spec, a time, and the records.
 */
#include "postgres.h"

#include "driver.h"
#include "engine/group_stream.h"

#define PREPARED_SPECS 128

typedef struct Seed
{
	uint8 spec;
	Random *random;
} Seed;

static Ced__ScanSpec *specs[PREPARED_SPECS];

static void
add_seed(void *arg)
{
	Seed *seed = arg;
	CedLayout layout = sample_layout(seed->random);
	CedScan *scan = ced_scan_create(specs[seed->spec]);
	CedGroups *groups = ced_groups_create(scan, ced_record_create(scan->spec, NULL));
	int32 *column_map = palloc(scan->spec->n_columns * sizeof(int32));
	int64 time = (int64) random_bits(seed->random);
	StringInfoData segment;
	StringInfoData out;

	for (size_t i = 0; i < scan->spec->n_columns; i++)
		column_map[i] = i < SAMPLE_COLUMNS ? (int32) i : -1;
	initStringInfo(&segment);
	ced_segment_write(&segment, sample_batch(seed->random, SAMPLE_COLUMNS, 1 + seed->spec % 64),
					  &layout);
	ced_scan_bind(scan, fuzz_open_segment(segment.data, segment.len, false), column_map, NULL);
	if (ced_scan_enter_chunk(scan, 0))
		ced_groups_add_chunk(groups, SIZE_MAX);

	initStringInfo(&out);
	CED_APPEND(&out, seed->spec);
	CED_APPEND(&out, time);
	ced_groups_take_all(groups, &out);
	fuzz_add_seed(&out);
}

void
target_setup(Random *random)
{
	for (int i = 0; i < PREPARED_SPECS; i++)
	{
		specs[i] = sample_spec(random, true);
		FUZZ_REQUIRE(ced_spec_problem(specs[i]) == NULL);

		/* Some scans overflow or divide by zero, and leave no seed. */
		for (int tries = 0; tries < 2; tries++)
			shim_try(add_seed, &(Seed){i, random});
	}
}

static void
read_records(void *arg)
{
	CedGroupStream *grouping = arg;
	CedRecord *record = grouping->record;
	const Ced__ScanSpec *spec = record->spec;
	const CedKeyPart *parts = record->parts;
	CedCursor in = {grouping->out.data, grouping->out.len, "the output"};

	while (in.left > 0)
	{
		ced_record_read(record, &in);
		fuzz_observe(record->key, record->key_length);
		fuzz_observe(record->states, record->states_size);
		for (size_t i = 0; i < spec->n_keys; i++)
			if (!parts[i].isnull &&
				ced_type_kind(spec->exprs[spec->keys[i]->expr]->type) == CED_BYTES)
				fuzz_observe(parts[i].bytes, parts[i].length);
	}
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	uint8 choice = *ced_cursor_take(&in, 1);
	CedScan *scan = ced_scan_create(specs[choice % PREPARED_SPECS]);
	CedGroupStream *grouping =
		ced_group_stream_create(scan, choice >= PREPARED_SPECS, &(CedSorter){0});
	int64 time;

	CED_READ(&in, time);

	/* The second time, every record meets a group that has a state already. */
	for (int i = 0; i < 2; i++)
	{
		ced_group_stream_merge(grouping, in.next, in.left);
		ced_group_stream_advance(grouping, time);
	}
	while (ced_group_stream_drain(grouping))
		;
	FUZZ_REQUIRE(shim_try(read_records, grouping) == NULL);
	ced_sorter_end(grouping->spill);
}
