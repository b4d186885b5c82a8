/*
 * symlinks.c
 *		Finds symbolic links among the segment files and their directories.
 *
 * A backup without those files still verifies, so nothing else would tell.  What
 * is already behind a link stays readable.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "storage/fd.h"

#include "store/symlinks.h"

static void
report_link(int level, const char *path)
{
	ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("\"%s\" in the data directory is a symbolic link", path),
			errdetail("Base backups would lack the rows behind it, so no segment file is written "
					  "there."),
			errhint("Move the files into the data directory, or mount their disk in place of the "
					"link."));
}

void
ced_symlinks_refuse(const char *file)
{
	char path[MAXPGPATH];
	struct stat status;

	for (strlcpy(path, file, sizeof(path)); path[0] != '\0'; get_parent_directory(path))
		if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
			report_link(ERROR, path);
}

void
ced_symlinks_warn(const char *path)
{
	struct stat status;
	struct dirent *entry;
	DIR *directory;

	if (lstat(path, &status) != 0)
		return;
	if (S_ISLNK(status.st_mode))
		report_link(WARNING, path);
	if (!S_ISDIR(status.st_mode))
		return;
	directory = AllocateDir(path);
	while ((entry = ReadDirExtended(directory, path, LOG)) != NULL)
		if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
		{
			char below[MAXPGPATH];

			snprintf(below, sizeof(below), "%s/%s", path, entry->d_name);
			ced_symlinks_warn(below);
		}
	FreeDir(directory);
}
