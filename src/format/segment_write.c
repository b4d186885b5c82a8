/*
 * segment_write.c
 *		Lays a batch out as a segment.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/locator.h"

/* A larger dictionary would make every read of one row slow, so each page gets its own. */
#define MAX_SHARED_DICTIONARY_BYTES ((size_t) 256 * 1024)

/* Points "stats" at what was appended to "out" since "start". */
static void
locate(CedStats *stats, StringInfo out, int start)
{
	stats->offset = start;
	stats->length = out->len - start;
	stats->crc = ced_kernels->crc(out->data + start, stats->length);
}

static Ced__Block *
make_block(StringInfo out, int start)
{
	Ced__Block *block = ced_message_new(&ced__block__descriptor);

	block->offset = start;
	block->length = out->len - start;
	block->crc = ced_kernels->crc(out->data + start, block->length);
	return block;
}

static void
gather_page(const CedBatchColumn *column, const uint32 *rows, uint32 first, CedPageValues *page)
{
	ced_rows_fill(&page->valid, page->nrows);
	for (int i = 0; i < page->nrows; i++)
	{
		uint32 row = rows != NULL ? rows[first + i] : first + i;

		page->numbers[i] = column->numbers[row];
		if (column->nulls[row])
			ced_bit_clear(page->valid.words, i);
	}
}

/* Writes the entries of the pages, chunk by chunk, then the entries of the chunks. */
static Ced__Block *
write_statistics(StringInfo out, const CedStats *pages, int npages, int chunk_pages, CedKind kind)
{
	int nchunks = CED_PIECES(npages, chunk_pages);
	CedStats *chunks = palloc0(nchunks * sizeof(CedStats));
	int start;

	for (int chunk = 0; chunk < nchunks; chunk++)
	{
		int first = chunk * chunk_pages;
		int count = Min(chunk_pages, npages - first);

		/* A chunk of one page has that page's entry for its own. */
		if (count == 1)
		{
			chunks[chunk] = pages[first];
			continue;
		}
		for (int i = first; i < first + count; i++)
			ced_stats_merge(&chunks[chunk], &pages[i], kind);
		start = out->len;
		appendBinaryStringInfo(out, (const char *) &pages[first], count * (int) sizeof(CedStats));
		locate(&chunks[chunk], out, start);
	}
	start = out->len;
	appendBinaryStringInfo(out, (const char *) chunks, nchunks * (int) sizeof(CedStats));
	pfree(chunks);
	return make_block(out, start);
}

/* Writes "nrows" values, picked by "rows".  Strings use "dictionary", if it is set. */
static Ced__Column *
write_column(StringInfo out, const CedBatchColumn *column, const uint32 *rows, uint32 nrows,
			 int chunk_pages, Ced__Block *dictionary)
{
	Ced__Column *result = ced_message_new(&ced__column__descriptor);
	int npages = CED_PIECES((int) nrows, CED_PAGE_ROWS);
	CedStats *stats = palloc(npages * sizeof(CedStats));
	CedPageValues page;

	page.type = column->type;
	page.own_dictionary =
		column->kind == CED_BYTES && dictionary == NULL ? &column->strings.dictionary : NULL;
	for (int i = 0; i < npages; i++)
	{
		int start = out->len;

		CHECK_FOR_INTERRUPTS();
		page.nrows = ced_page_rows(nrows, i);
		gather_page(column, rows, i * CED_PAGE_ROWS, &page);
		ced_page_encode(out, &page, &stats[i]);
		locate(&stats[i], out, start);
	}
	result->type = column->type;
	result->dictionary = dictionary;
	if (column->scale >= 0)
	{
		Assert(column->type == INT8OID && column->scale <= CED_DECIMAL_DIGITS);
		result->decimal = ced_message_new(&ced__decimal__descriptor);
		result->decimal->scale = column->scale;
	}
	result->chunks = write_statistics(out, stats, npages, chunk_pages, column->kind);
	pfree(stats);
	return result;
}

static Ced__Block *
write_dictionary(StringInfo out, const CedBatchColumn *column)
{
	int start = out->len;

	if (column->kind != CED_BYTES || column->strings.used > MAX_SHARED_DICTIONARY_BYTES)
		return NULL;
	ced_dictionary_encode(out, &column->strings);
	return make_block(out, start);
}

