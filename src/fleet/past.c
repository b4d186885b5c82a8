/*
 * past.c
 *		Marks are stored as runs, each with its step from the one before, and compressed.
 *
 * Rows lie in order of series and time, so steady ingest and retention give every series the
 * same steps, which then take room only once.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fleet/past.h"
#include "link/message.h"
#include "store/description.h"

#define MARKS "the history of a segment"
#define RUN_BYTES (sizeof(uint64) + sizeof(uint32))

ProtobufCBinaryData
ced_marks_pack(const int64 *marks, uint32 nrows)
{
	StringInfoData runs;
	uint64 before = 0;
	StringInfoData packed;

	initStringInfo(&runs);
	for (uint32 row = 0, count; row < nrows; row += count)
	{
		uint64 step = (uint64) marks[row] - before;

		for (count = 1; row + count < nrows && marks[row + count] == marks[row];)
			count++;
		if (count == nrows && step == 0)
			return (ProtobufCBinaryData){0};
		CED_APPEND(&runs, step);
		CED_APPEND(&runs, count);
		before += step;
	}
	initStringInfo(&packed);
	CED_APPEND(&packed, runs.len);
	if (ced_zstd_append(&packed, runs.data, runs.len, MaxAllocSize, CED_TIGHT) == 0)
		elog(ERROR, "could not compress %s", MARKS);
	pfree(runs.data);
	return ced_binary(packed.data, packed.len);
}

int64 *
ced_marks_unpack(ProtobufCBinaryData packed, uint32 nrows)
{
	CedCursor in = {(const char *) packed.data, packed.len, MARKS};
	int64 *marks = palloc0(nrows * sizeof(int64));
	uint32 size;
	uint64 mark = 0;
	uint32 row = 0;
	char *runs;

	if (packed.len == 0)
		return marks;
	CED_READ(&in, size);
	if (size > nrows * RUN_BYTES)
		ced_damaged(MARKS, "It has an impossible size.");
	runs = palloc(size);
	ced_zstd_take(&in, in.left, runs, size);
	for (in = (CedCursor){runs, size, MARKS}; row < nrows;)
	{
		uint64 step;
		uint32 count;

		CED_READ(&in, step);
		CED_READ(&in, count);
		if (count > nrows - row)
			ced_damaged(MARKS, "It has too many rows.");
		for (mark += step; count > 0; count--)
			marks[row++] = (int64) mark;
	}
	pfree(runs);
	return marks;
}

CedLives
ced_lives_read(const Ced__Past *past, uint32 nrows)
{
	static const Ced__Past none = CED__PAST__INIT;

	past = past != NULL ? past : &none;
	return (CedLives){nrows, ced_marks_unpack(past->born, nrows),
					  ced_marks_unpack(past->died, nrows)};
}

TimestampTz
ced_lives_forget(CedLives *lives, TimestampTz until)
{
	TimestampTz latest = 0;

	for (uint32 row = 0; row < lives->nrows; row++)
	{
		if (lives->born[row] <= until)
		{
			latest = Max(latest, lives->born[row]);
			lives->born[row] = 0;
		}
		if (ced_mark_of(lives->died[row]) <= until)
		{
			latest = Max(latest, ced_mark_of(lives->died[row]));
			lives->died[row] = 0;
		}
	}
	return latest;
}

Ced__Past *
ced_lives_write(const CedLives *lives)
{
	Ced__Past *past = ced_message_new(&ced__past__descriptor);

	for (uint32 row = 0; row < lives->nrows; row++)
		past->latest = Max(past->latest, Max(lives->born[row], ced_mark_of(lives->died[row])));
	if (past->latest == 0)
		return NULL;
	past->born = ced_marks_pack(lives->born, lives->nrows);
	past->died = ced_marks_pack(lives->died, lives->nrows);
	return past;
}

Ced__Description *
ced_past_description(const Ced__Description *description)
{
	Ced__Description *brief = ced_message_new(&ced__description__descriptor);

	brief->columns = description->columns;
	brief->n_columns = description->n_columns;
	brief->time_attnum = description->time_attnum;
	brief->numbering = description->numbering;
	brief->encoding = description->encoding;
	return brief;
}

/* What a column of today was then, or NULL.  Only names outlast a recovery into another table. */
static const Ced__ArchiveColumn *
predecessor(const Ced__Description *then, const Ced__Description *now,
			const Ced__ArchiveColumn *column)
{
	const Ced__ArchiveColumn *found;

	if (now->numbering != 0 && now->numbering == then->numbering)
		return ced_description_column(then, column->attnum);
	found = ced_description_column_named(then, column->name, false);
	for (size_t i = 0; found == NULL && i < column->n_former_names; i++)
		found = ced_description_column_named(then, column->former_names[i], false);
	return found;
}

const Ced__Description *
ced_past_translate(CedSegmentInfo *segment, const Ced__Description *then,
				   const Ced__Description *now)
{
	Ced__Description *view;
	int16 *map;

	if (then == NULL || then == now)
		return now;
	map = palloc0((CED_MAX_COLUMNS + 1) * sizeof(int16));
	view = memcpy(palloc(sizeof(*view)), now, sizeof(*view));
	view->columns = palloc(now->n_columns * sizeof(Ced__ArchiveColumn *));
	for (size_t i = 0; i < now->n_columns; i++)
	{
		const Ced__ArchiveColumn *old = predecessor(then, now, now->columns[i]);
		Ced__ArchiveColumn *column = view->columns[i] = palloc(sizeof(*column));

		*column = *now->columns[i];
		if (old == NULL)
			continue;
		map[old->attnum] = (int16) column->attnum;
		column->type = old->type;
		column->type_name = old->type_name;
		column->typmod = old->typmod;
		column->fill = old->fill;
	}
	view->time_attnum = map[then->time_attnum];
	ced_segments_renumber(segment, 1, map, (AttrNumber) view->time_attnum);
	pfree(map);
	return view;
}

List *
ced_compared_columns(const Ced__Description *description, bool all)
{
	List *attnums = list_make1_int((int) description->time_attnum);

	for (size_t i = 0; i < description->n_columns; i++)
	{
		uint32 attnum = description->columns[i]->attnum;
		bool is_wanted = all;

		/* Release 0.2 names the series only as a part of a key. */
		for (size_t j = 0; j < description->n_key; j++)
			is_wanted |= description->key[j] == attnum;
		for (size_t j = 0; j < description->n_series; j++)
			is_wanted |= description->series[j] == attnum;
		if (is_wanted && attnum != description->time_attnum)
			attnums = lappend_int(attnums, (int) attnum);
	}
	return attnums;
}
