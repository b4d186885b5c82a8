/*
 * restore.h
 *		Runs what pg_dump has written about ced_fdw tables.
 */
#ifndef CED_RESTORE_H
#define CED_RESTORE_H

/* In CREATE TABLE ... WITH, this makes the other parameters the options of a ced_fdw table. */
#define CED_SERVER_PARAMETER "ced_server"

extern void ced_restore_init(void);

/* Whether the session has the settings with which every dump begins. */
extern bool ced_is_restoring(void);

#endif
