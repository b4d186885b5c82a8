/*
 * shared.c
 *		Shared memory and its locks, for a single process.
 */
#include "postgres.h"

#include "storage/lock.h"
#include "storage/spin.h"
#include "utils/dsa.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "server/shared.h"

MemoryContext TopMemoryContext = NULL;

void
ced_shared_request(const char *name, size_t size, void *pointer)
{
	*(void **) pointer = calloc(1, size);
}

void
DefineCustomIntVariable(const char *name, const char *short_desc, const char *long_desc,
						int *valueAddr, int bootValue, int minValue, int maxValue,
						GucContext context, int flags, GucIntCheckHook check_hook,
						GucIntAssignHook assign_hook, GucShowHook show_hook)
{
	*valueAddr = bootValue;
}

bool
LockRelease(const LOCKTAG *locktag, LOCKMODE lockmode, bool sessionLock)
{
	return true;
}

int
s_lock(volatile slock_t *lock, const char *file, int line, const char *func)
{
	abort();
}

int
LWLockNewTrancheId(void)
{
	return 0;
}

dsa_area *CED_DSA_CREATE
{
	return dsa_attach(0);
}

dsa_area *
dsa_attach(dsa_handle handle)
{
	static char area;

	return (dsa_area *) &area;
}

dsa_handle
dsa_get_handle(dsa_area *area)
{
	return 0;
}

void
dsa_pin(dsa_area *area)
{
}

void
dsa_pin_mapping(dsa_area *area)
{
}

dsa_pointer
dsa_allocate_extended(dsa_area *area, size_t size, int flags)
{
	return (dsa_pointer) malloc(size);
}

void *
dsa_get_address(dsa_area *area, dsa_pointer dp)
{
	return (void *) dp;
}

void
dsa_free(dsa_area *area, dsa_pointer dp)
{
	free((void *) dp);
}
