/*
 * travel.c
 *		The travel form.  An input is one, whose rows must make a segment and travel again.
 */
#include "postgres.h"

#include "driver.h"
#include "format/travel_form.h"

#define MAX_VALUES 50000

static uint32
checksum_of(const CedBatch *batch, const CedLayout *layout)
{
	StringInfoData segment;

	initStringInfo(&segment);
	return ced_segment_write(&segment, batch, layout);
}

static StringInfoData
travel(const CedBatch *batch)
{
	CedLayout layout = {.chunk_pages = 1, .time_column = -1};
	StringInfoData form;

	initStringInfo(&form);
	if (ced_travel_form_write(&form, batch, 0))
		FUZZ_REQUIRE(checksum_of(ced_travel_form_read((CedCursor){form.data, form.len, "a copy"}),
								 &layout) == checksum_of(batch, &layout));
	return form;
}

void
target_setup(Random *random)
{
	for (int i = 0; i < 100; i++)
	{
		StringInfoData seed = travel(sample_batch(random, 3 + i % 10, i % 9 == 0 ? 12 * i + 1 : i));

		fuzz_add_seed(&seed);
	}
}

void
target_run(const char *bytes, size_t length)
{
	const CedBatch *batch = ced_travel_form_read((CedCursor){bytes, length, "the input"});
	const CedBatchColumn *time = &batch->columns[0];
	CedLayout layout = {2, 0, Min(batch->ncolumns - 1, 2), (uint32[]){1, 2},
						length % 2 == 0 ? CED_TIGHT : CED_QUICK};

	if (batch->nrows * batch->ncolumns > MAX_VALUES)
		return;
	if (time->kind == CED_INTEGER && memchr(time->nulls, true, batch->nrows) == NULL)
		(void) checksum_of(batch, &layout);
	(void) travel(batch);
}
