/*
 * segment_read.c
 *		Turns the bytes of a segment into statistics and vectors.
 *
 * A segment never changes, so readers need no lock.  Its bytes may be damaged
 * or hostile, though: every offset and count is checked here or in the page
 * decoders, and no block is used before its CRC has been compared.
 */
#include "postgres.h"

#include "format/segment.h"

static void
check_extent(const CedSource *source, uint32 offset, uint32 length)
{
	/* Subtract, because offset + length could wrap. */
	if (offset > source->size || length > source->size - offset)
		ced_damaged(source->name, "A block lies outside the segment.");
}

static void
check_crc(const CedSource *source, const char *bytes, uint32 length, uint32 crc)
{
	if (ced_kernels->crc(bytes, length) != crc)
		ced_damaged(source->name, "A block does not match its checksum.");
}

static void
copy_bytes(CedSource *source, uint32 offset, uint32 length, void *to)
{
	check_extent(source, offset, length);
	if (source->bytes != NULL)
		memcpy(to, source->bytes + offset, length);
	else
		source->read(source, offset, length, to);
}

/* An aligned copy of a block, in the segment's context. */
static void *
load_block(const CedSegment *segment, uint32 offset, uint32 length, uint32 crc)
{
	char *bytes;

	check_extent(segment->source, offset, length);
	bytes = MemoryContextAlloc(segment->context, length);
	copy_bytes(segment->source, offset, length, bytes);
	check_crc(segment->source, bytes, length, crc);
	return bytes;
}

static CedSegmentTrailer
read_ends(CedSource *source)
{
	CedSegmentHeader header;
	CedSegmentTrailer trailer;

	if (source->size < sizeof(header) + sizeof(trailer) || source->size > CED_MAX_SEGMENT_BYTES)
		ced_damaged(source->name, "The segment has an impossible size.");
	copy_bytes(source, 0, sizeof(header), &header);
	if (header.magic != CED_SEGMENT_MAGIC || header.version == 0)
		ced_damaged(source->name, "The segment does not start as segments do.");
	if (header.version > CED_FORMAT_VERSION)
		ced_unreadable(ERRCODE_FEATURE_NOT_SUPPORTED,
					   psprintf("%s has format version %u", source->name, header.version),
					   psprintf("This ced_fdw reads versions up to %d.", CED_FORMAT_VERSION),
					   "Install the version of ced_fdw that wrote the segment.");
	copy_bytes(source, source->size - sizeof(trailer), sizeof(trailer), &trailer);
	return trailer;
}

uint32
ced_segment_stated_checksum(CedSource *source)
{
	return read_ends(source).checksum;
}

static bool
locators_are_sane(const Ced__Footer *footer)
{
	for (size_t i = 0; i < footer->n_locators; i++)
	{
		const Ced__Locator *locator = footer->locators[i];

		if (locator->column >= footer->n_columns || locator->min > locator->max ||
			locator->shift > 63 || locator->count == 0 || locator->count > footer->rows ||
			locator->entries == NULL || locator->entries->type != INT8OID)
			return false;
	}
	return footer->n_locators <= footer->n_columns;
}

static bool
footer_is_sane(const Ced__Footer *footer)
{
	if (footer->rows == 0 || footer->rows > CED_MAX_SEGMENT_ROWS || footer->chunk_pages == 0 ||
		footer->chunk_pages > CED_MAX_CHUNK_PAGES || footer->n_columns > CED_MAX_COLUMNS)
		return false;
	for (size_t i = 0; i < footer->n_columns; i++)
		if (footer->columns[i]->decimal != NULL &&
			(footer->columns[i]->type != INT8OID ||
			 footer->columns[i]->decimal->scale > CED_DECIMAL_DIGITS))
			return false;
	if (footer->series_count == 0)
		return footer->n_series_index == 0 && footer->n_series_columns == 0;
	if (footer->series_count > footer->rows || footer->n_series_columns > footer->n_columns ||
		footer->n_series_index != footer->n_series_columns + 1)
		return false;
	for (size_t i = 0; i < footer->n_series_columns; i++)
		if (footer->series_columns[i] >= footer->n_columns ||
			footer->series_index[i]->type != footer->columns[footer->series_columns[i]]->type)
			return false;
	return footer->series_index[footer->n_series_columns]->type == INT4OID;
}

