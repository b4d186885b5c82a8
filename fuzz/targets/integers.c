/*
 * integers.c
 *		The integer decoder.  An input is a row count, then an encoded page.
 */
#include "postgres.h"

#include "driver.h"
#include "format/integer.h"

void
target_setup(Random *random)
{
	for (int i = 0; i < 200; i++)
	{
		uint16 last_row = random_below(random, i % 4 == 0 ? CED_PAGE_ROWS : 80);
		int64 numbers[CED_PAGE_ROWS];
		CedPacking packing = sample_packing(random);
		StringInfoData seed;

		initStringInfo(&seed);
		CED_APPEND(&seed, last_row);
		sample_numbers(random, INT8OID, numbers, last_row + 1);
		ced_integers_encode(&seed, numbers, last_row + 1, packing);
		fuzz_add_seed(&seed);
	}
}

/* Whatever was decoded must also survive the encoder. */
static void
encode_again(void *arg)
{
	CedVector *vector = arg;
	CedVector *again = ced_vector_create(CurrentMemoryContext, INT8OID);
	StringInfoData out;
	CedCursor in;

	initStringInfo(&out);
	ced_integers_encode(&out, ced_vector_keys(vector), vector->nrows,
						vector->nrows % (CED_TIGHT + 1));
	in = (CedCursor){out.data, out.len, "the copy"};
	again->nrows = vector->nrows;
	ced_integers_decode(&in, again);
	FUZZ_REQUIRE(in.left == 0);
	FUZZ_REQUIRE(memcmp(ced_vector_keys(again), vector->keys, vector->nrows * sizeof(int64)) == 0);
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	CedVector *vector = fuzz_read_vector(&in, INT8OID);

	ced_integers_decode(&in, vector);
	fuzz_observe_vector(vector);
	FUZZ_REQUIRE(shim_try(encode_again, vector) == NULL);
}
