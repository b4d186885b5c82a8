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

/* The column, if a sieve for these local clauses is possible and likely to pay; else NULL. */
extern Var *ced_sieve_column(PlannerInfo *root, RelOptInfo *rel, List *local);

#endif
