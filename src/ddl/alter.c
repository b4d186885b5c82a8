/*
 * alter.c
 *		Fills, validation and refusals for changed tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "ddl/alter.h"
#include "store/fill.h"
#include "store/rewrite.h"
#include "store/row_reader.h"
#include "write/key.h"

bool
ced_alter_is_virtual(Relation rel, AttrNumber attnum)
{
	char generated = TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated;

	return generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED;
}

Node *
ced_alter_expand_virtual(Node *node, Relation rel)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varattno > 0 &&
		ced_alter_is_virtual(rel, ((Var *) node)->varattno))
		return build_column_default(rel, ((Var *) node)->varattno);
	return expression_tree_mutator(node, ced_alter_expand_virtual, rel);
}

/* Whether no committed row, nor one of this transaction, makes the conditions false. */
static bool
all_rows_pass(Relation rel, List *conditions)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ExprState *condition =
		ExecPrepareCheck((List *) ced_alter_expand_virtual((Node *) conditions, rel), estate);
	ExprContext *context = GetPerTupleExprContext(estate);
	CedTableReader rows = ced_table_reader_begin(ced_table_describe(rel), GetLatestSnapshot());
	bool passes = true;

	context->ecxt_scantuple = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsVirtual);
	MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (; passes && ced_table_reader_next(&rows, context->ecxt_scantuple);
		 ResetExprContext(context))
		passes = ExecCheck(condition, context);
	MemoryContextSwitchTo(caller);
	ced_table_reader_end(&rows);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
	return passes;
}

void
ced_alter_report_nulls(Relation rel, const FormData_pg_attribute *column)
{
	ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
			errmsg("column \"%s\" of relation \"%s\" contains null values",
				   NameStr(column->attname), RelationGetRelationName(rel)),
			errtablecol(rel, column->attnum));
}

void
ced_alter_validate_not_null(Relation rel, AttrNumber attnum)
{
	const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) makeVar(1, column->attnum, column->atttypid, column->atttypmod,
								 column->attcollation, 0);
	test->nulltesttype = IS_NOT_NULL;
	if (!all_rows_pass(rel, list_make1(test)))
		ced_alter_report_nulls(rel, column);
}

void
ced_alter_validate_check(Relation rel, const char *name)
{
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		const ConstrCheck *check = &constraints->check[i];

		if (check->ccvalid && strcmp(check->ccname, name) == 0 &&
			!all_rows_pass(rel, list_make1(stringToNode(check->ccbin))))
			ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
						   name, RelationGetRelationName(rel)),
					errtableconstraint(rel, name));
	}
}

void
ced_alter_validate_partition(Relation rel)
{
	/* The bounds of a default partition's own partitions may be cached from before. */
	CacheInvalidateRelcache(rel);
	CommandCounterIncrement();
	if (rel->rd_rel->relispartition && !all_rows_pass(rel, RelationGetPartitionQual(rel)))
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("partition constraint of relation \"%s\" is violated by some row",
					   RelationGetRelationName(rel)),
				errtable(rel));
}

static void
store_fill(Relation rel, const FormData_pg_attribute *column, Expr *expr)
{
	EState *estate = CreateExecutorState();
	CedTable *table = ced_table_describe(rel);
	bool isnull = true;
	Datum value = 0;

	if (expr != NULL)
		value =
			ExecEvalExpr(ExecPrepareExpr(expr, estate), GetPerTupleExprContext(estate), &isnull);
	if (!isnull)
		ced_fill_add(table, ced_table_find_column(table, column->attnum), value);
	else if (!ced_manifest_is_empty(table->relid))
	{
		if (column->attnotnull)
			ced_alter_report_nulls(rel, column);
		if (get_typtype(column->atttypid) == TYPTYPE_DOMAIN)
			domain_check(0, true, column->atttypid, NULL, NULL);
	}
	FreeExecutorState(estate);
}

