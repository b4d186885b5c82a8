/*
 * samples.h
 *		Made-up values, rows and scans, the same for one seed on every machine.
 */
#ifndef CED_SAMPLES_H
#define CED_SAMPLES_H

#include "format/segment.h"
#include "proto/scan.pb-c.h"

/*
 * Draws come from "script" while it lasts, which lets a fuzzer steer them.
 * C leaves the order of operands open, so no expression may draw twice.
 */
typedef struct Random
{
	uint64 state;
	const char *script;
	size_t script_length;
} Random;

extern uint64 random_bits(Random *random);
extern uint32 random_below(Random *random, uint32 limit);

#define RANDOM_PICK(random, array) ((array)[random_below(random, lengthof(array))])

/* Every native type, and one that is not.  Time comes first, then two series columns. */
#define SAMPLE_COLUMNS 12
extern const Oid sample_types[SAMPLE_COLUMNS];

/* Each call picks one pattern, such as a ramp, runs, decimals or extremes. */
extern void sample_numbers(Random *random, Oid type, int64 *numbers, int n);
extern void sample_nulls(Random *random, bool *nulls, int n);

/* The first "ncolumns" of sample_types. */
extern CedBatch *sample_batch(Random *random, int ncolumns, int nrows);
extern CedPacking sample_packing(Random *random);
extern CedLayout sample_layout(Random *random);

/* A source that copies from memory, as if it read a file. */
extern CedSource *sample_source(const char *bytes, uint32 size, size_t read_ahead);

/* A valid spec over sample_types and two columns that segments lack.  In specs.c. */
extern Ced__ScanSpec *sample_spec(Random *random, bool grouped);

/* The rows of t/data/format_N.segment, which must never change.  In stored.c. */
extern CedBatch *stored_batch(uint32 format, CedLayout *layout);

#endif
