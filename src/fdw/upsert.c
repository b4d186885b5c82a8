/*
 * upsert.c
 *		What a statement does with a row whose key is taken.
 *
 * DO NOTHING and DO UPDATE run with the expressions that core has prepared.  Without them, a
 * statement may replace a row only where it could have updated it unseen.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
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
	if (ced_row_find_difference(table, slot, page, row % CED_PAGE_ROWS) < 0 &&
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

/* Option duplicates 'replace' */

static bool
writes_to_view(const CedPermission *asked)
{
	return (asked->requiredPerms & (ACL_INSERT | ACL_UPDATE)) != 0 &&
		   get_rel_relkind(asked->relid) == RELKIND_VIEW;
}

/* Whether row security, or a view with a check option or a barrier, may hide the stored row */
static bool
may_hide_rows(const EState *estate, const ResultRelInfo *result)
{
	bool hides = result->ri_WithCheckOptions != NIL;
	ListCell *cell;

	foreach(cell, ced_permissions(estate))
	{
		const CedPermission *asked = lfirst(cell);

		if (writes_to_view(asked))
		{
			Relation view = table_open(asked->relid, NoLock);

			hides |= RelationIsSecurityView(view);
			table_close(view, NoLock);
		}
	}
	return hides;
}

static bool
has_change_triggers(const ResultRelInfo *result)
{
	for (int i = 0; result->ri_TrigDesc != NULL && i < result->ri_TrigDesc->numtriggers; i++)
	{
		const Trigger *trigger = &result->ri_TrigDesc->triggers[i];

		if (trigger->tgenabled != TRIGGER_DISABLED &&
			(TRIGGER_FOR_UPDATE(trigger->tgtype) || TRIGGER_FOR_DELETE(trigger->tgtype)))
			return true;
	}
	return false;
}

/* The statement may reach its table through views, each of which is checked for another role. */
static bool
may_update(const EState *estate, Oid relid)
{
	ListCell *cell;

	foreach(cell, ced_permissions(estate))
	{
		const CedPermission *asked = lfirst(cell);
		Oid role = OidIsValid(asked->checkAsUser) ? asked->checkAsUser : GetUserId();

		if (((asked->relid == relid && (asked->requiredPerms & (ACL_INSERT | ACL_UPDATE)) != 0) ||
			 writes_to_view(asked)) &&
			pg_class_aclcheck(asked->relid, role, ACL_UPDATE) != ACLCHECK_OK &&
			pg_attribute_aclcheck_all(asked->relid, role, ACL_UPDATE, ACLMASK_ALL) != ACLCHECK_OK)
			return false;
	}
	return true;
}

CedDuplicates
ced_choose_duplicates(EState *estate, ResultRelInfo *result, CedWriter *writer)
{
	const ResultRelInfo *named =
		result->ri_RootResultRelInfo != NULL ? result->ri_RootResultRelInfo : result;
	CedDuplicates duplicates = ced_writer_table(writer)->options.duplicates;

	if (duplicates != CED_DUPLICATES_REPLACE)
		return duplicates;

	/* The stored row may be hidden, and then it must not show whether it is equal either. */
	if (may_hide_rows(estate, result))
		return CED_DUPLICATES_ERROR;
	if (!may_update(estate, RelationGetRelid(named->ri_RelationDesc)))
		ced_unique_forbid_replacing(
			ced_unique_get(writer),
			"To replace a row by a different one, a role needs the UPDATE privilege on the table.");
	else if (has_change_triggers(result) || has_change_triggers(named))
		ced_unique_forbid_replacing(
			ced_unique_get(writer),
			"Replacing the row would bypass the table's UPDATE or DELETE triggers. Use INSERT ... ON CONFLICT DO UPDATE.");
	return duplicates;
}
