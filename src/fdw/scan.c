/*
 * scan.c
 *		Runs a foreign scan, and turns its blocks and groups into tuples.
 *
 * Nothing is read before the first fetch: only then are parameters set, and a
 * modifying statement ready to take its lock.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "backup/dump.h"
#include "fdw/executor.h"

void
ced_begin_scan(ForeignScanState *node, int eflags)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	CedScanState *state = node->fdw_state = palloc0(sizeof(CedScanState));
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;

	state->estate = node->ss.ps.state;
	state->plan = ced_plan_unpack(plan->fdw_private);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	state->table = ced_table_open(state->plan->relid, AccessShareLock);
	state->params = ExecInitExprList(plan->fdw_exprs, &node->ss.ps);
	state->snapshot = state->estate->es_snapshot;
	state->pass_context =
		AllocSetContextCreate(CurrentMemoryContext, "ced scan", ALLOCSET_DEFAULT_SIZES);
	state->host.fragment = plan->scan.plan.plan_node_id;
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);

	ced_dump_check_scan(state->table->rel);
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
		int16 length;
		bool by_value;

		value->value = ExecEvalExprSwitchContext(expr, node->ss.ps.ps_ExprContext, &value->isnull);
		get_typlenbyval(exprType((Node *) expr->expr), &length, &by_value);
		if (!value->isnull)
			value->value = datumCopy(value->value, by_value, length);
	}
	return values;
}

void
ced_begin_pass(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(state->estate->es_query_cxt);
	bool reads = state->plan->kind != CED_PLAN_COMBINE;

	if (reads && state->host.open == NULL)
	{
		ced_parts_init_host(state);
		PredicateLockRelation(state->table->rel, state->snapshot);
		if (state->plan->is_target)
			state->writer = ced_writer_get(state->table->rel, state->estate->es_query_cxt,
										   state->estate->es_output_cid);
	}
	MemoryContextSwitchTo(state->pass_context);
	state->pass.query = ced_query_create(state->plan, state->table, evaluate_params(node));
	if (reads)
		ced_parts_list(state);
	MemoryContextSwitchTo(caller);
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

static void
prepare_outputs(CedPass *pass, bool narrow)
{
	const Ced__ScanSpec *spec = pass->query->spec;

	pass->noutputs = (int) spec->n_outputs;
	pass->outputs = palloc(spec->n_outputs * sizeof(CedOutput));
	for (int i = 0; i < pass->noutputs; i++)
	{
		CedTableColumn *column = pass->query->columns[spec->outputs[i]];

		pass->outputs[i] = (CedOutput){.place = narrow ? i : column->attnum - 1,
									   .codec = &column->codec,
									   .values = palloc0(CED_PAGE_ROWS * sizeof(Datum))};
	}
}

static pg_noinline void
start(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	CedPass *pass = &state->pass;
	MemoryContext caller;

	ced_begin_pass(node);
	caller = MemoryContextSwitchTo(state->pass_context);
	if (state->plan->kind == CED_PLAN_COMBINE)
		combine_partial_groups(node);
	else
		pass->collab =
			ced_collab_create(&state->host, pass->query->spec, pass->parts, pass->segments->count,
							  state->shared != NULL ? state->shared->claims : NULL,
							  state->plan->kind == CED_PLAN_PARTIAL_GROUPS);
	prepare_outputs(pass, ((ForeignScan *) node->ss.ps.plan)->fdw_scan_tlist != NIL);
	MemoryContextSwitchTo(caller);
}

/* A value that needs memory of its own is left for its row's turn. */
static void
convert_column(CedOutput *output, CedVector *vector, const CedBlock *block)
{
	CedCodec *codec = output->codec;
	Datum *values = output->values;
	int count = 0;

	output->vector = vector;
	output->converted = !vector->has_nulls && block->count > CED_PAGE_ROWS / 8 &&
						codec->scale < 0 && (codec->kind != CED_BYTES || codec->type == TEXTOID);
	if (!output->converted)
		return;
	if (codec->type == FLOAT8OID)
	{
		const double *floats = ced_vector_floats(vector);

		ced_foreach_row(row, &block->rows)
			values[count++] = Float8GetDatum(floats[row]);
	}
	else if (codec->type == TEXTOID && codec->encoding < 0)
	{
		const int64 *codes = ced_vector_keys(vector);
		const CedDictionary dictionary = *vector->dictionary;

		ced_foreach_row(row, &block->rows)
			values[count++] = PointerGetDatum(ced_dictionary_entry(&dictionary, codes[row]));
	}
	else
		ced_foreach_row(row, &block->rows)
			values[count++] = ced_vector_datum(codec, vector, row);
}

