/*
 * catalog.h
 *		Direct access to the extension's own tables, which no user may touch.
 *
 * Each has an index, whose first column is the table's first: an OID.  A scan names
 * any further one as "<table>_by_<column>".
 */
#ifndef CED_CATALOG_H
#define CED_CATALOG_H

#include "access/genam.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

typedef struct CedCatalogScan
{
	Relation rel;
	SysScanDesc scan;
	HeapTuple tuple;
	Datum values[24];
	bool nulls[24];
} CedCatalogScan;

/* InvalidOid if it is missing and that is allowed. */
extern Oid ced_catalog_oid(const char *name, bool missing_ok);

/* The lock is kept until the transaction ends, so that row pointers stay valid. */
extern Relation ced_catalog_open(const char *name, LOCKMODE lockmode);

#define CED_EVERY_OWNER OID_MAX

/* Finds the rows for "owner" that also pass "keys", which are on indexed columns. */
extern void ced_catalog_begin(CedCatalogScan *scan, const char *name, LOCKMODE lockmode,
							  Snapshot snapshot, Oid owner, int nkeys, const ScanKeyData *keys);
extern bool ced_catalog_next(CedCatalogScan *scan);

/* Scans from the end, where the latest version of a row mostly is. */
extern bool ced_catalog_previous(CedCatalogScan *scan);
extern void ced_catalog_end(CedCatalogScan *scan);

/* All three in one loop, which "break" may leave, but not "return".  The outer "for" runs once. */
#define CED_FOREACH_CATALOG_ROW(row, begin, ...)                                                   \
	for (CedCatalogScan row, *row##_open = (begin(&(row), __VA_ARGS__), &(row));                   \
		 row##_open != NULL; ced_catalog_end(&(row)), row##_open = NULL)                           \
		while (ced_catalog_next(&(row)))
#define ced_foreach_catalog_row(row, ...)                                                          \
	CED_FOREACH_CATALOG_ROW(row, ced_catalog_begin, __VA_ARGS__)

/*
 * A row that this command inserts is deleted at once.  Only the dirty snapshots of
 * others see it, and only until the transaction ends.
 */
#define CED_NO_COMMAND (InvalidCommandId - 2)

/* Without "nulls", every column has a value. */
extern void ced_catalog_insert(const char *name, Datum *values, bool *nulls, CommandId cid);

/* Deletes the scan's current row.  Raises a serialization failure if someone else has. */
extern void ced_catalog_delete(CedCatalogScan *scan, CommandId cid);

/* The same for a row that an earlier scan has found. */
extern void ced_catalog_delete_at(const char *name, ItemPointerData tid, CommandId cid);

/* Deletes the committed rows for "owner", and those of earlier commands, in any version. */
extern void ced_catalog_delete_all(const char *name, Oid owner);

/* For hooks: a database may lack the extension, and DROP EXTENSION takes tables in any order. */
extern bool ced_catalog_has(const char *name);

extern void ced_raise_concurrent_update(void) __attribute__((noreturn));

#endif
