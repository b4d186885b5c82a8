/*
 * row_reader.c
 *		Reads a segment's rows with all their columns, a page at a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/fill.h"
#include "store/row_reader.h"
#include "store/segments.h"

CedRowReader *
ced_row_reader_create(CedTable *table, CedSegment *segment, const int *map, const uint64 *deleted)
{
	CedRowReader *reader = palloc(sizeof(CedRowReader));

	*reader = (CedRowReader){.table = table, .segment = segment, .deleted = deleted, .page = -1};
	reader->readers = palloc0(table->ncolumns * sizeof(CedColumnReader *));
	reader->vectors = palloc(table->ncolumns * sizeof(CedVector *));
	for (int i = 0; i < table->ncolumns; i++)
	{
		const CedTableColumn *column = &table->columns[i];

		reader->vectors[i] = ced_vector_create(CurrentMemoryContext, column->codec.type);
		if (map[i] >= 0)
			reader->readers[i] =
				ced_segment_column_as(segment, map[i], column->codec.type, column->codec.scale);
		else if (column->fill != NULL && column->codec.kind == CED_BYTES)
		{
			CedDictionaryBuilder *one = palloc(sizeof(CedDictionaryBuilder));

			ced_dictionary_init(one);
			ced_dictionary_add(one, column->fill->data.data, column->fill->data.len);
			reader->vectors[i]->dictionary = &one->dictionary;
		}
	}
	return reader;
}

/* A copy of a fleet table, with the fills of one of its archives. */
static CedTable *
with_fills(const CedTable *table, const CedOrigin *origin)
{
	CedTable *copy = memcpy(palloc(sizeof(CedTable)), table, sizeof(CedTable));
	size_t size = table->ncolumns * sizeof(CedTableColumn);

	copy->columns = memcpy(palloc(size), table->columns, size);
	for (int i = 0; i < table->ncolumns; i++)
		copy->columns[i].fill = origin->fills[i];
	return copy;
}

CedRowReader *
ced_row_reader_open(CedTable *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	int *map = palloc(table->ncolumns * sizeof(int));

	ced_fill_load(table);
	if (info->origin != NULL)
		table = with_fills(table, info->origin);
	for (int i = 0; i < table->ncolumns; i++)
		map[i] = ced_segment_find_column(info, table->columns[i].attnum);
	return ced_row_reader_create(table, ced_store_open(table, info, snapshot), map, info->deleted);
}

bool
ced_row_reader_load(CedRowReader *reader, int page)
{
	uint32 nrows = reader->segment->footer->rows;

	Assert(page >= 0 && (uint32) page * CED_PAGE_ROWS < nrows);
	CHECK_FOR_INTERRUPTS();
	reader->page = page;
	ced_page_live_rows(nrows, page, reader->deleted, &reader->rows);
	if (ced_rows_empty(&reader->rows))
		return false;
	for (int i = 0; i < reader->table->ncolumns; i++)
	{
		const Ced__Value *fill = reader->table->columns[i].fill;

		if (reader->readers[i] != NULL)
			ced_column_read_page(reader->readers[i], page, reader->vectors[i]);
		else
			ced_vector_set_constant(reader->vectors[i], ced_page_rows(nrows, page), fill == NULL,
									fill != NULL ? fill->number : 0);
	}
	return true;
}

bool
ced_row_reader_next(CedRowReader *reader)
{
	while ((uint32) (reader->page + 1) * CED_PAGE_ROWS < reader->segment->footer->rows)
		if (ced_row_reader_load(reader, reader->page + 1))
			return true;
	return false;
}

void
ced_row_reader_store(CedRowReader *reader, int row, TupleTableSlot *slot)
{
	Assert(reader->page >= 0 && row < ced_page_rows(reader->segment->footer->rows, reader->page));
	ExecClearTuple(slot);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	for (int i = 0; i < reader->table->ncolumns; i++)
	{
		CedTableColumn *column = &reader->table->columns[i];

		if (ced_vector_isnull(reader->vectors[i], row))
			continue;
		slot->tts_isnull[column->attnum - 1] = false;
		slot->tts_values[column->attnum - 1] =
			ced_vector_datum(&column->codec, reader->vectors[i], row);
	}
	slot->tts_tableOid = reader->table->relid;
	ExecStoreVirtualTuple(slot);
}

CedTableReader
ced_table_reader_begin(CedTable *table, Snapshot snapshot)
{
	return (CedTableReader){.table = table,
							.list = ced_manifest_list(table->relid, RegisterSnapshot(snapshot)),
							.context = AllocSetContextCreate(CurrentMemoryContext, "ced segment",
															 ALLOCSET_DEFAULT_SIZES)};
}

void
ced_table_reader_end(CedTableReader *rows)
{
	MemoryContextDelete(rows->context);
	UnregisterSnapshot(rows->list->snapshot);
}

bool
ced_table_reader_next(CedTableReader *rows, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->context);

	Assert(caller != rows->context);
	rows->row =
		rows->reader != NULL ? ced_rows_next(&rows->reader->rows, rows->row + 1) : CED_PAGE_ROWS;
	while (rows->row == CED_PAGE_ROWS)
	{
		if (rows->reader != NULL && ced_row_reader_next(rows->reader))
			rows->row = ced_rows_next(&rows->reader->rows, 0);
		else if (rows->list->count == 0 ||
				 rows->segment == &rows->list->items[rows->list->count - 1])
			break;
		else
		{
			MemoryContextReset(rows->context);
			rows->segment = rows->segment != NULL ? rows->segment + 1 : rows->list->items;
			rows->reader = ced_row_reader_open(rows->table, rows->segment, rows->list->snapshot);
		}
	}
	MemoryContextSwitchTo(caller);
	if (rows->row < CED_PAGE_ROWS && slot != NULL)
		ced_row_reader_store(rows->reader, rows->row, slot);
	return rows->row < CED_PAGE_ROWS;
}

CedTimeReader
ced_time_reader_open(const CedTable *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	Oid type = ced_table_time_column(table)->codec.type;

	return (CedTimeReader){ced_segment_column(ced_store_open(table, info, snapshot),
											  ced_segment_find_column(info, info->time_attnum),
											  type),
						   ced_vector_create(CurrentMemoryContext, type),
						   (int) CED_PIECES(info->nrows, CED_PAGE_ROWS)};
}

const int64 *
ced_time_reader_page(CedTimeReader *reader, int page)
{
	CHECK_FOR_INTERRUPTS();
	ced_column_read_page(reader->column, page, reader->vector);
	return ced_vector_keys(reader->vector);
}
