/*
 * vector.h
 *		One column of one page, decoded no further than its users need.
 *
 * Most pages stay "narrow": value i is base + scale * offsets[i], and for a
 * float column that integer divided by a power of ten.  Such values rise with
 * their offsets, so filters, minima and maxima never leave 32-bit lanes.
 *
 * A NULL row holds a copy of some other row's value.
 */
#ifndef CED_VECTOR_H
#define CED_VECTOR_H

#include "format/dictionary.h"
#include "format/kernels.h"

#define CED_MAX_OFFSET ((uint32) PG_INT32_MAX)

typedef struct CedVector
{
	Oid type;
	CedKind kind;
	int nrows;
	bool has_nulls;
	CedRows valid;

	bool narrow;
	int64 base;
	uint64 scale;
	double divisor;

	/* Which of the arrays are filled in.  If not narrow, the kind's own one is. */
	bool has_keys;
	bool has_floats;

	const CedDictionary *dictionary; /* for CED_BYTES, whose keys are codes */

	uint32 *offsets;
	int64 *keys;
	double *floats;
} CedVector;

extern CedVector *ced_vector_create(MemoryContext context, Oid type);

/* Makes every row NULL, or "number". */
extern void ced_vector_set_constant(CedVector *vector, int nrows, bool isnull, int64 number);

extern const int64 *ced_vector_keys(CedVector *vector);
extern const double *ced_vector_floats(CedVector *vector);

/* Each row's number, as ced_vector_number() has it */
static inline const int64 *
ced_words(CedVector *vector)
{
	return vector->kind == CED_FLOAT ? (const int64 *) ced_vector_floats(vector)
									 : ced_vector_keys(vector);
}

/* The offsets of a narrow vector whose keys lie in [low, high]; false if there are none. */
extern bool ced_vector_offset_range(const CedVector *vector, int64 low, int64 high, uint32 *first,
									uint32 *span);

/* Whether the vector is narrow, and its integers may index an array of "count". */
static inline bool
ced_vector_has_codes_below(const CedVector *vector, uint32 count)
{
	return vector->narrow && (uint64) vector->base < count && vector->scale <= count &&
		   vector->base + vector->scale * ced_kernels->largest(vector->offsets, vector->nrows) <
			   count;
}

/* The least or greatest key of the members of "rows" in [start, end), which has some. */
extern int64 ced_vector_extreme(CedVector *vector, const CedRows *rows, int start, int end,
								bool max);

static inline bool
ced_vector_isnull(const CedVector *vector, int row)
{
	return !ced_bit_test(vector->valid.words, row);
}

static inline double
ced_decimal_value(Oid type, int64 digits, double divisor)
{
	double value = (double) digits / divisor;

	return type == FLOAT4OID ? (float) value : value;
}

static inline int64
ced_offset_integer(const CedVector *vector, uint32 offset)
{
	return (int64) ((uint64) vector->base + vector->scale * offset);
}

static inline double
ced_offset_float(const CedVector *vector, uint32 offset)
{
	return ced_decimal_value(vector->type, ced_offset_integer(vector, offset), vector->divisor);
}

static inline int64
ced_offset_key(const CedVector *vector, uint32 offset)
{
	return vector->kind == CED_FLOAT ? ced_float_key(ced_offset_float(vector, offset))
									 : ced_offset_integer(vector, offset);
}

static inline int64
ced_vector_integer(const CedVector *vector, int row)
{
	return vector->narrow ? ced_offset_integer(vector, vector->offsets[row]) : vector->keys[row];
}

static inline double
ced_vector_float(const CedVector *vector, int row)
{
	return vector->has_floats ? vector->floats[row]
							  : ced_offset_float(vector, vector->offsets[row]);
}

static inline int64
ced_vector_number(const CedVector *vector, int row)
{
	return vector->kind == CED_FLOAT ? ced_float_bits(ced_vector_float(vector, row))
									 : ced_vector_integer(vector, row);
}

static inline int64
ced_vector_key(const CedVector *vector, int row)
{
	return vector->kind == CED_FLOAT ? ced_float_key(ced_vector_float(vector, row))
									 : ced_vector_integer(vector, row);
}

static inline bytea *
ced_vector_entry(const CedVector *vector, int row)
{
	return ced_dictionary_entry(vector->dictionary, (uint32) ced_vector_integer(vector, row));
}

#endif
