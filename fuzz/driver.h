/*
 * driver.h
 *		A fuzz target is one file in targets/ that defines two functions.
 *
 * A target may raise any error that has an SQLSTATE.  A finding is a crash, a
 * sanitizer's report, an error without an SQLSTATE, or observations that differ
 * between the portable and the AVX2 kernels or with the contents of new memory.
 */
#ifndef CED_DRIVER_H
#define CED_DRIVER_H

#include "samples.h"
#include "shim/shim.h"

/* Runs once, to call fuzz_add_seed().  What it allocates stays. */
extern void target_setup(Random *random);

/* Runs for each input and set of kernels, in a memory context of its own. */
extern void target_run(const char *bytes, size_t length);

extern void fuzz_add_seed(StringInfo seed);

extern void fuzz_observe(const void *bytes, size_t length);

/* Observes a vector in each of its forms, and through the kernels that read it. */
extern void fuzz_observe_vector(CedVector *vector);

#define FUZZ_OBSERVE(variable) fuzz_observe(&(variable), sizeof(variable))

#define FUZZ_REQUIRE(condition)                                                                    \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
			elog(ERROR, "not true: %s", #condition);                                               \
	} while (0)

/* A vector of 1 to 1,024 rows without NULLs, as the next two bytes say. */
extern CedVector *fuzz_read_vector(CedCursor *in, Oid type);

/* Opens bytes as a segment; NULL if it claims more values than a fuzzer has time for. */
extern CedSegment *fuzz_open_segment(const char *bytes, size_t length, bool like_file);

#endif
