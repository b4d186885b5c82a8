/*
 * stored.c
 *		The rows of the segments that are kept in t/data.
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
	FEW,	  /* from here on, only in format 2: a palette */
	NEAR,	  /* decimals with corrections */
	SKEWED,	  /* planes, and mostly NULL */
	STORED_COLUMNS
} StoredColumn;

static const Oid stored_types[STORED_COLUMNS] = {
	TIMESTAMPTZOID, TEXTOID,   BOOLOID,	  INT2OID,	 DATEOID,	 INT8OID,	TIMESTAMPOID, INT8OID,
	FLOAT8OID,		FLOAT4OID, FLOAT8OID, FLOAT4OID, InvalidOid, FLOAT8OID, FLOAT8OID,	  INT4OID};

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
		case FEW:
			return ced_float_bits(1.0 / (double) (3 + row * row % 7));
		case NEAR:
			return ced_float_bits((double) (row + 100) / 10) + row % 2;
		case SKEWED:
			return row * row % 11 == 0 ? 100000 : row % 2;
		default:
			return -7;
	}
}

CedBatch *
stored_batch(uint32 format, CedLayout *layout)
{
	static const char *const devices[] = {"pump", "", "Kühlung"};
	static uint32 series_columns[] = {DEVICE};
	CedBatch *batch = ced_batch_create(format == 1 ? FEW : STORED_COLUMNS, stored_types);
	char *document = memset(palloc(LONG_STRING_BYTES), 'x', LONG_STRING_BYTES);

	ced_batch_reserve(batch, STORED_ROWS);
	for (; batch->nrows < STORED_ROWS; batch->nrows++)
	{
		uint32 row = batch->nrows;
		const char *device = devices[row / 800];

		for (int i = 0; i < batch->ncolumns; i++)
			ced_batch_set_number(batch, i,
								 i == ABSENT || (i == FLAG && row % 1500 == 3) ||
									 (i == SKEWED && row % 3 > 0),
								 stored_number(i, row));
		ced_batch_set_bytes(batch, DEVICE, device, strlen(device));
		ced_batch_set_bytes(batch, DOCUMENT, document,
							row % 1100 == 5 ? LONG_STRING_BYTES - row : row / 600);
	}
	*layout = (CedLayout){2, TIME, lengthof(series_columns), series_columns,
						  format == 1 ? CED_PLAIN : CED_TIGHT};
	return batch;
}
