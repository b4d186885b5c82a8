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

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "cloud/admission.h"
#include "cloud/evict.h"
#include "format/directory.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/settings.h"

#define CLEARLY_COLDER_SECONDS 60

/* The tally is put right this often, in case someone has added or removed files by hand. */
#define RECOUNT_SECONDS 1800

/* What stays free by default: this share of the disk, up to PostgreSQL's default max_wal_size */
#define FREE_SHARE 4
#define MAX_FREE_BYTES (INT64CONST(1) << 30)

/* The order in which room is sought */
typedef enum Pass
{
	OWN_QUOTA,
	OTHERS_QUOTAS,
	BUDGET,
	NUM_PASSES
} Pass;

typedef struct Owner
{
	CedTenant *tenant;
	int64 quota; /* known only in this database */
	int64 extra; /* bytes that count, but are not in the tenant's heap */
} Owner;

/* An entry that is out of its heap while room is sought */
typedef struct Taken
{
	CedTenant *tenant;
	CedTallied entry;
	const char *path; /* NULL if it is only passed over */
} Taken;

typedef struct Search
{
	const CedTallied *newcomer; /* NULL if the cache just shrinks */
	bool urgent;
	int64 budget;
	int64 share;
	List *owners;
	Owner *self;
	List *taken;
} Search;

static int keep_free = -1; /* kB */

void
ced_evict_init(void)
{
	DefineCustomIntVariable("ced.cache_keep_free",
							"Sets the disk space that the cloud's cache leaves free.",
							"-1 means a quarter of the disk, but at most 1GB.", &keep_free, -1, -1,
							INT_MAX, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	ced_cache_init();
}

/* The free bytes beyond "share" of those that must stay free.  May be negative. */
static int64
spare_disk(double share)
{
	struct statvfs disk;
	int64 reserve;

	if (statvfs(CED_CACHE_DIRECTORY, &disk) != 0 && statvfs(".", &disk) != 0)
		ced_file_error("examine", CED_CACHE_DIRECTORY);
	reserve = keep_free >= 0
				  ? (int64) keep_free * 1024
				  : Min((int64) (disk.f_blocks * disk.f_frsize) / FREE_SHARE, MAX_FREE_BYTES);
	return (int64) (disk.f_bavail * disk.f_frsize) - (int64) ((double) reserve * share);
}

bool
ced_evict_disk_has_room(void)
{
	return spare_disk(0.5) >= 0;
}

static int64
configured_size(void)
{
	return (int64) ced_cache_size * 1024;
}

/* For a cache that now takes so many bytes */
static int64
budget(int64 bytes)
{
	int64 possible = bytes + spare_disk(1);

	return Max(Min(configured_size(), possible), 0);
}

static int64
bytes_of(const Owner *owner)
{
	return ced_tenant_bytes(owner->tenant) + owner->extra;
}

static int64
total_bytes(const Search *search)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, search->owners)
		bytes += bytes_of(lfirst(cell));
	return bytes;
}

static void
begin_search(Search *search, const CedTenant *self)
{
	int admitted = 0;
	ListCell *cell;

	foreach(cell, ced_tally_tenants())
	{
		CedTenant *tenant = lfirst(cell);
		Owner *owner;

		if (tenant != self && ced_tenant_bytes(tenant) == 0)
			continue;
		owner = palloc(sizeof(Owner));
		*owner = (Owner){
			tenant,
			tenant->database == MyDatabaseId ? ced_admission_quota(tenant->role) : PG_INT64_MAX, 0};
		search->owners = lappend(search->owners, owner);
		admitted += owner->quota != CED_NOT_ADMITTED;
		if (tenant == self)
			search->self = owner;
	}
	search->budget = budget(total_bytes(search));
	search->share = search->budget / Max(admitted, 1);
}

static bool
is_colder(const Search *search, const CedTallied *entry)
{
	return search->newcomer == NULL ||
		   entry->used_at + CLEARLY_COLDER_SECONDS < search->newcomer->used_at;
}

/* Whatever holds for an entry here holds for all colder ones of its owner. */
static bool
may_displace(const Search *search, Pass pass, const Owner *owner, const CedTallied *entry)
{
	bool over_quota = bytes_of(owner) > owner->quota;

	if ((pass != BUDGET && !over_quota) || (pass == OWN_QUOTA && owner != search->self))
		return false;
	if (owner == search->self)
		return is_colder(search, entry) || search->urgent;
	return over_quota || (bytes_of(owner) > search->share &&
						  (is_colder(search, entry) || bytes_of(search->self) <= search->share));
}

/* The owner of the coldest entry that may go in this pass, or NULL. */
static Owner *
next_owner(const Search *search, Pass pass)
{
	const CedTallied *coldest = NULL;
	Owner *found = NULL;
	ListCell *cell;

	if (pass != OWN_QUOTA && total_bytes(search) <= search->budget)
		return NULL;
	foreach(cell, search->owners)
	{
		Owner *owner = lfirst(cell);
		const CedTallied *entry = ced_tally_coldest(owner->tenant);

		if (entry != NULL && (coldest == NULL || entry->used_at < coldest->used_at) &&
			may_displace(search, pass, owner, entry))
		{
			coldest = entry;
			found = owner;
		}
	}
	return found;
}

