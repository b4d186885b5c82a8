/*
 * cache.c
 *		Names, lists and stamps the cached files.  A file's mtime is its last use.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "cloud/cache.h"
#include "format/directory.h"
#include "server/clock.h"

/* SQL's advisory locks have 1 or 2 in this field of their tags. */
#define LOCK_SPACE 0xced

char *
ced_cache_role_directory(void)
{
	return psprintf(CED_CACHE_DIRECTORY "/%u/%u", MyDatabaseId, GetUserId());
}

char *
ced_cache_table_directory(const Ced__TableRef *table)
{
	return psprintf("%s/" UINT64_FORMAT "_%u_%u", ced_cache_role_directory(), table->cluster,
					table->database, table->relation);
}

char *
ced_cache_segment_path(const char *directory, const uint8 *id)
{
	char name[CED_ID_CHARS];

	ced_id_format((const pg_uuid_t *) id, name);
	return psprintf("%s/%s", directory, name);
}

/* The final size is in the name, so that the room is taken from the first piece on. */
char *
ced_cache_partial_path(const char *directory, const Ced__SegmentRef *segment)
{
	return psprintf("%s.%u", ced_cache_segment_path(directory, segment->id.data), segment->size);
}

static double
seconds(struct timespec time)
{
	return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

static List *
add_files(List *files, const char *directory, Oid database, Oid role)
{
	ListCell *cell;

	foreach(cell, ced_file_list(directory))
	{
		CedCachedFile file = {.table = directory, .database = database, .role = role};
		const char *rest = ced_id_parse(lfirst(cell), &file.id);
		struct stat status;

		CHECK_FOR_INTERRUPTS();
		file.path = psprintf("%s/%s", directory, (char *) lfirst(cell));
		if (rest == NULL || stat(file.path, &status) != 0)
			continue;
		file.whole = rest[0] == '\0';
		file.size = file.whole ? status.st_size : strtoi64(rest + 1, NULL, 10);
		file.used_at = seconds(status.st_mtim);
		file.changed_at = seconds(status.st_ctim);
		files = lappend(files, memcpy(palloc(sizeof(file)), &file, sizeof(file)));
	}
	return files;
}

List *
ced_cache_list_table(const char *directory)
{
	return add_files(NIL, directory, MyDatabaseId, GetUserId());
}

static List *
add_database(List *files, Oid database)
{
	ListCell *role;
	ListCell *table;

	foreach(role, ced_file_list_numbered(psprintf(CED_CACHE_DIRECTORY "/%u", database)))
	{
		char *directory = psprintf(CED_CACHE_DIRECTORY "/%u/%u", database, lfirst_oid(role));

		foreach(table, ced_file_list(directory))
			files = add_files(files, psprintf("%s/%s", directory, (char *) lfirst(table)), database,
							  lfirst_oid(role));
	}
	return files;
}

List *
ced_cache_list_all(void)
{
	List *files = NIL;
	ListCell *cell;

	foreach(cell, ced_file_list_numbered(CED_CACHE_DIRECTORY))
		files = add_database(files, lfirst_oid(cell));
	return files;
}

double
ced_cache_now(void)
{
	return ced_read_clock(CLOCK_REALTIME);
}

double
ced_cache_file_clock(void)
{
	return ced_read_clock(CLOCK_REALTIME_COARSE);
}

double
ced_cache_changed_at(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? seconds(status.st_ctim) : 0;
}

bool
ced_cache_touch(const char *path, double used_at)
{
	/* Stamping a file dirties its inode, which one scan should not do for every lease. */
	const double resolution = 0.05;
	struct timespec times[2] = {{.tv_nsec = UTIME_OMIT},
								{(time_t) used_at, (long) (fmod(used_at, 1) * 1e9)}};
	struct stat status;

	if (stat(path, &status) != 0)
		return false;
	if (seconds(status.st_mtim) + resolution < used_at)
		(void) utimensat(AT_FDCWD, path, times, 0);
	return true;
}

void
ced_cache_remove(const char *path)
{
	if (unlink(path) != 0 && errno != ENOENT)
		ced_file_error("remove", path);
}

char *
ced_cache_registered_path(const char *directory)
{
	int fd = OpenTransientFile(psprintf("%s/" CED_PATH_FILE, directory), O_RDONLY | PG_BINARY);
	char *text = palloc0(CED_MAX_PATH_BYTES + 1);
	ssize_t length;

	if (fd < 0)
		return NULL;
	length = read(fd, text, CED_MAX_PATH_BYTES);
	CloseTransientFile(fd);
	return length > 0 ? text : NULL;
}

void
ced_cache_register(const char *directory, const char *edge_path)
{
	const char *known = ced_cache_registered_path(directory);
	char *path = psprintf("%s/" CED_PATH_FILE, directory);
	int fd;

	if (known != NULL && strncmp(known, edge_path, CED_MAX_PATH_BYTES) == 0)
		return;
	ced_file_make_parents(path);
	fd = OpenTransientFile(path, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY);
	if (fd < 0)
		ced_file_error("create", path);
	ced_file_write(fd, path, edge_path, strnlen(edge_path, CED_MAX_PATH_BYTES), 0);
	CloseTransientFile(fd);
}

void
ced_cache_lock(const char *name)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, InvalidOid, (uint32) (hash >> 32), (uint32) hash, LOCK_SPACE);
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
}
