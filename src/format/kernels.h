/*
 * kernels.h
 *		The loops that touch every value, in a portable, an AVX2 and a NEON version.
 *
 * All versions give the same bits, float sums included.  Arrays always have
 * room for a whole page, and a kernel may read and write past "n" within it.
 *
 * "Offsets" are a page's values less their minimum, below 2^31.
 */
#ifndef CED_KERNELS_H
#define CED_KERNELS_H

#include "format/types.h"

/*
 * Bit-packed value i lives in 32-bit lane i % 8, so that one shift unpacks
 * eight neighbours.  A block of 256 values fills "width" rows of lanes exactly.
 */
#define CED_LANES 8
#define CED_BLOCK_VALUES (CED_LANES * 32)
#define CED_BLOCK_BYTES(width) ((size_t) (width) *CED_LANES * sizeof(uint32))

/*
 * For an encoder whose loops the compiler vectorises, and better with AVX2.
 * Other files could not link to clang 14's clones.
 */
#if defined(__x86_64__) && !defined(__clang__)
#define CED_VECTORISED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define CED_VECTORISED
#endif

typedef struct CedKernels
{
	const char *name;

	uint32 (*crc)(const char *bytes, size_t length);
	void (*unpack)(const char *packed, int width, int nblocks, uint32 *out);

	/* Replace each value by the sum, up to itself, of value + step. */
	void (*prefix_sum)(uint32 *values, int n, uint32 step);

	/* out = base + scale * offset; for decimals, divided by "divisor" */
	void (*widen)(const uint32 *offsets, int n, int64 base, uint64 scale, int64 *out);
	void (*decimals)(const uint32 *offsets, int n, double base, double scale, double divisor,
					 double *out);

	void (*float_keys)(const double *values, int n, int64 *out);

	/* Drop the rows outside [low, low + span], or whose byte in "match" is 0 instead of 1. */
	void (*keep_offsets)(const uint32 *offsets, int n, uint32 low, uint32 span, CedRows *keep);
	void (*keep_keys)(const int64 *keys, int n, int64 low, uint64 span, CedRows *keep);
	void (*keep_matches)(const uint32 *offsets, int n, const uint8 *match, uint32 nmatch,
						 CedRows *keep);

	/* The first row in [start, end) that is outside [low, low + span], else "end". */
	int (*run_end)(const uint32 *offsets, int start, int end, uint32 low, uint32 span);

	uint32 (*largest)(const uint32 *offsets, int n);

	/* These take the members of "rows" in [start, end). */
	int (*count)(const CedRows *rows, int start, int end);
	double (*sum_floats)(const double *values, const CedRows *rows, int start, int end);
	uint64 (*sum_offsets)(const uint32 *offsets, const CedRows *rows, int start, int end);
	uint32 (*extreme)(const uint32 *offsets, const CedRows *rows, int start, int end, bool max);
} CedKernels;

/* Float sums run in this many interleaved accumulators. */
#define CED_SUM_LANES 16

extern const CedKernels *ced_kernels;
extern const CedKernels ced_portable_kernels;

/* AVX2 or NEON; NULL where the processor lacks the instructions. */
extern const CedKernels *ced_simd_kernels(void);

extern void ced_kernels_choose(bool allow_simd);

#endif
