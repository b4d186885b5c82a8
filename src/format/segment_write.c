/*
 * segment_write.c
 *		Lays a batch out as a segment.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/locator.h"

/* A larger dictionary would make every read of one row slow, so each page gets its own. */
#define MAX_SHARED_DICTIONARY_BYTES ((size_t) 256 * 1024)

/* A quick palette must halve a column's first pages, so it is sought only if these have few values.
 */
#define TRIAL_ROWS (2 * CED_PAGE_ROWS)
#define TRIAL_VALUES (CED_PAGE_ROWS / 4)

typedef struct Writer
{
	StringInfo out;
	uint32 batch_rows;
	int chunk_pages;
	CedPacking packing;
} Writer;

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
gather_page(const CedBatchColumn *column, bool has_nulls, const uint32 *rows, uint32 first,
			CedPageValues *page)
{
	int nrows = page->nrows;

	if (rows == NULL)
		memcpy(page->numbers, column->numbers + first, nrows * sizeof(int64));
	else
	{
		const int64 *numbers = column->numbers;

		rows += first;
		for (int i = 0; i < nrows; i++)
			page->numbers[i] = numbers[rows[i]];
	}
	ced_rows_fill(&page->valid, nrows);
	for (int i = 0; has_nulls && i < nrows; i++)
		if (column->nulls[rows != NULL ? rows[i] : first + i])
			ced_bit_clear(page->valid.words, i);
}

/* Writes the entries of the pages, chunk by chunk, then the entries of the chunks. */
static Ced__Block *
write_statistics(const Writer *w, const CedStats *pages, int npages, Oid type)
{
	StringInfo out = w->out;
	int chunk_pages = w->chunk_pages;
	bool tight = w->packing == CED_TIGHT;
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
			ced_stats_merge(&chunks[chunk], &pages[i], ced_type_kind(type));
		start = out->len;
		ced_stats_append(out, &pages[first], count, type, tight);
		locate(&chunks[chunk], out, start);
	}
	start = out->len;
	ced_stats_append(out, chunks, nchunks, type, tight);
	pfree(chunks);
	return make_block(out, start);
}

static Ced__Block *
write_palette(const Writer *w, Oid type, const CedPalette *palette)
{
	int start = w->out->len;
	uint16 count = palette->count;

	CED_APPEND(w->out, count);
	ced_floats_encode(w->out, type, (const int64 *) palette->values, count, NULL, w->packing);
	return make_block(w->out, start);
}

/* Writes "nrows" values, picked by "rows".  Strings use "dictionary", if it is set. */
static Ced__Column *
write_column(const Writer *w, const CedBatchColumn *column, const uint32 *rows, uint32 nrows,
			 Ced__Block *dictionary, const CedPalette *palette)
{
	StringInfo out = w->out;
	Ced__Column *result = ced_message_new(&ced__column__descriptor);
	int npages = CED_PIECES((int) nrows, CED_PAGE_ROWS);
	CedStats *stats = palloc(npages * sizeof(CedStats));
	bool has_nulls = memchr(column->nulls, true, rows != NULL ? w->batch_rows : nrows) != NULL;
	CedPageValues page;

	if (palette != NULL)
		result->palette = write_palette(w, column->type, palette);
	page.type = column->type;
	page.palette = palette;
	page.packing = w->packing;
	page.own_dictionary =
		column->kind == CED_BYTES && dictionary == NULL ? &column->strings.dictionary : NULL;
	for (int i = 0; i < npages; i++)
	{
		int start = out->len;

		CHECK_FOR_INTERRUPTS();
		page.nrows = ced_page_rows(nrows, i);
		gather_page(column, has_nulls, rows, i * CED_PAGE_ROWS, &page);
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
	result->chunks = write_statistics(w, stats, npages, column->type);
	pfree(stats);
	return result;
}

/* What a column's first rows would take */
static int
trial_size(const Writer *w, const CedBatchColumn *column, const uint32 *rows, uint32 nrows,
		   const CedPalette *palette)
{
	int start = w->out->len;
	int size;

	write_column(w, column, rows, nrows, NULL, palette);
	size = w->out->len - start;
	w->out->len = start;
	return size;
}

static const CedPalette *
choose_palette(const Writer *w, const CedBatchColumn *column, const uint32 *rows, uint32 nrows)
{
	bool tight = w->packing == CED_TIGHT;
	uint32 tried = tight ? nrows : Min(nrows, TRIAL_ROWS);
	CedPalette *palette;
	int plain;

	if (column->kind != CED_FLOAT || w->packing == CED_PLAIN || (!tight && nrows < CED_PAGE_ROWS) ||
		(palette = ced_palette_of(column, tried, tight ? CED_PAGE_ROWS : TRIAL_VALUES)) == NULL)
		return NULL;

	/* Decimals of two bytes or fewer are not worth a look at every row. */
	plain = trial_size(w, column, rows, tried, NULL);
	if (!tight)
	{
		pfree(palette);
		palette = (uint32) plain > 2 * tried ? ced_palette_of(column, nrows, CED_PAGE_ROWS) : NULL;
	}
	return palette != NULL && palette->count > 0 &&
				   trial_size(w, column, rows, tried, palette) * (tight ? 1 : 2) < plain
			   ? palette
			   : NULL;
}

/* A look-up reads all of a shared dictionary, so that gets zstd only if it is to be tight. */
static Ced__Block *
write_dictionary(const Writer *w, const CedBatchColumn *column)
{
	int start = w->out->len;

	if (column->kind != CED_BYTES || column->strings.used > MAX_SHARED_DICTIONARY_BYTES)
		return NULL;
	ced_dictionary_encode(w->out, &column->strings,
						  w->packing == CED_TIGHT ? CED_TIGHT : CED_PLAIN);
	return make_block(w->out, start);
}

static void
write_series_index(const Writer *w, const CedBatch *batch, const CedLayout *layout,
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
			write_column(w, &batch->columns[number], last_rows, order->nseries,
						 footer->columns[number]->dictionary, NULL);
	}
	footer->series_index[nkeys] = write_column(w, &ends, NULL, order->nseries, NULL, NULL);
}

