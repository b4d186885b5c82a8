/*
 * scan.c
 *		Builds a foreign scan's tree of operators, and turns its batches into tuples.
 *
 * Nothing is read before the first fetch, since only then are parameters set.
 *
 * Each process of a parallel scan lists the same segments under the same snapshot, and
 * takes their chunks through shared counters; see collab/queue.c.  Each also has its own
 * link, and moves on its own.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "utils/builtins.h"

#include "fdw/explain.h"
#include "fdw/locking.h"
#include "fdw/scan.h"
#include "server/trim.h"

/* A pass that fits into this needs no call of malloc(). */
#define PASS_BLOCK_SIZE ((Size) 32 * 1024)

/* In a parallel query's shared memory */
typedef struct SharedScan
{
	slock_t mutex;
	CedReport report; /* of the workers */
	int nparts;
	pg_atomic_uint32 nallocated[FLEXIBLE_ARRAY_MEMBER];
} SharedScan;

static void
begin_scan(ForeignScanState *node, int eflags)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	CedScanState *state = node->fdw_state = palloc0(sizeof(CedScanState));
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	CedParts *parts = &state->parts;

	state->plan = ced_plan_unpack(plan->fdw_private);
	ced_query_check_rights(state->plan);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	ced_trim_at_commit();
	parts->table = ced_table_open(state->plan->relid, AccessShareLock);
	parts->estate = node->ss.ps.state;
	parts->snapshot = parts->estate->es_snapshot;
	parts->only_latest = state->plan->only_latest;
	parts->host.fragment = plan->scan.plan.plan_node_id;
	state->params = ExecInitExprList(plan->fdw_exprs, &node->ss.ps);
	state->pass_context = AllocSetContextCreate(CurrentMemoryContext, "ced scan", 0,
												PASS_BLOCK_SIZE, ALLOCSET_DEFAULT_MAXSIZE);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);

	parts->table->yield = ced_writer_finish;
	if (state->plan->locks)
		parts->table->yielder = state->writer =
			ced_locking_writer(parts->estate, parts->table->rel);
	ced_writer_flush_for_reader(state->plan->relid, parts->snapshot);
}

/* In the current context.  Like an index scan's keys, the values are good until the next rescan. */
static NullableDatum *
evaluate_params(ForeignScanState *node, List *params)
{
	NullableDatum *values = palloc(list_length(params) * sizeof(NullableDatum));

	for (int i = 0; i < list_length(params); i++)
		values[i].value =
			ExecEvalExpr(list_nth(params, i), node->ss.ps.ps_ExprContext, &values[i].isnull);
	return values;
}

void
ced_begin_pass(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	CedHost *host = &state->parts.host;
	MemoryContext caller = MemoryContextSwitchTo(state->pass_context);

	Assert(state->query == NULL);
	host->nallocated = state->shared != NULL ? state->shared->nallocated : NULL;
	host->nshared = state->shared != NULL ? state->shared->nparts : 0;
	state->query =
		ced_query_create(state->plan, state->parts.table, evaluate_params(node, state->params));

	/* The cloud's rows would not say where they are stored. */
	if (state->plan->kind != CED_PLAN_COMBINE)
		ced_parts_list(&state->parts, state->query, !state->plan->locks);
	MemoryContextSwitchTo(caller);
}

static void
rescan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	ced_operator_close(state->tree);
	if (state->tuples != NULL)
		state->tuples->returned = state->tuples->count;
	state->query = NULL;
	state->records.left = 0;
	state->has_returned = false;
	MemoryContextReset(state->pass_context);
}

static int
find_output(const CedQuery *query, AttrNumber attnum)
{
	int output = 0;

	while (ced_query_output(query, output)->attnum != attnum)
		output++;
	Assert(output < (int) query->spec->n_outputs);
	return output;
}

/* Where an output goes in the scan tuple */
static int
place_of(const ForeignScanState *node, const CedQuery *query, int output)
{
	return ((ForeignScan *) node->ss.ps.plan)->fdw_scan_tlist != NIL
			   ? output
			   : ced_query_output(query, output)->attnum - 1;
}

static CedSortKey *
sort_keys(const CedPlan *plan, const CedQuery *query)
{
	CedSortKey *keys = palloc(list_length(plan->order) * sizeof(CedSortKey));

	for (int i = 0; i < list_length(plan->order); i++)
	{
		CedOrderKey key = ced_order_key_unpack(list_nth(plan->order, i));
		int column = query->spec->grouped ? key.attnum - 1 : find_output(query, key.attnum);
		bool is_time = query->spec->grouped || query->spec->outputs[column] == CED_TIME_COLUMN;

		Assert(!is_time || i + 1 == list_length(plan->order));
		keys[i] = (CedSortKey){column, key.collation, key.descends, key.nulls_first,
							   is_time ? NULL : &ced_query_output(query, column)->codec};
	}
	return keys;
}

