/*
 * locking.c
 *		Locks the rows that a plan has chosen, and has core check again those that were updated.
 *
 * For FOR UPDATE, core asks us to.  For UPDATE and DELETE it does not, and it fires BEFORE
 * triggers without asking.  So we step in between a ModifyTable and its subplan, and do there
 * what it does for a heap.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "fdw/locking.h"
#include "write/row_lock.h"
#include "write/unique.h"

/* Stands between one ModifyTable and its subplan. */
typedef struct Gate
{
	dlist_node link;
	MemoryContextCallback on_reset;
	ModifyTableState *statement;
	ExecForeignUpdate_function ours; /* tells our result relations from others */
	ExecProcNodeMtd next_row;		 /* the subplan's own; NULL until it has been replaced */
	ResultRelInfo *result;			 /* of the last row */
} Gate;

/* Of the statements now running in this process, the innermost first */
static dlist_head gates = DLIST_STATIC_INIT(gates);

static CedRowId
row_id_of(Datum tid)
{
	const uint32 pages = CED_MAX_SEGMENT_ROWS / CED_PAGE_ROWS;
	BlockNumber block = ItemPointerGetBlockNumber((ItemPointer) DatumGetPointer(tid));
	OffsetNumber offset = ItemPointerGetOffsetNumber((ItemPointer) DatumGetPointer(tid));

	return (CedRowId){block / pages, block % pages * CED_PAGE_ROWS + offset - 1};
}

/* A recheck runs in an executor state of its own. */
static EState *
statement_of(EState *estate)
{
	while (estate->es_epq_active != NULL)
		estate = estate->es_epq_active->parentestate;
	return estate;
}

CedWriter *
ced_locking_writer(EState *estate, Relation rel)
{
	return ced_writer_get_for_locks(rel, statement_of(estate)->es_query_cxt, estate->es_output_cid);
}

static void
fetch_row(EState *estate, CedWriter *writer, CedRowId id, Snapshot snapshot, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	ced_row_fetch(writer, id, snapshot, slot);
	ced_row_id_set(&slot->tts_tid, id);
	MemoryContextSwitchTo(caller);
}

/* UPDATE and DELETE */

static void
remove_gate(void *gate)
{
	dlist_delete(&((Gate *) gate)->link);
}

static Gate *
find_gate(const PlanState *statement, const PlanState *subplan)
{
	dlist_iter iter;

	dlist_foreach(iter, &gates)
	{
		Gate *gate = dlist_container(Gate, link, iter.cur);

		if (&gate->statement->ps == statement ||
			(subplan != NULL && outerPlanState(gate->statement) == subplan))
			return gate;
	}
	return NULL;
}

void
ced_locking_watch(ModifyTableState *statement, const ResultRelInfo *result)
{
	Gate *gate;

	if (find_gate(&statement->ps, NULL) != NULL)
		return;
	gate = palloc(sizeof(Gate));
	*gate = (Gate){.on_reset = {.func = remove_gate, .arg = gate},
				   .statement = statement,
				   .ours = result->ri_FdwRoutine->ExecForeignUpdate,
				   .result = statement->resultRelInfo};
	dlist_push_head(&gates, &gate->link);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &gate->on_reset);
}

static Datum
junk_value(TupleTableSlot *slot, AttrNumber column)
{
	bool isnull;
	Datum value = ExecGetJunkAttribute(slot, column, &isnull);

	if (isnull)
		elog(ERROR, "the identity of a row is NULL");
	return value;
}

/* NULL if the row is for a table of another kind. */
static CedTarget *
target_of(Gate *gate, TupleTableSlot *slot)
{
	if (AttributeNumberIsValid(gate->statement->mt_resultOidAttno))
	{
		Oid relid = DatumGetObjectId(junk_value(slot, gate->statement->mt_resultOidAttno));

		if (relid != RelationGetRelid(gate->result->ri_RelationDesc))
			gate->result = ExecLookupResultRelByOid(gate->statement, relid, false, false);
	}
	return gate->result->ri_FdwRoutine != NULL &&
				   gate->result->ri_FdwRoutine->ExecForeignUpdate == gate->ours
			   ? gate->result->ri_FdwState
			   : NULL;
}

/* The subplan's row as it would be with the newest version, or NULL if that does not qualify. */
static TupleTableSlot *
recheck(const Gate *gate, const CedTarget *target, TupleTableSlot *slot)
{
	EPQState *epq = &gate->statement->mt_epqstate;
	Relation rel = gate->result->ri_RelationDesc;
	TupleTableSlot *version = EvalPlanQualSlot(epq, rel, gate->result->ri_RangeTableIndex);

	fetch_row(gate->statement->ps.state, target->writer, target->trail.now, NULL, version);
	EvalPlanQualSetSlot(epq, slot);
	return EvalPlanQual(epq, rel, gate->result->ri_RangeTableIndex, version);
}

