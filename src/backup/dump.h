/*
 * dump.h
 *		Shows ced_fdw tables to pg_dump as ordinary tables.
 */
#ifndef CED_DUMP_H
#define CED_DUMP_H

/* Call after ced_ddl_init(), whose hook must see statements as these have restated them. */
extern void ced_dump_init(void);

#endif