CedSegment *
ced_segment_open(CedSource *source, uint32 checksum)
{
	CedSegment *segment = palloc0(sizeof(CedSegment));
	CedSegmentTrailer trailer = read_ends(source);
	char *bytes;

	if (trailer.checksum != checksum && !source->is_expanded)
		ced_damaged(source->name, "The segment's checksum is not the expected one.");
	segment->source = source;
	segment->context = CurrentMemoryContext;
	segment->checksum = checksum;
	bytes = load_block(segment, source->size - (uint32) sizeof(trailer) - trailer.footer_length,
					   trailer.footer_length, trailer.checksum);
	segment->footer = ced_message_unpack(&ced__footer__descriptor, bytes, trailer.footer_length);
	pfree(bytes);
	if (segment->footer == NULL || !footer_is_sane(segment->footer) ||
		!locators_are_sane(segment->footer))
		ced_damaged(source->name, "The footer makes no sense.");
	segment->nchunks =
		(int) CED_PIECES(segment->footer->rows, segment->footer->chunk_pages * CED_PAGE_ROWS);
	return segment;
}

void
ced_segment_expect_shape(const CedSegment *segment, uint32 nrows, uint32 chunk_rows)
{
	if (segment->footer->rows != nrows ||
		segment->footer->chunk_pages * CED_PAGE_ROWS != chunk_rows)
		ced_damaged(segment->source->name, "The segment does not have the expected rows.");
}

CedColumnReader *
ced_column_open(const CedSegment *segment, const Ced__Column *column, uint32 nrows)
{
	CedColumnReader *reader = MemoryContextAllocZero(segment->context, sizeof(CedColumnReader));

	reader->segment = segment;
	reader->column = column;
	reader->nrows = nrows;
	reader->page = -1;
	return reader;
}

bool
ced_segment_has_column(const CedSegment *segment, int column, Oid type, int scale)
{
	const Ced__Column *stored;

	if (column < 0 || (size_t) column >= segment->footer->n_columns)
		return false;
	stored = segment->footer->columns[column];
	if (scale < 0)
		return ced_type_fits(stored->type, type);
	return type == INT8OID && scale <= CED_DECIMAL_DIGITS &&
		   (stored->type == NUMERICOID || ced_column_scale(stored) == scale);
}

CedColumnReader *
ced_segment_column_as(const CedSegment *segment, int column, Oid type, int scale)
{
	CedColumnReader *reader;

	if (!ced_segment_has_column(segment, column, type, scale))
		ced_damaged(segment->source->name, "A column is missing or has another type.");
	reader = ced_column_open(segment, segment->footer->columns[column], segment->footer->rows);
	if (scale >= 0 && reader->column->type == NUMERICOID)
		reader->converter = ced_decimal_converter(segment->context, scale);
	return reader;
}

CedColumnReader *
ced_segment_column(const CedSegment *segment, int column, Oid type)
{
	return ced_segment_column_as(segment, column, type, -1);
}

CedColumnReader *
ced_segment_index_column(const CedSegment *segment, int column)
{
	return ced_column_open(segment, segment->footer->series_index[column],
						   segment->footer->series_count);
}