static TupleTableSlot *
next_locked_row(PlanState *subplan)
{
	Gate *gate = find_gate(NULL, subplan);
	EState *estate = subplan->state;

	for (;;)
	{
		TupleTableSlot *slot = gate->next_row(subplan);
		CedTarget *target = !TupIsNull(slot) ? target_of(gate, slot) : NULL;
		CedRowState state;

		if (target == NULL)
		{
			/* Core may have to wait for this row. */
			if (!TupIsNull(slot))
				ced_writers_yield(estate->es_query_cxt);
			return slot;
		}
		target->trail.seen = row_id_of(junk_value(slot, target->row_id));
		state = ced_row_lock_to_change(target->writer, &target->trail);

		/* A join may present a row more than once. */
		if (state == CED_ROW_DELETED ||
			(gate->statement->operation == CMD_UPDATE
				 ? ced_unique_has_updated(target->writer, target->trail.now)
				 : state == CED_ROW_MARKED))
			continue;
		if (target->trail.updated)
			slot = recheck(gate, target, slot);
		if (!TupIsNull(slot))
			return slot;
		ResetPerTupleExprContext(estate);
	}
}

/* A ModifyTable calls us before it has a subplan, so that is dealt with afterwards. */
void
ced_locking_started(const EState *estate)
{
	dlist_iter iter;

	dlist_foreach(iter, &gates)
	{
		Gate *gate = dlist_container(Gate, link, iter.cur);

		if (gate->statement->ps.state != estate)
			continue;
		gate->next_row = outerPlanState(gate->statement)->ExecProcNodeReal;
		ExecSetExecProcNode(outerPlanState(gate->statement), next_locked_row);
	}
}

/* FOR UPDATE and FOR SHARE */

/* What one of a statement's locking clauses has to mind of the others */
typedef struct Company
{
	bool may_recheck; /* another table's row may have been updated, and then ours is needed too */
	bool may_wait;	  /* for a row that is not ours */
} Company;

/* Whether a parent of "child", or one further up, has a column of "rel" at another place */
static bool
differs_from_parents(Relation rel, Oid child)
{
	Relation inherits = table_open(InheritsRelationId, AccessShareLock);
	bool differs = false;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(child));
	scan = systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while (!differs && (tuple = systable_getnext(scan)) != NULL)
	{
		Oid parent = ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent;

		for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
		{
			AttrNumber there = get_attnum(parent, NameStr(TupleDescAttr(rel->rd_att, i)->attname));

			differs |= there != InvalidAttrNumber && there != i + 1;
		}
		differs = differs || differs_from_parents(rel, parent);
	}
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	return differs;
}

/*
 * A recheck needs the rows that were only read too.  Core copies them in the shape of the parent
 * that the query names, and takes that for the child's.  Where it is not, we fetch them again.
 */
static RowMarkType
choose_mark(RangeTblEntry *entry, LockClauseStrength strength)
{
	if (strength == LCS_NONE)
	{
		Relation rel = table_open(entry->relid, NoLock);
		bool differs = differs_from_parents(rel, entry->relid);

		table_close(rel, NoLock);
		return differs ? ROW_MARK_REFERENCE : ROW_MARK_COPY;
	}
	return strength >= LCS_FORNOKEYUPDATE ? ROW_MARK_EXCLUSIVE : ROW_MARK_SHARE;
}

static const Company *
company_of(const EState *estate, ExecRowMark *mark)
{
	Company *company = mark->ermExtra;
	ListCell *cell;

	if (company != NULL)
		return company;
	company = mark->ermExtra = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Company));
	for (Index i = 0; i < estate->es_range_table_size; i++)
	{
		const ExecRowMark *other = estate->es_rowmarks[i];

		if (other == NULL || !RowMarkRequiresRowShareLock(other->markType))
			continue;
		company->may_recheck |= other->prti != mark->prti;
		company->may_wait |= !ced_is_our_table(other->relid);
	}
	foreach(cell, estate->es_plannedstmt->resultRelations)
		company->may_wait |=
			!ced_is_our_table(exec_rt_fetch(lfirst_int(cell), unconstify(EState *, estate))->relid);
	return company;
}

static void
lock_row(EState *estate, ExecRowMark *mark, Datum tid, TupleTableSlot *slot, bool *updated)
{
	const Company *company = company_of(statement_of(estate), mark);
	CedWriter *writer = ced_locking_writer(estate, mark->relation);
	CedRowTrail trail = {.seen = row_id_of(tid)};

	ExecClearTuple(slot);
	if (mark->markType == ROW_MARK_REFERENCE)
	{
		fetch_row(estate, writer, trail.seen, estate->es_snapshot, slot);
		return;
	}
	if (ced_row_lock(writer, &trail, mark->markType == ROW_MARK_SHARE ? CED_SHARED : CED_EXCLUSIVE,
					 mark->waitPolicy) == CED_ROW_FREE)
	{
		*updated = trail.updated;
		if (trail.updated || company->may_recheck)
			fetch_row(estate, writer, trail.now, NULL, slot);
		else
			ExecStoreAllNullTuple(slot);
	}
	if (company->may_wait)
		ced_writers_yield(statement_of(estate)->es_query_cxt);
}

void
ced_locking_set_callbacks(FdwRoutine *routine)
{
	routine->GetForeignRowMarkType = choose_mark;
	routine->RefetchForeignRow = lock_row;
}
