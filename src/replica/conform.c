/*
 * conform.c
 *		Compares a table's definition with its archive's description.
 *
 * Rows are read only for a condition that the description lacks, so a table that is declared
 * like the archived one downloads nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/string.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "ddl/alter.h"
#include "replica/conform.h"
#include "rollup/portable.h"
#include "store/fill.h"
#include "times/times.h"
#include "upkeep/declaration.h"

struct CedRowCheck
{
	const CedTable *table;
	const CedReplica *target;
	EState *estate;
	List *texts;
	List *states;
};

/* Who was running, and with which settings */
typedef struct Caller
{
	Oid user;
	int security;
	int settings;
} Caller;

void
ced_refuse_recovery(const CedReplica *target, int sqlstate, const char *reason, const char *hint)
{
	ced_refusal_raise((CedRefusal){sqlstate, reason, hint}, "recover", target);
	pg_unreachable();
}

int64
ced_conform_expiry(const CedTable *table, const Interval *retention)
{
	return retention != NULL ? ced_time_at(table, ced_instant_ago(retention)) : PG_INT64_MIN;
}

static void
check_columns(CedTable *table, const CedReplica *target, const Ced__Description *archived,
			  const int16 *map)
{
	for (size_t i = 0; i < archived->n_columns; i++)
	{
		const Ced__ArchiveColumn *theirs = archived->columns[i];
		int column = ced_table_find_column(table, map[theirs->attnum]);

		if (column < 0)
			ced_refuse_recovery(target, ERRCODE_UNDEFINED_COLUMN,
								psprintf("the table lacks the archive's column %s %s",
										 quote_identifier(theirs->name),
										 ced_description_type_name(theirs)),
								"Add that column, or rename the one that it used to be.");
		ced_description_check_type(table, column, theirs, target->ref->path);
	}
	ced_description_check_time(table, archived, target->ref->path);
}

/* A table may keep the values of a stored column without its expression. */
static void
check_generated(const CedReplica *target, const Ced__ArchiveColumn *own,
				const Ced__Description *archived, const int16 *map)
{
	const char *theirs = "";

	for (size_t i = 0; i < archived->n_columns; i++)
		if ((uint32) map[archived->columns[i]->attnum] == own->attnum)
			theirs =
				archived->n_declarations > 0 ? archived->columns[i]->generated : own->generated;
	if (own->generated[0] != '\0' ? strcmp(own->generated, theirs) != 0
								  : pg_str_endswith(theirs, "VIRTUAL"))
		ced_refuse_recovery(
			target, ERRCODE_INVALID_TABLE_DEFINITION,
			psprintf("column %s is not generated in the same way in the archive",
					 quote_identifier(own->name)),
			"Recover into a table that is declared like the archived one. If this table is to replace the archive, run ced.drop_archive() on the cloud.");
}

static void
check_key(const CedReplica *target, const Ced__Description *own, const Ced__Description *archived,
		  const int16 *map)
{
	size_t shared = 0;

	for (size_t i = 0; i < archived->n_key; i++)
		for (size_t j = 0; j < own->n_key; j++)
			shared += archived->key[i] <= CED_MAX_COLUMNS &&
					  (uint32) map[archived->key[i]] == own->key[j];
	if (own->n_key > 0 && (archived->n_key == 0 || shared < archived->n_key))
		ced_refuse_recovery(target, ERRCODE_INVALID_TABLE_DEFINITION,
							"the table has a key that the archive's rows need not keep to",
							"Recover without option \"duplicates\", and set it afterwards.");
}

/* Options in which only this one is set, as the archive has it. */
static CedTableOptions
archived_option(const Ced__Description *archived, char *name)
{
	const char *value = ced_description_option(archived, name);

	return ced_table_parse_options(
		value != NULL ? list_make1(makeDefElem(name, (Node *) makeString(pstrdup(value)), -1))
					  : NIL);
}

