/*
 * evict.c
 *		Least-recently-used eviction, with two reservations.
 *
 * A newcomer only displaces files that are clearly colder than itself.  Without
 * that, a hot set larger than the cache would be uploaded round and round.  And
 * no role loses files to another while it has no more than an equal share.
 *
 * A lease keeps its file open, so eviction cannot disturb it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "background.h"
#include "cloud/evict.h"
#include "settings.h"

#define CLEARLY_COLDER_SECONDS 60

typedef struct Tenant
{
	Oid role;
	int64 bytes;
} Tenant;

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
find_tenant(Census *census, Oid role)
{
	Tenant *tenant;
	ListCell *cell;

	foreach(cell, census->tenants)
		if (((Tenant *) lfirst(cell))->role == role)
			return lfirst(cell);
	tenant = palloc(sizeof(Tenant));
	*tenant = (Tenant){role, 0};
	census->tenants = lappend(census->tenants, tenant);
	return tenant;
}

static void
count_bytes(Census *census, Oid role, int64 bytes)
{
	census->bytes += bytes;
	find_tenant(census, role)->bytes += bytes;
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
		count_bytes(&census, ((CedCachedFile *) lfirst(cell))->role,
					((CedCachedFile *) lfirst(cell))->size);
	return census;
}

static int64
budget(void)
{
	return (int64) ced_cache_size * 1024;
}

static int64
fair_share(const Census *census)
{
	int tenants = list_length(census->tenants);

	return budget() / Max(tenants, 1);
}

static bool
may_displace(Census *census, const CedNewcomer *newcomer, const CedCachedFile *file)
{
	int64 share = fair_share(census);
	bool colder = file->used_at + CLEARLY_COLDER_SECONDS < newcomer->used_at;

	if (file->role == GetUserId())
		return colder || (newcomer->urgent && strcmp(file->table, newcomer->table) != 0);
	return find_tenant(census, file->role)->bytes > share &&
		   (colder || find_tenant(census, GetUserId())->bytes <= share);
}

const char *
ced_evict_for(const CedNewcomer *newcomer)
{
	Census census = take_census();
	const Tenant *self = find_tenant(&census, GetUserId());
	int64 quota = newcomer->quota >= 0 ? newcomer->quota : PG_INT64_MAX;
	List *victims = NIL;
	ListCell *cell;

	count_bytes(&census, self->role, newcomer->size);
	foreach(cell, census.files)
	{
		CedCachedFile *file = lfirst(cell);
		bool helps = self->bytes > quota ? file->role == self->role : census.bytes > budget();

		if (helps && may_displace(&census, newcomer, file))
		{
			victims = lappend(victims, file);
			count_bytes(&census, file->role, -file->size);
		}
	}
	if (self->bytes > quota)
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

		if (census.bytes > budget() &&
			find_tenant(&census, file->role)->bytes > fair_share(&census))
		{
			ced_cache_remove(file->path);
			count_bytes(&census, file->role, -file->size);
		}
	}
}
