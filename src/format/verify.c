/*
 * verify.c
 *		Reads a whole segment, to find damage or, in an audit, lies.
 *
 * An audit computes the statistics and indexes again.  A scan believes them: it
 * skips by them, and ends a window of time for all segments.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "format/locator.h"

static void
verify_text(const CedDictionary *dictionary, int encoding, const char *name)
{
	for (uint32 code = 0; code < dictionary->count; code++)
	{
		const bytea *entry = ced_dictionary_entry(dictionary, code);
		int length = (int) ced_entry_length(entry);

		if (pg_encoding_verifymbstr(encoding, VARDATA(entry), length) != length)
			ced_damaged(name, "A string is not valid in the database's encoding.");
	}
}

static void
expect_stats(const CedSegment *segment, const CedStats *stated, const CedStats *real)
{
	if (stated->nvalues != real->nvalues ||
		(real->nvalues > 0 && (stated->min != real->min || stated->max != real->max ||
							   (stated->sum != real->sum && stated->sum != CED_NO_SUM))))
		ced_damaged(segment->source->name,
					"The statistics of a column are not those of its values.");
}

static CedStats
measure_page(CedColumnReader *reader, CedVector *vector)
{
	CedStats stats = {.nvalues = ced_kernels->count(&vector->valid, 0, vector->nrows)};
	CedPageValues page;

	if (stats.nvalues == 0 || (vector->kind == CED_BYTES && ced_column_dictionary(reader) == NULL))
		return stats;
	page.nrows = vector->nrows;
	page.valid = vector->valid;
	memcpy(page.numbers,
		   vector->kind == CED_FLOAT ? (const void *) ced_vector_floats(vector)
									 : ced_vector_keys(vector),
		   vector->nrows * sizeof(int64));
	ced_page_measure(&page, vector->kind, &stats);
	return stats;
}

static void
check_column(const CedSegment *segment, const Ced__Column *column, uint32 nrows, int encoding,
			 bool audit)
{
	CedColumnReader *reader = ced_column_open(segment, column, nrows);
	int chunk_pages = (int) segment->footer->chunk_pages;
	int npages = CED_PIECES((int) nrows, CED_PAGE_ROWS);
	uint64 verified = 0;
	CedStats chunk = {0};

	for (int page = 0; page < npages; page++)
	{
		CedVector *vector = ced_column_page(reader, page * CED_PAGE_ROWS);
		CedStats stats;

		CHECK_FOR_INTERRUPTS();
		if (column->type == TEXTOID && encoding >= 0 && reader->dictionary.generation != verified)
		{
			verify_text(&reader->dictionary, encoding, segment->source->name);
			verified = reader->dictionary.generation;
		}
		if (!audit)
			continue;
		stats = measure_page(reader, vector);
		expect_stats(segment, ced_column_page_stats(reader, page), &stats);
		ced_stats_merge(&chunk, &stats, vector->kind);
		if ((page + 1) % chunk_pages == 0 || page + 1 == npages)
		{
			expect_stats(segment, ced_column_chunk_stats(reader, page / chunk_pages), &chunk);
			chunk = (CedStats){0};
		}
	}
}

static bool
are_same(CedColumnReader *a, uint32 a_row, CedColumnReader *b, uint32 b_row)
{
	const CedVector *left = ced_column_page(a, a_row);
	const CedVector *right = ced_column_page(b, b_row);
	int i = (int) (a_row % CED_PAGE_ROWS);
	int j = (int) (b_row % CED_PAGE_ROWS);

	if (ced_vector_isnull(left, i) || ced_vector_isnull(right, j))
		return ced_vector_isnull(left, i) == ced_vector_isnull(right, j);
	if (left->kind != CED_BYTES)
		return ced_vector_key(left, i) == ced_vector_key(right, j);
	return ced_bytes_compare(ced_vector_entry(left, i), VARSIZE(ced_vector_entry(left, i)),
							 ced_vector_entry(right, j), VARSIZE(ced_vector_entry(right, j))) == 0;
}

static void
audit_series(const CedSegment *segment, int number)
{
	const Ced__Footer *footer = segment->footer;
	CedColumnReader *rows =
		ced_column_open(segment, footer->columns[footer->series_columns[number]], footer->rows);
	CedColumnReader *series = ced_segment_index_column(segment, number);
	CedColumnReader *ends = ced_segment_index_column(segment, (int) footer->n_series_columns);
	bool honest = true;
	uint32 row = 0;

	for (uint32 i = 0; honest && i < footer->series_count; i++)
	{
		int64 end = ced_column_integer(ends, i);

		CHECK_FOR_INTERRUPTS();
		for (honest = end > row && end <= footer->rows; honest && row < end; row++)
			honest = are_same(rows, row, series, i);
	}
	if (!honest || row != footer->rows)
		ced_damaged(segment->source->name, "The series index is not that of the rows.");
}

static int64
located_number(const CedVector *vector, int row)
{
	const bytea *string;

	if (vector->kind != CED_BYTES)
		return ced_vector_key(vector, row);
	string = ced_vector_entry(vector, row);
	return ced_locator_hash(VARDATA(string), ced_entry_length(string));
}

/* An entry too many only costs time, but one that a search would miss hides rows. */
static void
audit_locator(const CedSegment *segment, const Ced__Locator *locator)
{
	const Ced__Footer *footer = segment->footer;
	CedColumnReader *stored = ced_column_open(segment, locator->entries, locator->count);
	CedColumnReader *rows =
		ced_column_open(segment, footer->columns[locator->column], footer->rows);
	int64 *entries = palloc(locator->count * sizeof(int64));
	int page_bits = ced_locator_page_bits(footer->rows);
	uint64 last_slot = ((uint64) locator->max - (uint64) locator->min) >> locator->shift;
	bool honest = last_slot <= (uint64) PG_INT64_MAX >> page_bits;

	for (uint32 i = 0; honest && i < locator->count; i++)
	{
		entries[i] = ced_column_integer(stored, i);
		honest = !ced_vector_isnull(stored->vector, (int) (i % CED_PAGE_ROWS)) &&
				 (i == 0 || entries[i - 1] < entries[i]);
	}
	for (uint32 i = 0; honest && i < footer->rows; i++)
	{
		int64 number;
		int64 entry;

		CHECK_FOR_INTERRUPTS();
		if (ced_vector_isnull(ced_column_page(rows, i), (int) (i % CED_PAGE_ROWS)))
			continue;
		number = located_number(rows->vector, (int) (i % CED_PAGE_ROWS));
		entry = ced_locator_entry(locator, page_bits, number) | i / CED_PAGE_ROWS;
		honest = number >= locator->min && number <= locator->max &&
				 bsearch(&entry, entries, locator->count, sizeof(int64), ced_compare_keys) != NULL;
	}
	if (!honest)
		ced_damaged(segment->source->name, "A locator does not lead to every row.");
}

