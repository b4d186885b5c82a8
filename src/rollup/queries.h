/*
 * queries.h
 *		The statements that compute and fold some windows of a rollup.
 */
#ifndef CED_QUERIES_H
#define CED_QUERIES_H

#include "rollup/history.h"
#include "rollup/work.h"

#define CED_SPANS_PER_STATEMENT 64

/* Sets "batch" to each run of as many of the packed spans as one statement takes. */
#define ced_foreach_batch(batch, spans)                                                            \
	for (int first_ = 0;                                                                           \
		 ((batch) = ced_spans_slice(spans, first_, CED_SPANS_PER_STATEMENT)).count > 0;            \
		 first_ += CED_SPANS_PER_STATEMENT)

/* Some windows, and of their raw rows those at some times */
typedef struct CedSelection
{
	CedSpans labels;
	CedSpans times; /* beyond CED_SPANS_PER_STATEMENT, some gaps count too */
	List *folds;	/* those that the windows have, with their parts */
	bool has_closed_rows;
} CedSelection;

/* Whole windows, without folds. */
extern CedSelection ced_select_windows(const CedRollupWork *work, const CedSpans *labels);

/* A CedFold, with only the label and the times, for each window that has selected rows. */
extern List *ced_query_rows(const CedRollupWork *work, const CedSelection *selection);

/*
 * The same for the closed rows, which the folds cannot take: they belong to a settled group, or may
 * have been folded already.  The next two skip those if the selection says that it has any.
 */
extern List *ced_query_closed_rows(const CedRollupWork *work, const CedSelection *selection);

/* Replaces the rollup's rows for these windows, and returns how many it wrote. */
extern uint64 ced_query_compute(const CedRollupWork *work, const CedSelection *selection);

/* CedFolds with a label, and parts for both the selected rows and the selected folds. */
extern List *ced_query_fold(const CedRollupWork *work, const CedSelection *selection,
							bool closes_times);

/* CedFolds with a label, and parts that close each group that the rollup has a row for. */
extern List *ced_query_close_groups(const CedRollupWork *work, const CedSpans *labels);

extern bool ced_parts_close_times(const char *parts);

/* The same parts, but that they close no times. */
extern char *ced_query_open_times(const char *parts);

#endif
