/*
 * intent.c
 *		One small file for each table.  Losing it only asks for ced.recover().
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "archive/intent.h"
#include "format/directory.h"
#include "format/file.h"

/* A commit whose reply was lost may still arrive after the next has been sent. */
#define REMEMBERED 16

static char *
directory(void)
{
	return psprintf("ced_fdw_links/%u/intents", MyDatabaseId);
}

static char *
path_of(Oid relid)
{
	return psprintf("%s/%u", directory(), relid);
}

/* The latest comes first.  Zeros if there is no file. */
static void
read_tokens(Oid relid, uint64 tokens[REMEMBERED])
{
	size_t size = REMEMBERED * sizeof(uint64);
	int fd = OpenTransientFile(path_of(relid), O_RDONLY | PG_BINARY);

	if (fd < 0 || read(fd, tokens, size) != (ssize_t) size)
		memset(tokens, 0, size);
	if (fd >= 0)
		CloseTransientFile(fd);
}

/* The tokens are written in place, since they lie in one sector. */
void
ced_intent_write(Oid relid, uint64 token)
{
	uint64 tokens[REMEMBERED + 1] = {token};
	char *path = path_of(relid);
	bool is_new = access(path, F_OK) != 0;
	int fd;

	read_tokens(relid, tokens + 1);
	if (is_new)
		ced_file_make_parents(path);
	if ((fd = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY)) < 0)
		ced_file_error("create", path);
	ced_file_write(fd, path, (const char *) tokens, REMEMBERED * sizeof(uint64), 0);
	if (pg_fdatasync(fd) != 0)
		ced_file_error("fsync", path);
	CloseTransientFile(fd);
	for (get_parent_directory(path); is_new && path[0] != '\0'; get_parent_directory(path))
		ced_file_sync(path);
}

int
ced_intent_age(Oid relid, uint64 token)
{
	uint64 tokens[REMEMBERED];

	read_tokens(relid, tokens);
	for (int age = 0; age < REMEMBERED; age++)
		if (tokens[age] == token)
			return age;
	return -1;
}

void
ced_intent_keep_only(List *relids)
{
	ListCell *cell;

	foreach(cell, list_difference_oid(ced_file_list_numbered(directory()), relids))
		(void) unlink(path_of(lfirst_oid(cell)));
}
