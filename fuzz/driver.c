/*
 * driver.c
 *		Connects a target to libFuzzer.
 *
 * Every checksum is 0 here, in the seeds too, so that changed bytes still reach
 * the decoders.  With CED_FUZZ_SEEDS set to a directory, seeds are written there.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "driver.h"

#define MAX_SEGMENT_VALUES (64 * CED_PAGE_ROWS)

extern int LLVMFuzzerInitialize(int *argc, char ***argv);
extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

static CedKernels kernel_sets[2];
static pg_crc32c observed;

static uint32
no_crc(const char *bytes, size_t length)
{
	return 0;
}

void
fuzz_add_seed(StringInfo seed)
{
	static int count = 0;
	const char *directory = getenv("CED_FUZZ_SEEDS");
	char path[MAXPGPATH];
	FILE *file;

	if (directory == NULL)
		return;
	snprintf(path, sizeof(path), "%s/seed-%d", directory, count++);
	file = fopen(path, "wb");
	if (file == NULL || fwrite(seed->data, 1, seed->len, file) != (size_t) seed->len ||
		fclose(file) != 0)
		elog(ERROR, "could not write \"%s\": %m", path);
}

void
fuzz_observe(const void *bytes, size_t length)
{
	/* The CRC code is not instrumented, so memcpy() has the range checked. */
	void *copy = memcpy(palloc(length), bytes, length);

	COMP_CRC32C(observed, copy, length);
	pfree(copy);
}

void
fuzz_observe_vector(CedVector *vector)
{
	int n = vector->nrows;
	int row = ced_rows_next(&vector->valid, 0);
	int64 results[3];

	FUZZ_OBSERVE(vector->valid);
	if (row == CED_PAGE_ROWS)
		return;
	results[0] = ced_vector_number(vector, row);
	results[1] = ced_vector_extreme(vector, &vector->valid, row, n, false);
	results[2] = ced_vector_extreme(vector, &vector->valid, row, n, true);
	FUZZ_OBSERVE(results);
	fuzz_observe(ced_vector_keys(vector), n * sizeof(int64));
	if (vector->kind == CED_FLOAT)
		fuzz_observe(ced_vector_floats(vector), n * sizeof(double));
	if (vector->kind == CED_BYTES)
	{
		for (int i = 0; i < n; i++)
			FUZZ_REQUIRE((uint64) vector->keys[i] < vector->dictionary->count);
		fuzz_observe(ced_vector_entry(vector, row), VARSIZE(ced_vector_entry(vector, row)));
	}
	if (vector->narrow)
	{
		uint64 sum = ced_kernels->sum_offsets(vector->offsets, &vector->valid, row, n);
		CedRows keep = vector->valid;
		uint32 first;
		uint32 span;

		if (ced_vector_offset_range(vector, results[1], vector->keys[n / 2], &first, &span))
			ced_kernels->keep_offsets(vector->offsets, n, first, span, &keep);
		FUZZ_OBSERVE(sum);
		FUZZ_OBSERVE(keep);
	}
}

CedVector *
fuzz_read_vector(CedCursor *in, Oid type)
{
	CedVector *vector = ced_vector_create(CurrentMemoryContext, type);
	uint16 last_row;

	CED_READ(in, last_row);
	vector->nrows = last_row % CED_PAGE_ROWS + 1;
	ced_rows_fill(&vector->valid, vector->nrows);
	return vector;
}

CedSegment *
fuzz_open_segment(const char *bytes, size_t length, bool like_file)
{
	CedSource *source = sample_source(bytes, length, 512);
	CedSegment *segment;

	if (!like_file)
		source->bytes = bytes;
	segment = ced_segment_open(source, ced_segment_stated_checksum(source));
	return (segment->footer->n_columns + 1) * segment->footer->rows > MAX_SEGMENT_VALUES ? NULL
																						 : segment;
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	Random random = {0};

	for (int i = 0; i < 2; i++)
	{
		ced_kernels_choose(i == 1);
		kernel_sets[i] = *ced_kernels;
		kernel_sets[i].crc = no_crc;
	}
	ced_kernels = &kernel_sets[0];
	target_setup(&random);
	return 0;
}

static void
run_target(void *arg)
{
	const CedCursor *input = arg;

	target_run(input->next, input->left);
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	CedCursor input = {.next = (const char *) data, .left = size};
	pg_crc32c results[2];

	for (int i = 0; i < 2; i++)
	{
		const char *error;

		ced_kernels = &kernel_sets[i];
		shim_junk = i == 0 ? 0x7f : 0xc2;
		INIT_CRC32C(observed);
		error = shim_try(run_target, &input);
		if (error != NULL)
			fuzz_observe(error, strlen(error));
		results[i] = observed;
	}
	if (results[0] != results[1])
		elog(ERROR, "the result depends on the kernels or on uninitialised memory");
	return 0;
}
