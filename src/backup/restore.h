/*
 * restore.h
 *		Runs what pg_dump has written about ced_fdw tables.
 */
#ifndef CED_RESTORE_H
#define CED_RESTORE_H

#include "executor/executor.h"

#include "server/utility.h"
#include "server/restoring.h"

/* In CREATE TABLE ... WITH, this makes the other parameters the options of a ced_fdw table. */
#define CED_SERVER_PARAMETER "ced_server"

/* These see every statement. */
extern void ced_restore_utility(const CedUtility *call);
extern void ced_restore_before_statement(QueryDesc *query, int eflags);
extern void ced_restore_end_statement(QueryDesc *query, ExecutorEnd_hook_type end);

#endif
