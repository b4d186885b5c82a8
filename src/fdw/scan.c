/*
 * scan.c
 *		Runs a foreign scan, and turns its blocks and groups into tuples.
 *
 * Nothing is read before the first fetch, since only then are parameters set.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "engine/failure.h"
#include "engine/spec.h"
#include "fdw/executor.h"
#include "fdw/locking.h"
#include "server/trim.h"

/* A pass that fits into this needs no call of malloc(). */
#define PASS_BLOCK_SIZE ((Size) 32 * 1024)

static void
prepare_params(ForeignScanState *node, List *exprs)
{
	CedScanState *state = node->fdw_state;
	ListCell *cell;

	state->params = ExecInitExprList(exprs, &node->ss.ps);
	state->params_by_value = palloc(list_length(exprs) * sizeof(bool));
	foreach(cell, exprs)
		state->params_by_value[foreach_current_index(cell)] = get_typbyval(exprType(lfirst(cell)));
}

void
ced_begin_scan(ForeignScanState *node, int eflags)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	CedScanState *state = node->fdw_state = palloc0(sizeof(CedScanState));
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	state->estate = node->ss.ps.state;
	state->plan = ced_plan_unpack(plan->fdw_private);
	state->unsieved = state->plan->sieve != NULL ? state->plan : NULL;
	ced_query_check_rights(state->plan);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	ced_trim_at_commit();
	state->table = ced_table_open(state->plan->relid, AccessShareLock);
	prepare_params(node, plan->fdw_exprs);
	state->snapshot = state->estate->es_snapshot;
	state->pass_context = AllocSetContextCreate(CurrentMemoryContext, "ced scan", 0,
												PASS_BLOCK_SIZE, ALLOCSET_DEFAULT_MAXSIZE);
	state->host.fragment = plan->scan.plan.plan_node_id;
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);

	if (state->plan->locks)
		state->table->yielder = state->writer =
			ced_locking_writer(state->estate, state->table->rel);
	ced_writer_flush_for_reader(state->plan->relid, state->snapshot);
}

static NullableDatum *
evaluate_params(ForeignScanState *node)
{
	const CedScanState *state = node->fdw_state;
	NullableDatum *values = palloc(list_length(state->params) * sizeof(NullableDatum));
	ListCell *cell;

	foreach(cell, state->params)
	{
		ExprState *expr = lfirst(cell);
		NullableDatum *value = &values[foreach_current_index(cell)];

		value->value = ExecEvalExprSwitchContext(expr, node->ss.ps.ps_ExprContext, &value->isnull);
		if (!value->isnull && !state->params_by_value[foreach_current_index(cell)])
			value->value =
				datumCopy(value->value, false, get_typlen(exprType((Node *) expr->expr)));
	}
	return values;
}

static void
prepare_host(CedScanState *state)
{
	MemoryContext caller;

	if (state->host.open != NULL || state->plan->kind == CED_PLAN_COMBINE)
		return;
	caller = MemoryContextSwitchTo(state->estate->es_query_cxt);
	ced_parts_init_host(state);
	PredicateLockRelation(state->table->rel, state->snapshot);
	MemoryContextSwitchTo(caller);
}

static void
prepare_query(CedScanState *state)
{
	state->pass.query = ced_query_create(state->plan, state->table, state->pass.params);
	if (state->plan->kind != CED_PLAN_COMBINE)
		ced_parts_list(state);
}

void
ced_begin_pass(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(state->pass_context);

	prepare_host(state);
	state->pass.params = evaluate_params(node);
	prepare_query(state);
	MemoryContextSwitchTo(caller);
}

static void
collapse_rows(void *arg)
{
	CedScanState *state = arg;
	CedPass *pass = &state->pass;

	pass->collab =
		ced_collab_create(&state->host, pass->query->spec, state->listing.parts, NULL, true);
	ced_collapsed_fill(pass->collapsed, pass->collab);
}

bool
ced_scan_collapse(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(state->pass_context);
	bool collapsed;

	ced_begin_pass(node);
	state->pass.collapsed = ced_collapsed_create();
	collapsed = ced_run_ahead(collapse_rows, state);
	MemoryContextSwitchTo(caller);
	return collapsed;
}

