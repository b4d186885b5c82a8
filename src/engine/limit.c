/*
 * limit.c
 *		Pruning for ORDER BY a time or a value with LIMIT n, and for DISTINCT ON a series.
 *
 * A row's "rank" is its time, inverted for oldest-first: higher is better.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/series_map.h"
#include "engine/expr.h"
#include "engine/filter.h"
#include "engine/limit.h"
#include "engine/top.h"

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

	CedTop *top;  /* without series */
	uint32 nulls; /* with a key: the rows without one that have passed, up to the count */

	/* With series: the best rank of each. */
	CedSeriesMap *map;
	SeriesBest *best;
	uint32 nbest;
	bool index_read; /* of the current segment */
};

CedLimit *
ced_limit_create(CedScan *scan)
{
	CedLimit *limit = palloc0(sizeof(CedLimit));

	limit->scan = scan;
	limit->spec = scan->spec->limit;
	if (limit->spec->n_series == 0)
		limit->top =
			ced_top_create(limit->spec->count, limit->spec->newest_first, limit->spec->keep_ties);
	else
	{
		limit->map = ced_series_map_create(limit->spec->series, (int) limit->spec->n_series,
										   get_hash_memory_limit());
		limit->best = palloc(0);
	}
	return limit;
}

void
ced_limit_forget_segment(CedLimit *limit)
{
	limit->index_read = false;
}

static inline int64
rank_of(const CedLimit *limit, int64 time)
{
	return limit->spec->newest_first ? time : ~time;
}

static inline bool
beats(const CedLimit *limit, int64 rank, int64 bar)
{
	return rank > bar || (rank == bar && limit->spec->keep_ties);
}

static inline bool
beats_series(const CedLimit *limit, int64 rank, uint32 series)
{
	return series >= limit->nbest || !limit->best[series].seen ||
		   beats(limit, rank, limit->best[series].rank);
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
	const CedSeriesMap *map = limit->map;
	uint32 low = 0;

	if (!limit->index_read)
		ced_series_map_read_index(limit->map, limit->scan);
	limit->index_read = true;
	for (uint32 high = map->nruns; low < high;)
	{
		uint32 middle = (low + high) / 2;

		if (map->run_ends[middle] <= limit->scan->first_row)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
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
	return limit->top != NULL && limit->spec->n_key == 0 &&
		   ced_top_excludes(limit->top, min_time, max_time);
}

static bool
wants_values(const CedLimit *limit)
{
	return !limit->spec->nulls_first || limit->nulls < limit->spec->count;
}

static bool
wants_nulls(const CedLimit *limit)
{
	return (limit->spec->nulls_first || !ced_top_is_full(limit->top)) &&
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
		   ced_top_excludes(limit->top, stats->min, stats->max);
}

bool
ced_limit_excludes(CedLimit *limit)
{
	const CedStats *times = ced_scan_stats(limit->scan, CED_TIME_COLUMN);
	int64 rank = rank_of(limit, limit->spec->newest_first ? times->max : times->min);

	if (limit->spec->n_key > 0)
		return excludes_by_key(limit);
	if (limit->top != NULL)
		return ced_top_excludes(limit->top, times->min, times->max);
	return limit->scan->scope != CED_SCOPE_TIMES && !beats_any_series(limit, rank);
}

/* Adds to "kept" the best of one series' rows in [start, end), if they improve on it. */
static void
apply_to_run(CedLimit *limit, CedVector *times, uint32 series, int start, int end, CedRows *kept)
{
	const CedRows *rows = &limit->scan->keep;
	int64 time = ced_vector_extreme(times, rows, start, end, limit->spec->newest_first);
	CedRows best;

	if (!beats_series(limit, rank_of(limit, time), series))
		return;
	set_best(limit, series, rank_of(limit, time));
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
		ced_top_apply(limit->top, keys, keep);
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
		ced_top_apply(limit->top, ced_scan_vector(scan, CED_TIME_COLUMN), &scan->keep);
	else
		apply_to_series(limit, ced_scan_vector(scan, CED_TIME_COLUMN));
}
