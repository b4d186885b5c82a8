/*
 * group_stream.c
 *		Emits windows as they become final, and spills the groups that cannot be.
 *
 * Spilled records are sorted as plain bytes, which brings equal keys together.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "engine/group_stream.h"

/* Small enough to stay in the processor's cache */
#define GROUPS_PER_BATCH 1024

/* Half of the queue from a parallel worker to its leader */
#define PIECE_BYTES 32768

/* Leaves a string of all the records far below the limit of an allocation. */
#define MAX_TABLE_BYTES ((size_t) 256 * 1024 * 1024)

CedGroupStream *
ced_group_stream_create(CedScan *scan, bool partial)
{
	CedGroupStream *stream = palloc0(sizeof(CedGroupStream));

	stream->spec = scan->spec;
	stream->groups = ced_groups_create(scan);
	stream->partial = partial;
	initStringInfo(&stream->out);
	return stream;
}

void
ced_group_stream_merge(CedGroupStream *stream, const char *records, size_t length)
{
	CedCursor in = {records, length, "a list of groups"};

	while (in.left > 0)
		ced_groups_merge_record(stream->groups, &in);
}

static size_t
memory_limit(void)
{
	return Min(get_hash_memory_limit(), MAX_TABLE_BYTES);
}

static bool
is_too_large(const CedGroupStream *stream)
{
	return ced_groups_memory(stream->groups) > memory_limit();
}

/* After a spill, the table no longer holds the whole of any group. */
static bool
can_emit_early(const CedGroupStream *stream)
{
	return stream->spill == NULL && ced_groups_follow_time(stream->groups);
}

bool
ced_group_stream_is_crowded(const CedGroupStream *stream)
{
	/* Waiting for the table to double keeps the cost of looking linear. */
	return is_too_large(stream) ||
		   (can_emit_early(stream) &&
			ced_groups_count(stream->groups) >= 2 * stream->still_open + GROUPS_PER_BATCH);
}

static void
spill_all(CedGroupStream *stream)
{
	StringInfoData records;
	CedCursor in;

	if (stream->spill == NULL)
		stream->spill =
			tuplesort_begin_datum(BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
								  InvalidOid, false, work_mem, NULL, TUPLESORT_NONE);
	initStringInfo(&records);
	ced_groups_take_all(stream->groups, &records);
	for (in = (CedCursor){records.data, records.len, "a list of groups"}; in.left > 0;)
	{
		const char *start = in.next;
		bytea *record;

		ced_group_record_read(stream->spec, &in, NULL, NULL);
		record = palloc(VARHDRSZ + (in.next - start));
		SET_VARSIZE(record, VARHDRSZ + (in.next - start));
		memcpy(VARDATA(record), start, in.next - start);
		tuplesort_putdatum(stream->spill, PointerGetDatum(record), false);
		pfree(record);
	}
	pfree(records.data);
}

void
ced_group_stream_make_room(CedGroupStream *stream)
{
	if (!is_too_large(stream))
		return;
	if (stream->partial)
		ced_groups_take_all(stream->groups, &stream->out);
	else
		spill_all(stream);
}

void
ced_group_stream_advance(CedGroupStream *stream, int64 time)
{
	if (can_emit_early(stream))
	{
		ced_groups_take_final(stream->groups, time, &stream->out);
		stream->still_open = ced_groups_count(stream->groups);
	}
	ced_group_stream_make_room(stream);
}

bool
ced_group_stream_add_chunk(CedGroupStream *stream)
{
	return ced_groups_add_chunk(stream->groups, memory_limit());
}

static bytea *
next_spilled(CedGroupStream *stream)
{
	Datum record;
	bool isnull;

	return ced_tuplesort_getdatum(stream->spill, &record, &isnull) ? DatumGetByteaP(record) : NULL;
}

/* Merges spilled records until a batch is full and the next record starts a new group. */
static void
load_spilled(CedGroupStream *stream)
{
	bool more = true;

	if (!stream->spill_sorted)
	{
		spill_all(stream);
		tuplesort_performsort(stream->spill);
		stream->spill_sorted = true;
		stream->spill_next = next_spilled(stream);
	}
	while (more && stream->spill_next != NULL)
	{
		bytea *record = stream->spill_next;
		size_t length = ced_entry_length(record);
		size_t key_length = length - stream->spec->n_aggregates * sizeof(CedAggState);
		bytea *next = next_spilled(stream);

		CHECK_FOR_INTERRUPTS();
		ced_group_stream_merge(stream, VARDATA(record), length);
		more = ced_groups_count(stream->groups) < GROUPS_PER_BATCH ||
			   (next != NULL && ced_entry_length(next) == length &&
				memcmp(VARDATA(next), VARDATA(record), key_length) == 0);
		pfree(record);
		stream->spill_next = next;
	}
}

bool
ced_group_stream_drain(CedGroupStream *stream)
{
	if (stream->spill != NULL && stream->drained == 0)
		load_spilled(stream);
	if (ced_groups_count(stream->groups) == 0)
		return false;
	stream->drained =
		ced_groups_take_some(stream->groups, stream->drained, GROUPS_PER_BATCH, &stream->out);
	return true;
}

bool
ced_group_stream_is_backed_up(const CedGroupStream *stream)
{
	return (size_t) (stream->out.len - stream->handed) > memory_limit();
}

CedCursor
ced_group_stream_next_piece(CedGroupStream *stream)
{
	StringInfo out = &stream->out;
	CedCursor rest;
	const char *start;

	if (stream->handed > out->len / 4)
	{
		out->len -= stream->handed;
		memmove(out->data, out->data + stream->handed, out->len);
		stream->handed = 0;
	}
	start = out->data + stream->handed;
	rest = (CedCursor){start, out->len - stream->handed, "a list of groups"};
	while (rest.left > 0 && rest.next - start < PIECE_BYTES)
		ced_group_record_read(stream->spec, &rest, NULL, NULL);
	stream->handed += (int) (rest.next - start);
	return (CedCursor){start, rest.next - start, rest.name};
}

void
ced_group_stream_end(CedGroupStream *stream)
{
	if (stream->spill != NULL)
		tuplesort_end(stream->spill);
	stream->spill = NULL;
}
