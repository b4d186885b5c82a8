/*
 * modify.c
 *		INSERT, COPY, UPDATE and DELETE, a row at a time; and TRUNCATE.
 *
 * For a foreign table core checks neither constraints, nor partition bounds, nor
 * a parent's row security policies, so that is done here.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "storage/predicate.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "fdw/executor.h"
#include "fdw/upsert.h"
#include "plan/paths.h"
#include "server/catalog.h"
#include "store/followers.h"
#include "store/keeper.h"
#include "upkeep/compact.h"

typedef struct Modify
{
	CedWriter *writer;
	ModifyTableState *statement;
	CedUpsert *upsert; /* for ON CONFLICT */
	bool has_key;

	/* In the plan's output */
	AttrNumber row_id;
	AttrNumber old_row;
} Modify;

static void
add_update_targets(PlannerInfo *root, Index rtindex, RangeTblEntry *rte, Relation rel)
{
	add_row_identity_var(
		root, makeVar((int) rtindex, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0),
		rtindex, "ctid");

	/* Core asks for this itself in an UPDATE, or if there are row triggers. */
	if (root->parse->commandType == CMD_DELETE && root->parse->returningList != NIL)
		add_row_identity_var(
			root, makeVar((int) rtindex, InvalidAttrNumber, RECORDOID, -1, InvalidOid, 0), rtindex,
			"wholerow");
}

/* The scan lets ctid through for the sake of ModifyTable, but the statement may not use it. */
static List *
plan_modify(PlannerInfo *root, ModifyTable *plan, Index rtindex, int subplan)
{
	const Query *query = root->parse;
	List *written = list_make2(query->returningList, query->jointree);
	Bitmapset *attributes = NULL;
	ListCell *cell;

	foreach(cell, query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			written = lappend(written, lfirst(cell));
	pull_varattnos((Node *) written, query->resultRelation, &attributes);
	ced_refuse_system_columns(planner_rt_fetch(rtindex, root)->relid, attributes, false);
	return NIL;
}

/* Under row security, the row to be replaced may be one that the user has no right to. */
static CedDuplicates
choose_duplicates(const ResultRelInfo *result)
{
	const CedTable *table = ced_writer_table(((Modify *) result->ri_FdwState)->writer);
	ListCell *cell;

	foreach(cell, result->ri_WithCheckOptions)
		if (lfirst_node(WithCheckOption, cell)->kind != WCO_VIEW_CHECK &&
			table->options.duplicates == CED_DUPLICATES_REPLACE)
			return CED_DUPLICATES_ERROR;
	return table->options.duplicates;
}

/* An UPDATE may move rows into a partition that it is also updating, and so come here twice. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *result)
{
	EState *estate = state->ps.state;
	Modify *modify;

	if (result->ri_FdwState != NULL)
		return;
	modify = result->ri_FdwState = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Modify));
	modify->statement = state;

	/* COPY has no plan, and leaves the command id unset. */
	modify->writer =
		ced_writer_get(result->ri_RelationDesc, estate->es_query_cxt,
					   state->ps.plan != NULL ? estate->es_output_cid : GetCurrentCommandId(true));
	modify->has_key = ced_writer_table(modify->writer)->options.duplicates != CED_DUPLICATES_KEEP;
	modify->upsert = ced_upsert_begin(state, result, modify->writer);
	ced_writer_state(modify->writer)->copies =
		state->ps.plan == NULL &&
		(result->ri_TrigDesc == NULL || !result->ri_TrigDesc->trig_insert_before_row);
}

/* The planner has not seen the partitions to which rows are routed. */
static void
begin_routing(ModifyTableState *state, ResultRelInfo *result)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	Bitmapset *attributes = NULL;

	if (plan != NULL && plan->returningLists != NIL)
		pull_varattnos(linitial(plan->returningLists), linitial_int(plan->resultRelations),
					   &attributes);
	ced_refuse_system_columns(RelationGetRelid(result->ri_RelationDesc), attributes, false);
	begin_insert(state, result);
}

static void
begin_modify(ModifyTableState *state, ResultRelInfo *result, List *private, int subplan, int eflags)
{
	List *tlist = outerPlan(state->ps.plan)->targetlist;
	Modify *modify;

	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	begin_insert(state, result);
	modify = result->ri_FdwState;
	modify->row_id = ExecFindJunkAttributeInTlist(tlist, "ctid");
	modify->old_row = ExecFindJunkAttributeInTlist(tlist, "wholerow");
}

static void
end_modify(EState *estate, ResultRelInfo *result)
{
	const Modify *modify = result->ri_FdwState;
	const CedWriterState *state;

	if (modify == NULL)
		return;
	state = ced_writer_state(modify->writer);
	ced_writer_finish(modify->writer);
	ced_keeper_end(state->keeper);
	if (state->scans || state->keeper != NULL)
		ced_compact_own(modify->writer);
}

