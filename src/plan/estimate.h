/*
 * estimate.h
 *		What the planner knows of a table, and what scanning it costs.
 */
#ifndef CED_ESTIMATE_H
#define CED_ESTIMATE_H

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "plan/clauses.h"

/* Of decoding one value, reading one column of a page, opening a segment, and starting a scan */
#define CED_VALUE_COST (0.03 * cpu_operator_cost)
#define CED_PAGE_COST (100 * cpu_operator_cost)
#define CED_SEGMENT_COST (1500 * cpu_operator_cost)
#define CED_STARTUP_COST (1500 * cpu_operator_cost)

/*
 * The scan takes as long for a group as the operators above it take for this many rows.  That is
 * more than the tenth of the rows which core guesses for the groups of several columns.
 */
#define CED_ROWS_FOR_A_GROUP 16

#define ced_selectivity(root, rel, clauses)                                                        \
	clauselist_selectivity(root, clauses, (int) (rel)->relid, JOIN_INNER, NULL)

/* What every kind of scan with the same parameters has in common */
typedef struct CedScanEstimate
{
	List *joined;		/* the clauses that the parameters bring */
	CedClauses clauses; /* those and the table's own */

	/* The engine's work, before any tuple is made */
	Cost startup;
	Cost run;
	double rows_read;

	double made;	  /* rows that pass the pushed clauses */
	QualCost local;	  /* of testing the others */
	Selectivity kept; /* by those */
	double rows;	  /* that pass all */
} CedScanEstimate;

extern void ced_estimate_size(PlannerInfo *root, RelOptInfo *rel);
extern CedScanEstimate ced_estimate_scan(PlannerInfo *root, RelOptInfo *rel, Relids outer);

/* In the whole table */
extern double ced_estimate_series(PlannerInfo *root, RelOptInfo *rel);

/* The number of workers worth using, and by how much they divide the work. */
extern int ced_estimate_workers(RelOptInfo *rel, double *divisor);

/* A group key that is a window on the time column, and that rises with the window's start. */
typedef struct CedWindowKey
{
	Node *expr; /* as the query has it; NULL if there is no such key */
	Relids relids;
	int number; /* among the plan's keys */
	double count;
} CedWindowKey;

typedef struct CedGroupEstimate
{
	double rows;
	double groups;
	bool is_guess; /* for want of statistics */
	CedWindowKey finest_window;
} CedGroupEstimate;

/* For "rows" of the table, which lie in "time_share" of its range.  The keys are not lifted. */
extern CedGroupEstimate ced_estimate_groups(PlannerInfo *root, RelOptInfo *rel, List *keys,
											double rows, double time_share);

/* Whether the operators above the scan would make them sooner */
extern bool ced_has_too_many_groups(const CedGroupEstimate *estimate);

/* "t" has translated the keys and the aggregates, which are "nresults" in all. */
extern Cost ced_estimate_aggregation(RelOptInfo *rel, const CedTranslator *t, int nresults,
									 const CedScanEstimate *scan, const CedGroupEstimate *estimate);

#endif