/* Loads the entries for "nrows" rows, of which each describes up to "step". */
static CedStats *
load_stats(const CedColumnReader *reader, uint32 offset, uint32 length, uint32 crc, uint32 nrows,
		   uint32 step)
{
	const CedSegment *segment = reader->segment;
	uint32 count = CED_PIECES(nrows, step);
	CedStats *stats;

	if (!segment->footer->tight && length != count * sizeof(CedStats))
		ced_damaged(segment->source->name, "A column has the wrong number of statistics.");
	stats = load_block(segment, offset, length, crc);
	if (segment->footer->tight)
	{
		char *items = (char *) stats;

		stats = MemoryContextAlloc(segment->context, count * sizeof(CedStats));
		ced_stats_take_tight(&(CedCursor){items, length, segment->source->name}, stats, (int) count,
							 reader->column->type);
		pfree(items);
	}
	for (uint32 i = 0; i < count; i++)
		if (stats[i].nvalues > Min(step, nrows - i * step) || stats[i].min > stats[i].max)
			ced_damaged(segment->source->name, "A column has impossible statistics.");
	return stats;
}

const CedStats *
ced_column_chunk_stats(CedColumnReader *reader, int chunk)
{
	if (unlikely(reader->chunks == NULL))
	{
		const Ced__Block *block = reader->column->chunks;

		if (block == NULL)
			ced_damaged(reader->segment->source->name, "A column has no statistics.");
		reader->chunks = load_stats(reader, block->offset, block->length, block->crc, reader->nrows,
									reader->segment->footer->chunk_pages * CED_PAGE_ROWS);
	}
	return &reader->chunks[chunk];
}

const CedStats *
ced_column_page_stats(CedColumnReader *reader, int page)
{
	int chunk_pages = (int) reader->segment->footer->chunk_pages;
	int chunk = page / chunk_pages;

	if (unlikely(reader->pages == NULL))
		reader->pages = MemoryContextAllocZero(
			reader->segment->context,
			CED_PIECES(reader->nrows, chunk_pages * CED_PAGE_ROWS) * sizeof(CedStats *));
	if (unlikely(reader->pages[chunk] == NULL))
	{
		const CedStats *entry = ced_column_chunk_stats(reader, chunk);
		uint32 chunk_rows = chunk_pages * CED_PAGE_ROWS;
		uint32 nrows = Min(chunk_rows, reader->nrows - chunk * chunk_rows);

		reader->pages[chunk] = nrows <= CED_PAGE_ROWS
								   ? entry
								   : load_stats(reader, entry->offset, entry->length, entry->crc,
												nrows, CED_PAGE_ROWS);
	}
	return &reader->pages[chunk][page - chunk * chunk_pages];
}

const CedDictionary *
ced_column_dictionary(CedColumnReader *reader)
{
	const Ced__Block *block = reader->column->dictionary;

	if (block == NULL)
		return NULL;
	if (reader->dictionary.generation == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->segment->context);
		char *bytes = load_block(reader->segment, block->offset, block->length, block->crc);
		CedCursor in = {bytes, block->length, reader->segment->source->name};

		ced_dictionary_decode(&in, &reader->dictionary);
		pfree(bytes);
		MemoryContextSwitchTo(caller);
	}
	return &reader->dictionary;
}

int
ced_column_find_code(CedColumnReader *reader, const void *bytes, size_t length)
{
	/* Hashing a dictionary costs about as much as searching it this often. */
	const int max_searches = 8;
	const CedDictionary *dictionary = ced_column_dictionary(reader);

	Assert(dictionary != NULL);
	if (reader->searches < max_searches)
	{
		reader->searches++;
		for (uint32 code = 0; code < dictionary->count; code++)
		{
			const bytea *entry = ced_dictionary_entry(dictionary, code);

			if (ced_bytes_compare(VARDATA(entry), ced_entry_length(entry), bytes, length) == 0)
				return (int) code;
		}
		return -1;
	}
	if (reader->hashed == NULL)
	{
		CedDictionaryBuilder *hashed =
			MemoryContextAlloc(reader->segment->context, sizeof(CedDictionaryBuilder));

		*hashed = (CedDictionaryBuilder){.context = reader->segment->context};
		for (uint32 code = 0; code < dictionary->count; code++)
			ced_dictionary_add_entry(hashed, ced_dictionary_entry(dictionary, code));
		reader->hashed = hashed;
	}
	return ced_dictionary_find(reader->hashed, bytes, length);
}

/* Reads grow while a scan runs straight on or straight back, and shrink to one page after a jump.
 */
