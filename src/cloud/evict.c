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
#include "storage/lock.h"
#include "utils/dsa.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "cloud/admission.h"
#include "cloud/evict.h"
#include "format/file.h"
#include "server/background.h"
#include "server/clock.h"
#include "server/settings.h"
#include "server/shared.h"

#define CLEARLY_COLDER_SECONDS 60

/* The tally is put right this often, in case someone has added or removed files by hand. */
#define RECOUNT_SECONDS 1800

/* What stays free by default: this share of the disk, up to PostgreSQL's default max_wal_size */
#define FREE_SHARE 4
#define MAX_FREE_BYTES (INT64CONST(1) << 30)

/* A role in one database */
typedef struct Tenant
{
	Oid database;
	Oid role;
	int64 listed;  /* bytes of the entries */
	int64 removed; /* the part of that whose files are known to have gone */
	size_t count;
	size_t capacity;
	dsa_pointer entries; /* a heap, with the coldest on top */
	dsa_pointer next;

	/* While room is sought */
	int64 quota; /* known only in this database */
	int64 extra; /* bytes that count, but are not in the heap */
} Tenant;

/* SQL's advisory locks have 1 or 2 in this field of their tags. */
#define LOCK_SPACE 0xcee

/*
 * What each role has in the cache, so that an upload need not look at the other files.  Those
 * remain the truth: an entry may be for a file that has gone, or that has been used since,
 * and whoever takes it from the heap finds that out.
 */
typedef struct Tally
{
	slock_t mutex; /* for "bytes", which is read without the lock */
	int64 bytes;
	double counted_at; /* by ced_clock(); 0 if the files must be counted anew */
	bool changing;
	bool has_area; /* an edge never needs one */
	dsa_handle area;
	dsa_pointer tenants;
} Tally;

/* The order in which room is sought */
typedef enum Pass
{
	OWN_QUOTA,
	OTHERS_QUOTAS,
	BUDGET,
	NUM_PASSES
} Pass;

/* An entry that is out of its heap while room is sought */
typedef struct Taken
{
	Tenant *tenant;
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
	Tenant *self;
	List *taken;
} Search;

static int keep_free = -1; /* kB */
static Tally *tally;
static LOCKTAG lock_tag;

/* What a file counts for: even the smallest takes a block on disk. */
static int64
weight_of(int64 size)
{
	return Max(size, 4096);
}

static int64
tenant_bytes(const Tenant *tenant)
{
	return Max(tenant->listed - tenant->removed, 0);
}

static dsa_area *
area(void)
{
	static dsa_area *attached = NULL;

	Assert(tally->changing);
	if (attached == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		attached = tally->has_area ? dsa_attach(tally->area) : dsa_create(LWLockNewTrancheId());
		dsa_pin_mapping(attached);
		if (!tally->has_area)
			dsa_pin(attached);
		tally->area = dsa_get_handle(attached);
		tally->has_area = true;
		MemoryContextSwitchTo(caller);
	}
	return attached;
}

/* Also for adding or removing a file.  After an error under it, the files must be counted anew. */
static void
lock_tally(void)
{
	(void) LockAcquire(&lock_tag, ExclusiveLock, false, false);
	if (tally->changing)
		tally->counted_at = 0;
	tally->changing = true;
}

static List *
all_tenants(void)
{
	List *tenants = NIL;

	for (dsa_pointer at = tally->tenants; DsaPointerIsValid(at);
		 at = ((Tenant *) llast(tenants))->next)
		tenants = lappend(tenants, dsa_get_address(area(), at));
	return tenants;
}

static void
unlock_tally(void)
{
	List *tenants = all_tenants();
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, tenants)
		bytes += tenant_bytes(lfirst(cell));
	list_free(tenants);
	SpinLockAcquire(&tally->mutex);
	tally->bytes = bytes;
	SpinLockRelease(&tally->mutex);
	Assert(tally->changing);
	tally->changing = false;
	LockRelease(&lock_tag, ExclusiveLock, false);
}

static void
clear_tally(void)
{
	while (DsaPointerIsValid(tally->tenants))
	{
		dsa_pointer first = tally->tenants;
		const Tenant *tenant = dsa_get_address(area(), first);

		tally->tenants = tenant->next;
		if (tenant->capacity > 0)
			dsa_free(area(), tenant->entries);
		dsa_free(area(), first);
	}
	tally->counted_at = ced_clock();
}

