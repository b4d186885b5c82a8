/*
 * key_index.c
 *		Looks a series up, and bisects its times.
 *
 * A large segment is sorted that way, and its series index says where each series
 * lies.  Any other, such as one from when the table had other series columns, is
 * sorted here.
 */
#include "postgres.h"

#include "format/index.h"
#include "store/row_reader.h"
#include "store/segments.h"
#include "write/key_index.h"

typedef struct Entry
{
	uint32 series;
	uint32 row;
	int64 time;
} Entry;

struct CedKeyIndex
{
	MemoryContext context;
	CedTable *table;
	CedSegment *segment;
	int *map; /* the segment's column for each of the table's */

	/* Each series has the places from the previous one's end to its own. */
	CedDictionaryBuilder series;
	uint32 *ends;

	/* If the segment is sorted, a place is a row; else one of these. */
	Entry *entries;
	CedColumnReader *time_reader;
	int64 **times; /* by page */

	CedRowReader *reader;
	CedBatch **pages;
};

/* Where the series index has each of the table's series columns; NULL if it does not fit. */
static int *
match_series_index(const CedKeyIndex *index)
{
	const Ced__Footer *footer = index->segment->footer;
	const CedLayout *layout = &index->table->layout;
	int *places = palloc(layout->nseries_columns * sizeof(int));

	if (footer->rows <= CED_PAGE_ROWS ||
		footer->n_series_columns != (size_t) layout->nseries_columns)
		return NULL;
	for (int i = 0; i < layout->nseries_columns; i++)
	{
		int column = (int) layout->series_columns[i];

		places[i] = ced_index_find_series(index->segment, index->map[column]);
		if (places[i] < 0 ||
			footer->series_index[places[i]]->type != index->table->columns[column].codec.type)
			return NULL;
	}
	return places;
}

static void
read_series_index(CedKeyIndex *index, const int *places)
{
	const Ced__Footer *footer = index->segment->footer;
	int ncolumns = index->table->layout.nseries_columns;
	CedColumnReader **readers = palloc((ncolumns + 1) * sizeof(CedColumnReader *));
	CedVector **vectors = palloc((ncolumns + 1) * sizeof(CedVector *));
	StringInfoData series;

	initStringInfo(&series);
	index->ends = palloc(footer->series_count * sizeof(uint32));
	for (int i = 0; i <= ncolumns; i++)
		readers[i] = ced_segment_index_column(index->segment, i < ncolumns ? places[i] : ncolumns);
	for (uint32 number = 0; number < footer->series_count; number++)
	{
		int row = (int) (number % CED_PAGE_ROWS);
		uint64 end;

		for (int i = 0; row == 0 && i <= ncolumns; i++)
			vectors[i] = ced_column_page(readers[i], number);
		ced_series_of_vectors(index->table, vectors, row, &series);
		end = ced_vector_integer(vectors[ncolumns], row);
		if (end > footer->rows ||
			ced_dictionary_add(&index->series, series.data, series.len) != number)
			ced_damaged(index->segment->source->name, "The series index makes no sense.");
		index->ends[number] = end;
	}
}

static int
compare_entries(const void *a, const void *b)
{
	const Entry *left = a;
	const Entry *right = b;

	if (left->series != right->series)
		return left->series < right->series ? -1 : 1;
	if (left->time != right->time)
		return left->time < right->time ? -1 : 1;
	return left->row < right->row ? -1 : 1;
}

static void
sort_rows(CedKeyIndex *index)
{
	const CedLayout *layout = &index->table->layout;
	int ncolumns = layout->nseries_columns;
	uint32 nrows = index->segment->footer->rows;
	CedTable keys = *index->table;
	int *map = palloc((ncolumns + 1) * sizeof(int));
	CedRowReader *reader;
	StringInfoData series;

	keys.ncolumns = ncolumns + 1;
	keys.columns = palloc(keys.ncolumns * sizeof(CedTableColumn));
	for (int i = 0; i <= ncolumns; i++)
	{
		int column = i < ncolumns ? (int) layout->series_columns[i] : layout->time_column;

		keys.columns[i] = index->table->columns[column];
		map[i] = index->map[column];
	}
	initStringInfo(&series);
	index->entries = palloc(nrows * sizeof(Entry));
	for (reader = ced_row_reader_create(&keys, index->segment, map, NULL);
		 ced_row_reader_next(reader);)
		ced_foreach_row(row, &reader->rows)
		{
			uint32 number = reader->page * CED_PAGE_ROWS + row;

			ced_series_of_vectors(index->table, reader->vectors, row, &series);
			index->entries[number] =
				(Entry){ced_dictionary_add(&index->series, series.data, series.len), number,
						ced_vector_integer(reader->vectors[ncolumns], row)};
		}
	qsort(index->entries, nrows, sizeof(Entry), compare_entries);
	index->ends = palloc(index->series.dictionary.count * sizeof(uint32));
	for (uint32 place = 0; place < nrows; place++)
		index->ends[index->entries[place].series] = place + 1;
}

