/*
 * intent.c
 *		One small file for each table.  Losing it only asks for ced.recover().
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"

#include "format/directory.h"
#include "format/file.h"
#include "store/intent.h"
#include "store/stamp.h"

/* A commit whose reply was lost may still arrive after the next has been sent. */
#define REMEMBERED 16

typedef struct Intents
{
	uint64 stamp;
	struct
	{
		uint64 epoch;
		uint64 token;
	} sent[REMEMBERED]; /* the latest first */
} Intents;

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

/* Zeros if there is no file. */
static Intents
read_intents(Oid relid)
{
	Intents intents;
	int fd = OpenTransientFile(path_of(relid), O_RDONLY | PG_BINARY);

	if (fd < 0 || read(fd, &intents, sizeof(intents)) != (ssize_t) sizeof(intents))
		intents = (Intents){0};
	if (fd >= 0)
		CloseTransientFile(fd);
	for (int age = 0; intents.stamp != ced_stamp() && age < REMEMBERED; age++)
		intents.sent[age].epoch = 0;
	return intents;
}

/* The file is written in place, since it lies in one sector. */
void
ced_intent_write(Oid relid, uint64 epoch, uint64 token)
{
	Intents old = read_intents(relid);
	Intents intents = {ced_stamp(), {{epoch, token}}};
	char *path = path_of(relid);
	bool is_new = access(path, F_OK) != 0;
	int fd;

	memcpy(intents.sent + 1, old.sent, sizeof(old.sent) - sizeof(old.sent[0]));
	if (is_new)
		ced_file_make_parents(path);
	if ((fd = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY)) < 0)
		ced_file_error("create", path);
	ced_file_write(fd, path, (const char *) &intents, sizeof(intents), 0);
	if (pg_fdatasync(fd) != 0)
		ced_file_error("fsync", path);
	CloseTransientFile(fd);
	for (get_parent_directory(path); is_new && path[0] != '\0'; get_parent_directory(path))
		ced_directory_sync(path);
}

bool
ced_intent_owns(Oid relid, uint64 epoch)
{
	Intents intents = read_intents(relid);

	for (int age = 0; epoch != 0 && age < REMEMBERED; age++)
		if (intents.sent[age].epoch == epoch)
			return true;
	return false;
}

int
ced_intent_age(Oid relid, uint64 token)
{
	Intents intents = read_intents(relid);

	for (int age = 0; age < REMEMBERED; age++)
		if (intents.sent[age].token == token)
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
