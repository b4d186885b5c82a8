/*
 * size.h
 *		The option max_size, which tables and servers both have.
 */
#ifndef CED_SIZE_H
#define CED_SIZE_H

#include "nodes/parsenodes.h"

#define CED_MAX_SIZE_OPTION "max_size"

/* In bytes.  Raises an error for a bad value. */
extern int64 ced_size_parse(DefElem *option);

/* 0 if the server has no such option. */
extern int64 ced_size_of_server(Oid server);

#endif
