/*
 * scope.c
 *		Looks up what a utility statement names, without a trace.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl/alter.h"
#include "ddl/scope.h"

/* A database, a schema and an object */
#define MAX_NAME_PARTS 3

Oid
ced_scope_relation(const RangeVar *name)
{
	AcceptInvalidationMessages();
	if (name->schemaname == NULL)
		return RelnameGetRelid(name->relname);
	return get_relname_relid(name->relname, LookupNamespaceNoError(name->schemaname));
}

Oid
ced_scope_type(List *name)
{
	const RangeVar *parts;

	if (list_length(name) > MAX_NAME_PARTS)
		return InvalidOid;
	parts = makeRangeVarFromNameList(name);
	AcceptInvalidationMessages();
	if (parts->schemaname == NULL)
		return TypenameGetTypid(parts->relname);
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(parts->relname),
						   ObjectIdGetDatum(LookupNamespaceNoError(parts->schemaname)));
}

List *
ced_scope_tables_below(Oid relid)
{
	List *tables = NIL;

	/* find_all_inheritors() objects to a relation that is missing. */
	if (ced_is_our_table(relid))
		tables = list_make1_oid(relid);
	foreach_oid(child,
				get_rel_relkind(relid) != '\0' ? find_inheritance_children(relid, NoLock) : NIL)
		tables = list_concat_unique_oid(tables, ced_scope_tables_below(child));
	return tables;
}

static bool
has_our_table_below(const RangeVar *name)
{
	return ced_scope_tables_below(ced_scope_relation(name)) != NIL;
}

static bool
names_our_table(List *name)
{
	return list_length(name) <= MAX_NAME_PARTS &&
		   ced_is_our_table(ced_scope_relation(makeRangeVarFromNameList(name)));
}

static bool
is_stored(Oid type)
{
	foreach_oid(relid, OidIsValid(type) ? ced_all_tables() : NIL)
		if (ced_alter_columns_of_type(relid, type) != NULL)
			return true;
	return false;
}

static bool
alters_ours(const AlterTableStmt *alter)
{
	foreach_ptr(const AlterTableCmd, command, alter->cmds)
		if ((command->subtype == AT_AttachPartition &&
			 has_our_table_below(((PartitionCmd *) command->def)->name)) ||
			(command->subtype == AT_AddInherit && has_our_table_below((RangeVar *) command->def)))
			return true;
	return has_our_table_below(alter->relation) ||
		   is_stored(get_rel_type_id(ced_scope_relation(alter->relation)));
}

static bool
inherits_from_ours(const CreateStmt *create)
{
	foreach_ptr(RangeVar, parent, create->inhRelations)
		if (has_our_table_below(parent))
			return true;
	return false;
}

static bool
creates_ours(const CreateForeignTableStmt *create)
{
	Oid server = get_foreign_server_oid(create->servername, true);

	return (OidIsValid(server) && ced_is_our_server(server)) || inherits_from_ours(&create->base);
}

static bool
drops_ours(const DropStmt *drop)
{
	ObjectType kind = drop->removeType;

	foreach_ptr(Node, name, drop->objects)
		if (((kind == OBJECT_TABLE || kind == OBJECT_FOREIGN_TABLE) &&
			 names_our_table((List *) name)) ||
			((kind == OBJECT_TYPE || kind == OBJECT_DOMAIN) &&
			 is_stored(ced_scope_type(castNode(TypeName, name)->names))))
			return true;
	return false;
}

bool
ced_scope_is_ours(const Node *statement)
{
	const CommentStmt *comment = (const CommentStmt *) statement;
	const SecLabelStmt *label = (const SecLabelStmt *) statement;
	const CopyStmt *copy = (const CopyStmt *) statement;
	const RenameStmt *rename = (const RenameStmt *) statement;

	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			return alters_ours((const AlterTableStmt *) statement);
		case T_CreateStmt:
			return inherits_from_ours((const CreateStmt *) statement);
		case T_CreateForeignTableStmt:
			return creates_ours((const CreateForeignTableStmt *) statement);
		case T_DropStmt:
			return drops_ours((const DropStmt *) statement);
		case T_RenameStmt:
			return (rename->renameType == OBJECT_COLUMN ||
					rename->renameType == OBJECT_ATTRIBUTE) &&
				   has_our_table_below(rename->relation);
		case T_AlterEnumStmt:
			return is_stored(ced_scope_type(((const AlterEnumStmt *) statement)->typeName));
		case T_AlterDomainStmt:
			return is_stored(ced_scope_type(((const AlterDomainStmt *) statement)->typeName));
		case T_CommentStmt:
			return comment->objtype == OBJECT_TABLE && names_our_table((List *) comment->object);
		case T_SecLabelStmt:
			return label->objtype == OBJECT_TABLE && names_our_table((List *) label->object);
		case T_CopyStmt:
			return !copy->is_from && copy->relation != NULL &&
				   ced_is_our_table(ced_scope_relation(copy->relation));
		default:
			return false;
	}
}
