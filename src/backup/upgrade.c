/*
 * upgrade.c
 *		Brings the segment files over from the cluster in ced.upgrade_from.
 *
 * pg_upgrade moves the manifest, knows nothing of the files, and ends by
 * offering to delete them.  But it runs two statements in the new cluster while
 * an error can still stop it: it LOADs our library among its checks, and it
 * creates our handler in each database that has the extension.
 *
 * Segments never change, so both clusters can share them through hard links.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "storage/copydir.h"

#include "backup/upgrade.h"
#include "format/file.h"
#include "server/settings.h"
#include "store/datadir.h"

static char *
old_path(const char *path)
{
	return psprintf("%s/%s", ced_upgrade_from, path);
}

static bool
names_another_cluster(void)
{
	struct stat theirs;
	struct stat ours;

	return is_absolute_path(ced_upgrade_from) && stat(old_path("PG_VERSION"), &theirs) == 0 &&
		   stat("PG_VERSION", &ours) == 0 &&
		   (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

/* A cluster keeps the command line of its last start, and only pg_upgrade passes -b. */
static bool
was_started_by_this_upgrade(void)
{
	char *path = old_path("postmaster.opts");
	char line[4 * MAXPGPATH] = "";
	struct stat start;
	struct stat run;
	FILE *file;

	if (stat(path, &start) != 0 ||
		(stat("pg_upgrade_output.d", &run) == 0 && start.st_mtime < run.st_mtime))
		return false;
	file = AllocateFile(path, "r");
	if (file == NULL)
		ced_file_error("open", path);
	if (fgets(line, sizeof(line), file) == NULL)
		line[0] = '\0';
	FreeFile(file);
	return strstr(line, " \"-b\"") != NULL;
}

/* pg_upgrade --check uses an old cluster that is running as it is. */
static void
check_old_cluster(bool may_be_running)
{
	const char *problem = NULL;

	if (ced_upgrade_from[0] == '\0')
		problem = "ced.upgrade_from is not set.";
	else if (!names_another_cluster())
		problem = "ced.upgrade_from is not the absolute path of another cluster.";
	else if (!was_started_by_this_upgrade() &&
			 !(may_be_running && access(old_path("postmaster.pid"), F_OK) == 0))
		problem = "ced.upgrade_from names a cluster that is not the one being upgraded.";
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ced_fdw must bring its segment files over from the old cluster"),
				errdetail_internal("%s", problem),
				errhint("Run pg_upgrade with --new-options \"-c "
						"ced.upgrade_from=/path/of/old/data/directory\"."));
}

/* Databases keep their OIDs in an upgrade from PostgreSQL 15 or later. */
static void
carry_over_files(const char *directory, bool may_share)
{
	List *files = ced_file_list(old_path(directory));

	Assert(IsBinaryUpgrade && names_another_cluster());
	foreach_ptr(char, file, files)
	{
		char *to = psprintf("%s/%s", directory, file);

		ced_file_make_parents(to);
		if (unlink(to) != 0 && errno != ENOENT)
			ced_file_error("remove", to);
		if (!may_share || link(old_path(to), to) != 0)
			copy_file(old_path(to), to);
		fsync_fname_ext(to, false, false, ERROR);
	}
	if (files != NIL)
		ced_directory_sync(directory);
}

void
ced_upgrade_before(const Node *statement)
{
	if (IsA(statement, LoadStmt) && strstr(((LoadStmt *) statement)->filename, "ced_fdw") != NULL)
		check_old_cluster(true);
	else if (IsA(statement, CreateFunctionStmt) &&
			 strcmp(strVal(llast(((CreateFunctionStmt *) statement)->funcname)),
					"ced_fdw_handler") == 0)
	{
		check_old_cluster(false);
		carry_over_files(ced_datadir_directory(MyDatabaseId), true);
		carry_over_files(ced_note_directory(MyDatabaseId), false);
	}
}
