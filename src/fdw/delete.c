/*
 * delete.c
 *		A DELETE that the engine can do alone, without making tuples.
 *
 * A segment whose time range alone shows that all its rows go is not even opened.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "backup/publication.h"
#include "fdw/delete.h"
#include "fdw/scan.h"
#include "write/row_lock.h"

/* The scan of the table, if its rows go straight to the ModifyTable. */
static ForeignScan *
find_scan(ModifyTable *modify, Index rtindex, int subplan)
{
	Plan *plan = outerPlan(modify);

	if (IsA(plan, Append) && subplan < list_length(((Append *) plan)->appendplans))
		plan = list_nth(((Append *) plan)->appendplans, subplan);
	return IsA(plan, ForeignScan) && ((Scan *) plan)->scanrelid == rtindex ? (ForeignScan *) plan
																		   : NULL;
}

static bool
plan_delete(PlannerInfo *root, ModifyTable *modify, Index rtindex, int subplan)
{
	ForeignScan *scan = find_scan(modify, rtindex, subplan);
	CedPlan *plan;

	if (modify->operation != CMD_DELETE || modify->returningLists != NIL || scan == NULL ||
		scan->scan.plan.qual != NIL)
		return false;
	plan = ced_plan_unpack(scan->fdw_private);
	plan->sets_tag = modify->canSetTag;
	plan->outputs = NIL;
	scan->fdw_private = ced_plan_pack(plan);
	scan->operation = CMD_DELETE;
	scan->resultRelation = rtindex;
	return true;
}

/* Whether the newest version of a row that has been updated still meets the conditions */
static bool
still_matches(ForeignScanState *node, CedRowId id)
{
	ExprContext *context = node->ss.ps.ps_ExprContext;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	bool matches;

	context->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
	ced_row_fetch(((CedScanState *) node->fdw_state)->writer, id, NULL, context->ecxt_scantuple);
	matches = ExecQual(node->fdw_recheck_quals, context);
	MemoryContextSwitchTo(caller);
	ResetExprContext(context);
	return matches;
}

static bool
delete_row(ForeignScanState *node, CedRowId id)
{
	CedWriter *writer = ((CedScanState *) node->fdw_state)->writer;
	CedRowTrail trail = {.seen = id};

	return ced_row_lock_to_change(writer, &trail) == CED_ROW_FREE &&
		   (!trail.updated || still_matches(node, trail.now)) &&
		   ced_writer_delete_locked(writer, &trail);
}

static uint64
delete_matching_rows(ForeignScanState *node, CedScan *scan, const CedPart *part, uint32 number)
{
	CedScanState *state = node->fdw_state;
	uint64 count = 0;

	ced_part_set_bind(state->parts.set, scan, part);
	for (int step = 0; step < scan->segment->nchunks; step++)
	{
		state->parts.host.report
			.counters[ced_scan_enter_chunk(scan, step) ? CED_EDGE_CHUNKS : CED_SKIPPED_CHUNKS]++;
		while (ced_scan_next_page(scan))
			ced_foreach_row(row, &scan->keep)
				count += delete_row(node, (CedRowId){number, scan->first_row + row});
	}
	ced_part_set_release(state->parts.set, scan);
	return count;
}

static uint64
delete_rows(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(state->pass_context);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): ced_begin_pass() has set it */
	CedScan *scan = ced_scan_create(state->query->spec);
	MemoryContext reading =
		AllocSetContextCreate(state->pass_context, "ced segment", ALLOCSET_DEFAULT_SIZES);
	CedPartRange parts = ced_part_set_all(state->parts.set);
	uint64 count = 0;

	MemoryContextSwitchTo(reading);
	for (const CedPart *part = parts.first; part < parts.end; part++)
	{
		const CedSegmentInfo *segment = &state->parts.segments->items[part->number];
		CedVerdict verdict = ced_scan_judge_times(scan, part->min_time, part->max_time);
		uint32 number = verdict != CED_NONE ? ced_writer_number_segment(state->writer, segment) : 0;

		if (verdict == CED_ALL && !ced_row_lock_all(state->writer, segment))
			verdict = CED_SOME;
		if (verdict == CED_SOME)
			count += delete_matching_rows(node, scan, part, number);
		else
			state->parts.host.report.counters[CED_SKIPPED_CHUNKS] +=
				CED_PIECES(part->nrows, part->chunk_rows);
		if (verdict == CED_ALL)
			count += ced_writer_delete_all(state->writer, number);
		MemoryContextReset(reading);
	}
	MemoryContextSwitchTo(caller);
	return count;
}

static TupleTableSlot *
run_delete(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	ced_publication_check_write(node->ss.ss_currentRelation);
	if (state->query == NULL)
	{
		uint64 count;

		ced_begin_pass(node);
		ced_writer_get(state->parts.table->rel, node->ss.ps.state->es_query_cxt,
					   node->ss.ps.state->es_output_cid);
		count = delete_rows(node);
		ced_writer_finish(state->writer);
		if (state->plan->sets_tag)
			node->ss.ps.state->es_processed += count;
		if (node->ss.ps.instrument != NULL)
			node->ss.ps.instrument->tuplecount += (double) count;
	}
	return ExecClearTuple(node->ss.ss_ScanTupleSlot);
}

void
ced_delete_set_callbacks(FdwRoutine *routine)
{
	routine->PlanDirectModify = plan_delete;
	routine->IterateDirectModify = run_delete;
}
