/*
 * directory.h
 *		The directories that segment files lie in.
 */
#ifndef CED_DIRECTORY_H
#define CED_DIRECTORY_H

#include "nodes/pg_list.h"

extern void ced_directory_sync(const char *path);

/* Creates the directories that lead to "path", durably. */
extern void ced_file_make_parents(const char *path);

/* Creates or replaces a small file, and those directories.  The file is not synced. */
extern void ced_file_create(const char *path, const char *bytes, size_t length);

/* The entries of a directory, if it exists: all as strings, or those that are OIDs. */
extern List *ced_file_list(const char *path);
extern List *ced_file_list_numbered(const char *path);

#endif
