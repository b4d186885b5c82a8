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
#include "utils/snapmgr.h"

#include "backup/publication.h"
#include "backup/restore.h"
#include "fdw/locking.h"
#include "fdw/modify.h"
#include "fdw/upsert.h"
#include "plan/paths.h"
#include "upkeep/compact.h"
#include "write/rollup_changes.h"
#include "write/unique.h"

typedef struct Modify
{
	CedTarget target; /* first; see locking.h */
	ModifyTableState *statement;
	CedUpsert *upsert; /* for ON CONFLICT */
	bool has_chosen;
	CedDuplicates duplicates;
	AttrNumber old_row; /* in the plan's output */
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

static List *
plan_modify(PlannerInfo *root, ModifyTable *plan, Index rtindex, int subplan)
{
	ced_refuse_named_system_columns(root->parse, root->parse->resultRelation,
									planner_rt_fetch(rtindex, root)->relid);
	return NIL;
}

/* An UPDATE may move rows into a partition that it is also updating, and so come here twice. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *result)
{
	EState *estate = state->ps.state;
	Modify *modify;

	if (result->ri_FdwState != NULL)
		return;
	ced_publication_check_write(result->ri_RelationDesc);
	modify = result->ri_FdwState = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Modify));
	modify->statement = state;

	/* COPY has no plan, and leaves the command id unset. */
	modify->target.writer =
		ced_writer_get(result->ri_RelationDesc, estate->es_query_cxt,
					   state->ps.plan != NULL ? estate->es_output_cid : GetCurrentCommandId(true));
	ced_writer_table(modify->target.writer)->copies_rows = ced_is_restoring();
	modify->upsert = ced_upsert_begin(state, result, modify->target.writer);
	ced_writer_state(modify->target.writer)->copies =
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
	modify->target.row_id = ExecFindJunkAttributeInTlist(tlist, "ctid");
	modify->old_row = ExecFindJunkAttributeInTlist(tlist, "wholerow");
	if (state->operation == CMD_UPDATE || state->operation == CMD_DELETE)
		ced_locking_watch(state, result);
}

static void
end_modify(EState *estate, ResultRelInfo *result)
{
	const Modify *modify = result->ri_FdwState;

	if (modify != NULL && ced_writer_end(modify->target.writer))
		ced_compact_own(modify->target.writer);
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

/* Core sets up row security only after it has begun the modification. */
static inline CedDuplicates
duplicates_of(EState *estate, ResultRelInfo *result)
{
	Modify *modify = result->ri_FdwState;

	if (unlikely(!modify->has_chosen))
		modify->duplicates = ced_choose_duplicates(estate, result, modify->target.writer);
	modify->has_chosen = true;
	return modify->duplicates;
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
	else if (duplicates_of(estate, result) == CED_DUPLICATES_KEEP)
		ced_writer_insert(modify->target.writer, slot);
	else if (!ced_unique_insert(modify->target.writer, slot, duplicates_of(estate, result)))
		slot = NULL;
	MemoryContextSwitchTo(caller);
	return slot;
}

static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = result->ri_FdwState;
	MemoryContext caller;
	bool updated;

	if (result->ri_RelationDesc->rd_rel->relispartition && result->ri_RootResultRelInfo != NULL &&
		!ExecPartitionCheck(result, slot, estate, false))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row out of foreign partition \"%s\"",
					   RelationGetRelationName(result->ri_RelationDesc)),
				errhint("Delete the row with RETURNING, and insert the new one."));
	check_row(estate, result, slot, false);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	updated = ced_unique_update(modify->target.writer, &modify->target.trail, slot,
								duplicates_of(estate, result));
	MemoryContextSwitchTo(caller);
	return updated ? slot : NULL;
}

static TupleTableSlot *
delete_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = result->ri_FdwState;
	bool isnull = true;
	Datum old_row = 0;

	ced_writer_delete_locked(modify->target.writer, &modify->target.trail);
	if (AttributeNumberIsValid(modify->old_row))
		old_row = ExecGetJunkAttribute(plan_slot, modify->old_row, &isnull);
	if (!isnull)
		ExecStoreHeapTupleDatum(old_row, slot);
	return slot;
}

/*
 * A serializable reader from before a merge does not notice who removes the merged segment.  But
 * it does pass every deletion that ends late enough.
 */
static void
show_truncation(Oid relid, const CedSegmentList *removed)
{
	const CedSegmentInfo *last;
	uint64 *rows;

	if (!IsolationIsSerializable() || removed->count == 0)
		return;
	last = &removed->items[removed->count - 1];
	rows = palloc0(CED_BITMAP_BYTES(last->nrows));
	ced_bit_set(rows, 0);
	ced_manifest_add_deletion(relid, last, rows, GetCurrentCommandId(true));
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
		const CedSegmentList *segments = ced_manifest_list(relid, SnapshotSelf);

		CheckTableForSerializableConflictIn(rel);
		ced_table_check_own_rows(table);
		ced_publication_check_write(rel);
		ced_table_changed(table);
		ced_changes_note_all(table, segments);
		ced_manifest_remove_all(relid, false);
		ced_manifest_hide_rest(relid);
		show_truncation(relid, segments);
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
