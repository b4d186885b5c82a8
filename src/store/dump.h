/*
 * dump.h
 *		Keeps pg_dump from losing or doubling rows in silence.
 */
#ifndef CED_DUMP_H
#define CED_DUMP_H

#include "utils/rel.h"

extern void ced_dump_init(void);

/* Raises an error if this scan would put rows into a dump a second time. */
extern void ced_dump_check_scan(Relation rel);

#endif
