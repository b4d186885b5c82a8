/*
 * heat.c
 *		A set-associative table of segments, which forgets the least recently used.
 */
#include "postgres.h"

#include "access/xact.h"

#include "server/shared.h"
#include "store/heat.h"

#define SETS 4096
#define WAYS 8

typedef struct HeatEntry
{
	uint64 tag; /* half of the segment's random id */
	CedHeat heat;
} HeatEntry;

typedef struct HeatTable
{
	slock_t mutex;
	HeatEntry sets[SETS][WAYS];
} HeatTable;

static HeatTable *table;

void
ced_heat_init(void)
{
	ced_shared_request("ced_fdw heat", sizeof(HeatTable), &table);
}

/* The caller holds the mutex. */
static CedHeat *
find(const pg_uuid_t *id, bool create)
{
	HeatEntry *set;
	HeatEntry *oldest;
	uint64 tag;

	memcpy(&tag, id->data, sizeof(tag));
	oldest = set = table->sets[tag % SETS];
	for (int i = 0; i < WAYS; i++)
	{
		if (set[i].tag == tag)
			return &set[i].heat;
		if (set[i].heat.last_used < oldest->heat.last_used)
			oldest = &set[i];
	}
	if (!create)
		return NULL;
	*oldest = (HeatEntry){.tag = tag};
	return &oldest->heat;
}

CedHeat
ced_heat_get(const pg_uuid_t *id)
{
	CedHeat result = {0};
	const CedHeat *heat;

	SpinLockAcquire(&table->mutex);
	heat = find(id, false);
	if (heat != NULL)
		result = *heat;
	SpinLockRelease(&table->mutex);
	return result;
}

uint32
ced_heat_add(const pg_uuid_t *id, uint32 scans)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();
	CedHeat *heat;

	SpinLockAcquire(&table->mutex);
	heat = find(id, true);
	scans = heat->scans = Min(heat->scans + scans, PG_INT32_MAX);
	heat->last_used = now;
	SpinLockRelease(&table->mutex);
	return scans;
}

void
ced_heat_set_damaged(const pg_uuid_t *id, bool damaged)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();
	CedHeat *heat;

	SpinLockAcquire(&table->mutex);
	heat = find(id, true);
	heat->damaged = damaged;
	heat->last_used = now;
	SpinLockRelease(&table->mutex);
}

void
ced_heat_set_inspected(const pg_uuid_t *id, bool inspected)
{
	SpinLockAcquire(&table->mutex);
	find(id, true)->inspected = inspected;
	SpinLockRelease(&table->mutex);
}

void
ced_heat_set_cached(const pg_uuid_t *id, bool cached)
{
	CedHeat *heat;

	SpinLockAcquire(&table->mutex);
	heat = find(id, cached);
	if (heat != NULL)
	{
		heat->cached = cached;
		heat->last_used = Max(heat->last_used, 1); /* so that a free way is taken before it */
	}
	SpinLockRelease(&table->mutex);
}

void
ced_heat_note_error(const pg_uuid_t *id)
{
	if (geterrcode() == ERRCODE_DATA_CORRUPTED || geterrcode() == ERRCODE_FEATURE_NOT_SUPPORTED)
		ced_heat_set_damaged(id, true);
}
