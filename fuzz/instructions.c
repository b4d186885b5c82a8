/*
 * instructions.c
 *		Calls each kernel on a page, for scripts/check-arm to count its instructions.
 *
 * A line of output names a case.  In the emulator's log, the portable kernel
 * and then the fastest one each run between two calls of mark().
 */
#include "postgres.h"

#include "format/kernels.h"

static uint32 offsets[CED_PAGE_ROWS];
static uint32 codes[CED_PAGE_ROWS];
static uint32 out[CED_PAGE_ROWS];
static int64 keys[CED_PAGE_ROWS];
static double floats[CED_PAGE_ROWS];
static uint8 match[1000];

static pg_noinline void
mark(void)
{
	__asm__ volatile("" ::: "memory");
}

#define COUNT(input, kernel, ...)                                                                  \
	do                                                                                             \
	{                                                                                              \
		const CedKernels *sets[] = {&ced_portable_kernels, ced_kernels};                           \
                                                                                                   \
		printf("%s\t%s\t%s\n", #kernel, input,                                                     \
			   sets[0]->kernel == sets[1]->kernel ? "same" : "own");                               \
		for (size_t i = 0; i < lengthof(sets); i++)                                                \
		{                                                                                          \
			mark();                                                                                \
			sets[i]->kernel(__VA_ARGS__);                                                          \
			mark();                                                                                \
		}                                                                                          \
	} while (0)

static void
count_aggregates(const char *input, const CedRows *rows, int start, int end)
{
	COUNT(input, sum_floats, floats, rows, start, end);
	COUNT(input, sum_offsets, offsets, rows, start, end);
	COUNT(input, extreme, offsets, rows, start, end, true);
}

int
main(void)
{
	const int n = CED_PAGE_ROWS;
	CedRows all;
	CedRows half = {0};
	CedRows few = {0};
	CedRows keep = {0};

	ced_kernels_choose(true);
	ced_rows_fill(&all, n);
	for (int i = 0; i < n; i++)
	{
		offsets[i] = i;
		codes[i] = i * 7 % 100;
		if (i % 2 == 0)
			ced_bit_set(half.words, i);
		if (i % 50 == 0)
			ced_bit_set(few.words, i);
	}

	COUNT("2 kB", crc, (char *) offsets, 2048);
	COUNT("4 bits", unpack, (char *) offsets, 4, n / CED_BLOCK_VALUES, out);
	COUNT("13 bits", unpack, (char *) offsets, 13, n / CED_BLOCK_VALUES, out);
	COUNT("27 bits", unpack, (char *) offsets, 27, n / CED_BLOCK_VALUES, out);
	COUNT("a page", prefix_sum, out, n, 3);
	COUNT("a page", widen, offsets, n, 5, 1000, keys);
	COUNT("a page", decimals, offsets, n, 5, 1, 100, floats);
	COUNT("a page", float_keys, floats, n, keys);
	COUNT("a page", keep_offsets, offsets, n, 100, 500, &keep);
	COUNT("a page", keep_keys, keys, n, 100, 500, &keep);
	COUNT("100 strings", keep_matches, codes, n, match, 100, &keep);
	COUNT("1,000 strings", keep_matches, codes, n, match, lengthof(match), &keep);
	COUNT("6 rows", run_end, offsets, 100, n, 100, 5);
	COUNT("360 rows", run_end, offsets, 100, n, 100, 359);
	COUNT("a page", largest, offsets, n);
	COUNT("a page", count, &half, 0, n);
	count_aggregates("all rows", &all, 0, n);
	count_aggregates("half the rows", &half, 0, n);
	count_aggregates("1 row in 50", &few, 0, n);
	count_aggregates("6 rows", &all, 100, 106);
	return 0;
}
