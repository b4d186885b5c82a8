/*
 * ages.c
 *		Keeps the stretches of time that a database has seen pass, in ced.clock.
 *
 * Each time that the machine's clock shows a time that uptime does not explain, an "era"
 * begins.  An era is a clock of its own: it goes on by uptime alone, and can tell the age of the
 * instants from its start on.  The first era has no start.  An instant has a given age once the
 * machine's clock and some era agree on that.
 *
 * Say that a gateway with a retention of 30 days stops on 1 March 2027, and boots in 2106:
 *
 *		uptime		first era		second era			rows that have gone
 *		0			.. 1 March		1 Jan .. 1 Jan		before 30 January 2027
 *		10 days		.. 11 March		1 Jan .. 11 Jan		before 9 February 2027
 *		40 days		.. 10 April		1 Jan .. 10 Feb		before 11 March 2027, and 1 to 11 Jan 2106
 *
 * Those rows are 30 days old whether the jump was true or false, so it need not be judged.  If
 * a cloud shows the new time too, the first era moves up to it and takes in the second.  If the
 * cloud goes on with the old time, the second era ends when that time reaches its start.
 *
 * The eras are in a table so that backups and standbys have them.  Losing an update only makes
 * rows stay longer.
 */
#include "postgres.h"

#include <math.h>
#include <sys/stat.h>

#include "access/xact.h"
#include "common/controldata_utils.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/cursor.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/clock.h"
#include "times/ages.h"

#define MAX_ERAS 64

/* A step of the clock up to this size is no jump. */
#define JITTER USECS_PER_SEC

/* Two machines agree if they are this close. */
#define AGREEMENT USECS_PER_MINUTE

#define STORE_EVERY USECS_PER_MINUTE

/* A jump is noticed late, so its era starts earlier by this share of it, up to STORE_EVERY. */
#define LEAD_SHARE 100

/* 1 January 2024.  A clock that shows less has not been set. */
#define EARLIEST (8766 * USECS_PER_DAY)

/* A first clock is believed for so long after PostgreSQL was built. */
#define SHELF_LIFE (2922 * USECS_PER_DAY)

/* A time that is this far beyond all that is known takes a person's word, and not a cloud's. */
#define LONGEST_ABSENCE (4383 * USECS_PER_DAY)

/* Positions of the columns of ced.clock */
enum
{
	CLOCK_OWNER,
	CLOCK_BOOT,
	CLOCK_UPTIME,
	CLOCK_ERAS,
	CLOCK_COLUMNS
};

typedef struct Era
{
	TimestampTz start;
	TimestampTz now;
} Era;

typedef struct Clock
{
	int64 boot;			 /* tells one run of the machine from another */
	int64 uptime;		 /* of the machine, in microseconds */
	TimestampTz machine; /* what its clock showed then */
	bool is_due;		 /* to be stored */
	int count;
	Era eras[MAX_ERAS + 1]; /* both "start" and "now" rise */
} Clock;

/* As the server started.  It serves a database that has stored none. */
static Clock at_start;

/* The date of the server's executable */
static TimestampTz built = EARLIEST;

static int64
read_uptime(void)
{
	return (int64) (ced_read_clock(CLOCK_BOOTTIME) * USECS_PER_SEC);
}

/* If the kernel does not tell, each start of the server counts as a boot. */
static int64
read_boot(void)
{
	FILE *file = AllocateFile("/proc/sys/kernel/random/boot_id", "r");
	unsigned char id[64];
	size_t length = file != NULL ? fread(id, 1, sizeof(id), file) : 0;

	if (file != NULL)
		FreeFile(file);
	return length > 0 ? (int64) hash_bytes_extended(id, (int) length, 0)
					  : GetCurrentTimestamp() ^ read_uptime();
}

/* What the era without a start shows.  There is none before the first plausible reading. */
static TimestampTz
steady_time(const Clock *clock)
{
	return clock->count > 0 && clock->eras[0].start == DT_NOBEGIN ? clock->eras[0].now : DT_NOBEGIN;
}

static bool
may_be_first(TimestampTz time)
{
	return time >= EARLIEST && time < built + SHELF_LIFE;
}

/* Its rows fall to the era before it, so take the one that is least ahead of that, for its age. */
static void
forget_an_era(Clock *clock)
{
	double least = INFINITY;
	int chosen = 1;

	for (int i = 1; i < clock->count; i++)
	{
		const Era *era = &clock->eras[i];
		double loss = (double) (era->now - era[-1].now) / (double) (era->now - era->start + 1);

		Assert(era->start > era[-1].start && era->now > era[-1].now);
		if (loss < least && era->now != clock->machine)
		{
			least = loss;
			chosen = i;
		}
	}
	clock->count--;
	memmove(clock->eras + chosen, clock->eras + chosen + 1, (clock->count - chosen) * sizeof(Era));
}

