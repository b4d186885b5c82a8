/*
 * retype.c
 *		Finds the tables whose stored values change, and how.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "ddl/alter.h"
#include "ddl/event_triggers.h"
#include "ddl/keys.h"
#include "ddl/recode.h"
#include "ddl/retype.h"
#include "server/sql.h"
#include "store/manifest.h"
#include "write/key.h"

typedef struct Target
{
	Oid relid;
	CedRecoding *recoding;	 /* NULL if the stored values can stay */
	AttrNumber time_attnum;	 /* 0 without rows */
	AttrNumber default_time; /* 0 if an option names the time column */
	bool changes_key;
	bool heap_rewrites;
} Target;

struct CedRetype
{
	List *targets;
	List *detached;
	bool renames_label;
};

static Target *
add_target(CedRetype *retype, Relation rel)
{
	Target *target = palloc0(sizeof(Target));

	Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, false));
	CheckTableNotInUse(rel, "ALTER TABLE");
	target->relid = RelationGetRelid(rel);
	retype->targets = lappend(retype->targets, target);
	return target;
}

/* The triggers run while the table can still be read and written, so its rows count only now. */
static void
announce(Target *target, const Node *statement)
{
	if (target->recoding != NULL)
		ced_event_triggers_rewrite(statement, target->relid);
	target->time_attnum = ced_manifest_time_column(target->relid);
}

/* The column's new value, as an expression of the old row.  A virtual one stays NULL. */
static Node *
parse_conversion(Relation rel, const FormData_pg_attribute *column, const ColumnDef *definition,
				 const char *text)
{
	ParseState *parser = make_parsestate(NULL);
	Node *value = (Node *) makeVar(1, column->attnum, column->atttypid, column->atttypmod,
								   column->attcollation, 0);
	Oid type;
	int32 typmod;

	parser->p_sourcetext = text;
	typenameTypeIdAndMod(parser, definition->typeName, &type, &typmod);
	addNSItemToQuery(parser,
					 addRangeTableEntryForRelation(parser, rel, AccessShareLock, NULL, false, true),
					 false, true, true);
	if (definition->raw_default != NULL && column->attgenerated)
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_DEFINITION),
				errmsg("cannot change the type of generated column \"%s\" with USING",
					   NameStr(column->attname)));
	if (ced_alter_is_virtual(rel, column->attnum))
		return (Node *) makeNullConst(type, typmod, InvalidOid);
	if (definition->raw_default != NULL)
		value = transformExpr(parser, copyObjectImpl(definition->raw_default),
							  EXPR_KIND_ALTER_COL_TRANSFORM);
	value = coerce_to_target_type(parser, value, exprType(value), type, typmod, COERCION_ASSIGNMENT,
								  COERCE_IMPLICIT_CAST, -1);
	/* Like any foreign table, an empty one may take a type to which there is no cast. */
	if (value == NULL && ced_manifest_is_empty(RelationGetRelid(rel)))
		return (Node *) makeNullConst(type, typmod, InvalidOid);
	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of table \"%s\" needs an explicit cast to type %s",
					   NameStr(column->attname), RelationGetRelationName(rel),
					   format_type_be(type)),
				errhint("Write USING (...)::%s.", format_type_with_typemod(type, typmod)));
	assign_expr_collations(parser, value);
	return (Node *) expression_planner((Expr *) ced_alter_expand_virtual(value, rel));
}

static bool
is_widening_cast(Oid function)
{
	return function == F_INT4_INT2 || function == F_INT8_INT2 || function == F_INT8_INT4 ||
		   function == F_FLOAT8_FLOAT4;
}

/* Looks through the casts that can neither fail nor change a value. */
static const Node *
strip_exact_casts(const Node *value)
{
	if (IsA(value, RelabelType))
		return strip_exact_casts((Node *) ((RelabelType *) value)->arg);
	if (IsA(value, CoerceToDomain) && !DomainHasConstraints(exprType(value)))
		return strip_exact_casts((Node *) ((CoerceToDomain *) value)->arg);
	if (IsA(value, FuncExpr) && is_widening_cast(((FuncExpr *) value)->funcid))
		return strip_exact_casts(linitial(((FuncExpr *) value)->args));
	return value;
}