void
ced_alter_column_added(Relation rel, AttrNumber attnum, bool default_is_later)
{
	FormData_pg_attribute column = *TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	Expr *expr = column.attisdropped || column.attidentity
					 ? NULL
					 : (Expr *) build_column_default(rel, attnum);
	bool varies = column.attgenerated || column.attidentity ||
				  (expr != NULL && contain_volatile_functions((Node *) expression_planner(expr)));

	if (column.attisdropped)
		return;
	ced_type_check_storable(column.atttypid, NameStr(column.attname));
	if (!varies && !default_is_later)
		store_fill(rel, &column, expr);
	else if (!ced_manifest_is_empty(RelationGetRelid(rel)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot add column \"%s\" to table \"%s\", which has rows",
				   NameStr(column.attname), RelationGetRelationName(rel)),
			varies ? errdetail("The column would have a value of its own in each row.")
				   : errdetail("The same statement changes the column's default."),
			errhint(
				"Add the column with a constant default or none, then set the default or UPDATE "
				"the rows."));
	else if (!ced_alter_is_virtual(rel, attnum))
		ced_rewrite_note(RelationGetRelid(rel),
						 default_is_later ? CED_REWRITE_UNFIT : CED_REWRITE_EMPTY);
}

void
ced_alter_default_set(Relation rel, AttrNumber attnum)
{
	const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

	if (column->attgenerated && !ced_manifest_is_empty(RelationGetRelid(rel)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change generated column \"%s\" of table \"%s\", which has rows",
				   NameStr(column->attname), RelationGetRelationName(rel)),
			errhint("Create a table as you want it, and copy the rows with INSERT ... SELECT."));
	if (column->attgenerated == ATTRIBUTE_GENERATED_STORED)
		ced_rewrite_note(RelationGetRelid(rel), CED_REWRITE_EMPTY);
}

void
ced_alter_column_changed(Relation rel, const FormData_pg_attribute *before, bool converted)
{
	FormData_pg_attribute after = *TupleDescAttr(RelationGetDescr(rel), before->attnum - 1);

	if (after.attisdropped)
		return;
	if (!converted && (before->atttypid != after.atttypid || before->atttypmod != after.atttypmod))
	{
		if (!ced_manifest_is_empty(RelationGetRelid(rel)))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"only ALTER TABLE can change the type of column \"%s\" of table \"%s\", which has rows",
					NameStr(after.attname), RelationGetRelationName(rel)),
				errhint(
					"If the table was converted or attached while ALTER TABLE waited, run that again."));
		ced_fill_remove(RelationGetRelid(rel), after.attnum);
		ced_rewrite_note(RelationGetRelid(rel), CED_REWRITE_UNFIT);
	}
	if (strcmp(NameStr(before->attname), NameStr(after.attname)) != 0)
		ced_alter_follow_column(rel, NameStr(before->attname), NameStr(after.attname));
	if (after.attnotnull && !before->attnotnull)
		ced_alter_validate_not_null(rel, after.attnum);
}

/* The action that replaces "old_name" in an option's list of names; NULL if it is not there. */
static DefElem *
renaming(char *option, List *names, const char *old_name, const char *new_name)
{
	bool found = false;
	StringInfoData value;

	initStringInfo(&value);
	foreach_ptr(char, listed, names)
	{
		bool match = strcmp(listed, old_name) == 0;
		const char *name = match ? new_name : listed;

		found |= match;
		if (name != NULL)
			appendStringInfo(&value, "%s%s", value.len > 0 ? ", " : "", quote_identifier(name));
	}
	return found ? makeDefElemExtended(NULL, option, (Node *) makeString(value.data),
									   value.len > 0 ? DEFELEM_SET : DEFELEM_DROP, -1)
				 : NULL;
}

