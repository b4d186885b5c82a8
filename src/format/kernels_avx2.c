/*
 * kernels_avx2.c
 *		The kernels for x86 processors with AVX2.
 *
 * Only these functions are compiled for the newer instructions, so the library
 * still loads on a processor without them.
 */
#include "postgres.h"

#include "format/kernels_shared.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt,sse4.2,pclmul")))

#define LOAD(pointer) _mm256_loadu_si256((const __m256i *) (pointer))
#define STORE(pointer, vector) _mm256_storeu_si256((__m256i *) (pointer), vector)

/*
 * The CRC instruction takes three cycles but can start on every one, so three
 * stripes run side by side.  A stripe's CRC moves past the bytes that follow it
 * by a carry-less product with x^(8 * bytes - 33) modulo the polynomial.
 */
#define CRC_STRIPE ((size_t) 128)
#define CRC_POLYNOMIAL 0x82F63B78

static uint32 past_one_stripe;
static uint32 past_two_stripes;

static uint32
crc_shift_constant(size_t bytes)
{
	uint32 power = 0x80000000; /* x^0, bit-reflected */

	for (size_t i = 0; i < 8 * bytes - 33; i++)
		power = (power >> 1) ^ (power & 1 ? CRC_POLYNOMIAL : 0);
	return power;
}

AVX2 static inline uint64
crc_shift(uint64 crc, uint32 constant)
{
	return _mm_cvtsi128_si64(
		_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64) crc), _mm_cvtsi64_si128(constant), 0));
}

static inline uint64
load_word(const char *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

AVX2 static uint32
avx2_crc(const char *bytes, size_t length)
{
	uint64 crc = PG_UINT32_MAX;

	for (; length >= 3 * CRC_STRIPE; bytes += 3 * CRC_STRIPE, length -= 3 * CRC_STRIPE)
	{
		uint64 second = 0;
		uint64 third = 0;

		for (size_t i = 0; i < CRC_STRIPE; i += 8)
		{
			crc = _mm_crc32_u64(crc, load_word(bytes + i));
			second = _mm_crc32_u64(second, load_word(bytes + CRC_STRIPE + i));
			third = _mm_crc32_u64(third, load_word(bytes + 2 * CRC_STRIPE + i));
		}
		crc = third ^ _mm_crc32_u64(0, crc_shift(crc, past_two_stripes) ^
										   crc_shift(second, past_one_stripe));
	}
	for (; length >= 8; bytes += 8, length -= 8)
		crc = _mm_crc32_u64(crc, load_word(bytes));
	for (; length > 0; bytes++, length--)
		crc = _mm_crc32_u8((uint32) crc, *bytes);
	return ~(uint32) crc;
}

AVX2 static void
avx2_unpack(const char *packed, int width, int nblocks, uint32 *out)
{
	UNPACK_BY_WIDTH(unpack_blocks);
}

AVX2 static void
avx2_prefix_sum(uint32 *values, int n, uint32 step)
{
	__m256i steps = _mm256_set1_epi32((int) step);
	__m256i carry = _mm256_setzero_si256();

	for (int i = 0; i < n; i += 8)
	{
		__m256i sums = _mm256_add_epi32(LOAD(values + i), steps);
		__m256i halves;
		__m256i swapped;

		sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 4));
		sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 8));
		halves = _mm256_shuffle_epi32(sums, 0xff);
		swapped = _mm256_permute2x128_si256(halves, halves, 0x01);
		sums = _mm256_add_epi32(sums, _mm256_blend_epi32(_mm256_setzero_si256(), swapped, 0xf0));
		STORE(values + i, _mm256_add_epi32(sums, carry));
		carry = _mm256_add_epi32(carry, _mm256_add_epi32(halves, swapped));
	}
}

AVX2 static void
avx2_widen(const uint32 *offsets, int n, int64 base, uint64 scale, int64 *out)
{
	widen_body(offsets, n, base, scale, out);
}

