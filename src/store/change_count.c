/*
 * change_count.c
 *		Counters of the changes to manifests.
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/atomics.h"

#include "server/shared.h"
#include "store/change_count.h"

#define COUNTERS 251

typedef struct Counters
{
	slock_t unused;
	pg_atomic_uint64 counters[COUNTERS];
} Counters;

static Counters *shared;
static uint64 advanced[COUNTERS]; /* by this process */
static uint64 own[COUNTERS];
static uint64 rollbacks = 0;

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
						void *arg)
{
	rollbacks += event == SUBXACT_EVENT_ABORT_SUB;
}

void
ced_change_count_init(void)
{
	ced_shared_request("ced_fdw change counts", sizeof(Counters), &shared);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}

void
ced_change_count_advance_for_others(Oid relid)
{
	pg_atomic_fetch_add_u64(&shared->counters[relid % COUNTERS], 1);
	advanced[relid % COUNTERS]++;
}

void
ced_change_count_advance(Oid relid)
{
	ced_change_count_advance_for_others(relid);
	own[relid % COUNTERS]++;
}

CedChangeCount
ced_change_count(Oid relid)
{
	uint64 all = pg_atomic_read_u64(&shared->counters[relid % COUNTERS]);

	return (CedChangeCount){all - advanced[relid % COUNTERS], own[relid % COUNTERS], rollbacks};
}