/* Adds an era, and leaves out each that another one covers. */
static void
add_era(Clock *clock, Era era)
{
	int place = clock->count++;
	int kept = 1;

	Assert(place <= MAX_ERAS);
	for (; place > 0 && clock->eras[place - 1].start >= era.start; place--)
		clock->eras[place] = clock->eras[place - 1];
	clock->eras[place] = era;
	for (int i = 1; i < clock->count; i++)
		if (clock->eras[i].start == clock->eras[kept - 1].start)
			clock->eras[kept - 1].now = Max(clock->eras[kept - 1].now, clock->eras[i].now);
		else if (clock->eras[i].now > clock->eras[kept - 1].now)
			clock->eras[kept++] = clock->eras[i];
	clock->count = kept;
	if (clock->count > MAX_ERAS)
		forget_an_era(clock);
}

/* Brings a clock up to this moment. */
static void
advance(Clock *clock)
{
	int64 uptime = read_uptime();
	TimestampTz now = GetCurrentTimestamp();
	bool same_boot = clock->boot == at_start.boot && uptime >= clock->uptime;
	int64 elapsed = same_boot ? uptime - clock->uptime : 0;
	Era *latest = NULL;

	clock->is_due |= !same_boot || elapsed >= STORE_EVERY;
	clock->boot = at_start.boot;
	clock->uptime = uptime;
	clock->machine = now;

	/* An era that is ahead may be the wrong one, and waits for a clock that has been set. */
	for (Era *era = clock->eras; era < clock->eras + clock->count; era++)
	{
		era->now = Min(era->now + elapsed, now < EARLIEST ? DT_NOEND : Max(era->now, now));
		if (era->start <= now)
			latest = era;
	}

	if (steady_time(clock) == DT_NOBEGIN && may_be_first(now))
		add_era(clock, (Era){DT_NOBEGIN, now});
	else if (latest == NULL)
		add_era(clock, (Era){now - STORE_EVERY, now});
	else if (now - latest->now > JITTER)
		add_era(clock, (Era){now - Min((now - latest->now) / LEAD_SHARE, STORE_EVERY), now});
	else
	{
		add_era(clock, (Era){latest->start, now});
		return;
	}
	clock->is_due = true;
}

/* The control file still has the time of the last run, also if that was of an older release. */
void
ced_ages_init(void)
{
	bool is_intact;
	ControlFileData *control = get_controlfile(DataDir, &is_intact);
	TimestampTz last_run = time_t_to_timestamptz(control->time);
	struct stat program;

	if (stat(my_exec_path, &program) == 0)
		built = Max(built, time_t_to_timestamptz(program.st_mtime));
	if (is_intact && may_be_first(last_run))
		add_era(&at_start, (Era){DT_NOBEGIN, last_run});
	pfree(control);
	at_start.boot = read_boot();
	at_start.uptime = read_uptime();
	advance(&at_start);
	at_start.is_due = true;
}

bool
ced_is_since_start(TimestampTz instant)
{
	TimestampTz now = GetCurrentTimestamp();

	return instant <= now && instant >= now - (read_uptime() - at_start.uptime);
}

static void
read_eras(Clock *clock, Datum datum)
{
	const bytea *bytes = DatumGetByteaPP(datum);
	CedCursor in = {VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), "table ced.clock"};

	while (in.left > 0)
	{
		Era era;

		CED_READ(&in, era);
		if (IS_VALID_TIMESTAMP(era.now) && era.start <= era.now &&
			(IS_VALID_TIMESTAMP(era.start) || era.start == DT_NOBEGIN))
			add_era(clock, era);
	}
}

static Clock
read_clock(void)
{
	Clock clock = at_start;
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "clock", AccessShareLock, snapshot, InvalidOid, 0, NULL);
	if (ced_catalog_next(&scan))
	{
		clock = (Clock){.boot = DatumGetInt64(scan.values[CLOCK_BOOT]),
						.uptime = DatumGetInt64(scan.values[CLOCK_UPTIME])};
		read_eras(&clock, scan.values[CLOCK_ERAS]);
	}
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	advance(&clock);
	return clock;
}

/* Whoever holds the lock is storing the clock, so others need not. */
static bool
try_locking(void)
{
	return ConditionalLockRelationOid(ced_catalog_oid("clock", false), ShareUpdateExclusiveLock);
}

static void
store_clock(const Clock *clock)
{
	text *eras =
		cstring_to_text_with_len((const char *) clock->eras, clock->count * (int) sizeof(Era));

	ced_catalog_delete_all("clock", InvalidOid);
	ced_catalog_insert("clock",
					   (Datum[]){ObjectIdGetDatum(InvalidOid), Int64GetDatum(clock->boot),
								 Int64GetDatum(clock->uptime), PointerGetDatum(eras)},
					   NULL, GetCurrentCommandId(true));
	CommandCounterIncrement();
}

void
ced_ages_tick(void)
{
	if (read_clock().is_due && try_locking())
	{
		Clock clock = read_clock();

		store_clock(&clock);
	}
}

