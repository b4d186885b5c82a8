/*
 * kernels_neon.c
 *		The kernels for ARM64, where every processor has NEON.
 *
 * A kernel is here only if it executes fewer instructions than what the compiler
 * makes of the portable one.  scripts/check-arm counts them.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "format/kernels_shared.h"

#ifdef __aarch64__

#include <arm_neon.h>
#include <sys/auxv.h>

/* In assembly, because compilers differ in how one function may use an optional instruction. */
static uint32
neon_crc(const char *bytes, size_t length)
{
	const size_t stride = 8 * sizeof(uint64);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	for (; length >= stride; bytes += stride, length -= stride)
#pragma GCC unroll 8
		for (size_t i = 0; i < stride; i += sizeof(uint64))
		{
			uint64 word;

			memcpy(&word, bytes + i, sizeof(word));
			__asm__(".arch_extension crc; crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
		}
	COMP_CRC32C(crc, bytes, length);
	FIN_CRC32C(crc);
	return crc;
}

/* Two registers make a row of lanes. */
static pg_attribute_always_inline uint32x4_t
unpack_half(const char *packed, int width, int i)
{
	const uint8 *row = (const uint8 *) packed + (i * width / 32) * sizeof(CedLanes);
	int shift = i * width % 32;
	uint32x4_t lanes = vreinterpretq_u32_u8(vld1q_u8(row)) >> shift;

	if (shift + width > 32)
		lanes |= vreinterpretq_u32_u8(vld1q_u8(row + sizeof(CedLanes))) << (32 - shift);
	return lanes & (PG_UINT32_MAX >> (32 - width));
}

static pg_attribute_always_inline void
unpack_halves(const char *restrict packed, int width, int nblocks, uint32 *restrict out)
{
	for (int block = 0; block < nblocks; block++, packed += CED_BLOCK_BYTES(width))
#pragma GCC unroll 32
		for (int i = 0; i < 32; i++, out += CED_LANES)
		{
			vst1q_u32(out, unpack_half(packed, width, i));
			vst1q_u32(out + 4, unpack_half(packed + sizeof(uint32x4_t), width, i));
		}
}

static void
neon_unpack(const char *restrict packed, int width, int nblocks, uint32 *restrict out)
{
	UNPACK_BY_WIDTH(unpack_halves);
}

static void
neon_prefix_sum(uint32 *values, int n, uint32 step)
{
	const uint32x4_t zero = vdupq_n_u32(0);
	uint32x4_t carry = zero;

	for (const uint32 *end = values + n; values < end; values += 16)
#pragma GCC unroll 4
		for (int i = 0; i < 16; i += 4)
		{
			uint32x4_t sums = vld1q_u32(values + i) + step;

			sums += vextq_u32(zero, sums, 3);
			sums += vextq_u32(zero, sums, 2);
			sums += carry;
			vst1q_u32(values + i, sums);
			carry = vdupq_laneq_u32(sums, 3);
		}
}

/* These keep the lower half of each lane of two registers. */
static inline uint32x4_t
narrow_64(uint64x2_t first, uint64x2_t second)
{
	return vuzp1q_u32(vreinterpretq_u32_u64(first), vreinterpretq_u32_u64(second));
}

static inline uint16x8_t
narrow_32(uint32x4_t first, uint32x4_t second)
{
	return vuzp1q_u16(vreinterpretq_u16_u32(first), vreinterpretq_u16_u32(second));
}

static inline uint8x16_t
narrow_16(uint16x8_t first, uint16x8_t second)
{
	return vuzp1q_u8(vreinterpretq_u8_u16(first), vreinterpretq_u8_u16(second));
}

/* Turns 64 bytes of all ones or zeros into bits: each keeps its own, and neighbours add up. */
static inline uint64
gather_bits(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d)
{
	const uint8x16_t bits = vreinterpretq_u8_u64(vdupq_n_u64(UINT64CONST(0x8040201008040201)));
	uint8x16_t fours = vpaddq_u8(vpaddq_u8(a & bits, b & bits), vpaddq_u8(c & bits, d & bits));

	return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)), 0);
}