/* Whether the expression is the column itself, in a type as which its segments can be read. */
static bool
values_can_stay(const CedTableColumn *column, const Node *value, const TypeName *name)
{
	CedCodec codec;
	Oid type;
	int32 typmod;

	typenameTypeIdAndMod(NULL, name, &type, &typmod);
	ced_codec_init(&codec, type, typmod);
	value = strip_exact_casts(value);
	return IsA(value, Var) && ((Var *) value)->varattno == column->attnum &&
		   ced_type_fits(column->codec.type, codec.type) && codec.scale == column->codec.scale &&
		   (OidIsValid(codec.type) || codec.base_type == column->codec.base_type);
}

/* False where a heap table might keep its rows, which older snapshots then still see. */
static bool
heap_would_rewrite(const Node *value)
{
	const FuncExpr *call;

	value = strip_exact_casts(value);
	call = IsA(value, FuncExpr) ? (const FuncExpr *) value : NULL;
	if (call != NULL &&
		(call->funcid == F_TIMESTAMPTZ_TIMESTAMP || call->funcid == F_TIMESTAMP_TIMESTAMPTZ))
		return heap_would_rewrite(linitial(call->args));
	return !IsA(value, Var);
}

static void
plan_table(CedRetype *retype, Oid relid, const AlterTableStmt *alter, const char *text)
{
	CedTable *table = ced_table_open(relid, NoLock);
	Target *target = add_target(retype, table->rel);
	CedRecoding *recoding = ced_recoding_begin(table->rel);

	if (table->options.time_column == NULL)
		target->default_time = ced_table_time_column(table)->attnum;
	foreach_ptr(const AlterTableCmd, command, alter->cmds)
	{
		const ColumnDef *definition = (ColumnDef *) command->def;
		int column = command->subtype == AT_AlterColumnType
						 ? ced_table_find_column(table, get_attnum(relid, command->name))
						 : -1;
		const FormData_pg_attribute *attribute;
		Node *value;

		if (column < 0)
			continue;
		attribute = TupleDescAttr(RelationGetDescr(table->rel), table->columns[column].attnum - 1);

		value = parse_conversion(table->rel, attribute, definition, text);
		ced_recoding_compute(recoding, attribute->attnum, (Expr *) value);
		if (values_can_stay(&table->columns[column], value, definition->typeName))
			continue;
		if (definition->raw_default != NULL)
			ced_table_check_own_rows(table);
		target->recoding = recoding;
		target->heap_rewrites |= heap_would_rewrite(value);
		target->changes_key |= bms_is_member(attribute->attnum, ced_key_columns(table));
	}
	announce(target, (const Node *) alter);
	ced_table_close(table);
}

static bool
has_command(const AlterTableStmt *alter, AlterTableType type, bool with_using)
{
	foreach_ptr(const AlterTableCmd, command, alter->cmds)
		if (command->subtype == type &&
			(!with_using || ((ColumnDef *) command->def)->raw_default != NULL))
			return true;
	return false;
}

static void
remove_using(AlterTableStmt *alter)
{
	foreach_ptr(AlterTableCmd, command, alter->cmds)
		if (command->subtype == AT_AlterColumnType)
			((ColumnDef *) command->def)->raw_default = NULL;
}

/* On a partition alone, other commands would not do what they do through its parent. */
static void
check_commands(const AlterTableStmt *alter, Oid relid)
{
	if (!get_rel_relispartition(relid))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot apply USING to ced_fdw table \"%s\" and to its relatives of other kinds at once",
				get_rel_name(relid)),
			errhint("Part them with NO INHERIT, alter each, and join them with INHERIT."));
	foreach_ptr(const AlterTableCmd, command, alter->cmds)
	{
		AlterTableType type = command->subtype;

		if (type != AT_AlterColumnType && type != AT_ColumnDefault && type != AT_SetNotNull &&
			type != AT_DropNotNull)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot combine USING with this command, because of ced_fdw partition \"%s\"",
					get_rel_name(relid)),
				errhint("Change the type in a statement of its own."));
	}
}

