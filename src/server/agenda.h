/*
 * agenda.h
 *		Which task is due in which database.  Other modules go through background.h.
 */
#ifndef CED_AGENDA_H
#define CED_AGENDA_H

typedef enum CedTask
{
	CED_TASK_MAINTAIN, /* compaction, retention, statistics */
	CED_TASK_SWEEP,	   /* unlinking files that nobody can see */
	CED_TASK_UPLOAD,   /* to caches */
	CED_TASK_REFRESH,  /* rollups */
	CED_TASK_ARCHIVE,  /* and fetching cold rows back */
	CED_NUM_TASKS
} CedTask;

/* The task whose worker does this one too.  One process has all dealings with the clouds. */
static inline CedTask
ced_task_worker(CedTask task)
{
	return task == CED_TASK_UPLOAD ? CED_TASK_ARCHIVE : task;
}

extern void ced_agenda_init(void);
extern void ced_agenda_add(Oid database, CedTask task, int delay);
extern void ced_agenda_cancel(Oid database, CedTask task);
extern void ced_agenda_evict(Oid database);
extern void ced_agenda_database_dropped(void);
extern void ced_agenda_wake(void);

/* Has changes set this process's latch.  Returns whether a database has been dropped. */
extern bool ced_agenda_listen(void);

/*
 * Takes the most overdue appointment for the worker of "task".  Returns its database, and sets
 * its task.  If none is due, lowers "wake" to when one will be.
 */
extern Oid ced_agenda_take(CedTask *task, double now, double *wake);

/* For a worker, which must keep out if this fails.  Without "done", it is tried again. */
extern bool ced_agenda_begin(Oid database, CedTask task);
extern void ced_agenda_done(Oid database, CedTask task);

/* For a worker that would like to stay.  Takes the next appointment if it is in its database. */
extern bool ced_agenda_take_own(Oid database, CedTask *task, bool *others_wait);

/* In any database */
extern bool ced_agenda_is_due(CedTask task);

#endif
