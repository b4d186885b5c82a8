/*
 * series_map.h
 *		Numbers the series that a scan meets, across segments.
 *
 * A series is a combination of values of some columns, and its key is that of a
 * group (see keys.h).  Numbers count from 0, in order of first appearance.
 */
#ifndef CED_SERIES_MAP_H
#define CED_SERIES_MAP_H

#include "engine/scope.h"

/* In place of a number, once the keys have outgrown their memory */
#define CED_NO_SERIES PG_UINT32_MAX

typedef struct CedSeriesMap
{
	int ncolumns;
	const uint32 *columns; /* the spec's */
	CedVector **vectors;   /* their values, in the page at hand */
	size_t memory_limit;
	CedDictionaryBuilder keys;
	StringInfoData key;
	uint32 last;

	/* The runs of rows in the index that was read last.  A series may have several. */
	uint32 nruns;
	uint32 *run_ends;
	uint32 *run_series;
} CedSeriesMap;

/* Lives in the current context. */
extern CedSeriesMap *ced_series_map_create(const uint32 *columns, int ncolumns,
										   size_t memory_limit);

/*
 * The series of "row" in the map's vectors, which it takes from "scan" unless that is NULL.
 * All members of "rows" from there up to "end" have it too.
 */
extern uint32 ced_series_map_run(CedSeriesMap *map, CedScan *scan, const CedRows *rows, int row,
								 int *end);

/* Reads the runs of the scan's segment.  There are none unless its index has the columns. */
extern void ced_series_map_read_index(CedSeriesMap *map, CedScan *scan);

#endif