/* Removes the eras that have started by an instant. */
static void
end_eras(Clock *clock, TimestampTz instant)
{
	int ended = 0;

	while (ended < clock->count && clock->eras[ended].start <= instant)
		ended++;
	clock->count -= ended;
	memmove(clock->eras, clock->eras + ended, clock->count * sizeof(Era));
}

/* Either machine may be wrong, but hardly both: it is at least as late as the earlier says. */
void
ced_ages_witness(TimestampTz time)
{
	Clock clock;
	TimestampTz earlier;
	TimestampTz steady;
	int count;

	if (!IS_VALID_TIMESTAMP(time) || !try_locking())
		return;
	clock = read_clock();
	earlier = Min(time, clock.machine);
	steady = steady_time(&clock);
	if (earlier < EARLIEST || earlier >= Max(steady, built) + LONGEST_ABSENCE)
		return;
	if (Max(time, clock.machine) - earlier <= AGREEMENT)
		earlier = clock.machine;
	else if (earlier + AGREEMENT < steady)
		return; /* that clock has been set back */
	else
		earlier = Max(earlier, steady);

	/* Rows may now be coming for the times that a clock which is ahead has left behind. */
	count = clock.count;
	end_eras(&clock, earlier + AGREEMENT);
	add_era(&clock, (Era){DT_NOBEGIN, earlier});
	if (clock.count != count || earlier > steady + JITTER || earlier + JITTER < steady)
		store_clock(&clock);
}

PG_FUNCTION_INFO_V1(ced_trust_clock);

Datum
ced_trust_clock(PG_FUNCTION_ARGS)
{
	Clock clock = {.boot = at_start.boot};

	PreventCommandIfReadOnly("ced.trust_clock()");
	LockRelationOid(ced_catalog_oid("clock", false), ShareUpdateExclusiveLock);
	clock.uptime = read_uptime();
	add_era(&clock, (Era){DT_NOBEGIN, GetCurrentTimestamp()});
	store_clock(&clock);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
	PG_RETURN_VOID();
}

TimestampTz
ced_instant_before(TimestampTz instant, const Interval *age)
{
	double days = age->month * 31.0 + age->day + (double) age->time / USECS_PER_DAY;

	/* Much longer would reach back before the first timestamp. */
	if (instant == DT_NOBEGIN || days > 6000 * 365.0)
		return DT_NOBEGIN;
	return DatumGetTimestampTz(DirectFunctionCall2(
		timestamptz_mi_interval, TimestampTzGetDatum(instant), PointerGetDatum(age)));
}

static CedSpans
older_than(const Clock *clock, const Interval *age, TimestampTz limit)
{
	CedSpans older = {0};

	for (const Era *era = clock->eras; era < clock->eras + clock->count; era++)
	{
		TimestampTz end = ced_instant_before(Min(era->now, limit), age);

		if (end > era->start)
			ced_spans_add(&older, era->start, end - 1);
	}
	ced_spans_pack(&older);
	return older;
}

CedSpans
ced_instants_older(const Interval *age)
{
	Clock clock = read_clock();

	return older_than(&clock, age, clock.machine);
}

/* Whether uptime explains the machine's clock.  Eras that are ahead of it were then false. */
static bool
is_on_course(const Clock *clock)
{
	for (const Era *era = clock->eras; era < clock->eras + clock->count; era++)
		if (era->now >= clock->machine - AGREEMENT)
			return clock->machine >= EARLIEST && era->now <= clock->machine + AGREEMENT;
	return false;
}

CedSpans
ced_instants_once_older(const Interval *age)
{
	Clock clock = read_clock();

	return older_than(&clock, age, is_on_course(&clock) ? clock.machine : DT_NOEND);
}

CedSpans
ced_instants_shown_early(void)
{
	Clock clock = read_clock();
	CedSpans early = {0};

	/* The clock may also have been set back wrongly, so it must be nearer to the first era. */
	for (const Era *era = clock.eras; era < clock.eras + clock.count; era++)
		if (era->now > clock.machine + AGREEMENT && is_on_course(&clock) &&
			steady_time(&clock) > clock.machine - (era->now - clock.machine))
			ced_spans_add(&early, Max(era->start, clock.machine), era->now);
	return early;
}

TimestampTz
ced_instant_ago(const Interval *age)
{
	Clock clock = read_clock();

	return ced_instant_before(Min(steady_time(&clock), clock.machine), age);
}

TimestampTz
ced_steady_now(void)
{
	Clock clock = read_clock();

	return Max(steady_time(&clock), EARLIEST);
}

bool
ced_clock_is_in_doubt(void)
{
	Clock clock = read_clock();
	TimestampTz steady = steady_time(&clock);

	return steady + JITTER < clock.machine || steady > clock.machine + JITTER;
}

bool
ced_clock_is_unset(void)
{
	return GetCurrentTimestamp() < EARLIEST;
}
