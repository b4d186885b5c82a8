/*
 * group_stream.c
 *		Emits windows as they become final, and spills the groups that cannot be.
 *
 * Spilled records are sorted by a hash of their keys, and then as plain bytes, which
 * brings equal keys together.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "engine/group_stream.h"

/* Small enough to stay in the processor's cache */
#define GROUPS_PER_BATCH 1024

/* Half of the queue from a parallel worker to its leader */
#define PIECE_BYTES 32768

/* Leaves a string of all the records far below the limit of an allocation. */
#define MAX_TABLE_BYTES ((size_t) 256 * 1024 * 1024)

CedGroupStream *
ced_group_stream_create(CedScan *scan, bool partial, CedSorter *spill)
{
	CedGroupStream *stream = palloc0(sizeof(CedGroupStream));

	stream->record = ced_record_create(scan->spec, NULL);
	stream->groups = ced_groups_create(scan, stream->record);
	stream->partial = partial;
	stream->spill = spill;
	initStringInfo(&stream->out);
	return stream;
}

void
ced_group_stream_merge(CedGroupStream *stream, const char *records, size_t length)
{
	for (CedCursor in = ced_records_in(records, length); in.left > 0;)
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
	return stream->spill->sort == NULL && ced_groups_follow_time(stream->groups);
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
	CedRecord *record = stream->record;
	StringInfoData records;

	initStringInfo(&records);
	ced_groups_take_all(stream->groups, &records);
	for (CedCursor in = ced_records_in(records.data, records.len); in.left > 0;)
	{
		ced_record_read(record, &in);
		ced_sorter_add(stream->spill,
					   (int64) hash_bytes_extended((const unsigned char *) record->key,
												   (int) record->key_length, 0),
					   record->key, in.next - record->key);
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

/* Merges spilled records until a batch is full and the next record starts a new group. */
static void
load_spilled(CedGroupStream *stream)
{
	CedSorter *spill = stream->spill;
	bool same = false;

	if (!spill->is_sorted)
	{
		spill_all(stream);
		ced_sorter_advance(spill, 0);
	}
	while (spill->current.left > 0 && (same || ced_groups_count(stream->groups) < GROUPS_PER_BATCH))
	{
		ced_group_stream_merge(stream, spill->current.next, spill->current.left);
		same = ced_sorter_advance(spill, stream->record->key_length);
	}
}

bool
ced_group_stream_drain(CedGroupStream *stream)
{
	if (stream->spill->sort != NULL && stream->drained == 0)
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
	rest = ced_records_in(start, out->len - stream->handed);
	while (rest.left > 0 && rest.next - start < PIECE_BYTES)
		ced_record_read(stream->record, &rest);
	stream->handed += (int) (rest.next - start);
	return (CedCursor){start, rest.next - start, rest.name};
}
