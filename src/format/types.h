/*
 * types.h
 *		How values are held, in segments and in the engine.
 *
 * A value of a native fixed-width type is a "number": an int64 that holds the
 * integer itself or the bits of a double, to which float4 widens exactly.  Its
 * "key" is an int64 that sorts the way PostgreSQL sorts the value.  All other
 * values are byte strings, which reach the engine as codes into a dictionary.
 */
#ifndef CED_TYPES_H
#define CED_TYPES_H

#include <math.h>

#include "catalog/pg_type_d.h"
#include "port/pg_bitutils.h"

#include "compat.h"

#define CED_PAGE_ROWS 1024
#define CED_PAGE_WORDS (CED_PAGE_ROWS / 64)
#define CED_MAX_CHUNK_PAGES 64
#define CED_MAX_SEGMENT_ROWS (1 << 20)

/* The number of pieces of "size" that cover "count". */
#define CED_PIECES(count, size) (((count) + (size) -1) / (size))

/* The bytes in a bitmap of "nrows", which always consists of whole words. */
#define CED_BITMAP_BYTES(nrows) (CED_PIECES((size_t) (nrows), 64) * sizeof(uint64))

typedef enum CedKind
{
	CED_INTEGER,
	CED_FLOAT,
	CED_BYTES
} CedKind;

static inline CedKind
ced_type_kind(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return CED_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
			return CED_FLOAT;
		default:
			return CED_BYTES;
	}
}

/* Whether what is stored as one type can be read as another: the same, or a wider one. */
static inline bool
ced_type_fits(Oid stored, Oid wanted)
{
	return stored == wanted || (stored == INT2OID && wanted == INT4OID) ||
		   ((stored == INT2OID || stored == INT4OID) && wanted == INT8OID) ||
		   (stored == FLOAT4OID && wanted == FLOAT8OID);
}

static inline int64
ced_float_bits(double value)
{
	int64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

static inline double
ced_bits_float(int64 bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Every NaN has this key, above infinity.  -0 has key -1, just below 0. */
#define CED_NAN_KEY INT64CONST(0x7ff8000000000000)

static inline int64
ced_float_key(double value)
{
	int64 bits = ced_float_bits(value);
	int64 key = bits < 0 ? bits ^ PG_INT64_MAX : bits;

	/* Integer tests alone, so that a loop over this can be vectorised */
	return (bits & PG_INT64_MAX) > INT64CONST(0x7ff0000000000000) ? CED_NAN_KEY : key;
}

/* Like the key, but equal for -0 and 0, as PostgreSQL compares them. */
static inline int64
ced_comparable_key(bool is_float, int64 key)
{
	return key + (is_float & (key == -1));
}

static inline double
ced_key_float(int64 key)
{
	return ced_bits_float(key < 0 ? key ^ PG_INT64_MAX : key);
}

static inline int64
ced_key_number(CedKind kind, int64 key)
{
	return kind == CED_FLOAT ? ced_float_bits(ced_key_float(key)) : key;
}

static inline int64
ced_number_key(CedKind kind, int64 number)
{
	return kind == CED_FLOAT ? ced_float_key(ced_bits_float(number)) : number;
}

/* For qsort() and bsearch(), of keys or of structs that start with one. */
static inline int
ced_compare_keys(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static inline int
ced_bit_width(uint64 value)
{
	return value == 0 ? 0 : pg_leftmost_one_pos64(value) + 1;
}

/* Makes numbers near 0 small, whatever their sign. */
static inline uint64
ced_zigzag(int64 number)
{
	return (uint64) number << 1 ^ (uint64) (number >> 63);
}

static inline int64
ced_unzigzag(uint64 number)
{
	return (int64) (number >> 1 ^ -(number & 1));
}

/* A set of the rows of one page.  Bits past the page's end are always clear. */
typedef struct CedRows
{
	uint64 words[CED_PAGE_WORDS];
} CedRows;

static inline bool
ced_bit_test(const uint64 *words, uint32 bit)
{
	return (words[bit / 64] >> (bit % 64)) & 1;
}

static inline void
ced_bit_set(uint64 *words, uint32 bit)
{
	words[bit / 64] |= UINT64CONST(1) << (bit % 64);
}

static inline void
ced_bit_clear(uint64 *words, uint32 bit)
{
	words[bit / 64] &= ~(UINT64CONST(1) << (bit % 64));
}

/* The bits of word number "word" that lie in [start, end). */
static inline uint64
ced_word_mask(int word, int start, int end)
{
	int low = Max(start - word * 64, 0);
	int high = Min(end - word * 64, 64);

	return high <= low ? 0 : (PG_UINT64_MAX >> (64 - (high - low))) << low;
}

static inline void
ced_rows_fill(CedRows *rows, int nrows)
{
	if (nrows == CED_PAGE_ROWS)
		memset(rows, 0xff, sizeof(CedRows));
	else
		for (int i = 0; i < CED_PAGE_WORDS; i++)
			rows->words[i] = ced_word_mask(i, 0, nrows);
}

static inline void
ced_rows_intersect(CedRows *rows, const CedRows *other)
{
	for (int i = 0; i < CED_PAGE_WORDS; i++)
		rows->words[i] &= other->words[i];
}

static inline void
ced_rows_unite(CedRows *rows, const CedRows *other)
{
	for (int i = 0; i < CED_PAGE_WORDS; i++)
		rows->words[i] |= other->words[i];
}

static inline void
ced_rows_subtract(CedRows *rows, const CedRows *other)
{
	for (int i = 0; i < CED_PAGE_WORDS; i++)
		rows->words[i] &= ~other->words[i];
}

static inline bool
ced_rows_empty(const CedRows *rows)
{
	uint64 any = 0;

	for (int i = 0; i < CED_PAGE_WORDS; i++)
		any |= rows->words[i];
	return any == 0;
}

/* The first member at or after "row"; CED_PAGE_ROWS if there is none. */
static inline int
ced_rows_next(const CedRows *rows, int row)
{
	while (row < CED_PAGE_ROWS)
	{
		uint64 rest = rows->words[row / 64] >> (row % 64);

		if (rest != 0)
			return row + pg_rightmost_one_pos64(rest);
		row = (row | 63) + 1;
	}
	return CED_PAGE_ROWS;
}

typedef struct CedRowIterator
{
	const uint64 *words;
	int word;
	uint64 rest; /* of that word */
} CedRowIterator;

static inline bool
ced_rows_step(CedRowIterator *iterator, int *row)
{
	while (unlikely(iterator->rest == 0))
	{
		if (++iterator->word == CED_PAGE_WORDS)
			return false;
		iterator->rest = iterator->words[iterator->word];
	}
	*row = iterator->word * 64 + pg_rightmost_one_pos64(iterator->rest);
	iterator->rest &= iterator->rest - 1;
	return true;
}

/* The body may remove the current row from the set.  The outer loop only declares "row". */
#define ced_foreach_row(row, rows)                                                                 \
	for (int row = 0, row##_once = 1; row##_once; row##_once = 0)                                  \
		for (CedRowIterator row##_iterator = {(rows)->words, -1, 0};                               \
			 ced_rows_step(&row##_iterator, &(row));)

#endif
