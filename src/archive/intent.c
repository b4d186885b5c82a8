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

/* The tokens are written in place, since they lie in one sector. */
void
ced_intent_write(Oid relid, uint64 base_token, uint64 next_token)
{
	uint64 tokens[] = {base_token, next_token};
	char *path = path_of(relid);
	bool is_new = access(path, F_OK) != 0;
	int fd;

	if (is_new)
		ced_file_make_parents(path);
	if ((fd = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY)) < 0)
		ced_file_error("create", path);
	ced_file_write(fd, path, (const char *) tokens, sizeof(tokens), 0);
	if (pg_fdatasync(fd) != 0)
		ced_file_error("fsync", path);
	CloseTransientFile(fd);
	for (get_parent_directory(path); is_new && path[0] != '\0'; get_parent_directory(path))
		ced_file_sync(path);
}

bool
ced_intent_has(Oid relid, uint64 token)
{
	uint64 tokens[2];
	int fd = OpenTransientFile(path_of(relid), O_RDONLY | PG_BINARY);
	bool found = fd >= 0 && read(fd, tokens, sizeof(tokens)) == sizeof(tokens) &&
				 (tokens[0] == token || tokens[1] == token);

	if (fd >= 0)
		CloseTransientFile(fd);
	return found;
}

void
ced_intent_keep_only(List *relids)
{
	ListCell *cell;

	foreach(cell, list_difference_oid(ced_file_list_numbered(directory()), relids))
		(void) unlink(path_of(lfirst_oid(cell)));
}