AVX2 static void
avx2_decimals(const uint32 *offsets, int n, double base, double scale, double divisor, double *out)
{
	__m256d bases = _mm256_set1_pd(base);
	__m256d scales = _mm256_set1_pd(scale);
	__m256d divisors = _mm256_set1_pd(divisor);
	__m256d inverses = _mm256_set1_pd(1 / divisor);

	/*
	 * Multiplying by the inverse and correcting once by the exact remainder
	 * gives the correctly rounded quotient, as a division would, but faster.
	 */
	for (int i = 0; i < n; i += 4)
	{
		__m256d lanes = _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *) (offsets + i)));

		/* Not fused, so that digits too large to be exact round as the portable ones do. */
		__m256d digits = _mm256_add_pd(_mm256_mul_pd(lanes, scales), bases);
		__m256d quotient = _mm256_mul_pd(digits, inverses);
		__m256d remainder = _mm256_fnmadd_pd(quotient, divisors, digits);

		_mm256_storeu_pd(out + i, _mm256_fmadd_pd(remainder, inverses, quotient));
	}
}

AVX2 static void
avx2_float_keys(const double *values, int n, int64 *out)
{
	float_keys_body(values, n, out);
}

/* The top bits of 32 lanes that were packed to bytes, which works within each half of a register.
 */
AVX2 static inline uint32
packed_bits(__m256i bytes)
{
	return _mm256_movemask_epi8(
		_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

/* All ones in each lane whose offset lies in [low, low + span]. */
AVX2 static inline __m256i
inside_lanes(const uint32 *offsets, __m256i low, __m256i span)
{
	__m256i distance = _mm256_sub_epi32(LOAD(offsets), low);

	return _mm256_cmpeq_epi32(_mm256_min_epu32(distance, span), distance);
}

/* One bit for each of 32 offsets, set if it lies in [low, low + span]. */
AVX2 static inline uint32
inside_bits(const uint32 *offsets, __m256i low, __m256i span)
{
	__m256i first =
		_mm256_packs_epi32(inside_lanes(offsets, low, span), inside_lanes(offsets + 8, low, span));
	__m256i second = _mm256_packs_epi32(inside_lanes(offsets + 16, low, span),
										inside_lanes(offsets + 24, low, span));

	return packed_bits(_mm256_packs_epi16(first, second));
}

AVX2 static void
avx2_keep_offsets(const uint32 *offsets, int n, uint32 low, uint32 span, CedRows *keep)
{
	__m256i lows = _mm256_set1_epi32((int) low);
	__m256i spans = _mm256_set1_epi32((int) span);

	for (int base = 0; base < n; base += 64)
		keep->words[base / 64] &= inside_bits(offsets + base, lows, spans) |
								  (uint64) inside_bits(offsets + base + 32, lows, spans) << 32;
}

AVX2 static void
avx2_keep_keys(const int64 *keys, int n, int64 low, uint64 span, CedRows *keep)
{
	/* Flipping the sign bits turns the signed comparison into an unsigned one. */
	__m256i lows = _mm256_set1_epi64x(low ^ PG_INT64_MIN);
	__m256i spans = _mm256_set1_epi64x((int64) span ^ PG_INT64_MIN);

	for (int base = 0; base < n; base += 64)
	{
		uint64 outside = 0;

		for (int i = 0; i < 64; i += 4)
		{
			__m256i lanes =
				_mm256_cmpgt_epi64(_mm256_sub_epi64(LOAD(keys + base + i), lows), spans);

			outside |= (uint64) _mm256_movemask_pd(_mm256_castsi256_pd(lanes)) << i;
		}
		keep->words[base / 64] &= ~outside;
	}
}

/*
 * A bitmap of few matches is searched by byte shuffles, a piece of 16 bytes at a
 * time.  A shuffle gives 0 for a negative place, and ignores a place's upper
 * bits.  So each piece is stored XOR the one before it, and the XOR of all the
 * results is the byte of the last piece that the place reaches.
 */
#define PIECE_BITS 128
#define MAX_BITMAP_BITS 1024

/* For each of 32 offsets, the place of its byte in a bitmap, and its bit in that byte */
AVX2 static inline __m256i
bitmap_places(const uint32 *offsets, __m256i *bits)
{
	__m256i first = _mm256_packus_epi32(LOAD(offsets), LOAD(offsets + 8));
	__m256i second = _mm256_packus_epi32(LOAD(offsets + 16), LOAD(offsets + 24));
	__m256i sevens = _mm256_set1_epi16(7);

	*bits = _mm256_shuffle_epi8(
		_mm256_set1_epi64x((int64) UINT64CONST(0x8040201008040201)),
		_mm256_packus_epi16(_mm256_and_si256(first, sevens), _mm256_and_si256(second, sevens)));
	return _mm256_packus_epi16(_mm256_srli_epi16(first, 3), _mm256_srli_epi16(second, 3));
}

AVX2 static inline uint64
search_bitmap(const uint32 *offsets, const uint32 *bitmap, uint32 nbits)
{
	__m256i bits[2];
	__m256i places[2] = {bitmap_places(offsets, &bits[0]), bitmap_places(offsets + 32, &bits[1])};
	__m256i bytes[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
	uint64 found = 0;

#pragma GCC unroll 1
	for (const uint32 *at = bitmap; at < bitmap + CED_PIECES(nbits, 32); at += PIECE_BITS / 32)
	{
		__m256i piece = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *) at));

		for (int i = 0; i < 2; i++)
		{
			bytes[i] = _mm256_xor_si256(bytes[i], _mm256_shuffle_epi8(piece, places[i]));
			places[i] = _mm256_sub_epi8(places[i], _mm256_set1_epi8(PIECE_BITS / 8));
		}
	}
	for (int i = 0; i < 2; i++)
		found |=
			(uint64) packed_bits(_mm256_cmpeq_epi8(_mm256_and_si256(bytes[i], bits[i]), bits[i]))
			<< (32 * i);
	return found;
}

