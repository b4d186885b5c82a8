/*
 * workers.h
 *		The workers that are running, and their slow jobs.  Other modules go through background.h.
 */
#ifndef CED_WORKERS_H
#define CED_WORKERS_H

#include "server/agenda.h"

typedef enum CedTurn
{
	CED_TURN_TAKEN,
	CED_TURN_HAD,	 /* the job is running elsewhere, or has only just ended */
	CED_TURN_AWAITED /* other slow jobs have the places */
} CedTurn;

extern void ced_workers_init(void);
extern void ced_workers_end(Oid database);

/* For a worker, which must keep out if this fails. */
extern bool ced_worker_enter(Oid database, CedTask task);

/* Around each job that may be slow.  See jobs.h for "name" and "relid". */
extern CedTurn ced_worker_begin_job(const char *name, Oid relid);
extern void ced_worker_end_job(void);

/* Every job of this worker's task and database has been offered a turn. */
extern void ced_worker_end_round(void);

/* Whether another worker has taken over, and whether this one has been told to end for that */
extern bool ced_worker_is_aside(void);
extern bool ced_worker_is_interrupted(void);

/*
 * For the launcher.  Sets the worker aside if its job is slow, and returns whether it has.  If
 * not, lowers "wake" to when that may change.
 */
extern bool ced_workers_set_aside(pid_t pid, double *wake);

/* For a launcher that is out of worker slots.  Returns whether a slow job is giving up its own. */
extern bool ced_workers_free_slot(void);

#endif
