/*
 * passes.c
 *		Lists the planner's passes, and runs them.  See README.md.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "plan/collapse.h"
#include "plan/conflict.h"
#include "plan/only_latest.h"
#include "plan/passes.h"
#include "plan/paths.h"
#include "plan/paths_grouped.h"
#include "plan/shared_queries.h"
#include "server/settings.h"

/* At each stage they run in this order.  Those without a stage are choices within a plain scan. */
static const struct
{
	const char *setting;
	bool *enabled;
	const char *description;
	void (*run[CED_NSTAGES])(const CedStep *step);
} passes[] = {
	{"ced.enable_limit_pushdown",
	 &ced_enable_limit_pushdown,
	 "Lets scans skip the rows that cannot pass a LIMIT or DISTINCT.",
	 {[CED_STAGE_QUERY] = ced_find_only_latest}},
	{"ced.enable_sieve",
	 &ced_enable_sieve,
	 "Lets scans test a condition once for each value of a string column.",
	 {NULL}},
	{"ced.enable_ordered_scan",
	 &ced_enable_ordered_scan,
	 "Lets scans return rows and groups in order.",
	 {[CED_STAGE_SCAN] = ced_add_ordered_paths}},
	{"ced.enable_lookup",
	 &ced_enable_lookup,
	 "Lets a nested loop look up the rows that it joins.",
	 {[CED_STAGE_SCAN] = ced_add_lookup_paths, [CED_STAGE_JOIN] = ced_add_loop_paths}},
	{"ced.enable_join_pushdown",
	 &ced_enable_join_pushdown,
	 "Lets scans aggregate rows before a join, or a grouping, above them.",
	 {[CED_STAGE_QUERY] = ced_collapse_prepare,
	  [CED_STAGE_SCAN] = ced_add_collapsed_paths,
	  [CED_STAGE_RELATION] = ced_collapse_resize_rel,
	  [CED_STAGE_JOIN] = ced_collapse_resize_join}},
	{"ced.enable_aggregate_pushdown",
	 &ced_enable_aggregate_pushdown,
	 "Lets scans return finished groups.",
	 {[CED_STAGE_UPPER] = ced_add_grouped_paths}},
	{"ced.enable_window_pushdown",
	 &ced_enable_window_pushdown,
	 "Lets ced_fdw compute window functions over its rows.",
	 {NULL}},
	{"ced.enable_vectorize",
	 &ced_enable_vectorize,
	 "Lets ced_fdw join, sort and group its rows a batch at a time.",
	 {NULL}},
};

void
ced_passes_init(void)
{
	for (size_t i = 0; i < lengthof(passes); i++)
		DefineCustomBoolVariable(passes[i].setting, passes[i].description, NULL, passes[i].enabled,
								 true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}

void
ced_run_passes(CedStage stage, const CedStep *step)
{
	Assert(step->root != NULL);
	for (size_t i = 0; i < lengthof(passes); i++)
		if (passes[i].run[stage] != NULL && *passes[i].enabled)
			passes[i].run[stage](step);
}

PlannedStmt *
ced_plan_statement(planner_hook_type planner, Query *query, const char *text, int options,
				   ParamListInfo params)
{
	List *partitions = ced_conflict_resolve(query);
	PlannedStmt *statement;

	if (ced_enable_vectorize)
		ced_copy_shared_queries(query);
	statement = planner(query, text, options, params);
	ced_conflict_depend(statement, partitions);
	return statement;
}

/* This is the first that we hear of a query level.  All its relations exist by now. */
static void
get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	bool is_first = rel->fdw_private == NULL;

	for (int i = 1; is_first && i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *other = root->simple_rel_array[i];
		CedRelInfo *info;

		if (other == NULL || other->fdwroutine == NULL ||
			other->fdwroutine->GetForeignRelSize != get_rel_size || planner_rt_fetch(i, root)->inh)
			continue;
		Assert(other->fdw_private == NULL);
		other->fdw_private = info = palloc0(sizeof(CedRelInfo));
		info->table = ced_table_open(planner_rt_fetch(i, root)->relid, NoLock);
		ced_table_close(info->table);
	}
	if (is_first)
		ced_run_passes(CED_STAGE_QUERY, &(CedStep){.root = root});

	/* Core refuses this for a foreign table, but overlooks it for a partition or a child. */
	if (planner_rt_fetch(rel->relid, root)->tablesample != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot apply TABLESAMPLE to ced_fdw table \"%s\"", get_rel_name(relid)),
				errhint("Use a condition such as random() < 0.01."));
	ced_estimate_size(root, rel);
}

static void
get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	ced_add_plain_paths(root, rel);
	ced_run_passes(CED_STAGE_SCAN, &(CedStep){.root = root, .rel = rel});
}

static ForeignScan *
get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist,
		 List *clauses, Plan *outer)
{
	return IS_UPPER_REL(rel) ? ced_get_grouped_plan(path, tlist, outer)
							 : ced_get_scan_plan(root, path, tlist, clauses, outer);
}

void
ced_passes_set_callbacks(FdwRoutine *routine)
{
	routine->GetForeignRelSize = get_rel_size;
	routine->GetForeignPaths = get_paths;
	routine->GetForeignPlan = get_plan;
}
