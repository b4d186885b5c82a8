/*
 * estimate.h
 *		What the planner knows of a table, and what scanning it costs.
 */
#ifndef CED_ESTIMATE_H
#define CED_ESTIMATE_H

#include "foreign/fdwapi.h"

#include "plan/plan.h"
#include "plan/translate.h"

/* In the fdw_private of a table's RelOptInfo */
typedef struct CedRelInfo
{
	CedTable *table;   /* its relation is closed */
	Bitmapset *needed; /* above the scan, as pull_varattnos() has them */

	/* Of the time range that the query's constants allow */
	double rows;
	double segments;
	double bytes;
	double time_span;
	List *other_clauses; /* restrictions that this range does not account for */
} CedRelInfo;

/* The engine's work for one scan, before any tuple is made. */
typedef struct CedEffort
{
	Cost startup;
	Cost run;
	double rows_read;
} CedEffort;

extern void ced_get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern bool ced_is_our_rel(const RelOptInfo *rel);
extern CedEffort ced_estimate_effort(PlannerInfo *root, RelOptInfo *rel, List *pushed);

/* Of decoding one value, of reading one column of a page, and of opening a segment */
extern Cost ced_value_cost(void);
extern Cost ced_page_cost(void);
extern Cost ced_segment_cost(void);

/* In the whole table */
extern double ced_estimate_series(PlannerInfo *root, RelOptInfo *rel);

/* The number of workers worth using, and by how much they divide the work. */
extern int ced_estimate_workers(RelOptInfo *rel, double *divisor);

#endif