/* A file that was removed and uploaded again has two entries, which come up together. */
static bool
is_taken(const Search *search, const char *path, double used_at)
{
	for (int i = list_length(search->taken) - 1; i >= 0; i--)
	{
		const Taken *taken = list_nth(search->taken, i);

		if (taken->path != NULL && strcmp(taken->path, path) == 0)
			return true;
		if (taken->entry.used_at < used_at)
			break;
	}
	return false;
}

static void
take_coldest(Search *search, Owner *owner)
{
	Taken taken = {owner->tenant, ced_tally_pop(owner->tenant), NULL};
	int64 weight = ced_tally_weight(taken.entry.size);
	double listed_use = taken.entry.used_at;

	/* An urgent upload would gain nothing from displacing its own table. */
	if (owner == search->self && !is_colder(search, &taken.entry) &&
		memcmp(&taken.entry.table, &search->newcomer->table, sizeof(CedEdgeTable)) == 0)
		owner->extra += weight;
	else if ((taken.path = ced_cache_locate(owner->tenant, &taken.entry)) == NULL ||
			 is_taken(search, taken.path, taken.entry.used_at))
	{
		owner->tenant->removed = Max(owner->tenant->removed - weight, 0);
		return;
	}
	else if (taken.entry.used_at > listed_use)
	{
		ced_tally_push(owner->tenant, &taken.entry);
		return;
	}
	search->taken = lappend(search->taken, memcpy(palloc(sizeof(Taken)), &taken, sizeof(Taken)));
}

static void
choose_victims(Search *search)
{
	Owner *owner;

	for (Pass pass = 0; pass < NUM_PASSES; pass++)
		while ((owner = next_owner(search, pass)) != NULL)
			take_coldest(search, owner);
}

static void
end_search(const Search *search, bool evict)
{
	ListCell *cell;

	foreach(cell, search->taken)
	{
		const Taken *taken = lfirst(cell);

		if (evict && taken->path != NULL)
			ced_cache_unlink(taken->path);
		else
			ced_tally_push(taken->tenant, &taken->entry);
	}
}

/* A use under a clock that has since been set back would keep a file for good. */
static void
recount(void)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced cached files", ALLOCSET_DEFAULT_SIZES));
	double now = ced_cache_now();
	struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = (time_t) now}};
	ListCell *cell;

	ced_tally_clear();
	foreach(cell, ced_cache_list_all())
	{
		CedCachedFile *file = lfirst(cell);

		if (file->used_at > now + CLEARLY_COLDER_SECONDS &&
			utimensat(AT_FDCWD, file->path, times, 0) == 0)
			file->used_at = now;
		ced_tally_push(ced_tally_tenant(file->database, file->role),
					   &(CedTallied){file->used_at, ced_cache_table_of(file->table), file->id,
									 (uint32) file->size});
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The cache may be deleted at any time. */
static bool
has_lost_files(void)
{
	return ced_tenant_bytes(ced_tally_tenant(MyDatabaseId, GetUserId())) > 0 &&
		   access(ced_cache_role_directory(), F_OK) != 0;
}

const char *
ced_evict_for(const CedTallied *newcomer, const char *partial, bool urgent)
{
	Search search = {.newcomer = newcomer, .urgent = urgent};
	const char *problem = NULL;

	ced_tally_lock();
	if (ced_tally_counted_at() == 0 || has_lost_files())
		recount();
	begin_search(&search, ced_tally_tenant(MyDatabaseId, GetUserId()));
	Assert(search.self != NULL);
	search.self->extra = ced_tally_weight(newcomer->size);
	choose_victims(&search);
	if (bytes_of(search.self) > search.self->quota)
		problem = "the role's quota on the cloud is full of segments in use";
	else if (total_bytes(&search) > search.budget)
		problem = search.budget < configured_size()
					  ? CED_DISK_IS_FULL
					  : "the cloud's cache is full of segments in use";
	end_search(&search, problem == NULL);
	if (problem == NULL)
	{
		ced_file_create(partial, "", 0);
		ced_tally_push(search.self->tenant, newcomer);
	}
	ced_tally_unlock();
	ced_agenda_wake();
	return problem;
}

CedUrgency
ced_evict_urgency(void)
{
	int64 bytes = ced_tally_bytes();

	if (bytes == 0)
		return CED_AT_REST;
	return bytes > budget(bytes) ? CED_DUE : CED_WATCHED;
}

void
ced_evict_excess(void)
{
	List *dropped = ced_background_dropped_databases(ced_cache_databases());
	Search search = {0};
	ListCell *cell;

	foreach(cell, dropped)
		(void) rmtree(ced_cache_database_directory(lfirst_oid(cell)), true);

	ced_tally_lock();
	if (dropped != NIL || ced_tally_counted_at() == 0 ||
		ced_clock() > ced_tally_counted_at() + RECOUNT_SECONDS)
		recount();
	begin_search(&search, NULL);
	choose_victims(&search);
	end_search(&search, true);
	ced_tally_unlock();
}