static pg_noinline bool
next_block(CedScanState *state)
{
	CedPass *pass = &state->pass;
	const CedBlock *block = pass->block = ced_collab_next_block(pass->collab);

	if (block == NULL)
		return false;
	pass->rows = (CedRowIterator){block->rows.words, -1, 0};
	pass->returned = 0;
	pass->count = block->count;
	if (state->writer != NULL)
		pass->target =
			ced_writer_target(state->writer, &pass->segments->items[block->part->number]);
	pass->prepared = state->writer == NULL;
	for (int i = 0; i < pass->noutputs; i++)
	{
		convert_column(&pass->outputs[i], block->vectors[i], block);
		pass->prepared &= pass->outputs[i].converted;
	}
	return true;
}

/* Fills in what next_block() could not prepare. */
static pg_noinline void
finish_row(CedScanState *state, TupleTableSlot *slot)
{
	CedPass *pass = &state->pass;
	int row = 0;

	ced_rows_step(&pass->rows, &row);
	for (const CedOutput *output = pass->outputs; output < pass->outputs + pass->noutputs; output++)
	{
		if (output->converted)
			continue;
		slot->tts_isnull[output->place] = ced_vector_isnull(output->vector, row);
		if (!slot->tts_isnull[output->place])
			slot->tts_values[output->place] = ced_vector_datum(output->codec, output->vector, row);
	}
	if (state->writer != NULL)
		ced_row_id_set(&slot->tts_tid, pass->target, pass->block->first_row + row);
}

static inline bool
store_row(CedScanState *state, TupleTableSlot *slot)
{
	CedPass *pass = &state->pass;
	const CedOutput *end = pass->outputs + pass->noutputs;
	Datum *values = slot->tts_values;
	bool *nulls = slot->tts_isnull;
	int next;

	if (unlikely(pass->returned == pass->count) && !next_block(state))
		return false;
	next = pass->returned++;
	for (const CedOutput *output = pass->outputs; output < end; output++)
	{
		int place = output->place;

		values[place] = output->values[next];
		nulls[place] = false;
	}
	ExecStoreVirtualTuple(slot);
	if (!pass->prepared)
		finish_row(state, slot);
	return true;
}

static bool
next_records(CedScanState *state)
{
	CedPass *pass = &state->pass;
	MemoryContext caller;

	if (pass->collab != NULL)
		return ced_collab_next_groups(pass->collab, &pass->records);
	caller = MemoryContextSwitchTo(state->pass_context);
	resetStringInfo(&pass->combined->out);
	ced_group_stream_drain(pass->combined);
	pass->records =
		(CedCursor){pass->combined->out.data, pass->combined->out.len, "a list of groups"};
	MemoryContextSwitchTo(caller);
	return pass->records.left > 0;
}

static pg_noinline bool
store_group(CedScanState *state, TupleTableSlot *slot)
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

TupleTableSlot *
ced_iterate_scan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);

	if (unlikely(state->pass.query == NULL))
		start(node);
	if (!state->pass.ended &&
		!(state->plan->kind == CED_PLAN_ROWS ? store_row(state, slot) : store_group(state, slot)))
	{
		state->pass.ended = true;
		ced_parallel_report(state);
	}
	return slot;
}

void
ced_rescan(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	if (state->pass.collab != NULL)
		ced_collab_end(state->pass.collab);
	if (state->pass.combined != NULL)
		ced_group_stream_end(state->pass.combined);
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
	if (state->host.open != NULL)
		ced_activity_count_scan(state->host.report.counters);
	if (state->snapshot != state->estate->es_snapshot)
		UnregisterSnapshot(state->snapshot);
	ced_table_close(state->table);
}
