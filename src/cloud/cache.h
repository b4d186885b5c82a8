/*
 * cache.h
 *		The cloud's copies of segments.
 *
 * The files are the cache's only state, so there is nothing to recover after a
 * crash, and any of them may be removed at any time.
 */
#ifndef CED_CACHE_H
#define CED_CACHE_H

#include "format/file.h"
#include "link/message.h"

/* Below the data directory: <database>/<role>/<edge's table>/<segment id> */
#define CED_CACHE_DIRECTORY "ced_fdw_cache"

/* In a table's directory, beside the segments */
#define CED_PATH_FILE "path"

/* A segment, whole or on its way. */
typedef struct CedCachedFile
{
	char *path;
	const char *table; /* the directory; equal strings are the same pointer */
	Oid database;
	Oid role;
	pg_uuid_t id;
	bool whole;
	int64 size; /* once whole */
	double used_at;
	double changed_at; /* when it last grew, was named or was stamped */
} CedCachedFile;

/* These paths are always the current user's, and made of numbers only. */
extern char *ced_cache_role_directory(void);
extern char *ced_cache_table_directory(const Ced__TableRef *table);
extern char *ced_cache_segment_path(const char *directory, const uint8 *id);
extern char *ced_cache_partial_path(const char *directory, const Ced__SegmentRef *segment);

/* Lists of CedCachedFiles */
extern List *ced_cache_list_table(const char *directory);
extern List *ced_cache_list_all(void);

/* Seconds since 1970, the scale of "used_at" */
extern double ced_cache_now(void);

/* A time that no later change to a file precedes; and when a file or directory last changed */
extern double ced_cache_file_clock(void);
extern double ced_cache_changed_at(const char *path);

/* Moves a file's last use forward.  Returns false if there is no such file. */
extern bool ced_cache_touch(const char *path, double used_at);
extern void ced_cache_remove(const char *path);

/* Records which of the edge's paths a directory serves.  Reading gives NULL for none. */
extern void ced_cache_register(const char *directory, const char *edge_path);
extern char *ced_cache_registered_path(const char *directory);

/* Held until the end of the transaction.  "name" is a file's path, or the cache's. */
extern void ced_cache_lock(const char *name);

#endif
