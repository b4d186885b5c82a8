/*
 * shared.c
 *		Reserves and sets up the modules' shared memory.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/float.h"

#include "server/shared.h"

typedef struct SharedArea
{
	const char *name;
	size_t size;
	void **pointer;
	CedSharedHash *hash; /* in place of the pointer */
} SharedArea;

static SharedArea areas[32];
static int nareas = 0;

void
ced_shared_reserve(void)
{
	for (int i = 0; i < nareas; i++)
	{
		RequestAddinShmemSpace(CACHELINEALIGN(areas[i].size));
		if (areas[i].hash != NULL)
			RequestNamedLWLockTranche(areas[i].name, 1);
	}
}

static void
create_hash(const char *name, CedSharedHash *hash)
{
	HASHCTL shape = {.keysize = hash->key_size, .entrysize = hash->entry_size};

	hash->entries =
		ShmemInitHash(name, hash->capacity, hash->capacity, &shape, HASH_ELEM | HASH_BLOBS);
	hash->lock = &GetNamedLWLockTranche(name)->lock;
}

/* Runs in the postmaster, at start and after each crash. */
void
ced_shared_create(void)
{
	for (int i = 0; i < nareas; i++)
	{
		bool found;
		void *area;

		if (areas[i].hash != NULL)
		{
			create_hash(areas[i].name, areas[i].hash);
			continue;
		}
		area = ShmemInitStruct(areas[i].name, areas[i].size, &found);
		if (!found)
		{
			memset(area, 0, areas[i].size);
			SpinLockInit((slock_t *) area);
		}
		*areas[i].pointer = area;
	}
}

void
ced_shared_request(const char *name, size_t size, void *pointer)
{
	if (nareas == lengthof(areas))
		elog(ERROR, "too many areas of shared memory");
	areas[nareas++] = (SharedArea){name, size, pointer, NULL};
}

void
ced_shared_request_hash(const char *name, CedSharedHash *hash)
{
	ced_shared_request(name, hash_estimate_size(hash->capacity, hash->entry_size), NULL);
	areas[nareas - 1].hash = hash;
}

void
ced_shared_hash_get(CedSharedHash *hash, const void *key, void *entry)
{
	const void *found;

	memset(entry, 0, hash->entry_size);
	LWLockAcquire(hash->lock, LW_SHARED);
	if ((found = hash_search(hash->entries, key, HASH_FIND, NULL)) != NULL)
		memcpy(entry, found, hash->entry_size);
	LWLockRelease(hash->lock);
}

static int
by_value(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

/* Forgets an eighth of the entries at once, so that few insertions have to look at all. */
static void
forget_stalest(CedSharedHash *hash)
{
	double *uses = palloc(hash->capacity * sizeof(double));
	HASH_SEQ_STATUS scan;
	void *entry;
	int count = 0;

	for (hash_seq_init(&scan, hash->entries); (entry = hash_seq_search(&scan)) != NULL;)
		uses[count++] = hash->last_use(entry);
	Assert(count == hash->capacity);
	qsort(uses, count, sizeof(double), by_value);
	count /= 8;
	for (hash_seq_init(&scan, hash->entries); (entry = hash_seq_search(&scan)) != NULL;)
		if (hash->last_use(entry) <= uses[hash->capacity / 8] && count-- > 0)
			hash_search(hash->entries, entry, HASH_REMOVE, NULL);
	pfree(uses);
}

void *
ced_shared_hash_enter(CedSharedHash *hash, const void *key)
{
	char *entry;

	LWLockAcquire(hash->lock, LW_EXCLUSIVE);
	if ((entry = hash_search(hash->entries, key, HASH_FIND, NULL)) != NULL)
		return entry;
	if (hash_get_num_entries(hash->entries) == hash->capacity)
		forget_stalest(hash);
	entry = hash_search(hash->entries, key, HASH_ENTER, NULL);
	memset(entry + hash->key_size, 0, hash->entry_size - hash->key_size);
	return entry;
}
