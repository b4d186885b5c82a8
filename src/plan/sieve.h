/*
 * sieve.h
 *		Turns conditions that the engine cannot test into a list of values that it can.
 *
 * If they read just one column of strings, such as by ILIKE or a regular expression,
 * the scan first fetches that column's values, and has PostgreSQL test each once.
 */
#ifndef CED_SIEVE_H
#define CED_SIEVE_H

#include "plan/clauses.h"

/* With more values than this, the scan does without. */
#define CED_MAX_SIEVE 20000

/* The column, if a sieve for these local clauses is possible and likely to pay; else NULL. */
extern Var *ced_sieve_column(PlannerInfo *root, RelOptInfo *rel, List *local);

/* A clause that keeps the rows with one of these values, and with NULL.  Takes Datums. */
extern Node *ced_sieve_clause(const Var *column, List *values);

#endif
