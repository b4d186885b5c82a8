/*
 * kernels_shared.h
 *		Kernel bodies that the compiler vectorises well by itself.
 *
 * A kernel file uses these as they are, or wraps them to compile them for its own processor.
 */
#ifndef CED_KERNELS_SHARED_H
#define CED_KERNELS_SHARED_H

#include "format/kernels.h"

typedef uint32 CedLanes __attribute__((vector_size(CED_LANES * sizeof(uint32))));

/* With a constant width this unrolls into shifts and masks alone. */
static pg_attribute_always_inline void
unpack_blocks(const char *restrict packed, int width, int nblocks, uint32 *restrict out)
{
	const uint32 mask = PG_UINT32_MAX >> (32 - width);

	for (int block = 0; block < nblocks; block++)
	{
#pragma GCC unroll 32
		for (int i = 0; i < 32; i++)
		{
			const char *row = packed + (i * width / 32) * sizeof(CedLanes);
			int shift = i * width % 32;
			CedLanes lanes;

			memcpy(&lanes, row, sizeof(lanes));
			lanes >>= shift;
			if (shift + width > 32)
			{
				CedLanes rest;

				memcpy(&rest, row + sizeof(rest), sizeof(rest));
				lanes |= rest << (32 - shift);
			}
			lanes &= mask;
			memcpy(out, &lanes, sizeof(lanes));
			out += CED_LANES;
		}
		packed += CED_BLOCK_BYTES(width);
	}
}

#define UNPACK_CASE(blocks, width)                                                                 \
	case width:                                                                                    \
		blocks(packed, width, nblocks, out);                                                       \
		break;
#define UNPACK_4_CASES(blocks, first)                                                              \
	UNPACK_CASE(blocks, first)                                                                     \
	UNPACK_CASE(blocks, (first) + 1)                                                               \
	UNPACK_CASE(blocks, (first) + 2) UNPACK_CASE(blocks, (first) + 3)

/* The body of an unpack kernel, which gives the function "blocks" a constant width. */
#define UNPACK_BY_WIDTH(blocks)                                                                    \
	switch (width)                                                                                 \
	{                                                                                              \
		UNPACK_4_CASES(blocks, 1)                                                                  \
		UNPACK_4_CASES(blocks, 5)                                                                  \
		UNPACK_4_CASES(blocks, 9)                                                                  \
		UNPACK_4_CASES(blocks, 13)                                                                 \
		UNPACK_4_CASES(blocks, 17)                                                                 \
		UNPACK_4_CASES(blocks, 21)                                                                 \
		UNPACK_4_CASES(blocks, 25)                                                                 \
		UNPACK_4_CASES(blocks, 29)                                                                 \
		default:                                                                                   \
			memset(out, 0, (size_t) nblocks *CED_BLOCK_VALUES * sizeof(uint32));                   \
	}

static pg_attribute_always_inline void
widen_body(const uint32 *restrict offsets, int n, int64 base, uint64 scale, int64 *restrict out)
{
	if (scale <= PG_UINT32_MAX)
		for (int i = 0; i < n; i++)
			out[i] = (int64) ((uint64) base + (uint64) (uint32) scale * offsets[i]);
	else
		for (int i = 0; i < n; i++)
			out[i] = (int64) ((uint64) base + scale * offsets[i]);
}

static pg_attribute_always_inline void
float_keys_body(const double *restrict values, int n, int64 *restrict out)
{
	for (int i = 0; i < n; i++)
		out[i] = ced_float_key(values[i]);
}

static pg_attribute_always_inline uint32
largest_body(const uint32 *offsets, int n)
{
	uint32 lanes[4 * CED_LANES] = {0}; /* several registers, so that none waits for itself */
	uint32 largest = 0;
	int i = 0;

	for (; i + (int) lengthof(lanes) <= n; i += lengthof(lanes))
		for (size_t lane = 0; lane < lengthof(lanes); lane++)
			lanes[lane] = Max(lanes[lane], offsets[i + lane]);
	for (size_t lane = 0; lane < lengthof(lanes); lane++)
		largest = Max(largest, lanes[lane]);
	for (; i < n; i++)
		largest = Max(largest, offsets[i]);
	return largest;
}

static pg_attribute_always_inline int
count_body(const CedRows *rows, int start, int end)
{
	int first = start / 64;
	int last = (end - 1) / 64;
	int count;

	if (end <= start)
		return 0;
	count = __builtin_popcountll(rows->words[first] & ced_word_mask(first, start, end));
	for (int word = first + 1; word < last; word++)
		count += __builtin_popcountll(rows->words[word]);
	if (last > first)
		count += __builtin_popcountll(rows->words[last] & ced_word_mask(last, start, end));
	return count;
}

/* Adds up the accumulators of a float sum, in the one order that all versions use. */
static pg_attribute_always_inline double
sum_lanes(double *lanes)
{
	for (int half = CED_SUM_LANES / 2; half > 0; half /= 2)
		for (int i = 0; i < half; i++)
			lanes[i] += lanes[i + half];
	return lanes[0];
}

#endif
