/*
 * key_ranges.c
 *		Searches ranges of keys, which a narrow vector turns into ranges of its offsets.
 */
#include "postgres.h"

#include "format/key_ranges.h"

/* With more ranges than this, searching for each row beats a pass for each range. */
#define MAX_RANGE_PASSES 16

/* The first range that does not end below "key", or their count. */
static size_t
find_range(CedKeyRanges ranges, int64 key)
{
	size_t low = 0;

	for (size_t high = ranges.count; low < high;)
	{
		size_t middle = (low + high) / 2;

		if (ranges.bounds[2 * middle + 1] < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

CedKeyRanges
ced_key_ranges_within(CedKeyRanges ranges, int64 min, int64 max)
{
	size_t first = find_range(ranges, min);
	size_t end;

	Assert(min <= max);
	if (first == ranges.count || ranges.bounds[2 * first] > max)
		return (CedKeyRanges){NULL, 0};
	end = find_range(ranges, max);
	end += end < ranges.count && ranges.bounds[2 * end] <= max;
	return (CedKeyRanges){ranges.bounds + 2 * first, end - first};
}

void
ced_filter_range(CedVector *vector, int64 low, int64 high, CedRows *keep)
{
	uint32 first;
	uint32 span;

	if (!vector->narrow)
		ced_kernels->keep_keys(ced_vector_keys(vector), vector->nrows, low,
							   (uint64) high - (uint64) low, keep);
	else if (ced_vector_offset_range(vector, low, high, &first, &span))
		ced_kernels->keep_offsets(vector->offsets, vector->nrows, first, span, keep);
	else
		ced_rows_fill(keep, 0);
}

/* In a series column, a key mostly lies in the range or the gap that the one before it did. */
static void
search_each_row(CedVector *vector, CedKeyRanges ranges, CedRows *keep)
{
	const int64 *keys = ced_vector_keys(vector);
	int64 low = 1;
	int64 high = 0;
	bool inside = false;

	ced_foreach_row(row, keep)
	{
		if (keys[row] < low || keys[row] > high)
		{
			size_t at = 2 * find_range(ranges, keys[row]);
			bool beyond = at == 2 * ranges.count;

			inside = !beyond && ranges.bounds[at] <= keys[row];
			low = keys[row];
			high = beyond ? PG_INT64_MAX : (inside ? ranges.bounds[at + 1] : ranges.bounds[at] - 1);
		}
		if (!inside)
			ced_bit_clear(keep->words, row);
	}
}

void
ced_filter_ranges(CedVector *vector, CedKeyRanges ranges, CedRows *keep)
{
	CedRows missed;

	if (ranges.count == 1)
	{
		ced_filter_range(vector, ranges.bounds[0], ranges.bounds[1], keep);
		return;
	}
	if (ranges.count > MAX_RANGE_PASSES)
	{
		search_each_row(vector, ranges, keep);
		return;
	}
	missed = *keep;
	for (size_t i = 0; i < ranges.count; i++)
	{
		CedRows inside = missed;

		ced_filter_range(vector, ranges.bounds[2 * i], ranges.bounds[2 * i + 1], &inside);
		ced_rows_subtract(&missed, &inside);
	}
	ced_rows_subtract(keep, &missed);
}
