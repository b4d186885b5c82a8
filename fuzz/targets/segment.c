/*
 * segment.c
 *		The segment reader.  An input is a segment, read as a file and from memory.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "driver.h"

static void
add_segment(const CedBatch *batch, const CedLayout *layout)
{
	StringInfoData seed;

	initStringInfo(&seed);
	ced_segment_write(&seed, batch, layout);
	fuzz_add_seed(&seed);
}

void
target_setup(Random *random)
{
	CedLayout layout;

	add_segment(stored_batch(&layout), &layout);
	for (int i = 0; i < 60; i++)
	{
		layout = sample_layout(random);
		if (i % 2 == 0)
			add_segment(sample_batch(random, 3 + i % 10, 1 + i), &layout);
		else
			add_segment(sample_batch(random, 3, CED_PAGE_ROWS + 20 * i), &layout);
	}
}

static void
observe_column(CedColumnReader *reader)
{
	CedVector *vector = ced_vector_create(CurrentMemoryContext, reader->column->type);
	int npages = CED_PIECES((int) reader->nrows, CED_PAGE_ROWS);

	/* Backwards, since verifying goes forwards. */
	for (int page = npages - 1; page >= 0; page--)
	{
		fuzz_observe(ced_column_page_stats(reader, page), sizeof(CedStats));
		ced_column_read_page(reader, page, vector);
		fuzz_observe_vector(vector);
	}
}

void
target_run(const char *bytes, size_t length)
{
	CedSegment *segment = fuzz_open_segment(bytes, length, false);

	if (segment == NULL)
		return;
	ced_segment_verify(fuzz_open_segment(bytes, length, true), PG_UTF8);
	for (size_t i = 0; i < segment->footer->n_columns; i++)
		observe_column(ced_segment_column(segment, (int) i, segment->footer->columns[i]->type));
	for (size_t i = 0; i < segment->footer->n_series_index; i++)
		observe_column(ced_segment_index_column(segment, (int) i));
}