static void
run_command(const char *text)
{
	PlannedStmt *plan = makeNode(PlannedStmt);

	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = linitial_node(RawStmt, raw_parser(text, RAW_PARSE_DEFAULT))->stmt;
	ced_event_triggers_hide(plan, text);
}

/* The commands that attach the partition as it is now.  Its bound must read back the same. */
static List *
describe_attachment(Oid relid)
{
	static const char *const firing[] = {[TRIGGER_DISABLED] = "DISABLE",
										 [TRIGGER_FIRES_ON_ORIGIN] = "ENABLE",
										 [TRIGGER_FIRES_ALWAYS] = "ENABLE ALWAYS",
										 [TRIGGER_FIRES_ON_REPLICA] = "ENABLE REPLICA"};
	Relation rel = table_open(relid, NoLock);
	bool isnull;
	Datum bound = SysCacheGetAttr(RELOID, SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid)),
								  Anum_pg_class_relpartbound, &isnull);
	int settings = NewGUCNestLevel();
	List *commands;

	set_config_option("datestyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	set_config_option("intervalstyle", "postgres", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	set_config_option("extra_float_digits", "3", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);
	commands = list_make1(psprintf(
		"ALTER TABLE %s ATTACH PARTITION %s %s",
		ced_quoted_relation(get_partition_parent(relid, false)), ced_quoted_relation(relid),
		TextDatumGetCString(
			OidFunctionCall2(F_PG_GET_EXPR_PG_NODE_TREE_OID, bound, ObjectIdGetDatum(relid)))));
	AtEOXact_GUC(true, settings);

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (trigger->tgisclone && !trigger->tgisinternal)
			commands = lappend(commands,
							   psprintf("ALTER TABLE %s %s TRIGGER %s", ced_quoted_relation(relid),
										firing[(int) trigger->tgenabled],
										quote_identifier(trigger->tgname)));
	}
	table_close(rel, NoLock);
	return commands;
}

/* Detaches the tables, and alters each as its ancestor is about to be.  Returns what attaches them.
 */
static List *
alter_apart(List *relids, const PlannedStmt *plan, const char *text)
{
	PlannedStmt *own = copyObjectImpl(plan);
	AlterTableStmt *alter = (AlterTableStmt *) own->utilityStmt;
	List *detached = NIL;

	foreach_oid(relid, relids)
	{
		check_commands(alter, relid);
		detached = list_concat(detached, describe_attachment(relid));
		run_command(psprintf("ALTER TABLE %s DETACH PARTITION %s",
							 ced_quoted_relation(get_partition_parent(relid, false)),
							 ced_quoted_relation(relid)));
		alter->relation =
			makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
		ced_event_triggers_hide(own, text);
	}
	return detached;
}

/* Keeps out, from the root down, the queries that would lock this partition among others. */
static void
lock_ancestors(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	for (int i = list_length(ancestors); i > 0; i--)
		LockRelationOid(list_nth_oid(ancestors, i - 1), AccessExclusiveLock);
}

static CedRetype *
begin_alter_table(PlannedStmt *plan, const char *text)
{
	AlterTableStmt *alter = (AlterTableStmt *) plan->utilityStmt;
	Oid root = AlterTableLookupRelation(alter, AccessExclusiveLock);
	List *family = OidIsValid(root) && alter->relation->inh
					   ? find_all_inheritors(root, AccessExclusiveLock, NULL)
					   : list_make1_oid(root);
	CedRetype *retype;
	List *ours = NIL;

	foreach_oid(relid, family)
		if (ced_is_our_table(relid))
			ours = lappend_oid(ours, relid);
	if (ours == NIL)
		return NULL;
	retype = palloc0(sizeof(CedRetype));

	/* The heaps of a family need USING, and core would hand it to every member. */
	if (has_command(alter, AT_AlterColumnType, true) && list_length(ours) < list_length(family))
	{
		retype->detached = alter_apart(ours, plan, text);
		return retype;
	}
	foreach_oid(relid, ours)
		plan_table(retype, relid, alter, text);
	remove_using(alter);
	return retype;
}

/* Reading a value may run a domain's checks, which whoever owns the enum has no cause to trust. */
static void
recode_as_owner(Relation rel, CedRecoding *recoding)
{
	int settings = NewGUCNestLevel();
	Oid user;
	int security;

	Assert(recoding != NULL);
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(rel->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	ced_recoding_finish(recoding, rel, false);
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, security);
}

