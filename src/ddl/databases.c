/*
 * databases.c
 *		CREATE, ALTER and DROP DATABASE.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "backup/upgrade.h"
#include "ddl/databases.h"
#include "server/background.h"
#include "store/datadir.h"
#include "store/table.h"

static const char *
template_of(const CreatedbStmt *create)
{
	DefElem *option = ced_option_find(create->options, "template");

	return option != NULL && option->arg != NULL ? defGetString(option) : "template1";
}

/* The database that the statement needs to itself, or NULL. */
static const char *
needed_alone(const Node *statement)
{
	if (IsA(statement, DropdbStmt))
		return ((DropdbStmt *) statement)->dbname;
	if (IsA(statement, CreatedbStmt))
		return template_of((CreatedbStmt *) statement);
	if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
		return ((RenameStmt *) statement)->subname;
	if (IsA(statement, AlterDatabaseStmt) &&
		ced_option_find(((AlterDatabaseStmt *) statement)->options, "tablespace"))
		return ((AlterDatabaseStmt *) statement)->dbname;
	return NULL;
}

static bool
may_create_databases(void)
{
	HeapTuple role = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(GetUserId()));

	return role != NULL && ((Form_pg_authid) GETSTRUCT(role))->rolcreatedb;
}

/* For a role that does not own it */
static bool
may_copy(const CreatedbStmt *create, Oid template)
{
	HeapTuple database = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(template));

	return database != NULL && ((Form_pg_database) GETSTRUCT(database))->datistemplate &&
		   may_create_databases() && !OidIsValid(get_database_oid(create->dbname, true)) &&
		   ced_datadir_list(template) == NIL;
}

/* This comes before core's checks, so a statement that is bound to fail must be told apart here. */
static void
evict_workers(const Node *statement)
{
	const char *name = needed_alone(statement);
	Oid database = name != NULL ? get_database_oid(name, true) : InvalidOid;

	if (OidIsValid(database) &&
		(ced_owns_database(database) ||
		 (IsA(statement, CreatedbStmt) && may_copy((const CreatedbStmt *) statement, database))))
		ced_background_evict(database);
}

void
ced_databases_check_template(const Node *statement)
{
	const char *name = template_of((const CreatedbStmt *) statement);

	if (ced_datadir_list(get_database_oid(name, false)) != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot copy database \"%s\", which has ced_fdw segment files", name),
				errhint("Copy it with pg_dump instead."));
}

void
ced_databases_before(const Node *statement)
{
	const TransactionStmt *transaction = (const TransactionStmt *) statement;

	if (IsBinaryUpgrade)
		ced_upgrade_before(statement);
	else if (IsA(statement, TransactionStmt))
	{
		/* The process that prepared the transaction has asked too early. */
		for (int task = 0; transaction->kind == TRANS_STMT_COMMIT_PREPARED && task < CED_NUM_TASKS;
			 task++)
			ced_background_request_at_end(task);
	}
	else if (IsA(statement, AlterForeignServerStmt) || IsA(statement, AlterUserMappingStmt) ||
			 IsA(statement, CreateUserMappingStmt))
		ced_background_request_at_end(CED_TASK_UPLOAD);
	else
		evict_workers(statement);
}
