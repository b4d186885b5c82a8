/*
 * jobs.h
 *		Background jobs that fail or are put off, for the log and the view ced.jobs.
 *
 * A job is a short name, such as "merge", and a table; or InvalidOid, if it concerns
 * the whole database.  It is listed from its first setback until it next succeeds.
 */
#ifndef CED_JOBS_H
#define CED_JOBS_H

#include "datatype/timestamp.h"

typedef enum CedSetback
{
	CED_PUT_OFF, /* something was in the way, which may go by itself */
	CED_FAILED
} CedSetback;

extern void ced_jobs_init(void);

/* These need no transaction.  A setback is logged when it keeps coming. */
extern void ced_job_setback(Oid database, const char *name, Oid relid, CedSetback setback,
							const char *reason);
extern void ced_job_succeeded(Oid database, const char *name, Oid relid);

/* Lists a job of this database that is getting on, but has more to do.  That is no setback. */
extern void ced_job_working(const char *name, Oid relid, const char *rest);
extern bool ced_job_is_working(const char *name, Oid relid);

/* When the setbacks in a row began, by the clock as it is set now; or DT_NOEND if the job is not
 * listed. */
/* Whether the last attempt of a job in this database failed or was put off */
extern bool ced_job_is_troubled(const char *name, Oid relid);

#endif
