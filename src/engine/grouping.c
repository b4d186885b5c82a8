/*
 * grouping.c
 *		Emits windows as they become final, and spills the groups that cannot be.
 *
 * Spilled records are sorted as plain bytes, which brings equal keys together.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "engine/grouping.h"

/* Small enough to stay in the processor's cache */
#define GROUPS_PER_BATCH 1024

/* Leaves a string of all the records far below the limit of an allocation. */
#define MAX_TABLE_BYTES ((size_t) 256 * 1024 * 1024)

CedGrouping *
ced_grouping_create(CedScan *scan, bool partial)
{
	CedGrouping *grouping = palloc0(sizeof(CedGrouping));

	grouping->spec = scan->spec;
	grouping->groups = ced_groups_create(scan);
	grouping->partial = partial;
	initStringInfo(&grouping->out);
	return grouping;
}

void
ced_grouping_merge(CedGrouping *grouping, const char *records, size_t length)
{
	CedCursor in = {records, length, "a list of groups"};

	while (in.left > 0)
		ced_groups_merge_record(grouping->groups, &in);
}

static size_t
memory_limit(void)
{
	return Min(get_hash_memory_limit(), MAX_TABLE_BYTES);
}

static bool
is_too_large(const CedGrouping *grouping)
{
	return ced_groups_memory(grouping->groups) > memory_limit();
}

/* After a spill, the table no longer holds the whole of any group. */
static bool
can_emit_early(const CedGrouping *grouping)
{
	return grouping->spill == NULL && ced_groups_follow_time(grouping->groups);
}

bool
ced_grouping_is_crowded(const CedGrouping *grouping)
{
	/* Waiting for the table to double keeps the cost of looking linear. */
	return is_too_large(grouping) ||
		   (can_emit_early(grouping) &&
			ced_groups_count(grouping->groups) >= 2 * grouping->still_open + GROUPS_PER_BATCH);
}

static void
spill_all(CedGrouping *grouping)
{
	StringInfoData records;
	CedCursor in;

	if (grouping->spill == NULL)
		grouping->spill =
			tuplesort_begin_datum(BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
								  InvalidOid, false, work_mem, NULL, TUPLESORT_NONE);
	initStringInfo(&records);
	ced_groups_take_all(grouping->groups, &records);
	for (in = (CedCursor){records.data, records.len, "a list of groups"}; in.left > 0;)
	{
		const char *start = in.next;
		bytea *record;

		ced_group_record_read(grouping->spec, &in, NULL, NULL);
		record = palloc(VARHDRSZ + (in.next - start));
		SET_VARSIZE(record, VARHDRSZ + (in.next - start));
		memcpy(VARDATA(record), start, in.next - start);
		tuplesort_putdatum(grouping->spill, PointerGetDatum(record), false);
		pfree(record);
	}
	pfree(records.data);
}

void
ced_grouping_make_room(CedGrouping *grouping)
{
	if (!is_too_large(grouping))
		return;
	if (grouping->partial)
		ced_groups_take_all(grouping->groups, &grouping->out);
	else
		spill_all(grouping);
}

void
ced_grouping_advance(CedGrouping *grouping, int64 time)
{
	if (can_emit_early(grouping))
	{
		ced_groups_take_final(grouping->groups, time, &grouping->out);
		grouping->still_open = ced_groups_count(grouping->groups);
	}
	ced_grouping_make_room(grouping);
}

bool
ced_grouping_add_chunk(CedGrouping *grouping)
{
	return ced_groups_add_chunk(grouping->groups, memory_limit());
}

static bytea *
next_spilled(CedGrouping *grouping)
{
	Datum record;
	bool isnull;

	return ced_tuplesort_getdatum(grouping->spill, &record, &isnull) ? DatumGetByteaP(record)
																	 : NULL;
}

/* Merges spilled records until a batch is full and the next record starts a new group. */
static void
load_spilled(CedGrouping *grouping)
{
	bool more = true;

	if (!grouping->spill_sorted)
	{
		spill_all(grouping);
		tuplesort_performsort(grouping->spill);
		grouping->spill_sorted = true;
		grouping->spill_next = next_spilled(grouping);
	}
	while (more && grouping->spill_next != NULL)
	{
		bytea *record = grouping->spill_next;
		size_t length = ced_entry_length(record);
		size_t key_length = length - grouping->spec->n_aggregates * sizeof(CedAggState);
		bytea *next = next_spilled(grouping);

		CHECK_FOR_INTERRUPTS();
		ced_grouping_merge(grouping, VARDATA(record), length);
		more = ced_groups_count(grouping->groups) < GROUPS_PER_BATCH ||
			   (next != NULL && ced_entry_length(next) == length &&
				memcmp(VARDATA(next), VARDATA(record), key_length) == 0);
		pfree(record);
		grouping->spill_next = next;
	}
}

bool
ced_grouping_drain(CedGrouping *grouping)
{
	if (grouping->spill != NULL)
		load_spilled(grouping);
	if (ced_groups_count(grouping->groups) == 0)
		return false;
	ced_groups_take_all(grouping->groups, &grouping->out);
	return true;
}

void
ced_grouping_end(CedGrouping *grouping)
{
	if (grouping->spill != NULL)
		tuplesort_end(grouping->spill);
	grouping->spill = NULL;
}