static CedOperator *
build_tree(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	const CedPlan *plan = state->plan;
	const CedQuery *query = state->query;
	CedHost *host = &state->parts.host;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): ced_begin_pass() has set it */
	bool has_trends = ced_spec_has_pieces(query->spec);
	bool partial =
		has_trends || plan->kind == CED_PLAN_COLLAPSED || plan->kind == CED_PLAN_PARTIAL_GROUPS;
	CedOperator *op;

	if (plan->kind == CED_PLAN_COMBINE)
		return ced_combine_create(outerPlanState(node));
	Assert(!node->ss.ps.plan->parallel_aware ||
		   (plan->order == NIL && !has_trends && plan->kind != CED_PLAN_COLLAPSED));
	op = ced_collab_scan_create(host, partial, true);
	if (plan->kind == CED_PLAN_COLLAPSED)
		op = ced_run_ahead_create(op);
	else if (has_trends)
		op = ced_trends_create(op, host);
	else if (plan->order != NIL && plan->kind == CED_PLAN_ROWS)
		op = ced_ordered_create(op, sort_keys(plan, query), list_length(plan->order),
								plan->first_rows);
	else if (plan->order != NIL)
		op = ced_ordered_groups_create(op, sort_keys(plan, query), plan->first_rows);
	if (plan->sieve != NULL)
	{
		int output = find_output(query, plan->sieve->varattno);

		op = ced_sieve_create(op, host, &node->ss, output, &ced_query_output(query, output)->codec,
							  place_of(node, query, output));
	}
	return op;
}

static void
prepare_tuples(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	state->tuples = ced_tuples_create(list_length(state->plan->outputs));
	for (int i = 0; i < list_length(state->plan->outputs); i++)
		ced_tuples_add_column(state->tuples, &ced_query_output(state->query, i)->codec,
							  place_of(node, state->query, i));
}

static pg_noinline void
start(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	MemoryContext caller = CurrentMemoryContext;

	ced_begin_pass(node);
	MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	if (state->tree == NULL)
		state->tree = build_tree(node);
	if (state->tuples == NULL && state->plan->kind == CED_PLAN_ROWS)
		prepare_tuples(node);
	MemoryContextSwitchTo(state->pass_context);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): ced_begin_pass() has set the query */
	ced_operator_open(state->tree, state->query->spec, state->parts.set);
	MemoryContextSwitchTo(caller);

	/* A scan that fails to collapse returns ordinary rows from now on.  Their partials are NULL. */
	if (state->plan->kind == CED_PLAN_COLLAPSED && state->tree->state == CED_OPERATOR_ENDED)
	{
		rescan(node);
		state->plan->kind = CED_PLAN_ROWS;
		start(node);
	}
}

/* At the end, a parallel worker reports, before its last tuple can reach the leader. */
static const CedExecBatch *
next_batch(CedScanState *state)
{
	const CedExecBatch *batch = ced_operator_next(state->tree);

	if (batch == NULL && state->shared != NULL && IsParallelWorker())
	{
		SpinLockAcquire(&state->shared->mutex);
		ced_report_merge(&state->shared->report, &state->parts.host.report);
		SpinLockRelease(&state->shared->mutex);
		state->shared = NULL;
	}
	return batch;
}

const CedExecBatch *
ced_scan_next_batch(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	Assert(state->plan->kind == CED_PLAN_ROWS && state->writer == NULL);
	if (state->query == NULL)
		start(node);
	return next_batch(state);
}

CedPlan *
ced_scan_plan_of(const Plan *plan)
{
	const ForeignScan *scan = (const ForeignScan *) plan;

	if (!IsA(plan, ForeignScan) || scan->operation != CMD_SELECT ||
		GetFdwRoutineByServerId(scan->fs_server)->BeginForeignScan != begin_scan)
		return NULL;
	return ced_plan_unpack(scan->fdw_private);
}

static pg_noinline bool
load_rows(CedScanState *state)
{
	const CedExecBatch *batch = next_batch(state);

	if (batch == NULL)
		return false;
	Assert(state->writer == NULL || batch->part != NULL);
	if (state->writer != NULL)
		state->segment_number = ced_writer_number_segment(
			state->writer, &state->parts.segments->items[batch->part->number]);
	ced_tuples_load(state->tuples, batch, state->plan->locks);
	return true;
}

