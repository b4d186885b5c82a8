/*
 * top.c
 *		Raises a bar as better rows pass.
 *
 * A row's "rank" is its key, inverted if low keys are wanted: higher is better.
 * Ranks are collected until there are twice as many as wanted, and the better
 * half is then selected.  Unlike a heap, that takes constant time for each row,
 * and whatever is below the bar is dropped a vector at a time.
 */
#include "postgres.h"

#include "engine/filter.h"
#include "engine/top.h"

/* Keeps a small count from being selected for each row. */
#define MIN_SPARE 16

struct CedTop
{
	uint32 count;
	int64 flip;
	bool keep_ties;

	bool has_bar;
	int64 bar; /* "count" rows that have passed rank at least this high */
	uint32 nranks;
	uint32 capacity;
	uint64 seed;
	int64 ranks[FLEXIBLE_ARRAY_MEMBER];
};

CedTop *
ced_top_create(uint32 count, bool highest, bool keep_ties)
{
	uint32 capacity = count + Max(count, MIN_SPARE);
	CedTop *top = palloc(offsetof(CedTop, ranks) + capacity * sizeof(int64));

	Assert(count > 0);
	*top = (CedTop){
		.count = count, .flip = highest ? 0 : -1, .keep_ties = keep_ties, .capacity = capacity};
	return top;
}

bool
ced_top_is_full(const CedTop *top)
{
	return top->has_bar;
}

/*
 * The lowest rank that may tie with the bar.  The floats -0 and 0 are equal, but have
 * the keys -1 and 0, and so those two ranks in either direction.
 */
static inline int64
lowest_tie(const CedTop *top)
{
	return top->bar == 0 ? -1 : top->bar;
}

bool
ced_top_excludes(const CedTop *top, int64 min, int64 max)
{
	int64 best = top->flip == 0 ? max : ~min;

	return top->has_bar && (top->keep_ties ? best < lowest_tie(top) : best <= top->bar);
}

/* Keeps the best "count" ranks, by partitioning around pivots that no order of rows can foresee. */
static void
raise_bar(CedTop *top)
{
	int64 *ranks = top->ranks;
	int last = (int) top->count - 1;

	Assert(top->nranks >= top->count);
	for (int low = 0, high = (int) top->nranks - 1; low < high;)
	{
		int left = low;
		int right = high;
		int64 pivot;

		top->seed = top->seed * UINT64CONST(6364136223846793005) + 1;
		pivot = ranks[low + (top->seed >> 33) % (high - low + 1)];
		while (left <= right)
		{
			while (ranks[left] > pivot)
				left++;
			while (ranks[right] < pivot)
				right--;
			if (left <= right)
			{
				int64 moved = ranks[left];

				ranks[left++] = ranks[right];
				ranks[right--] = moved;
			}
		}
		if (last > right)
			low = left;
		if (last < left)
			high = right;
	}
	Assert(!top->has_bar || ranks[last] >= top->bar);
	top->nranks = top->count;
	top->bar = ranks[last];
	top->has_bar = true;
}

static void
drop_below_bar(const CedTop *top, CedVector *keys, bool keep_ties, CedRows *rows)
{
	int64 lowest;

	if (!top->has_bar)
		return;
	if (top->bar == PG_INT64_MAX && !keep_ties)
	{
		ced_rows_fill(rows, 0);
		return;
	}
	lowest = keep_ties ? lowest_tie(top) : top->bar + 1;
	if (top->flip == 0)
		ced_filter_range(keys, lowest, PG_INT64_MAX, rows);
	else
		ced_filter_range(keys, PG_INT64_MIN, ~lowest, rows);
}

/*
 * Moves rows from "waiting" to "taken" until the bar can be raised, and returns
 * whether it can.  In a series, times rise, so start from the end with the best.
 */
static bool
take_rows(CedTop *top, const CedVector *keys, CedRows *waiting, CedRows *taken)
{
	uint32 enough = top->has_bar ? top->capacity : top->count;

	for (int i = 0; i < CED_PAGE_WORDS; i++)
	{
		int word = top->flip == 0 ? CED_PAGE_WORDS - 1 - i : i;

		while (waiting->words[word] != 0)
		{
			int row = word * 64 + (top->flip == 0 ? pg_leftmost_one_pos64(waiting->words[word])
												  : pg_rightmost_one_pos64(waiting->words[word]));

			ced_bit_clear(waiting->words, row);
			ced_bit_set(taken->words, row);
			top->ranks[top->nranks++] = ced_vector_key(keys, row) ^ top->flip;
			if (top->nranks == enough)
				return true;
		}
	}
	return false;
}

void
ced_top_apply(CedTop *top, CedVector *keys, CedRows *rows)
{
	CedRows waiting = *rows;
	CedRows taken = {{0}};

	for (;;)
	{
		drop_below_bar(top, keys, false, &waiting);
		if (!take_rows(top, keys, &waiting, &taken))
			break;
		raise_bar(top);
	}

	/* A higher bar may save whole pages, which is worth as many steps as one has rows. */
	if (top->nranks > top->count && top->count <= CED_PAGE_ROWS / 4)
		raise_bar(top);
	if (!top->keep_ties)
		*rows = taken;
	drop_below_bar(top, keys, true, rows);
}
