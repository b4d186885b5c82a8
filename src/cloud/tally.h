/*
 * tally.h
 *		What each role has in the cache, kept in shared memory so that an upload
 *		need not look at the other files.
 *
 * The files remain the truth.  An entry may be for a file that has gone, or that
 * has been used since; whoever takes it from the heap finds that out.
 */
#ifndef CED_TALLY_H
#define CED_TALLY_H

#include "nodes/pg_list.h"
#include "utils/dsa.h"
#include "utils/uuid.h"

/* The numbers in the name of a table's directory */
typedef struct CedEdgeTable
{
	uint64 cluster;
	Oid database;
	Oid relation;
} CedEdgeTable;

typedef struct CedTallied
{
	double used_at;
	CedEdgeTable table;
	pg_uuid_t id;
	uint32 size; /* once whole */
} CedTallied;

/* A role in one database */
typedef struct CedTenant
{
	Oid database;
	Oid role;
	int64 listed;  /* bytes of the entries */
	int64 removed; /* the part of that whose files are known to have gone */
	size_t count;
	size_t capacity;
	dsa_pointer entries; /* a heap, with the coldest on top */
	dsa_pointer next;
} CedTenant;

extern void ced_tally_init(void);

/* These need no lock.  The time is ced_clock()'s, or 0 if the files must be counted anew. */
extern double ced_tally_counted_at(void);
extern int64 ced_tally_bytes(void);

/*
 * All else happens between these two, as does adding or removing a file.  After an
 * error in between, the files must be counted anew.
 */
extern void ced_tally_lock(void);
extern void ced_tally_unlock(void);

/* Forgets everything, for a new count. */
extern void ced_tally_clear(void);

extern List *ced_tally_tenants(void);
extern CedTenant *ced_tally_tenant(Oid database, Oid role);

/* NULL if there is no entry.  Valid until the tenant's entries change. */
extern const CedTallied *ced_tally_coldest(const CedTenant *tenant);
extern CedTallied ced_tally_pop(CedTenant *tenant);
extern void ced_tally_push(CedTenant *tenant, const CedTallied *entry);

/* What a file counts for: even the smallest takes a block on disk. */
static inline int64
ced_tally_weight(int64 size)
{
	return Max(size, 4096);
}

static inline int64
ced_tenant_bytes(const CedTenant *tenant)
{
	return Max(tenant->listed - tenant->removed, 0);
}

#endif
