/*
 * upsert.c
 *		Runs DO NOTHING and DO UPDATE, with the expressions that core has prepared.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "utils/memutils.h"

#include "compat.h"
#include "fdw/upsert.h"
#include "write/rows.h"
#include "write/unique.h"

struct CedUpsert
{
	ModifyTableState *statement;
	ResultRelInfo *result;
	CedWriter *writer;
	CedUnique *unique;
	bool updates;
	bool has_insert_triggers;
};

static void
warn_of_duplicates(Relation rel)
{
	static List *warned = NIL;
	MemoryContext caller;

	if (list_member_oid(warned, RelationGetRelid(rel)))
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	warned = lappend_oid(warned, RelationGetRelid(rel));
	MemoryContextSwitchTo(caller);
	ereport(WARNING,
			errmsg("table \"%s\" has no key, so ON CONFLICT DO NOTHING keeps duplicates",
				   RelationGetRelationName(rel)),
			errhint("Give the table the option duplicates 'ignore'."));
}

CedUpsert *
ced_upsert_begin(ModifyTableState *statement, ResultRelInfo *result, CedWriter *writer)
{
	const ModifyTable *plan = (ModifyTable *) statement->ps.plan;
	MemoryContext caller;
	CedUpsert *upsert;

	if (plan == NULL || plan->onConflictAction == ONCONFLICT_NONE)
		return NULL;
	if (ced_unique_get(writer) == NULL)
	{
		if (plan->onConflictAction == ONCONFLICT_UPDATE)
			ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					errmsg("table \"%s\" has no key",
						   RelationGetRelationName(result->ri_RelationDesc)));
		warn_of_duplicates(result->ri_RelationDesc);
		return NULL;
	}
	caller = MemoryContextSwitchTo(statement->ps.state->es_query_cxt);
	upsert = palloc(sizeof(CedUpsert));
	*upsert = (CedUpsert){.statement = statement,
						  .result = result,
						  .writer = writer,
						  .unique = ced_unique_get(writer),
						  .updates = plan->onConflictAction == ONCONFLICT_UPDATE,
						  .has_insert_triggers = result->ri_TrigDesc != NULL &&
												 result->ri_TrigDesc->trig_insert_after_row};
	MemoryContextSwitchTo(caller);
	return upsert;
}

/* Core takes each row that we return for inserted.  The descriptor is the statement's own copy. */
static TupleTableSlot *
report(const CedUpsert *upsert, TupleTableSlot *slot, bool inserted)
{
	if (upsert->has_insert_triggers)
		upsert->result->ri_TrigDesc->trig_insert_after_row = inserted;
	return slot;
}

/* The new row, after BEFORE triggers and checks; NULL if the old one is to stay. */
static TupleTableSlot *
compute_update(const CedUpsert *upsert, TupleTableSlot *excluded, HeapTuple *old)
{
	ResultRelInfo *result = upsert->result;
	EState *estate = upsert->statement->ps.state;
	ExprContext *context = upsert->statement->ps.ps_ExprContext;
	const OnConflictSetState *clause = result->ri_onConflict;
	const TupleConstr *constraints = result->ri_RelationDesc->rd_att->constr;
	TupleTableSlot *slot;

	/* Not even the WHERE clause may see a row that the statement's view hides. */
	if (result->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(CED_WCO_VIEW_CONFLICT_CHECK, result, clause->oc_Existing, estate);
	context->ecxt_scantuple = clause->oc_Existing;
	context->ecxt_innertuple = excluded;
	context->ecxt_outertuple = NULL;
	if (!ExecQual(clause->oc_WhereClause, context))
	{
		InstrCountFiltered1(&upsert->statement->ps, 1);
		return NULL;
	}
	if (result->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_RLS_CONFLICT_CHECK, result, clause->oc_Existing, estate);
	slot = ExecProject(clause->oc_ProjInfo);
	ExecMaterializeSlot(slot);
	slot->tts_tableOid = RelationGetRelid(result->ri_RelationDesc);

	*old = result->ri_TrigDesc != NULL ? ExecCopySlotHeapTuple(clause->oc_Existing) : NULL;
	if (*old != NULL && result->ri_TrigDesc->trig_update_before_row &&
		!ced_before_update_triggers(estate, &upsert->statement->mt_epqstate, result, *old, slot))
		return NULL;
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(result, estate, slot, CMD_UPDATE);
	if (result->ri_RelationDesc->rd_rel->relispartition &&
		!ExecPartitionCheck(result, slot, estate, false))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("invalid ON UPDATE specification"),
				errdetail("The new row would belong in another partition."));
	if (result->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_RLS_UPDATE_CHECK, result, slot, estate);
	if (constraints != NULL)
		ExecConstraints(result, slot, estate);
	return slot;
}

static TupleTableSlot *
update_row(CedUpsert *upsert, const CedHolder *holder, TupleTableSlot *excluded)
{
	ResultRelInfo *result = upsert->result;
	CedTable *table = ced_writer_table(upsert->writer);
	uint32 row = holder->stored.row;
	const CedBatch *page;
	TupleTableSlot *slot;
	HeapTuple old;

	if (holder->is_new || ced_unique_has_updated(upsert->writer, holder->trail.now))
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("ON CONFLICT DO UPDATE command cannot affect row a second time"),
				errhint("Give each key at most once in a statement."));
	if (ced_returns_old_row(result))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("ON CONFLICT DO UPDATE cannot return the old row of a ced_fdw table"));
	page = ced_key_index_page(holder->stored.index, row);
	ced_row_get(table, page, row % CED_PAGE_ROWS, result->ri_onConflict->oc_Existing);
	slot = compute_update(upsert, excluded, &old);
	if (slot == NULL)
		return NULL;
	ced_row_check(table, slot);

	/* A cursor that locks rows has to find this one updated, even to what it was. */
	if (ced_row_is_same(table, slot, page, row % CED_PAGE_ROWS) &&
		ced_writer_is_alone(upsert->writer))
		ced_unique_leave_unchanged(upsert->unique, holder->trail.now);
	else
		ced_unique_update(upsert->writer, &holder->trail, slot, CED_DUPLICATES_ERROR);
	if (old != NULL)
		ExecARUpdateTriggers(upsert->statement->ps.state, result, NULL, NULL, NULL, old, slot, NIL,
							 NULL, false);
	return report(upsert, slot, false);
}

TupleTableSlot *
ced_upsert_row(CedUpsert *upsert, TupleTableSlot *slot)
{
	CedHolder holder;

	do
		holder = ced_unique_find(upsert->unique, slot);
	while (upsert->updates && holder.exists && !holder.is_new &&
		   !ced_unique_lock(upsert->unique, &holder));
	if (!holder.exists)
	{
		ced_unique_add(upsert->unique, slot);
		return report(upsert, slot, true);
	}
	InstrCountTuples2(&upsert->statement->ps, 1);
	if (upsert->updates)
		return update_row(upsert, &holder, slot);
	ced_unique_check_visible(upsert->unique, &holder);
	return NULL;
}