/* Adds a locator for a column of "size" bytes, if it earns its own. */
static void
write_locator(const Writer *w, const CedBatch *batch, const CedLayout *layout,
			  const CedRowOrder *order, int column, size_t size, Ced__Footer *footer)
{
	StringInfo out = w->out;
	CedBatchColumn entries = {.type = INT8OID, .kind = CED_INTEGER, .scale = -1};
	CedLocatorPlan plan;
	int start = out->len;

	if (!ced_locator_plan(batch, layout, order, column, size,
						  footer->columns[column]->dictionary != NULL, &plan))
		return;
	entries.numbers = plan.entries;
	entries.nulls = palloc0(plan.locator->count * sizeof(bool));
	plan.locator->entries = write_column(w, &entries, NULL, plan.locator->count, NULL, NULL);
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
	return ced_segment_write_placing(out, batch, layout, NULL);
}

uint32
ced_segment_write_placing(StringInfo out, const CedBatch *batch, const CedLayout *layout,
						  uint32 *places)
{
	CedSegmentHeader header = {CED_SEGMENT_MAGIC, CED_FORMAT_VERSION};
	Writer w = {out, batch->nrows, layout->chunk_pages, layout->packing};
	Ced__Footer footer = CED__FOOTER__INIT;
	CedRowOrder order = ced_row_order(batch, layout);
	CedSegmentTrailer trailer;
	int footer_start;

	Assert(out->len == 0 && batch->nrows > 0 && batch->nrows <= CED_MAX_SEGMENT_ROWS);
	for (uint32 row = 0; places != NULL && row < batch->nrows; row++)
		places[order.rows != NULL ? order.rows[row] : row] = row;
	CED_APPEND(out, header);
	footer.rows = batch->nrows;
	footer.chunk_pages = layout->chunk_pages;
	footer.n_columns = batch->ncolumns;
	footer.columns = palloc(batch->ncolumns * sizeof(Ced__Column *));
	footer.locators = palloc(batch->ncolumns * sizeof(Ced__Locator *));
	for (int i = 0; i < batch->ncolumns; i++)
	{
		int start = out->len;
		const CedBatchColumn *column = &batch->columns[i];
		const CedPalette *palette = choose_palette(&w, column, order.rows, batch->nrows);

		footer.columns[i] = write_column(&w, column, order.rows, batch->nrows,
										 write_dictionary(&w, column), palette);
		if (order.rows != NULL)
			write_locator(&w, batch, layout, &order, i, out->len - start, &footer);
	}
	if (order.rows != NULL && layout->nseries_columns > 0 && batch->nrows > CED_PAGE_ROWS)
		write_series_index(&w, batch, layout, &order, &footer);

	footer.tight = layout->packing == CED_TIGHT;
	footer_start = out->len;
	ced_message_append(out, &footer.base);
	trailer.footer_length = out->len - footer_start;
	trailer.checksum = ced_kernels->crc(out->data + footer_start, trailer.footer_length);
	CED_APPEND(out, trailer);
	return trailer.checksum;
}
