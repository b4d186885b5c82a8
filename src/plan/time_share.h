/*
 * time_share.h
 *		How a table's rows are spread over time, by its statistics.
 *
 * The manifest has only the first and last time of each segment.  One row from a
 * device with a wrong clock stretches those over decades, but leaves a histogram
 * much as it was.
 */
#ifndef CED_TIME_SHARE_H
#define CED_TIME_SHARE_H

#include "nodes/pathnodes.h"

#include "store/table.h"

typedef struct CedTimeShares
{
	int nbuckets; /* 0 if the table has no histogram */
	double *bounds;
	double bucket_rows;
	double density; /* rows in a unit of time, in the median bucket */
} CedTimeShares;

extern CedTimeShares ced_time_shares(const CedTable *table, double analyzed_rows);

/* The rows in [low, high].  After the histogram's end, they are taken to keep coming as before. */
extern double ced_time_shares_count(const CedTimeShares *shares, double low, double high);

#endif