/* An enum is stored as its label. */
static CedRetype *
begin_rename_label(const AlterEnumStmt *alter)
{
	Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(alter->typeName));
	CedRetype *retype = palloc0(sizeof(CedRetype));

	retype->renames_label = true;
	if (!ced_owns_type(type) || !type_is_enum(type))
		return NULL;
	foreach_oid(relid, ced_all_tables())
	{
		const Bitmapset *columns;
		Relation rel;

		if (ced_alter_columns_of_type(relid, type) == NULL)
			continue;
		lock_ancestors(relid);
		rel = try_table_open(relid, AccessExclusiveLock);
		columns = ced_alter_columns_of_type(relid, type);
		if (columns != NULL)
		{
			Target *target = add_target(retype, rel);

			target->recoding = ced_recoding_begin(rel);
			announce(target, (const Node *) alter);
			ced_recoding_rename(target->recoding, (CedRenaming){type, alter->oldVal, alter->newVal},
								columns);
		}
		if (rel != NULL)
			table_close(rel, NoLock);
	}
	return retype;
}

CedRetype *
ced_retype_begin(PlannedStmt *plan, const char *text)
{
	const Node *tree = plan->utilityStmt;

	if (IsA(tree, AlterTableStmt) &&
		(has_command((AlterTableStmt *) tree, AT_AlterColumnType, false) ||
		 has_command((AlterTableStmt *) tree, AT_AddColumn, false)))
		return begin_alter_table(plan, text);
	if (IsA(tree, AlterEnumStmt) && ((AlterEnumStmt *) tree)->oldVal != NULL)
		return begin_rename_label((AlterEnumStmt *) tree);
	return NULL;
}

bool
ced_retype_covers(const CedRetype *retype, Oid relid)
{
	foreach_ptr(Target, target, retype != NULL ? retype->targets : NIL)
		if (target->relid == relid)
			return true;
	return false;
}

/* Without the option, the time column is found by its type, and another might take its place. */
static void
keep_time_column(Relation rel, const Target *target)
{
	const FormData_pg_attribute *time =
		TupleDescAttr(RelationGetDescr(rel), target->default_time - 1);
	bool has_rows = target->time_attnum != InvalidAttrNumber;

	if (time->attisdropped || ced_table_default_time(rel) == time->attnum ||
		!(has_rows || ced_is_time_type(getBaseType(time->atttypid))) ||
		ced_table_parse_options(GetForeignTable(target->relid)->options).time_column != NULL)
		return;
	ced_alter_change_option(
		rel,
		makeDefElem("time_column",
					(Node *) makeString(pstrdup(quote_identifier(NameStr(time->attname)))), -1));
}

static void
store_anew(Relation rel, const Target *target)
{
	const CedTable *table;

	if (target->time_attnum != InvalidAttrNumber &&
		TupleDescAttr(RelationGetDescr(rel), target->time_attnum - 1)->attisdropped)
		ced_alter_refuse_time_column(rel);
	table = ced_table_describe(rel);
	if (target->time_attnum != InvalidAttrNumber &&
		target->time_attnum != ced_table_time_column(table)->attnum)
		ced_alter_refuse_time_column(rel);
	ced_alter_check_columns(table);
	ced_recoding_finish(target->recoding, rel, target->heap_rewrites);
	if (target->changes_key)
		ced_keys_recheck(rel);
}

void
ced_retype_rows(const CedRetype *retype)
{
	foreach_ptr(const Target, target, retype->targets)
	{
		Relation rel = table_open(target->relid, NoLock);

		if (target->default_time != InvalidAttrNumber)
			keep_time_column(rel, target);
		if (target->recoding != NULL)
			ced_catalog_delete_all("latest", target->relid);
		if (retype->renames_label)
			recode_as_owner(rel, target->recoding);
		else if (target->recoding != NULL)
			store_anew(rel, target);
		table_close(rel, NoLock);
	}
}

void
ced_retype_end(const CedRetype *retype)
{
	foreach_ptr(char, command, retype->detached)
		run_command(command);
}
