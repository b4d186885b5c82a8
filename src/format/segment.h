/*
 * segment.h
 *		Writing and reading whole segments.  See docs/format.md.
 */
#ifndef CED_SEGMENT_H
#define CED_SEGMENT_H

#include "format/batch.h"
#include "format/decimal.h"
#include "format/page.h"
#include "format/protobuf.h"
#include "proto/segment.pb-c.h"

#define CED_SEGMENT_MAGIC 0x53444543 /* "CEDS" */
#define CED_FORMAT_VERSION 2

/* One row may be this large, and so may push a segment past CED_BATCH_BYTES. */
#define CED_MAX_ROW_BYTES ((size_t) 256 * 1024 * 1024)
#define CED_MAX_SEGMENT_BYTES ((size_t) 500 * 1024 * 1024)

/* The most columns that a table can have */
#define CED_MAX_COLUMNS 1600

/* The first bytes of a segment, the same in every version. */
typedef struct CedSegmentHeader
{
	uint32 magic;
	uint32 version;
} CedSegmentHeader;

/*
 * The last bytes.  Every block's CRC is in a block that leads to the footer, so
 * the footer's CRC stands for the whole segment: it is the segment's checksum.
 */
typedef struct CedSegmentTrailer
{
	uint32 footer_length;
	uint32 checksum;
} CedSegmentTrailer;

/* Writing */

typedef struct CedLayout
{
	int chunk_pages;
	int time_column; /* -1 keeps the rows in the order they came */
	int nseries_columns;
	uint32 *series_columns;
	CedPacking packing;
} CedLayout;

/* Appends a segment to the empty "out", and returns its checksum.  Needs a row or more. */
extern uint32 ced_segment_write(StringInfo out, const CedBatch *batch, const CedLayout *layout);

/* The same, and sets places[i] to the row that row i of the batch becomes, unless that is NULL. */
extern uint32 ced_segment_write_placing(StringInfo out, const CedBatch *batch,
										const CedLayout *layout, uint32 *places);

/* Reading */

/* Where the bytes of a segment come from. */
typedef struct CedSource
{
	const char *name; /* for messages: a noun phrase */
	uint32 size;
	const char *bytes; /* all of them, or NULL to call read() */
	void (*read)(struct CedSource *source, uint32 offset, uint32 length, char *to);
	size_t read_ahead; /* the most that a column may read before it is needed */
	bool is_expanded;  /* from a short form, whose checksum has been compared instead */
} CedSource;

typedef struct CedSegment
{
	CedSource *source;
	MemoryContext context;
	Ced__Footer *footer;
	uint32 checksum;
	int nchunks;
	struct CedColumnReader **indexes; /* see index.h */
} CedSegment;

/* Reads one column; each part is fetched and checked when it is first needed. */
typedef struct CedColumnReader
{
	const CedSegment *segment;
	const Ced__Column *column;
	uint32 nrows;
	CedStats *chunks;
	const CedStats **pages;	  /* by chunk */
	CedDictionary dictionary; /* the column's, or the last page's own */

	/* Set if the pages hold numerics as strings, which are read as digits.  The statistics and the
	 * dictionary are still those of the strings. */
	CedDecimalConverter *converter;

	const char *stored_palette;
	CedPalette *palette;

	/* For ced_column_page() */
	CedVector *vector;
	int page; /* the one in "vector", or -1 */

	/* For ced_column_find_code() */
	int searches;
	CedDictionaryBuilder *hashed;

	char *buffer;
	uint32 buffer_size;
	uint32 buffer_offset;
	uint32 buffer_length;
} CedColumnReader;

/* The segment and its readers live in the current context. */
extern CedSegment *ced_segment_open(CedSource *source, uint32 checksum);

/* Raises an error unless the segment is as its manifest row says. */
extern void ced_segment_expect_shape(const CedSegment *segment, uint32 nrows, uint32 chunk_rows);

/* The checksum that the segment states for itself. */
extern uint32 ced_segment_stated_checksum(CedSource *source);

/* Decodes everything; text must be valid in "encoding", unless that is -1. */
extern void ced_segment_verify(const CedSegment *segment, int encoding);

/*
 * For a stranger's segment.  Raises an error unless its statistics, series index
 * and locators are those of its values.
 */
extern void ced_segment_audit(const CedSegment *segment);

/* Raises an error unless the segment has such a column, of this type. */
extern CedColumnReader *ced_segment_column(const CedSegment *segment, int column, Oid type);

/*
 * The same for a column that, unless "scale" is -1, is a numeric to be read as
 * int8 digits.  The segment may hold it as such, or as strings.
 */
extern CedColumnReader *ced_segment_column_as(const CedSegment *segment, int column, Oid type,
											  int scale);
extern bool ced_segment_has_column(const CedSegment *segment, int column, Oid type, int scale);

extern CedColumnReader *ced_segment_index_column(const CedSegment *segment, int column);

/* For any column that the footer describes, if it has "nrows" values. */
extern CedColumnReader *ced_column_open(const CedSegment *segment, const Ced__Column *column,
										uint32 nrows);

extern const CedStats *ced_column_chunk_stats(CedColumnReader *reader, int chunk);
extern const CedStats *ced_column_page_stats(CedColumnReader *reader, int page);

/* NULL if each page has its own. */
extern const CedDictionary *ced_column_dictionary(CedColumnReader *reader);

/* A string's code in the column's shared dictionary, or -1. */
extern int ced_column_find_code(CedColumnReader *reader, const void *bytes, size_t length);

/* Fetches and checks a page, and the palette that it needs, without decoding them. */
extern CedCursor ced_column_fetch_page(CedColumnReader *reader, int page);
extern void ced_column_read_page(CedColumnReader *reader, int page, CedVector *vector);

/* The page of a row, in a vector of the reader's own, which keeps it until another is asked for. */
static inline CedVector *
ced_column_page(CedColumnReader *reader, uint32 row)
{
	if (unlikely(reader->page != (int) (row / CED_PAGE_ROWS)))
	{
		Assert(row < reader->nrows && reader->converter == NULL);
		if (reader->vector == NULL)
			reader->vector = ced_vector_create(reader->segment->context, reader->column->type);
		reader->page = -1;
		ced_column_read_page(reader, (int) (row / CED_PAGE_ROWS), reader->vector);
		reader->page = (int) (row / CED_PAGE_ROWS);
	}
	return reader->vector;
}

static inline int64
ced_column_integer(CedColumnReader *reader, uint32 row)
{
	return ced_vector_integer(ced_column_page(reader, row), (int) (row % CED_PAGE_ROWS));
}

/* The scale of a stored column's digits, or -1 if it holds something else. */
static inline int
ced_column_scale(const Ced__Column *column)
{
	return column->decimal != NULL ? (int) column->decimal->scale : -1;
}

static inline int
ced_page_rows(uint32 nrows, int page)
{
	return (int) Min(nrows - (uint32) page * CED_PAGE_ROWS, CED_PAGE_ROWS);
}

/* The rows of a page that are not in "deleted", a bitmap of the segment or NULL. */
static inline void
ced_page_live_rows(uint32 nrows, int page, const uint64 *deleted, CedRows *rows)
{
	int count = ced_page_rows(nrows, page);

	ced_rows_fill(rows, count);
	for (int i = 0; deleted != NULL && i < CED_PIECES(count, 64); i++)
		rows->words[i] &= ~deleted[page * CED_PAGE_WORDS + i];
}

#endif
