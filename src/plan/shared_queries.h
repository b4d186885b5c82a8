/*
 * shared_queries.h
 *		What is done to a statement before PostgreSQL plans it.
 */
#ifndef CED_SHARED_QUERIES_H
#define CED_SHARED_QUERIES_H

#include "nodes/parsenodes.h"

/* Gives each reader of a plain WITH query on our tables a copy of its own. */
extern void ced_copy_shared_queries(Query *query);

/* Whether a statement has subqueries, may read our tables, and calls no volatile function */
extern bool ced_subqueries_repeat(Query *query);

#endif
