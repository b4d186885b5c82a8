/*
 * row_order.c
 *		Sorts the rows of a batch by series and time.
 *
 * Strings sort by their dictionary codes, so nothing depends on a collation.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/row_order.h"

#define DIGIT_BITS 11

void
ced_radix_sort(uint64 *items, uint32 count, int low_bit)
{
	const uint32 mask = (1 << DIGIT_BITS) - 1;
	uint64 *spare = palloc(count * sizeof(uint64));
	uint64 *from = items;
	uint64 varying = 0;

	for (uint32 i = 0; i < count; i++)
		varying |= items[i] ^ items[0];
	for (int shift = low_bit; shift < 64; shift += DIGIT_BITS)
	{
		uint32 starts[(1 << DIGIT_BITS) + 1] = {0};
		uint64 *to = from == items ? spare : items;

		if (((varying >> shift) & mask) == 0)
			continue;
		for (uint32 i = 0; i < count; i++)
			starts[((from[i] >> shift) & mask) + 1]++;
		for (uint32 digit = 1; digit <= mask; digit++)
			starts[digit] += starts[digit - 1];
		for (uint32 i = 0; i < count; i++)
			to[starts[(from[i] >> shift) & mask]++] = from[i];
		from = to;
	}
	if (from != items)
		memcpy(items, from, count * sizeof(uint64));
	pfree(spare);
}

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

/*
 * Gives each row the place of its series in a table with an axis for each series
 * column.  Returns the size of that, or 0 if it would have more places than rows.
 */
static uint32
place_series(const CedBatch *batch, const CedLayout *layout, uint32 *places)
{
	uint32 nrows = batch->nrows;
	uint32 size = 1;

	for (int i = 0; i < layout->nseries_columns; i++)
	{
		const int64 *numbers = batch->columns[layout->series_columns[i]].numbers;
		const bool *nulls = batch->columns[layout->series_columns[i]].nulls;
		int64 min = PG_INT64_MAX;
		int64 max = PG_INT64_MIN;
		uint64 span;

		for (uint32 row = 0; row < nrows; row++)
			if (!nulls[row])
			{
				min = Min(min, numbers[row]);
				max = Max(max, numbers[row]);
			}
		span = (uint64) max - (uint64) min;
		if (span >= nrows || (span + 2) * size > nrows)
			return 0;
		for (uint32 row = 0; row < nrows; row++)
			places[row] += nulls[row] ? 0 : size * (uint32) (numbers[row] - min + 1);
		size *= span + 2;
	}
	return size;
}

/* Numbers the places in the order of their first rows. */
static uint32
number_places(uint32 *series, uint32 nrows, uint32 nplaces)
{
	uint32 *numbers = palloc0(nplaces * sizeof(uint32)); /* plus 1 */
	uint32 count = 0;

	for (uint32 row = 0; row < nrows; row++)
	{
		if (numbers[series[row]] == 0)
			numbers[series[row]] = ++count;
		series[row] = numbers[series[row]] - 1;
	}
	pfree(numbers);
	return count;
}

/* The same for keys of any range */
static uint32
number_keys(const CedBatch *batch, const CedLayout *layout, uint32 *series)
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

/* Numbers each row's series in a zeroed array, and returns how many series there are. */
static uint32
number_series(const CedBatch *batch, const CedLayout *layout, uint32 *series)
{
	uint32 nplaces = place_series(batch, layout, series);

	return nplaces > 0 ? number_places(series, batch->nrows, nplaces)
					   : number_keys(batch, layout, series);
}

/* Renumbers the series in the order of their keys, by sorting on each half of each, last first. */
static void
order_series(const CedBatch *batch, const CedLayout *layout, uint32 count, uint32 *series)
{
	uint32 *places = palloc(count * sizeof(uint32));
	uint64 *items = palloc(count * sizeof(uint64)); /* half a key, then a row of the series */

	for (uint32 row = 0; row < batch->nrows; row++)
		items[series[row]] = row;
	for (int half = 2 * layout->nseries_columns - 1; half >= 0; half--)
	{
		const CedBatchColumn *column = &batch->columns[layout->series_columns[half / 2]];

		for (uint32 i = 0; i < count; i++)
		{
			uint32 row = (uint32) items[i];
			int64 key = column->nulls[row] ? PG_INT64_MAX
										   : ced_number_key(column->kind, column->numbers[row]);
			uint64 rising = (uint64) key - (uint64) PG_INT64_MIN;

			items[i] = (half % 2 == 0 ? rising >> 32 : rising) << 32 | row;
		}
		ced_radix_sort(items, count, 32);
	}
	for (uint32 i = 0; i < count; i++)
		places[series[(uint32) items[i]]] = i;
	for (uint32 row = 0; row < batch->nrows; row++)
		series[row] = places[series[row]];
	pfree(places);
	pfree(items);
}

CedRowOrder
ced_row_order(const CedBatch *batch, const CedLayout *layout)
{
	CedRowOrder order = {.nseries = 1};
	uint32 *series;
	uint32 start = 0;

	if (layout->time_column < 0 || batch->nrows == 1)
		return order;
	series = palloc0(batch->nrows * sizeof(uint32));
	if (layout->nseries_columns > 0)
		order.nseries = number_series(batch, layout, series);

	/* Where most series have one row, the order of arrival is that of time, and worth more. */
	if (batch->nrows > CED_PAGE_ROWS && order.nseries > 1 && order.nseries <= batch->nrows / 2)
		order_series(batch, layout, order.nseries, series);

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
