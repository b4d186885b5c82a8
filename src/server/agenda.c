/*
 * agenda.c
 *		Which background task is due in which database.
 *
 * The agenda is only a hint: each task finds its work in the manifest.  Its times are
 * those of ced_clock(), so setting the machine's clock holds nothing up.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "storage/latch.h"

#include "server/agenda.h"
#include "server/clock.h"
#include "server/shared.h"

#define AGENDA_SIZE 1024
#define NEVER INFINITY
#define RETRY_MS 10000	 /* after a worker failed or could not start */
#define EVICTION_MS 2000 /* until the command that evicted us has its lock */

/* A cache is merely useful, so it waits for archives until it is overdue by this. */
#define UPLOAD_PATIENCE_MS 10000

typedef struct Appointment
{
	Oid database;
	CedTask task;
	double due;
	double retry; /* set while a worker has not reported success */
	double not_before;
} Appointment;

typedef struct Agenda
{
	slock_t mutex;
	Latch *launcher;
	bool database_dropped;
	int count;
	Appointment items[AGENDA_SIZE];
} Agenda;

static Agenda *agenda;

/* The caller holds the mutex.  If the agenda is full, the appointment is not kept. */
static Appointment *
find_appointment(Oid database, CedTask task)
{
	static Appointment unlisted;
	Appointment *item;

	for (int i = 0; i < agenda->count; i++)
		if (agenda->items[i].database == database && agenda->items[i].task == task)
			return &agenda->items[i];
	item = agenda->count < AGENDA_SIZE ? &agenda->items[agenda->count++] : &unlisted;
	*item = (Appointment){database, task, NEVER, NEVER, 0};
	return item;
}

void
ced_agenda_add(Oid database, CedTask task, int delay)
{
	double due = ced_clock() + delay * 1e-3;
	Appointment *item;
	Latch *wake = NULL;

	Assert(OidIsValid(database) && task < CED_NUM_TASKS);
	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(database, task);
	if (due < item->due)
	{
		item->due = due;
		wake = agenda->launcher;
	}
	SpinLockRelease(&agenda->mutex);
	if (wake != NULL)
		SetLatch(wake);
}

void
ced_agenda_wake(void)
{
	Latch *wake;

	SpinLockAcquire(&agenda->mutex);
	wake = agenda->launcher;
	SpinLockRelease(&agenda->mutex);
	if (wake != NULL)
		SetLatch(wake);
}

void
ced_agenda_database_dropped(void)
{
	SpinLockAcquire(&agenda->mutex);
	agenda->database_dropped = true;
	SpinLockRelease(&agenda->mutex);
	ced_agenda_wake();
}

void
ced_agenda_evict(Oid database)
{
	double until = ced_clock() + EVICTION_MS * 1e-3;

	SpinLockAcquire(&agenda->mutex);
	for (int task = 0; task < CED_NUM_TASKS; task++)
		find_appointment(database, task)->not_before = until;
	SpinLockRelease(&agenda->mutex);
}

void
ced_agenda_init(void)
{
	ced_shared_request("ced_fdw agenda", sizeof(Agenda), &agenda);
}

/* An eviction cannot signal a worker that was launched but had yet to give its pid. */
bool
ced_agenda_begin(Oid database, CedTask task)
{
	double now = ced_clock();
	Appointment *item;
	bool kept_out;

	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(database, task);
	kept_out = item->not_before > now;
	if (kept_out)
		item->due = now;
	SpinLockRelease(&agenda->mutex);
	return !kept_out;
}

void
ced_agenda_done(Oid database, CedTask task)
{
	SpinLockAcquire(&agenda->mutex);
	find_appointment(database, task)->retry = NEVER;
	SpinLockRelease(&agenda->mutex);
}

bool
ced_agenda_listen(void)
{
	bool dropped;

	SpinLockAcquire(&agenda->mutex);
	agenda->launcher = MyLatch;
	dropped = agenda->database_dropped;
	agenda->database_dropped = false;
	SpinLockRelease(&agenda->mutex);
	return dropped;
}

static double
due_time(const Appointment *item)
{
	return Max(Min(item->due, item->retry), item->not_before);
}

/* The caller holds the mutex.  Returns the first of those that are due, or else lowers "wake". */
static Appointment *
find_next(CedTask task, double now, double *wake)
{
	Appointment *first = NULL;
	double first_rank = NEVER;

	for (int i = 0; i < agenda->count; i++)
	{
		Appointment *item = &agenda->items[i];
		double due = due_time(item);
		double rank = due + (item->task == CED_TASK_UPLOAD ? UPLOAD_PATIENCE_MS * 1e-3 : 0);

		if (due == NEVER && item->not_before < now)
			agenda->items[i--] = agenda->items[--agenda->count];
		else if (ced_task_worker(item->task) != ced_task_worker(task))
			continue;
		else if (due > now)
			*wake = Min(*wake, due);
		else if (rank < first_rank)
		{
			first = item;
			first_rank = rank;
		}
	}
	return first;
}

static Oid
take(Appointment *item, double now, CedTask *task)
{
	item->due = NEVER;
	item->retry = now + RETRY_MS * 1e-3;
	*task = item->task;
	return item->database;
}

Oid
ced_agenda_take(CedTask *task, double now, double *wake)
{
	Appointment *next;
	Oid database;

	SpinLockAcquire(&agenda->mutex);
	next = find_next(*task, now, wake);
	database = next != NULL ? take(next, now, task) : InvalidOid;
	SpinLockRelease(&agenda->mutex);
	return database;
}

void
ced_agenda_cancel(Oid database, CedTask task)
{
	Appointment *item;

	SpinLockAcquire(&agenda->mutex);
	item = find_appointment(database, task);
	item->due = item->retry = NEVER;
	SpinLockRelease(&agenda->mutex);
}

bool
ced_agenda_take_own(Oid database, CedTask *task, bool *others_wait)
{
	double now = ced_clock();
	double wake = NEVER;
	Appointment *next;

	SpinLockAcquire(&agenda->mutex);
	next = find_next(*task, now, &wake);
	*others_wait = next != NULL && next->database != database;
	if (next != NULL && !*others_wait)
		take(next, now, task);
	SpinLockRelease(&agenda->mutex);
	return next != NULL && !*others_wait;
}

bool
ced_agenda_is_due(CedTask task)
{
	double now = ced_clock();
	bool is_due = false;

	SpinLockAcquire(&agenda->mutex);
	for (int i = 0; i < agenda->count; i++)
		is_due |= agenda->items[i].task == task && due_time(&agenda->items[i]) <= now;
	SpinLockRelease(&agenda->mutex);
	return is_due;
}
