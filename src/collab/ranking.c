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

#include "collab/ranking.h"

typedef struct Counting
{
	CedRanking *ranking;
	CedScan *scan;
	CedVector **vectors;
	uint32 allocated; /* of ranking->rows */
} Counting;

typedef struct Sorting
{
	CedSeriesKey *keys;
	int nkeys;
	NullableDatum *values; /* by number, then by key */
} Sorting;

static void
count_rows(Counting *counting, uint32 number, uint32 rows)
{
	CedRanking *ranking = counting->ranking;

	Assert(number <= ranking->count);
	if (number == counting->allocated)
	{
		counting->allocated *= 2;
		ranking->rows = repalloc_huge(ranking->rows, counting->allocated * sizeof(int64));
	}
	if (number == ranking->count)
		ranking->rows[ranking->count++] = 0;
	ranking->rows[number] += rows;
}

static void
count_page(Counting *counting)
{
	CedCensus *census = counting->ranking->census;
	CedScan *scan = counting->scan;
	int end;

	for (int i = 0; i < census->ncolumns; i++)
		counting->vectors[i] = ced_scan_vector(scan, census->columns[i]);
	for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, end))
	{
		end = ced_census_run_end(census, counting->vectors, &scan->keep, row, scan->nrows);
		count_rows(counting, ced_census_number(census, counting->vectors, row), end - row);
	}
}

static void
count_segment(Counting *counting)
{
	CedCensus *census = counting->ranking->census;
	CedScan *scan = counting->scan;

	if (ced_census_read_index(census, scan))
		for (uint32 run = 0; run < census->nruns; run++)
			count_rows(counting, census->run_series[run],
					   census->run_ends[run] - (run > 0 ? census->run_ends[run - 1] : 0));
	else
		for (int step = 0; step < scan->segment->nchunks; step++)
			for (ced_scan_enter_chunk(scan, step); ced_scan_next_page(scan);)
				count_page(counting);
}

static void
count_series(CedRanking *ranking, const Ced__ScanSpec *spec, CedPartSet *parts)
{
	CedPartRange range = ced_part_set_find(parts, spec);
	Counting counting = {ranking, ced_scan_create(spec),
						 palloc(ranking->census->ncolumns * sizeof(CedVector *)), 64};

	ranking->rows = palloc(counting.allocated * sizeof(int64));
	for (const CedPart *part = range.first; part < range.end; part++)
	{
		if (ced_scan_judge_times(counting.scan, part->min_time, part->max_time) == CED_NONE)
			continue;
		ced_part_set_bind(parts, counting.scan, part);
		count_segment(&counting);
		ced_part_set_release(parts, counting.scan);
	}
}

/* Reads the parts of a series' key into every "stride"-th element of "parts". */
static void
read_key(const CedRanking *ranking, uint32 number, CedKeyPart *parts, size_t stride)
{
	const bytea *key = ced_dictionary_entry(&ranking->census->keys.dictionary, number);
	CedCursor in = {VARDATA(key), ced_entry_length(key), "a series"};

	for (int i = 0; i < ranking->census->ncolumns; i++)
		ced_key_read(&in, ranking->keys[i].codec->kind, &parts[i * stride]);
}

static NullableDatum
part_value(CedCodec *codec, const CedKeyPart *part)
{
	if (part->isnull)
		return (NullableDatum){0, true};
	return (NullableDatum){codec->kind == CED_BYTES
							   ? ced_bytes_datum(codec, part->bytes, part->length)
							   : ced_codec_datum(codec, part->number),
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
									&sorting->keys[i].comparison);
	return order;
}

static void
sort_series(CedRanking *ranking)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced ranking", ALLOCSET_DEFAULT_SIZES));
	int nkeys = ranking->census->ncolumns;
	CedKeyPart *parts = palloc(nkeys * sizeof(CedKeyPart));
	Sorting sorting = {
		ranking->keys, nkeys,
		MemoryContextAllocHuge(CurrentMemoryContext,
							   (size_t) ranking->count * nkeys * sizeof(NullableDatum))};
	NullableDatum *value = sorting.values;

	for (uint32 number = 0; number < ranking->count; number++)
	{
		CHECK_FOR_INTERRUPTS();
		read_key(ranking, number, parts, 1);
		for (int i = 0; i < nkeys; i++)
			*value++ = part_value(ranking->keys[i].codec, &parts[i]);
		ranking->numbers[number] = number;
	}
	qsort_interruptible(ranking->numbers, ranking->count, sizeof(uint32), compare_series, &sorting);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

CedRanking *
ced_ranking_create(const Ced__ScanSpec *spec, CedPartSet *parts, CedSeriesKey *keys, int nkeys)
{
	CedRanking *ranking = palloc0(sizeof(CedRanking));
	uint32 *columns = palloc(nkeys * sizeof(uint32));

	Assert(spec->limit == NULL);
	for (int i = 0; i < nkeys; i++)
		columns[i] = spec->outputs[keys[i].output];
	ranking->census = ced_census_create(columns, nkeys, SIZE_MAX);
	ranking->keys = keys;
	count_series(ranking, spec, parts);
	ranking->numbers = palloc(ranking->count * sizeof(uint32));
	ranking->ranks = palloc(ranking->count * sizeof(uint32));
	sort_series(ranking);
	for (uint32 rank = 0; rank < ranking->count; rank++)
		ranking->ranks[ranking->numbers[rank]] = rank;
	return ranking;
}

/* Reading a row of a series that is not in the census would move the keys, so they are copied. */
void
ced_ranking_restrict(const CedRanking *ranking, uint32 first, uint32 last, CedSlice *slice)
{
	const CedCensus *census = ranking->census;
	size_t count = last - first + 1;
	CedKeyPart *parts = palloc(count * census->ncolumns * sizeof(CedKeyPart));

	for (uint32 rank = first; rank <= last; rank++)
		read_key(ranking, ranking->numbers[rank], &parts[rank - first], count);
	for (int i = 0; i < census->ncolumns; i++)
	{
		CedKeyPart *values = &parts[i * count];

		for (size_t j = 0; ranking->keys[i].codec->kind == CED_BYTES && j < count; j++)
			if (!values[j].isnull)
				values[j].bytes =
					memcpy(palloc(values[j].length), values[j].bytes, values[j].length);
		ced_slice_restrict(slice, census->columns[i], values, (int) count);
	}
}
