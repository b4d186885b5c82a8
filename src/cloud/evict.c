/*
 * evict.c
 *		Least-recently-used eviction, with two reservations.
 *
 * A newcomer only displaces files that are clearly colder than itself.  Without
 * that, a hot set larger than the cache would be uploaded round and round.  And
 * no role loses files to another while it has no more than an equal share,
 * unless it is over its quota or has lost its admission.
 *
 * A lease keeps its file open, so eviction cannot disturb it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cloud/admission.h"
#include "cloud/evict.h"
#include "format/directory.h"
#include "server/background.h"
#include "server/settings.h"

#define CLEARLY_COLDER_SECONDS 60

/* What the smallest file takes on disk */
#define MIN_FILE_BYTES 4096

/* A role in one database */
typedef struct Tenant
{
	Oid database;
	Oid role;
	int64 bytes;
	int64 quota; /* known only in this database */
} Tenant;

/* The order in which room is sought */
typedef enum Pass
{
	OWN_QUOTA,
	OTHERS_QUOTAS,
	BUDGET,
	NUM_PASSES
} Pass;

typedef struct Census
{
	List *files; /* coldest first */
	List *tenants;
	int64 bytes;
} Census;

static int
by_last_use(const ListCell *a, const ListCell *b)
{
	const CedCachedFile *left = lfirst(a);
	const CedCachedFile *right = lfirst(b);

	return (left->used_at > right->used_at) - (left->used_at < right->used_at);
}

static Tenant *
find_tenant(Census *census, Oid database, Oid role)
{
	Tenant *tenant;
	ListCell *cell;

	foreach(cell, census->tenants)
	{
		tenant = lfirst(cell);
		if (tenant->database == database && tenant->role == role)
			return tenant;
	}
	tenant = palloc(sizeof(Tenant));
	*tenant = (Tenant){database, role, 0,
					   database == MyDatabaseId ? ced_admission_quota(role) : PG_INT64_MAX};
	census->tenants = lappend(census->tenants, tenant);
	return tenant;
}

static Tenant *
owner_of(Census *census, const CedCachedFile *file)
{
	return find_tenant(census, file->database, file->role);
}

/* "sign" is 1 for a file that comes, and -1 for one that goes. */
static void
count_file(Census *census, Tenant *tenant, int64 size, int sign)
{
	census->bytes += sign * Max(size, MIN_FILE_BYTES);
	tenant->bytes += sign * Max(size, MIN_FILE_BYTES);
}

static Census
take_census(void)
{
	Census census = {0};
	ListCell *cell;

	ced_cache_lock(CED_CACHE_DIRECTORY);
	census.files = ced_cache_list_all();
	list_sort(census.files, by_last_use);
	foreach(cell, census.files)
		count_file(&census, owner_of(&census, lfirst(cell)), ((CedCachedFile *) lfirst(cell))->size,
				   1);
	return census;
}

static int64
budget(void)
{
	return (int64) ced_cache_size * 1024;
}

static int64
equal_share(const Census *census)
{
	int admitted = 0;
	ListCell *cell;

	foreach(cell, census->tenants)
		admitted += ((Tenant *) lfirst(cell))->quota != CED_NOT_ADMITTED;
	return budget() / Max(admitted, 1);
}

static bool
is_due(const Census *census, Pass pass, const Tenant *self, const Tenant *owner)
{
	if (pass == OWN_QUOTA)
		return owner == self && self->bytes > self->quota;
	return census->bytes > budget() && (pass == BUDGET || owner->bytes > owner->quota);
}

static bool
may_displace(const CedNewcomer *newcomer, const Tenant *self, const CedCachedFile *file,
			 const Tenant *owner, int64 share)
{
	bool colder = file->used_at + CLEARLY_COLDER_SECONDS < newcomer->used_at;

	if (owner == self)
		return colder || (newcomer->urgent && strcmp(file->table, newcomer->table) != 0);
	return owner->bytes > owner->quota ||
		   (owner->bytes > share && (colder || self->bytes <= share));
}

const char *
ced_evict_for(const CedNewcomer *newcomer)
{
	Census census = take_census();
	Tenant *self = find_tenant(&census, MyDatabaseId, GetUserId());
	int64 share = equal_share(&census);
	List *victims = NIL;
	ListCell *cell;

	count_file(&census, self, newcomer->size, 1);

	for (Pass pass = 0; pass < NUM_PASSES; pass++)
		foreach(cell, census.files)
		{
			CedCachedFile *file = lfirst(cell);
			Tenant *owner = file != NULL ? owner_of(&census, file) : NULL;

			if (owner != NULL && is_due(&census, pass, self, owner) &&
				may_displace(newcomer, self, file, owner, share))
			{
				victims = lappend(victims, file);
				count_file(&census, owner, file->size, -1);
				lfirst(cell) = NULL;
			}
		}
	if (self->bytes > self->quota)
		return "the role's quota on the cloud is full of segments in use";
	if (census.bytes > budget())
		return "the cloud's cache is full of segments in use";
	foreach(cell, victims)
		ced_cache_remove(((CedCachedFile *) lfirst(cell))->path);
	return NULL;
}

void
ced_evict_excess(void)
{
	Census census;
	ListCell *cell;

	foreach(cell, ced_background_dropped_databases(ced_file_list_numbered(CED_CACHE_DIRECTORY)))
		(void) rmtree(psprintf(CED_CACHE_DIRECTORY "/%u", lfirst_oid(cell)), true);

	census = take_census();
	foreach(cell, census.files)
	{
		const CedCachedFile *file = lfirst(cell);
		Tenant *owner = owner_of(&census, file);

		if (census.bytes > budget() && owner->bytes > equal_share(&census))
		{
			ced_cache_remove(file->path);
			count_file(&census, owner, file->size, -1);
		}
	}
}