static Tenant *
find_tenant(Oid database, Oid role)
{
	Tenant *tenant;
	dsa_pointer at;

	for (at = tally->tenants; DsaPointerIsValid(at); at = tenant->next)
	{
		tenant = dsa_get_address(area(), at);
		if (tenant->database == database && tenant->role == role)
			return tenant;
	}
	at = dsa_allocate(area(), sizeof(Tenant));
	tenant = dsa_get_address(area(), at);
	*tenant = (Tenant){.database = database, .role = role, .next = tally->tenants};
	tally->tenants = at;
	return tenant;
}

/* NULL if there is no entry.  Valid until the tenant's entries change. */
static const CedTallied *
coldest_of(const Tenant *tenant)
{
	return tenant->count > 0 ? dsa_get_address(area(), tenant->entries) : NULL;
}

static CedTallied
pop_coldest(Tenant *tenant)
{
	CedTallied *heap = dsa_get_address(area(), tenant->entries);
	CedTallied coldest = heap[0];
	size_t hole = 0;
	size_t last;

	Assert(tenant->count > 0);
	last = --tenant->count;
	for (size_t child = 1; child < last; hole = child, child = 2 * hole + 1)
	{
		child += child + 1 < last && heap[child + 1].used_at < heap[child].used_at;
		if (heap[last].used_at <= heap[child].used_at)
			break;
		heap[hole] = heap[child];
	}
	heap[hole] = heap[last];
	tenant->listed -= weight_of(coldest.size);
	return coldest;
}

static void
grow(Tenant *tenant)
{
	size_t capacity = Max(2 * tenant->capacity, 16);
	dsa_pointer entries =
		dsa_allocate_extended(area(), capacity * sizeof(CedTallied), DSA_ALLOC_HUGE);

	if (tenant->capacity > 0)
	{
		memcpy(dsa_get_address(area(), entries), dsa_get_address(area(), tenant->entries),
			   tenant->count * sizeof(CedTallied));
		dsa_free(area(), tenant->entries);
	}
	tenant->entries = entries;
	tenant->capacity = capacity;
}

static void
push_entry(Tenant *tenant, const CedTallied *entry)
{
	size_t hole = tenant->count;
	CedTallied *heap;

	if (tenant->count == tenant->capacity)
		grow(tenant);
	heap = dsa_get_address(area(), tenant->entries);
	for (; hole > 0 && heap[(hole - 1) / 2].used_at > entry->used_at; hole = (hole - 1) / 2)
		heap[hole] = heap[(hole - 1) / 2];
	heap[hole] = *entry;
	tenant->count++;
	tenant->listed += weight_of(entry->size);
}

/* NULL for a file that has gone.  Brings "used_at" up to date. */
static char *
locate(const Tenant *tenant, CedTallied *entry)
{
	const char *directory = ced_cache_directory_of(tenant->database, tenant->role, entry->table);

	/* In this order, a file that is renamed meanwhile is not missed. */
	char *paths[] = {ced_partial_path(directory, entry->id.data, entry->size),
					 ced_cache_segment_path(directory, entry->id.data)};

	for (size_t i = 0; i < lengthof(paths); i++)
	{
		CedCachedFile file = {.path = paths[i]};

		if (ced_cache_examine(&file) && file.size == entry->size)
		{
			entry->used_at = file.used_at;
			return file.path;
		}
	}
	return NULL;
}

void
ced_evict_file(const char *path)
{
	CedCachedFile file = {.path = pstrdup(path)};

	lock_tally();
	if (ced_cache_examine(&file))
	{
		ced_cache_unlink(path);
		find_tenant(MyDatabaseId, GetUserId())->removed += weight_of(file.size);
	}
	unlock_tally();
}

