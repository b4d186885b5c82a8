/*
 * pace.c
 *		Pauses between the pieces of an upload.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

#include "collab/pressure.h"
#include "compat.h"
#include "server/activity.h"
#include "server/clock.h"
#include "server/settings.h"
#include "sync/pace.h"

/* While scans need the link or the machine, uploads take this share of the time. */
#define BUSY_SHARE 0.1

static double turn_ends_at;
static bool turn_is_over;

void
ced_turn_begin(double ends_at)
{
	turn_ends_at = ends_at;
	turn_is_over = false;
}

bool
ced_turn_is_over(void)
{
	return turn_is_over;
}

bool
ced_pace(size_t bytes, double seconds)
{
	double now = ced_clock();
	double pause =
		ced_sync_bandwidth > 0 ? (double) bytes / 1024 / ced_sync_bandwidth - seconds : 0;

	if (ced_pressure_get(now).short_of != CED_CALM || ced_activity_uses_cloud())
		pause = Max(pause, seconds / BUSY_SHARE);
	while (ced_clock() < now + pause)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (long) ceil(Max(now + pause - ced_clock(), 0) * 1e3),
						 ced_wait_event("CedUploadPause"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}

	/* Asking where to resume must not use up a turn, however slow the link. */
	turn_is_over = ConfigReloadPending || (bytes > 0 && ced_clock() >= turn_ends_at);
	return !turn_is_over;
}
