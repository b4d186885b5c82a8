/*
 * file.h
 *		Segments in files, on either tier.
 */
#ifndef CED_FILE_H
#define CED_FILE_H

#include "nodes/pg_list.h"
#include "storage/fd.h"
#include "utils/uuid.h"

#include "format/segment.h"

/* Includes the terminator. */
#define CED_ID_CHARS (2 * UUID_LEN + 1)

/* The time that this process has spent reading segment files */
extern uint64 ced_file_read_nanoseconds;

/*
 * Opens a file, which stays open until the current context is reset.  Returns
 * NULL if there is none, and raises an error if its size is not "size".
 */
extern CedSource *ced_file_open(const char *path, const char *name, uint32 size);

/* Raises an error if the bytes cannot be written. */
extern void ced_file_write(int fd, const char *path, const char *bytes, size_t length,
						   off_t offset);

/* "could not <action> file ...", with class 53 whenever the cause is lack of room. */
extern void ced_file_error(const char *action, const char *path) __attribute__((noreturn));

extern void ced_directory_sync(const char *path);

/* Creates the directories that lead to "path", durably. */
extern void ced_file_make_parents(const char *path);

/* Creates or replaces a small file, and those directories.  The file is not synced. */
extern void ced_file_create(const char *path, const char *bytes, size_t length);

/* The entries of a directory, if it exists: all as strings, or those that are OIDs. */
extern List *ced_file_list(const char *path);
extern List *ced_file_list_numbered(const char *path);

extern void ced_id_format(const pg_uuid_t *id, char text[CED_ID_CHARS]);

/* Parses the start of a file name; returns the rest, or NULL if it is not an id. */
extern const char *ced_id_parse(const char *text, pg_uuid_t *id);

#endif
