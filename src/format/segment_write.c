/*
 * segment_write.c
 *		Sorts a batch by series and time, and lays it out as a segment.
 *
 * Series stand in order of first appearance, which is also the order of their
 * dictionary codes.  Page statistics on those codes then find one device, and
 * nothing in a segment depends on a collation.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/segment.h"

/*
 * A larger dictionary would make every read of one row slow, so each page gets
 * its own instead.  Series columns are exempt: skipping depends on their codes.
 */
#define MAX_SHARED_DICTIONARY_BYTES ((size_t) 256 * 1024)

typedef struct RowOrder
{
	uint32 *rows; /* NULL for the batch's own order */
	uint32 nseries;
	uint32 *series_ends;
} RowOrder;

#define ST_SORT sort_by_time
#define ST_ELEMENT_TYPE uint32
#define ST_COMPARE_ARG_TYPE int64
#define ST_COMPARE(a, b, times)                                                                    \
	((times)[*(a)] != (times)[*(b)] ? ((times)[*(a)] < (times)[*(b)] ? -1 : 1)                     \
									: (*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Numbers each row's series, and returns how many series there are. */
static uint32
number_series(const CedBatch *batch, const CedLayout *layout, uint32 *series)
{
	size_t key_length = layout->nseries_columns * (sizeof(int64) + sizeof(bool));
	char *key = palloc(key_length);
	CedDictionaryBuilder known;
	uint32 count;

	ced_dictionary_init(&known);
	for (uint32 row = 0; row < batch->nrows; row++)
	{
		char *at = key;

		for (int i = 0; i < layout->nseries_columns; i++)
		{
			const CedBatchColumn *column = &batch->columns[layout->series_columns[i]];
			int64 number = column->nulls[row] ? 0 : column->numbers[row];

			memcpy(at, &number, sizeof(number));
			at += sizeof(number);
			*at++ = (char) column->nulls[row];
		}
		series[row] = ced_dictionary_add(&known, key, key_length);
	}
	count = known.dictionary.count;
	ced_dictionary_clear(&known);
	return count;
}

static RowOrder
sort_rows(const CedBatch *batch, const CedLayout *layout)
{
	RowOrder order = {.nseries = 1};
	uint32 *series;
	uint32 start = 0;

	if (layout->time_column < 0 || batch->nrows == 1)
		return order;
	series = palloc0(batch->nrows * sizeof(uint32));
	if (layout->nseries_columns > 0)
		order.nseries = number_series(batch, layout, series);

	/* A counting sort keeps arrival order, which is usually time order already. */
	order.rows = palloc(batch->nrows * sizeof(uint32));
	order.series_ends = palloc0(order.nseries * sizeof(uint32));
	for (uint32 row = 0; row < batch->nrows; row++)
		order.series_ends[series[row]]++;
	for (uint32 i = 0; i < order.nseries; i++)
	{
		uint32 count = order.series_ends[i];

		order.series_ends[i] = start;
		start += count;
	}
	for (uint32 row = 0; row < batch->nrows; row++)
		order.rows[order.series_ends[series[row]]++] = row;
	pfree(series);

	start = 0;
	for (uint32 i = 0; i < order.nseries; start = order.series_ends[i++])
		sort_by_time(order.rows + start, order.series_ends[i] - start,
					 batch->columns[layout->time_column].numbers);
	return order;
}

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
write_dictionary(StringInfo out, const CedBatch *batch, const CedLayout *layout, uint32 number)
{
	const CedBatchColumn *column = &batch->columns[number];
	bool shared = column->strings.used <= MAX_SHARED_DICTIONARY_BYTES;
	int start = out->len;

	for (int i = 0; i < layout->nseries_columns; i++)
		shared |= layout->series_columns[i] == number;
	if (column->kind != CED_BYTES || !shared)
		return NULL;
	ced_dictionary_encode(out, &column->strings);
	return make_block(out, start);
}

static void
write_series_index(StringInfo out, const CedBatch *batch, const CedLayout *layout,
				   const RowOrder *order, Ced__Footer *footer)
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

uint32
ced_segment_write(StringInfo out, const CedBatch *batch, const CedLayout *layout)
{
	CedSegmentHeader header = {CED_SEGMENT_MAGIC, CED_FORMAT_VERSION};
	Ced__Footer footer = CED__FOOTER__INIT;
	RowOrder order = sort_rows(batch, layout);
	CedSegmentTrailer trailer;
	int footer_start;

	Assert(out->len == 0 && batch->nrows > 0 && batch->nrows <= CED_MAX_SEGMENT_ROWS);
	CED_APPEND(out, header);
	footer.rows = batch->nrows;
	footer.chunk_pages = layout->chunk_pages;
	footer.n_columns = batch->ncolumns;
	footer.columns = palloc(batch->ncolumns * sizeof(Ced__Column *));
	for (int i = 0; i < batch->ncolumns; i++)
		footer.columns[i] =
			write_column(out, &batch->columns[i], order.rows, batch->nrows, layout->chunk_pages,
						 write_dictionary(out, batch, layout, i));
	if (order.rows != NULL && layout->nseries_columns > 0 && batch->nrows > CED_PAGE_ROWS)
		write_series_index(out, batch, layout, &order, &footer);

	footer_start = out->len;
	ced_message_append(out, &footer.base);
	trailer.footer_length = out->len - footer_start;
	trailer.checksum = ced_kernels->crc(out->data + footer_start, trailer.footer_length);
	CED_APPEND(out, trailer);
	return trailer.checksum;
}
