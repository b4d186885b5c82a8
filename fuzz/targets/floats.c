/*
 * floats.c
 *		The float decoder.  An input is a type byte, a row count, then an encoded page.
 */
#include "postgres.h"

#include "driver.h"
#include "format/float.h"

void
target_setup(Random *random)
{
	for (int i = 0; i < 200; i++)
	{
		uint8 single = random_below(random, 2);
		Oid type = single ? FLOAT4OID : FLOAT8OID;
		uint16 last_row = random_below(random, i % 4 == 0 ? CED_PAGE_ROWS : 80);
		int64 numbers[CED_PAGE_ROWS];
		CedPacking packing = sample_packing(random);
		StringInfoData seed;

		initStringInfo(&seed);
		CED_APPEND(&seed, single);
		CED_APPEND(&seed, last_row);
		sample_numbers(random, type, numbers, last_row + 1);
		ced_floats_encode(&seed, type, numbers, last_row + 1, NULL, packing);
		fuzz_add_seed(&seed);
	}
}

/* Whatever was decoded must also survive the encoder. */
static void
encode_again(void *arg)
{
	CedVector *vector = arg;
	CedVector *again = ced_vector_create(CurrentMemoryContext, vector->type);
	int64 numbers[CED_PAGE_ROWS];
	StringInfoData out;
	CedCursor in;

	for (int i = 0; i < vector->nrows; i++)
	{
		double value = ced_vector_float(vector, i);

		numbers[i] = ced_float_bits(vector->type == FLOAT4OID ? (float) value : value);
	}
	initStringInfo(&out);
	ced_floats_encode(&out, vector->type, numbers, vector->nrows, NULL,
					  vector->nrows % (CED_TIGHT + 1));
	in = (CedCursor){out.data, out.len, "the copy"};
	again->nrows = vector->nrows;
	ced_floats_decode(&in, NULL, again);
	FUZZ_REQUIRE(in.left == 0);
	FUZZ_REQUIRE(memcmp(ced_vector_floats(again), numbers, vector->nrows * sizeof(int64)) == 0);
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	Oid type = *ced_cursor_take(&in, 1) & 1 ? FLOAT4OID : FLOAT8OID;
	CedVector *vector = fuzz_read_vector(&in, type);

	ced_floats_decode(&in, NULL, vector);
	fuzz_observe_vector(vector);
	FUZZ_REQUIRE(shim_try(encode_again, vector) == NULL);
}
