/*
 * declaration.c
 *		Writes down a table, its partitioned ancestors, and a rollup's sources, in SQL.
 *
 * The checksum of the result decides whether it is sent again, so the same table must give the
 * same bytes in every session.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "format/protobuf.h"
#include "rollup/portable.h"
#include "server/subtransaction.h"
#include "upkeep/declaration.h"
#include "write/rollup_changes.h"

int
ced_declaration_settings(void)
{
	static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
											  {"datestyle", "ISO"},
											  {"intervalstyle", "postgres"},
											  {"timezone", "UTC"},
											  {"extra_float_digits", "3"},
											  {"bytea_output", "hex"},
											  {"array_nulls", "on"},
											  {"standard_conforming_strings", "on"},
											  {"quote_all_identifiers", "off"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

static char *
expression_text(Relation rel, Node *expr)
{
	return deparse_expression(
		expr, deparse_context_for(RelationGetRelationName(rel), RelationGetRelid(rel)), false,
		false);
}

/* An array for a repeated field of a message */
static void *
array_of(List *items, size_t *count)
{
	void **array = palloc(list_length(items) * sizeof(void *));
	ListCell *cell;

	*count = list_length(items);
	foreach(cell, items)
		array[foreach_current_index(cell)] = lfirst(cell);
	return array;
}

static Node *
not_null(Var *column)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) column;
	test->nulltesttype = IS_NOT_NULL;
	return (Node *) test;
}

static Node *
apply_to_column(Node *node, void *column)
{
	if (node != NULL && IsA(node, CoerceToDomainValue))
		return (Node *) makeRelabelType(column, exprType(node), exprTypmod(node),
										exprCollation(node), COERCE_IMPLICIT_CAST);
	return expression_tree_mutator(node, apply_to_column, column);
}

static List *
domain_conditions(Var *column)
{
	DomainConstraintRef *domain = palloc(sizeof(DomainConstraintRef));
	List *conditions = NIL;
	ListCell *cell;

	InitDomainConstraintRef(column->vartype, domain, CurrentMemoryContext, false);
	foreach(cell, domain->constraints)
	{
		const DomainConstraintState *rule = lfirst(cell);

		conditions = lappend(conditions, rule->constrainttype == DOM_CONSTRAINT_NOTNULL
											 ? not_null(column)
											 : apply_to_column((Node *) rule->check_expr, column));
	}
	return conditions;
}

List *
ced_declaration_conditions(const CedTable *table)
{
	TupleDesc desc = RelationGetDescr(table->rel);
	List *conditions = RelationGetPartitionQual(table->rel);
	int settings = ced_declaration_settings();
	int first_check;
	ListCell *cell;

	for (int i = 0; i < table->ncolumns; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, table->columns[i].attnum - 1);
		Var *var = makeVar(1, column->attnum, column->atttypid, column->atttypmod,
						   column->attcollation, 0);

		/* No segment has a row without a time. */
		if (ced_has_valid_not_null(desc, column->attnum - 1) && i != table->layout.time_column)
			conditions = lappend(conditions, not_null(var));
		if (get_typtype(column->atttypid) == TYPTYPE_DOMAIN)
			conditions = list_concat(conditions, domain_conditions(var));
	}
	first_check = list_length(conditions);
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
		if (desc->constr->check[i].ccvalid)
			conditions = lappend(conditions, stringToNode(desc->constr->check[i].ccbin));
	foreach(cell, conditions)
	{
		CedCondition *condition = palloc(sizeof(CedCondition));

		*condition = (CedCondition){lfirst(cell), expression_text(table->rel, lfirst(cell)),
									foreach_current_index(cell) >= first_check};
		lfirst(cell) = condition;
	}
	AtEOXact_GUC(true, settings);
	return conditions;
}

/* Empty unless it is a generated column. */
static char *
generation_clause(Relation rel, const FormData_pg_attribute *column)
{
	if (column->attgenerated == '\0')
		return "";
	return psprintf(" GENERATED ALWAYS AS (%s)%s",
					expression_text(rel, build_column_default(rel, column->attnum)),
					column->attgenerated == ATTRIBUTE_GENERATED_STORED ? " STORED" : " VIRTUAL");
}

static bool
draws_from_sequence(Node *expr)
{
	expr = strip_implicit_coercions(expr);
	return expr != NULL && IsA(expr, FuncExpr) && ((FuncExpr *) expr)->funcid == F_NEXTVAL;
}

