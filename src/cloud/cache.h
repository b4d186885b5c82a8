/*
 * cache.h
 *		The cloud's copies of segments.
 *
 * The files are the cache's only state, so there is nothing to recover after a
 * crash, and any of them may be removed at any time.
 */
#ifndef CED_CACHE_H
#define CED_CACHE_H

#include "cloud/tally.h"
#include "format/file.h"
#include "link/message.h"

/* Below the data directory: pgsql_tmp_<database>/<role>/<edge's table>/<segment id> */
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
} CedCachedFile;

/* For the postmaster. */
extern void ced_cache_init(void);

/* The OIDs of the databases that have a directory */
extern List *ced_cache_databases(void);
extern char *ced_cache_database_directory(Oid database);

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

/* Removes a file of the current user's, if it is there. */
extern void ced_cache_remove(const char *path);

/*
 * These need the tally's lock.  Locating returns
 * NULL for a file that has gone, and brings "used_at" up to date.
 * Unlinking is for a file that the tally no longer has.
 */
extern char *ced_cache_locate(const CedTenant *tenant, CedTallied *entry);
extern void ced_cache_unlink(const char *path);

/* Records which of the edge's paths a directory serves.  Reading gives NULL for none. */
extern void ced_cache_register(const char *directory, const char *edge_path);
extern char *ced_cache_registered_path(const char *directory);

#endif