/* The bits of 64 values, from a function that makes bytes of 16. */
#define TEST_WORD(test, values, ...)                                                               \
	gather_bits(test(values, __VA_ARGS__), test((values) + 16, __VA_ARGS__),                       \
				test((values) + 32, __VA_ARGS__), test((values) + 48, __VA_ARGS__))

/* A byte for each of 16 offsets: all ones if it lies in [low, low + span]. */
static inline uint8x16_t
offsets_inside(const uint32 *offsets, uint32 low, uint32 span)
{
	uint32x4_t inside[4];

	for (int i = 0; i < 4; i++)
		inside[i] = vcleq_u32(vld1q_u32(offsets + 4L * i) - low, vdupq_n_u32(span));
	return narrow_16(narrow_32(inside[0], inside[1]), narrow_32(inside[2], inside[3]));
}

static void
neon_keep_offsets(const uint32 *offsets, int n, uint32 low, uint32 span, CedRows *keep)
{
	for (int word = 0; word < CED_PIECES(n, 64); word++, offsets += 64)
		keep->words[word] &= TEST_WORD(offsets_inside, offsets, low, span);
}

static inline uint8x16_t
keys_inside(const int64 *keys, uint64 low, uint64 span)
{
	const uint64x2_t spans = vdupq_n_u64(span);
	uint32x4_t inside[4];

	for (int i = 0; i < 4; i++, keys += 4)
		inside[i] = narrow_64(vcleq_u64(vreinterpretq_u64_s64(vld1q_s64(keys)) - low, spans),
							  vcleq_u64(vreinterpretq_u64_s64(vld1q_s64(keys + 2)) - low, spans));
	return narrow_16(narrow_32(inside[0], inside[1]), narrow_32(inside[2], inside[3]));
}

static void
neon_keep_keys(const int64 *keys, int n, int64 low, uint64 span, CedRows *keep)
{
	for (int word = 0; word < CED_PIECES(n, 64); word++, keys += 64)
		keep->words[word] &= TEST_WORD(keys_inside, keys, low, span);
}

/* A table look-up reaches four registers, and two of them search a bitmap of this size. */
#define MAX_BITMAP_BITS 1024

static inline uint8x16_t
offsets_match(const uint32 *offsets, uint8x16x4_t lower, uint8x16x4_t upper)
{
	uint16x8_t first = narrow_32(vld1q_u32(offsets), vld1q_u32(offsets + 4));
	uint16x8_t second = narrow_32(vld1q_u32(offsets + 8), vld1q_u32(offsets + 12));
	uint8x16_t places = vshrn_high_n_u16(vshrn_n_u16(first, 3), second, 3);
	uint8x16_t bytes = vqtbx4q_u8(vqtbl4q_u8(lower, places), upper, places - 64);

	return vtstq_u8(bytes,
					vshlq_u8(vdupq_n_u8(1), vreinterpretq_s8_u8(narrow_16(first, second) & 7)));
}

static inline uint8x16_t
bytes_equal(const uint8 *bytes, uint8 value)
{
	return vceqq_u8(vld1q_u8(bytes), vdupq_n_u8(value));
}

static void
neon_keep_matches(const uint32 *offsets, int n, const uint8 *match, uint32 nmatch, CedRows *keep)
{
	uint64 bitmap[MAX_BITMAP_BITS / 64] = {0};
	uint8 rest[64] = {0};
	uint8x16x4_t lower;
	uint8x16x4_t upper;

	if (nmatch > MAX_BITMAP_BITS)
	{
		ced_portable_kernels.keep_matches(offsets, n, match, nmatch, keep);
		return;
	}
	for (uint32 word = 0; word < nmatch / 64; word++, match += 64)
		bitmap[word] = TEST_WORD(bytes_equal, match, 1);
	if (nmatch % 64 != 0)
	{
		memcpy(rest, match, nmatch % 64);
		bitmap[nmatch / 64] = TEST_WORD(bytes_equal, rest, 1);
	}
	lower = vld1q_u8_x4((const uint8 *) bitmap);
	upper = vld1q_u8_x4((const uint8 *) bitmap + sizeof(lower));
	for (int word = 0; word < CED_PIECES(n, 64); word++, offsets += 64)
		keep->words[word] &= TEST_WORD(offsets_match, offsets, lower, upper);
}

