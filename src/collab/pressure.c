/*
 * pressure.c
 *		Measures pressure as the scanning processes themselves feel it.
 *
 * Machine-wide utilisation cannot tell a lone busy query from a starved one,
 * and shows a throttled disk as idle.  So each process compares the time it ran
 * with the time it waited for a processor or a read.  Waits for clients, locks
 * and the cloud are in neither.  A container's CPU quota shows as the first.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "funcapi.h"
#include "utils/builtins.h"

#include "collab/pressure.h"
#include "format/file.h"
#include "server/clock.h"
#include "server/result.h"
#include "server/settings.h"
#include "server/shared.h"

/* In seconds */
#define SAMPLE_INTERVAL 0.004
#define WINDOW 0.020   /* of running or wanting to */
#define MIN_MEMORY 1.0 /* how long a finding holds if nobody measures */

/*
 * One short window above a threshold is often noise.  A CPU quota, though, gives
 * long windows above it with calm ones in between.
 */
#define TIME_TO_RAISE (2 * WINDOW)

/* Under pressure, the published shares are averages over about this long. */
#define SMOOTHING_TIME 0.2

typedef struct SharedPressure
{
	slock_t mutex;
	CedPressure pressure;
	double measured_at;
	double high_at;
} SharedPressure;

/* Running totals, or their growth */
typedef struct Times
{
	double wall;
	double running;
	double queued;
	double reading;
	long sleeps;
} Times;

static SharedPressure *shared;
static Times last;
static Times window;
static double high_time = 0; /* in windows above a threshold, without a break */

void
ced_pressure_init(void)
{
	ced_shared_request("ced_fdw pressure", sizeof(SharedPressure), &shared);
}

/* False if the kernel does not keep this figure. */
static bool
read_queued_time(double *seconds)
{
	static bool opened = false;
	static int fd = -1;
	char text[80];
	ssize_t length;
	char *second;

	if (!opened && AcquireExternalFD())
	{
		opened = true;
		fd = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
	}
	length = fd >= 0 ? pread(fd, text, sizeof(text) - 1, 0) : -1;
	if (length <= 0)
		return false;
	text[length] = '\0';
	if (strtou64(text, &second, 10) == 0)
		return false;
	*seconds = (double) strtou64(second, NULL, 10) * 1e-9;
	return true;
}

static Times
read_times(double now)
{
	Times times = {now, ced_cpu_clock(), last.queued, (double) ced_file_read_nanoseconds * 1e-9, 0};
	struct rusage usage;

	if (read_queued_time(&times.queued))
		return times;

	/* A process that never chose to sleep was queued whenever it did not run. */
	getrusage(RUSAGE_SELF, &usage);
	times.sleeps = usage.ru_nvcsw;
	if (times.sleeps == last.sleeps)
		times.queued += Max((now - last.wall) - (times.running - last.running), 0);
	return times;
}

static CedResource
resource_above(const CedPressure *measured, double share_of_threshold)
{
	if (measured->disk * 100 > ced_disk_threshold * share_of_threshold)
		return CED_DISK;
	return measured->cpu * 100 > ced_cpu_threshold * share_of_threshold ? CED_CPU : CED_CALM;
}

/* The caller holds the mutex. */
static CedPressure
current(double now)
{
	if (now - shared->measured_at > Max(MIN_MEMORY, ced_calm_time * 1e-3))
		return (CedPressure){CED_CALM};
	return shared->pressure;
}

/* Pressure starts above a threshold, and ends after ced.calm_time well below it. */
static void
publish(CedPressure measured, double length, double now)
{
	CedResource high = resource_above(&measured, 1);
	CedResource raised = resource_above(&measured, 2.0 / 3);
	CedPressure before;

	high_time = high != CED_CALM ? high_time + length : 0;
	SpinLockAcquire(&shared->mutex);
	before = current(now);
	if (high_time >= TIME_TO_RAISE || (before.short_of != CED_CALM && raised != CED_CALM))
	{
		measured.short_of = high != CED_CALM ? high : raised;
		shared->high_at = now;
	}
	else if (before.short_of != CED_CALM && now - shared->high_at < ced_calm_time * 1e-3)
		measured.short_of = before.short_of;
	if (before.short_of != CED_CALM)
	{
		measured.cpu = before.cpu + (measured.cpu - before.cpu) * Min(length / SMOOTHING_TIME, 1);
		measured.disk =
			before.disk + (measured.disk - before.disk) * Min(length / SMOOTHING_TIME, 1);
	}
	shared->pressure = measured;
	shared->measured_at = now;
	SpinLockRelease(&shared->mutex);
}

static void
take_sample(double now)
{
	Times times = read_times(now);
	double running = times.running - last.running;
	double queued = times.queued - last.queued;
	double asleep = Max(now - last.wall - running - queued, 0);
	double reading = Min(times.reading - last.reading, asleep);
	double busy;

	last = times;
	if (asleep - reading > MIN_MEMORY)
	{
		window = (Times){0};
		high_time = 0;
		return;
	}
	window.running += running;
	window.queued += queued;
	window.reading += reading;
	busy = window.running + window.queued + window.reading;
	if (busy < WINDOW)
		return;
	publish((CedPressure){.cpu = window.queued / Max(window.running + window.queued, WINDOW / 2),
						  .disk = window.reading / busy},
			busy, now);
	window = (Times){0};
}

CedPressure
ced_pressure_get(double now)
{
	CedPressure pressure;

	SpinLockAcquire(&shared->mutex);
	pressure = current(now);
	SpinLockRelease(&shared->mutex);
	return pressure;
}

CedPressure
ced_pressure_sample(double now)
{
	static CedPressure known;

	if (last.wall == 0)
		last = read_times(now);
	else if (now - last.wall >= SAMPLE_INTERVAL)
		take_sample(now);
	else
		return known;
	return known = ced_pressure_get(now);
}

PG_FUNCTION_INFO_V1(ced_pressure);

Datum
ced_pressure(PG_FUNCTION_ARGS)
{
	CedPressure pressure = ced_pressure_get(ced_clock());
	bool nulls[4] = {pressure.short_of == CED_CALM};
	double ignored;
	Datum values[4] = {
		CStringGetTextDatum(pressure.short_of == CED_CPU ? "cpu" : "disk"),
		Int32GetDatum((int32) rint(pressure.cpu * 100)),
		Int32GetDatum((int32) rint(pressure.disk * 100)),
		CStringGetTextDatum(read_queued_time(&ignored) ? "schedstat" : "rusage"),
	};

	InitMaterializedSRF(fcinfo, 0);
	ced_return_row(fcinfo, values, nulls);
	return (Datum) 0;
}