/* A partition leaves its numbering to its parent. */
static void
append_column(StringInfo sql, Relation rel, const FormData_pg_attribute *column)
{
	Node *expr = column->atthasdef && column->attgenerated == '\0'
					 ? build_column_default(rel, column->attnum)
					 : NULL;
	const char *serial = column->atttypid == INT8OID   ? "bigserial"
						 : column->atttypid == INT4OID ? "serial"
						 : column->atttypid == INT2OID ? "smallserial"
													   : NULL;
	bool is_serial = serial != NULL && draws_from_sequence(expr);

	appendStringInfo(sql, "%s%s %s", sql->len > 0 ? ", " : "",
					 quote_identifier(NameStr(column->attname)),
					 is_serial && !rel->rd_rel->relispartition
						 ? serial
						 : format_type_with_typemod(column->atttypid, column->atttypmod));
	if (column->attcollation != get_typcollation(column->atttypid))
		appendStringInfo(sql, " COLLATE %s", generate_collation_name(column->attcollation));
	if (ced_has_valid_not_null(RelationGetDescr(rel), column->attnum - 1))
		appendStringInfoString(sql, " NOT NULL");
	if (expr != NULL && !is_serial)
		appendStringInfo(sql, " DEFAULT (%s)", expression_text(rel, expr));
	if (column->attidentity != '\0' && !rel->rd_rel->relispartition)
		appendStringInfo(sql, " GENERATED %s AS IDENTITY",
						 column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS ? "ALWAYS"
																		  : "BY DEFAULT");
	appendStringInfoString(sql, generation_clause(rel, column));
}

static List *
check_constraints(Oid relid)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	List *constraints = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		const FormData_pg_constraint *form = (Form_pg_constraint) GETSTRUCT(tuple);
		bool isnull;
		Datum expr = heap_getattr(tuple, Anum_pg_constraint_conbin, catalog->rd_att, &isnull);

		if (form->contype == CONSTRAINT_CHECK)
			constraints =
				lappend(constraints, psprintf("CONSTRAINT %s CHECK (%s)%s%s",
											  quote_identifier(NameStr(form->conname)),
											  TextDatumGetCString(DirectFunctionCall2(
												  pg_get_expr, expr, ObjectIdGetDatum(relid))),
											  form->connoinherit ? " NO INHERIT" : "",
											  form->convalidated ? "" : " NOT VALID"));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return constraints;
}

static List *
options_of(Oid relid)
{
	List *options = NIL;
	ListCell *cell;

	foreach(cell, GetForeignTable(relid)->options)
	{
		Ced__Option *option = ced_message_new(&ced__option__descriptor);

		option->name = lfirst_node(DefElem, cell)->defname;
		option->value = defGetString(lfirst(cell));
		options = lappend(options, option);
	}
	return options;
}

/* Appends what the table needs, and then the table.  Returns how many declarations there are. */
static uint32
declare(List **declarations, Oid relid, Snapshot snapshot)
{
	Ced__Declaration *result = ced_message_new(&ced__declaration__descriptor);
	bytea *state = ced_rollup_export(relid, snapshot);
	StringInfoData columns;
	Relation rel;

	check_stack_depth();
	rel = relation_open(relid, AccessShareLock);
	result->schema = get_namespace_name(RelationGetNamespace(rel));
	result->name = pstrdup(RelationGetRelationName(rel));
	initStringInfo(&columns);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
		if (!TupleDescAttr(RelationGetDescr(rel), i)->attisdropped)
			append_column(&columns, rel, TupleDescAttr(RelationGetDescr(rel), i));
	result->columns = columns.data;
	result->constraints = array_of(check_constraints(relid), &result->n_constraints);
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		result->partition_key =
			TextDatumGetCString(DirectFunctionCall1(pg_get_partkeydef, ObjectIdGetDatum(relid)));
	else
		result->options = array_of(options_of(relid), &result->n_options);
	if (rel->rd_rel->relispartition)
	{
		bool isnull;
		Datum bound = SysCacheGetAttr(RELOID, SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid)),
									  Anum_pg_class_relpartbound, &isnull);

		result->bound = expression_text(rel, stringToNode(TextDatumGetCString(bound)));
		result->parent = declare(declarations, get_partition_parent(relid, true), snapshot);
	}
	if (state != NULL)
	{
		result->source = declare(declarations, ced_rollup_find(relid, snapshot)->source, snapshot);
		result->state = (ProtobufCBinaryData){VARSIZE(state) - VARHDRSZ, (uint8 *) VARDATA(state)};
	}
	relation_close(rel, NoLock);
	*declarations = lappend(*declarations, result);
	return list_length(*declarations);
}

typedef struct Describing
{
	CedTable *table;
	Snapshot snapshot;
	Ced__Description *description;
} Describing;

static void
describe_in_sql(void *argument)
{
	const Describing *describing = argument;
	CedTable *table = describing->table;
	Ced__Description *description = describing->description;
	List *declarations = NIL;
	List *conditions;
	ListCell *cell;

	ced_declaration_settings();
	for (int i = 0; i < table->ncolumns; i++)
		description->columns[i]->generated = generation_clause(
			table->rel, TupleDescAttr(RelationGetDescr(table->rel), table->columns[i].attnum - 1));
	declare(&declarations, table->relid, describing->snapshot);
	description->declarations = array_of(declarations, &description->n_declarations);
	conditions = ced_declaration_conditions(table);
	foreach(cell, conditions)
		lfirst(cell) = ((CedCondition *) lfirst(cell))->text;
	description->conditions = array_of(conditions, &description->n_conditions);
}

/* The locks on other tables are released before any wait for the link. */
Ced__Description *
ced_declaration_describe(CedTable *table, Snapshot snapshot)
{
	Ced__Description *description = ced_description_of(table);

	description->major_version = PG_MAJORVERSION_NUM;
	ced_call_and_roll_back(describe_in_sql, &(Describing){table, snapshot, description});
	return description;
}
