/*
 * datadir.h
 *		The edge's segment files, and their WAL records.
 */
#ifndef CED_DATADIR_H
#define CED_DATADIR_H

#include "format/file.h"

/* Below the data directory.  Each database has a subdirectory, named by its OID. */
#define CED_DIRECTORY "ced_fdw"
#define CED_LINKS_DIRECTORY "ced_fdw_links"

/* As it appears in WAL records. */
typedef struct CedFileName
{
	pg_uuid_t id;
	uint64 xid; /* the full id of the transaction that wrote the file */
	Oid database;
	uint32 padding;
} CedFileName;

extern void ced_datadir_init(void);

extern char *ced_datadir_path(const CedFileName *name);
extern char *ced_datadir_directory(Oid database);

/* Returns the CedFileNames in a database's directory. */
extern List *ced_datadir_list(Oid database);

/* Writes a durable and logged file in this database, and returns the xid in its name. */
extern uint64 ced_datadir_create(const pg_uuid_t *id, const char *bytes, size_t length);

/* Standby queries that cannot see past "horizon" may need these files, and are cancelled. */
extern void ced_datadir_unlink(List *names, TransactionId horizon);
extern void ced_datadir_remove_database(Oid database);

/* Has a small file for each archived table, named by its OID; see ced_shipment_note_commit(). */
extern char *ced_note_directory(Oid database);

/* Writes such a file, here and on standbys, once all earlier WAL is flushed. */
extern void ced_note_write(Oid relid, const char *bytes, size_t length);

/* Warns of each link at or below a path in the data directory. */
extern void ced_symlinks_warn(const char *path);

#endif