static void
check_times(const CedTable *table, const CedReplica *target, const CedSegmentSet *archive)
{
	const Ced__Description *archived = archive->description;
	int64 ticks = archived_option(archived, "time_unit").ticks_per_second;
	int64 expired = ced_conform_expiry(table, table->options.retention);

	if (ticks != 0 && ticks != table->options.ticks_per_second)
		ced_refuse_recovery(
			target, ERRCODE_INVALID_TABLE_DEFINITION,
			psprintf("the archive has time_unit %s, and the table does not",
					 quote_literal_cstr(ced_description_option(archived, "time_unit"))),
			"Give the table that option.");
	if (expired == PG_INT64_MIN || archived->n_declarations == 0 ||
		expired <= ced_conform_expiry(table, archived_option(archived, "retention").retention))
		return;
	ced_foreach_segment(segment, &archive->segments)
		if (segment->ndeleted != CED_LOOSE && segment->min_time < expired)
			ced_refuse_recovery(
				target, ERRCODE_INVALID_TABLE_DEFINITION,
				"the table's retention would remove rows that the archive keeps",
				"Recover without option \"retention\". Set it afterwards if those rows should go.");
}

/* Two versions of PostgreSQL may spell one query differently. */
static void
check_rollup(const CedReplica *target, const Ced__Description *own,
			 const Ced__Description *archived)
{
	const bytea *own_state = ced_declaration_state(ced_description_declaration(own));
	const bytea *state = ced_declaration_state(ced_description_declaration(archived));
	CedExportedRollup ours;
	CedExportedRollup theirs;

	if (own_state == NULL || archived->n_declarations == 0)
		return;
	if (state == NULL)
		ced_refuse_recovery(target, ERRCODE_INVALID_TABLE_DEFINITION,
							"the table is a rollup, and the archived one was not",
							"Recover into a plain table, and then use ced.attach_rollup().");
	ours = ced_rollup_exported(own_state);
	theirs = ced_rollup_exported(state);
	if (strcmp(ours.zone, theirs.zone) != 0 ||
		(own->major_version == archived->major_version && strcmp(ours.query, theirs.query) != 0))
		ced_refuse_recovery(
			target, ERRCODE_INVALID_TABLE_DEFINITION,
			"the archived rollup has another query or time zone",
			psprintf("Drop this one, and run ced.rebuild() or create it in time zone %s with: %s",
					 theirs.zone, theirs.query));
}

void
ced_conform_definition(CedTable *table, const CedReplica *target, const CedSegmentSet *archive,
					   bool is_recreated)
{
	const Ced__Description *own = ced_declaration_describe(table, GetActiveSnapshot());
	const int16 *map = ced_description_map(table, archive->description);

	check_columns(table, target, archive->description, map);
	check_key(target, own, archive->description, map);
	check_times(table, target, archive);
	if (is_recreated)
		return;
	for (size_t i = 0; i < own->n_columns; i++)
		check_generated(target, own->columns[i], archive->description, map);
	check_rollup(target, own, archive->description);
}

static bool
is_same_value(const Ced__Value *a, const Ced__Value *b)
{
	return a == NULL || b == NULL
			   ? a == b
			   : a->number == b->number &&
					 ced_bytes_compare(a->data.data, a->data.len, b->data.data, b->data.len) == 0;
}

static bool
needs_fill(const CedSegmentList *list, AttrNumber attnum)
{
	ced_foreach_segment(segment, list)
		if (ced_segment_find_column(segment, attnum) < 0 && ced_live_rows(segment) > 0)
			return true;
	return false;
}

