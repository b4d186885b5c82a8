/*
 * heat.c
 *		A shared hash table of segments, which forgets the least recently used.
 */
#include "postgres.h"

#include "access/xact.h"

#include "server/shared.h"
#include "store/heat.h"

static double
last_use(const void *heat)
{
	return (double) ((const CedHeat *) heat)->last_used;
}

static CedSharedHash table = {
	.key_size = UUID_LEN, .entry_size = sizeof(CedHeat), .capacity = 32768, .last_use = last_use};

void
ced_heat_init(void)
{
	ced_shared_request_hash("ced_fdw heat", &table);
}

CedHeat
ced_heat_get(const pg_uuid_t *id)
{
	CedHeat heat;

	ced_shared_hash_get(&table, id, &heat);
	return heat;
}

uint32
ced_heat_add(const pg_uuid_t *id, uint32 scans)
{
	CedHeat *heat = ced_shared_hash_enter(&table, id);

	scans = heat->scans = Min(heat->scans + scans, PG_INT32_MAX);
	heat->last_used = GetCurrentStatementStartTimestamp();
	LWLockRelease(table.lock);
	return scans;
}

void
ced_heat_set_damaged(const pg_uuid_t *id, bool damaged)
{
	CedHeat *heat = ced_shared_hash_enter(&table, id);

	heat->damaged = damaged;
	heat->last_used = GetCurrentStatementStartTimestamp();
	LWLockRelease(table.lock);
}

void
ced_heat_set_inspected(const pg_uuid_t *id, bool inspected)
{
	((CedHeat *) ced_shared_hash_enter(&table, id))->inspected = inspected;
	LWLockRelease(table.lock);
}

void
ced_heat_set_cached(const pg_uuid_t *id, bool cached)
{
	if (ced_heat_get(id).cached == cached)
		return;
	((CedHeat *) ced_shared_hash_enter(&table, id))->cached = cached;
	LWLockRelease(table.lock);
}

void
ced_heat_set_cut(const pg_uuid_t *id, int64 time, uint32 ndeleted)
{
	CedHeat *heat = ced_shared_hash_enter(&table, id);

	heat->cut_time = time;
	heat->cut_deleted = ndeleted;
	heat->is_cut = true;
	heat->last_used = GetCurrentStatementStartTimestamp();
	LWLockRelease(table.lock);
}

void
ced_heat_note_error(const pg_uuid_t *id)
{
	if (geterrcode() == ERRCODE_DATA_CORRUPTED || geterrcode() == ERRCODE_FEATURE_NOT_SUPPORTED)
		ced_heat_set_damaged(id, true);
}
