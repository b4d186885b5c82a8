/*
 * hooks.c
 *		Installs each of PostgreSQL's hooks once.
 *
 * A function here only passes the call on: to the hook that was there before, and to
 * our modules, in an order that is written down here.  Every statement comes through,
 * so each module first finds out cheaply whether a table of ours is involved.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "hooks.h"
#include "plan/passes.h"

/* The hooks that were installed before ours, each under its own name */
static struct
{
	planner_hook_type planner_hook;
	set_rel_pathlist_hook_type set_rel_pathlist_hook;
	set_join_pathlist_hook_type set_join_pathlist_hook;
	create_upper_paths_hook_type create_upper_paths_hook;
} previous;

#define INSTALL(hook, function) (previous.hook = (hook), (hook) = (function))

/* For a hook that adds to PostgreSQL's work, and for one that stands in for it */
#define CALL_PREVIOUS(hook, ...) (previous.hook != NULL ? previous.hook(__VA_ARGS__) : (void) 0)
#define PREVIOUS_OR(hook, standard) (previous.hook != NULL ? previous.hook : (standard))

/* The planner */

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	return ced_plan_statement(PREVIOUS_OR(planner_hook, standard_planner), query, text, options,
							  params);
}

static void
at_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	CALL_PREVIOUS(set_rel_pathlist_hook, root, rel, relid, entry);
	ced_run_passes(CED_STAGE_RELATION, &(CedStep){.root = root, .rel = rel});
}

static void
at_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			  JoinType type, JoinPathExtraData *extra)
{
	CALL_PREVIOUS(set_join_pathlist_hook, root, join, outer, inner, type, extra);
	ced_run_passes(CED_STAGE_JOIN, &(CedStep){root, join, outer, inner, .extra = extra});
}

static void
at_upper_paths(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input, RelOptInfo *output,
			   void *extra)
{
	CALL_PREVIOUS(create_upper_paths_hook, root, kind, input, output, extra);
	ced_run_passes(CED_STAGE_UPPER, &(CedStep){root, output, input, .kind = kind, .extra = extra});
}

void
ced_hooks_init(void)
{
	INSTALL(planner_hook, plan_statement);
	INSTALL(set_rel_pathlist_hook, at_rel_paths);
	INSTALL(set_join_pathlist_hook, at_join_paths);
	INSTALL(create_upper_paths_hook, at_upper_paths);
}