static const char *
buffered_bytes(CedColumnReader *reader, uint32 wanted, uint32 length)
{
	CedSource *source = reader->segment->source;
	uint32 end = reader->buffer_offset + reader->buffer_length;
	uint32 ahead = (uint32) Min((size_t) reader->buffer_length * 4, source->read_ahead);
	bool onward = wanted >= reader->buffer_offset && wanted <= end;
	uint32 offset = wanted;

	if (onward && wanted + length <= end)
		return reader->buffer + (wanted - reader->buffer_offset);

	if (onward)
	{
		/* A column's statistics follow its pages, and bound what is worth reading. */
		uint32 column_end = Min(reader->column->chunks->offset, source->size);

		if (column_end > wanted)
			length = Max(length, Min(ahead, column_end - wanted));
	}
	else if (wanted < reader->buffer_offset && wanted + length >= reader->buffer_offset &&
			 ahead > length)
	{
		offset -= Min(ahead - length, wanted);
		length += wanted - offset;
	}
	reader->buffer_length = 0;
	if (length > reader->buffer_size)
	{
		char *larger = MemoryContextAlloc(reader->segment->context, length);

		if (reader->buffer != NULL)
			pfree(reader->buffer);
		reader->buffer = larger;
		reader->buffer_size = length;
	}
	source->read(source, offset, length, reader->buffer);
	reader->buffer_offset = offset;
	reader->buffer_length = length;
	return reader->buffer + (wanted - offset);
}

CedCursor
ced_column_fetch_page(CedColumnReader *reader, int page)
{
	CedSource *source = reader->segment->source;
	const CedStats *stats = ced_column_page_stats(reader, page);
	const Ced__Block *palette = reader->column->palette;
	CedCursor in = {.left = stats->length, .name = source->name};

	if (palette != NULL && reader->stored_palette == NULL)
		reader->stored_palette =
			load_block(reader->segment, palette->offset, palette->length, palette->crc);
	if (stats->length == 0)
		return in;
	check_extent(source, stats->offset, stats->length);
	in.next = source->bytes != NULL ? source->bytes + stats->offset
									: buffered_bytes(reader, stats->offset, stats->length);
	check_crc(source, in.next, stats->length, stats->crc);
	return in;
}

/* "vector" serves to decode it. */
static const CedPalette *
decode_palette(CedColumnReader *reader, CedVector *vector)
{
	const Ced__Block *block = reader->column->palette;
	CedCursor in;
	uint16 count;

	if (block == NULL || reader->palette != NULL || vector->kind != CED_FLOAT)
		return reader->palette;
	in = (CedCursor){reader->stored_palette, block->length, reader->segment->source->name};
	CED_READ(&in, count);
	if (count == 0 || count > CED_PAGE_ROWS)
		ced_damaged(in.name, "A palette has an impossible size.");
	vector->nrows = count;
	ced_floats_decode(&in, NULL, vector);
	reader->palette = palloc(sizeof(CedPalette));
	reader->palette->count = count;
	memcpy(reader->palette->values, ced_vector_floats(vector), count * sizeof(double));
	return reader->palette;
}

void
ced_column_read_page(CedColumnReader *reader, int page, CedVector *vector)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->segment->context);
	CedCursor in = ced_column_fetch_page(reader, page);
	CedVector *stored = reader->converter != NULL ? reader->converter->strings : vector;
	bool shared = stored->kind != CED_BYTES || ced_column_dictionary(reader) != NULL;

	Assert(stored->kind == ced_type_kind(reader->column->type));
	stored->type = reader->column->type;
	stored->dictionary = &reader->dictionary;
	ced_page_decode(&in, ced_column_page_stats(reader, page), ced_page_rows(reader->nrows, page),
					reader->segment->footer->tight, shared ? NULL : &reader->dictionary,
					decode_palette(reader, stored), stored);
	if (reader->converter != NULL)
		ced_decimal_convert(reader->converter, in.name, vector);
	MemoryContextSwitchTo(caller);
}
