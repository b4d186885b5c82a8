/*
 * ddl.h
 *		The hooks that tell us of DDL, for which foreign tables have no callbacks.
 */
#ifndef CED_DDL_H
#define CED_DDL_H

extern void ced_ddl_init(void);

#endif
