/*
 * databases.c
 *		CREATE, ALTER and DROP DATABASE, and pg_upgrade.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/copydir.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "background.h"
#include "settings.h"
#include "store/databases.h"
#include "store/files.h"

static const DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	return NULL;
}

static const char *
template_of(const CreatedbStmt *create)
{
	const DefElem *option = find_option(create->options, "template");

	return option != NULL && option->arg != NULL ? defGetString(unconstify(DefElem *, option))
												 : "template1";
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
		find_option(((AlterDatabaseStmt *) statement)->options, "tablespace"))
		return ((AlterDatabaseStmt *) statement)->dbname;
	return NULL;
}

static bool
may_create_databases(void)
{
	HeapTuple role = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(GetUserId()));

	return role != NULL && ((Form_pg_authid) GETSTRUCT(role))->rolcreatedb;
}

static void
evict_workers(const Node *statement)
{
	const char *name = needed_alone(statement);
	Oid database = name != NULL ? get_database_oid(name, true) : InvalidOid;

	if (OidIsValid(database) &&
		(ced_owns_database(database) || (IsA(statement, CreatedbStmt) && may_create_databases())))
		ced_background_evict(database);
}

void
ced_databases_check_template(const Node *statement)
{
	const char *name = template_of((const CreatedbStmt *) statement);

	if (ced_files_list(get_database_oid(name, false)) != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot copy database \"%s\", which has ced_fdw segment files", name),
				errhint("Copy it with pg_dump instead."));
}

static void
carry_over(const char *from, const char *to)
{
	/* An earlier run, or a check, may have left the file here, perhaps unfinished. */
	ced_file_make_parents(to);
	if (unlink(to) != 0 && errno != ENOENT)
		ced_file_error("remove", to);
	if (link(from, to) != 0 && errno != ENOENT)
	{
		copy_file(unconstify(char *, from), unconstify(char *, to));
		ced_file_sync(to);
	}
}

static bool
is_another_cluster(const char *directory)
{
	struct stat theirs;
	struct stat ours;

	return is_absolute_path(directory) &&
		   stat(psprintf("%s/PG_VERSION", directory), &theirs) == 0 &&
		   stat("PG_VERSION", &ours) == 0 &&
		   (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

/*
 * pg_upgrade moves the manifest, and knows nothing of the files.  But it tries
 * to LOAD our library in the new cluster while an error can still stop it.
 * Segments never change, so both clusters can share them through hard links.
 */
static void
carry_over_files(void)
{
	ListCell *database;
	ListCell *file;

	if (!is_another_cluster(ced_upgrade_from))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("ced_fdw must bring its segment files over from the old cluster"),
			errhint(
				"Run pg_upgrade with --new-options \"-c ced.upgrade_from=/path/of/old/data/directory\"."));
	foreach(database, ced_file_list_numbered(psprintf("%s/" CED_DIRECTORY, ced_upgrade_from)))
	{
		char *directory = ced_files_directory(lfirst_oid(database));
		List *files = ced_file_list(psprintf("%s/%s", ced_upgrade_from, directory));

		foreach(file, files)
			carry_over(psprintf("%s/%s/%s", ced_upgrade_from, directory, (char *) lfirst(file)),
					   psprintf("%s/%s", directory, (char *) lfirst(file)));
		if (files != NIL)
			ced_file_sync(directory);
	}
}

void
ced_databases_before(const Node *statement)
{
	const TransactionStmt *transaction = (const TransactionStmt *) statement;

	if (IsBinaryUpgrade && IsA(statement, LoadStmt) &&
		strstr(((LoadStmt *) statement)->filename, "ced_fdw"))
		carry_over_files();
	else if (IsA(statement, TransactionStmt))
	{
		/* The process that prepared the transaction has asked too early. */
		for (int task = 0; transaction->kind == TRANS_STMT_COMMIT_PREPARED && task < CED_NUM_TASKS;
			 task++)
			ced_background_request_at_end(task);
	}
	else if (IsA(statement, AlterForeignServerStmt) || IsA(statement, AlterUserMappingStmt) ||
			 IsA(statement, CreateUserMappingStmt))
		ced_background_request_at_end(CED_TASK_PIPE);
	else
		evict_workers(statement);
}
