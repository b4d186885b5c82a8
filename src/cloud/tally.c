/*
 * tally.c
 *		A list of tenants in dynamic shared memory, each with a binary heap.
 */
#include "postgres.h"

#include "storage/lock.h"
#include "utils/memutils.h"

#include "cloud/tally.h"
#include "server/clock.h"
#include "server/shared.h"

/* SQL's advisory locks have 1 or 2 in this field of their tags. */
#define LOCK_SPACE 0xcee

typedef struct Tally
{
	slock_t mutex; /* for the next two */
	double counted_at;
	int64 bytes;

	bool changing;
	bool has_area; /* an edge never needs one */
	dsa_handle area;
	dsa_pointer tenants;
} Tally;

static Tally *tally;

void
ced_tally_init(void)
{
	ced_shared_request("ced_fdw cache", sizeof(Tally), &tally);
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

static void
publish(double counted_at, int64 bytes)
{
	SpinLockAcquire(&tally->mutex);
	tally->counted_at = counted_at;
	tally->bytes = bytes;
	SpinLockRelease(&tally->mutex);
}

double
ced_tally_counted_at(void)
{
	double counted_at;

	SpinLockAcquire(&tally->mutex);
	counted_at = tally->counted_at;
	SpinLockRelease(&tally->mutex);
	return counted_at;
}

int64
ced_tally_bytes(void)
{
	int64 bytes;

	SpinLockAcquire(&tally->mutex);
	bytes = tally->bytes;
	SpinLockRelease(&tally->mutex);
	return bytes;
}

static LOCKTAG
lock_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, InvalidOid, 0, 0, LOCK_SPACE);
	return tag;
}

void
ced_tally_lock(void)
{
	LOCKTAG tag = lock_tag();

	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	if (tally->changing)
		publish(0, tally->bytes);
	tally->changing = true;
}

void
ced_tally_unlock(void)
{
	LOCKTAG tag = lock_tag();
	List *tenants = ced_tally_tenants();
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, tenants)
		bytes += ced_tenant_bytes(lfirst(cell));
	list_free(tenants);
	publish(tally->counted_at, bytes);
	tally->changing = false;
	LockRelease(&tag, ExclusiveLock, false);
}

void
ced_tally_clear(void)
{
	while (DsaPointerIsValid(tally->tenants))
	{
		dsa_pointer first = tally->tenants;
		const CedTenant *tenant = dsa_get_address(area(), first);

		tally->tenants = tenant->next;
		if (tenant->capacity > 0)
			dsa_free(area(), tenant->entries);
		dsa_free(area(), first);
	}
	publish(ced_clock(), tally->bytes);
}

List *
ced_tally_tenants(void)
{
	List *tenants = NIL;

	for (dsa_pointer at = tally->tenants; DsaPointerIsValid(at);
		 at = ((CedTenant *) llast(tenants))->next)
		tenants = lappend(tenants, dsa_get_address(area(), at));
	return tenants;
}

CedTenant *
ced_tally_tenant(Oid database, Oid role)
{
	CedTenant *tenant;
	dsa_pointer at;

	for (at = tally->tenants; DsaPointerIsValid(at); at = tenant->next)
	{
		tenant = dsa_get_address(area(), at);
		if (tenant->database == database && tenant->role == role)
			return tenant;
	}
	at = dsa_allocate(area(), sizeof(CedTenant));
	tenant = dsa_get_address(area(), at);
	*tenant = (CedTenant){.database = database, .role = role, .next = tally->tenants};
	tally->tenants = at;
	return tenant;
}

const CedTallied *
ced_tally_coldest(const CedTenant *tenant)
{
	return tenant->count > 0 ? dsa_get_address(area(), tenant->entries) : NULL;
}

CedTallied
ced_tally_pop(CedTenant *tenant)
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
	tenant->listed -= ced_tally_weight(coldest.size);
	return coldest;
}

static void
grow(CedTenant *tenant)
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

void
ced_tally_push(CedTenant *tenant, const CedTallied *entry)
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
	tenant->listed += ced_tally_weight(entry->size);
}
