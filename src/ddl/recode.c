/*
 * recode.c
 *		Replaces each segment of a table by one with its live rows in the new form.
 *
 * The rows keep their segments' bounds, so merges and retention go on as before.  Rollups
 * are told only of a renamed label: their views keep the columns that they read
 * from changing type, but a query can make text of a label.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "rewrite/rewriteHandler.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ddl/alter.h"
#include "ddl/recode.h"
#include "store/fill.h"
#include "store/heat.h"
#include "store/rewrite.h"
#include "store/row_reader.h"
#include "store/segments.h"
#include "write/rollup_changes.h"
#include "write/rows.h"

struct CedRecoding
{
	CedTable *old;
	TupleDesc old_desc;
	Expr **exprs; /* by attribute; NULL where the value stays */

	CedRenaming renaming;
	const Bitmapset *renamed; /* the columns that are made of its type */
};

typedef struct Pass
{
	CedTable *table;
	ExprContext *context; /* whose scan tuple is the old row */
	ExprState **exprs;
	TupleTableSlot *row;
	MemoryContext batch_context;
} Pass;

CedRecoding *
ced_recoding_begin(Relation rel)
{
	CedRecoding *recoding = palloc0(sizeof(CedRecoding));

	recoding->old = ced_table_describe(rel);
	recoding->old_desc = CreateTupleDescCopy(RelationGetDescr(rel));
	recoding->exprs = palloc0(recoding->old_desc->natts * sizeof(Expr *));
	ced_fill_load(recoding->old);
	return recoding;
}

void
ced_recoding_compute(CedRecoding *recoding, AttrNumber attnum, Expr *expr)
{
	Assert(attnum > 0 && attnum <= recoding->old_desc->natts);
	recoding->exprs[attnum - 1] = expr;
}

void
ced_recoding_rename(CedRecoding *recoding, CedRenaming renaming, const Bitmapset *attnums)
{
	recoding->renaming = renaming;
	recoding->renamed = attnums;
	for (int i = 0; i < recoding->old->ncolumns; i++)
		recoding->old->columns[i].codec.renaming = &recoding->renaming;
}

/* A column that the same statement adds gets its default, unless it is generated. */
static Expr *
new_value(const CedRecoding *recoding, Relation rel, int place)
{
	const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(rel), place);

	if (place < recoding->old_desc->natts)
		return recoding->exprs[place];
	return column->attgenerated ? NULL : (Expr *) build_column_default(rel, place + 1);
}

static void
compute_row(Pass *pass)
{
	const TupleTableSlot *old = pass->context->ecxt_scantuple;
	TupleTableSlot *row = ExecClearTuple(pass->row);

	for (int i = 0; i < pass->table->ncolumns; i++)
	{
		int place = pass->table->columns[i].attnum - 1;
		const FormData_pg_attribute *column = TupleDescAttr(row->tts_tupleDescriptor, place);

		if (pass->exprs[place] != NULL)
		{
			row->tts_values[place] =
				ExecEvalExpr(pass->exprs[place], pass->context, &row->tts_isnull[place]);
			if (row->tts_isnull[place] &&
				ced_has_valid_not_null(RelationGetDescr(pass->table->rel), place))
				ced_alter_report_nulls(pass->table->rel, column);
		}
		else if (place < old->tts_tupleDescriptor->natts)
		{
			row->tts_values[place] = old->tts_values[place];
			row->tts_isnull[place] = old->tts_isnull[place];
		}
	}
	ced_row_check(pass->table, ExecStoreVirtualTuple(row));
}

static void
store_batch(const Pass *pass, const CedBatch *batch, const CedSegmentInfo *source)
{
	CedSegmentInfo *segment = ced_store_batch(pass->table, batch, source->file_xid != 0, NULL);
	CedHeat heat = ced_heat_get(&source->id);

	segment->full |= source->full && batch->nrows == source->nrows;
	ced_manifest_add(pass->table->relid, segment, segment->bytes, GetCurrentCommandId(true));
	if (heat.scans > 0)
		ced_heat_add(&segment->id, heat.scans);
	MemoryContextReset(pass->batch_context);
}

/* A batch ends with its source.  The current context is that of one row. */
static void
recode_rows(Pass *pass, CedTableReader *rows)
{
	const CedSegmentInfo *source = NULL;
	CedBatch *batch = NULL;

	while (ced_table_reader_next(rows, pass->context->ecxt_scantuple))
	{
		if (batch == NULL || ced_batch_full(batch) || source != rows->segment)
		{
			MemoryContextSwitchTo(pass->batch_context);
			if (batch != NULL)
				store_batch(pass, batch, source);
			batch = ced_store_new_batch(pass->table);
			source = rows->segment;
			MemoryContextSwitchTo(pass->context->ecxt_per_tuple_memory);
		}
		ced_batch_reserve(batch, 1);
		compute_row(pass);
		ced_row_set(pass->table, pass->row, batch);
		batch->nrows++;
		ResetExprContext(pass->context);
	}
	if (batch != NULL)
		store_batch(pass, batch, source);
}

void
ced_recoding_finish(CedRecoding *recoding, Relation rel, bool heap_rewrites)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	TupleDesc desc = RelationGetDescr(rel);
	Pass pass = {.table = ced_table_describe(rel)};
	CedTableReader rows;

	/* A dropped column keeps its place, so the old row's places are the new row's too. */
	Assert(recoding->old->relid == pass.table->relid && desc->natts >= recoding->old_desc->natts);
	recoding->old->rel = rel;
	CommandCounterIncrement();
	rows = ced_table_reader_begin(recoding->old, GetLatestSnapshot());
	pass.batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "ced batch", ALLOCSET_DEFAULT_SIZES);
	pass.context = GetPerTupleExprContext(estate);
	pass.context->ecxt_scantuple =
		ExecInitExtraTupleSlot(estate, recoding->old_desc, &TTSOpsVirtual);
	pass.row = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(estate, desc, &TTSOpsVirtual));
	pass.exprs = palloc0(desc->natts * sizeof(ExprState *));

	CheckTableForSerializableConflictIn(rel);
	ced_manifest_remove_all(pass.table->relid, false);
	for (int i = 0; i < pass.table->ncolumns; i++)
	{
		AttrNumber attnum = pass.table->columns[i].attnum;

		pass.exprs[attnum - 1] = ExecPrepareExpr(new_value(recoding, rel, attnum - 1), estate);
		if (pass.exprs[attnum - 1] != NULL || bms_is_member(attnum, recoding->renamed))
			ced_fill_remove(pass.table->relid, attnum);
	}
	if (rows.list->count > 0)
		ced_rewrite_note(pass.table->relid, CED_REWRITE_STORED);
	else
		ced_rewrite_note(pass.table->relid, heap_rewrites ? CED_REWRITE_EMPTY : CED_REWRITE_UNFIT);
	if (recoding->renamed != NULL)
		ced_changes_note_all(pass.table, rows.list);

	MemoryContextSwitchTo(pass.context->ecxt_per_tuple_memory);
	recode_rows(&pass, &rows);
	MemoryContextSwitchTo(caller);
	ced_table_changed(pass.table);
	ced_table_reader_end(&rows);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
	CommandCounterIncrement();
}
