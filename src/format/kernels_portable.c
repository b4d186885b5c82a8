/*
 * kernels_portable.c
 *		The kernels in plain C, and the choice between the versions.
 *
 * They are vectorised as far as the compiler manages.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "format/kernels_shared.h"

const CedKernels *ced_kernels = &ced_portable_kernels;

#if !defined(__x86_64__) && !defined(__aarch64__)
const CedKernels *
ced_simd_kernels(void)
{
	return NULL;
}
#endif

void
ced_kernels_choose(bool allow_simd)
{
	const CedKernels *simd = allow_simd ? ced_simd_kernels() : NULL;

	ced_kernels = simd != NULL ? simd : &ced_portable_kernels;
}

static uint32
portable_crc(const char *bytes, size_t length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, length);
	FIN_CRC32C(crc);
	return crc;
}

static void
portable_unpack(const char *packed, int width, int nblocks, uint32 *out)
{
	UNPACK_BY_WIDTH(unpack_blocks);
}

static void
portable_prefix_sum(uint32 *values, int n, uint32 step)
{
	uint32 sum = 0;

	for (int i = 0; i < n; i++)
		values[i] = sum += values[i] + step;
}

static void
portable_decimals(const uint32 *offsets, int n, double base, double scale, double divisor,
				  double *out)
{
	for (int i = 0; i < n; i++)
		out[i] = (base + scale * (int32) offsets[i]) / divisor;
}

/* Turns 64 bytes of 0 or 1 into bits: the product gathers eight of them in its top byte. */
static inline uint64
gather_bits(const uint8 *flags)
{
	uint64 bits = 0;

	for (int i = 0; i < 64; i += 8)
	{
		uint64 eight;

		memcpy(&eight, flags + i, sizeof(eight));
		bits |= ((eight * UINT64CONST(0x0102040810204080)) >> 56) << i;
	}
	return bits;
}

static void
portable_keep_offsets(const uint32 *offsets, int n, uint32 low, uint32 span, CedRows *keep)
{
	for (int base = 0; base < n; base += 64)
	{
		uint8 inside[64];

		for (int i = 0; i < 64; i++)
			inside[i] = offsets[base + i] - low <= span; /* below "low" wraps high */
		keep->words[base / 64] &= gather_bits(inside);
	}
}

static void
portable_keep_keys(const int64 *keys, int n, int64 low, uint64 span, CedRows *keep)
{
	for (int base = 0; base < n; base += 64)
	{
		uint8 inside[64];

		for (int i = 0; i < 64; i++)
			inside[i] = (uint64) keys[base + i] - (uint64) low <= span;
		keep->words[base / 64] &= gather_bits(inside);
	}
}

static void
portable_keep_matches(const uint32 *offsets, int n, const uint8 *match, uint32 nmatch,
					  CedRows *keep)
{
	for (int base = 0; base < n; base += 64)
	{
		uint8 inside[64] = {0};

		for (int i = 0; i < Min(64, n - base); i++)
			inside[i] = match[offsets[base + i]];
		keep->words[base / 64] &= gather_bits(inside);
	}
}

static int
portable_run_end(const uint32 *offsets, int start, int end, uint32 low, uint32 span)
{
	while (start < end && offsets[start] - low <= span)
		start++;
	return start;
}

static double
portable_sum_floats(const double *values, const CedRows *rows, int start, int end)
{
	double lanes[CED_SUM_LANES];

	/* -0 is the only number that leaves every other unchanged. */
	for (int i = 0; i < CED_SUM_LANES; i++)
		lanes[i] = -0.0;
	for (int base = start & ~63; base < end; base += 64)
	{
		uint64 bits = rows->words[base / 64] & ced_word_mask(base / 64, start, end);

		if (bits == PG_UINT64_MAX)
			for (int i = 0; i < 64; i += CED_SUM_LANES)
				for (int lane = 0; lane < CED_SUM_LANES; lane++)
					lanes[lane] += values[base + i + lane];
		else
			for (; bits != 0; bits &= bits - 1)
			{
				int i = pg_rightmost_one_pos64(bits);

				lanes[i % CED_SUM_LANES] += values[base + i];
			}
	}
	return sum_lanes(lanes);
}

static uint64
portable_sum_offsets(const uint32 *offsets, const CedRows *rows, int start, int end)
{
	uint64 sum = 0;

	for (int i = start; i < end; i++)
		sum += offsets[i] & -(uint32) ced_bit_test(rows->words, i);
	return sum;
}

static uint32
portable_extreme(const uint32 *offsets, const CedRows *rows, int start, int end, bool max)
{
	uint32 flip = max ? 0 : PG_UINT32_MAX;
	uint32 best = 0;

	for (int i = start; i < end; i++)
		best = Max(best, (offsets[i] ^ flip) & -(uint32) ced_bit_test(rows->words, i));
	return best ^ flip;
}

const CedKernels ced_portable_kernels = {
	.name = "portable",
	.crc = portable_crc,
	.unpack = portable_unpack,
	.prefix_sum = portable_prefix_sum,
	.widen = widen_body,
	.decimals = portable_decimals,
	.float_keys = float_keys_body,
	.keep_offsets = portable_keep_offsets,
	.keep_keys = portable_keep_keys,
	.keep_matches = portable_keep_matches,
	.run_end = portable_run_end,
	.largest = largest_body,
	.count = count_body,
	.sum_floats = portable_sum_floats,
	.sum_offsets = portable_sum_offsets,
	.extreme = portable_extreme,
};
