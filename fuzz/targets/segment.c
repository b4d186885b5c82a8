/*
 * segment.c
 *		The segment reader.  An input is a segment, read as a file and from memory.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "driver.h"
#include "format/index.h"
#include "format/segment.h"

static void
add_segment(const CedBatch *batch, const CedLayout *layout)
{
	StringInfoData seed;

	initStringInfo(&seed);
	ced_segment_write(&seed, batch, layout);
	fuzz_add_seed(&seed);
}

/* Four pages of rare strings are the least that gets a locator. */
static void
add_located_segment(void)
{
	CedBatch *batch = ced_batch_create(2, (Oid[]){INT8OID, UUIDOID});

	ced_batch_reserve(batch, 4 * CED_PAGE_ROWS);
	for (; batch->nrows < 4 * CED_PAGE_ROWS; batch->nrows++)
	{
		ced_batch_set_number(batch, 0, false, batch->nrows);
		ced_batch_set_bytes(batch, 1, &(uint32){batch->nrows / 64}, sizeof(uint32));
	}
	add_segment(batch, &(CedLayout){.chunk_pages = 2});
}

void
target_setup(Random *random)
{
	CedLayout layout;

	for (uint32 format = 1; format <= CED_FORMAT_VERSION; format++)
		add_segment(stored_batch(format, &layout), &layout);
	add_located_segment();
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

static void
observe_indexes(CedSegment *segment)
{
	static const int64 bounds[] = {PG_INT64_MIN, -1,   3,		3,
								   900,			 1000, 1 << 30, (1 << 30) + (1 << 20)};
	CedKeyRanges keys = {bounds, lengthof(bounds) / 2};
	CedPages pages = {{0}};

	for (size_t i = 0; i < segment->footer->n_locators; i++)
		ced_index_locate(segment, (int) i, keys, &pages);
	for (size_t i = 0; i < segment->footer->n_series_columns; i++)
		if (ced_type_kind(segment->footer->series_index[i]->type) != CED_BYTES ||
			segment->footer->series_index[i]->dictionary != NULL)
			ced_index_series_pages(segment, (int) i, keys, true, &pages);
	fuzz_observe(&pages, sizeof(pages));
}

void
target_run(const char *bytes, size_t length)
{
	CedSegment *segment = fuzz_open_segment(bytes, length, false);

	if (segment == NULL)
		return;
	ced_segment_verify(fuzz_open_segment(bytes, length, true), PG_UTF8);
	ced_segment_audit(fuzz_open_segment(bytes, length, true));
	for (size_t i = 0; i < segment->footer->n_columns; i++)
		observe_column(ced_segment_column(segment, (int) i, segment->footer->columns[i]->type));
	for (size_t i = 0; i < segment->footer->n_series_index; i++)
		observe_column(ced_segment_index_column(segment, (int) i));
	observe_indexes(segment);
}
