/*
 * reconcile.c
 *		Hashes one of the table's segments at a time, and looks the archive's rows up in it.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "replica/reconcile.h"
#include "engine/keys.h"
#include "store/row_reader.h"

#define NO_ROW PG_UINT32_MAX

/* The rows of a segment, by a string that is made of each */
typedef struct RowIndex
{
	CedDictionaryBuilder strings;
	uint32 *last;	  /* by code */
	uint32 *previous; /* by row: the one before it that has the same string */
} RowIndex;

typedef struct Comparison
{
	CedTable *table;
	MemoryContext lasting;
	CedSegmentInfo *own;
	RowIndex by_values;
	RowIndex by_key;
	StringInfoData string;
	List *suspects; /* CedClashes, with the code of a key for "own_row" */
	CedReconciliation result;
} Comparison;

void
ced_segment_strike(CedSegmentInfo *segment, uint32 row)
{
	if (segment->deleted == NULL)
		segment->deleted = palloc0(CED_BITMAP_BYTES(segment->nrows));
	segment->ndeleted += !ced_bit_test(segment->deleted, row);
	ced_bit_set(segment->deleted, row);
}

static void
spell_row(Comparison *c, const CedRowReader *reader, int row, bool key_only)
{
	const CedLayout *layout = &c->table->layout;

	resetStringInfo(&c->string);
	ced_key_append_row(&c->string, reader->vectors[layout->time_column], NULL, row);
	for (int i = 0; i < (key_only ? layout->nseries_columns : c->table->ncolumns); i++)
		ced_key_append_row(
			&c->string, reader->vectors[key_only ? (int) layout->series_columns[i] : i], NULL, row);
}

static void
index_row(RowIndex *index, const StringInfoData *string, uint32 row)
{
	uint32 count = index->strings.dictionary.count;
	uint32 code = ced_dictionary_add(&index->strings, string->data, string->len);

	index->previous[row] = code < count ? index->last[code] : NO_ROW;
	index->last[code] = row;
}

static void
index_own(Comparison *c)
{
	CedRowReader *reader = ced_row_reader_open(c->table, c->own, SnapshotSelf);
	size_t size = c->own->nrows * sizeof(uint32);

	c->by_values = (RowIndex){{.context = CurrentMemoryContext}, palloc(size), palloc(size)};
	c->by_key = (RowIndex){{.context = CurrentMemoryContext}, palloc(size), palloc(size)};
	while (ced_row_reader_next(reader))
		ced_foreach_row(row, &reader->rows)
		{
			spell_row(c, reader, row, false);
			index_row(&c->by_values, &c->string, reader->page * CED_PAGE_ROWS + row);
			spell_row(c, reader, row, true);
			index_row(&c->by_key, &c->string, reader->page * CED_PAGE_ROWS + row);
		}
}

/* "matched" has the archived rows that already stand for one of the table's. */
static void
look_up(Comparison *c, CedSegmentInfo *archived, const CedRowReader *reader, int row,
		uint64 *matched)
{
	uint32 number = reader->page * CED_PAGE_ROWS + row;
	MemoryContext caller;
	int code;

	if (ced_bit_test(matched, number))
		return;
	spell_row(c, reader, row, false);
	code = ced_dictionary_find(&c->by_values.strings, c->string.data, c->string.len);
	caller = MemoryContextSwitchTo(c->lasting);
	if (code >= 0 && c->by_values.last[code] != NO_ROW)
	{
		ced_segment_strike(c->own, c->by_values.last[code]);
		c->by_values.last[code] = c->by_values.previous[c->by_values.last[code]];
		ced_bit_set(matched, number);
		c->result.doubles++;
	}
	else
	{
		spell_row(c, reader, row, true);
		if ((code = ced_dictionary_find(&c->by_key.strings, c->string.data, c->string.len)) >= 0)
			c->suspects =
				lappend(c->suspects,
						memcpy(palloc(sizeof(CedClash)),
							   &(CedClash){c->own, code, archived, number,
										   ced_vector_integer(
											   reader->vectors[c->table->layout.time_column], row)},
							   sizeof(CedClash)));
	}
	MemoryContextSwitchTo(caller);
}

static void
compare(Comparison *c, CedSegmentInfo *archived, uint64 *matched)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced segment", ALLOCSET_DEFAULT_SIZES));
	CedRowReader *reader = ced_row_reader_open(c->table, archived, SnapshotSelf);
	CedColumnReader *times = reader->readers[c->table->layout.time_column];

	for (int page = 0; page < (int) CED_PIECES(archived->nrows, CED_PAGE_ROWS); page++)
	{
		const CedStats *stats = ced_column_page_stats(times, page);

		if (stats->min <= c->own->max_time && stats->max >= c->own->min_time &&
			ced_row_reader_load(reader, page))
			ced_foreach_row(row, &reader->rows)
				look_up(c, archived, reader, row, matched);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* A key that the table has only in rows that the archive has too is no clash. */
static void
confirm_suspects(Comparison *c)
{
	ListCell *cell;

	foreach(cell, c->suspects)
	{
		CedClash *clash = lfirst(cell);
		uint32 row = c->by_key.last[clash->own_row];

		while (row != NO_ROW && c->own->deleted != NULL && ced_bit_test(c->own->deleted, row))
			row = c->by_key.previous[row];
		clash->own_row = row;
		if (row != NO_ROW)
			c->result.clashes = lappend(c->result.clashes, clash);
	}
	c->suspects = NIL;
}

CedReconciliation
ced_reconcile(CedTable *table, List *own, CedSegmentList *archived)
{
	Comparison c = {.table = table, .lasting = CurrentMemoryContext};
	MemoryContext hashing =
		AllocSetContextCreate(c.lasting, "ced reconciliation", ALLOCSET_DEFAULT_SIZES);
	uint64 **matched = palloc0(archived->count * sizeof(uint64 *));
	ListCell *cell;

	initStringInfo(&c.string);
	foreach(cell, own)
	{
		bool indexed = false;

		c.own = lfirst(cell);
		MemoryContextSwitchTo(hashing);
		for (int i = 0; i < archived->count; i++)
		{
			CedSegmentInfo *other = &archived->items[i];

			if (other->max_time < c.own->min_time || other->min_time > c.own->max_time)
				continue;
			if (!indexed)
				index_own(&c);
			indexed = true;
			if (matched[i] == NULL)
				matched[i] = MemoryContextAllocZero(c.lasting, CED_BITMAP_BYTES(other->nrows));
			compare(&c, other, matched[i]);
		}
		MemoryContextSwitchTo(c.lasting);
		confirm_suspects(&c);
		MemoryContextReset(hashing);
	}
	return c.result;
}
