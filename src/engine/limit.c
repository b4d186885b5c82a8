/*
 * limit.c
 *		Pruning for ORDER BY time LIMIT n, and for DISTINCT ON a series.
 *
 * A row's "rank" is its time, inverted for oldest-first: higher is better.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/filter.h"
#include "engine/keys.h"
#include "engine/limit.h"
#include "engine/top.h"

typedef struct SeriesBest
{
	bool seen;
	int64 rank;
} SeriesBest;

#define UNTRACKED PG_UINT32_MAX

struct CedLimit
{
	CedScan *scan;
	const Ced__Limit *spec;

	CedTop *top; /* without series */

	/* With series: the best rank of each. */
	CedDictionaryBuilder series;
	SeriesBest *best;
	uint32 best_allocated;
	StringInfoData key;
	CedVector **vectors;

	/* The current segment's series index; nruns is 0 if it is of no use. */
	bool index_loaded;
	uint32 nruns;
	uint32 *run_ends;
	uint32 *run_series;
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
		ced_dictionary_init(&limit->series);
		initStringInfo(&limit->key);
		limit->best_allocated = 64;
		limit->best = palloc(limit->best_allocated * sizeof(SeriesBest));
		limit->vectors = palloc(limit->spec->n_series * sizeof(CedVector *));
	}
	return limit;
}

void
ced_limit_forget_segment(CedLimit *limit)
{
	limit->index_loaded = false;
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
	return series == UNTRACKED || !limit->best[series].seen ||
		   beats(limit, rank, limit->best[series].rank);
}

/* The series of a row of limit->vectors.  Past work_mem, all rows are let through. */
static uint32
find_series(CedLimit *limit, int row)
{
	uint32 count = limit->series.dictionary.count;
	uint32 series;

	if (ced_dictionary_memory(&limit->series) > (size_t) work_mem * 1024)
		return UNTRACKED;
	resetStringInfo(&limit->key);
	for (size_t i = 0; i < limit->spec->n_series; i++)
		ced_key_append_row(&limit->key, limit->vectors[i], NULL, row);
	series = ced_dictionary_add(&limit->series, limit->key.data, limit->key.len);
	if (series == count)
	{
		if (count == limit->best_allocated)
		{
			limit->best_allocated *= 2;
			limit->best = repalloc_huge(limit->best, limit->best_allocated * sizeof(SeriesBest));
		}
		limit->best[series].seen = false;
	}
	return series;
}

/* The index's copy of one of the spec's columns, or NULL. */
static CedColumnReader *
open_index_column(CedScan *scan, uint32 column)
{
	const Ced__Footer *footer = scan->segment->footer;

	for (size_t i = 0; i < footer->n_series_columns; i++)
		if ((int32) footer->series_columns[i] == scan->column_map[column] &&
			footer->series_index[i]->type == scan->spec->columns[column]->type)
			return ced_segment_index_column(scan->segment, (int) i);
	return NULL;
}

static void
load_index(CedLimit *limit)
{
	CedSegment *segment = limit->scan->segment;
	uint32 nruns = segment->footer->series_count;
	size_t nkeys = limit->spec->n_series;
	CedColumnReader **keys =
		MemoryContextAlloc(segment->context, nkeys * sizeof(CedColumnReader *));
	CedColumnReader *ends;
	CedVector *end_vector;

	limit->index_loaded = true;
	limit->nruns = 0;
	for (size_t i = 0; i < nkeys; i++)
	{
		keys[i] = open_index_column(limit->scan, limit->spec->series[i]);
		if (keys[i] == NULL)
			return;
		limit->vectors[i] = ced_vector_create(segment->context, keys[i]->column->type);
	}

	ends = ced_segment_index_column(segment, (int) segment->footer->n_series_columns);
	end_vector = ced_vector_create(segment->context, INT4OID);
	limit->run_ends = MemoryContextAlloc(segment->context, nruns * sizeof(uint32));
	limit->run_series = MemoryContextAlloc(segment->context, nruns * sizeof(uint32));
	for (int page = 0; limit->nruns < nruns; page++)
	{
		ced_column_read_page(ends, page, end_vector);
		for (size_t i = 0; i < nkeys; i++)
			ced_column_read_page(keys[i], page, limit->vectors[i]);
		for (int row = 0; row < end_vector->nrows; row++)
		{
			limit->run_ends[limit->nruns] = (uint32) ced_vector_integer(end_vector, row);
			limit->run_series[limit->nruns++] = find_series(limit, row);
		}
	}
}

/* Whether a row of this rank would improve on any series that has rows in scope. */
static bool
beats_any_series(CedLimit *limit, int64 rank)
{
	const CedScan *scan = limit->scan;
	uint32 low = 0;
	uint32 high;

	if (!limit->index_loaded)
		load_index(limit);
	for (high = limit->nruns; low < high;)
	{
		uint32 middle = (low + high) / 2;

		if (limit->run_ends[middle] <= scan->first_row)
			low = middle + 1;
		else
			high = middle;
	}
	for (uint32 run = low; run < limit->nruns; run++)
	{
		if (beats_series(limit, rank, limit->run_series[run]))
			return true;
		if (limit->run_ends[run] >= scan->first_row + scan->nrows)
			return false;
	}
	return true;
}

bool
ced_limit_is_reached(const CedLimit *limit, int64 min_time, int64 max_time)
{
	return limit->top != NULL && ced_top_excludes(limit->top, min_time, max_time);
}

bool
ced_limit_excludes(CedLimit *limit)
{
	const CedStats *times = ced_scan_stats(limit->scan, CED_TIME_COLUMN);
	int64 rank = rank_of(limit, limit->spec->newest_first ? times->max : times->min);

	if (limit->top != NULL)
		return ced_top_excludes(limit->top, times->min, times->max);
	return limit->scan->scope != CED_SCOPE_TIMES && !beats_any_series(limit, rank);
}

/* Adds to "kept" the best of one series' rows in [start, end), if they improve on it. */
static void
apply_to_run(CedLimit *limit, CedVector *times, int start, int end, CedRows *kept)
{
	const CedRows *rows = &limit->scan->keep;
	uint32 series = find_series(limit, start);
	CedRows best;
	int64 time = ced_vector_extreme(times, rows, start, end, limit->spec->newest_first);

	if (!beats_series(limit, rank_of(limit, time), series))
		return;
	if (series != UNTRACKED)
		limit->best[series] = (SeriesBest){true, rank_of(limit, time)};

	best = *rows;
	ced_filter_range(times, time, time, &best);
	for (int row = ced_rows_next(&best, start); row < end; row = ced_rows_next(&best, row + 1))
		ced_bit_set(kept->words, row);
}

void
ced_limit_apply(CedLimit *limit)
{
	CedScan *scan = limit->scan;
	CedVector *times = ced_scan_vector(scan, CED_TIME_COLUMN);
	CedRows kept = {{0}};
	int end;

	if (limit->top != NULL)
	{
		ced_top_apply(limit->top, times, &scan->keep);
		return;
	}
	for (size_t i = 0; i < limit->spec->n_series; i++)
		limit->vectors[i] = ced_scan_vector(scan, limit->spec->series[i]);
	for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, end))
	{
		end = scan->nrows;
		for (size_t i = 0; i < limit->spec->n_series; i++)
			end = ced_key_run_end(limit->vectors[i], NULL, &scan->keep, row, end);
		apply_to_run(limit, times, row, end, &kept);
	}
	scan->keep = kept;
}
