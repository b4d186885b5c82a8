/*
 * cache.c
 *		Names, lists and stamps the cached files.  A file's mtime is its last use.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "miscadmin.h"

#include "cloud/cache.h"
#include "format/file.h"
#include "server/clock.h"

/*
 * Base backups and pg_rewind pass over a directory whose name begins like this.
 * They need no cache, and a tar archive could not hold the longest of its paths.
 */
#define DATABASE_PREFIX "pgsql_tmp_"

char *
ced_cache_database_directory(Oid database)
{
	return psprintf(CED_CACHE_DIRECTORY "/" DATABASE_PREFIX "%u", database);
}

List *
ced_cache_databases(void)
{
	List *oids = NIL;
	ListCell *cell;

	foreach(cell, ced_file_list(CED_CACHE_DIRECTORY))
		if (strncmp(lfirst(cell), DATABASE_PREFIX, strlen(DATABASE_PREFIX)) == 0)
			oids = lappend_oid(oids, atooid((char *) lfirst(cell) + strlen(DATABASE_PREFIX)));
	return oids;
}

static char *
role_directory(Oid database, Oid role)
{
	return psprintf(CED_CACHE_DIRECTORY "/" DATABASE_PREFIX "%u/%u", database, role);
}

char *
ced_cache_directory_of(Oid database, Oid role, CedEdgeTable table)
{
	return psprintf("%s/" UINT64_FORMAT "_%u_%u", role_directory(database, role), table.cluster,
					table.database, table.relation);
}

CedEdgeTable
ced_cache_table_of(const char *directory)
{
	CedEdgeTable table = {0};
	char *rest;

	table.cluster = strtou64(last_dir_separator(directory) + 1, &rest, 10);
	if (*rest == '_')
		table.database = (Oid) strtoul(rest + 1, &rest, 10);
	if (*rest == '_')
		table.relation = atooid(rest + 1);
	return table;
}

char *
ced_cache_role_directory(void)
{
	return role_directory(MyDatabaseId, GetUserId());
}

char *
ced_cache_table_directory(const Ced__TableRef *table)
{
	return ced_cache_directory_of(MyDatabaseId, GetUserId(),
								  (CedEdgeTable){table->cluster, table->database, table->relation});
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
ced_partial_path(const char *directory, const uint8 *id, uint32 size)
{
	return psprintf("%s.%u", ced_cache_segment_path(directory, id), size);
}

bool
ced_partial_append(const char *path, ProtobufCBinaryData piece, uint32 offset)
{
	int fd = OpenTransientFile(path, O_WRONLY | PG_BINARY);

	if (fd < 0 && errno == ENOENT)
		return false;
	if (fd < 0)
		ced_file_error("open", path);
	ced_file_write(fd, path, (const char *) piece.data, piece.len, offset);
	if (CloseTransientFile(fd) != 0)
		ced_file_error("close", path);
	return true;
}

static double
seconds(struct timespec time)
{
	return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

bool
ced_cache_examine(CedCachedFile *file)
{
	const char *rest = ced_id_parse(last_dir_separator(file->path) + 1, &file->id);
	struct stat status;

	if (rest == NULL || stat(file->path, &status) != 0)
		return false;
	file->whole = rest[0] == '\0';
	file->size = file->whole ? status.st_size : strtoi64(rest + 1, NULL, 10);
	file->used_at = seconds(status.st_mtim);
	return true;
}

static List *
add_files(List *files, const char *directory, Oid database, Oid role)
{
	ListCell *cell;

	foreach(cell, ced_file_list(directory))
	{
		CedCachedFile file = {.table = directory, .database = database, .role = role};

		CHECK_FOR_INTERRUPTS();
		file.path = psprintf("%s/%s", directory, (char *) lfirst(cell));
		if (ced_cache_examine(&file))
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

	foreach(role, ced_file_list_numbered(ced_cache_database_directory(database)))
	{
		char *directory = role_directory(database, lfirst_oid(role));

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

	foreach(cell, ced_cache_databases())
		files = add_database(files, lfirst_oid(cell));
	return files;
}

double
ced_cache_now(void)
{
	return ced_read_clock(CLOCK_REALTIME);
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
ced_cache_unlink(const char *path)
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

	if (known == NULL || strncmp(known, edge_path, CED_MAX_PATH_BYTES) != 0)
		ced_file_create(psprintf("%s/" CED_PATH_FILE, directory), edge_path,
						strnlen(edge_path, CED_MAX_PATH_BYTES));
}