static void
check_segment(const CedSegment *segment, int encoding, bool audit)
{
	const Ced__Footer *footer = segment->footer;
	CedSegment scratch = *segment;
	MemoryContext caller;

	scratch.context = AllocSetContextCreate(segment->context, "ced verify", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch.context);
	for (size_t i = 0; i < footer->n_columns; i++, MemoryContextReset(scratch.context))
		check_column(&scratch, footer->columns[i], footer->rows, encoding, audit);
	for (size_t i = 0; i < footer->n_series_index; i++, MemoryContextReset(scratch.context))
		check_column(&scratch, footer->series_index[i], footer->series_count, encoding, audit);
	for (size_t i = 0; audit && i < footer->n_series_columns;
		 i++, MemoryContextReset(scratch.context))
		audit_series(&scratch, (int) i);
	for (size_t i = 0; i < footer->n_locators; i++, MemoryContextReset(scratch.context))
	{
		const Ced__Locator *locator = footer->locators[i];

		check_column(&scratch, locator->entries, locator->count, encoding, audit);
		if (audit)
			audit_locator(&scratch, locator);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch.context);
}

void
ced_segment_verify(const CedSegment *segment, int encoding)
{
	check_segment(segment, encoding, false);
}

void
ced_segment_audit(const CedSegment *segment)
{
	check_segment(segment, -1, true);
}
