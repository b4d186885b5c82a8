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

/* Below the data directory: pgsql_tmp_<database>/<role>/<edge's table>/<segment id> */
#define CED_CACHE_DIRECTORY "ced_fdw_cache"

/* In a table's directory, beside the segments */
#define CED_PATH_FILE "path"

/* The numbers in the name of a table's directory */
typedef struct CedEdgeTable
{
	uint64 cluster;
	Oid database;
	Oid relation;
} CedEdgeTable;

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
} CedCachedFile;

/* The OIDs of the databases that have a directory */
extern List *ced_cache_databases(void);
extern char *ced_cache_database_directory(Oid database);
extern char *ced_cache_directory_of(Oid database, Oid role, CedEdgeTable table);

/* These paths are always the current user's, and made of numbers only. */
extern char *ced_cache_role_directory(void);
extern char *ced_cache_table_directory(const Ced__TableRef *table);
extern char *ced_cache_segment_path(const char *directory, const uint8 *id);
extern CedEdgeTable ced_cache_table_of(const char *directory);

/* The file of an upload that is under way.  Appending returns false if that has been evicted. */
extern char *ced_partial_path(const char *directory, const uint8 *id, uint32 size);
extern bool ced_partial_append(const char *path, ProtobufCBinaryData piece, uint32 offset);

/* Lists of CedCachedFiles */
extern List *ced_cache_list_table(const char *directory);
extern List *ced_cache_list_all(void);

/* Seconds since 1970, the scale of "used_at" */
extern double ced_cache_now(void);

/* Moves a file's last use forward.  Returns false if there is no such file. */
extern bool ced_cache_touch(const char *path, double used_at);

/* Fills in the rest of a file from its path.  Returns false if that names no segment. */
extern bool ced_cache_examine(CedCachedFile *file);

/* For a file that eviction does not count, or no longer does.  It need not exist. */
extern void ced_cache_unlink(const char *path);

/* Records which of the edge's paths a directory serves.  Reading gives NULL for none. */
extern void ced_cache_register(const char *directory, const char *edge_path);
extern char *ced_cache_registered_path(const char *directory);

#endif