/* A tuple has one group, or below a Gather a whole batch of them. */
static pg_noinline void
store_group(CedScanState *state, TupleTableSlot *slot)
{
	const CedExecBatch *batch = state->records.left == 0 ? next_batch(state) : NULL;

	if (batch != NULL && state->plan->kind == CED_PLAN_PARTIAL_GROUPS)
	{
		slot->tts_values[0] = PointerGetDatum(
			cstring_to_text_with_len(batch->records.next, (int) batch->records.left));
		slot->tts_isnull[0] = false;
		ExecStoreVirtualTuple(slot);
	}
	if (state->plan->kind == CED_PLAN_PARTIAL_GROUPS)
		return;
	if (batch != NULL)
		state->records = batch->records;
	Assert(batch == NULL || state->records.left > 0);
	if (state->records.left > 0 || !(state->has_returned || state->plan->has_group_by))
		ced_query_store_group(state->query, state->records.left > 0 ? &state->records : NULL, slot);
	state->has_returned = true;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	CedTuples *tuples;

	if (unlikely(state->query == NULL))
		start(node);
	if ((tuples = state->tuples) == NULL)
		store_group(state, slot);
	else if (likely(tuples->returned < tuples->count) || load_rows(state))
	{
		ced_tuples_store(tuples, slot);
		if (unlikely(state->writer != NULL))
			ced_row_id_set(&slot->tts_tid, (CedRowId){state->segment_number,
													  tuples->batch->first_row + tuples->row});
	}
	return slot;
}

/*
 * When a row that had changed is checked again, older minor releases ask a scan
 * without a relation for its next tuple in this way.
 */
static bool
recheck_scan(ForeignScanState *node, TupleTableSlot *slot)
{
	MemoryContext caller;

	if (((Scan *) node->ss.ps.plan)->scanrelid > 0)
		return true;
	Assert(slot == node->ss.ss_ScanTupleSlot);
	caller = MemoryContextSwitchTo(node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
	iterate_scan(node);
	MemoryContextSwitchTo(caller);
	return true;
}

static void
end_scan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	if (state == NULL || state->parts.table == NULL)
		return;
	rescan(node);
	if (state->parts.context != NULL)
	{
		MemoryContextDelete(state->parts.context);
		ced_activity_count_scan(state->parts.host.report.counters);
	}
	if (state->writer != NULL)
		ced_writer_end(state->writer);
	ced_table_close(state->parts.table);
}

static void
explain_scan(ForeignScanState *node, struct ExplainState *es)
{
	const CedScanState *state = node->fdw_state;
	CedReport report = state->parts.host.report;

	ced_report_merge(&report, &state->workers);
	ced_explain_scan(node, state->tree, &report, es);
}

static bool
is_parallel_safe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	return true;
}

static Size
estimate_shared(ForeignScanState *node, ParallelContext *context)
{
	return offsetof(SharedScan, nallocated) +
		   ced_parts_count(&((CedScanState *) node->fdw_state)->parts) * sizeof(pg_atomic_uint32);
}

static void
reset_shared(ForeignScanState *node, ParallelContext *context, void *memory)
{
	SharedScan *shared = ((CedScanState *) node->fdw_state)->shared = memory;

	for (int i = 0; i < shared->nparts; i++)
		pg_atomic_init_u32(&shared->nallocated[i], 0);
}

static void
create_shared(ForeignScanState *node, ParallelContext *context, void *memory)
{
	SharedScan *shared = memory;

	memset(shared, 0, offsetof(SharedScan, nallocated));
	SpinLockInit(&shared->mutex);
	shared->nparts =
		(int) ((node->pscan_len - offsetof(SharedScan, nallocated)) / sizeof(pg_atomic_uint32));
	reset_shared(node, context, memory);
}

static void
attach_worker(ForeignScanState *node, shm_toc *toc, void *memory)
{
	((CedScanState *) node->fdw_state)->shared = memory;
}

static void
collect_reports(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	if (state == NULL || state->shared == NULL || IsParallelWorker())
		return;
	SpinLockAcquire(&state->shared->mutex);
	ced_report_merge(&state->workers, &state->shared->report);
	state->shared->report = (CedReport){0};
	SpinLockRelease(&state->shared->mutex);
	state->shared = NULL;
}

void
ced_scan_set_callbacks(FdwRoutine *routine)
{
	routine->BeginForeignScan = routine->BeginDirectModify = begin_scan;
	routine->IterateForeignScan = iterate_scan;
	routine->RecheckForeignScan = recheck_scan;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = routine->EndDirectModify = end_scan;
	routine->ExplainForeignScan = routine->ExplainDirectModify = explain_scan;
	routine->IsForeignScanParallelSafe = is_parallel_safe;
	routine->EstimateDSMForeignScan = estimate_shared;
	routine->InitializeDSMForeignScan = create_shared;
	routine->ReInitializeDSMForeignScan = reset_shared;
	routine->InitializeWorkerForeignScan = attach_worker;
	routine->ShutdownForeignScan = collect_reports;
}
