/*
 * page.c
 *		Wraps the encodings with what all types share: NULLs and statistics.
 *
 * A page holds a bitmap of the rows that are not NULL, if some are; then its
 * own dictionary, if it has one; then the values.
 */
#include "postgres.h"

#include "format/integer.h"
#include "format/page.h"

/* Gives each NULL a neighbour's value, so that it costs the encodings nothing. */
static void
fill_nulls(CedPageValues *page)
{
	int64 last = page->numbers[ced_rows_next(&page->valid, 0)];

	for (int i = 0; i < page->nrows; i++)
		if (ced_bit_test(page->valid.words, i))
			last = page->numbers[i];
		else
			page->numbers[i] = last;
}

static void
write_own_dictionary(StringInfo out, CedPageValues *page)
{
	CedDictionaryBuilder builder;

	ced_dictionary_init(&builder);
	for (int i = 0; i < page->nrows; i++)
		page->numbers[i] = ced_dictionary_add_entry(
			&builder, ced_dictionary_entry(page->own_dictionary, page->numbers[i]));
	ced_dictionary_encode(out, &builder, page->packing);
	ced_dictionary_clear(&builder);
}

static void
write_valid_rows(StringInfo out, const CedPageValues *page)
{
	size_t length = CED_BITMAP_BYTES(page->nrows);

	if (page->packing == CED_TIGHT)
	{
		int start = out->len;
		size_t stored;

		appendStringInfoChar(out, 0);
		stored = ced_zstd_append(out, &page->valid, length, length - 1, CED_TIGHT);
		out->data[start] = (char) stored;
		if (stored > 0)
			return;
	}
	appendBinaryStringInfo(out, (const char *) &page->valid, (int) length);
}

/* Moves the values that are not NULL to the front. */
static int
close_gaps(CedPageValues *page)
{
	int count = 0;

	for (int i = 0; i < page->nrows; i++)
		if (ced_bit_test(page->valid.words, i))
			page->numbers[count++] = page->numbers[i];
	return count;
}

void
ced_page_encode(StringInfo out, CedPageValues *page, CedStats *stats)
{
	CedKind kind = ced_type_kind(page->type);
	int nvalues = ced_kernels->count(&page->valid, 0, page->nrows);

	*stats = (CedStats){.nvalues = nvalues};
	if (nvalues == 0)
		return;
	if (nvalues < page->nrows)
	{
		fill_nulls(page);
		write_valid_rows(out, page);
	}

	if (page->own_dictionary != NULL)
		write_own_dictionary(out, page);
	else
	{
		ced_page_measure(page, kind, stats);

		/* NaNs share a key but not their bits. */
		if (nvalues == page->nrows && stats->min == stats->max &&
			(kind != CED_FLOAT || stats->min != CED_NAN_KEY))
			return;
	}

	nvalues = page->packing == CED_TIGHT ? close_gaps(page) : page->nrows;
	if (kind == CED_FLOAT)
		ced_floats_encode(out, page->type, page->numbers, nvalues, page->palette, page->packing);
	else
		ced_integers_encode(out, page->numbers, nvalues, page->packing);
}

static void
read_valid_rows(CedCursor *in, const CedStats *stats, bool tight, CedVector *vector)
{
	CedRows stored = {{0}};

	ced_rows_fill(&vector->valid, vector->nrows);
	vector->has_nulls = stats->nvalues < (uint32) vector->nrows;
	if (vector->has_nulls)
	{
		uint8 length = tight ? *ced_cursor_take(in, 1) : 0;

		if (length > 0)
			ced_zstd_take(in, length, &stored, CED_BITMAP_BYTES(vector->nrows));
		else
			ced_cursor_copy(in, &stored, CED_BITMAP_BYTES(vector->nrows));
		ced_rows_intersect(&vector->valid, &stored);
	}
}

/* Moves the vector's values to the valid ones of "nrows" rows.  A NULL gets a neighbour's. */
static void
open_gaps(CedVector *vector, int nrows)
{
	int from = vector->nrows - 1;

	for (int row = nrows - 1; row > from; row--)
	{
		if (vector->narrow)
			vector->offsets[row] = vector->offsets[from];
		if (vector->has_keys)
			vector->keys[row] = vector->keys[from];
		if (vector->has_floats)
			vector->floats[row] = vector->floats[from];
		from -= from > 0 && ced_bit_test(vector->valid.words, row);
	}
	vector->nrows = nrows;
}

void
ced_page_decode(CedCursor *in, const CedStats *stats, int nrows, bool tight,
				CedDictionary *own_dictionary, const CedPalette *palette, CedVector *vector)
{
	if (stats->nvalues == 0)
	{
		ced_vector_set_constant(vector, nrows, true, 0);
		return;
	}

	if (in->left == 0)
		ced_vector_set_constant(vector, nrows, false, ced_key_number(vector->kind, stats->min));
	else
	{
		vector->nrows = nrows;
		read_valid_rows(in, stats, tight, vector);
		if (tight && (vector->nrows = ced_kernels->count(&vector->valid, 0, nrows)) == 0)
			ced_damaged(in->name, "A page's bitmap has no values.");
		if (vector->kind == CED_BYTES && vector->dictionary == own_dictionary)
			ced_dictionary_decode(in, own_dictionary);
		if (vector->kind == CED_FLOAT)
			ced_floats_decode(in, palette, vector);
		else
			ced_integers_decode(in, vector);
		open_gaps(vector, nrows);
	}

	/* Codes are used as array indexes without another look. */
	if (vector->kind == CED_BYTES && !ced_vector_has_codes_below(vector, vector->dictionary->count))
		ced_damaged(in->name, "A page refers to a string that its dictionary lacks.");
}
