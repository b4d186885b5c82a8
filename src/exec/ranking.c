/*
 * ranking.c
 *		Lists the series of some segments, and sorts them.
 *
 * A segment's series index lists them at once.  One that has no index for these
 * columns is small, or older than the table's series_columns, and is scanned.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/ranking.h"

typedef struct Sorting
{
	SortSupport comparisons;
	int nkeys;
	NullableDatum *values; /* by number, then by key */
} Sorting;

static void
count_rows(CedRanking *ranking, uint32 number, uint32 rows)
{
	Assert(number <= ranking->count);
	if (number == ranking->count)
	{
		/* The array doubles whenever the count reaches a power of 2. */
		if ((number & (number - 1)) == 0)
			ranking->rows =
				repalloc_huge(ranking->rows, Max(2 * (size_t) number, 1) * sizeof(int64));
		ranking->rows[ranking->count++] = 0;
	}
	ranking->rows[number] += rows;
}

static void
count_page(CedRanking *ranking, CedScan *scan)
{
	for (int end, row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, end))
	{
		uint32 number = ced_series_map_run(ranking->map, scan, &scan->keep, row, &end);

		count_rows(ranking, number, end - row);
	}
}

static void
count_segment(CedRanking *ranking, CedScan *scan)
{
	CedSeriesMap *map = ranking->map;

	if (ced_series_map_read_index(map, scan))
		for (uint32 run = 0; run < map->nruns; run++)
			count_rows(ranking, map->run_series[run],
					   map->run_ends[run] - (run > 0 ? map->run_ends[run - 1] : 0));
	else
		for (int step = 0; step < scan->segment->nchunks; step++)
			for (ced_scan_enter_chunk(scan, step); ced_scan_next_page(scan);)
				count_page(ranking, scan);
}

static void
count_series(CedRanking *ranking, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	CedPartRange range = ced_part_set_find(parts, spec);
	CedScan *scan = ced_scan_create(spec);

	ranking->rows = palloc(0);
	for (const CedPart *part = range.first; part < range.end; part++)
	{
		if (ced_scan_judge_times(scan, part->min_time, part->max_time) == CED_NONE)
			continue;
		ced_part_set_bind(parts, scan, part);
		count_segment(ranking, scan);
		ced_part_set_release(parts, scan);
	}
}

static NullableDatum
read_value(CedCursor *key, CedCodec *codec)
{
	CedKeyPart part;

	ced_key_read(key, codec->kind, &part);
	if (part.isnull)
		return (NullableDatum){0, true};
	return (NullableDatum){codec->kind == CED_BYTES
							   ? ced_bytes_datum(codec, part.bytes, part.length)
							   : ced_codec_datum(codec, part.number),
						   false};
}

static int
compare_series(const void *a, const void *b, void *arg)
{
	const Sorting *sorting = arg;
	const NullableDatum *left = sorting->values + (size_t) * (const uint32 *) a * sorting->nkeys;
	const NullableDatum *right = sorting->values + (size_t) * (const uint32 *) b * sorting->nkeys;
	int order = 0;

	for (int i = 0; order == 0 && i < sorting->nkeys; i++)
		order = ApplySortComparator(left[i].value, left[i].isnull, right[i].value, right[i].isnull,
									&sorting->comparisons[i]);
	return order;
}

static void
sort_series(CedRanking *ranking, const CedSortKey *keys, SortSupport comparisons)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced ranking", ALLOCSET_DEFAULT_SIZES));
	int nkeys = ranking->map->ncolumns;
	Sorting sorting = {
		comparisons, nkeys,
		MemoryContextAllocHuge(CurrentMemoryContext,
							   (size_t) ranking->count * nkeys * sizeof(NullableDatum))};
	NullableDatum *value = sorting.values;

	for (uint32 number = 0; number < ranking->count; number++)
	{
		const bytea *key = ced_dictionary_entry(&ranking->map->keys.dictionary, number);
		CedCursor in = {VARDATA(key), ced_entry_length(key), "a series"};

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < nkeys; i++)
			*value++ = read_value(&in, keys[i].codec);
		ranking->numbers[number] = number;
	}
	qsort_interruptible(ranking->numbers, ranking->count, sizeof(uint32), compare_series, &sorting);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

CedRanking *
ced_ranking_create(const Ced__ScanSpec *spec, CedPartSet *parts, const CedSortKey *keys,
				   SortSupport comparisons, int nkeys)
{
	CedRanking *ranking = palloc0(sizeof(CedRanking));
	uint32 *columns = palloc(nkeys * sizeof(uint32));

	Assert(spec->limit == NULL);
	for (int i = 0; i < nkeys; i++)
		columns[i] = spec->outputs[keys[i].column];
	ranking->map = ced_series_map_create(columns, nkeys, SIZE_MAX);
	count_series(ranking, spec, parts);
	ranking->numbers = palloc(ranking->count * sizeof(uint32));
	ranking->ranks = palloc(ranking->count * sizeof(uint32));
	sort_series(ranking, keys, comparisons);
	for (uint32 rank = 0; rank < ranking->count; rank++)
		ranking->ranks[ranking->numbers[rank]] = rank;
	return ranking;
}

void
ced_ranking_restrict(const CedRanking *ranking, uint32 first, uint32 last, CedSlice *slice)
{
	const CedSeriesMap *map = ranking->map;
	List *keys = NIL;

	Assert(first <= last && last < ranking->count);
	for (uint32 rank = first; rank <= last; rank++)
	{
		const bytea *key = ced_dictionary_entry(&map->keys.dictionary, ranking->numbers[rank]);

		keys = ced_slice_add_key(keys, VARDATA(key), ced_entry_length(key));
	}
	for (int i = 0; i < map->ncolumns; i++)
		ced_slice_restrict(slice, map->columns[i], keys);
}