/* A table has one value for all the segments that are older than a column. */
void
ced_conform_fills(CedTable *table, const CedReplica *target, const Ced__Description *description,
				  const CedSegmentList *adopted, const CedSegmentList *own)
{
	const int16 *map = ced_description_map(table, description);

	ced_fill_load(table);
	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__Value *fill = description->columns[i]->fill;
		int number = ced_table_find_column(table, map[description->columns[i]->attnum]);
		CedTableColumn *column = &table->columns[number];
		const char *name = quote_identifier(ced_table_column_name(table, number));

		if (!needs_fill(adopted, column->attnum) || is_same_value(column->fill, fill))
			continue;
		if (needs_fill(own, column->attnum))
			ced_refuse_recovery(
				target, ERRCODE_INVALID_TABLE_DEFINITION,
				psprintf(
					"column %s was added with one default here, and with another in the archive",
					name),
				psprintf(
					"Have the table's own rows store their values, with UPDATE ... SET %s = %s. Then recover.",
					name, name));
		ced_fill_remove(table->relid, column->attnum);
		column->fill = NULL;
		if (fill != NULL)
			ced_fill_add(table, number,
						 column->codec.kind == CED_BYTES
							 ? ced_bytes_datum(&column->codec, (const char *) fill->data.data,
											   fill->data.len)
							 : ced_codec_datum(&column->codec, fill->number));
	}
	CommandCounterIncrement();
	ced_fill_load(table);
}

/* A superuser may be recovering another role's table, whose constraints call that role's code. */
static Caller
become_owner(const CedTable *table)
{
	Caller caller;

	GetUserIdAndSecContext(&caller.user, &caller.security);
	SetUserIdAndSecContext(table->rel->rd_rel->relowner,
						   caller.security | SECURITY_RESTRICTED_OPERATION);
	caller.settings = NewGUCNestLevel();
	return caller;
}

static void
return_to(Caller caller)
{
	AtEOXact_GUC(false, caller.settings);
	SetUserIdAndSecContext(caller.user, caller.security);
}

static bool
is_vouched_for(const Ced__Description *description, const char *condition)
{
	for (size_t i = 0; i < description->n_conditions; i++)
		if (strcmp(description->conditions[i], condition) == 0)
			return true;
	return false;
}

CedRowCheck *
ced_conform_begin(const CedTable *table, const CedReplica *target,
				  const Ced__Description *description, bool is_recreated)
{
	CedRowCheck *check = palloc(sizeof(CedRowCheck));
	Caller caller = become_owner(table);
	ListCell *cell;

	*check = (CedRowCheck){table, target, CreateExecutorState(), NIL, NIL};
	foreach(cell, ced_declaration_conditions(table))
	{
		const CedCondition *condition = lfirst(cell);

		if ((is_recreated && condition->is_check) || is_vouched_for(description, condition->text))
			continue;
		check->texts = lappend(check->texts, condition->text);
		check->states = lappend(
			check->states,
			ExecPrepareCheck(list_make1(ced_alter_expand_virtual(condition->expr, table->rel)),
							 check->estate));
	}
	return_to(caller);
	GetPerTupleExprContext(check->estate)->ecxt_scantuple =
		ExecInitExtraTupleSlot(check->estate, RelationGetDescr(table->rel), &TTSOpsVirtual);
	if (check->states != NIL)
		return check;
	ced_conform_end(check);
	return NULL;
}

void
ced_conform_page(CedRowCheck *check, CedRowReader *page)
{
	ExprContext *context = GetPerTupleExprContext(check->estate);
	MemoryContext memory = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	Caller caller = become_owner(check->table);
	const CedVector *times = page->vectors[check->table->layout.time_column];
	ListCell *cell;

	ced_foreach_row(row, &page->rows)
	{
		ced_row_reader_store(page, row, context->ecxt_scantuple);
		foreach(cell, check->states)
			if (!ExecCheck(lfirst(cell), context))
				ced_refuse_recovery(
					check->target, ERRCODE_CHECK_VIOLATION,
					psprintf("the archive has a row at time %s that breaks the condition %s",
							 ced_time_text(check->table, ced_vector_integer(times, row)),
							 (char *) list_nth(check->texts, foreach_current_index(cell))),
					"Recover into a table without that constraint or partition bound.");
		ResetExprContext(context);
	}
	return_to(caller);
	MemoryContextSwitchTo(memory);
}

void
ced_conform_end(CedRowCheck *check)
{
	ExecResetTupleTable(check->estate->es_tupleTable, false);
	FreeExecutorState(check->estate);
}