static int
neon_run_end(const uint32 *offsets, int start, int end, uint32 low, uint32 span)
{
	uint64 wanted = PG_UINT64_MAX << (4 * (start & 15));

	for (int base = start & ~15; base < end; base += 16)
	{
		/* The narrowing shift leaves four bits for each row. */
		uint8x8_t inside =
			vshrn_n_u16(vreinterpretq_u16_u8(offsets_inside(offsets + base, low, span)), 4);
		uint64 outside = ~vget_lane_u64(vreinterpret_u64_u8(inside), 0) & wanted;

		if (outside != 0)
			return Min(end, base + pg_rightmost_one_pos64(outside) / 4);
		wanted = PG_UINT64_MAX;
	}
	return end;
}

/*
 * Calls "take" for each 16 rows that have a member of "rows" in [start, end),
 * with the members as the low bits.  Where all are members, the compiler knows.
 * If "take_one" is given, it gets the members that have no others close behind.
 */
static pg_attribute_always_inline void
for_members(const CedRows *rows, uint32 start, uint32 end,
			void (*take)(void *state, size_t base, uint32 members),
			void (*take_one)(void *state, size_t row), void *state)
{
	uint64 wanted = PG_UINT64_MAX << (start % 64);

	for (size_t base = start & ~63U; base < end; base += 64, wanted = PG_UINT64_MAX)
	{
		uint64 bits = rows->words[base / 64] & wanted;

		if (end - base < 64)
			bits &= ~(PG_UINT64_MAX << (end - base));
		if (bits == PG_UINT64_MAX)
#pragma GCC unroll 4
			for (int i = 0; i < 64; i += 16)
				take(state, base + i, PG_UINT16_MAX);
		else
			while (bits != 0)
			{
				size_t i = pg_rightmost_one_pos64(bits);

				if (take_one != NULL && ((bits >> i) & 0xfe) == 0)
				{
					take_one(state, base + i);
					bits &= bits - 1;
					continue;
				}
				i &= ~15;
				take(state, base + i, (uint16) (bits >> i));
				bits &= ~(UINT64CONST(0xffff) << i);
			}
	}
}

typedef struct FloatSums
{
	const double *values;
	union
	{
		double lanes[CED_SUM_LANES];
		float64x2_t sums[CED_SUM_LANES / 2];
	};
} FloatSums;

static pg_attribute_always_inline void
add_floats(void *state, size_t base, uint32 members)
{
	FloatSums *floats = state;

#pragma GCC unroll 8
	for (int i = 0; i < CED_SUM_LANES / 2; i++)
	{
		uint64x2_t wanted = (vdupq_n_u64(members) & ((uint64x2_t){1, 2} << (2 * i))) != 0;
		float64x2_t sum = floats->sums[i] + vld1q_f64(floats->values + base + 2L * i);

		floats->sums[i] = vbslq_f64(wanted, sum, floats->sums[i]);
	}
}

static pg_attribute_always_inline void
add_float(void *state, size_t row)
{
	FloatSums *floats = state;

	floats->lanes[row % CED_SUM_LANES] += floats->values[row];
}

static double
neon_sum_floats(const double *values, const CedRows *rows, int start, int end)
{
	FloatSums floats;

	floats.values = values;
	for (int i = 0; i < CED_SUM_LANES / 2; i++)
		floats.sums[i] = vdupq_n_f64(-0.0);
	for_members(rows, start, end, add_floats, add_float, &floats);

	/* In the order of sum_lanes() */
	for (int i = 0; i < 4; i++)
		floats.sums[i] += floats.sums[i + 4];
	return vaddvq_f64((floats.sums[0] + floats.sums[2]) + (floats.sums[1] + floats.sums[3]));
}

