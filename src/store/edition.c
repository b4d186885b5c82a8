/*
 * edition.c
 *		Counters of the changes to manifests.
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/atomics.h"

#include "server/shared.h"
#include "store/edition.h"

#define COUNTERS 251

typedef struct Editions
{
	slock_t unused;
	pg_atomic_uint64 counters[COUNTERS];
} Editions;

static Editions *editions;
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
ced_edition_init(void)
{
	ced_shared_request("ced_fdw editions", sizeof(Editions), &editions);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}

void
ced_edition_advance_for_others(Oid relid)
{
	pg_atomic_fetch_add_u64(&editions->counters[relid % COUNTERS], 1);
	advanced[relid % COUNTERS]++;
}

void
ced_edition_advance(Oid relid)
{
	ced_edition_advance_for_others(relid);
	own[relid % COUNTERS]++;
}

CedEdition
ced_edition(Oid relid)
{
	uint64 all = pg_atomic_read_u64(&editions->counters[relid % COUNTERS]);

	return (CedEdition){all - advanced[relid % COUNTERS], own[relid % COUNTERS], rollbacks};
}
