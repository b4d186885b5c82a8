/*
 * recreate.c
 *		Builds statements from checked clauses, and runs them as a user's would be.
 *
 * The cloud is not trusted.  It chooses no server and no owner who could not have made the table,
 * and ties the table only to relations whose rows it is sent anyway.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "format/damage.h"
#include "link/link.h"
#include "replica/recreate.h"
#include "replica/untrusted.h"
#include "rollup/portable.h"
#include "server/sql.h"
#include "upkeep/declaration.h"
#include "write/rollup_changes.h"

typedef struct Creation
{
	CedRecreation *all;
	const Ced__Description *description;
} Creation;

static Oid create(const Creation *c, const Ced__Declaration *declaration, const char *path);

bool
ced_is_archived_on(Oid server, Oid relid)
{
	return ced_is_our_table(relid) && GetForeignTable(relid)->serverid == server &&
		   ced_table_parse_options(GetForeignTable(relid)->options).sync == CED_SYNC_ARCHIVE;
}

static void
declare_option(Ced__Declaration *declaration, char *name, const char *value)
{
	Ced__Option *option = ced_message_new(&ced__option__descriptor);

	option->name = name;
	option->value = pstrdup(value);
	declaration->options[declaration->n_options++] = option;
}

static const char *
type_of(const Ced__ArchiveColumn *column)
{
	Oid type = OidIsValid(column->type) ? InvalidOid : TypenameGetTypid(column->type_name);

	if (OidIsValid(type))
		return format_type_be_qualified(type);
	return OidIsValid(column->type) ? ced_description_type_name(column)
									: quote_identifier(column->type_name);
}

void
ced_recreate_complete(Ced__Description *description, const char *path)
{
	Ced__Declaration *own = ced_message_new(&ced__declaration__descriptor);
	StringInfoData columns;
	StringInfoData series;

	if (description->n_declarations > 0)
		return;
	own->name = pstrdup(strrchr(path, '.') != NULL ? strrchr(path, '.') + 1 : path);
	own->name[pg_mbcliplen(own->name, (int) strlen(own->name), NAMEDATALEN - 1)] = '\0';
	own->schema =
		get_namespace_name(RangeVarGetCreationNamespace(makeRangeVar(NULL, own->name, -1)));
	own->options = palloc(3 * sizeof(Ced__Option *));
	initStringInfo(&columns);
	initStringInfo(&series);
	for (size_t i = 0; i < description->n_columns; i++)
	{
		const Ced__ArchiveColumn *column = description->columns[i];
		const char *name = quote_identifier(column->name);

		appendStringInfo(&columns, "%s%s %s", i > 0 ? ", " : "", name, type_of(column));
		if (column->attnum == description->time_attnum)
			declare_option(own, "time_column", name);
		for (size_t j = 0; j < description->n_key; j++)
			if (description->key[j] == column->attnum && column->attnum != description->time_attnum)
				appendStringInfo(&series, "%s%s", series.len > 0 ? ", " : "", name);
	}
	own->columns = columns.data;
	if (series.len > 0)
		declare_option(own, "series_columns", series.data);
	if (description->n_key > 0)
		declare_option(own, "duplicates", "error");
	description->declarations = memcpy(palloc(sizeof(void *)), (void *[]){own}, sizeof(void *));
	description->n_declarations = 1;
	ereport(WARNING, errmsg("archive \"%s\" has only the columns and the key of its table", path),
			errdetail("It was last written by ced_fdw 0.2."),
			errhint("Set the other options and the constraints with ALTER FOREIGN TABLE."));
}

static void
run(void *statement)
{
	PlannedStmt *plan = makeNode(PlannedStmt);

	plan->commandType = CMD_UTILITY;
	plan->canSetTag = true;
	plan->utilityStmt = statement;
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	ProcessUtility(plan, "ced.rebuild()", false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver,
				   NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

static char *
checked_name(char *name)
{
	if (name[0] == '\0' || strlen(name) >= NAMEDATALEN ||
		!pg_verifymbstr(name, (int) strlen(name), true))
		ced_damaged("the description of the table", "A name is impossible.");
	return name;
}

static RangeVar *
checked_relation(char *schema, char *name)
{
	if (strncmp(schema, "pg_", 3) == 0 || strcmp(schema, "ced") == 0 ||
		strcmp(schema, "information_schema") == 0)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot create a relation from the cloud in schema \"%s\"", schema));
	return makeRangeVar(checked_name(schema), checked_name(name), -1);
}

static RangeVar *
name_of(const Ced__Declaration *declaration)
{
	return checked_relation(declaration->schema, declaration->name);
}

static void
provide_schema(const RangeVar *name)
{
	if (!OidIsValid(get_namespace_oid(name->schemaname, true)))
		ced_run_command(psprintf("CREATE SCHEMA %s", quote_identifier(name->schemaname)));
}

static Oid
find(const Ced__Declaration *declaration)
{
	return RangeVarGetRelid(name_of(declaration), NoLock, true);
}

static void
alter(const Ced__Declaration *declaration, AlterTableType type, void *definition)
{
	AlterTableStmt *statement = makeNode(AlterTableStmt);
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = type;
	command->def = definition;
	statement->relation = name_of(declaration);
	statement->cmds = list_make1(command);
	statement->objtype = OBJECT_TABLE;
	run(statement);
}

static DefElem *
option(const char *name, const char *value)
{
	pg_verifymbstr(value, (int) strlen(value), false);
	return makeDefElem(checked_name(pstrdup(name)), (Node *) makeString(pstrdup(value)), -1);
}

/* With "path", the table is archived there.  The server's defaults have no say. */
static List *
options_of(const Ced__Declaration *declaration, const char *path)
{
	List *options =
		path != NULL ? list_make2(option("path", path), option("sync", "archive")) : NIL;

	for (size_t i = 0; i < declaration->n_options; i++)
		if (ced_option_find(options, declaration->options[i]->name) == NULL)
			options = lappend(
				options, option(declaration->options[i]->name, declaration->options[i]->value));

	/* That also rules out a fleet table. */
	if (ced_option_find(options, "sync") == NULL)
		options = lappend(options, option("sync", "hot"));
	return options;
}