typedef struct Offsets
{
	const uint32 *offsets;
	uint64x2_t sums;
	uint32x4_t best;
	uint32 flip;
} Offsets;

/* The i-th four of 16 offsets, each XOR "flip", or 0 if its row is no member. */
static inline uint32x4_t
wanted_lanes(const uint32 *offsets, uint32 members, int i, uint32 flip)
{
	uint32x4_t wanted = (vdupq_n_u32(members) & ((uint32x4_t){1, 2, 4, 8} << (4 * i))) != 0;

	return (vld1q_u32(offsets + 4L * i) ^ flip) & wanted;
}

static pg_attribute_always_inline void
add_offsets(void *state, size_t base, uint32 members)
{
	Offsets *seen = state;

	for (int i = 0; i < 4; i++)
		seen->sums = vpadalq_u32(seen->sums, wanted_lanes(seen->offsets + base, members, i, 0));
}

static uint64
neon_sum_offsets(const uint32 *offsets, const CedRows *rows, int start, int end)
{
	Offsets seen = {.offsets = offsets};

	for_members(rows, start, end, add_offsets, NULL, &seen);
	return vaddvq_u64(seen.sums);
}

static pg_attribute_always_inline void
keep_best(void *state, size_t base, uint32 members)
{
	Offsets *seen = state;
	uint32x4_t lanes[4];

	for (int i = 0; i < 4; i++)
		lanes[i] = wanted_lanes(seen->offsets + base, members, i, seen->flip);
	seen->best = vmaxq_u32(seen->best,
						   vmaxq_u32(vmaxq_u32(lanes[0], lanes[1]), vmaxq_u32(lanes[2], lanes[3])));
}

static uint32
neon_extreme(const uint32 *offsets, const CedRows *rows, int start, int end, bool max)
{
	Offsets seen = {.offsets = offsets, .flip = max ? 0 : PG_UINT32_MAX};

	for_members(rows, start, end, keep_best, NULL, &seen);
	return vmaxvq_u32(seen.best) ^ seen.flip;
}

static void
neon_widen(const uint32 *offsets, int n, int64 base, uint64 scale, int64 *out)
{
	const uint64x2_t bases = vdupq_n_u64(base);
	const uint32x4_t scales = vdupq_n_u32((uint32) scale);

	if (scale > PG_UINT32_MAX)
	{
		ced_portable_kernels.widen(offsets, n, base, scale, out);
		return;
	}
	for (const uint32 *end = offsets + n; offsets < end; offsets += 16, out += 16)
#pragma GCC unroll 4
		for (int i = 0; i < 16; i += 4)
		{
			uint32x4_t lanes = vld1q_u32(offsets + i);
			uint64x2_t first = vmlal_u32(bases, vget_low_u32(lanes), vget_low_u32(scales));

			vst1q_u64((uint64 *) out + i, first);
			vst1q_u64((uint64 *) out + i + 2, vmlal_high_u32(bases, lanes, scales));
		}
}

const CedKernels *
ced_simd_kernels(void)
{
	static CedKernels kernels;

	kernels = ced_portable_kernels;
	kernels.name = "neon";
	if (getauxval(AT_HWCAP) & HWCAP_CRC32)
		kernels.crc = neon_crc;
	kernels.unpack = neon_unpack;
	kernels.prefix_sum = neon_prefix_sum;
	kernels.widen = neon_widen;
	kernels.keep_offsets = neon_keep_offsets;
	kernels.keep_keys = neon_keep_keys;
	kernels.keep_matches = neon_keep_matches;
	kernels.run_end = neon_run_end;
	kernels.sum_floats = neon_sum_floats;
	kernels.sum_offsets = neon_sum_offsets;
	kernels.extreme = neon_extreme;
	return &kernels;
}

#endif