/* If this fails, the scan returns ordinary rows from now on.  Their partials are NULL. */
static bool
start_collapsed(ForeignScanState *node)
{
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	if (ced_scan_collapse(node))
		return true;
	ced_rescan(node);
	((CedScanState *) node->fdw_state)->plan->kind = CED_PLAN_ROWS;
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	return false;
}

static void
combine_partial_groups(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	CedGroupStream *combined =
		ced_group_stream_create(ced_scan_create(state->pass.query->spec), false);

	for (state->pass.combined = combined;;)
	{
		TupleTableSlot *slot;
		const bytea *records;
		bool isnull;

		/* What Gather allocates must outlive this pass. */
		MemoryContextSwitchTo(state->estate->es_query_cxt);
		slot = ExecProcNode(outerPlanState(node));
		MemoryContextSwitchTo(state->pass_context);
		if (TupIsNull(slot))
			return;
		records = DatumGetByteaPP(slot_getattr(slot, 1, &isnull));
		ced_group_stream_merge(combined, VARDATA_ANY(records), VARSIZE_ANY_EXHDR(records));
		ced_group_stream_make_room(combined);
	}
}

static CedTuples *
prepare_tuples(ForeignScanState *node)
{
	const CedScanState *state = node->fdw_state;
	const CedQuery *query = state->pass.query;
	bool narrow = ((ForeignScan *) node->ss.ps.plan)->fdw_scan_tlist != NIL;
	CedTuples *tuples = ced_tuples_create(list_length(state->plan->outputs));

	for (int i = 0; i < list_length(state->plan->outputs); i++)
	{
		CedTableColumn *column = query->columns[query->spec->outputs[i]];

		ced_tuples_add_column(tuples, &column->codec, narrow ? i : column->attnum - 1);
	}
	return tuples;
}

static CedGroupOrder
group_order(const CedPlan *plan)
{
	CedOrderKey key = ced_order_key_unpack(linitial(plan->order));

	return (CedGroupOrder){key.attnum - 1, key.descends, plan->first_rows};
}

static pg_noinline void
start(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	CedPass *pass = &state->pass;
	MemoryContext caller;

	if (state->plan->kind == CED_PLAN_COLLAPSED && start_collapsed(node))
		return;
	if (state->unsieved != NULL)
		state->plan = ced_sieve_plan(node);
	ced_begin_pass(node);
	caller = MemoryContextSwitchTo(state->estate->es_query_cxt);
	if (state->tuples == NULL)
		state->tuples = prepare_tuples(node);
	if (state->ordered == NULL && state->plan->order != NIL && state->plan->kind == CED_PLAN_ROWS)
	{
		CedOrder order = ced_query_order(pass->query, state->plan);

		state->ordered = ced_ordered_create(&state->host, &order, pass->query->spec);
	}
	MemoryContextSwitchTo(state->pass_context);
	if (state->plan->kind == CED_PLAN_COMBINE)
		combine_partial_groups(node);
	else if (state->ordered != NULL)
		ced_ordered_begin(state->ordered, pass->query->spec, state->listing.parts);
	else if (ced_spec_has_pieces(pass->query->spec))
		pass->stitch = ced_stitch_create(&state->host, pass->query->spec, state->listing.parts);
	else if (state->plan->order != NIL)
		pass->ordered_groups = ced_ordered_groups_create(
			&state->host, pass->query->spec, state->listing.parts, group_order(state->plan));
	else
		pass->collab = ced_collab_create(&state->host, pass->query->spec, state->listing.parts,
										 state->shared != NULL ? state->shared->claims : NULL,
										 state->plan->kind == CED_PLAN_PARTIAL_GROUPS);
	MemoryContextSwitchTo(caller);
}

static pg_noinline bool
next_block(CedScanState *state)
{
	CedPass *pass = &state->pass;
	const CedBlock *block = pass->block = state->ordered != NULL
											  ? ced_ordered_next_block(state->ordered)
											  : ced_collab_next_block(pass->collab);

	if (block == NULL)
		return false;
	Assert(block->count > 0);
	if (state->writer != NULL)
		pass->segment_number = ced_writer_number_segment(
			state->writer, &state->listing.segments->items[block->part->number]);
	ced_tuples_load(state->tuples, block, state->plan->locks);
	return true;
}

static inline bool
store_row(CedScanState *state, TupleTableSlot *slot)
{
	if (unlikely(ced_tuples_are_spent(state->tuples)) && !next_block(state))
		return false;
	ced_tuples_store(state->tuples, slot);
	return true;
}

