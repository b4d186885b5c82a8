/*
 * trim.c
 *		Calls glibc's malloc_trim() now and then.
 *
 * Once glibc has freed a large block, it serves blocks up to that size from its
 * heap, and keeps twice as much free there.  Nor can the heap shrink past a block
 * that is in use.  Left alone, a session thus stays as large as its largest query,
 * and creeps upward as rarer and larger queries come.
 *
 * The next query must fault the pages in again.  So this happens only after work
 * that took far longer than that will, or else once in a while.
 */
#include "postgres.h"

#include <malloc.h>

#include "access/xact.h"

#include "server/clock.h"
#include "server/trim.h"

#define LONG_WORK_SECONDS 1
#define INTERVAL_SECONDS 60

static double work_began = 0; /* 0 if there has been none since the last commit */
static double last_trim = 0;

static void
at_transaction_event(XactEvent event, void *arg)
{
	double now;

	/* At an abort the failed statement still has its memory, so that waits for a commit too. */
	if (event != XACT_EVENT_COMMIT || work_began == 0)
		return;
	now = ced_clock();
	if (last_trim == 0)
		last_trim = work_began;
	if (now - work_began >= LONG_WORK_SECONDS || now - last_trim >= INTERVAL_SECONDS)
	{
		(void) malloc_trim(0);
		last_trim = now;
	}
	work_began = 0;
}

void
ced_trim_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
}

void
ced_trim_at_commit(void)
{
	if (work_began == 0)
		work_began = ced_clock();
}
