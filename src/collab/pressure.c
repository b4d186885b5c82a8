/*
 * pressure.c
 *		Measures pressure as the scanning processes themselves feel it.
 *
 * Machine-wide utilisation cannot tell a lone busy query from a starved one,
 * and shows a throttled disk as idle.  So each process compares the time it ran
 * with the time it waited for a processor or a read.  Waits for clients, locks
 * and the cloud are in neither.  A container's CPU quota shows as the first.
 *
 * The processes of a parallel query may wait for each other.  That is no pressure,
 * so the waiting counts only up to the share of the processors that they did not get.
 *
 * Each measurement is judged twice: by the server's settings for everybody, and by
 * the session's for its own scans, if those differ.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "funcapi.h"
#include "storage/proc.h"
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

/* The settings, as shares and in seconds */
typedef struct Rules
{
	double cpu;
	double disk;
	double calm_time;
} Rules;

typedef struct Finding
{
	CedPressure pressure;
	double measured_at;
	double high_at;
} Finding;

typedef struct SharedPressure
{
	slock_t mutex;
	Finding finding;
} SharedPressure;

/* Running totals, or their growth */
typedef struct Times
{
	double wall;
	double running;
	double queued;
	double reading;
	double others; /* the running of the parallel query's other processes */
	long sleeps;
} Times;

static SharedPressure *shared;
static Times last;
static Times window;
static Finding own_finding;
static Rules own_finding_rules;

/* In windows above a threshold of the server's or the session's, without a break */
static double shared_high_time = 0;
static double own_high_time = 0;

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

static double
read_others_time(void)
{
	PGPROC *leader = MyProc->lockGroupLeader;
	double seconds = 0;
	dlist_iter iter;

	if (leader == NULL)
		return 0;
	LWLockAcquire(LockHashPartitionLockByProc(leader), LW_SHARED);
	dlist_foreach(iter, &leader->lockGroupMembers)
	{
		const PGPROC *member = dlist_container(PGPROC, lockGroupLink, iter.cur);
		clockid_t clock;

		if (member != MyProc && clock_getcpuclockid(member->pid, &clock) == 0)
			seconds += ced_read_clock(clock);
	}
	LWLockRelease(LockHashPartitionLockByProc(leader));
	return seconds;
}

static Times
read_times(double now)
{
	Times times = {now,
				   ced_cpu_clock(),
				   last.queued,
				   (double) ced_file_read_nanoseconds * 1e-9,
				   read_others_time(),
				   0};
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

static Rules
server_rules(void)
{
	return (Rules){ced_server_wide->cpu_threshold * 1e-2, ced_server_wide->disk_threshold * 1e-2,
				   ced_server_wide->calm_time * 1e-3};
}

static Rules
session_rules(void)
{
	return (Rules){ced_cpu_threshold * 1e-2, ced_disk_threshold * 1e-2, ced_calm_time * 1e-3};
}

static bool
same_rules(Rules a, Rules b)
{
	return a.cpu == b.cpu && a.disk == b.disk && a.calm_time == b.calm_time;
}

static CedResource
resource_above(const CedPressure *measured, Rules rules, double share_of_threshold)
{
	if (measured->disk > rules.disk * share_of_threshold)
		return CED_DISK;
	return measured->cpu > rules.cpu * share_of_threshold ? CED_CPU : CED_CALM;
}

static CedPressure
current(const Finding *finding, Rules rules, double now)
{
	if (now - finding->measured_at > Max(MIN_MEMORY, rules.calm_time))
		return (CedPressure){CED_CALM};
	return finding->pressure;
}

/* Pressure starts above a threshold, and ends after ced.calm_time well below it. */
static void
judge(Finding *finding, Rules rules, double *high_time, CedPressure measured, double length,
	  double now)
{
	CedResource high = resource_above(&measured, rules, 1);
	CedResource raised = resource_above(&measured, rules, 2.0 / 3);
	CedPressure before = current(finding, rules, now);

	*high_time = high != CED_CALM ? *high_time + length : 0;
	if (*high_time >= TIME_TO_RAISE || (before.short_of != CED_CALM && raised != CED_CALM))
	{
		measured.short_of = high != CED_CALM ? high : raised;
		finding->high_at = now;
	}
	else if (before.short_of != CED_CALM && now - finding->high_at < rules.calm_time)
		measured.short_of = before.short_of;
	if (before.short_of != CED_CALM)
	{
		measured.cpu = before.cpu + (measured.cpu - before.cpu) * Min(length / SMOOTHING_TIME, 1);
		measured.disk =
			before.disk + (measured.disk - before.disk) * Min(length / SMOOTHING_TIME, 1);
	}
	finding->pressure = measured;
	finding->measured_at = now;
}

static void
publish(CedPressure measured, double length, double now)
{
	Rules rules = server_rules();

	judge(&own_finding, session_rules(), &own_high_time, measured, length, now);
	SpinLockAcquire(&shared->mutex);
	judge(&shared->finding, rules, &shared_high_time, measured, length, now);
	SpinLockRelease(&shared->mutex);
}

static double
cpu_pressure(Times times)
{
	double waiting = times.queued / Max(times.running + times.queued, WINDOW / 2);
	double withheld = 1 - (times.running + times.others) / (times.wall * ced_cpu_count());

	return Min(waiting, Max(withheld, 0));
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

	window.wall += now - last.wall;
	window.others += Max(times.others - last.others, 0); /* a worker may have left */
	last = times;
	if (asleep - reading > MIN_MEMORY)
	{
		window = (Times){0};
		shared_high_time = own_high_time = 0;
		return;
	}
	window.running += running;
	window.queued += queued;
	window.reading += reading;
	busy = window.running + window.queued + window.reading;
	if (busy < WINDOW)
		return;
	publish((CedPressure){.cpu = cpu_pressure(window), .disk = window.reading / busy}, busy, now);
	window = (Times){0};
}

CedPressure
ced_pressure_get(double now)
{
	Rules rules = server_rules();
	CedPressure pressure;

	SpinLockAcquire(&shared->mutex);
	pressure = current(&shared->finding, rules, now);
	SpinLockRelease(&shared->mutex);
	return pressure;
}

/* With rules of its own, a session trusts what others have found only if it meets those. */
static CedPressure
own_pressure(double now)
{
	CedPressure common = ced_pressure_get(now);
	Rules own = session_rules();

	if (!same_rules(own, own_finding_rules))
		own_finding = (Finding){0};
	own_finding_rules = own;
	if (same_rules(own, server_rules()) ||
		(common.short_of != CED_CALM && resource_above(&common, own, 1) == common.short_of))
		return common;
	return current(&own_finding, own, now);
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
	return known = own_pressure(now);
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
