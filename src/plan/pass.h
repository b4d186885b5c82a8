/*
 * pass.h
 *		What a pass of the planner is given, and what it knows of a table.
 *
 * All state hangs off the RelOptInfos of our own tables, and so lives exactly as
 * long as the planning of their query does.  See README.md.
 */
#ifndef CED_PASS_H
#define CED_PASS_H

#include "foreign/fdwapi.h"

#include "plan/plan.h"
#include "plan/translate.h"
#include "plan/analyze.h"

/* The points at which passes run, in the order in which the planner reaches them */
typedef enum CedStage
{
	CED_STAGE_QUERY,	/* once for a query level that has tables of ours, before any has a size */
	CED_STAGE_SCAN,		/* "rel" is ours, and has its plain scan */
	CED_STAGE_RELATION, /* "rel" is any table or parent, and has all its paths */
	CED_STAGE_JOIN,		/* "rel" has got its paths from "input" and "inner" */
	CED_STAGE_UPPER,	/* "rel" has got its paths for step "kind" from "input" */
	CED_NSTAGES
} CedStage;

typedef struct CedStep
{
	PlannerInfo *root;
	RelOptInfo *rel;
	RelOptInfo *input;
	RelOptInfo *inner;
	UpperRelationKind kind;
	void *extra; /* as core gives it to the hook */
} CedStep;

/* In the fdw_private of a table's RelOptInfo */
typedef struct CedRelInfo
{
	CedTable *table;   /* its relation is closed */
	Bitmapset *needed; /* above the scan, as pull_varattnos() has them */

	/* What the query's result needs of the table; NULL if it needs each row. */
	const struct CedWeights *weights;
	bool only_latest; /* see only_latest.c */

	/* Of the time range that the query's constants allow */
	bool is_measured;
	double rows;
	double segments;
	double bytes;
	double time_span;
	List *other_clauses; /* restrictions that this range does not account for */
} CedRelInfo;

/* Whether the relation is one table of ours, and no parent.  Any callback tells the wrapper. */
static inline bool
ced_is_our_rel(const RelOptInfo *rel)
{
	return rel != NULL && rel->fdw_private != NULL && IS_SIMPLE_REL(rel) &&
		   rel->fdwroutine != NULL && rel->fdwroutine->AnalyzeForeignTable == ced_analyze_table;
}

static inline CedRelInfo *
ced_rel_info(const RelOptInfo *rel)
{
	Assert(ced_is_our_rel(rel));
	return rel->fdw_private;
}

/* The relation that the query names: the same, or the root of its partitions. */
static inline RelOptInfo *
ced_top_rel(const PlannerInfo *root, RelOptInfo *rel)
{
	return IS_OTHER_REL(rel) ? root->simple_rel_array[bms_singleton_member(rel->top_parent_relids)]
							 : rel;
}

/* Key 0 is the time column, and the series columns follow. */
static inline const CedTableColumn *
ced_key_column(const RelOptInfo *rel, int key)
{
	const CedTable *table = ced_rel_info(rel)->table;

	Assert(key >= 0 && key <= table->layout.nseries_columns);
	return key == 0 ? ced_table_time_column(table)
					: &table->columns[table->layout.series_columns[key - 1]];
}

#define ced_foreach_key(key, first, rel)                                                           \
	for (int key = (first); key <= ced_rel_info(rel)->table->layout.nseries_columns; key++)

#define ced_time_attnum(rel) (ced_key_column(rel, 0)->attnum)

/* The column of the relation that a node is, or else 0. */
static inline AttrNumber
ced_column_of(const RelOptInfo *rel, const void *node)
{
	const Var *var = node;

	return IsA(var, Var) && var->varno == (int) rel->relid ? var->varattno : InvalidAttrNumber;
}

/* To learn whether the engine can do something, translate ced_trial_form() with ced_trial(). */
static inline CedTranslator *
ced_trial(const RelOptInfo *rel)
{
	return ced_translator_create(ced_is_our_rel(rel) ? ced_rel_info(rel)->table : NULL, NULL);
}

#define ced_trial_form(root, rel, node)                                                            \
	ced_plan_lift(root, (rel)->relid, (Node *) (node), &(List *){NIL})

#endif
