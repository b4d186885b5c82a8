/*
 * dump.h
 *		Shows ced_fdw tables to pg_dump as ordinary tables.
 */
#ifndef CED_DUMP_H
#define CED_DUMP_H

#include "parser/parse_node.h"

#include "server/utility.h"

/* These see every statement, and may change pg_dump's. */
extern void ced_dump_analyzed(ParseState *pstate, Query *query);
extern void ced_dump_utility(const CedUtility *call);

#endif
