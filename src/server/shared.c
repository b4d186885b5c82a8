/*
 * shared.c
 *		Reserves and sets up the modules' shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "server/shared.h"

typedef struct SharedArea
{
	const char *name;
	size_t size;
	void **pointer;
} SharedArea;

static SharedArea areas[32];
static int nareas = 0;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_areas(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	for (int i = 0; i < nareas; i++)
		RequestAddinShmemSpace(CACHELINEALIGN(areas[i].size));
}

/* Runs in the postmaster, at start and after each crash. */
static void
create_areas(void)
{
	if (next_startup_hook != NULL)
		next_startup_hook();
	for (int i = 0; i < nareas; i++)
	{
		bool found;
		void *area = ShmemInitStruct(areas[i].name, areas[i].size, &found);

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
	if (nareas == 0)
	{
		next_request_hook = shmem_request_hook;
		shmem_request_hook = request_areas;
		next_startup_hook = shmem_startup_hook;
		shmem_startup_hook = create_areas;
	}
	areas[nareas++] = (SharedArea){name, size, pointer};
}
