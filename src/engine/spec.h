/*
 * spec.h
 *		The limits of a ScanSpec, and the check that the engine relies on.
 */
#ifndef CED_SPEC_H
#define CED_SPEC_H

#include "proto/scan.pb-c.h"

#define CED_TIME_COLUMN 0

/* The cloud refuses a scan that is past these, and the edge then runs it alone. */
#define CED_MAX_DEPTH 128
#define CED_MAX_EXPRS 20000
#define CED_MAX_COMPUTED_EXPRS 1000 /* each needs a vector */
#define CED_MAX_PREDICATES 10000
#define CED_MAX_KEYS 32
#define CED_MAX_AGGREGATES 2000
#define CED_MAX_LIMIT 100000
#define CED_MAX_LIST 100000

/* Bits of Predicate.outcomes */
#define CED_LESS 1
#define CED_EQUAL 2
#define CED_GREATER 4

/* NULL if this server can run a spec that came from elsewhere; else the reason. */
extern const char *ced_spec_problem(const Ced__ScanSpec *spec);

/* Whether the spec has trends, whose groups come in pieces: its last key tells those apart. */
static inline bool
ced_spec_has_pieces(const Ced__ScanSpec *spec)
{
	return spec->n_keys > 0 && spec->keys[spec->n_keys - 1]->by_chunk;
}

/* Bounds on the time of every row that the spec's filter selects. */
extern void ced_spec_time_bounds(const Ced__ScanSpec *spec, int64 *low, int64 *high);

#endif
