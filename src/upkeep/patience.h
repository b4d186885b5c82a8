/*
 * patience.h
 *		Runs the jobs that need a table's writer lock, so that neither side starves.
 *
 * Whoever queues for the lock holds up the writers that come later, so a job
 * hardly waits at first.  The longer it has been put off, the longer it queues;
 * but never behind a transaction that is already older than that.
 */
#ifndef CED_PATIENCE_H
#define CED_PATIENCE_H

/*
 * Like ced_background_step().  If the step meets a lock or a concurrent change,
 * it runs once more, with the writer lock taken beforehand.  The caller reports
 * the result under the name "job".
 */
extern int ced_patient_step(const char *job, Oid relid, void (*step)(void *), void *argument);

#endif
