/*
 * dictionary.c
 *		The dictionary decoder.  An input is one encoded dictionary after another.
 */
#include "postgres.h"

#include "driver.h"

void
target_setup(Random *random)
{
	for (int i = 0; i < 60; i++)
	{
		CedBatch *batch = sample_batch(random, SAMPLE_COLUMNS, 1 + i);
		CedPacking packing = sample_packing(random);
		StringInfoData seed;

		initStringInfo(&seed);
		for (int column = i % SAMPLE_COLUMNS; column < SAMPLE_COLUMNS; column++)
			if (batch->columns[column].kind == CED_BYTES)
				ced_dictionary_encode(&seed, &batch->columns[column].strings, packing);
		fuzz_add_seed(&seed);
	}
}

void
target_run(const char *bytes, size_t length)
{
	CedCursor in = {bytes, length, "the input"};
	CedDictionary dictionary = {0};
	CedDictionaryBuilder builder;

	ced_dictionary_init(&builder);
	do
	{
		ced_dictionary_decode(&in, &dictionary);
		FUZZ_OBSERVE(dictionary.count);
		for (uint32 code = 0; code < Min(dictionary.count, 2 * CED_PAGE_ROWS); code++)
		{
			const bytea *entry = ced_dictionary_entry(&dictionary, code);
			uint32 added = ced_dictionary_add_entry(&builder, entry);

			fuzz_observe(entry, VARSIZE(entry));
			FUZZ_REQUIRE(memcmp(ced_dictionary_entry(&builder.dictionary, added), entry,
								VARSIZE(entry)) == 0);
		}
	} while (in.left > 0);
}
