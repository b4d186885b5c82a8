/*
 * stored.c
 *		The rows of the segment that is kept in t/data.
 *
 * Each column is made to get one encoding, and to take little room.  What LZ4
 * compresses is one repeated letter, which leaves its versions little choice.
 */
#include "postgres.h"

#include "samples.h"

#define STORED_ROWS (2 * CED_PAGE_ROWS + 40)

/* Two such strings are too much for a dictionary that pages share. */
#define LONG_STRING_BYTES ((size_t) 130 * 1024)

typedef enum StoredColumn
{
	TIME,	  /* narrow delta, scaled, with patches */
	DEVICE,	  /* the series, with a dictionary that its pages share */
	FLAG,	  /* narrow packed, then runs; with NULLs */
	CONSTANT, /* statistics alone */
	ABSENT,	  /* always NULL */
	WIDE_PACKED,
	WIDE_DELTA,
	WIDE_RUNS,
	DECIMAL, /* with exceptions */
	DECIMAL4,
	RAW,
	RAW4,
	DOCUMENT, /* a compressed dictionary in each page */
	STORED_COLUMNS
} StoredColumn;

static const Oid stored_types[STORED_COLUMNS] = {
	TIMESTAMPTZOID, TEXTOID,   BOOLOID,	  INT2OID,	 DATEOID,	INT8OID,   TIMESTAMPOID,
	INT8OID,		FLOAT8OID, FLOAT4OID, FLOAT8OID, FLOAT4OID, InvalidOid};

static int64
stored_number(StoredColumn column, int64 row)
{
	static const double oddities[] = {-0.0, INFINITY, 1.0 / 3};
	int64 tail = Max(row - 2 * CED_PAGE_ROWS, 0);

	switch (column)
	{
		case TIME:
			return INT64CONST(762566400000000) + (row + row / 300 * 3600) * 1000000;
		case FLAG:
			return row < CED_PAGE_ROWS ? row * row / 7 % 2 : row / 32 % 2;
		case WIDE_PACKED:
			return (int64) ((uint64) (tail * tail * tail) * UINT64CONST(0x9e3779b97f4a7c15));
		case WIDE_DELTA:
			return row * INT64CONST(86400000000) + row / 500;
		case WIDE_RUNS:
			return PG_INT64_MIN + (row / 64 % 3 << 31) + row / 64 % 2;
		case DECIMAL:
			return ced_float_bits(row % 700 == 9 ? oddities[row / 700] : (double) (row - 99) / 100);
		case DECIMAL4:
			return ced_float_bits((float) ((double) row / 10));
		case RAW:
			return (row < 1500 ? ced_float_bits(1e300) : CED_NAN_KEY) + row;
		case RAW4:
			return ced_float_bits(0x1p-100) + (row << 29);
		default:
			return -7;
	}
}

CedBatch *
stored_batch(CedLayout *layout)
{
	static const char *const devices[] = {"pump", "", "Kühlung"};
	static uint32 series_columns[] = {DEVICE};
	CedBatch *batch = ced_batch_create(STORED_COLUMNS, stored_types);
	char *document = memset(palloc(LONG_STRING_BYTES), 'x', LONG_STRING_BYTES);

	ced_batch_reserve(batch, STORED_ROWS);
	for (; batch->nrows < STORED_ROWS; batch->nrows++)
	{
		uint32 row = batch->nrows;
		const char *device = devices[row / 800];

		for (int i = 0; i < STORED_COLUMNS; i++)
			ced_batch_set_number(batch, i, i == ABSENT || (i == FLAG && row % 1500 == 3),
								 stored_number(i, row));
		ced_batch_set_bytes(batch, DEVICE, device, strlen(device));
		ced_batch_set_bytes(batch, DOCUMENT, document,
							row % 1100 == 5 ? LONG_STRING_BYTES - row : row / 600);
	}
	*layout = (CedLayout){2, TIME, lengthof(series_columns), series_columns, CED_FORMAT_1};
	return batch;
}