AVX2 static void
keep_few_matches(const uint32 *offsets, int n, const uint8 *match, uint32 nmatch, CedRows *keep)
{
	uint32 bitmap[MAX_BITMAP_BITS / 32] = {0};
	uint32 bit = 0;

	for (; bit + 32 <= nmatch; bit += 32)
		bitmap[bit / 32] = _mm256_movemask_epi8(_mm256_slli_epi16(LOAD(match + bit), 7));
	for (; bit < nmatch; bit++)
		bitmap[bit / 32] |= (uint32) match[bit] << (bit % 32);
	for (int word = lengthof(bitmap) - 1; word >= PIECE_BITS / 32; word--)
		bitmap[word] ^= bitmap[word - PIECE_BITS / 32];
	for (int base = 0; base < n; base += 64)
		keep->words[base / 64] &= search_bitmap(offsets + base, bitmap, nmatch);
}

/* Gather instructions are no faster than plain loads on common processors. */
AVX2 static void
avx2_keep_matches(const uint32 *offsets, int n, const uint8 *match, uint32 nmatch, CedRows *keep)
{
	if (nmatch <= MAX_BITMAP_BITS)
	{
		keep_few_matches(offsets, n, match, nmatch, keep);
		return;
	}
	if (n % 64 != 0)
	{
		ced_portable_kernels.keep_matches(offsets, n, match, nmatch, keep);
		return;
	}
	for (int base = 0; base < n; base += 64)
	{
		uint64 bits = 0;

		for (int i = 0; i < 64; i += 8)
		{
			uint32 eight = 0;

			for (int j = 7; j >= 0; j--)
				eight = 2 * eight + match[offsets[base + i + j]];
			bits |= (uint64) eight << i;
		}
		keep->words[base / 64] &= bits;
	}
}

AVX2 static int
avx2_run_end(const uint32 *offsets, int start, int end, uint32 low, uint32 span)
{
	__m256i lows = _mm256_set1_epi32((int) low);
	__m256i spans = _mm256_set1_epi32((int) span);
	uint32 wanted = PG_UINT32_MAX << (start % 32);

	for (int base = start & ~31; base < end; base += 32)
	{
		uint32 outside = ~inside_bits(offsets + base, lows, spans) & wanted;

		if (outside != 0)
			return Min(end, base + pg_rightmost_one_pos32(outside));
		wanted = PG_UINT32_MAX;
	}
	return end;
}

AVX2 static uint32
avx2_largest(const uint32 *offsets, int n)
{
	return largest_body(offsets, n);
}

AVX2 static int
avx2_count(const CedRows *rows, int start, int end)
{
	return count_body(rows, start, end);
}