void
ced_alter_change_option(Relation rel, DefElem *action)
{
	Relation catalog = table_open(ForeignTableRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(RelationGetRelid(rel)));
	int column = Anum_pg_foreign_table_ftoptions;
	bool isnull;
	Datum options = SysCacheGetAttr(FOREIGNTABLEREL, tuple, (AttrNumber) column, &isnull);

	options =
		transformGenericOptions(ForeignTableRelationId, options, list_make1(action), InvalidOid);
	isnull = DatumGetPointer(options) == NULL;
	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &options, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
ced_alter_follow_column(Relation rel, const char *old_name, const char *new_name)
{
	CedTableOptions options =
		ced_table_parse_options(GetForeignTable(RelationGetRelid(rel))->options);
	DefElem *action = renaming("series_columns", options.series_columns, old_name, new_name);

	if (action == NULL && options.time_column != NULL)
		action = renaming("time_column", list_make1(options.time_column), old_name, new_name);
	if (action == NULL && options.path_column != NULL)
		action = renaming("path_column", list_make1(options.path_column), old_name, new_name);
	if (action != NULL)
		ced_alter_change_option(rel, action);
}

/* Rows are sorted and found by these columns, so they need stored values. */
static void
check_not_virtual(const CedTable *table, int column, const char *role)
{
	if (ced_alter_is_virtual(table->rel, table->columns[column].attnum))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("virtual generated column \"%s\" cannot be %s of table \"%s\"",
					   ced_table_column_name(table, column), role,
					   RelationGetRelationName(table->rel)),
				errhint("Declare it with GENERATED ALWAYS AS (...) STORED."));
}

void
ced_alter_check_columns(const CedTable *table)
{
	for (int i = 0; i < table->ncolumns; i++)
		ced_type_check_storable(table->columns[i].codec.base_type, ced_table_column_name(table, i));
	check_not_virtual(table, table->layout.time_column, "the time column");
	for (int i = 0; i < table->layout.nseries_columns; i++)
		check_not_virtual(table, (int) table->layout.series_columns[i], "a series column");
	if (table->options.duplicates != CED_DUPLICATES_KEEP)
		ced_key_check_types(table);
}

void
ced_alter_refuse_time_column(Relation rel)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change the time column of table \"%s\", which has rows",
				   RelationGetRelationName(rel)),
			errhint("Create a table as you want it, and copy the rows with INSERT ... SELECT."));
}

void
ced_alter_check_definition(Relation rel)
{
	CedTable *table = ced_table_describe(rel);
	AttrNumber stored = ced_manifest_time_column(table->relid);

	ced_alter_check_columns(table);
	if (stored == InvalidAttrNumber)
		ced_rewrite_note_if_retimed(table->relid, ced_table_time_column(table)->attnum);
	else if (stored != ced_table_time_column(table)->attnum)
		ced_alter_refuse_time_column(rel);
}

static bool
is_type(Oid type, void *wanted)
{
	return type == *(Oid *) wanted;
}

Bitmapset *
ced_alter_columns_of_type(Oid relid, Oid type)
{
	Bitmapset *columns = NULL;
	Oid column_type;

	for (AttrNumber attnum = 1;
		 SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum)); attnum++)
		if ((column_type = get_atttype(relid, attnum)) >= FirstNormalObjectId &&
			ced_type_involves(column_type, is_type, &type))
			columns = bms_add_member(columns, attnum);
	return columns;
}

void
ced_alter_check_type_unused(Oid type)
{
	foreach_oid(relid, ced_all_tables())
	{
		Relation rel = ced_alter_columns_of_type(relid, type) != NULL
						   ? try_table_open(relid, ShareLock)
						   : NULL;

		if (rel == NULL)
			continue;
		if (!ced_manifest_is_empty(relid))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot alter type %s, because ced_fdw table \"%s\" stores values of it",
						   format_type_be(type), RelationGetRelationName(rel)),
					errhint("Add a column of another type, UPDATE it, and drop the old one."));
		ced_alter_check_definition(rel);
		if (get_typtype(type) != TYPTYPE_DOMAIN)
			ced_rewrite_note(RelationGetRelid(rel), CED_REWRITE_UNFIT);
		table_close(rel, NoLock);
	}
}
