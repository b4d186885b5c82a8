/*
 * hooks.c
 *		Installs each of PostgreSQL's hooks once.
 *
 * A function here only passes the call on: to the hook that was there before, and to
 * our modules, in an order that is written down here.  Every statement comes through,
 * so each module first finds out cheaply whether a table of ours is involved.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "storage/ipc.h"

#include "backup/dump.h"
#include "backup/publication.h"
#include "backup/restore.h"
#include "compat.h"
#include "ddl/ddl.h"
#include "fdw/locking.h"
#include "fdw/vectorize.h"
#include "hooks.h"
#include "plan/passes.h"
#include "plan/shared_queries.h"
#include "replica/drop.h"
#include "server/shared.h"

/* The hooks that were installed before ours, each under its own name */
static struct
{
	shmem_request_hook_type shmem_request_hook;
	shmem_startup_hook_type shmem_startup_hook;
	post_parse_analyze_hook_type post_parse_analyze_hook;
	ProcessUtility_hook_type ProcessUtility_hook;
	object_access_hook_type object_access_hook;
	ExecutorStart_hook_type ExecutorStart_hook;
	ExecutorRun_hook_type ExecutorRun_hook;
	ExecutorEnd_hook_type ExecutorEnd_hook;
	planner_hook_type planner_hook;
	set_rel_pathlist_hook_type set_rel_pathlist_hook;
	set_join_pathlist_hook_type set_join_pathlist_hook;
	create_upper_paths_hook_type create_upper_paths_hook;
} previous;

#define INSTALL(hook, function) (previous.hook = (hook), (hook) = (function))

/* For a hook that adds to PostgreSQL's work, and for one that stands in for it */
#define CALL_PREVIOUS(hook, ...) (previous.hook != NULL ? previous.hook(__VA_ARGS__) : (void) 0)
#define PREVIOUS_OR(hook, standard) (previous.hook != NULL ? previous.hook : (standard))

/* Shared memory */

static void
reserve_memory(void)
{
	if (previous.shmem_request_hook != NULL)
		previous.shmem_request_hook();
	ced_shared_reserve();
}

static void
create_memory(void)
{
	if (previous.shmem_startup_hook != NULL)
		previous.shmem_startup_hook();
	ced_shared_create();
}

/* The parser and utility statements */

static void
after_analysis(ParseState *pstate, Query *query, JumbleState *jumble)
{
	CALL_PREVIOUS(post_parse_analyze_hook, pstate, query, jumble);
	ced_dump_analyzed(pstate, query);
	ced_publication_analyzed(query);
}

static void
run_utility(const CedUtility *call)
{
	ProcessUtility_hook_type run = PREVIOUS_OR(ProcessUtility_hook, standard_ProcessUtility);

	run(call->plan, call->text, call->read_only_tree, call->context, call->params,
		call->environment, call->destination, call->completion);
}

static void
process_utility(PlannedStmt *plan, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	/* DDL must see a statement as a restore has restated it. */
	static const CedUtilityHandler handlers[] = {ced_restore_utility, ced_dump_utility,
												 ced_drop_utility, ced_ddl_utility, run_utility};

	ced_utility_continue(&(CedUtility){plan, text, read_only_tree, context, params, environment,
									   destination, completion, handlers},
						 plan);
}

static void
at_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	CALL_PREVIOUS(object_access_hook, access, class, object, column, arg);
	ced_drop_object_access(access, class, object, column);
	ced_ddl_object_access(access, class, object, column, arg);
}

/* The executor */

static void
start_executor(QueryDesc *query, int eflags)
{
	ced_restore_before_statement(query, eflags);
	ced_writers_before_statement();
	PREVIOUS_OR(ExecutorStart_hook, standard_ExecutorStart)(query, eflags);
	ced_locking_started(query->estate);
}

/* What follows may wait for long: a cursor's client, or an AFTER trigger. */
static void
run_executor(QueryDesc *query, CED_RUN_PARAMETERS)
{
	PREVIOUS_OR(ExecutorRun_hook, standard_ExecutorRun)(query, CED_RUN_ARGUMENTS);
	ced_writers_yield(query->estate->es_query_cxt);
}

static void
end_executor(QueryDesc *query)
{
	ced_restore_end_statement(query, PREVIOUS_OR(ExecutorEnd_hook, standard_ExecutorEnd));
}

/* The planner */

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	bool subqueries_repeat = ced_subqueries_repeat(query);
	PlannedStmt *statement = ced_plan_statement(PREVIOUS_OR(planner_hook, standard_planner), query,
												text, options, params);

	ced_vectorize(statement, options, subqueries_repeat);
	return statement;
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
	INSTALL(shmem_request_hook, reserve_memory);
	INSTALL(shmem_startup_hook, create_memory);
	INSTALL(post_parse_analyze_hook, after_analysis);
	INSTALL(ProcessUtility_hook, process_utility);
	INSTALL(object_access_hook, at_object_access);
	INSTALL(ExecutorStart_hook, start_executor);
	INSTALL(ExecutorRun_hook, run_executor);
	INSTALL(ExecutorEnd_hook, end_executor);
	INSTALL(planner_hook, plan_statement);
	INSTALL(set_rel_pathlist_hook, at_rel_paths);
	INSTALL(set_join_pathlist_hook, at_join_paths);
	INSTALL(create_upper_paths_hook, at_upper_paths);
}
