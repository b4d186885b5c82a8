/*
 * workers.c
 *		Keeps a slow job from holding up the others, with few processes.
 *
 * Each task has one worker, which goes from job to job.  If a job takes longer than
 * SLOW_SECONDS, its worker is set aside: it finishes that job and ends, while a new one does
 * the rest.  There are PLACES for workers that are set aside.
 *
 * - The job that has had its place longest keeps it, so some slow job always gets done.
 * - The newest gives its place to a job that is known to need a fraction of the time that it has
 *   had.  An interrupted job loses its work, but is then known to need that long, so it is
 *   interrupted ever more rarely, and interrupts others ever more rarely.
 * - A free place goes to the job that has waited longest.
 * - A slow job starts at most once in a round of its database's jobs, so the round ends.
 *
 * Say that A and B never end, and C needs 5 s.  A and B are set aside after 2 s each, and then C.
 * B has had only 4 s, so C is interrupted.  When B has had 8 s, C starts again, takes the place
 * of B, and finishes.  B then waits for a free place, or for a job that has had over 32 s.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"

#include "server/clock.h"
#include "server/jobs.h"
#include "server/shared.h"
#include "server/workers.h"

#define SLOW_SECONDS 2.0
#define PLACES 2

/* A job gives way once it has run for this many times as long as the other needs. */
#define GIVE_WAY 4

/* A job that has not asked for a place for so long may be gone with its table. */
#define ABSENT_SECONDS 30.0

/* Interrupted workers take a moment to end. */
#define MAX_WORKERS (4 * (CED_NUM_TASKS + PLACES))

/* Beyond this many, the slow jobs that were seen longest ago are forgotten. */
#define MAX_SLOW_JOBS 256

typedef struct JobKey
{
	Oid database;
	CedTask task;
	Oid relid;
	NameData name;
} JobKey;

typedef struct Worker
{
	pid_t pid;		/* 0 if the entry is free */
	JobKey job;		/* its database and task are always set */
	double started; /* the job; 0 between jobs */
	bool is_aside;
	bool is_interrupted;
} Worker;

/* A job whose last run was slow */
typedef struct SlowJob
{
	JobKey key;
	double seen;		  /* 0 if the entry is free */
	double needs;		  /* seconds, at least */
	double waiting_since; /* for a place, or 0 */
	bool had_turn;		  /* in this round */
} SlowJob;

typedef struct Workers
{
	slock_t mutex;
	Worker workers[MAX_WORKERS];
	SlowJob slow_jobs[MAX_SLOW_JOBS];
} Workers;

#define foreach_worker(worker)                                                                     \
	for (Worker *worker = shared->workers; worker < shared->workers + MAX_WORKERS; worker++)
#define foreach_slow_job(job)                                                                      \
	for (SlowJob *job = shared->slow_jobs; job < shared->slow_jobs + MAX_SLOW_JOBS; job++)

static Workers *shared;
static Worker *me;

void
ced_workers_init(void)
{
	ced_shared_request("ced_fdw workers", sizeof(Workers), &shared);
}

static void
leave(int code, Datum argument)
{
	SpinLockAcquire(&shared->mutex);
	*me = (Worker){0};
	SpinLockRelease(&shared->mutex);
}

bool
ced_worker_enter(Oid database, CedTask task)
{
	Assert(me == NULL);
	SpinLockAcquire(&shared->mutex);
	foreach_worker(worker)
		if (me == NULL && worker->pid == 0)
		{
			me = worker;
			*me = (Worker){.pid = MyProcPid, .job = {.database = database, .task = task}};
		}
	SpinLockRelease(&shared->mutex);
	if (me != NULL)
		before_shmem_exit(leave, 0);
	return me != NULL;
}

void
ced_workers_end(Oid database)
{
	foreach_worker(worker)
	{
		pid_t pid;

		SpinLockAcquire(&shared->mutex);
		pid = worker->job.database == database ? worker->pid : 0;
		SpinLockRelease(&shared->mutex);
		if (pid != 0)
			kill(pid, SIGTERM);
	}
}

/* From here on, the callers of static functions hold the mutex, except that of interrupt(). */

static bool
same_job(const JobKey *a, const JobKey *b)
{
	return a->relid == b->relid && a->database == b->database && a->task == b->task &&
		   strcmp(NameStr(a->name), NameStr(b->name)) == 0;
}

static SlowJob *
find_slow_job(const JobKey *key)
{
	foreach_slow_job(job)
		if (job->seen > 0 && same_job(&job->key, key))
			return job;
	return NULL;
}

static SlowJob *
enter_slow_job(const JobKey *key, double now)
{
	SlowJob *found = find_slow_job(key);

	if (found == NULL)
	{
		found = shared->slow_jobs;
		foreach_slow_job(job)
			if (job->seen < found->seen)
				found = job;
		*found = (SlowJob){.key = *key, .needs = SLOW_SECONDS};
	}
	found->seen = now;
	return found;
}

/* Returns how many places are taken, and the worker that has started its job last of those. */
static int
count_places(Worker **newest)
{
	int count = 0;

	*newest = NULL;
	foreach_worker(worker)
		if (worker->is_aside && worker->started > 0 && !worker->is_interrupted)
		{
			count++;
			if (*newest == NULL || worker->started > (*newest)->started)
				*newest = worker;
		}
	Assert(count <= PLACES);
	return count;
}