AVX2 static double
avx2_sum_floats(const double *values, const CedRows *rows, int start, int end)
{
	const __m256d nothing = _mm256_set1_pd(-0.0);
	__m256d sums[4] = {nothing, nothing, nothing, nothing};
	double lanes[CED_SUM_LANES];

	for (int base = start & ~63; base < end; base += 64)
	{
		uint64 bits = rows->words[base / 64] & ced_word_mask(base / 64, start, end);
		__m256i signs;

		if (bits == PG_UINT64_MAX)
		{
			for (int i = 0; i < 16; i++)
				sums[i % 4] = _mm256_add_pd(sums[i % 4], _mm256_loadu_pd(values + base + 4L * i));
			continue;
		}

		/* Move each row's bit into the sign of its lane, which steers the blend. */
		signs = _mm256_set1_epi64x((int64) bits);
		signs = _mm256_srlv_epi64(signs, _mm256_setr_epi64x(0, 1, 2, 3));
#pragma GCC unroll 16
		for (int i = 0; i < 16; i++)
			sums[i % 4] = _mm256_add_pd(
				sums[i % 4],
				_mm256_blendv_pd(nothing, _mm256_loadu_pd(values + base + 4L * i),
								 _mm256_castsi256_pd(_mm256_slli_epi64(signs, 63 - 4 * i))));
	}
	for (int i = 0; i < 4; i++)
		_mm256_storeu_pd(lanes + 4L * i, sums[i]);
	return sum_lanes(lanes);
}

/* Eight offsets from row "base" on, each XOR "flip", or 0 if its row is not wanted. */
AVX2 static inline __m256i
wanted_lanes(const uint32 *offsets, uint64 bits, int base, __m256i flip)
{
	const __m256i lane_bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
	__m256i wanted = _mm256_and_si256(_mm256_set1_epi32((int) (bits >> (base % 64))), lane_bits);

	return _mm256_and_si256(_mm256_xor_si256(LOAD(offsets + base), flip),
							_mm256_cmpeq_epi32(wanted, lane_bits));
}

AVX2 static uint64
avx2_sum_offsets(const uint32 *offsets, const CedRows *rows, int start, int end)
{
	const __m256i zero = _mm256_setzero_si256();
	__m256i sums = zero;
	uint64 lanes[4];

	for (int base = start & ~63; base < end; base += 64)
	{
		uint64 bits = rows->words[base / 64] & ced_word_mask(base / 64, start, end);

		for (int i = base; i < base + 64; i += 8)
		{
			__m256i values = wanted_lanes(offsets, bits, i, zero);

			sums = _mm256_add_epi64(sums, _mm256_add_epi64(_mm256_unpacklo_epi32(values, zero),
														   _mm256_unpackhi_epi32(values, zero)));
		}
	}
	STORE(lanes, sums);
	return lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

AVX2 static uint32
avx2_extreme(const uint32 *offsets, const CedRows *rows, int start, int end, bool max)
{
	uint32 flip = max ? 0 : PG_UINT32_MAX;
	__m256i flips = _mm256_set1_epi32((int) flip);
	__m256i best = _mm256_setzero_si256();
	uint32 lanes[8];

	for (int base = start & ~63; base < end; base += 64)
	{
		uint64 bits = rows->words[base / 64] & ced_word_mask(base / 64, start, end);

		for (int i = base; i < base + 64; i += 8)
			best = _mm256_max_epu32(best, wanted_lanes(offsets, bits, i, flips));
	}
	STORE(lanes, best);
	return largest_body(lanes, lengthof(lanes)) ^ flip;
}

static const CedKernels avx2_kernels = {
	.name = "avx2",
	.crc = avx2_crc,
	.unpack = avx2_unpack,
	.prefix_sum = avx2_prefix_sum,
	.widen = avx2_widen,
	.decimals = avx2_decimals,
	.float_keys = avx2_float_keys,
	.keep_offsets = avx2_keep_offsets,
	.keep_keys = avx2_keep_keys,
	.keep_matches = avx2_keep_matches,
	.run_end = avx2_run_end,
	.largest = avx2_largest,
	.count = avx2_count,
	.sum_floats = avx2_sum_floats,
	.sum_offsets = avx2_sum_offsets,
	.extreme = avx2_extreme,
};

const CedKernels *
ced_simd_kernels(void)
{
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
		!__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("pclmul"))
		return NULL;
	if (past_one_stripe == 0)
	{
		past_one_stripe = crc_shift_constant(CRC_STRIPE);
		past_two_stripes = crc_shift_constant(2 * CRC_STRIPE);
	}
	return &avx2_kernels;
}

#endif
