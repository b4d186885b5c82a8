/*
 * planner.h
 *		What the planner's callbacks share.
 */
#ifndef CED_PLANNER_H
#define CED_PLANNER_H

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

typedef struct CedClauses
{
	List *pushed; /* RestrictInfos */
	List *local;
} CedClauses;

/* The engine's work for one scan, before any tuple is made. */
typedef struct CedEffort
{
	Cost startup;
	Cost run;
	double rows_read;
} CedEffort;

/* estimate.c */
extern void ced_get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern CedEffort ced_estimate_effort(PlannerInfo *root, RelOptInfo *rel, List *pushed);
extern Cost ced_value_cost(void);

/* The number of workers worth using, and by how much they divide the work. */
extern int ced_estimate_workers(RelOptInfo *rel, double *divisor);

/* paths.c */
extern CedClauses ced_split_clauses(PlannerInfo *root, RelOptInfo *rel, List *clauses);
extern void ced_get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern ForeignScan *ced_get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
								 List *tlist, List *clauses, Plan *outer);

/* paths_limit.c: sets the plan's limit, unlifted, if the query needs only some rows. */
extern void ced_find_limit(PlannerInfo *root, RelOptInfo *rel, CedPlan *plan);

/* paths_grouped.c */
extern void ced_get_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
								RelOptInfo *output, void *extra);
extern ForeignScan *ced_get_grouped_plan(ForeignPath *path, List *tlist, Plan *outer);

#endif
