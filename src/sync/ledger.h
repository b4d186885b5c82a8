/*
 * ledger.h
 *		Remembers across restarts which clouds may hold this database's segments.
 *
 * Those are told what to forget even if nothing else needs them.  Any other
 * server is left in peace.
 */
#ifndef CED_LEDGER_H
#define CED_LEDGER_H

#include "nodes/pg_list.h"

extern void ced_ledger_note(Oid server, Oid owner);

/* The CedLinks of all entries.  Strikes out those of dropped servers and databases. */
extern List *ced_ledger_links(void);

#endif
