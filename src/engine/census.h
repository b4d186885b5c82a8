/*
 * census.h
 *		Numbers the series that a scan meets, across segments.
 *
 * A series is a combination of values of some columns, and its key is that of a
 * group (see keys.h).  Numbers count from 0, in order of first appearance.
 */
#ifndef CED_CENSUS_H
#define CED_CENSUS_H

#include "engine/scope.h"

/* In place of a number, once the keys have outgrown their memory */
#define CED_UNCOUNTED PG_UINT32_MAX

typedef struct CedCensus
{
	int ncolumns;
	const uint32 *columns; /* the spec's */
	size_t memory_limit;
	CedDictionaryBuilder keys;
	StringInfoData key;
	uint32 last;

	/* The runs of rows in the index that was read last.  A series may have several. */
	uint32 nruns;
	uint32 *run_ends;
	uint32 *run_series;
} CedCensus;

/* Lives in the current context. */
extern CedCensus *ced_census_create(const uint32 *columns, int ncolumns, size_t memory_limit);

/* "vectors" has one for each of the columns. */
extern uint32 ced_census_number(CedCensus *census, CedVector **vectors, int row);

/* A row in (row, end] before which all members of "rows" have the series of "row". */
extern int ced_census_run_end(const CedCensus *census, CedVector **vectors, const CedRows *rows,
							  int row, int end);

/* Reads the runs of the scan's segment.  False, with no runs, unless its index has the columns. */
extern bool ced_census_read_index(CedCensus *census, CedScan *scan);

static inline uint32
ced_census_count(const CedCensus *census)
{
	return census->keys.dictionary.count;
}

#endif
