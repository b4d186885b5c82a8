/*
 * lag.c
 *		Computes lag() and lead() from a ring of the rows around the current one.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "optimizer/tlist.h"
#include "port/pg_bitutils.h"

#include "fdw/lag.h"
#include "plan/paths_lag.h"

typedef struct Row
{
	TupleTableSlot *slot; /* a scan tuple */
	int64 partition;
} Row;

typedef struct LagState
{
	CustomScanState base;
	List *offsets;
	List *expressions;
	int nkeys; /* of the partition */
	AttrNumber *keys;
	ExprState *same_partition; /* or NULL */
	int inputs;				   /* columns */
	bool has_pointers;
	int ahead; /* the largest offset */

	Row *ring;
	uint32 mask;
	int64 current;
	int64 read;
	bool at_end;
} LagState;

static void
begin(CustomScanState *node, EState *estate, int eflags)
{
	LagState *state = (LagState *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	TupleDesc shape = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	List *partition = lsecond(plan->custom_private);
	int behind = 1;
	ListCell *cell;

	state->offsets = linitial(plan->custom_private);
	state->expressions = ExecInitExprList(plan->custom_exprs, &node->ss.ps);
	state->nkeys = list_length(partition);
	state->keys = extract_grouping_cols(partition, plan->custom_scan_tlist);
	state->same_partition = execTuplesMatchPrepare(
		shape, state->nkeys, state->keys, extract_grouping_ops(partition),
		extract_grouping_collations(partition, plan->custom_scan_tlist), &node->ss.ps);
	state->inputs = shape->natts - list_length(state->offsets);
	for (int i = 0; i < state->inputs; i++)
		state->has_pointers |= !TupleDescAttr(shape, i)->attbyval;
	foreach(cell, state->offsets)
	{
		state->ahead = Max(state->ahead, lfirst_int(cell));
		behind = Max(behind, -lfirst_int(cell));
	}
	state->mask = pg_nextpower2_32(behind + 1 + state->ahead) - 1;
	state->ring = palloc0((state->mask + 1) * sizeof(Row));
	for (uint32 i = 0; i <= state->mask; i++)
		state->ring[i].slot = ExecAllocTableSlot(&estate->es_tupleTable, shape, &TTSOpsVirtual);
	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
}

static inline Row *
row_at(const LagState *state, int64 number)
{
	return &state->ring[number & state->mask];
}

/* Mostly the Datums are the same, and no operator need be asked. */
static bool
in_same_partition(const LagState *state, TupleTableSlot *a, TupleTableSlot *b, ExprContext *context)
{
	for (int key = 0; key < state->nkeys; key++)
	{
		int i = state->keys[key] - 1;

		if (a->tts_values[i] != b->tts_values[i] || a->tts_isnull[i] != b->tts_isnull[i])
		{
			context->ecxt_innertuple = a;
			context->ecxt_outertuple = b;
			return ExecQual(state->same_partition, context);
		}
	}
	return true;
}

static void
read_row(LagState *state, ExprContext *context)
{
	TupleTableSlot *input = ExecProcNode(outerPlanState(state));
	const Row *previous = row_at(state, state->read - 1);
	Row *row = row_at(state, state->read);

	if ((state->at_end = TupIsNull(input)))
		return;
	slot_getallattrs(input);
	ExecClearTuple(row->slot);
	for (int i = 0; i < state->inputs; i++)
	{
		row->slot->tts_values[i] = input->tts_values[i];
		row->slot->tts_isnull[i] = input->tts_isnull[i];
	}
	ExecStoreVirtualTuple(row->slot);
	if (state->has_pointers)
	{
		memset(row->slot->tts_isnull + state->inputs, true, list_length(state->offsets));
		ExecMaterializeSlot(row->slot);
	}
	row->partition =
		previous->partition +
		(state->read > 0 && !in_same_partition(state, previous->slot, row->slot, context));
	state->read++;
}

static TupleTableSlot *
next(CustomScanState *node)
{
	LagState *state = (LagState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;
	const Row *row = row_at(state, state->current);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(context);
	while (!state->at_end && state->read <= state->current + state->ahead)
		read_row(state, context);
	if (state->current == state->read)
		return NULL;
	foreach(cell, state->offsets)
	{
		int i = foreach_current_index(cell);
		int64 other = state->current + lfirst_int(cell);
		bool exists =
			other >= 0 && other < state->read && row_at(state, other)->partition == row->partition;

		context->ecxt_scantuple = exists ? row_at(state, other)->slot : row->slot;
		row->slot->tts_values[state->inputs + i] =
			ExecEvalExprSwitchContext(list_nth(state->expressions, 2 * i + !exists), context,
									  &row->slot->tts_isnull[state->inputs + i]);
	}
	state->current++;
	context->ecxt_scantuple = row->slot;
	return node->ss.ps.ps_ProjInfo != NULL ? ExecProject(node->ss.ps.ps_ProjInfo) : row->slot;
}

static void
rescan(CustomScanState *node)
{
	LagState *state = (LagState *) node;

	state->current = state->read = 0;
	state->at_end = false;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = CED_LAG_NODE,
											  .BeginCustomScan = begin,
											  .ExecCustomScan = next,
											  .EndCustomScan = end,
											  .ReScanCustomScan = rescan};
	LagState *state = palloc0(sizeof(LagState));

	NodeSetTag(state, T_CustomScanState);
	state->base.methods = &methods;
	return (Node *) state;
}

void
ced_lag_init(void)
{
	static const CustomScanMethods methods = {.CustomName = CED_LAG_NODE,
											  .CreateCustomScanState = create_state};

	RegisterCustomScanMethods(&methods);
}
