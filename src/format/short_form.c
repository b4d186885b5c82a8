/*
 * short_form.c
 *		Writes each value in as few whole bytes as it needs, and reads them back.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bswap.h"

#include "format/decimal.h"
#include "format/short_form.h"

#define MAGIC 0x52444543 /* "CEDR" */
#define MAX_ROWS 16
#define MAX_STRING_BYTES (16 * 1024)

/* A value's first byte has its length in the low four bits, and one of these or an exponent above.
 */
#define MAX_EXPONENT 6
#define PLAIN 14
#define IS_NULL 15

bool
ced_short_form_suits(const CedBatch *batch)
{
	return batch->nrows <= MAX_ROWS && batch->string_bytes <= MAX_STRING_BYTES;
}

static void
put(StringInfo out, int tag, uint64 number)
{
	int length = number == 0 ? 0 : pg_leftmost_one_pos64(number) / 8 + 1;

	appendStringInfoCharMacro(out, (char) (tag << 4 | length));
	appendBinaryStringInfo(out, (const char *) &number, length);
}

static inline uint64
zigzag(int64 number)
{
	return (uint64) number << 1 ^ (uint64) (number >> 63);
}

static inline int64
unzigzag(uint64 number)
{
	return (int64) (number >> 1 ^ -(number & 1));
}

static inline int64
float_from(Oid type, int64 digits, int exponent)
{
	return ced_float_bits(ced_decimal_value(type, digits, (double) ced_powers_of_ten[exponent]));
}

static void
put_float(StringInfo out, Oid type, int64 bits)
{
	for (int exponent = 0; exponent <= MAX_EXPONENT; exponent++)
	{
		double digits = rint(ced_bits_float(bits) * (double) ced_powers_of_ten[exponent]);

		if (fabs(digits) < 1e15 && float_from(type, (int64) digits, exponent) == bits)
		{
			put(out, exponent, zigzag((int64) digits));
			return;
		}
	}
	put(out, PLAIN, pg_bswap64((uint64) bits));
}

static void
put_value(StringInfo out, const CedBatchColumn *column, uint32 row)
{
	if (column->nulls[row])
		put(out, IS_NULL, 0);
	else if (column->kind == CED_FLOAT)
		put_float(out, column->type, column->numbers[row]);
	else if (column->kind == CED_INTEGER)
		put(out, PLAIN, zigzag(column->numbers[row]));
	else
	{
		const bytea *entry =
			ced_dictionary_entry(&column->strings.dictionary, column->numbers[row]);

		put(out, PLAIN, ced_entry_length(entry));
		appendBinaryStringInfo(out, VARDATA(entry), (int) ced_entry_length(entry));
	}
}

uint32
ced_short_form_write(StringInfo out, const CedBatch *batch)
{
	uint32 magic = MAGIC;

	Assert(out->len == 0 && ced_short_form_suits(batch));
	CED_APPEND(out, magic);
	put(out, PLAIN, batch->nrows);
	put(out, PLAIN, batch->ncolumns);
	for (int i = 0; i < batch->ncolumns; i++)
	{
		const CedBatchColumn *column = &batch->columns[i];

		if (i > 0 && column->type == column[-1].type && column->scale == column[-1].scale)
			put(out, IS_NULL, 0);
		else
			put(out, PLAIN, (uint64) (column->scale + 1) << 32 | column->type);
		for (uint32 row = 0; row < batch->nrows; row++)
			put_value(out, column, row);
	}
	return ced_kernels->crc(out->data, out->len);
}

/* Returns the tag. */
static int
take(CedCursor *in, uint64 *number)
{
	uint8 head;

	CED_READ(in, head);
	if ((head & 15) > sizeof(uint64))
		ced_damaged(in->name, "A value has an impossible length.");
	*number = 0;
	ced_cursor_copy(in, number, head & 15);
	return head >> 4;
}

static void
take_value(CedCursor *in, CedBatch *batch, int number)
{
	const CedBatchColumn *column = &batch->columns[number];
	uint64 value;
	int tag = take(in, &value);

	if (tag == IS_NULL || column->kind == CED_INTEGER)
		ced_batch_set_number(batch, number, tag == IS_NULL, unzigzag(value));
	else if (column->kind == CED_BYTES)
		ced_batch_set_bytes(batch, number, ced_cursor_take(in, value), value);
	else
		ced_batch_set_number(batch, number, false,
							 tag <= MAX_EXPONENT ? float_from(column->type, unzigzag(value), tag)
												 : (int64) pg_bswap64(value));
}

static CedBatch *
read_batch(CedCursor *in)
{
	uint64 nrows;
	uint64 ncolumns;
	uint64 type = 0;
	CedBatch *batch;

	take(in, &nrows);
	take(in, &ncolumns);
	if (nrows == 0 || nrows > MAX_ROWS || ncolumns > CED_MAX_COLUMNS)
		ced_damaged(in->name, "The segment has an impossible size.");
	batch = ced_batch_create((int) ncolumns, palloc0(ncolumns * sizeof(Oid)));
	ced_batch_reserve(batch, nrows);
	for (int i = 0; i < batch->ncolumns; i++)
	{
		CedBatchColumn *column = &batch->columns[i];
		uint64 next;

		if (take(in, &next) != IS_NULL)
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
