/*
 * plan.h
 *		What the planner tells the executor about one scan.
 *
 * Expressions stay PostgreSQL's own until the scan starts.  Their parts that are
 * constant during a scan have been "lifted" into the plan's fdw_exprs, and each
 * is stood in for by a Param whose number is its place there.
 */
#ifndef CED_PLAN_H
#define CED_PLAN_H

#include "nodes/pathnodes.h"

typedef enum CedPlanKind
{
	CED_PLAN_ROWS,
	CED_PLAN_GROUPS,
	CED_PLAN_COLLAPSED,		 /* rows that each stand for a group; see collapse.h */
	CED_PLAN_PARTIAL_GROUPS, /* returns strings of group records, below a Gather */
	CED_PLAN_COMBINE		 /* merges those, above it */
} CedPlanKind;

/* A column in its type's own order.  For groups, "attnum" counts the keys from 1. */
typedef struct CedOrderKey
{
	AttrNumber attnum;
	Oid collation;
	bool descends;
	bool nulls_first;
} CedOrderKey;

/* A member that points to nodes must also be listed in plan.c. */
typedef struct CedPlan
{
	CedPlanKind kind;
	Oid relid;
	List *quals;
	List *outputs; /* attribute numbers */

	/* The scan's tuple has a column for each of these, but a collapsed row has outputs for keys. */
	List *keys;
	List *aggregates;
	bool has_group_by;

	/* Rows may be left out if "limit" is set: it sums to the number that is needed. */
	List *limit;
	List *limit_series; /* attribute numbers */
	Node *limit_key;	/* ranks the rows in place of their time, if it is set */
	bool newest_first;	/* or the highest key */
	bool nulls_first;
	bool keep_ties;

	bool only_latest; /* no row is missed if a later one of its series passes; see only_latest.c */

	/* Rows come in this order, if it is set: packed keys, of which only the last may be the time.
	 */
	List *order;
	int first_rows; /* a guess at how many will be fetched; for groups, of windows or 0 */

	Var *sieve;		 /* see sieve.h */
	List *obstacles; /* strings for EXPLAIN: what the engine cannot do */

	bool locks; /* its rows are locked or changed, so each needs a ctid */
	bool sets_tag;
} CedPlan;

extern List *ced_order_key_pack(CedOrderKey key);
extern CedOrderKey ced_order_key_unpack(const List *packed);

extern List *ced_plan_pack(const CedPlan *plan);
extern CedPlan *ced_plan_unpack(List *packed);

/* Returns a copy of "node", and appends what was lifted from it to "lifted".  A list is an AND. */
extern Node *ced_plan_lift(PlannerInfo *root, Index relid, Node *node, List **lifted);

/* The reverse, for EXPLAIN.  The table's columns get the number "relid". */
extern Node *ced_plan_unlift(Node *node, List *lifted, Index relid);

/* A copy of a CASE without an argument, whose conditions each stand by themselves */
extern Node *ced_spell_out_case(const CaseExpr *choice);

#endif
