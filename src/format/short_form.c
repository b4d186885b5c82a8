/*
 * short_form.c
 *		Writes each value in as few whole bytes as it needs, and reads them back.
 */
#include "postgres.h"

#include "format/decimal.h"
#include "format/items.h"
#include "format/short_form.h"

#define MAGIC 0x52444543 /* "CEDR" */
#define MAX_STRING_BYTES (16 * 1024)

bool
ced_short_form_suits(const CedBatch *batch)
{
	return batch->nrows <= CED_MAX_SHORT_ROWS && batch->string_bytes <= MAX_STRING_BYTES;
}

static void
put_value(StringInfo out, const CedBatchColumn *column, uint32 row)
{
	if (column->nulls[row])
		ced_item_put(out, CED_ITEM_ABSENT, 0);
	else if (column->kind != CED_BYTES)
		ced_item_put_number(out, column->type, column->numbers[row]);
	else
	{
		const bytea *entry =
			ced_dictionary_entry(&column->strings.dictionary, column->numbers[row]);

		ced_item_put(out, CED_ITEM_PLAIN, ced_entry_length(entry));
		appendBinaryStringInfo(out, VARDATA(entry), (int) ced_entry_length(entry));
	}
}

uint32
ced_short_form_write(StringInfo out, const CedBatch *batch)
{
	uint32 magic = MAGIC;

	Assert(out->len == 0 && ced_short_form_suits(batch));
	CED_APPEND(out, magic);
	ced_item_put(out, CED_ITEM_PLAIN, batch->nrows);
	ced_item_put(out, CED_ITEM_PLAIN, batch->ncolumns);
	for (int i = 0; i < batch->ncolumns; i++)
	{
		const CedBatchColumn *column = &batch->columns[i];

		if (i > 0 && column->type == column[-1].type && column->scale == column[-1].scale)
			ced_item_put(out, CED_ITEM_ABSENT, 0);
		else
			ced_item_put(out, CED_ITEM_PLAIN, (uint64) (column->scale + 1) << 32 | column->type);
		for (uint32 row = 0; row < batch->nrows; row++)
			put_value(out, column, row);
	}
	return ced_kernels->crc(out->data, out->len);
}

static void
take_value(CedCursor *in, CedBatch *batch, int number)
{
	const CedBatchColumn *column = &batch->columns[number];
	uint64 value;
	int tag = ced_item_take(in, &value);

	if (tag == CED_ITEM_ABSENT || column->kind != CED_BYTES)
		ced_batch_set_number(batch, number, tag == CED_ITEM_ABSENT,
							 ced_item_number(column->type, tag, value));
	else
		ced_batch_set_bytes(batch, number, ced_cursor_take(in, value), value);
}

static CedBatch *
read_batch(CedCursor *in)
{
	uint64 nrows;
	uint64 ncolumns;
	uint64 type = 0;
	CedBatch *batch;

	ced_item_take(in, &nrows);
	ced_item_take(in, &ncolumns);
	if (nrows == 0 || nrows > CED_MAX_SHORT_ROWS || ncolumns > CED_MAX_COLUMNS)
		ced_damaged(in->name, "The segment has an impossible size.");
	batch = ced_batch_create((int) ncolumns, palloc0(ncolumns * sizeof(Oid)));
	ced_batch_reserve(batch, nrows);
	for (int i = 0; i < batch->ncolumns; i++)
	{
		CedBatchColumn *column = &batch->columns[i];
		uint64 next;

		if (ced_item_take(in, &next) != CED_ITEM_ABSENT)
			type = next;
		column->type = (Oid) type;
		column->kind = ced_type_kind(column->type);
		column->scale = (int) (type >> 32 & 0xff) - 1;
		if (column->scale >= 0 && (column->type != INT8OID || column->scale > CED_DECIMAL_DIGITS))
			ced_damaged(in->name, "A column has an impossible type.");
		for (batch->nrows = 0; batch->nrows < nrows; batch->nrows++)
			take_value(in, batch, i);
	}
	batch->nrows = nrows;
	return batch;
}

void
ced_short_form_expand(CedSource *source, uint32 checksum, int chunk_pages)
{
	CedCursor in = {source->bytes, source->size, source->name};
	StringInfoData segment;
	uint32 magic;

	CED_READ(&in, magic);
	if (magic != MAGIC)
		return;
	if (ced_kernels->crc(source->bytes, source->size) != checksum)
		ced_damaged(source->name, "The segment's checksum is not the expected one.");
	if (chunk_pages < 1 || chunk_pages > CED_MAX_CHUNK_PAGES)
		ced_damaged(source->name, "The segment does not have the expected rows.");
	initStringInfo(&segment);
	ced_segment_write(&segment, read_batch(&in),
					  &(CedLayout){.chunk_pages = chunk_pages, .time_column = -1});
	source->bytes = segment.data;
	source->size = segment.len;
	source->is_expanded = true;
}
