/*
 * rows.c
 *		Converts a row's values by their columns' codecs.
 */
#include "postgres.h"

#include "write/rows.h"

void
ced_row_check(const CedTable *table, TupleTableSlot *slot)
{
	AttrNumber attnum = ced_table_time_column(table)->attnum;

	slot_getallattrs(slot);
	if (slot->tts_isnull[attnum - 1])
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("null value in time column \"%s\" of relation \"%s\"",
					   ced_table_column_name(table, table->layout.time_column),
					   RelationGetRelationName(table->rel)),
				errdetail("Every row of a ced_fdw table needs a time."),
				errtablecol(table->rel, attnum));
}

/* Returns the length of the value. */
static size_t
set_bytes(CedTable *table, CedBatch *batch, int column, Datum value, size_t row_bytes)
{
	const bytea *bytes = ced_datum_bytes(&table->columns[column].codec, value);
	size_t length = VARSIZE_ANY_EXHDR(bytes);

	if (row_bytes + length > CED_MAX_ROW_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("row is too big for table \"%s\"", RelationGetRelationName(table->rel)),
				errdetail("A row may hold up to %zu bytes.", CED_MAX_ROW_BYTES));
	ced_batch_set_bytes(batch, column, VARDATA_ANY(bytes), length);
	return length;
}

void
ced_row_set(CedTable *table, const TupleTableSlot *slot, CedBatch *batch)
{
	const Datum *values = slot->tts_values;
	const bool *nulls = slot->tts_isnull;
	const CedTableColumn *column = table->columns;
	int ncolumns = table->ncolumns;
	size_t row_bytes = 0;

	for (int i = 0; i < ncolumns; i++, column++)
	{
		Datum value = values[column->attnum - 1];

		if (unlikely(nulls[column->attnum - 1]))
			ced_batch_set_number(batch, i, true, 0);
		else if (column->codec.kind != CED_BYTES)
			ced_batch_set_number(batch, i, false, ced_codec_number(&column->codec, value));
		else
			row_bytes += set_bytes(table, batch, i, value, row_bytes);
	}
}

static bool
is_same_value(CedCodec *codec, Datum value, const CedBatchColumn *stored, uint32 row)
{
	const bytea *entry;
	const bytea *bytes;

	if (codec->kind != CED_BYTES)
		return ced_codec_number(codec, value) == stored->numbers[row];
	entry = ced_dictionary_entry(&stored->strings.dictionary, stored->numbers[row]);
	bytes = ced_datum_bytes(codec, value);
	return ced_bytes_compare(VARDATA(entry), ced_entry_length(entry), VARDATA_ANY(bytes),
							 VARSIZE_ANY_EXHDR(bytes)) == 0;
}

int
ced_row_find_difference(CedTable *table, const TupleTableSlot *slot, const CedBatch *batch,
						uint32 row)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		int place = table->columns[i].attnum - 1;

		if (slot->tts_isnull[place] != batch->columns[i].nulls[row] ||
			(!slot->tts_isnull[place] &&
			 !is_same_value(&table->columns[i].codec, slot->tts_values[place], &batch->columns[i],
							row)))
			return i;
	}
	return -1;
}

void
ced_row_get(CedTable *table, const CedBatch *batch, uint32 row, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	for (int i = 0; i < table->ncolumns; i++)
	{
		CedTableColumn *column = &table->columns[i];
		const CedBatchColumn *stored = &batch->columns[i];
		const bytea *entry;

		if (stored->nulls[row])
			continue;
		slot->tts_isnull[column->attnum - 1] = false;
		if (stored->kind != CED_BYTES)
		{
			slot->tts_values[column->attnum - 1] =
				ced_codec_datum(&column->codec, stored->numbers[row]);
			continue;
		}
		entry = ced_dictionary_entry(&stored->strings.dictionary, stored->numbers[row]);
		slot->tts_values[column->attnum - 1] =
			ced_bytes_datum(&column->codec, VARDATA(entry), ced_entry_length(entry));
	}
	slot->tts_tableOid = table->relid;
	ExecMaterializeSlot(ExecStoreVirtualTuple(slot));
}
