/*
 * dump_copy.h
 *		Restores each table of a dump on its own, although one COPY carries them all.
 */
#ifndef CED_DUMP_COPY_H
#define CED_DUMP_COPY_H

/* Call after ced_ddl_init(), whose hook must not see the commit. */
extern void ced_dump_copy_init(void);

#endif
