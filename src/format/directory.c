/*
 * directory.c
 *		Creates and lists directories.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "format/directory.h"
#include "format/file.h"

/* PostgreSQL would report an exhausted quota as an internal error, and not as lack of room. */
void
ced_directory_sync(const char *path)
{
	if (fsync_fname_ext(path, true, false, DEBUG5) != 0)
		ced_file_error("fsync", path);
}

void
ced_file_make_parents(const char *path)
{
	char directory[MAXPGPATH];

	strlcpy(directory, path, sizeof(directory));
	get_parent_directory(directory);
	if (directory[0] == '\0' || access(directory, F_OK) == 0)
		return;
	ced_file_make_parents(directory);
	if (MakePGDirectory(directory) != 0 && errno != EEXIST)
		ced_file_error("create", directory);
	get_parent_directory(directory);
	ced_directory_sync(directory[0] == '\0' ? "." : directory);
}

void
ced_file_create(const char *path, const char *bytes, size_t length)
{
	int fd;

	ced_file_make_parents(path);
	if ((fd = OpenTransientFile(path, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY)) < 0)
		ced_file_error("create", path);
	ced_file_write(fd, path, bytes, length, 0);
	CloseTransientFile(fd);
}

List *
ced_file_list(const char *path)
{
	DIR *directory = AllocateDir(path);
	List *names = NIL;
	struct dirent *entry;

	if (directory == NULL && (errno == ENOENT || errno == ENOTDIR))
		return NIL;
	while ((entry = ReadDir(directory, path)) != NULL)
		if (entry->d_name[0] != '.')
			names = lappend(names, pstrdup(entry->d_name));
	FreeDir(directory);
	return names;
}

List *
ced_file_list_numbered(const char *path)
{
	List *oids = NIL;
	ListCell *cell;

	foreach(cell, ced_file_list(path))
		if (strspn(lfirst(cell), "0123456789") == strlen(lfirst(cell)))
			oids = lappend_oid(oids, atooid(lfirst(cell)));
	return oids;
}