static pg_noinline bool
store_row_with_id(CedScanState *state, TupleTableSlot *slot)
{
	const CedPass *pass = &state->pass;

	if (!store_row(state, slot))
		return false;
	ced_row_id_set(&slot->tts_tid,
				   (CedRowId){pass->segment_number, pass->block->first_row + state->tuples->row});
	return true;
}

static bool
next_records(CedScanState *state)
{
	CedPass *pass = &state->pass;
	MemoryContext caller;

	if (pass->collapsed != NULL)
		return ced_collapsed_next(pass->collapsed, &pass->records);
	if (pass->collab != NULL)
		return ced_collab_next_groups(pass->collab, &pass->records);
	if (pass->stitch != NULL)
		return ced_stitch_next(pass->stitch, &pass->records);
	if (pass->ordered_groups != NULL)
		return ced_ordered_groups_next(pass->ordered_groups, &pass->records);
	caller = MemoryContextSwitchTo(state->pass_context);
	resetStringInfo(&pass->combined->out);
	ced_group_stream_drain(pass->combined);
	pass->records =
		(CedCursor){pass->combined->out.data, pass->combined->out.len, "a list of groups"};
	MemoryContextSwitchTo(caller);
	return pass->records.left > 0;
}

pg_noinline bool
ced_scan_next_group(CedScanState *state, TupleTableSlot *slot)
{
	CedPass *pass = &state->pass;
	bool found = pass->records.left > 0 || next_records(state);

	if (found && state->plan->kind == CED_PLAN_PARTIAL_GROUPS)
	{
		slot->tts_values[0] =
			PointerGetDatum(cstring_to_text_with_len(pass->records.next, (int) pass->records.left));
		slot->tts_isnull[0] = false;
		ExecStoreVirtualTuple(slot);
		pass->records.left = 0;
	}
	else if (found || !(pass->has_returned || state->plan->has_group_by ||
						state->plan->kind == CED_PLAN_PARTIAL_GROUPS))
		ced_query_store_group(pass->query, found ? &pass->records : NULL, slot);
	pass->has_returned = true;
	return found;
}

static inline bool
store_next(CedScanState *state, TupleTableSlot *slot)
{
	if (state->plan->kind != CED_PLAN_ROWS)
		return ced_scan_next_group(state, slot);
	return state->plan->locks ? store_row_with_id(state, slot) : store_row(state, slot);
}

TupleTableSlot *
ced_iterate_scan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);

	if (unlikely(state->pass.query == NULL))
		start(node);
	if (!state->pass.ended && !store_next(state, slot))
	{
		state->pass.ended = true;
		ced_parallel_report(state);
	}
	return slot;
}

/*
 * When a row that had changed is checked again, older minor releases ask a scan
 * without a relation for its next tuple in this way.
 */
bool
ced_recheck_scan(ForeignScanState *node, TupleTableSlot *slot)
{
	MemoryContext caller;

	if (((Scan *) node->ss.ps.plan)->scanrelid > 0)
		return true;
	Assert(slot == node->ss.ss_ScanTupleSlot);
	caller = MemoryContextSwitchTo(node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
	ced_iterate_scan(node);
	MemoryContextSwitchTo(caller);
	return true;
}

void
ced_rescan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	if (state->pass.collab != NULL)
		ced_collab_end(state->pass.collab);
	if (state->ordered != NULL)
		ced_ordered_end(state->ordered);
	if (state->pass.ordered_groups != NULL)
		ced_ordered_groups_end(state->pass.ordered_groups);
	if (state->pass.stitch != NULL)
		ced_stitch_end(state->pass.stitch);
	if (state->pass.collapsed != NULL)
		ced_collapsed_end(state->pass.collapsed);
	if (state->pass.combined != NULL)
		ced_group_stream_end(state->pass.combined);
	if (state->tuples != NULL)
		ced_tuples_discard(state->tuples);
	state->pass = (CedPass){0};
	MemoryContextReset(state->pass_context);
}

void
ced_end_scan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	if (state == NULL || state->table == NULL)
		return;
	ced_rescan(node);
	if (state->listing.context != NULL)
		MemoryContextDelete(state->listing.context);
	if (state->host.open != NULL)
		ced_activity_count_scan(state->host.report.counters);
	if (state->writer != NULL)
		ced_writer_end(state->writer);
	ced_table_close(state->table);
}