CedKeyIndex *
ced_key_index_open(CedTable *table, const CedSegmentInfo *info, Snapshot snapshot)
{
	CedKeyIndex *index = palloc0(sizeof(CedKeyIndex));
	int npages = (int) CED_PIECES(info->nrows, CED_PAGE_ROWS);
	const int *places;

	index->context = CurrentMemoryContext;
	index->table = table;
	index->segment = ced_store_open(table, info, snapshot);
	index->map = palloc(table->ncolumns * sizeof(int));
	index->times = palloc0(npages * sizeof(int64 *));
	index->pages = palloc0(npages * sizeof(CedBatch *));
	ced_dictionary_init(&index->series);
	for (int i = 0; i < table->ncolumns; i++)
		index->map[i] = ced_segment_find_column(info, table->columns[i].attnum);

	places = match_series_index(index);
	if (places == NULL)
		sort_rows(index);
	else if (table->layout.nseries_columns > 0)
		read_series_index(index, places);
	else
	{
		ced_dictionary_add(&index->series, "", 0);
		index->ends = &index->segment->footer->rows;
	}
	if (places != NULL)
		index->time_reader =
			ced_segment_column(index->segment, index->map[table->layout.time_column],
							   ced_table_time_column(table)->codec.type);
	return index;
}

static pg_noinline void
read_times(CedKeyIndex *index, int page)
{
	CedVector *vector = ced_column_page(index->time_reader, page * CED_PAGE_ROWS);
	size_t size = vector->nrows * sizeof(int64);

	index->times[page] =
		memcpy(MemoryContextAlloc(index->context, size), ced_vector_keys(vector), size);
}

static inline int64
time_at(CedKeyIndex *index, uint32 place)
{
	if (index->entries != NULL)
		return index->entries[place].time;
	if (unlikely(index->times[place / CED_PAGE_ROWS] == NULL))
		read_times(index, (int) (place / CED_PAGE_ROWS));
	return index->times[place / CED_PAGE_ROWS][place % CED_PAGE_ROWS];
}

uint32
ced_key_index_find(CedKeyIndex *index, const CedKey *key, const uint64 *deleted)
{
	int series = ced_dictionary_find(&index->series, key->series.data, key->series.len);
	uint32 first;
	uint32 after;

	if (series < 0)
		return CED_NO_ROW;
	after = first = series > 0 ? index->ends[series - 1] : 0;
	for (uint32 end = index->ends[series]; after < end;)
	{
		uint32 middle = after + (end - after) / 2;

		if (time_at(index, middle) <= key->time)
			after = middle + 1;
		else
			end = middle;
	}
	for (; after > first && time_at(index, after - 1) == key->time; after--)
	{
		uint32 row = index->entries != NULL ? index->entries[after - 1].row : after - 1;

		if (deleted == NULL || !ced_bit_test(deleted, row))
			return row;
	}
	return CED_NO_ROW;
}

const CedBatch *
ced_key_index_page(CedKeyIndex *index, uint32 row)
{
	int page = (int) (row / CED_PAGE_ROWS);
	int nrows = ced_page_rows(index->segment->footer->rows, page);
	MemoryContext caller;
	CedBatch *batch;

	if (index->pages[page] != NULL)
		return index->pages[page];
	caller = MemoryContextSwitchTo(index->context);
	if (index->reader == NULL)
		index->reader = ced_row_reader_create(index->table, index->segment, index->map, NULL);
	ced_row_reader_load(index->reader, page);
	batch = ced_store_new_batch(index->table);
	ced_batch_reserve(batch, nrows);
	for (int i = 0; i < batch->ncolumns; i++)
		ced_batch_copy_vector(batch, i, index->reader->vectors[i], &index->reader->rows);
	batch->nrows = nrows;
	MemoryContextSwitchTo(caller);
	return index->pages[page] = batch;
}
