/*
 * file.c
 *		Reads and writes the files that hold segments, and their directories.
 *
 * Readers use virtual file descriptors, which outlive subtransactions as
 * cursors do, and do not count against the limit on open files.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "portability/instr_time.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

#include "format/file.h"

/* Amortises the system call, and still leaves the bytes in the processor's cache. */
#define READ_AHEAD ((size_t) 128 * 1024)

typedef struct FileSource
{
	CedSource source;
	File file;
	MemoryContextCallback on_reset;
} FileSource;

uint64 ced_file_read_nanoseconds = 0;

void
ced_file_error(const char *action, const char *path)
{
	bool over_quota = errno == EDQUOT;

	ereport(ERROR, over_quota ? errcode(ERRCODE_DISK_FULL) : errcode_for_file_access(),
			errmsg("could not %s file \"%s\": %m", action, path));
}

/* A failing disk counts as damage. */
static void
read_error(const char *action, const char *name)
{
	if (errno == EIO)
		ced_unreadable(ERRCODE_IO_ERROR, psprintf("could not %s %s: %m", action, name), NULL, NULL);
	ereport(ERROR, errcode_for_file_access(), errmsg("could not %s %s: %m", action, name));
}

static void
read_file(CedSource *source, uint32 offset, uint32 length, char *to)
{
	File file = ((FileSource *) source)->file;
	instr_time start;
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(start);
	while (length > 0)
	{
		ssize_t count = FileRead(file, to, (int) length, offset, WAIT_EVENT_DATA_FILE_READ);

		if (count < 0)
			read_error("read", source->name);
		if (count == 0)
			ced_damaged(source->name, "The file has become shorter.");
		to += count;
		offset += count;
		length -= count;
	}
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	ced_file_read_nanoseconds += (uint64) (INSTR_TIME_GET_DOUBLE(elapsed) * 1e9);
}

static void
close_file(void *arg)
{
	FileClose(((FileSource *) arg)->file);
}

CedSource *
ced_file_open(const char *path, const char *name, uint32 size)
{
	FileSource *file = palloc0(sizeof(FileSource));
	off_t actual;

	file->file = PathNameOpenFile(path, O_RDONLY | PG_BINARY);
	if (file->file < 0 && errno == ENOENT)
		return NULL;
	if (file->file < 0)
		read_error("open", name);
	file->on_reset = (MemoryContextCallback){.func = close_file, .arg = file};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &file->on_reset);

	actual = FileSize(file->file);
	if (actual < 0)
		read_error("read", name);
	if (actual != (off_t) size)
		ced_damaged(name, psprintf("File \"%s\" has " INT64_FORMAT " bytes instead of %u.", path,
								   (int64) actual, size));
	file->source =
		(CedSource){.name = name, .size = size, .read = read_file, .read_ahead = READ_AHEAD};
	return &file->source;
}

void
ced_file_write(int fd, const char *path, const char *bytes, size_t length, off_t offset)
{
	while (length > 0)
	{
		ssize_t count;

		pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_WRITE);
		errno = ENOSPC; /* if nothing is written and no reason is given */
		count = pwrite(fd, bytes, length, offset);
		pgstat_report_wait_end();
		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0)
			ced_file_error("write to", path);
		bytes += count;
		offset += count;
		length -= count;
	}
}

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

	foreach_ptr(char, name, ced_file_list(path))
		if (strspn(name, "0123456789") == strlen(name))
			oids = lappend_oid(oids, atooid(name));
	return oids;
}

void
ced_id_format(const pg_uuid_t *id, char text[CED_ID_CHARS])
{
	text[hex_encode((const char *) id->data, UUID_LEN, text)] = '\0';
}

const char *
ced_id_parse(const char *text, pg_uuid_t *id)
{
	if (strspn(text, "0123456789abcdef") != CED_ID_CHARS - 1)
		return NULL;
	hex_decode(text, CED_ID_CHARS - 1, (char *) id->data);
	return text + CED_ID_CHARS - 1;
}
