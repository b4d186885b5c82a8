/*
 * vector.c
 *		Converts between the forms of a vector.
 */
#include "postgres.h"

#include "format/vector.h"

#define CACHE_LINE 64

CedVector *
ced_vector_create(MemoryContext context, Oid type)
{
	size_t arrays = CED_PAGE_ROWS * (sizeof(uint32) + sizeof(int64) + sizeof(double));
	CedVector *vector = MemoryContextAlloc(context, sizeof(CedVector) + CACHE_LINE + arrays);

	*vector = (CedVector){.type = type, .kind = ced_type_kind(type)};
	vector->offsets = (uint32 *) TYPEALIGN(CACHE_LINE, vector + 1);
	vector->keys = (int64 *) (vector->offsets + CED_PAGE_ROWS);
	vector->floats = (double *) (vector->keys + CED_PAGE_ROWS);
	return vector;
}

void
ced_vector_set_constant(CedVector *vector, int nrows, bool isnull, int64 number)
{
	vector->nrows = nrows;
	vector->has_nulls = isnull;
	ced_rows_fill(&vector->valid, isnull ? 0 : nrows);
	vector->has_keys = false;
	vector->has_floats = vector->kind == CED_FLOAT;
	vector->narrow = !vector->has_floats;
	if (vector->narrow)
	{
		vector->base = number;
		vector->scale = 1;
		memset(vector->offsets, 0, nrows * sizeof(uint32));
	}
	else
		for (int i = 0; i < nrows; i++)
			vector->floats[i] = ced_bits_float(number);
}

const double *
ced_vector_floats(CedVector *vector)
{
	if (!vector->has_floats)
	{
		ced_kernels->decimals(vector->offsets, vector->nrows, (double) vector->base,
							  (double) vector->scale, vector->divisor, vector->floats);
		if (vector->type == FLOAT4OID)
			for (int i = 0; i < vector->nrows; i++)
				vector->floats[i] = (float) vector->floats[i];
		vector->has_floats = true;
	}
	return vector->floats;
}

const int64 *
ced_vector_keys(CedVector *vector)
{
	if (vector->has_keys)
		return vector->keys;
	if (vector->kind == CED_FLOAT)
		ced_kernels->float_keys(ced_vector_floats(vector), vector->nrows, vector->keys);
	else
		ced_kernels->widen(vector->offsets, vector->nrows, vector->base, vector->scale,
						   vector->keys);
	vector->has_keys = true;
	return vector->keys;
}

/*
 * The number of offsets whose key is below "key", which is also the first
 * offset whose key is not.  Arithmetic gives the answer or a neighbour of it,
 * except where many decimals round to one float4; bisection settles the rest.
 */
static uint32
count_floats_below(const CedVector *vector, int64 key)
{
	double estimate =
		(ced_key_float(key) * vector->divisor - (double) vector->base) / (double) vector->scale;
	uint32 low = 0;
	uint32 high = CED_MAX_OFFSET + 1;
	uint32 guess = estimate >= CED_MAX_OFFSET ? CED_MAX_OFFSET
				   : estimate > 0			  ? (uint32) estimate
											  : 0;

	for (int probes = 0; low < high; probes++)
	{
		uint32 probe = probes < 3 ? Min(Max(guess, low), high - 1) : low + (high - low) / 2;
		double digits = (double) vector->base + (double) vector->scale * probe;
		double value = digits / vector->divisor;

		if (ced_float_key(vector->type == FLOAT4OID ? (float) value : value) < key)
			low = probe + 1;
		else
			high = probe;
	}
	return low;
}

static uint32
count_below(const CedVector *vector, int64 key)
{
	uint64 count;

	if (vector->kind == CED_FLOAT)
		return key >= ced_float_key(INFINITY) ? CED_MAX_OFFSET + 1
											  : count_floats_below(vector, key);
	if (key <= vector->base)
		return 0;
	count = (uint64) key - (uint64) vector->base;
	if (vector->scale != 1)
		count = (count - 1) / vector->scale + 1;
	return (uint32) Min(count, (uint64) CED_MAX_OFFSET + 1);
}

bool
ced_vector_offset_range(const CedVector *vector, int64 low, int64 high, uint32 *first, uint32 *span)
{
	uint32 end = high == PG_INT64_MAX ? CED_MAX_OFFSET + 1 : count_below(vector, high + 1);

	*first = count_below(vector, low);
	*span = end - *first - 1;
	return end > *first;
}

int64
ced_vector_extreme(CedVector *vector, const CedRows *rows, int start, int end, bool max)
{
	int64 flip = max ? 0 : -1;
	int64 best = PG_INT64_MIN;
	const int64 *keys;

	if (vector->narrow)
		return ced_offset_key(vector, ced_kernels->extreme(vector->offsets, rows, start, end, max));
	keys = ced_vector_keys(vector);
	for (int row = start; row < end; row++)
	{
		int64 key = keys[row] ^ flip;

		/* A new record is rare, so this order of the tests keeps the branch predictable. */
		if (unlikely(key > best) && ced_bit_test(rows->words, row))
			best = key;
	}
	return best ^ flip;
}