void
ced_evict_init(void)
{
	DefineCustomIntVariable("ced.cache_keep_free",
							"Sets the disk space that the cloud's cache leaves free.",
							"-1 means a quarter of the disk, but at most 1GB.", &keep_free, -1, -1,
							INT_MAX, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	ced_shared_request("ced_fdw cache", sizeof(Tally), &tally);
	SET_LOCKTAG_ADVISORY(lock_tag, InvalidOid, 0, 0, LOCK_SPACE);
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
bytes_of(const Tenant *owner)
{
	return tenant_bytes(owner) + owner->extra;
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
begin_search(Search *search)
{
	int admitted = 0;
	ListCell *cell;

	foreach(cell, all_tenants())
	{
		Tenant *tenant = lfirst(cell);

		if (tenant != search->self && tenant_bytes(tenant) == 0)
			continue;
		tenant->quota =
			tenant->database == MyDatabaseId ? ced_admission_quota(tenant->role) : PG_INT64_MAX;
		tenant->extra = 0;
		search->owners = lappend(search->owners, tenant);
		admitted += tenant->quota != CED_NOT_ADMITTED;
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
may_displace(const Search *search, Pass pass, const Tenant *owner, const CedTallied *entry)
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
static Tenant *
next_owner(const Search *search, Pass pass)
{
	const CedTallied *coldest = NULL;
	Tenant *found = NULL;
	ListCell *cell;

	if (pass != OWN_QUOTA && total_bytes(search) <= search->budget)
		return NULL;
	foreach(cell, search->owners)
	{
		Tenant *owner = lfirst(cell);
		const CedTallied *entry = coldest_of(owner);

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
take_coldest(Search *search, Tenant *owner)
{
	Taken taken = {owner, pop_coldest(owner), NULL};
	int64 weight = weight_of(taken.entry.size);
	double listed_use = taken.entry.used_at;

	/* An urgent upload would gain nothing from displacing its own table. */
	if (owner == search->self && !is_colder(search, &taken.entry) &&
		memcmp(&taken.entry.table, &search->newcomer->table, sizeof(CedEdgeTable)) == 0)
		owner->extra += weight;
	else if ((taken.path = locate(owner, &taken.entry)) == NULL ||
			 is_taken(search, taken.path, taken.entry.used_at))
	{
		owner->removed = Max(owner->removed - weight, 0);
		return;
	}
	else if (taken.entry.used_at > listed_use)
	{
		push_entry(owner, &taken.entry);
		return;
	}
	search->taken = lappend(search->taken, memcpy(palloc(sizeof(Taken)), &taken, sizeof(Taken)));
}

static void
choose_victims(Search *search)
{
	Tenant *owner;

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
			push_entry(taken->tenant, &taken->entry);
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

	clear_tally();
	foreach(cell, ced_cache_list_all())
	{
		CedCachedFile *file = lfirst(cell);

		if (file->used_at > now + CLEARLY_COLDER_SECONDS &&
			utimensat(AT_FDCWD, file->path, times, 0) == 0)
			file->used_at = now;
		push_entry(find_tenant(file->database, file->role),
				   &(CedTallied){file->used_at, ced_cache_table_of(file->table), file->id,
								 (uint32) file->size});
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The cache may be deleted at any time. */
static bool
has_lost_files(void)
{
	return tenant_bytes(find_tenant(MyDatabaseId, GetUserId())) > 0 &&
		   access(ced_cache_role_directory(), F_OK) != 0;
}

const char *
ced_evict_for(const CedTallied *newcomer, const char *partial, bool urgent)
{
	Search search = {.newcomer = newcomer, .urgent = urgent};
	const char *problem = NULL;

	lock_tally();
	if (tally->counted_at == 0 || has_lost_files())
		recount();
	search.self = find_tenant(MyDatabaseId, GetUserId());
	begin_search(&search);
	search.self->extra = weight_of(newcomer->size);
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
		push_entry(search.self, newcomer);
	}
	unlock_tally();
	ced_agenda_wake();
	return problem;
}

/* The lock keeps an upload from beginning in a directory that is about to go. */
void
ced_evict_unused_table(const char *directory)
{
	List *names;

	lock_tally();
	names = ced_file_list(directory);
	if (list_length(names) == 1 && strcmp(linitial(names), CED_PATH_FILE) == 0)
		(void) rmtree(directory, true);
	unlock_tally();
}

CedUrgency
ced_evict_urgency(void)
{
	int64 bytes;

	SpinLockAcquire(&tally->mutex);
	bytes = tally->bytes;
	SpinLockRelease(&tally->mutex);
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

	/* Release 0.1 named a database's directory by the OID alone. */
	foreach(cell, ced_file_list_numbered(CED_CACHE_DIRECTORY))
		(void) rmtree(psprintf(CED_CACHE_DIRECTORY "/%u", lfirst_oid(cell)), true);
	foreach(cell, dropped)
		(void) rmtree(ced_cache_database_directory(lfirst_oid(cell)), true);

	lock_tally();
	if (dropped != NIL || tally->counted_at == 0 ||
		ced_clock() > tally->counted_at + RECOUNT_SECONDS)
		recount();
	begin_search(&search);
	choose_victims(&search);
	end_search(&search, true);
	unlock_tally();
}
