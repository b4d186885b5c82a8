/*
 * time_share.c
 *		Reads the histogram of the time column.
 */
#include "postgres.h"

#include "catalog/pg_statistic.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/time_share.h"

/* A bucket at either end is not believed if it is this many times as wide as the median. */
#define STRAY_WIDTHS 100

static int
compare_widths(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

static double
median_width(const double *bounds, int nbuckets)
{
	double *widths = palloc(nbuckets * sizeof(double));

	for (int i = 0; i < nbuckets; i++)
		widths[i] = bounds[i + 1] - bounds[i];
	qsort(widths, nbuckets, sizeof(double), compare_widths);
	return Max(widths[nbuckets / 2], 1);
}

/* The outer bounds are the extremes of a sample, and may be stray rows themselves. */
static void
trim_strays(CedTimeShares *shares, double width)
{
	double *first = shares->bounds;
	double *last = shares->bounds + shares->nbuckets;

	if (first[1] - first[0] > STRAY_WIDTHS * width)
		first[0] = first[1] - width;
	if (last[0] - last[-1] > STRAY_WIDTHS * width)
		last[0] = last[-1] + width;
}

CedTimeShares
ced_time_shares(const CedTable *table, double analyzed_rows)
{
	const CedTableColumn *time = ced_table_time_column(table);
	HeapTuple statistics = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table->relid),
										   Int16GetDatum(time->attnum), BoolGetDatum(false));
	CedTimeShares shares = {0};
	AttStatsSlot histogram;
	double width;

	if (!HeapTupleIsValid(statistics))
		return shares;
	if (get_attstatsslot(&histogram, statistics, STATISTIC_KIND_HISTOGRAM, InvalidOid,
						 ATTSTATSSLOT_VALUES) &&
		histogram.nvalues > 1 && analyzed_rows > 0)
	{
		shares.nbuckets = histogram.nvalues - 1;
		shares.bounds = palloc(histogram.nvalues * sizeof(double));
		for (int i = 0; i < histogram.nvalues; i++)
			shares.bounds[i] = (double) ced_codec_number(&time->codec, histogram.values[i]);
		shares.bucket_rows = analyzed_rows / shares.nbuckets;
		width = median_width(shares.bounds, shares.nbuckets);
		shares.density = shares.bucket_rows / width;
		trim_strays(&shares, width);
	}
	free_attstatsslot(&histogram);
	ReleaseSysCache(statistics);
	return shares;
}

double
ced_time_shares_count(const CedTimeShares *shares, double low, double high)
{
	const double *bounds = shares->bounds;
	int last = shares->nbuckets - 1;
	double rows = Max(high - Max(low, bounds[last + 1]), 0) * shares->density;

	Assert(shares->nbuckets > 0);
	for (int i = 0; i <= last; i++)
	{
		double overlap = Min(high, bounds[i + 1]) - Max(low, bounds[i]) + 1;

		if (overlap > 0)
			rows += shares->bucket_rows * overlap / (bounds[i + 1] - bounds[i] + 1);
	}
	return rows;
}
