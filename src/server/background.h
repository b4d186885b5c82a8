/*
 * background.h
 *		Asks for background work in a database, and runs it.
 *
 * Workers connect to a database only while they have something to do there.
 */
#ifndef CED_BACKGROUND_H
#define CED_BACKGROUND_H

#include "nodes/pg_list.h"

#include "server/agenda.h"

typedef enum CedUrgency
{
	CED_AT_REST, /* until ced_agenda_wake() */
	CED_WATCHED, /* ask again within seconds */
	CED_DUE
} CedUrgency;

/*
 * "idle" runs in the launcher, which has no database: at start, after DROP
 * DATABASE, hourly, and when "urgency" says that it is due.
 */
extern void ced_background_init(void (*idle)(void), CedUrgency (*urgency)(void));

/* Has the task run in this database, at the latest "delay" milliseconds from now. */
extern void ced_background_request(CedTask task, int delay);

/* Likewise, once the current transaction has committed or aborted. */
extern void ced_background_request_at_end(CedTask task);

/* Ends the workers in a database and keeps them out for a moment. */
extern void ced_background_evict(Oid database);

/* Tells the launcher once the transaction has ended; until then it would still see the database. */
extern void ced_background_database_dropped(void);

/* Those of these OIDs that no database has now. */
extern List *ced_background_dropped_databases(List *oids);

/*
 * For a worker's main function: connects, updates the extension if need be, and
 * calls "work" outside any transaction.
 */
extern void ced_background_run(CedTask task, Datum argument, void (*work)(void));

/*
 * Runs "step" in a transaction of its own, with a snapshot.  Returns 0, or the
 * SQLSTATE of its error, which is logged unless it only means "try later".
 */
extern int ced_background_step(void (*step)(void *), void *argument);

/* Whether a step's result only means "try later". */
extern bool ced_background_put_off(int sqlstate);

/* Tells ced.jobs what the last step returned.  See jobs.h for "job" and "relid". */
extern void ced_background_report(const char *job, Oid relid, int sqlstate);

/*
 * A step that is a job.  In maintenance and rollups it may take any time, since other workers
 * then do the remaining jobs; this process ends when it asks for its next turn.  So a step may
 * also be put off without having run, and the caller must then request its task again.
 */
extern int ced_background_turn(const char *job, Oid relid, void (*step)(void *), void *argument);

/* A turn and its report. */
extern int ced_background_job(const char *job, Oid relid, void (*step)(void *), void *argument);

#endif
