/*
 * limit.c
 *		Pruning for ORDER BY a time or a value with LIMIT n, and for DISTINCT ON a series.
 *
 * A row's "rank" is its time or key, inverted if low ones are wanted: higher is better.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/series_map.h"
#include "engine/expr.h"
#include "engine/filter.h"
#include "engine/limit.h"

/* Keeps a small count from being selected for each row. */
#define MIN_SPARE 16

/*
 * Without series, a bar rises as better rows pass.  Ranks are collected until there are
 * twice as many as wanted, and the better half is then selected.  Unlike a heap, that takes
 * constant time for each row, and whatever is below the bar is dropped a vector at a time.
 */
typedef struct Top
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
} Top;

static Top *
top_create(uint32 count, bool highest, bool keep_ties)
{
	uint32 capacity = count + Max(count, MIN_SPARE);
	Top *top = palloc(offsetof(Top, ranks) + capacity * sizeof(int64));

	Assert(count > 0);
	*top = (Top){
		.count = count, .flip = highest ? 0 : -1, .keep_ties = keep_ties, .capacity = capacity};
	return top;
}

/*
 * The lowest rank that may tie with the bar.  The floats -0 and 0 are equal, but have
 * the keys -1 and 0, and so those two ranks in either direction.
 */
static inline int64
lowest_tie(const Top *top)
{
	return top->bar == 0 ? -1 : top->bar;
}

/* Whether enough better rows have passed than any with a key in [min, max]. */
static bool
top_excludes(const Top *top, int64 min, int64 max)
{
	int64 best = top->flip == 0 ? max : ~min;

	return top->has_bar && (top->keep_ties ? best < lowest_tie(top) : best <= top->bar);
}

/* Keeps the best "count" ranks, by partitioning around pivots that no order of rows can foresee. */
static void
raise_bar(Top *top)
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
drop_below_bar(const Top *top, CedVector *keys, bool keep_ties, CedRows *rows)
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
take_rows(Top *top, const CedVector *keys, CedRows *waiting, CedRows *taken)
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

/* Narrows "rows", none of which may be NULL, and counts the rest as passed. */
static void
top_apply(Top *top, CedVector *keys, CedRows *rows)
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

typedef struct SeriesBest
{
	bool seen;
	int64 rank;
} SeriesBest;

/* Up to this many rows, a loop is faster than a kernel that looks at the whole page. */
#define SHORT_RUN 48

struct CedLimit
{
	CedScan *scan;
	const Ced__Limit *spec;
	int64 flip; /* turns a time into its rank */

	Top *top;	  /* without series */
	uint32 nulls; /* with a key: the rows without one that have passed, up to the count */

	/* With series: the best rank of each. */
	CedSeriesMap *map;
	SeriesBest *best;
	uint32 nbest;
};

CedLimit *
ced_limit_create(CedScan *scan)
{
	CedLimit *limit = palloc0(sizeof(CedLimit));

	limit->scan = scan;
	limit->spec = scan->spec->limit;
	limit->flip = limit->spec->newest_first ? 0 : -1;
	if (limit->spec->n_series == 0)
		limit->top =
			top_create(limit->spec->count, limit->spec->newest_first, limit->spec->keep_ties);
	else
	{
		limit->map = ced_series_map_create(limit->spec->series, (int) limit->spec->n_series,
										   get_hash_memory_limit());
		limit->best = palloc(0);
	}
	return limit;
}

static inline bool
beats_series(const CedLimit *limit, int64 rank, uint32 series)
{
	return series >= limit->nbest || !limit->best[series].seen || rank > limit->best[series].rank ||
		   (rank == limit->best[series].rank && limit->spec->keep_ties);
}

/* Of a series that the map had no room for, all runs get their best rows through. */
static void
set_best(CedLimit *limit, uint32 series, int64 rank)
{
	if (series == CED_NO_SERIES)
		return;
	if (series >= limit->nbest)
	{
		uint32 count = Max(2 * limit->nbest, limit->map->keys.dictionary.count);

		limit->best = repalloc_huge(limit->best, count * sizeof(SeriesBest));
		memset(limit->best + limit->nbest, 0, (count - limit->nbest) * sizeof(SeriesBest));
		limit->nbest = count;
	}
	limit->best[series] = (SeriesBest){true, rank};
}

/* The index's run in which the scope starts.  Without an index, there are no runs. */
static uint32
find_first_run(CedLimit *limit)
{
	if (!limit->scan->has_series_index)
		ced_series_map_read_index(limit->map, limit->scan);
	limit->scan->has_series_index = true;
	return ced_count_up_to(limit->map->run_ends, limit->map->nruns, limit->scan->first_row);
}