/* In a MERGE only an action for a matched row, which must be an UPDATE, has a scan tuple. */
static WCOKind
policy_kind(const ModifyTableState *state)
{
	bool updates = state->operation == CMD_MERGE ? state->ps.ps_ExprContext->ecxt_scantuple != NULL
												 : state->operation == CMD_UPDATE;

	return updates ? WCO_RLS_UPDATE_CHECK : WCO_RLS_INSERT_CHECK;
}

/* A row without NULLs can only break a CHECK constraint. */
static bool
may_break_constraints(Relation rel, TupleTableSlot *slot)
{
	const TupleConstr *constraints = rel->rd_att->constr;

	if (constraints == NULL)
		return false;
	slot_getallattrs(slot);
	return constraints->num_check > 0 || memchr(slot->tts_isnull, true, slot->tts_nvalid) != NULL;
}

static void
check_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, bool routed)
{
	const Modify *modify = result->ri_FdwState;
	Relation rel = result->ri_RelationDesc;

	if (result->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(policy_kind(modify->statement), result, slot, estate);
	if (may_break_constraints(rel, slot))
		ExecConstraints(result, slot, estate);
	if (rel->rd_rel->relispartition && (!routed || result->ri_TrigDesc != NULL))
		ExecPartitionCheck(result, slot, estate, true);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = result->ri_FdwState;
	MemoryContext caller;

	check_row(estate, result, slot, result->ri_RootResultRelInfo != NULL);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	if (modify->upsert != NULL)
		slot = ced_upsert_row(modify->upsert, slot);
	else if (!modify->has_key)
		ced_writer_insert(modify->writer, slot);
	else if (!ced_keeper_insert(modify->writer, slot, choose_duplicates(result)))
		slot = NULL;
	MemoryContextSwitchTo(caller);
	return slot;
}

static void
find_old_row(const Modify *modify, TupleTableSlot *plan_slot, uint32 *number, uint32 *row)
{
	bool isnull;
	Datum id = ExecGetJunkAttribute(plan_slot, modify->row_id, &isnull);

	if (isnull)
		elog(ERROR, "ctid is NULL");
	ced_row_id_get((ItemPointer) DatumGetPointer(id), number, row);
}

static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = result->ri_FdwState;
	MemoryContext caller;
	uint32 number;
	uint32 row;
	bool updated;

	/* A join may present a row more than once. */
	find_old_row(modify, plan_slot, &number, &row);
	if (ced_keeper_has_updated(modify->writer, number, row))
		return NULL;
	if (result->ri_RelationDesc->rd_rel->relispartition && result->ri_RootResultRelInfo != NULL &&
		!ExecPartitionCheck(result, slot, estate, false))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row out of foreign partition \"%s\"",
					   RelationGetRelationName(result->ri_RelationDesc)),
				errhint("Delete the row with RETURNING, and insert the new one."));
	check_row(estate, result, slot, false);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	updated = ced_keeper_update(modify->writer, number, row, slot, choose_duplicates(result));
	MemoryContextSwitchTo(caller);
	return updated ? slot : NULL;
}

static TupleTableSlot *
delete_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = result->ri_FdwState;
	bool isnull = true;
	Datum old_row = 0;
	uint32 number;
	uint32 row;

	find_old_row(modify, plan_slot, &number, &row);
	if (!ced_writer_delete(modify->writer, number, row))
		return NULL;
	if (AttributeNumberIsValid(modify->old_row))
		old_row = ExecGetJunkAttribute(plan_slot, modify->old_row, &isnull);
	if (!isnull)
		ExecStoreHeapTupleDatum(old_row, slot);
	return slot;
}

static void
truncate_tables(List *rels, DropBehavior behavior, bool restart_sequences)
{
	ListCell *cell;

	foreach(cell, rels)
	{
		Relation rel = lfirst(cell);
		Oid relid = RelationGetRelid(rel);
		const CedTable *table = ced_table_describe(rel);

		/* What others have replaced since our snapshot, we could not hide from it. */
		if (IsolationUsesXactSnapshot() &&
			!ced_manifest_unchanged(ced_manifest_list(relid, GetTransactionSnapshot()),
									ced_manifest_list(relid, SnapshotSelf)))
			ced_raise_concurrent_update();
		CheckTableForSerializableConflictIn(rel);
		ced_table_check_own_rows(table);
		ced_table_changed(table);
		ced_followers_note_all(table, ced_manifest_list(relid, SnapshotSelf));
		ced_manifest_remove_all(relid, false);
	}
}

void
ced_modify_set_callbacks(FdwRoutine *routine)
{
	routine->AddForeignUpdateTargets = add_update_targets;
	routine->PlanForeignModify = plan_modify;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_routing;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignUpdate = update_row;
	routine->ExecForeignDelete = delete_row;
	routine->EndForeignModify = end_modify;
	routine->EndForeignInsert = end_modify;
	routine->ExecForeignTruncate = truncate_tables;
}