static bool
gives_way(const Worker *worker, const SlowJob *to, double now)
{
	return now - worker->started >= GIVE_WAY * to->needs;
}

static bool
finds_place(const SlowJob *job, double now)
{
	Worker *newest;
	int taken = count_places(&newest);

	if (taken == PLACES)
		return gives_way(newest, job, now);
	foreach_slow_job(other)
		taken += other->waiting_since > 0 && other->waiting_since < job->waiting_since &&
				 other->seen > now - ABSENT_SECONDS;
	return taken < PLACES;
}

static CedTurn
ask_for_turn(const JobKey *key, double now)
{
	SlowJob *job = find_slow_job(key);

	foreach_worker(worker)
		if (worker->started > 0 && same_job(&worker->job, key))
			return CED_TURN_HAD;
	if (job == NULL)
		return CED_TURN_TAKEN;
	if (job->had_turn)
		return CED_TURN_HAD;
	job->seen = now;
	if (job->waiting_since == 0)
		job->waiting_since = now;
	if (!finds_place(job, now))
		return CED_TURN_AWAITED;
	job->waiting_since = 0;
	return CED_TURN_TAKEN;
}

CedTurn
ced_worker_begin_job(const char *name, Oid relid)
{
	JobKey key = {.database = me->job.database, .task = me->job.task, .relid = relid};
	double now = ced_clock();
	CedTurn turn;

	Assert(me->started == 0 && !me->is_aside);
	namestrcpy(&key.name, name);
	SpinLockAcquire(&shared->mutex);
	turn = ask_for_turn(&key, now);
	if (turn == CED_TURN_TAKEN)
	{
		me->job = key;
		me->started = now;
	}
	SpinLockRelease(&shared->mutex);
	return turn;
}

void
ced_worker_end_job(void)
{
	SlowJob *job;

	SpinLockAcquire(&shared->mutex);
	me->started = 0;

	/* That was perhaps a backlog, and the next run may be short. */
	if ((job = find_slow_job(&me->job)) != NULL)
		job->needs = SLOW_SECONDS;
	if (job != NULL && !me->is_aside)
		*job = (SlowJob){0};
	SpinLockRelease(&shared->mutex);
}

void
ced_worker_end_round(void)
{
	SpinLockAcquire(&shared->mutex);
	foreach_slow_job(job)
		if (job->key.database == me->job.database && job->key.task == me->job.task)
			job->had_turn = false;
	SpinLockRelease(&shared->mutex);
}

/* The launcher sets these two only during a job, and never clears them. */
bool
ced_worker_is_aside(void)
{
	return me->is_aside;
}

bool
ced_worker_is_interrupted(void)
{
	return me->is_interrupted;
}

/* Returns a copy for interrupt(). */
static Worker
take_place_from(Worker *worker, double now)
{
	SlowJob *job = enter_slow_job(&worker->job, now);

	job->needs = Max(job->needs, now - worker->started);
	job->had_turn = true;
	worker->is_interrupted = true;
	return *worker;
}

/* A user's function could catch a cancel, so the process has to end. */
static void
interrupt(const Worker *worker)
{
	Assert(worker->pid > 0);
	ereport(LOG, errmsg("ced_fdw interrupts the slow job \"%s\" of process %d, to let others run",
						NameStr(worker->job.name), (int) worker->pid));
	ced_job_setback(worker->job.database, NameStr(worker->job.name), worker->job.relid, CED_PUT_OFF,
					"it is slow, and has given way to other jobs");
	kill(worker->pid, SIGTERM);
}

/* Returns the worker that loses its place over this, or one without a pid. */
static Worker
give_place_to(Worker *worker, double now)
{
	SlowJob *job = enter_slow_job(&worker->job, now);
	Worker *newest;
	int taken = count_places(&newest);

	worker->is_aside = true;
	job->had_turn = true;
	if (taken < PLACES)
		return (Worker){0};
	return take_place_from(gives_way(newest, job, now) ? newest : worker, now);
}

bool
ced_workers_set_aside(pid_t pid, double *wake)
{
	double now = ced_clock();
	double slow_at = now + SLOW_SECONDS;
	Worker slow = {0};
	Worker loser = {0};

	SpinLockAcquire(&shared->mutex);
	foreach_worker(worker)
		if (worker->pid == pid && worker->started > 0)
		{
			slow_at = worker->started + SLOW_SECONDS;
			if (slow_at <= now)
			{
				slow = *worker;
				loser = give_place_to(worker, now);
			}
		}
	SpinLockRelease(&shared->mutex);

	if (loser.pid != 0)
		interrupt(&loser);
	if (slow.pid != 0)
		ced_agenda_add(slow.job.database, slow.job.task, 0);
	else
		*wake = Min(*wake, slow_at);
	return slow.pid != 0;
}

/* Even the only slow job gives way, but after longer each time, so that it can still finish. */
bool
ced_workers_free_slot(void)
{
	double now = ced_clock();
	bool is_ending = false;
	Worker loser = {0};
	Worker *newest;

	SpinLockAcquire(&shared->mutex);
	foreach_worker(worker)
		is_ending |= worker->is_interrupted;
	if (!is_ending && count_places(&newest) > 0 &&
		gives_way(newest, enter_slow_job(&newest->job, now), now))
		loser = take_place_from(newest, now);
	SpinLockRelease(&shared->mutex);
	if (loser.pid != 0)
		interrupt(&loser);
	return is_ending || loser.pid != 0;
}
