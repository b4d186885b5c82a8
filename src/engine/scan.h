/*
 * scan.h
 *		Runs a ScanSpec over the chunks of one segment after another.
 *
 * A scan does not know which tier it is on.  Its caller binds a segment, enters
 * whichever chunks it wants, and takes the pages that have matching rows.
 */
#ifndef CED_SCAN_H
#define CED_SCAN_H

#include "engine/spec.h"
#include "format/segment.h"

/* How many of some rows a predicate selects. */
typedef enum CedVerdict
{
	CED_NONE,
	CED_SOME, /* or the statistics cannot tell */
	CED_ALL
} CedVerdict;

/* Which rows ced_scan_stats() describes. */
typedef enum CedScope
{
	CED_SCOPE_TIMES, /* a segment of which only the time range is known */
	CED_SCOPE_CHUNK,
	CED_SCOPE_PAGE
} CedScope;

typedef struct CedScanColumn
{
	bool used;				 /* the spec may need its values, not just statistics */
	CedColumnReader *reader; /* opened on first use */
	CedVector *vector;
	int page;				/* the one in "vector", or -1 */
	CedStats made_up_stats; /* where the segment supplies none */
	CedDictionaryBuilder fill;
} CedScanColumn;

typedef struct CedScan
{
	const Ced__ScanSpec *spec;
	MemoryContext context;
	CedScanColumn *columns;
	CedVector **computed;		/* by expression */
	struct CedMatches *matches; /* by predicate */
	struct CedLimit *limit;

	CedSegment *segment;
	const int32 *column_map;
	const uint64 *deleted;

	CedScope scope;
	uint32 first_row; /* of the scope */
	int nrows;
	int chunk;
	CedVerdict chunk_verdict;
	int pages_left;
	int page;
	CedRows keep; /* the page's matching rows */
} CedScan;

/* The scan lives in the current context.  The spec must outlive it. */
extern CedScan *ced_scan_create(const Ced__ScanSpec *spec);

/* What the scan wants of a segment that spans these times. */
extern CedVerdict ced_scan_judge_times(CedScan *scan, int64 min_time, int64 max_time);

/*
 * "column_map" gives each of the spec's columns its place in the segment, or -1.
 * "deleted" is a bitmap of the segment's rows, or NULL.
 */
extern void ced_scan_bind(CedScan *scan, CedSegment *segment, const int32 *column_map,
						  const uint64 *deleted);

/*
 * Chunks are numbered by "step", in scan order, which a newest-first scan
 * reverses.  Returns false if statistics rule the chunk out.
 */
extern bool ced_scan_enter_chunk(CedScan *scan, int step);
extern bool ced_scan_next_page(CedScan *scan);

/* Instead of ced_scan_next_page(): read, without decoding, all that it might. */
extern void ced_scan_fetch_chunk(CedScan *scan);

/* The earliest time in the chunks from "step" on. */
extern int64 ced_scan_earliest_time(CedScan *scan, int step);

/* Whether every row in scope is live and matches. */
extern bool ced_scan_keeps_all(const CedScan *scan);

/* NULL if unknown.  Statistics count deleted rows too. */
extern const CedStats *ced_scan_stats(CedScan *scan, uint32 column);

/* The dictionary that a string column's statistics refer to, or NULL. */
extern const CedDictionary *ced_scan_dictionary(CedScan *scan, uint32 column);

/* The current page of a column; valid until the scan moves. */
extern CedVector *ced_scan_vector(CedScan *scan, uint32 column);

#endif
