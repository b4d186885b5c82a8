/*
 * parallel.c
 *		Lets the processes of a parallel query share a scan.
 *
 * Each lists the same segments under the same snapshot, and takes their chunks
 * through shared counters; see queue.c.  Each also has its own link, and moves on its own.
 */
#include "postgres.h"

#include "access/parallel.h"

#include "fdw/executor.h"

static bool
is_parallel_safe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	return true;
}

static Size
estimate_shared(ForeignScanState *node, ParallelContext *context)
{
	return offsetof(CedSharedScan, claims) +
		   ced_parts_count(node->fdw_state) * sizeof(pg_atomic_uint32);
}

static void
reset_shared(ForeignScanState *node, ParallelContext *context, void *memory)
{
	CedSharedScan *shared = ((CedScanState *) node->fdw_state)->shared = memory;

	for (int i = 0; i < shared->nparts; i++)
		pg_atomic_init_u32(&shared->claims[i], 0);
}

static void
create_shared(ForeignScanState *node, ParallelContext *context, void *memory)
{
	CedSharedScan *shared = memory;

	memset(shared, 0, offsetof(CedSharedScan, claims));
	SpinLockInit(&shared->mutex);
	shared->nparts =
		(int) ((node->pscan_len - offsetof(CedSharedScan, claims)) / sizeof(pg_atomic_uint32));
	reset_shared(node, context, memory);
}

static void
attach_worker(ForeignScanState *node, shm_toc *toc, void *memory)
{
	((CedScanState *) node->fdw_state)->shared = memory;
}

/* A worker reports before its last tuple can reach the leader. */
void
ced_parallel_report(CedScanState *state)
{
	if (state->shared == NULL || !IsParallelWorker())
		return;
	SpinLockAcquire(&state->shared->mutex);
	ced_report_merge(&state->shared->report, &state->host.report);
	SpinLockRelease(&state->shared->mutex);
	state->shared = NULL;
}

static void
collect_reports(ForeignScanState *node)
{
	CedScanState *state = node->fdw_state;

	if (state == NULL || state->shared == NULL || IsParallelWorker())
		return;
	SpinLockAcquire(&state->shared->mutex);
	ced_report_merge(&state->workers, &state->shared->report);
	state->shared->report = (CedReport){0};
	SpinLockRelease(&state->shared->mutex);
	state->shared = NULL;
}

void
ced_parallel_set_callbacks(FdwRoutine *routine)
{
	routine->IsForeignScanParallelSafe = is_parallel_safe;
	routine->EstimateDSMForeignScan = estimate_shared;
	routine->InitializeDSMForeignScan = create_shared;
	routine->ReInitializeDSMForeignScan = reset_shared;
	routine->InitializeWorkerForeignScan = attach_worker;
	routine->ShutdownForeignScan = collect_reports;
}