static void
write_series_index(StringInfo out, const CedBatch *batch, const CedLayout *layout,
				   const CedRowOrder *order, Ced__Footer *footer)
{
	uint32 *last_rows = palloc(order->nseries * sizeof(uint32));
	CedBatchColumn ends = {.type = INT4OID, .kind = CED_INTEGER, .scale = -1};
	int nkeys = layout->nseries_columns;

	ends.numbers = palloc(order->nseries * sizeof(int64));
	ends.nulls = palloc0(order->nseries * sizeof(bool));
	for (uint32 i = 0; i < order->nseries; i++)
	{
		ends.numbers[i] = order->series_ends[i];
		last_rows[i] = order->rows[order->series_ends[i] - 1];
	}

	footer->n_series_columns = nkeys;
	footer->series_columns = layout->series_columns;
	footer->series_count = order->nseries;
	footer->n_series_index = nkeys + 1;
	footer->series_index = palloc((nkeys + 1) * sizeof(Ced__Column *));
	for (int i = 0; i < nkeys; i++)
	{
		uint32 number = layout->series_columns[i];

		footer->series_index[i] =
			write_column(out, &batch->columns[number], last_rows, order->nseries,
						 layout->chunk_pages, footer->columns[number]->dictionary);
	}
	footer->series_index[nkeys] =
		write_column(out, &ends, NULL, order->nseries, layout->chunk_pages, NULL);
}

/* Adds a locator for a column of "size" bytes, if it earns its own. */
static void
write_locator(StringInfo out, const CedBatch *batch, const CedLayout *layout,
			  const CedRowOrder *order, int column, size_t size, Ced__Footer *footer)
{
	CedBatchColumn entries = {.type = INT8OID, .kind = CED_INTEGER, .scale = -1};
	CedLocatorPlan plan;
	int start = out->len;

	if (!ced_locator_plan(batch, layout, order, column, size,
						  footer->columns[column]->dictionary != NULL, &plan))
		return;
	entries.numbers = plan.entries;
	entries.nulls = palloc0(plan.locator->count * sizeof(bool));
	plan.locator->entries =
		write_column(out, &entries, NULL, plan.locator->count, layout->chunk_pages, NULL);
	if ((size_t) (out->len - start) <= plan.max_bytes)
		footer->locators[footer->n_locators++] = plan.locator;
	else
		out->len = start;
	pfree(entries.numbers);
	pfree(entries.nulls);
}

uint32
ced_segment_write(StringInfo out, const CedBatch *batch, const CedLayout *layout)
{
	CedSegmentHeader header = {CED_SEGMENT_MAGIC, CED_FORMAT_VERSION};
	Ced__Footer footer = CED__FOOTER__INIT;
	CedRowOrder order = ced_row_order(batch, layout);
	CedSegmentTrailer trailer;
	int footer_start;

	Assert(out->len == 0 && batch->nrows > 0 && batch->nrows <= CED_MAX_SEGMENT_ROWS);
	CED_APPEND(out, header);
	footer.rows = batch->nrows;
	footer.chunk_pages = layout->chunk_pages;
	footer.n_columns = batch->ncolumns;
	footer.columns = palloc(batch->ncolumns * sizeof(Ced__Column *));
	footer.locators = palloc(batch->ncolumns * sizeof(Ced__Locator *));
	for (int i = 0; i < batch->ncolumns; i++)
	{
		int start = out->len;

		footer.columns[i] =
			write_column(out, &batch->columns[i], order.rows, batch->nrows, layout->chunk_pages,
						 write_dictionary(out, &batch->columns[i]));
		if (order.rows != NULL)
			write_locator(out, batch, layout, &order, i, out->len - start, &footer);
	}
	if (order.rows != NULL && layout->nseries_columns > 0 && batch->nrows > CED_PAGE_ROWS)
		write_series_index(out, batch, layout, &order, &footer);

	footer_start = out->len;
	ced_message_append(out, &footer.base);
	trailer.footer_length = out->len - footer_start;
	trailer.checksum = ced_kernels->crc(out->data + footer_start, trailer.footer_length);
	CED_APPEND(out, trailer);
	return trailer.checksum;
}