static void
refuse_relative(const Ced__Declaration *relative, const char *role)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("the cloud names \"%s.%s\" as %s, but the rows of that are not archived there",
				   relative->schema, relative->name, role),
			errhint("If that is right, create the table yourself. Then run ced.rebuild() again."));
}

/* Creates it if need be.  One that was there must have no rows that the cloud is not sent. */
static const Ced__Declaration *
relative(const Creation *c, uint32 number, const char *role)
{
	const Ced__Declaration *declaration = c->description->declarations[number - 1];
	Oid relid = find(declaration);
	ListCell *cell;

	if (!OidIsValid(relid))
		relid = create(c, declaration, NULL);
	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE &&
			!list_member_oid(c->all->created, lfirst_oid(cell)) &&
			!ced_is_archived_on(c->all->server, lfirst_oid(cell)))
			refuse_relative(declaration, role);
	return declaration;
}

static void
make_rollup(const Creation *c, const Ced__Declaration *declaration)
{
	const bytea *state = ced_declaration_state(declaration);
	CedExportedRollup rollup = ced_rollup_exported(state);
	const RangeVar *view = checked_relation(rollup.view->schemaname, rollup.view->relname);
	Oid source = find(relative(c, declaration->source, "a rollup's source"));

	ced_untrusted_query(rollup.query);
	ced_untrusted_search_path(rollup.search_path);
	provide_schema(view);
	if (OidIsValid(RangeVarGetRelid(view, NoLock, true)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", view->relname));
	ced_rollup_define(find(declaration), state);
	if (ced_rollup_find(find(declaration), NULL)->source != source)
		ced_damaged("the description of the table",
					"Its query reads another table than its source.");
}

static Oid
create(const Creation *c, const Ced__Declaration *declaration, const char *path)
{
	CreateForeignTableStmt *statement = makeNode(CreateForeignTableStmt);
	const Ced__Declaration *parent;

	check_stack_depth();
	parent = declaration->parent > 0 ? relative(c, declaration->parent, "a parent") : NULL;
	statement->base.relation = name_of(declaration);
	statement->base.tableElts = ced_untrusted_columns(declaration->columns);
	if (path == NULL && declaration->partition_key[0] != '\0')
	{
		statement->base.type = T_CreateStmt;
		statement->base.partspec = ced_untrusted_partition_key(declaration->partition_key);
	}
	statement->servername = GetForeignServer(c->all->server)->servername;
	statement->options = options_of(declaration, path);
	provide_schema(statement->base.relation);
	run(statement);
	c->all->created = lappend_oid(c->all->created, find(declaration));
	for (size_t i = 0; i < declaration->n_constraints; i++)
		alter(declaration, AT_AddConstraint, ced_untrusted_constraint(declaration->constraints[i]));
	if (parent != NULL)
	{
		PartitionCmd *partition = makeNode(PartitionCmd);

		partition->name = name_of(declaration);
		partition->bound = ced_untrusted_bound(declaration->bound);
		alter(parent, AT_AttachPartition, partition);
	}
	if (declaration->source > 0)
		make_rollup(c, declaration);
	return find(declaration);
}

static bool
has_privilege(Oid function, Oid role, Oid object, const char *privilege)
{
	return DatumGetBool(OidFunctionCall3(function, ObjectIdGetDatum(role), ObjectIdGetDatum(object),
										 CStringGetTextDatum(privilege)));
}

/* The archive's owner, if that role could rebuild the table itself; otherwise the user. */
static Oid
choose_owner(const Creation *c, const Ced__Declaration *own)
{
	const Ced__Owner *recorded = c->description->owner;
	Oid owner = recorded != NULL ? get_role_oid(recorded->name, true) : GetUserId();
	Oid schema = get_namespace_oid(own->schema, true);

	if (recorded == NULL || owner == GetUserId() ||
		(OidIsValid(owner) && has_privs_of_role(GetUserId(), owner) && OidIsValid(schema) &&
		 has_privilege(F_HAS_SCHEMA_PRIVILEGE_OID_OID_TEXT, owner, schema, "CREATE") &&
		 has_privilege(F_HAS_SERVER_PRIVILEGE_OID_OID_TEXT, owner, c->all->server, "USAGE") &&
		 ced_link_get(c->all->server, owner) != NULL))
		return owner;
	ereport(NOTICE,
			errmsg("table \"%s\" belonged to role \"%s\", and now belongs to you", own->name,
				   recorded->name),
			errdetail("That role does not exist here, or could not create the table."));
	return GetUserId();
}

void
ced_recreate(CedRecreation *recreation, const Ced__Description *description, const char *path)
{
	Creation c = {recreation, description};
	const Ced__Declaration *own = ced_description_declaration(description);
	Oid user;
	int security;
	int settings;

	if (OidIsValid(find(own)))
	{
		ereport(
			WARNING, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("skipping archive \"%s\", because relation \"%s.%s\" exists with another path",
				   path, own->schema, own->name),
			errhint("To get its rows, rename that relation and run ced.rebuild() again."));
		return;
	}
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(choose_owner(&c, own), security | SECURITY_RESTRICTED_OPERATION);
	settings = ced_declaration_settings();
	recreation->described = lappend_oid(recreation->described, create(&c, own, path));
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, security);
}

void
ced_recreate_end(const CedRecreation *recreation)
{
	ListCell *table;
	ListCell *cell;

	foreach(table, recreation->created)
		foreach(cell, getOwnedSequences(lfirst_oid(table)))
		{
			Oid sequence = lfirst_oid(cell);
			Oid relid;
			int32 attnum;

			if (sequenceIsOwned(sequence, DEPENDENCY_AUTO, &relid, &attnum) ||
				sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &relid, &attnum))
				ced_run_sql(
					psprintf(
						"SELECT pg_catalog.setval($1, m) FROM (SELECT pg_catalog.max(%s) FROM %s) "
						"AS t (m) WHERE m OPERATOR(pg_catalog.>) 0",
						quote_identifier(get_attname(relid, (AttrNumber) attnum, false)),
						ced_quoted_relation(relid)),
					1, (Oid[]){REGCLASSOID}, (Datum[]){ObjectIdGetDatum(sequence)}, NULL);
		}
}
