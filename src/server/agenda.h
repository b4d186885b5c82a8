/*
 * agenda.h
 *		The launcher's and the workers' side of the agenda.  Others use background.h.
 */
#ifndef CED_AGENDA_H
#define CED_AGENDA_H

#include "datatype/timestamp.h"

#include "server/background.h"

extern void ced_agenda_init(void);
extern void ced_agenda_add(Oid database, CedTask task, int delay);
extern void ced_agenda_cancel(Oid database, CedTask task);

/* Has changes set this process's latch.  Returns whether a database has been dropped. */
extern bool ced_agenda_listen(void);

/*
 * Takes the most overdue appointment for a task, and returns its database.  If
 * none is due, lowers "wake" to when one will be.
 */
extern Oid ced_agenda_take(CedTask task, TimestampTz now, TimestampTz *wake);

/* For a worker, which must keep out if this fails.  Without "done", it is tried again. */
extern bool ced_agenda_begin(Oid database, CedTask task);
extern void ced_agenda_done(Oid database, CedTask task);

#endif
