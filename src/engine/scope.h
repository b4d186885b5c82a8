/*
 * scope.h
 *		Where a scan is, and what its columns hold there.
 *
 * Expressions, filters and limits look at a scan through this; scan.h moves it.
 */
#ifndef CED_SCOPE_H
#define CED_SCOPE_H

#include "format/segment.h"
#include "proto/scan.pb-c.h"

#define CED_TIME_COLUMN 0

/* The cloud refuses a scan that is past these, and the edge then runs it alone. */
#define CED_MAX_DEPTH 128
#define CED_MAX_EXPRS 20000
#define CED_MAX_COMPUTED_EXPRS 1000 /* each needs a vector */
#define CED_MAX_PREDICATES 10000
#define CED_MAX_KEYS 32
#define CED_MAX_AGGREGATES 2000
#define CED_MAX_LIMIT 100000
#define CED_MAX_LIST 100000

/* Bits of Predicate.outcomes */
#define CED_LESS 1
#define CED_EQUAL 2
#define CED_GREATER 4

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

/*
 * Decoded pages of one column, for scans that come back to them.  A page is kept only when it
 * is asked for a second time, so a scan that reads straight on has a single vector.
 */
typedef struct CedCachedPage
{
	uint32 reader_number;
	int16 page;
	bool decoded; /* else the page has only been seen */
	CedVector *vector;
} CedCachedPage;

/* Its owner sets the first three members, and zeroes the rest. */
typedef struct CedPageCache
{
	MemoryContext context;
	int *vectors_left;	  /* each kept vector counts this down */
	uint32 reader_number; /* whose pages are read next: never 0, nor the same for two readers */
	CedCachedPage latest; /* for a page that is not kept */
	CedCachedPage *slots; /* direct-mapped; NULL until a second page is read */
} CedPageCache;

typedef struct CedScanColumn
{
	bool used;				 /* the spec may need its values, not just statistics */
	CedColumnReader *reader; /* opened on first use */
	CedPageCache *cache;	 /* may be set after binding */
	CedVector *own_vector;	 /* for pages that no cache reads */
	CedVector *vector;
	int page;					  /* the one in "vector", or -1 */
	CedStats made_up_stats;		  /* where the segment supplies none */
	const Ced__Value *fill_value; /* for a segment that lacks the column */
	CedDictionaryBuilder fill;
	bool is_constant; /* known to be the fill, even where only times are */
} CedScanColumn;

typedef struct CedScan
{
	const Ced__ScanSpec *spec;
	MemoryContext context;
	CedScanColumn *columns;
	struct CedComputed **computed; /* by expression */
	struct CedMatches *matches;	   /* by predicate */
	struct CedLimit *limit;

	/* ced_filter_apply(), for the conditions within expressions */
	void (*apply_predicate)(struct CedScan *scan, uint32 number, CedRows *keep);

	/* Above the scan there is no segment.  This gives a column's values for some rows instead. */
	CedVector *(*supply)(void *supplier, uint32 column, const CedRows *rows);
	void *supplier;

	CedSegment *segment;
	const int32 *column_map;
	const uint64 *deleted;
	bool has_series_index; /* the limit has read that of this segment */
	bool has_candidates;   /* cleared for each segment */
	CedRows candidates;	   /* its pages that seek.h could not rule out */

	CedScope scope;
	uint32 first_row; /* of the scope */
	int nrows;
	int chunk;
	CedVerdict chunk_verdict;
	int pages_left;
	int page;
	CedRows keep;	  /* the page's matching rows */
	uint64 rows_read; /* of all pages that had any */
} CedScan;

/* The scale of a numeric that is read as digits, or -1. */
static inline int
ced_scan_column_scale(const Ced__ScanColumn *column)
{
	return (int) Min(column->decimal, PG_INT32_MAX) - 1;
}

/* NULL if the segment is older than the column. */
extern CedColumnReader *ced_scan_reader(CedScan *scan, uint32 column);

/* NULL if unknown.  Statistics count deleted rows too. */
extern const CedStats *ced_scan_stats(CedScan *scan, uint32 column);

/* The dictionary that a string column's statistics refer to, or NULL. */
extern const CedDictionary *ced_scan_dictionary(CedScan *scan, uint32 column);

/* The current page of a column; valid until the scan moves. */
extern CedVector *ced_scan_vector(CedScan *scan, uint32 column);

#endif