/* Whether a row of this rank would improve on any series that has rows in scope. */
static bool
beats_any_series(CedLimit *limit, int64 rank)
{
	const CedSeriesMap *map = limit->map;

	for (uint32 run = find_first_run(limit); run < map->nruns; run++)
	{
		if (beats_series(limit, rank, map->run_series[run]))
			return true;
		if (map->run_ends[run] >= limit->scan->first_row + limit->scan->nrows)
			return false;
	}
	return true;
}

bool
ced_limit_is_reached(const CedLimit *limit, int64 min_time, int64 max_time)
{
	return limit != NULL && limit->top != NULL && limit->spec->n_key == 0 &&
		   top_excludes(limit->top, min_time, max_time);
}

static bool
wants_values(const CedLimit *limit)
{
	return !limit->spec->nulls_first || limit->nulls < limit->spec->count;
}

static bool
wants_nulls(const CedLimit *limit)
{
	return (limit->spec->nulls_first || !limit->top->has_bar) &&
		   (limit->spec->keep_ties || limit->nulls < limit->spec->count);
}

static bool
excludes_by_key(const CedLimit *limit)
{
	const CedStats *stats = ced_expr_stats(limit->scan, limit->spec->key[0]);

	if (stats == NULL)
		return !wants_nulls(limit) && !wants_values(limit);
	if (stats->nvalues < (uint32) limit->scan->nrows && wants_nulls(limit))
		return false;
	return stats->nvalues == 0 || !wants_values(limit) ||
		   top_excludes(limit->top, stats->min, stats->max);
}

bool
ced_limit_excludes(CedLimit *limit)
{
	const CedStats *times = ced_scan_stats(limit->scan, CED_TIME_COLUMN);
	int64 rank = limit->spec->newest_first ? times->max : ~times->min;

	if (limit->spec->n_key > 0)
		return excludes_by_key(limit);
	if (limit->top != NULL)
		return top_excludes(limit->top, times->min, times->max);
	return limit->scan->scope != CED_SCOPE_TIMES && !beats_any_series(limit, rank);
}

/* Adds to "kept" the best of one series' rows in [start, end), if they improve on it. */
static void
apply_to_run(CedLimit *limit, CedVector *times, uint32 series, int start, int end, CedRows *kept)
{
	const CedRows *rows = &limit->scan->keep;
	int64 time = ced_vector_extreme(times, rows, start, end, limit->spec->newest_first);
	CedRows best;

	if (!beats_series(limit, time ^ limit->flip, series))
		return;
	set_best(limit, series, time ^ limit->flip);
	if (end - start <= SHORT_RUN)
	{
		for (int row = start; row < end; row++)
			if (ced_vector_integer(times, row) == time && ced_bit_test(rows->words, row))
				ced_bit_set(kept->words, row);
		return;
	}
	best = *rows;
	ced_filter_range(times, time, time, &best);
	for (int row = ced_rows_next(&best, start); row < end; row = ced_rows_next(&best, row + 1))
		ced_bit_set(kept->words, row);
}

/* The series index, if there is one, tells the page's runs without a look at its values. */
static void
apply_to_series(CedLimit *limit, CedVector *times)
{
	CedScan *scan = limit->scan;
	CedSeriesMap *map = limit->map;
	uint32 run = find_first_run(limit);
	CedRows kept = {{0}};
	int end;

	for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, end))
	{
		uint32 series;

		if (map->nruns > 0)
		{
			while (map->run_ends[run] <= scan->first_row + row)
				run++;
			series = map->run_series[run];
			end = (int) Min(map->run_ends[run] - scan->first_row, (uint32) scan->nrows);
		}
		else
			series = ced_series_map_run(map, scan, &scan->keep, row, &end);
		apply_to_run(limit, times, series, row, end, &kept);
	}
	scan->keep = kept;
}

static void
apply_to_key(CedLimit *limit)
{
	CedRows *keep = &limit->scan->keep;
	CedVector *keys = ced_expr_evaluate(limit->scan, limit->spec->key[0], keep);
	CedRows nulls = *keep;

	ced_rows_subtract(&nulls, &keys->valid);
	ced_rows_intersect(keep, &keys->valid);
	if (!wants_values(limit))
		ced_rows_fill(keep, 0);
	else if (!ced_rows_empty(keep))
		top_apply(limit->top, keys, keep);
	ced_foreach_row(row, &nulls)
	{
		if (!wants_nulls(limit))
			break;
		ced_bit_set(keep->words, row);
		limit->nulls += limit->nulls < limit->spec->count;
	}
}

void
ced_limit_apply(CedLimit *limit)
{
	CedScan *scan = limit->scan;

	Assert(scan->scope == CED_SCOPE_PAGE);
	if (limit->spec->n_key > 0)
		apply_to_key(limit);
	else if (limit->top != NULL)
		top_apply(limit->top, ced_scan_vector(scan, CED_TIME_COLUMN), &scan->keep);
	else
		apply_to_series(limit, ced_scan_vector(scan, CED_TIME_COLUMN));
}
